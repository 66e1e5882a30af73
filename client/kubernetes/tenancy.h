/*
 * Which container has which units, and so which grants there should be. The loop's thread.
 *
 * The kubelet never says that it is done with units, and these are all that it does say:
 *
 * - Allocate comes for each container of a pod before any of them starts. Whoever had those units
 *   has ended, or is an init container of the same pod that has yet to run.
 * - PreStartContainer comes before each start of a container. Nobody else who has its units runs.
 * - PodResources lists the units of live pods, but not those of init containers that run to their
 *   end. A kubelet that has just started may list no pod at all.
 *
 * So both calls take units from whoever has them, and no two allocations ever share one. The list
 * only frees memory sooner than the next pod would, and in doubt it frees nothing.
 */
#pragma once

#include "client/kubernetes/allocation.h"
#include "client/kubernetes/node.h"

#define RESOURCE_NAME "devmux.local/memory"

struct tenancy {
    struct node *node;
    const char *root;
    uint64_t grace_ns; /* for which the kubelet must leave out a container's units */
    struct allocation *allocations;
};

/* A new container gets a new folder and an empty grant, even if its units are an old one's. */
const struct allocation *tenancy_allocate(struct tenancy *tenancy, json_t *units,
                                          struct status *status);

/* A container that starts again keeps its grant, with its named tensors. */
bool tenancy_start(struct tenancy *tenancy, json_t *units, struct status *status);

/* Takes in the kubelet's answer to a question of that time. `pods` is NULL if it gave none. */
bool tenancy_hear(struct tenancy *tenancy, const Kubelet__PodList *pods, uint64_t asked_ns,
                  struct status *status);

/* Removes the grants of containers that are gone, and adds those that the daemon has lost. */
bool tenancy_reconcile(struct tenancy *tenancy, struct status *status);
