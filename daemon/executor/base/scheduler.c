/* The admit policy and its estimates. The executor's loop owns a scheduler. */
#include "daemon/executor/base/scheduler.h"

#include <stddef.h>
#include <sys/param.h>
#include <utlist.h>

#define LEAST_ESTIMATE (2 * MICROSECOND)
#define GREATEST_ESTIMATE (3600 * SECOND)

/* How far a job may get ahead of one that is waited for, so that their kernels can overlap. */
#define LEAD_TOLERANCE (2.0 * MILLISECOND)

/* Past twice its estimate and this, work in flight no longer holds other jobs back. */
#define LATENESS (5 * MILLISECOND)
#define LONGEST_AHEAD (25 * MILLISECOND) /* of others' work, which is added to that estimate */

/* How long a closed turn waits for its work to end. */
#define DRAIN_TIME (50 * MILLISECOND)

enum {
    BYTES_PER_NANOSECOND = 10,
    COST_MEMORY = 8, /* launches, roughly */
};

static int compare_lanes(const struct lane *a, const struct lane *b)
{
    return (a->ticket > b->ticket) - (a->ticket < b->ticket);
}

RB_GENERATE_INTERNAL(lane_tree, lane, by_ticket, compare_lanes, __attribute__((unused)) static)

static void activate(struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    scheduler->totals.is_current = false;
    if (!tenant->fair.node.is_active)
        DL_APPEND(scheduler->active, tenant);
    fair_activate(&tenant->fair);
}

static void deactivate(struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    scheduler->totals.is_current = false;
    if (tenant->fair.node.is_active)
        DL_DELETE(scheduler->active, tenant);
    fair_deactivate(&tenant->fair);
    /* An open turn answers every demand, and only the active would be told. */
    tenant->has_asked = tenant->wants_turn = false;
}

void scheduler_join(struct scheduler *scheduler, struct scheduled_tenant *tenant, uint32_t user,
                    Devmux__Priority priority, uint32_t weight)
{
    fair_join(&scheduler->fair, &tenant->fair, user, priority, weight);
    tenant->scheduler = scheduler;
    if (tenant->unfinished || tenant->straggles)
        activate(scheduler, tenant);
}

void scheduler_leave(struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    deactivate(scheduler, tenant);
    fair_leave(&scheduler->fair, &tenant->fair);
    if (scheduler->turn.holder == tenant && !tenant->unfinished)
        scheduler->turn.holder = NULL;
}

/* Until when such waiters leave the device to the tenant, for work that it has yet to submit. */
static uint64_t expected_until(const struct scheduled_tenant *tenant, enum waiter_rank waiter)
{
    if (!tenant->unfinished)
        return tenant->quiet_since_ns + patience_of(&tenant->patience, waiter);
    return patience_expects(&tenant->patience, waiter) ? tenant->due_ns : 0;
}

/* Its work in flight may be queued behind that of others, and is not late for that. */
static void note_progress(const struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    uint64_t ahead_ns = tenant->in_flight_ns ? scheduler->in_flight_ns - tenant->in_flight_ns : 0;
    uint64_t needed_ns = 2 * (tenant->in_flight_ns + MIN(ahead_ns, LONGEST_AHEAD));
    tenant->quiet_since_ns = scheduler->now;
    tenant->due_ns = tenant->unfinished ? scheduler->now + needed_ns + LATENESS
                                        : expected_until(tenant, WAITER_LOWER);
}

/* Whether such waiters must let the tenant have its share first. Notes when that may change. */
static bool has_claim(struct scheduler *scheduler, const struct scheduled_tenant *tenant,
                      enum waiter_rank waiter)
{
    uint64_t until_ns =
        RB_EMPTY(&tenant->held_lanes) ? expected_until(tenant, waiter) : tenant->due_ns;
    if (scheduler->now < until_ns)
        scheduler->totals.first_due_ns = MIN(scheduler->totals.first_due_ns, until_ns);
    return scheduler->now < until_ns;
}

