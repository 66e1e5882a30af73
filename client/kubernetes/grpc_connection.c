/* gRPC's messages on one HTTP/2 connection, for a server or a client. The loop's thread. */
#include "client/kubernetes/grpc_connection.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <sys/param.h>
#include <utlist.h>

#include "proto/base/heap.h"
#include "proto/base/text.h"

enum {
    PREFIX_SIZE = 5, /* whether the message is compressed, and its length */
    MAX_MESSAGE = 16 << 20,
    MAX_CALLS_AT_ONCE = 128,
};

struct grpc_connection {
    uv_poll_t poll;
    int fd;
    bool serves;
    nghttp2_session *session;
    struct grpc_call *calls;
    const struct grpc_events *events;
    void *owner;
};

static struct grpc_call *call_create(struct grpc_connection *connection)
{
    struct grpc_call *call = NEW(struct grpc_call);
    call->connection = connection;
    DL_APPEND(connection->calls, call);
    return call;
}

static void call_destroy(struct grpc_connection *connection, struct grpc_call *call)
{
    DL_DELETE(connection->calls, call);
    free(call->received.data);
    free(call->sending.data);
    free(call->waiting.data);
    free(call);
}

/* ---- Receiving ---- */

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct grpc_call *call = call_create(context);
    call->stream = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(session, call->stream, call);
}

static void percent_decode(const char *text, char *out, size_t room)
{
    for (const char *end = out + room - 1; *text && out < end; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out++ = (char)strtol((const char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            *out++ = *text;
        }
    }
    *out = '\0';
}

/* nghttp2 ends names and values with a NUL. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context)
{
    (void)name_size, (void)value_size, (void)flags, (void)context;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    const char *text = (const char *)value;
    if (!call)
        return 0;
    if (strcmp((const char *)name, ":path") == 0) {
        snprintf(call->path, sizeof call->path, "%s", text);
    } else if (strcmp((const char *)name, "grpc-status") == 0) {
        long code = strtol(text, NULL, 10);
        call->has_outcome = true;
        call->outcome.code = strcmp(text, "0") == 0                     ? CODE_OK
                             : code > 0 && code <= CODE_UNAUTHENTICATED ? (enum code)code
                                                                        : CODE_UNKNOWN;
    } else if (strcmp((const char *)name, "grpc-message") == 0) {
        percent_decode(text, call->outcome.message, sizeof call->outcome.message);
        text_clean(call->outcome.message, TEXT_ONE_LINE);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *context)
{
    (void)flags, (void)context;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call || !size)
        return 0;
    struct grpc_bytes *received = &call->received;
    call->is_too_long |= received->size + size > PREFIX_SIZE + MAX_MESSAGE;
    if (call->is_too_long)
        return 0;
    received->data = must(realloc(received->data, received->size + size));
    memcpy(received->data + received->size, data, size);
    received->size += size;
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct grpc_connection *connection = context;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (call && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
        frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        connection->events->received(connection->owner, call);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t error, void *context)
{
    (void)error;
    struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (call)
        call_destroy(context, call);
    return 0;
}

ProtobufCMessage *grpc_call_unpack(const struct grpc_call *call,
                                   const ProtobufCMessageDescriptor *type, struct status *status)
{
    const struct grpc_bytes *received = &call->received;
    ProtobufCMessage *message = NULL;
    uint32_t size = 0;
    if (received->size >= PREFIX_SIZE)
        memcpy(&size, received->data + 1, sizeof size);
    size = be32toh(size);
    if (call->is_too_long)
        (void)over_limit(status, "a message has at most %d MiB", MAX_MESSAGE >> 20);
    else if (received->size != PREFIX_SIZE + (size_t)size)
        (void)invalid(status, "the call does not have exactly one message");
    else if (received->data[0])
        (void)fail(status, CODE_UNIMPLEMENTED, "the message is compressed");
    else if (!(message = protobuf_c_message_unpack(type, NULL, size, received->data + PREFIX_SIZE)))
        (void)invalid(status, "the message is malformed");
    return message;
}

/* ---- The socket ---- */

static ssize_t send_bytes(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                          void *context)
{
    (void)session, (void)flags;
    const struct grpc_connection *connection = context;
    ssize_t sent = send(connection->fd, data, size, MSG_NOSIGNAL);
    return sent >= 0         ? sent
           : errno == EAGAIN ? NGHTTP2_ERR_WOULDBLOCK
                             : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static bool receive_bytes(struct grpc_connection *connection)
{
    uint8_t data[64 << 10];
    ssize_t size = recv(connection->fd, data, sizeof data, 0);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    return nghttp2_session_mem_recv(connection->session, data, (size_t)size) >= 0;
}

static void on_ready(uv_poll_t *poll, int error, int events);

/* Sending is left to the loop, because nghttp2 forbids it inside its own callbacks. */
static void watch(struct grpc_connection *connection)
{
    int events = UV_READABLE | (nghttp2_session_want_write(connection->session) ? UV_WRITABLE : 0);
    uv_poll_start(&connection->poll, events, on_ready);
}

static void on_ready(uv_poll_t *poll, int error, int events)
{
    struct grpc_connection *connection = CONTAINER_OF(poll, struct grpc_connection, poll);
    nghttp2_session *session = connection->session;
    if (error || (events & UV_READABLE && !receive_bytes(connection)) ||
        nghttp2_session_send(session) != 0 ||
        !(nghttp2_session_want_read(session) || nghttp2_session_want_write(session)))
        grpc_connection_close(connection);
    else
        watch(connection);
}

static nghttp2_session *session_create(struct grpc_connection *connection)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    nghttp2_session *session = NULL;
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_send_callback(must(callbacks), send_bytes);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    /* Some kubelets give the socket's path as the authority, which HTTP's rules forbid. */
    nghttp2_option_new(&option);
    nghttp2_option_set_no_http_messaging(must(option), 1);
    if (connection->serves)
        nghttp2_session_server_new2(&session, callbacks, connection, option);
    else
        nghttp2_session_client_new2(&session, callbacks, connection, option);
    nghttp2_option_del(option);
    nghttp2_session_callbacks_del(callbacks);

    nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                    connection->serves ? MAX_CALLS_AT_ONCE : 0};
    nghttp2_submit_settings(must(session), NGHTTP2_FLAG_NONE, &limit, 1);
    return session;
}

