/* The keepers. Each has one thread. */
#include "daemon/sandbox/keepers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "daemon/child_channel.h"
#include "daemon/sandbox/knob.h"
#include "daemon/sandbox/log_relay.h"
#include "daemon/sandbox/sweeper.h"
#include "proto/base/units.h"

enum {
    EXIT_FLOODED = 3 /* the sweeper's */
};

/* This keeper's end of a socket to the other. The outer only closes it; the inner sends a wait
 * status. */
static int lifeline = -1;

static void cut_lifeline(int signal)
{
    (void)signal;
    int error = errno;
    shutdown(lifeline, SHUT_WR);
    errno = error;
}

static _Noreturn void end_as(int how)
{
    if (WIFSIGNALED(how)) {
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(how), SIG_DFL);
        raise(WTERMSIG(how));
    }
    _exit(WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_FAILURE);
}

static _Noreturn void keep_outside(pid_t inner, int output)
{
    prctl(PR_SET_NAME, "devmux-keeper");
    close(CHILD_CHANNEL_FD);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = cut_lifeline, .sa_flags = SA_RESTART},
              NULL);
    log_relay(output);
    int inner_how = 0;
    int how = 0;
    waitpid(inner, &inner_how, 0);
    end_as(read(lifeline, &how, sizeof how) == sizeof how ? how : inner_how);
}

static void wake(int signal)
{
    (void)signal;
}

/*
 * Reaps orphans meanwhile. Returns its wait status, or SIGKILL's once the lifeline is cut or the
 * sweeper has ended.
 */
static int await_executor(pid_t executor, pid_t sweeper, bool *flooded)
{
    sigset_t children;
    sigset_t none;
    sigemptyset(&none);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    signal(SIGCHLD, wake);
    do {
        int how = 0;
        for (pid_t ended = 0; (ended = waitpid(-1, &how, WNOHANG | __WALL)) > 0;) {
            if (ended == executor)
                return how;
            if (ended == sweeper) {
                *flooded = how == W_EXITCODE(EXIT_FLOODED, 0);
                return W_EXITCODE(0, SIGKILL);
            }
        }
    } while (ppoll(&(struct pollfd){lifeline, POLLIN, 0}, 1, NULL, &none) < 0 && errno == EINTR);
    return W_EXITCODE(0, SIGKILL);
}

/* Called as init of the namespace, where a pid of -1 means every other process in it. */
static void end_the_rest(void)
{
    if (getpid() != 1)
        abort();
    kill(-1, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        continue;
}

static pid_t start_sweeper(const struct cache *cache, struct cache_watch *watch)
{
    pid_t sweeper = fork();
    if (sweeper)
        return sweeper;
    prctl(PR_SET_NAME, "devmux-sweeper");
    close(CHILD_CHANNEL_FD);
    close(lifeline);
    sweep_until_flooded(cache, watch);
    _exit(EXIT_FLOODED);
}

static _Noreturn void keep_inside(pid_t executor, pid_t sweeper, const struct cgroups *cgroups,
                                  const struct cache *cache)
{
    prctl(PR_SET_NAME, "devmux-init");
    close(CHILD_CHANNEL_FD);
    bool flooded = false;
    int how = await_executor(executor, sweeper, &flooded);
    end_the_rest();
    bool starved = cgroups_ran_out_of_memory(cgroups);
    cgroups_remove(cgroups);
    send(lifeline, &how, sizeof how, MSG_NOSIGNAL);
    const uint64_t *memory = cgroups->of[CGROUP_MEMORY].limit;
    if (starved)
        dprintf(STDERR_FILENO,
                "\na process was killed for want of memory; [daemon] executor_memory is %s, a "
                "domain's executors may have %s together, and the node's %s\n",
                format_size(memory[LEVEL_EXECUTOR]).text, format_size(memory[LEVEL_DOMAIN]).text,
                format_size(memory[LEVEL_NODE]).text);
    if (flooded) {
        sweep_after_flood(cache);
        dprintf(STDERR_FILENO,
                "\nthe executor was killed, since the files in use overfilled its domain's cache; "
                "[daemon] cache_size is %s\n",
                format_size(cache->most_bytes).text);
    }
    _exit(EXIT_SUCCESS);
}

static bool cannot_start(struct status *status)
{
    return over_limit(status, "cannot start a process: %m");
}

/* Its own session keeps it from the supervisor's SIGKILL, so that it lives to clear up. */
static bool start_executor(const struct cgroups *cgroups, const struct cache *cache,
                           struct cache_watch *watch, int output, struct status *status)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (setsid() < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return cannot_start(status);
    if (cgroups_create(cgroups, status)) {
        *watch = cache_watch_create(cache);
        pid_t executor = fork();
        if (!executor)
            return true;
        pid_t sweeper = executor > 0 ? start_sweeper(cache, watch) : -1;
        cache_watch_close(watch);
        if (sweeper > 0)
            keep_inside(executor, sweeper, cgroups, cache);
        (void)cannot_start(status);
        end_the_rest();
    }
    cgroups_remove(cgroups);
    return false;
}

bool keepers_start(const struct cgroups *cgroups, const struct cache *cache,
                   struct cache_watch *watch, struct status *status)
{
    closefrom(CHILD_CHANNEL_FD + 1);
    if (!namespace_enter(CLONE_NEWPID, "pid", status))
        return false;
    int output[2];
    int ends[2];
    if (pipe2(output, O_CLOEXEC) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return cannot_start(status);
    pid_t inner = fork();
    if (inner < 0)
        return cannot_start(status);
    bool is_outer = inner > 0;
    lifeline = ends[is_outer];
    close(ends[!is_outer]);
    close(output[is_outer]);
    if (is_outer)
        keep_outside(inner, output[0]);

    bool started = start_executor(cgroups, cache, watch, output[1], status);
    close(output[1]);
    close(lifeline);
    return started;
}
