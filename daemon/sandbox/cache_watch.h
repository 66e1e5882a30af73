/*
 * Hearing from Linux that a cache may be growing, so that its sweeper needs no timer otherwise.
 *
 * A file grows only while it is open for writing, which a mapping counts as. fanotify hands over
 * each file that is opened through the sandbox's mount, and a lease on it is refused for as long as
 * it has a writer. A name can be made without an open, so inotify watches every folder.
 *
 * Whatever fails or overflows only makes the watch unsure, and then the sweeper polls.
 */
#pragma once

#include "daemon/sandbox/cache.h"

enum {
    MOST_WATCHED_WRITERS = 64
};

struct cache_watch {
    int opens, names;   /* fanotify's and inotify's; both -1 if it is unsure for good */
    bool hears_opens;   /* one has come, so the mount has its mark */
    bool misses_folder; /* until the next walk */
    int writers[MOST_WATCHED_WRITERS]; /* files that had one when last tried */
    size_t writer_count;
};

/* As root, before the executor and the sweeper are forked. Every other process closes its copy. */
struct cache_watch cache_watch_create(const struct cache *cache);
void cache_watch_close(struct cache_watch *watch);

/* In the executor, while it is root, with the cache mounted at `path`. */
void cache_watch_mount(const struct cache_watch *watch, const char *path);

/* The rest is the sweeper's. A walk adds each folder before it reads that, or says that it missed
 * one. */
void cache_watch_begin_walk(struct cache_watch *watch);
void cache_watch_add_folder(struct cache_watch *watch, const char *path);
void cache_watch_miss_folder(struct cache_watch *watch);

/*
 * Returns soon after a sign of growth, and then true; within a second while the cache could grow
 * with no sign; and by `deadline_ns`, unless that is 0.
 */
bool cache_watch_wait(struct cache_watch *watch, uint64_t deadline_ns);
