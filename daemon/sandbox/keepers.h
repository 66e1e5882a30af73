/*
 * The root processes around a confined executor. None runs a job's code, and all outlive the
 * supervisor.
 *
 *   outer keeper   the supervisor's child: relays the log, and ends as the executor did
 *   inner keeper   init of the PID namespace: reaps, and clears up, even if the outer is killed
 *   sweeper        the inner keeper's other child: keeps the domain's cache to its size
 *   executor       an ordinary process there, so that its own signals end it
 */
#pragma once

#include "daemon/sandbox/cache_watch.h"
#include "daemon/sandbox/cgroup.h"

/*
 * Makes the cgroups and the watch too. Returns true in the executor, or false in it or a keeper.
 * The caller closes the watch.
 */
bool keepers_start(const struct cgroups *cgroups, const struct cache *cache,
                   struct cache_watch *watch, struct status *status);
