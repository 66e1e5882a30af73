/* Making and describing images. Any thread. */
#include "client/opencl/image.h"

#include "client/opencl/pixel.h"
#include "client/opencl/query.h"
#include "proto/wire/arguments.h"

#define TYPE(name) [(name)-CL_MEM_OBJECT_IMAGE2D]
static const struct image_type {
    const char *name;
    bool is_array;
    cl_device_info limits[3]; /* of the axes that it has */
} types[] = {
    TYPE(CL_MEM_OBJECT_IMAGE1D) = {"image1d_t", false, {CL_DEVICE_IMAGE2D_MAX_WIDTH}},
    TYPE(CL_MEM_OBJECT_IMAGE1D_BUFFER) = {"image1d_buffer_t",
                                          false,
                                          {CL_DEVICE_IMAGE_MAX_BUFFER_SIZE}},
    TYPE(CL_MEM_OBJECT_IMAGE1D_ARRAY) =
        {"image1d_array_t", true, {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE}},
    TYPE(CL_MEM_OBJECT_IMAGE2D) = {"image2d_t",
                                   false,
                                   {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT}},
    TYPE(CL_MEM_OBJECT_IMAGE2D_ARRAY) = {"image2d_array_t",
                                         true,
                                         {CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT,
                                          CL_DEVICE_IMAGE_MAX_ARRAY_SIZE}},
    TYPE(CL_MEM_OBJECT_IMAGE3D) = {"image3d_t",
                                   false,
                                   {CL_DEVICE_IMAGE3D_MAX_WIDTH, CL_DEVICE_IMAGE3D_MAX_HEIGHT,
                                    CL_DEVICE_IMAGE3D_MAX_DEPTH}},
};

/* NULL for no type of image. */
static const struct image_type *type_of(cl_mem_object_type type)
{
    size_t index = type - CL_MEM_OBJECT_IMAGE2D;
    return index < LENGTH(types) ? &types[index] : NULL;
}

/* With an array's layers. */
static size_t rank_of(const struct image *image)
{
    const struct image_type *type = type_of(image->type);
    return 1U + (type->limits[1] != 0) + (type->limits[2] != 0);
}

static bool has_slices(const struct image *image)
{
    return rank_of(image) == 3 || type_of(image->type)->is_array;
}

cl_int image_check(cl_command_queue queue, cl_mem memory)
{
    cl_int error = memory_check(queue, memory);
    if (error)
        return error;
    if (!memory->image)
        return CL_INVALID_MEM_OBJECT;
    return device_has_images(queue->entity.context->devices[queue->member]) ? CL_SUCCESS
                                                                            : CL_INVALID_OPERATION;
}

static struct box whole_box(const struct image *image)
{
    return box_packed(
        &(struct box){image->extent[0] * image->pixel_size, image->extent[1], image->extent[2]}, 0);
}

struct box image_box(cl_mem memory, const size_t *origin, const size_t *region)
{
    if (!is_valid(memory, ENTITY_MEMORY) || !memory->image || !origin || !region)
        return (struct box){0};
    const struct image *image = memory->image;
    for (size_t axis = 0; axis < 3; axis++)
        if (origin[axis] > image->extent[axis] || region[axis] > image->extent[axis] - origin[axis])
            return (struct box){0};
    struct box whole = whole_box(image);
    return box_read((size_t[]){origin[0] * image->pixel_size, origin[1], origin[2]},
                    (size_t[]){region[0] * image->pixel_size, region[1], region[2]},
                    whole.row_pitch, whole.slice_pitch);
}

/* The layers of a 1D array are the box's rows, though OpenCL calls them slices. */
static struct box with_pitches(const struct image *image, struct box box, size_t row_pitch,
                               size_t slice_pitch)
{
    size_t slice = 0;
    size_t all = 0;
    box.offset = 0;
    box.row_pitch = row_pitch ? row_pitch : box.width;
    if (box.row_pitch < box.width)
        return (struct box){0};
    if (image->type == CL_MEM_OBJECT_IMAGE1D_ARRAY && slice_pitch) {
        if (slice_pitch < box.row_pitch)
            return (struct box){0};
        box.row_pitch = slice_pitch;
    }
    if (__builtin_mul_overflow(box.row_pitch, box.rows, &slice))
        return (struct box){0};
    box.slice_pitch = slice_pitch && rank_of(image) == 3 ? slice_pitch : slice;
    return box.slice_pitch < slice || __builtin_mul_overflow(box.slice_pitch, box.slices, &all)
               ? (struct box){0}
               : box;
}

