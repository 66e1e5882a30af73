/* Asking the kernel for the exit status of a process that is not a child. The supervisor's loop. */
#include "daemon/supervisor/io/exit_watch.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/supervisor/io/closer.h"
#include "proto/base/heap.h"

enum {
    PATIENCE_MS = 1000,
    STAT_EXIT_CODE = 52, /* the field of /proc/PID/stat, counted from 1 */
    NOT_YET = -1,
    NEVER = -2,
};

/* Linux 6.15's struct pidfd_info, which older headers lack. */
struct process_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
#define GET_PROCESS_INFO _IOWR(0xFF, 11, struct process_info)
#define INFO_HAS_WAIT_STATUS (1U << 3)

struct pending_line {
    uv_timer_t timer;
    struct exit_watch *exit_watch;
    uint64_t waited_ms;
    enum log_level level;
    char *device, *opening;
};

static struct exit_watch *make(struct ucred credentials, int pidfd)
{
    struct exit_watch *exit_watch = NEW(struct exit_watch);
    *exit_watch = (struct exit_watch){.holders = 1, .credentials = credentials, .pidfd = pidfd};
    journal_add(&exit_watch->item, &exit_watch_kind);
    return exit_watch;
}

struct exit_watch *exit_watch_create(struct ucred credentials)
{
    return make(credentials, (int)syscall(SYS_pidfd_open, credentials.pid, 0));
}

static void archive_fields(struct archive *archive, struct journal_item *item)
{
    struct exit_watch *exit_watch = CONTAINER_OF(item, struct exit_watch, item);
    archive_credentials(archive, &exit_watch->credentials);
    archive_fd(archive, &exit_watch->pidfd);
    KEEP(archive, exit_watch->said_it_exits);
}

static struct journal_item *restore(struct archive *archive, void *context)
{
    (void)context;
    struct exit_watch *exit_watch = make((struct ucred){0}, -1);
    archive_fields(archive, &exit_watch->item);
    return &exit_watch->item;
}

const struct record_kind exit_watch_kind = {RECORD(EXIT_WATCH), archive_fields, restore};

void exit_watch_archive(struct archive *archive, struct exit_watch **exit_watch)
{
    if (KEEP_PARENT(archive, *exit_watch, EXIT_WATCH) && archive_reads(archive))
        exit_watch_hold(*exit_watch);
}

struct exit_watch *exit_watch_hold(struct exit_watch *exit_watch)
{
    exit_watch->holders++;
    return exit_watch;
}

void exit_watch_release(struct exit_watch *exit_watch)
{
    if (!exit_watch || --exit_watch->holders)
        return;
    journal_remove(&exit_watch->item);
    closer_take_own(exit_watch->pidfd);
    free(exit_watch);
}