/* Brings the tenant's part of the totals up to date. One that is overdue counts for nothing. */
static void count_pressure(struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    struct pressure_totals *totals = &scheduler->totals;
    struct pressure *sum = &totals->classes[fair_class_of(tenant->fair.priority)];
    bool counts = !tenant->straggles && scheduler->now < tenant->due_ns;
    struct pressure own = {0};
    if (counts) {
        own.load_ns = MIN(tenant->in_flight_ns, WINDOW_CONTENDED / 2);
        own.claimants = has_claim(scheduler, tenant, WAITER_LOWER);
        totals->first_due_ns = MIN(totals->first_due_ns, tenant->due_ns);
    }
    sum->load_ns += own.load_ns - tenant->pressure.load_ns;
    sum->claimants += own.claimants - tenant->pressure.claimants;
    tenant->pressure = own;
    fair_select(&tenant->fair, FAIR_RIVALS, counts && has_claim(scheduler, tenant, WAITER_PEER));
}

static void update_totals(struct scheduler *scheduler)
{
    if (scheduler->totals.is_current && scheduler->totals.made_ns == scheduler->now)
        return;
    scheduler->totals = (struct pressure_totals){true, scheduler->now, UINT64_MAX};
    for (struct scheduled_tenant *tenant = scheduler->active; tenant; tenant = tenant->next) {
        tenant->pressure = (struct pressure){0};
        count_pressure(scheduler, tenant);
    }
}

/* A pause counts as the tenant's device time, from `kept_ns` on, if the device was kept for it. */
static void charge_for_pause(struct scheduler *scheduler, struct scheduled_tenant *tenant,
                             uint64_t kept_ns)
{
    uint64_t from_ns = MAX(kept_ns, tenant->quiet_since_ns) + SHORT_PAUSE;
    uint64_t idle_ns = scheduler->now - MIN(from_ns, scheduler->now);
    fair_charge(&tenant->fair, (double)idle_ns);
    scheduler->turn.idle_ns += idle_ns;
    scheduler->idle_since_ns = 0;
}

/*
 * A job whose commands are blocked keeps others off the device too, for as long as it makes some
 * progress. That needs no patience, so none of it is free.
 */
static void charge_for_blockage(struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    uint64_t idle_since_ns = scheduler->idle_since_ns;
    if (!idle_since_ns || tenant->refused_ns >= idle_since_ns || scheduler->now >= tenant->due_ns)
        return;
    uint64_t from_ns = MAX(idle_since_ns, tenant->quiet_since_ns);
    fair_charge(&tenant->fair, (double)(scheduler->now - from_ns));
}

void scheduler_arrive(struct scheduler *scheduler, struct lane *lane)
{
    struct scheduled_tenant *tenant = lane->tenant;
    if (tenant->unfinished++)
        return;
    if (scheduler->turn.holder == tenant && !scheduler->turn.closed_ns)
        charge_for_pause(scheduler, tenant, scheduler->turn.began_ns);
    else if (scheduler->idle_since_ns && scheduler->now < tenant->due_ns)
        charge_for_pause(scheduler, tenant, scheduler->idle_since_ns);
    patience_spend(&tenant->patience, scheduler->now - tenant->quiet_since_ns);
    note_progress(scheduler, tenant);
    activate(scheduler, tenant);
}

void scheduler_hold(struct lane *lane, uint64_t ticket)
{
    if (lane->ticket)
        RB_REMOVE(lane_tree, &lane->tenant->held_lanes, lane);
    lane->ticket = ticket;
    if (lane->ticket)
        RB_INSERT(lane_tree, &lane->tenant->held_lanes, lane);
    if (lane->tenant->scheduler->totals.is_current)
        count_pressure(lane->tenant->scheduler, lane->tenant);
}

void scheduler_begin(struct scheduler *scheduler)
{
    struct scheduled_tenant *tenant = NULL;
    struct scheduled_tenant *next = NULL;
    scheduler->wake_ns = 0;
    scheduler->totals.is_current = false;
    DL_FOREACH_SAFE(scheduler->active, tenant, next) {
        tenant->cursor = 0;
        tenant->wants_turn = false;
        if (!tenant->unfinished && !tenant->straggles && scheduler->now >= tenant->due_ns)
            deactivate(scheduler, tenant);
    }
    if (scheduler->active && scheduler->active->next)
        DL_FOREACH(scheduler->active, tenant)
            fair_select(&tenant->fair, FAIR_CANDIDATES, !RB_EMPTY(&tenant->held_lanes));
}

static struct lane *next_lane(struct scheduled_tenant *tenant)
{
    struct lane after = {.ticket = tenant->cursor + 1};
    return RB_NFIND(lane_tree, &tenant->held_lanes, &after);
}

