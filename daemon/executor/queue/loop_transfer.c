/* Choosing the transfers that the loop does, and doing them in slices. The executor's loop. */
#include "daemon/executor/queue/loop_transfer.h"

#include <sys/param.h>

#define SLICE_BYTES (UINT64_C(1) << 20)

static bool is_in_reach(const struct stream *stream)
{
    const struct backend *backend = stream->tenant->device->backend;
    const struct command *command = stream->held;
    return backend->region_bytes && command->type->can_run_on_loop &&
           command->type->can_run_on_loop(command, backend);
}

/* Beside a rival the loop has other work, and what it copies has no time on the driver's clock. */
static bool is_lone_piece(const struct stream *stream)
{
    return stream->held->is_staged && stream_may_go_untimed(stream);
}

/* Once the driver had one piece of a long copy, it would get all those behind it. */
bool loop_transfer_is_worth_waiting(const struct stream *stream)
{
    return stream->held->is_bulk && is_lone_piece(stream) && is_in_reach(stream);
}

bool loop_transfer_is_due(const struct stream *stream)
{
    const struct device *device = stream->tenant->device;
    bool is_stuck = device->stalls && device->backend->copies_wait;
    if (!(is_stuck || is_lone_piece(stream)) || stream->open || !is_in_reach(stream))
        return false;
    /* It must not overtake what the driver has of its stream. */
    for (const struct batch *batch = stream->batches; batch; batch = batch->next)
        if (batch->marker)
            return false;
    return true;
}

/* What is left stays a multiple of every pattern, so that no slice of a fill ends within one. */
static void run_slice(struct stream *stream, struct command *command)
{
    uint64_t start = command->on_loop.bytes;
    uint64_t end = command->on_loop.bytes = MIN(start + stream->slice.bytes_left, command->amount);
    uint64_t began_ns = clock_now();
    command->type->run_on_loop(command, stream->tenant->device->backend, start, end);
    command->on_loop.ns += clock_now() - began_ns;
    stream->slice.bytes_left -= roundup(end - start, MAX_PATTERN);
}

bool loop_transfer_advance(struct stream *stream)
{
    struct device *device = stream->tenant->device;
    struct command *command = stream->held;
    if (stream->slice.turn_ns != device->scheduler.now) {
        stream->slice.turn_ns = device->scheduler.now;
        stream->slice.bytes_left = SLICE_BYTES;
    }
    if (stream->slice.bytes_left)
        run_slice(stream, command);
    if (command->on_loop.bytes < command->amount)
        device->scheduler.wake_ns = device->scheduler.now;
    return command->on_loop.bytes == command->amount;
}
