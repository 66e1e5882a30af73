/* An attachment's life, once it has been made. The supervisor's loop. */
#include "daemon/supervisor/life/job_attachment.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/sharing/quotas.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/job_view.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/totals.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/model/requested_limits.h"

static struct log_subject subject_of(const struct job_attachment *attachment)
{
    return (struct log_subject){executor_device_id(attachment->executor), &attachment->credentials};
}

struct job_attachment *job_attachment_new(struct cached_executor *executor)
{
    size_t count = executor->key.device_count;
    struct job_attachment *attachment =
        must(calloc(1, sizeof *attachment + count * sizeof(struct job_tenant)));
    attachment->executor = executor;
    attachment->fd = -1;
    devmux__wishes__init(&attachment->requested);
    for (size_t i = 0; i < count; i++)
        attachment->tenants[i] = (struct job_tenant){attachment, .usage = DEVMUX__USAGE__INIT};
    return attachment;
}

void job_attachment_enlist(struct job_attachment *attachment)
{
    struct cached_executor *executor = attachment->executor;
    if (attachment->job)
        DL_APPEND2(attachment->job->attachments, attachment, prev_of_job, next_of_job);
    DL_APPEND(executor->attachments, attachment);
    HASH_ADD(hh, executor->by_id, id, sizeof attachment->id, attachment);
    for (size_t i = 0; i < executor->key.device_count; i++)
        executor->key.devices[i]->physical->attachments++;
    journal_add(&attachment->item, &attachment_kind);
}

static void delist(struct job_attachment *attachment)
{
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        attachment->executor->key.devices[i]->physical->attachments--;
    journal_remove(&attachment->item);
    memory_use_keep_leftover(attachment);
    DL_DELETE(attachment->executor->attachments, attachment);
    HASH_DELETE(hh, attachment->executor->by_id, attachment);
}

/* The supervisor watches for a job's hang-up too, because the executor may be stalled. */
static void on_hang_up(uv_poll_t *watch, int error, int events)
{
    (void)error;
    (void)events;
    job_attachment_abandon(watch->data, NULL);
}

static bool watch_socket(struct job_attachment *attachment)
{
    attachment->watch = NEW(uv_poll_t);
    attachment->watch->data = attachment;
    return uv_poll_init(&attachment->executor->node->loop, attachment->watch, attachment->fd) ==
               0 &&
           (attachment->ending || uv_poll_start(attachment->watch, UV_DISCONNECT, on_hang_up) == 0);
}

static void write_attachment(struct archive *archive, struct journal_item *item)
{
    struct job_attachment *attachment = CONTAINER_OF(item, struct job_attachment, item);
    KEEP_PARENT(archive, attachment->executor, EXECUTOR);
    job_attachment_archive(archive, attachment);
}

static struct journal_item *restore_attachment(struct archive *archive, void *context)
{
    (void)context;
    struct cached_executor *executor = NULL;
    if (!KEEP_PARENT(archive, executor, EXECUTOR))
        return NULL;
    struct job_attachment *attachment = job_attachment_new(executor);
    job_attachment_archive(archive, attachment);
    archive_check(archive, attachment->fd < 0 || watch_socket(attachment), "no socket");
    job_attachment_enlist(attachment);
    return &attachment->item;
}

const struct record_kind attachment_kind = {RECORD(ATTACHMENT), write_attachment,
                                            restore_attachment, .is_precious = true};

/* The widest over its devices. It is only a hint to the executor: each charge is checked here. */
static uint64_t memory_limit_of(const struct job_attachment *attachment)
{
    uint64_t widest = 0;
    for (size_t i = 0; i < attachment->executor->key.device_count; i++) {
        uint64_t limit = job_attachment_memory_limit(attachment, i);
        if (!limit)
            return 0;
        widest = MAX(widest, limit);
    }
    return widest;
}