/* Of the job that is furthest behind, among those with a lane that this step has yet to see. */
static struct lane *next_of_several(struct scheduler *scheduler)
{
    for (struct fair_job *job = NULL; (job = fair_first(&scheduler->fair, FAIR_CANDIDATES));) {
        struct lane *lane = next_lane((struct scheduled_tenant *)job);
        if (lane)
            return lane;
        fair_select(job, FAIR_CANDIDATES, false);
    }
    return NULL;
}

struct lane *scheduler_next(struct scheduler *scheduler)
{
    struct scheduled_tenant *first = scheduler->active;
    if (!first)
        return NULL;
    struct lane *lane = first->next ? next_of_several(scheduler) : next_lane(first);
    if (lane)
        lane->tenant->cursor = lane->ticket;
    return lane;
}

static void wake_at(struct scheduler *scheduler, uint64_t ns)
{
    if (!scheduler->wake_ns || ns < scheduler->wake_ns)
        scheduler->wake_ns = ns;
}

bool scheduler_has_turn(const struct scheduler *scheduler, struct scheduled_tenant *tenant)
{
    const struct turn *turn = &scheduler->turn;
    bool has_turn =
        !turn->closed_ns && !tenant->straggles &&
        (turn->kind == TURN_OPEN ||
         (turn->kind == TURN_OF_ONE && turn->holder == tenant && turn->spent_ns < turn->budget_ns));
    tenant->wants_turn |= !has_turn;
    return has_turn;
}

/* Whether it must let another catch up first. */
static bool must_defer(const struct scheduler *scheduler, const struct scheduled_tenant *tenant)
{
    for (Devmux__Priority higher = DEVMUX__PRIORITY__PRIORITY_HIGH; higher > tenant->fair.priority;
         higher--)
        if (scheduler->totals.classes[fair_class_of(higher)].claimants &&
            fair_leads_class(&scheduler->fair, &tenant->fair, higher))
            return true;
    return fair_lead_in_class(&tenant->fair, FAIR_RIVALS) > LEAD_TOLERANCE;
}

/* Each class has a window of its own. In a full-sized one, no single long kernel shuts out all. */
static bool fits_beside_others(struct scheduler *scheduler, struct scheduled_tenant *tenant,
                               uint64_t window)
{
    update_totals(scheduler);
    uint64_t others_ns = scheduler->totals.classes[fair_class_of(tenant->fair.priority)].load_ns -
                         tenant->pressure.load_ns;
    if (tenant->in_flight_ns + others_ns < window && !must_defer(scheduler, tenant))
        return true;
    tenant->refused_ns = scheduler->now;
    if (!scheduler->idle_since_ns && !scheduler->in_flight_ns)
        scheduler->idle_since_ns = scheduler->now;
    wake_at(scheduler, scheduler->totals.first_due_ns);
    return false;
}

bool scheduler_has_room(struct scheduler *scheduler, const struct lane *lane)
{
    struct scheduled_tenant *tenant = lane->tenant;
    const struct turn *turn = &scheduler->turn;
    if (!scheduler_has_turn(scheduler, tenant) || lane->in_flight >= MAX_IN_FLIGHT)
        return false;
    bool yields = tenant->fair.priority < turn->top_priority;
    bool is_alone = !scheduler->active->next;
    /* Two on each lane, whatever their length, so that the device never waits for the loop. */
    if (turn->kind == TURN_OPEN && is_alone && !yields &&
        scheduler->now >= turn->contended_until_ns)
        return lane->in_flight < 2 || tenant->in_flight_ns < WINDOW_ALONE;

    uint64_t window = yields ? WINDOW_YIELDING : WINDOW_CONTENDED;
    return tenant->in_flight_ns < window &&
           (turn->kind == TURN_OF_ONE || is_alone || fits_beside_others(scheduler, tenant, window));
}

void scheduler_admit(struct scheduler *scheduler, struct lane *lane, uint64_t estimate_ns)
{
    struct scheduled_tenant *tenant = lane->tenant;
    /* A collective's other ranks start without a turn, and are paid for when they end. */
    if (estimate_ns && scheduler->turn.kind != TURN_OPEN && scheduler->turn.holder != tenant &&
        !tenant->straggles) {
        tenant->straggles = true;
        tenant->reported_ns = tenant->device_time_ns;
    }
    charge_for_blockage(scheduler, tenant);
    if (estimate_ns)
        scheduler->idle_since_ns = 0;
    lane->in_flight += estimate_ns > 0;
    tenant->in_flight_ns += estimate_ns;
    scheduler->in_flight_ns += estimate_ns;
    scheduler->turn.spent_ns += estimate_ns;
    fair_charge(&tenant->fair, (double)estimate_ns);
    note_progress(scheduler, tenant);
    if (scheduler->totals.is_current)
        count_pressure(scheduler, tenant);
}

