/* Gathering the node's figures when somebody asks, and only then. The supervisor's loop. */
#include "daemon/supervisor/serve/overview.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/serve/queue.h"
#include "daemon/supervisor/sharing/residences.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "daemon/supervisor/state/totals.h"
#include "daemon/supervisor/state/usage_query.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"

enum {
    REPORT_TIMEOUT_MS = 1000
};

/* The least time between other domains' queries to an executor, which must get on with its work. */
#define OTHER_DOMAINS_INTERVAL (10 * MILLISECOND)

/* A call from another domain may have waited for an earlier query, and sent none of its own. */
static bool is_stale(const struct job_attachment *attachment, uint64_t query_id)
{
    const struct cached_executor *executor = attachment->executor;
    return attachment->id < query_id && executor->answered_id < MIN(query_id, executor->asked_id) &&
           clock_now() - attachment->tenants[0].counted_ns > REPORT_TIMEOUT_MS / 2 * MILLISECOND;
}

static Devmux__Job *describe_job(struct job_attachment *attachment, size_t index, uint64_t query_id)
{
    struct cached_executor *executor = attachment->executor;
    Devmux__Job *entry = NEW(Devmux__Job);
    devmux__job__init(entry);
    entry->pid = (uint32_t)attachment->credentials.pid;
    entry->uid = attachment->credentials.uid;
    entry->command = attachment->command;
    entry->name = attachment->name;
    entry->attachment = attachment->id;
    entry->device = executor->key.devices[index]->info->id;
    entry->group = executor->key.group;
    if (attachment->job && attachment->job->grant)
        entry->grant = attachment->job->grant->name;
    entry->is_private = executor->key.is_private;
    entry->executor_pid = (uint32_t)child_pid(executor->child);
    entry->release = (char *)child_release(executor->child);
    entry->is_outdated = executor->is_outdated;
    entry->ending = attachment->ending;
    entry->suspended = attachment->residence.is_suspended;
    entry->awaits_memory = residence_waits(attachment);
    entry->stale = is_stale(attachment, query_id);
    entry->usage = &attachment->tenants[index].usage;
    entry->priority = attachment->terms.priority;
    entry->weight = attachment->terms.weight;
    return entry;
}

/* Its users are in the order of the device's totals. */
static Devmux__DeviceLoad *describe_device(struct node_device *device)
{
    Devmux__DeviceLoad *load = NEW(Devmux__DeviceLoad);
    devmux__device_load__init(load);
    load->id = device->info->id;
    load->hardware = CONTAINER_OF(device->physical, struct node_device, own)->info->id;
    load->memory_bytes = device->info->memory_bytes;
    load->memory_used_bytes = device->physical->ledger.used_bytes;
    load->memory_reserved_bytes = ledger_reserved(&device->physical->ledger);
    load->memory_reserved_unused_bytes =
        device->physical->ledger.committed_bytes - load->memory_used_bytes;
    load->executors_lost = device->executors_lost;
    load->suspends = device->suspends;
    load->wakes = device->wakes;
    load->swap_time_ns = device->swap_time_ns;
    for (size_t i = 0; i < device->total_count; i++) {
        const struct user_totals *totals = &device->totals[i];
        Devmux__UserLoad *user = NEW(Devmux__UserLoad);
        devmux__user_load__init(user);
        user->uid = totals->uid;
        user->busy = busy_window_share(totals->departed, clock_now(), 0);
        user->device_time_ns = totals->device_time_ns;
        user->launches = totals->launches;
        user->attaches = totals->attaches;
        user->faults = totals->faults;
        APPEND(load->users, load->n_users) = user;
    }
    return load;
}

static void add_attachment(Devmux__JobList *list, const struct job *asker,
                           struct job_attachment *attachment, uint64_t query_id)
{
    const struct executor_key *key = &attachment->executor->key;
    for (size_t i = 0; i < key->device_count; i++) {
        struct node_device *device = key->devices[i];
        const struct job_tenant *tenant = &attachment->tenants[i];
        const struct user_totals *totals = totals_of(device, attachment->credentials.uid);
        Devmux__DeviceLoad *load = list->devices[device - asker->node->inventory.devices];
        Devmux__UserLoad *user = load->users[totals - device->totals];
        user->attachments++;
        user->memory_bytes += MIN(tenant->usage.memory_bytes, load->memory_bytes);
        user->queued_commands += MIN(tenant->usage.queued_commands, UINT32_MAX);
        user->busy = MIN(user->busy + tenant_busy_share(tenant), WHOLE_DEVICE);
        user->stale |= is_stale(attachment, query_id);
        if (list->has_all_jobs || admission_may_manage(asker, attachment->principal))
            APPEND(list->jobs, list->n_jobs) = describe_job(attachment, i, query_id);
    }
}

