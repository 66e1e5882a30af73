/* Starting, stopping and reaping children. The supervisor's loop. */
#include "daemon/supervisor/io/child.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/child_channel.h"
#include "daemon/sandbox/cgroup_home.h"
#include "daemon/supervisor/io/exit_watch.h"
#include "daemon/supervisor/io/lifeline.h"
#include "daemon/supervisor/io/offered_fds.h"
#include "proto/base/heap.h"

enum {
    /* From hanging up to SIGKILL. No SIGTERM comes between, since drivers replace handlers. */
    GRACE_MS = 2000,
    KEEPER_GRACE_MS = 10000,
    LOOK_INTERVAL_MS = 100, /* for an adopted child's end, on a kernel without pidfds */
    FAR_BEHIND_FDS = 256,
    FAR_BEHIND_BYTES = 6 << 20,
};

struct child {
    /* What tells of its end. An adopted one may not even be this process's child. */
    union {
        uv_handle_t end;
        uv_process_t process;
        uv_poll_t death;
        uv_timer_t look;
    };
    struct exit_watch *exit_watch;
    struct lifeline lifeline;
    uv_timer_t grace;
    struct peer peer;
    int open_handles;
    const struct child_events *events;
    void *owner;
    const struct journal_item *item; /* the owner's, or NULL */
    char release[32];
    uint32_t version; /* of supervision.proto, as it speaks that */
    bool has_keeper;  /* the process is the sandbox's outer keeper */
    bool leaving, killed, reaped;
    bool was_struck_down;
    struct status cause;
    struct offered_fds offered;
};

static void release(struct child *child)
{
    if (--child->open_handles)
        return;
    offered_fds_close(&child->offered, &child->peer);
    if (child->exit_watch)
        lifeline_cut(&child->lifeline);
    exit_watch_release(child->exit_watch);
    free(child);
}

static void on_handle_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void on_peer_closed(struct peer *peer)
{
    release(CONTAINER_OF(peer, struct child, peer));
}

static void on_descriptor(struct peer *peer, int fd)
{
    offered_fds_add(&CONTAINER_OF(peer, struct child, peer)->offered, fd);
}

int child_take_fd(struct child *child)
{
    return offered_fds_take(&child->offered);
}

static void on_keeper_stuck(uv_timer_t *timer)
{
    kill(-child_pid(timer->data), SIGKILL);
}

/*
 * It leads a process group, which takes a compiler that it has started along. A keeper first gets
 * SIGTERM, on which it kills all inside and ends last: its end then means that the device is free.
 */
static void kill_group(struct child *child)
{
    if (child->reaped || child->killed ||
        (child->end.type != UV_PROCESS && !exit_watch_is_running(child->exit_watch)))
        return;
    child->killed = true;
    if (child->has_keeper) {
        kill(child_pid(child), SIGTERM);
        kill(child_pid(child), SIGCONT);
        uv_timer_start(&child->grace, on_keeper_stuck, KEEPER_GRACE_MS, 0);
    } else {
        kill(-child_pid(child), SIGKILL);
    }
}

static void on_grace_over(uv_timer_t *timer)
{
    kill_group(timer->data);
}

static void begin_leaving(struct child *child, const struct status *cause)
{
    if (cause && child->cause.code == CODE_OK)
        child->cause = *cause;
    if (!child->leaving && !child->reaped)
        uv_timer_start(&child->grace, on_grace_over, GRACE_MS, 0);
    child->leaving = true;
    journal_touch(child->item);
}

void child_stop(struct child *child, const struct status *cause)
{
    begin_leaving(child, cause);
    peer_end_output(&child->peer);
}

void child_kill(struct child *child, const struct status *cause)
{
    begin_leaving(child, cause);
    kill_group(child);
}

static bool on_report(struct peer *peer, const void *message, struct frame *frame,
                      struct status *status)
{
    (void)frame;
    struct child *child = CONTAINER_OF(peer, struct child, peer);
    const Devmux__Report *report = message;
    if (report->body_case != DEVMUX__REPORT__BODY_FATAL)
        return child->events->report(child->owner, report, status);
    struct status cause;
    status_from_message(&cause, report->fatal);
    /* Only the supervisor may give this reason: such an end is not logged or counted as a crash. */
    if (cause.reason == REASON_DRAINING)
        cause.reason = REASON_NONE;
    begin_leaving(child, &cause);
    if (child->events->gave_up)
        child->events->gave_up(child->owner, &child->cause);
    return true;
}

