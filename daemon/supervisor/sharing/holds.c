/* Only flags are set here. swapping.c gives the orders. The supervisor's loop. */
#include "daemon/supervisor/sharing/holds.h"

#include <sys/param.h>

#include "daemon/supervisor/state/records.h"

/* The process's first open attachment, or the one after `previous`. It is touched. */
static struct job_attachment *next_of(const struct node *node, uint64_t process,
                                      const struct job_attachment *previous)
{
    const struct job *job = previous ? previous->job : node->jobs;
    struct job_attachment *each = previous ? previous->next_of_job : NULL;
    for (job = previous ? job->next : job;; job = job->next) {
        while (each && each->call)
            each = each->next_of_job;
        if (each)
            job_attachment_touch(each);
        if (each || !job)
            return each;
        each = job->process == process ? job->attachments : NULL;
    }
}

#define EACH_ATTACHMENT_OF(node, process, each)                            \
    for (struct job_attachment *each = next_of(node, process, NULL); each; \
         (each) = next_of(node, process, each))

static void answer(struct job *job, const struct status *failure)
{
    uint64_t id = job->hold_call.id;
    job->hold_call.id = 0;
    job_answer(job, id, NULL, -1, failure);
}

static void fail_calls(struct node *node, uint64_t process, bool wakes, const struct status *why)
{
    for (struct job *job = node->jobs; job; job = job->next)
        if (job->hold_call.id && job->hold_call.process == process && job->hold_call.wakes == wakes)
            answer(job, why);
}

bool holds_start(struct job *asker, uint64_t call, uint64_t process, bool wakes,
                 struct status *status)
{
    struct node *node = asker->node;
    enum hold hold = asker->is_admin ? HOLD_BY_ADMINISTRATOR : HOLD_BY_USER;
    if (asker->hold_call.id)
        return over_limit(status, "a connection suspends or wakes one process at a time");
    if (!wakes && !node->config->suspend_memory)
        return refuse(status, CODE_FAILED_PRECONDITION,
                      "this daemon suspends no job, since its suspend_memory is 0");
    if (!next_of(node, process, NULL))
        return refuse(status, CODE_FAILED_PRECONDITION, "the process has no device open");
    EACH_ATTACHMENT_OF(node, process, each)
    if (wakes && each->residence.hold > hold)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "an administrator has suspended job %d, and only one can wake it",
                      (int)each->credentials.pid);
    struct status undone;
    (void)fail(&undone, CODE_ABORTED, "uid %u has %s it meanwhile", asker->credentials.uid,
               wakes ? "woken" : "suspended");
    fail_calls(node, process, !wakes, &undone);
    EACH_ATTACHMENT_OF(node, process, each)
    {
        each->residence.hold = wakes ? HOLD_NONE : MAX(each->residence.hold, hold);
        each->residence.is_called = false;
    }
    asker->hold_call = (struct hold_call){call, process, wakes};
    return true;
}

/* A device that was opened since cannot lift a hold: it has none, or only its user's. */
void holds_fail(const struct job_attachment *attachment, bool wakes, const struct status *why)
{
    struct node *node = attachment->executor->node;
    enum hold failed = attachment->residence.hold;
    if (!wakes && !failed)
        return;
    fail_calls(node, attachment->process, wakes, why);
    EACH_ATTACHMENT_OF(node, attachment->process, each)
    {
        each->residence.is_called = false;
        if (!wakes && each->residence.hold <= failed)
            each->residence.hold = HOLD_NONE;
    }
}

/* An attachment that was opened after the call is neither held nor waited for. */
static bool settle(struct job *asker)
{
    const struct hold_call *call = &asker->hold_call;
    bool is_done = true;
    EACH_ATTACHMENT_OF(asker->node, call->process, each)
    {
        struct residence_record *record = &each->residence;
        if (call->wakes)
            is_done &=
                !(record->is_called = record->is_suspended) && record->swap.place != SWAP_LEAVING;
        else
            is_done &= !record->hold || record->swap.place == SWAP_SUSPENDED;
    }
    if (!next_of(asker->node, call->process, NULL))
        answer(asker, &(struct status){CODE_NOT_FOUND, REASON_NONE, "the job has left meanwhile"});
    else if (is_done)
        answer(asker, NULL);
    return is_done;
}

bool holds_settle(struct node *node)
{
    bool any = false;
    for (struct job *job = node->jobs; job; job = job->next)
        any |= job->hold_call.id && !settle(job);
    return any;
}