/* Only for a process that has ended: reading a live one's stat can wait for its exec. */
static bool read_zombie(const struct exit_watch *exit_watch, int *wait_status)
{
    char text[2048];
    snprintf(text, sizeof text, "/proc/%d", (int)exit_watch->credentials.pid);
    AUTO_CLOSE int folder = open(text, O_PATH | O_CLOEXEC);
    /* The pid is still this process's. Whoever may not read the link is shown a status of 0. */
    if (syscall(SYS_pidfd_send_signal, exit_watch->pidfd, 0, NULL, 0) < 0 ||
        readlinkat(folder, "ns/pid", text, sizeof text) < 0)
        return false;
    AUTO_CLOSE int fd = openat(folder, "stat", O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[size > 0 ? size : 0] = '\0';
    const char *at = strrchr(text, ')');
    for (int field = 3; at && field <= STAT_EXIT_CODE; field++)
        at = strchr(at + 1, ' ');
    if (at)
        *wait_status = (int)strtol(at, NULL, 10);
    return at;
}

/* /proc has it until the parent has waited for the process, and the pidfd from then on. */
static int wait_status_of(const struct exit_watch *exit_watch)
{
    int wait_status = 0;
    struct process_info info = {INFO_HAS_WAIT_STATUS};
    if (exit_watch->pidfd < 0)
        return exit_watch->said_it_exits ? NEVER : NOT_YET;
    if (poll(&(struct pollfd){exit_watch->pidfd, POLLIN, 0}, 1, 0) != 1)
        return NOT_YET;
    if (read_zombie(exit_watch, &wait_status))
        return wait_status;
    if (ioctl(exit_watch->pidfd, GET_PROCESS_INFO, &info) == 0 &&
        (info.mask & INFO_HAS_WAIT_STATUS))
        return info.wait_status;
    /* While this waits, the loop may still read the job's Exiting request. */
    return exit_watch->said_it_exits && !(info.mask & ~INFO_HAS_WAIT_STATUS) ? NEVER : NOT_YET;
}

bool exit_watch_is_running(const struct exit_watch *exit_watch)
{
    pid_t pid = exit_watch->credentials.pid;
    siginfo_t end = {0};
    if (exit_watch->pidfd >= 0)
        return poll(&(struct pollfd){exit_watch->pidfd, POLLIN, 0}, 1, 0) != 1;
    return waitid(P_PID, (id_t)pid, &end, WEXITED | WNOHANG | WNOWAIT) == 0 ? !end.si_pid
                                                                            : kill(pid, 0) == 0;
}

/* Once somebody else has reaped it, its pid may be another child's. */
int exit_watch_reap(const struct exit_watch *exit_watch)
{
    int wait_status = 0;
    bool has_pid =
        exit_watch->pidfd < 0 || syscall(SYS_pidfd_send_signal, exit_watch->pidfd, 0, NULL, 0) == 0;
    if (has_pid && waitpid(exit_watch->credentials.pid, &wait_status, WNOHANG) > 0)
        return wait_status;
    return wait_status_of(exit_watch);
}

static void write_line(const struct pending_line *line, int wait_status)
{
    char end[128];
    if (wait_status < 0)
        snprintf(end, sizeof end, "%s",
                 line->exit_watch->said_it_exits
                     ? "its process exited"
                     : "its process was killed, or hung up without closing the device");
    else if (WIFSIGNALED(wait_status))
        snprintf(end, sizeof end, "its process was killed by signal %d (%s)", WTERMSIG(wait_status),
                 strsignal(WTERMSIG(wait_status)));
    else
        snprintf(end, sizeof end, "its process exited with status %d", WEXITSTATUS(wait_status));
    log_about(line->level, (struct log_subject){line->device, &line->exit_watch->credentials},
              "%s: %s", line->opening, end);
}

static void on_closed(uv_handle_t *timer)
{
    struct pending_line *line = (struct pending_line *)timer;
    exit_watch_release(line->exit_watch);
    free(line->device);
    free(line->opening);
    free(line);
}

static void try_line(uv_timer_t *timer)
{
    struct pending_line *line = (struct pending_line *)timer;
    int wait_status = wait_status_of(line->exit_watch);
    if (wait_status == NOT_YET && line->waited_ms < PATIENCE_MS) {
        uint64_t pause_ms = 1 + line->waited_ms / 2;
        line->waited_ms += pause_ms;
        uv_timer_start(timer, try_line, pause_ms, 0);
        return;
    }
    write_line(line, wait_status);
    uv_close((uv_handle_t *)timer, on_closed);
}

void exit_watch_log(struct exit_watch *exit_watch, uv_loop_t *loop, enum log_level level,
                    const char *device, const char *opening)
{
    struct pending_line *line = NEW(struct pending_line);
    *line = (struct pending_line){.exit_watch = exit_watch_hold(exit_watch),
                                  .level = level,
                                  .device = copy_text(device),
                                  .opening = copy_text(opening)};
    uv_timer_init(loop, &line->timer);
    try_line(&line->timer);
}
