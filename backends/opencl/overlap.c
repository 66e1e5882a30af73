/*
 * Ordering launches by their claims. The executor's loop. One that need not follow all the others
 * goes in the device's unordered queue, and its event among the stream's waits, so whatever the
 * stream's own queue gets next follows it.
 */
#include "backends/opencl/overlap.h"

#include "backends/opencl/claims.h"
#include "proto/base/heap.h"

static bool conflict(const struct opencl_claim *claims, const struct overlap_launch *one,
                     const struct overlap_launch *other)
{
    for (const struct opencl_claim *a = claims + one->first_claim; a < claims + one->end_claim; a++)
        for (size_t i = other->first_claim; i < other->end_claim; i++)
            if (opencl_claims_meet(a, &claims[i]))
                return true;
    return false;
}

void overlap_plan(struct stream *stream, size_t first_claim, struct overlap_order *order)
{
    struct overlap *overlap = &stream->overlap;
    const struct marker *batch = stream_batch(stream);
    if (overlap->count == MAX_OVERLAPPING || stream->wait_count > overlap->loose_count)
        stream_end_overlap(stream);
    struct overlap_launch *launch = &order->launch;
    *launch = (struct overlap_launch){NULL, first_claim, batch->claim_count};
    order->wait_count = 0;
    for (unsigned i = overlap->count; i--;) {
        const struct overlap_launch *earlier = &overlap->launches[i];
        if (launch->follows >> i & 1 || (i && !conflict(batch->claims, launch, earlier)))
            continue;
        launch->follows |= earlier->follows | UINT32_C(1) << i;
        order->waits[order->wait_count++] = earlier->event;
    }
    if (launch->follows == (UINT32_C(1) << overlap->count) - 1)
        order->wait_count = 0;
}

void overlap_add(struct stream *stream, const struct overlap_order *order, cl_event event)
{
    struct overlap *overlap = &stream->overlap;
    cl.RetainEvent(event);
    overlap->launches[overlap->count] = order->launch;
    overlap->launches[overlap->count++].event = event;
    if (order->wait_count) {
        APPEND(stream->waits, stream->wait_count) = event;
        overlap->loose_count++;
        overlap->has_unflushed = true;
    } else {
        stream_advance(stream, event);
    }
}
