/* Socket paths. Any thread. */
#include "proto/wire/address.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/base/heap.h"
#include "proto/wire/bounds.h"

const char *default_socket(void)
{
    const char *path = secure_getenv("DEVMUX_SOCKET");
    return path && *path ? path : SYSTEM_SOCKET;
}

void admin_socket_of(const char *socket, char admin[PATH_MAX])
{
    if (strcmp(socket, SYSTEM_SOCKET) == 0)
        snprintf(admin, PATH_MAX, SYSTEM_ADMIN_SOCKET);
    else
        snprintf(admin, PATH_MAX, "%s" ADMIN_SUFFIX, socket);
}

bool socket_address(const char *path, struct sockaddr_un *address, struct status *status)
{
    size_t length = strlen(path);
    if (!length || length >= sizeof address->sun_path)
        return invalid(status, "socket path '%s' has %zu bytes; it must have 1 to %zu", path,
                       length, sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path, path, length);
    return true;
}

bool socket_clear_stale(const struct sockaddr_un *address, struct status *status)
{
    const char *path = address->sun_path;
    struct stat old;
    if (lstat(path, &old) < 0)
        return true;
    if (!S_ISSOCK(old.st_mode))
        return fail(status, CODE_FAILED_PRECONDITION, "%s exists and is not a socket", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EAGAIN)
        return fail(status, CODE_ALREADY_EXISTS, "another program listens on %s", path);
    return (errno == ECONNREFUSED && unlink(path) == 0) ||
           fail(status, CODE_FAILED_PRECONDITION, "cannot replace %s: %m", path);
}
