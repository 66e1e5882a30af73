/* The bytes that a command will use, which decide what it must wait for. */
#pragma once

#include "backends/backend.h"
#include "backends/opencl/api.h"

struct opencl_claim {
    struct backend_region *region;
    uint64_t start, end; /* of the sub-buffer */
    uint32_t lead;       /* bytes at its start that the command leaves alone */
    bool writes;
    bool has_gaps; /* it leaves others alone too */
};

static inline struct opencl_claim opencl_claim_on(struct backend_region *region, uint64_t offset,
                                                  uint64_t size, uint64_t alignment)
{
    uint32_t lead = (uint32_t)(offset % alignment);
    return (struct opencl_claim){region, offset - lead, offset + size, lead};
}

/* Whether their sub-buffers overlap, and either is written. */
static inline bool opencl_claims_meet(const struct opencl_claim *a, const struct opencl_claim *b)
{
    return a->region == b->region && (a->writes || b->writes) && a->start < b->end &&
           b->start < a->end;
}

/* The sub-buffer, for the stream's next command, which then waits until it may use that. */
bool opencl_claim(struct backend_stream *stream, const struct opencl_claim *claim, cl_mem *memory,
                  struct status *status);
