/* Holding, starting and retiring commands. Under the context's lock. */
#include "client/opencl/scheduling.h"

#include <sys/param.h>
#include <utlist.h>

#include "client/opencl/held.h"
#include "client/opencl/memory.h"
#include "client/opencl/queue_stream.h"
#include "proto/base/clock.h"

enum {
    /* Copies that wait behind a kernel may have half the staging area among them, or they would
     * stop the other queues' copies. It is given out in units. */
    STAGING_SHARE = 4 << 20,
    STAGING_UNIT = 32 << 10,
};

enum readiness {
    READY,
    NOT_YET,
    WHEN_QUIET, /* it waits only for its stream to run dry */
    NEVER,      /* something that it waits for has failed */
};

static bool submit(cl_command_queue queue, const struct command *command, const cl_event *waits,
                   cl_uint wait_count, cl_event timed, struct status *status)
{
    struct queue *stream = queue->stream;
    for (cl_uint i = 0; i < wait_count; i++)
        if (waits[i]->end && !internal_submit_wait(stream, waits[i]->end, status))
            return false;
    for (size_t i = 0; i < command->use_count; i++)
        if (!memory_bring(command->uses[i], queue->member, status))
            return false;
    /* A mark's times are those of all the work since the previous one. Before a stream's first,
     * the executor may leave work untimed. */
    if (timed &&
        (!queue->timed_sequence || queue->timed_sequence != internal_counts_of(stream).submitted) &&
        !internal_submit_event(stream, timed->timer, status))
        return false;
    if (command->run && !command->run(command, queue, status))
        return false;
    if (timed && !internal_submit_event(stream, timed->timer, status))
        return false;
    if (timed)
        queue->timed_sequence = internal_counts_of(stream).submitted;
    return internal_check_submitted(stream, status);
}

/* What it would take of the staging area, were that large enough. */
static size_t staged_bytes(cl_context context, const struct command *command)
{
    const struct box *box = &command->far;
    if (!command->host ||
        (box->rows == 1 &&
         internal_is_in_buffer(context->attachment, command->host + box->offset, box_span(box))))
        return 0;
    return roundup(box->width * box->rows, STAGING_UNIT) * box->slices;
}

void event_set_state(cl_event event, cl_int state)
{
    cl_context context = event->entity.context;
    event->state = state;
    event_make_callbacks_due(event);
    held_tell_dependents(event);
    if (state <= CL_COMPLETE) {
        context->watched -= event->is_watched;
        if (command_is_map(&event->command))
            entity_drop(event->command.uses->memory);
    }
    internal_wake(context->attachment);
}

static void end_turn(cl_command_queue queue)
{
    cl_context context = queue->entity.context;
    *queue->submitting = false;
    if (queue->held || context->device_count > 1)
        internal_wake(context->attachment);
}

static cl_int report(cl_context context, const struct status *status)
{
    bool is_full = status->reason == REASON_QUOTA || status->reason == REASON_DEVICE_FULL;
    return context_report(context, status,
                          is_full ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_OUT_OF_RESOURCES);
}

static void conclude(cl_event event, cl_int state)
{
    cl_command_queue queue = event->queue;
    if (event->command.mapping) {
        event->command.mapping->has_failed |= state < 0;
        mapping_release(event->command.mapping);
    }
    event_drop_inputs(event);
    event_set_state(event, state);
    queue_stream_give_back_if_unused(queue);
    entity_drop(event);
}

/* It stays at its place among the held ones meanwhile, so that they stay behind it. */
static void start(cl_event event)
{
    cl_command_queue queue = event->queue;
    cl_context context = queue->entity.context;
    struct status status;
    if (event->is_timed) {
        event->timer = internal_new_wire_handle(context->attachment);
        event->times[1] = clock_now();
    }
    *queue->submitting = true;
    bool ok = submit(queue, &event->command, event->waits, event->wait_count,
                     event->is_timed ? event : NULL, &status) &&
              (event->end = internal_completion_at_end(queue->stream, &status));
    if (!ok && event->command.is_read) /* no bytes may arrive after the event's end */
        internal_drain(queue->stream);
    held_remove(event);
    end_turn(queue);
    if (!ok) {
        conclude(event, report(context, &status));
        return;
    }
    DL_APPEND(queue->running, event);
    context->staged_bytes += event->staged_bytes;
    if (event->command.is_read)
        DL_APPEND2(context->open_reads, event, prev_read, next_read);
    event_set_state(event, CL_SUBMITTED);
    event_drop_inputs(event);
}

static bool shares_host_memory(const struct command *a, const struct command *b)
{
    uintptr_t a_start = (uintptr_t)a->host + a->far.offset;
    uintptr_t b_start = (uintptr_t)b->host + b->far.offset;
    return a_start < b_start + box_span(&b->far) && b_start < a_start + box_span(&a->far);
}

