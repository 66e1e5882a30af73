/* One case for each order. The executor's loop. */
#include "daemon/executor/orders.h"

#include <sys/param.h>

#include "daemon/executor/connection.h"
#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/attachment.h"
#include "daemon/executor/core/inquiry.h"
#include "daemon/executor/core/trace_buffer.h"
#include "daemon/executor/handover.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/module_cache.h"
#include "daemon/executor/objects/paging.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/queue/lulls.h"
#include "daemon/executor/queue/turns.h"
#include "daemon/executor/suspension.h"
#include "proto/base/heap.h"

struct usage_query {
    struct task task;
    struct executor *executor;
    uint64_t id;
};

struct usage_entry {
    Devmux__Census__Entry entry;
    Devmux__Usage usages[MAX_EXECUTOR_DEVICES];
    Devmux__Usage *list[MAX_EXECUTOR_DEVICES];
    struct residence_message residence;
};

static void list_attachments(const struct attachment *list, Devmux__Census *usage)
{
    for (const struct attachment *attachment = list; attachment; attachment = attachment->next) {
        struct usage_entry *entry = NEW(struct usage_entry);
        devmux__census__entry__init(&entry->entry);
        for (size_t i = 0; i < attachment->executor->device_count; i++) {
            entry->usages[i] = tenant_usage(&attachment->tenants[i]);
            if (attachment->residence.state != RESIDENT)
                entry->usages[i].suspended_bytes =
                    MIN(paging_holdings(&attachment->tenants[i]).vacant_tensors,
                        entry->usages[i].memory_bytes);
            entry->usages[i].memory_bytes -= entry->usages[i].suspended_bytes;
            entry->list[entry->entry.n_usage++] = &entry->usages[i];
        }
        entry->entry.attachment = attachment->id;
        entry->entry.usage = entry->list;
        APPEND(usage->entries, usage->n_entries) = &entry->entry;
        if (usage->n_fixed_bytes) {
            suspension_describe(attachment, &entry->residence);
            APPEND(usage->residences, usage->n_residences) = &entry->residence.message;
        }
    }
}

static void send_usage_report(struct executor *executor, uint64_t id, bool has_residences)
{
    Devmux__Census usage = DEVMUX__CENSUS__INIT;
    usage.id = id;
    uint64_t fixed_bytes[MAX_EXECUTOR_DEVICES];
    usage.fixed_bytes = fixed_bytes;
    for (size_t i = 0; has_residences && i < executor->device_count; i++)
        fixed_bytes[usage.n_fixed_bytes++] = paging_fixed_bytes(&executor->devices[i]);
    trace_flush(executor, 0);
    list_attachments(executor->attachments, &usage);
    list_attachments(executor->ending, &usage);
    Devmux__Report report = REPORT(CENSUS, census, &usage);
    uplink_report(&executor->uplink, &report);
    for (size_t i = 0; i < usage.n_entries; i++)
        free(usage.entries[i]);
    free(usage.entries);
    free(usage.residences);
}

static void answer_usage_query(struct task *task)
{
    struct usage_query *query = (struct usage_query *)task;
    send_usage_report(query->executor, query->id, false);
    free(query);
}

static void start_usage_query(struct executor *executor, const Devmux__Survey *order)
{
    parking_recall_all(executor);
    /* Behind a long kernel nothing would come back in time, and another executor is waiting. */
    bool trims = order->trim && !frees_would_wait(executor);
    if (order->forget_copies)
        suspension_forget_copies(executor);
    /* That answer counts the regions that are on their way back, so it need not follow them. */
    for (size_t i = 0; order->residences && trims && i < executor->device_count; i++)
        regions_trim(&executor->devices[i]);
    if (order->residences || (!trims && !executor->trace)) {
        send_usage_report(executor, order->id, order->residences);
        return;
    }
    for (size_t i = 0; trims && i < executor->device_count; i++) {
        regions_trim(&executor->devices[i]);
        if (!executor->devices[i].info->is_cpu)
            module_cache_clear(&executor->devices[i]);
    }
    /* Queued, so that the answer follows the regions' return and what the rings say of syncs. */
    struct usage_query *query = NEW(struct usage_query);
    *query = (struct usage_query){{.done = answer_usage_query}, executor, order->id};
    worker_push(trims ? &executor->workers.releaser : &executor->workers.housekeeper, &query->task);
}

static void obey(struct executor *executor, const Devmux__Order *order, int *fd)
{
    switch (order->body_case) {
    case DEVMUX__ORDER__BODY_ADOPT:
        if (*fd >= 0)
            connection_adopt(executor, order->adopt, take_fd(fd));
        break;
    case DEVMUX__ORDER__BODY_GRANT:
        if (order->grant->device < executor->device_count)
            regions_granted(&executor->devices[order->grant->device], order->grant);
        break;
    case DEVMUX__ORDER__BODY_SURVEY:
        start_usage_query(executor, order->survey);
        break;
    case DEVMUX__ORDER__BODY_TRACE:
        trace_switch(executor, order->trace->on, *fd);
        break;
    case DEVMUX__ORDER__BODY_AMEND:
        connection_amend(executor, order->amend);
        break;
    case DEVMUX__ORDER__BODY_TURN:
        if (order->turn->device < executor->device_count)
            turns_granted(&executor->devices[order->turn->device], order->turn);
        break;
    case DEVMUX__ORDER__BODY_RECALL:
        if (order->recall->device < executor->device_count)
            turns_recalled(&executor->devices[order->recall->device]);
        break;
    case DEVMUX__ORDER__BODY_CHARGED:
        meter_answered(executor, order->charged);
        break;
    case DEVMUX__ORDER__BODY_FINDING:
        inquiry_answered(executor, order->finding, fd);
        break;
    case DEVMUX__ORDER__BODY_SUSPEND:
        suspension_suspend(executor, order->suspend);
        break;
    case DEVMUX__ORDER__BODY_ROOM:
        suspension_take_room(executor, order->room);
        break;
    case DEVMUX__ORDER__BODY_BEQUEATH:
        if (*fd >= 0)
            handover_obey(executor, take_fd(fd));
        break;
    default: /* also those that only a later release knows */
        break;
    }
}

void orders_serve(struct executor *executor)
{
    struct status status;
    if (!uplink_receive(&executor->uplink, &status))
        executor_abort(executor, &status);
    for (; executor->uplink.orders; uplink_drop_order(&executor->uplink))
        obey(executor, executor->uplink.orders->message, &executor->uplink.orders->fd);
}
