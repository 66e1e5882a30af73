/* The executor's side of parking. Its loop. */
#include "daemon/executor/objects/parking.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/base/allocator.h"
#include "daemon/executor/objects/tensor.h"

void parking_open(struct attachment *attachment)
{
    if (attachment->parking.state != PARKING_CLOSED || attachment->residence.state != RESIDENT ||
        attachment->detached)
        return;
    struct executor *executor = attachment->executor;
    attachment->parking.state = PARKING_OPEN;
    DL_APPEND2(executor->parkers, attachment, parking.prev, parking.next);
    if (attachment->transport.ring.memory)
        attachment->transport.ring.memory->parking_era = ++executor->tickets;
}

/* Returns whether all the slots are empty. */
static bool empty_slots(struct attachment *attachment)
{
    const struct ring *ring = &attachment->transport.ring;
    bool are_empty = true;
    ring->memory->parking_era = 0;
    for (size_t i = 0; i < PARKING_SLOTS; i++) {
        struct parking_slot *slot = &ring->memory->parked[i];
        uint64_t handle = slot->handle;
        if (handle && slot->position > ring->position)
            are_empty = false;
        else if (handle && atomic_compare_exchange_strong(&slot->handle, &handle, 0))
            object_drop_handle(attachment, handle);
    }
    return are_empty;
}

void parking_recall(struct attachment *attachment)
{
    struct parking *parking = &attachment->parking;
    if (parking->state == PARKING_CLOSED)
        return;
    bool is_done = !attachment->transport.ring.memory || empty_slots(attachment);
    if (parking->state == PARKING_OPEN)
        DL_DELETE2(attachment->executor->parkers, attachment, parking.prev, parking.next);
    parking->state = is_done ? PARKING_CLOSED : PARKING_CLOSING;
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        meter_refund_credit(&attachment->tenants[i]);
}

bool parking_recall_all(struct executor *executor)
{
    bool any = executor->parkers;
    while (executor->parkers)
        parking_recall(executor->parkers);
    return any;
}

uint64_t parking_bytes(struct tenant *tenant)
{
    const struct ring_memory *shared = tenant->attachment->transport.ring.memory;
    uint64_t bytes = 0;
    for (size_t i = 0; shared && i < PARKING_SLOTS; i++) {
        struct status of_another_device;
        uint64_t handle = shared->parked[i].handle;
        struct memory *tensor = handle ? tensor_find(tenant, handle, &of_another_device) : NULL;
        bytes += tensor ? tensor_storage(tensor)->chunk->size : 0;
    }
    return MIN(bytes, tenant->memory_bytes);
}
