/* Polling channels. libuv's own pipes cannot tie a descriptor to a frame. The supervisor's loop. */
#include "daemon/supervisor/io/peer.h"

#include <errno.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/io/closer.h"
#include "proto/base/heap.h"

enum {
    FRAMES_PER_TURN = 32,
    FRAMES_LEFT_BEHIND = 1 << 16, /* more than a socket holds */
    MAX_BACKLOG = 16 << 20,
    SMALL_BACKLOG = 16 << 10,
    MAX_STRIKES = 3,
};

static struct peer *unsettled;

static void on_ready(uv_poll_t *poll, int error, int events);

static bool is_held_back(const struct peer *peer)
{
    return peer->is_paused || (peer->type->throttled && channel_has_backlog(&peer->channel));
}

static void on_retry(uv_timer_t *retry)
{
    on_ready(&CONTAINER_OF(retry, struct peer, retry)->poll, 0, 0);
}

/* Poll does not report frames that are buffered here, so they are served when there is room. */
static void watch(struct peer *peer)
{
    if (!peer->is_open)
        return;
    const struct channel *channel = &peer->channel;
    bool needs_room =
        channel_needs_room(channel) || (channel_has_frame(channel) && !is_held_back(peer));
    int events = (is_held_back(peer) ? 0 : UV_READABLE) | (needs_room ? UV_WRITABLE : 0);
    if (events != peer->events)
        uv_poll_start(&peer->poll, peer->events = events, on_ready);
    if (channel->shortage && !uv_is_active((uv_handle_t *)&peer->retry))
        uv_timer_start(&peer->retry, on_retry, CHANNEL_RETRY_TIME / MILLISECOND, 0);
}

/* ---- Sending ---- */

static void unsettle(struct peer *peer)
{
    if (!peer->prev)
        DL_APPEND(unsettled, peer);
}

static void touch(struct peer *peer)
{
    journal_touch(&peer->item);
    journal_touch(peer->owner);
}

static void cut_off(struct peer *peer)
{
    shutdown(peer->channel.fd, SHUT_RDWR);
    channel_drop_backlog(&peer->channel);
    journal_touch(&peer->item);
}

void peer_send(struct peer *peer, const void *message, int fd)
{
    struct status ignored;
    if (!peer->is_open)
        return;
    size_t before = channel_backlog(&peer->channel);
    if (channel_queue(&peer->channel, message, fd, &ignored))
        peer->new_output += channel_backlog(&peer->channel) - before;
    else
        cut_off(peer);
    touch(peer);
    unsettle(peer);
}

void peer_end_output(struct peer *peer)
{
    if (!peer->is_open)
        return;
    peer->ends_output = true;
    touch(peer);
    unsettle(peer);
}

static ssize_t send_some(struct channel *channel, const struct msghdr *header)
{
    return journal_send(&CONTAINER_OF(channel, struct peer, channel)->item, channel->fd, header);
}

static void flush(struct peer *peer)
{
    struct status ignored;
    if (!channel_flush(&peer->channel, &ignored) || !peer->is_open ||
        (channel_backlog(&peer->channel) > SMALL_BACKLOG && peer->type->may_lag &&
         !peer->type->may_lag(peer)))
        cut_off(peer);
    else if (peer->ends_output)
        shutdown(peer->channel.fd, SHUT_WR);
    watch(peer);
}

void peers_settle(void)
{
    journal_commit();
    while (unsettled) {
        struct peer *peer = unsettled;
        DL_DELETE(unsettled, peer);
        peer->prev = NULL;
        flush(peer);
    }
    journal_commit();
    closer_run();
}

/* ---- Receiving ---- */

/* Descriptors are closed as they come, once `inspect` has copied the few that are needed. */
static bool take_in(struct peer *peer, const struct transfer *transfer, struct status *status)
{
    for (size_t i = 0; i < transfer->fd_count; i++) {
        if (peer->type->inspect)
            peer->type->inspect(peer, transfer->fds[i]);
        closer_take(transfer->fds[i], peer->sender);
        touch(peer);
    }
    peer->new_input += transfer->size;
    return channel_feed(&peer->channel, transfer->bytes, transfer->size, transfer->fd_count,
                        transfer->lost_fds, status);
}

