/* Commands joining a stream, and what the job is told of it. The executor's loop. */
#include "daemon/executor/queue/stream.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/executor/core/driver_call.h"
#include "daemon/executor/core/reply.h"
#include "daemon/executor/objects/device_memory.h"
#include "proto/base/heap.h"

/* Above those of a tenant's own stream, whose commands therefore come first. */
#define FIRST_JOB_TICKET (UINT64_C(1) << 62)

static struct stream *new_stream(struct tenant *tenant, uint32_t index, int priority)
{
    struct stream *stream = tenant->attachment->streams[index] = NEW(struct stream);
    stream->attachment = tenant->attachment;
    stream->index = index;
    stream->tenant = tenant;
    stream->priority = priority;
    stream->lane.tenant = &tenant->scheduling;
    return stream;
}

struct stream *stream_of_tenant(struct tenant *tenant)
{
    uint32_t index = MAX_STREAMS + tenant->device->index;
    struct stream *stream = tenant->attachment->streams[index];
    return stream ? stream : new_stream(tenant, index, 1);
}

struct stream *stream_at(struct attachment *attachment, uint32_t index, struct status *status)
{
    if (index >= MAX_STREAMS) {
        (void)invalid(status, "stream %" PRIu32 " is past the limit of %d", index, MAX_STREAMS);
        return NULL;
    }
    struct stream *stream = attachment->streams[index];
    return stream ? stream : new_stream(attachment->tenants, index, 0);
}

bool stream_borrow_vendor(struct stream *stream, struct status *status)
{
    struct device *device = stream->tenant->device;
    if (!stream->vendor)
        stream->vendor = stream_pool_borrow(&device->pool, stream->priority);
    if (stream->vendor)
        return true;
    driver_call_begin(device->executor, stream);
    bool ok =
        device->backend->stream_create(device->vendor, stream->priority, &stream->vendor, status);
    driver_call_end(device->executor);
    return ok;
}

void streams_destroy_surplus(struct device *device)
{
    while (device->pool.surplus_count) {
        struct backend_stream *surplus = stream_pool_take_surplus(&device->pool);
        driver_call_begin(device->executor, NULL);
        device->backend->stream_destroy(surplus);
        driver_call_end(device->executor);
    }
}

void stream_renew(struct stream *stream)
{
    if (stream->vendor)
        stream_pool_return(&stream->tenant->device->pool, stream->priority, stream->vendor,
                           stream->vendor_failed);
    fault_release(stream->fault);
    stream->vendor = NULL;
    stream->fault = NULL;
    stream->vendor_failed = stream->halted = false;
    stream->call_has_failed = false;
}

void stream_free(struct stream *stream)
{
    if (stream)
        stream_renew(stream);
    free(stream);
}

static struct stream *stream_below(struct attachment *attachment, uint32_t index, uint64_t depth,
                                   struct status *status)
{
    struct stream *stream = stream_at(attachment, index, status);
    if (!stream || stream->submitted - attachment->completed[index] < depth)
        return stream;
    (void)over_limit(status, "a stream has more than %d unfinished commands", MAX_QUEUE_DEPTH);
    return NULL;
}

struct stream *stream_with_room(struct attachment *attachment, uint32_t index,
                                struct status *status)
{
    return stream_below(attachment, index, MAX_QUEUE_DEPTH, status);
}

void stream_find_hazards(struct stream *stream, const struct use *uses, uint32_t count,
                         struct dependencies *needs)
{
    for (uint32_t i = 0; i < count; i++) {
        struct touch touch = {uses[i].start, uses[i].end, stream->submitted + 1, stream->index,
                              uses[i].access & ACCESS_WRITE};
        if (!uses[i].memory->untracked)
            hazards_record(&uses[i].memory->hazards, touch, stream->attachment->completed, needs);
    }
}

