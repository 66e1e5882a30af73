/* Answering jobs' calls. The supervisor's loop. */
#include "daemon/supervisor/serve/requests.h"

#include "daemon/supervisor/serve/attach.h"
#include "daemon/supervisor/serve/drain.h"
#include "daemon/supervisor/serve/grant_requests.h"
#include "daemon/supervisor/serve/job_control.h"
#include "daemon/supervisor/serve/overview.h"
#include "daemon/supervisor/serve/queue.h"
#include "daemon/supervisor/serve/shutdown.h"
#include "daemon/supervisor/serve/upgrade.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/state/deadline.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/job_view.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/user_limits.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/model/requested_limits.h"

/* Answers the call, now or later, unless it fails. */
typedef bool handler(struct job *job, const Devmux__Request *request, struct status *status);

static bool on_hello(struct job *job, const Devmux__Request *request, struct status *status)
{
    Devmux__Hello hello;
    if (!handshake_answer(request->hello, 0, &hello, status) ||
        !selection_set(&job->selection, request->hello->selection, status))
        return false;
    if (*request->hello->job_name) {
        snprintf(job->name, sizeof job->name, "%s", request->hello->job_name);
        text_clean(job->name, TEXT_ONE_LINE);
    }
    if (job_must_prove(job))
        hello.nodes_to_prove =
            selection_nodes_to_prove(&job->node->inventory, &hello.n_nodes_to_prove);
    job->greeted = true;
    deadline_tell(job);
    Devmux__Reply reply = REPLY(HELLO, hello, &hello);
    job_answer(job, request->id, &reply, -1, NULL);
    free(hello.nodes_to_prove);
    return true;
}

static bool on_ping(struct job *job, const Devmux__Request *request, struct status *status)
{
    (void)status;
    job_answer(job, request->id, NULL, -1, NULL);
    return true;
}

static bool on_exiting(struct job *job, const Devmux__Request *request, struct status *status)
{
    job->exit_watch->said_it_exits = true;
    journal_touch(&job->exit_watch->item);
    return on_ping(job, request, status);
}

static void refresh_load(struct node *node)
{
    for (size_t i = 0; i < node->inventory.list.n_devices; i++) {
        const struct node_device *device = &node->inventory.devices[i];
        device->info->attachments = device->info->executors = 0;
    }
    for (struct cached_executor *executor = node->executors; executor; executor = executor->next) {
        for (size_t i = 0; i < executor->key.device_count; i++) {
            executor->key.devices[i]->info->executors++;
            for (struct job_attachment *each = executor->attachments; each; each = each->next)
                executor->key.devices[i]->info->attachments++;
        }
    }
}

static bool on_list_devices(struct job *job, const Devmux__Request *request, struct status *status)
{
    (void)status;
    refresh_load(job->node);
    JOB_VIEW(view, job);
    Devmux__DeviceList list = *job_view_list(&view);
    AUTO_FREE Devmux__Device *seen = NEW_ARRAY(Devmux__Device, list.n_devices);
    AUTO_FREE Devmux__Device **devices = NEW_ARRAY(Devmux__Device *, list.n_devices);
    for (size_t i = 0; i < list.n_devices; i++)
        *(devices[i] = &seen[i]) = job_view_describe(
            &view, view.real ? view.real[i] : &job->node->inventory.devices[i], 0);
    list.devices = devices;
    Devmux__Reply reply = REPLY(DEVICES, devices, &list);
    job_answer(job, request->id, &reply, -1, NULL);
    return true;
}

static bool on_find_device(struct job *job, const Devmux__Request *request, struct status *status)
{
    refresh_load(job->node);
    JOB_VIEW(view, job);
    const struct node_device *device = job_view_find(&view, request->find_device->name, status);
    if (!device)
        return false;
    Devmux__Device seen = job_view_describe(&view, device, 0);
    Devmux__Reply reply = REPLY(DEVICE, device, &seen);
    job_answer(job, request->id, &reply, -1, NULL);
    return true;
}

