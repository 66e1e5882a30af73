/* Submitting to queues, and keeping track of their failures. Under the link's lock. */
#include "client/lib/queue/queue.h"

#include <sys/param.h>
#include <utlist.h>

#include "client/lib/queue/progress.h"

/* The deepest queue if together they leave no room for a replay, else NULL. */
static struct queue *in_the_way_of_replays(const struct attachment *attachment)
{
    struct queue *deepest = NULL;
    uint64_t total = 0;
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        struct queue *queue = attachment->queues[i];
        total += queue->submitted - queue->completed;
        if (!deepest ||
            queue->submitted - queue->completed > deepest->submitted - deepest->completed)
            deepest = queue;
    }
    return total < MAX_REPLAY_BACKLOG ? NULL : deepest;
}

/* Most of the backlog may be over already, on queues that nobody has looked at since. */
static bool await_room_for_replay(struct attachment *attachment, struct status *status)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++)
        progress_ask(attachment, attachment->queues[i], attachment->queues[i]->submitted);
    progress_refresh(attachment);
    struct queue *queue = in_the_way_of_replays(attachment);
    return !queue || progress_try_wait(attachment, queue,
                                       (queue->completed + queue->submitted + 1) / 2, status);
}

/* Every wait drops the lock, so none may come between the write and counting its commands. */
bool queues_submit(struct attachment *attachment, struct queue *const *queues,
                   const uint32_t *counts, size_t queue_count, Devmux__Request *request,
                   struct status *status)
{
    struct link *link = attachment->link;
    uint64_t depth = request->body_case == DEVMUX__REQUEST__BODY_RESET_STREAM ? MAX_RESET_DEPTH
                                                                              : MAX_QUEUE_DEPTH;
    struct packed_request packed;
    request->stream = queues[0]->index;
    link_pack(link, request, &packed);
    while (link_check(link, status)) {
        size_t full = 0;
        while (full < queue_count && queues[full]->submitted - queues[full]->completed < depth)
            full++;
        if (full < queue_count) {
            uint64_t half_empty = queues[full]->submitted - MAX_QUEUE_DEPTH / 2;
            if (!progress_try_wait(attachment, queues[full], half_empty, status))
                return false;
        } else if (request->body_case == DEVMUX__REQUEST__BODY_REPLAY &&
                   in_the_way_of_replays(attachment)) {
            if (!await_room_for_replay(attachment, status))
                return false;
        } else if (!link_has_room(link, &packed)) {
            link_wait_for_room(link);
        } else {
            link_write(link, &packed);
            for (size_t i = 0; i < queue_count; i++) {
                queues[i]->submitted += counts ? counts[i] : 1;
                queues[i]->position = link->ring.position;
            }
            return true;
        }
    }
    return false;
}

bool queue_submit(struct attachment *attachment, struct queue *queue, Devmux__Request *request,
                  struct status *status)
{
    request->unordered |= queue->unordered;
    return queues_submit(attachment, &queue, NULL, 1, request, status);
}

bool queue_follow(struct attachment *attachment, struct queue *queue, const struct queue *other,
                  uint64_t sequence, struct status *status)
{
    Devmux__Wait wait = DEVMUX__WAIT__INIT;
    wait.stream = other->index;
    wait.sequence = sequence;
    Devmux__Request request = REQUEST(WAIT, wait, &wait);
    return queue_submit(attachment, queue, &request, status);
}

void queue_cancel(struct attachment *attachment, const struct queue *queue)
{
    Devmux__Request request = REQUEST(CANCEL, cancel, &empty_message, .stream = queue->index);
    link_post(attachment->link, &request);
    for (uint32_t i = 0; i < queue->side_lane_count; i++) {
        request.stream = queue->side_lanes[i]->index;
        link_post(attachment->link, &request);
    }
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        request.stream = i;
        if (attachment->queues[i]->replaces == queue)
            link_post(attachment->link, &request);
    }
}

bool queue_mark(struct attachment *attachment, struct queue *queue, uint64_t event,
                struct status *status)
{
    Devmux__Mark mark = DEVMUX__MARK__INIT;
    mark.event = event;
    Devmux__Request request = REQUEST(MARK, mark, &mark);
    return queue_submit(attachment, queue, &request, status);
}

static void reset(struct attachment *attachment, struct queue *queue)
{
    Devmux__ResetStream reset = DEVMUX__RESET_STREAM__INIT;
    reset.priority = queue->priority ? (int)queue->priority - DEVMUX_PRIORITY_NORMAL : 0;
    Devmux__Request request =
        REQUEST(RESET_STREAM, reset_stream, &reset, .device = queue->device->index);
    struct status lost_shows_later;
    queue_submit(attachment, queue, &request, &lost_shows_later);
}

static void forget_failure(struct queue *queue)
{
    failure_release(queue->reported);
    queue->reported = queue->failure;
    queue->failure = NULL;
    queue->renewals++;
}

void queues_renew(struct attachment *attachment, const struct failure *failure)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        struct queue *queue = attachment->queues[i];
        if (!queue->failure || queue->failure->fault != failure->fault || queue->renewing)
            continue;
        /* What other threads submit while this waits for room still fails, and is marked so. */
        queue->renewing = true;
        for (uint32_t lane = 0; lane < queue->side_lane_count; lane++)
            reset(attachment, queue->side_lanes[lane]);
        if (queue->lent)
            reset(attachment, queue);
        queue->renewing = false;
        forget_failure(queue);
    }
}