/* Keeps the waits that no earlier command of the stream already implies. */
static void keep_dependencies(struct stream *stream, struct command *command,
                              const struct dependencies *needs)
{
    for (const struct dependency *need = needs->items; need < needs->items + needs->count; need++) {
        if (need->sequence <= stream->follows[need->stream] && !command->inherits_failure)
            continue;
        stream->follows[need->stream] = MAX(stream->follows[need->stream], need->sequence);
        APPEND(command->dependencies, command->dependency_count) = *need;
    }
}

void stream_append(struct stream *stream, struct command *command, const struct dependencies *needs)
{
    struct device *device = stream->tenant->device;
    struct executor *executor = device->executor;
    command->sequence = ++stream->submitted;
    command->ticket = ++executor->tickets + (stream_is_jobs(stream) ? FIRST_JOB_TICKET : 0);
    command->queued_ns = executor->trace ? clock_now() : 0;
    keep_dependencies(stream, command, needs);
    scheduler_arrive(&device->scheduler, &stream->lane);
    stream->has_events |= command->needs_marker;
    stream->tenant->launches += command->cost != NULL;
    if (command->type->reset && stream->fault && !stream->fault->cause->reported_at)
        stream->fault->cause->reported_at = command->ticket;

    *(stream->head ? &stream->tail->next : &stream->head) = command;
    stream->tail = command;
    if (!stream->held) {
        stream->held = command;
        scheduler_hold(&stream->lane, command->ticket);
        executor->may_admit = true;
    }
}

static bool move_to(struct stream *stream, struct tenant *tenant, struct status *status)
{
    if (stream->tenant == tenant)
        return true;
    if (stream->head)
        return invalid(status, "only an empty stream can move to another device");
    stream_renew(stream);
    stream->tenant = tenant;
    stream->lane.tenant = &tenant->scheduling;
    return true;
}

bool stream_submit(struct attachment *attachment, const Devmux__Request *request,
                   const struct command_type *type, struct status *status)
{
    bool is_reset = type->reset;
    struct stream *stream = stream_below(attachment, request->stream,
                                         is_reset ? MAX_RESET_DEPTH : MAX_QUEUE_DEPTH, status);
    if (!stream || (is_reset && !move_to(stream, &attachment->tenants[request->device], status)))
        return false;

    struct draft draft;
    draft_init(&draft, stream->tenant);
    struct command *command = type->build(&draft, request, status);
    if (command) {
        command->fault = command_check_seals(command);
    } else {
        command = command_new(&empty_command, &draft, 0);
        command->fault = fault_new(status, NULL);
    }
    if (!request->unordered)
        stream_find_hazards(stream, command->uses, command->use_count, &draft.needs);
    stream_append(stream, command, &draft.needs);
    return true;
}

void stream_cancel(struct stream *stream, const struct status *cause)
{
    struct status status = {CODE_CANCELLED, REASON_NONE, "the command was cancelled"};
    struct fault *fault = fault_new(cause ? cause : &status, NULL);
    for (struct command *command = stream->held; command; command = command->next)
        if (!command->fault && !command->type->reset)
            command->fault = fault_hold(fault);
    fault_release(fault);
    stream->attachment->executor->may_admit = true;
}

/* A private executor makes one call at a time, so the other streams' have waited as long. */
void streams_forgive(struct attachment *attachment, uint64_t ns)
{
    for (size_t i = 0; i < MAX_STREAMS; i++)
        if (attachment->streams[i] && attachment->streams[i]->batches)
            attachment->streams[i]->batches->paused_ns += ns;
}

void stream_watch(struct stream *stream, uint64_t sequence)
{
    if (!stream->watched || sequence < stream->watched)
        stream->watched = sequence;
    stream_publish(stream);
}

bool stream_is_awaited(const struct stream *stream)
{
    const struct ring_memory *shared = stream->attachment->transport.ring.memory;
    return stream->watched || (shared && stream_is_jobs(stream) && shared->watched[stream->index]);
}

