/* One gRPC call at a time to a Unix socket, each on a connection of its own. The loop's thread. */
#pragma once

#include "client/kubernetes/grpc_connection.h"

struct grpc_client {
    const char *socket, *path;
    const ProtobufCMessageDescriptor *reply_type;
    /* Runs once for each call that began. Exactly one of `reply` and `failure` is set. */
    void (*done)(struct grpc_client *client, const void *reply, const struct status *failure);

    struct grpc_connection *connection; /* during a call */
    uv_timer_t timer;
    ProtobufCMessage *reply;
    struct status failure;
};

/* After the first four members are set. */
void grpc_client_init(struct grpc_client *client, uv_loop_t *loop);

/* No call may be under way. */
bool grpc_client_call(struct grpc_client *client, const ProtobufCMessage *request,
                      struct status *status);
