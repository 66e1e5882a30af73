/*
 * Admitting commands and forming batches. The executor's loop. A command stops being held before
 * the driver is called for it, so that it cannot be cancelled while the call is stuck.
 */
#include "daemon/executor/queue/admit.h"

#include <assert.h>
#include <utlist.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/driver_call.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/queue/loop_transfer.h"
#include "daemon/executor/queue/lulls.h"
#include "daemon/executor/queue/stall.h"
#include "daemon/executor/queue/vendor_graph.h"
#include "proto/base/heap.h"

enum {
    MAX_BATCH_COMMANDS = 256,
    SAMPLED_ONE_IN = 8,
};

/* One admit step. No batch stays open past it. */
struct step {
    struct executor *executor;
    struct stream *open_streams;
};

static void push_batch(struct stream *stream, struct batch *batch)
{
    if (!stream->batches)
        DL_APPEND(stream->tenant->device->busy_streams, stream);
    batch->oldest_since_ns = stream->tenant->device->scheduler.now;
    batch->number = ++stream->attachment->executor->tickets;
    DL_APPEND(stream->batches, batch);
}

static void close_batch(struct stream *stream)
{
    struct device *device = stream->tenant->device;
    struct status status;
    if (!stream->open)
        return;
    driver_call_begin(device->executor, stream);
    bool ok = device->backend->mark(stream->vendor, &stream->open->marker, &status);
    driver_call_end(device->executor);
    /* With no marker, nobody could tell when the batch's memory is free again. */
    if (!ok)
        executor_abort(device->executor, &status);
    push_batch(stream, stream->open);
    stream->open = NULL;
}

static bool open_batch(struct step *step, struct stream *stream, struct status *status)
{
    if (stream->open)
        return true;
    if (!stream_borrow_vendor(stream, status))
        return false;
    stream->open = NEW(struct batch);
    if (!stream->listed_open)
        LL_PREPEND2(step->open_streams, stream, next_open);
    stream->listed_open = true;
    return true;
}

static bool is_met(const struct stream *stream, const struct dependency *dependency)
{
    return dependency->sequence <= stream->attachment->completed[dependency->stream];
}

/* Whether the plugin calls before the marker have given the vendor all their work. */
static bool is_queued(struct executor *executor, struct backend_marker *marker)
{
    bool queued = !executor->backend->is_queued || executor->backend->is_queued(marker);
    executor->awaits_calls |= !queued;
    return queued;
}

/* Whether work that the loop queues itself would overtake one of the stream's plugin calls. */
static bool would_overtake_calls(struct stream *stream)
{
    if (!stream->has_calls)
        return false;
    close_batch(stream);
    const struct batch *batch = stream->batches ? stream->batches->prev : NULL;
    while (batch && !batch->marker)
        batch = batch == stream->batches ? NULL : batch->prev;
    stream->has_calls = batch && !is_queued(stream->attachment->executor, batch->marker);
    return stream->has_calls;
}

/*
 * The marker that covers an unmet dependency. NULL if it is held, if the device never got it, or if
 * it is another device's; then the command is held until the dependency has been retired. Also NULL
 * while plugin calls before that marker have yet to queue their work.
 */
static struct backend_marker *marker_for(const struct stream *stream,
                                         const struct dependency *dependency)
{
    struct stream *other = stream->attachment->streams[dependency->stream];
    if (other->admitted < dependency->sequence || other->tenant != stream->tenant)
        return NULL;
    if (!other->batches || other->batches->prev->last_sequence < dependency->sequence)
        close_batch(other);
    assert(other->batches); /* since the command is admitted and not retired */
    const struct batch *batch = other->batches->prev;
    while (batch != other->batches && batch->prev->last_sequence >= dependency->sequence)
        batch = batch->prev;
    return batch->marker && is_queued(stream->attachment->executor, batch->marker) ? batch->marker
                                                                                   : NULL;
}

/*
 * Whether the command must start with everything before it retired. Some types must,
 * and so must a reader of tainted bytes: only then is it certain whether they are still so.
 */
