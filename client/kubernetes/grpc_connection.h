/* gRPC's messages on one HTTP/2 connection, for a server or a client. The loop's thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <uv.h>

#include "proto/base/status.h"

struct grpc_connection;

struct grpc_bytes {
    uint8_t *data;
    size_t size;
};

/* It lasts until its stream or its connection closes. */
struct grpc_call {
    struct grpc_connection *connection;
    char path[128];
    bool has_outcome; /* from the server */
    struct status outcome;

    /* The rest is the connection's. */
    int32_t stream;
    struct grpc_bytes received, sending, waiting;
    size_t sent;
    bool is_too_long, has_begun, is_last;
    struct grpc_call *prev, *next;
};

struct grpc_events {
    /* The peer has sent all that it will of this call. It must not close the connection. */
    void (*received)(void *owner, struct grpc_call *call);
    void (*closed)(void *owner, struct grpc_connection *connection);
};

/* It takes the socket, which must not block. */
struct grpc_connection *grpc_connection_open(uv_loop_t *loop, int fd, bool serves,
                                             const struct grpc_events *events, void *owner);
void grpc_connection_close(struct grpc_connection *connection);

/* Its open calls, as a list. */
struct grpc_call *grpc_connection_calls(const struct grpc_connection *connection);

/* A client's call, with its one request. */
void grpc_call_begin(struct grpc_connection *connection, const char *path,
                     const ProtobufCMessage *request);

/* The one message that the peer sent, for protobuf_c_message_free_unpacked. */
ProtobufCMessage *grpc_call_unpack(const struct grpc_call *call,
                                   const ProtobufCMessageDescriptor *type, struct status *status);

/* A server's reply. It replaces one that a slow client has not begun to read. */
void grpc_call_reply(struct grpc_call *call, const ProtobufCMessage *reply, bool is_last);

/* In place of any reply. */
void grpc_call_refuse(struct grpc_call *call, const struct status *status);
