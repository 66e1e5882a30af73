/* Setting a kernel's arguments and queuing it. The executor's loop. */
#include "backends/opencl/launch.h"

#include "backends/opencl/claims.h"
#include "backends/opencl/compiler.h"
#include "backends/opencl/image.h"
#include "backends/opencl/overlap.h"
#include "backends/opencl/region.h"
#include "backends/opencl/stream.h"

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "ranges are passed to OpenCL as they are");

/* Tensors that start together get the longest one's sub-buffer, since two may not overlap. */
static bool claim_tensor(struct backend_stream *stream, const struct backend_launch *launch,
                         const struct backend_argument *tensor, cl_mem *memory,
                         struct status *status)
{
    uint64_t size = tensor->size;
    for (size_t i = 0; i < launch->argument_count; i++) {
        const struct backend_argument *other = &launch->arguments[i];
        if (other->kind == ARGUMENT_TENSOR && other->offset == tensor->offset &&
            other->region == tensor->region && other->size > size)
            size = other->size;
    }
    struct opencl_claim claim = {tensor->region, tensor->offset, tensor->offset + size,
                                 .writes = !tensor->is_read_only,
                                 .has_gaps = tensor->has_gaps || size > tensor->size};
    return opencl_claim(stream, &claim, memory, status);
}

static bool set_argument(struct backend_stream *stream, const struct backend_launch *launch,
                         cl_uint index, struct status *status)
{
    cl_kernel kernel = (cl_kernel)launch->kernel;
    const struct backend_argument *argument = &launch->arguments[index];
    if (argument->kind == ARGUMENT_IMAGE)
        return opencl_image_bind(stream, kernel, index, argument, status);
    if (argument->kind == ARGUMENT_SAMPLER)
        return opencl_sampler_bind(stream, kernel, index, argument, status);
    cl_mem memory = NULL;
    if (argument->kind == ARGUMENT_TENSOR &&
        !claim_tensor(stream, launch, argument, &memory, status))
        return false;
    cl_int error = argument->kind == ARGUMENT_TENSOR || argument->kind == ARGUMENT_NULL
                       ? cl.SetKernelArg(kernel, index, sizeof(cl_mem), &memory)
                       : cl.SetKernelArg(kernel, index, argument->size, argument->value);
    return opencl_check(error, "clSetKernelArg", status) ||
           fail_within(status, "argument %u", index + 1);
}

/* A kernel keeps its arguments, so a launch that left one out would run with another job's. */
static bool check_count(cl_kernel kernel, size_t count, struct status *status)
{
    cl_uint parameters = 0;
    cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof parameters, &parameters, NULL);
    return parameters == count ||
           invalid(status, "the kernel takes %u arguments, not %zu", parameters, count);
}

static cl_int enqueue(cl_command_queue queue, const struct backend_launch *launch,
                      cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return cl.EnqueueNDRangeKernel(queue, (cl_kernel)launch->kernel, launch->rank, launch->offset,
                                   launch->range, launch->group[0] ? launch->group : NULL,
                                   wait_count, waits, event);
}

static bool is_brief(const struct backend_launch *launch)
{
    return launch->expected_ns && launch->expected_ns <= BRIEF_KERNEL_TIME;
}

/* Kernels that are all brief gain less by overlapping than it costs. */
static bool queue_launch(struct stream *stream, const struct backend_launch *launch,
                         size_t first_claim, struct status *status)
{
    cl_event event = NULL;
    if (!launch->may_overlap || !stream->device->unordered ||
        (is_brief(launch) && !stream->overlap.count)) {
        stream_count_launch(stream);
        cl_int error = enqueue(stream->queue, launch, WAITS_AND(stream, &event));
        return stream_queued(stream, error, &event, "clEnqueueNDRangeKernel", status);
    }
    struct overlap_order order;
    overlap_plan(stream, first_claim, &order);
    cl_int error = order.wait_count ? enqueue(stream->device->unordered, launch, order.wait_count,
                                              order.waits, &event)
                                    : enqueue(stream->queue, launch, WAITS_AND(stream, &event));
    if (error == CL_SUCCESS)
        overlap_add(stream, &order, event);
    return opencl_check(error, "clEnqueueNDRangeKernel", status);
}

bool opencl_launch(struct backend_stream *handle, const struct backend_launch *launch,
                   struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    cl_kernel kernel = (cl_kernel)launch->kernel;
    if (launch->shared_bytes)
        return invalid(status, "OpenCL takes local memory as an argument, not as shared_bytes");
    if (!check_count(kernel, launch->argument_count, status))
        return false;
    for (size_t i = 0; i < launch->argument_count; i++)
        if (argument_has_tensor(launch->arguments[i].kind))
            opencl_region_tidy(launch->arguments[i].region);
    struct opencl_device *device = stream->device;
    if (is_brief(launch))
        spare_threads_note_brief(&device->spare_threads, stream, !device->unreached);
    else
        spare_threads_let_go(&device->spare_threads);

    size_t first_claim = stream_batch(stream)->claim_count;
    for (cl_uint i = 0; i < launch->argument_count; i++)
        if (!set_argument(handle, launch, i, status))
            return false;
    opencl_compiler_note_launch(device->compiler);
    return queue_launch(stream, launch, first_claim, status) &&
           opencl_images_write_back(handle, launch, status);
}