static bool needs_quiet(const struct command *command)
{
    return command->type->needs_quiet || command_reads_taints(command);
}

/* `*waits` is whether the device has to wait for another stream first. */
static bool is_ready(struct stream *stream, const struct command *command, bool skipped,
                     bool *waits)
{
    bool quiet = !skipped && (needs_quiet(command) || loop_transfer_is_worth_waiting(stream));
    if ((quiet && (stream->batches || stream->open)) || (!skipped && !command_is_prepared(command)))
        return false;
    for (uint32_t i = 0; i < command->dependency_count; i++) {
        const struct dependency *dependency = &command->dependencies[i];
        if (is_met(stream, dependency))
            continue;
        if (skipped || quiet || !marker_for(stream, dependency))
            return false;
        *waits = true;
    }
    bool loop_queues = *waits || (command->type->submit && !command->type->is_plugin_call);
    return skipped || !loop_queues || !would_overtake_calls(stream);
}

static bool queue_wait(struct executor *executor, struct stream *stream,
                       struct backend_marker *marker, struct status *status)
{
    driver_call_begin(executor, stream);
    bool ok = executor->backend->wait(stream->vendor, marker, status);
    driver_call_end(executor);
    return ok;
}

static bool submit(struct executor *executor, struct stream *stream, const struct command *command,
                   struct status *status)
{
    driver_call_begin(executor, stream);
    bool ok = command->type->submit(command, stream, status);
    driver_call_end(executor);
    return ok;
}

/* Opens a batch unless one is open, and has it wait for what the command needs. */
static bool make_way(struct step *step, struct stream *stream, const struct command *command,
                     struct status *status)
{
    if (!open_batch(step, stream, status))
        return false;
    for (uint32_t i = 0; i < command->dependency_count; i++)
        if (!is_met(stream, &command->dependencies[i]) &&
            !queue_wait(step->executor, stream, marker_for(stream, &command->dependencies[i]),
                        status))
            return false;
    return true;
}

/*
 * Having the device time a launch takes twice as many driver calls as making it and waiting for it.
 * Where nothing but reports depends on the result, a sample keeps the estimate true, and the host's
 * clock bounds the rest. Steps of the golden ratio fall in with no job's cycle of kernels.
 */
static bool goes_untimed(const struct step *step, const struct stream *stream,
                         const struct command *command)
{
    struct device *device = stream->tenant->device;
    return device->backend->skip_timing && !device->busy_streams && !step->open_streams &&
           !command->next && command->cost && command_is_known(command) &&
           !command->type->is_plugin_call && stream_may_go_untimed(stream) &&
           (device->sampling += 0x9E3779B9) > UINT32_MAX / SAMPLED_ONE_IN;
}

static bool give_to_device(struct step *step, struct stream *stream, const struct command *command,
                           struct status *status)
{
    bool is_untimed = goes_untimed(step, stream, command);
    if (!make_way(step, stream, command, status))
        return false;
    if ((stream->open->is_untimed = is_untimed))
        step->executor->backend->skip_timing(stream->vendor);
    stream->has_calls |= command->type->is_plugin_call && step->executor->backend->is_queued;
    return !command->type->submit || submit(step->executor, stream, command, status);
}

static struct fault *refusal(struct step *step, const struct command *command,
                             struct status *status)
{
    status_prefix(status, "%s", command_name(command).text);
    executor_check_context(step->executor, status);
    return fault_new(status, NULL);
}

static void take_held_as(struct stream *stream, uint64_t estimate_ns, uint64_t booked_ns)
{
    struct command *command = stream->held;
    command->estimate_ns = estimate_ns;
    command->booked_ns = booked_ns;
    stream->admitted = command->sequence;
    stream->held = command->next;
    scheduler_admit(&stream->tenant->device->scheduler, &stream->lane, booked_ns);
    scheduler_hold(&stream->lane, stream->held ? stream->held->ticket : 0);
}

