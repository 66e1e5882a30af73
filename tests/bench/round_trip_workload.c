/* A small request, as a server has them: a write, a launch and a read. The main thread. */
#include <inttypes.h>

#include "proto/base/clock.h"
#include "tests/bench/workload.h"

enum {
    ITEMS = 1024,
    GROUP = 64,
    ROUND_TRIPS = 32
};

static const char source[] = "kernel void triple(global unsigned *x) { x[get_global_id(0)] *= 3; }";

/* Each trip sends what the one before brought back. */
struct state {
    uint32_t x[ITEMS];
    uint32_t factor;
};

static bool prepare(struct trial *trial, struct status *status)
{
    struct state *state = trial->state;
    for (uint32_t i = 0; i < ITEMS; i++)
        state->x[i] = i;
    state->factor = 1;
    return trial->driver->compile(trial->session, source, (const char *[]){"triple"}, 1, status) &&
           trial->driver->tensor_create(trial->session, 0, (struct layout){DEVMUX_U32, 1, ITEMS},
                                        status);
}

static bool sample(struct trial *trial, double *ns, struct status *status)
{
    static const struct launch launch = {.grid = {{ITEMS, 1}, {GROUP, 1}},
                                         .operands = {{OPERAND_TENSOR}}};
    struct state *state = trial->state;
    const struct driver *driver = trial->driver;
    uint64_t start = clock_now();
    for (int i = 0; i < ROUND_TRIPS; i++, state->factor *= 3)
        if (!driver->write(trial->session, 0, state->x, sizeof state->x, status) ||
            !driver->launch(trial->session, &launch, status) ||
            !driver->read(trial->session, 0, state->x, sizeof state->x, status))
            return false;
    *ns = (double)(clock_now() - start) / ROUND_TRIPS;
    trial->operations += ROUND_TRIPS;
    return true;
}

static bool check(struct trial *trial, double *digest, struct status *status)
{
    const struct state *state = trial->state;
    for (uint32_t i = 0; i < ITEMS; i++)
        if (state->x[i] != i * state->factor)
            return wrong_result(status, "element %" PRIu32 " is %" PRIu32 ", not %" PRIu32, i,
                                state->x[i], i * state->factor);
    *digest = state->factor;
    return true;
}

const struct workload round_trip_workload = {
    .unit = NANOSECONDS,
    .rounds = 61,
    .needs_kernels = true,
    .state_size = sizeof(struct state),
    .prepare = prepare,
    .sample = sample,
    .check = check,
};
