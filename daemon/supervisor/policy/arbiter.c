/* Granting, recalling and charging turns. The supervisor's loop owns an arbiter. */
#include "daemon/supervisor/policy/arbiter.h"

#include <sys/param.h>
#include <utlist.h>

#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/model/requested_limits.h"

#define SLICE (10 * MILLISECOND)
#define LEAST_SLICE MILLISECOND

/* A capped job gets its share of about this much at a time. */
#define CAP_PERIOD (20 * MILLISECOND)
/* How late a capped job may start without losing time, for a timer or another's slice. */
#define CAP_SLACK (SLICE + 5 * MILLISECOND)

/* Twice as long as a healthy executor waits for its work to drain. */
#define GRACE (100 * MILLISECOND)

/* For so long after a rival's last demand, an open turn keeps a short window. */
#define MEMORY_OF_RIVALS (250 * MILLISECOND)

/* For so long after its debt is paid, the next job under a shared cap is not given the slack
 * afresh. */
#define MEMORY_OF_CAPS SECOND

enum {
    FREE_PAUSES = 2
};

/*
 * A user's or a budget's. It outlasts their jobs while in debt, or a new job would escape the debt.
 */
struct shared_cap {
    struct shared_cap *prev, *next;
    uint64_t user;
    uint64_t budget; /* 0 for the user's own */
    size_t tenants;
    struct debt debt;
};

/* 0 if it has none. */
static uint32_t least_cap(const struct arbiter_tenant *tenant)
{
    uint64_t least = tenant->terms.job_cap;
    for (size_t i = 0; i < tenant->shared_count; i++)
        least = least_limit(least, tenant->shared[i].cap);
    return (uint32_t)least;
}

static bool is_capped(const struct arbiter_tenant *tenant)
{
    return least_cap(tenant) != 0;
}

static size_t *attached_like(struct arbiter *arbiter, const struct arbiter_tenant *tenant)
{
    return &arbiter->attached[tenant->terms.priority - DEVMUX__PRIORITY__PRIORITY_LOW];
}

/* What is owed is paid off at the new rate, so lifting a cap takes effect at once. */
static void set_cap(struct debt *debt, uint32_t cap, uint64_t now)
{
    if (debt->ready_ns > now && cap != debt->cap)
        debt->ready_ns =
            now + (cap ? (uint64_t)((double)(debt->ready_ns - now) * debt->cap / cap) : 0);
    debt->cap = cap;
}

static void share_cap(struct arbiter *arbiter, struct arbiter_tenant *tenant, uint64_t budget,
                      uint32_t cap, uint64_t now)
{
    struct shared_cap *shared = arbiter->shared_caps;
    while (shared && !(shared->user == tenant->terms.user && shared->budget == budget))
        shared = shared->next;
    if (!shared) {
        shared = NEW(struct shared_cap);
        *shared = (struct shared_cap){.user = tenant->terms.user, .budget = budget};
        DL_APPEND(arbiter->shared_caps, shared);
    }
    shared->tenants++;
    set_cap(&shared->debt, cap, now);
    tenant->shared[tenant->shared_count++] = (struct cap_in_force){shared, cap};
}

void arbiter_join(struct arbiter *arbiter, struct arbiter_tenant *tenant,
                  struct executor_device *device, struct tenant_terms terms, uint64_t now)
{
    tenant->device = device;
    tenant->terms = terms;
    fair_join(&arbiter->fair, &tenant->fair, terms.user, terms.priority, terms.weight);
    set_cap(&tenant->debt, terms.job_cap, now);
    tenant->shared_count = 0;
    share_cap(arbiter, tenant, 0, terms.user_cap, now);
    for (size_t i = 0; terms.budgets && i < terms.budgets->count; i++) {
        const struct budget *budget = &terms.budgets->items[i];
        if (budget->device_time % WHOLE_DEVICE)
            share_cap(arbiter, tenant, budget->id, budget->device_time, now);
    }
    device->capped += is_capped(tenant);
    ++*attached_like(arbiter, tenant);
}

