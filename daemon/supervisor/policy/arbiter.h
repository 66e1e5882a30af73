/*
 * Which executor has a physical device. One with no rival and no capped job has an open turn, and
 * schedules its jobs by itself. Otherwise the job that is furthest behind gets a short turn of its
 * own. Every turn can be recalled, and expires if it is not given back. Plain logic on a clock.
 */
#pragma once

#include "daemon/fair_share.h"
#include "daemon/supervisor/store/archive.h"
#include "proto/model/budget.h"
#include "proto/wire/bounds.h"
#include "proto/wire/supervision.pb-c.h"

/* One device of one executor. */
struct executor_device {
    struct executor_device *prev, *next; /* while it has a turn */
    const void *executor;
    unsigned capped; /* how many of its tenants have a cap */

    enum {
        HAS_NO_TURN,
        HAS_OPEN_TURN,
        HAS_SLICE,
        HAS_EXPIRED_TURN
    } state;
    struct arbiter_tenant *holder; /* of a slice; NULL if it has left */
    Devmux__Priority top_priority;
    bool recalled;
    bool keeps_others_waiting; /* as the slice began */
    uint64_t began_ns, budget_ns, expiry_ns;
};

struct tenant_terms {
    uint64_t user;
    uint32_t weight;
    Devmux__Priority priority;
    uint32_t job_cap, user_cap;    /* in millionths of the time; 0 for none */
    const struct budgets *budgets; /* or NULL; read only as it joins */
};

/* What has been used under a cap. */
struct debt {
    uint64_t ready_ns; /* when the cap lets work start again */
    uint32_t cap;
};

/* Device time, as it counts against a share and against a cap. */
struct bill {
    uint64_t share_ns, cap_ns;
};

/* One attachment's use of one device. */
struct arbiter_tenant {
    struct fair_job fair;
    struct executor_device *device;
    struct tenant_terms terms;
    struct cap_in_force {
        struct shared_cap *of;
        uint32_t cap;
    } shared[1 + MAX_BUDGETS]; /* its user's, and then its budgets' */
    size_t shared_count;

    /* These start zeroed, and outlast a change of terms. */
    struct debt debt;
    struct bill advance;    /* charged beyond what it has reported, perhaps for work that runs on */
    uint64_t straggling_ns; /* since when such work has gone uncharged; 0 if there is none */
};

/* Starts zeroed. */
struct arbiter {
    struct fair_share fair;
    struct executor_device *holders; /* several only if they are open turns of one executor */
    struct shared_cap *shared_caps;
    size_t attached[PRIORITY_CLASSES];
    uint64_t contended_until_ns;
};

void arbiter_join(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                  struct executor_device *device, struct tenant_terms terms, uint64_t now);
void arbiter_leave(struct arbiter *arbiter, struct arbiter_tenant *tenant, uint64_t now);
void arbiter_clear(struct arbiter *arbiter);

/* The tenant has work that needs a turn. */
void arbiter_want(struct arbiter *arbiter, struct arbiter_tenant *tenant, uint64_t now);

/* Takes an executor's demand. `tenant` is NULL if the demand names none of that executor's. */
void arbiter_hear(struct arbiter *arbiter, struct executor_device *device,
                  struct arbiter_tenant *tenant, const Devmux__Demand *demand, uint64_t now);

/* The executor has gone. A slice that it had is charged by its length. */
void arbiter_release(struct arbiter *arbiter, struct executor_device *device, uint64_t now);

struct ruling {
    enum {
        RULE_WAIT,
        RULE_GRANT,
        RULE_RECALL
    } action;
    struct executor_device *device;

    /* Of a grant. */
    struct arbiter_tenant *holder; /* NULL for an open turn */
    uint64_t budget_ns;
    bool lingers, outranks; /* as in a Turn */

    uint64_t wake_ns; /* of a wait: when to ask again, or 0 */
};

/* After every change, ask until it says to wait. */
struct ruling arbiter_rule(struct arbiter *arbiter, uint64_t now);

/* The ruling as a message. The caller fills in the device and the attachment. */
Devmux__Turn arbiter_turn(const struct arbiter *arbiter, struct ruling ruling);

/*
 * What is saved: debts, and who has a turn. Shares and advances start level, and a turn starts
 * afresh, since nobody is charged for the time in which no supervisor ran. A tenant that has been
 * read has yet to join.
 */
void arbiter_archive_debts(struct archive *archive, struct arbiter *arbiter);
void arbiter_archive_turn(struct archive *archive, struct arbiter *arbiter,
                          struct executor_device *device);
void arbiter_archive_tenant(struct archive *archive, struct arbiter_tenant *tenant,
                            struct executor_device *device);