struct box image_host_box(cl_mem memory, const struct box *box, size_t row_pitch,
                          size_t slice_pitch)
{
    return box->width ? with_pitches(memory->image, *box, row_pitch, slice_pitch) : *box;
}

size_t image_slice_pitch(const struct image *image)
{
    if (rank_of(image) == 3)
        return image->slice_pitch;
    return has_slices(image) ? image->row_pitch : 0;
}

bool image_fits_type(const struct image *image, const char *type_name)
{
    for (size_t i = 0; i < LENGTH(types); i++)
        if (strcmp(types[i].name, type_name) == 0)
            return &types[i] == type_of(image->type);
    return true;
}

static Devmux__ImageKind kind_of(cl_mem_object_type type, cl_mem_flags flags)
{
    Devmux__ImageKind kind = DEVMUX__IMAGE_KIND__INIT;
    kind.type = type;
    kind.access = (flags & CL_MEM_WRITE_ONLY ? 0 : ACCESS_READ) |
                  (flags & CL_MEM_READ_ONLY ? 0 : ACCESS_WRITE);
    return kind;
}

uint64_t image_handle_on(cl_mem memory, int member, struct status *status)
{
    struct image *image = memory->image;
    if (image->wire_handles[member])
        return image->wire_handles[member];
    struct attachment *attachment = memory->entity.context->attachment;
    Devmux__ImageKind kind = kind_of(image->type, memory->flags);
    Devmux__CreateImage create = DEVMUX__CREATE_IMAGE__INIT;
    create.handle = internal_new_wire_handle(attachment);
    create.kind = &kind;
    create.channel_order = image->format.image_channel_order;
    create.channel_type = image->format.image_channel_data_type;
    create.pixel_bytes = (uint32_t)image->pixel_size;
    create.width = image->extent[0];
    create.height = image->extent[1];
    create.depth = image->extent[2];
    Devmux__Request request =
        REQUEST(CREATE_IMAGE, create_image, &create, .device = (uint32_t)member);
    if (internal_ask_executor(attachment, &request, -1, DEVMUX__REPLY__BODY__NOT_SET, NULL, status))
        image->wire_handles[member] = create.handle;
    return image->wire_handles[member];
}

/* The first device that has images as large, or -1. */
static int first_home(cl_context context, const struct image *image)
{
    for (cl_uint i = 0; i < context->device_count; i++) {
        bool fits = device_has_images(context->devices[i]);
        for (size_t axis = 0; axis < rank_of(image); axis++)
            fits &= image->extent[axis] &&
                    image->extent[axis] <=
                        device_number(context->devices[i], type_of(image->type)->limits[axis]);
        if (fits)
            return (int)i;
    }
    return -1;
}

/* Leaves the pitches of the program's pixels in `image`. */
static cl_int read_description(cl_context context, const cl_image_format *format,
                               const cl_image_desc *shape, bool has_host, struct image *image)
{
    if (!format || !pixel_size(*format))
        return CL_INVALID_IMAGE_FORMAT_DESCRIPTOR;
    if (!shape || !type_of(shape->image_type) || shape->num_mip_levels || shape->num_samples ||
        (shape->image_type == CL_MEM_OBJECT_IMAGE1D_BUFFER) != (shape->buffer != NULL) ||
        (!has_host && (shape->image_row_pitch || shape->image_slice_pitch)))
        return CL_INVALID_IMAGE_DESCRIPTOR;
    *image = (struct image){shape->image_type,
                            *format,
                            pixel_size(*format),
                            {shape->image_width, shape->image_height, shape->image_depth}};
    if (type_of(image->type)->is_array)
        image->extent[rank_of(image) - 1] = shape->image_array_size;
    for (size_t axis = rank_of(image); axis < 3; axis++)
        image->extent[axis] = 1;
    if (first_home(context, image) < 0)
        return CL_INVALID_IMAGE_SIZE;
    struct box given =
        with_pitches(image, whole_box(image), shape->image_row_pitch, shape->image_slice_pitch);
    image->row_pitch = given.row_pitch;
    image->slice_pitch = given.slice_pitch;
    return given.width && given.row_pitch % image->pixel_size == 0 ? CL_SUCCESS
                                                                   : CL_INVALID_IMAGE_DESCRIPTOR;
}

