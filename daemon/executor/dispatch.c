/* Routing requests to their handlers. The executor's loop. */
#include "daemon/executor/dispatch.h"

#include <stdio.h>

#include "daemon/executor/allocation.h"
#include "daemon/executor/commands/builders.h"
#include "daemon/executor/commands/collective.h"
#include "daemon/executor/commands/graph.h"
#include "daemon/executor/commands/peers.h"
#include "daemon/executor/commands/plugin.h"
#include "daemon/executor/core/reply.h"
#include "daemon/executor/objects/call_head.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/host_buffer.h"
#include "daemon/executor/objects/image.h"
#include "daemon/executor/objects/module_cache.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/queue/event.h"
#include "daemon/executor/queue/trace.h"
#include "daemon/executor/resources.h"
#include "daemon/executor/suspension.h"
#include "daemon/handshake.h"
#include "proto/model/requested_limits.h"
#include "proto/wire/sealed_memory.h"

/* A row has one of the two handlers. Commands have a table of their own, in builders.c. */
struct route {
    /* Answers the call, now or later, unless it fails. `fd` is borrowed. */
    bool (*call)(struct call call, const Devmux__Request *request, int fd, struct status *status);
    /* A failure ends the connection. */
    bool (*notice)(struct attachment *attachment, const Devmux__Request *request,
                   struct status *status);
    uint8_t fd_count;
    bool needs_memory; /* the call waits for a suspended job to wake */
};

static bool on_hello(struct call call, const Devmux__Request *request, int fd,
                     struct status *status)
{
    (void)fd;
    Devmux__Hello hello;
    if (!handshake_answer(request->hello, FEATURE_RING, &hello, status))
        return false;
    call.attachment->transport.greeted = true;
    if (request->hello->timeout_ns)
        call.attachment->timeout_ns = request->hello->timeout_ns;
    Devmux__Reply reply = REPLY(HELLO, hello, &hello);
    call_answer(call, &reply, NULL);
    return true;
}

static bool on_ping(struct call call, const Devmux__Request *request, int fd, struct status *status)
{
    (void)request;
    (void)fd;
    (void)status;
    call_answer(call, NULL, NULL);
    return true;
}

static bool on_open_ring(struct call call, const Devmux__Request *request, int fd,
                         struct status *status)
{
    (void)request;
    struct attachment *attachment = call.attachment;
    void *memory = NULL;
    bool has_streams = false;
    for (size_t i = 0; i < MAX_STREAMS; i++)
        has_streams |= attachment->streams[i] != NULL;
    if (attachment->transport.ring.memory || has_streams)
        return refuse(status, CODE_FAILED_PRECONDITION, "the ring opens once, before any command");
    if (!sealed_memory_map(fd, sizeof(struct ring_memory), false, &memory, status))
        return false;
    attachment->transport.ring.memory = memory;
    attachment->transport.ring.memory->traced = attachment->executor->trace != NULL;
    call_answer(call, NULL, NULL);
    return true;
}

static bool on_get_stats(struct call call, const Devmux__Request *request, int fd,
                         struct status *status)
{
    (void)request;
    (void)fd;
    (void)status;
    parking_recall_all(call.attachment->executor);
    Devmux__Usage usage = tenant_usage(call.tenant);
    Devmux__AllocatorStats allocator = allocator_stats(&call.tenant->device->memory->allocator);
    allocator.bytes_limit = least_limit(allocator.bytes_limit, call.attachment->terms.memory_limit);
    Devmux__Stats stats = DEVMUX__STATS__INIT;
    stats.usage = &usage;
    stats.allocator = &allocator;
    Devmux__Reply reply = REPLY(STATS, stats, &stats);
    call_answer(call, &reply, NULL);
    return true;
}

/* A shared executor's standard output would have other jobs' text in it. */
static bool on_set_output(struct call call, const Devmux__Request *request, int fd,
                          struct status *status)
{
    (void)request;
    if (!call.attachment->executor->is_private)
        return refuse(status, CODE_FAILED_PRECONDITION,
                      "only a private executor prints to a job's descriptor");
    if (dup2(fd, STDOUT_FILENO) < 0)
        return fail(status, CODE_INTERNAL, "cannot take the descriptor: %m");
    setvbuf(stdout, NULL, _IONBF, 0);
    call_answer(call, NULL, NULL);
    return true;
}

/* A handle that names nothing is let pass: the job wants it gone, and it is. */
static bool on_release(struct attachment *attachment, const Devmux__Request *request,
                       struct status *status)
{
    (void)status;
    if (!object_drop_handle(attachment, request->release->handle))
        allocation_withdraw(attachment, request->release->handle);
    return true;
}

static bool on_watch(struct attachment *attachment, const Devmux__Request *request,
                     struct status *status)
{
    struct stream *stream = stream_at(attachment, request->stream, status);
    if (stream)
        stream_watch(stream, request->watch->sequence);
    return stream;
}

