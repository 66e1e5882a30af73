/* Adopting, reading and ending attachments. The executor's loop, except decode_large. */
#include "daemon/executor/connection.h"

#include <poll.h>
#include <sys/mman.h>
#include <utlist.h>

#include "daemon/executor/commands/builders.h"
#include "daemon/executor/core/kept_request.h"
#include "daemon/executor/core/object.h"
#include "daemon/executor/core/reply.h"
#include "daemon/executor/dispatch.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/queue/lulls.h"
#include "daemon/executor/queue/stream.h"
#include "daemon/executor/queue/watchdog.h"
#include "daemon/executor/resources.h"
#include "daemon/executor/suspension.h"
#include "proto/base/heap.h"
#include "proto/model/requested_limits.h"

enum {
    FRAMES_PER_TURN = 64,
    MAX_BACKLOG = 16 << 20,
};

static void take_terms(struct attachment *attachment, const Devmux__Terms *terms)
{
    attachment->terms.kernel_time_ns = terms->kernel_time_ns;
    attachment->terms.memory_limit = terms->memory_bytes;
    if (terms->is_metered)
        meter_start(attachment);
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        scheduler_join(&attachment->executor->devices[i].scheduler,
                       &attachment->tenants[i].scheduling, terms->user, terms->priority,
                       terms->weight);
}

static void leave_schedulers(struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        scheduler_leave(&attachment->executor->devices[i].scheduler,
                        &attachment->tenants[i].scheduling);
}

static void tell_sizes(struct attachment *attachment)
{
    for (uint32_t i = 0; i < attachment->executor->device_count; i++) {
        const Devmux__Device *info = attachment->executor->devices[i].info;
        Devmux__Resized resized = DEVMUX__RESIZED__INIT;
        resized.device = i;
        resized.memory_bytes = least_limit(info->memory_bytes, attachment->terms.memory_limit);
        resized.max_tensor_bytes =
            least_limit(info->max_tensor_bytes, attachment->terms.memory_limit);
        Devmux__Reply notice = REPLY(RESIZED, resized, &resized);
        attachment_notify(attachment, &notice);
    }
}

void connection_amend(struct executor *executor, const Devmux__Terms *terms)
{
    struct attachment *attachment = attachment_find(executor, terms->attachment);
    if (!attachment)
        return;
    uint64_t old_limit = attachment->terms.memory_limit;
    parking_recall(attachment);
    leave_schedulers(attachment);
    take_terms(attachment, terms);
    if (attachment->terms.memory_limit != old_limit)
        tell_sizes(attachment);
    executor->may_admit = true;
}

void connection_adopt(struct executor *executor, const Devmux__Terms *terms, int fd)
{
    struct attachment *attachment =
        must(calloc(1, sizeof *attachment + executor->device_count * sizeof(struct tenant)));
    attachment->executor = executor;
    attachment->id = terms->attachment;
    attachment->timeout_ns = DEFAULT_TIMEOUT_SECONDS * SECOND;
    attachment->residence.active_ns = clock_now();
    snprintf(attachment->job_name, sizeof attachment->job_name, "%s", terms->job_name);
    for (size_t i = 0; i < executor->device_count; i++)
        attachment->tenants[i] = (struct tenant){attachment, &executor->devices[i]};
    take_terms(attachment, terms);
    channel_init(&attachment->transport.channel, fd, MAX_FRAME, MAX_BACKLOG);
    watchdog_note_arrival(executor, attachment->id);
    DL_APPEND(executor->attachments, attachment);
    HASH_ADD(hh, executor->by_id, id, sizeof attachment->id, attachment);
    struct status status;
    if (!poller_add(&executor->poller, &attachment->transport.channel, &status))
        connection_hang_up(attachment, &status);
}

static enum frame_state next_frame(struct attachment *attachment, struct frame *frame,
                                   struct status *status)
{
    if (attachment->transport.send_failed &&
        channel_backlog(&attachment->transport.channel) > MAX_BACKLOG) {
        (void)over_limit(status, "the job has left %d MiB of replies unread", MAX_BACKLOG >> 20);
        return FRAME_MALFORMED;
    }
    if (attachment->transport.readable) {
        enum frame_state state = channel_receive(&attachment->transport.channel, frame, status);
        if (state != FRAME_NONE)
            return state;
        attachment->transport.readable = false;
    }
    if (attachment->transport.send_failed)
        return FRAME_CLOSED;
    if (!attachment->transport.ring.memory)
        return FRAME_NONE;
    return ring_read(&attachment->transport.ring, attachment->executor->ring_frame, frame, status);
}

static void decode_large(struct task *task)
{
    struct kept_request *kept = (struct kept_request *)task;
    kept->request =
        frame_decode(&kept->frame, &devmux__request__descriptor, &kept->arena, &kept->failure);
    free(kept->frame_memory);
    kept->frame.data = kept->frame_memory = NULL;
}

static void dispatch_large(struct task *task)
{
    struct kept_request *kept = (struct kept_request *)task;
    struct attachment *sender = kept->sender;
    bool ok = sender->detached || (kept->request && dispatch_request(sender, kept->request,
                                                                     &kept->frame, &kept->failure));
    frame_close_fds(&kept->frame);
    if (!ok)
        connection_hang_up(sender, &kept->failure);
    if (!kept->pauses_sender)
        kept_request_resume_sender(kept);
    kept_request_release(kept);
}

/* Takes the frame. The job's later requests wait for the decoder, so that they keep their order. */
static void receive_large(struct attachment *attachment, struct frame *frame)
{
    struct kept_request *kept = attachment->transport.large_request = NEW(struct kept_request);
    kept->task = (struct task){.run = decode_large, .done = dispatch_large};
    kept->executor = attachment->executor;
    kept->holds = 1;
    kept->sender = attachment;
    kept->frame = *frame;
    kept->frame_memory = must(channel_keep_frame(&attachment->transport.channel));
    frame->fd_count = 0;
    worker_push(&kept->executor->workers.decoder, &kept->task);
}

