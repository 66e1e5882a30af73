/* Claiming a socket path. The supervisor, before and after its loop. */
#include "daemon/supervisor/io/socket_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "proto/base/heap.h"
#include "proto/wire/address.h"
#include "proto/wire/bounds.h"

#define TEMPORARY_FOLDER "/devmux-XXXXXX"
#define TEMPORARY_NAME "/socket"

struct lock_path {
    char text[PATH_MAX + sizeof ".lock"];
};

static struct lock_path lock_path_of(const struct socket_file *file)
{
    struct lock_path path;
    snprintf(path.text, sizeof path.text, "%s.lock", file->path);
    return path;
}

static bool refuse_live(const struct socket_file *file, struct status *status)
{
    return fail(status, CODE_ALREADY_EXISTS,
                "a daemon is already running on %s; stop it, or choose another --socket",
                file->path);
}

/* A daemon that stops removes its lock file, so a lock counts only if the file is still there. */
static bool take_lock(struct socket_file *file, struct status *status)
{
    struct lock_path path = lock_path_of(file);
    for (;;) {
        AUTO_CLOSE int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
        struct stat held;
        if (fd < 0)
            return fail(status, CODE_FAILED_PRECONDITION,
                        "cannot serve %s: %m; choose a path with --socket", file->path);
        if (flock(fd, LOCK_EX | LOCK_NB) < 0)
            return errno == EWOULDBLOCK
                       ? refuse_live(file, status)
                       : fail(status, CODE_INTERNAL, "cannot lock %s: %m", path.text);
        if (fstat(fd, &held) < 0 || held.st_nlink) {
            file->lock_fd = take_fd(&fd);
            return true;
        }
    }
}

/* The lock file may have been cleaned away under a live daemon, so the socket is tried too. */
static bool clear_stale(const struct socket_file *file, const struct sockaddr_un *address,
                        struct status *status)
{
    return socket_clear_stale(address, status) ||
           (status->code == CODE_ALREADY_EXISTS && refuse_live(file, status));
}

bool socket_listen(int fd, const struct sockaddr_un *address, struct stat *made)
{
    mode_t mask = umask(0177);
    bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)address, sizeof *address) == 0;
    umask(mask);
    return bound && listen(fd, SOMAXCONN) == 0 && lstat(address->sun_path, made) == 0;
}

static bool bind_and_listen(struct socket_file *file, const struct sockaddr_un *address,
                            struct status *status)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!socket_listen(fd, address, &file->made))
        return fail(status, CODE_FAILED_PRECONDITION, "cannot listen on %s: %m", file->path);
    file->fd = take_fd(&fd);
    return true;
}

static bool make_temporary_path(struct socket_file *file, struct status *status)
{
    const char *base = getenv("TMPDIR");
    size_t room =
        sizeof(((struct sockaddr_un *)NULL)->sun_path) - sizeof TEMPORARY_FOLDER TEMPORARY_NAME;
    if (!base || *base != '/' || strlen(base) > room)
        base = "/tmp";
    snprintf(file->path, sizeof file->path, "%s" TEMPORARY_FOLDER, base);
    if (!mkdtemp(file->path))
        return fail(status, CODE_FAILED_PRECONDITION, "cannot make a folder in %s: %m", base);
    file->folder = copy_text(file->path);
    snprintf(file->path, sizeof file->path, "%s" TEMPORARY_NAME, file->folder);
    return true;
}

void socket_make_system_folder(const char *path)
{
    if (strncmp(path, SYSTEM_SOCKET, strlen(SYSTEM_SOCKET)) != 0 &&
        strncmp(path, SYSTEM_ADMIN_SOCKET, strlen(SYSTEM_ADMIN_SOCKET)) != 0)
        return;
    AUTO_FREE char *copy = copy_text(path);
    const char *folder = dirname(copy);
    if (mkdir(folder, 0755) == 0)
        chmod(folder, 0755);
}

bool socket_file_create(struct socket_file *file, const char *path, struct status *status)
{
    *file = (struct socket_file){.fd = -1, .lock_fd = -1};
    if (path)
        snprintf(file->path, sizeof file->path, "%s", path);
    socket_make_system_folder(file->path);
    struct sockaddr_un address;
    if ((path || make_temporary_path(file, status)) &&
        socket_address(file->path, &address, status) && take_lock(file, status) &&
        clear_stale(file, &address, status) && bind_and_listen(file, &address, status))
        return true;
    socket_file_remove(file);
    return false;
}

bool socket_file_adopt(struct socket_file *file, int fd, struct status *status)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof address;
    if (sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0 || !*address.sun_path ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "descriptor %d, from systemd, is no listening stream socket with a path", fd);
    *file = (struct socket_file){.fd = fd, .lock_fd = -1, .is_adopted = true};
    memcpy(file->path, address.sun_path, sizeof address.sun_path);
    return true;
}

bool socket_is_accepted(int fd, const char *path)
{
    struct sockaddr_un address = {0};
    int listens = true;
    int type = 0;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return !listens && type == SOCK_STREAM &&
           getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
           address.sun_family == AF_UNIX && *address.sun_path &&
           (!path || strncmp(address.sun_path, path, sizeof address.sun_path) == 0);
}

bool file_is_at(const char *path, const struct stat *ours)
{
    struct stat found;
    return lstat(path, &found) == 0 && found.st_dev == ours->st_dev && found.st_ino == ours->st_ino;
}

void socket_file_archive(struct archive *archive, struct socket_file *file)
{
    archive_fd(archive, &file->fd);
    archive_fd(archive, &file->lock_fd);
    KEEP_TEXT(archive, file->path);
    KEEP(archive, file->made.st_dev);
    KEEP(archive, file->made.st_ino);
    archive_heap_text(archive, &file->folder);
    KEEP(archive, file->is_adopted);
    archive_check(archive, file->fd >= 0, "no socket");
}

bool socket_file_renew(struct socket_file *file, struct status *status)
{
    struct sockaddr_un address;
    if (file->is_adopted || file_is_at(file->path, &file->made))
        return true;
    close(take_fd(&file->fd));
    return socket_address(file->path, &address, status) && clear_stale(file, &address, status) &&
           bind_and_listen(file, &address, status);
}

static void remove_if_ours(const char *path, const struct stat *ours)
{
    if (file_is_at(path, ours))
        unlink(path);
}

void socket_file_remove(struct socket_file *file)
{
    struct stat lock;
    if (file->fd >= 0 && !file->is_adopted)
        remove_if_ours(file->path, &file->made);
    if (file->lock_fd >= 0 && fstat(file->lock_fd, &lock) == 0)
        remove_if_ours(lock_path_of(file).text, &lock);
    if (file->folder)
        rmdir(file->folder);
    close_indirect(&file->fd);
    close_indirect(&file->lock_fd);
    free(file->folder);
    *file = (struct socket_file){.fd = -1, .lock_fd = -1};
}