static enum frame_state read_more(struct peer *peer, struct status *status)
{
    struct transfer transfer;
    ssize_t size = journal_receive(&peer->item, peer->channel.fd, &transfer);
    if (size < 0 && (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM))
        return FRAME_NONE;
    if (size <= 0)
        return FRAME_CLOSED;
    return take_in(peer, &transfer, status) ? FRAME_READY : FRAME_MALFORMED;
}

/* A message that killed one supervisor would be handled by the next, and by each after that. */
static enum frame_state handle_frame(struct peer *peer, struct status *status)
{
    if (peer->strikes >= MAX_STRIKES) {
        (void)fail(status, CODE_ABORTED, "%d daemons in a row died while they served it",
                   MAX_STRIKES);
        return FRAME_MALFORMED;
    }
    struct frame frame;
    if (channel_receive(&peer->channel, &frame, status) != FRAME_READY)
        return FRAME_MALFORMED;
    struct arena arena;
    arena.blocks = NULL;
    touch(peer);
    journal_suspect(&peer->item);
    const void *message = frame_decode(&frame, peer->type->incoming, &arena, status);
    bool ok = message && peer->type->receive(peer, message, &frame, status);
    journal_suspect(NULL);
    peer->strikes = 0;
    arena_clear(&arena);
    return ok ? FRAME_READY : FRAME_MALFORMED;
}

static void receive(struct peer *peer, int budget)
{
    while (peer->is_open && budget > 0) {
        peers_settle();
        if (is_held_back(peer))
            return;
        struct status status;
        enum frame_state state = FRAME_MALFORMED;
        bool has_frame = channel_has_frame(&peer->channel);
        budget -= has_frame;
        if (has_frame)
            state = handle_frame(peer, &status);
        else if (closer_check(peer->sender, &status))
            state = read_more(peer, &status);
        if (state == FRAME_NONE) {
            channel_rest(&peer->channel);
            return;
        }
        if (state != FRAME_READY)
            peer->type->broken(peer, state == FRAME_CLOSED ? NULL : &status);
    }
}

static void on_ready(uv_poll_t *poll, int error, int events)
{
    (void)events;
    struct peer *peer = (struct peer *)poll;
    if (channel_has_backlog(&peer->channel))
        unsettle(peer);
    receive(peer, error ? FRAMES_LEFT_BEHIND : FRAMES_PER_TURN);
    if (error && peer->is_open)
        peer->type->broken(peer, NULL);
    watch(peer);
}

void peer_drain(struct peer *peer)
{
    receive(peer, FRAMES_LEFT_BEHIND);
}

void peer_pause(struct peer *peer, bool is_paused)
{
    peer->is_paused = is_paused;
    watch(peer);
}

/* ---- Opening and closing ---- */

static void init_channel(struct peer *peer, const struct peer_type *type, int fd)
{
    peer->type = type;
    channel_init(&peer->channel, fd, type->max_frame, MAX_BACKLOG);
    peer->channel.send = send_some;
    peer->channel.dispose = closer_take_own;
}

