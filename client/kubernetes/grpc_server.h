/* A gRPC server on a Unix socket. The loop's thread. */
#pragma once

#include <sys/stat.h>

#include "client/kubernetes/grpc_connection.h"

enum {
    GRPC_MAX_CONNECTIONS = 16
};

struct grpc_method {
    const char *path;
    const ProtobufCMessageDescriptor *request_type;
    /* It replies if it succeeds. Unless that reply is the last, the caller is a watcher. */
    bool (*serve)(void *context, struct grpc_call *call, const void *request,
                  struct status *status);
};

struct grpc_server {
    uv_loop_t *loop;
    const char *socket;
    const struct grpc_method *methods; /* the last has no path */
    void *context;

    uv_poll_t *listener;
    struct stat file;
    struct grpc_connection *connections[GRPC_MAX_CONNECTIONS];
};

/* Makes the socket anew, and ends the connections to the old one. */
bool grpc_server_listen(struct grpc_server *server, struct status *status);

/* Whether the socket's file is still there. */
bool grpc_server_is_reachable(const struct grpc_server *server);

bool grpc_server_has_watcher(const struct grpc_server *server);
void grpc_server_tell_watchers(struct grpc_server *server, const ProtobufCMessage *message);
