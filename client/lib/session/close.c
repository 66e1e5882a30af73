/* Closing a device, and with the last one its link. Any thread. */
#include "client/lib/session/close.h"

#include <sys/mman.h>
#include <utlist.h>

#include "client/lib/objects/buffer.h"
#include "client/lib/objects/callbacks.h"
#include "client/lib/objects/renamed.h"
#include "client/lib/objects/scope.h"
#include "client/lib/ops/staging.h"
#include "client/lib/queue/api_call.h"
#include "client/lib/queue/object.h"
#include "client/lib/queue/parking.h"
#include "client/lib/queue/progress.h"
#include "client/lib/queue/queue.h"
#include "client/lib/queue/recording.h"
#include "client/lib/queue/release.h"

void attachment_destroy(struct link *link)
{
    struct attachment *attachment = link->owner;
    while (attachment->recordings)
        recording_end(attachment, attachment->recordings);
    buffers_forget(attachment);
    while (attachment->objects) {
        struct object *object = attachment->objects;
        object_revoke(attachment, object);
        object->destroy(object, NULL);
    }
    for (size_t i = 0; i < attachment->device_count; i++) {
        scopes_clear(&attachment->devices[i], NULL);
        free(attachment->devices[i].gemm_types);
    }
    parking_free(attachment);
    if (attachment->relay.data)
        munmap(attachment->relay.data, attachment->relay.size);
    queues_free(attachment);
    staging_free(attachment->staging);
    free(attachment->held_releases);
    free(attachment->callbacks);
    message_free(attachment->attached);
    free(attachment);
}

/* So that the daemon's log can tell this from the job's death. */
static void say_closing(struct link *link)
{
    Devmux__Request request = REQUEST(CLOSING, closing, &empty_message);
    if (link->lost.code == CODE_OK)
        link_send(link, &request, -1);
}

static void close_link(struct attachment *attachment)
{
    static const struct status cause = {CODE_CANCELLED, REASON_NONE, "the device was closed"};
    link_check_in(attachment->link);
    say_closing(attachment->link);
    link_lose(attachment->link, &cause);
    progress_settle_lost(attachment);
    callbacks_finish(attachment);
    attachment->link->users--;
}

/* The link goes on for the others, so the executor has to be told of everything. */
static void close_one_of_several(struct device *device)
{
    struct attachment *attachment = device->attachment;
    struct object *pending_free = NULL;
    struct object *object = NULL;
    struct object *next = NULL;
    DL_FOREACH_SAFE(attachment->objects, object, next) {
        if (object->device == device &&
            (!object->is_part || object == (void *)device->default_context)) {
            object_revoke(attachment, object);
            DL_APPEND(pending_free, object);
        }
    }
    for (uint32_t i = 0; i < attachment->queue_count; i++)
        if (attachment->queues[i]->device == device)
            queue_cancel(attachment, attachment->queues[i]);
    recordings_abandon(device);
    attachment_release_held(attachment);
    DL_FOREACH_SAFE(pending_free, object, next)
        object->destroy(object, attachment);
    scopes_clear(device, attachment);
    for (uint32_t i = 0; i < attachment->queue_count; i++)
        if (attachment->queues[i]->device == device && attachment->queues[i]->completions)
            progress_drain(attachment, attachment->queues[i]);
    callbacks_finish_device(device);
}

static void close_real(struct device *device)
{
    struct attachment *attachment = device->attachment;
    device->closed = true;
    handle_revoke(device->object.handle);
    for (struct object *object = attachment->objects; object; object = object->next)
        if (object->device == device)
            handle_revoke(object->handle);
    if (--attachment->open_devices)
        close_one_of_several(device);
    else
        close_link(attachment);
}

void devmux_device_close(devmux_device *handle)
{
    while (handle) {
        struct api_call call;
        struct device *device = api_call_begin(&call, "close", handle, HANDLE_DEVICE);
        handle = NULL;
        if (device && device->info.is_renamed)
            handle = renamed_close(call.attachment, device);
        else if (device)
            close_real(device);
        api_call_end(&call, true);
    }
}
