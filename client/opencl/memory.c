/* Making, describing and destroying buffers, and moving them between devices. Any thread. */
#include "client/opencl/memory.h"

#include <sys/mman.h>
#include <utlist.h>

#include "client/opencl/query.h"
#include "client/support/api_status.h"

enum {
    KERNEL_ACCESS = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY,
    HOST_ACCESS = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS,
    HOST_POINTER = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR,
};

typedef void CL_CALLBACK destructor_function(cl_mem memory, void *user_data);

struct destructor {
    struct destructor *next;
    destructor_function *function;
    void *user_data;
};

cl_mem memory_find(cl_context context, cl_mem candidate)
{
    uintptr_t entry = (uintptr_t)candidate + offsetof(struct _cl_mem, entry);
    return address_set_has(&context->buffers, entry) && candidate->entity.holds ? candidate : NULL;
}

cl_int memory_check(cl_command_queue queue, cl_mem memory)
{
    if (!is_valid(queue, ENTITY_QUEUE))
        return CL_INVALID_COMMAND_QUEUE;
    if (!is_valid(memory, ENTITY_MEMORY))
        return CL_INVALID_MEM_OBJECT;
    cl_context context = queue->entity.context;
    if (memory->entity.context != context)
        return CL_INVALID_CONTEXT;
    uint32_t alignment = context->devices[queue->member]->described->alignment;
    return memory->origin && alignment && memory->origin % alignment
               ? CL_MISALIGNED_SUB_BUFFER_OFFSET
               : CL_SUCCESS;
}

cl_int memory_check_buffer(cl_command_queue queue, cl_mem memory)
{
    cl_int error = memory_check(queue, memory);
    return !error && memory->image ? CL_INVALID_MEM_OBJECT : error;
}

cl_int memory_report(cl_context context, const struct status *status)
{
    return context_report(context, status,
                          status->code == CODE_RESOURCE_EXHAUSTED ? CL_MEM_OBJECT_ALLOCATION_FAILURE
                                                                  : CL_OUT_OF_RESOURCES);
}

static bool allocate(cl_mem root, int member, struct status *status)
{
    struct replica *replica = &root->replicas[member];
    struct storage *storage = internal_storage_create(root->entity.context->members[member].device,
                                                      (int64_t)root->size, &replica->place, status);
    if (storage)
        replica->storage = storage;
    return storage;
}

bool memory_bring(struct use use, int member, struct status *status)
{
    cl_mem root = use.memory->root;
    uint32_t here = 1U << member;
    if (!root->replicas[member].storage && !allocate(root, member, status))
        return false;
    if (root->current && !(root->current & here)) {
        struct place from = root->replicas[__builtin_ctz(root->current)].place;
        if (!internal_copy_across(root->replicas[member].place, from, root->size, status))
            return false;
    }
    root->current = use.writes ? here : root->current | here;
    return true;
}

/* Without the lock. */
static void free_parts(cl_mem memory)
{
    if (memory->pinned)
        devmux_buffer_destroy(memory->pinned);
    else if (memory->host && !(memory->flags & CL_MEM_USE_HOST_PTR))
        munmap(memory->host, memory->size);
    while (memory->mappings) {
        struct mapping *mapping = memory->mappings;
        memory->mappings = mapping->next;
        mapping_release(mapping);
    }
    while (memory->destructors) {
        AUTO_FREE struct destructor *destructor = memory->destructors;
        memory->destructors = destructor->next;
        destructor->function(memory, destructor->user_data);
    }
}

static void destroy(struct entity *entity)
{
    cl_mem memory = (cl_mem)entity;
    cl_context context = entity->context;
    address_set_remove(&context->buffers, &memory->entry);
    for (cl_uint i = 0; memory->image && i < context->device_count; i++)
        internal_release(context->attachment, memory->image->wire_handles[i]);
    for (cl_uint i = 0; memory->root == memory && i < context->device_count; i++)
        internal_storage_destroy(context->attachment, memory->replicas[i].storage);
    if (memory->pinned || memory->host || memory->mappings || memory->destructors)
        UNLOCKED(context, free_parts(memory));
    entity_drop(memory->parent);
    free(memory->image);
    free(memory);
}

