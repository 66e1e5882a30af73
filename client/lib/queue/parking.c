/* The job's side of parking. Under the link's lock. */
#include "client/lib/queue/parking.h"

#include <sys/param.h>
#include <utlist.h>

#include "client/lib/queue/queue_state.h"

_Static_assert(PARKING_SLOTS == 64, "an attachment has one word of bits for the slots");

static void hand_out(struct parkable *tensor)
{
    struct device *device = tensor->device;
    tensor->born = device->attachment->link->ring.position;
    device->tensor_bytes += tensor->bytes;
    device->peak_tensor_bytes = MAX(device->peak_tensor_bytes, device->tensor_bytes);
}

void parking_enrol(struct parkable *tensor, struct device *device, uint64_t bytes)
{
    const struct ring_memory *shared = device->attachment->link->ring.memory;
    tensor->device = device;
    tensor->bytes = bytes;
    tensor->era = shared ? shared->parking_era : 0;
    hand_out(tensor);
}

static bool is_current(const struct attachment *attachment, const struct parkable *tensor)
{
    return tensor->era && tensor->era == attachment->link->ring.memory->parking_era;
}

static bool is_over(const struct attachment *attachment, struct parked_wait wait)
{
    return wait.sequence <= attachment->queues[wait.queue]->completed ||
           wait.sequence <= attachment->link->ring.memory->completed[wait.queue];
}

/* Any command since its birth may use it, whether ordered or not. False if there is no room. */
static bool note_waits(const struct attachment *attachment, struct parkable *tensor)
{
    tensor->wait_count = 0;
    if (attachment->link->ring.position == tensor->born)
        return true;
    for (uint32_t i = 0; i < attachment->queue_count; i++) {
        struct parked_wait wait = {attachment->queues[i]->submitted, i};
        if (attachment->queues[i]->position <= tensor->born || is_over(attachment, wait))
            continue;
        if (tensor->wait_count == MAX_PARKED_WAITS)
            return false;
        tensor->waits[tensor->wait_count++] = wait;
    }
    return true;
}

static bool is_idle(const struct attachment *attachment, const struct parkable *tensor)
{
    for (uint32_t i = 0; i < tensor->wait_count; i++)
        if (!is_over(attachment, tensor->waits[i]))
            return false;
    return true;
}

/* False if the executor has recalled it, which stands for its Release. */
static bool unpark(struct attachment *attachment, struct parkable *tensor)
{
    DL_DELETE(attachment->parked, tensor);
    attachment->parking_slots &= ~(UINT64_C(1) << tensor->slot);
    return atomic_exchange(&attachment->link->ring.memory->parked[tensor->slot].handle, 0);
}

static void evict(struct attachment *attachment, struct parkable *tensor)
{
    tensor->release(tensor, unpark(attachment, tensor) ? attachment : NULL);
}

/* A recording, or another thread's call, may yet send commands with its handle. */
static bool may_park(const struct attachment *attachment, const struct parkable *tensor)
{
    return is_current(attachment, tensor) && !attachment->recordings && attachment->calls <= 1 &&
           !tensor->device->closed;
}

void parking_put(struct parkable *tensor, uint64_t wire_handle, struct attachment *attachment)
{
    if (!tensor->device) {
        tensor->release(tensor, attachment);
        return;
    }
    tensor->device->tensor_bytes -= tensor->bytes;
    while (attachment && attachment->parked && attachment->parking_slots == UINT64_MAX &&
           may_park(attachment, tensor))
        evict(attachment, attachment->parked->prev);
    if (!attachment || !may_park(attachment, tensor) || !note_waits(attachment, tensor)) {
        tensor->release(tensor, attachment);
        return;
    }
    tensor->slot = (uint32_t)__builtin_ctzll(~attachment->parking_slots);
    attachment->parking_slots |= UINT64_C(1) << tensor->slot;
    DL_PREPEND(attachment->parked, tensor);
    struct ring *ring = &attachment->link->ring;
    struct parking_slot *slot = &ring->memory->parked[tensor->slot];
    atomic_store_explicit(&slot->position, ring->position, memory_order_relaxed);
    atomic_store(&slot->handle, wire_handle);
    if (!is_current(attachment, tensor))
        evict(attachment, tensor);
}

struct parkable *parking_take(struct device *device, uint64_t bytes)
{
    struct attachment *attachment = device->attachment;
    struct parkable *tensor = attachment->parked;
    while (tensor &&
           (tensor->bytes != bytes || tensor->device != device || !is_idle(attachment, tensor)))
        tensor = tensor->next;
    if (!tensor)
        return NULL;
    /* The era is read last: a failure ends it before its command shows as completed. */
    bool is_there = unpark(attachment, tensor);
    if (!is_there || !is_current(attachment, tensor)) {
        tensor->release(tensor, is_there ? attachment : NULL);
        return NULL;
    }
    device->reuses++;
    hand_out(tensor);
    return tensor;
}

void parking_free(struct attachment *attachment)
{
    struct parkable *tensor = NULL;
    struct parkable *next = NULL;
    DL_FOREACH_SAFE(attachment->parked, tensor, next)
        tensor->release(tensor, NULL);
}
