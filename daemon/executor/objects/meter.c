/* Charges and refunds. The executor's loop. */
#include "daemon/executor/objects/meter.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/objects/device_memory.h"
#include "daemon/sandbox/sandbox.h"
#include "proto/base/units.h"

/* Of executor_memory, a quarter and at most this is left to the driver and its compiler. */
#define MOST_HOST_RESERVE (UINT64_C(1) << 30)

static Devmux__Charge message_of(const struct charge *charge)
{
    Devmux__Charge message = DEVMUX__CHARGE__INIT;
    message.id = charge->id;
    message.device = charge->device->index;
    message.attachment = charge->attachment;
    message.bytes = charge->bytes;
    message.is_pinned = charge->is_pinned;
    message.is_overhead = charge->is_overhead;
    return message;
}

static void report_charge(const struct charge *charge)
{
    Devmux__Charge message = message_of(charge);
    uplink_report(&charge->device->executor->uplink, &REPORT(CHARGE, charge, &message));
}

static struct charge charge_for(struct tenant *tenant, uint64_t bytes, bool is_pinned)
{
    return (struct charge){.device = tenant->device,
                           .attachment = tenant->attachment->id,
                           .bytes = bytes,
                           .is_pinned = is_pinned};
}

static void report_refund(const struct charge *charge)
{
    Devmux__Charge message = message_of(charge);
    uplink_report(&charge->device->executor->uplink, &REPORT(REFUND, refund, &message));
}

void meter_refund_credit(struct tenant *tenant)
{
    struct charge credit = charge_for(tenant, tenant->credit_bytes, false);
    if (credit.bytes)
        report_refund(&credit);
    tenant->credit_bytes = 0;
}

static void ask(struct tenant *tenant, struct charge *charge,
                void (*answered)(struct charge *charge, const struct status *refusal))
{
    struct executor *executor = charge->device->executor;
    if (!charge->is_pinned)
        meter_refund_credit(tenant);
    charge->id = ++executor->tickets;
    charge->answered = answered;
    charge->wait = attachment_wait(tenant->attachment);
    Devmux__Charge message = message_of(charge);
    uplink_ask(&executor->uplink, &charge->wait, &REPORT(CHARGE, charge, &message), -1);
    if (charge->wait.is_unsent)
        DL_PREPEND(executor->charges, charge);
    else
        DL_APPEND(executor->charges, charge);
}

void meter_charge(struct tenant *tenant, struct charge *charge, uint64_t bytes, bool is_pinned,
                  void (*answered)(struct charge *charge, const struct status *refusal))
{
    *charge = charge_for(tenant, bytes, is_pinned);
    if (!tenant->attachment->terms.is_metered) {
        tenant->unbooked_bytes[is_pinned] += bytes;
        answered(charge, NULL);
    } else if (!is_pinned && bytes <= tenant->credit_bytes) {
        tenant->credit_bytes -= bytes;
        answered(charge, NULL);
    } else {
        ask(tenant, charge, answered);
    }
}

void meter_charge_overhead(struct tenant *tenant, struct charge *charge, uint64_t bytes,
                           void (*answered)(struct charge *charge, const struct status *refusal))
{
    *charge = charge_for(tenant, bytes, false);
    charge->is_overhead = true;
    if (bytes)
        ask(tenant, charge, answered);
    else
        answered(charge, NULL);
}

void meter_book_overhead(struct tenant *tenant, uint64_t bytes)
{
    struct charge held = charge_for(tenant, bytes, false);
    held.is_overhead = true;
    if (bytes)
        report_charge(&held);
}

void meter_inherit(struct device *device, struct charge *charge, uint64_t payer, uint64_t bytes)
{
    *charge = (struct charge){.device = device, .attachment = payer, .bytes = bytes};
    Devmux__Charge message = message_of(charge);
    uplink_report(&device->executor->uplink, &REPORT(INHERITED, inherited, &message));
}

void meter_refund(struct charge *charge)
{
    if (charge->bytes) {
        struct attachment *payer = attachment_find(charge->device->executor, charge->attachment);
        struct tenant *tenant =
            payer && !charge->is_overhead ? &payer->tenants[charge->device->index] : NULL;
        if (tenant && !payer->terms.is_metered)
            tenant->unbooked_bytes[charge->is_pinned] -= charge->bytes;
        else if (tenant && !charge->is_pinned && payer->parking.state == PARKING_OPEN)
            tenant->credit_bytes += charge->bytes;
        else
            report_refund(charge);
    }
    *charge = (struct charge){0};
}

void meter_start(struct attachment *attachment)
{
    for (size_t i = 0; !attachment->terms.is_metered && i < attachment->executor->device_count;
         i++) {
        struct tenant *tenant = &attachment->tenants[i];
        for (size_t pinned = 0; pinned < LENGTH(tenant->unbooked_bytes); pinned++) {
            struct charge held = charge_for(tenant, tenant->unbooked_bytes[pinned], pinned);
            if (held.bytes)
                report_charge(&held);
        }
    }
    attachment->terms.is_metered = true;
}

static void settle(struct executor *executor, struct charge *charge, const struct status *refusal)
{
    DL_DELETE(executor->charges, charge);
    charge->id = 0;
    if (refusal)
        charge->bytes = 0;
    charge->answered(charge, refusal);
}

void meter_answered(struct executor *executor, const Devmux__Charged *answer)
{
    if (!answer->charge)
        return;
    struct charge *charge = NULL;
    struct status refusal;
    DL_SEARCH_SCALAR(executor->charges, charge, id, answer->charge->id);
    if (answer->refusal)
        status_from_message(&refusal, answer->refusal);
    if (charge)
        settle(executor, charge, answer->refusal ? &refusal : NULL);
    else if (!answer->refusal) /* it was given up on */
        uplink_report(&executor->uplink, &REPORT(REFUND, refund, answer->charge));
}

void meter_serve(struct executor *executor)
{
    for (struct charge *each = executor->charges; each;) {
        struct status cause;
        if (uplink_abandons(&executor->uplink, &each->wait, &cause)) {
            settle(executor, each, &cause);
            each = executor->charges;
        } else {
            each = executor->uplink.is_silent ? each->next : NULL;
        }
    }
}

static uint64_t host_budget(void)
{
    return sandbox_memory_limit() - MIN(sandbox_memory_limit() / 4, MOST_HOST_RESERVE);
}

static uint64_t host_bytes(const struct executor *executor)
{
    uint64_t bytes = executor->buffer_bytes + executor->slab_bytes + executor->paging.copy_bytes;
    for (size_t i = 0; i < executor->device_count; i++)
        if (executor->devices[i].info->is_cpu)
            bytes += executor->devices[i].memory->allocator.stats.pool_bytes;
    return bytes;
}

uint64_t meter_host_room(const struct executor *executor)
{
    return host_budget() ? host_budget() - MIN(host_budget(), host_bytes(executor)) : UINT64_MAX;
}

bool meter_check_host(const struct executor *executor, uint64_t bytes, bool is_counted,
                      struct status *status)
{
    uint64_t used = host_bytes(executor) - (is_counted ? bytes : 0);
    return !host_budget() || used + bytes <= host_budget() ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                   "%s were asked for, the executor has %s in use, and its limit "
                   "(executor_memory) of %s leaves %s for tensors and host buffers",
                   format_size(bytes).text, format_size(used).text,
                   format_size(sandbox_memory_limit()).text, format_size(host_budget()).text);
}
