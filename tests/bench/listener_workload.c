/*
 * What a trace listener adds to a burst of launches, while it is there and after it has gone. Both
 * sides go through devmux, and a listener hears every executor of its platform, so it is registered
 * only within its own side's round. The main thread.
 */
#include <inttypes.h>

#include "tests/bench/measure.h"

enum {
    /* Of bursts. The first ones pay for an executor's start, or for its switch to tracing. */
    UNTIMED = 4,
    TIMED = 15
};

/* The burst case, on this trial's session. */
static struct trial burst_of(const struct trial *trial)
{
    return (struct trial){trial->driver, trial->info, trial->session, LAUNCH_BURST, trial->state};
}

static bool prepare(struct trial *trial, struct status *status)
{
    struct trial burst = burst_of(trial);
    return launch_workload.prepare(&burst, status);
}

/* Gives the median of `count` bursts, at most TIMED. */
static bool run_bursts(const struct trial *trial, int count, double *ns, struct status *status)
{
    struct trial burst = burst_of(trial);
    double samples[TIMED];
    for (int i = 0; i < count; i++)
        if (!launch_workload.sample(&burst, &samples[i], status))
            return false;
    *ns = median(samples, count);
    return true;
}

/* Runs the untimed bursts and `timed` more. On the side that has one, a listener hears them all. */
static bool run_heard(const struct trial *trial, int timed, double *ns, struct status *status)
{
    const bool listens = trial->variant == WITH_LISTENER;
    if ((listens && !session_listen(trial->session, status)) ||
        !run_bursts(trial, UNTIMED, ns, status) || (timed && !run_bursts(trial, timed, ns, status)))
        return false;
    if (!listens)
        return true;
    /* Other jobs may add to what it hears. */
    const uint64_t heard = session_stop_listening(trial->session);
    const uint64_t launches = (uint64_t)(UNTIMED + timed) * BURST_LAUNCHES;
    return heard >= launches ||
           wrong_result(status, "the listener accounts for %" PRIu64 " of %" PRIu64 " launches",
                        heard, launches);
}

static bool sample_during(struct trial *trial, double *ns, struct status *status)
{
    return run_heard(trial, TIMED, ns, status);
}

static bool check(struct trial *trial, double *digest, struct status *status)
{
    struct trial burst = burst_of(trial);
    return launch_workload.check(&burst, digest, status);
}

const struct workload listener_workload = {
    .unit = NANOSECONDS,
    .rounds = 5,
    .warms_itself_up = true,
    .needs_kernels = true,
    .state_size = sizeof(struct launch_state),
    .prepare = prepare,
    .sample = sample_during,
    .check = check,
};

/*
 * Each round has a new executor. On a shared one, whatever a listener left behind would slow the
 * baseline too, and cancel out.
 */
static bool sample_after(struct trial *trial, double *ns, struct status *status)
{
    trial->driver->close(trial->session);
    trial->session = NULL;
    double digest = 0;
    return session_open_private(trial->info, &trial->session, status) && prepare(trial, status) &&
           run_heard(trial, 0, ns, status) && run_bursts(trial, TIMED, ns, status) &&
           (!trial->info->runs_kernels || check(trial, &digest, status));
}

const struct workload departed_listener_workload = {
    .unit = NANOSECONDS,
    .rounds = 3,
    .warms_itself_up = true,
    .needs_kernels = true,
    .state_size = sizeof(struct launch_state),
    .prepare = prepare,
    .sample = sample_after,
    .check = check,
};
