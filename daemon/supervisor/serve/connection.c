/* Accepting a job, and reading its connection. The supervisor's loop, except `run_search`. */
#include "daemon/supervisor/serve/connection.h"

#include <fcntl.h>
#include <poll.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/life/job.h"
#include "daemon/supervisor/policy/owners.h"
#include "daemon/supervisor/serve/grant_requests.h"
#include "daemon/supervisor/serve/requests.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/user_limits.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

enum {
    MAX_EARLY_BYTES = 2 * MAX_CONTROL_FRAME
};

/* Kept packed, since decoding can inflate a frame many times. */
struct early_request {
    struct early_request *prev, *next;
    size_t size, fd_count;
    uint8_t bytes[];
};

static bool keep_early(struct job *job, const struct frame *frame, struct status *status)
{
    size_t size = sizeof(struct early_request) + frame->size;
    if (size > MAX_EARLY_BYTES - job->early_bytes)
        return over_limit(status, "a connection may send at most %s while the daemon starts",
                          format_size(MAX_EARLY_BYTES).text);
    job->early_bytes += size;
    struct early_request *early = must(malloc(size));
    *early = (struct early_request){.size = frame->size, .fd_count = frame->fd_count};
    memcpy(early->bytes, frame->data, frame->size);
    DL_APPEND(job->early_requests, early);
    return true;
}

static void free_early(struct job *job)
{
    while (job->early_requests) {
        AUTO_FREE struct early_request *early = job->early_requests;
        job->early_requests = early->next;
    }
}

static void on_peer_closed(struct peer *peer)
{
    free_early((struct job *)peer);
    job_release((struct job *)peer);
}

static void on_broken(struct peer *peer, const struct status *cause)
{
    struct job *job = (struct job *)peer;
    if (cause)
        log_about(LOG_LEVEL_ERROR, (struct log_subject){.job = &job->credentials},
                  "dropped job %d: %s", (int)job->credentials.pid, cause->message);
    job_end(job, cause);
}

/*
 * Until the daemon serves, the Hello and all behind it wait, except the pings of the waiting job.
 */
static bool on_request(struct peer *peer, const void *message, struct frame *frame,
                       struct status *status)
{
    struct job *job = (struct job *)peer;
    const Devmux__Request *request = message;
    if (job->node->is_serving)
        return requests_dispatch(job, request, frame, status);
    if (!job->early_requests || request->body_case != DEVMUX__REQUEST__BODY_PING || !request->id)
        return keep_early(job, frame, status);
    Devmux__Reply pong = reply_for(request->id, NULL, NULL, NULL);
    peer_send(peer, &pong, -1);
    return true;
}

static void on_descriptor(struct peer *peer, int fd)
{
    struct job *job = (struct job *)peer;
    selection_prove(&job->selection, &job->node->inventory, fd);
    grant_requests_note_descriptor(job, fd);
}

static bool may_lag(struct peer *peer)
{
    const struct job *job = (struct job *)peer;
    struct status cause;
    if (user_limits_check_backlog(job, &cause))
        return true;
    log_error("dropped job %d: %s", (int)job->credentials.pid, cause.message);
    return false;
}

static const struct peer_type job_peer = {
    .incoming = &devmux__request__descriptor,
    .max_frame = MAX_CONTROL_FRAME,
    .throttled = true,
    .receive = on_request,
    .inspect = on_descriptor,
    .may_lag = may_lag,
    .broken = on_broken,
    .closed = on_peer_closed,
};

static void on_death(uv_poll_t *death, int error, int events)
{
    (void)error;
    (void)events;
    struct job *job = CONTAINER_OF(death, struct job, death);
    peer_drain(&job->peer);
    if (job->peer.is_open)
        job_end(job, NULL);
}

/* The library closes its sockets in a forked child. This covers a child made behind its back. */
static bool watch_process(struct job *job)
{
    int pidfd = job->exit_watch->pidfd;
    job->open_handles += pidfd >= 0;
    return pidfd < 0 || (uv_poll_init(&job->node->loop, &job->death, pidfd) == 0 &&
                         uv_poll_start(&job->death, UV_READABLE, on_death) == 0);
}

/* Unlike cmdline, comm is read without waiting for the process's memory. */
static void read_command(struct job *job)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", (int)job->credentials.pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, job->command, sizeof job->command - 1);
    job->command[size > 0 ? size - 1 : 0] = '\0';
    text_clean(job->command, TEXT_ONE_LINE);
    memcpy(job->name, job->command, sizeof job->command);
}

/*
 * A pid is reused, and the loop may not yet have heard that its last bearer has died. A daemon in a
 * container sees the pid of every process outside it as 0.
 */
static uint64_t process_of(const struct job *job)
{
    for (const struct job *other = job->node->jobs; other != job && job->credentials.pid;
         other = other->next)
        if (other->credentials.pid == job->credentials.pid &&
            poll(&(struct pollfd){other->exit_watch->pidfd, POLLIN}, 1, 0) <= 0)
            return other->process;
    return ++job->node->last_id;
}

