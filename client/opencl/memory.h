/* Buffers, sub-buffers and images. Each is bytes of a tensor, on each device that has used it. */
#pragma once

#include "client/opencl/command.h"

struct mapping {
    struct mapping *next;
    char *pointer;
    struct box near, far; /* in the object, and from `pointer` */
    bool writes;
    bool has_failed;     /* its bytes never came, so there are none to write back */
    unsigned references; /* its buffer's until it is unmapped, and each unfinished copy's */
};

static inline void mapping_release(struct mapping *mapping)
{
    if (!--mapping->references)
        free(mapping);
}

/* What an image has beyond a buffer. Its pixels are its bytes, tightly packed. */
struct image {
    cl_mem_object_type type;
    cl_image_format format;
    size_t pixel_size;
    size_t extent[3];              /* an array's layers are its last axis; those past it are 1 */
    size_t row_pitch, slice_pitch; /* along the second and third of those axes, in `host` */
    uint64_t wire_handles[];       /* by member; 0 until the device has needed it */
};

struct _cl_mem {
    struct entity entity;
    struct address_entry entry; /* in the context's `buffers` */
    cl_mem parent;              /* of a sub-buffer, or of an image over a buffer */
    cl_mem root;                /* the one that has no parent, in which `origin` counts */
    size_t origin, size;
    struct image *image; /* NULL for a buffer */
    cl_mem_flags flags;
    struct mapping *mappings;
    struct destructor *destructors; /* the latest first */

    /* The rest is a root's. Maps point into `host`: the program's memory, or made on first use. */
    char *host;
    devmux_buffer *pinned; /* which has `host`, if there is one */
    uint32_t current;      /* a bit for each member whose tensor has the latest bytes */
    struct replica {
        struct storage *storage;
        struct place place;
    } replicas[];
};

/* NULL unless it is one of the context's buffers or images. It may be any pointer at all. */
cl_mem memory_find(cl_context context, cl_mem candidate);

/* What a clEnqueue call checks of its queue and an object, or of a buffer. They need no lock. */
cl_int memory_check(cl_command_queue queue, cl_mem memory);
cl_int memory_check_buffer(cl_command_queue queue, cl_mem memory);

bool memory_flags_agree(cl_mem_flags flags);

/* Without the lock. As clCreateSubBuffer, but the parent may be a sub-buffer too. */
cl_mem memory_make_part(cl_mem parent, cl_mem_flags flags, cl_buffer_region region, cl_int *error);

/* Waits. Reports why an object could not be made, and gives the code for that. */
cl_int memory_report(cl_context context, const struct status *status);

/* Waits. Has the latest bytes on that member by the time that its next command starts. */
bool memory_bring(struct use use, int member, struct status *status);

/* After memory_bring. */
static inline struct place memory_span(cl_mem memory, int member, size_t offset)
{
    struct place place = memory->root->replicas[member].place;
    place.offset += memory->origin + offset;
    return place;
}

static inline bool memory_allows_host(cl_mem memory, bool to_write)
{
    return !(memory->flags &
             (CL_MEM_HOST_NO_ACCESS | (to_write ? CL_MEM_HOST_READ_ONLY : CL_MEM_HOST_WRITE_ONLY)));
}
