/* The socket transport. A channel belongs to one thread or one lock. */
#include "proto/wire/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

#include "proto/wire/bounds.h"

enum {
    READ_SIZE = 4 << 10,
    KEPT_CAPACITY = 64 << 10,
};

static bool queue_reserve(struct byte_queue *queue, size_t room)
{
    size_t size = byte_queue_size(queue);
    if (queue->capacity - queue->end >= room)
        return true;
    if (queue->start) {
        memmove(queue->data, queue->data + queue->start, size);
        queue->start = 0;
        queue->end = size;
    }
    if (queue->capacity - size >= room)
        return true;
    uint8_t *data = realloc(queue->data, 2 * size + room);
    if (!data)
        return false;
    queue->data = data;
    queue->capacity = 2 * size + room;
    return true;
}

bool byte_queue_append(struct byte_queue *queue, const void *bytes, size_t size)
{
    if (!queue_reserve(queue, size))
        return false;
    if (size)
        memcpy(queue->data + queue->end, bytes, size);
    queue->end += size;
    return true;
}

/* An empty queue starts over, and gives up a buffer of more than `most_kept` bytes. */
static void queue_settle(struct byte_queue *queue, size_t most_kept)
{
    if (byte_queue_size(queue))
        return;
    queue->start = queue->end = 0;
    if (queue->capacity > most_kept) {
        free(queue->data);
        *queue = (struct byte_queue){0};
    }
}

static void drop_passed(struct channel *channel)
{
    struct passed_fd *passed = channel->passed;
    channel->passed = passed->next;
    channel->passed_count--;
    if (channel->dispose)
        channel->dispose(passed->fd);
    else
        close(passed->fd);
    free(passed);
}

void channel_drop_backlog(struct channel *channel)
{
    while (channel->passed)
        drop_passed(channel);
    free(channel->output.data);
    channel->output = (struct byte_queue){0};
    channel->shortage = 0;
}

void channel_rest(struct channel *channel)
{
    queue_settle(&channel->input, 0);
    queue_settle(&channel->output, 0);
}

void channel_init(struct channel *channel, int fd, size_t max_frame, size_t max_backlog)
{
    *channel = (struct channel){.fd = fd, .max_frame = max_frame, .max_backlog = max_backlog};
}

void channel_close(struct channel *channel)
{
    close_indirect(&channel->fd);
    while (channel->fd_count)
        close_indirect(&channel->fds[--channel->fd_count]);
    channel_drop_backlog(channel);
    free(channel->input.data);
    channel_init(channel, -1, 0, 0);
}

/* The kernel lacks memory, or this user has more descriptors in flight than `ulimit -n`. */
static bool is_shortage(int error)
{
    return error == ENOBUFS || error == ENOMEM || error == ETOOMANYREFS;
}

/* The kernel installs descriptors even when it truncates, so each one is kept or closed. */
static bool keep_fds(struct channel *channel, const struct msghdr *header)
{
    int fds[MOST_FDS_AT_ONCE];
    size_t count = rights_get(header->msg_control, header->msg_controllen, fds);
    bool kept_all = !(header->msg_flags & MSG_CTRUNC);
    for (size_t i = 0; i < count; i++) {
        bool fits = channel->fd_count < LENGTH(channel->fds) && i < MAX_FRAME_FDS;
        if (fits)
            channel->fds[channel->fd_count++] = fds[i];
        else
            close(fds[i]);
        kept_all &= fits;
    }
    return kept_all;
}

static bool note_lost_fds(struct status *status)
{
    return over_limit(status,
                      "descriptors were lost: too many were sent, or too many files are open");
}

bool channel_feed(struct channel *channel, const void *bytes, size_t size, size_t fd_count,
                  bool lost_fds, struct status *status)
{
    if (lost_fds || fd_count > MAX_FRAME_FDS || fd_count > LENGTH(channel->fds) - channel->fd_count)
        return note_lost_fds(status);
    while (fd_count--)
        channel->fds[channel->fd_count++] = -1;
    return byte_queue_append(&channel->input, bytes, size) || out_of_memory(status);
}

/* The buffer grows with the bytes that arrive, never with the size that a header claims. */
static enum frame_state read_more(struct channel *channel, struct status *status)
{
    struct byte_queue *input = &channel->input;
    if (!queue_reserve(input, READ_SIZE)) {
        (void)out_of_memory(status);
        return FRAME_MALFORMED;
    }
    struct rights rights;
    struct iovec room = {input->data + input->end, input->capacity - input->end};
    struct msghdr header = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(channel->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size <= 0)
        return size < 0 && (errno == EAGAIN || is_shortage(errno)) ? FRAME_NONE : FRAME_CLOSED;
    input->end += (size_t)size;
    return keep_fds(channel, &header) || note_lost_fds(status) ? FRAME_READY : FRAME_MALFORMED;
}

static bool peek_header(const struct channel *channel, struct frame_header *header)
{
    if (byte_queue_size(&channel->input) < sizeof *header)
        return false;
    memcpy(header, channel->input.data + channel->input.start, sizeof *header);
    return true;
}

bool channel_has_frame(const struct channel *channel)
{
    struct frame_header header;
    struct status ignored;
    return peek_header(channel, &header) &&
           (byte_queue_size(&channel->input) - sizeof header >= header.size ||
            !frame_header_check(&header, channel->max_frame, &ignored));
}

