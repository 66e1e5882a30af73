/* Checking what an administrator asks for, and describing grants. The supervisor's loop. */
#include "daemon/supervisor/serve/grant_requests.h"

#include <fcntl.h>
#include <utlist.h>

#include "daemon/supervisor/life/job.h"
#include "daemon/supervisor/serve/grants.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/model/device_name.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

static bool check_admin(const struct job *job, struct status *status)
{
    return job->is_admin || refuse(status, CODE_PERMISSION_DENIED,
                                   "only an administrator can manage grants; try it as root");
}

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

void grant_requests_note_descriptor(struct job *job, int fd)
{
    if (!job->is_admin || option_of(fd, SO_DOMAIN) != AF_UNIX ||
        option_of(fd, SO_TYPE) != SOCK_STREAM || !option_of(fd, SO_ACCEPTCONN))
        return;
    job_drop_offered_socket(job);
    job->offered_socket = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* ---- Reading a request ---- */

static bool is_clean(const char *text)
{
    AUTO_FREE char *cleaned = copy_text(text);
    text_clean(cleaned, TEXT_ONE_LINE);
    return strcmp(cleaned, text) == 0;
}

static bool read_holder(const struct node *node, const Devmux__GrantTerms *asked,
                        struct grant *grant, struct status *status)
{
    if (!*asked->cgroup == !*asked->socket || (asked->brings_socket && *asked->cgroup))
        return invalid(status, "a grant is for either a cgroup or a socket");
    if (!is_clean(asked->cgroup) || !is_clean(asked->socket))
        return invalid(status, "a grant's path is printable UTF-8");
    if (strlen(asked->socket) >= sizeof grant->socket_path)
        return invalid(status, "a socket's path has at most %zu bytes",
                       sizeof grant->socket_path - 1);
    snprintf(grant->socket_path, sizeof grant->socket_path, "%s", asked->socket);
    if (*asked->cgroup && !cgroup_place_find(asked->cgroup, &grant->cgroup, status))
        return false;
    if (!(grant->charges_executors = asked->charges_executors))
        return true;
    if (!grant->cgroup.is_v2)
        return invalid(status, "executors can be charged only to a cgroup of version 2");
    if (!node->config->multi_user.enabled || node->sandbox_failure)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "only confined executors can be charged to a cgroup; set multi_user = yes");
    return access(grant->cgroup.folder, W_OK) == 0 ||
           fail(status, CODE_FAILED_PRECONDITION, "cannot put executors beneath %s: %m",
                grant->cgroup.folder);
}

/* A name such as "cuda" stands for several pieces of hardware, and each gets these terms. */
static bool add_devices(struct node *node, const char *name, struct grant_share terms,
                        struct grant *grant, struct status *status)
{
    struct device_name pattern;
    if (!inventory_find(&node->inventory, name, status) ||
        !device_name_parse(name, &pattern, status))
        return false;
    const struct grant_share *earlier = grant->shares + grant->share_count;
    for (size_t i = 0; i < node->inventory.list.n_devices; i++) {
        struct node_device *device = terms.device = &node->inventory.devices[i];
        const struct grant_share *same = grant_share_of(grant, device);
        if (!device_name_matches(&pattern, device->info) || (same && same >= earlier))
            continue;
        if (same)
            return invalid(status, "%s is given twice, also as %s", device->info->id,
                           same->device->info->id);
        if (terms.memory.bytes > device->info->memory_bytes)
            return invalid(status, "%s has %s, which is less than %s", device->info->id,
                           format_size(device->info->memory_bytes).text,
                           format_size(terms.memory.bytes).text);
        if (grant->share_count == MAX_GRANT_SHARES)
            return over_limit(status, "a grant has at most %d devices", MAX_GRANT_SHARES);
        grant->shares[grant->share_count++] = terms;
    }
    return true;
}