/*
 * A staged write takes the program's bytes when it starts, and a staged read gives them after it
 * has ended, so the executor's order does not hold for those. One queue's own reads arrive in
 * order.
 */
static bool must_follow_read(cl_event event, cl_event read)
{
    bool lands_later = event->command.is_read && event->staged_bytes && event->queue == read->queue;
    return (event->staged_bytes || read->staged_bytes) && !lands_later &&
           shares_host_memory(&event->command, &read->command);
}

/* Whether all that it follows must have completed first. */
static bool needs_quiet(cl_event event)
{
    if (!event->command.host)
        return false;
    for (cl_event read = event->entity.context->open_reads; read; read = read->next_read)
        if (must_follow_read(event, read))
            return true;
    return event->staged_bytes &&
           event->entity.context->staged_bytes + event->staged_bytes > STAGING_SHARE;
}

static bool is_half_full(const struct queue *stream)
{
    struct internal_counts counts = internal_counts_of(stream);
    return counts.submitted - counts.completed >= MAX_QUEUE_DEPTH / 2;
}

static enum readiness readiness_of(cl_event event)
{
    cl_command_queue queue = event->queue;
    struct queue *stream = queue->stream;
    if (event->has_failed_wait || (event->command.mapping && event->command.mapping->has_failed))
        return NEVER;
    if (event->unstarted_waits || held_awaits_earlier(event))
        return NOT_YET;
    /* The watcher serves every queue, and so must not wait for room in one. */
    bool quiet = needs_quiet(event) || (event->is_watched && is_half_full(stream));
    if (quiet && event->unfinished_waits)
        return NOT_YET;
    return quiet && !internal_is_lost(queue->entity.context->attachment) &&
                   !internal_is_empty(stream)
               ? WHEN_QUIET
               : READY;
}

/* While a command needs the stream to run dry none passes it, or it might wait for ever. */
static bool start_one(cl_command_queue queue)
{
    for (cl_event event = NULL; !*queue->submitting && (event = held_next(queue));) {
        switch (readiness_of(event)) {
        case READY:
            start(event);
            return true;
        case NEVER:
            held_remove(event);
            conclude(event, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            return true;
        case WHEN_QUIET:
            return false;
        case NOT_YET:
            held_park(event);
        }
    }
    return false;
}

static bool retire_one(cl_command_queue queue)
{
    cl_context context = queue->entity.context;
    cl_event event = queue->running;
    if (!event || !internal_is_done(event->end))
        return false;
    /* The outcome is waited for, and another thread may retire the event meanwhile. */
    entity_hold(event);
    const struct status *failure = internal_outcome(event->end, context->open_reads);
    if (event == queue->running) {
        DL_DELETE(queue->running, event);
        context->staged_bytes -= event->staged_bytes;
        if (event->command.is_read)
            DL_DELETE2(context->open_reads, event, prev_read, next_read);
        conclude(event, failure ? report(context, failure) : CL_COMPLETE);
    }
    entity_drop(event);
    return true;
}

/* False if there was nothing to do, and then it has kept the lock. */
static bool step(cl_command_queue queue)
{
    return retire_one(queue) || start_one(queue);
}

void commands_advance(cl_context context)
{
    internal_settle(context->attachment);
    for (cl_command_queue queue = context->queues; queue;)
        queue = step(queue) ? context->queues : queue->next;
}

void commands_sleep(cl_context context)
{
    internal_sleep_until_progress(context->attachment);
}

cl_int event_await(cl_event event)
{
    cl_context context = event->entity.context;
    entity_hold(event);
    for (commands_advance(context); event->state > CL_COMPLETE; commands_advance(context)) {
        if (event->end && !internal_is_done(event->end))
            internal_await(event->end);
        else
            commands_sleep(context);
    }
    entity_drop(event);
    return event->state;
}

/* The way of most launches: no event, and no allocation. With one device, nothing waits before the
 * command has been read, so it need not be copied. */
cl_int command_submit_at_once(cl_command_queue queue, const struct command *command)
{
    struct status status;
    *queue->submitting = true;
    bool ok = submit(queue, command, NULL, 0, NULL, &status);
    end_turn(queue);
    return ok ? CL_SUCCESS : report(queue->entity.context, &status);
}

void command_schedule(cl_event event)
{
    cl_command_queue queue = event->queue;
    cl_context context = queue->entity.context;
    const struct command *command = &event->command;
    entity_hold(event);
    if (command->mapping)
        command->mapping->references++;
    held_add(event);
    event->staged_bytes = staged_bytes(context, command);
    internal_settle(context->attachment);
    while (step(queue))
        continue;
}
