/* Passing each report to the module that it concerns. The supervisor's loop. */
#include "daemon/supervisor/life/executor_reports.h"

#include <sys/param.h>
#include <utlist.h>

#include "backends/support.h"
#include "daemon/log.h"
#include "daemon/supervisor/life/backoff.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/life/handover.h"
#include "daemon/supervisor/life/inquiries.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/leases.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/sharing/quotas.h"
#include "daemon/supervisor/sharing/slabs.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/device_health.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/usage_query.h"
#include "proto/base/units.h"

void executor_note_loss(void *owner, const struct status *cause)
{
    struct cached_executor *executor = owner;
    bool was_running = executor->child && !executor->is_lost;
    journal_touch(&executor->item);
    executor->is_lost = true;
    /* The daemon's command asked for it, and shares its terminal. */
    bool is_quiet = executor->shutdown_id && executor->node->serves_command;
    if (was_running && cause->reason != REASON_DRAINING && !executor_is_trial(executor))
        log_about(is_quiet ? LOG_LEVEL_INFO : LOG_LEVEL_ERROR,
                  (struct log_subject){executor_device_id(executor)}, "executor %d on %s ended: %s",
                  child_pid(executor->child), executor_device_id(executor), cause->message);
    if (was_running && cause->reason != REASON_DRAINING && !executor->shutdown_id) {
        if (!executor_is_trial(executor))
            backoff_note_crash(executor->node, executor->key.domain);
        if (executor->ready)
            events_note_loss(executor, cause);
        else
            device_health_note_failure(executor, cause);
    }
    struct status loss = executor_loss(executor, cause);
    while (executor->attachments)
        job_attachment_end(executor->attachments, &loss);
}

static void on_overrun(struct cached_executor *executor, uint64_t attachment)
{
    executor->overrun = attachment;
    const struct job_attachment *killed = job_attachment_find(executor, executor->killed);
    if (killed)
        executor_clear_work(executor, killed);
    executor_review(executor);
}

/* A superseded executor can have named a tensor only in the instant before it read its order. */
static bool on_keeping(struct cached_executor *executor, uint32_t devices, struct status *status)
{
    executor->has_names = devices & ((1U << executor->key.device_count) - 1);
    if (executor->has_names && executor->is_superseded)
        return fail(status, CODE_ABORTED, "it named a tensor after another had taken its place");
    if (executor->has_names)
        handover_forget_loss(executor->node, &executor->key);
    executor_review(executor);
    return true;
}

static void on_give_up(struct cached_executor *executor, const Devmux__Status *why)
{
    struct status cause;
    status_from_message(&cause, why);
    cause.reason = REASON_EXECUTOR_LOST;
    executor_retire_ready(executor, &cause);
}

static void on_ready(struct cached_executor *executor)
{
    log_info("executor %d on %s is ready", child_pid(executor->child),
             executor_device_id(executor));
    executor->ready = true;
    handover_finish(executor);
    device_health_note_start(executor);
    executors_note_start(executor);
    listeners_update(executor);
    executor->answered_id = executor->node->last_id; /* it owes earlier usage queries no answer */
    struct job_attachment *attachment = NULL;
    struct job_attachment *next = NULL;
    DL_FOREACH_SAFE(executor->attachments, attachment, next)
        job_attachment_decide(attachment);
    executor_review(executor);
}

static void answer_ping(struct cached_executor *executor)
{
    Devmux__Order order = ORDER(PONG, pong, &empty_message);
    child_order(executor->child, &order, -1);
}

static void on_copy_deadline(uv_timer_t *timer)
{
    struct cached_executor *executor = (struct cached_executor *)timer;
    struct status cause;
    (void)fail(&cause, CODE_DEADLINE_EXCEEDED, "it did not take over the named tensors within %s",
               format_duration(handover_copy_time(executor)).text);
    child_kill(executor->child, &cause);
}

void executor_start_copy_deadline(struct cached_executor *executor)
{
    uv_timer_start(&executor->timer, on_copy_deadline, handover_copy_time(executor) / MILLISECOND,
                   0);
}

