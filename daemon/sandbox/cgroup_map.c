/* Reading /proc's lists of cgroups and of mounts. Any thread. */
#include "daemon/sandbox/cgroup_map.h"

#include <mntent.h>
#include <string.h>
#include <sys/stat.h>

bool membership_read(FILE *file, struct membership *next)
{
    char *rest = file ? fgets(next->line, sizeof next->line, file) : NULL;
    strsep(&rest, ":");
    next->controllers = strsep(&rest, ":");
    next->path = strsep(&rest, "\n");
    return next->path;
}

bool cgroup_lists(const char *list, const char *item)
{
    return *item && hasmntopt(&(struct mntent){.mnt_opts = (char *)list}, item);
}

/* The part of `path` beyond `top`, which is "" or starts with a slash. NULL if it is not within. */
static const char *beyond(const char *top, const char *path)
{
    size_t length = top[1] ? strlen(top) : 0;
    if (strncmp(path, top, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path[1] ? path + length : "";
}

/* In a container, a mount may show only the part of the hierarchy beneath its `root`. */
struct cgroup_mount {
    char root[1024], point[1024], options[256];
    bool is_v2;
};

static bool next_mount(FILE *mounts, struct cgroup_mount *mount)
{
    for (char line[PATH_MAX]; mounts && fgets(line, sizeof line, mounts);) {
        char type[16];
        const char *tail = strstr(line, " - ");
        if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", mount->root, mount->point) != 2 ||
            sscanf(tail, " - %15s %*s %255s", type, mount->options) != 2)
            continue;
        mount->is_v2 = strcmp(type, "cgroup2") == 0;
        if (mount->is_v2 || strcmp(type, "cgroup") == 0)
            return true;
    }
    return false;
}

static bool place_on(const struct cgroup_mount *mount, const char *rest, struct cgroup_place *place)
{
    *place = (struct cgroup_place){.is_v2 = mount->is_v2};
    memcpy(place->options, mount->options, sizeof place->options);
    snprintf(place->folder, sizeof place->folder, "%s%s", mount->point, rest);
    return snprintf(place->path, sizeof place->path, "%s%s",
                    mount->root[1] || !*rest ? mount->root : "", rest) <= MAX_CGROUP_PATH;
}

bool cgroup_place_of_path(bool is_v2, const char *controller, const char *path,
                          struct cgroup_place *place)
{
    CLEANUP(close_file) FILE *mounts = fopen("/proc/self/mountinfo", "re");
    for (struct cgroup_mount each; next_mount(mounts, &each);) {
        const char *rest = beyond(each.root, path);
        if (rest && each.is_v2 == is_v2 && (is_v2 || cgroup_lists(each.options, controller)))
            return place_on(&each, rest, place);
    }
    return false;
}

static bool place_of_folder(const char *folder, struct cgroup_place *place)
{
    CLEANUP(close_file) FILE *mounts = fopen("/proc/self/mountinfo", "re");
    for (struct cgroup_mount each; next_mount(mounts, &each);) {
        const char *rest = beyond(each.point, folder);
        if (rest)
            return place_on(&each, rest, place);
    }
    return false;
}

bool cgroup_place_find(const char *name, struct cgroup_place *place, struct status *status)
{
    if (*name != '/' || strlen(name) > MAX_CGROUP_PATH)
        return invalid(status, "a cgroup is given by an absolute path of up to %d bytes",
                       MAX_CGROUP_PATH);
    char real[PATH_MAX];
    struct stat info;
    /* Once more from the real path, which has no "..", and no slash too many. */
    if (!(place_of_folder(name, place) || cgroup_place_of_path(true, "", name, place)) ||
        !realpath(place->folder, real) || !place_of_folder(real, place) ||
        stat(place->folder, &info) < 0 || !S_ISDIR(info.st_mode))
        return fail(status, CODE_NOT_FOUND,
                    "there is no cgroup %s; give its folder, which is under /sys/fs/cgroup", name);
    place->inode = info.st_ino;
    return true;
}

bool cgroup_place_exists(const struct cgroup_place *place)
{
    struct stat info;
    return stat(place->folder, &info) == 0 && info.st_ino == place->inode;
}

bool cgroup_place_holds(const struct cgroup_place *place, const struct membership *membership)
{
    char first[64];
    snprintf(first, sizeof first, "%.*s", (int)strcspn(membership->controllers, ","),
             membership->controllers);
    return (place->is_v2 ? !*first : cgroup_lists(place->options, first)) &&
           beyond(place->path, membership->path);
}
