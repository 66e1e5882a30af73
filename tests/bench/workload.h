/* What a case does, written once for every driver. */
#pragma once

#include "tests/bench/driver.h"

/* A workload on one side. */
struct trial {
    const struct driver *driver;
    const devmux_device_info *info;
    struct session *session;
    int variant;         /* from the case's row */
    void *state;         /* the workload's `state_size` bytes, zeroed at first */
    uint64_t operations; /* counted by a workload whose CPU time for each is wanted */
};

enum unit {
    NANOSECONDS,
    BYTES_PER_SECOND,
    BYTES,
    POINTS, /* of a percentage */
    FRACTION,
    SLOWDOWN
};

struct workload {
    enum unit unit;
    int rounds;           /* in a run */
    bool warms_itself_up; /* in each round, so no rounds need be thrown away */
    bool needs_kernels;   /* for `check` to pass */
    bool has_no_session;
    bool binds_own_figure; /* its target is for devmux's figure, and not for the ratio */
    bool upgrades_daemon;  /* so it runs only if it or its group is named */
    size_t state_size;

    /* All but `sample` are optional. */
    bool (*prepare)(struct trial *trial, struct status *status);

    /* Times one round, and leaves no work in flight. */
    bool (*sample)(struct trial *trial, double *value, struct status *status);

    /* Checks the work of all rounds, and gives a number on which the two sides must agree. */
    bool (*check)(struct trial *trial, double *digest, struct status *status);
    void (*release)(struct trial *trial);
};

extern const struct workload launch_workload, round_trip_workload, copy_workload, training_workload;
extern const struct workload create_workload, suspend_workload, stall_workload, adoption_workload;
extern const struct workload listener_workload, departed_listener_workload;
extern const struct workload start_workload, memory_workload, cold_memory_workload, idle_workload,
    supervisor_workload;
extern const struct workload priority_workload, request_workload, flood_workload, weights_workload,
    short_workload, cap_workload, equal_workload;
extern const struct workload many_jobs_workload, idle_jobs_workload, many_tensors_workload,
    many_streams_workload, deep_queue_workload;

/* The variants of the sharing workloads. */
enum {
    JOBS_APART = 1 << 0, /* each has an executor of its own */
    JOBS_WAIT = 1 << 1   /* after each launch */
};

/* The variants of suspend_workload. */
enum {
    MOVE_SUSPEND,
    MOVE_WAKE
};

/* The variants of stall_workload. */
enum {
    WITHOUT_UPGRADE,
    WITH_UPGRADE
};

/* The variants of launch_workload. */
enum {
    LAUNCH_SUBMIT,
    LAUNCH_BURST,
    LAUNCH_AND_WAIT,
    LAUNCH_REPLAY /* of a burst, through devmux only */
};

enum {
    BURST_LAUNCHES = 256
};

/* Its state, which the listener workloads have too. */
struct launch_state {
    struct launch launch;
    uint32_t expected;
};

/* The variants of both listener workloads, which run through devmux only. */
enum {
    WITHOUT_LISTENER,
    WITH_LISTENER
};

/* The variants of copy_workload are a direction and a kind of memory. */
enum {
    COPY_WRITE = 0,
    COPY_READ = 1 << 0,
    COPY_ORDINARY = 0,
    COPY_HOST_BUFFER = 1 << 1
};

#define wrong_result(status, ...) fail(status, CODE_DATA_LOSS, "wrong result: " __VA_ARGS__)