/* `parent` is NULL for a buffer of its own. NULL without memory. */
static cl_mem new_memory(cl_context context, cl_mem parent, cl_mem_flags flags, size_t size)
{
    size_t replicas = parent ? 0 : context->device_count;
    size_t whole = sizeof(struct _cl_mem) + replicas * sizeof(struct replica);
    cl_mem memory = malloc(whole);
    if (!memory)
        return NULL;
    explicit_bzero(memory, whole); /* with memset, the compiler would call the slower calloc */
    if (!address_set_add(&context->buffers, &memory->entry)) {
        free(memory);
        return NULL;
    }
    entity_init(&memory->entity, ENTITY_MEMORY, context, destroy);
    memory->parent = entity_hold(parent);
    memory->root = parent ? parent->root : memory;
    memory->flags = flags;
    memory->size = size;
    return memory;
}

static bool has_several(cl_mem_flags flags)
{
    return flags & (flags - 1);
}

bool memory_flags_agree(cl_mem_flags flags)
{
    return !(flags & ~(cl_mem_flags)(KERNEL_ACCESS | HOST_ACCESS | HOST_POINTER)) &&
           !has_several(flags & KERNEL_ACCESS) && !has_several(flags & HOST_ACCESS) &&
           (!(flags & CL_MEM_USE_HOST_PTR) || (flags & HOST_POINTER) == CL_MEM_USE_HOST_PTR);
}

/* The first device that is large enough, or -1. */
static int first_home(cl_context context, size_t size)
{
    for (cl_uint i = 0; size && i < context->device_count; i++) {
        if (size > context->devices[i]->max_buffer_bytes)
            device_refresh(context->devices[i]);
        if (size <= context->devices[i]->max_buffer_bytes)
            return (int)i;
    }
    return -1;
}

/* Without the lock. */
static bool write_and_destroy(devmux_tensor *view, const void *bytes, size_t size,
                              struct status *status)
{
    bool ok = api_succeeded(devmux_tensor_write(view, bytes, size), status);
    devmux_tensor_destroy(view);
    return ok;
}

static bool populate(cl_mem memory, int member, const void *bytes, struct status *status)
{
    devmux_tensor *view = internal_storage_view(memory->replicas[member].storage, status);
    bool ok = false;
    if (view)
        UNLOCKED(memory->entity.context, ok = write_and_destroy(view, bytes, memory->size, status));
    memory->current = 1U << member;
    return ok;
}

cl_mem icd_CreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                        cl_int *error)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return created(NULL, CL_INVALID_CONTEXT, error);
    if (!memory_flags_agree(flags))
        return created(NULL, CL_INVALID_VALUE, error);
    int member = first_home(context, size);
    if (member < 0)
        return created(NULL, CL_INVALID_BUFFER_SIZE, error);
    if (!host != !(flags & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR)))
        return created(NULL, CL_INVALID_HOST_PTR, error);

    ENTER(context);
    cl_mem memory = new_memory(context, NULL, flags ? flags : CL_MEM_READ_WRITE, size);
    if (!memory)
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error);
    memory->host = flags & CL_MEM_USE_HOST_PTR ? host : NULL;
    struct status status;
    if (allocate(memory, member, &status) && (!host || populate(memory, member, host, &status)))
        return created(memory, CL_SUCCESS, error);
    entity_drop(memory);
    return created(NULL, memory_report(context, &status), error);
}

/* Takes from the parent what is not given, and allows nothing that the parent does not. */
static bool inherit_flags(cl_mem_flags parent, cl_mem_flags *flags)
{
    cl_mem_flags kernel = *flags & KERNEL_ACCESS;
    cl_mem_flags host = *flags & HOST_ACCESS;
    if (!memory_flags_agree(*flags) || (*flags & HOST_POINTER) ||
        (kernel && (parent & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY) & ~kernel)) ||
        (host && host != CL_MEM_HOST_NO_ACCESS && (parent & HOST_ACCESS & ~host)))
        return false;
    *flags |= parent & (HOST_POINTER | (kernel ? 0 : KERNEL_ACCESS) | (host ? 0 : HOST_ACCESS));
    return true;
}

