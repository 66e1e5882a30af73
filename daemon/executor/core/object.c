/* An attachment's table of handles. The executor's loop. */
#include "daemon/executor/core/object.h"

#include <inttypes.h>

#include "daemon/executor/core/attachment.h"

/* Handles are mostly consecutive, and every launch looks several up. */
static unsigned hash_of(uint64_t handle)
{
    return (unsigned)((handle * UINT64_C(0x9E3779B97F4A7C15)) >> 32);
}

static struct object *lookup(struct attachment *attachment, uint64_t handle)
{
    struct object *object = NULL;
    HASH_FIND_BYHASHVALUE(hh, attachment->objects, &handle, sizeof handle, hash_of(handle), object);
    return object;
}

bool memory_check_range(const struct memory *memory, uint64_t offset, uint64_t size,
                        struct status *status)
{
    return (offset <= memory->size && size <= memory->size - offset) ||
           refuse(status, CODE_OUT_OF_RANGE,
                  "%" PRIu64 " bytes at %" PRIu64 " do not fit in a %s of %" PRIu64, size, offset,
                  memory->object.type->name, memory->size);
}

bool memory_check_access(const struct memory *memory, enum access access, struct status *status)
{
    return !(access & ACCESS_WRITE) || !memory->sealed || !*memory->sealed ||
           refuse(status, CODE_FAILED_PRECONDITION,
                  "the tensor is a sealed resource, and cannot be written");
}

void object_init(struct object *object, const struct object_type *type, struct tenant *tenant)
{
    *object = (struct object){.type = type, .tenant = tenant, .owners = 1, .references = 1};
}

void object_own(struct object *object)
{
    if (!object->owners++ && object->type->released)
        object->type->released(object, false);
}

void object_disown(struct object *object)
{
    if (!--object->owners && object->type->released)
        object->type->released(object, true);
}

void object_release(struct object *object)
{
    if (!object || --object->references)
        return;
    if (object->type->is_memory)
        hazards_clear(&((struct memory *)object)->hazards);
    object->type->destroy(object);
}

static void let_go(struct object *object)
{
    object_disown(object);
    object_release(object);
}

static bool check_handle(struct attachment *attachment, uint64_t handle, struct status *status)
{
    if (attachment->detached)
        return fail(status, CODE_CANCELLED, "the job has detached");
    if (!handle || lookup(attachment, handle))
        return refuse(status, CODE_ALREADY_EXISTS, "handle %" PRIu64 " is not free", handle);
    if (HASH_COUNT(attachment->objects) >= MAX_OBJECTS)
        return over_limit(status, "an attachment has at most %d objects", MAX_OBJECTS);
    return true;
}

bool object_publish(struct object *object, uint64_t handle, struct status *status)
{
    if (!check_handle(object->tenant->attachment, handle, status)) {
        let_go(object);
        return false;
    }
    object->handle = handle;
    object->handles = 1;
    HASH_ADD_BYHASHVALUE(hh, object->tenant->attachment->objects, handle, sizeof handle,
                         hash_of(handle), object);
    return true;
}

struct object *object_find(struct attachment *attachment, uint64_t handle,
                           const struct object_type *type, struct status *status)
{
    struct object *object = lookup(attachment, handle);
    if (object && (!type || object->type == type))
        return object;
    status_set(status, CODE_INVALID_ARGUMENT, REASON_STALE_HANDLE, "handle %" PRIu64 " names no %s",
               handle, type ? type->name : "object");
    return NULL;
}

struct memory *memory_find(struct attachment *attachment, uint64_t handle, struct status *status)
{
    struct object *object = object_find(attachment, handle, NULL, status);
    if (!object || object->type->is_memory)
        return (struct memory *)object;
    (void)invalid(status, "a %s cannot be copied", object->type->name);
    return NULL;
}

struct object *object_find_on(struct tenant *tenant, uint64_t handle,
                              const struct object_type *type, struct status *status)
{
    struct object *object = object_find(tenant->attachment, handle, type, status);
    if (!object || object->tenant == tenant)
        return object;
    (void)invalid(status, "the %s is on %s, not on %s", type->name,
                  object->tenant->device->info->id, tenant->device->info->id);
    return NULL;
}

void object_withdraw(struct object *object)
{
    HASH_DELETE(hh, object->tenant->attachment->objects, object);
    object->handle = 0;
    let_go(object);
}

bool object_drop_handle(struct attachment *attachment, uint64_t handle)
{
    struct object *object = lookup(attachment, handle);
    if (!object)
        return false;
    if (!--object->handles)
        object_withdraw(object);
    return true;
}
