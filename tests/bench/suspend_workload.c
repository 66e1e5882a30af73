/* Suspending or waking this process, over one copy of as many bytes. The main thread. */
#include <stdio.h>

#include "proto/base/clock.h"
#include "tests/bench/devctl_run.h"
#include "tests/bench/workload.h"

enum {
    WORDS = (1 << 30) / sizeof(uint64_t),
    MARK_SPACING = 4096 / sizeof(uint64_t)
};

struct state {
    uint64_t *host;
    uint64_t mark;
};

/* With the start of devctl. */
static bool time_verb(char *verb, double *ns, struct status *status)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    uint64_t start = clock_now();
    struct devctl_run run = devctl_start(verb, pid);
    bool ok = devctl_finish(&run, status);
    *ns = (double)(clock_now() - start);
    return ok;
}

static bool sample(struct trial *trial, double *ratio, struct status *status)
{
    struct state *state = trial->state;
    const size_t bytes = WORDS * sizeof(uint64_t);
    state->mark++;
    for (size_t i = 0; i < WORDS; i += MARK_SPACING)
        state->host[i] = state->mark + i;
    double suspend_ns = 0, wake_ns = 0;
    uint64_t start = clock_now();
    if (!trial->driver->write(trial->session, 0, state->host, bytes, status))
        return false;
    double write_ns = (double)(clock_now() - start);
    for (size_t i = 0; i < WORDS; i += MARK_SPACING)
        state->host[i] = 0;
    if (!time_verb("suspend", &suspend_ns, status) || !time_verb("wake", &wake_ns, status))
        return false;
    start = clock_now();
    if (!trial->driver->read(trial->session, 0, state->host, bytes, status))
        return false;
    *ratio = trial->variant == MOVE_WAKE ? wake_ns / write_ns
                                         : suspend_ns / (double)(clock_now() - start);
    for (size_t i = 0; i < WORDS; i += MARK_SPACING)
        if (state->host[i] != state->mark + i)
            return wrong_result(status, "word %zu changed while the job was suspended", i);
    return true;
}

/* One round is enough to make the copy on the host, and each takes seconds. */
static bool prepare(struct trial *trial, struct status *status)
{
    struct state *state = trial->state;
    return trial->driver->buffer_create(trial->session, WORDS * sizeof(uint64_t),
                                        (void **)&state->host, status) &&
           trial->driver->tensor_create(trial->session, 0, (struct layout){DEVMUX_U64, 1, WORDS},
                                        status) &&
           sample(trial, &(double){0}, status);
}

const struct workload suspend_workload = {
    .unit = SLOWDOWN,
    .rounds = 1,
    .warms_itself_up = true,
    .binds_own_figure = true,
    .state_size = sizeof(struct state),
    .prepare = prepare,
    .sample = sample,
};
