/*
 * Jobs that contend for the device. A job's device time is counted from outside: the kernels that
 * it finished, times the length that each has alone. The main thread.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proto/base/clock.h"
#include "tests/bench/crowd.h"
#include "tests/bench/measure.h"
#include "tests/bench/spinner.h"

#define RUN_IN (100 * MILLISECOND)
#define DEEP_QUEUE (40 * MILLISECOND)

/* Of the time that passed, with room for the error in the kernels' lengths. */
#define MOST_BUSY 1.15

struct state {
    double ns_per_step;
    uint64_t from_ns, to_ns; /* the part of the latest run that counts */
};

static bool prepare(struct trial *trial, struct status *status)
{
    struct state *state = trial->state;
    struct spinner spinner = {trial->driver, trial->session};
    state->ns_per_step = 1;
    return !trial->info->runs_kernels ||
           (spinner_prepare(&spinner, trial->info, MILLISECOND, 1000, status) &&
            spinner_calibrate(&spinner, &state->ns_per_step, status) &&
            spinner_check(&spinner, status));
}

static struct job_plan plan_for(const struct trial *trial, int index, uint64_t kernel_ns)
{
    const struct state *state = trial->state;
    struct job_plan plan = {kernel_ns, (int32_t)((double)kernel_ns / state->ns_per_step),
                            trial->variant & JOBS_WAIT ? 1 : (int)(DEEP_QUEUE / kernel_ns)};
    if (trial->variant & JOBS_APART)
        snprintf(plan.group, sizeof plan.group, "bench-%d", index);
    return plan;
}

static bool contend(struct crowd *crowd, struct trial *trial, const struct job_plan *plans,
                    int count, int seconds, struct status *status)
{
    struct state *state = trial->state;
    if (!crowd_gather(crowd, trial, plans, count, status))
        return false;
    state->from_ns = clock_now() + RUN_IN;
    state->to_ns = state->from_ns + seconds * SECOND;
    return crowd_run(crowd, state->to_ns, status);
}

/* As a fraction of the time. A round that lies partly outside it counts in proportion. */
static double busy_between(const struct job_record *job, uint64_t from_ns, uint64_t to_ns)
{
    double rounds = 0;
    for (const struct round *round = job->rounds; round < job->rounds + job->round_count; round++)
        if (round->start_ns < to_ns && round->end_ns > from_ns)
            rounds += (double)(MIN(round->end_ns, to_ns) - MAX(round->start_ns, from_ns)) /
                      (double)(round->end_ns - round->start_ns);
    return rounds * job->plan.depth * (double)job->plan.kernel_ns / (double)(to_ns - from_ns);
}

static double busy(const struct crowd *crowd, const struct trial *trial, int index)
{
    const struct state *state = trial->state;
    return busy_between(&crowd->board->jobs[index], state->from_ns, state->to_ns);
}

static double total_busy(const struct crowd *crowd, const struct trial *trial)
{
    double total = 0;
    for (int i = 0; i < crowd->processes.count; i++)
        total += busy(crowd, trial, i);
    return total;
}

/* Kernels that overlap, or run faster than they did alone, leave the jobs' shares unknown. */
static double if_possible(double figure, const struct crowd *crowd, const struct trial *trial)
{
    const double total = total_busy(crowd, trial);
    if (total <= MOST_BUSY)
        return figure;
    fprintf(stderr,
            "devmux-bench: no figure %s, since the kernels' lengths add up to %.2f times the time "
            "that passed\n",
            crowd->board->is_direct ? "for the baseline" : "through devmux", total);
    return NAN;
}

static double p99_latency(const struct job_record *job)
{
    static double samples[MAX_ROUNDS];
    for (int i = 0; i < job->round_count; i++)
        samples[i] = (double)(job->rounds[i].end_ns - job->rounds[i].start_ns);
    median(samples, job->round_count);
    return samples[job->round_count * 99 / 100];
}

/* Job 0 is a server with short kernels, and job 1, if it is there, the flood. */
static bool serve(struct crowd *crowd, struct trial *trial, int count, int seconds,
                  struct status *status)
{
    struct job_plan plans[] = {plan_for(trial, 0, 200 * MICROSECOND),
                               plan_for(trial, 1, MILLISECOND)};
    plans[0].depth = 1;
    plans[0].pause_ns = 3 * MILLISECOND;
    strcpy(plans[0].priority, "high");
    strcpy(plans[1].priority, "low");
    return contend(crowd, trial, plans, count, seconds, status);
}

static bool sample_priority(struct trial *trial, double *ns, struct status *status)
{
    CROWD(alone);
    CROWD(flooded);
    if (!serve(&alone, trial, 1, 1, status) || !serve(&flooded, trial, 2, 2, status))
        return false;
    *ns = p99_latency(&flooded.board->jobs[0]) - p99_latency(&alone.board->jobs[0]);
    return true;
}

