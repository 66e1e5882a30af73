/*
 * The executor's loop gathers tasks into a marker, and `mark` hands the marker to the stream's
 * thread, which first waits for the markers that it names and then runs the tasks.
 */
#include "backends/thread_stream.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "proto/base/bulk_copy.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"

struct marker {
    struct marker *next;
    atomic_uint references;
    int wake_fd;
    struct marker **awaited;
    size_t awaited_count;
    struct thread_task *tasks, **tasks_end;

    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool notify;
    _Atomic enum marker_state state; /* a store to it publishes the next two fields */
    struct backend_times times;
    struct status *failure;
};

struct stream {
    void *device;
    int wake_fd;
    struct marker *open; /* the loop's */
    bool has_called;     /* the loop's: since it last rested */
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct marker *queue, **queue_end;
    bool stopping;
    team_function *rest_with; /* from a rest until the next marker */

    struct status failure; /* the thread's; like a vendor's stream, it never recovers */
};

void thread_marker_release(struct backend_marker *handle)
{
    struct marker *marker = (struct marker *)handle;
    if (atomic_fetch_sub(&marker->references, 1) > 1)
        return;
    free(marker->failure);
    free(marker->awaited);
    free(marker);
}

static void await(struct marker *marker)
{
    pthread_mutex_lock(&marker->lock);
    while (marker->state == MARKER_PENDING)
        pthread_cond_wait(&marker->ended, &marker->lock);
    pthread_mutex_unlock(&marker->lock);
    thread_marker_release((struct backend_marker *)marker);
}

static void run_marker(struct stream *stream, struct marker *marker)
{
    for (size_t i = 0; i < marker->awaited_count; i++)
        await(marker->awaited[i]);
    uint64_t now = clock_now();
    for (struct thread_task *task = marker->tasks, *next = NULL; task; task = next) {
        uint64_t started = now;
        if (stream->failure.code == CODE_OK)
            task->run(task, &started, &stream->failure);
        now = clock_now();
        marker->times.busy_ns += now - started;
        next = task->next;
        free(task);
    }
    marker->times.reached_ns = now;
    if (stream->failure.code != CODE_OK)
        *(marker->failure = NEW(struct status)) = stream->failure;

    pthread_mutex_lock(&marker->lock);
    marker->state = marker->failure ? MARKER_FAILED : MARKER_REACHED;
    bool notify = marker->notify;
    pthread_cond_broadcast(&marker->ended);
    pthread_mutex_unlock(&marker->lock);
    if (notify)
        eventfd_write(marker->wake_fd, 1);
    thread_marker_release((struct backend_marker *)marker);
}

/* On the stream's thread and on each of its helpers. */
static void sleep_until_work(void *context)
{
    struct stream *stream = context;
    pthread_mutex_lock(&stream->lock);
    while (!stream->queue && !stream->stopping)
        pthread_cond_wait(&stream->changed, &stream->lock);
    pthread_mutex_unlock(&stream->lock);
}

static struct marker *next_marker(struct stream *stream)
{
    pthread_mutex_lock(&stream->lock);
    while (!stream->queue && !stream->stopping && !stream->rest_with)
        pthread_cond_wait(&stream->changed, &stream->lock);
    if (!stream->queue && !stream->stopping) {
        team_function *with_team = stream->rest_with;
        pthread_mutex_unlock(&stream->lock);
        with_team(sleep_until_work, stream, 0, 0);
        pthread_mutex_lock(&stream->lock);
    }
    struct marker *marker = stream->queue;
    if (marker && !(stream->queue = marker->next))
        stream->queue_end = &stream->queue;
    pthread_mutex_unlock(&stream->lock);
    return marker;
}

static void *run_stream(void *context)
{
    for (struct marker *marker = NULL; (marker = next_marker(context));)
        run_marker(context, marker);
    return NULL;
}

bool thread_stream_create(int wake_fd, void *device, struct backend_stream **out,
                          struct status *status)
{
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){
        .device = device,
        .wake_fd = wake_fd,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .queue_end = &stream->queue,
    };
    int error = pthread_create(&stream->thread, NULL, run_stream, stream);
    if (error) {
        free(stream);
        return fail(status, CODE_RESOURCE_EXHAUSTED, "cannot start a stream: %s", strerror(error));
    }
    *out = (struct backend_stream *)stream;
    return true;
}

void thread_stream_destroy(struct backend_stream *handle)
{
    struct stream *stream = (struct stream *)handle;
    pthread_mutex_lock(&stream->lock);
    stream->stopping = true;
    pthread_cond_broadcast(&stream->changed);
    pthread_mutex_unlock(&stream->lock);
    pthread_join(stream->thread, NULL);
    free(stream);
}

void *thread_stream_device(struct backend_stream *stream)
{
    return ((struct stream *)stream)->device;
}

static struct marker *open_marker(struct backend_stream *handle)
{
    struct stream *stream = (struct stream *)handle;
    if (!stream->open) {
        stream->open = NEW(struct marker);
        *stream->open = (struct marker){
            .references = 2, /* the caller's and the thread's */
            .wake_fd = stream->wake_fd,
            .tasks_end = &stream->open->tasks,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .ended = PTHREAD_COND_INITIALIZER,
        };
    }
    return stream->open;
}

