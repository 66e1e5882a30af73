/* Starting drains, and sending jobs away at the deadline. The supervisor's loop. */
#include "daemon/supervisor/serve/drain.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/serve/queue.h"
#include "daemon/supervisor/state/deadline.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/model/device_name.h"

#define LONGEST_GRACE (365 * SECOND * 24 * 3600)

static void send_away(struct cached_executor *executor)
{
    static const struct status cause = {
        CODE_UNAVAILABLE, REASON_DRAINING,
        "the device was drained, and the job's deadline has passed"};
    struct job_attachment *attachment = NULL;
    struct job_attachment *next = NULL;
    DL_FOREACH_SAFE(executor->attachments, attachment, next) {
        if (attachment->job) {
            attachment->job->was_sent_away = true;
            journal_touch(&attachment->job->item);
        }
        if (attachment->call)
            job_attachment_end(attachment, &cause);
        else if (!attachment->ending)
            job_attachment_abandon(attachment, &cause);
    }
}

static void review(struct node *node);

static void on_deadline(uv_timer_t *timer)
{
    review(timer->loop->data);
}

static void on_turn(uv_prepare_t *turn)
{
    review(turn->loop->data);
}

/* Runs on each turn of the loop for as long as some job has a deadline ahead of it. */
static void review(struct node *node)
{
    for (struct job *job = node->jobs; job; job = job->next)
        deadline_tell(job);

    uint64_t now = clock_now();
    uint64_t next_ns = NO_DEADLINE;
    bool stops_now = node->after_drain && node->drain.deadline_ns <= now;
    for (struct cached_executor *executor = node->executors; executor && !stops_now;
         executor = executor->next) {
        uint64_t deadline_ns =
            executor_has_jobs(executor) ? deadline_of_executor(executor) : NO_DEADLINE;
        if (deadline_ns <= now)
            send_away(executor);
        else
            next_ns = MIN(next_ns, deadline_ns);
    }

    if (next_ns != NO_DEADLINE) {
        uv_prepare_start(&node->drain_watch, on_turn);
        uv_timer_start(&node->drain_timer, on_deadline, (next_ns - now) / MILLISECOND + 1, 0);
        return;
    }
    uv_prepare_stop(&node->drain_watch);
    uv_timer_stop(&node->drain_timer);
    if (node->after_drain)
        node->after_drain(node);
}

void drains_open(struct node *node)
{
    uv_prepare_init(&node->loop, &node->drain_watch);
    uv_timer_init(&node->loop, &node->drain_timer);
}

void drains_close(struct node *node)
{
    uv_close((uv_handle_t *)&node->drain_watch, NULL);
    uv_close((uv_handle_t *)&node->drain_timer, NULL);
}

static bool is_on(const struct job_attachment *attachment, const char *devices)
{
    const struct cached_executor *executor = attachment->executor;
    for (size_t i = 0; *devices && i < executor->key.device_count; i++)
        if (inventory_names(&executor->node->inventory, devices,
                            executor->key.devices[i]->physical))
            return true;
    return !*devices;
}

/* The jobs on the devices that a name matches. The empty name is the whole node. */
static uint32_t count_jobs(const struct node *node, const char *devices)
{
    uint32_t count = 0;
    for (const struct job *job = node->jobs; job; job = job->next) {
        const struct job_attachment *each = job->attachments;
        while (each && !is_on(each, devices))
            each = each->next_of_job;
        count += each != NULL;
    }
    return count;
}

/* Also ends the waits that no device in service is left for. */
static void mark_devices(struct node *node)
{
    for (size_t i = 0; i < node->inventory.list.n_devices; i++) {
        const struct node_device *device = &node->inventory.devices[i];
        device->info->drained = node->drain.is_on || device->physical->drain.is_on;
        journal_touch(&device->item);
    }
    queue_review(node);
}

void drains_resume(struct node *node)
{
    mark_devices(node);
    review(node);
}

/* A job that was given less time before does not get more. */
void drain_to_stop(struct node *node, uint64_t grace_ns, void (*done)(struct node *node))
{
    uint64_t now = clock_now();
    uint64_t deadline_ns = MIN(now + MIN(grace_ns, LONGEST_GRACE), deadline_of(&node->drain));
    uint32_t jobs = count_jobs(node, "");
    if (jobs && deadline_ns > now)
        log_notice("stopping within %s, once %u job%s left; a second signal stops at once",
                   format_duration(deadline_ns - now).text, jobs, jobs == 1 ? " has" : "s have");
    node->drain = (struct drain){true, deadline_ns};
    node->after_drain = done;
    mark_devices(node);
    review(node);
}

/* Sets the node's drain, or that of every device that is named. Resuming the node resumes each. */
static void apply(struct node *node, const char *devices, struct drain drain, uid_t by)
{
    const char *verb = drain.is_on ? "drained" : "resumed";
    struct device_name pattern;
    struct status checked_already;
    if (!*devices) {
        node->drain = drain;
        log_notice("uid %u %s the node", by, verb);
    }
    bool is_name = *devices && device_name_parse(devices, &pattern, &checked_already);
    for (size_t i = 0; i < node->inventory.list.n_devices; i++) {
        const struct node_device *device = &node->inventory.devices[i];
        bool is_named = is_name && device_name_matches(&pattern, device->info);
        if (is_named || (!*devices && !drain.is_on))
            device->physical->drain = drain;
        if (is_named)
            log_about(LOG_LEVEL_NOTICE, (struct log_subject){device->info->id}, "uid %u %s %s", by,
                      verb, device->info->id);
    }
    for (size_t i = 0; i < node->inventory.absent_count && !*devices && !drain.is_on; i++) {
        node->inventory.absent[i]->own.drain = drain;
        journal_touch(&node->inventory.absent[i]->item);
    }
    for (struct job *job = node->jobs; job && !drain.is_on; job = job->next) {
        job->was_sent_away = false;
        journal_touch(&job->item);
    }
}

bool drain_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    struct node *node = job->node;
    const Devmux__Drain *wanted = request->drain;
    if (!job->is_admin)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "only an administrator can drain and resume; try it as root");
    if (node->after_drain)
        return fail_as(status, CODE_UNAVAILABLE, REASON_DRAINING, "the daemon is stopping");
    if (*wanted->device && !inventory_find(&node->inventory, wanted->device, status))
        return false;
    if (*wanted->device && wanted->resume && node->drain.is_on)
        return refuse(status, CODE_FAILED_PRECONDITION,
                      "the whole node is drained; resume it without naming a device");
    if (wanted->grace_ns > LONGEST_GRACE && wanted->grace_ns != NO_DEADLINE)
        return invalid(status, "a grace time is a year at most");

    struct drain drain = {!wanted->resume, wanted->grace_ns == NO_DEADLINE
                                               ? NO_DEADLINE
                                               : clock_now() + wanted->grace_ns};
    Devmux__Deadline deadline = DEVMUX__DEADLINE__INIT;
    deadline.jobs = count_jobs(node, wanted->device);
    deadline.unix_ns = deadline_on_wall_clock(deadline_of(&drain));
    apply(node, wanted->device, drain, job->credentials.uid);
    mark_devices(node);
    service_ready(&node->service, &node->inventory.list);
    review(node);

    Devmux__Reply reply = REPLY(DEADLINE, deadline, &deadline);
    job_answer(job, request->id, &reply, -1, NULL);
    return true;
}