void stream_publish(struct stream *stream)
{
    struct attachment *attachment = stream->attachment;
    struct ring_memory *shared = stream_is_jobs(stream) ? attachment->transport.ring.memory : NULL;
    uint64_t completed = attachment->completed[stream->index];
    bool wake = stream->watched && stream->watched <= completed;
    if (wake)
        stream->watched = 0;
    if (shared) {
        atomic_store(&shared->completed[stream->index], completed);
        uint64_t watched = atomic_load(&shared->watched[stream->index]);
        if (watched && watched <= completed) {
            atomic_store(&shared->watched[stream->index], 0);
            wake = true;
        }
    }
    if (!wake)
        return;

    Devmux__Progress progress = DEVMUX__PROGRESS__INIT;
    progress.stream = stream->index;
    progress.completed = completed;
    Devmux__Reply notice = REPLY(PROGRESS, progress, &progress);
    attachment_notify(attachment, &notice);
}

/*
 * The same failure, but not yet reported. The job may have been told of the cause long ago, and
 * that must not excuse the host buffers that this stream now leaves unwritten.
 */
static struct fault *unreported(const struct fault *fault)
{
    struct fault *cause = fault_new(&fault->cause->status, NULL);
    cause->id = fault->cause->id;
    struct fault *copy = fault_new(&fault->status, cause);
    fault_release(cause);
    return copy;
}

void stream_stop(struct stream *stream, const struct command *command)
{
    struct attachment *attachment = stream->attachment;
    stream->halted = true;
    stream->fault = unreported(command->fault);
    if (!stream_is_jobs(stream))
        return;

    Devmux__Status status = status_to_message(&command->fault->status);
    Devmux__StreamFailure failure = DEVMUX__STREAM_FAILURE__INIT;
    failure.stream = stream->index;
    failure.sequence = command->sequence;
    failure.fault = command->fault->cause->id;
    Devmux__Reply notice = REPLY(STREAM_FAILURE, stream_failure, &failure, .status = &status);
    attachment_notify(attachment, &notice);
    if (command->fault == command->fault->cause && command->fault->status.code != CODE_CANCELLED)
        tenant_report(stream->tenant, &command->fault->status, false);

    /* Before the command shows as completed, so that the job knows to read the notice first. */
    attachment->transport.failures++;
    if (attachment->transport.ring.memory)
        atomic_store(&attachment->transport.ring.memory->failures, attachment->transport.failures);
}

bool stream_has_device_to_itself(const struct stream *stream)
{
    const struct scheduler *scheduler = &stream->tenant->device->scheduler;
    const struct turn *turn = &scheduler->turn;
    return turn->kind == TURN_OPEN && !scheduler->active->next &&
           stream->tenant->scheduling.fair.priority >= turn->top_priority &&
           scheduler->now >= turn->contended_until_ns;
}

bool stream_may_go_untimed(const struct stream *stream)
{
    return !stream->has_events && !stream->attachment->executor->trace &&
           stream_has_device_to_itself(stream);
}

bool batch_dependencies_retired(const struct stream *stream, const struct batch *batch)
{
    const struct command *command = batch->first;
    for (uint32_t i = 0; i < command->dependency_count; i++)
        if (command->dependencies[i].sequence >
            stream->attachment->completed[command->dependencies[i].stream])
            return false;
    return true;
}

void stream_name_batch(const struct stream *stream, struct status *status)
{
    const struct batch *batch = stream->batches;
    const struct command *first = NULL;
    const struct command *last = stream->head;
    uint32_t suspects = 0;
    const struct command *command = stream->head;
    for (uint32_t i = 0; i < batch->count; i++, command = command->next) {
        if (command->estimate_ns) {
            first = first ? first : command;
            last = command;
            suspects++;
        }
    }
    if (suspects > 1)
        status_prefix(
            status, "one of %" PRIu32 " commands, from %s to %s (DEVMUX_DEBUG_SYNC=1 tells which)",
            suspects, command_name(first).text, command_name(last).text);
    else
        status_prefix(status, "%s", command_name(last).text);
}
