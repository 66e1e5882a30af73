/* A gRPC server on a Unix socket. The loop's thread. */
#include "client/kubernetes/grpc_server.h"

#include "client/kubernetes/log.h"
#include "proto/base/heap.h"
#include "proto/wire/address.h"

static bool dispatch(const struct grpc_server *server, struct grpc_call *call,
                     struct status *status)
{
    const struct grpc_method *method = server->methods;
    while (method->path && strcmp(method->path, call->path) != 0)
        method++;
    if (!method->path)
        return fail(status, CODE_UNIMPLEMENTED, "there is no such method");
    ProtobufCMessage *request = grpc_call_unpack(call, method->request_type, status);
    bool ok = request && method->serve(server->context, call, request, status);
    protobuf_c_message_free_unpacked(request, NULL);
    return ok;
}

static void on_received(void *owner, struct grpc_call *call)
{
    struct status status;
    if (dispatch(owner, call, &status))
        return;
    log_line("refused %s: %s", call->path, status.message);
    grpc_call_refuse(call, &status);
}

static struct grpc_connection **slot_of(struct grpc_server *server,
                                        const struct grpc_connection *connection)
{
    for (size_t i = 0; i < GRPC_MAX_CONNECTIONS; i++)
        if (server->connections[i] == connection)
            return &server->connections[i];
    return NULL;
}

static void on_closed(void *owner, struct grpc_connection *connection)
{
    *slot_of(owner, connection) = NULL;
}

static int fd_of(const uv_poll_t *poll)
{
    int fd = -1;
    uv_fileno((const uv_handle_t *)poll, &fd);
    return fd;
}

static void on_connection(uv_poll_t *listener, int error, int ready)
{
    (void)error, (void)ready;
    static const struct grpc_events events = {on_received, on_closed};
    struct grpc_server *server = listener->data;
    struct grpc_connection **slot = slot_of(server, NULL);
    AUTO_CLOSE int fd = accept4(fd_of(listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && slot)
        *slot = grpc_connection_open(server->loop, take_fd(&fd), true, &events, server);
    else if (fd >= 0)
        log_line("refused a connection: %s takes %d", server->socket, GRPC_MAX_CONNECTIONS);
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void stop(struct grpc_server *server)
{
    for (size_t i = 0; i < GRPC_MAX_CONNECTIONS; i++)
        if (server->connections[i])
            grpc_connection_close(server->connections[i]);
    if (server->listener) {
        AUTO_CLOSE int fd = fd_of(server->listener);
        uv_close((uv_handle_t *)server->listener, free_handle);
        server->listener = NULL;
    }
}

bool grpc_server_listen(struct grpc_server *server, struct status *status)
{
    struct sockaddr_un address;
    stop(server);
    if (!socket_address(server->socket, &address, status))
        return false;
    unlink(server->socket);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(server->socket, 0600) != 0 || stat(server->socket, &server->file) != 0 ||
        listen(fd, GRPC_MAX_CONNECTIONS) != 0)
        return fail(status, CODE_UNAVAILABLE, "cannot listen on %s: %m", server->socket);
    server->listener = NEW(uv_poll_t);
    uv_poll_init(server->loop, server->listener, take_fd(&fd));
    server->listener->data = server;
    uv_poll_start(server->listener, UV_READABLE, on_connection);
    return true;
}

bool grpc_server_is_reachable(const struct grpc_server *server)
{
    struct stat file;
    return server->listener && stat(server->socket, &file) == 0 &&
           file.st_dev == server->file.st_dev && file.st_ino == server->file.st_ino;
}

static struct grpc_call *next_watcher(struct grpc_call *call)
{
    while (call && (!call->has_begun || call->is_last))
        call = call->next;
    return call;
}

static struct grpc_call *first_watcher(const struct grpc_connection *connection)
{
    return connection ? next_watcher(grpc_connection_calls(connection)) : NULL;
}

bool grpc_server_has_watcher(const struct grpc_server *server)
{
    for (size_t i = 0; i < GRPC_MAX_CONNECTIONS; i++)
        if (first_watcher(server->connections[i]))
            return true;
    return false;
}

void grpc_server_tell_watchers(struct grpc_server *server, const ProtobufCMessage *message)
{
    for (size_t i = 0; i < GRPC_MAX_CONNECTIONS; i++)
        for (struct grpc_call *call = first_watcher(server->connections[i]); call;
             call = next_watcher(call->next))
            grpc_call_reply(call, message, false);
}
