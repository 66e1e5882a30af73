/* Settling completions, and the spin and sleep of a waiter. Under the link's lock. */
#include "client/lib/queue/progress.h"

#include <sched.h>
#include <sys/param.h>
#include <utlist.h>

#include "client/lib/link/interrupt.h"
#include "proto/base/spin.h"

/* A failed command also shows as completed, so the count stands only once its notice is in. */
static void refresh(struct attachment *attachment, struct queue *queue)
{
    struct link *link = attachment->link;
    const struct ring_memory *shared = link->ring.memory;
    if (!shared || queue->completed == queue->submitted)
        return;
    uint64_t completed = shared->completed[queue->index];
    uint64_t failures = shared->failures;
    while (attachment->failures_heard < failures && link->lost.code == CODE_OK)
        link_wait(link);
    if (attachment->failures_heard >= failures)
        queue->completed = MAX(queue->completed, completed);
}

/* False if the first completion has not been reached, or another thread is settling it. */
static bool settle_first(struct attachment *attachment, struct queue *queue)
{
    struct link *link = attachment->link;
    struct completion *first = queue->completions;
    if (!first || queue->settling ||
        (first->sequence > queue->completed && link->lost.code == CODE_OK))
        return false;
    first->lost = first->sequence > queue->completed;
    queue->settling = true;
    if (first->reached)
        first->reached(attachment, first);
    queue->settling = false;
    first->done = true;
    DL_DELETE(queue->completions, first);
    if (!queue->completions)
        attachment->awaited[queue->index / 64] &= ~(UINT64_C(1) << queue->index % 64);
    completion_release(first);
    link_wake(link);
    return true;
}

static bool has_unsettled(const struct queue *queue, uint64_t reached)
{
    return queue->completions && queue->completions->sequence <= reached;
}

/* Stops at what has completed by now. Otherwise another thread that keeps queuing reads could keep
 * this one copying their bytes for ever. */
static void settle_queue(struct attachment *attachment, struct queue *queue)
{
    refresh(attachment, queue);
    uint64_t reached = queue->completed;
    while ((has_unsettled(queue, reached) || attachment->link->lost.code != CODE_OK) &&
           settle_first(attachment, queue))
        continue;
}

/* The next queue that has completions; with NULL, the first. The bitmap skips idle queues. */
static struct queue *next_awaited(const struct attachment *attachment, const struct queue *after)
{
    for (uint32_t index = after ? after->index + 1 : 0; index < attachment->queue_count;
         index = (index | 63) + 1) {
        uint64_t rest = attachment->awaited[index / 64] >> index % 64;
        if (rest)
            return attachment->queues[index + __builtin_ctzll(rest)];
    }
    return NULL;
}

void progress_settle(struct attachment *attachment)
{
    for (struct queue *queue = NULL; (queue = next_awaited(attachment, queue));)
        settle_queue(attachment, queue);
}

bool progress_settle_one(struct attachment *attachment, struct queue *queue)
{
    refresh(attachment, queue);
    return settle_first(attachment, queue);
}

void progress_refresh(struct attachment *attachment)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++)
        settle_queue(attachment, attachment->queues[i]);
}

/* Asks the executor to speak up when the queue has completed `sequence`. */
static void watch_for(struct attachment *attachment, struct queue *queue, uint64_t sequence)
{
    /* A watch for an earlier point must stay even if that has passed: its waiter may not know. */
    struct ring_memory *shared = attachment->link->ring.memory;
    uint64_t watched = shared ? shared->watched[queue->index] : queue->watched;
    if (sequence <= queue->completed || (watched && watched <= sequence))
        return;
    if (shared) {
        shared->watched[queue->index] = sequence;
        return;
    }
    Devmux__Watch watch = DEVMUX__WATCH__INIT;
    watch.sequence = queue->watched = sequence;
    Devmux__Request request = REQUEST(WATCH, watch, &watch, .stream = queue->index);
    link_send(attachment->link, &request, -1);
}

/* A Watch for what has completed is answered at once, and so before the ping that follows it. */
void progress_ask(struct attachment *attachment, struct queue *queue, uint64_t sequence)
{
    if (attachment->link->ring.memory || sequence <= queue->completed)
        return;
    watch_for(attachment, queue, queue->completed + 1);
    link_round_trip(attachment->link);
}

/* Keeps the lock, so that a sleep may follow it. */
static bool has_passed(const struct attachment *attachment, const struct queue *queue,
                       uint64_t sequence)
{
    const struct ring_memory *shared = attachment->link->ring.memory;
    return sequence <= queue->completed || (shared && sequence <= shared->completed[queue->index]);
}

