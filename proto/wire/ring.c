/* The ring transport: one writer and one reader, in two processes. */
#include "proto/wire/ring.h"

#include <sched.h>
#include <string.h>
#include <sys/param.h>

/* Frames start on multiples of 8, so a header never wraps; a message may. */
static size_t footprint(size_t size)
{
    return sizeof(struct frame_header) + roundup(size, 8);
}

bool ring_has_room(struct ring *ring, size_t size)
{
    uint64_t end = ring->position + footprint(size);
    if (end - ring->peer_position > RING_BYTES)
        ring->peer_position = atomic_load_explicit(&ring->memory->read, memory_order_acquire);
    return end - ring->peer_position <= RING_BYTES;
}

bool ring_write(struct ring *ring, const uint8_t *message, size_t size)
{
    struct ring_memory *memory = ring->memory;
    struct frame_header header = {.size = (uint32_t)size};
    size_t at = (ring->position + sizeof header) % RING_BYTES;
    size_t first = MIN(size, RING_BYTES - at);
    memcpy(memory->frames + ring->position % RING_BYTES, &header, sizeof header);
    memcpy(memory->frames + at, message, first);
    memcpy(memory->frames, message + first, size - first);

    ring->position += footprint(size);
    atomic_store_explicit(&memory->job_cpu, (uint64_t)sched_getcpu() + 1, memory_order_relaxed);
    atomic_store(&memory->written, ring->position);
    return atomic_load(&memory->asleep) && atomic_exchange(&memory->asleep, 0);
}

enum frame_state ring_read(struct ring *ring, uint8_t space[MAX_RING_FRAME], struct frame *frame,
                           struct status *status)
{
    struct ring_memory *memory = ring->memory;
    if (ring->peer_position == ring->position)
        ring->peer_position = atomic_load_explicit(&memory->written, memory_order_acquire);
    uint64_t available = ring->peer_position - ring->position;
    if (!available)
        return FRAME_NONE;

    struct frame_header header;
    memcpy(&header, memory->frames + ring->position % RING_BYTES, sizeof header);
    /* Keeps the compiler from loading the header again after it has been checked. */
    atomic_signal_fence(memory_order_seq_cst);
    if (!frame_header_check(&header, MAX_RING_FRAME, status))
        return FRAME_MALFORMED;
    if (available > RING_BYTES || footprint(header.size) > available || header.fd_count) {
        (void)invalid(status, "malformed frame: the ring is corrupt");
        return FRAME_MALFORMED;
    }

    size_t at = (ring->position + sizeof header) % RING_BYTES;
    size_t first = MIN(header.size, RING_BYTES - at);
    memcpy(space, memory->frames + at, first);
    memcpy(space + first, memory->frames, header.size - first);
    ring->position += footprint(header.size);
    atomic_store_explicit(&memory->read, ring->position, memory_order_release);
    *frame = (struct frame){.data = space, .size = header.size};
    return FRAME_READY;
}

bool ring_sleep(struct ring *ring)
{
    atomic_store(&ring->memory->asleep, 1);
    if (atomic_load(&ring->memory->written) == ring->position)
        return true;
    ring_wake(ring);
    return false;
}

void ring_wake(struct ring *ring)
{
    atomic_store_explicit(&ring->memory->asleep, 0, memory_order_relaxed);
}