static void pay(struct debt *debt, uint32_t cap, uint64_t began_ns, uint64_t used_ns)
{
    if (!cap)
        return;
    debt->ready_ns = MAX(debt->ready_ns, began_ns - MIN(began_ns, CAP_SLACK)) +
                     (uint64_t)((double)used_ns * WHOLE_DEVICE / cap);
    debt->cap = cap;
}

static void charge(struct arbiter_tenant *tenant, uint64_t began_ns, struct bill bill)
{
    fair_charge(&tenant->fair, (double)bill.share_ns);
    pay(&tenant->debt, tenant->terms.job_cap, began_ns, bill.cap_ns);
    for (size_t i = 0; i < tenant->shared_count; i++)
        pay(&tenant->shared[i].of->debt, tenant->shared[i].cap, began_ns, bill.cap_ns);
}

/* For time of which its executor has said nothing yet. */
static void charge_in_advance(struct arbiter_tenant *tenant, uint64_t began_ns, uint64_t now)
{
    charge(tenant, began_ns, (struct bill){now - began_ns, now - began_ns});
    tenant->advance.share_ns += now - began_ns;
    tenant->advance.cap_ns += now - began_ns;
}

/* A slice is ended when it expires. If that is long past, it was the supervisor that was late. */
static uint64_t end_of_slice(const struct executor_device *device, uint64_t now)
{
    return now > device->expiry_ns + GRACE ? device->began_ns + device->budget_ns : now;
}

/* Returns what the advance does not cover. */
static uint64_t draw_on(uint64_t *advance_ns, uint64_t used_ns)
{
    uint64_t covered_ns = MIN(*advance_ns, used_ns);
    *advance_ns -= covered_ns;
    return used_ns - covered_ns;
}

static void charge_in_arrears(struct arbiter_tenant *tenant, uint64_t used_ns, uint64_t now)
{
    charge(tenant, now - used_ns,
           (struct bill){draw_on(&tenant->advance.share_ns, used_ns),
                         draw_on(&tenant->advance.cap_ns, used_ns)});
}

/*
 * A slice keeps rivals off the device also while it is idle, so the pauses that its executor
 * reports count as use. Reports are untrusted: other pauses are free only up to a multiple of the
 * work.
 */
static void charge_for_slice(const struct executor_device *device, uint64_t used_ns,
                             uint64_t idle_ns, uint64_t now)
{
    uint64_t held_ns = end_of_slice(device, now) - device->began_ns;
    uint64_t kept_ns = used_ns + (device->keeps_others_waiting ? MIN(idle_ns, held_ns) : 0);
    struct bill bill = {MAX(kept_ns, held_ns - MIN(held_ns, FREE_PAUSES * used_ns)),
                        MAX(kept_ns, held_ns / (1 + FREE_PAUSES))};
    charge(device->holder, device->began_ns, bill);
    device->holder->advance = (struct bill){bill.share_ns - used_ns, bill.cap_ns - used_ns};
}

static void forget_caps(struct arbiter *arbiter, uint64_t now)
{
    struct shared_cap *shared = NULL;
    struct shared_cap *next = NULL;
    DL_FOREACH_SAFE(arbiter->shared_caps, shared, next) {
        if (!shared->tenants && shared->debt.ready_ns + MEMORY_OF_CAPS <= now) {
            DL_DELETE(arbiter->shared_caps, shared);
            free(shared);
        }
    }
}

void arbiter_leave(struct arbiter *arbiter, struct arbiter_tenant *tenant, uint64_t now)
{
    struct executor_device *device = tenant->device;
    if (device->holder == tenant) {
        charge_in_advance(tenant, device->began_ns, end_of_slice(device, now));
        device->holder = NULL;
    }
    if (tenant->straggling_ns) {
        charge_in_advance(tenant, tenant->straggling_ns, now);
        tenant->straggling_ns = now;
    }
    device->capped -= is_capped(tenant);
    --*attached_like(arbiter, tenant);
    for (size_t i = 0; i < tenant->shared_count; i++)
        tenant->shared[i].of->tenants--;
    forget_caps(arbiter, now);
    fair_leave(&arbiter->fair, &tenant->fair);
}

