/* An OpenCL device's memory, and the sub-buffers over it. */
#pragma once

#include "backends/backend.h"
#include "backends/opencl/api.h"

struct opencl_region {
    const struct opencl_device *device;
    cl_mem memory; /* NULL while it is vacant */
    char *bytes;   /* under it, if the device works in place */
    size_t size;
    bool has_small_pages;      /* of its own, under `bytes` */
    struct opencl_view *views; /* the loop's, while the region lives */
};

bool opencl_region_create(struct backend_device *device, uint64_t size,
                          struct backend_region **region, struct status *status);
void opencl_region_destroy(struct backend_region *region);
extern const struct backend_paging opencl_paging;
char *opencl_region_bytes(struct backend_region *region);
/* A buffer over part of a region, which the region owns. A command gets it by opencl_claim. */
bool opencl_region_view(struct backend_region *region, uint64_t offset, uint64_t size,
                        cl_mem *memory, struct status *status);
/* Frees idle views if there are many. Not between a command's claims and queuing it. Takes NULL. */
void opencl_region_tidy(struct backend_region *region);