static cl_mem pixels_over(cl_context context, cl_mem buffer, cl_mem_flags flags,
                          const struct image *image, const void *host, cl_int *error)
{
    size_t size = whole_box(image).width;
    if (!is_valid(buffer, ENTITY_MEMORY) || buffer->entity.context != context || buffer->image ||
        size > buffer->size)
        return created(NULL, CL_INVALID_IMAGE_DESCRIPTOR, error);
    if (host && !(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)))
        return created(NULL, CL_INVALID_HOST_PTR, error);
    return memory_make_part(buffer, flags, (cl_buffer_region){0, size}, error);
}

/* Unless maps will point into `host`, it forgets the pitches. */
static cl_mem own_pixels(cl_context context, cl_mem_flags flags, struct image *image, char *host,
                         cl_int *error)
{
    struct box whole = whole_box(image);
    struct box given = {whole.width, whole.rows,       whole.slices,
                        0,           image->row_pitch, image->slice_pitch};
    AUTO_FREE char *packed = NULL;
    if (!box_is_run(&given) && !(packed = malloc(box_span(&whole))))
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error);
    for (size_t row = 0; packed && row < whole.rows * whole.slices; row++)
        memcpy(packed + box_row(&whole, row), host + box_row(&given, row), whole.width);
    cl_mem memory =
        icd_CreateBuffer(context, flags, box_span(&whole), packed ? packed : host, error);
    if (!memory)
        return created(NULL,
                       *error == CL_INVALID_BUFFER_SIZE ? CL_MEM_OBJECT_ALLOCATION_FAILURE : *error,
                       error);
    if (flags & CL_MEM_USE_HOST_PTR) {
        memory->host = host;
    } else {
        image->row_pitch = whole.row_pitch;
        image->slice_pitch = whole.slice_pitch;
    }
    return memory;
}

/* After a failure the buffer has been released. */
static cl_int turn_into_image(cl_mem memory, const struct image *image)
{
    cl_context context = memory->entity.context;
    struct status status;
    cl_int error = CL_OUT_OF_HOST_MEMORY;
    ENTER(context);
    if ((memory->image = calloc(1, sizeof *image + context->device_count * sizeof(uint64_t)))) {
        *memory->image = *image;
        if (image_handle_on(memory, first_home(context, image), &status))
            return CL_SUCCESS;
        error = status.code == CODE_UNIMPLEMENTED ? CL_IMAGE_FORMAT_NOT_SUPPORTED
                                                  : memory_report(context, &status);
    }
    entity_drop(memory);
    return error;
}

cl_mem icd_CreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                       const cl_image_desc *shape, void *host, cl_int *error_out)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return created(NULL, CL_INVALID_CONTEXT, error_out);
    if (context_find_images(context) < 0)
        return created(NULL, CL_INVALID_OPERATION, error_out);
    if (!memory_flags_agree(flags))
        return created(NULL, CL_INVALID_VALUE, error_out);
    struct image image;
    cl_int error = read_description(context, format, shape, host, &image);
    if (error)
        return created(NULL, error, error_out);
    cl_mem memory = shape->buffer ? pixels_over(context, shape->buffer, flags, &image, host, &error)
                                  : own_pixels(context, flags, &image, host, &error);
    return created(memory, memory ? turn_into_image(memory, &image) : error, error_out);
}

