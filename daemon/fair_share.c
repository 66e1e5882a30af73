/* Weighted fair queuing over three levels. One loop owns a tree. */
#include "daemon/fair_share.h"

#include <sys/param.h>
#include <utlist.h>

#include "proto/base/clock.h"
#include "proto/base/heap.h"

/* The device time by which a job or a user may start behind those that were busy meanwhile. */
#define CREDIT (10.0 * MILLISECOND)

static const double class_weights[PRIORITY_CLASSES] = {1, 20, 400};

struct fair_user {
    struct fair_node node;
    struct fair_user *prev, *next;
    uint64_t id;
    size_t jobs;
};

static bool precedes(const struct fair_node *a, const struct fair_node *b)
{
    return a->time < b->time || (a->time == b->time && a->weight > b->weight);
}

static int compare_ranks(const struct fair_rank *left, const struct fair_rank *right)
{
    const struct fair_node *a = left->node;
    const struct fair_node *b = right->node;
    if (a->time != b->time || a->weight != b->weight)
        return precedes(a, b) ? -1 : 1;
    return (a->seniority > b->seniority) - (a->seniority < b->seniority);
}

RB_GENERATE_INTERNAL(fair_ranks, fair_rank, by_time, compare_ranks, __attribute__((unused)) static)

static struct fair_ranks *siblings_in(const struct fair_node *node, enum fair_set set)
{
    return &node->parent->ranks[set].children;
}

/* After its time or its weight has changed. */
static void rank_again(struct fair_node *node)
{
    for (enum fair_set set = 0; set < FAIR_SETS; set++) {
        if (node->ranks[set].node) {
            RB_REMOVE(fair_ranks, siblings_in(node, set), &node->ranks[set]);
            RB_INSERT(fair_ranks, siblings_in(node, set), &node->ranks[set]);
        }
    }
}

void fair_select(struct fair_job *job, enum fair_set set, bool is_in)
{
    for (struct fair_node *node = &job->node; node->parent; node = node->parent) {
        struct fair_rank *rank = &node->ranks[set];
        if (is_in ? rank->node != NULL : !rank->node || !RB_EMPTY(&rank->children))
            return;
        rank->node = is_in ? node : NULL;
        if (is_in)
            RB_INSERT(fair_ranks, siblings_in(node, set), rank);
        else
            RB_REMOVE(fair_ranks, siblings_in(node, set), rank);
    }
}

/* A class's credit is in virtual time, so that it starts before every class below it. */
static double credit_of(const struct fair_node *node)
{
    if (node->parent->parent)
        return CREDIT / node->weight;
    return (node->weight > class_weights[0]) * (double)MILLISECOND +
           (node->weight > class_weights[1]) * (double)MILLISECOND;
}

static double earliest_start(const struct fair_node *node)
{
    return node->parent->floor - credit_of(node);
}

void fair_join(struct fair_share *share, struct fair_job *job, uint64_t id,
               Devmux__Priority priority, uint32_t weight)
{
    size_t rank = fair_class_of(priority);
    struct fair_node *class = &share->classes[rank];
    class->parent = &share->root;
    class->weight = class_weights[rank];
    struct fair_user *user = share->users;
    while (user && !(user->id == id && user->node.parent == class))
        user = user->next;
    if (!user) {
        user = NEW(struct fair_user);
        *user = (struct fair_user){.node = {.parent = class, .weight = weight}, .id = id};
        DL_APPEND(share->users, user);
    }
    user->jobs++;
    share->jobs++;
    *job = (struct fair_job){{.parent = &user->node, .weight = weight}, priority};
}

/* A user in debt outlasts its jobs while others have any, or a new job would escape the debt. */
void fair_leave(struct fair_share *share, struct fair_job *job)
{
    fair_deactivate(job);
    ((struct fair_user *)job->node.parent)->jobs--;
    share->jobs--;
    struct fair_user *user = NULL;
    struct fair_user *next = NULL;
    DL_FOREACH_SAFE(share->users, user, next) {
        if (!user->jobs && (!share->jobs || user->node.time <= earliest_start(&user->node))) {
            DL_DELETE(share->users, user);
            free(user);
        }
    }
}

static void weigh_user(struct fair_node *user, double weight)
{
    if (user->is_active)
        user->parent->active_weight += weight - user->weight;
    user->weight = weight;
    rank_again(user);
}