void scheduler_finish(struct scheduler *scheduler, struct lane *lane, uint64_t estimate_ns,
                      uint64_t measured_ns)
{
    struct scheduled_tenant *tenant = lane->tenant;
    charge_for_blockage(scheduler, tenant);
    lane->in_flight -= estimate_ns > 0;
    tenant->in_flight_ns -= estimate_ns;
    scheduler->in_flight_ns -= estimate_ns;
    tenant->device_time_ns += measured_ns;
    patience_earn(&tenant->patience, measured_ns);
    tenant->unfinished--;
    scheduler->totals.is_current = false;
    if (tenant == scheduler->turn.holder)
        scheduler->turn.spent_ns +=
            measured_ns - MIN(estimate_ns, scheduler->turn.spent_ns + measured_ns);
    fair_charge(&tenant->fair, (double)measured_ns - (double)estimate_ns);
    note_progress(scheduler, tenant);
}

/* As a turn ends. What was used under an open one is charged to nobody. */
static void note_straggling(const struct turn *turn, struct scheduled_tenant *tenant)
{
    if (turn->kind == TURN_OPEN && !tenant->straggles)
        tenant->reported_ns = tenant->device_time_ns;
    tenant->straggles = tenant->straggles || tenant->in_flight_ns > 0;
}

bool scheduler_begin_lapse(struct scheduler *scheduler)
{
    if (scheduler->turn.kind != TURN_NONE)
        return false;
    /* Other executors run too, so its window is the short one. */
    scheduler->turn = (struct turn){TURN_OPEN, .is_lapsed = true, .contended_until_ns = UINT64_MAX};
    scheduler->idle_since_ns = 0;
    return true;
}

bool scheduler_end_lapse(struct scheduler *scheduler)
{
    if (!scheduler->turn.is_lapsed)
        return false;
    for (struct scheduled_tenant *tenant = scheduler->active; tenant; tenant = tenant->next)
        note_straggling(&scheduler->turn, tenant);
    scheduler->turn = (struct turn){TURN_NONE};
    return true;
}

void scheduler_take_turn(struct scheduler *scheduler, const Devmux__Turn *grant,
                         struct scheduled_tenant *holder)
{
    scheduler_end_lapse(scheduler);
    if (holder)
        holder->has_asked = false;
    for (struct scheduled_tenant *each = scheduler->active; !grant->attachment && each;
         each = each->next)
        each->has_asked = false;
    if (holder && !holder->straggles)
        holder->reported_ns = holder->device_time_ns;
    scheduler->turn = (struct turn){.kind = grant->attachment ? TURN_OF_ONE : TURN_OPEN,
                                    .top_priority = grant->top_priority,
                                    .contended_until_ns = grant->contended_until_ns,
                                    .holder = holder,
                                    .budget_ns = grant->budget_ns,
                                    .began_ns = scheduler->now,
                                    .lingers = grant->lingers,
                                    .waiter = grant->outranks ? WAITER_LOWER : WAITER_PEER};
    scheduler->idle_since_ns = 0;
}

void scheduler_recall_turn(struct scheduler *scheduler)
{
    scheduler_end_lapse(scheduler);
    if (scheduler->turn.kind != TURN_NONE && !scheduler->turn.closed_ns)
        scheduler->turn.closed_ns = scheduler->now;
}

/* When the holder's turn closes, unless it makes progress first. */
static uint64_t closing_time(const struct turn *turn)
{
    const struct scheduled_tenant *holder = turn->holder;
    uint64_t latest = turn->began_ns + 3 * turn->budget_ns;
    if (!holder || holder->straggles || turn->spent_ns >= turn->budget_ns)
        return 0;
    if (holder->in_flight_ns)
        return latest;
    /* A short pause needs no patience among peers, since the supervisor bills it to the share. */
    uint64_t pause = MAX(patience_of(&holder->patience, turn->waiter),
                         turn->waiter == WAITER_PEER ? SHORT_PAUSE : 0);
    return MIN(holder->quiet_since_ns + (turn->lingers ? pause : 0), latest);
}