/* A request is 20 kernels of the flood's length, queued together. Five seconds have 300 of them. */
static bool sample_request(struct trial *trial, double *slowdown, struct status *status)
{
    struct job_plan plans[] = {plan_for(trial, 0, MILLISECOND / 2),
                               plan_for(trial, 1, MILLISECOND / 2)};
    plans[0].depth = 20;
    plans[0].pause_ns = 5 * MILLISECOND;
    strcpy(plans[0].priority, "high");
    strcpy(plans[1].priority, "low");
    CROWD(alone);
    CROWD(flooded);
    if (!contend(&alone, trial, plans, 1, 5, status) ||
        !contend(&flooded, trial, plans, 2, 5, status))
        return false;
    *slowdown = p99_latency(&flooded.board->jobs[0]) / p99_latency(&alone.board->jobs[0]);
    return true;
}

static bool sample_flood(struct trial *trial, double *fraction, struct status *status)
{
    CROWD(crowd);
    if (!serve(&crowd, trial, 2, 1, status))
        return false;
    *fraction = if_possible(busy(&crowd, trial, 1) / (1 - busy(&crowd, trial, 0)), &crowd, trial);
    return true;
}

/* The lightest job has the longest kernels, which is what would favour it. */
static bool sample_weights(struct trial *trial, double *points, struct status *status)
{
    struct job_plan plans[] = {plan_for(trial, 0, 3 * MILLISECOND), plan_for(trial, 1, MILLISECOND),
                               plan_for(trial, 2, MILLISECOND / 2)};
    for (int i = 0; i < 3; i++)
        snprintf(plans[i].weight, sizeof plans[i].weight, "%d", 1 << i);
    CROWD(crowd);
    if (!contend(&crowd, trial, plans, 3, 2, status))
        return false;
    *points = 0;
    for (int i = 0; i < 3; i++)
        *points = MAX(*points, 100 * fabs(busy(&crowd, trial, i) / total_busy(&crowd, trial) -
                                          (1 << i) / 7.0));
    *points = if_possible(*points, &crowd, trial);
    return true;
}

/* The gap between two kernels is a good part of a short one, so its length is taken with that. */
static bool sample_short(struct trial *trial, double *points, struct status *status)
{
    struct job_plan plans[] = {plan_for(trial, 0, 10 * MICROSECOND),
                               plan_for(trial, 1, 3 * MILLISECOND)};
    CROWD(alone);
    CROWD(crowd);
    if (trial->info->runs_kernels) {
        if (!contend(&alone, trial, plans, 1, 1, status))
            return false;
        plans[0].kernel_ns = (uint64_t)((double)plans[0].kernel_ns / busy(&alone, trial, 0));
    }
    if (!contend(&crowd, trial, plans, 2, 2, status))
        return false;
    *points = if_possible(100 * fabs(busy(&crowd, trial, 0) / total_busy(&crowd, trial) - 0.5),
                          &crowd, trial);
    return true;
}

static bool sample_cap(struct trial *trial, double *points, struct status *status)
{
    const struct state *state = trial->state;
    struct job_plan plan = plan_for(trial, 0, MILLISECOND);
    strcpy(plan.device_time, "30%");
    CROWD(crowd);
    if (!contend(&crowd, trial, &plan, 1, 2, status))
        return false;
    *points = 0;
    for (uint64_t from = state->from_ns; from + SECOND <= state->to_ns; from += SECOND / 10)
        *points = MAX(*points,
                      100 * fabs(busy_between(&crowd.board->jobs[0], from, from + SECOND) - 0.3));
    *points = if_possible(*points, &crowd, trial);
    return true;
}

static bool sample_equal(struct trial *trial, double *fraction, struct status *status)
{
    struct job_plan plans[4];
    for (int i = 0; i < 4; i++)
        plans[i] = plan_for(trial, i, MILLISECOND);
    CROWD(one);
    CROWD(four);
    if (!contend(&one, trial, plans, 1, 1, status))
        return false;
    double alone = total_busy(&one, trial);
    if (!contend(&four, trial, plans, 4, 1, status))
        return false;
    *fraction = if_possible(total_busy(&four, trial) / alone, &four, trial);
    return true;
}

/* Each job checks its own results. */
#define SHARING_WORKLOAD(its_unit, its_sample)                                              \
    {                                                                                       \
        .unit = (its_unit), .rounds = 1, .warms_itself_up = true, .binds_own_figure = true, \
        .state_size = sizeof(struct state), .prepare = prepare, .sample = (its_sample)      \
    }

const struct workload priority_workload = SHARING_WORKLOAD(NANOSECONDS, sample_priority);
const struct workload request_workload = SHARING_WORKLOAD(SLOWDOWN, sample_request);
const struct workload flood_workload = SHARING_WORKLOAD(FRACTION, sample_flood);
const struct workload weights_workload = SHARING_WORKLOAD(POINTS, sample_weights);
const struct workload short_workload = SHARING_WORKLOAD(POINTS, sample_short);
const struct workload cap_workload = SHARING_WORKLOAD(POINTS, sample_cap);
const struct workload equal_workload = SHARING_WORKLOAD(FRACTION, sample_equal);
