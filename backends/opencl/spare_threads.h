/*
 * Keeping PoCL's spare threads asleep through a run of brief kernels. It wakes all its threads
 * twice for each kernel, which takes longer than such a kernel does. So all but one are given a
 * native kernel that waits, until there is work for them or the one stops getting anywhere.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "backends/opencl/api.h"
#include "proto/base/clock.h"

/* About what it takes to wake a thread. */
#define BRIEF_KERNEL_TIME (10 * MICROSECOND)

enum {
    LEAST_BRIEF_RUN = 32
};

struct spare_threads {
    cl_command_queue queue; /* unordered */
    unsigned count;         /* 0 if they are never held */

    /* The loop's. */
    const void *stream; /* the only one that has queued anything during the run */
    uint64_t run;       /* of brief launches, since they were last held or let go */
    uint64_t least_run; /* for holding them; it grows while that does not pay */
    uint64_t hold;      /* the latest one's number, until the loop has seen it end; else 0 */

    pthread_mutex_t lock;
    pthread_cond_t let_go;
    _Atomic uint64_t holds_ended;
    _Atomic uint64_t progress; /* batches that have ended */
};

void spare_threads_init(struct spare_threads *threads, cl_command_queue queue, unsigned count);

/* Before each launch that is expected to be brief. `is_idle` is whether the device has no work. */
void spare_threads_note_brief(struct spare_threads *threads, const void *stream, bool is_idle);

/* Before any other kernel, another stream's command, or closing the device. */
void spare_threads_let_go(struct spare_threads *threads);