/* What a graph may hold is what a loop repeats, and has no id that would make each one differ. */
static const Devmux__Request *decode(struct executor *executor, const struct frame *frame,
                                     struct status *status)
{
    const Devmux__Request *request = repeats_find(&executor->repeats, frame);
    if (request)
        return request;
    request = frame_decode(frame, &devmux__request__descriptor, &executor->arena, status);
    const struct command_type *type = request ? command_type_for(request) : NULL;
    if (type && type->is_recordable)
        repeats_offer(&executor->repeats, frame, request);
    return request;
}

/* Closes the frame's descriptors. False when the job has broken the protocol. */
static bool take_frame(struct attachment *attachment, struct frame *frame, struct status *status)
{
    bool ok = true;
    if (frame->size > MAX_LOOP_FRAME) {
        receive_large(attachment, frame);
    } else if (frame->size) { /* An empty one is the doorbell, whose work is done. */
        const Devmux__Request *request = decode(attachment->executor, frame, status);
        ok = request && dispatch_request(attachment, request, frame, status);
        arena_clear(&attachment->executor->arena);
    }
    frame_close_fds(frame);
    return ok;
}

bool connection_serve(struct attachment *attachment)
{
    struct status status;
    for (int served = 0; served < FRAMES_PER_TURN && !attachment->transport.large_request;
         served++) {
        struct frame frame;
        enum frame_state state = next_frame(attachment, &frame, &status);
        if (state == FRAME_NONE)
            return served > 0;
        if (state == FRAME_CLOSED && !attachment->parting)
            attachment->parting = DEVMUX__DETACHED__PARTING__VANISHED;
        if (state != FRAME_READY || !take_frame(attachment, &frame, &status)) {
            connection_hang_up(attachment, state == FRAME_CLOSED ? NULL : &status);
            break;
        }
    }
    if (attachment->transport.large_request)
        attachment_pause(attachment);
    return true;
}

static void report_detached(struct attachment *attachment, bool finished,
                            const struct status *cause)
{
    Devmux__Status why = cause ? status_to_message(cause) : (Devmux__Status)DEVMUX__STATUS__INIT;
    Devmux__Detached detached = DEVMUX__DETACHED__INIT;
    detached.attachment = attachment->id;
    detached.finished = finished;
    detached.parting = attachment->parting;
    detached.cause = cause ? &why : NULL;
    Devmux__Usage usages[MAX_EXECUTOR_DEVICES];
    Devmux__Usage *list[MAX_EXECUTOR_DEVICES];
    for (size_t i = 0; finished && i < attachment->executor->device_count; i++)
        *(list[detached.n_usage++] = &usages[i]) = tenant_usage(&attachment->tenants[i]);
    detached.usage = list;
    Devmux__Report report = REPORT(DETACHED, detached, &detached);
    uplink_report(&attachment->executor->uplink, &report);
}

void connection_hang_up(struct attachment *attachment, const struct status *cause)
{
    struct executor *executor = attachment->executor;
    /* The supervisor holds this socket too: when the executor stops, the goodbye is its to say. */
    if (cause)
        channel_say_goodbye(&attachment->transport.channel, cause);
    poller_remove(&executor->poller, &attachment->transport.channel);
    channel_close(&attachment->transport.channel);
    parking_recall(attachment);
    if (attachment->transport.ring.memory)
        munmap(attachment->transport.ring.memory, sizeof *attachment->transport.ring.memory);
    attachment->transport.ring.memory = NULL;

    attachment->detached = true;
    attachment_pause(attachment);
    DL_DELETE(executor->attachments, attachment);
    DL_APPEND(executor->ending, attachment);
    for (size_t i = 0; i < ALL_STREAMS; i++)
        if (attachment->streams[i])
            stream_cancel(attachment->streams[i], NULL);
    resources_forget(attachment);
    while (attachment->objects)
        object_withdraw(attachment->objects);
    if (attachment->residence.state != RESIDENT)
        attachment_has_news(attachment);
    report_detached(attachment, false, cause);
}

void connection_dismiss(struct attachment *attachment)
{
    if (poll(&(struct pollfd){attachment->transport.channel.fd, POLLRDHUP, 0}, 1, 0) == 1) {
        attachment_wake(attachment);
        connection_serve(attachment);
    }
    if (!attachment->detached)
        connection_hang_up(attachment, NULL);
}

void connection_try_finish(struct attachment *attachment)
{
    struct tenant *end = attachment->tenants + attachment->executor->device_count;
    for (const struct tenant *tenant = attachment->tenants; tenant < end; tenant++)
        if (tenant->scheduling.unfinished || attachment->open_calls ||
            attachment->transport.large_request)
            return;
    if (!suspension_try_finish(attachment))
        return;
    for (size_t i = 0; i < ALL_STREAMS; i++)
        stream_free(attachment->streams[i]);
    for (const struct tenant *tenant = attachment->tenants; tenant < end; tenant++) {
        /* Until they can be freed, the empty regions serve other jobs. */
        if (!(tenant->device->trim_is_due = frees_would_wait(attachment->executor)))
            regions_trim(tenant->device);
        free(tenant->call_costs);
    }
    leave_schedulers(attachment);
    meter_start(attachment);
    report_detached(attachment, true, NULL);
    DL_DELETE(attachment->executor->ending, attachment);
    HASH_DELETE(hh, attachment->executor->by_id, attachment);
    free(attachment);
}