/* A flood of refusals must not become a flood in the log. */
static void turn_away(struct job *job, const struct status *cause)
{
    struct node *node = job->node;
    events_note_refusal(job, "", cause);
    if (clock_now() - node->refusal_logged_ns > SECOND) {
        node->refusal_logged_ns = clock_now();
        log_about(LOG_LEVEL_ERROR, (struct log_subject){.job = &job->credentials},
                  "refused job %d: %s", (int)job->credentials.pid, cause->message);
    }
    job_end(job, cause);
}

static bool may_stay(const struct job *job, struct status *status)
{
    return admission_check(job, status) && user_limits_check_job(job, status);
}

struct owner_search {
    uv_work_t work;
    uid_t uid;
    bool ok;
    struct identity owner;
    struct status failure;
};

static void seek_owners(struct node *node);

static void run_search(uv_work_t *work)
{
    struct owner_search *search = (struct owner_search *)work;
    search->ok = owner_find(search->uid, &search->owner, &search->failure);
}

static void on_search_ended(uv_work_t *work, int error)
{
    (void)error;
    AUTO_FREE struct owner_search *search = (struct owner_search *)work;
    struct node *node = work->loop->data;
    struct job *job = NULL;
    struct job *next = NULL;
    DL_FOREACH_SAFE(node->jobs, job, next) {
        if (!job_awaits_owner(job) || job->credentials.uid != search->uid)
            continue;
        struct status refusal = search->failure;
        if (search->ok)
            admission_take_owner(job, &search->owner);
        if (!search->ok || !may_stay(job, &refusal))
            turn_away(job, &refusal);
    }
    free(search->owner.groups);
    node->seeks_owner = false;
    seek_owners(node);
}

/* One uid at a time, so that a name service that hangs takes only one of libuv's threads. */
static void seek_owners(struct node *node)
{
    const struct job *job = node->seeks_owner ? NULL : node->jobs;
    while (job && !job_awaits_owner(job))
        job = job->next;
    if (!job)
        return;
    struct owner_search *search = NEW(struct owner_search);
    search->uid = job->credentials.uid;
    node->seeks_owner = true;
    uv_queue_work(&node->loop, &search->work, run_search, on_search_ended);
}

static struct job *enlist(struct node *node)
{
    struct job *job = NEW(struct job);
    job->node = node;
    job->open_handles = 1;
    job->offered_socket = -1;
    job->principal = NO_USER;
    DL_APPEND(node->jobs, job);
    node->job_count++;
    return job;
}

static void archive_job(struct archive *archive, struct journal_item *item)
{
    struct job *job = CONTAINER_OF(item, struct job, item);
    job_archive(archive, job);
    peer_archive(archive, &job->peer, &job_peer, &job->node->loop, item);
}

static struct journal_item *restore_job(struct archive *archive, void *node)
{
    struct job *job = enlist(node);
    journal_add(&job->item, &job_kind);
    archive_job(archive, &job->item);
    archive_check(archive, job->peer.is_open && job->exit_watch && watch_process(job),
                  "no connection");
    admission_doubt(job);
    events_enlist(job);
    listeners_enlist(job);
    return &job->item;
}

const struct record_kind job_kind = {RECORD(JOB), archive_job, restore_job, .is_precious = true};

void connection_accept(struct node *node, int fd, struct entrance entrance)
{
    struct job *job = enlist(node);
    peer_open(&job->peer, &job_peer, &node->loop, fd);

    struct status status;
    bool admitted = admission_identify(job, entrance, &status) && may_stay(job, &status);
    read_command(job);
    if (!admitted) {
        turn_away(job, &status);
        return;
    }
    job->process = process_of(job);
    job->exit_watch = exit_watch_create(job->credentials);
    must(watch_process(job) ? job : NULL);
    journal_add(&job->item, &job_kind);
    peer_keep(&job->peer, &job->item);
    if (job_awaits_owner(job))
        seek_owners(node);
}

static void serve_early(struct job *job)
{
    struct arena arena = {0};
    for (struct early_request *early = job->early_requests; early && job->peer.is_open;
         early = early->next) {
        struct status status;
        struct frame frame = {
            .data = early->bytes, .size = early->size, .fd_count = early->fd_count};
        const Devmux__Request *request =
            frame_decode(&frame, &devmux__request__descriptor, &arena, &status);
        if (!request || !requests_dispatch(job, request, &frame, &status))
            on_broken(&job->peer, &status);
    }
    arena_clear(&arena);
    free_early(job);
}

void connections_start_serving(struct node *node)
{
    node->is_serving = true;
    /* A request may end any job. That one stays readable until the loop has closed its handles. */
    for (struct job *job = node->jobs; job; job = job->next) {
        struct status status;
        journal_touch(&job->item);
        if (job->peer.is_open && !job->greeted && !admission_may_connect(job, &status))
            turn_away(job, &status);
        serve_early(job);
    }
    seek_owners(node);
}
