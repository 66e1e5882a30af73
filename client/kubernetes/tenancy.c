/* Which container has which units, and so which grants there should be. The loop's thread. */
#include "client/kubernetes/tenancy.h"

#include <string.h>
#include <utlist.h>

#include "client/kubernetes/log.h"
#include "proto/base/clock.h"

static bool grant(struct tenancy *tenancy, const struct allocation *allocation,
                  struct status *status)
{
    if (!node_add_grant(tenancy->node, allocation->name, allocation_socket(allocation).text,
                        allocation->units, status))
        return fail_within(status, "%s", allocation->name);
    log_line("%s: granted %zu units", allocation->name, json_object_size(allocation->units));
    return true;
}

/* An administrator's grant may have any name, but its socket is not in the plugin's folder. */
static bool revoke_grant(struct tenancy *tenancy, const char *name, const char *why,
                         struct status *status)
{
    json_auto_t *own = node_list_grants(tenancy->node, tenancy->root, status);
    if (!json_object_get(own, name))
        return own || fail_within(status, "%s", name);
    if (node_remove_grant(tenancy->node, name, status))
        log_line("%s: reclaimed, because %s", name, why);
    else if (status->code != CODE_NOT_FOUND)
        return fail_within(status, "%s", name);
    return true;
}

/* The record goes last, so that a plugin that is killed meanwhile still knows of the rest. */
static bool evict(struct tenancy *tenancy, json_t *units, struct status *status)
{
    for (struct allocation **link = &tenancy->allocations, *old; (old = *link);) {
        if (!allocation_has_any(old, units)) {
            link = &old->next;
            continue;
        }
        if (!revoke_grant(tenancy, old->name, "its units go to another container", status) ||
            !allocation_erase(old, status))
            return false;
        *link = old->next;
        allocation_destroy(old);
    }
    return true;
}

static struct allocation *allocate(struct tenancy *tenancy, json_t *units, enum stage stage,
                                   struct status *status)
{
    struct allocation *allocation = allocation_create(tenancy->root, units);
    if (!evict(tenancy, units, status) ||
        !revoke_grant(tenancy, allocation->name, "it has no record", status)) {
        allocation_destroy(allocation);
        return NULL;
    }
    allocation->touched_ns = clock_now();
    LL_PREPEND(tenancy->allocations, allocation);
    return allocation_save(allocation, stage, status) && grant(tenancy, allocation, status)
               ? allocation
               : NULL;
}

const struct allocation *tenancy_allocate(struct tenancy *tenancy, json_t *units,
                                          struct status *status)
{
    return allocate(tenancy, units, STAGE_ALLOCATED, status);
}

bool tenancy_start(struct tenancy *tenancy, json_t *units, struct status *status)
{
    struct allocation *allocation = tenancy->allocations;
    while (allocation && !json_equal(allocation->units, units))
        allocation = allocation->next;
    if (!allocation)
        return allocate(tenancy, units, STAGE_STARTED, status);

    allocation->touched_ns = clock_now();
    allocation->first_missed_ns = 0;
    json_auto_t *grants = node_list_grants(tenancy->node, tenancy->root, status);
    return grants &&
           allocation_save(allocation,
                           allocation->stage == STAGE_LISTED ? STAGE_LISTED : STAGE_STARTED,
                           status) &&
           (json_object_get(grants, allocation->name) || grant(tenancy, allocation, status));
}

/* Each listed unit's id, with the name of its pod. */
static json_t *holders_of(const Kubelet__PodList *list)
{
    json_t *holders = json_object();
    for (size_t p = 0; p < list->n_pods; p++) {
        const Kubelet__Pod *pod = list->pods[p];
        json_auto_t *name = json_sprintf("%s/%s", pod->namespace_, pod->name);
        for (size_t c = 0; c < pod->n_containers; c++) {
            for (size_t h = 0; h < pod->containers[c]->n_holdings; h++) {
                const Kubelet__Holding *holding = pod->containers[c]->holdings[h];
                if (strcmp(holding->resource, RESOURCE_NAME) != 0)
                    continue;
                for (size_t i = 0; i < holding->n_ids; i++)
                    json_object_set(holders, holding->ids[i], name);
            }
        }
    }
    return holders;
}

/* One unit is enough: an init container may have more than the container that is listed. */
static const char *holder_of(const struct allocation *allocation, const json_t *holders)
{
    json_t *units = allocation->units;
    const json_t *holder = NULL;
    for (void *at = json_object_iter(units); at && !holder; at = json_object_iter_next(units, at))
        holder = json_object_get(holders, json_object_iter_key(at));
    return json_string_value(holder);
}

bool tenancy_hear(struct tenancy *tenancy, const Kubelet__PodList *pods, uint64_t asked_ns,
                  struct status *status)
{
    json_auto_t *holders = pods ? holders_of(pods) : NULL;
    bool ok = true;
    for (struct allocation *each = tenancy->allocations; each; each = each->next) {
        /* An older answer may be about the units' last holder. */
        if (asked_ns < each->touched_ns)
            continue;
        const char *holder = holder_of(each, holders);
        each->last_missed_ns = asked_ns;
        if (!pods || holder)
            each->first_missed_ns = 0;
        else if (!each->first_missed_ns)
            each->first_missed_ns = asked_ns;
        if (holder && each->stage != STAGE_LISTED) {
            log_line("%s: belongs to the pod %s", each->name, holder);
            ok &= allocation_save(each, STAGE_LISTED, status);
        }
    }
    return ok;
}

/* One that started and was never listed is an init container's, which may run for any time. */
static bool is_abandoned(const struct tenancy *tenancy, const struct allocation *allocation)
{
    return (allocation->stage == STAGE_ALLOCATED || allocation->stage == STAGE_LISTED) &&
           allocation->first_missed_ns &&
           allocation->last_missed_ns - allocation->first_missed_ns >= tenancy->grace_ns;
}

/* `jobs` is NULL if it has no grant. */
static bool reconcile(struct tenancy *tenancy, struct allocation *allocation, const json_t *jobs,
                      struct status *status)
{
    /* Jobs end with their container, so they prove that it runs, whatever the kubelet says. */
    if (json_integer_value(jobs))
        allocation->first_missed_ns = 0;
    if (is_abandoned(tenancy, allocation) && !allocation_save(allocation, STAGE_RECLAIMED, status))
        return false;
    if (allocation->stage == STAGE_RECLAIMED)
        return !jobs || revoke_grant(tenancy, allocation->name, "no pod has its units", status);
    return jobs || (allocation_save(allocation, allocation->stage, status) &&
                    grant(tenancy, allocation, status));
}

bool tenancy_reconcile(struct tenancy *tenancy, struct status *status)
{
    json_auto_t *grants = node_list_grants(tenancy->node, tenancy->root, status);
    if (!grants)
        return false;
    bool ok = true;
    struct status failure;
    for (struct allocation *each = tenancy->allocations; each; each = each->next) {
        if (!reconcile(tenancy, each, json_object_get(grants, each->name), &failure))
            *status = failure, ok = false;
        json_object_del(grants, each->name);
    }
    for (void *at = json_object_iter(grants); at; at = json_object_iter_next(grants, at)) {
        const char *name = json_object_iter_key(at);
        if (strncmp(name, ALLOCATION_PREFIX, strlen(ALLOCATION_PREFIX)) == 0 &&
            !revoke_grant(tenancy, name, "it has no record", &failure))
            *status = failure, ok = false;
    }
    return ok;
}
