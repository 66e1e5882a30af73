/*
 * Regions, and the sub-buffers that stand for tensors in all commands: OpenCL 1.2 cannot pass a
 * kernel a buffer with an offset. A worker makes, moves and destroys a region; in between it is
 * the loop's. OpenCL has no addresses, so a region that wakes simply gets another buffer.
 */
#include "backends/opencl/region.h"

#include <sys/mman.h>
#include <uthash.h>

#include "backends/opencl/device.h"
#include "backends/own_pages.h"
#include "proto/base/heap.h"

#define MIXER UINT64_C(0x9E3779B97F4A7C15)

enum {
    MAX_VIEWS = 1 << 17
};

struct opencl_view {
    cl_buffer_region range;
    cl_mem memory;
    UT_hash_handle hh;
};

static bool create_buffer(struct opencl_region *region, struct status *status)
{
    cl_int error = CL_SUCCESS;
    region->memory = cl.CreateBuffer(region->device->context,
                                     CL_MEM_READ_WRITE | (region->bytes ? CL_MEM_USE_HOST_PTR : 0),
                                     region->size, region->bytes, &error);
    return opencl_check(error, "clCreateBuffer", status);
}

/* Kernels run faster on them, but a job with a few small tensors is not to take a whole one. */
static void use_huge_pages(struct opencl_region *region)
{
    if (region->has_small_pages)
        own_pages_make_huge(region->bytes, region->size);
    region->has_small_pages = false;
}

/*
 * A CPU driver copies on the threads that run its kernels, so behind a kernel that never ends it
 * gives no byte back. Its regions therefore lie in memory of the executor's own.
 */
bool opencl_region_create(struct backend_device *handle, uint64_t size, struct backend_region **out,
                          struct status *status)
{
    const struct opencl_device *device = (struct opencl_device *)handle;
    char *bytes = NULL;
    if (device->works_in_place && !(bytes = own_pages_map(size)))
        return fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL, "mmap: %m");
    struct opencl_region *region = NEW(struct opencl_region);
    *region = (struct opencl_region){
        .device = device, .bytes = bytes, .size = size, .has_small_pages = bytes};
    if (size > HUGE_PAGE)
        use_huge_pages(region);
    if (!create_buffer(region, status)) {
        opencl_region_destroy((struct backend_region *)region);
        return false;
    }
    *out = (struct backend_region *)region;
    return true;
}

char *opencl_region_bytes(struct backend_region *region)
{
    return ((struct opencl_region *)region)->bytes;
}

/* The driver keeps a sub-buffer for as long as queued work uses it. */
static void drop_views(struct opencl_region *region)
{
    struct opencl_view *view = region->views;
    HASH_CLEAR(hh, region->views);
    for (struct opencl_view *next = NULL; view; view = next) {
        next = view->hh.next;
        cl.ReleaseMemObject(view->memory);
        free(view);
    }
}

static void drop_buffer(struct opencl_region *region)
{
    drop_views(region);
    if (region->memory)
        cl.ReleaseMemObject(region->memory);
    region->memory = NULL;
}

void opencl_region_destroy(struct backend_region *handle)
{
    struct opencl_region *region = (struct opencl_region *)handle;
    drop_buffer(region);
    if (region->bytes)
        munmap(region->bytes, region->size);
    free(region);
}

/* To the host if `to` is set. It has a queue of its own, so that it is behind nobody's work. */
static bool transfer(const struct opencl_region *region, uint64_t offset, uint64_t size, char *to,
                     const char *from, struct status *status)
{
    cl_int error = CL_SUCCESS;
    cl_command_queue queue =
        cl.CreateCommandQueue(region->device->context, region->device->id, 0, &error);
    if (!opencl_check(error, "clCreateCommandQueue", status))
        return false;
    error =
        to ? cl.EnqueueReadBuffer(queue, region->memory, CL_TRUE, offset, size, to, 0, NULL, NULL)
           : cl.EnqueueWriteBuffer(queue, region->memory, CL_TRUE, offset, size, from, 0, NULL,
                                   NULL);
    /* A blocking write promises only that the host's bytes have been read. */
    if (error == CL_SUCCESS)
        error = cl.Finish(queue);
    cl.ReleaseCommandQueue(queue);
    return opencl_check(error, to ? "clEnqueueReadBuffer" : "clEnqueueWriteBuffer", status);
}

static bool save(struct backend_region *handle, uint64_t offset, uint64_t size, char *host,
                 struct status *status)
{
    const struct opencl_region *region = (struct opencl_region *)handle;
    if (region->bytes)
        memcpy(host, region->bytes + offset, size);
    return region->bytes || transfer(region, offset, size, host, NULL, status);
}

static bool restore(struct backend_region *handle, uint64_t offset, uint64_t size, const char *host,
                    struct status *status)
{
    const struct opencl_region *region = (struct opencl_region *)handle;
    if (region->bytes)
        memcpy(region->bytes + offset, host, size);
    return region->bytes || transfer(region, offset, size, NULL, host, status);
}

static bool vacate(struct backend_region *handle, struct status *status)
{
    struct opencl_region *region = (struct opencl_region *)handle;
    if (region->bytes)
        return own_pages_vacate(region->bytes, region->size, status);
    drop_buffer(region);
    return true;
}

static bool occupy(struct backend_region *handle, struct status *status)
{
    struct opencl_region *region = (struct opencl_region *)handle;
    return region->bytes ? own_pages_occupy(region->bytes, region->size, status)
                         : create_buffer(region, status);
}

const struct backend_paging opencl_paging = {
    .save = save, .restore = restore, .vacate = vacate, .occupy = occupy};

void opencl_region_tidy(struct backend_region *handle)
{
    struct opencl_region *region = (struct opencl_region *)handle;
    if (region && HASH_COUNT(region->views) > MAX_VIEWS)
        drop_views(region);
}

bool opencl_region_view(struct backend_region *handle, uint64_t offset, uint64_t size,
                        cl_mem *memory, struct status *status)
{
    struct opencl_region *region = (struct opencl_region *)handle;
    cl_buffer_region range = {offset, size};
    unsigned hash = (unsigned)(((offset * MIXER + size) * MIXER) >> 32);
    struct opencl_view *view = NULL;
    HASH_FIND_BYHASHVALUE(hh, region->views, &range, sizeof range, hash, view);
    if (!view) {
        if (offset + size > HUGE_PAGE / 2)
            use_huge_pages(region);
        cl_int error = CL_SUCCESS;
        cl_mem created =
            cl.CreateSubBuffer(region->memory, 0, CL_BUFFER_CREATE_TYPE_REGION, &range, &error);
        if (!opencl_check(error, "clCreateSubBuffer", status))
            return false;
        view = NEW(struct opencl_view);
        view->range = range;
        view->memory = created;
        HASH_ADD_BYHASHVALUE(hh, region->views, range, sizeof range, hash, view);
    }
    *memory = view->memory;
    return true;
}
