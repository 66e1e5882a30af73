/* Frames and descriptors over a Unix stream socket. Nothing here blocks or raises SIGPIPE. */
#pragma once

#include <sys/socket.h>

#include "proto/base/clock.h"
#include "proto/wire/frame.h"
#include "proto/wire/rights.h"

/* How long to wait before flushing a channel that has a `shortage` again. */
#define CHANNEL_RETRY_TIME (10 * MILLISECOND)

struct byte_queue {
    uint8_t *data;
    size_t start, end, capacity;
};

static inline size_t byte_queue_size(const struct byte_queue *queue)
{
    return queue->end - queue->start;
}

/* False without memory. */
bool byte_queue_append(struct byte_queue *queue, const void *bytes, size_t size);

struct passed_fd {
    struct passed_fd *next;
    int fd;
    uint64_t position; /* of its frame's first byte in the output */
};

struct channel {
    int fd;
    int shortage;       /* the errno with which the kernel has put off the backlog, or 0 */
    size_t max_frame;   /* that the peer may send */
    size_t max_backlog; /* of output that the peer has not read */
    struct byte_queue input, output;

    /* One read can bring descriptors ahead of their frame, so they wait in a queue. */
    int fds[4 * MAX_FRAME_FDS];
    size_t fd_count;

    struct passed_fd *passed; /* descriptors waiting to go out */
    size_t passed_count;
    uint64_t sent; /* bytes, ever */

    /* Optional, in the place of sendmsg, and of closing a descriptor that waited to go out. */
    ssize_t (*send)(struct channel *channel, const struct msghdr *header);
    void (*dispose)(int fd);
};

/* The channel owns `fd`. */
void channel_init(struct channel *channel, int fd, size_t max_frame, size_t max_backlog);
void channel_close(struct channel *channel);

/* The frame's bytes last until the next call. */
enum frame_state channel_receive(struct channel *channel, struct frame *frame,
                                 struct status *status);

/* For a holder that reads the socket itself, and keeps the descriptors: they are -1 in frames. */
bool channel_feed(struct channel *channel, const void *bytes, size_t size, size_t fd_count,
                  bool lost_fds, struct status *status);

/*
 * Makes the latest frame's bytes last until the caller frees the result. NULL without memory, and
 * then nothing has changed.
 */
void *channel_keep_frame(struct channel *channel);

/* Frees the buffers that are empty, for a holder of many channels. The latest frame goes too. */
void channel_rest(struct channel *channel);

/* Whether a whole frame, or a malformed header, is buffered, which poll would not report. */
bool channel_has_frame(const struct channel *channel);

/*
 * Queues a message, with a copy of `fd` unless that is -1, and sends what the socket takes. Only a
 * peer that has hung up gives CODE_UNAVAILABLE.
 */
bool channel_send(struct channel *channel, const void *message, int fd, struct status *status);

/* The two halves of that. */
bool channel_queue(struct channel *channel, const void *message, int fd, struct status *status);
bool channel_flush(struct channel *channel, struct status *status);

/* Takes bytes that the socket has taken out of the backlog, with their descriptors. */
void channel_note_sent(struct channel *channel, size_t size);
void channel_drop_backlog(struct channel *channel);

/* Bytes that the socket has not taken. */
static inline size_t channel_backlog(const struct channel *channel)
{
    return byte_queue_size(&channel->output);
}

static inline bool channel_has_backlog(const struct channel *channel)
{
    return channel_backlog(channel) > 0;
}

/* Whether to poll for output. In a shortage the socket has room, so polling it would spin. */
static inline bool channel_needs_room(const struct channel *channel)
{
    return channel_has_backlog(channel) && !channel->shortage;
}

/* Tells a job why its connection ends, if the socket has room, and ends it for every holder. */
void channel_say_goodbye(struct channel *channel, const struct status *cause);
