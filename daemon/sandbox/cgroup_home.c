/* Finding the daemon's home, and readying it for subdivision. Only finding is for any thread. */
#include "daemon/sandbox/cgroup_home.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "daemon/log.h"
#include "daemon/sandbox/cgroup_map.h"
#include "daemon/sandbox/knob.h"
#include "proto/base/heap.h"

/* Under version 2 a cgroup has processes or controlled children, so the home's go to this. */
#define LEAF "/devmux-daemon"

static const char *given_home(void)
{
    const char *name = getenv(CGROUP_HOME_VARIABLE);
    return name && *name ? name : NULL;
}

/* Version 2 has what no other hierarchy claims. */
static char *own_path(const char *controller, bool *is_v2)
{
    CLEANUP(close_file) FILE *file = fopen("/proc/self/cgroup", "re");
    char *path = NULL;
    for (struct membership each; membership_read(file, &each);) {
        if (cgroup_lists(each.controllers, controller) || (!*each.controllers && !path)) {
            free(path);
            path = copy_text(each.path);
            *is_v2 = !*each.controllers;
        }
    }
    return path;
}

bool cgroup_hand_down(const char *folder, const char *controller, struct status *status)
{
    char change[16];
    snprintf(change, sizeof change, "+%s", controller);
    return knob_write(folder, "cgroup.subtree_control", change, status);
}

/* From the caller's own cgroup, which may be in the home already. */
static bool find_home(const char *controller, const char *path, struct cgroup_home *home)
{
    struct cgroup_place place;
    if (!cgroup_place_of_path(home->is_v2, controller, path, &place))
        return false;
    snprintf(home->folder, sizeof home->folder, "%s", place.folder);
    char *name = strrchr(home->folder, '/');
    if (strcmp(name, LEAF) == 0)
        *name = '\0';
    const char *given = given_home();
    name = strrchr(home->folder, '/');
    if (given && name)
        snprintf(name, sizeof home->folder - (size_t)(name - home->folder), "/%s", given);
    return true;
}

bool cgroup_home_find(const char *controller, struct cgroup_home *home, struct status *status)
{
    AUTO_FREE char *path = own_path(controller, &home->is_v2);
    if (!path || !find_home(controller, path, home))
        return fail(status, CODE_FAILED_PRECONDITION,
                    "no cgroup hierarchy with the %s controller is mounted", controller);
    return !given_home() || access(home->folder, F_OK) == 0 ||
           fail(status, CODE_FAILED_PRECONDITION,
                "there is no cgroup %s, which " CGROUP_HOME_VARIABLE " names; its unit must be "
                "running, in the same slice as the daemon's",
                home->folder);
}

static bool move_to_leaf(const char *folder, pid_t pid, struct status *status)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" LEAF, folder);
    if (mkdir(path, 0755) < 0 && errno != EEXIST)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot make the cgroup %s: %m", path);
    return knob_write_number(path, "cgroup.procs", (uint64_t)pid, status);
}

/* A home that was not given may be shared with another program, such as a login shell. */
static bool vacate(const char *folder, struct status *status)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cgroup.procs", folder);
    CLEANUP(close_file) FILE *members = fopen(path, "re");
    if (!members)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot read %s: %m", path);
    for (char text[16]; fscanf(members, "%15s", text) == 1;) {
        pid_t pid = (pid_t)strtol(text, NULL, 10);
        if (!given_home() && pid != getpid())
            return fail(status, CODE_FAILED_PRECONDITION, "the cgroup %s also holds process %s",
                        folder, text);
        if (given_home() && !move_to_leaf(folder, pid, status))
            return false;
    }
    return given_home() || move_to_leaf(folder, getpid(), status);
}

static bool subdivide(const char *folder, const char *controller, struct status *status)
{
    if (cgroup_hand_down(folder, controller, status))
        return true;
    if (errno == ENOENT)
        return fail(status, CODE_FAILED_PRECONDITION, "the cgroup %s has no %s controller", folder,
                    controller);
    return errno == EBUSY && vacate(folder, status) && cgroup_hand_down(folder, controller, status);
}

bool cgroup_home_claim(const char *controller, struct status *status)
{
    struct cgroup_home home;
    struct status failure;
    return cgroup_home_find(controller, &home, status) &&
           (!home.is_v2 || subdivide(home.folder, controller, &failure) ||
            fail(status, failure.code, "%s; " CGROUP_REMEDY, failure.message));
}

/* In each hierarchy that has the home: under version 1, systemd tracks units in one of its own. */
void cgroup_home_take(pid_t child)
{
    if (!given_home())
        return;
    CLEANUP(close_file) FILE *file = fopen("/proc/self/cgroup", "re");
    struct status status;
    bool ok = fail(&status, CODE_FAILED_PRECONDITION, "there is no cgroup %s beside the daemon's",
                   given_home());
    for (struct membership each; membership_read(file, &each);) {
        struct cgroup_home home = {.is_v2 = !*each.controllers};
        if (!find_home(strsep(&each.controllers, ","), each.path, &home) ||
            access(home.folder, F_OK) < 0)
            continue;
        ok = home.is_v2 ? move_to_leaf(home.folder, child, &status)
                        : knob_write_number(home.folder, "cgroup.procs", (uint64_t)child, &status);
        if (!ok)
            break;
    }
    if (!ok)
        log_error("process %d may not outlive the supervisor: %s", (int)child, status.message);
}
