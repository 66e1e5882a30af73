/*
 * The journal's memfd: this header, and then entries, each a Record after its size in 4 bytes.
 * Whenever the supervisor dies, what it holds is whole.
 */
#pragma once

#include "proto/wire/channel.h"

#define JOURNAL_MAGIC "devmuxd"

enum {
    /* Raise it with any change to a record's fields, and read the new ones only from then on. */
    SAVED_STATE_VERSION = 1,
    OLDEST_SAVED_STATE_VERSION = 1,

    TRANSFER_BYTES = 32 << 10,
};

/*
 * The socket call that was made since the latest commit. The kernel stores its result here before
 * the process can die, so no byte is lost or sent twice.
 */
struct journal_call {
    uint64_t key;     /* of the peer; 0 while the rest is being filled in */
    uint64_t commits; /* it counts only while this equals the header's */
    uint64_t is_send;
    struct mmsghdr call;
    struct rights control;
    uint8_t bytes[TRANSFER_BYTES];
};

struct journal_header {
    char magic[sizeof JOURNAL_MAGIC];
    uint64_t version;
    uint64_t commits; /* the store that commits; its lowest bit picks the span */
    struct journal_span {
        uint64_t start, end; /* of the entries, counted from the end of the header */
    } spans[2];
    uint64_t suspect; /* the key that journal_suspect was given, or 0 */
    struct journal_call latest;
};

/* What a call moved. One that sent has only a size. */
struct transfer {
    const uint8_t *bytes;
    size_t size;
    int fds[MOST_FDS_AT_ONCE];
    size_t fd_count;
    bool lost_fds;
};

void transfer_from_call(struct transfer *transfer, const struct journal_call *call);
