/* Looking grants up, and what they allow. The supervisor's loop. */
#include "daemon/supervisor/state/grant_record.h"

#include <sys/param.h>

#include "daemon/supervisor/io/peer_process.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"

struct grant_domain grant_domain(const struct grant *grant)
{
    struct grant_domain domain;
    snprintf(domain.text, sizeof domain.text, GRANT_DOMAIN "%" PRIu64 "-%s", grant->serial,
             grant->name);
    return domain;
}

struct grant *grant_named(const struct node *node, const char *name)
{
    struct grant *each = node->grants;
    while (each && strcmp(each->name, name) != 0)
        each = each->next;
    return each;
}

struct grant *grant_of_domain(const struct node *node, const char *domain)
{
    uint64_t serial = grant_serial_of(domain);
    struct grant *each = serial ? node->grants : NULL;
    while (each && each->serial != serial)
        each = each->next;
    return each;
}

bool domain_is_dissolved(const struct node *node, const char *domain)
{
    return grant_serial_of(domain) && !grant_of_domain(node, domain);
}

bool domain_is_lodged(const struct node *node, const char *domain)
{
    const struct grant *grant = grant_of_domain(node, domain);
    return grant && grant->charges_executors;
}

const struct grant_share *grant_share_of(const struct grant *grant,
                                         const struct node_device *device)
{
    for (const struct grant_share *each = grant->shares; each < grant->shares + grant->share_count;
         each++)
        if (grant->has_any_device || each->device->physical == device->physical)
            return each;
    return NULL;
}

bool grant_of_peer(const struct node *node, int fd, struct grant **grant, struct status *status)
{
    struct grant *first = node->grants;
    while (first && !*first->cgroup.path)
        first = first->next;
    *grant = NULL;
    if (!first)
        return true;
    CLEANUP(close_file) FILE *file = peer_process_open(fd, "cgroup");
    bool is_known = false;
    for (struct membership line; membership_read(file, &line); is_known = true)
        for (struct grant *each = first; each; each = each->next)
            if (*each->cgroup.path && cgroup_place_holds(&each->cgroup, &line) &&
                (!*grant || strlen(each->cgroup.path) > strlen((*grant)->cgroup.path)) &&
                cgroup_place_exists(&each->cgroup))
                *grant = each;
    if (is_known && !peer_process_has_ended(fd))
        return true;
    *grant = NULL;
    return fail(status, CODE_UNAUTHENTICATED,
                "cannot tell whether a grant applies, since the process that connected has ended, "
                "has changed its user, or is outside the daemon's PID namespace");
}

static void list_devices(const struct grant *grant, struct allowance *allowance)
{
    size_t length = 0;
    for (size_t i = 0; i < grant->share_count && length < sizeof allowance->devices; i++)
        if (!grant->shares[i].device->is_absent)
            length +=
                (size_t)snprintf(allowance->devices + length, sizeof allowance->devices - length,
                                 "%s%s", length ? ", " : "", grant->shares[i].device->info->id);
    /* An empty list would mean all. */
    allowance->admitted &= length > 0;
}

void grant_apply(const struct grant *grant, const struct node_device *device,
                 struct allowance *allowance)
{
    memcpy(allowance->domain, grant_domain(grant).text, sizeof allowance->domain);
    allowance->shares_domain = allowance->must_open_node = allowance->needs_grant = false;
    allowance->sees_all_jobs = false;
    allowance->reserve = 0;
    if (!grant->has_any_device)
        list_devices(grant, allowance);
    if (grant->device_time)
        allowance->device_time = grant->device_time;

    struct grant_share terms = {0};
    const struct grant_share *share = device ? grant_share_of(grant, device) : NULL;
    for (size_t i = 0; !device && i < grant->share_count; i++)
        terms.weight = MAX(terms.weight, grant->shares[i].weight);
    terms = share ? *share : terms;
    /* Each class has a share of the time, so work in a second would add to the weight's. */
    allowance->has_one_class = terms.weight;
    if (terms.weight)
        allowance->weight = allowance->most_weight = terms.weight;
    if (terms.memory.bytes || terms.memory.share) {
        allowance->memory = portion_of(terms.memory, allowance->capacity);
        allowance->job_memory = 0;
        allowance->auto_memory = false;
    }
}

void grant_archive(struct archive *archive, struct grant *grant)
{
    KEEP_AT_MOST(archive, grant->serial, INT64_MAX);
    KEEP_TEXT(archive, grant->name);
    KEEP_TEXT(archive, grant->cgroup.folder);
    KEEP_TEXT(archive, grant->cgroup.path);
    KEEP_TEXT(archive, grant->cgroup.options);
    KEEP(archive, grant->cgroup.is_v2);
    KEEP(archive, grant->cgroup.inode);
    KEEP(archive, grant->charges_executors);
    KEEP_TEXT(archive, grant->socket_path);
    archive_fd(archive, &grant->socket_fd);
    archive_check(archive, grant->serial && (grant->socket_fd >= 0) == !*grant->cgroup.path,
                  "neither a cgroup nor a socket");
    KEEP_AT_MOST(archive, grant->device_time, WHOLE_DEVICE);
    KEEP(archive, grant->has_any_device);
    KEEP_AT_MOST(archive, grant->share_count, MAX_GRANT_SHARES);
    for (struct grant_share *each = grant->shares; each < grant->shares + grant->share_count;
         each++) {
        KEEP_LINK(archive, each->device, DEVICE);
        archive_check(archive, each->device || grant->has_any_device, "a share of no device");
        archive_portion(archive, &each->memory);
        KEEP_AT_MOST(archive, each->weight, MAX_WEIGHT);
    }
}
