/*
 * The queue is the jobs that have a wish. Other jobs may use the room that its head waits for, and
 * swapping.c suspends them once that completes the room. Executors do not report what they free, so
 * while somebody waits it searches for room at intervals. The supervisor's loop.
 */
#include "daemon/supervisor/serve/queue.h"

#include <sys/param.h>

#include "daemon/supervisor/life/reservations.h"
#include "daemon/supervisor/sharing/reservation_fit.h"
#include "daemon/supervisor/sharing/room_search.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/job_view.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

enum {
    SEARCH_INTERVAL_MS = 500,
    STEP_TIMEOUT_MS = 3000,
};

/* Those who are ahead on one physical device. */
struct line {
    uint32_t length;
    bool lacks_room;
    struct holder *limited; /* the reservations in which somebody waits for a cap or a quota */
    size_t limited_count;
};

/* One walk along the queue. */
struct pass {
    struct node *node;
    struct line *lines; /* by the index of each physical device's first */
    struct shortage *shortages;
    size_t shortage_count;
};

static struct line *line_of(const struct pass *pass, const struct node_device *device)
{
    return &pass->lines[CONTAINER_OF(device->physical, struct node_device, own) -
                        pass->node->inventory.devices];
}

static int compare_wishes(const void *left, const void *right)
{
    const struct reservation_wish *a = (*(struct job *const *)left)->wish;
    const struct reservation_wish *b = (*(struct job *const *)right)->wish;
    if (a->rank != b->rank)
        return a->rank > b->rank ? -1 : 1;
    return (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

struct job **queue_list(const struct node *node, size_t *count)
{
    struct job **jobs = NULL;
    *count = 0;
    for (struct job *job = node->jobs; job; job = job->next) {
        if (job->wish) {
            job->wish->rank = reservation_placed_on(job, job->wish->devices[0]).priority;
            APPEND(jobs, *count) = job;
        }
    }
    if (jobs)
        qsort((void *)jobs, *count, sizeof(struct job *), compare_wishes);
    return jobs;
}

static void answer(struct job *job, uint64_t call, Devmux__Reservation entry,
                   const struct node_device *device)
{
    JOB_VIEW(view, job);
    entry.device = job_view_info(&view, device)->id;
    Devmux__Reply reply = REPLY(RESERVATION, reservation, &entry);
    job_answer(job, call, &reply, -1, NULL);
}

/* A job that is between two calls hears the outcome when it asks again. */
static void grant(struct job *job, const struct reservation *reservation)
{
    AUTO_FREE struct reservation_wish *wish = job->wish;
    job->wish = NULL;
    job->reservation = reservation->holder.command;
    journal_touch(&job->item);
    if (wish->call)
        answer(job, wish->call, reservation_describe(reservation), reservation->device);
}

static void turn_down(struct job *job, const struct reservation *wanted, struct status *why)
{
    AUTO_FREE struct reservation_wish *wish = job->wish;
    job->wish = NULL;
    journal_touch(&job->item);
    if (!wish->call)
        return;
    JOB_VIEW(view, job);
    status_prefix(why, "cannot reserve %s on %s", format_size(wanted->bytes).text,
                  job_view_info(&view, wanted->device)->id);
    events_note_refusal(job, wanted->device->info->id, why);
    job_answer(job, wish->call, NULL, -1, why);
}

/* An inner command is not kept waiting by those who may be waiting for the outer one to end. */
static bool is_behind(const struct line *line, const struct reservation *wanted, enum fit fit)
{
    for (size_t i = 0; i < line->limited_count; i++)
        if (holders_equal(line->limited[i], (struct holder){wanted->holder.user, wanted->outer}))
            return true;
    return line->lacks_room && fit != FITS_WITHIN && !wanted->outer;
}

static bool is_less_loaded(const struct physical_device *a, const struct physical_device *b)
{
    return a->ledger.committed_bytes != b->ledger.committed_bytes
               ? a->ledger.committed_bytes < b->ledger.committed_bytes
               : a->attachments < b->attachments;
}

struct verdict {
    enum fit fit;
    struct status why;
    bool is_first; /* nobody is ahead of it for what it lacks */
};

static struct verdict judge(const struct pass *pass, const struct job *job,
                            const struct reservation *wanted)
{
    struct verdict verdict = {0};
    verdict.fit = reservation_fit(job, wanted, &verdict.why);
    bool is_behind_jobs = verdict.fit != FITS_WITHIN && reservation_is_behind_jobs(job, wanted);
    verdict.is_first =
        !is_behind_jobs && !is_behind(line_of(pass, wanted->device), wanted, verdict.fit);
    if (verdict.fit >= FITS && !verdict.is_first) {
        verdict.fit = FITS_NO_ROOM;
        status_set(&verdict.why, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL,
                   "other %s are waiting for room there", is_behind_jobs ? "jobs" : "commands");
    }
    verdict.fit = MIN(verdict.fit, FITS);
    return verdict;
}

/* Joins the line of each device on which it could ever fit. */
static void stand_in_line(struct pass *pass, struct job *job)
{
    struct reservation_wish *wish = job->wish;
    const struct line *last = NULL;
    wish->place = UINT32_MAX;
    for (size_t i = 0; i < wish->device_count; i++) {
        struct reservation wanted = reservation_placed_on(job, wish->devices[i]);
        struct holder around = {wanted.holder.user, wanted.outer};
        struct line *line = line_of(pass, wanted.device);
        struct verdict verdict = judge(pass, job, &wanted);
        if (verdict.fit == FITS_NEVER || line == last)
            continue;
        last = line;
        line->length++;
        wish->place = MIN(wish->place, line->length);
        if (verdict.is_first ||
            ledger_figures_of(&wanted.device->physical->ledger, around).reserved)
            APPEND(pass->shortages, pass->shortage_count) =
                (struct shortage){wanted.device, around, wanted.bytes};
        if (verdict.is_first && verdict.fit == FITS_NO_LIMIT)
            APPEND(line->limited, line->limited_count) = around;
        if (verdict.is_first && verdict.fit == FITS_NO_ROOM && !line->lacks_room) {
            line->lacks_room = true;
            wanted.device->physical->swap.first_wish = wish->waits ? wish->arrival : 0;
        }
    }
}

static void serve_wish(struct pass *pass, struct job *job)
{
    struct reservation_wish *wish = job->wish;
    const struct reservation *made = reservation_find(pass->node, wish->wanted.holder, NULL);
    struct reservation chosen = reservation_placed_on(job, wish->devices[0]);
    struct verdict best = {0};
    for (size_t i = 0; i < wish->device_count && !made; i++) {
        struct reservation wanted = reservation_placed_on(job, wish->devices[i]);
        struct verdict verdict = judge(pass, job, &wanted);
        if (!i || verdict.fit > best.fit ||
            (verdict.fit == best.fit &&
             is_less_loaded(wanted.device->physical, chosen.device->physical))) {
            best = verdict;
            chosen = wanted;
        }
    }
    if (best.fit == FITS && !(made = reservations_add(pass->node, &chosen))) {
        best.fit = FITS_NEVER;
        (void)invalid(&best.why, "that budget's id has had a reservation already");
    }
    bool was_searched_for = wish->arrival < pass->node->queue.searched_id;
    if (made) {
        grant(job, made);
    } else if (best.fit == FITS_NEVER || (was_searched_for && !wish->waits)) {
        turn_down(job, &chosen, &best.why);
    } else {
        stand_in_line(pass, job);
        if (!was_searched_for || !wish->call || wish->place == wish->told_place)
            return;
        answer(job, wish->call, reservation_wish_describe(wish), wish->devices[0]);
        wish->told_place = wish->place;
        wish->call = 0;
    }
}

static void on_step(void *owner, uint64_t step, uint64_t query_id);

static void on_search_due(uv_timer_t *timer)
{
    struct node *node = timer->loop->data;
    node->queue.search_id = ++node->last_id;
    on_step(node, SEARCH_COUNT, 0);
}

/* A newcomer need not wait for the interval. */
static void plan_search(struct node *node)
{
    bool any = false;
    bool is_urgent = false;
    for (const struct job *job = node->jobs; job; job = job->next) {
        any |= job->wish != NULL;
        is_urgent |= job->wish && job->wish->arrival > node->queue.searched_id;
    }
    if (any && node->queue.search_id == node->queue.searched_id &&
        (is_urgent || !uv_is_active((uv_handle_t *)&node->queue.timer)))
        uv_timer_start(&node->queue.timer, on_search_due, is_urgent ? 0 : SEARCH_INTERVAL_MS, 0);
}

/* Returns what those who are first in their lines lack. The caller frees that. */
static struct shortage *walk(struct node *node, size_t *shortage_count)
{
    reservations_sweep(node);
    size_t count = 0;
    AUTO_FREE struct job **jobs = queue_list(node, &count);
    AUTO_FREE struct line *lines = NEW_ARRAY(struct line, node->inventory.list.n_devices);
    struct pass pass = {node, lines};
    for (size_t i = 0; i < node->inventory.list.n_devices; i++)
        node->inventory.devices[i].own.swap.first_wish = 0;
    for (size_t i = 0; i < count; i++)
        serve_wish(&pass, jobs[i]);
    for (size_t i = 0; i < node->inventory.list.n_devices; i++)
        free(lines[i].limited);
    plan_search(node);
    *shortage_count = pass.shortage_count;
    return pass.shortages;
}

static void on_step(void *owner, uint64_t step, uint64_t query_id)
{
    (void)query_id;
    struct node *node = owner;
    if (step == SEARCH_STEPS)
        node->queue.searched_id = node->queue.search_id;
    size_t count = 0;
    AUTO_FREE struct shortage *shortages = walk(node, &count);
    if (step < SEARCH_STEPS)
        room_search(node, (enum search_step)step, shortages, count,
                    usage_query_start(node, STEP_TIMEOUT_MS, on_step, node, step + 1));
    else
        swapping_review(node);
}

void queue_review(struct node *node)
{
    size_t count = 0;
    if (!node->stopping)
        free(walk(node, &count));
}

static struct reservation_wish *make_wish(struct job *job, const Devmux__Reserve *asked,
                                          const struct budgets *budgets, struct status *status)
{
    Devmux__Wishes requested = DEVMUX__WISHES__INIT;
    requested.priority = asked->priority;
    requested.memory_share = asked->share;
    if (!requested_limits_check(&requested, status) ||
        !(asked->bytes || asked->share || invalid(status, "a reservation is above 0")))
        return NULL;
    JOB_VIEW(view, job);
    job_view_pin(&view, budgets);
    size_t count = 0;
    AUTO_FREE struct node_device **devices = job_view_choices(&view, asked->device, &count, status);
    if (!devices)
        return NULL;
    struct reservation_wish *wish = must(malloc(sizeof *wish + count * sizeof(void *)));
    *wish = (struct reservation_wish){
        .wanted = {.holder = {job->principal, budgets->items[budgets->count - 1].id},
                   .budgets = *budgets,
                   .pid = job->credentials.pid,
                   .uid = job->credentials.uid,
                   .priority = asked->priority},
        .size = {asked->bytes, asked->share},
        .arrival = ++job->node->last_id,
        .waits = asked->waits,
        .device_count = count};
    memcpy((void *)wish->devices, (void *)devices, count * sizeof(void *));
    snprintf(wish->wanted.name, sizeof wish->wanted.name, "%s", asked->name);
    text_clean(wish->wanted.name, TEXT_ONE_LINE);
    return wish;
}

bool queue_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    const Devmux__Reserve *asked = request->reserve;
    struct budgets budgets;
    if (!budgets_from_messages(asked->budgets, asked->n_budgets, &budgets, status))
        return false;
    if (!budgets.count)
        return invalid(status, "a reservation belongs to a budget");
    struct holder holder = {job->principal, budgets.items[budgets.count - 1].id};
    if ((job->reservation && job->reservation != holder.command) ||
        (job->wish && (job->wish->call || !holders_equal(job->wish->wanted.holder, holder))))
        return invalid(status, "a connection asks for one reservation");
    const struct reservation *existing = reservation_find(job->node, holder, NULL);
    if (existing && !job->wish) {
        job->reservation = holder.command;
        answer(job, request->id, reservation_describe(existing), existing->device);
        return true;
    }
    if (!job->wish && !(job->wish = make_wish(job, asked, &budgets, status)))
        return false;
    job->wish->call = request->id;
    /* All who have been told a place ask again at once, and one walk serves them. */
    if (job->wish->told_place)
        uv_async_send(&job->node->queue.wake);
    else
        queue_review(job->node);
    return true;
}

static void on_wake(uv_async_t *wake)
{
    queue_review(wake->loop->data);
}

void queue_open(struct node *node)
{
    uv_async_init(&node->loop, &node->queue.wake, on_wake);
    uv_timer_init(&node->loop, &node->queue.timer);
}

void queue_close(struct node *node)
{
    usage_queries_cancel(node, node);
    uv_close((uv_handle_t *)&node->queue.wake, NULL);
    uv_close((uv_handle_t *)&node->queue.timer, NULL);
}
