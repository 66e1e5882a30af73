/* One gRPC call at a time to a Unix socket, each on a connection of its own. The loop's thread. */
#include "client/kubernetes/grpc_client.h"

#include "proto/wire/address.h"

enum {
    TIMEOUT_SECONDS = 30
};

static void hang_up(uv_timer_t *timer)
{
    grpc_connection_close(CONTAINER_OF(timer, struct grpc_client, timer)->connection);
}

static void time_out(uv_timer_t *timer)
{
    struct grpc_client *client = CONTAINER_OF(timer, struct grpc_client, timer);
    (void)fail(&client->failure, CODE_DEADLINE_EXCEEDED, "no answer in %d s", TIMEOUT_SECONDS);
    hang_up(timer);
}

static void on_received(void *owner, struct grpc_call *call)
{
    struct grpc_client *client = owner;
    if (!call->has_outcome)
        (void)fail(&client->failure, CODE_UNKNOWN, "the answer is not gRPC's");
    else if (call->outcome.code != CODE_OK)
        (void)fail(&client->failure, call->outcome.code, "%s: %s", code_name(call->outcome.code),
                   call->outcome.message);
    else if (!client->reply)
        client->reply = grpc_call_unpack(call, client->reply_type, &client->failure);
    uv_timer_start(&client->timer, hang_up, 0, 0);
}

static void on_closed(void *owner, struct grpc_connection *connection)
{
    (void)connection;
    struct grpc_client *client = owner;
    ProtobufCMessage *reply = client->reply;
    uv_timer_stop(&client->timer);
    client->connection = NULL;
    client->reply = NULL;
    if (!reply)
        status_prefix(&client->failure, "%s", client->socket);
    client->done(client, reply, reply ? NULL : &client->failure);
    protobuf_c_message_free_unpacked(reply, NULL);
}

void grpc_client_init(struct grpc_client *client, uv_loop_t *loop)
{
    uv_timer_init(loop, &client->timer);
}

bool grpc_client_call(struct grpc_client *client, const ProtobufCMessage *request,
                      struct status *status)
{
    static const struct grpc_events events = {on_received, on_closed};
    struct sockaddr_un address;
    if (!socket_address(client->socket, &address, status))
        return false;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        return fail(status, CODE_UNAVAILABLE, "%s: %m", client->socket);
    (void)fail(&client->failure, CODE_UNAVAILABLE, "it hung up");
    client->connection =
        grpc_connection_open(client->timer.loop, take_fd(&fd), false, &events, client);
    grpc_call_begin(client->connection, client->path, request);
    uv_update_time(client->timer.loop);
    uv_timer_start(&client->timer, time_out, TIMEOUT_SECONDS * 1000, 0);
    return true;
}
