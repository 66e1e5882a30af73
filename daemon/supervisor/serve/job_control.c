/* `devctl kill`, `set`, `suspend` and `wake`. A process may have several connections. The
 * supervisor's loop. */
#include "daemon/supervisor/serve/job_control.h"

#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/life/job.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/sharing/holds.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "proto/model/requested_limits.h"

/* Another user's job looks like none. A pid of 0 is that of any process in an outer namespace. */
static bool is_meant(const struct job *job, const struct job *asker, uint32_t pid)
{
    return job != asker && pid && job->credentials.pid == (pid_t)pid &&
           admission_may_manage(asker, job->principal);
}

static bool check_found(const struct job *asker, uint32_t pid, struct status *status)
{
    const struct job *job = NULL;
    DL_FOREACH(asker->node->jobs, job)
        if (is_meant(job, asker, pid))
            return true;
    return refuse(status, CODE_NOT_FOUND, "process %u is no job%s; devctl ps lists them", pid,
                  asker->is_admin ? "" : " of yours");
}

/* Ends the work of the process's attachments that are `ending`. Returns whether it has any. */
static bool clear_work(const struct job *asker, uint32_t pid)
{
    bool found = false;
    for (struct cached_executor *executor = asker->node->executors; executor;
         executor = executor->next) {
        for (const struct job_attachment *each = executor->attachments; each; each = each->next) {
            if (!each->ending || !pid || each->credentials.pid != (pid_t)pid ||
                !admission_may_manage(asker, each->principal))
                continue;
            executor_clear_work(executor, each);
            found = true;
        }
    }
    return found;
}

/* Whether the job keeps in force a reservation that process `pid` made, or one within that. */
static bool is_reserved_by(const struct job *job, const struct job *asker, uint32_t pid)
{
    struct holder holder = {job->principal, job->reservation};
    if (job == asker || !pid || !holder.command || !admission_may_manage(asker, holder.user))
        return false;
    const struct reservation *each = reservation_find(job->node, holder, NULL);
    while (each && each->pid != (pid_t)pid)
        each = reservation_around(job->node, each);
    return each;
}

bool job_control_kill(struct job *asker, const Devmux__Request *request, struct status *status)
{
    uint32_t pid = request->kill->pid;
    bool found = clear_work(asker, pid);
    for (const struct job *job = asker->node->jobs; job && !found; job = job->next)
        found = is_reserved_by(job, asker, pid);
    if (!found && !check_found(asker, pid, status))
        return false;
    struct status cause;
    (void)fail(&cause, CODE_ABORTED, "the job was ended by uid %u", asker->credentials.uid);
    struct job *job = NULL;
    struct job *next = NULL;
    DL_FOREACH_SAFE(asker->node->jobs, job, next)
        if (is_meant(job, asker, pid) || is_reserved_by(job, asker, pid))
            job_end(job, &cause);
    job_answer(asker, request->id, NULL, -1, NULL);
    return true;
}

static bool check_own_change(const struct job *job, const Devmux__Wishes *requested,
                             struct status *status)
{
    if ((requested->priority && job->imposed.priority) ||
        (requested->weight && job->imposed.weight))
        return refuse(status, CODE_PERMISSION_DENIED,
                      "an administrator has set that for job %d, and only one can change it",
                      (int)job->credentials.pid);
    return admission_recheck(job, status) && allowance_check(&job->allowance, requested, status);
}

static void change(struct job *job, const struct job *asker, const Devmux__Wishes *requested)
{
    struct overrides *overrides = asker->is_admin ? &job->imposed : &job->asked;
    journal_touch(&job->item);
    overrides->priority = requested->priority ? requested->priority : overrides->priority;
    overrides->weight = requested->weight ? requested->weight : overrides->weight;
    for (struct job_attachment *each = job->attachments; each; each = each->next_of_job) {
        job_attachment_revise(each);
        struct status note;
        status_set(&note, CODE_OK, REASON_NONE, "priority %s and weight %u, set by uid %u",
                   priority_name(each->terms.priority), each->terms.weight, asker->credentials.uid);
        events_note(each, DEVMUX__EVENT__KIND__CHANGE, &note);
        log_notice("job %d (%s) has %s", (int)job->credentials.pid, job->name, note.message);
    }
}

bool job_control_change(struct job *asker, const Devmux__Request *request, struct status *status)
{
    uint32_t pid = request->change->pid;
    Devmux__Wishes requested = DEVMUX__WISHES__INIT;
    requested.priority = request->change->priority;
    requested.weight = request->change->weight;
    if (!requested_limits_check(&requested, status) || !check_found(asker, pid, status))
        return false;
    struct job *job = NULL;
    DL_FOREACH(asker->node->jobs, job)
        if (is_meant(job, asker, pid) && !asker->is_admin &&
            !check_own_change(job, &requested, status))
            return false;
    DL_FOREACH(asker->node->jobs, job)
        if (is_meant(job, asker, pid))
            change(job, asker, &requested);
    job_answer(asker, request->id, NULL, -1, NULL);
    return true;
}

bool job_control_move(struct job *asker, const Devmux__Request *request, struct status *status)
{
    bool wakes = request->body_case == DEVMUX__REQUEST__BODY_WAKE;
    uint32_t pid = wakes ? request->wake->pid : request->suspend->pid;
    if (!check_found(asker, pid, status))
        return false;
    const struct job *job = asker->node->jobs;
    while (!is_meant(job, asker, pid))
        job = job->next;
    swapping_review(asker->node);
    return holds_start(asker, request->id, job->process, wakes, status);
}