static bool on_choose_devices(struct job *job, const Devmux__Request *request,
                              struct status *status)
{
    const Devmux__ChooseDevices *wanted = request->choose_devices;
    struct node_device *devices[MAX_EXECUTOR_DEVICES];
    struct budgets budgets;
    if (!budgets_from_messages(wanted->budgets, wanted->n_budgets, &budgets, status))
        return false;
    JOB_VIEW(view, job);
    job_view_pin(&view, &budgets);
    if (!job_view_choose(&view, wanted->names, wanted->n_names, devices, status))
        return false;
    job_view_answer(job, request->id, devices, wanted->n_names, NULL, -1);
    return true;
}

/* The descriptor was checked and closed when it arrived; see connection.c. */
static bool on_prove(struct job *job, const Devmux__Request *request, struct status *status)
{
    if (job->selection.objection)
        return refuse(status, CODE_PERMISSION_DENIED, "%s", job->selection.objection);
    job_answer(job, request->id, NULL, -1, NULL);
    return true;
}

static handler *const handlers[] = {
    [DEVMUX__REQUEST__BODY_HELLO] = on_hello,
    [DEVMUX__REQUEST__BODY_PING] = on_ping,
    [DEVMUX__REQUEST__BODY_LIST_DEVICES] = on_list_devices,
    [DEVMUX__REQUEST__BODY_FIND_DEVICE] = on_find_device,
    [DEVMUX__REQUEST__BODY_LIST_JOBS] = overview_serve,
    [DEVMUX__REQUEST__BODY_ATTACH] = attach_serve,
    [DEVMUX__REQUEST__BODY_RELEASE] = attach_release,
    [DEVMUX__REQUEST__BODY_CHOOSE_DEVICES] = on_choose_devices,
    [DEVMUX__REQUEST__BODY_SHUTDOWN] = shutdown_executors,
    [DEVMUX__REQUEST__BODY_LISTEN] = listeners_serve,
    [DEVMUX__REQUEST__BODY_KILL] = job_control_kill,
    [DEVMUX__REQUEST__BODY_SUSPEND] = job_control_move,
    [DEVMUX__REQUEST__BODY_WAKE] = job_control_move,
    [DEVMUX__REQUEST__BODY_CHANGE] = job_control_change,
    [DEVMUX__REQUEST__BODY_FOLLOW] = events_serve,
    [DEVMUX__REQUEST__BODY_DRAIN] = drain_serve,
    [DEVMUX__REQUEST__BODY_PROVE] = on_prove,
    [DEVMUX__REQUEST__BODY_RESERVE] = queue_serve,
    [DEVMUX__REQUEST__BODY_UPGRADE] = upgrade_serve,
    [DEVMUX__REQUEST__BODY_ADD_GRANT] = grant_requests_add,
    [DEVMUX__REQUEST__BODY_LIST_GRANTS] = grant_requests_list,
    [DEVMUX__REQUEST__BODY_REMOVE_GRANT] = grant_requests_remove,
    [DEVMUX__REQUEST__BODY_EXITING] = on_exiting,
};

bool requests_dispatch(struct job *job, const Devmux__Request *request, const struct frame *frame,
                       struct status *status)
{
    size_t body = request->body_case;
    handler *handle = body < LENGTH(handlers) ? handlers[body] : NULL;
    bool has_fd =
        handle == on_prove || (handle == grant_requests_add && request->add_grant->brings_socket);
    /* An unknown request may be a later release's: as a call, it can be told so. */
    struct envelope envelope = {true, handle ? has_fd : (uint8_t)frame->fd_count};
    if (!envelope_check(request, frame, envelope, job->greeted, status))
        return false;
    if (job->open_calls == MAX_CALLS)
        return over_limit(status, "more than %d calls are unanswered", MAX_CALLS);
    job->open_calls++;
    if (!handle)
        (void)fail(status, CODE_UNIMPLEMENTED, "this daemon does not know the request");
    else if (user_limits_check_call(job, request, status) && handle(job, request, status))
        return true;
    job_answer(job, request->id, NULL, -1, status);
    return true;
}
