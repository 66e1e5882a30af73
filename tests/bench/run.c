/* Both ends of a run, which meet in shared memory. Each has one thread. */
#include "tests/bench/run.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "proto/wire/sealed_memory.h"
#include "tests/bench/crowd.h"
#include "tests/bench/peer.h"

struct order {
    size_t case_index;
    char device[64];
    bool has_baseline;

    struct measurement measurement;
    struct status failure;
};

const devmux_device_info *listed_device(devmux_client *client, const char *id)
{
    const devmux_device_info *const *devices = NULL;
    size_t count = 0;
    if (devmux_list_devices(client, &devices, &count) != DEVMUX_OK)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (strcmp(devices[i]->id, id) == 0)
            return devices[i];
    return NULL;
}

struct entrant baseline_of(const struct bench_case *c, const devmux_device_info *info,
                           devmux_client *client)
{
    if (c->against == NOTHING)
        return (struct entrant){.info = info};
    if (c->against == NO_IDLE_JOBS)
        return (struct entrant){"no idle jobs", &devmux_driver, info, 0};
    if (c->against == NO_UPGRADE)
        return (struct entrant){"no upgrade", &devmux_driver, info, WITHOUT_UPGRADE};
    if (c->against == A_TENTH)
        return (struct entrant){"a tenth", &devmux_driver, info, c->variant / 10};
    if (c->against == NO_LISTENER)
        return (struct entrant){"no listener", &devmux_driver, info, WITHOUT_LISTENER};
    if (c->against == PEER)
        return (struct entrant){"pocld", &peer_driver, info, c->variant};
    if (c->against == OPENCL)
        return (struct entrant){OPENCL_DEVICE, &devmux_driver, listed_device(client, OPENCL_DEVICE),
                                c->variant};
    return (struct entrant){"direct", direct_driver_for(info), info,
                            c->against == DIRECT_BURST ? LAUNCH_BURST : c->variant};
}

/* This attachment starts the executor, and idles; each side opens its own. */
static bool carry_out(struct order *order, struct status *status)
{
    const struct bench_case *c = &cases[order->case_index % case_count];
    devmux_client *client = NULL;
    devmux_device *device = NULL;
    const devmux_device_info *info = NULL;
    bool ok = (c->against != PEER || peer_start(status)) &&
              devmux_check(devmux_connect(NULL, &client), status) &&
              devmux_check(devmux_device_open(client, order->device, NULL, &device), status) &&
              devmux_check(devmux_device_get_info(device, &info), status);
    if (ok) {
        const struct entrant devmux = {"through devmux",
                                       is_opencl_program(c) ? &icd_driver : &devmux_driver, info,
                                       c->variant};
        ok = measure(c->workload, devmux,
                     order->has_baseline ? baseline_of(c, info, client) : (struct entrant){0},
                     &order->measurement, status);
    }
    devmux_disconnect(client);
    return ok;
}

int run_main(void)
{
    struct order *order = NULL;
    struct status status;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!sealed_memory_map(STDIN_FILENO, sizeof *order, false, (void **)&order, &status))
        return EXIT_FAILURE;
    if (carry_out(order, &status))
        return EXIT_SUCCESS;
    order->failure = status;
    return EXIT_FAILURE;
}

static bool wait_for_run(int fd, const struct order *order, struct status *status)
{
    pid_t pid = 0;
    int how = 0;
    if (!start_self((char *[]){RUN_NAME, NULL}, fd, &pid, status))
        return false;
    if (waitpid(pid, &how, 0) < 0)
        return fail(status, CODE_INTERNAL, "cannot wait for a run: %m");
    *status = order->failure;
    if (how && status->code == CODE_OK)
        return fail(status, CODE_INTERNAL, "a run ended with wait status %d", how);
    return !how;
}

bool run_once(const struct bench_case *c, const char *device, bool has_baseline,
              struct measurement *measurement, struct status *status)
{
    AUTO_CLOSE int fd = -1;
    struct order *order = NULL;
    if (!sealed_memory_create(RUN_NAME, sizeof *order, &fd, status) ||
        !sealed_memory_map(fd, sizeof *order, false, (void **)&order, status))
        return false;
    *order = (struct order){c - cases, .has_baseline = has_baseline};
    snprintf(order->device, sizeof order->device, "%s", device);
    bool ok = wait_for_run(fd, order, status);
    *measurement = order->measurement;
    munmap(order, sizeof *order);
    return ok;
}
