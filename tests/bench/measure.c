/*
 * Interleaving the two sides, on the main thread. They run the same rounds, and swap places in
 * each, so that neither the machine's drift nor going first favours one.
 */
#include "tests/bench/measure.h"

#include <math.h>

#include "proto/base/clock.h"
#include "tests/bench/usage.h"

enum {
    WARM_UP_ROUNDS = 2,
    MIN_ROUNDS = 5
};

/* On a slow or busy machine a run stops early, so that the whole table stays short. */
#define RUN_BUDGET SECOND

/* Relative. It leaves room for compilers that round differently. */
#define DIGEST_TOLERANCE 1e-4

struct side {
    const char *name;
    struct trial trial;
    double *samples;
    double digest;
    double cpu_ns; /* of this process */
};

struct contest {
    const struct workload *workload;
    struct side sides[2]; /* devmux first */
    int side_count;
    int rounds;
    double daemon_cpu_ns;
};

static void contest_end(struct contest *contest)
{
    for (struct side *side = contest->sides; side < contest->sides + contest->side_count; side++) {
        if (side->trial.state && contest->workload->release)
            contest->workload->release(&side->trial);
        if (side->trial.session)
            side->trial.driver->close(side->trial.session);
        free(side->trial.state);
        free(side->samples);
    }
}

static bool start_side(struct side *side, const struct workload *workload, struct status *status)
{
    struct trial *trial = &side->trial;
    trial->state = calloc(1, workload->state_size + 1);
    side->samples = calloc(workload->rounds, sizeof *side->samples);
    if (!trial->state || !side->samples)
        return out_of_memory(status);
    bool ok =
        (workload->has_no_session || trial->driver->open(trial->info, &trial->session, status)) &&
        (!workload->prepare || workload->prepare(trial, status));
    for (int i = 0; ok && !workload->warms_itself_up && i < WARM_UP_ROUNDS; i++)
        ok = workload->sample(trial, side->samples, status);
    trial->operations = 0;
    return ok || fail_within(status, "%s", side->name);
}

static bool run_rounds(struct contest *contest, struct status *status)
{
    const uint64_t deadline = clock_now() + RUN_BUDGET;
    const struct processes own = {{getpid()}, 1}, daemon = daemon_processes();
    contest->daemon_cpu_ns = -cpu_time_ns(&daemon);
    int round = 0;
    for (; round < contest->workload->rounds && (round < MIN_ROUNDS || clock_now() < deadline);
         round++) {
        for (int i = 0; i < contest->side_count; i++) {
            struct side *side = &contest->sides[(round + i) % contest->side_count];
            side->cpu_ns -= cpu_time_ns(&own);
            if (!contest->workload->sample(&side->trial, &side->samples[round], status))
                return fail_within(status, "%s", side->name);
            side->cpu_ns += cpu_time_ns(&own);
        }
    }
    contest->daemon_cpu_ns += cpu_time_ns(&daemon);
    contest->rounds = round;
    return true;
}

static bool check_results(struct contest *contest, struct status *status)
{
    for (struct side *side = contest->sides; side < contest->sides + contest->side_count; side++)
        if (!contest->workload->check(&side->trial, &side->digest, status))
            return fail_within(status, "%s", side->name);
    const struct side *devmux = &contest->sides[0], *baseline = &contest->sides[1];
    return contest->side_count == 1 ||
           fabs(devmux->digest - baseline->digest) <= DIGEST_TOLERANCE * fabs(baseline->digest) ||
           wrong_result(status, "%s gives %.9g, but %s gives %.9g", devmux->name, devmux->digest,
                        baseline->name, baseline->digest);
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *samples, int count)
{
    qsort(samples, count, sizeof *samples, compare);
    return (samples[(count - 1) / 2] + samples[count / 2]) / 2;
}

static struct side side_of(struct entrant entrant)
{
    return (struct side){entrant.name, {entrant.driver, entrant.info, .variant = entrant.variant}};
}

static double cpu_of(const struct side *side, double daemon_ns)
{
    return side->trial.operations ? (side->cpu_ns + daemon_ns) / (double)side->trial.operations
                                  : NAN;
}

bool measure(const struct workload *workload, struct entrant devmux, struct entrant baseline,
             struct measurement *measurement, struct status *status)
{
    CLEANUP(contest_end)
    struct contest contest = {
        .workload = workload,
        .sides = {side_of(devmux), side_of(baseline)},
        .side_count = baseline.driver ? 2 : 1,
    };
    for (int i = 0; i < contest.side_count; i++)
        if (!start_side(&contest.sides[i], workload, status))
            return false;
    bool checkable = workload->check && (devmux.info->runs_kernels || !workload->needs_kernels);
    if (!run_rounds(&contest, status) || (checkable && !check_results(&contest, status)))
        return false;
    /* With two sides in the daemon, its time cannot be told apart. */
    double shared = baseline.driver == &devmux_driver ? NAN : 0;
    *measurement = (struct measurement){
        .baseline = baseline.driver ? median(contest.sides[1].samples, contest.rounds) : NAN,
        .devmux = median(contest.sides[0].samples, contest.rounds),
        .baseline_cpu_ns = cpu_of(&contest.sides[1], shared),
        .devmux_cpu_ns = cpu_of(&contest.sides[0], contest.daemon_cpu_ns + shared),
        .rounds = contest.rounds,
    };
    return true;
}
