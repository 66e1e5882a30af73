/*
 * Limits on memory and on processes, and shares of the CPUs. Beneath the daemon's home all
 * executors have one, which leaves the node a reserve. Beneath that each domain has one, so that it
 * gains nothing by starting more executors, and beneath that each executor has one.
 *
 * A grant can have its executors lodge in a cluster job's cgroup instead. They are then bound by
 * its limits, and by their own where its owner has turned the controller on.
 */
#pragma once

#include <limits.h>

#include "daemon/sandbox/settings.h"
#include "proto/base/status.h"

enum controller {
    CGROUP_MEMORY,
    CGROUP_PIDS,
    CGROUP_LODGING, /* no controller: the lodger's place, even if the others are of version 1 */
    CONTROLLER_COUNT,
};

/* From the outermost. */
enum cgroup_level {
    LEVEL_NODE,
    LEVEL_DOMAIN,
    LEVEL_EXECUTOR,
    LEVEL_COUNT,
};

/* Under version 2, all have the same folders. */
struct cgroups {
    struct cgroup {
        bool is_used, is_v2, is_lodger;
        char folder[LEVEL_COUNT][PATH_MAX];
        uint64_t limit[LEVEL_COUNT];
    } of[CONTROLLER_COUNT];
};

/* The host's memory, or the limit of the daemon's home if that is less. Any thread. */
uint64_t cgroups_node_memory(void);

/* In the supervisor, before its first child. */
bool cgroups_claim(struct status *status);

/* Outside the PID namespace. */
bool cgroups_plan(const struct sandbox_settings *settings, const char *domain_id,
                  struct cgroups *cgroups, struct status *status);

bool cgroups_create(const struct cgroups *cgroups, struct status *status);
bool cgroups_join(const struct cgroups *cgroups, struct status *status);
bool cgroups_ran_out_of_memory(const struct cgroups *cgroups);

/* The executor's, once it is empty, and those above it if it was their last. */
void cgroups_remove(const struct cgroups *cgroups);
