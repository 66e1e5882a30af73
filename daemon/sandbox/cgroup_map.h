/* Which cgroups a process is in, and where their folders are. Both versions of cgroups. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "proto/base/status.h"

enum {
    MAX_CGROUP_PATH = 1023
};

static inline void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* A line of /proc/PID/cgroup, which is ID:CONTROLLERS:PATH. Version 2's has no controllers. */
struct membership {
    char line[PATH_MAX + 256];
    char *controllers, *path;
};

/* `file` may be NULL. */
bool membership_read(FILE *file, struct membership *next);

/* Whether a list with commas has that item. */
bool cgroup_lists(const char *list, const char *item);

struct cgroup_place {
    char folder[2 * (MAX_CGROUP_PATH + 1)];
    char path[MAX_CGROUP_PATH + 1]; /* within its hierarchy */
    char options[256];              /* of that hierarchy, which name its controllers */
    bool is_v2;
    uint64_t inode; /* a later cgroup at the same path has another */
};

/* In version 2's hierarchy, or else the one with that controller. The cgroup need not exist. */
bool cgroup_place_of_path(bool is_v2, const char *controller, const char *path,
                          struct cgroup_place *place);

/* One that exists, from its folder or from its path under version 2. */
bool cgroup_place_find(const char *name, struct cgroup_place *place, struct status *status);

bool cgroup_place_exists(const struct cgroup_place *place);

/* Whether the line names that cgroup or one beneath it. */
bool cgroup_place_holds(const struct cgroup_place *place, const struct membership *membership);
