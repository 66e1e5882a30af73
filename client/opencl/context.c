/* Entering a context, and counting references to what is made in it. Any thread. */
#include "client/opencl/context.h"

cl_context context_enter(cl_context context)
{
    internal_enter(context->attachment);
    return entity_hold(context);
}

void context_leave(const cl_context *entered)
{
    cl_context context = *entered;
    if (context->pending_free)
        entities_free_pending(context);
    bool is_held = --context->entity.holds;
    internal_leave(context->attachment);
    if (is_held)
        return;
    for (cl_uint i = 0; i < context->device_count; i++)
        devmux_device_close(context->members[i].handle);
    address_set_clear(&context->buffers);
    free(context);
}

int context_find(cl_context context, cl_device_id device)
{
    for (cl_uint i = 0; i < context->device_count; i++)
        if (context->devices[i] == device)
            return (int)i;
    return -1;
}

int context_find_images(cl_context context)
{
    for (cl_uint i = 0; i < context->device_count; i++)
        if (device_has_images(context->devices[i]))
            return (int)i;
    return -1;
}

/* A program may well try again and again, so each reason is printed once. */
cl_int context_report(cl_context context, const struct status *status, cl_int error)
{
    uint32_t reason = 1U << (status->reason % 32);
    bool is_news = !(context->reasons_told & reason);
    context->reasons_told |= reason;
    if (context->notify)
        UNLOCKED(context, context->notify(status->message, NULL, 0, context->user_data));
    else if (is_news)
        UNLOCKED(context, complain(status));
    return error;
}

cl_int context_check_devices(cl_context context, cl_uint count, const cl_device_id *devices)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return CL_INVALID_CONTEXT;
    if (!count || !devices)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; i < count; i++)
        if (context_find(context, devices[i]) < 0)
            return CL_INVALID_DEVICE;
    return CL_SUCCESS;
}

void entity_init(struct entity *entity, enum entity_kind kind, cl_context context,
                 void (*destroy)(struct entity *entity))
{
    *entity = (struct entity){the_platform.dispatch, kind, context, 1, 1, destroy};
    if (kind != ENTITY_CONTEXT)
        entity_hold(context);
}

void *entity_hold(void *entity)
{
    if (entity)
        ((struct entity *)entity)->holds++;
    return entity;
}

/* Whoever has entered the context holds it, so the context itself is never freed here. */
void entity_drop(void *handle)
{
    struct entity *entity = handle;
    if (!entity || --entity->holds)
        return;
    entity->kind = 0;
    entity->next_pending_free = entity->context->pending_free;
    entity->context->pending_free = entity;
}

void entities_free_pending(cl_context context)
{
    while (context->pending_free) {
        struct entity *entity = context->pending_free;
        context->pending_free = entity->next_pending_free;
        entity->destroy(entity);
        entity_drop(context);
    }
}

bool entity_retain(void *handle, enum entity_kind kind)
{
    if (!is_valid(handle, kind))
        return false;
    struct entity *entity = handle;
    ENTER(entity->context);
    entity_hold(entity);
    entity->references++;
    return true;
}

bool entity_release(void *handle, enum entity_kind kind)
{
    struct entity *entity = handle;
    if (!is_valid(handle, kind))
        return is_inherited(handle, kind);
    ENTER(entity->context);
    if (!entity->references)
        return false;
    entity->references--;
    entity_drop(entity);
    return true;
}