static bool is_aligned_somewhere(cl_context context, size_t origin)
{
    for (cl_uint i = 0; i < context->device_count; i++) {
        uint32_t alignment = context->devices[i]->described->alignment;
        if (!alignment || origin % alignment == 0)
            return true;
    }
    return false;
}

cl_mem memory_make_part(cl_mem parent, cl_mem_flags flags, cl_buffer_region region, cl_int *error)
{
    if (!inherit_flags(parent->flags, &flags))
        return created(NULL, CL_INVALID_VALUE, error);
    if (!region.size)
        return created(NULL, CL_INVALID_BUFFER_SIZE, error);
    if (region.origin > parent->size || region.size > parent->size - region.origin)
        return created(NULL, CL_INVALID_VALUE, error);
    if (!is_aligned_somewhere(parent->entity.context, region.origin))
        return created(NULL, CL_MISALIGNED_SUB_BUFFER_OFFSET, error);

    ENTER(parent->entity.context);
    cl_mem memory = new_memory(parent->entity.context, parent, flags, region.size);
    if (memory)
        memory->origin = parent->origin + region.origin;
    return created(memory, memory ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY, error);
}

cl_mem icd_CreateSubBuffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type,
                           const void *details, cl_int *error)
{
    if (!is_valid(parent, ENTITY_MEMORY) || parent->parent || parent->image)
        return created(NULL, CL_INVALID_MEM_OBJECT, error);
    if (type != CL_BUFFER_CREATE_TYPE_REGION || !details)
        return created(NULL, CL_INVALID_VALUE, error);
    return memory_make_part(parent, flags, *(const cl_buffer_region *)details, error);
}

cl_int icd_RetainMemObject(cl_mem memory)
{
    return entity_retain(memory, ENTITY_MEMORY) ? CL_SUCCESS : CL_INVALID_MEM_OBJECT;
}

cl_int icd_ReleaseMemObject(cl_mem memory)
{
    return entity_release(memory, ENTITY_MEMORY) ? CL_SUCCESS : CL_INVALID_MEM_OBJECT;
}

cl_int icd_SetMemObjectDestructorCallback(cl_mem memory, destructor_function *function,
                                          void *user_data)
{
    if (!is_valid(memory, ENTITY_MEMORY))
        return CL_INVALID_MEM_OBJECT;
    if (!function)
        return CL_INVALID_VALUE;
    struct destructor *destructor = malloc(sizeof *destructor);
    if (!destructor)
        return CL_OUT_OF_HOST_MEMORY;
    ENTER(memory->entity.context);
    *destructor = (struct destructor){memory->destructors, function, user_data};
    memory->destructors = destructor;
    return CL_SUCCESS;
}

cl_int icd_GetMemObjectInfo(cl_mem memory, cl_mem_info what, size_t room, void *value, size_t *size)
{
    struct query query = {room, value, size};
    const struct mapping *mapping = NULL;
    cl_uint maps = 0;
    if (!is_valid(memory, ENTITY_MEMORY))
        return CL_INVALID_MEM_OBJECT;
    ENTER(memory->entity.context);
    switch (what) {
    case CL_MEM_TYPE:
        return GIVE(query, cl_mem_object_type,
                    memory->image ? memory->image->type : CL_MEM_OBJECT_BUFFER);
    case CL_MEM_FLAGS:
        return GIVE(query, cl_mem_flags, memory->flags);
    case CL_MEM_SIZE:
        return GIVE(query, size_t, memory->size);
    case CL_MEM_HOST_PTR:
        return GIVE(query, void *,
                    memory->flags &CL_MEM_USE_HOST_PTR ? memory->root->host + memory->origin
                                                       : NULL);
    case CL_MEM_MAP_COUNT:
        LL_COUNT(memory->mappings, mapping, maps);
        return GIVE(query, cl_uint, maps);
    case CL_MEM_REFERENCE_COUNT:
        return GIVE(query, cl_uint, memory->entity.references);
    case CL_MEM_CONTEXT:
        return GIVE(query, cl_context, memory->entity.context);
    case CL_MEM_ASSOCIATED_MEMOBJECT:
        return GIVE(query, cl_mem, memory->parent);
    case CL_MEM_OFFSET:
        return GIVE(query, size_t, memory->image ? 0 : memory->origin);
    default:
        return CL_INVALID_VALUE;
    }
}
