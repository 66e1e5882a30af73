/* Deciding when a running executor ends. The supervisor's loop. */
#include "daemon/supervisor/life/expiry.h"

#include <sys/param.h>

#include "daemon/log.h"
#include "daemon/supervisor/life/handover.h"
#include "daemon/supervisor/sharing/residences.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"

/* How long dead jobs' kernels may run on in an executor that nobody else uses. */
#define ORPHAN_TIME (2 * SECOND)

bool executor_is_usable(const struct cached_executor *executor)
{
    return !executor->child || !(child_is_leaving(executor->child) || handover_cause(executor));
}

void executor_retire_ready(struct cached_executor *executor, const struct status *cause)
{
    if (!executor_has_names_to_save(executor))
        child_stop(executor->child, cause);
    else if (executor_is_usable(executor))
        handover_begin(executor, cause);
}

void executor_stop_idle(struct cached_executor *executor)
{
    static const struct status cause = {CODE_UNAVAILABLE, REASON_DRAINING, "the executor was idle"};
    log_info("executor %d on %s is idle, and stops", child_pid(executor->child),
             executor_device_id(executor));
    child_stop(executor->child, &cause);
}

static void on_idle(uv_timer_t *timer)
{
    struct cached_executor *executor = (struct cached_executor *)timer;
    executor->leaves_spare = executor->key.is_private && *executor->key.plugin &&
                             !executor->is_spare && executor->node->config->idle_timeout_ns;
    executor_stop_idle(executor);
}

void executor_end_overrun(struct cached_executor *executor)
{
    static const struct status cause = {CODE_UNAVAILABLE, REASON_DRAINING,
                                        "a dead job's kernel did not end"};
    executor_retire_ready(executor, &cause);
}

static void on_orphaned(uv_timer_t *timer)
{
    executor_end_overrun((struct cached_executor *)timer);
}

/*
 * They would be lost if the host had no room for them on their way, or no successor started. A
 * device's trial does not show that a plugin still loads.
 */
static bool can_move_names(const struct cached_executor *executor)
{
    const struct config *config = executor->node->config;
    const struct multi_user *mode = &config->multi_user;
    uint64_t limit = mode->executor_memory ? mode->executor_memory : config->node_memory / 2;
    uint64_t bytes = 0;
    for (size_t i = 0; i < executor->key.device_count; i++)
        bytes += executor->memory[i].region_bytes;
    return !*executor->key.plugin && !domain_is_lodged(executor->node, executor->key.domain) &&
           bytes <= residences_host_room(executor->node) && (!mode->enabled || bytes <= limit / 4);
}

/* Asks for a trial of each that no new executor has opened yet. */
static bool check_devices_open(const struct cached_executor *executor)
{
    bool all_open = true;
    for (size_t i = 0; i < executor->key.device_count; i++) {
        struct node_device *device = executor->key.devices[i];
        if (device->has_opened)
            continue;
        all_open = false;
        device->is_suspect = true;
        journal_touch(&device->item);
        uv_async_send(&executor->node->trials.wake);
    }
    return all_open;
}

void executors_note_start(const struct cached_executor *started)
{
    for (size_t i = 0; i < started->key.device_count && !started->is_outdated; i++)
        started->key.devices[i]->has_opened = true;
    for (struct cached_executor *each = started->node->executors; each; each = each->next)
        if (each->is_outdated && each->has_names && !each->attachments)
            executor_review(each);
}

static void on_outdated(uv_timer_t *timer)
{
    static const struct status cause = {CODE_UNAVAILABLE, REASON_DRAINING,
                                        "the daemon has been upgraded"};
    struct cached_executor *executor = (struct cached_executor *)timer;
    if (!executor->node->stopping && can_move_names(executor) && check_devices_open(executor))
        executor_retire_ready(executor, &cause);
}

void executor_review(struct cached_executor *executor)
{
    journal_touch(&executor->item);
    if (executor->attachments)
        executor->last_user = executor->attachments->prev->credentials.uid;
    if (!executor->ready || executor->is_lost)
        return;
    bool gets_no_more = (executor->key.is_private && !executor->is_spare) ||
                        executor->is_superseded || executor->is_outdated;
    uint64_t ns = gets_no_more ? 0 : executor->node->config->idle_timeout_ns;
    if (executor->attachments)
        ns = MIN(ns, ORPHAN_TIME);
    if (executor_is_idle(executor))
        uv_timer_start(&executor->timer, on_idle, ns / MILLISECOND, 0);
    else if (!executor_has_jobs(executor) && executor_has_overrun(executor))
        uv_timer_start(&executor->timer, on_orphaned, ORPHAN_TIME / MILLISECOND, 0);
    else if (executor->is_outdated && !executor->attachments)
        uv_timer_start(&executor->timer, on_outdated, 0, 0);
    else
        uv_timer_stop(&executor->timer);
}

void executor_clear_work(struct cached_executor *executor, const struct job_attachment *ending)
{
    executor->killed = ending->id;
    journal_touch(&executor->item);
    if (!executor_has_overrun(executor) && !executor_is_stalled(executor, STALL_TIME))
        return;
    struct status cause;
    (void)fail_as(&cause, CODE_ABORTED, executor_has_jobs(executor) ? REASON_NONE : REASON_DRAINING,
                  "devctl kill ended the work of job %d (%s), which had left",
                  (int)ending->credentials.pid, ending->name);
    executor_retire_ready(executor, &cause);
}