static bool read_shares(struct node *node, const Devmux__GrantTerms *asked, struct grant *grant,
                        struct status *status)
{
    Devmux__Wishes limits = DEVMUX__WISHES__INIT;
    limits.device_time = grant->device_time = asked->device_time;
    grant->has_any_device =
        !asked->n_shares || (asked->n_shares == 1 && !*(*asked->shares)->device);
    grant->share_count = grant->has_any_device;
    for (size_t i = 0; i < asked->n_shares; i++) {
        const Devmux__GrantShare *share = asked->shares[i];
        struct grant_share terms = {
            NULL, {share->memory_bytes, share->memory_share}, share->weight};
        limits.weight = share->weight;
        limits.memory_share = share->memory_share;
        if (!requested_limits_check(&limits, status))
            return false;
        if (grant->has_any_device)
            *grant->shares = terms;
        else if (!*share->device)
            return invalid(status, "a device's name is empty");
        else if (!add_devices(node, share->device, terms, grant, status))
            return false;
    }
    return requested_limits_check(&limits, status);
}

static bool read_name(const char *name, struct grant *grant, struct status *status)
{
    snprintf(grant->name, sizeof grant->name, "%s", name);
    return (strlen(name) <= MAX_GRANT_NAME && !name[strspn(name, NAME_LETTERS)]) ||
           invalid(status, "a grant's name is 1 to %d letters, digits, '-', '_' and '.'",
                   MAX_GRANT_NAME);
}

/* ---- Comparing ---- */

static bool has_same_holder(const struct grant *a, const struct grant *b)
{
    return strcmp(a->cgroup.folder, b->cgroup.folder) == 0 &&
           strcmp(a->socket_path, b->socket_path) == 0;
}

static bool has_same_terms(const struct grant *a, const struct grant *b)
{
    bool same = a->charges_executors == b->charges_executors && a->device_time == b->device_time &&
                a->has_any_device == b->has_any_device && a->share_count == b->share_count;
    for (size_t i = 0; same && i < a->share_count; i++) {
        const struct grant_share *ours = &a->shares[i];
        const struct grant_share *theirs = grant_share_of(b, ours->device);
        same = theirs && ours->weight == theirs->weight &&
               ours->memory.bytes == theirs->memory.bytes &&
               ours->memory.share == theirs->memory.share;
    }
    return same;
}

static struct grant *find_holder(const struct node *node, const struct grant *wanted)
{
    struct grant *each = node->grants;
    while (each && !has_same_holder(each, wanted))
        each = each->next;
    return each;
}

/* ---- Describing ---- */

static Devmux__GrantShare *describe_share(const struct grant *grant,
                                          const struct grant_share *share,
                                          const struct node_device *device)
{
    struct grant_domain domain = grant_domain(grant);
    Devmux__GrantShare *entry = NEW(Devmux__GrantShare);
    devmux__grant_share__init(entry);
    entry->device = device->info->id;
    entry->memory_bytes = portion_of(share->memory, device->info->memory_bytes);
    entry->weight = share->weight;
    entry->memory_used_bytes = memory_use_of(
        (struct quota_scope){grant->node, domain.text, .kind = SCOPE_DOMAIN}, device->physical);
    return entry;
}

static Devmux__GrantTerms *describe(const struct grant *grant)
{
    const struct inventory *inventory = &grant->node->inventory;
    Devmux__GrantTerms *entry = NEW(Devmux__GrantTerms);
    devmux__grant_terms__init(entry);
    entry->name = (char *)grant->name;
    entry->cgroup = (char *)grant->cgroup.folder;
    entry->socket = (char *)grant->socket_path;
    entry->charges_executors = grant->charges_executors;
    entry->device_time = grant->device_time;
    for (const struct job *job = grant->node->jobs; job; job = job->next)
        entry->jobs += job->grant == grant && job->attachments;
    for (size_t i = 0; i < inventory->list.n_devices; i++) {
        const struct node_device *device = &inventory->devices[i];
        const struct grant_share *share = grant_share_of(grant, device);
        if (share &&
            (grant->has_any_device ? device->physical == &device->own : share->device == device))
            APPEND(entry->shares, entry->n_shares) = describe_share(grant, share, device);
    }
    return entry;
}

static void clear_list(Devmux__GrantList *list)
{
    for (size_t i = 0; i < list->n_grants; i++) {
        for (size_t j = 0; j < list->grants[i]->n_shares; j++)
            free(list->grants[i]->shares[j]);
        free(list->grants[i]->shares);
        free(list->grants[i]);
    }
    free(list->grants);
}

