/*
 * Showing a region's bytes to a kernel as an image. A worker makes and destroys one; in between it
 * is the loop's.
 *
 * A driver lays an image out as it likes, and OpenCL 1.2 cannot put one over a buffer. So the
 * pixels are copied into the driver's image before each launch, and back if the kernel may have
 * written them. PoCL is known to use the host memory that an image is given, so where it works in
 * place each launch gets an image over the region's own bytes.
 */
#include "backends/opencl/image.h"

#include "backends/opencl/claims.h"
#include "backends/opencl/region.h"
#include "backends/opencl/stream.h"
#include "proto/base/heap.h"

struct image {
    const struct opencl_device *device;
    cl_mem_flags flags;
    cl_image_format format;
    cl_mem_object_type type;
    size_t extent[3], bytes;
    cl_mem memory;    /* in place, that of the latest launch */
    cl_mem buffer;    /* under that, if its type has one */
    const char *over; /* the bytes under it, in place */
};

static bool are_copies(struct backend_device *handle)
{
    const struct opencl_device *device = (struct opencl_device *)handle;
    return !device->works_in_place || !device->is_pocl;
}

static cl_mem_flags flags_of(const Devmux__ImageKind *kind)
{
    if (kind->access == ACCESS_READ_WRITE)
        return CL_MEM_READ_WRITE;
    return kind->access == ACCESS_READ ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY;
}

/* With an array's layers. 0 for no type of image. */
static size_t rank_of(cl_mem_object_type type)
{
    switch (type) {
    case CL_MEM_OBJECT_IMAGE1D:
    case CL_MEM_OBJECT_IMAGE1D_BUFFER:
        return 1;
    case CL_MEM_OBJECT_IMAGE1D_ARRAY:
    case CL_MEM_OBJECT_IMAGE2D:
        return 2;
    case CL_MEM_OBJECT_IMAGE2D_ARRAY:
    case CL_MEM_OBJECT_IMAGE3D:
        return 3;
    default:
        return 0;
    }
}

/* Only OpenCL 1.2's own: an extension's, such as a planar one, may not be rows of pixels. */
static void list_formats(struct backend_device *handle, const Devmux__ImageKind *kind,
                         Devmux__ImageFormats *formats)
{
    cl_context context = ((struct opencl_device *)handle)->context;
    cl_uint count = 0;
    if (rank_of(kind->type))
        cl.GetSupportedImageFormats(context, flags_of(kind), kind->type, 0, NULL, &count);
    AUTO_FREE cl_image_format *all = NEW_ARRAY(cl_image_format, count);
    if (count)
        cl.GetSupportedImageFormats(context, flags_of(kind), kind->type, count, all, NULL);
    for (cl_uint i = 0; i < count; i++) {
        cl_channel_order order = all[i].image_channel_order;
        cl_channel_type type = all[i].image_channel_data_type;
        if (order < CL_R || order > CL_RGBx || type < CL_SNORM_INT8 || type > CL_FLOAT)
            continue;
        APPEND(formats->channel_orders, formats->n_channel_orders) = order;
        APPEND(formats->channel_types, formats->n_channel_types) = type;
    }
}

static bool has_format(struct backend_device *device, const Devmux__CreateImage *wanted)
{
    Devmux__ImageFormats formats = DEVMUX__IMAGE_FORMATS__INIT;
    list_formats(device, wanted->kind, &formats);
    bool found = false;
    for (size_t i = 0; i < formats.n_channel_orders; i++)
        found |= formats.channel_orders[i] == wanted->channel_order &&
                 formats.channel_types[i] == wanted->channel_type;
    free(formats.channel_orders);
    free(formats.channel_types);
    return found;
}

/* The driver keeps it for as long as queued work uses it. */
static void drop_memory(struct image *image)
{
    if (image->memory)
        cl.ReleaseMemObject(image->memory);
    if (image->buffer)
        cl.ReleaseMemObject(image->buffer);
    image->memory = image->buffer = NULL;
    image->over = NULL;
}

/* Over `bytes`, or with NULL in memory of the driver's. */
static bool make_memory(struct image *image, char *bytes, struct status *status)
{
    cl_context context = image->device->context;
    cl_mem_flags flags = image->flags | (bytes ? CL_MEM_USE_HOST_PTR : 0);
    cl_image_desc shape = {image->type, image->extent[0], image->extent[1], image->extent[2],
                           image->extent[rank_of(image->type) - 1]};
    cl_int error = CL_SUCCESS;
    drop_memory(image);
    if (image->type != CL_MEM_OBJECT_IMAGE1D_BUFFER) {
        image->memory = cl.CreateImage(context, flags, &image->format, &shape, bytes, &error);
    } else if ((shape.buffer = image->buffer =
                    cl.CreateBuffer(context, flags, image->bytes, bytes, &error))) {
        image->memory = cl.CreateImage(context, image->flags, &image->format, &shape, NULL, &error);
    }
    image->over = image->memory ? bytes : NULL;
    return opencl_check(error, "clCreateImage", status);
}

static void destroy(struct backend_image *image)
{
    drop_memory((struct image *)image);
    free(image);
}

/* The pixels' size rests on the job's word until here. */
static bool check_pixel(const struct image *image, uint32_t claimed, struct status *status)
{
    size_t size = 0;
    cl.GetImageInfo(image->memory, CL_IMAGE_ELEMENT_SIZE, sizeof size, &size, NULL);
    return size == claimed ||
           invalid(status, "a pixel of the format has %zu bytes, not %u", size, claimed);
}

