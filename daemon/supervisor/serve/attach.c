/* Checking an Attach, and making its attachment. The supervisor's loop. */
#include "daemon/supervisor/serve/attach.h"

#include <utlist.h>

#include "backends/plugin.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/life/placement.h"
#include "daemon/supervisor/life/reservations.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/quotas.h"
#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/deadline.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/job_view.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/text.h"
#include "proto/model/requested_limits.h"

enum {
    RECALL_TIMEOUT_MS = 1000,
    ATTACHMENTS_PER_JOB = 2
};

static int compare_devices(const void *left, const void *right)
{
    const struct node_device *a = *(struct node_device *const *)left;
    const struct node_device *b = *(struct node_device *const *)right;
    return (a > b) - (a < b);
}

static bool choose_devices(const struct job *job, const Devmux__Attach *wanted,
                           const struct budgets *budgets, struct executor_key *key,
                           struct status *status)
{
    char *names[MAX_EXECUTOR_DEVICES] = {wanted->name};
    key->device_count = 1 + wanted->n_other_names;
    for (size_t i = 1; i < key->device_count && i < LENGTH(names); i++)
        names[i] = wanted->other_names[i - 1];
    JOB_VIEW(view, job);
    job_view_pin(&view, budgets);
    if (!job_view_choose(&view, names, key->device_count, key->devices, status))
        return false;
    qsort(key->devices, key->device_count, sizeof(struct node_device *), compare_devices);
    return key->devices[0]->platform == key->devices[key->device_count - 1]->platform ||
           invalid(status, "an executor's devices are of one platform");
}

static bool make_key(const struct job *job, const Devmux__Attach *wanted,
                     const struct budgets *budgets, struct executor_key *key, struct status *status)
{
    static const Devmux__PluginConfig defaults = DEVMUX__PLUGIN_CONFIG__INIT;
    const Devmux__PluginConfig *plugins = wanted->plugins ? wanted->plugins : &defaults;
    *key = (struct executor_key){.driver_flags = wanted->driver_flags,
                                 .is_private = wanted->is_private};
    memcpy(key->domain, job->allowance.domain, sizeof key->domain);
    snprintf(key->blas, sizeof key->blas, "%s", plugins->blas);
    snprintf(key->rng, sizeof key->rng, "%s", plugins->rng);
    snprintf(key->group, sizeof key->group, "%s", wanted->group);
    text_clean(key->group, TEXT_ONE_LINE);
    if (strcmp(key->group, wanted->group) != 0)
        return invalid(status, "a group's name is printable UTF-8 of up to %d bytes", MAX_NAME);
    if (wanted->driver_flags & ~(uint32_t)DRIVER_FLAGS_ALL)
        return invalid(status, "0x%x has unknown driver flags", wanted->driver_flags);
    return (!*plugins->loadable ||
            config_find_plugin(job->node->config, plugins->loadable, key->plugin, status)) &&
           choose_devices(job, wanted, budgets, key, status) &&
           plugins_check_config(key->devices[0]->platform->backend, plugins, status);
}

/* Each attachment takes a descriptor here, so a user's are limited along with its jobs. */
static bool check_count(const struct job *job, struct status *status)
{
    size_t own = 0;
    size_t users = 0;
    for (const struct cached_executor *executor = job->node->executors; executor;
         executor = executor->next) {
        for (const struct job_attachment *each = executor->attachments; each; each = each->next) {
            own += each->job == job;
            users += each->principal == job->principal;
        }
    }
    if (own >= MAX_JOB_ATTACHMENTS)
        return over_limit(status, "a connection has at most %d open devices", MAX_JOB_ATTACHMENTS);
    uint64_t most = job->allowance.jobs * ATTACHMENTS_PER_JOB + MAX_EXECUTOR_DEVICES;
    return !job->allowance.jobs || users < most ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_QUOTA,
                   "the user has %zu devices open, the most for its quota of jobs", users);
}

