/* What the supervisor's modules share. It belongs to the supervisor's loop, whose `data` it is. */
#pragma once

#include <uv.h>

#include "daemon/supervisor/io/anchor.h"
#include "daemon/supervisor/io/origin.h"
#include "daemon/supervisor/io/service.h"
#include "daemon/supervisor/policy/inventory.h"

/* The socket that a connection came in on: the jobs', the administrators', or a grant's. */
struct entrance {
    bool is_admin;
    struct grant *grant;
};

struct node {
    uv_loop_t loop;
    struct journal_item item;
    const struct config *config;
    struct policy *policy; /* the part of the configuration that is reloaded */
    struct inventory inventory;
    char *sandbox_failure; /* in multi-user mode, why other users are refused; or NULL */
    struct service service;
    bool serves_command; /* it was started with one after "--" */
    bool is_serving; /* the probes have ended, so the inventory and `sandbox_failure` are known */
    bool stopping;

    char **arguments;        /* the daemon's own */
    const char *config_path; /* or NULL */
    struct origin origin;
    bool follows_other; /* what it adopted is of another program or configuration */
    struct anchor anchor;
    struct upgrade *upgrade; /* while a program is on trial */

    /* Takes a new connection. It is a pointer since a connection's request can open a socket. */
    void (*accept)(struct node *node, int fd, struct entrance entrance);

    bool seeks_owner; /* of some job's uid, on another thread */

    struct grant *grants;
    struct job *jobs;
    size_t job_count;
    struct cached_executor *executors;
    uint64_t last_id; /* of processes, attachments and usage queries */

    struct drain drain; /* of the whole node */
    uv_prepare_t drain_watch;
    uv_timer_t drain_timer;
    void (*after_drain)(struct node *node); /* set once the daemon has been asked to stop */

    struct {
        uv_async_t wake; /* sent when a device has become suspect, or has failed */
        uv_timer_t timer;
        uint64_t interval_ms; /* 0 after a new failure, from which the intervals start over */
    } trials;

    struct reservation *reservations;
    struct {
        uv_async_t wake;      /* sent when a reservation or a wait may have ended */
        uv_timer_t timer;     /* for the next search for room */
        uint64_t search_id;   /* of the latest search, which began after all lower ids */
        uint64_t searched_id; /* likewise, of the latest that has ended */
    } queue;

    uv_timer_t arbitration, swapping;
    struct job *listeners; /* those of the jobs that get trace events */
    struct usage_query *usage_queries;
    struct events *events;               /* NULL before the first */
    uint64_t refusals[REASON_LIMIT + 1]; /* by reason */
    uint64_t refusal_logged_ns;
    struct crash_record *crash_records;
    struct loss *losses; /* of named tensors */

    /* The catalogue of sealed tensors. */
    struct shelf *shelves;
    struct slab *slabs; /* hashed by id */
    struct name_claim *name_claims;
    uint64_t last_sealed_ns;
};
