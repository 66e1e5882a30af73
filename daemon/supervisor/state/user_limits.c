/* Counted when asked, so that there is no tally to go wrong. The supervisor's loop. */
#include "daemon/supervisor/state/user_limits.h"

#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/grant_record.h"
#include "proto/base/units.h"

enum {
    JOB_DESCRIPTORS = 2,      /* its socket and its pidfd */
    EXECUTOR_DESCRIPTORS = 5, /* its socket, pidfd, lifeline and count of trace events */
    OWN_DESCRIPTORS = 96,     /* the loop's, and those of connections that are being refused */
    ADMIN_DESCRIPTORS = 64,
};

struct tally {
    size_t own, all;
};

struct supervisor_use {
    struct tally jobs, descriptors, queries, backlog;
};

static void add(struct tally *tally, bool is_own, size_t amount)
{
    tally->own += is_own ? amount : 0;
    tally->all += amount;
}

static struct supervisor_use count(const struct job *job)
{
    struct supervisor_use held = {0};
    principal_id user = job->principal;
    for (const struct job *each = job->node->jobs; each; each = each->next) {
        bool is_own = each->principal == user;
        size_t attaching = 0;
        for (const struct job_attachment *open = each->attachments; open; open = open->next_of_job)
            attaching += open->call != 0;
        add(&held.jobs, is_own, 1);
        add(&held.descriptors, is_own, JOB_DESCRIPTORS + each->peer.channel.passed_count);
        add(&held.queries, is_own, each->open_calls - attaching);
        add(&held.backlog, is_own, channel_backlog(&each->peer.channel));
    }
    for (const struct cached_executor *executor = job->node->executors; executor;
         executor = executor->next) {
        add(&held.descriptors, strcmp(executor->key.domain, job->allowance.domain) == 0,
            EXECUTOR_DESCRIPTORS + (executor->child ? child_unsent_fds(executor->child) : 0));
        for (const struct job_attachment *each = executor->attachments; each; each = each->next)
            add(&held.descriptors, each->principal == user, 1);
    }
    for (const struct slab *each = job->node->slabs; each; each = each->hh.next)
        add(&held.descriptors, strcmp(each->key.domain, job->allowance.domain) == 0, 1);
    for (const struct grant *each = job->node->grants; each; each = each->next)
        add(&held.descriptors, false, each->socket_fd >= 0);
    return held;
}

static bool is_fair(const struct job *job, struct tally tally, size_t capacity)
{
    return !job->node->config->multi_user.enabled || job->by_admin_socket ||
           tally.own + tally.all <= capacity;
}

static bool check_descriptors(const struct job *job, struct tally held, struct status *status)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    size_t limit = files.rlim_cur;
    size_t reserve = OWN_DESCRIPTORS + (job->by_admin_socket ? 0 : ADMIN_DESCRIPTORS);
    size_t capacity = limit - MIN(reserve, limit / (job->by_admin_socket ? 4 : 2));
    if (held.all > capacity)
        return over_limit(status, "the daemon is at its limit of %zu descriptors (ulimit -Hn)",
                          limit);
    return is_fair(job, held, capacity) ||
           over_limit(status,
                      "%s holds %zu of the daemon's %zu descriptors (ulimit -Hn), and a user's "
                      "limit is as many as are left for others",
                      principal_name(job).text, held.own, limit);
}

bool user_limits_check_job(const struct job *job, struct status *status)
{
    struct supervisor_use held = count(job);
    if (!is_fair(job, held.jobs, MAX_JOBS))
        return over_limit(status,
                          "%s holds %zu of the daemon's %d connections, and a user's limit is "
                          "as many as are left for others",
                          principal_name(job).text, held.jobs.own - 1, MAX_JOBS);
    return check_descriptors(job, held.descriptors, status);
}

bool user_limits_check_call(const struct job *job, const Devmux__Request *request,
                            struct status *status)
{
    Devmux__Request__BodyCase body = request->body_case;
    bool listens = body == DEVMUX__REQUEST__BODY_LISTEN && !request->listen->stop;
    bool asks_executors = listens || body == DEVMUX__REQUEST__BODY_LIST_JOBS;
    bool passes_descriptors = listens || body == DEVMUX__REQUEST__BODY_ATTACH;
    if (!asks_executors && !passes_descriptors)
        return true;
    struct supervisor_use held = count(job);
    if (asks_executors && held.queries.own > MAX_USER_QUERIES)
        return over_limit(status,
                          "a user has at most %d unanswered calls to list jobs or to listen",
                          MAX_USER_QUERIES);
    return !passes_descriptors || check_descriptors(job, held.descriptors, status);
}

bool user_limits_check_backlog(const struct job *job, struct status *status)
{
    return count(job).backlog.own <= MAX_USER_BACKLOG ||
           over_limit(status, "the jobs of %s leave more than %s of replies unread",
                      principal_name(job).text, format_size(MAX_USER_BACKLOG).text);
}
