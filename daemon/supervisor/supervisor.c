/* The supervisor's start and stop: its sockets, its signals, and the order of its parts. */
#include "daemon/supervisor/supervisor.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/io/served_command.h"
#include "daemon/supervisor/life/backoff.h"
#include "daemon/supervisor/life/executor_cache.h"
#include "daemon/supervisor/life/handover.h"
#include "daemon/supervisor/life/job.h"
#include "daemon/supervisor/life/reservations.h"
#include "daemon/supervisor/life/trials.h"
#include "daemon/supervisor/serve/connection.h"
#include "daemon/supervisor/serve/custody.h"
#include "daemon/supervisor/serve/drain.h"
#include "daemon/supervisor/serve/grants.h"
#include "daemon/supervisor/serve/probes.h"
#include "daemon/supervisor/serve/queue.h"
#include "daemon/supervisor/serve/reload.h"
#include "daemon/supervisor/sharing/shelves.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/events.h"

enum {
    EXIT_UNFIT_NODE = 3
};

struct supervisor {
    struct node node;
    struct custody custody;
    struct probes *probes; /* until the inventory is built */
    struct reloader reloader;

    uv_poll_t signals;
    int signal_fd;

    struct served_command command;
    uv_signal_t child_watch;
    bool is_unfit;
};

static struct supervisor *supervisor_of(struct node *node)
{
    return CONTAINER_OF(node, struct supervisor, node);
}

/* The loop ends when the last child has been reaped. */
static void stop(struct node *node)
{
    static const struct status cause = {CODE_UNAVAILABLE, REASON_DRAINING,
                                        "the daemon is stopping"};
    struct supervisor *supervisor = supervisor_of(node);
    if (node->stopping)
        return;
    node->stopping = true;
    log_info("stopping");
    custody_give_up(&supervisor->custody);
    uv_close((uv_handle_t *)&supervisor->child_watch, NULL);
    uv_close((uv_handle_t *)&node->arbitration, NULL);
    uv_close((uv_handle_t *)&supervisor->signals, NULL);
    listen_sockets_close(&supervisor->custody.sockets);
    trials_close(node);
    drains_close(node);
    queue_close(node);
    swapping_close(node);
    service_close(&node->service);
    probes_cancel(supervisor->probes, &cause);
    executors_stop_all(node, &cause);
    while (node->jobs)
        job_end(node->jobs, &cause);
    grants_close(node);
}

static void on_signal(uv_poll_t *signals, int error, int events)
{
    (void)error;
    (void)events;
    struct node *node = signals->loop->data;
    struct supervisor *supervisor = supervisor_of(node);
    struct signalfd_siginfo signal;
    if (read(supervisor->signal_fd, &signal, sizeof signal) != sizeof signal)
        return;
    struct status status;
    if (signal.ssi_signo == SIGUSR2 && !node->serves_command && node->is_serving) {
        custody_leave(&supervisor->custody, &status);
        log_error("stopping, since jobs cannot be left to the next daemon: %s", status.message);
    }
    if (supervisor->custody.command_pid || node->serves_command) {
        served_command_signal(&supervisor->command, supervisor->custody.command_pid, &signal);
        if (!supervisor->custody.command_pid)
            stop(node);
    } else if (signal.ssi_signo == SIGHUP) {
        reload_start(node, &supervisor->reloader);
    } else if (!node->after_drain) {
        service_stopping(&node->service, node->config->stop_timeout_ns);
        drain_to_stop(node, node->config->stop_timeout_ns, stop);
    } else {
        stop(node);
    }
}

static void on_some_child_ended(uv_signal_t *watch, int signal)
{
    (void)signal;
    struct supervisor *supervisor = supervisor_of(watch->loop->data);
    struct custody *custody = &supervisor->custody;
    custody_review(custody);
    if (custody->command_pid && served_command_reap(&supervisor->command, custody->command_pid)) {
        custody->command_pid = 0;
        stop(&supervisor->node);
    }
}

static void run_command(struct supervisor *supervisor)
{
    struct custody *custody = &supervisor->custody;
    journal_touch(&custody->item);
    custody->command_pid =
        served_command_start(&supervisor->command, custody->sockets.each[0].file.path);
    if (!custody->command_pid)
        stop(&supervisor->node);
}

