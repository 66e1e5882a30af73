/* Identity comes from the kernel, and allowances from the policy. The supervisor's loop. */
#include "daemon/supervisor/state/admission.h"

#include <errno.h>
#include <inttypes.h>
#include <utlist.h>

#include "daemon/supervisor/io/peer_process.h"
#include "daemon/supervisor/policy/owners.h"
#include "daemon/supervisor/state/grant_record.h"
#include "proto/base/heap.h"

enum {
    /* Places that users cannot take, so that an administrator can always get in. */
    ADMIN_RESERVE = 64,
    /* Beyond a user's quota of jobs, so that devctl can still show and end them. */
    SPARE_CONNECTIONS = 16,
};

static bool identify(struct job *job, struct status *status)
{
    int fd = job->peer.channel.fd;
    socklen_t size = sizeof job->credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &job->credentials, &size) < 0)
        return fail(status, CODE_UNAUTHENTICATED, "cannot tell who is connecting: %m");
    struct identity *identity = &job->identity;
    size = 0;
    bool has_groups =
        getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno == ERANGE;
    *identity =
        (struct identity){job->credentials.uid, NEW_ARRAY(gid_t, 1 + size / sizeof(gid_t)), 1};
    identity->groups[0] = job->credentials.gid;
    if (has_groups &&
        (!size || getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, identity->groups + 1, &size) == 0))
        identity->group_count += size / sizeof(gid_t);
    else if (job->credentials.uid != geteuid())
        return fail(status, CODE_UNAUTHENTICATED,
                    "cannot tell the groups of who is connecting: %m");
    return true;
}

static bool is_administrator(const struct job *job)
{
    const struct multi_user *mode = &job->node->config->multi_user;
    return job->identity.uid == geteuid() || job->identity.uid == 0 ||
           (mode->has_admin_group && identity_has_group(&job->identity, mode->admin_group));
}

static bool is_admitted(const struct job *job, struct status *status)
{
    const struct node *node = job->node;
    uid_t uid = job->credentials.uid;
    if (uid != geteuid() && !node->config->multi_user.enabled)
        return fail(status, CODE_PERMISSION_DENIED,
                    "this daemon serves only uid %u, who started it, and you are uid %u", geteuid(),
                    uid);
    if (uid != geteuid() && node->sandbox_failure)
        return fail(status, CODE_PERMISSION_DENIED,
                    "this daemon serves only uid %u, because it cannot confine other users: %s",
                    geteuid(), node->sandbox_failure);
    if (node->config->multi_user.enabled && uid != geteuid() &&
        uid == node->config->multi_user.account.uid)
        return fail(status, CODE_PERMISSION_DENIED, "uid %u is the executors' account", uid);
    return job->allowance.admitted ||
           fail(status, CODE_PERMISSION_DENIED, "the daemon's policy does not admit uid %u%s", uid,
                job->grant ? ", or the devices of its grant have left the node" : "");
}

bool admission_may_use_devices(const struct job *job, struct status *status)
{
    return is_admitted(job, status) &&
           (!job->allowance.needs_grant || job->by_admin_socket ||
            fail(status, CODE_PERMISSION_DENIED,
                 "the policy gives devices only to a job with a grant, and process %d has none; "
                 "ask the cluster's scheduler for a device",
                 (int)job->credentials.pid));
}

struct principal_name principal_name(const struct job *job)
{
    struct principal_name name;
    if (job->grant)
        snprintf(name.text, sizeof name.text, "grant %s", job->grant->name);
    else
        snprintf(name.text, sizeof name.text, "uid %u", job->credentials.uid);
    return name;
}

struct hardware {
    struct policy_device seen;
    const struct inventory *inventory;
    const struct physical_device *physical;
};

static bool has_name(const struct policy_device *device, const char *name)
{
    const struct hardware *hardware = (const struct hardware *)device;
    return inventory_names(hardware->inventory, name, hardware->physical);
}

struct allowance admission_allowance(const struct node *node, const struct policy *policy,
                                     const struct identity *identity,
                                     const struct node_device *device)
{
    struct hardware hardware = {0};
    if (device)
        hardware = (struct hardware){
            {device->info->memory_bytes, has_name}, &node->inventory, device->physical};
    struct allowance allowance =
        policy_resolve(policy, identity, geteuid(), device ? &hardware.seen : NULL);
    /* A daemon's only user has nobody to leave memory for. */
    if (!node->config->multi_user.enabled) {
        allowance.auto_memory = allowance.auto_pinned = false;
        allowance.max_reserve = allowance.auto_reserve ? UINT64_MAX : allowance.max_reserve;
    }
    return allowance;
}

struct allowance admission_allowance_on(const struct job *job, const struct node_device *device)
{
    struct allowance allowance =
        admission_allowance(job->node, job->node->policy, &job->identity, device);
    if (job->grant)
        grant_apply(job->grant, device, &allowance);
    return allowance;
}

/* Those who await their owners count as one user, or many uids could take every connection. */
void admission_resolve(struct job *job)
{
    uid_t user = job_awaits_owner(job) ? NO_USER : job->credentials.uid;
    job->identity.has_grant = job->grant;
    job->allowance = admission_allowance_on(job, NULL);
    job->peer.sender = job->principal = principal_in(job->allowance.domain, user);
}

void admission_doubt(struct job *job)
{
    uid_t uid = job->credentials.uid;
    if (job->node->config->multi_user.enabled && !job->by_admin_socket && !job->greeted && uid &&
        (!peer_process_has_our_ids(job->peer.channel.fd) || owner_may_differ(uid)))
        peer_pause(&job->peer, true);
    admission_resolve(job);
}

