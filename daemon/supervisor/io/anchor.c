/* Starting an anchor, and taking over from one. The supervisor's loop. */
#include "daemon/supervisor/io/anchor.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <uthash.h>

#include "daemon/sandbox/cgroup_home.h"
#include "daemon/supervisor/io/socket_file.h"
#include "daemon/supervisor/store/journal.h"
#include "proto/base/heap.h"
#include "proto/wire/address.h"
#include "proto/wire/bounds.h"

enum {
    /* Growing a table that is shared waits for RCU, which takes milliseconds. */
    PREPARED_FDS = 4096,
    PATIENCE_SECONDS = 60,
};

/* The system's is not in the folder that containers are given. */
static void anchor_path_of(const char *socket, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s.anchor",
             strcmp(socket, SYSTEM_SOCKET) == 0 ? SYSTEM_ADMIN_SOCKET : socket);
}

/* Through a descriptor, since the path may be longer than an address can be. */
static struct sockaddr_un address_at(int fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", fd, name);
    return address;
}

static bool fork_anchor(struct anchor *anchor)
{
    close(fcntl(anchor->fd, F_DUPFD_CLOEXEC, PREPARED_FDS - 1));
    pid_t supervisor = getpid();
    pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);
    if (pid == 0)
        anchor_process_run(anchor, supervisor, journal_fd());
    anchor->pid = MAX(pid, 0);
    if (pid > 0)
        cgroup_home_take(pid);
    return pid > 0;
}

/*
 * It is bound under another name, so that one step puts it in the place of the old. That name is
 * the same each time, so that one left by a crash is cleared away.
 */
bool anchor_start(struct anchor *anchor, struct status *status)
{
    anchor_path_of(anchor->socket, anchor->path);
    socket_make_system_folder(anchor->path);
    AUTO_FREE char *copy = copy_text(anchor->path);
    const char *folder_path = dirname(copy);
    AUTO_CLOSE int folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    unsigned hash = 0;
    HASH_FNV(anchor->path, strlen(anchor->path), hash);
    char name[32];
    snprintf(name, sizeof name, "/.devmux-anchor-%x", hash);
    snprintf(anchor->draft_path, sizeof anchor->draft_path, "%s%s", folder_path, name);
    struct sockaddr_un draft = address_at(folder, name);
    unlink(draft.sun_path);
    anchor->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (socket_listen(anchor->fd, &draft, &anchor->made) && fork_anchor(anchor) &&
        rename(draft.sun_path, anchor->path) == 0)
        return true;
    (void)fail(status, CODE_FAILED_PRECONDITION, "cannot start an anchor at %s: %m", anchor->path);
    unlink(draft.sun_path);
    if (anchor->pid)
        anchor_stop(anchor);
    else
        close_indirect(&anchor->fd);
    return false;
}

static void forget(struct anchor *anchor)
{
    if (file_is_at(anchor->path, &anchor->made))
        unlink(anchor->path);
    close(anchor->fd);
    anchor->pid = 0;
}

/* It closes nothing as it ends, so this does not wait long. */
void anchor_stop(struct anchor *anchor)
{
    if (!anchor->pid)
        return;
    kill(anchor->pid, SIGKILL);
    waitpid(anchor->pid, NULL, 0);
    forget(anchor);
}

bool anchor_has_died(struct anchor *anchor)
{
    bool has_died = anchor->pid && waitpid(anchor->pid, NULL, WNOHANG) != 0;
    if (has_died)
        forget(anchor);
    return has_died;
}

bool anchor_renew(struct anchor *anchor, struct status *status)
{
    if (!anchor_has_died(anchor) && anchor->pid && file_is_at(anchor->path, &anchor->made))
        return true;
    anchor_stop(anchor);
    return anchor_start(anchor, status);
}

/* Returns how many descriptors came, or -1. */
static int receive_batch(int connection, struct anchor_batch *batch, int fds[MOST_FDS_AT_ONCE])
{
    struct rights rights;
    struct msghdr header = {.msg_iov = &(struct iovec){batch, sizeof *batch},
                            .msg_iovlen = 1,
                            .msg_control = &rights,
                            .msg_controllen = sizeof rights};
    /* With a timeout set, any signal's handler interrupts it. */
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(connection, &header, MSG_CMSG_CLOEXEC));
    if (size < 0)
        return -1;
    size_t count = rights_get(&rights, header.msg_controllen, fds);
    errno = size == sizeof *batch ? EMFILE : ECONNRESET;
    return size == sizeof *batch && count == batch->count ? (int)count : -1;
}

bool anchor_claim(struct anchor_claim *claim, const char *socket_path, struct saved_state *state,
                  struct status *status)
{
    *claim = (struct anchor_claim){-1};
    char path[PATH_MAX];
    anchor_path_of(socket_path, path);
    AUTO_CLOSE int file = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_at(file, "");
    struct ucred owner;
    struct stat found;
    /* Before connecting, which waits for as long as the listener likes. */
    if (file < 0 || fstat(file, &found) < 0 || found.st_uid != geteuid() ||
        connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &(socklen_t){sizeof owner}) < 0 ||
        owner.uid != geteuid())
        return true;
    struct timeval patience = {PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    struct anchor_batch batch;
    int fds[MOST_FDS_AT_ONCE];
    if (receive_batch(fd, &batch, fds) != 1)
        return errno == ECONNRESET ||
               fail(status, CODE_UNAVAILABLE, "the anchor at %s does not answer: %m", path);
    AUTO_CLOSE int journal = *fds;
    *claim = (struct anchor_claim){take_fd(&fd), batch.anchor};
    return saved_state_read(state, journal, status);
}

bool anchor_claim_fetch(const struct anchor_claim *claim, struct saved_state *state,
                        struct status *status)
{
    struct anchor_batch batch;
    int fds[MOST_FDS_AT_ONCE];
    int count = (int)send(claim->fd, &(char){ANCHOR_FETCH}, 1, MSG_NOSIGNAL);
    size_t capacity = 0;
    while (count > 0 && (count = receive_batch(claim->fd, &batch, fds)) > 0) {
        for (int i = 0; i < count; i++) {
            while (state->fd_count <= (size_t)batch.numbers[i])
                APPEND_WITHIN(state->fds, state->fd_count, capacity) = -1;
            state->fds[batch.numbers[i]] = fds[i];
        }
    }
    return count == 0 || fail(status, CODE_UNAVAILABLE, "cannot get its descriptors: %m");
}

void anchor_claim_finish(struct anchor_claim *claim)
{
    send(claim->fd, &(char){ANCHOR_END}, 1, MSG_NOSIGNAL);
    close(take_fd(&claim->fd));
}
