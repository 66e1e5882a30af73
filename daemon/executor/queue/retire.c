/*
 * Retiring commands. The executor's loop. A command retires after all that it waited for, so
 * taints change in the order of submission, and decide exactly which commands read failed data.
 */
#include "daemon/executor/queue/retire.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/driver_call.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/queue/stall.h"
#include "daemon/executor/queue/trace.h"
#include "proto/base/heap.h"

/* The device says that a batch failed, not which command: all of them count as failed. */
static void blame_batch(struct stream *stream, struct status *status)
{
    stream_name_batch(stream, status);
    if (status->reason == REASON_EXECUTOR_LOST)
        status_prefix(status, "%s", stream->attachment->job_name);
    executor_check_context(stream->attachment->executor, status);
    stream->vendor_failed = true;
    if (!stream->head->fault)
        stream->head->fault = fault_new(status, NULL);
}

static struct fault *inherited_fault(const struct stream *stream, const struct command *command)
{
    for (uint32_t i = 0; command->inherits_failure && i < command->dependency_count; i++) {
        struct fault *fault = stream->attachment->streams[command->dependencies[i].stream]->fault;
        if (fault)
            return fault_hold(fault);
    }
    return NULL;
}

static uint64_t clamp(uint64_t ns, uint64_t least_ns, uint64_t most_ns)
{
    return MIN(MAX(ns, least_ns), most_ns);
}

/*
 * A batch's time is shared out in proportion to the estimates. Alone, the command would have taken
 * between what it is charged and what the device measured, and its estimate moves only as far as
 * it must to lie between them. So neither waiting for a rival nor running beside one changes it.
 */
static uint64_t account(struct stream *stream, const struct batch *batch, struct command *command)
{
    uint64_t own_ns = command->on_loop.ns;
    uint64_t likely_ns = own_ns;
    if (command->estimate_ns) {
        double part = (double)command->estimate_ns / (double)batch->estimate_ns;
        own_ns = (uint64_t)((double)batch->own_ns * part);
        likely_ns = clamp(command_estimate(command), own_ns,
                          (uint64_t)((double)batch->times.busy_ns * part));
    }
    if (command->cost && !stream->fault && !batch->times.doubt_ns)
        cost_learn(command->cost, command_is_known(command) ? likely_ns : own_ns, command->amount);
    if (stream->attachment->executor->trace && stream_is_jobs(stream))
        trace_command(stream, command, (struct backend_times){batch->times.reached_ns, likely_ns});
    return own_ns;
}

static void retire_head(struct stream *stream, const struct batch *batch)
{
    const struct backend_times times = batch->times;
    struct command *command = stream->head;
    if (!stream->fault && !command->fault && !(command->fault = inherited_fault(stream, command)))
        command->fault = command_check_inputs(command);
    if (!stream->fault && !command->fault && command->type->outcome)
        command->fault = command->type->outcome(command);
    if (!stream->fault && command->fault)
        stream_stop(stream, command);
    command_settle_outputs(command, stream->fault);
    if (stream->fault || command->output_failure)
        parking_recall(stream->attachment); /* no new tensor may get the failed bytes */

    uint64_t own_ns = account(stream, batch, command);
    if (command->estimate_ns && times.reached_ns)
        stream->work = (struct work_times){stream->work.end_ns ? stream->work.start_ns
                                                               : times.reached_ns - times.busy_ns,
                                           times.reached_ns};
    if (command->type->retire)
        command->type->retire(command, stream, times.reached_ns);

    scheduler_finish(&stream->tenant->device->scheduler, &stream->lane, command->booked_ns, own_ns);
    stream->attachment->completed[stream->index] = command->sequence;
    stream->head = command->next;
    command_free(command);
}

