/* Copies, fills and migrations, in which the program's memory has no part. Any thread. */
#include <string.h>
#include <sys/param.h>

#include "client/opencl/enqueue.h"
#include "client/opencl/image.h"
#include "client/opencl/pixel.h"

static struct box within_root(struct box box, cl_mem memory)
{
    box.offset += memory->origin;
    return box;
}

/* The executor refuses boxes whose extents meet, even if their rows interleave. */
static bool run_copy(const struct command *command, cl_command_queue queue, struct status *status)
{
    const struct box *to = &command->near;
    const struct box *from = &command->far;
    struct place target = memory_span(command->uses[0].memory, queue->member, to->offset);
    struct place source = memory_span(command->uses[1].memory, queue->member, from->offset);
    struct copy_request space;
    copy_request(&space, target, source, to->width);
    if (target.wire_handle != source.wire_handle ||
        target.offset >= source.offset + box_span(from) ||
        source.offset >= target.offset + box_span(to)) {
        space.copy.rows = to->rows;
        space.copy.slices = to->slices;
        space.to.row_pitch = to->row_pitch;
        space.to.slice_pitch = to->slice_pitch;
        space.from.row_pitch = from->row_pitch;
        space.from.slice_pitch = from->slice_pitch;
        return internal_submit(queue->stream, &space.request, status);
    }
    for (size_t row = 0; row < to->rows * to->slices; row++) {
        space.to.offset = target.offset + box_row(to, row) - to->offset;
        space.from.offset = source.offset + box_row(from, row) - from->offset;
        if (!internal_submit(queue->stream, &space.request, status))
            return false;
    }
    return true;
}

static cl_int check_side(cl_command_queue queue, cl_command_type type, cl_mem memory,
                         cl_command_type image_only_here)
{
    return type == CL_COMMAND_COPY_IMAGE || type == image_only_here
               ? image_check(queue, memory)
               : memory_check_buffer(queue, memory);
}

static cl_int enqueue_copy(cl_command_queue queue, cl_command_type type, cl_mem target,
                           struct box to, cl_mem source, struct box from, struct ordering ordering)
{
    cl_int error = check_side(queue, type, source, CL_COMMAND_COPY_IMAGE_TO_BUFFER);
    if (error || (error = check_side(queue, type, target, CL_COMMAND_COPY_BUFFER_TO_IMAGE)))
        return error;
    if (type == CL_COMMAND_COPY_IMAGE &&
        memcmp(&target->image->format, &source->image->format, sizeof(cl_image_format)) != 0)
        return CL_IMAGE_FORMAT_MISMATCH;
    if (!box_fits(&to, target->size) || !box_fits(&from, source->size) ||
        (target == source && to.row_pitch != from.row_pitch && to.slice_pitch != from.slice_pitch))
        return CL_INVALID_VALUE;
    struct box written = within_root(to, target);
    struct box read = within_root(from, source);
    if (target->root == source->root && boxes_overlap(&written, &read))
        return CL_MEM_COPY_OVERLAP;
    boxes_join_rows(&to, &from);
    struct use uses[] = {{target, true}, {source, false}};
    struct command command = {type, run_copy, uses, LENGTH(uses), .near = to, .far = from};
    ENTER(queue->entity.context);
    return command_enqueue(queue, &command, ordering);
}