void arbiter_clear(struct arbiter *arbiter)
{
    forget_caps(arbiter, UINT64_MAX);
}

void arbiter_want(struct arbiter *arbiter, struct arbiter_tenant *tenant, uint64_t now)
{
    fair_activate(&tenant->fair);
    if (arbiter->holders && arbiter->holders->executor != tenant->device->executor)
        arbiter->contended_until_ns = now + MEMORY_OF_RIVALS;
}

static void take_back(struct arbiter *arbiter, struct executor_device *device)
{
    if (device->state == HAS_OPEN_TURN || device->state == HAS_SLICE)
        DL_DELETE(arbiter->holders, device);
    device->holder = NULL;
}

static void end_turn(struct arbiter *arbiter, struct executor_device *device, uint64_t used_ns,
                     uint64_t idle_ns, uint64_t now)
{
    if (device->holder)
        charge_for_slice(device, used_ns, idle_ns, now);
    take_back(arbiter, device);
    device->state = HAS_NO_TURN;
}

void arbiter_release(struct arbiter *arbiter, struct executor_device *device, uint64_t now)
{
    end_turn(arbiter, device, 0, 0, now);
}

void arbiter_hear(struct arbiter *arbiter, struct executor_device *device,
                  struct arbiter_tenant *tenant, const Devmux__Demand *demand, uint64_t now)
{
    uint64_t used_ns = MIN(demand->used_ns, now);
    /* A slice has no holder once it has expired, or the holder's terms have changed. */
    if (tenant && used_ns && !(demand->ends_turn && device->holder))
        charge_in_arrears(tenant, used_ns, now);
    if (demand->ends_turn)
        end_turn(arbiter, device, used_ns, demand->idle_ns, now);
    if (!tenant)
        return;
    if (!demand->straggles || !tenant->straggling_ns)
        tenant->straggling_ns = demand->straggles ? now : 0;
    if (demand->wants)
        arbiter_want(arbiter, tenant, now);
    else
        fair_deactivate(&tenant->fair);
}

static Devmux__Priority top_priority(const struct arbiter *arbiter)
{
    size_t rank = PRIORITY_CLASSES - 1;
    while (rank && !arbiter->attached[rank])
        rank--;
    return (Devmux__Priority)(DEVMUX__PRIORITY__PRIORITY_LOW + rank);
}

/* A search among those that want the device. Unset fields do not narrow it. */
struct search {
    uint64_t now;
    const void *not_of; /* an executor */
    const struct arbiter_tenant *except;
    Devmux__Priority least, most;
    uint64_t wake_ns; /* found: when the first capped one will be ready */
};

static void wake_at(uint64_t *wake_ns, uint64_t ns)
{
    if (!*wake_ns || ns < *wake_ns)
        *wake_ns = ns;
}

static bool is_eligible(struct fair_job *job, void *context)
{
    const struct arbiter_tenant *tenant = (struct arbiter_tenant *)job;
    struct search *search = context;
    uint64_t ready_ns = tenant->debt.ready_ns;
    for (size_t i = 0; i < tenant->shared_count; i++)
        ready_ns = MAX(ready_ns, tenant->shared[i].of->debt.ready_ns);
    if (tenant->device->state == HAS_EXPIRED_TURN || tenant->device->state == HAS_OPEN_TURN ||
        tenant->device->executor == search->not_of || tenant == search->except ||
        job->priority < search->least || (search->most && job->priority > search->most))
        return false;
    if (ready_ns > search->now)
        wake_at(&search->wake_ns, ready_ns);
    return ready_ns <= search->now;
}

