/* Locking an attachment for one call, and reporting the call's failure. Any thread. */
#include "client/lib/queue/api_call.h"

#include "client/lib/link/link_pool.h"

void *api_call_begin(struct api_call *call, const char *operation, const void *handle,
                     enum handle_kind kind)
{
    struct link *link = NULL;
    struct object *object = handle_enter(handle, kind, &link, &call->status);
    call->attachment = object ? link->owner : NULL;
    call->device = object ? object->device : NULL;
    call->operation = operation;
    if (object)
        call->attachment->calls++;
    return object;
}

devmux_code api_call_end(struct api_call *call, bool ok)
{
    struct attachment *attachment = call->attachment;
    devmux_code code = DEVMUX_OK;
    if (!ok && attachment) {
        status_prefix(&call->status, "%s", call->operation);
        code = error_report(&call->status, call->device->info.id);
    } else if (!ok) {
        code = error_report(&call->status, call->operation);
    }
    if (attachment) {
        attachment->calls--;
        link_leave(attachment->link);
    }
    return code;
}
