/* The chosen cases, and their runs. */
#pragma once

#include "tests/bench/cases.h"
#include "tests/bench/measure.h"

enum {
    MOST_RUNS = 101
};

struct result {
    const struct bench_case *c;
    const char *baseline; /* what it is: "direct", or another way to the device */
    double target;        /* the least for a bandwidth or a fraction, else the most; or NAN */
    struct measurement runs[MOST_RUNS];
    int run_count;
    uint64_t spent_ns;
};

struct plan {
    const devmux_device_info *info;
    int runs; /* of each case, or 0 to go by their time */
    struct result results[MOST_CASES];
    size_t count;
    bool renews_executors; /* set by plan_run */
};

bool plan_run(struct plan *plan, struct status *status);
