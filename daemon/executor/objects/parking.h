/*
 * What is kept so that a job's next allocation needs no round trip: the tensors that it has parked,
 * under the rules in proto/wire/ring.h, and the charges of those that it has released. A recall
 * gives all of that up, so one comes before any count of memory, and before any search for it.
 */
#pragma once

#include "daemon/executor/core/attachment.h"

/* As the job is given a tensor: begins an era, if it has none. */
void parking_open(struct attachment *attachment);

/* Ends its era. A tensor whose commands are unread is left for parking_serve. */
void parking_recall(struct attachment *attachment);

/* Returns whether any attachment had an era. */
bool parking_recall_all(struct executor *executor);

/* After more of its ring has been read. */
static inline void parking_serve(struct attachment *attachment)
{
    if (attachment->parking.state == PARKING_CLOSING)
        parking_recall(attachment);
}

/* How much of the tenant's `memory_bytes` is parked. */
uint64_t parking_bytes(struct tenant *tenant);