static struct arbiter_tenant *find(const struct arbiter *arbiter, struct search *search)
{
    return (struct arbiter_tenant *)fair_next(&arbiter->fair, is_eligible, search);
}

static bool may_be_open(const struct arbiter *arbiter, const struct executor_device *device,
                        uint64_t now)
{
    return !device->capped && !find(arbiter, &(struct search){now, .not_of = device->executor});
}

static bool needs_recall(const struct arbiter *arbiter, const struct executor_device *device,
                         const struct arbiter_tenant *best, uint64_t now)
{
    if (device->state == HAS_OPEN_TURN)
        return device->top_priority != top_priority(arbiter) ||
               !may_be_open(arbiter, device, now) || (best && best->device->capped);
    return !device->holder ||
           (device->holder->fair.priority < top_priority(arbiter) &&
            device->budget_ns > LEAST_SLICE &&
            find(arbiter, &(struct search){now, .least = device->holder->fair.priority + 1}));
}

/* A job keeps its slice through its pauses, unless it is a higher class, and no peer, that waits.
 */
static struct ruling slice_for(const struct arbiter *arbiter, struct arbiter_tenant *tenant,
                               uint64_t now)
{
    Devmux__Priority own = tenant->fair.priority;
    bool has_peer =
        find(arbiter, &(struct search){now, .except = tenant, .least = own, .most = own});
    bool has_higher = find(arbiter, &(struct search){now, .least = own + 1});
    bool has_rival = find(arbiter, &(struct search){now, .except = tenant});
    uint64_t budget_ns = has_higher ? LEAST_SLICE : SLICE;
    if (is_capped(tenant))
        budget_ns = MIN(budget_ns, MAX(CAP_PERIOD * least_cap(tenant) / WHOLE_DEVICE, LEAST_SLICE));
    tenant->device->keeps_others_waiting = has_rival;
    return (struct ruling){RULE_GRANT,
                           tenant->device,
                           tenant,
                           budget_ns,
                           .lingers = has_peer || !has_higher,
                           .outranks = has_rival && !has_peer && !has_higher};
}

/* An open turn is not charged, so classes are put in order first. A capped rival will be back. */
static void prepare_open_turn(struct arbiter *arbiter, const struct arbiter_tenant *best,
                              uint64_t now)
{
    fair_put_higher_classes_first(&arbiter->fair, &best->fair);
    if (find(arbiter, &(struct search){UINT64_MAX, .not_of = best->device->executor}))
        arbiter->contended_until_ns = now + MEMORY_OF_RIVALS;
}

static struct ruling grant(struct arbiter *arbiter, struct arbiter_tenant *best, uint64_t now)
{
    struct executor_device *device = best->device;
    struct ruling ruling = {RULE_GRANT, device};
    if (!may_be_open(arbiter, device, now))
        ruling = slice_for(arbiter, best, now);
    else
        prepare_open_turn(arbiter, best, now);
    if (!best->straggling_ns)
        best->advance = (struct bill){0};
    device->state = ruling.holder ? HAS_SLICE : HAS_OPEN_TURN;
    device->holder = ruling.holder;
    device->top_priority = top_priority(arbiter);
    device->recalled = false;
    device->began_ns = now;
    device->budget_ns = ruling.budget_ns;
    device->expiry_ns = ruling.holder ? now + 3 * ruling.budget_ns + GRACE : 0;
    DL_APPEND(arbiter->holders, device);
    return ruling;
}

static bool has_open_turn(struct fair_job *job, void *context)
{
    (void)context;
    return ((struct arbiter_tenant *)job)->device->state == HAS_OPEN_TURN &&
           !((struct arbiter_tenant *)job)->device->recalled;
}