static void add_reservation(Devmux__JobList *list, const struct job *asker, principal_id owner,
                            Devmux__Reservation entry)
{
    if (list->has_all_jobs || admission_may_manage(asker, owner))
        *(APPEND(list->reservations, list->n_reservations) = NEW(Devmux__Reservation)) = entry;
}

static void add_reservations(Devmux__JobList *list, const struct job *asker)
{
    const struct node *node = asker->node;
    for (const struct reservation *each = node->reservations; each; each = each->next)
        add_reservation(list, asker, each->holder.user, reservation_describe(each));
    size_t count = 0;
    AUTO_FREE struct job **waiting = queue_list(node, &count);
    for (size_t i = 0; i < count; i++) {
        const struct reservation_wish *wish = waiting[i]->wish;
        add_reservation(list, asker, wish->wanted.holder.user, reservation_wish_describe(wish));
        for (size_t j = 0; j < wish->device_count; j++)
            list->devices[wish->devices[j] - node->inventory.devices]->waiting++;
    }
}

static void clear_list(Devmux__JobList *list)
{
    for (size_t i = 0; i < list->n_reservations; i++)
        free(list->reservations[i]);
    free(list->reservations);
    for (size_t i = 0; i < list->n_jobs; i++)
        free(list->jobs[i]);
    free(list->jobs);
    for (size_t i = 0; i < list->n_devices; i++) {
        for (size_t j = 0; j < list->devices[i]->n_users; j++)
            free(list->devices[i]->users[j]);
        free(list->devices[i]->users);
        free(list->devices[i]);
    }
    free(list->devices);
}

static void answer(void *owner, uint64_t call, uint64_t query_id)
{
    struct job *job = owner;
    struct node *node = job->node;
    CLEANUP(clear_list) Devmux__JobList list = DEVMUX__JOB_LIST__INIT;
    list.asker_pid = (uint32_t)job->credentials.pid;
    list.has_all_jobs = job->is_admin || job->allowance.sees_all_jobs;
    list.refusals = node->refusals;
    list.n_refusals = LENGTH(node->refusals);
    list.n_devices = node->inventory.list.n_devices;
    list.devices = NEW_ARRAY(Devmux__DeviceLoad *, list.n_devices);
    for (size_t i = 0; i < list.n_devices; i++)
        list.devices[i] = describe_device(&node->inventory.devices[i]);
    struct cached_executor *executor = NULL;
    DL_FOREACH(node->executors, executor)
        for (struct job_attachment *each = executor->attachments; each; each = each->next)
            if (!each->call)
                add_attachment(&list, job, each, query_id);
    add_reservations(&list, job);
    Devmux__Reply reply = REPLY(JOBS, jobs, &list);
    job_answer(job, call, &reply, -1, NULL);
}

const struct call_type overview_call = {CALL_OVERVIEW, REPORT_TIMEOUT_MS, answer};

bool overview_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    (void)status;
    struct usage_query *query = usage_query_for_call(job, request->id, &overview_call);
    struct cached_executor *executor = NULL;
    DL_FOREACH(job->node->executors, executor) {
        if (!executor->ready || !executor->attachments)
            continue;
        bool is_other_domain =
            !job->is_admin && strcmp(executor->key.domain, job->allowance.domain) != 0;
        if (is_other_domain && executor->answered_id < executor->asked_id) {
            usage_query_await(query, executor, executor->asked_id);
        } else if (!is_other_domain || clock_now() - executor->asked_ns > OTHER_DOMAINS_INTERVAL) {
            executor->asked_id = usage_query_id(query);
            executor->asked_ns = clock_now();
            usage_query_ask(query, executor, false);
        }
    }
    return true;
}
