/*
 * Who is owed a device next: a tree of priority classes, users and jobs, in which each node's
 * virtual time is the device time that it has had, over its weight. An executor keeps one for its
 * jobs, and the supervisor one for all that contend across executors. Plain logic.
 *
 * The classes weigh 400, 20 and 1: a higher one goes first, and the lowest is never starved.
 */
#pragma once

#include <bsd/sys/tree.h>
#include <stdbool.h>
#include <stdint.h>

#include "proto/wire/devmux.pb-c.h"

enum {
    PRIORITY_CLASSES = 3
};

static inline size_t fair_class_of(Devmux__Priority priority)
{
    return priority - DEVMUX__PRIORITY__PRIORITY_LOW;
}

/*
 * Sets of jobs that are kept in order, so that the one furthest behind is found without a search.
 */
enum fair_set {
    FAIR_ACTIVE,
    /* These two are the owner's to fill, with active jobs. */
    FAIR_CANDIDATES,
    FAIR_RIVALS,
    FAIR_SETS
};

/* A node's part in one set. A user or a class is in it while any of its jobs is. */
struct fair_rank {
    RB_ENTRY(fair_rank) by_time;
    RB_HEAD(fair_ranks, fair_rank) children;
    struct fair_node *node; /* NULL while it is not in the set */
};

struct fair_node {
    struct fair_node *parent;
    struct fair_node *prev, *next; /* among its parent's `active` */
    struct fair_node *active;      /* the children that have work */
    bool is_active;
    double weight, time;
    double floor;         /* where a child that becomes active starts, less its credit */
    double active_weight; /* of those children */
    uint64_t seniority;   /* the parent's `activations` when it became active; breaks ties */
    uint64_t activations;
    struct fair_rank ranks[FAIR_SETS];
};

struct fair_job {
    struct fair_node node;
    Devmux__Priority priority;
};

/* Starts zeroed, and holds no memory once every job has left. */
struct fair_share {
    struct fair_node root, classes[PRIORITY_CLASSES];
    struct fair_user *users;
    size_t jobs;
};

/* A user weighs as much as the heaviest of its active jobs, so more jobs gain it nothing. */
void fair_join(struct fair_share *share, struct fair_job *job, uint64_t user,
               Devmux__Priority priority, uint32_t weight);
void fair_leave(struct fair_share *share, struct fair_job *job);

/* Time spent without work earns only a small credit. Both are harmless to repeat. */
void fair_activate(struct fair_job *job);
void fair_deactivate(struct fair_job *job);

/* Negative to correct an estimate. */
void fair_charge(struct fair_job *job, double ns);

/* For when the job is about to use the device without being charged. */
void fair_put_higher_classes_first(struct fair_share *share, const struct fair_job *job);

/* Puts an active job into one of the owner's sets, or takes it out. Harmless to repeat. */
void fair_select(struct fair_job *job, enum fair_set set, bool is_in);

/* The set's job that is furthest behind. NULL if it has none. */
struct fair_job *fair_first(struct fair_share *share, enum fair_set set);

/* The most that `job` is ahead of any job of its own class in the set; 0 if of none. */
double fair_lead_in_class(const struct fair_job *job, enum fair_set set);

/* Whether its class is ahead of that higher one. */
bool fair_leads_class(const struct fair_share *share, const struct fair_job *job,
                      Devmux__Priority higher);

/* The active job that is furthest behind, of those that `is_eligible` takes. It may try all. */
struct fair_job *fair_next(const struct fair_share *share,
                           bool (*is_eligible)(struct fair_job *job, void *context), void *context);