static bool check_wishes(const struct job *job, const struct executor_key *key,
                         const Devmux__Wishes *requested, struct status *status)
{
    for (size_t i = 0; i < key->device_count; i++) {
        struct allowance allowance = admission_allowance_on(job, key->devices[i]);
        if (!allowance_check(&allowance, requested, status))
            return false;
    }
    return true;
}

static void on_domain_answered(void *owner, uint64_t call, uint64_t query_id)
{
    (void)query_id;
    struct job *job = owner;
    struct job_attachment *each = NULL;
    struct job_attachment *next = NULL;
    DL_FOREACH_SAFE2(job->attachments, each, next, next_of_job)
        if (each->call == call)
            job_attachment_decide(each);
}

const struct call_type attach_call = {CALL_ATTACH, RECALL_TIMEOUT_MS, on_domain_answered};

static bool attach(struct job *job, uint64_t call, const Devmux__Attach *wanted,
                   struct status *status)
{
    Devmux__Wishes requested =
        wanted->wishes ? *wanted->wishes : (Devmux__Wishes)DEVMUX__WISHES__INIT;
    struct budgets budgets = {0};
    struct executor_key key;
    if (!admission_recheck(job, status) ||
        !budgets_from_messages(wanted->budgets, wanted->n_budgets, &budgets, status) ||
        !check_count(job, status) || !make_key(job, wanted, &budgets, &key, status) ||
        !check_wishes(job, &key, &requested, status) ||
        !deadline_check_attach(job->node, key.devices, key.device_count, status))
        return false;
    reservations_join(job, &budgets, &key);
    /* Sealed tensors are there to be found, whether an executor is or not. */
    size_t most_executors = wanted->existing && !catalogue_has_any(job->node, &key)
                                ? 0
                                : least_limit(MAX_EXECUTORS, job->allowance.executors);
    struct cached_executor *executor = executor_for(job->node, &key, most_executors, status);
    if (!executor)
        return false;

    struct job_attachment *attachment = job_attachment_new(executor);
    attachment->id = ++job->node->last_id;
    attachment->job = job;
    attachment->call = attachment->handle = call;
    attachment->credentials = job->credentials;
    attachment->exit_watch = exit_watch_hold(job->exit_watch);
    attachment->process = job->process;
    attachment->principal = job->principal;
    attachment->budgets = budgets;
    attachment->requested = requested;
    swap_join(&attachment->residence.swap, clock_now());
    memcpy(attachment->command, job->command, sizeof job->command);
    memcpy(attachment->name, job->name, sizeof job->name);
    job_attachment_enlist(attachment);
    admission_resolve_attachment(attachment);
    attachment->terms = job_terms(job, &attachment->allowance, requested);
    job->was_sent_away = false;
    deadline_tell(job);
    arbitration_join(attachment);
    /* Before a refusal, the domain's executors give up what their jobs have parked. */
    if (!quotas_check_contexts(attachment, status))
        usage_query_ask_domain(usage_query_for_call(job, call, &attach_call), key.domain, false);
    else if (executor->ready)
        job_attachment_connect(attachment);
    executor_review(executor);
    return true;
}

bool attach_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    if (attach(job, request->id, request->attach, status))
        return true;
    /* To ask whether an executor exists, and hear that none does, is not to be refused. */
    if (!request->attach->existing || status->code != CODE_NOT_FOUND)
        events_note_refusal(job, request->attach->name, status);
    return false;
}

bool attach_release(struct job *job, const Devmux__Request *request, struct status *status)
{
    (void)status;
    static const struct status cause = {CODE_CANCELLED, REASON_NONE,
                                        "it gave up waiting for the device to open"};
    struct job_attachment *attachment = NULL;
    DL_SEARCH_SCALAR2(job->attachments, attachment, handle, request->release->handle, next_of_job);
    if (attachment && attachment->call)
        job_answer(job, attachment->call, NULL, -1, &cause);
    if (attachment)
        job_attachment_abandon(attachment, &cause);
    job_answer(job, request->id, NULL, -1, NULL);
    return true;
}