/* Releases the marker unless it is pending. */
static bool poll_batch(struct executor *executor, struct batch *batch)
{
    struct status status;
    struct backend_times times = {0};
    driver_call_begin(executor, NULL);
    enum marker_state state = executor->backend->poll(batch->marker, &times, &status);
    if (state != MARKER_PENDING)
        executor->backend->marker_release(batch->marker);
    driver_call_end(executor);
    if (state == MARKER_PENDING)
        return false;
    if (state == MARKER_FAILED)
        *(batch->failure = NEW(struct status)) = status;
    batch->marker = NULL;
    times.busy_ns -= MIN(batch->paused_ns, times.busy_ns - times.doubt_ns);
    batch->times = times;
    batch->times.busy_ns = clamp(batch->estimate_ns, times.busy_ns - times.doubt_ns, times.busy_ns);
    return true;
}

/* Adds the stream's batches that have newly ended to the list. False if there are none. */
static bool find_ended(struct stream *stream, struct batch **ended)
{
    const struct batch *before = *ended;
    for (struct batch *batch = stream->batches; batch; batch = batch->next) {
        if (batch->has_ended)
            continue;
        if (!batch_dependencies_retired(stream, batch) ||
            (batch->marker && !poll_batch(stream->attachment->executor, batch)))
            break;
        batch->has_ended = true;
        LL_PREPEND2(*ended, batch, next_ended);
    }
    return *ended != before;
}

static int compare_ends(const struct batch *a, const struct batch *b)
{
    return (a->times.reached_ns > b->times.reached_ns) -
           (a->times.reached_ns < b->times.reached_ns);
}

/*
 * Time is claimed in the order of the batches' ends. One may end just after it was polled, so that
 * order is known only after a pass that finds nothing new.
 */
static bool measure_ended(struct device *device)
{
    struct batch *ended = NULL;
    bool overlaps = device->backend->times_overlap;
    for (bool again = true; again;) {
        again = false;
        for (struct stream *stream = device->busy_streams; stream; stream = stream->next)
            again |= find_ended(stream, &ended) && overlaps && device->busy_streams->next;
    }
    LL_SORT2(ended, compare_ends, next_ended);
    for (struct batch *batch = ended; batch; batch = batch->next_ended) {
        uint64_t end_ns = batch->times.reached_ns, busy_ns = batch->times.busy_ns;
        batch->own_ns =
            overlaps && end_ns && busy_ns
                ? timeline_claim(&device->timeline, end_ns - MIN(busy_ns, end_ns), end_ns)
                : busy_ns;
    }
    return ended;
}

static bool retire_batch(struct stream *stream)
{
    struct batch *batch = stream->batches;
    if (!batch || !batch->has_ended)
        return false;
    if (batch->failure)
        blame_batch(stream, batch->failure);
    uint64_t busy_ns = batch->estimate_ns ? batch->own_ns : batch->first->on_loop.ns;
    if (busy_ns)
        busy_window_add(&stream->tenant->busy, clock_now(), busy_ns);
    for (uint32_t i = 0; i < batch->count; i++)
        retire_head(stream, batch);
    stall_forget(stream, batch);
    stream->attachment->executor->long_batches -= batch->may_be_long;
    DL_DELETE(stream->batches, batch);
    if (stream->batches)
        stream->batches->oldest_since_ns = stream->tenant->device->scheduler.now;
    free(batch->failure);
    free(batch);
    return true;
}

bool retire_commands(struct device *device)
{
    if (!measure_ended(device))
        return false;
    bool ran_dry = false;
    struct stream *stream = NULL;
    struct stream *next = NULL;
    DL_FOREACH_SAFE(device->busy_streams, stream, next) {
        if (!retire_batch(stream))
            continue;
        while (retire_batch(stream))
            continue;
        stream_publish(stream);
        device->executor->may_admit = true;
        if (!stream->batches)
            DL_DELETE(device->busy_streams, stream);
        ran_dry |= !stream->head || stream->slice.turn_ns == device->scheduler.now;
    }
    return ran_dry;
}

/* A batch that waits for another stream's cannot end before that one, which wakes the loop. */
void retire_request_wake(struct device *device)
{
    for (struct stream *stream = device->busy_streams; stream; stream = stream->next) {
        struct batch *batch = stream->batches;
        if (batch->marker && !batch->wake_requested && stream_dependencies_retired(stream)) {
            driver_call_begin(device->executor, NULL);
            device->backend->notify(batch->marker);
            driver_call_end(device->executor);
            batch->wake_requested = true;
        }
    }
}
