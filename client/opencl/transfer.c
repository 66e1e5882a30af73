/* Reads and writes of buffers and images. Any thread. */
#include "client/opencl/transfer.h"

#include "client/opencl/enqueue.h"
#include "client/opencl/image.h"

static bool run(const struct command *command, cl_command_queue queue, struct status *status)
{
    const struct box *near = &command->near;
    const struct box *far = &command->far;
    for (size_t row = 0; row < near->rows * near->slices; row += near->rows) {
        struct transfer slice = {
            .queue = queue->stream,
            .is_read = command->is_read,
            .tensor = memory_span(command->uses->memory, queue->member, box_row(near, row)),
            .host = command->host + box_row(far, row),
            .size = near->width,
            .rows = near->rows,
            .tensor_pitch = near->row_pitch,
            .host_pitch = far->row_pitch,
        };
        if (!internal_transfer(&slice, status))
            return false;
    }
    return true;
}

struct command transfer_command(cl_command_type type, const struct use *use, struct box near,
                                void *host, struct box far)
{
    boxes_join_rows(&near, &far);
    return (struct command){.type = type,
                            .run = run,
                            .uses = use,
                            .use_count = 1,
                            .host = host,
                            .is_read = !use->writes,
                            .near = near,
                            .far = far};
}

/* A box with no width stands for parameters that make none. */
static cl_int enqueue(cl_command_queue queue, cl_command_type type, cl_mem memory, struct box near,
                      const void *host, struct box far, struct ordering ordering)
{
    struct use use = {memory, type == CL_COMMAND_WRITE_BUFFER ||
                                  type == CL_COMMAND_WRITE_BUFFER_RECT ||
                                  type == CL_COMMAND_WRITE_IMAGE};
    cl_int error = type == CL_COMMAND_READ_IMAGE || type == CL_COMMAND_WRITE_IMAGE
                       ? image_check(queue, memory)
                       : memory_check_buffer(queue, memory);
    if (error)
        return error;
    if (!host || !box_fits(&near, memory->size) || !far.width)
        return CL_INVALID_VALUE;
    if (!memory_allows_host(memory, use.writes))
        return CL_INVALID_OPERATION;
    struct command command = transfer_command(type, &use, near, (void *)host, far);
    ENTER(queue->entity.context);
    return command_enqueue(queue, &command, ordering);
}

cl_int icd_EnqueueReadBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                             size_t size, void *host, cl_uint wait_count, const cl_event *waits,
                             cl_event *event)
{
    return enqueue(queue, CL_COMMAND_READ_BUFFER, memory, box_of_run(offset, size), host,
                   box_of_run(0, size), (struct ordering){wait_count, waits, event, blocks});
}

cl_int icd_EnqueueWriteBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks, size_t offset,
                              size_t size, const void *host, cl_uint wait_count,
                              const cl_event *waits, cl_event *event)
{
    return enqueue(queue, CL_COMMAND_WRITE_BUFFER, memory, box_of_run(offset, size), host,
                   box_of_run(0, size), (struct ordering){wait_count, waits, event, blocks});
}

cl_int icd_EnqueueReadBufferRect(cl_command_queue queue, cl_mem memory, cl_bool blocks,
                                 const size_t *origin, const size_t *host_origin,
                                 const size_t *region, size_t row_pitch, size_t slice_pitch,
                                 size_t host_row_pitch, size_t host_slice_pitch, void *host,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return enqueue(queue, CL_COMMAND_READ_BUFFER_RECT, memory,
                   box_read(origin, region, row_pitch, slice_pitch), host,
                   box_read(host_origin, region, host_row_pitch, host_slice_pitch),
                   (struct ordering){wait_count, waits, event, blocks});
}

cl_int icd_EnqueueWriteBufferRect(cl_command_queue queue, cl_mem memory, cl_bool blocks,
                                  const size_t *origin, const size_t *host_origin,
                                  const size_t *region, size_t row_pitch, size_t slice_pitch,
                                  size_t host_row_pitch, size_t host_slice_pitch, const void *host,
                                  cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return enqueue(queue, CL_COMMAND_WRITE_BUFFER_RECT, memory,
                   box_read(origin, region, row_pitch, slice_pitch), host,
                   box_read(host_origin, region, host_row_pitch, host_slice_pitch),
                   (struct ordering){wait_count, waits, event, blocks});
}

cl_int icd_EnqueueReadImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                            const size_t *origin, const size_t *region, size_t row_pitch,
                            size_t slice_pitch, void *host, cl_uint wait_count,
                            const cl_event *waits, cl_event *event)
{
    struct box near = image_box(image, origin, region);
    return enqueue(queue, CL_COMMAND_READ_IMAGE, image, near, host,
                   image_host_box(image, &near, row_pitch, slice_pitch),
                   (struct ordering){wait_count, waits, event, blocks});
}

cl_int icd_EnqueueWriteImage(cl_command_queue queue, cl_mem image, cl_bool blocks,
                             const size_t *origin, const size_t *region, size_t row_pitch,
                             size_t slice_pitch, const void *host, cl_uint wait_count,
                             const cl_event *waits, cl_event *event)
{
    struct box near = image_box(image, origin, region);
    return enqueue(queue, CL_COMMAND_WRITE_IMAGE, image, near, host,
                   image_host_box(image, &near, row_pitch, slice_pitch),
                   (struct ordering){wait_count, waits, event, blocks});
}