/* Counts the first held command as admitted. `runs` is whether the device is to get its work. */
static void take_held(struct stream *stream, bool runs)
{
    uint64_t estimate_ns = runs ? command_estimate(stream->held) : 0;
    take_held_as(stream, estimate_ns, estimate_ns);
}

/*
 * A rival's kernel that runs between two of a batch's ends first, and is charged for the earlier
 * one. So beside a rival, a batch has several kernels only if they are too short to time singly.
 * On a CPU each batch's end takes a core from the kernels, and none of them runs across it, so a
 * lone job's are longer. A kernel of unknown length is still measured alone.
 */
static uint64_t longest_batch(const struct stream *stream, const struct command *command)
{
    const struct device *device = stream->tenant->device;
    if (!device->backend->times_overlap)
        return BATCH_TIME;
    if (!device->info->is_cpu)
        return device->scheduler.active && device->scheduler.active->next ? BATCH_TIME / 10
                                                                          : BATCH_TIME;
    bool is_known = command_is_known(command) && !stream->open->may_be_long;
    return is_known && stream_has_device_to_itself(stream) ? 4 * BATCH_TIME : BATCH_TIME;
}

static void start(struct step *step, struct stream *stream, struct command *command, bool waits)
{
    if (waits ||
        (stream->open && command->estimate_ns &&
         stream->open->estimate_ns + command->estimate_ns > longest_batch(stream, command)))
        close_batch(stream);

    struct status status;
    if ((command->estimate_ns || waits || command->needs_marker) &&
        !give_to_device(step, stream, command, &status))
        command->fault = refusal(step, command, &status);
}

/* Kernels and a graph's nodes are not waited for one by one, unless each is being timed. */
static bool ends_batch(const struct stream *stream, const struct command *command)
{
    return stream->attachment->executor->trace || command->needs_marker ||
           (command->type->ends_batch && !command->graph);
}

static void extend_batch(struct stream *stream, struct batch *batch, const struct command *command)
{
    stream->halted |= command->fault != NULL;
    if (!batch->count++)
        batch->first = command;
    batch->last_sequence = command->sequence;
    batch->estimate_ns += command->estimate_ns;
    if (command->estimate_ns && !batch->may_be_long && command_may_be_long(command)) {
        batch->may_be_long = true;
        stream->attachment->executor->long_batches++;
    }
}

/* Puts an admitted command in the open batch or, with none open, in an empty one of its own. */
static void add_to_batch(struct stream *stream, const struct command *command)
{
    struct batch *batch = stream->open ? stream->open : NEW(struct batch);
    extend_batch(stream, batch, command);
    if (!stream->open)
        push_batch(stream, batch);
    else if (ends_batch(stream, command) || stream->halted || batch->is_untimed ||
             batch->count >= MAX_BATCH_COMMANDS)
        close_batch(stream);
}

/* False unless the first held commands have gone as a vendor's graph, in a batch of their own. */
static bool admit_piece(struct step *step, struct stream *stream)
{
    struct command *command = stream->held;
    struct piece *piece = command->step ? piece_prepare(stream) : NULL;
    if (!piece)
        return false;
    for (uint32_t i = 0; i < piece->count; i++)
        take_held_as(stream, command_estimate(stream->held), i ? 0 : piece->estimate_ns);
    close_batch(stream);
    struct status status;
    if (!make_way(step, stream, command, &status) || !piece_launch(piece, stream, &status))
        command->fault = refusal(step, command, &status);
    for (uint32_t i = 1; i < piece->count; i++, command = command->next) {
        if (stream->open)
            extend_batch(stream, stream->open, command);
        else
            add_to_batch(stream, command);
    }
    add_to_batch(stream, command);
    return true;
}

static struct fault *find_fault(const struct command_group *group, size_t count)
{
    struct fault *fault = NULL;
    for (size_t rank = 0; rank < count && !fault; rank++) {
        const struct command *command = group->commands[rank];
        fault = group->streams[rank]->fault ? group->streams[rank]->fault : command->fault;
        fault = fault ? fault_hold(fault) : command_check_inputs(command);
    }
    return fault;
}