/* OpenCL 1.1 had no descriptor, and so has another error for one that is wrong. */
static cl_mem create_as_before(cl_context context, cl_mem_flags flags,
                               const cl_image_format *format, cl_image_desc shape, void *host,
                               cl_int *error_out)
{
    cl_int error = CL_SUCCESS;
    cl_mem memory = icd_CreateImage(context, flags, format, &shape, host, &error);
    return created(memory, error == CL_INVALID_IMAGE_DESCRIPTOR ? CL_INVALID_IMAGE_SIZE : error,
                   error_out);
}

cl_mem icd_CreateImage2D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                         size_t width, size_t height, size_t row_pitch, void *host, cl_int *error)
{
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, width, height, .image_row_pitch = row_pitch};
    return create_as_before(context, flags, format, shape, host, error);
}

cl_mem icd_CreateImage3D(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                         size_t width, size_t height, size_t depth, size_t row_pitch,
                         size_t slice_pitch, void *host, cl_int *error)
{
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE3D, width, height, depth, 0, row_pitch, slice_pitch};
    return create_as_before(context, flags, format, shape, host, error);
}

cl_int icd_GetImageInfo(cl_mem memory, cl_image_info what, size_t room, void *value, size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(memory, ENTITY_MEMORY) || !memory->image)
        return CL_INVALID_MEM_OBJECT;
    const struct image *image = memory->image;
    bool is_array = type_of(image->type)->is_array;
    size_t axes = rank_of(image) - is_array;
    switch (what) {
    case CL_IMAGE_FORMAT:
        return give_bytes(query, &image->format, sizeof image->format);
    case CL_IMAGE_ELEMENT_SIZE:
        return GIVE(query, size_t, image->pixel_size);
    case CL_IMAGE_ROW_PITCH:
        return GIVE(query, size_t, image->row_pitch);
    case CL_IMAGE_SLICE_PITCH:
        return GIVE(query, size_t, image_slice_pitch(image));
    case CL_IMAGE_WIDTH:
        return GIVE(query, size_t, image->extent[0]);
    case CL_IMAGE_HEIGHT:
        return GIVE(query, size_t, axes > 1 ? image->extent[1] : 0);
    case CL_IMAGE_DEPTH:
        return GIVE(query, size_t, axes > 2 ? image->extent[2] : 0);
    case CL_IMAGE_ARRAY_SIZE:
        return GIVE(query, size_t, is_array ? image->extent[axes] : 0);
    case CL_IMAGE_BUFFER:
        return GIVE(query, cl_mem, memory->parent);
    case CL_IMAGE_NUM_MIP_LEVELS:
    case CL_IMAGE_NUM_SAMPLES:
        return GIVE(query, cl_uint, 0);
    default:
        return CL_INVALID_VALUE;
    }
}

cl_int icd_GetSupportedImageFormats(cl_context context, cl_mem_flags flags, cl_mem_object_type type,
                                    cl_uint room, cl_image_format *formats, cl_uint *count)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return CL_INVALID_CONTEXT;
    if (!memory_flags_agree(flags) || !type_of(type) || (formats && !room))
        return CL_INVALID_VALUE;
    int member = context_find_images(context);
    Devmux__ImageKind kind = kind_of(type, flags);
    Devmux__Request request =
        REQUEST(LIST_IMAGE_FORMATS, list_image_formats, &kind, .device = (uint32_t)member);
    struct status status;
    ANSWER(answer);
    ENTER(context);
    if (member >= 0 && !internal_ask_executor(context->attachment, &request, -1,
                                              DEVMUX__REPLY__BODY_IMAGE_FORMATS, &answer, &status))
        return context_report(context, &status, CL_OUT_OF_RESOURCES);
    const Devmux__ImageFormats *all = answer.reply ? answer.reply->image_formats : NULL;
    cl_uint found = 0;
    for (size_t i = 0; all && i < all->n_channel_orders && i < all->n_channel_types; i++) {
        cl_image_format format = {all->channel_orders[i], all->channel_types[i]};
        if (pixel_size(format) && found++ < room && formats)
            formats[found - 1] = format;
    }
    if (count)
        *count = found;
    return CL_SUCCESS;
}
