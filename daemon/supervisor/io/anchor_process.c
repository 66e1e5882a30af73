/* Waiting for the next supervisor, for as long as a job could use one. The anchor's one thread. */
#include "daemon/supervisor/io/anchor_process.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/un.h>

#include "daemon/supervisor/io/socket_file.h"
#include "proto/base/clock.h"

#define LINGER_TIME (60 * SECOND)
#define LOOK_INTERVAL (100 * MILLISECOND)

/* Stops at the first descriptor for which `visit` is true, and returns whether there was one. */
static bool find_fd(bool (*visit)(int fd, void *context), void *context)
{
    AUTO_CLOSE int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    alignas(struct dirent64) char entries[4096];
    for (ssize_t size = 0; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *entry = (const void *)at;
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (fd > STDERR_FILENO && fd != folder && visit(fd, context))
                return true;
            at += entry->d_reclen;
        }
    }
    return false;
}

static bool is_live_job(int fd, void *context)
{
    (void)context;
    return socket_is_accepted(fd, NULL) && poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) == 0;
}

struct delivery {
    int connection;
    struct anchor_batch batch;
};

static bool send_batch(struct delivery *delivery)
{
    struct anchor_batch *batch = &delivery->batch;
    struct rights rights;
    struct msghdr header = {.msg_iov = &(struct iovec){batch, sizeof *batch}, .msg_iovlen = 1};
    rights_put(&header, &rights, batch->numbers, batch->count);
    bool ok = sendmsg(delivery->connection, &header, MSG_NOSIGNAL) > 0;
    batch->count = 0;
    return ok;
}

static bool fails_to_deliver(int fd, void *context)
{
    struct delivery *delivery = context;
    if (fd != delivery->connection)
        delivery->batch.numbers[delivery->batch.count++] = fd;
    return delivery->batch.count == MOST_FDS_AT_ONCE && !send_batch(delivery);
}

/* A supervisor that has exec'd keeps its pid, and has a table of its own. True once one took over.
 */
static bool serve(const struct anchor *anchor, pid_t supervisor, int journal_fd)
{
    AUTO_CLOSE int connection = accept4(anchor->fd, NULL, NULL, SOCK_CLOEXEC);
    struct ucred asker;
    if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &asker, &(socklen_t){sizeof asker}) < 0 ||
        asker.uid != geteuid() || (getppid() == supervisor && asker.pid != supervisor))
        return false;
    struct delivery delivery = {connection, {getpid(), 1, {journal_fd}}};
    char request = 0;
    if (!send_batch(&delivery) || recv(connection, &request, 1, 0) != 1 ||
        find_fd(fails_to_deliver, &delivery) || (delivery.batch.count && !send_batch(&delivery)) ||
        !send_batch(&delivery))
        return false;
    return recv(connection, &request, 1, 0) == 1 || !file_is_at(anchor->path, &anchor->made);
}

static void on_supervisor_death(int signal)
{
    (void)signal;
}

static const struct anchor *self;

/* Also on SIGTERM, which is how systemd ends an anchor that has no supervisor. */
static _Noreturn void end(int signal)
{
    (void)signal;
    if (file_is_at(self->path, &self->made))
        unlink(self->path);
    _exit(EXIT_SUCCESS);
}

void anchor_process_run(const struct anchor *anchor, pid_t supervisor, int journal_fd)
{
    sigset_t all;
    sigset_t while_waiting;
    sigfillset(&all);
    sigdelset(&all, SIGTERM);
    while_waiting = all;
    sigdelset(&while_waiting, SIGUSR1);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_supervisor_death}, NULL);
    self = anchor;
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = end}, NULL);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGUSR1);
    prctl(PR_SET_NAME, "devmux-anchor");
    setsid();

    uint64_t needed_ns = 0; /* when it last had a supervisor or a job; 0 while it has the first */
    for (;;) {
        if (!needed_ns && getppid() != supervisor) {
            /* No supervisor could find it, and it would keep the earlier anchor's claim open. */
            if (file_is_at(anchor->draft_path, &anchor->made) && unlink(anchor->draft_path) == 0)
                break;
            needed_ns = clock_now();
            for (int fd = 0; fd <= STDERR_FILENO; fd++)
                close(fd);
        }
        bool can_be_found = file_is_at(anchor->path, &anchor->made);
        if (needed_ns && find_fd(is_live_job, NULL))
            needed_ns = clock_now();
        else if (needed_ns &&
                 !(anchor->lingers && can_be_found && clock_now() < needed_ns + LINGER_TIME))
            break;
        if (ppoll(&(struct pollfd){anchor->fd, POLLIN, 0}, 1,
                  needed_ns ? &(struct timespec){0, LOOK_INTERVAL} : NULL, &while_waiting) > 0 &&
            serve(anchor, supervisor, journal_fd))
            break;
    }
    end(0);
}
