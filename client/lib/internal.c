/* The tools' interface, in terms of the library's own modules. Any thread. */
#include "client/lib/internal.h"

#include "client/lib/link/link_pool.h"
#include "client/lib/objects/allocation.h"
#include "client/lib/objects/module.h"
#include "client/lib/objects/stream.h"
#include "client/lib/ops/crossing.h"
#include "client/lib/ops/data_order.h"
#include "client/lib/ops/staging.h"
#include "client/lib/queue/object.h"
#include "client/lib/queue/progress.h"
#include "client/lib/queue/release.h"
#include "client/lib/queue/sync.h"
#include "client/lib/session/client.h"

/* ---- The supervisor ---- */

devmux_code internal_connect(const devmux_connect_options *options, bool renumbers,
                             devmux_client **client)
{
    return client_connect(options, renumbers, client);
}

bool internal_ask_supervisor(devmux_client *client, Devmux__Request *request,
                             Devmux__Reply__BodyCase expected, struct answer *answer,
                             struct status *status)
{
    return client_call(client, request, expected, answer, status);
}

bool internal_pass_to_supervisor(devmux_client *client, Devmux__Request *request, int fd,
                                 Devmux__Reply__BodyCase expected, struct answer *answer,
                                 struct status *status)
{
    return client_pass(client, request, fd, expected, answer, status);
}

const Devmux__DeviceList *internal_device_list(devmux_client *client, struct status *status)
{
    const struct listing *listing = client_listing(client, status);
    return listing ? listing->reply->devices : NULL;
}

struct follower {
    daemon_event_function *function;
    void *context;
};

static void pass_event_on(struct link *link, const Devmux__Reply *notice)
{
    const struct follower *follower = link->owner;
    if (notice->body_case == DEVMUX__REPLY__BODY_EVENT)
        follower->function(follower->context, notice->event);
}

bool internal_follow_events(devmux_client *client, uint32_t last, bool once,
                            daemon_event_function *function, void *context, struct status *status)
{
    static const struct link_events events = {.notice = pass_event_on};
    struct link *link = client_dial_again(client, status);
    if (!link)
        return false;
    struct follower follower = {function, context};
    link->owner = &follower;
    link->events = &events;
    Devmux__Follow follow = DEVMUX__FOLLOW__INIT;
    follow.last = last;
    follow.once = once;
    Devmux__Request request = REQUEST(FOLLOW, follow, &follow);
    bool ok = link_call(link, &request, -1, DEVMUX__REPLY__BODY__NOT_SET, NULL, status);
    while (ok && !once && (ok = link_check(link, status)))
        link_wait(link);
    link_leave(link);
    return ok;
}

/* ---- Attachments ---- */

bool internal_device_of(devmux_device *handle, struct internal_device *found, struct status *status)
{
    struct link *link = NULL;
    struct device *device = handle_enter(handle, HANDLE_DEVICE, &link, status);
    if (!device)
        return false;
    *found = (struct internal_device){device, device->attachment, &link->inherited,
                                      device->attachment->flags & DEVMUX_DEVICE_PRIVATE};
    link_leave(link);
    return true;
}

void internal_enter(struct attachment *attachment)
{
    struct link *link = attachment->link;
    pthread_mutex_lock(&link->lock);
    link->users++;
}

void internal_leave(struct attachment *attachment)
{
    link_leave(attachment->link);
}

void internal_unlock(struct attachment *attachment)
{
    pthread_mutex_unlock(&attachment->link->lock);
}

void internal_lock(struct attachment *attachment)
{
    pthread_mutex_lock(&attachment->link->lock);
}

void internal_sleep(struct attachment *attachment)
{
    pthread_cond_wait(&attachment->link->changed, &attachment->link->lock);
}

void internal_sleep_until_progress(struct attachment *attachment)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        if (attachment->queues[i]->completions) {
            progress_wait_for_any(attachment);
            return;
        }
    }
    internal_sleep(attachment);
}

void internal_wake(struct attachment *attachment)
{
    link_wake(attachment->link);
}

bool internal_is_lost(const struct attachment *attachment)
{
    return attachment->link->lost.code != CODE_OK;
}

bool internal_ask_executor(struct attachment *attachment, Devmux__Request *request, int fd,
                           Devmux__Reply__BodyCase expected, struct answer *answer,
                           struct status *status)
{
    return link_call(attachment->link, request, fd, expected, answer, status);
}

uint64_t internal_new_wire_handle(struct attachment *attachment)
{
    return ++attachment->last_wire_handle;
}

void internal_release(struct attachment *attachment, uint64_t wire_handle)
{
    attachment_release(attachment, wire_handle);
}

/* ---- Modules, by wire handle. Each of these waits. ---- */

bool internal_build(struct device *device, Devmux__Source *source, uint64_t *module,
                    struct answer *answer, struct status *status)
{
    return module_build(device, source, module, answer, status);
}

bool internal_find_kernel(struct device *device, uint64_t module, const char *name,
                          uint64_t *kernel, struct answer *answer, struct status *status)
{
    return module_find_kernel(device, module, name, kernel, answer, status);
}

