/* Starting and ending grants. The supervisor's loop. */
#include "daemon/supervisor/serve/grants.h"

#include <libgen.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/life/executor_cache.h"
#include "daemon/supervisor/life/job.h"
#include "daemon/supervisor/serve/acceptor.h"
#include "daemon/supervisor/serve/shutdown.h"
#include "daemon/supervisor/state/admission.h"
#include "proto/base/heap.h"

static void on_folder_changed(uv_fs_event_t *watch, const char *name, int events, int error)
{
    (void)name;
    (void)error;
    struct grant *grant = watch->data;
    if ((events & UV_RENAME) && !cgroup_place_exists(&grant->cgroup))
        grants_remove(grant, NULL, 0);
}

/* A cgroup's own folder tells of nothing when it goes. Without a watch, grants_sweep finds out. */
static void start(struct grant *grant)
{
    struct node *node = grant->node;
    if (grant->socket_fd >= 0) {
        grant->acceptor = acceptor_start(node, grant->socket_fd, (struct entrance){.grant = grant});
        return;
    }
    AUTO_FREE char *folder = copy_text(grant->cgroup.folder);
    uv_fs_event_init(&node->loop, grant->watch = NEW(uv_fs_event_t));
    grant->watch->data = grant;
    int error = uv_fs_event_start(grant->watch, on_folder_changed, dirname(folder), 0);
    if (error)
        log_error("grant %s may outlast its cgroup, which cannot be watched: %s", grant->name,
                  uv_strerror(error));
}

static void archive_item(struct archive *archive, struct journal_item *item)
{
    grant_archive(archive, CONTAINER_OF(item, struct grant, item));
}

static struct grant *enlist(struct node *node, const struct grant *terms)
{
    struct grant *grant = memcpy(NEW(struct grant), terms, sizeof *terms);
    grant->node = node;
    DL_APPEND(node->grants, grant);
    journal_add(&grant->item, &grant_kind);
    return grant;
}

static struct journal_item *restore(struct archive *archive, void *node)
{
    struct grant *grant = enlist(node, &(struct grant){0});
    grant_archive(archive, grant);
    return &grant->item;
}

const struct record_kind grant_kind = {RECORD(GRANT), archive_item, restore, .is_precious = true};

static void on_watch_closed(uv_handle_t *watch)
{
    free(watch);
}

static void drop(struct grant *grant)
{
    acceptor_stop(grant->acceptor);
    if (grant->watch)
        uv_close((uv_handle_t *)grant->watch, on_watch_closed);
    if (grant->socket_fd >= 0)
        closer_take(grant->socket_fd, GRANT_BIT | grant->serial);
    DL_DELETE(grant->node->grants, grant);
    journal_remove(&grant->item);
    free(grant);
}

static bool holds_nothing(const struct job *job)
{
    return !job->attachments && !job->reservation && !job->wish && !job->listens;
}

static void assign(struct job *job, struct grant *grant)
{
    job->grant = grant;
    journal_touch(&job->item);
    admission_resolve(job);
}

static bool belongs_to(const struct job *job, const struct grant *grant)
{
    struct grant *found = NULL;
    struct status has_ended;
    return *grant->cgroup.path && !job->by_admin_socket &&
           (!job->grant || *job->grant->cgroup.path) &&
           grant_of_peer(job->node, job->peer.channel.fd, &found, &has_ended) && found == grant;
}

struct grant *grants_add(struct node *node, const struct grant *wanted, struct status *status)
{
    struct grant *grant = enlist(node, wanted);
    struct job *job = NULL;
    DL_FOREACH(node->jobs, job) {
        if (holds_nothing(job) || !belongs_to(job, grant))
            continue;
        (void)fail(status, CODE_FAILED_PRECONDITION,
                   "job %d (%s), under that cgroup, uses a device on other terms; end it first",
                   (int)job->credentials.pid, job->name);
        drop(grant);
        return NULL;
    }
    DL_FOREACH(node->jobs, job)
        if (holds_nothing(job) && belongs_to(job, grant))
            assign(job, grant);
    start(grant);
    log_notice("grant %s is for %s", grant->name,
               *grant->cgroup.path ? grant->cgroup.folder : grant->socket_path);
    return grant;
}

void grants_remove(struct grant *grant, struct job *asker, uint64_t call)
{
    struct node *node = grant->node;
    struct grant_domain domain = grant_domain(grant);
    struct status cause;
    (void)fail(&cause, CODE_ABORTED, "its grant, %s, was removed", grant->name);
    log_notice("grant %s has ended%s", grant->name, asker ? "" : ", with its cgroup");
    /* Where the daemon has one user, an administrator may be under it. */
    if (asker && asker->grant == grant && holds_nothing(asker))
        assign(asker, NULL);
    struct job *job = NULL;
    struct job *next = NULL;
    DL_FOREACH_SAFE(node->jobs, job, next)
        if (job->grant == grant)
            job_end(job, &cause);
    drop(grant);

    struct usage_query *query =
        asker && asker->peer.is_open ? usage_query_for_call(asker, call, &shutdown_call) : NULL;
    cause.reason = REASON_DRAINING;
    executors_dissolve_domain(node, domain.text, query, &cause);
}

void grants_sweep(struct node *node)
{
    struct grant *grant = NULL;
    struct grant *next = NULL;
    DL_FOREACH_SAFE(node->grants, grant, next)
        if (*grant->cgroup.path && !cgroup_place_exists(&grant->cgroup))
            grants_remove(grant, NULL, 0);
}

void grants_resume(struct node *node)
{
    for (struct grant *each = node->grants; each; each = each->next)
        start(each);
    grants_sweep(node);
}

void grants_close(struct node *node)
{
    while (node->grants)
        drop(node->grants);
}
