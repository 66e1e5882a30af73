/* Sending, receiving and waiting on a link. Any thread, under the link's lock. */
#include "client/lib/link/link.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <utlist.h>

#include "client/lib/link/interrupt.h"
#include "client/lib/link/narrow_request.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/wire/sealed_memory.h"

enum {
    /* Nobody waits for a ping's own reply, so all share an id. */
    PING_ID = 1,
    ROOM_YIELDS = 64,
};

/* A peer is pinged when it has been silent for so long. */
static uint64_t ping_interval(const struct link *link)
{
    return MIN(link->timeout_ns / 8, 2 * SECOND);
}

void link_wake(struct link *link)
{
    pthread_cond_broadcast(&link->changed);
    if (link->polling)
        eventfd_write(link->wake_fd, 1);
}

static void forget_orphan(struct link *link, struct open_call *call)
{
    DL_DELETE(link->calls, call);
    free(call);
}

static void fail_calls(struct link *link, const struct status *cause)
{
    struct open_call *call = NULL;
    struct open_call *next = NULL;
    DL_FOREACH_SAFE(link->calls, call, next) {
        if (call->orphan) {
            forget_orphan(link, call);
        } else if (!call->done) {
            *call->status = *cause;
            call->done = true;
        }
    }
    link_wake(link);
}

void link_lose(struct link *link, const struct status *cause)
{
    if (link->lost.code != CODE_OK)
        return;
    link->lost = *cause;
    shutdown(link->channel.fd, SHUT_RDWR);
    fail_calls(link, cause);
}

/* Releases what the reply to an interrupted call has made. */
static void undo_reply(struct link *link, uint64_t makes, const Devmux__Reply *reply)
{
    Devmux__Release release = DEVMUX__RELEASE__INIT;
    release.handle = makes;
    if (reply->body_case == DEVMUX__REPLY__BODY_RESOURCES)
        release.handle = reply->resources->n_resources ? reply->resources->resources[0]->tensor : 0;
    Devmux__Request request = REQUEST(RELEASE, release, &release);
    size_t count = reply->body_case == DEVMUX__REPLY__BODY_CALL_RESULT
                       ? reply->call_result->n_tensor_sizes
                       : release.handle && !reply->status;
    for (; count--; release.handle++)
        link_send(link, &request, -1);
}

static void deliver(struct link *link, Devmux__Reply *reply, struct frame *frame)
{
    struct open_call *call = NULL;
    DL_SEARCH_SCALAR(link->calls, call, id, reply->id);
    if (call && call->orphan) {
        uint64_t orphan = call->orphan;
        forget_orphan(link, call);
        undo_reply(link, orphan, reply);
    } else if (call && !call->done) {
        call->answer = (struct answer){reply, frame->fd_count ? take_fd(&frame->fds[0]) : -1};
        call->done = true;
        return;
    }
    if (reply->body_case == DEVMUX__REPLY__BODY_GOODBYE) {
        struct status cause;
        status_from_message(&cause, reply->status);
        link_lose(link, &cause);
    } else if (!reply->id && reply->body_case == DEVMUX__REPLY__BODY_DEADLINE) {
        link->deadline_ns = reply->deadline->unix_ns;
    } else if (!reply->id && link->events->notice) {
        link->events->notice(link, reply);
    }
    message_free(reply);
}

static void lose_to_hangup(struct link *link)
{
    static const struct status daemon = {CODE_UNAVAILABLE, REASON_NO_DAEMON,
                                         "the daemon has gone; connect again"};
    static const struct status executor = {
        CODE_UNAVAILABLE, REASON_EXECUTOR_LOST,
        "the executor was lost with its daemon, or hung up; close the device and open it again"};
    link_lose(link, link->is_executor ? &executor : &daemon);
}

