/*
 * Requests that come again and again, as a loop's do, kept decoded by their frames' bytes. Decoding
 * is a fifth of the executor's work for a launch. All checks are still made each time, since their
 * answers can change. Plain logic.
 */
#pragma once

#include "proto/wire/frame.h"

enum {
    REPEAT_PLACES = 512,
    MAX_REPEATED_FRAME = 512,
};

/* Where the frames of some hashes are kept, one at a time. */
struct repeat_place {
    struct repeat *kept;
    uint64_t missed; /* the hash of the latest frame, unless that was the kept one */
};

/* Starts zeroed. */
struct repeats {
    struct repeat_place places[REPEAT_PLACES];
    uint64_t hash; /* of the frame that was last looked for */
};

/* What the frame decodes to, or NULL. It lasts until the next offer. */
const Devmux__Request *repeats_find(struct repeats *repeats, const struct frame *frame);

/* After a frame was not found. It is kept at its second coming, so one that is unique costs no
 * copy. */
void repeats_offer(struct repeats *repeats, const struct frame *frame,
                   const Devmux__Request *request);

void repeats_clear(struct repeats *repeats);