static bool on_cancel(struct attachment *attachment, const Devmux__Request *request,
                      struct status *status)
{
    struct stream *stream = stream_at(attachment, request->stream, status);
    if (stream)
        stream_cancel(stream, NULL);
    return stream;
}

static bool on_closing(struct attachment *attachment, const Devmux__Request *request,
                       struct status *status)
{
    (void)request;
    (void)status;
    attachment->parting = DEVMUX__DETACHED__PARTING__CLOSED;
    return true;
}

static const struct route routes[] = {
    [DEVMUX__REQUEST__BODY_COLLECTIVE] = {.notice = collective_submit},
    [DEVMUX__REQUEST__BODY_REPLAY] = {.notice = graph_replay},
    [DEVMUX__REQUEST__BODY_CALL_PIECE] = {.notice = call_head_extend},
    [DEVMUX__REQUEST__BODY_RELEASE] = {.notice = on_release},
    [DEVMUX__REQUEST__BODY_WATCH] = {.notice = on_watch},
    [DEVMUX__REQUEST__BODY_CANCEL] = {.notice = on_cancel},
    [DEVMUX__REQUEST__BODY_SYNCED] = {.notice = trace_synced},
    [DEVMUX__REQUEST__BODY_CLOSING] = {.notice = on_closing},
    [DEVMUX__REQUEST__BODY_HELLO] = {.call = on_hello},
    [DEVMUX__REQUEST__BODY_PING] = {.call = on_ping},
    [DEVMUX__REQUEST__BODY_OPEN_RING] = {.call = on_open_ring, .fd_count = 1},
    [DEVMUX__REQUEST__BODY_CREATE_TENSOR] = {.call = allocation_start},
    [DEVMUX__REQUEST__BODY_CREATE_BUFFER] = {.call = host_buffer_create, .fd_count = 1},
    [DEVMUX__REQUEST__BODY_COMPILE] = {.call = module_compile},
    [DEVMUX__REQUEST__BODY_FIND_KERNEL] = {.call = module_find_kernel},
    [DEVMUX__REQUEST__BODY_ELAPSED] = {.call = event_elapsed},
    [DEVMUX__REQUEST__BODY_GET_STATS] = {.call = on_get_stats},
    [DEVMUX__REQUEST__BODY_ENABLE_PEERS] = {.call = peers_enable, .needs_memory = true},
    [DEVMUX__REQUEST__BODY_PREPARE] = {.call = plugin_prepare},
    [DEVMUX__REQUEST__BODY_CREATE_GRAPH] = {.call = graph_create},
    [DEVMUX__REQUEST__BODY_RESOURCE] = {.call = resources_serve, .needs_memory = true},
    [DEVMUX__REQUEST__BODY_READ_BINARY] = {.call = module_send_binary},
    [DEVMUX__REQUEST__BODY_SET_OUTPUT] = {.call = on_set_output, .fd_count = 1},
    [DEVMUX__REQUEST__BODY_CREATE_IMAGE] = {.call = image_create},
    [DEVMUX__REQUEST__BODY_LIST_IMAGE_FORMATS] = {.call = image_list_formats},
};

static const struct route *route_for(const Devmux__Request *request)
{
    size_t body = request->body_case;
    return &routes[body < LENGTH(routes) ? body : 0];
}

static bool run_call(const struct route *route, struct attachment *attachment,
                     const Devmux__Request *request, const struct frame *frame,
                     struct status *status)
{
    struct call call = {attachment, request->id, &attachment->tenants[request->device]};
    attachment->open_calls++;
    int fd = frame->fd_count ? frame->fds[0] : -1;
    if (!route->call)
        (void)fail(status, CODE_UNIMPLEMENTED, "this executor does not know the request");
    else if (route->needs_memory && attachment->residence.state != RESIDENT
                 ? suspension_defer(route->call, call, request, fd, status)
                 : route->call(call, request, fd, status))
        return true;
    call_answer(call, NULL, status);
    return true;
}

bool dispatch_request(struct attachment *attachment, const Devmux__Request *request,
                      const struct frame *frame, struct status *status)
{
    const struct route *route = route_for(request);
    const struct command_type *type = command_type_for(request);
    /* An unknown request may be a later release's: as a call, it can be told so. */
    bool is_call = type ? type->is_plugin_call && request->id : !route->notice;
    struct envelope envelope = {is_call, route->call || type || route->notice ? route->fd_count
                                                                              : frame->fd_count};
    if (!envelope_check(request, frame, envelope, attachment->transport.greeted, status))
        return false;
    if (request->device >= attachment->executor->device_count)
        return invalid(status, "malformed frame: the attachment has no device %u", request->device);
    if (is_call && attachment->open_calls == MAX_CALLS)
        return over_limit(status, "more than %d calls are unanswered", MAX_CALLS);
    if (type) {
        bool ok = stream_submit(attachment, request, type, status);
        attachment->open_calls += ok && is_call;
        return ok;
    }
    if (route->notice)
        return route->notice(attachment, request, status);
    return run_call(route, attachment, request, frame, status);
}
