/*
 * In-order command queues; the executor's loop owns them. A marker is the events of the first and
 * last commands before it, and a wait goes in the next command's wait list, so neither costs a
 * command of its own.
 */
#include "backends/opencl/stream.h"

#include <sys/eventfd.h>
#include <utlist.h>

#include "backends/opencl/device.h"
#include "proto/base/heap.h"

enum {
    UNGATED_LAUNCHES = 2
};

bool opencl_stream_create(struct backend_device *handle, int priority, struct backend_stream **out,
                          struct status *status)
{
    (void)priority; /* OpenCL 1.2 has none. */
    struct opencl_device *device = (struct opencl_device *)handle;
    cl_int error = CL_SUCCESS;
    cl_command_queue queue =
        cl.CreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &error);
    if (!opencl_check(error, "clCreateCommandQueue", status))
        return false;
    struct stream *stream = NEW(struct stream);
    stream->device = device;
    stream->queue = queue;
    *out = (struct backend_stream *)stream;
    return true;
}

static void release(cl_event event)
{
    if (event)
        cl.ReleaseEvent(event);
}

static void drop_waits(struct stream *stream)
{
    while (stream->wait_count)
        release(stream->waits[--stream->wait_count]);
    stream->overlap.loose_count = 0;
}

void stream_end_overlap(struct stream *stream)
{
    while (stream->overlap.count)
        release(stream->overlap.launches[--stream->overlap.count].event);
}

void opencl_stream_destroy(struct backend_stream *handle)
{
    struct stream *stream = (struct stream *)handle;
    drop_waits(stream);
    stream_end_overlap(stream);
    if (stream->open)
        opencl_marker_release((struct backend_marker *)stream->open);
    cl.ReleaseCommandQueue(stream->queue);
    free(stream->waits);
    free(stream);
}

struct marker *stream_batch(struct stream *stream)
{
    if (!stream->open) {
        if (stream->device->spare_threads.stream != stream)
            spare_threads_let_go(&stream->device->spare_threads);
        stream->open = NEW(struct marker);
        *stream->open = (struct marker){stream->device, .stream = stream};
        DL_APPEND(stream->device->unreached, stream->open);
    }
    return stream->open;
}

static void batch_drop_claims(struct marker *batch)
{
    if (!batch->stream)
        return;
    DL_DELETE(batch->device->unreached, batch);
    batch->device->loose_claims -= batch->loose_claims;
    free(batch->claims);
    *batch = (struct marker){batch->device, batch->first, batch->last};
}

void opencl_stream_note(struct backend_stream *handle, cl_event event)
{
    struct marker *batch = stream_batch((struct stream *)handle);
    cl_event *slot = batch->first ? &batch->last : &batch->first;
    release(*slot);
    *slot = event;
}

void stream_advance(struct stream *stream, cl_event event)
{
    drop_waits(stream);
    opencl_stream_note((struct backend_stream *)stream, event);
}

bool stream_queued(struct stream *stream, cl_int error, const cl_event *event, const char *call,
                   struct status *status)
{
    if (!opencl_check(error, call, status))
        return false;
    stream_end_overlap(stream);
    stream_advance(stream, *event);
    return true;
}

/*
 * A CPU driver runs short kernels faster than the loop queues them, so it would wake a thread, and
 * fight it for locks, for each. The rest of a long batch waits behind a gate until it is all
 * queued.
 */
static void close_gate(struct stream *stream)
{
    if ((stream->gate = cl.CreateUserEvent(stream->device->context, NULL))) {
        cl.RetainEvent(stream->gate);
        APPEND(stream->waits, stream->wait_count) = stream->gate;
    }
}

static void open_gate(struct stream *stream)
{
    if (stream->gate)
        cl.SetUserEventStatus(stream->gate, CL_COMPLETE);
    release(stream->gate);
    stream->gate = NULL;
    stream->launches = 0;
}

void stream_count_launch(struct stream *stream)
{
    if (stream->device->is_cpu && stream->launches++ == UNGATED_LAUNCHES)
        close_gate(stream);
}

