/* Ending and freeing jobs. The supervisor's loop. */
#include "daemon/supervisor/life/job.h"

#include <malloc.h>
#include <utlist.h>

#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/usage_query.h"

void job_release(struct job *job)
{
    if (--job->open_handles)
        return;
    exit_watch_release(job->exit_watch);
    bool is_idle = !job->node->jobs && !job->node->executors;
    free(job->identity.groups);
    free(job->wish);
    selection_clear(&job->selection);
    free(job);
    /* Otherwise the supervisor would stay as large as its busiest hour made it. */
    if (is_idle)
        malloc_trim(0);
}

static void on_death_closed(uv_handle_t *death)
{
    job_release(CONTAINER_OF(death, struct job, death));
}

void job_drop_offered_socket(struct job *job)
{
    if (job->offered_socket >= 0)
        closer_take(take_fd(&job->offered_socket), job->peer.sender);
}

void job_end(struct job *job, const struct status *cause)
{
    if (cause) {
        Devmux__Status why = status_to_message(cause);
        peer_send(&job->peer, &REPLY(GOODBYE, goodbye, &empty_message, .status = &why), -1);
    }
    while (job->attachments)
        job_attachment_abandon(job->attachments, cause);
    listeners_leave(job);
    events_leave(job);
    usage_queries_cancel(job->node, job);
    DL_DELETE(job->node->jobs, job);
    job->node->job_count--;
    if ((job->reservation || job->wish) && !job->node->stopping)
        uv_async_send(&job->node->queue.wake);
    job_drop_offered_socket(job);
    job->grant = NULL;
    peer_close(&job->peer);
    journal_remove(&job->item);
    if (job->exit_watch && job->exit_watch->pidfd >= 0)
        uv_close((uv_handle_t *)&job->death, on_death_closed);
}