static bool start(struct peer *peer, uv_loop_t *loop)
{
    static uint64_t last_child = UINT32_MAX;
    struct ucred other = {0};
    getsockopt(peer->channel.fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    /* A child's descriptors count against that child alone. */
    peer->sender = peer->type->is_child ? ++last_child : other.uid;
    if (uv_poll_init(loop, &peer->poll, peer->channel.fd) < 0)
        return false;
    uv_timer_init(loop, &peer->retry);
    peer->poll.data = peer->retry.data = peer;
    peer->open_handles = 2;
    peer->is_open = true;
    watch(peer);
    return true;
}

void peer_open(struct peer *peer, const struct peer_type *type, uv_loop_t *loop, int fd)
{
    init_channel(peer, type, fd);
    must(start(peer, loop) ? peer : NULL);
}

static void on_closed(uv_handle_t *handle)
{
    struct peer *peer = handle->data;
    if (--peer->open_handles)
        return;
    peers_settle();
    closer_take_socket(take_fd(&peer->channel.fd), peer->sender);
    channel_close(&peer->channel);
    peer->type->closed(peer);
}

void peer_close(struct peer *peer)
{
    if (!peer->is_open)
        return;
    peer->is_open = false;
    touch(peer);
    journal_remove(&peer->item);
    peer->owner = NULL;
    unsettle(peer);
    uv_close((uv_handle_t *)&peer->poll, on_closed);
    uv_close((uv_handle_t *)&peer->retry, on_closed);
}

/* ---- In the journal ---- */

/* How much of what the entry before had is still queued, and what has been added. */
static void archive_queue(struct archive *archive, struct byte_queue *queue, size_t *added)
{
    size_t size = byte_queue_size(queue);
    size_t kept = archive_number(archive, archive->is_whole ? 0 : size - MIN(size, *added), size);
    ProtobufCBinaryData tail =
        archive_bytes(archive, size ? queue->data + queue->start + kept : NULL, size - kept);
    *added = 0;
    archive->record.is_sequel |= kept > 0;
    if (!archive_reads(archive))
        return;
    queue->start = queue->end - kept;
    must(byte_queue_append(queue, tail.data, tail.len) ? queue : NULL);
}

static void archive_passed(struct archive *archive, struct channel *channel)
{
    struct passed_fd **next = &channel->passed;
    uint64_t least = 0;
    channel->passed_count = archive_count(archive, channel->passed_count);
    for (size_t i = 0; i < channel->passed_count; i++, next = &(*next)->next) {
        if (archive_reads(archive))
            *next = NEW(struct passed_fd);
        uint64_t offset = archive_number(archive, (*next)->position - channel->sent, UINT64_MAX);
        (*next)->position = channel->sent + offset;
        archive_fd(archive, &(*next)->fd);
        archive_check(archive, offset >= least && offset < channel_backlog(channel),
                      "a descriptor without a frame");
        least = offset + 1;
    }
}

static void archive_fields(struct archive *archive, struct journal_item *item)
{
    struct peer *peer = CONTAINER_OF(item, struct peer, item);
    struct channel *channel = &peer->channel;
    do {
        archive_queue(archive, &channel->input, &peer->new_input);
        archive_queue(archive, &channel->output, &peer->new_output);
    } while (archive_next_sequel(archive));
    archive_fd(archive, &channel->fd);
    KEEP_AT_MOST(archive, channel->fd_count, LENGTH(channel->fds));
    archive_passed(archive, channel);
    KEEP(archive, peer->ends_output);
    KEEP(archive, peer->strikes);
}

void peer_keep(struct peer *peer, const struct journal_item *owner)
{
    static const struct record_kind kind = {RECORD(PEER), archive_fields};
    peer->owner = owner;
    peer->new_input = byte_queue_size(&peer->channel.input);
    peer->new_output = channel_backlog(&peer->channel);
    journal_add(&peer->item, &kind);
}

/* A failure to take it in shows again, as a malformed frame. */
static void finish_call(struct archive *archive, struct peer *peer)
{
    struct transfer transfer;
    struct status ignored;
    transfer_from_call(&transfer, archive->state->latest);
    if (archive->state->latest->is_send) {
        if (archive_check(archive, transfer.size <= channel_backlog(&peer->channel),
                          "sent more than it had"))
            channel_note_sent(&peer->channel, transfer.size);
        return;
    }
    for (size_t i = 0; i < transfer.fd_count; i++)
        transfer.fds[i] = saved_state_take_fd(archive->state, (uint64_t)transfer.fds[i]);
    take_in(peer, &transfer, &ignored);
}

void peer_archive(struct archive *archive, struct peer *peer, const struct peer_type *type,
                  uv_loop_t *loop, const struct journal_item *owner)
{
    struct saved_record *saved = archive_reference(archive, &peer->item, RECORD(PEER));
    if (!saved)
        return;
    const struct saved_state *state = archive->state;
    struct archive own = archive_of(archive->state, saved, archive->status);
    init_channel(peer, type, -1);
    memset(peer->channel.fds, -1, sizeof peer->channel.fds);
    archive_fields(&own, &peer->item);
    if (archive_end(&own) && archive_check(&own, start(peer, loop), "no socket")) {
        if (state->latest && state->latest->key == own.record.key)
            finish_call(&own, peer);
        peer->strikes += state->suspect == own.record.key;
        peer_keep(peer, owner);
        unsettle(peer);
    }
    archive->health = own.health;
}