void thread_stream_push(struct backend_stream *stream, struct thread_task *task)
{
    struct marker *marker = open_marker(stream);
    task->next = NULL;
    *marker->tasks_end = task;
    marker->tasks_end = &task->next;
}

bool thread_stream_wait(struct backend_stream *stream, struct backend_marker *other,
                        struct status *status)
{
    (void)status;
    struct marker *marker = open_marker(stream);
    atomic_fetch_add(&((struct marker *)other)->references, 1);
    APPEND(marker->awaited, marker->awaited_count) = (struct marker *)other;
    return true;
}

bool thread_stream_mark(struct backend_stream *handle, struct backend_marker **out,
                        struct status *status)
{
    (void)status;
    struct stream *stream = (struct stream *)handle;
    struct marker *marker = open_marker(handle);
    stream->open = NULL;
    pthread_mutex_lock(&stream->lock);
    *stream->queue_end = marker;
    stream->queue_end = &marker->next;
    stream->rest_with = NULL;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_broadcast(&stream->changed);
    *out = (struct backend_marker *)marker;
    return true;
}

enum marker_state thread_marker_poll(struct backend_marker *handle, struct backend_times *times,
                                     struct status *status)
{
    struct marker *marker = (struct marker *)handle;
    enum marker_state state = marker->state;
    if (state == MARKER_REACHED)
        *times = marker->times;
    if (state == MARKER_FAILED)
        *status = *marker->failure;
    return state;
}

void thread_marker_notify(struct backend_marker *handle)
{
    struct marker *marker = (struct marker *)handle;
    pthread_mutex_lock(&marker->lock);
    marker->notify = true;
    if (marker->state != MARKER_PENDING)
        eventfd_write(marker->wake_fd, 1);
    pthread_mutex_unlock(&marker->lock);
}

struct copy_task {
    struct thread_task task;
    struct backend_copy copy;
};

static char *address_of(const struct backend_place *place, uint64_t row, uint64_t slice)
{
    char *start = place->region ? (char *)place->region + place->offset : place->host;
    return start + row * place->row_pitch + slice * place->slice_pitch;
}

static bool run_copy(struct thread_task *task, uint64_t *started_ns, struct status *status)
{
    (void)started_ns;
    (void)status;
    const struct backend_copy *copy = &((struct copy_task *)task)->copy;
    for (uint64_t slice = 0; slice < copy->slices; slice++)
        for (uint64_t row = 0; row < copy->rows; row++)
            (copy->is_bulk ? bulk_copy : memcpy)(address_of(&copy->to, row, slice),
                                                 address_of(&copy->from, row, slice), copy->width);
    return true;
}

bool thread_stream_copy(struct backend_stream *stream, const struct backend_copy *copy,
                        struct status *status)
{
    (void)status;
    struct copy_task *task = NEW(struct copy_task);
    *task = (struct copy_task){{.run = run_copy}, *copy};
    thread_stream_push(stream, &task->task);
    return true;
}

struct fill_task {
    struct thread_task task;
    char *start;
    uint64_t size;
    char pattern[MAX_PATTERN]; /* repeated to its full length */
};

static bool run_fill(struct thread_task *task, uint64_t *started_ns, struct status *status)
{
    (void)started_ns;
    (void)status;
    const struct fill_task *fill = (struct fill_task *)task;
    uint64_t whole = fill->size - fill->size % MAX_PATTERN;
    for (uint64_t at = 0; at < whole; at += MAX_PATTERN)
        memcpy(fill->start + at, fill->pattern, MAX_PATTERN);
    memcpy(fill->start + whole, fill->pattern, fill->size - whole);
    return true;
}

bool thread_stream_fill(struct backend_stream *stream, const struct backend_fill *fill,
                        struct status *status)
{
    (void)status;
    struct fill_task *task = NEW(struct fill_task);
    task->task.run = run_fill;
    task->start = (char *)fill->region + fill->offset;
    task->size = fill->size;
    for (size_t at = 0; at < MAX_PATTERN; at += fill->pattern_size)
        memcpy(task->pattern + at, fill->pattern, fill->pattern_size);
    thread_stream_push(stream, &task->task);
    return true;
}

struct call_task {
    struct thread_task task;
    struct backend_call *call;
};

static bool run_call(struct thread_task *task, uint64_t *started_ns, struct status *status)
{
    (void)status;
    struct backend_call *call = ((struct call_task *)task)->call;
    call->run(call, NULL, started_ns);
    return true;
}

bool thread_stream_call(struct backend_stream *stream, struct backend_call *call,
                        struct status *status)
{
    (void)status;
    struct call_task *task = must(malloc(sizeof *task));
    *task = (struct call_task){{.run = run_call}, call};
    thread_stream_push(stream, &task->task);
    ((struct stream *)stream)->has_called = true;
    return true;
}

/* A stream that makes no calls has no helpers, and must not be given any. */
void thread_stream_rest(struct backend_stream *handle, team_function *with_team)
{
    struct stream *stream = (struct stream *)handle;
    if (!stream->has_called)
        return;
    stream->has_called = false;
    pthread_mutex_lock(&stream->lock);
    stream->rest_with = with_team;
    pthread_mutex_unlock(&stream->lock);
    pthread_cond_broadcast(&stream->changed);
}

char *thread_region_address(struct backend_region *region)
{
    return (char *)region;
}
