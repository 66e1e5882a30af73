/* A channel on the supervisor's loop, to a job or to a child. */
#pragma once

#include <uv.h>

#include "daemon/supervisor/store/journal.h"
#include "proto/wire/channel.h"

struct peer;

struct peer_type {
    const ProtobufCMessageDescriptor *incoming;
    size_t max_frame;
    bool throttled; /* not read from while it is behind with its own reading */
    bool is_child;

    /* The message lasts for the call. A failure ends the connection. */
    bool (*receive)(struct peer *peer, const void *message, struct frame *frame,
                    struct status *status);
    /* Optional: sees each descriptor that the peer sends, just before that is closed. */
    void (*inspect)(struct peer *peer, int fd);
    /* Optional: it is far behind with its reading. False ends the connection. */
    bool (*may_lag)(struct peer *peer);
    /* The other side hung up, or, with a `cause`, broke the protocol. Must call peer_close. */
    void (*broken)(struct peer *peer, const struct status *cause);
    /* Its handles are closed, so it may be freed. */
    void (*closed)(struct peer *peer);
};

struct peer {
    uv_poll_t poll;
    uv_timer_t retry; /* while the channel has a shortage */
    int open_handles;
    uint64_t sender; /* for the closer: a job's principal, or a number of a child's own */
    const struct peer_type *type;
    struct channel channel;
    int events; /* that it is polled for */
    bool is_open;
    bool is_paused; /* it is not read from */
    bool ends_output;
    struct peer *prev, *next; /* while it has something to do after the next commit */

    struct journal_item item;
    const struct journal_item *owner; /* touched by whatever the peer says or is told */
    size_t new_input, new_output;     /* the bytes that have joined each queue since its entry */
    uint32_t strikes;                 /* supervisors in a row that died handling its message */
};

/* Takes `fd`. */
void peer_open(struct peer *peer, const struct peer_type *type, uv_loop_t *loop, int fd);

/* What has been sent still leaves, if the socket has room. */
void peer_close(struct peer *peer);

/* That is not saved. */
void peer_pause(struct peer *peer, bool is_paused);

/* Puts it in the journal. */
void peer_keep(struct peer *peer, const struct journal_item *owner);

/*
 * Its owner's part in it, which a reader opens and keeps unless it was closed. That may call
 * `inspect`, so it comes last of the owner's fields.
 */
void peer_archive(struct archive *archive, struct peer *peer, const struct peer_type *type,
                  uv_loop_t *loop, const struct journal_item *owner);

/*
 * The message leaves after the next commit. Never calls back: a peer that cannot be sent to shows
 * as broken on the loop's next turn.
 */
void peer_send(struct peer *peer, const void *message, int fd);

/* It reads the end of the stream, after what has been sent. */
void peer_end_output(struct peer *peer);

/* Handles what has arrived, now. That commits, so no change may be half made. */
void peer_drain(struct peer *peer);

/* Commits, and then sends and closes what has waited for that. */
void peers_settle(void);
