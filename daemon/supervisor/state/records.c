/* Reading the records. The supervisor's loop. */
#include "daemon/supervisor/state/records.h"

#include <string.h>

#include "daemon/handshake.h"
#include "proto/model/requested_limits.h"

void job_answer(struct job *job, uint64_t call, const Devmux__Reply *reply, int fd,
                const struct status *failure)
{
    Devmux__Status status;
    Devmux__Reply answer = reply_for(call, reply, failure, &status);
    peer_send(&job->peer, &answer, fd);
    job->open_calls--;
}

uint64_t job_attachment_memory_limit(const struct job_attachment *attachment, size_t index)
{
    uint64_t capacity = attachment->executor->key.devices[index]->info->memory_bytes;
    return least_limit(memory_limits_least(attachment->tenants[index].limits, capacity),
                       portion_of(budgets_memory(&attachment->budgets), capacity));
}

const struct job_tenant *job_attachment_tenant_on(const struct job_attachment *attachment,
                                                  const struct physical_device *device)
{
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        if (attachment->executor->key.devices[i]->physical == device)
            return &attachment->tenants[i];
    return NULL;
}

struct terms job_terms(const struct job *job, const struct allowance *allowance,
                       Devmux__Wishes requested)
{
    requested.priority = job->asked.priority ? job->asked.priority : requested.priority;
    if (job->allowance.has_one_class)
        requested.priority = DEVMUX__PRIORITY__PRIORITY_NORMAL;
    requested.weight = job->asked.weight ? job->asked.weight : requested.weight;
    struct terms terms = allowance_terms(allowance, &requested);
    terms.priority = job->imposed.priority ? job->imposed.priority : terms.priority;
    terms.weight = job->imposed.weight ? job->imposed.weight : terms.weight;
    return terms;
}

struct job_attachment *job_attachment_find(const struct cached_executor *executor, uint64_t id)
{
    struct job_attachment *attachment = NULL;
    HASH_FIND(hh, executor->by_id, &id, sizeof id, attachment);
    if (!attachment || attachment->call)
        return NULL;
    job_attachment_touch(attachment);
    return attachment;
}

const char *executor_device_id(const struct cached_executor *executor)
{
    return executor->key.devices[0]->info->id;
}

bool executor_keys_alike(const struct executor_key *a, const struct executor_key *b)
{
    return a->is_private == b->is_private && a->device_count == b->device_count &&
           memcmp(a->devices, b->devices, a->device_count * sizeof(struct node_device *)) == 0 &&
           a->driver_flags == b->driver_flags && strcmp(a->domain, b->domain) == 0 &&
           strcmp(a->group, b->group) == 0 && strcmp(a->blas, b->blas) == 0 &&
           strcmp(a->rng, b->rng) == 0 && strcmp(a->plugin, b->plugin) == 0 &&
           holders_equal(a->holder, b->holder);
}

bool executor_keys_equal(const struct executor_key *a, const struct executor_key *b)
{
    return !a->is_private && executor_keys_alike(a, b);
}

bool executor_has_jobs(const struct cached_executor *executor)
{
    const struct job_attachment *live = executor->attachments;
    while (live && live->ending)
        live = live->next;
    return live;
}

bool executor_is_idle(const struct cached_executor *executor)
{
    return !executor_has_jobs(executor) && (!executor->has_names || executor->key.is_private);
}

bool executor_has_overrun(const struct cached_executor *executor)
{
    return executor->overrun && job_attachment_find(executor, executor->overrun);
}

struct status executor_loss(const struct cached_executor *executor, const struct status *cause)
{
    struct status loss = *cause;
    if (cause->reason == REASON_DRAINING || !executor->child)
        return loss;
    if (executor->ready)
        status_set(&loss, CODE_UNAVAILABLE, REASON_EXECUTOR_LOST,
                   "the executor was lost: %s; close the device and open it again", cause->message);
    else
        status_prefix(&loss, "the executor did not start");
    return loss;
}

bool executor_is_stalled(const struct cached_executor *executor, uint64_t ns)
{
    for (const struct job_attachment *each = executor->attachments; each; each = each->next)
        if (each->abandoned_ns && clock_now() - each->abandoned_ns > ns)
            return true;
    return false;
}

bool executor_is_trial(const struct cached_executor *executor)
{
    return strcmp(executor->key.domain, DAEMON_DOMAIN) == 0;
}

bool executor_has_names_to_save(const struct cached_executor *executor)
{
    return (executor->has_names & ~executor->discarded) && !executor->key.is_private;
}
