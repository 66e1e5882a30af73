/* Making a domain's folder. A child's only thread, beside other children that do the same. */
#include "daemon/sandbox/cache.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/sandbox/knob.h"
#include "proto/base/heap.h"

enum {
    DEFAULT_BYTES = 1 << 30,
    SHARES_OF_A_DISK = 16,
};

void make_parents(const char *path)
{
    AUTO_FREE char *copy = copy_text(path);
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, 0755);
        *slash = '/';
    }
}

static bool make_folder(const char *path)
{
    return mkdir(path, 0700) == 0 || errno == EEXIST;
}

static bool cannot_make(const char *path, struct status *status)
{
    return fail(status, CODE_FAILED_PRECONDITION, "cannot make %s: %m; see [daemon] cache_dir",
                path);
}

static uint64_t default_size(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks
               ? MIN(DEFAULT_BYTES, (uint64_t)disk.f_blocks * disk.f_frsize / SHARES_OF_A_DISK)
               : DEFAULT_BYTES;
}

/*
 * All grants name one folder, which stays empty: each executor has its own cover, and so leaves
 * nothing. The sweeper, which sees the same, acts long before that is full.
 */
static bool cover_with_memory(const char *folder, uint64_t bytes, struct status *status)
{
    char options[64];
    snprintf(options, sizeof options, "mode=700,size=%ju",
             (uintmax_t)MIN(bytes, INT64_MAX / 2) * 2);
    return namespace_enter(CLONE_NEWNS, "mnt", status) &&
           ((mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
             mount("tmpfs", folder, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0) ||
            cannot_make(folder, status));
}

bool cache_prepare(const struct sandbox_settings *settings, struct cache *cache,
                   struct status *status)
{
    umask(022);
    make_parents(settings->cache);
    struct stat info;
    char folder[PATH_MAX];
    if (!make_folder(settings->cache) || lstat(settings->cache, &info) < 0 ||
        !realpath(settings->cache, folder))
        return cannot_make(settings->cache, status);
    if (!S_ISDIR(info.st_mode) || info.st_uid != 0 || (info.st_mode & 077))
        return fail(status, CODE_FAILED_PRECONDITION,
                    "%s is not a folder that only root can enter; remove it", settings->cache);
    if (strlen(folder) > PATH_MAX / 2)
        return fail(status, CODE_FAILED_PRECONDITION, "[daemon] cache_dir is longer than %d bytes",
                    PATH_MAX / 2);

    cache->uid = settings->uid;
    cache->gid = settings->gid;
    cache->most_bytes = settings->cache_bytes ? settings->cache_bytes : default_size(folder);
    snprintf(cache->id, sizeof cache->id, "%jx-%jx", (uintmax_t)info.st_dev,
             (uintmax_t)info.st_ino);
    if (settings->grant)
        snprintf(cache->id, sizeof cache->id, "%jx-%jx-grant-%ju", (uintmax_t)info.st_dev,
                 (uintmax_t)info.st_ino, (uintmax_t)settings->grant);
    if (settings->grant && !cover_with_memory(folder, cache->most_bytes, status))
        return false;
    snprintf(cache->stage, sizeof cache->stage, "%s/root", folder);
    /* Named after the account, so that a new one does not meet the old one's files. */
    snprintf(cache->files, sizeof cache->files, "%s/%u", folder, settings->uid);
    return (make_folder(cache->stage) && make_folder(cache->files) &&
            lchown(cache->files, settings->uid, settings->gid) == 0) ||
           cannot_make(cache->files, status);
}
