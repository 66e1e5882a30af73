/* Stalled batches, and the copies that pass them. The executor's loop. */
#include "daemon/executor/queue/stall.h"

#define STALL_TIME (50 * MILLISECOND)

void stalls_find(struct device *device, uint64_t now)
{
    for (struct stream *stream = device->busy_streams; stream; stream = stream->next) {
        struct batch *batch = stream->batches;
        if (batch->is_stalled || !batch->marker || !stream_dependencies_retired(stream))
            continue;
        if (!batch->seen_ns)
            batch->seen_ns = now;
        if (now - batch->seen_ns < STALL_TIME)
            continue;
        batch->is_stalled = true;
        stream->tenant->stalls++;
        device->stalls++;
        device->scheduler.wake_ns = now;
    }
}

void stall_forget(struct stream *stream, const struct batch *batch)
{
    stream->tenant->stalls -= batch->is_stalled;
    stream->tenant->device->stalls -= batch->is_stalled;
}

bool stall_lets_pass(const struct stream *stream)
{
    return stream->tenant->stalls && !stream->lane.in_flight && stream->held->passes_stalls;
}
