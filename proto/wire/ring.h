/*
 * The memory that a job and its executor share: a ring of request frames, and each stream's
 * progress. The job writes frames and the executor reads them. The executor believes none of it:
 * it keeps its own position, and copies each frame out before looking at it.
 *
 * Both doorbells work alike. The sleeper stores its flag and then loads the other's counter; the
 * other stores its counter and then loads the flag. Those four accesses are sequentially
 * consistent, so at least one side sees the other.
 *
 * In place of a Release, the job may park a tensor that it was given in the current era: it puts
 * the handle in a slot. Whoever swaps the handle for 0 has the tensor: the job to use it again, or
 * the executor to release it. The executor ends the era and then looks at the slots; the job fills
 * a slot and then looks at the era, as with a doorbell. No era begins while a slot is full.
 */
#pragma once

#include <stdatomic.h>

#include "proto/wire/bounds.h"
#include "proto/wire/frame.h"

enum {
    RING_BYTES = 128 << 10,
    PARKING_SLOTS = 64,
};

struct parking_slot {
    _Atomic uint64_t handle;   /* 0 while it is empty */
    _Atomic uint64_t position; /* of the ring, when it was filled: earlier frames may name it */
};

struct ring_memory {
    alignas(128) _Atomic uint64_t written;      /* job: bytes, ever */
    _Atomic uint64_t job_cpu;                   /* job: 1 + where it last wrote from; or 0 */
    alignas(128) _Atomic uint64_t read;         /* executor: bytes, ever */
    alignas(128) _Atomic uint64_t asleep;       /* executor sets it; the job clears it and rings */
    alignas(128) _Atomic uint64_t failures;     /* executor: StreamFailure notices, ever */
    alignas(128) _Atomic uint64_t traced;       /* executor: whether it wants Synced requests */
    alignas(2048) _Atomic uint64_t parking_era; /* executor: 0 while nothing may be parked */
    alignas(1024) struct parking_slot parked[PARKING_SLOTS];
    alignas(4096) _Atomic uint64_t completed[MAX_STREAMS]; /* executor */
    _Atomic uint64_t watched[MAX_STREAMS]; /* job sets a sequence; the executor clears and rings */
    uint8_t frames[RING_BYTES];
};

_Static_assert(offsetof(struct ring_memory, frames) == 8192, "the layout is part of the protocol");

/* One side's private view. */
struct ring {
    struct ring_memory *memory;
    uint64_t position;      /* its own counter */
    uint64_t peer_position; /* the other's, when last loaded */
};

/* The job's side. */
bool ring_has_room(struct ring *ring, size_t size);
/* Needs room. Returns whether the executor needs the doorbell. */
bool ring_write(struct ring *ring, const uint8_t *message, size_t size);

/* The executor's side. */
enum frame_state ring_read(struct ring *ring, uint8_t space[MAX_RING_FRAME], struct frame *frame,
                           struct status *status);
/* False if a frame has come, and then the ring stays awake. */
bool ring_sleep(struct ring *ring);
void ring_wake(struct ring *ring);