/* Its devices are open. It gets a new deadline, by the size of the tensors that it takes over. */
static bool on_claim(struct cached_executor *executor, struct status *status)
{
    if (!handover_send(executor, status))
        return false;
    executor_start_copy_deadline(executor);
    return true;
}

static bool on_fallback(const struct cached_executor *executor, const Devmux__Fallback *fallback,
                        struct status *status)
{
    if (fallback->feature >= FEATURE_COUNT)
        return invalid(status, "it reported a fallback for no known feature");
    for (size_t i = 0; i < executor->key.device_count; i++)
        support_set(executor->key.devices[i]->info, fallback->feature, NULL, fallback->reason);
    return true;
}

static bool on_early_report(struct cached_executor *executor, const Devmux__Report *report,
                            struct status *status)
{
    switch (report->body_case) {
    case DEVMUX__REPORT__BODY_CLAIM_ESTATE:
        return on_claim(executor, status);
    case DEVMUX__REPORT__BODY_INHERITED:
        return memory_use_restore_leftover(executor, report->inherited, status);
    case DEVMUX__REPORT__BODY_READY:
        on_ready(executor);
        return true;
    default:
        return invalid(status, "it sent a report out of turn");
    }
}

bool executor_hear(void *owner, const Devmux__Report *report, struct status *status)
{
    struct cached_executor *executor = owner;
    if (!executor->ready)
        return on_early_report(executor, report, status);
    switch (report->body_case) {
    case DEVMUX__REPORT__BODY_READY:
        return invalid(status, "it sent a report out of turn");
    case DEVMUX__REPORT__BODY_LEASE:
        return leases_request(executor, report->lease, status);
    case DEVMUX__REPORT__BODY_GIVE_BACK:
        return leases_give_back(executor, report->give_back, status);
    case DEVMUX__REPORT__BODY_DETACHED:
        job_attachments_detached(executor, report->detached);
        return true;
    case DEVMUX__REPORT__BODY_DEMAND:
        return arbitration_hear(executor, report->demand, status);
    case DEVMUX__REPORT__BODY_CHARGE:
        return quotas_charge(executor, report->charge, status);
    case DEVMUX__REPORT__BODY_REFUND:
        return quotas_refund(executor, report->refund, status);
    case DEVMUX__REPORT__BODY_PING:
        answer_ping(executor);
        return true;
    case DEVMUX__REPORT__BODY_INCIDENT:
        events_hear(executor, report->incident);
        return true;
    case DEVMUX__REPORT__BODY_FALLBACK:
        return on_fallback(executor, report->fallback, status);
    case DEVMUX__REPORT__BODY_KEEPING:
        return on_keeping(executor, report->keeping->devices, status);
    case DEVMUX__REPORT__BODY_INQUIRY:
        return inquiries_hear(executor, report->inquiry, status);
    case DEVMUX__REPORT__BODY_LET_GO:
        return slab_let_go(executor, report->let_go->slab, report->let_go->holds) ||
               invalid(status, "it let go of more than it held");
    case DEVMUX__REPORT__BODY_OVERRUN:
        on_overrun(executor, report->overrun);
        return true;
    case DEVMUX__REPORT__BODY_GIVE_UP:
        on_give_up(executor, report->give_up);
        return true;
    case DEVMUX__REPORT__BODY_BEQUEATHING:
        if (handover_cause(executor))
            executor_note_loss(executor, handover_cause(executor));
        return true;
    case DEVMUX__REPORT__BODY_BEQUEST:
        return handover_hear(executor, report->bequest, status);
    case DEVMUX__REPORT__BODY_TRACE:
        listeners_hear(executor, report->trace);
        return true;
    case DEVMUX__REPORT__BODY_CENSUS:
        job_attachments_count(executor, report->census);
        executor->answered_id = MAX(executor->answered_id, report->census->id);
        usage_queries_hear(executor, report->census->id);
        return swapping_hear_census(executor, report->census, status);
    case DEVMUX__REPORT__BODY_RESIDENCE:
        return swapping_hear(executor, report->residence, status);
    default:
        return true;
    }
}