static struct queue *new_queue(struct attachment *attachment, struct status *status)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue) {
        (void)out_of_memory(status);
        return NULL;
    }
    queue->index = attachment->queue_count++;
    queue->device = attachment->devices;
    return attachment->queues[queue->index] = queue;
}

/* An old queue is taken only when it is empty, and if possible with no failure left to report. */
static struct queue *find_spare(struct attachment *attachment, struct status *status)
{
    while (link_check(attachment->link, status)) {
        struct queue *busy = NULL;
        progress_refresh(attachment);
        for (uint32_t i = 0; i < attachment->queue_count; i++) {
            struct queue *queue = attachment->queues[i];
            if (queue->lent)
                continue;
            if (queue->completed < queue->submitted)
                busy = queue;
            else if (!queue->failure || attachment->queue_count == MAX_STREAMS)
                return queue;
        }
        if (attachment->queue_count < MAX_STREAMS)
            return new_queue(attachment, status);
        if (!busy) {
            (void)over_limit(
                status,
                "an open device, with those opened together with it, has at most %d streams",
                MAX_STREAMS);
            break;
        }
        if (!progress_try_wait(attachment, busy, busy->submitted, status))
            break;
    }
    return NULL;
}

bool queue_can_borrow_now(const struct attachment *attachment)
{
    bool found = attachment->queue_count < MAX_STREAMS;
    for (uint32_t i = 0; !found && i < MAX_STREAMS; i++)
        found = !attachment->queues[i]->lent &&
                attachment->queues[i]->completed == attachment->queues[i]->submitted;
    return found;
}

struct queue *queue_borrow(struct device *device, devmux_priority priority, bool unordered,
                           struct status *status)
{
    struct attachment *attachment = device->attachment;
    if ((unsigned)priority > DEVMUX_PRIORITY_HIGH) {
        (void)invalid(status, "%d is not a priority", (int)priority);
        return NULL;
    }
    if (priority == DEVMUX_PRIORITY_NORMAL)
        priority = DEVMUX_PRIORITY_DEFAULT;
    struct queue *queue = find_spare(attachment, status);
    if (!queue)
        return NULL;
    if (queue->failure)
        forget_failure(queue);
    queue->lent = true;
    queue->is_side_lane = false;
    queue->unordered = unordered;
    if (queue->priority != priority || queue->device != device) {
        queue->device = device;
        queue->priority = priority;
        reset(attachment, queue);
    }
    return queue;
}

void queue_give_back(struct attachment *attachment, struct queue *queue)
{
    /* A lane must keep its failure until the replay's end has seen it. */
    while (queue->side_lane_count) {
        struct queue *lane = queue->side_lanes[--queue->side_lane_count];
        struct status lost_shows_later;
        queue_follow(attachment, lane, queue, queue->submitted, &lost_shows_later);
        reset(attachment, lane);
        lane->lent = false;
    }
    if (queue->submitted)
        reset(attachment, queue);
    queue->lent = false;
}

static void handle_failure(struct attachment *attachment, struct queue *queue,
                           const Devmux__Reply *notice)
{
    attachment->has_failed_bytes = true;
    if (queue->is_side_lane) {
        attachment->failures_heard++;
        return;
    }
    struct failure *failure = malloc(sizeof *failure);
    if (!failure) {
        struct status status;
        (void)out_of_memory(&status);
        link_lose(attachment->link, &status);
        return;
    }
    failure->references = 1;
    failure->fault = notice->stream_failure->fault;
    status_from_message(&failure->status, notice->status);
    failure_release(queue->failure);
    queue->failure = failure;
    attachment->failures_heard++;
    for (struct completion *each = queue->completions; each; each = each->next)
        if (each->sequence >= notice->stream_failure->sequence && !each->failure)
            each->failure = failure_hold(failure);
}

void queues_handle_notice(struct link *link, const Devmux__Reply *notice)
{
    struct attachment *attachment = link->owner;
    if (notice->body_case == DEVMUX__REPLY__BODY_STREAM_FAILURE &&
        notice->stream_failure->stream < attachment->queue_count)
        handle_failure(attachment, attachment->queues[notice->stream_failure->stream], notice);
    if (notice->body_case == DEVMUX__REPLY__BODY_PROGRESS &&
        notice->progress->stream < attachment->queue_count) {
        struct queue *queue = attachment->queues[notice->progress->stream];
        queue->completed = MAX(queue->completed, notice->progress->completed);
        queue->watched = 0;
    }
    if (notice->body_case == DEVMUX__REPLY__BODY_RESIZED &&
        notice->resized->device < attachment->device_count) {
        Devmux__Device *described = attachment->attached->devices->devices[notice->resized->device];
        described->memory_bytes = notice->resized->memory_bytes;
        described->max_tensor_bytes = notice->resized->max_tensor_bytes;
    }
}

/* Closing has settled every completion. */
void queues_free(struct attachment *attachment)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        failure_release(attachment->queues[i]->failure);
        failure_release(attachment->queues[i]->reported);
        free(attachment->queues[i]);
    }
}
