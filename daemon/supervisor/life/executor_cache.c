/* An executor's life, as the supervisor sees it. The supervisor's loop. */
#include "daemon/supervisor/life/executor_cache.h"

#include <utlist.h>

#include "daemon/supervisor/life/backoff.h"
#include "daemon/supervisor/life/contexts.h"
#include "daemon/supervisor/life/executor_reports.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/life/handover.h"
#include "daemon/supervisor/life/inquiries.h"
#include "daemon/supervisor/life/spares.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/leases.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/sharing/quotas.h"
#include "daemon/supervisor/sharing/shelves.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/usage_query.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

static void spawn(struct cached_executor *executor, const struct status *refusal);
static void on_start(uv_timer_t *timer);

static void on_closed(uv_handle_t *timer)
{
    free(timer);
}

/* The executor that waits for this one's end. One is made if there are named tensors to take. */
static struct cached_executor *successor_of(struct cached_executor *executor)
{
    struct cached_executor *successor = NULL;
    DL_SEARCH_SCALAR(executor->node->executors, successor, predecessor, executor);
    if (!successor && handover_saved(executor))
        successor = executor_new(executor->node, &executor->key, executor);
    return successor;
}

static void start_soon(struct cached_executor *executor)
{
    uv_timer_start(&executor->timer, on_start,
                   backoff_delay_ms(executor->node, executor->key.domain), 0);
}

static struct status explain_end(const struct cached_executor *executor, struct status cause)
{
    const struct grant *grant = grant_of_domain(executor->node, executor->key.domain);
    if (grant && grant->charges_executors && child_was_struck_down(executor->child))
        status_set(&cause, cause.code, cause.reason,
                   "%s, probably at the memory limit of the cgroup of grant %s, which it shares "
                   "with the job; ask for more host memory",
                   cause.message, grant->name);
    return cause;
}

static void on_ended(void *owner, const struct status *reported)
{
    struct cached_executor *executor = owner;
    struct status explained = explain_end(executor, *reported);
    const struct status *cause = &explained;
    executor_note_loss(executor, cause);
    struct cached_executor *successor = successor_of(executor);
    handover_settle(executor, handover_saved(executor) ? successor : NULL, cause);
    listeners_forget(executor);
    arbitration_forget(executor);
    quotas_forget(executor);
    inquiries_forget(executor);
    leases_settle(executor);
    /* It may have sealed a tensor on its way out. */
    if (domain_is_dissolved(executor->node, executor->key.domain))
        shelves_forget_domain(executor->node, executor->key.domain);
    usage_queries_cancel(executor->node, executor);
    usage_queries_hear(executor, 0);
    DL_DELETE(executor->node->executors, executor);
    journal_remove(&executor->item);
    if (spare_is_due(executor))
        spare_init(executor_new(executor->node, &executor->key, NULL));
    uv_close((uv_handle_t *)&executor->timer, on_closed);
    if (!successor)
        return;
    successor->predecessor = NULL;
    journal_touch(&successor->item);
    /* At once, before anybody else can take the room of the context that has just gone. */
    if (successor->saved && executor->ready) {
        uv_timer_stop(&successor->timer);
        contexts_charge(successor, spawn);
    } else {
        start_soon(successor);
    }
}

static void on_start_deadline(uv_timer_t *timer)
{
    struct cached_executor *executor = (struct cached_executor *)timer;
    struct status cause;
    (void)fail(&cause, CODE_DEADLINE_EXCEEDED, "its driver did not open the device within %s",
               format_duration(executor->node->config->start_timeout_ns).text);
    child_kill(executor->child, &cause);
}

static const struct child_events events = {executor_hear, on_ended, executor_note_loss};

static void start_deadline(struct cached_executor *executor, uv_timer_cb expire)
{
    uv_timer_start(&executor->timer, expire, executor->node->config->start_timeout_ns / MILLISECOND,
                   0);
}

static void spawn(struct cached_executor *executor, const struct status *refusal)
{
    if (refusal) {
        on_ended(executor, refusal);
        return;
    }
    Devmux__Device *devices[MAX_EXECUTOR_DEVICES];
    Devmux__Start start = DEVMUX__START__INIT;
    for (; start.n_devices < executor->key.device_count; start.n_devices++)
        devices[start.n_devices] = executor->key.devices[start.n_devices]->info;
    start.devices = devices;
    Devmux__PluginConfig plugins = DEVMUX__PLUGIN_CONFIG__INIT;
    plugins.blas = executor->key.blas;
    plugins.rng = executor->key.rng;
    plugins.loadable = executor->key.plugin;
    start.plugins = &plugins;
    struct sandbox_order sandbox;
    start.sandbox = sandbox_for(executor->node, executor->key.domain, &sandbox);
    start.driver_flags = executor->key.driver_flags;
    start.suspends = executor->node->config->suspend_memory > 0;
    start.is_private = executor->key.is_private;
    start.compile_timeout_ns = executor->node->config->compile_timeout_ns;
    start.inherits = executor->saved != NULL;
    start.loss = (char *)handover_loss(executor->node, &executor->key);
    struct status status;
    executor->child = child_spawn(&executor->node->loop, executor->key.devices[0]->platform, start,
                                  &events, executor, &status);
    if (!executor->child) {
        on_ended(executor, &status);
        return;
    }
    child_keep(executor->child, &executor->item);
    start_deadline(executor, on_start_deadline);
}

static void on_start(uv_timer_t *timer)
{
    contexts_charge((struct cached_executor *)timer, spawn);
}

