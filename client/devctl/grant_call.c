/* Sending a grant, with the socket that it is for. */
#include "client/devctl/grant_call.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/wire/address.h"

static bool listen_at(const char *path, int fd, struct status *status)
{
    struct sockaddr_un address;
    if (!socket_address(path, &address, status) || !socket_clear_stale(&address, status))
        return false;
    mode_t mask = umask(0111);
    bool ok =
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0;
    umask(mask);
    return ok || fail(status, CODE_FAILED_PRECONDITION, "cannot listen on %s: %m", path);
}

/* It first asks without the socket, to bind nothing for a grant that exists or is wrong. */
bool grant_call_add(devmux_client *client, Devmux__GrantTerms *grant, struct answer *answer,
                    struct status *status)
{
    Devmux__Request request = REQUEST(ADD_GRANT, add_grant, grant);
    grant->brings_socket = false;
    if (internal_ask_supervisor(client, &request, DEVMUX__REPLY__BODY_GRANTS, answer, status))
        return !*grant->socket || access(grant->socket, F_OK) == 0 ||
               fail(status, CODE_ALREADY_EXISTS,
                    "%s has a grant, but cannot be reached: %m; remove the grant first",
                    grant->socket);
    if (!*grant->socket || status->code != CODE_FAILED_PRECONDITION)
        return false;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!listen_at(grant->socket, fd, status))
        return false;
    grant->brings_socket = true;
    answer_clear(answer);
    /* The file stays on failure, since a daemon that has not answered may yet make the grant. */
    return internal_pass_to_supervisor(client, &request, fd, DEVMUX__REPLY__BODY_GRANTS, answer,
                                       status);
}
