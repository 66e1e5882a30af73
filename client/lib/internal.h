/*
 * What devctl and the OpenCL driver need of the library beyond devmux.h. They link its objects, and
 * include none of its other headers, so its structs are opaque to them. Nothing here is exported.
 */
#pragma once

#include "client/lib/ops/copy_request.h"
#include "client/support/answer.h"
#include "devmux.h"

struct attachment;
struct completion;
struct device;
struct queue;
struct storage;

/* ---- The supervisor ---- */

/* As devmux_connect. Unless it `renumbers`, it sees all the node's devices, by the node's names. */
devmux_code internal_connect(const devmux_connect_options *options, bool renumbers,
                             devmux_client **client);

/* With an `answer`, a successful reply must have the body `expected`. */
bool internal_ask_supervisor(devmux_client *client, Devmux__Request *request,
                             Devmux__Reply__BodyCase expected, struct answer *answer,
                             struct status *status);

/* The same, with a descriptor. */
bool internal_pass_to_supervisor(devmux_client *client, Devmux__Request *request, int fd,
                                 Devmux__Reply__BodyCase expected, struct answer *answer,
                                 struct status *status);

/* It lasts until the client is disconnected. */
const Devmux__DeviceList *internal_device_list(devmux_client *client, struct status *status);

typedef void daemon_event_function(void *context, const Devmux__Event *event);

/* Passes on the daemon's `last` events, and unless `once`, new ones until the connection ends. */
bool internal_follow_events(devmux_client *client, uint32_t last, bool once,
                            daemon_event_function *function, void *context, struct status *status);

/*
 * ---- Attachments ----
 *
 * One lock guards the devices that were opened together, and the caller may guard its own state
 * with it. From here on a function needs that lock unless it says otherwise, and one that "waits"
 * drops it meanwhile. The public functions take it, and so are called without it.
 */

/* All of it lasts until the attachment's devices are closed and the last thread has left. */
struct internal_device {
    struct device *device;
    struct attachment *attachment;
    const bool *is_inherited; /* true in a forked child, which must never take the lock */
    bool is_private;
};

/* Without the lock. */
bool internal_device_of(devmux_device *handle, struct internal_device *found,
                        struct status *status);

/* Entering takes the lock, and keeps the attachment from being freed until the thread leaves. */
void internal_enter(struct attachment *attachment);
void internal_leave(struct attachment *attachment);

/* For a thread that has entered, to drop the lock for a while. */
void internal_unlock(struct attachment *attachment);
void internal_lock(struct attachment *attachment);

/* Waits for another thread's internal_wake. It may return early. */
void internal_sleep(struct attachment *attachment);
void internal_wake(struct attachment *attachment);

/* As internal_sleep, but it also returns when the executor reaches a completion. */
void internal_sleep_until_progress(struct attachment *attachment);

/* Whether the link to the executor has ended. */
bool internal_is_lost(const struct attachment *attachment);

/* Waits. As internal_ask_supervisor. `fd` is -1 or is sent along. */
bool internal_ask_executor(struct attachment *attachment, Devmux__Request *request, int fd,
                           Devmux__Reply__BodyCase expected, struct answer *answer,
                           struct status *status);

/* A wire handle names an object in the executor. A release waits, and takes 0. */
uint64_t internal_new_wire_handle(struct attachment *attachment);
void internal_release(struct attachment *attachment, uint64_t wire_handle);

/* ---- Modules, by wire handle. Each of these waits. ---- */

/* The answer may have a log even on failure. */
bool internal_build(struct device *device, Devmux__Source *source, uint64_t *module,
                    struct answer *answer, struct status *status);

/* The answer has the kernel's Signature. */
bool internal_find_kernel(struct device *device, uint64_t module, const char *name,
                          uint64_t *kernel, struct answer *answer, struct status *status);

/* The bytes are from malloc. */
bool internal_read_binary(struct device *device, uint64_t module, ProtobufCBinaryData *binary,
                          struct status *status);

/* ---- Queues, which are streams without handles. They wait unless they say otherwise. ---- */

/* `unordered` is as DEVMUX_STREAM_UNORDERED. */
struct queue *internal_borrow_queue(struct device *device, bool unordered, struct status *status);
void internal_give_back_queue(struct queue *queue);

/* A launch, a copy or a fill, which the caller has checked. */
bool internal_submit(struct queue *queue, Devmux__Request *request, struct status *status);

/* Holds the queue's later commands until the completion is reached. */
bool internal_submit_wait(struct queue *queue, const struct completion *completion,
                          struct status *status);

/* Has the executor take the time, for the event with that wire handle. */
bool internal_submit_event(struct queue *queue, uint64_t event, struct status *status);

/* After submitting: whether the link still works. With DEVMUX_DEBUG_SYNC it waits for the work. */
bool internal_check_submitted(struct queue *queue, struct status *status);

/* Returns when all that the queue has is complete, and its reads have filled their memory. */
void internal_drain(struct queue *queue);

/* Counts of commands, as far as the job has heard. Reading them does not wait. */
struct internal_counts {
    uint64_t submitted, completed;
};
struct internal_counts internal_counts_of(const struct queue *queue);

/* Does not wait. If the queue is not empty, a completion is left at its end to wake sleepers. */
bool internal_is_empty(struct queue *queue);

/* ---- Completions: points in a queue, and their outcomes ---- */

/* At the queue's latest command. A release takes NULL. */
struct completion *internal_completion_at_end(struct queue *queue, struct status *status);
void internal_completion_release(struct completion *completion);

/* Waits. Marks as done the completions that the executor has reached. */
void internal_settle(struct attachment *attachment);

/* Whether it has been settled: reached by the executor, or lost with the link. */
bool internal_is_done(const struct completion *completion);

/* Waits. Learns whether the executor has reached it, for the next internal_settle. */
void internal_poll(const struct completion *completion);

/* Waits until it is done, or the thread is interrupted. */
void internal_await(struct completion *completion);

/* Waits. For one that is done: its failure or NULL. The queues that failed with it then run again.
 * With `awaits_reads`, every read that it follows has filled its memory by the return. */
const struct status *internal_outcome(const struct completion *completion, bool awaits_reads);

/* ---- Tensors and copies ---- */

/* Waits. At least one byte of the device's, with no handle, and where it starts. NULL on failure.
 */
struct storage *internal_storage_create(struct device *device, int64_t bytes, struct place *place,
                                        struct status *status);

/* Waits. Takes NULL. It must come before the device is closed. */
void internal_storage_destroy(struct attachment *attachment, struct storage *storage);

/* A tensor of DEVMUX_U8 over all of it, for the public functions. The caller destroys that. */
devmux_tensor *internal_storage_view(struct storage *storage, struct status *status);

/* Whether one host buffer has all of these bytes, so that a copy of them needs no staging. */
bool internal_is_in_buffer(struct attachment *attachment, const void *data, size_t size);

/* Waits. Queues a copy between the host and a tensor: one row in a host buffer goes directly. */
bool internal_transfer(const struct transfer *transfer, struct status *status);

/* Waits. Queues a copy between two devices, on a default stream of the source's. */
bool internal_copy_across(struct place to, struct place from, uint64_t size, struct status *status);

/* Waits. Holds the queue's later commands until earlier writes to these bytes have completed. */
bool internal_follow_writes(struct queue *queue, struct place place, uint64_t size,
                            struct status *status);
