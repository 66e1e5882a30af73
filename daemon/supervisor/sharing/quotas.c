/* Checking charges against quotas, and booking them. The supervisor's loop. */
#include "daemon/supervisor/sharing/quotas.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/sharing/domain_room.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/sharing/room.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/usage_query.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/model/requested_limits.h"

enum {
    /* Only after its first answer is an executor sure to have heard of what its jobs freed. */
    ROUNDS = 2,
    ROUND_TIMEOUT_MS = 1000,
    MAX_WAITING_CHARGES = 1 << 16,
};

struct waiting_charge {
    struct waiting_charge *prev, *next;
    Devmux__Charge charge;
    uint64_t after_id; /* only a later usage query is a round of its own */
    unsigned rounds;
};

/* What an attachment wants more of. */
struct need {
    const struct job_attachment *attachment;
    const struct physical_device *device; /* NULL for pinned memory */
    uint64_t bytes;
    bool is_context; /* which costs nothing to those who use its executor already */
};

static bool check_limit(struct need need, struct quota_scope scope, const char *key, uint64_t limit,
                        struct status *status)
{
    static const char *const names[] = {[SCOPE_PROCESS] = "the job",
                                        [SCOPE_BUDGET] = "the command",
                                        [SCOPE_USER] = "the user",
                                        [SCOPE_DOMAIN] = "the domain"};
    scope.member = need.attachment;
    scope.node = scope.member->executor->node;
    scope.domain = scope.member->executor->key.domain;
    scope.user = scope.member->principal;
    if (!limit || (need.is_context && memory_use_covers_executor(scope)))
        return true;
    uint64_t used = memory_use_of(scope, need.device);
    uint64_t promised = memory_use_promised(scope, &scope.member->budgets, need.device);
    return (used + promised <= limit && need.bytes <= limit - used - promised) ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                   "%s were asked for%s, %s has %s in use%s, and its quota (%s) is %s",
                   format_size(need.bytes).text, need.is_context ? " an executor's context" : "",
                   names[scope.kind], format_size(used + promised).text,
                   promised ? " or reserved" : "", key, format_size(limit).text);
}

/* Where a domain's users have unequal quotas, each has its own, and all together the largest. */
static bool check_domain(struct need need, struct status *status)
{
    const struct allowance *allowance = &need.attachment->allowance;
    const char *key = need.device ? "memory" : "pinned_memory";
    uint64_t limit = need.device
                         ? job_attachment_tenant_on(need.attachment, need.device)->limits.domain
                         : allowance->pinned_memory;
    struct quota_scope domain = {.kind = SCOPE_DOMAIN};
    if (check_limit(need, domain, key, limit, status))
        return true;
    struct domain_quota widest = domain_quota(need.attachment->executor, need.device);
    uint64_t widest_limit = widest.is_unlimited || widest.is_auto ? 0 : widest.bytes;
    return (!widest_limit || widest_limit > limit) &&
           check_limit(need, (struct quota_scope){.kind = SCOPE_USER}, key, limit, status) &&
           check_limit(need, domain, key, widest_limit, status);
}

static bool check_need(struct need need, struct status *status)
{
    const struct job_attachment *attachment = need.attachment;
    struct quota_scope job = {.kind = SCOPE_PROCESS};
    if (!need.device)
        return check_limit(need, job, "job_pinned_memory", attachment->allowance.job_pinned_memory,
                           status) &&
               check_domain(need, status) && domain_check_pinned(attachment, need.bytes, status);
    const struct job_tenant *tenant = job_attachment_tenant_on(attachment, need.device);
    const Devmux__Device *info =
        attachment->executor->key.devices[tenant - attachment->tenants]->info;
    for (size_t i = 0; i < attachment->budgets.count; i++) {
        const struct budget *budget = &attachment->budgets.items[i];
        if (!check_limit(need, (struct quota_scope){.kind = SCOPE_BUDGET, .budget = budget->id},
                         "devctl exec --memory", portion_of(budget->memory, info->memory_bytes),
                         status))
            return false;
    }
    uint64_t limit = least_limit(tenant->limits.job, tenant->limits.requested);
    return check_limit(need, job, limit == tenant->limits.job ? "job_memory" : "as it asked", limit,
                       status) &&
           check_domain(need, status);
}