void executor_explain_stall(const struct cached_executor *holder, struct status *status)
{
    const char *device = executor_device_id(holder);
    (void)fail(status, CODE_UNAVAILABLE,
               "executor %d has the named tensors of %s and does not answer; try again later, or "
               "have an administrator give them up with 'devctl reset %s --force'",
               child_pid(holder->child), device, device);
}

static void on_predecessor_deadline(uv_timer_t *timer)
{
    struct cached_executor *executor = (struct cached_executor *)timer;
    struct status cause;
    executor_explain_stall(executor->predecessor, &cause);
    on_ended(executor, &cause);
}

static struct cached_executor *enlist(struct node *node, const struct executor_key *key)
{
    struct cached_executor *executor = NEW(struct cached_executor);
    executor->node = node;
    executor->key = *key;
    DL_APPEND(node->executors, executor);
    uv_timer_init(&node->loop, &executor->timer);
    journal_add(&executor->item, &executor_kind);
    return executor;
}

static void plan_start(struct cached_executor *executor)
{
    if (executor->predecessor)
        start_deadline(executor, on_predecessor_deadline);
    else
        start_soon(executor);
}

struct cached_executor *executor_new(struct node *node, const struct executor_key *key,
                                     struct cached_executor *predecessor)
{
    struct cached_executor *executor = enlist(node, key);
    executor->predecessor = predecessor;
    plan_start(executor);
    return executor;
}

/* Whether it is confined is settled when it starts. */
static void archive_mode(struct archive *archive, const struct node *node)
{
    bool is_multi_user = node->config->multi_user.enabled;
    if (archive_number(archive, is_multi_user, true) != is_multi_user)
        archive_orphan(archive, "executors that were started with multi_user = %s are in use",
                       is_multi_user ? "no" : "yes");
}

static void archive_parts(struct archive *archive, struct cached_executor *executor)
{
    executor_archive(archive, executor);
    handover_archive(archive, executor);
    memory_use_archive(archive, executor);
    quotas_archive(archive, executor);
    listeners_archive(archive, executor);
    child_archive(archive, &executor->child, &executor->node->loop, &events, executor,
                  &executor->item);
    bool has_turn = false;
    for (size_t i = 0; i < executor->key.device_count; i++)
        has_turn |= executor->executor_devices[i].state != HAS_NO_TURN;
    archive_check(
        archive,
        (executor->ready ? executor->child != NULL : !has_turn && !executor->waiting_charges) &&
            (!executor->predecessor || (!executor->child && executor->predecessor->child)),
        "a process that does not fit its state");
}

static void write_executor(struct archive *archive, struct journal_item *item)
{
    struct cached_executor *executor = CONTAINER_OF(item, struct cached_executor, item);
    executor_key_archive(archive, &executor->key);
    archive_mode(archive, executor->node);
    archive_parts(archive, executor);
}

static struct journal_item *restore_executor(struct archive *archive, void *node)
{
    struct executor_key key = {0};
    executor_key_archive(archive, &key);
    archive_mode(archive, node);
    if (!archive_is_sound(archive))
        return NULL;
    struct cached_executor *executor = enlist(node, &key);
    archive_parts(archive, executor);
    return &executor->item;
}

const struct record_kind executor_kind = {RECORD(EXECUTOR), write_executor, restore_executor};

void executors_resume(struct node *node)
{
    for (struct cached_executor *each = node->executors; each; each = each->next) {
        if (!each->child) {
            swapping_forget_context(each);
            plan_start(each);
            continue;
        }
        each->is_outdated |= node->follows_other;
        child_resume(each->child);
        if (!each->ready && handover_is_sent(each))
            executor_start_copy_deadline(each);
        else if (!each->ready)
            start_deadline(each, on_start_deadline);
        leases_resume(each);
        quotas_resume(each);
        executor_review(each);
    }
}

bool executor_retire(struct cached_executor *executor, const struct status *cause)
{
    journal_touch(&executor->item);
    if (executor->ready)
        executor_retire_ready(executor, cause);
    else if (executor_has_names_to_save(executor) && !(executor->has_names & executor->discarded))
        return false;
    else
        executor_stop(executor, cause);
    return true;
}

void executor_stop(struct cached_executor *executor, const struct status *cause)
{
    if (executor->child)
        child_stop(executor->child, cause);
    else
        on_ended(executor, cause);
}

void executor_discard(struct cached_executor *executor, const struct status *cause)
{
    journal_touch(&executor->item);
    executor->discarded = UINT32_MAX;
    executor->leaves_spare = false;
    executor_stop(executor, cause);
}

void executors_dissolve_domain(struct node *node, const char *domain, struct usage_query *query,
                               const struct status *cause)
{
    struct cached_executor *executor = NULL;
    struct cached_executor *next = NULL;
    shelves_forget_domain(node, domain);
    DL_FOREACH_SAFE(node->executors, executor, next) {
        if (strcmp(executor->key.domain, domain) != 0)
            continue;
        bool is_awaited = query && executor->child;
        if (is_awaited)
            executor->shutdown_id = usage_query_id(query);
        executor_discard(executor, cause);
        if (is_awaited)
            usage_query_ask(query, executor, false);
    }
}

void executors_stop_all(struct node *node, const struct status *cause)
{
    struct cached_executor *executor = NULL;
    struct cached_executor *next = NULL;
    DL_FOREACH_SAFE(node->executors, executor, next)
        executor_stop(executor, cause);
}
