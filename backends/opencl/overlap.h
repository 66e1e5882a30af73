/*
 * Running a stream's independent launches side by side. In order, a CPU's cores stand idle at the
 * end of every kernel, and all but one do through a small one. The executor knows which bytes each
 * launch uses, so it can give the driver just the order that the results depend on.
 */
#pragma once

#include "backends/opencl/stream.h"

/* What a launch is given to the driver with. */
struct overlap_order {
    struct overlap_launch launch;
    cl_uint wait_count; /* 0 if it goes in the stream's own queue, behind everything */
    cl_event waits[MAX_OVERLAPPING];
};

/* For a launch that has made the batch's claims from `first_claim` on. */
void overlap_plan(struct stream *stream, size_t first_claim, struct overlap_order *order);

/* Takes the event of that launch, once it is queued. */
void overlap_add(struct stream *stream, const struct overlap_order *order, cl_event event);