static void spin(struct link *link, const struct queue *queue, uint64_t sequence, uint64_t start)
{
    const _Atomic uint64_t *completed = &link->ring.memory->completed[queue->index];
    struct spin_history history = link->spins;
    pthread_mutex_unlock(&link->lock);
    for (uint64_t now = start; *completed < sequence && spin_again(&history, start, &now);)
        continue;
    pthread_mutex_lock(&link->lock);
    link->spins = history;
}

bool progress_spin_for_first(struct attachment *attachment, const struct queue *queue)
{
    if (!attachment->link->ring.memory || !queue->completions)
        return false;
    spin(attachment->link, queue, queue->completions->sequence, clock_now());
    return true;
}

/* The device is idle until a job has seen its last command end, so that one is always spun for. */
static bool should_spin(const struct queue *queue, uint64_t sequence)
{
    return sequence == queue->submitted || spin_may_pay(&queue->waits);
}

bool progress_try_wait(struct attachment *attachment, struct queue *queue, uint64_t sequence,
                       struct status *status)
{
    struct link *link = attachment->link;
    uint64_t start = has_passed(attachment, queue, sequence) ? 0 : clock_now();
    if (start && link->ring.memory && should_spin(queue, sequence))
        spin(link, queue, sequence, start);
    while (!has_passed(attachment, queue, sequence) && link->lost.code == CODE_OK) {
        watch_for(attachment, queue, sequence);
        if (!has_passed(attachment, queue, sequence))
            link_wait(link);
        if (status && !has_passed(attachment, queue, sequence) &&
            !interrupt_check(&link->lock, status))
            return false;
    }
    if (start)
        spin_note_wait(&queue->waits, clock_now() - start);
    refresh(attachment, queue);
    return true;
}

void progress_wait(struct attachment *attachment, struct queue *queue, uint64_t sequence)
{
    progress_try_wait(attachment, queue, sequence, NULL);
}

/* On a lost link only another thread's settling is left to wait for, and that signals `changed`. */
static void sleep_on(struct link *link)
{
    if (link->lost.code == CODE_OK)
        link_wait(link);
    else
        pthread_cond_wait(&link->changed, &link->lock);
}

void progress_wait_for_any(struct attachment *attachment)
{
    bool lost = attachment->link->lost.code != CODE_OK;
    bool any = false;
    for (struct queue *queue = NULL; (queue = next_awaited(attachment, queue));) {
        any = true;
        if (queue->settling)
            continue;
        watch_for(attachment, queue, queue->completions->sequence);
        if (lost || has_passed(attachment, queue, queue->completions->sequence))
            return;
    }
    if (any) {
        sleep_on(attachment->link);
    } else { /* other threads are about to add theirs */
        pthread_mutex_unlock(&attachment->link->lock);
        sched_yield();
        pthread_mutex_lock(&attachment->link->lock);
    }
}

/* Work that a completion followed on other queues has completed too, and the bytes of its reads
 * must be in the program's memory before the wait returns. */
static void settle_all_reached(struct attachment *attachment)
{
    for (struct queue *queue = NULL; (queue = next_awaited(attachment, queue));)
        progress_ask(attachment, queue, queue->last_read);
    progress_settle(attachment);
    for (struct queue *queue = NULL; (queue = next_awaited(attachment, queue));) {
        uint64_t reached = queue->completed;
        /* Another thread that is settling may stop after one. */
        while (has_unsettled(queue, reached))
            if (!settle_first(attachment, queue))
                pthread_cond_wait(&attachment->link->changed, &attachment->link->lock);
    }
}

bool completion_try_finish(struct attachment *attachment, const struct completion *completion,
                           struct status *status)
{
    struct queue *queue = completion->queue;
    /* One at a time, so that a long read is copied out piece by piece while the device goes on. */
    while (!completion->done) {
        if (queue->settling) {
            pthread_cond_wait(&attachment->link->changed, &attachment->link->lock);
            continue;
        }
        if (!progress_try_wait(attachment, queue, queue->completions->sequence, status))
            return false;
        settle_queue(attachment, queue);
    }
    settle_all_reached(attachment);
    return true;
}

void completion_finish(struct attachment *attachment, const struct completion *completion)
{
    completion_try_finish(attachment, completion, NULL);
}

void progress_settle_lost(struct attachment *attachment)
{
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        struct queue *queue = attachment->queues[i];
        for (settle_queue(attachment, queue); queue->completions; settle_queue(attachment, queue))
            pthread_cond_wait(&attachment->link->changed, &attachment->link->lock);
    }
}

void progress_drain(struct attachment *attachment, struct queue *queue)
{
    struct completion end = {.references = 1};
    completion_enlist(queue, &end);
    completion_finish(attachment, &end);
    failure_release(end.failure);
}