bool quotas_check_context(const struct job_attachment *attachment, size_t index,
                          struct status *status)
{
    const struct node_device *device = attachment->executor->key.devices[index];
    struct need need = {attachment, device->physical, device->info->context_bytes, true};
    return !need.bytes || check_need(need, status);
}

bool quotas_check_contexts(const struct job_attachment *attachment, struct status *status)
{
    const struct cached_executor *executor = attachment->executor;
    for (size_t i = 0; i < executor->key.device_count; i++)
        if (executor->memory[i].context_bytes && !quotas_check_context(attachment, i, status))
            return false;
    return true;
}

/* An overhead is on the device already, so the ledger takes as much of it as it has room for. */
static void book(struct cached_executor *executor, struct job_attachment *attachment,
                 const Devmux__Charge *charge)
{
    struct held_memory *held = &executor->memory[charge->device];
    uint64_t overhead =
        charge->is_overhead ? MIN(charge->bytes, room_for(executor, charge->device)) : 0;
    held->overhead_bytes += room_take(executor, charge->device, overhead, overhead);
    held->charged[charge->is_pinned != 0] += charge->bytes;
    if (attachment)
        attachment->tenants[charge->device].charged[charge->is_pinned != 0] += charge->bytes;
}

/* The driver refuses an overhead that the device has no room for, but it knows no reservations. */
static bool check_overhead(const struct cached_executor *executor, size_t index, uint64_t bytes,
                           struct status *status)
{
    return domain_check_room(executor, index, bytes, status) &&
           (bytes <= room_for(executor, index) || !room_kept_from(executor, index) ||
            room_refuse(executor->key.devices[index], executor->key.holder, status));
}

static bool try_charge(struct cached_executor *executor, const Devmux__Charge *charge,
                       struct status *status)
{
    struct job_attachment *attachment = job_attachment_find(executor, charge->attachment);
    if (!attachment)
        return fail(status, CODE_CANCELLED, "the job has detached");
    const struct physical_device *device =
        charge->is_pinned ? NULL : executor->key.devices[charge->device]->physical;
    if (!check_need((struct need){attachment, device, charge->bytes}, status) ||
        (charge->is_overhead && !check_overhead(executor, charge->device, charge->bytes, status)))
        return false;
    book(executor, attachment, charge);
    return true;
}

static void answer(struct cached_executor *executor, Devmux__Charge charge,
                   const struct status *refusal)
{
    Devmux__Status why;
    Devmux__Charged charged = DEVMUX__CHARGED__INIT;
    charged.charge = &charge;
    if (refusal) {
        why = status_to_message(refusal);
        charged.refusal = &why;
    }
    Devmux__Order order = ORDER(CHARGED, charged, &charged);
    child_order(executor->child, &order, -1);
}

static void drop(struct cached_executor *executor, struct waiting_charge *waiting)
{
    DL_DELETE(executor->waiting_charges, waiting);
    executor->waiting_charge_count--;
    free(waiting);
}

static void attempt(struct cached_executor *executor, struct waiting_charge *waiting)
{
    struct status refusal;
    bool charged = try_charge(executor, &waiting->charge, &refusal);
    if (charged || waiting->rounds == ROUNDS) {
        answer(executor, waiting->charge, charged ? NULL : &refusal);
        drop(executor, waiting);
    }
}

static void on_domain_answered(void *owner, uint64_t tag, uint64_t query_id);

