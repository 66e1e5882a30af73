/* What a small job costs as a process: its start, and its memory. The main thread. */
#include "proto/base/clock.h"
#include "tests/bench/crowd.h"

static const struct job_plan small_job = {MICROSECOND, .steps = 1, .depth = 1};

/* From before the process exists until it has checked a result. */
static bool time_start(struct trial *trial, const struct job_plan *plan, double *ns,
                       struct status *status)
{
    CROWD(crowd);
    if (!crowd_gather(&crowd, trial, plan, 1, status))
        return false;
    *ns = (double)(crowd.board->jobs[0].ready_ns - crowd.board->jobs[0].spawned_ns);
    return crowd_run(&crowd, clock_now(), status);
}

static bool sample_start(struct trial *trial, double *ns, struct status *status)
{
    return time_start(trial, &small_job, ns, status);
}

const struct workload start_workload = {
    .unit = NANOSECONDS,
    .rounds = 5,
    .has_no_session = true,
    .sample = sample_start,
};

static bool measure_memory(struct trial *trial, struct job_plan plan, double *bytes,
                           struct status *status)
{
    struct job_plan plans[CROWD_JOBS];
    for (int i = 0; i < trial->variant; i++)
        plans[i] = plan;
    /* One job goes first, so that the others find their kernel compiled. */
    CROWD(crowd);
    if (!time_start(trial, &plan, bytes, status) ||
        !crowd_gather(&crowd, trial, plans, trial->variant, status))
        return false;
    *bytes = memory_bytes(&crowd.processes, "Pss:");
    if (trial->driver == &devmux_driver)
        *bytes += daemon_memory_bytes();
    return crowd_run(&crowd, clock_now(), status);
}

static bool sample_memory(struct trial *trial, double *bytes, struct status *status)
{
    return measure_memory(trial, small_job, bytes, status);
}

/* The daemon's cache is out of a job's reach, but a kernel that is new is in none. */
static bool sample_cold_memory(struct trial *trial, double *bytes, struct status *status)
{
    struct job_plan plan = small_job;
    plan.salt = clock_now();
    return measure_memory(trial, plan, bytes, status);
}

#define MEMORY .unit = BYTES, .rounds = 1, .warms_itself_up = true, .has_no_session = true

const struct workload memory_workload = {MEMORY, .sample = sample_memory};
const struct workload cold_memory_workload = {MEMORY, .sample = sample_cold_memory};
