/* Granting, reclaiming and settling leases. The supervisor's loop. */
#include "daemon/supervisor/sharing/leases.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/sharing/domain_room.h"
#include "daemon/supervisor/sharing/quotas.h"
#include "daemon/supervisor/sharing/room.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/usage_query.h"
#include "proto/base/units.h"

/* Longer than an executor that has been told to stop may take. */
enum {
    RECLAIM_TIMEOUT_MS = 3000
};

bool leases_check_context(const struct job_attachment *attachment, size_t index,
                          struct status *status)
{
    const struct cached_executor *executor = attachment->executor;
    return quotas_check_context(attachment, index, status) &&
           domain_check_room(executor, index, executor->key.devices[index]->info->context_bytes,
                             status);
}

/* Whether the quotas of all who wait for a new executor have room for that context. */
static bool allows_context(const struct cached_executor *executor, size_t index)
{
    struct status refusal;
    const struct job_attachment *each = executor->attachments;
    while (each && leases_check_context(each, index, &refusal))
        each = each->next;
    return !each;
}

static bool has_room(const struct cached_executor *executor, size_t index)
{
    uint64_t least = executor->memory[index].least;
    return least <= room_for(executor, index) &&
           (executor->ready ? least <= domain_room(executor, index)
                            : allows_context(executor, index));
}

/* What `other` holds, and could give back, in the ledger of `executor`'s device `index`. */
static uint64_t held_beside(const struct cached_executor *other,
                            const struct cached_executor *executor, size_t index)
{
    return other == executor || !other->ready
               ? 0
               : room_held_by(other, executor->key.holder, executor->key.devices[index]->physical);
}

/* An executor that did not answer the first round is not waited for again. */
static void reclaim_again(void *owner, uint64_t index, uint64_t first_round)
{
    struct cached_executor *executor = owner;
    const struct held_memory *held = &executor->memory[index];
    struct usage_query *query =
        usage_query_start(executor->node, RECLAIM_TIMEOUT_MS, held->reclaimed, executor, index);
    if (has_room(executor, index))
        return;
    room_stop_idle(executor->node, executor->key.devices[index], executor->key.holder, held->least,
                   executor);
    struct cached_executor *other = NULL;
    DL_FOREACH(executor->node->executors, other)
        if (held_beside(other, executor, index) &&
            (child_is_leaving(other->child) || other->answered_id >= first_round))
            usage_query_ask(query, other, true);
}

/*
 * It takes two rounds: a job may just have destroyed a tensor or closed a device elsewhere, and
 * only an executor that has answered once can be expected to have heard of it.
 */
void leases_reclaim(struct cached_executor *executor, size_t index, usage_query_callback *done)
{
    executor->memory[index].reclaimed = done;
    struct usage_query *query =
        usage_query_start(executor->node, RECLAIM_TIMEOUT_MS, reclaim_again, executor, index);
    struct cached_executor *other = NULL;
    DL_FOREACH(executor->node->executors, other)
        if (held_beside(other, executor, index) && !child_is_leaving(other->child))
            usage_query_ask(query, other, true);
}

bool leases_take_context(struct cached_executor *executor, size_t index)
{
    uint64_t bytes = executor->key.devices[index]->info->context_bytes;
    struct held_memory *held = &executor->memory[index];
    journal_touch(&executor->item);
    if (!held->context_bytes && allows_context(executor, index))
        held->context_bytes = room_take(executor, index, bytes, bytes);
    held->least = held->context_bytes ? 0 : bytes;
    return !held->least;
}

static void answer(void *owner, uint64_t index, uint64_t query_id)
{
    (void)query_id;
    struct cached_executor *executor = owner;
    struct held_memory *held = &executor->memory[index];
    Devmux__Grant grant = DEVMUX__GRANT__INIT;
    grant.device = (uint32_t)index;
    struct status refusal;
    Devmux__Status why;
    uint64_t allowed = domain_room(executor, index);
    if (domain_check_room(executor, index, held->least, &refusal)) {
        grant.bytes =
            room_take(executor, index,
                      MIN(held->wanted, allowed / 2 / SPARE_GRANULE * SPARE_GRANULE), held->least);
        if (!grant.bytes)
            (void)room_refuse(executor->key.devices[index], executor->key.holder, &refusal);
    }
    if (!grant.bytes) {
        why = status_to_message(&refusal);
        grant.refusal = &why;
    }
    held->region_bytes += grant.bytes;
    held->least = 0;

    Devmux__Order order = ORDER(GRANT, grant, &grant);
    child_order(executor->child, &order, -1);
}

bool leases_request(struct cached_executor *executor, const Devmux__Lease *lease,
                    struct status *status)
{
    size_t index = lease->device;
    if (index >= executor->key.device_count || !lease->least_bytes || executor->memory[index].least)
        return invalid(status, "it asked for a lease that makes no sense");
    executor->memory[index].wanted = lease->bytes;
    executor->memory[index].least = lease->least_bytes;
    if (has_room(executor, index))
        answer(executor, index, 0);
    else
        leases_reclaim(executor, index, answer);
    return true;
}

void leases_resume(struct cached_executor *executor)
{
    for (size_t i = 0; executor->ready && i < executor->key.device_count; i++)
        if (executor->memory[i].least)
            leases_reclaim(executor, i, answer);
}

bool leases_give_back(struct cached_executor *executor, const Devmux__Lease *lease,
                      struct status *status)
{
    size_t index = lease->device;
    if (index >= executor->key.device_count || lease->bytes > executor->memory[index].region_bytes)
        return invalid(status, "it gave back more than it held");
    executor->memory[index].region_bytes -= lease->bytes;
    room_give_back(executor, index, lease->bytes);
    return true;
}

void leases_settle(struct cached_executor *executor)
{
    for (size_t i = 0; i < executor->key.device_count; i++) {
        struct held_memory *held = &executor->memory[i];
        room_give_back(executor, i, held_memory_bytes(held));
        *held = (struct held_memory){0};
    }
}
