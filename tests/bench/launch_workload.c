/* The cost of launching a kernel that does almost nothing. The main thread. */
#include <inttypes.h>

#include "proto/base/clock.h"
#include "tests/bench/workload.h"

enum {
    ITEMS = 64,
    ROUND_TRIPS = 32
};

/* A launch that is lost, repeated or out of order changes the result. */
static const char source[] = "kernel void fold(global unsigned *x, int value)"
                             "{ x[get_global_id(0)] = x[get_global_id(0)] * 31 + value; }";

/* They fold in the values from 1 to `count`. */
static bool launch_all(struct trial *trial, int count, struct status *status)
{
    struct launch_state *state = trial->state;
    const struct driver *driver = trial->driver;
    for (int value = 1; value <= count; value++) {
        state->launch.operands[1].i32 = value;
        if (!driver->launch(trial->session, &state->launch, status) ||
            (trial->variant == LAUNCH_AND_WAIT && !driver->sync(trial->session, status)))
            return false;
    }
    return true;
}

static bool record(struct trial *trial, struct status *status)
{
    return trial->driver->record_begin(trial->session, status) &&
           launch_all(trial, BURST_LAUNCHES, status) &&
           trial->driver->record_end(trial->session, status);
}

static bool prepare(struct trial *trial, struct status *status)
{
    struct launch_state *state = trial->state;
    *state = (struct launch_state){.launch = {.grid = {{ITEMS, 1}, {ITEMS, 1}},
                                              .operands = {{OPERAND_TENSOR}, {OPERAND_INT}}}};
    const struct driver *driver = trial->driver;
    const uint32_t zeros[ITEMS] = {0};
    return driver->compile(trial->session, source, (const char *[]){"fold"}, 1, status) &&
           driver->tensor_create(trial->session, 0, (struct layout){DEVMUX_U32, 1, ITEMS},
                                 status) &&
           driver->write(trial->session, 0, zeros, sizeof zeros, status) &&
           (trial->variant != LAUNCH_REPLAY || record(trial, status));
}

static bool sample(struct trial *trial, double *ns, struct status *status)
{
    struct launch_state *state = trial->state;
    const struct driver *driver = trial->driver;
    const bool waits = trial->variant == LAUNCH_AND_WAIT;
    const int count = waits ? ROUND_TRIPS : BURST_LAUNCHES;
    for (int value = 1; value <= count; value++)
        state->expected = state->expected * 31 + value;

    uint64_t start = clock_now();
    if (trial->variant == LAUNCH_REPLAY ? !driver->replay(trial->session, status)
                                        : !launch_all(trial, count, status))
        return false;
    uint64_t submitted = clock_now();
    if (!waits && !driver->sync(trial->session, status))
        return false;
    uint64_t end = waits || trial->variant == LAUNCH_SUBMIT ? submitted : clock_now();
    *ns = (double)(end - start) / count;
    if (trial->variant != LAUNCH_SUBMIT)
        trial->operations += count;
    return true;
}

static bool check(struct trial *trial, double *digest, struct status *status)
{
    const struct launch_state *state = trial->state;
    uint32_t x[ITEMS];
    if (!trial->driver->read(trial->session, 0, x, sizeof x, status))
        return false;
    for (int i = 0; i < ITEMS; i++)
        if (x[i] != state->expected)
            return wrong_result(status, "element %d is %" PRIu32 ", not %" PRIu32, i, x[i],
                                state->expected);
    *digest = x[0];
    return true;
}

const struct workload launch_workload = {
    .unit = NANOSECONDS,
    .rounds = 61,
    .needs_kernels = true,
    .state_size = sizeof(struct launch_state),
    .prepare = prepare,
    .sample = sample,
    .check = check,
};