static void announce(const struct supervisor *supervisor)
{
    const struct node *node = &supervisor->node;
    const Devmux__DeviceList *list = &node->inventory.list;
    for (size_t i = 0; i < list->n_platforms; i++)
        if (!list->platforms[i]->available)
            log_info("%s is absent: %s", list->platforms[i]->name, list->platforms[i]->reason);
    for (size_t i = 0; i < list->n_devices; i++)
        log_info("%s is %s", list->devices[i]->id, list->devices[i]->name);
    if (node->sandbox_failure)
        log_error("refusing other users, since executors cannot be confined: %s",
                  node->sandbox_failure);
    if (!node->serves_command)
        log_notice("serving %zu device%s on %s", list->n_devices, list->n_devices == 1 ? "" : "s",
                   supervisor->custody.sockets.each[0].file.path);
}

/* It leaves the last daemon's anchor, and so its jobs, as they were. */
static _Noreturn void decline(struct supervisor *supervisor, struct status *cause)
{
    status_prefix(cause, "cannot take over from the last daemon");
    log_error("%s; its jobs go on until they end, or until 'kill %d' ends them", cause->message,
              (int)supervisor->custody.claim.pid);
    service_failed(&supervisor->node.service, cause);
    listen_sockets_refuse(&supervisor->custody.sockets, cause);
    _exit(EXIT_UNFIT_NODE);
}

static void give_up(struct supervisor *supervisor, const struct status *cause)
{
    log_error("%s", cause->message);
    service_failed(&supervisor->node.service, cause);
    listen_sockets_refuse(&supervisor->custody.sockets, cause);
    while (supervisor->node.jobs)
        job_end(supervisor->node.jobs, cause);
    supervisor->is_unfit = true;
    stop(&supervisor->node);
}

static void on_probed(struct node *node)
{
    struct supervisor *supervisor = supervisor_of(node);
    struct custody *custody = &supervisor->custody;
    supervisor->probes = NULL;
    if (node->stopping)
        return;
    struct status status;
    if (!probes_check_fitness(node, &status) || !custody_restore(custody, &status) ||
        (custody->takes_over && !listen_sockets_open(&custody->sockets, node, NULL, &status))) {
        if (custody->takes_over)
            decline(supervisor, &status);
        give_up(supervisor, &status);
        return;
    }
    connections_start_serving(node);
    custody_begin(custody);
    announce(supervisor);
    service_started(&node->service, &node->inventory.list);
    uv_poll_start(&supervisor->signals, UV_READABLE, on_signal);
    if (custody->command_pid)
        on_some_child_ended(&supervisor->child_watch, SIGCHLD);
    else if (node->serves_command)
        run_command(supervisor);
}

static bool open_signals(struct supervisor *supervisor, struct status *status)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGUSR2);
    sigprocmask(SIG_BLOCK, &signals, &supervisor->command.mask);
    supervisor->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return supervisor->signal_fd >= 0 || over_limit(status, "cannot watch signals: %m");
}

static bool prepare(struct supervisor *supervisor, struct config *config,
                    const struct invocation *invocation, struct status *status)
{
    *supervisor =
        (struct supervisor){.node = {.config = config,
                                     .policy = &config->policy,
                                     .serves_command = invocation->command != NULL,
                                     .accept = connection_accept,
                                     .arguments = invocation->arguments,
                                     .config_path = invocation->config,
                                     .origin = origin_of("/proc/self/exe", invocation->config)},
                            .reloader = {invocation->config},
                            .command = {invocation->command}};
    struct node *node = &supervisor->node;
    /* Each job takes three descriptors here. */
    struct rlimit *files = &supervisor->command.files;
    getrlimit(RLIMIT_NOFILE, files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files->rlim_max, files->rlim_max});
    int error = uv_loop_init(&node->loop);
    node->loop.data = node;
    return error ? over_limit(status, "%s", uv_strerror(error))
                 : custody_open(&supervisor->custody, node, status);
}

