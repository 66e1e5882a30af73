/*
 * A connection to the supervisor or to an executor, and the lock that guards everything made on
 * it. Functions need the lock unless they say otherwise; those marked "waits" drop it meanwhile.
 *
 * There is no reader thread. Of the threads that wait, one polls the socket for all.
 */
#pragma once

#include <pthread.h>

#include "client/support/answer.h"
#include "proto/base/spin.h"
#include "proto/wire/channel.h"
#include "proto/wire/ring.h"

struct link;

struct link_events {
    void (*notice)(struct link *link, const Devmux__Reply *notice); /* optional */
    void (*destroy)(struct link *link);                             /* frees `owner` */
};

/* A request that awaits its reply. Only link.c looks inside. */
struct open_call {
    struct open_call *prev, *next;
    uint64_t id;
    bool done;
    struct answer answer;
    struct status *status; /* set when it ends without a reply */
    uint64_t orphan;       /* 0, or its caller was interrupted and this is the handle it makes */
};

struct link {
    /* A link's memory is never freed, so a thread with a stale handle can still take its lock. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct link *prev, *next;
    bool inherited;          /* this is a forked child */
    struct slot *spare_slot; /* of the table of handles, to be had without that table's lock */

    const struct link_events *events;
    void *owner;
    unsigned users;
    bool is_executor;
    struct status lost; /* CODE_OK while the link works */

    struct channel channel;
    struct ring ring; /* without memory unless it is in use */
    int wake_fd;      /* interrupts the thread that polls */
    int callback_fd;  /* the owner's, or -1; here so that a forked child closes it */
    bool polling;
    struct spin_history spins;

    struct open_call *calls;
    uint64_t last_call;
    uint64_t timeout_ns;
    uint64_t heard_ns;  /* when the socket last moved */
    uint64_t pinged_ns; /* 0 if the peer has spoken since */

    uint64_t deadline_ns; /* the supervisor's latest, on the wall clock; 0 for none */
};

/* Waits. The handshake with an executor, and then, with `ring`, the ring if it has one. */
bool link_greet(struct link *link, bool ring, uint64_t daemon_timeout_ns, struct status *status);

/* Ends the link for good, unless it has ended already, and fails its calls. */
void link_lose(struct link *link, const struct status *cause);

static inline bool link_check(const struct link *link, struct status *status)
{
    if (link->lost.code != CODE_OK)
        *status = link->lost;
    return link->lost.code == CODE_OK;
}

/* Handles what the socket has, without waiting. A peer that answers no ping is timed out. */
void link_check_in(struct link *link);

/* Waits until something may have changed, and then does as link_check_in. */
void link_wait(struct link *link);

/* Wakes the threads that wait, after a change that they would not see on the socket. */
void link_wake(struct link *link);

/* Over the socket, ahead of what is in the ring, without waiting. `fd` is -1 or is sent along. */
void link_send(struct link *link, const Devmux__Request *request, int fd);

/* A request that has no reply, packed so that the ring's room can be checked for it. */
struct packed_request {
    const Devmux__Request *request;
    size_t size;
    uint8_t bytes[MAX_RING_FRAME];
};

/* It must fit MAX_RING_FRAME, as every command does whose fields are within their limits. */
void link_pack(const struct link *link, const Devmux__Request *request,
               struct packed_request *packed);

/* Whether link_write can be called now. */
bool link_has_room(struct link *link, const struct packed_request *packed);
void link_wait_for_room(struct link *link);
void link_write(struct link *link, const struct packed_request *packed);

/* Waits. Packs the request, waits for room and writes it. On a lost link it does nothing. */
void link_post(struct link *link, const Devmux__Request *request);

/*
 * Waits. Sets the request's id. `fd` is -1 or is sent along. With an `answer`, a successful reply
 * must have the body `expected`.
 */
bool link_call(struct link *link, Devmux__Request *request, int fd,
               Devmux__Reply__BodyCase expected, struct answer *answer, struct status *status);

/*
 * The parts of link_call, for a caller that sends the request itself. After `open`, it calls `drop`
 * if it sends nothing, and otherwise `await`, which waits.
 */
bool link_call_open(struct link *link, Devmux__Request *request, struct open_call *call,
                    struct status *status);
void link_call_drop(struct link *link, struct open_call *call);
bool link_call_await(struct link *link, const Devmux__Request *request, struct open_call *call,
                     Devmux__Reply__BodyCase expected, struct answer *answer);

/* Tells the supervisor that the process ends of its own accord. It does not wait for the reply. */
void link_say_exiting(struct link *link);

/* Waits until the peer has read all that was sent, and what it said at once has been heard. */
void link_round_trip(struct link *link);
