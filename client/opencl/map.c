/* Mapping. A map reads the bytes into host memory, and its unmap writes them back. Any thread. */
#include <sys/mman.h>
#include <utlist.h>

#include "client/opencl/enqueue.h"
#include "client/opencl/image.h"
#include "client/opencl/transfer.h"

enum {
    WRITING = CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION
};

/* Pinned memory is only faster, so a job that is refused it goes on without. */
static void pin(cl_mem root)
{
    cl_context context = root->entity.context;
    devmux_buffer *pinned = NULL;
    void *data = NULL;
    UNLOCKED(context, devmux_buffer_create(context->members->handle, root->size, &pinned, &data));
    if (root->host) { /* another thread was quicker */
        UNLOCKED(context, devmux_buffer_destroy(pinned));
        return;
    }
    root->pinned = pinned;
    root->host = data;
}

/* For the whole buffer, so that overlapping maps agree. Only pages in use cost memory. */
static bool provide_host_memory(cl_mem root)
{
    if (!root->host && (root->flags & CL_MEM_ALLOC_HOST_PTR))
        pin(root);
    if (root->host)
        return true;
    void *pages = mmap(NULL, root->size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages != MAP_FAILED && (root->host = pages);
}

/* Copies the mapped bytes if `copies`: to the device if the use writes. */
static cl_int enqueue(cl_command_queue queue, cl_command_type type, struct use use,
                      struct mapping *mapping, bool copies, struct ordering ordering)
{
    struct command command = {type, NULL, &use, 1};
    if (copies)
        command = transfer_command(type, &use, mapping->near, mapping->pointer, mapping->far);
    command.mapping = copies ? mapping : NULL;
    return command_enqueue(queue, &command, ordering);
}

/* `far` is where the `near` box lies among the object's bytes in host memory. */
static void *map(cl_command_queue queue, cl_mem memory, cl_map_flags flags, struct box near,
                 struct box far, struct ordering ordering, cl_int *error_out)
{
    bool discards = flags & CL_MAP_WRITE_INVALIDATE_REGION;
    if (!box_fits(&near, memory->size) || (flags & ~(cl_map_flags)(CL_MAP_READ | WRITING)) ||
        (discards && flags != CL_MAP_WRITE_INVALIDATE_REGION))
        return created(NULL, CL_INVALID_VALUE, error_out);
    if (((flags & CL_MAP_READ) && !memory_allows_host(memory, false)) ||
        ((flags & WRITING) && !memory_allows_host(memory, true)))
        return created(NULL, CL_INVALID_OPERATION, error_out);

    ENTER(queue->entity.context);
    if (!provide_host_memory(memory->root))
        return created(NULL, CL_MAP_FAILURE, error_out);
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error_out);
    char *pointer = memory->root->host + memory->origin + far.offset;
    far.offset = 0;
    *mapping = (struct mapping){NULL, pointer, near, far, flags != CL_MAP_READ, .references = 1};
    cl_int error = enqueue(queue, memory->image ? CL_COMMAND_MAP_IMAGE : CL_COMMAND_MAP_BUFFER,
                           (struct use){memory, false}, mapping, !discards, ordering);
    if (error) {
        mapping_release(mapping);
        return created(NULL, error, error_out);
    }
    LL_PREPEND(memory->mappings, mapping);
    return created(mapping->pointer, CL_SUCCESS, error_out);
}

void *icd_EnqueueMapBuffer(cl_command_queue queue, cl_mem memory, cl_bool blocks,
                           cl_map_flags flags, size_t offset, size_t size, cl_uint wait_count,
                           const cl_event *waits, cl_event *event, cl_int *error_out)
{
    cl_int error = memory_check_buffer(queue, memory);
    if (error)
        return created(NULL, error, error_out);
    return map(queue, memory, flags, box_of_run(offset, size), box_of_run(offset, size),
               (struct ordering){wait_count, waits, event, blocks}, error_out);
}

void *icd_EnqueueMapImage(cl_command_queue queue, cl_mem memory, cl_bool blocks, cl_map_flags flags,
                          const size_t *origin, const size_t *region, size_t *row_pitch,
                          size_t *slice_pitch, cl_uint wait_count, const cl_event *waits,
                          cl_event *event, cl_int *error_out)
{
    cl_int error = image_check(queue, memory);
    if (error)
        return created(NULL, error, error_out);
    const struct image *image = memory->image;
    struct box near = image_box(memory, origin, region);
    if (!near.width || !row_pitch || (!slice_pitch && image_slice_pitch(image)))
        return created(NULL, CL_INVALID_VALUE, error_out);
    *row_pitch = image->row_pitch;
    if (slice_pitch)
        *slice_pitch = image_slice_pitch(image);
    struct box far = {near.width,
                      near.rows,
                      near.slices,
                      origin[0] * image->pixel_size + origin[1] * image->row_pitch +
                          origin[2] * image->slice_pitch,
                      image->row_pitch,
                      image->slice_pitch};
    return map(queue, memory, flags, near, far, (struct ordering){wait_count, waits, event, blocks},
               error_out);
}

cl_int icd_EnqueueUnmapMemObject(cl_command_queue queue, cl_mem memory, void *pointer,
                                 cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    cl_int error = memory_check(queue, memory);
    if (error)
        return error;
    ENTER(queue->entity.context);
    struct mapping *mapping = NULL;
    LL_SEARCH_SCALAR(memory->mappings, mapping, pointer, pointer);
    if (!mapping)
        return CL_INVALID_VALUE;
    LL_DELETE(memory->mappings, mapping);
    error = enqueue(queue, CL_COMMAND_UNMAP_MEM_OBJECT, (struct use){memory, mapping->writes},
                    mapping, mapping->writes, (struct ordering){wait_count, waits, event});
    if (error)
        LL_PREPEND(memory->mappings, mapping);
    else
        mapping_release(mapping);
    return error;
}
