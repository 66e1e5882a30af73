/* Watching a cache. A process's only thread. */
#include "daemon/sandbox/cache_watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "proto/base/clock.h"
#include "proto/base/heap.h"

#define POLL_TIME SECOND
/* Events gather meanwhile, and a file whose closing was the event is let go by then. */
#define GATHER_TIME (50 * MILLISECOND)

enum {
    /* Of each kind at a time, so that a stream of events cannot keep the sweeper from sweeping. */
    MOST_READS = 1024
};

/* An overlay lets a mapping outlast its file's writers, and a network has writers elsewhere. */
static bool counts_writers(const char *folder)
{
    static const uint32_t types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                     TMPFS_MAGIC};
    struct statfs disk = {0};
    statfs(folder, &disk);
    for (size_t i = 0; i < LENGTH(types); i++)
        if ((uint32_t)disk.f_type == types[i])
            return true;
    return false;
}

/* Linux limits watches for each user. These count as the account's, so root's cannot run out. */
struct cache_watch cache_watch_create(const struct cache *cache)
{
    struct cache_watch watch = {-1, -1};
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct roots[_LINUX_CAPABILITY_U32S_3];
    int dumpable = prctl(PR_GET_DUMPABLE);
    if (!counts_writers(cache->files) || syscall(SYS_capget, &header, roots) < 0 ||
        seteuid(cache->uid) < 0)
        return watch;
    syscall(SYS_capset, &header, roots);
    watch.opens = fanotify_init(FAN_CLASS_NOTIF | FAN_NONBLOCK | FAN_CLOEXEC,
                                O_RDONLY | O_NONBLOCK | O_LARGEFILE | O_CLOEXEC);
    watch.names = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (seteuid(0) < 0)
        abort();
    prctl(PR_SET_DUMPABLE, dumpable);
    if (watch.opens < 0 || watch.names < 0)
        cache_watch_close(&watch);
    return watch;
}

void cache_watch_close(struct cache_watch *watch)
{
    if (watch->opens >= 0)
        close(take_fd(&watch->opens));
    if (watch->names >= 0)
        close(take_fd(&watch->names));
    while (watch->writer_count)
        close(watch->writers[--watch->writer_count]);
}

void cache_watch_mount(const struct cache_watch *watch, const char *path)
{
    if (fanotify_mark(watch->opens, FAN_MARK_ADD | FAN_MARK_MOUNT,
                      FAN_OPEN | FAN_CLOSE_WRITE | FAN_ONDIR, AT_FDCWD, path) < 0)
        return;
    /* The sweeper hears this, and so learns that the mark is there. */
    AUTO_CLOSE int first = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool may_have_writer(int file)
{
    /* SIGIO would tell of a writer that comes in this instant, whose open is heard anyway. */
    signal(SIGIO, SIG_IGN);
    return fcntl(file, F_SETLEASE, F_RDLCK) < 0 || fcntl(file, F_SETLEASE, F_UNLCK) < 0;
}

static void forget_finished_writers(struct cache_watch *watch)
{
    for (size_t i = watch->writer_count; i--;) {
        if (!may_have_writer(watch->writers[i])) {
            close(watch->writers[i]);
            watch->writers[i] = watch->writers[--watch->writer_count];
        }
    }
}

static bool is_known_writer(const struct cache_watch *watch, const struct stat *file)
{
    struct stat known;
    for (size_t i = 0; i < watch->writer_count; i++)
        if (fstat(watch->writers[i], &known) == 0 && known.st_dev == file->st_dev &&
            known.st_ino == file->st_ino)
            return true;
    return false;
}

/* One at a time, or Linux would silently drop an event whose file it cannot open. False if lost. */
static bool read_open(struct cache_watch *watch)
{
    struct fanotify_event_metadata event;
    if (read(watch->opens, &event, sizeof event) != sizeof event)
        return false;
    AUTO_CLOSE int file = event.fd; /* none after an overflow */
    struct stat info;
    if (file < 0 || fstat(file, &info) < 0)
        return false;
    watch->hears_opens = true;
    if (!S_ISREG(info.st_mode) || !may_have_writer(file) || is_known_writer(watch, &info))
        return true;
    if (watch->writer_count == MOST_WATCHED_WRITERS)
        return false;
    watch->writers[watch->writer_count++] = take_fd(&file);
    return true;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

static void read_opens(struct cache_watch *watch)
{
    forget_finished_writers(watch);
    for (int i = 0; i < MOST_READS && is_readable(watch->opens); i++)
        if (!read_open(watch))
            cache_watch_close(watch);
}

static void read_names(struct cache_watch *watch)
{
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size = 0;
    for (int i = 0; i < MOST_READS && (size = read(watch->names, events, sizeof events)) > 0; i++) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            if (event->mask & (IN_ISDIR | IN_Q_OVERFLOW))
                cache_watch_miss_folder(watch);
            at += sizeof *event + event->len;
        }
    }
}

void cache_watch_begin_walk(struct cache_watch *watch)
{
    read_names(watch);
    watch->misses_folder = false;
}

/* IN_MODIFY is for the domain's other executors. A folder that has moved away makes an event. */
void cache_watch_add_folder(struct cache_watch *watch, const char *path)
{
    uint32_t mask = IN_CREATE | IN_MOVED_TO | IN_MODIFY | IN_ONLYDIR | IN_DONT_FOLLOW;
    if (inotify_add_watch(watch->names, path, mask) < 0 && errno != ENOENT)
        cache_watch_miss_folder(watch);
}

void cache_watch_miss_folder(struct cache_watch *watch)
{
    watch->misses_folder = true;
}

static bool hears_all_growth(const struct cache_watch *watch)
{
    return watch->opens >= 0 && watch->hears_opens && !watch->misses_folder && !watch->writer_count;
}

bool cache_watch_wait(struct cache_watch *watch, uint64_t deadline_ns)
{
    uint64_t now = clock_now();
    if (!hears_all_growth(watch) && (!deadline_ns || deadline_ns > now + POLL_TIME))
        deadline_ns = now + POLL_TIME;
    int ms = deadline_ns ? (int)howmany(MAX(deadline_ns, now) - now, MILLISECOND) : -1;
    struct pollfd events[] = {{watch->opens, POLLIN, 0}, {watch->names, POLLIN, 0}};
    bool has_sign = poll(events, LENGTH(events), ms) != 0;
    if (has_sign)
        usleep(GATHER_TIME / MICROSECOND);
    read_opens(watch);
    read_names(watch);
    return has_sign;
}
