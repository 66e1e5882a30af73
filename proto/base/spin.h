/*
 * Waiting briefly without sleeping. A spinner yields, so that its peer or a CPU device's thread can
 * have the core. On a node whose cores are all busy a yield gives away a whole time slice, whereas
 * a sleeper is woken at once, so a spinner that keeps losing its core stops for a while.
 */
#pragma once

#include <sched.h>
#include <stdbool.h>

#include "proto/base/clock.h"

#define SPIN_TIME (50 * MICROSECOND)
#define SPIN_LONG_WAIT (5 * SPIN_TIME) /* too long for a spin, even less the time to wake */
#define SPIN_LOST_CORE (500 * MICROSECOND)
#define SPIN_REST (100 * MILLISECOND)

enum {
    SPIN_LOSS = 8, /* what a lost core adds to the score; any other yield takes 1 away */
    SPIN_MOST_LOST = 3 * SPIN_LOSS,
    SPIN_MOST_LONG_WAITS = 4
};

/* Of waits for one kind of thing. Starts zeroed. */
struct wait_history {
    unsigned long_waits; /* in a row */
};

static inline void spin_note_wait(struct wait_history *history, uint64_t ns)
{
    if (ns < SPIN_LONG_WAIT)
        history->long_waits = 0;
    else if (history->long_waits < SPIN_MOST_LONG_WAITS)
        history->long_waits++;
}

/* A spin that ends in sleep anyway has only taken a core from a CPU device's kernels. */
static inline bool spin_may_pay(const struct wait_history *history)
{
    return history->long_waits < SPIN_MOST_LONG_WAITS;
}

/* Starts zeroed. */
struct spin_history {
    unsigned score;
    uint64_t resting_until_ns;
};

/* Yields once, unless the spin that began at `since_ns` is over. `*now` is kept up to date. */
static inline bool spin_again(struct spin_history *history, uint64_t since_ns, uint64_t *now)
{
    uint64_t before = *now;
    if (before - since_ns >= SPIN_TIME || before < history->resting_until_ns)
        return false;
    sched_yield();
    *now = clock_now();
    if (*now - before < SPIN_LOST_CORE)
        history->score -= history->score > 0;
    else if (history->score + SPIN_LOSS < SPIN_MOST_LOST)
        history->score += SPIN_LOSS;
    else
        history->resting_until_ns = *now + SPIN_REST;
    return true;
}