/* With the one grant, or for NULL with all. */
static bool answer(struct job *job, uint64_t call, const struct grant *only)
{
    CLEANUP(clear_list) Devmux__GrantList list = DEVMUX__GRANT_LIST__INIT;
    for (const struct grant *each = job->node->grants; each; each = each->next)
        if (!only || each == only)
            APPEND(list.grants, list.n_grants) = describe(each);
    Devmux__Reply reply = REPLY(GRANTS, grants, &list);
    job_answer(job, call, &reply, -1, NULL);
    return true;
}

/* ---- The calls ---- */

static bool prepare(struct job *job, struct status *status)
{
    if (!check_admin(job, status))
        return false;
    grants_sweep(job->node);
    return job->peer.is_open || fail(status, CODE_ABORTED, "its grant was removed");
}

/* One without a name is called by its number, which so must not be another's name. */
static void give_serial(struct node *node, struct grant *grant)
{
    bool has_name = *grant->name;
    do {
        grant->serial = ++node->last_id;
        if (!has_name)
            snprintf(grant->name, sizeof grant->name, "%" PRIu64, grant->serial);
    } while (!has_name && grant_named(node, grant->name));
}

static const struct grant *add(struct job *job, const Devmux__GrantTerms *asked,
                               struct status *status)
{
    struct node *node = job->node;
    struct grant wanted = {.socket_fd = asked->brings_socket ? job->offered_socket : -1};
    if (!prepare(job, status) || !read_name(asked->name, &wanted, status) ||
        !read_holder(node, asked, &wanted, status) || !read_shares(node, asked, &wanted, status))
        return NULL;
    const struct grant *other = *wanted.name ? grant_named(node, wanted.name) : NULL;
    bool has_name = other || !*wanted.name;
    other = other ? other : find_holder(node, &wanted);
    if (other && has_name && !asked->brings_socket && has_same_holder(other, &wanted) &&
        has_same_terms(other, &wanted))
        return other;

    size_t count = 0;
    const struct grant *each = NULL;
    DL_COUNT(node->grants, each, count);
    if (other) {
        (void)fail(status, CODE_ALREADY_EXISTS, "the grant %s, for %s, differs; remove it first",
                   other->name, *other->cgroup.path ? other->cgroup.folder : other->socket_path);
    } else if (count == MAX_GRANTS) {
        (void)over_limit(status, "the daemon has %d grants, its limit", MAX_GRANTS);
    } else if (*wanted.socket_path && wanted.socket_fd < 0) {
        (void)fail(status, CODE_FAILED_PRECONDITION, "a new grant needs its listening socket");
    } else {
        give_serial(node, &wanted);
        return grants_add(node, &wanted, status);
    }
    return NULL;
}

bool grant_requests_add(struct job *job, const Devmux__Request *request, struct status *status)
{
    const struct grant *grant = add(job, request->add_grant, status);
    if (grant && grant->socket_fd == job->offered_socket)
        job->offered_socket = -1;
    else if (request->add_grant->brings_socket)
        job_drop_offered_socket(job);
    return grant && answer(job, request->id, grant);
}

bool grant_requests_list(struct job *job, const Devmux__Request *request, struct status *status)
{
    return prepare(job, status) && answer(job, request->id, NULL);
}

bool grant_requests_remove(struct job *job, const Devmux__Request *request, struct status *status)
{
    const Devmux__GrantTerms *asked = request->remove_grant;
    struct grant wanted = {0};
    if (!prepare(job, status) || !read_name(asked->name, &wanted, status))
        return false;
    if (!*asked->name == !*asked->cgroup)
        return invalid(status, "give either a grant's name or its cgroup");
    if (*asked->cgroup && !cgroup_place_find(asked->cgroup, &wanted.cgroup, status))
        return false;
    struct grant *grant =
        *wanted.name ? grant_named(job->node, wanted.name) : find_holder(job->node, &wanted);
    if (!grant)
        return refuse(status, CODE_NOT_FOUND,
                      "there is no grant %s%s; devctl grant list shows them",
                      *wanted.name ? "" : "for ", *wanted.name ? wanted.name : asked->cgroup);
    grants_remove(grant, job, request->id);
    return true;
}