/* A turn can end in a pause. The job then asks for the next as if it had work already. */
static bool keeps_its_place(const struct scheduler *scheduler,
                            const struct scheduled_tenant *tenant)
{
    const struct turn *turn = &scheduler->turn;
    bool is_open = turn->kind == TURN_OPEN;
    return !tenant->unfinished && (is_open || (turn->holder == tenant && turn->lingers)) &&
           scheduler->now < expected_until(tenant, is_open ? WAITER_LOWER : turn->waiter);
}

/* Closes a turn that is used up. True when a closed turn is over, and then there is none. */
static bool end_turn(struct scheduler *scheduler, struct turn *ended)
{
    struct turn *turn = &scheduler->turn;
    if (turn->kind == TURN_OF_ONE && !turn->closed_ns) {
        if (scheduler->now >= closing_time(turn))
            turn->closed_ns = scheduler->now;
        else
            wake_at(scheduler, closing_time(turn));
    }
    if (!turn->closed_ns)
        return false;

    bool has_drained = true;
    for (const struct scheduled_tenant *tenant = scheduler->active; tenant; tenant = tenant->next)
        has_drained &= !tenant->in_flight_ns || tenant->straggles;
    if (!has_drained && scheduler->now < turn->closed_ns + DRAIN_TIME) {
        wake_at(scheduler, turn->closed_ns + DRAIN_TIME);
        return false;
    }
    for (struct scheduled_tenant *tenant = scheduler->active; tenant; tenant = tenant->next) {
        note_straggling(turn, tenant);
        tenant->wants_turn |= keeps_its_place(scheduler, tenant);
    }
    if (turn->holder && !turn->holder->unfinished)
        charge_for_pause(scheduler, turn->holder, turn->began_ns);
    *ended = *turn;
    *turn = (struct turn){TURN_NONE};
    return true;
}

/* `charges` adds its device time since it last did. */
static Devmux__Demand demand_of(struct scheduled_tenant *tenant, bool charges)
{
    Devmux__Demand demand = DEVMUX__DEMAND__INIT;
    if (tenant) {
        demand.wants = tenant->has_asked = tenant->wants_turn && !tenant->straggles;
        demand.used_ns = charges ? tenant->device_time_ns - tenant->reported_ns : 0;
        tenant->reported_ns += demand.used_ns;
        demand.straggles = tenant->straggles;
    }
    return demand;
}

bool scheduler_serve_turn(struct scheduler *scheduler, demand_function *say)
{
    struct scheduled_tenant *holder = scheduler->turn.holder;
    struct turn ended;
    scheduler->has_given_way = false;
    scheduler->totals.is_current = false;
    bool has_ended = end_turn(scheduler, &ended);
    bool has_changed = has_ended;
    /* The others speak first, so that the supervisor chooses among all. */
    for (struct scheduled_tenant *tenant = scheduler->active; tenant; tenant = tenant->next) {
        if (tenant->straggles && !tenant->in_flight_ns) {
            tenant->straggles = false;
            tenant->wants_turn &= scheduler->turn.kind != TURN_OPEN || scheduler->turn.closed_ns;
            say(scheduler, tenant, demand_of(tenant, true));
            has_changed = true;
        } else if (tenant->wants_turn && !tenant->has_asked && !tenant->straggles &&
                   tenant != holder) {
            say(scheduler, tenant, demand_of(tenant, false));
        }
    }
    if (has_ended) {
        Devmux__Demand demand = demand_of(holder, true);
        demand.ends_turn = true;
        demand.idle_ns = ended.idle_ns;
        say(scheduler, holder, demand);
        scheduler->has_given_way = !(ended.waiter == WAITER_LOWER && demand.wants);
    }
    return has_changed;
}

uint64_t estimate_launch(struct cost cost, uint64_t items)
{
    if (!cost.items)
        return BATCH_TIME;
    if (items == cost.items)
        return MIN(MAX(cost.ns, LEAST_ESTIMATE), GREATEST_ESTIMATE);
    double ns = (double)cost.ns * (double)items / (double)cost.items;
    return ns > (double)GREATEST_ESTIMATE ? GREATEST_ESTIMATE : MAX((uint64_t)ns, LEAST_ESTIMATE);
}

void cost_learn(struct cost *cost, uint64_t ns, uint64_t items)
{
    uint64_t remembered_ns = cost->items == items ? cost->ns - cost->ns / COST_MEMORY : 0;
    *cost = (struct cost){MAX(ns, remembered_ns), items};
}

uint64_t estimate_transfer(uint64_t bytes)
{
    return LEAST_ESTIMATE + bytes / BYTES_PER_NANOSECOND;
}
