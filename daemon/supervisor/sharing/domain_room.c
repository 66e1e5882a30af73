/* Summed afresh from the executors that exist. The supervisor's loop. */
#include "daemon/supervisor/sharing/domain_room.h"

#include <sys/param.h>

#include "daemon/supervisor/policy/auto_quota.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

enum {
    LEAST_SLACK = 64 << 20
};

static bool is_of_domain(const struct cached_executor *executor, const char *domain)
{
    return strcmp(executor->key.domain, domain) == 0;
}

struct domain_quota domain_quota(const struct cached_executor *executor,
                                 const struct physical_device *device)
{
    struct domain_quota widest = {0};
    for (const struct cached_executor *other = executor->node->executors; other;
         other = other->next) {
        if (!is_of_domain(other, executor->key.domain))
            continue;
        for (const struct job_attachment *each = other->attachments; each && !widest.is_unlimited;
             each = each->next) {
            const struct job_tenant *tenant = job_attachment_tenant_on(each, device);
            if (device && !tenant)
                continue;
            uint64_t bytes = device ? tenant->limits.domain : each->allowance.pinned_memory;
            bool is_auto = device ? tenant->limits.is_auto : each->allowance.auto_pinned;
            widest.bytes = MAX(widest.bytes, bytes);
            widest.is_auto |= is_auto;
            widest.is_unlimited |= !bytes && !is_auto;
        }
    }
    return widest;
}

/* On a device, or with NULL of pinned memory. An idle executor can be stopped, so it counts 0. */
static uint64_t held_by(const struct cached_executor *executor,
                        const struct physical_device *device)
{
    uint64_t total = 0;
    for (size_t i = 0; i < executor->key.device_count; i++) {
        if (!device)
            total += executor->memory[i].charged[true];
        else if (executor->key.devices[i]->physical == device)
            total += held_memory_bytes(&executor->memory[i]) - executor->memory[i].going_bytes;
    }
    return total && !executor->attachments && executor_is_idle(executor) ? 0 : total;
}

struct occupancy {
    uint64_t own, drawn_by_others;
};

struct tally {
    const char *domain;
    uint64_t held;
};

static void add_to(struct tally **tallies, size_t *count, const char *domain, uint64_t held)
{
    size_t at = 0;
    while (held && at < *count && strcmp(domain, (*tallies)[at].domain) != 0)
        at++;
    if (at == *count)
        APPEND(*tallies, *count) = (struct tally){domain};
    (*tallies)[at].held += held;
}

static struct occupancy occupancy_of(const struct node *node, const char *domain,
                                     const struct physical_device *device, uint64_t capacity)
{
    AUTO_FREE struct tally *tallies = NULL;
    size_t count = 0;
    add_to(&tallies, &count, domain, 0);
    for (const struct cached_executor *each = node->executors; each; each = each->next)
        add_to(&tallies, &count, each->key.domain, held_by(each, device));
    for (const struct reservation *each = node->reservations; each && device; each = each->next)
        if (each->device->physical == device)
            add_to(&tallies, &count, each->domain,
                   ledger_figures_of(&device->ledger, each->holder).unused);
    for (const struct slab *each = node->slabs; each && device; each = each->hh.next)
        if (each->key.device->physical == device && !each->is_copied)
            add_to(&tallies, &count, each->key.domain, each->bytes);
    struct occupancy occupancy = {tallies[0].held};
    for (size_t i = 1; i < count; i++)
        occupancy.drawn_by_others += auto_quota_drawn(capacity, tallies[i].held);
    return occupancy;
}

uint64_t domain_room(const struct cached_executor *executor, size_t index)
{
    const struct node_device *device = executor->key.devices[index];
    struct domain_quota quota = domain_quota(executor, device->physical);
    if (quota.is_unlimited)
        return UINT64_MAX;
    uint64_t capacity = device->info->memory_bytes;
    struct occupancy occupancy =
        occupancy_of(executor->node, executor->key.domain, device->physical, capacity);
    /* Regions may exceed the quota, by less in multi-user mode, where other users bear the cost. */
    uint64_t most = MIN(quota.bytes, capacity);
    if (most)
        most += (executor->node->config->multi_user.enabled ? most / 4 : most) + LEAST_SLACK;
    if (quota.is_auto)
        most = MAX(most, auto_quota_memory(capacity, occupancy.drawn_by_others));
    return most - MIN(most, occupancy.own) +
           ledger_assured(&device->physical->ledger, executor->key.holder);
}

uint64_t domain_auto_room(const struct node *node, const char *domain,
                          const struct node_device *device)
{
    uint64_t capacity = device->info->memory_bytes;
    struct occupancy occupancy = occupancy_of(node, domain, device->physical, capacity);
    uint64_t most = auto_quota_memory(capacity, occupancy.drawn_by_others);
    return most - MIN(most, occupancy.own);
}

static bool refuse_auto_quota(const char *key, uint64_t bytes, uint64_t capacity,
                              struct occupancy occupancy, struct status *status)
{
    return fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                   "%s were asked for, the domain holds %s, and its quota (%s = auto) is now %s; "
                   "the rest is other users', or kept for them",
                   format_size(bytes).text, format_size(occupancy.own).text, key,
                   format_size(auto_quota_memory(capacity, occupancy.drawn_by_others)).text);
}

bool domain_check_room(const struct cached_executor *executor, size_t index, uint64_t bytes,
                       struct status *status)
{
    if (bytes <= domain_room(executor, index))
        return true;
    if (!domain_quota(executor, executor->key.devices[index]->physical).is_auto)
        return fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                       "the domain's tensors are scattered over much more than its quota (memory); "
                       "free some");
    const struct node_device *device = executor->key.devices[index];
    uint64_t capacity = device->info->memory_bytes;
    return refuse_auto_quota(
        "memory", bytes, capacity,
        occupancy_of(executor->node, executor->key.domain, device->physical, capacity), status);
}

bool domain_check_pinned(const struct job_attachment *attachment, uint64_t bytes,
                         struct status *status)
{
    if (!attachment->allowance.auto_pinned)
        return true;
    /*
     * Pinned pages cannot be swapped out, so the other half is left to all that runs on the node.
     */
    uint64_t capacity = attachment->executor->node->config->node_memory / 2;
    struct occupancy occupancy =
        occupancy_of(attachment->executor->node, attachment->executor->key.domain, NULL, capacity);
    uint64_t most = auto_quota_memory(capacity, occupancy.drawn_by_others);
    return bytes <= most - MIN(most, occupancy.own) ||
           refuse_auto_quota("pinned_memory", bytes, capacity, occupancy, status);
}
