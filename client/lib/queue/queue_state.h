/*
 * The job's picture of one of the executor's streams: what has been submitted, what has
 * completed, what has failed, and who is waiting. A queue lasts as long as its attachment, and
 * is lent to one devmux_stream at a time.
 */
#pragma once

#include "client/lib/queue/attachment.h"

struct queue {
    uint32_t index;
    struct device *device;
    bool lent, unordered;
    devmux_priority priority; /* normal is kept as the default, with which a stream starts */
    uint64_t submitted, completed;
    uint64_t position;  /* the ring's, after its latest command */
    uint64_t watched;   /* by a Watch request that is unanswered */
    uint64_t last_read; /* the latest command whose bytes the job must take out of staging */
    size_t callbacks;   /* among `completions` */
    struct wait_history waits;

    struct failure *failure; /* since the last reset; the job has not been told */
    bool renewing;
    struct failure *reported; /* the one before that */
    uint64_t renewals;

    struct completion *completions; /* in order, and none of them done */
    bool settling;                  /* a thread is in the first one's `reached` */

    /* Where graphs that are replayed here put their other branches. Borrowed on first use. They
     * fail, are cancelled and are renewed with this queue, and report nothing themselves. */
    struct queue *side_lanes[MAX_GRAPH_LANES - 1];
    uint32_t side_lane_count;
    bool is_side_lane;

    /* See call_queue.h. */
    struct queue *last_call_queue; /* of a default queue: the first to try for the next call */
    const struct queue *replaces;  /* the default queue, with which this one is cancelled */

    struct staging *staging; /* where its pieces are, while it has any */
    uint32_t pieces;
};