static bool receive(struct link *link)
{
    bool heard = false;
    while (link->lost.code == CODE_OK) {
        struct status status;
        struct frame frame;
        enum frame_state state = channel_receive(&link->channel, &frame, &status);
        if (state == FRAME_NONE)
            break;
        if (state == FRAME_CLOSED) {
            lose_to_hangup(link);
        } else if (state == FRAME_MALFORMED) {
            link_lose(link, &status);
        } else {
            Devmux__Reply *reply = devmux__reply__unpack(NULL, frame.size, frame.data);
            if (reply)
                deliver(link, reply, &frame);
            else
                link_lose(link, &(struct status){CODE_INTERNAL, REASON_NONE,
                                                 "cannot decode the daemon's reply"});
            frame_close_fds(&frame);
            heard = true;
        }
    }
    return heard;
}

/* A hang-up does not end the link here: `receive` may yet read the peer's reason for it. */
static void check_sent(struct link *link, bool sent, const struct status *status)
{
    if (!sent && status->code != CODE_UNAVAILABLE)
        link_lose(link, status);
    else if (!sent)
        channel_drop_backlog(&link->channel);
    else if (channel_has_backlog(&link->channel))
        link_wake(link);
}

void link_send(struct link *link, const Devmux__Request *request, int fd)
{
    struct status status;
    struct narrow_request space;
    check_sent(link, channel_send(&link->channel, narrow_request(&space, request), fd, &status),
               &status);
}

void link_say_exiting(struct link *link)
{
    link_send(link, &REQUEST(EXITING, exiting, &empty_message, .id = PING_ID), -1);
}

static void ping(struct link *link)
{
    Devmux__Request request = REQUEST(PING, ping, &empty_message, .id = PING_ID);
    if (link->pinged_ns || link->lost.code != CODE_OK)
        return;
    link->pinged_ns = clock_now();
    link_send(link, &request, -1);
}

/* A link to the supervisor stays usable. One to an executor ends, since its state is unknown. */
static void time_out(struct link *link)
{
    struct status cause;
    status_set(&cause, CODE_DEADLINE_EXCEEDED,
               link->is_executor ? REASON_EXECUTOR_LOST : REASON_NO_DAEMON,
               "timed out: the %s has not answered a ping for %s",
               link->is_executor ? "executor" : "daemon", format_duration(link->timeout_ns).text);
    link->pinged_ns = 0;
    /* The request is still queued, and must not be carried out after its call has failed. */
    if (link->channel.shortage)
        status_set(&cause, CODE_RESOURCE_EXHAUSTED, cause.reason,
                   "timed out: the kernel has refused to send a request for %s: %s",
                   format_duration(link->timeout_ns).text, strerror(link->channel.shortage));
    if (link->is_executor || link->channel.shortage)
        link_lose(link, &cause);
    else
        fail_calls(link, &cause);
}

void link_check_in(struct link *link)
{
    struct status status;
    uint64_t sent = link->channel.sent;
    if (channel_has_backlog(&link->channel) && !channel_flush(&link->channel, &status))
        check_sent(link, false, &status);
    bool heard = receive(link);
    uint64_t now = clock_now();
    if (heard || sent != link->channel.sent) {
        link->heard_ns = now;
        link->pinged_ns = heard || !link->pinged_ns ? 0 : now;
        link_wake(link);
    } else if (link->pinged_ns && now - link->pinged_ns >= link->timeout_ns) {
        time_out(link);
    } else if (now - link->heard_ns >= ping_interval(link)) {
        ping(link);
    }
}

void link_wait(struct link *link)
{
    if (link->lost.code != CODE_OK)
        return;
    uint64_t sleep_ns = interrupt_limit_sleep(
        MIN(ping_interval(link), link->channel.shortage ? CHANNEL_RETRY_TIME : 3600 * SECOND));
    if (link->polling) {
        uint64_t end = clock_now() + sleep_ns;
        struct timespec until = {(time_t)(end / SECOND), (long)(end % SECOND)};
        pthread_cond_clockwait(&link->changed, &link->lock, CLOCK_MONOTONIC, &until);
        return;
    }
    struct pollfd watched[] = {
        {link->channel.fd, POLLIN | (channel_needs_room(&link->channel) ? POLLOUT : 0), 0},
        {link->wake_fd, POLLIN, 0},
    };
    link->polling = true;
    pthread_mutex_unlock(&link->lock);
    poll(watched, LENGTH(watched), (int)(sleep_ns / MILLISECOND) + 1);
    pthread_mutex_lock(&link->lock);
    link->polling = false;
    pthread_cond_broadcast(&link->changed);

    eventfd_t wakes = 0;
    if (watched[1].revents)
        eventfd_read(link->wake_fd, &wakes);
    link_check_in(link);
}