cl_int icd_EnqueueCopyBuffer(cl_command_queue queue, cl_mem source, cl_mem target,
                             size_t source_offset, size_t target_offset, size_t size,
                             cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return enqueue_copy(queue, CL_COMMAND_COPY_BUFFER, target, box_of_run(target_offset, size),
                        source, box_of_run(source_offset, size),
                        (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueCopyBufferRect(cl_command_queue queue, cl_mem source, cl_mem target,
                                 const size_t *source_origin, const size_t *target_origin,
                                 const size_t *region, size_t source_row_pitch,
                                 size_t source_slice_pitch, size_t target_row_pitch,
                                 size_t target_slice_pitch, cl_uint wait_count,
                                 const cl_event *waits, cl_event *event)
{
    return enqueue_copy(queue, CL_COMMAND_COPY_BUFFER_RECT, target,
                        box_read(target_origin, region, target_row_pitch, target_slice_pitch),
                        source,
                        box_read(source_origin, region, source_row_pitch, source_slice_pitch),
                        (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueCopyImage(cl_command_queue queue, cl_mem source, cl_mem target,
                            const size_t *source_origin, const size_t *target_origin,
                            const size_t *region, cl_uint wait_count, const cl_event *waits,
                            cl_event *event)
{
    return enqueue_copy(
        queue, CL_COMMAND_COPY_IMAGE, target, image_box(target, target_origin, region), source,
        image_box(source, source_origin, region), (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueCopyImageToBuffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
                                    const size_t *origin, const size_t *region, size_t offset,
                                    cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    struct box from = image_box(image, origin, region);
    return enqueue_copy(queue, CL_COMMAND_COPY_IMAGE_TO_BUFFER, buffer, box_packed(&from, offset),
                        image, from, (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueCopyBufferToImage(cl_command_queue queue, cl_mem buffer, cl_mem image,
                                    size_t offset, const size_t *origin, const size_t *region,
                                    cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    struct box to = image_box(image, origin, region);
    return enqueue_copy(queue, CL_COMMAND_COPY_BUFFER_TO_IMAGE, image, to, buffer,
                        box_packed(&to, offset), (struct ordering){wait_count, waits, event});
}

/* Copies the box's first row over the rest. Each copy doubles the rows, and then the slices. */
static bool spread_row(cl_mem memory, const struct box *box, cl_command_queue queue,
                       struct status *status)
{
    struct use uses[] = {{memory, true}, {memory, false}};
    struct command copy = {.uses = uses, .far = *box};
    for (size_t done = 1; done < box->rows * box->slices; done += copy.far.rows * copy.far.slices) {
        size_t slices_done = done / box->rows;
        copy.far.rows = slices_done ? box->rows : MIN(done, box->rows - done);
        copy.far.slices = slices_done ? MIN(slices_done, box->slices - slices_done) : 1;
        copy.near = copy.far;
        copy.near.offset = box_row(box, done);
        if (!run_copy(&copy, queue, status))
            return false;
    }
    return true;
}

static bool run_fill(const struct command *command, cl_command_queue queue, struct status *status)
{
    struct place place = memory_span(command->uses->memory, queue->member, command->near.offset);
    Devmux__Fill fill = DEVMUX__FILL__INIT;
    fill.tensor = place.wire_handle;
    fill.offset = place.offset;
    fill.size = command->near.width;
    fill.pattern = (ProtobufCBinaryData){command->data_size, (uint8_t *)command->data};
    Devmux__Request request = REQUEST(FILL, fill, &fill);
    return internal_submit(queue->stream, &request, status) &&
           spread_row(command->uses->memory, &command->near, queue, status);
}

static cl_int enqueue_fill(cl_command_queue queue, cl_mem memory, struct box box,
                           const void *pattern, size_t pattern_size, struct ordering ordering)
{
    struct command command = {
        .type = memory->image ? CL_COMMAND_FILL_IMAGE : CL_COMMAND_FILL_BUFFER,
        .run = run_fill,
        .uses = &(struct use){memory, true},
        .use_count = 1,
        .data = pattern,
        .data_size = pattern_size,
        .near = box_is_run(&box) ? box_of_run(box.offset, box_span(&box)) : box};
    ENTER(queue->entity.context);
    return command_enqueue(queue, &command, ordering);
}

cl_int icd_EnqueueFillBuffer(cl_command_queue queue, cl_mem memory, const void *pattern,
                             size_t pattern_size, size_t offset, size_t size, cl_uint wait_count,
                             const cl_event *waits, cl_event *event)
{
    cl_int error = memory_check_buffer(queue, memory);
    if (error)
        return error;
    if (!pattern || __builtin_popcountll(pattern_size) != 1 || pattern_size > MAX_PATTERN ||
        offset % pattern_size || size % pattern_size || offset > memory->size ||
        size > memory->size - offset)
        return CL_INVALID_VALUE;
    return enqueue_fill(queue, memory, box_of_run(offset, size), pattern, pattern_size,
                        (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueFillImage(cl_command_queue queue, cl_mem memory, const void *color,
                            const size_t *origin, const size_t *region, cl_uint wait_count,
                            const cl_event *waits, cl_event *event)
{
    cl_int error = image_check(queue, memory);
    if (error)
        return error;
    struct box box = image_box(memory, origin, region);
    if (!color || !box.width)
        return CL_INVALID_VALUE;
    uint8_t pixel[MAX_PIXEL_SIZE];
    pixel_encode(memory->image->format, color, pixel);
    return enqueue_fill(queue, memory, box, pixel, memory->image->pixel_size,
                        (struct ordering){wait_count, waits, event});
}

/* So that the command ends only when the bytes have arrived. */
static bool run_migration(const struct command *command, cl_command_queue queue,
                          struct status *status)
{
    for (const struct use *use = command->uses; use < command->uses + command->use_count; use++)
        if (!internal_follow_writes(queue->stream, memory_span(use->memory, queue->member, 0),
                                    use->memory->size, status))
            return false;
    return true;
}

/* The host has a buffer's bytes only while it is mapped, so a migration to there moves nothing. */
cl_int icd_EnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count, const cl_mem *buffers,
                                    cl_mem_migration_flags flags, cl_uint wait_count,
                                    const cl_event *waits, cl_event *event)
{
    if (!is_valid(queue, ENTITY_QUEUE))
        return CL_INVALID_COMMAND_QUEUE;
    if (!count || !buffers ||
        (flags & ~(cl_mem_migration_flags)(CL_MIGRATE_MEM_OBJECT_HOST |
                                           CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)))
        return CL_INVALID_VALUE;
    AUTO_FREE struct use *uses = calloc(count, sizeof *uses);
    if (!uses)
        return CL_OUT_OF_HOST_MEMORY;
    for (cl_uint i = 0; i < count; i++) {
        cl_int error = memory_check(queue, buffers[i]);
        if (error)
            return error;
        uses[i].memory = buffers[i];
    }
    struct command command = {CL_COMMAND_MIGRATE_MEM_OBJECTS, run_migration, uses,
                              flags ? 0 : count};
    ENTER(queue->entity.context);
    return command_enqueue(queue, &command, (struct ordering){wait_count, waits, event});
}
