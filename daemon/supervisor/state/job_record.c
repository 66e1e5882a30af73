/* A job's saved fields. The supervisor's loop. */
#include "daemon/supervisor/state/job_record.h"

#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"

static void archive_identity(struct archive *archive, struct job *job)
{
    struct identity *identity = &job->identity;
    archive_credentials(archive, &job->credentials);
    identity->uid = job->credentials.uid;
    identity->group_count = archive_count(archive, identity->group_count);
    if (archive_reads(archive))
        identity->groups = NEW_ARRAY(gid_t, identity->group_count);
    for (size_t i = 0; i < identity->group_count; i++)
        KEEP(archive, identity->groups[i]);
    KEEP_LINK(archive, job->grant, GRANT);
    KEEP(archive, job->process);
    KEEP(archive, job->is_admin);
    KEEP(archive, job->by_admin_socket);
    KEEP_TEXT(archive, job->command);
    KEEP_TEXT(archive, job->name);
}

static void archive_selection(struct archive *archive, struct selection *selection)
{
    KEEP(archive, selection->renumbers);
    size_t count = archive_number(archive, VISIBLE_VARIABLES, VISIBLE_VARIABLES);
    for (size_t i = 0; i < count; i++)
        archive_heap_text(archive, &selection->variables[i]);
    selection->proven_count = archive_count(archive, selection->proven_count);
    if (archive_reads(archive))
        selection->proven = NEW_ARRAY(dev_t, selection->proven_count);
    for (size_t i = 0; i < selection->proven_count; i++)
        KEEP(archive, selection->proven[i]);
    if (archive_number(archive, selection->objection != NULL, true) && archive_reads(archive))
        selection->objection = "the descriptor is no proof";
}

static void archive_overrides(struct archive *archive, struct overrides *overrides)
{
    archive_priority(archive, &overrides->priority);
    KEEP(archive, overrides->weight);
}

static void archive_listening(struct archive *archive, struct job *job)
{
    KEEP(archive, job->follows);
    KEEP(archive, job->missed_events);
    KEEP(archive, job->listens);
    KEEP(archive, job->lost_events);
    char *platform = job->listens_to ? (char *)job->listens_to->backend->name : NULL;
    archive_heap_text(archive, &platform);
    if (!archive_reads(archive) || !platform)
        return;
    struct status unknown;
    job->listens_to = config_platform(job->node->config, platform, &unknown);
    archive_check(archive, job->listens_to, "an unknown platform");
    free(platform);
}

void job_archive(struct archive *archive, struct job *job)
{
    exit_watch_archive(archive, &job->exit_watch);
    archive_identity(archive, job);
    archive_selection(archive, &job->selection);
    KEEP(archive, job->greeted);
    KEEP_AT_MOST(archive, job->open_calls, MAX_CALLS);
    archive_overrides(archive, &job->asked);
    archive_overrides(archive, &job->imposed);
    KEEP(archive, job->reservation);
    reservation_wish_archive(archive, &job->wish);
    KEEP(archive, job->hold_call.id);
    KEEP(archive, job->hold_call.process);
    KEEP(archive, job->hold_call.wakes);
    KEEP(archive, job->upgrade_call);
    archive_fd(archive, &job->offered_socket);
    KEEP(archive, job->deadline_ns);
    KEEP(archive, job->was_sent_away);
    archive_listening(archive, job);
}
