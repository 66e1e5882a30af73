/* Recognising frames that have come before. The executor's loop. */
#include "daemon/executor/base/repeats.h"

#include "proto/base/heap.h"

#define MIXER UINT64_C(0x9E3779B97F4A7C15)

struct repeat {
    Devmux__Request *request;
    size_t size;
    uint8_t bytes[];
};

/* A job that makes hashes collide only has frames decoded, as they would have been. */
static uint64_t hash_of(const struct frame *frame)
{
    uint64_t hash = frame->size;
    size_t at = 0;
    for (uint64_t word = 0; at + sizeof word <= frame->size; at += sizeof word) {
        memcpy(&word, frame->data + at, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * MIXER;
    }
    for (; at < frame->size; at++)
        hash = (hash << 8 | hash >> 56) ^ frame->data[at];
    return (hash ^ hash >> 32) * MIXER;
}

static struct repeat_place *latest_place(struct repeats *repeats)
{
    return &repeats->places[(repeats->hash >> 32) % REPEAT_PLACES];
}

const Devmux__Request *repeats_find(struct repeats *repeats, const struct frame *frame)
{
    if (frame->size > MAX_REPEATED_FRAME)
        return NULL;
    repeats->hash = hash_of(frame);
    struct repeat_place *place = latest_place(repeats);
    const struct repeat *kept = place->kept;
    if (!kept || kept->size != frame->size || memcmp(kept->bytes, frame->data, frame->size) != 0)
        return NULL;
    /* Or two frames of one loop would put each other out for ever. */
    place->missed = 0;
    return kept->request;
}

static void forget(struct repeat_place *place)
{
    if (place->kept)
        message_free(place->kept->request);
    free(place->kept);
    place->kept = NULL;
}

void repeats_offer(struct repeats *repeats, const struct frame *frame,
                   const Devmux__Request *request)
{
    if (frame->size > MAX_REPEATED_FRAME)
        return;
    struct repeat_place *place = latest_place(repeats);
    bool is_second = place->missed == repeats->hash;
    place->missed = is_second ? 0 : repeats->hash;
    if (!is_second)
        return;
    forget(place);
    place->kept = must(malloc(sizeof *place->kept + frame->size));
    *place->kept = (struct repeat){must(message_clone(request)), frame->size};
    memcpy(place->kept->bytes, frame->data, frame->size);
}

void repeats_clear(struct repeats *repeats)
{
    for (size_t i = 0; i < REPEAT_PLACES; i++)
        forget(&repeats->places[i]);
}
