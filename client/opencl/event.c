/* Making and freeing events, and running their callbacks. Any thread. */
#include "client/opencl/event.h"

#include <string.h>
#include <utlist.h>

#include "proto/base/clock.h"

/* A map's buffer stays to the end, since the bytes land in memory of its own. */
void event_drop_inputs(cl_event event)
{
    struct command *command = &event->command;
    while (event->wait_count)
        entity_drop(event->waits[--event->wait_count]);
    while (command->use_count && !command_is_map(command))
        entity_drop(command->uses[--command->use_count].memory);
    entity_drop(command->kernel);
    command->kernel = NULL;
}

static void destroy(struct entity *entity)
{
    cl_event event = (cl_event)entity;
    for (struct event_callback *next = NULL; event->callbacks; event->callbacks = next) {
        next = event->callbacks->next; /* of a user event that was never set */
        free(event->callbacks);
    }
    internal_completion_release(event->end);
    internal_release(entity->context->attachment, event->timer);
    entity_drop(event->queue);
    free(event);
}

/* Puts a copy at `*tail`, and moves that on. */
static void *keep(char **tail, const void *bytes, size_t size)
{
    void *kept = size ? memcpy(*tail, bytes, size) : NULL;
    *tail += size;
    return kept;
}

cl_event event_for_command(cl_command_queue queue, const struct command *command,
                           struct ordering ordering)
{
    size_t waits_size = ordering.wait_count * sizeof(cl_event);
    size_t dependences_size = ordering.wait_count * sizeof(struct dependence);
    size_t uses_size = command->use_count * sizeof(struct use);
    cl_event event =
        malloc(sizeof *event + dependences_size + waits_size + uses_size + command->data_size);
    if (!event)
        return NULL;
    *event = (struct _cl_event){.queue = entity_hold(queue),
                                .state = CL_QUEUED,
                                .command = *command,
                                .wait_count = ordering.wait_count,
                                .is_timed = ordering.event &&
                                            (queue->properties & CL_QUEUE_PROFILING_ENABLE)};
    entity_init(&event->entity, ENTITY_EVENT, queue->entity.context, destroy);
    event->entity.references = 0;
    event->times[0] = event->is_timed ? clock_now() : 0;

    event->dependences = (struct dependence *)(event + 1);
    char *tail = (char *)(event + 1) + dependences_size;
    event->waits = keep(&tail, ordering.waits, waits_size);
    event->command.uses = keep(&tail, command->uses, uses_size);
    event->command.data = keep(&tail, command->data, command->data_size);
    for (cl_uint i = 0; i < ordering.wait_count; i++)
        entity_hold(ordering.waits[i]);
    for (size_t i = 0; i < command->use_count; i++)
        entity_hold(command->uses[i].memory);
    entity_hold(command->kernel);
    return event;
}

void event_make_callbacks_due(cl_event event)
{
    struct event_callback *callback = NULL;
    struct event_callback *next = NULL;
    DL_FOREACH_SAFE(event->callbacks, callback, next) {
        if (event->state > callback->state)
            continue;
        if (event->state < CL_COMPLETE)
            callback->state = event->state;
        DL_DELETE(event->callbacks, callback);
        DL_APPEND(event->entity.context->due, callback);
        entity_hold(event);
    }
}

void callbacks_run(cl_context context, cl_event only)
{
    do {
        struct event_callback *callback = context->due;
        while (callback && only && callback->event != only)
            callback = callback->next;
        if (!callback)
            return;
        DL_DELETE(context->due, callback);
        UNLOCKED(context,
                 callback->function(callback->event, callback->state, callback->user_data));
        entity_drop(callback->event);
        free(callback);
    } while (only);
}

cl_int events_check(cl_context context, cl_uint count, const cl_event *events, cl_int malformed)
{
    if (!count != !events)
        return malformed;
    for (cl_uint i = 0; i < count; i++) {
        if (!is_valid(events[i], ENTITY_EVENT))
            return malformed;
        if (events[i]->entity.context != context)
            return CL_INVALID_CONTEXT;
    }
    return CL_SUCCESS;
}

cl_event icd_CreateUserEvent(cl_context context, cl_int *error)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return created(NULL, CL_INVALID_CONTEXT, error);
    cl_event event = malloc(sizeof *event);
    if (!event)
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error);
    *event = (struct _cl_event){.state = CL_SUBMITTED, .command.type = CL_COMMAND_USER};
    ENTER(context);
    entity_init(&event->entity, ENTITY_EVENT, context, destroy);
    return created(event, CL_SUCCESS, error);
}