void admission_take_owner(struct job *job, const struct identity *owner)
{
    struct identity *identity = &job->identity;
    identity->uid = job->credentials.uid = job->exit_watch->credentials.uid = owner->uid;
    identity->groups = must(reallocarray(
        identity->groups, identity->group_count + owner->group_count + 1, sizeof(gid_t)));
    for (size_t i = 0; i < owner->group_count; i++)
        if (!identity_has_group(identity, owner->groups[i]))
            identity->groups[identity->group_count++] = owner->groups[i];
    journal_touch(&job->item);
    journal_touch(&job->exit_watch->item);
    peer_pause(&job->peer, false);
    admission_resolve(job);
}

void admission_resolve_attachment(struct job_attachment *attachment)
{
    const struct executor_key *key = &attachment->executor->key;
    for (size_t i = 0; i < key->device_count; i++) {
        struct allowance allowance = admission_allowance_on(attachment->job, key->devices[i]);
        attachment->tenants[i].limits = allowance_memory(&allowance, &attachment->requested);
        if (i)
            allowance_tighten(&attachment->allowance, &allowance);
        else
            attachment->allowance = allowance;
    }
}

static bool is_counted(const struct job *job, principal_id user)
{
    return job->attachments && job->principal == user;
}

/* Against the quota, a job is a process with a device open, over however many connections. */
static bool check_jobs(const struct job *job, struct status *status)
{
    principal_id user = job->principal;
    uint64_t count = 0;
    const struct job *each = NULL;
    DL_FOREACH(job->node->jobs, each) {
        if (is_counted(each, user) && each->process == job->process)
            return true;
        count += is_counted(each, user);
    }
    if (!job->allowance.jobs || count < job->allowance.jobs)
        return true;
    DL_FOREACH(job->node->jobs, each) {
        const struct job *later = is_counted(each, user) ? each->next : NULL;
        while (later && !(is_counted(later, user) && later->process == each->process))
            later = later->next;
        count -= later != NULL;
    }
    return count < job->allowance.jobs ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                   "%s has %" PRIu64 " job%s, and its quota (jobs) is %" PRIu64,
                   principal_name(job).text, count, count == 1 ? "" : "s", job->allowance.jobs);
}

bool admission_recheck(const struct job *job, struct status *status)
{
    return admission_may_use_devices(job, status) && check_jobs(job, status);
}

static bool check_room(const struct job *job, struct status *status)
{
    uint64_t count = 0;
    for (const struct job *other = job->node->jobs;
         other && job->allowance.jobs && !job_awaits_owner(job); other = other->next)
        count += other->principal == job->principal && !other->by_admin_socket;
    if (!job->by_admin_socket && count > job->allowance.jobs + SPARE_CONNECTIONS)
        return fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                       "%s has %" PRIu64 " connections, the most for its quota (jobs) of %" PRIu64,
                       principal_name(job).text, count - 1, job->allowance.jobs);
    return job->node->job_count <= MAX_JOBS + (job->by_admin_socket ? ADMIN_RESERVE : 0) ||
           over_limit(status, "the daemon serves %d jobs, its limit", MAX_JOBS);
}

/* An administrator can always look at the node, and is checked again on opening a device. */
bool admission_may_connect(const struct job *job, struct status *status)
{
    return job_awaits_owner(job) ||
           (job->node->config->multi_user.enabled && is_administrator(job)) ||
           is_admitted(job, status);
}

bool admission_check(const struct job *job, struct status *status)
{
    return admission_may_connect(job, status) && check_room(job, status);
}

bool admission_identify(struct job *job, struct entrance entrance, struct status *status)
{
    const struct node *node = job->node;
    job->grant = entrance.grant;
    if (!identify(job, status) || !(entrance.is_admin || entrance.grant ||
                                    grant_of_peer(node, job->peer.channel.fd, &job->grant, status)))
        return false;
    job->by_admin_socket = entrance.is_admin;
    admission_doubt(job);
    job->is_admin = (node->config->multi_user.enabled ? entrance.is_admin : !entrance.grant) &&
                    is_administrator(job);
    return !entrance.is_admin || job->is_admin ||
           fail(status, CODE_PERMISSION_DENIED, "uid %u is no administrator", job->credentials.uid);
}

bool admission_may_manage(const struct job *job, principal_id principal)
{
    return job->is_admin || job->principal == principal;
}

Devmux__Sandbox *sandbox_for(const struct node *node, const char *domain,
                             struct sandbox_order *space)
{
    const struct multi_user *mode = &node->config->multi_user;
    if (!mode->enabled || (node->sandbox_failure && geteuid() != 0))
        return NULL;
    Devmux__Sandbox *sandbox = &space->message;
    devmux__sandbox__init(sandbox);
    sandbox->grant = grant_serial_of(domain);
    snprintf(space->cache, sizeof space->cache, "%s/%s", mode->cache_dir,
             sandbox->grant ? "grants" : domain);
    const struct grant *grant = grant_of_domain(node, domain);
    if (grant && grant->charges_executors)
        sandbox->cgroup = (char *)grant->cgroup.folder;
    sandbox->confines = !node->sandbox_failure;
    sandbox->uid = mode->account.uid;
    sandbox->groups = mode->account.groups;
    sandbox->n_groups = mode->account.group_count;
    sandbox->cache = space->cache;
    sandbox->cache_bytes = mode->cache_size;
    sandbox->memory_bytes = mode->executor_memory;
    sandbox->processes = mode->executor_processes;
    sandbox->readable = mode->executor_paths;
    sandbox->n_readable = mode->executor_path_count;
    return sandbox;
}