/* Under a policy every job is metered, since its use may count against another job's quota. */
static void send_terms(const struct job_attachment *attachment, bool is_new)
{
    const struct node *node = attachment->executor->node;
    char name[sizeof attachment->name + sizeof "job 4294967295 ()"];
    snprintf(name, sizeof name, "job %d (%s)", (int)attachment->credentials.pid, attachment->name);
    Devmux__Terms terms = DEVMUX__TERMS__INIT;
    terms.attachment = attachment->id;
    terms.job_name = name;
    /* An executor has either users or one grant, so half of the number tells them apart. */
    terms.user = (uint32_t)attachment->principal;
    terms.priority = attachment->terms.priority;
    terms.weight = attachment->terms.weight;
    terms.kernel_time_ns = attachment->allowance.kernel_time_ns;
    terms.memory_bytes = memory_limit_of(attachment);
    terms.is_metered =
        terms.memory_bytes || node->policy->rule_count || node->config->multi_user.enabled;
    Devmux__Order order = is_new ? ORDER(ADOPT, adopt, &terms) : ORDER(AMEND, amend, &terms);
    child_order(attachment->executor->child, &order, is_new ? attachment->fd : -1);
}

void job_attachment_amend(struct job_attachment *attachment)
{
    admission_resolve_attachment(attachment);
    job_attachment_revise(attachment);
}

void job_attachment_revise(struct job_attachment *attachment)
{
    struct terms terms = job_terms(attachment->job, &attachment->allowance, attachment->requested);
    job_attachment_touch(attachment);
    /* Joining afresh would cost it its turn, and its place in the shares. */
    if (memcmp(&terms, &attachment->terms, sizeof terms) != 0) {
        arbitration_leave(attachment);
        attachment->terms = terms;
        arbitration_join(attachment);
    }
    if (!attachment->call)
        send_terms(attachment, false);
}

void job_attachment_connect(struct job_attachment *attachment)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        struct status status;
        (void)over_limit(&status, "the daemon cannot make a socket: %m");
        job_attachment_end(attachment, &status);
        return;
    }
    attachment->fd = ends[0];
    AUTO_CLOSE int jobs_end = ends[1];
    must(watch_socket(attachment) ? attachment : NULL);
    job_attachment_touch(attachment);

    send_terms(attachment, true);
    const struct executor_key *key = &attachment->executor->key;
    job_view_answer(attachment->job, attachment->call, key->devices, key->device_count, attachment,
                    jobs_end);
    attachment->call = 0;
    events_note(attachment, DEVMUX__EVENT__KIND__ATTACH, NULL);
    log_about(LOG_LEVEL_INFO, subject_of(attachment), "job %d (%s) attached to %s",
              (int)attachment->credentials.pid, attachment->name,
              executor_device_id(attachment->executor));
}

void job_attachment_decide(struct job_attachment *attachment)
{
    struct status refusal;
    if (!quotas_check_contexts(attachment, &refusal))
        job_attachment_end(attachment, &refusal);
    else if (attachment->executor->ready)
        job_attachment_connect(attachment);
}

static void leave_job(struct job_attachment *attachment)
{
    if (attachment->job)
        DL_DELETE2(attachment->job->attachments, attachment, prev_of_job, next_of_job);
    attachment->job = NULL;
    attachment->ending = true;
    job_attachment_touch(attachment);
}

static void on_closed(uv_handle_t *watch)
{
    free(watch);
}

/* Call it only once the executor has stopped writing to the socket, or the frames could mix. */
static void hang_up(struct job_attachment *attachment, const struct status *cause)
{
    if (attachment->fd < 0)
        return;
    /* Before its descriptor, whose number libuv would take out of the loop even if reused. */
    uv_close((uv_handle_t *)attachment->watch, on_closed);
    struct channel channel;
    channel_init(&channel, take_fd(&attachment->fd), 0, 0);
    if (cause)
        channel_say_goodbye(&channel, cause);
    closer_take_socket(take_fd(&channel.fd), attachment->principal);
    channel_close(&channel);
}

