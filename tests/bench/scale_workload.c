/*
 * Many jobs, tensors, streams or queued launches; the variant says how many. Through devmux only,
 * and each side on an executor of its own. To the daemon, each connection is a job. The main
 * thread.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "proto/base/clock.h"
#include "tests/bench/usage.h"
#include "tests/bench/workload.h"

enum {
    ITEMS = 64,
    LAUNCHES = 2000,
    TURNS = 200,
};

static const char source[] = "kernel void count(global unsigned *x) { x[get_global_id(0)]++; }";

/* A job, a tensor or a stream. What it does not have of its own is the first member's. */
struct member {
    devmux_client *client;
    devmux_device *device;
    devmux_kernel *kernel;
    devmux_stream *stream;
    devmux_tensor *tensor;
    uint32_t launches;
};

struct state {
    struct member *members;
    int count, cursor;
};

static devmux_code zero(struct member *member)
{
    member->launches = 0;
    return devmux_tensor_fill(member->tensor, &(uint32_t){0}, sizeof(uint32_t));
}

static devmux_code add_tensor(struct member *member)
{
    devmux_code code =
        devmux_tensor_create(member->device, DEVMUX_U32, DEVMUX_SHAPE(ITEMS), &member->tensor);
    return code ? code : zero(member);
}

static devmux_code add_job(const struct trial *trial, struct member *member)
{
    char group[32];
    snprintf(group, sizeof group, "bench-%d", trial->variant);
    devmux_device_options options = {.size = sizeof options, .group = group};
    devmux_module *module = NULL;
    devmux_code code = devmux_connect(NULL, &member->client);
    code = code ? code
                : devmux_device_open(member->client, trial->info->id, &options, &member->device);
    code = code ? code : devmux_module_compile(member->device, source, NULL, &module);
    return code ? code : devmux_module_kernel(module, "count", &member->kernel);
}

static devmux_code launch(struct member *member)
{
    devmux_launch_options options = {.size = sizeof options, member->stream, {ITEMS}};
    member->launches++;
    return devmux_launch_with(member->kernel, DEVMUX_RANGE(ITEMS), DEVMUX_ARGS(member->tensor),
                              &options);
}

enum kind {
    JOBS,
    TENSORS,
    STREAMS
};

static bool populate(struct trial *trial, int count, enum kind kind, struct status *status)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    struct state *state = trial->state;
    if (!(state->members = calloc(count, sizeof *state->members)))
        return out_of_memory(status);
    devmux_code code = DEVMUX_OK;
    while (state->count < count && !code) {
        struct member *member = &state->members[state->count++];
        if (kind == JOBS || member == state->members)
            code = add_job(trial, member);
        else
            *member = (struct member){NULL, state->members->device, state->members->kernel};
        if (kind == STREAMS && !code)
            code = devmux_stream_create(member->device, NULL, &member->stream);
        code = code ? code : add_tensor(member);
        code = code ? code : launch(member);
        if ((kind == JOBS || state->count == count) && !code)
            code = devmux_device_sync(member->device);
    }
    return devmux_check(code, status);
}

static bool prepare_jobs(struct trial *trial, struct status *status)
{
    return populate(trial, trial->variant, JOBS, status);
}

static bool prepare_idle_jobs(struct trial *trial, struct status *status)
{
    return populate(trial, 1 + trial->variant, JOBS, status);
}

static bool prepare_tensors(struct trial *trial, struct status *status)
{
    return populate(trial, trial->variant, TENSORS, status);
}

static bool prepare_streams(struct trial *trial, struct status *status)
{
    return populate(trial, trial->variant, STREAMS, status);
}

static bool prepare_one(struct trial *trial, struct status *status)
{
    return populate(trial, 1, JOBS, status);
}

static void release(struct trial *trial)
{
    struct state *state = trial->state;
    for (int i = 0; i < state->count; i++)
        devmux_disconnect(state->members[i].client);
    free(state->members);
}

/* With a prime stride, so that no cache is flattered by neighbours. */
static struct member *next_member(struct state *state)
{
    state->cursor = (state->cursor + 7919) % state->count;
    return &state->members[state->cursor];
}

typedef devmux_code operation(struct trial *trial, int index);

/* An untimed launch first takes the device over from the other side's executor. */
static bool time_each(struct trial *trial, operation *operate, int count, double *ns,
                      struct status *status)
{
    struct member *first = ((struct state *)trial->state)->members;
    devmux_code code = launch(first);
    code = code ? code : devmux_device_sync(first->device);
    uint64_t start = clock_now();
    for (int i = 0; i < count && !code; i++)
        code = operate(trial, i);
    code = code ? code : devmux_device_sync(first->device);
    *ns = (double)(clock_now() - start) / count;
    return devmux_check(code, status);
}