static void on_broken(struct peer *peer, const struct status *cause)
{
    struct child *child = CONTAINER_OF(peer, struct child, peer);
    peer_close(peer);
    if (cause)
        child_kill(child, cause);
    else
        begin_leaving(child, NULL);
}

static const struct peer_type child_peer = {
    .incoming = &devmux__report__descriptor,
    .max_frame = 4 << 20,
    .is_child = true,
    .receive = on_report,
    .inspect = on_descriptor,
    .broken = on_broken,
    .closed = on_peer_closed,
};

/* `wait_status` is negative if it is not known. */
static void finish(struct child *child, int wait_status)
{
    child->reaped = true;
    peer_drain(&child->peer);
    peer_close(&child->peer);

    struct status end;
    if (wait_status < 0)
        (void)fail(&end, CODE_INTERNAL, "it ended, and this daemon did not start it to know how");
    else if (WIFSIGNALED(wait_status))
        (void)fail(&end, CODE_INTERNAL, "it was killed by signal %d (%s)", WTERMSIG(wait_status),
                   strsignal(WTERMSIG(wait_status)));
    else
        (void)fail(&end, CODE_INTERNAL, "it exited with status %d", WEXITSTATUS(wait_status));
    child->was_struck_down =
        wait_status == W_EXITCODE(0, SIGKILL) && !child->killed && !child_end_cause(child);
    begin_leaving(child, &end);
    child->item = NULL;
    child->events->ended(child->owner, &child->cause);
    uv_close((uv_handle_t *)&child->grace, on_handle_closed);
    uv_close(&child->end, on_handle_closed);
}

static void on_reaped(uv_process_t *process, int64_t exit_status, int signal)
{
    finish(process->data, W_EXITCODE((int)exit_status, signal));
}

static void on_look(uv_timer_t *look)
{
    struct child *child = look->data;
    if (!exit_watch_is_running(child->exit_watch))
        finish(child, exit_watch_reap(child->exit_watch));
}

static void on_death(uv_poll_t *death, int error, int events)
{
    (void)error;
    (void)events;
    struct child *child = death->data;
    finish(child, exit_watch_reap(child->exit_watch));
}

/* In a session of its own, so that Ctrl-C reaches only the supervisor. Kernels print to the log. */
static int spawn(uv_loop_t *loop, struct child *child, const char *platform, int channel_fd)
{
    char *arguments[] = {"devmuxd", "--executor", (char *)platform, NULL};
    uv_stdio_container_t descriptors[] = {
        [STDIN_FILENO] = {UV_IGNORE},
        [STDOUT_FILENO] = {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
        [STDERR_FILENO] = {UV_INHERIT_FD, {.fd = STDERR_FILENO}},
        [CHILD_CHANNEL_FD] = {UV_INHERIT_FD, {.fd = channel_fd}},
    };
    uv_process_options_t options = {.exit_cb = on_reaped,
                                    .file = "/proc/self/exe",
                                    .args = arguments,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = LENGTH(descriptors),
                                    .stdio = descriptors};
    return uv_spawn(loop, &child->process, &options);
}

struct child *child_spawn(uv_loop_t *loop, const struct platform_config *platform,
                          Devmux__Start start, const struct child_events *events, void *owner,
                          struct status *status)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        (void)over_limit(status, "cannot make a socket: %m");
        return NULL;
    }
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    struct child *child = NEW(struct child);
    int error = spawn(loop, child, platform->backend->name, theirs);
    child->process.data = child->grace.data = child;
    child->open_handles = error ? 1 : 3;
    if (error) {
        uv_close((uv_handle_t *)&child->process, on_handle_closed);
        (void)over_limit(status, "cannot start a process: %s", uv_strerror(error));
        return NULL;
    }
    /* Before its first order, so that what it starts is there too. A platform's probe need not
     * last. */
    if (start.n_devices || start.sandbox)
        cgroup_home_take(child->process.pid);
    child->exit_watch = exit_watch_create((struct ucred){child->process.pid});
    snprintf(child->release, sizeof child->release, "%s", DEVMUX_RELEASE);
    child->version = SUPERVISION_VERSION;
    child->has_keeper = start.sandbox && start.sandbox->confines;
    /* The keeper inside outlives the outer one, to clean up. */
    child->lifeline = lifeline_tie(child->has_keeper ? child_pid(child) : -child_pid(child));
    child->events = events;
    child->owner = owner;
    uv_timer_init(loop, &child->grace);
    peer_open(&child->peer, &child_peer, loop, take_fd(&ours));

    start.version = SUPERVISION_VERSION;
    start.platform = (char *)platform->backend->name;
    start.settings = platform->settings;
    start.n_settings = platform->setting_count;
    Devmux__Order order = ORDER(START, start, &start);
    child_order(child, &order, -1);
    return child;
}