static bool create(struct backend_device *device, const Devmux__CreateImage *wanted,
                   struct backend_image **out, struct status *status)
{
    size_t rank = rank_of(wanted->kind->type);
    if (!rank || (rank < 2 && wanted->height != 1) || (rank < 3 && wanted->depth != 1))
        return invalid(status, "the image's type is unknown, or lacks one of its axes");
    if (!has_format(device, wanted))
        return refuse(status, CODE_UNIMPLEMENTED, "the device has no such image in that format");
    struct image *image = NEW(struct image);
    *image = (struct image){(struct opencl_device *)device,
                            flags_of(wanted->kind),
                            {wanted->channel_order, wanted->channel_type},
                            wanted->kind->type,
                            {wanted->width, wanted->height, wanted->depth},
                            wanted->width * wanted->height * wanted->depth * wanted->pixel_bytes};
    if (!make_memory(image, NULL, status) || !check_pixel(image, wanted->pixel_bytes, status)) {
        destroy((struct backend_image *)image);
        return false;
    }
    if (!are_copies(device))
        drop_memory(image); /* it was made only to be checked */
    *out = (struct backend_image *)image;
    return true;
}

const struct backend_images opencl_images = {are_copies, list_formats, create, destroy};

/* An image over a buffer goes by that, since PoCL 3.1 crashes in copying from such an image. */
static cl_int queue_copy(struct stream *s, const struct image *image, cl_mem pixels, size_t offset,
                         bool to_image, cl_event *event)
{
    static const size_t origin[3];
    if (image->buffer && to_image)
        return cl.EnqueueCopyBuffer(s->queue, pixels, image->buffer, offset, 0, image->bytes,
                                    WAITS_AND(s, event));
    if (image->buffer)
        return cl.EnqueueCopyBuffer(s->queue, image->buffer, pixels, 0, offset, image->bytes,
                                    WAITS_AND(s, event));
    if (to_image)
        return cl.EnqueueCopyBufferToImage(s->queue, pixels, image->memory, offset, origin,
                                           image->extent, WAITS_AND(s, event));
    return cl.EnqueueCopyImageToBuffer(s->queue, image->memory, pixels, origin, image->extent,
                                       offset, WAITS_AND(s, event));
}

/*
 * Even a kernel that only reads has the driver's image overwritten, so the claim is one that no
 * other queue's may run beside.
 */
static bool copy_pixels(struct stream *stream, const struct backend_argument *argument,
                        bool to_image, struct status *status)
{
    const struct image *image = (struct image *)argument->image;
    struct opencl_claim claim = {argument->region, argument->offset,
                                 argument->offset + argument->size, .writes = true,
                                 .has_gaps = true};
    cl_mem pixels = NULL;
    if (!opencl_claim((struct backend_stream *)stream, &claim, &pixels, status))
        return false;
    /* PoCL 3.1 crashes on a sub-buffer here, and does not mind the region's own buffer. */
    size_t offset = 0;
    if (stream->device->is_pocl) {
        pixels = ((struct opencl_region *)argument->region)->memory;
        offset = argument->offset;
    }
    cl_event event = NULL;
    cl_int error = queue_copy(stream, image, pixels, offset, to_image, &event);
    return stream_queued(stream, error, &event, "copying an image's pixels", status);
}

bool opencl_image_bind(struct backend_stream *handle, cl_kernel kernel, cl_uint index,
                       const struct backend_argument *argument, struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    struct image *image = (struct image *)argument->image;
    bool ok = true;
    if (are_copies((struct backend_device *)stream->device)) {
        ok = copy_pixels(stream, argument, true, status);
    } else {
        char *bytes = opencl_region_bytes(argument->region) + argument->offset;
        ok = image->over == bytes || make_memory(image, bytes, status);
    }
    return ok && opencl_check(cl.SetKernelArg(kernel, index, sizeof(cl_mem), &image->memory),
                              "clSetKernelArg", status);
}

bool opencl_images_write_back(struct backend_stream *handle, const struct backend_launch *launch,
                              struct status *status)
{
    struct stream *stream = (struct stream *)handle;
    for (size_t i = 0;
         are_copies((struct backend_device *)stream->device) && i < launch->argument_count; i++) {
        const struct backend_argument *argument = &launch->arguments[i];
        if (argument->kind == ARGUMENT_IMAGE && !argument->is_read_only &&
            !copy_pixels(stream, argument, false, status))
            return false;
    }
    return true;
}

bool opencl_sampler_bind(struct backend_stream *stream, cl_kernel kernel, cl_uint index,
                         const struct backend_argument *argument, struct status *status)
{
    struct opencl_device *device = ((struct stream *)stream)->device;
    uint32_t settings = (uint32_t)argument->size;
    cl_sampler *sampler = &device->samplers[settings];
    cl_int error = CL_SUCCESS;
    if (!*sampler)
        *sampler = cl.CreateSampler(
            device->context, settings & SAMPLER_NORMALIZED,
            CL_ADDRESS_NONE + settings / SAMPLER_ADDRESSING,
            settings & SAMPLER_LINEAR ? CL_FILTER_LINEAR : CL_FILTER_NEAREST, &error);
    return opencl_check(error, "clCreateSampler", status) &&
           opencl_check(cl.SetKernelArg(kernel, index, sizeof(cl_sampler), sampler),
                        "clSetKernelArg", status);
}