static devmux_code launch_and_wait(struct trial *trial, int index)
{
    (void)index;
    struct member *member = next_member(trial->state);
    devmux_code code = launch(member);
    return code ? code : devmux_device_sync(member->device);
}

static devmux_code launch_on_first(struct trial *trial, int index)
{
    (void)index;
    return launch(((struct state *)trial->state)->members);
}

static devmux_code launch_on_next(struct trial *trial, int index)
{
    (void)index;
    return launch(next_member(trial->state));
}

static devmux_code replace_tensor(struct trial *trial, int index)
{
    (void)index;
    struct member *member = next_member(trial->state);
    devmux_tensor_destroy(member->tensor);
    devmux_code code = add_tensor(member);
    return code ? code : launch(member);
}

static devmux_code launch_to_depth(struct trial *trial, int index)
{
    struct member *first = ((struct state *)trial->state)->members;
    devmux_code code = launch(first);
    return code || (index + 1) % trial->variant ? code : devmux_device_sync(first->device);
}

static bool sample_jobs(struct trial *trial, double *ns, struct status *status)
{
    return time_each(trial, launch_and_wait, TURNS, ns, status);
}

static bool sample_burst(struct trial *trial, double *ns, struct status *status)
{
    return time_each(trial, launch_on_first, BURST_LAUNCHES, ns, status);
}

static bool sample_tensors(struct trial *trial, double *ns, struct status *status)
{
    return time_each(trial, replace_tensor, TURNS, ns, status);
}

static bool sample_streams(struct trial *trial, double *ns, struct status *status)
{
    return time_each(trial, launch_on_next, LAUNCHES, ns, status);
}

static bool sample_depth(struct trial *trial, double *ns, struct status *status)
{
    return time_each(trial, launch_to_depth, LAUNCHES, ns, status);
}

static bool check(struct trial *trial, double *digest, struct status *status)
{
    const struct state *state = trial->state;
    *digest = 0;
    for (int i = 0; i < state->count; i += 1 + state->count / 500) {
        uint32_t x = 0;
        if (!devmux_check(devmux_tensor_read(state->members[i].tensor, &x, sizeof x), status))
            return false;
        if (x != state->members[i].launches)
            return wrong_result(status, "tensor %d has counted %" PRIu32 " launches of %" PRIu32, i,
                                x, state->members[i].launches);
    }
    return true;
}

static bool sample_idle(struct trial *trial, double *ns, struct status *status)
{
    (void)trial;
    (void)status;
    struct processes daemon = daemon_processes();
    usleep(300000); /* for the daemon to be through with the jobs' and that call's connections */
    double before = cpu_time_ns(&daemon);
    sleep(1);
    *ns = cpu_time_ns(&daemon) - before;
    return true;
}

static bool sample_supervisor(struct trial *trial, double *bytes, struct status *status)
{
    (void)trial;
    (void)status;
    struct processes daemon = daemon_processes();
    daemon.count = daemon.count > 0;
    *bytes = memory_bytes(&daemon, "Rss:");
    return true;
}

#define POPULATED(its_prepare, its_sample)                                             \
    .has_no_session = true, .needs_kernels = true, .state_size = sizeof(struct state), \
    .prepare = (its_prepare), .sample = (its_sample), .check = check, .release = release
#define ONCE .rounds = 1, .warms_itself_up = true, .binds_own_figure = true

const struct workload many_jobs_workload = {NANOSECONDS, 15, POPULATED(prepare_jobs, sample_jobs)};
const struct workload idle_jobs_workload = {NANOSECONDS, 101,
                                            POPULATED(prepare_idle_jobs, sample_burst)};
const struct workload many_tensors_workload = {NANOSECONDS, 15,
                                               POPULATED(prepare_tensors, sample_tensors)};
const struct workload many_streams_workload = {NANOSECONDS, 15,
                                               POPULATED(prepare_streams, sample_streams)};
const struct workload deep_queue_workload = {NANOSECONDS, 15, POPULATED(prepare_one, sample_depth)};
const struct workload idle_workload = {NANOSECONDS, ONCE, POPULATED(prepare_jobs, sample_idle)};
const struct workload supervisor_workload = {BYTES, ONCE,
                                             POPULATED(prepare_jobs, sample_supervisor)};
