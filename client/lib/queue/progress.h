/* Learning how far the executor has come, and waiting for more. Everything here may wait. */
#pragma once

#include "client/lib/queue/completion.h"

/* To settle a completion is to run its `reached` and mark it done. This settles all that the
 * executor has reached, and on a lost link all. */
void progress_settle(struct attachment *attachment);

/* Settles the queue's first completion. False if that has not been reached. */
bool progress_settle_one(struct attachment *attachment, struct queue *queue);

/* As progress_settle, and also for the queues that have no completions. */
void progress_refresh(struct attachment *attachment);

/* Waits until the queue has completed and settled all that it has now, or the link is lost. */
void progress_drain(struct attachment *attachment, struct queue *queue);

/* For a lost link. Returns when every completion is settled, by this thread or by another. */
void progress_settle_lost(struct attachment *attachment);

/* Without a ring the executor speaks only when asked: learns whether `sequence` has completed. */
void progress_ask(struct attachment *attachment, struct queue *queue, uint64_t sequence);

/* Waits until the queue has completed `sequence`, or the link is lost. */
void progress_wait(struct attachment *attachment, struct queue *queue, uint64_t sequence);

/* As progress_wait, but false if interrupted. With a NULL `status` it cannot be interrupted. */
bool progress_try_wait(struct attachment *attachment, struct queue *queue, uint64_t sequence,
                       struct status *status);

/* Gives the queue's first completion a moment to be reached. False if it has not waited at all. */
bool progress_spin_for_first(struct attachment *attachment, const struct queue *queue);

/* Sleeps until any completion may be done, or link_wake is called. */
void progress_wait_for_any(struct attachment *attachment);

/* Waits until it is done, and every read that it follows has filled its memory. */
void completion_finish(struct attachment *attachment, const struct completion *completion);

/* As completion_finish, but false if interrupted. With a NULL `status` it cannot be interrupted. */
bool completion_try_finish(struct attachment *attachment, const struct completion *completion,
                           struct status *status);