void link_pack(const struct link *link, const Devmux__Request *request,
               struct packed_request *packed)
{
    struct narrow_request space;
    packed->request = request;
    packed->size = link->ring.memory
                       ? protobuf_c_message_pack(narrow_request(&space, request), packed->bytes)
                       : 0;
}

bool link_has_room(struct link *link, const struct packed_request *packed)
{
    return link->ring.memory ? ring_has_room(&link->ring, packed->size)
                             : !channel_has_backlog(&link->channel);
}

/*
 * The executor never stops reading, so the ring is full only briefly. It does not announce room,
 * so a thread that has to sleep sends a ping, and is woken by the reply.
 */
void link_wait_for_room(struct link *link)
{
    if (link->ring.memory) {
        const _Atomic uint64_t *read = &link->ring.memory->read;
        uint64_t seen = link->ring.peer_position;
        pthread_mutex_unlock(&link->lock);
        for (int i = 0; i < ROOM_YIELDS && *read == seen; i++)
            sched_yield();
        pthread_mutex_lock(&link->lock);
        if (*read != seen)
            return;
        ping(link);
    }
    link_wait(link);
}

void link_write(struct link *link, const struct packed_request *packed)
{
    static const Devmux__Request doorbell = DEVMUX__REQUEST__INIT;
    if (!link->ring.memory)
        link_send(link, packed->request, -1);
    else if (ring_write(&link->ring, packed->bytes, packed->size))
        link_send(link, &doorbell, -1);
}

void link_post(struct link *link, const Devmux__Request *request)
{
    struct packed_request packed;
    link_pack(link, request, &packed);
    while (link->lost.code == CODE_OK && !link_has_room(link, &packed))
        link_wait_for_room(link);
    if (link->lost.code == CODE_OK)
        link_write(link, &packed);
}

static bool check_reply(const Devmux__Reply *reply, Devmux__Reply__BodyCase expected,
                        struct status *status)
{
    if (reply->status)
        status_from_message(status, reply->status);
    else if (expected && reply->body_case != expected)
        (void)fail(status, CODE_INTERNAL, "the daemon's reply does not fit the request");
    else
        return true;
    return false;
}

/*
 * Whether a caller may stop waiting for the reply to this request. An executor answers the other
 * requests at once. `*makes` gets the wire handle that its late reply could leave without an owner,
 * or 0.
 */
static bool is_interruptible(const struct link *link, const Devmux__Request *request,
                             uint64_t *makes)
{
    *makes = 0;
    if (request->body_case == DEVMUX__REQUEST__BODY_COMPILE)
        *makes = request->compile->handle;
    if (request->body_case == DEVMUX__REQUEST__BODY_CREATE_TENSOR)
        *makes = request->create_tensor->handle;
    if (request->body_case == DEVMUX__REQUEST__BODY_CALL)
        *makes = request->call->first_result;
    if (request->body_case == DEVMUX__REQUEST__BODY_RESOURCE &&
        request->resource->verb == DEVMUX__RESOURCE_REQUEST__VERB__CLAIM)
        *makes = request->resource->resource->tensor;
    return *makes || !link->is_executor || request->body_case == DEVMUX__REQUEST__BODY_HELLO ||
           request->body_case == DEVMUX__REQUEST__BODY_PREPARE;
}

/* Takes the call off the list. False if the wait was interrupted. */
static bool await_reply(struct link *link, const Devmux__Request *request, struct open_call *call)
{
    uint64_t makes = 0;
    bool may_leave = is_interruptible(link, request, &makes);
    bool stays = true;
    while (stays && !call->done) {
        link_wait(link);
        stays = call->done || !may_leave || interrupt_check(&link->lock, call->status);
    }
    DL_DELETE(link->calls, call);
    if (stays)
        return true;
    struct open_call *left = makes && !call->done ? malloc(sizeof *left) : NULL;
    if (left) {
        *left = (struct open_call){.id = call->id, .orphan = makes};
        DL_APPEND(link->calls, left);
    } else if (call->answer.reply) {
        undo_reply(link, makes, call->answer.reply);
    }
    answer_clear(&call->answer);
    return false;
}