static void note_cause(struct job_attachment *attachment, const struct status *cause)
{
    if (cause && !attachment->cause && !attachment->ending)
        *(attachment->cause = NEW(struct status)) = *cause;
}

/* Beside a served command, only what went wrong is worth a line. */
static void log_end(const struct job_attachment *attachment)
{
    const struct status *cause = attachment->cause;
    bool is_quiet =
        attachment->executor->node->serves_command && (!cause || cause->reason == REASON_DRAINING);
    enum log_level level = is_quiet ? LOG_LEVEL_INFO : LOG_LEVEL_NOTICE;
    char opening[2 * MAX_NAME];
    snprintf(opening, sizeof opening, "job %d (%s) of uid %u left %s",
             (int)attachment->credentials.pid, attachment->name, attachment->credentials.uid,
             executor_device_id(attachment->executor));
    if (cause || attachment->parting == DEVMUX__DETACHED__PARTING__CLOSED)
        log_about(level, subject_of(attachment), "%s: %s", opening,
                  cause ? cause->message : "it closed the device");
    else
        exit_watch_log(attachment->exit_watch, &attachment->executor->node->loop, level,
                       executor_device_id(attachment->executor), opening);
}

void job_attachment_end(struct job_attachment *attachment, const struct status *cause)
{
    if (attachment->call && attachment->job && cause) {
        struct status failure = *cause;
        status_prefix(&failure, "%s", executor_device_id(attachment->executor));
        events_note_refusal(attachment->job, executor_device_id(attachment->executor), cause);
        job_answer(attachment->job, attachment->call, NULL, -1, &failure);
    }
    note_cause(attachment, cause);
    if (!attachment->call) {
        log_end(attachment);
        totals_depart(attachment);
        events_note(attachment, DEVMUX__EVENT__KIND__EXIT, attachment->cause);
    }
    hang_up(attachment, attachment->cause ? attachment->cause : cause);
    leave_job(attachment);
    arbitration_leave(attachment);
    delist(attachment);
    executor_review(attachment->executor);
    exit_watch_release(attachment->exit_watch);
    free(attachment->cause);
    free(attachment);
}

void job_attachment_abandon(struct job_attachment *attachment, const struct status *cause)
{
    note_cause(attachment, cause);
    if (attachment->call) {
        job_attachment_end(attachment, NULL);
        return;
    }
    /* The executor reads the end of the stream, whoever else holds the job's side. */
    shutdown(attachment->fd, SHUT_RD);
    uv_poll_stop(attachment->watch);
    attachment->abandoned_ns = clock_now();
    leave_job(attachment);
    executor_review(attachment->executor);
}

void job_attachments_detached(struct cached_executor *executor, const Devmux__Detached *detached)
{
    struct job_attachment *attachment = job_attachment_find(executor, detached->attachment);
    if (!attachment)
        return;
    totals_update(attachment, detached->usage, detached->n_usage);
    attachment->parting = detached->parting;
    const struct status *end_cause = child_end_cause(executor->child);
    struct status loss = end_cause ? executor_loss(executor, end_cause) : (struct status){0};
    note_cause(attachment, end_cause ? &loss : NULL);
    /* The executor has told the job its own cause, which may be heard of after the hanging up. */
    hang_up(attachment, attachment->cause);
    if (detached->cause && !attachment->cause)
        status_from_message(attachment->cause = NEW(struct status), detached->cause);
    attachment->abandoned_ns = 0;
    leave_job(attachment);
    executor_review(executor);
    if (detached->finished)
        job_attachment_end(attachment, NULL);
}

void job_attachments_count(struct cached_executor *executor, const Devmux__Census *usage_report)
{
    for (size_t i = 0; i < usage_report->n_entries; i++) {
        const Devmux__Census__Entry *entry = usage_report->entries[i];
        struct job_attachment *attachment = job_attachment_find(executor, entry->attachment);
        if (attachment)
            totals_update(attachment, entry->usage, entry->n_usage);
    }
}