/* Before a refusal, the domain's executors say what they have freed. One usage query serves all. */
static void query_domain(struct cached_executor *executor)
{
    if (executor->is_querying || !executor->waiting_charges)
        return;
    executor->is_querying = true;
    struct usage_query *query =
        usage_query_start(executor->node, ROUND_TIMEOUT_MS, on_domain_answered, executor, 0);
    /* What jobs had only parked is the usual lack, and is worth nobody's regions. */
    usage_query_ask_domain(query, executor->key.domain, executor->waiting_charges->rounds > 0);
}

static void on_domain_answered(void *owner, uint64_t tag, uint64_t query_id)
{
    (void)tag;
    struct cached_executor *executor = owner;
    struct waiting_charge *waiting = NULL;
    struct waiting_charge *next = NULL;
    executor->is_querying = false;
    DL_FOREACH_SAFE(executor->waiting_charges, waiting, next) {
        waiting->rounds += query_id > waiting->after_id;
        attempt(executor, waiting);
    }
    query_domain(executor);
}

bool quotas_charge(struct cached_executor *executor, const Devmux__Charge *charge,
                   struct status *status)
{
    if (charge->device >= executor->key.device_count ||
        executor->waiting_charge_count == MAX_WAITING_CHARGES)
        return invalid(status, "it asked for a charge that makes no sense");
    if (!charge->id) {
        book(executor, job_attachment_find(executor, charge->attachment), charge);
        return true;
    }
    struct waiting_charge *waiting = NEW(struct waiting_charge);
    *waiting = (struct waiting_charge){.charge = *charge, .after_id = executor->node->last_id};
    DL_APPEND(executor->waiting_charges, waiting);
    executor->waiting_charge_count++;
    attempt(executor, waiting);
    query_domain(executor);
    return true;
}

/* What a job has made into a resource stays charged to the domain when the job has gone. */
bool quotas_refund(struct cached_executor *executor, const Devmux__Charge *charge,
                   struct status *status)
{
    bool pinned = charge->is_pinned;
    if (charge->device >= executor->key.device_count ||
        charge->bytes > executor->memory[charge->device].charged[pinned])
        return invalid(status, "it refunded more than it was charged");
    struct held_memory *held = &executor->memory[charge->device];
    uint64_t overhead = charge->is_overhead ? MIN(charge->bytes, held->overhead_bytes) : 0;
    room_give_back(executor, charge->device, overhead);
    held->overhead_bytes -= overhead;
    held->charged[pinned] -= charge->bytes;
    struct job_attachment *attachment = job_attachment_find(executor, charge->attachment);
    if (attachment) {
        uint64_t *charged = &attachment->tenants[charge->device].charged[pinned];
        *charged -= MIN(*charged, charge->bytes);
    } else if (!pinned) {
        memory_use_refund_leftover(executor, charge);
    }
    return true;
}

void quotas_forget(struct cached_executor *executor)
{
    while (executor->waiting_charges)
        drop(executor, executor->waiting_charges);
    memory_use_forget(executor);
}

void quotas_archive(struct archive *archive, struct cached_executor *executor)
{
    size_t count = executor->waiting_charge_count =
        archive_count(archive, executor->waiting_charge_count);
    for (struct waiting_charge *each = executor->waiting_charges; count--; each = each->next) {
        if (!each) { /* a reader's list ends here */
            *(each = NEW(struct waiting_charge)) =
                (struct waiting_charge){.charge = DEVMUX__CHARGE__INIT};
            DL_APPEND(executor->waiting_charges, each);
        }
        KEEP(archive, each->charge.id);
        KEEP_AT_MOST(archive, each->charge.device, executor->key.device_count - 1);
        KEEP(archive, each->charge.attachment);
        KEEP(archive, each->charge.bytes);
        KEEP(archive, each->charge.is_pinned);
        KEEP(archive, each->charge.is_overhead);
    }
}

void quotas_resume(struct cached_executor *executor)
{
    query_domain(executor);
}