bool link_call_open(struct link *link, Devmux__Request *request, struct open_call *call,
                    struct status *status)
{
    size_t count = 0;
    struct open_call *each = NULL;
    DL_COUNT(link->calls, each, count);
    if (count >= MAX_CALLS / 2)
        return over_limit(status, "%zu threads are waiting for the daemon already", count);
    if (!link_check(link, status))
        return false;
    request->id = PING_ID + ++link->last_call;
    *call = (struct open_call){.id = request->id, .answer.fd = -1, .status = status};
    DL_APPEND(link->calls, call);
    return true;
}

void link_call_drop(struct link *link, struct open_call *call)
{
    DL_DELETE(link->calls, call);
}

/* A late reply would keep the attachment's socket open, unread, until the client's next call. */
static void release_attach(struct link *link, uint64_t id)
{
    Devmux__Release release = DEVMUX__RELEASE__INIT;
    release.handle = id;
    if (link->lost.code == CODE_OK)
        link_send(link, &REQUEST(RELEASE, release, &release, .id = PING_ID), -1);
}

bool link_call_await(struct link *link, const Devmux__Request *request, struct open_call *call,
                     Devmux__Reply__BodyCase expected, struct answer *answer)
{
    bool ok = await_reply(link, request, call) && call->answer.reply &&
              check_reply(call->answer.reply, expected, call->status);
    if (!call->answer.reply && request->body_case == DEVMUX__REQUEST__BODY_ATTACH)
        release_attach(link, call->id);
    if (answer)
        *answer = call->answer;
    else
        answer_clear(&call->answer);
    return ok;
}

static bool fits_ring(const Devmux__Request *request)
{
    struct narrow_request space;
    return protobuf_c_message_get_packed_size(narrow_request(&space, request)) <= MAX_RING_FRAME;
}

bool link_call(struct link *link, Devmux__Request *request, int fd,
               Devmux__Reply__BodyCase expected, struct answer *answer, struct status *status)
{
    struct open_call call;
    if (!link_call_open(link, request, &call, status))
        return false;
    if (fd >= 0 || !link->is_executor || !fits_ring(request))
        link_send(link, request, fd);
    else
        link_post(link, request);
    return link_call_await(link, request, &call, expected, answer);
}

void link_round_trip(struct link *link)
{
    struct status lost_shows_later;
    Devmux__Request request = REQUEST(PING, ping, &empty_message, .id = PING_ID);
    link_call(link, &request, -1, DEVMUX__REPLY__BODY__NOT_SET, NULL, &lost_shows_later);
}

static bool open_ring(struct link *link, struct status *status)
{
    AUTO_CLOSE int fd = -1;
    void *memory = NULL;
    if (!sealed_memory_create("devmux-ring", sizeof(struct ring_memory), &fd, status) ||
        !sealed_memory_map(fd, sizeof(struct ring_memory), false, &memory, status))
        return false;
    Devmux__Request request = REQUEST(OPEN_RING, open_ring, &empty_message);
    link->ring.memory = memory;
    return link_call(link, &request, fd, DEVMUX__REPLY__BODY__NOT_SET, NULL, status);
}

bool link_greet(struct link *link, bool ring, uint64_t daemon_timeout_ns, struct status *status)
{
    Devmux__Hello hello = DEVMUX__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    hello.features = ring ? FEATURE_RING : 0;
    hello.timeout_ns = daemon_timeout_ns;
    Devmux__Request request = REQUEST(HELLO, hello, &hello);
    ANSWER(answer);
    return link_call(link, &request, -1, DEVMUX__REPLY__BODY_HELLO, &answer, status) &&
           (!(answer.reply->hello->features & hello.features) || open_ring(link, status));
}
