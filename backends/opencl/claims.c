/*
 * Keeping concurrent commands within what OpenCL defines. The executor's loop.
 *
 * Unless all of them only read, the specification leaves it undefined to use a buffer and its
 * sub-buffer at once, or two sub-buffers that overlap (see clCreateSubBuffer). So no command gets a
 * region's own buffer, only a sub-buffer over its range. That still has bytes of others in it if
 * the range has gaps or starts off the device's alignment. Such a claim is loose: nobody above
 * knows that it conflicts, so the later command is made to wait here.
 */
#include "backends/opencl/claims.h"

#include "backends/opencl/device.h"
#include "backends/opencl/region.h"
#include "backends/opencl/stream.h"
#include "proto/base/heap.h"

static bool is_loose(const struct opencl_claim *claim)
{
    return claim->lead || claim->has_gaps;
}

/* Commands that truly share bytes have been ordered already, or their job wants them not to be. */
static bool conflict(const struct opencl_claim *a, const struct opencl_claim *b)
{
    if (!opencl_claims_meet(a, b))
        return false;
    return a->has_gaps || b->has_gaps || a->end <= b->start + b->lead ||
           b->end <= a->start + a->lead;
}

static bool batch_conflicts(const struct marker *batch, const struct opencl_claim *claim)
{
    if (!batch->first || !(batch->loose_claims || is_loose(claim)))
        return false;
    for (size_t i = 0; i < batch->claim_count; i++)
        if (conflict(&batch->claims[i], claim))
            return true;
    return false;
}

static bool follow_conflicts(struct stream *stream, const struct opencl_claim *claim,
                             struct status *status)
{
    for (struct marker *batch = stream->device->unreached; batch; batch = batch->next)
        if (batch->stream != stream && batch_conflicts(batch, claim) &&
            !opencl_wait((struct backend_stream *)stream, (struct backend_marker *)batch, status))
            return false;
    return true;
}

bool opencl_claim(struct backend_stream *handle, const struct opencl_claim *claim, cl_mem *memory,
                  struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    struct opencl_device *device = stream->device;
    if (!opencl_region_view(claim->region, claim->start, claim->end - claim->start, memory,
                            status) ||
        ((device->loose_claims || is_loose(claim)) && !follow_conflicts(stream, claim, status)))
        return false;

    struct marker *batch = stream_batch(stream);
    if (batch->claim_count == batch->claim_room) {
        batch->claim_room = 2 * batch->claim_room + 8;
        batch->claims = must(reallocarray(batch->claims, batch->claim_room, sizeof *claim));
    }
    batch->claims[batch->claim_count++] = *claim;
    batch->loose_claims += is_loose(claim);
    device->loose_claims += is_loose(claim);
    return true;
}
