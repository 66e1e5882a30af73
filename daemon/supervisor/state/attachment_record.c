/* An attachment's saved fields. The supervisor's loop. */
#include "daemon/supervisor/state/attachment_record.h"

#include <sys/param.h>

#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/clock.h"

/* For what an executor has said while no supervisor ran, and for what it could not do then. */
#define CATCHING_UP_TIME (3 * SECOND)

/* All that still binds one whose job has left, or is no longer admitted. */
static void archive_terms(struct archive *archive, struct job_attachment *attachment)
{
    struct allowance *allowance = &attachment->allowance;
    KEEP_TEXT(archive, allowance->domain);
    archive_priority(archive, &allowance->priority);
    archive_check(archive, allowance->priority, "no priority");
    KEEP(archive, allowance->weight);
    KEEP(archive, allowance->most_weight);
    KEEP(archive, allowance->device_time);
    KEEP(archive, allowance->kernel_time_ns);
    KEEP(archive, allowance->pinned_memory);
    KEEP(archive, allowance->job_pinned_memory);
    KEEP(archive, allowance->auto_pinned);

    struct terms *terms = &attachment->terms;
    archive_priority(archive, &terms->priority);
    KEEP(archive, terms->weight);
    archive_check(archive, terms->priority && terms->weight, "no priority or weight");
    KEEP(archive, terms->job_cap);
    KEEP(archive, terms->user_cap);

    struct status wrong;
    archive_flat_message(archive, &attachment->requested.base);
    archive_check(archive, requested_limits_check(&attachment->requested, &wrong), "wrong limits");
    archive_budgets(archive, &attachment->budgets);
}

/* Without what each pass of swapping.c works out afresh. */
static void archive_residence(struct archive *archive, struct residence_record *record,
                              size_t device_count)
{
    struct swap_job *swap = &record->swap;
    KEEP_AT_MOST(archive, swap->place, SWAP_ARRIVING);
    KEEP_AT_MOST(archive, swap->reason, SWAP_SAFE);
    KEEP(archive, record->quiet_since_ns);
    KEEP(archive, swap->is_hurried);
    KEEP(archive, swap->senior_since_ns);
    KEEP(archive, swap->turn_used_ns);
    KEEP(archive, swap->turn_resumed_ns);
    KEEP(archive, swap->out_ns);
    KEEP(archive, swap->in_ns);
    KEEP(archive, swap->waits);
    KEEP(archive, swap->takes_turns);

    KEEP_AT_MOST(archive, record->hold, HOLD_BY_ADMINISTRATOR);
    KEEP(archive, record->is_called);
    KEEP(archive, record->is_suspended);
    KEEP(archive, record->is_wanted);
    KEEP(archive, record->lacks_host_room);
    KEEP(archive, record->host_bytes);
    KEEP_AT_MOST(archive, record->short_device, device_count - 1);
    KEEP(archive, record->short_bytes);
    KEEP(archive, record->allowed_bytes);
    KEEP(archive, record->ordered_ns);
    KEEP(archive, record->due_ns);
    if (archive_reads(archive) && record->due_ns)
        record->due_ns = MAX(record->due_ns, clock_now() + CATCHING_UP_TIME);
    KEEP(archive, record->left_alone_ns);
    KEEP(archive, record->since_id);
    KEEP(archive, record->has_complained);
}

static void archive_tenant(struct archive *archive, struct job_tenant *tenant,
                           struct executor_device *device)
{
    arbiter_archive_tenant(archive, &tenant->tenant, device);
    KEEP(archive, tenant->wanted);
    KEEP(archive, tenant->charged[false]);
    KEEP(archive, tenant->charged[true]);
    KEEP(archive, tenant->limits.domain);
    KEEP(archive, tenant->limits.job);
    KEEP(archive, tenant->limits.requested);
    KEEP(archive, tenant->limits.is_auto);
    KEEP(archive, tenant->movable_bytes);
    KEEP(archive, tenant->vacant_bytes);
    archive_flat_message(archive, &tenant->usage.base);
    KEEP(archive, tenant->counted_ns);
}

void job_attachment_archive(struct archive *archive, struct job_attachment *attachment)
{
    struct cached_executor *executor = attachment->executor;
    KEEP_LINK(archive, attachment->job, JOB);
    attachment->ending = !attachment->job;
    KEEP(archive, attachment->id);
    KEEP(archive, attachment->call);
    KEEP(archive, attachment->handle);
    archive_fd(archive, &attachment->fd);
    archive_check(archive,
                  attachment->call ? attachment->job && attachment->fd < 0
                                   : executor->ready && (attachment->ending || attachment->fd >= 0),
                  "a socket that does not fit its state");
    if (KEEP(archive, attachment->abandoned_ns) && archive_reads(archive))
        attachment->abandoned_ns = clock_now();

    archive_credentials(archive, &attachment->credentials);
    attachment->principal = principal_in(executor->key.domain, attachment->credentials.uid);
    KEEP(archive, attachment->process);
    KEEP_TEXT(archive, attachment->command);
    KEEP_TEXT(archive, attachment->name);
    exit_watch_archive(archive, &attachment->exit_watch);
    if (KEEP_OPTIONAL(archive, attachment->cause))
        archive_status(archive, attachment->cause);
    KEEP(archive, attachment->parting);

    archive_terms(archive, attachment);
    archive_residence(archive, &attachment->residence, executor->key.device_count);
    for (size_t i = 0; i < executor->key.device_count; i++)
        archive_tenant(archive, &attachment->tenants[i], &executor->executor_devices[i]);
}
