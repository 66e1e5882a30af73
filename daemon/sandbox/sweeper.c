/*
 * Sweeping a cache. A process's only thread, beside the sweepers of the domain's other executors.
 */
#include "daemon/sandbox/sweeper.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <malloc.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "daemon/log.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"

enum {
    /* A driver may be between writing a file and loading it. */
    IN_USE_SECONDS = 10,
    /* Growth and freeing can cancel out, so a disk that changes at all is looked at too. */
    MOST_QUIET_SECONDS = 60,
    /* An empty file still takes an inode. */
    LEAST_ENTRY_BYTES = 4096,
};

struct entry {
    int64_t used_ns;
    uint64_t bytes;
};

struct entries {
    struct entry *items;
    size_t count;
};

/* As the account, which no link that an executor plants can lead to another domain's files. */
static void enter(const struct cache *cache)
{
    AUTO_CLOSE int fd = open(cache->files, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    setfsgid(cache->gid);
    setfsuid(cache->uid);
    if ((uid_t)setfsuid((uid_t)-1) != cache->uid || fd < 0 || fchdir(fd) < 0) {
        log_error("cannot look after %s: %m", cache->files);
        _exit(EXIT_FAILURE);
    }
}

static int64_t nanoseconds(struct timespec time)
{
    return MIN(MAX(time.tv_sec, 0), UINT32_MAX) * (int64_t)SECOND + time.tv_nsec;
}

/* A folder's access time is ignored, since sweeps read it. A future time is from a wrong clock. */
static struct entry entry_of(const struct stat *info, int64_t now_ns)
{
    int64_t read_ns = S_ISDIR(info->st_mode) ? 0 : nanoseconds(info->st_atim);
    int64_t used_ns = MAX(read_ns, nanoseconds(info->st_mtim));
    return (struct entry){used_ns > now_ns + 3600 * (int64_t)SECOND ? 0 : used_ns,
                          MAX((uint64_t)info->st_blocks * 512, LEAST_ENTRY_BYTES)};
}

static bool is_unreadable(const FTSENT *found)
{
    return found->fts_info == FTS_DNR || found->fts_info == FTS_NS || found->fts_info == FTS_ERR;
}

/* Removes what was last used by `cutoff_ns`, and lists the rest. Each driver's top folder stays. */
static struct entries walk(struct cache_watch *watch, int64_t now_ns, int64_t cutoff_ns)
{
    struct entries kept = {0};
    FTS *tree = must(fts_open((char *[]){".", NULL}, FTS_PHYSICAL | FTS_XDEV, NULL));
    for (const FTSENT *found = NULL; (found = fts_read(tree));) {
        if (found->fts_info == FTS_D)
            cache_watch_add_folder(watch, found->fts_accpath);
        else if (is_unreadable(found) && found->fts_errno != ENOENT)
            cache_watch_miss_folder(watch);
        if (found->fts_info == FTS_D || found->fts_info == FTS_NS || found->fts_info == FTS_ERR)
            continue;
        bool is_folder = S_ISDIR(found->fts_statp->st_mode);
        struct entry entry = entry_of(found->fts_statp, now_ns);
        if (entry.used_ns > cutoff_ns || (is_folder && found->fts_level <= 1) ||
            remove(found->fts_accpath) < 0)
            APPEND(kept.items, kept.count) = entry;
    }
    if (errno)
        cache_watch_miss_folder(watch);
    fts_close(tree);
    return kept;
}

static int newest_first(const void *a, const void *b)
{
    int64_t first = ((const struct entry *)a)->used_ns;
    int64_t second = ((const struct entry *)b)->used_ns;
    return (first < second) - (first > second);
}

/*
 * A full cache is left a quarter empty, so that sweeps are rare. Returns the bytes that it spared.
 */
static uint64_t sweep(struct cache_watch *watch, uint64_t most_bytes, bool spares)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t now_ns = nanoseconds(now);
    int64_t spared_ns = spares ? now_ns - IN_USE_SECONDS * (int64_t)SECOND : INT64_MAX;
    cache_watch_begin_walk(watch);
    struct entries all = walk(watch, now_ns, -1);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, newest_first);
    uint64_t bytes = 0;
    uint64_t spared = 0;
    int64_t cutoff_ns = -1;
    for (size_t i = 0; i < all.count; i++) {
        bytes += all.items[i].bytes;
        if (all.items[i].used_ns > spared_ns)
            spared = bytes;
        else if (cutoff_ns < 0 && bytes > most_bytes - most_bytes / 4)
            cutoff_ns = all.items[i].used_ns;
    }
    free(all.items);
    if (bytes > most_bytes)
        free(walk(watch, now_ns, cutoff_ns).items);
    malloc_trim(0);
    return spared;
}

static uint64_t free_room(void)
{
    struct statvfs disk = {0};
    statvfs(".", &disk);
    return (uint64_t)disk.f_bfree * disk.f_frsize + (uint64_t)disk.f_ffree * LEAST_ENTRY_BYTES;
}

/*
 * Counting the files is slow, and asking how full the disk is costs nothing. What others free may
 * hide as much growth, so that counts too.
 */
static void await_growth(struct cache_watch *watch, uint64_t room, uint64_t bytes)
{
    const uint64_t began_ns = clock_now();
    const uint64_t due_ns = began_ns + MOST_QUIET_SECONDS * SECOND;
    uint64_t grown = 0;
    bool has_changed = false;
    while (grown < bytes && !(has_changed && clock_now() >= due_ns)) {
        has_changed |= cache_watch_wait(watch, has_changed ? due_ns : 0);
        uint64_t left = free_room();
        grown += MAX(room, left) - MIN(room, left);
        has_changed |= left != room;
        room = left;
    }
    /* However busy the disk, walks are a second apart. */
    uint64_t waited_ns = clock_now() - began_ns;
    if (waited_ns < SECOND)
        usleep((useconds_t)((SECOND - waited_ns) / MICROSECOND));
}

void sweep_until_flooded(const struct cache *cache, struct cache_watch *watch)
{
    enter(cache);
    for (uint64_t room = free_room(); sweep(watch, cache->most_bytes, true) <= cache->most_bytes;) {
        await_growth(watch, room, cache->most_bytes / 8);
        room = free_room();
    }
}

void sweep_after_flood(const struct cache *cache)
{
    enter(cache);
    sweep(&(struct cache_watch){-1, -1}, cache->most_bytes, false);
}
