/* Each work-item steps a linear congruential generator, which the check can jump ahead. */
#include "tests/bench/spinner.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "proto/base/clock.h"
#include "tests/bench/measure.h"

#define MULTIPLIER 1664525U
#define INCREMENT 1013904223U

enum {
    GROUP = 64,
    /* Enough to fill a GPU. Kernels that left room would overlap, and each seem to have it all. */
    GROUPS_PER_GPU_UNIT = 32,
    GROUPS_PER_CORE = 4,
    MOST_GROUPS = 1 << 14,
    CALIBRATION_LAUNCHES = 16,
    CALIBRATION_ROUNDS = 9,
};

/* The mock goes by the name. The multiplier is an argument, or a compiler would fold steps. */
bool spinner_prepare(struct spinner *spinner, const devmux_device_info *info, uint64_t length_ns,
                     int32_t steps, struct status *status)
{
    static uint32_t zeros[GROUP * MOST_GROUPS];
    char name[32];
    char source[512];
    snprintf(name, sizeof name, "lasts_%" PRIu64 "us", length_ns / MICROSECOND);
    snprintf(source, sizeof source,
             "kernel void %s(global unsigned *x, int steps, int multiplier) {"
             "    unsigned value = x[get_global_id(0)];"
             "    for (int i = 0; i < steps; i++) value = value * multiplier + %uu;"
             "    x[get_global_id(0)] = value + 0 * %" PRIu64 "ul;"
             "}",
             name, INCREMENT, spinner->salt);
    const uint32_t per_unit =
        strcmp(info->type, "GPU") == 0 ? GROUPS_PER_GPU_UNIT : GROUPS_PER_CORE;
    int items = GROUP * (int)MIN(per_unit * info->compute_units, MOST_GROUPS);
    spinner->launch = (struct launch){.grid = {{items, 1}, {GROUP, 1}},
                                      .operands = {{OPERAND_TENSOR},
                                                   {OPERAND_INT, .i32 = steps},
                                                   {OPERAND_INT, .i32 = MULTIPLIER}}};
    const struct driver *driver = spinner->driver;
    return driver->compile(spinner->session, source, (const char *[]){name}, 1, status) &&
           driver->tensor_create(spinner->session, 0, (struct layout){DEVMUX_U32, 1, items},
                                 status) &&
           driver->write(spinner->session, 0, zeros, items * sizeof *zeros, status);
}

bool spinner_run(struct spinner *spinner, int count, struct status *status)
{
    for (int i = 0; i < count; i++)
        if (!spinner->driver->launch(spinner->session, &spinner->launch, status))
            return false;
    spinner->steps += (uint64_t)count * spinner->launch.operands[1].i32;
    return spinner->driver->sync(spinner->session, status);
}

bool spinner_check(struct spinner *spinner, struct status *status)
{
    uint32_t expected = 0;
    uint32_t multiplier = MULTIPLIER;
    uint32_t increment = INCREMENT;
    for (uint64_t steps = spinner->steps; steps; steps /= 2) {
        expected = steps % 2 ? expected * multiplier + increment : expected;
        increment += increment * multiplier;
        multiplier *= multiplier;
    }
    uint32_t x[GROUP];
    if (!spinner->driver->read(spinner->session, 0, x, sizeof x, status))
        return false;
    for (int i = 0; i < GROUP; i++)
        if (x[i] != expected)
            return wrong_result(status, "element %d is %" PRIu32 ", not %" PRIu32, i, x[i],
                                expected);
    return true;
}

/* Each round aims at 1 ms by the one before. */
bool spinner_calibrate(struct spinner *spinner, double *ns_per_step, struct status *status)
{
    double samples[CALIBRATION_ROUNDS];
    int32_t *steps = &spinner->launch.operands[1].i32;
    for (int round = -3; round < CALIBRATION_ROUNDS; round++) {
        uint64_t start = clock_now();
        if (!spinner_run(spinner, CALIBRATION_LAUNCHES, status))
            return false;
        double ns = (double)(clock_now() - start) / CALIBRATION_LAUNCHES / *steps;
        samples[MAX(round, 0)] = ns;
        *steps = (int32_t)MIN(MILLISECOND / ns + 1, 1 << 28);
    }
    *ns_per_step = median(samples, CALIBRATION_ROUNDS);
    return true;
}
