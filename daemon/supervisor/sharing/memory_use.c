/*
 * Every total is summed afresh from the attachments and executors that exist, so nothing that
 * ends can leave a charge behind. The supervisor's loop.
 */
#include "daemon/supervisor/sharing/memory_use.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"

struct leftover {
    struct leftover *prev, *next;
    uint64_t attachment;
    principal_id user;
    struct budgets budgets;
    uint64_t bytes[MAX_EXECUTOR_DEVICES];
};

static bool is_budget_of(struct quota_scope scope, principal_id user, const struct budgets *budgets)
{
    return scope.kind == SCOPE_BUDGET && user == scope.user && budgets_find(budgets, scope.budget);
}

static bool includes(struct quota_scope scope, const struct job_attachment *attachment)
{
    switch (scope.kind) {
    case SCOPE_PROCESS:
        return scope.member && attachment->process == scope.member->process;
    case SCOPE_BUDGET:
        return is_budget_of(scope, attachment->principal, &attachment->budgets);
    case SCOPE_USER:
        return attachment->principal == scope.user;
    default:
        return true;
    }
}

/*
 * An idle executor is stopped when its memory is needed, so it counts for nobody. A waiting Attach
 * has a claim on every context but the one that is being decided on.
 */
static bool uses(struct quota_scope scope, const struct cached_executor *executor)
{
    bool is_decided_on = scope.member && scope.member->call && executor == scope.member->executor;
    if (executor_is_idle(executor))
        return false;
    for (const struct job_attachment *each = executor->attachments; each; each = each->next)
        if (!each->ending && !(is_decided_on && each->call) && includes(scope, each))
            return true;
    if (!executor->has_names)
        return false;
    for (const struct leftover *each = executor->leftovers; each; each = each->next)
        if (is_budget_of(scope, each->user, &each->budgets))
            return true;
    return scope.kind == SCOPE_DOMAIN;
}

static uint64_t charged_in(struct quota_scope scope, const struct cached_executor *executor,
                           size_t index, bool pinned)
{
    if (!executor->attachments && executor_is_idle(executor))
        return 0;
    if (scope.kind == SCOPE_DOMAIN)
        return executor->memory[index].charged[pinned];
    uint64_t total = 0;
    for (const struct job_attachment *each = executor->attachments; each; each = each->next)
        total += includes(scope, each) ? each->tenants[index].charged[pinned] : 0;
    for (const struct leftover *each = executor->leftovers; each && !pinned; each = each->next)
        total += is_budget_of(scope, each->user, &each->budgets) ? each->bytes[index] : 0;
    return total;
}

static bool pays_for(struct quota_scope scope, const struct slab *slab)
{
    switch (scope.kind) {
    case SCOPE_PROCESS:
        return scope.member && slab->process == scope.member->process;
    case SCOPE_BUDGET:
        return is_budget_of(scope, slab->user, &slab->budgets);
    case SCOPE_USER:
        return slab->user == scope.user;
    default:
        return true;
    }
}

uint64_t memory_use_of(struct quota_scope scope, const struct physical_device *device)
{
    uint64_t total = 0;
    for (const struct cached_executor *each = scope.node->executors; each; each = each->next) {
        if (strcmp(each->key.domain, scope.domain) != 0)
            continue;
        for (size_t i = 0; i < each->key.device_count; i++) {
            if (device && each->key.devices[i]->physical != device)
                continue;
            total += charged_in(scope, each, i, !device);
            if (device && each->memory[i].context_bytes && uses(scope, each))
                total += each->memory[i].context_bytes;
        }
    }
    for (const struct slab *each = scope.node->slabs; each && device; each = each->hh.next)
        if (each->key.device->physical == device && strcmp(each->key.domain, scope.domain) == 0 &&
            pays_for(scope, each))
            total += each->bytes;
    return total;
}

static bool is_promised(struct quota_scope scope, const struct budgets *budgets,
                        const struct reservation *reservation)
{
    struct holder holder = reservation->holder;
    bool is_users = holder.user == scope.user;
    if (is_users && (!holder.command || budgets_find(budgets, holder.command)))
        return false;
    return strcmp(reservation->domain, scope.domain) == 0 &&
           (scope.kind == SCOPE_DOMAIN || (scope.kind == SCOPE_USER && is_users) ||
            is_budget_of(scope, holder.user, &reservation->budgets));
}