bool internal_read_binary(struct device *device, uint64_t module, ProtobufCBinaryData *binary,
                          struct status *status)
{
    return module_read_binary(device, module, binary, status);
}

/* ---- Queues, which are streams without handles. Each of these may wait. ---- */

struct queue *internal_borrow_queue(struct device *device, bool unordered, struct status *status)
{
    return queue_borrow(device, DEVMUX_PRIORITY_NORMAL, unordered, status);
}

void internal_give_back_queue(struct queue *queue)
{
    queue_give_back(queue->device->attachment, queue);
}

bool internal_submit(struct queue *queue, Devmux__Request *request, struct status *status)
{
    return queue_submit(queue->device->attachment, queue, request, status);
}

bool internal_submit_wait(struct queue *queue, const struct completion *completion,
                          struct status *status)
{
    return completion->done || completion->queue == queue ||
           queue_follow(queue->device->attachment, queue, completion->queue, completion->sequence,
                        status);
}

bool internal_submit_event(struct queue *queue, uint64_t event, struct status *status)
{
    return queue_mark(queue->device->attachment, queue, event, status);
}

bool internal_check_submitted(struct queue *queue, struct status *status)
{
    struct attachment *attachment = queue->device->attachment;
    return link_check(attachment->link, status) && queue_debug_sync(attachment, queue, status);
}

void internal_drain(struct queue *queue)
{
    progress_drain(queue->device->attachment, queue);
}

struct internal_counts internal_counts_of(const struct queue *queue)
{
    return (struct internal_counts){queue->submitted, queue->completed};
}

bool internal_is_empty(struct queue *queue)
{
    struct status then_it_counts_as_empty;
    if (queue->completions && queue->completions->prev->sequence == queue->submitted)
        return false;
    if (!queue->completions && queue->completed == queue->submitted)
        return true;
    struct completion *end = completion_at_end(queue, &then_it_counts_as_empty);
    bool is_enlisted = end;
    completion_release(end);
    return !is_enlisted;
}

/* ---- Completions: points in a queue, and their outcomes ---- */

struct completion *internal_completion_at_end(struct queue *queue, struct status *status)
{
    return completion_at_end(queue, status);
}

void internal_completion_release(struct completion *completion)
{
    completion_release(completion);
}

void internal_settle(struct attachment *attachment)
{
    progress_settle(attachment);
}

bool internal_is_done(const struct completion *completion)
{
    return completion->done;
}

void internal_poll(const struct completion *completion)
{
    struct attachment *attachment = completion->queue->device->attachment;
    progress_ask(attachment, completion->queue, completion->sequence);
    link_check_in(attachment->link);
}

void internal_await(struct completion *completion)
{
    struct status left_for_internal_outcome;
    completion_wait(completion->queue->device->attachment, completion, &left_for_internal_outcome);
}

const struct status *internal_outcome(const struct completion *completion, bool awaits_reads)
{
    struct attachment *attachment = completion->queue->device->attachment;
    const struct status *failure = completion_failure(attachment, completion);
    if (awaits_reads)
        completion_finish(attachment, completion);
    if (completion->failure && completion->failure == completion->queue->failure)
        queues_renew(attachment, completion->failure);
    return failure;
}

/* ---- Tensors and copies ---- */

struct storage *internal_storage_create(struct device *device, int64_t bytes, struct place *place,
                                        struct status *status)
{
    struct storage *storage = storage_allocate(device, bytes, status);
    if (storage)
        *place = (struct place){device, storage->wire_handle, 0};
    else
        status_prefix(status, "%s: create a tensor", device->info.id);
    return storage;
}

void internal_storage_destroy(struct attachment *attachment, struct storage *storage)
{
    storage_release(storage, attachment);
}

devmux_tensor *internal_storage_view(struct storage *storage, struct status *status)
{
    struct device *device = storage->parkable.device;
    struct tensor *view =
        tensor_new(device, DEVMUX_U8, 1, &(int64_t){(int64_t)storage->parkable.bytes}, status);
    return view && tensor_place(view, storage, 0, status) &&
                   object_publish(device, &view->object, HANDLE_TENSOR, status)
               ? view->object.handle
               : NULL;
}

bool internal_is_in_buffer(struct attachment *attachment, const void *data, size_t size)
{
    return buffer_containing(attachment, data, size);
}

bool internal_transfer(const struct transfer *transfer, struct status *status)
{
    struct attachment *attachment = transfer->queue->device->attachment;
    const struct shared_area *buffer =
        transfer->rows > 1 ? NULL : buffer_containing(attachment, transfer->host, transfer->size);
    if (!buffer)
        return staging_transfer(attachment, *transfer, status);
    struct copy_request space;
    return queue_submit(attachment, transfer->queue,
                        transfer_request(&space, transfer, place_in_area(buffer, transfer->host)),
                        status);
}

bool internal_copy_across(struct place to, struct place from, uint64_t size, struct status *status)
{
    struct queue *queue = queue_for(from.device, NULL, DEVMUX_DEVICE_TO_DEVICE, status);
    return queue && crossing_submit(queue, false, to, from, size, status);
}

bool internal_follow_writes(struct queue *queue, struct place place, uint64_t size,
                            struct status *status)
{
    return place_mark(queue, place, size, MARK_READ, status);
}