void child_keep(struct child *child, const struct journal_item *item)
{
    child->item = item;
    journal_touch(item);
    peer_keep(&child->peer, item);
}

void child_archive(struct archive *archive, struct child **kept, uv_loop_t *loop,
                   const struct child_events *events, void *owner, const struct journal_item *item)
{
    struct child *child = KEEP_OPTIONAL(archive, *kept);
    if (!child)
        return;
    if (archive_reads(archive))
        *child = (struct child){.events = events, .owner = owner, .item = item};
    exit_watch_archive(archive, &child->exit_watch);
    archive_check(archive, child->exit_watch && child_pid(child) > 1, "no process");
    KEEP_TEXT(archive, child->release);
    KEEP(archive, child->version);
    if (archive_is_sound(archive) &&
        (child->version < OLDEST_SUPERVISION_VERSION || child->version > SUPERVISION_VERSION)) {
        archive->health = ARCHIVE_FAILED;
        (void)fail(archive->status, CODE_FAILED_PRECONDITION,
                   "executor %d, of release %s, speaks version %u, and this program %d to %d",
                   child_pid(child), child->release, child->version, OLDEST_SUPERVISION_VERSION,
                   SUPERVISION_VERSION);
    }
    lifeline_archive(archive, &child->lifeline);
    KEEP(archive, child->has_keeper);
    KEEP(archive, child->leaving);
    archive_status(archive, &child->cause);
    offered_fds_archive(archive, &child->offered);
    peer_archive(archive, &child->peer, &child_peer, loop, item);
    if (archive_reads(archive))
        uv_timer_init(loop, &child->grace);
}

void child_resume(struct child *child)
{
    uv_loop_t *loop = child->grace.loop;
    int pidfd = child->exit_watch->pidfd;
    if (pidfd >= 0 && uv_poll_init(loop, &child->death, pidfd) == 0) {
        uv_poll_start(&child->death, UV_READABLE, on_death);
    } else {
        uv_timer_init(loop, &child->look);
        uv_timer_start(&child->look, on_look, 0, LOOK_INTERVAL_MS);
    }
    child->end.data = child->grace.data = child;
    child->open_handles = 2 + child->peer.is_open;
    if (child->leaving)
        uv_timer_start(&child->grace, on_grace_over, GRACE_MS, 0);
}

void child_order(struct child *child, const Devmux__Order *order, int fd)
{
    journal_touch(child->item);
    if (!child->leaving)
        peer_send(&child->peer, order, fd);
}

const struct status *child_end_cause(const struct child *child)
{
    return child->cause.code == CODE_OK ? NULL : &child->cause;
}

bool child_was_struck_down(const struct child *child)
{
    return child->was_struck_down;
}

bool child_is_leaving(const struct child *child)
{
    return child->leaving;
}

int child_pid(const struct child *child)
{
    return child->exit_watch->credentials.pid;
}

const char *child_release(const struct child *child)
{
    return child->release;
}

size_t child_unsent_fds(const struct child *child)
{
    return child->peer.channel.passed_count;
}

bool child_is_behind(const struct child *child)
{
    return child_unsent_fds(child) > FAR_BEHIND_FDS ||
           channel_backlog(&child->peer.channel) > FAR_BEHIND_BYTES;
}