uint64_t memory_use_promised(struct quota_scope scope, const struct budgets *budgets,
                             const struct physical_device *device)
{
    uint64_t total = 0;
    for (const struct reservation *each = scope.node->reservations; each; each = each->next) {
        if (each->device->physical != device || !is_promised(scope, budgets, each))
            continue;
        const struct reservation *outer = reservation_around(scope.node, each);
        if (outer && is_promised(scope, budgets, outer))
            continue;
        struct quota_scope inside = {scope.node, scope.domain, each->holder.user,
                                     .kind = each->holder.command ? SCOPE_BUDGET : SCOPE_USER,
                                     .budget = each->holder.command};
        uint64_t used = memory_use_of(inside, device);
        total += each->bytes - MIN(each->bytes, used);
    }
    return total;
}

bool memory_use_covers_executor(struct quota_scope scope)
{
    return uses(scope, scope.member->executor);
}

static void drop_if_empty(struct cached_executor *executor, struct leftover *leftover)
{
    for (size_t i = 0; i < executor->key.device_count; i++)
        if (leftover->bytes[i])
            return;
    DL_DELETE(executor->leftovers, leftover);
    free(leftover);
}

void memory_use_keep_leftover(const struct job_attachment *attachment)
{
    if (!attachment->budgets.count)
        return;
    struct leftover *leftover = NEW(struct leftover);
    *leftover = (struct leftover){.attachment = attachment->id,
                                  .user = attachment->principal,
                                  .budgets = attachment->budgets};
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        leftover->bytes[i] = attachment->tenants[i].charged[false];
    DL_APPEND(attachment->executor->leftovers, leftover);
    drop_if_empty(attachment->executor, leftover);
}

void memory_use_refund_leftover(struct cached_executor *executor, const Devmux__Charge *refund)
{
    struct leftover *leftover = NULL;
    DL_SEARCH_SCALAR(executor->leftovers, leftover, attachment, refund->attachment);
    if (!leftover)
        return;
    leftover->bytes[refund->device] -= MIN(leftover->bytes[refund->device], refund->bytes);
    drop_if_empty(executor, leftover);
}

void memory_use_pass_on(struct cached_executor *executor, struct cached_executor *successor)
{
    for (struct leftover *each = executor->leftovers; each; each = each->next)
        memset(each->bytes, 0, sizeof each->bytes);
    DL_CONCAT(successor->leftovers, executor->leftovers);
    executor->leftovers = NULL;
}

bool memory_use_restore_leftover(struct cached_executor *successor, const Devmux__Charge *inherited,
                                 struct status *status)
{
    if (inherited->device >= successor->key.device_count)
        return invalid(status, "it inherited a charge that makes no sense");
    struct leftover *leftover = NULL;
    DL_SEARCH_SCALAR(successor->leftovers, leftover, attachment, inherited->attachment);
    if (leftover)
        leftover->bytes[inherited->device] += inherited->bytes;
    return true;
}

void memory_use_prune(struct cached_executor *successor)
{
    struct leftover *leftover = NULL;
    struct leftover *next = NULL;
    DL_FOREACH_SAFE(successor->leftovers, leftover, next)
        drop_if_empty(successor, leftover);
}

void memory_use_forget(struct cached_executor *executor)
{
    while (executor->leftovers) {
        AUTO_FREE struct leftover *leftover = executor->leftovers;
        executor->leftovers = leftover->next;
    }
}

void memory_use_archive(struct archive *archive, struct cached_executor *executor)
{
    struct leftover *each = NULL;
    size_t count = 0;
    DL_COUNT(executor->leftovers, each, count);
    count = archive_count(archive, count);
    for (each = executor->leftovers; count-- && archive_is_sound(archive); each = each->next) {
        if (archive_reads(archive)) {
            each = NEW(struct leftover);
            DL_APPEND(executor->leftovers, each);
        }
        KEEP(archive, each->attachment);
        KEEP(archive, each->user);
        archive_budgets(archive, &each->budgets);
        for (size_t i = 0; i < executor->key.device_count; i++)
            KEEP(archive, each->bytes[i]);
    }
}
