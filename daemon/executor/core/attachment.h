/* One job's use of the executor's devices: its connection, its objects and its streams. */
#pragma once

#include <uthash.h>

#include "daemon/executor/core/executor.h"
#include "daemon/executor/core/residence.h"
#include "daemon/executor/core/tenant.h"
#include "proto/wire/ring.h"

/* The job's own, and after them one for each tenant. */
enum {
    ALL_STREAMS = MAX_STREAMS + MAX_EXECUTOR_DEVICES
};

/* What the supervisor allows the job. */
struct terms {
    uint64_t kernel_time_ns, memory_limit; /* 0 for none */
    bool is_metered;
};

/* The socket and the ring between the job and the executor. */
struct transport {
    struct channel channel;
    struct ring ring;                   /* without memory until the job opens it */
    struct kept_request *large_request; /* being decoded or handled; later ones wait for it */
    bool greeted, awake, readable;
    bool send_failed; /* so it is hung up on once its socket has been read */
    uint64_t active_ns;
    uint64_t failures; /* notices sent */
};

/* See objects/parking.h. */
struct parking {
    struct attachment *prev, *next; /* in the executor's `parkers`, while it is open */
    enum {
        PARKING_CLOSED,
        PARKING_OPEN,
        PARKING_CLOSING, /* a slot waits for the ring to be read */
    } state;
};

struct attachment {
    struct attachment *prev, *next; /* in the executor's `attachments` or `ending` */
    struct attachment *prev_awake, *next_awake;
    UT_hash_handle hh;
    struct executor *executor;
    uint64_t id;
    char job_name[MAX_NAME + sizeof "job 4294967295 ()"];
    struct terms terms;
    struct transport transport;
    struct residence residence;
    struct parking parking;

    bool detached;
    Devmux__Detached__Parting parting;
    uint64_t first_newcomer; /* the first attachment to come after its job had left, or 0 */
    uint32_t open_calls;
    uint64_t timeout_ns; /* of a call that needs a silent supervisor */

    struct object *objects;
    struct stream *streams[ALL_STREAMS];
    uint64_t completed[ALL_STREAMS];

    uint64_t buffer_bytes, buffer_count;
    size_t graph_nodes, vendor_graph_nodes, claims, call_head_bytes;
    struct tenant tenants[]; /* one for each of the executor's devices */
};

/* Also one that is ending. NULL if there is none. */
struct attachment *attachment_find(const struct executor *executor, uint64_t id);

/* For a call of the job's that begins now. */
static inline struct uplink_wait attachment_wait(const struct attachment *attachment)
{
    return (struct uplink_wait){clock_now(), attachment->timeout_ns};
}

/* Has the loop serve it, since its socket has something to read. */
void attachment_wake(struct attachment *attachment);

/* Has the loop serve it again, after a large request. */
void attachment_resume(struct attachment *attachment);

/* Stops polling its ring. False if the job has sent more. */
bool attachment_doze(struct attachment *attachment);

/* Stops serving it, whatever the job has sent. */
void attachment_pause(struct attachment *attachment);

/* Its residence has changed, and the supervisor is to be told. */
void attachment_has_news(struct attachment *attachment);

/* Something waits for it to be resident. */
void attachment_want_memory(struct attachment *attachment);

/* Whether work that uses its memory must wait. If so, it will be woken for that. */
static inline bool attachment_is_away(struct attachment *attachment)
{
    if (attachment->residence.state == RESIDENT)
        return false;
    attachment_want_memory(attachment);
    return true;
}