void fair_activate(struct fair_job *job)
{
    struct fair_node *user = job->node.parent;
    if (job->node.is_active)
        return;
    if (!user->active || job->node.weight > user->weight)
        weigh_user(user, job->node.weight);
    for (struct fair_node *node = &job->node; node->parent && !node->is_active;
         node = node->parent) {
        node->is_active = true;
        node->time = MAX(node->time, earliest_start(node));
        node->seniority = ++node->parent->activations;
        node->parent->active_weight += node->weight;
        DL_APPEND(node->parent->active, node);
    }
    fair_select(job, FAIR_ACTIVE, true);
}

void fair_deactivate(struct fair_job *job)
{
    struct fair_node *user = job->node.parent;
    for (enum fair_set set = 0; set < FAIR_SETS; set++)
        fair_select(job, set, false);
    for (struct fair_node *node = &job->node; node->is_active && !node->active;
         node = node->parent) {
        node->is_active = false;
        node->parent->active_weight -= node->weight;
        DL_DELETE(node->parent->active, node);
    }
    if (!user->active || job->node.weight < user->weight)
        return;
    double heaviest = 0;
    for (const struct fair_node *other = user->active; other && heaviest < user->weight;
         other = other->next)
        heaviest = MAX(heaviest, other->weight);
    weigh_user(user, heaviest);
}

static bool has_active_siblings(const struct fair_node *node)
{
    return node->parent->active_weight > (node->is_active ? node->weight : 0);
}

/*
 * The floor moves as if the time were shared out perfectly, or a stream of newcomers would hold it
 * down for ever. It stays near where the nodes stood, in case an estimate proves too high.
 */
static void move_floor(const struct fair_node *node, double ns)
{
    struct fair_node *parent = node->parent;
    double least = node->time + MIN(ns, 0) / node->weight;
    double greatest = least;
    double weight = parent->active_weight + (node->is_active ? 0 : node->weight);
    if (has_active_siblings(node)) {
        struct fair_ranks *active = siblings_in(node, FAIR_ACTIVE);
        least = MIN(least, RB_MIN(fair_ranks, active)->node->time);
        greatest = MAX(greatest, RB_MAX(fair_ranks, active)->node->time);
    } else if (node->is_active) {
        greatest = node->time;
    }
    greatest = MAX(greatest + (parent->parent ? CREDIT : 0), parent->floor);
    parent->floor = MAX(least, MIN(parent->floor + ns / weight, greatest));
}

void fair_charge(struct fair_job *job, double ns)
{
    for (struct fair_node *node = &job->node; node->parent; node = node->parent) {
        move_floor(node, ns);
        node->time += ns / node->weight;
        if (has_active_siblings(node))
            rank_again(node);
    }
}

void fair_put_higher_classes_first(struct fair_share *share, const struct fair_job *job)
{
    const struct fair_node *own = job->node.parent->parent;
    for (size_t rank = own - share->classes + 1; rank < PRIORITY_CLASSES; rank++) {
        share->classes[rank].time =
            MIN(share->classes[rank].time, share->classes[rank - 1].time - MILLISECOND);
        rank_again(&share->classes[rank]);
    }
}

struct fair_job *fair_first(struct fair_share *share, enum fair_set set)
{
    struct fair_rank *rank = &share->root.ranks[set];
    while (!RB_EMPTY(&rank->children))
        rank = RB_MIN(fair_ranks, &rank->children);
    return (struct fair_job *)rank->node;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree has three levels. */
static struct fair_job *best_below(const struct fair_node *parent,
                                   bool (*is_eligible)(struct fair_job *, void *), void *context)
{
    const struct fair_node *best = NULL;
    struct fair_job *best_job = NULL;
    for (struct fair_node *node = parent->active; node; node = node->next) {
        if (best && !precedes(node, best))
            continue;
        struct fair_job *job =
            node->active ? best_below(node, is_eligible, context) : (struct fair_job *)node;
        if (job && (node->active || is_eligible(job, context))) {
            best = node;
            best_job = job;
        }
    }
    return best_job;
}

struct fair_job *fair_next(const struct fair_share *share,
                           bool (*is_eligible)(struct fair_job *job, void *context), void *context)
{
    return best_below(&share->root, is_eligible, context);
}

/* Two jobs are compared where their branches part: as jobs of one user, or by their users. */
double fair_lead_in_class(const struct fair_job *job, enum fair_set set)
{
    double lead = 0;
    for (const struct fair_node *node = &job->node; node->parent->parent; node = node->parent) {
        const struct fair_rank *last = RB_MIN(fair_ranks, siblings_in(node, set));
        if (last)
            lead = MAX(lead, (node->time - last->node->time) * node->weight);
    }
    return lead;
}

bool fair_leads_class(const struct fair_share *share, const struct fair_job *job,
                      Devmux__Priority higher)
{
    return job->node.parent->parent->time > share->classes[fair_class_of(higher)].time;
}