static struct fault *start_group(struct step *step, struct command_group *group)
{
    struct status status;
    for (size_t rank = 0; rank < step->executor->device_count; rank++)
        if (!open_batch(step, group->streams[rank], &status))
            return refusal(step, group->commands[rank], &status);
    if (submit(step->executor, group->streams[0], group->commands[0], &status))
        return NULL;
    return refusal(step, group->commands[0], &status);
}

/*
 * On all its devices at once, and only when all its inputs are there. A rank that started early
 * would spin on its device, which other jobs share, and could not know that a late one had failed.
 */
static void try_admit_group(struct step *step, struct command_group *group)
{
    size_t count = step->executor->device_count;
    for (size_t rank = 0; rank < count; rank++) {
        struct stream *stream = group->streams[rank];
        bool waits = false;
        if (stream->held != group->commands[rank] || !is_ready(stream, stream->held, false, &waits))
            return;
    }
    /* Two executors could each hold one device's turn for ever, so the first device's decides. */
    struct stream *first = group->streams[0];
    if (!first->held->fault &&
        (attachment_is_away(first->attachment) ||
         !scheduler_has_room(&first->tenant->device->scheduler, &first->lane)))
        return;
    struct fault *fault = find_fault(group, count);
    for (size_t rank = 0; rank < count; rank++)
        take_held(group->streams[rank], !fault);
    if (!fault)
        fault = start_group(step, group);
    for (size_t rank = 0; rank < count; rank++) {
        if (fault && !group->commands[rank]->fault)
            group->commands[rank]->fault = fault_hold(fault);
        add_to_batch(group->streams[rank], group->commands[rank]);
    }
    fault_release(fault);
    step->executor->may_admit = true;
}

static void try_admit(struct step *step, struct stream *stream)
{
    struct command *command = stream->held;
    if (command->group) {
        try_admit_group(step, command->group);
        return;
    }
    bool skipped = command->fault || (stream->halted && !command->type->reset);
    bool waits = false;
    if (!is_ready(stream, command, skipped, &waits))
        return;
    /* Cancelled while is_ready was in the driver. Another admit step is due. */
    if (!skipped && command->fault)
        return;
    if (!skipped && (command_takes_time(command) || command->step) &&
        attachment_is_away(stream->attachment))
        return;
    /* Only now, so that a command that could not run yet does not ask for the device. */
    if (!skipped && command_takes_time(command) && (waits || !stall_lets_pass(stream)) &&
        !scheduler_has_room(&stream->tenant->device->scheduler, &stream->lane))
        return;
    /* Preparing a piece is another call in which it may be cancelled. */
    if (!skipped && (!lull_lets_in(stream) || admit_piece(step, stream) || command->fault))
        return;

    if (command->type->reset) {
        take_held(stream, false);
        command->type->reset(command, stream);
    } else if (skipped || (command->fault = command_check_inputs(command))) {
        take_held(stream, false);
        close_batch(stream);
    } else if (waits || !loop_transfer_is_due(stream)) {
        take_held(stream, true);
        start(step, stream, command, waits);
    } else if (loop_transfer_advance(stream)) {
        take_held(stream, false);
    } else {
        return;
    }
    add_to_batch(stream, command);
}

/*
 * One pass in each job's order of arrival is enough, since a command waits only for earlier ones.
 */
void admit_commands(struct executor *executor)
{
    lulls_serve(executor);
    if (!executor->may_admit)
        return;
    executor->may_admit = executor->lull.is_wanted_by_command = false;
    struct step step = {.executor = executor};
    for (size_t i = 0; i < executor->device_count; i++) {
        struct scheduler *scheduler = &executor->devices[i].scheduler;
        scheduler_begin(scheduler);
        for (struct lane *lane = NULL; (lane = scheduler_next(scheduler));)
            try_admit(&step, CONTAINER_OF(lane, struct stream, lane));
    }
    for (struct stream *stream = step.open_streams; stream; stream = stream->next_open) {
        close_batch(stream);
        stream->listed_open = false;
    }
}