struct grpc_connection *grpc_connection_open(uv_loop_t *loop, int fd, bool serves,
                                             const struct grpc_events *events, void *owner)
{
    struct grpc_connection *connection = NEW(struct grpc_connection);
    *connection =
        (struct grpc_connection){.fd = fd, .serves = serves, .events = events, .owner = owner};
    connection->session = session_create(connection);
    uv_poll_init(loop, &connection->poll, fd);
    watch(connection);
    return connection;
}

static void on_closed(uv_handle_t *poll)
{
    free(CONTAINER_OF(poll, struct grpc_connection, poll));
}

void grpc_connection_close(struct grpc_connection *connection)
{
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    close(connection->fd);
    nghttp2_session_del(connection->session);
    while (connection->calls)
        call_destroy(connection, connection->calls);
    connection->events->closed(connection->owner, connection);
}

struct grpc_call *grpc_connection_calls(const struct grpc_connection *connection)
{
    return connection->calls;
}

/* ---- Sending ---- */

static nghttp2_nv header(const char *name, const char *value)
{
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static ssize_t give_data(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context)
{
    const struct grpc_connection *connection = context;
    struct grpc_call *call = source->ptr;
    if (call->sent == call->sending.size) {
        if (!call->waiting.data)
            return NGHTTP2_ERR_DEFERRED;
        free(call->sending.data);
        call->sending = call->waiting;
        call->waiting = (struct grpc_bytes){0};
        call->sent = 0;
    }
    size_t size = MIN(room, call->sending.size - call->sent);
    memcpy(out, call->sending.data + call->sent, size);
    call->sent += size;
    if (call->is_last && call->sent == call->sending.size && !call->waiting.data) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (connection->serves) {
            nghttp2_nv success = header("grpc-status", "0");
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            nghttp2_submit_trailer(session, stream, &success, 1);
        }
    }
    return (ssize_t)size;
}

static void queue_message(struct grpc_call *call, const ProtobufCMessage *message, bool is_last)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint32_t length = htobe32((uint32_t)size);
    free(call->waiting.data);
    call->waiting = (struct grpc_bytes){NEW_ARRAY(uint8_t, PREFIX_SIZE + size), PREFIX_SIZE + size};
    memcpy(call->waiting.data + 1, &length, sizeof length);
    protobuf_c_message_pack(message, call->waiting.data + PREFIX_SIZE);
    call->is_last = is_last;
}

void grpc_call_begin(struct grpc_connection *connection, const char *path,
                     const ProtobufCMessage *request)
{
    struct grpc_call *call = call_create(connection);
    nghttp2_nv headers[] = {
        header(":method", "POST"),
        header(":scheme", "http"),
        header(":path", path),
        header(":authority", "localhost"),
        header("content-type", "application/grpc"),
        header("te", "trailers"),
    };
    queue_message(call, request, true);
    call->stream = nghttp2_submit_request(connection->session, NULL, headers, LENGTH(headers),
                                          &(nghttp2_data_provider){{.ptr = call}, give_data}, call);
    watch(connection);
}

void grpc_call_reply(struct grpc_call *call, const ProtobufCMessage *reply, bool is_last)
{
    nghttp2_session *session = call->connection->session;
    nghttp2_nv headers[] = {header(":status", "200"), header("content-type", "application/grpc")};
    queue_message(call, reply, is_last);
    if (call->has_begun)
        nghttp2_session_resume_data(session, call->stream);
    else
        nghttp2_submit_response(session, call->stream, headers, LENGTH(headers),
                                &(nghttp2_data_provider){{.ptr = call}, give_data});
    call->has_begun = true;
    watch(call->connection);
}

void grpc_call_refuse(struct grpc_call *call, const struct status *status)
{
    char code[16];
    char message[3 * sizeof status->message] = "";
    char *end = message;
    snprintf(code, sizeof code, "%d", status->code);
    for (const unsigned char *at = (const unsigned char *)status->message; *at; at++)
        end += *at >= ' ' && *at <= '~' && *at != '%' ? sprintf(end, "%c", *at)
                                                      : sprintf(end, "%%%02X", *at);
    nghttp2_nv headers[] = {header(":status", "200"), header("content-type", "application/grpc"),
                            header("grpc-status", code), header("grpc-message", message)};
    nghttp2_submit_response(call->connection->session, call->stream, headers, LENGTH(headers),
                            NULL);
    watch(call->connection);
}
