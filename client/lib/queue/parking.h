/*
 * Parking: a destroyed tensor waits in the ring's memory, to be the next one of its size. That
 * takes no message, and the executor can recall it at any time. proto/wire/ring.h has the rules.
 */
#pragma once

#include "client/lib/queue/attachment.h"

enum {
    MAX_PARKED_WAITS = 4
};

/* One of the executor's tensors. All zero is one that is never parked. */
struct parkable {
    struct parkable *prev, *next; /* while it is parked, the latest first */
    /* Frees it. `attachment` is NULL when the executor need not be told. May wait. */
    void (*release)(struct parkable *tensor, struct attachment *attachment);
    struct device *device;
    uint64_t bytes;
    uint64_t era;  /* in which it was made; 0 if it must not be parked */
    uint64_t born; /* the ring's position when it was last handed out */

    uint32_t slot, wait_count;
    struct parked_wait {
        uint64_t sequence;
        uint32_t queue;
    } waits[MAX_PARKED_WAITS]; /* for the commands that may use it */
};

/* For a tensor that the executor has just made. The caller sets `release`. */
void parking_enrol(struct parkable *tensor, struct device *device, uint64_t bytes);

/* Waits. Parks it, or else releases it. `attachment` is NULL when the executor need not be told. */
void parking_put(struct parkable *tensor, uint64_t wire_handle, struct attachment *attachment);

/* Waits. One of that size that no command uses any more, or NULL. */
struct parkable *parking_take(struct device *device, uint64_t bytes);

/* As the attachment is destroyed. */
void parking_free(struct attachment *attachment);
