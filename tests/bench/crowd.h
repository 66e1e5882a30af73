/* Jobs as separate processes: this program, started again. They report through shared memory. */
#pragma once

#include <stdatomic.h>

#include "tests/bench/usage.h"
#include "tests/bench/workload.h"

#define CROWD_JOB_NAME "devmux-bench-job" /* its argv[0] */

enum {
    CROWD_JOBS = 16,
    MAX_ROUNDS = 1 << 14
};

/* It runs one round, and is ready. Then it runs rounds for as long as the crowd does. */
struct job_plan {
    uint64_t kernel_ns;
    int32_t steps;
    int depth;         /* launches in a round, which ends in a wait */
    uint64_t pause_ns; /* between rounds, on average */
    uint64_t salt;     /* the spinner's */

    /* What it asks devmux for; empty for the default. */
    char priority[8], weight[8], device_time[8], group[16];
};

struct job_record {
    struct job_plan plan;
    uint64_t spawned_ns;
    _Atomic uint64_t ready_ns;
    struct status failure;
    int round_count;
    struct round {
        uint64_t start_ns, end_ns;
    } rounds[MAX_ROUNDS];
};

struct crowd {
    struct processes processes;
    struct crowd_board {
        bool is_direct;
        char id[64], platform[32], type[16], name[256], pci_address[32];
        devmux_device_info info; /* whose pointers mean nothing to a job */
        _Atomic uint64_t end_ns; /* 0 until they may start */
        struct job_record jobs[CROWD_JOBS];
    } * board;
};

/* Starts this program again, with `input` as its standard input. */
bool start_self(char *const *arguments, int input, pid_t *pid, struct status *status);

/* Ends the jobs that are left. */
void crowd_clear(struct crowd *crowd);
#define CROWD(name) CLEANUP(crowd_clear) struct crowd name = {0}

/* Starts the jobs on the trial's side and device, and returns when all are ready. */
bool crowd_gather(struct crowd *crowd, const struct trial *trial, const struct job_plan *plans,
                  int count, struct status *status);

/* Lets them run until `end_ns`, check their results and exit. */
bool crowd_run(struct crowd *crowd, uint64_t end_ns, struct status *status);

/* The main function of a job. */
int crowd_job_main(const char *index);
