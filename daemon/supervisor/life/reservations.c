/* The node's list of reservations, kept in step with the ledgers. The supervisor's loop. */
#include "daemon/supervisor/life/reservations.h"

#include <utlist.h>

#include "daemon/supervisor/life/executor_cache.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

static void free_all(struct reservation **list)
{
    while (*list) {
        AUTO_FREE struct reservation *first = *list;
        *list = first->next;
    }
}

static bool is_listed(const struct reservation *list, principal_id user,
                      const struct physical_device *device)
{
    while (list && !(list->holder.user == user && list->device->physical == device))
        list = list->next;
    return list;
}

/* A user's groups are those of a process, and there may be none. So no group's section counts. */
static bool list_for_device(const struct node *node, const struct policy *policy,
                            struct node_device *device, struct reservation **list,
                            struct status *status)
{
    uint64_t left = device->info->memory_bytes;
    for (size_t i = 0; i < policy->rule_count; i++) {
        uid_t user = policy->rules[i].id;
        if (strcmp(policy->rules[i].key, "reserve") != 0 ||
            is_listed(*list, user, device->physical))
            continue;
        struct allowance allowance =
            admission_allowance(node, policy, &(struct identity){user}, device);
        if (!allowance.reserve || !inventory_allows(&node->inventory, &allowance, device))
            continue;
        if (allowance.reserve > left)
            return invalid(status,
                           "the policy reserves %s of %s for uid %u, and only %s of its %s are "
                           "left; to reserve on some devices only, write [user:NAME on DEVICE]",
                           format_size(allowance.reserve).text, device->info->id, user,
                           format_size(left).text, format_size(device->info->memory_bytes).text);
        left -= allowance.reserve;
        struct reservation *made = NEW(struct reservation);
        *made = (struct reservation){
            .holder = {user}, .device = device, .bytes = allowance.reserve, .uid = user};
        memcpy(made->domain, allowance.domain, sizeof made->domain);
        DL_APPEND(*list, made);
    }
    return true;
}

bool reservations_follow_policy(struct node *node, const struct policy *policy,
                                struct status *status)
{
    struct reservation *list = NULL;
    for (size_t i = 0; i < node->inventory.list.n_devices; i++) {
        struct node_device *device = &node->inventory.devices[i];
        if (device->physical == &device->own &&
            !list_for_device(node, policy, device, &list, status)) {
            free_all(&list);
            return false;
        }
    }
    struct reservation *each = NULL;
    struct reservation *next = NULL;
    DL_FOREACH(list, each)
        ledger_reserve_for_user(&each->device->physical->ledger, each->device->info->memory_bytes,
                                each->uid, each->bytes);
    DL_FOREACH_SAFE(node->reservations, each, next) {
        if (each->holder.command)
            continue;
        if (!is_listed(list, each->holder.user, each->device->physical))
            ledger_release(&each->device->physical->ledger, each->holder);
        DL_DELETE(node->reservations, each);
        free(each);
    }
    DL_CONCAT(list, node->reservations);
    node->reservations = list;
    return true;
}

static struct reservation *add(struct node *node, const struct reservation *wanted,
                               uint64_t capacity)
{
    if (!ledger_reserve(&wanted->device->physical->ledger, capacity, wanted->holder, wanted->outer,
                        wanted->bytes))
        return NULL;
    struct reservation *made = NEW(struct reservation);
    *made = *wanted;
    DL_APPEND(node->reservations, made);
    journal_add(&made->item, &reservation_kind);
    return made;
}

struct reservation *reservations_add(struct node *node, const struct reservation *wanted)
{
    return add(node, wanted, wanted->device->info->memory_bytes);
}

static void archive_reservation(struct archive *archive, struct journal_item *item)
{
    struct reservation *reservation = CONTAINER_OF(item, struct reservation, item);
    KEEP_PARENT(archive, reservation->device, DEVICE);
    reservation_archive(archive, reservation);
}

/* What has been promised stays so, even on a device that has become smaller. */
static struct journal_item *restore_reservation(struct archive *archive, void *node)
{
    struct reservation saved = {0};
    archive_reservation(archive, &saved.item);
    struct reservation *made =
        saved.device && archive_is_sound(archive) ? add(node, &saved, INT64_MAX) : NULL;
    archive_check(archive, made, "a command that has another");
    return made ? &made->item : NULL;
}

const struct record_kind reservation_kind = {RECORD(RESERVATION), archive_reservation,
                                             restore_reservation, .is_precious = true};

/* Users who share a domain share executors, but for those with a reservation to protect. */
void reservations_join(struct job *job, const struct budgets *budgets, struct executor_key *key)
{
    principal_id user = job->principal;
    const struct reservation *commands = reservation_of_budgets(job->node, user, budgets);
    bool is_apart = commands || !job->allowance.shares_domain;
    for (size_t i = 0; i < key->device_count; i++) {
        struct reservation *users =
            reservation_find(job->node, (struct holder){user}, key->devices[i]->physical);
        /* One of the job's groups may have chosen it. */
        if (users)
            memcpy(users->domain, key->domain, sizeof users->domain);
        is_apart |= users != NULL;
    }
    key->holder = commands ? commands->holder : (struct holder){is_apart ? user : NO_USER};
    if (commands)
        job->reservation = commands->holder.command;
}

static bool is_in_force(const struct node *node, const struct reservation *reservation)
{
    struct holder holder = reservation->holder;
    for (const struct job *job = node->jobs; job; job = job->next)
        if (holders_equal(holder, (struct holder){job->principal, job->reservation}))
            return true;
    for (const struct reservation *inner = reservation->next; inner; inner = inner->next)
        if (holders_equal(holder, (struct holder){inner->holder.user, inner->outer}))
            return true;
    for (const struct cached_executor *each = node->executors; each; each = each->next)
        if (holders_equal(holder, each->key.holder) && executor_has_jobs(each))
            return true;
    return false;
}

/* No job can reach its executors any more, nor the tensors that are named in them. */
static void end(struct node *node, struct reservation *reservation)
{
    static const struct status cause = {CODE_UNAVAILABLE, REASON_DRAINING,
                                        "its command's reservation has ended"};
    struct cached_executor *each = NULL;
    struct cached_executor *next = NULL;
    DL_FOREACH_SAFE(node->executors, each, next)
        if (holders_equal(reservation->holder, each->key.holder))
            executor_discard(each, &cause);
    ledger_release(&reservation->device->physical->ledger, reservation->holder);
    DL_DELETE(node->reservations, reservation);
    journal_remove(&reservation->item);
    free(reservation);
}

void reservations_sweep(struct node *node)
{
    struct reservation *each = node->reservations ? node->reservations->prev : NULL;
    while (each && each->holder.command) {
        struct reservation *before = each == node->reservations ? NULL : each->prev;
        if (!is_in_force(node, each))
            end(node, each);
        each = before;
    }
}

void reservations_clear(struct node *node)
{
    free_all(&node->reservations);
}