static cl_event end_of(const struct marker *marker)
{
    return marker->last ? marker->last : marker->first;
}

static bool wait_for(struct stream *stream, cl_event event, struct status *status)
{
    if (!opencl_check(cl.RetainEvent(event), "clRetainEvent", status))
        return false;
    APPEND(stream->waits, stream->wait_count) = event;
    return true;
}

/* A claim may wait for a batch that is still open, whose end has yet to follow all its launches. */
bool opencl_wait(struct backend_stream *handle, struct backend_marker *awaited,
                 struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    const struct marker *marker = (struct marker *)awaited;
    const struct stream *other = marker->stream;
    for (unsigned i = 0; other && other->open == marker && i < other->overlap.loose_count; i++)
        if (!wait_for(stream, other->waits[i], status))
            return false;
    return wait_for(stream, end_of(marker), status);
}

/* Leaves the stream with a first event, and with no wait that is not yet in a command. */
static bool settle(struct stream *stream, struct status *status)
{
    if (stream->overlap.has_unflushed &&
        !opencl_check(cl.Flush(stream->device->unordered), "clFlush", status))
        return false;
    stream->overlap.has_unflushed = false;
    stream_end_overlap(stream);
    if (stream_batch(stream)->first && !stream->wait_count)
        return true;
    cl_event event = NULL;
    cl_int error = cl.EnqueueMarkerWithWaitList(stream->queue, WAITS_AND(stream, &event));
    return stream_queued(stream, error, &event, "clEnqueueMarkerWithWaitList", status);
}

bool opencl_stream_lend(struct backend_stream *handle, cl_command_queue *queue,
                        struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    spare_threads_let_go(&stream->device->spare_threads);
    open_gate(stream);
    *queue = stream->queue;
    return settle(stream, status);
}

bool opencl_mark(struct backend_stream *handle, struct backend_marker **out, struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    open_gate(stream);
    if (!settle(stream, status) || !opencl_check(cl.Flush(stream->queue), "clFlush", status))
        return false;
    *out = (struct backend_marker *)stream->open;
    stream->open = NULL;
    return true;
}

static uint64_t time_of(cl_event event, cl_profiling_info what)
{
    cl_ulong ns = 0;
    cl.GetEventProfilingInfo(event, what, sizeof ns, &ns, NULL);
    return ns;
}

enum marker_state opencl_poll(struct backend_marker *handle, struct backend_times *times,
                              struct status *status)
{
    struct marker *marker = (struct marker *)handle;
    cl_int state = CL_QUEUED;
    cl_int error = cl.GetEventInfo(end_of(marker), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state,
                                   &state, NULL);
    if (error == CL_SUCCESS && state > CL_COMPLETE)
        return MARKER_PENDING;
    batch_drop_claims(marker);
    marker->device->spare_threads.progress++;
    if (!opencl_check(error == CL_SUCCESS ? state : error, "the command ended abnormally",
                      status)) {
        /* The specification leaves the context undefined after that. */
        status->reason = REASON_EXECUTOR_LOST;
        return MARKER_FAILED;
    }
    uint64_t start = time_of(marker->first, CL_PROFILING_COMMAND_START);
    uint64_t end = time_of(end_of(marker), CL_PROFILING_COMMAND_END);
    *times = (struct backend_times){end, start && start < end ? end - start : 0};
    return MARKER_REACHED;
}

/* It gets the descriptor itself, because it may run after the marker has been released. */
static void CL_CALLBACK wake(cl_event event, cl_int state, void *wake_fd)
{
    (void)event;
    (void)state;
    eventfd_write((int)(intptr_t)wake_fd, 1);
}

void opencl_notify(struct backend_marker *handle)
{
    const struct marker *marker = (struct marker *)handle;
    int wake_fd = marker->device->wake_fd;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    cl.SetEventCallback(end_of(marker), CL_COMPLETE, wake, (void *)(intptr_t)wake_fd);
}

void opencl_marker_release(struct backend_marker *handle)
{
    struct marker *marker = (struct marker *)handle;
    batch_drop_claims(marker);
    release(marker->first);
    release(marker->last);
    free(marker);
}
