/* Summed afresh from the reservations that exist. The supervisor's loop. */
#include "daemon/supervisor/sharing/reservation_fit.h"

#include <sys/param.h>

#include "daemon/supervisor/policy/auto_quota.h"
#include "daemon/supervisor/sharing/domain_room.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/sharing/residences.h"
#include "daemon/supervisor/sharing/room.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/deadline.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/units.h"

struct reservation reservation_placed_on(const struct job *job, struct node_device *device)
{
    struct reservation placed = job->wish->wanted;
    const struct reservation *outer =
        reservation_of_budgets(job->node, placed.holder.user, &placed.budgets);
    struct allowance allowance = admission_allowance_on(job, device);
    Devmux__Wishes requested = DEVMUX__WISHES__INIT;
    requested.priority = placed.priority;
    placed.priority = job_terms(job, &allowance, requested).priority;
    placed.outer = outer && outer->device->physical == device->physical ? outer->holder.command : 0;
    placed.device = device;
    placed.bytes = portion_of(job->wish->size, device->info->memory_bytes);
    memcpy(placed.domain, allowance.domain, sizeof placed.domain);
    return placed;
}

struct swap_job reservation_as_asker(const struct job *job, const struct reservation *wanted)
{
    return (struct swap_job){
        .process = job->wish->arrival, .priority = wanted->priority, .is_reservation = true};
}

bool reservation_is_behind_jobs(const struct job *job, const struct reservation *wanted)
{
    struct swap_job asker = reservation_as_asker(job, wanted);
    for (const struct cached_executor *executor = job->node->executors; executor && !wanted->outer;
         executor = executor->next)
        for (const struct job_attachment *each = executor->attachments; each; each = each->next)
            if (residence_waits(each) && swap_precedes(&each->residence.swap, &asker) &&
                job_attachment_tenant_on(each, wanted->device->physical))
                return true;
    return false;
}

struct neighbours {
    uint64_t siblings;    /* the same user's, within the same reservation */
    uint64_t kept, drawn; /* by the policy for other users, and that as auto quotas count it */
};

static struct neighbours neighbours_of(const struct node *node, const struct reservation *wanted)
{
    struct neighbours found = {0};
    for (const struct reservation *each = node->reservations; each; each = each->next) {
        bool is_users = each->holder.user == wanted->holder.user;
        if (each->device->physical != wanted->device->physical)
            continue;
        if (is_users && each->holder.command && each->outer == wanted->outer)
            found.siblings += each->bytes;
        if (!is_users && !each->holder.command) {
            found.kept += each->bytes;
            found.drawn += auto_quota_drawn(wanted->device->info->memory_bytes, each->bytes);
        }
    }
    return found;
}

static enum fit fit_limit(uint64_t bytes, uint64_t taken, uint64_t limit, const char *name,
                          struct status *why)
{
    if (bytes > limit) {
        (void)refuse(why, CODE_PERMISSION_DENIED, "%s is %s", name, format_size(limit).text);
        return FITS_NEVER;
    }
    if (taken <= limit - bytes)
        return FITS;
    status_set(why, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA, "%s is %s, and %s of that are taken",
               name, format_size(limit).text, format_size(taken).text);
    return FITS_NO_LIMIT;
}

/* Keeps the worse of two verdicts, with its reason. */
static void consider(enum fit *fit, struct status *why, enum fit other, const struct status *reason)
{
    if (other < *fit) {
        *fit = other;
        *why = *reason;
    }
}

static enum fit fit_quota(struct quota_scope scope, const struct reservation *wanted,
                          uint64_t limit, const char *name, struct status *why)
{
    if (!limit)
        return FITS;
    const struct physical_device *device = wanted->device->physical;
    uint64_t taken =
        memory_use_of(scope, device) + memory_use_promised(scope, &wanted->budgets, device);
    return fit_limit(wanted->bytes, taken, limit, name, why);
}

static enum fit fit_limits(const struct node *node, const struct allowance *allowance,
                           const struct reservation *wanted, uint64_t siblings, struct status *why)
{
    const struct reservation *outer = reservation_around(node, wanted);
    enum fit fit = wanted->outer ? fit_limit(wanted->bytes, siblings, outer->bytes,
                                             "the outer command's reservation", why)
                                 : fit_limit(wanted->bytes, siblings,
                                             MAX(allowance->max_reserve, outer ? outer->bytes : 0),
                                             "the user's cap (max_reserve)", why);
    struct status reason;
    struct quota_scope scope = {node, wanted->domain, wanted->holder.user, .kind = SCOPE_DOMAIN};
    consider(&fit, why, fit_quota(scope, wanted, allowance->memory, "the quota (memory)", &reason),
             &reason);
    scope.kind = SCOPE_BUDGET;
    for (size_t i = 0; i < wanted->budgets.count; i++) {
        const struct budget *budget = &wanted->budgets.items[i];
        uint64_t limit = portion_of(budget->memory, allowance->capacity);
        scope.budget = budget->id;
        consider(&fit, why,
                 fit_quota(scope, wanted, limit, "the quota (devctl exec --memory)", &reason),
                 &reason);
    }
    return fit;
}

static enum fit fit_room(const struct node *node, const struct allowance *allowance,
                         const struct reservation *wanted, struct status *why)
{
    const struct ledger *ledger = &wanted->device->physical->ledger;
    struct holder around = {wanted->holder.user, wanted->outer};
    uint64_t assured = ledger_assured(ledger, around);
    if (wanted->bytes <= assured)
        return FITS_WITHIN;
    if (wanted->bytes > ledger_room(ledger, allowance->capacity, around) +
                            room_going(node, wanted->device->physical, around)) {
        (void)room_refuse(wanted->device, around, why);
        return FITS_NO_ROOM;
    }
    uint64_t room = assured + domain_auto_room(node, wanted->domain, wanted->device);
    if (!allowance->auto_memory || wanted->bytes <= room)
        return FITS;
    status_set(why, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
               "the quota (memory = auto) leaves %s; the rest is other users', or kept for them",
               format_size(room).text);
    return FITS_NO_ROOM;
}

enum fit reservation_fit(const struct job *job, const struct reservation *wanted,
                         struct status *why)
{
    const struct node *node = job->node;
    struct allowance allowance = admission_allowance_on(job, wanted->device);
    Devmux__Wishes requested = DEVMUX__WISHES__INIT;
    requested.priority = job->wish->wanted.priority;
    if (!allowance.admitted || !inventory_allows(&node->inventory, &allowance, wanted->device)) {
        (void)refuse(why, CODE_PERMISSION_DENIED, "the policy does not give it to %s",
                     principal_name(job).text);
        return FITS_NEVER;
    }
    if (!admission_may_use_devices(job, why) ||
        !deadline_check_attach(node, &wanted->device, 1, why) ||
        !allowance_check(&allowance, &requested, why))
        return FITS_NEVER;

    struct neighbours neighbours = neighbours_of(node, wanted);
    uint64_t capacity = allowance.capacity;
    uint64_t most = capacity - MIN(capacity, neighbours.kept);
    if (allowance.auto_memory)
        most = MIN(most, MAX(auto_quota_memory(capacity, neighbours.drawn), allowance.reserve));
    if (wanted->bytes > most) {
        (void)invalid(why, "it can never fit, since the device has %s%s", format_size(most).text,
                      most < capacity ? " beside what is kept for other users" : "");
        return FITS_NEVER;
    }
    enum fit fit = fit_limits(node, &allowance, wanted, neighbours.siblings, why);
    return fit < FITS ? fit : fit_room(node, &allowance, wanted, why);
}
