/* The cases, what each is compared with, and their targets. */
#pragma once

#include "tests/bench/workload.h"

#define OPENCL_DEVICE "opencl:0"

enum {
    MOST_CASES = 64
};

enum against {
    NOTHING,
    DIRECT,       /* the same variant on the vendor's API */
    DIRECT_BURST, /* the vendor's API again, with no graph */
    SAME_CALLS,   /* the vendor's OpenCL, where devmux's side is its OpenCL driver */
    PEER,         /* PoCL's remote driver, likewise */
    NO_LISTENER,  /* devmux, with none */
    NO_IDLE_JOBS, /* likewise */
    NO_UPGRADE,   /* likewise */
    A_TENTH,      /* devmux, with a tenth of the variant */
    OPENCL        /* devmux, on OPENCL_DEVICE */
};

struct bench_case {
    const char *name;
    const char *group;
    const struct workload *workload;
    int variant;
    enum against against;
    /* On a GPU or the mock, and on a device that shares its cores with the jobs. NAN for none. */
    double target, cpu_target;
    const char *summary;
};

extern const struct bench_case cases[];
extern const size_t case_count;

static inline bool is_opencl_program(const struct bench_case *c)
{
    return c->against == SAME_CALLS || c->against == PEER;
}