enum frame_state channel_receive(struct channel *channel, struct frame *frame,
                                 struct status *status)
{
    struct frame_header header = {0};
    queue_settle(&channel->input, KEPT_CAPACITY);
    for (;;) {
        if (peek_header(channel, &header) &&
            !frame_header_check(&header, channel->max_frame, status))
            return FRAME_MALFORMED;
        if (channel_has_frame(channel))
            break;
        enum frame_state state = read_more(channel, status);
        if (state != FRAME_READY)
            return state;
    }
    if (header.fd_count > channel->fd_count) {
        (void)invalid(status, "malformed frame: it counts descriptors that were not sent");
        return FRAME_MALFORMED;
    }
    /* A descriptor comes with its frame's first byte, so none can be left once the bytes end. */
    if (header.fd_count < channel->fd_count &&
        byte_queue_size(&channel->input) == sizeof header + header.size) {
        (void)invalid(status, "malformed frame: descriptors were sent that it does not count");
        return FRAME_MALFORMED;
    }

    frame->data = channel->input.data + channel->input.start + sizeof header;
    frame->size = header.size;
    frame->fd_count = header.fd_count;
    channel->input.start += sizeof header + header.size;
    channel->fd_count -= header.fd_count;
    memcpy(frame->fds, channel->fds, header.fd_count * sizeof(int));
    memmove(channel->fds, channel->fds + header.fd_count, channel->fd_count * sizeof(int));
    return FRAME_READY;
}

void *channel_keep_frame(struct channel *channel)
{
    struct byte_queue old = channel->input;
    struct byte_queue rest = {.end = byte_queue_size(&old),
                              .capacity = byte_queue_size(&old) + READ_SIZE};
    if (!(rest.data = malloc(rest.capacity)))
        return NULL;
    memcpy(rest.data, old.data + old.start, rest.end);
    channel->input = rest;
    return old.data;
}

/* Writes up to the next frame that has a descriptor, which must leave with its first byte. */
static ssize_t write_some(struct channel *channel)
{
    struct iovec bytes = {channel->output.data + channel->output.start,
                          byte_queue_size(&channel->output)};
    struct msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
    struct rights rights;
    const struct passed_fd *next = channel->passed;
    if (next && next->position == channel->sent) {
        rights_put(&header, &rights, &next->fd, 1);
        next = next->next;
    }
    if (next)
        bytes.iov_len = next->position - channel->sent;
    return channel->send ? channel->send(channel, &header)
                         : sendmsg(channel->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void channel_note_sent(struct channel *channel, size_t size)
{
    channel->output.start += size;
    channel->sent += size;
    while (channel->passed && channel->passed->position < channel->sent)
        drop_passed(channel);
}

bool channel_flush(struct channel *channel, struct status *status)
{
    while (channel_has_backlog(channel)) {
        ssize_t size = write_some(channel);
        channel->shortage = size < 0 && is_shortage(errno) ? errno : 0;
        if (size < 0 && (errno == EAGAIN || channel->shortage))
            return true;
        if (size < 0)
            return fail(status,
                        errno == EPIPE || errno == ECONNRESET ? CODE_UNAVAILABLE : CODE_INTERNAL,
                        "cannot send: %m");
        channel_note_sent(channel, (size_t)size);
    }
    queue_settle(&channel->output, KEPT_CAPACITY);
    return true;
}

static bool queue_fd(struct channel *channel, int fd, struct status *status)
{
    struct passed_fd *passed = malloc(sizeof *passed);
    if (!passed)
        return out_of_memory(status);
    passed->position = channel->sent + byte_queue_size(&channel->output);
    passed->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (passed->fd < 0) {
        free(passed);
        return over_limit(status, "cannot pass a descriptor: %m");
    }
    LL_APPEND(channel->passed, passed);
    channel->passed_count++;
    return true;
}

bool channel_queue(struct channel *channel, const void *message, int fd, struct status *status)
{
    struct byte_queue *output = &channel->output;
    size_t size = protobuf_c_message_get_packed_size(message);
    struct frame_header header = {.size = (uint32_t)size, .fd_count = fd >= 0};
    if (size > MAX_FRAME)
        return over_limit(status, "a message has at most %d bytes, not %zu", MAX_FRAME, size);
    if (byte_queue_size(output) > channel->max_backlog)
        return over_limit(status,
                          "the peer does not read what it is sent, and is over %zu bytes behind",
                          channel->max_backlog);
    if (!queue_reserve(output, sizeof header + size))
        return out_of_memory(status);
    if (fd >= 0 && !queue_fd(channel, fd, status))
        return false;

    memcpy(output->data + output->end, &header, sizeof header);
    protobuf_c_message_pack(message, output->data + output->end + sizeof header);
    output->end += sizeof header + size;
    return true;
}

bool channel_send(struct channel *channel, const void *message, int fd, struct status *status)
{
    return channel_queue(channel, message, fd, status) && channel_flush(channel, status);
}

void channel_say_goodbye(struct channel *channel, const struct status *cause)
{
    Devmux__Status why = status_to_message(cause);
    Devmux__Reply reply = REPLY(GOODBYE, goodbye, &empty_message, .status = &why);
    struct status ignored;
    channel_send(channel, &reply, -1, &ignored);
    shutdown(channel->fd, SHUT_RDWR);
}