/* One that has let its turn expire gets no other until it speaks again. */
static void tidy(struct arbiter *arbiter, uint64_t now)
{
    struct executor_device *device = NULL;
    struct executor_device *next = NULL;
    DL_FOREACH_SAFE(arbiter->holders, device, next) {
        if (device->expiry_ns && now >= device->expiry_ns) {
            if (device->holder)
                charge_in_advance(device->holder, device->began_ns, end_of_slice(device, now));
            take_back(arbiter, device);
            device->state = HAS_EXPIRED_TURN;
        }
    }
    /* An open turn meets its jobs' wants, and they say so again when it is recalled. */
    for (struct fair_job *job = NULL; (job = fair_next(&arbiter->fair, has_open_turn, NULL));)
        fair_deactivate(job);
}

struct ruling arbiter_rule(struct arbiter *arbiter, uint64_t now)
{
    tidy(arbiter, now);
    struct search everyone = {now};
    struct arbiter_tenant *best = find(arbiter, &everyone);
    struct ruling wait = {RULE_WAIT, .wake_ns = everyone.wake_ns};
    bool is_free = best && best->device->state == HAS_NO_TURN;
    for (struct executor_device *device = arbiter->holders; device; device = device->next) {
        if (!device->recalled && needs_recall(arbiter, device, best, now)) {
            device->recalled = true;
            device->expiry_ns =
                device->expiry_ns ? MIN(device->expiry_ns, now + GRACE) : now + GRACE;
            return (struct ruling){RULE_RECALL, device};
        }
        if (device->expiry_ns)
            wake_at(&wait.wake_ns, device->expiry_ns);
        is_free = is_free && device->state == HAS_OPEN_TURN && !device->recalled;
    }
    return is_free ? grant(arbiter, best, now) : wait;
}

Devmux__Turn arbiter_turn(const struct arbiter *arbiter, struct ruling ruling)
{
    Devmux__Turn turn = DEVMUX__TURN__INIT;
    turn.top_priority = ruling.device->top_priority;
    turn.contended_until_ns = arbiter->contended_until_ns;
    turn.budget_ns = ruling.budget_ns;
    turn.lingers = ruling.lingers;
    turn.outranks = ruling.outranks;
    return turn;
}

static void archive_debt(struct archive *archive, struct debt *debt)
{
    KEEP(archive, debt->ready_ns);
    KEEP(archive, debt->cap);
}

void arbiter_archive_debts(struct archive *archive, struct arbiter *arbiter)
{
    struct shared_cap *shared = NULL;
    size_t count = 0;
    DL_COUNT(arbiter->shared_caps, shared, count);
    count = archive_count(archive, count);
    for (shared = arbiter->shared_caps; count--; shared = shared->next) {
        if (!shared || archive_reads(archive)) {
            shared = NEW(struct shared_cap);
            DL_APPEND(arbiter->shared_caps, shared);
        }
        KEEP(archive, shared->user);
        KEEP(archive, shared->budget);
        archive_debt(archive, &shared->debt);
    }
}

void arbiter_archive_turn(struct archive *archive, struct arbiter *arbiter,
                          struct executor_device *device)
{
    KEEP_AT_MOST(archive, device->state, HAS_EXPIRED_TURN);
    KEEP_AT_MOST(archive, device->top_priority, DEVMUX__PRIORITY__PRIORITY_HIGH);
    KEEP(archive, device->recalled);
    KEEP(archive, device->keeps_others_waiting);
    KEEP_AT_MOST(archive, device->budget_ns, SECOND);
    if (!archive_reads(archive) || (device->state != HAS_OPEN_TURN && device->state != HAS_SLICE))
        return;
    device->began_ns = clock_now();
    if (device->state == HAS_SLICE || device->recalled)
        device->expiry_ns = device->began_ns + 3 * device->budget_ns + GRACE;
    DL_APPEND(arbiter->holders, device);
}

void arbiter_archive_tenant(struct archive *archive, struct arbiter_tenant *tenant,
                            struct executor_device *device)
{
    archive_debt(archive, &tenant->debt);
    if (archive_number(archive, tenant->straggling_ns != 0, true) && archive_reads(archive))
        tenant->straggling_ns = clock_now();
    if (archive_number(archive, device->holder == tenant, true))
        device->holder = tenant;
}