/* Those of a daemon that has gone are opened only once its jobs have been adopted. */
static bool find_sockets(struct supervisor *supervisor, const char *path, struct status *status)
{
    struct custody *custody = &supervisor->custody;
    struct listen_sockets *sockets = &custody->sockets;
    const char *before_exec = getenv(TAKE_OVER_VARIABLE);
    if (before_exec) {
        bool ok = custody_claim(custody, before_exec, status);
        unsetenv(TAKE_OVER_VARIABLE);
        return ok && (custody->note.is_there ||
                      fail(status, CODE_DATA_LOSS, "the anchor has gone during the upgrade"));
    }
    if (!supervisor->node.serves_command && !listen_sockets_inherit(sockets, status))
        return false;
    path = sockets->count ? sockets->each[0].file.path : path;
    return (!path || custody_claim(custody, path, status)) &&
           (custody->takes_over || listen_sockets_open(sockets, &supervisor->node, path, status));
}

static void open_handles(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    uv_timer_init(&node->loop, &node->arbitration);
    uv_signal_init(&node->loop, &supervisor->child_watch);
    uv_signal_start(&supervisor->child_watch, on_some_child_ended, SIGCHLD);
    uv_poll_init(&node->loop, &supervisor->signals, supervisor->signal_fd);
    /* A stop must end the jobs that are being taken over too, so it waits until they have been. */
    if (!supervisor->custody.takes_over)
        uv_poll_start(&supervisor->signals, UV_READABLE, on_signal);
    trials_open(node);
    drains_open(node);
    queue_open(node);
    swapping_open(node);
    service_open(&node->service, &node->loop, node->serves_command, node->config->start_timeout_ns);
}

static void clear(struct supervisor *supervisor)
{
    struct node *node = &supervisor->node;
    if (supervisor->custody.node)
        custody_close(&supervisor->custody);
    uv_loop_close(&node->loop);
    shelves_clear(node);
    closer_run();
    inventory_clear(&node->inventory);
    reservations_clear(node);
    backoff_clear(node);
    handover_clear(node);
    events_clear(node);
    free(node->sandbox_failure);
}

int supervisor_main(struct config *config, const struct invocation *invocation)
{
    struct supervisor supervisor;
    struct custody *custody = &supervisor.custody;
    struct node *node = &supervisor.node;
    struct status status;
    if (!prepare(&supervisor, config, invocation, &status) || !open_signals(&supervisor, &status) ||
        !find_sockets(&supervisor, invocation->socket, &status)) {
        if (custody->takes_over)
            decline(&supervisor, &status);
        log_error("%s", status.message);
        clear(&supervisor);
        return EXIT_FAILURE;
    }
    open_handles(&supervisor);
    if (!custody->note.is_there)
        supervisor.probes = probes_start(node, on_probed);
    else if (probes_recall(node, custody->note.report, &status))
        on_probed(node);
    else
        decline(&supervisor, &status);
    uv_run(&node->loop, UV_RUN_DEFAULT);
    clear(&supervisor);
    close(supervisor.signal_fd);
    return supervisor.is_unfit ? EXIT_UNFIT_NODE : supervisor.command.exit_status;
}

static _Noreturn void end_trial(const struct status *failure)
{
    if (failure)
        log_error("%s", failure->message);
    _exit(failure ? EXIT_UNFIT_NODE : EXIT_SUCCESS);
}

/* The report comes before the restoring, which changes the devices, and counts only on success. */
static void on_trial_probed(struct node *node)
{
    struct status status;
    bool ok = probes_check_fitness(node, &status) &&
              probes_report(node, TRIAL_REPORT_FD, &status) &&
              custody_restore(&supervisor_of(node)->custody, &status);
    end_trial(ok ? NULL : &status);
}

void supervisor_try(struct config *config, const struct invocation *invocation)
{
    struct supervisor supervisor;
    struct custody *custody = &supervisor.custody;
    struct status status;
    fcntl(TRIAL_STATE_FD, F_SETFD, FD_CLOEXEC);
    fcntl(TRIAL_REPORT_FD, F_SETFD, FD_CLOEXEC);
    if (prepare(&supervisor, config, invocation, &status) &&
        saved_state_read(&custody->saved, TRIAL_STATE_FD, &status)) {
        custody->takes_over = custody->saved.is_trial = true;
        probes_start(&supervisor.node, on_trial_probed);
        uv_run(&supervisor.node.loop, UV_RUN_DEFAULT);
    }
    end_trial(&status);
}
