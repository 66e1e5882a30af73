/*
 * A domain's folder. It is root's and closed, so that no path on the node leads the account into
 * it, even from a descriptor that a job has handed over. Only a mount does.
 */
#pragma once

#include <limits.h>

#include "daemon/sandbox/settings.h"
#include "proto/base/status.h"

struct cache {
    char files[PATH_MAX]; /* within it, the account's */
    char stage[PATH_MAX]; /* within it, empty: where each executor builds its root */
    char id[64];          /* the same for all the domain's executors, and for no others */
    uid_t uid;            /* the account's */
    gid_t gid;
    uint64_t most_bytes;
};

bool cache_prepare(const struct sandbox_settings *settings, struct cache *cache,
                   struct status *status);

/* Makes the folders that `path` names before its last slash, as far as it can. */
void make_parents(const char *path);
