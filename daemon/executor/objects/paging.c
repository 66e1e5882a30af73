/* The executor's loop, except `save_all` and `restore_all`, which are the mover's. */
#include "daemon/executor/objects/paging.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/host_copy.h"
#include "daemon/executor/objects/regions.h"
#include "proto/base/heap.h"

/* Tensors that lie closer than this go in one copy, which costs less than two. */
#define LEAST_GAP (UINT64_C(64) << 10)

/* A free that has taken this long may be waiting for a kernel that never ends. */
#define STUCK_FREE (3 * SECOND)

struct extent {
    uint64_t offset, size;
};

/* The mover's view of a region, whose chunks the loop goes on freeing. */
struct load {
    struct device *device;
    struct region *region; /* it stays, and its `memory` and `size` do not change */
    struct host_copy *copy;
    struct extent *extents;
    size_t extent_count;
    bool is_vacant;
};

struct move {
    struct task task;
    struct attachment *attachment;
    move_callback *done;
    struct load *loads;
    size_t load_count;
    uint64_t leased[MAX_EXECUTOR_DEVICES]; /* what goes back to the ledger at the end */
    bool ok;
    struct status failure;
    uint64_t ns;

    /* The region for a shortage. */
    struct device *device;
    uint64_t size;
    struct backend_region *added;
    struct status refusal;
};

static bool is_movable(const struct region *region)
{
    return region->holder != COMMON && !region->anchors && region->place != REGION_VACANT;
}

struct holdings paging_holdings(const struct tenant *tenant)
{
    struct holdings total = {0};
    const struct region *region = NULL;
    DL_FOREACH(tenant->device->memory->allocator.regions, region) {
        if (region->holder != tenant->attachment->id)
            continue;
        total.movable += is_movable(region) ? region->size : 0;
        total.copies += region->copy ? region->size : 0;
        if (region->place == REGION_VACANT) {
            total.vacant += region->size;
            total.vacant_tensors += region->used;
        }
    }
    return total;
}

uint64_t paging_fixed_bytes(const struct device *device)
{
    uint64_t since_ns = device->executor->workers.releaser.busy_since_ns;
    uint64_t total =
        since_ns && clock_now() > since_ns + STUCK_FREE ? device->memory->removal_bytes : 0;
    total += device->memory->copied_slab_bytes;
    const struct region *region = NULL;
    DL_FOREACH(device->memory->allocator.regions, region)
        total += region->place == REGION_RESIDENT && !is_movable(region) ? region->size : 0;
    return total;
}

static void add_load(struct move *move, struct device *device, struct region *region)
{
    struct load load = {device, region, region->copy, .is_vacant = region->place == REGION_VACANT};
    for (const struct chunk *chunk = region->first; chunk; chunk = chunk->after) {
        struct extent *last = load.extent_count ? &load.extents[load.extent_count - 1] : NULL;
        if (chunk->in_use && last && chunk->offset - (last->offset + last->size) < LEAST_GAP)
            last->size = chunk->offset + chunk->size - last->offset;
        else if (chunk->in_use)
            APPEND(load.extents, load.extent_count) = (struct extent){chunk->offset, chunk->size};
    }
    region->place = REGION_MOVING;
    APPEND(move->loads, move->load_count) = load;
}

static bool save(struct load *load, struct status *status)
{
    if (!load->copy && !host_copy_create(load->device, load->region->size, &load->copy, status))
        return false;
    for (size_t i = 0; i < load->extent_count; i++) {
        struct extent part = load->extents[i];
        if (!load->device->backend->paging->save(load->region->memory, part.offset, part.size,
                                                 load->copy->bytes + part.offset, status))
            return false;
    }
    return true;
}

static bool restore(struct load *load, struct status *status)
{
    const struct backend_paging *paging = load->device->backend->paging;
    if (load->is_vacant && !paging->occupy(load->region->memory, status))
        return false;
    load->is_vacant = false;
    for (size_t i = 0; i < load->extent_count; i++) {
        struct extent part = load->extents[i];
        if (!paging->restore(load->region->memory, part.offset, part.size,
                             load->copy->bytes + part.offset, status))
            return false;
    }
    return true;
}

/* Nothing is vacated until all is saved. A region that the driver then keeps is simply not freed.
 */
static void save_all(struct task *task)
{
    struct move *move = (struct move *)task;
    uint64_t start_ns = clock_now();
    for (size_t i = 0; move->ok && i < move->load_count; i++)
        move->ok = save(&move->loads[i], &move->failure);
    struct status kept;
    for (struct load *load = move->loads; move->ok && load < move->loads + move->load_count; load++)
        load->is_vacant = load->device->backend->paging->vacate(load->region->memory, &kept);
    move->ns = clock_now() - start_ns;
}

/*
 * After a failure every region counts as vacant, since its bytes are sure only in the copy. One
 * that the driver will not take back could not be occupied again, so the context is given up.
 */
static void undo_restoring(struct move *move)
{
    struct status stuck;
    for (struct load *load = move->loads; load < move->loads + move->load_count; load++) {
        if (!load->is_vacant &&
            !load->device->backend->paging->vacate(load->region->memory, &stuck))
            (void)fail_as(&move->failure, stuck.code, REASON_EXECUTOR_LOST, "%s", stuck.message);
        load->is_vacant = true;
    }
}

static void restore_all(struct task *task)
{
    struct move *move = (struct move *)task;
    uint64_t start_ns = clock_now();
    for (size_t i = 0; move->ok && i < move->load_count; i++)
        move->ok = restore(&move->loads[i], &move->failure);
    move->ns = clock_now() - start_ns;
    if (!move->ok)
        undo_restoring(move);
    else if (move->size && !move->device->backend->region_create(move->device->vendor, move->size,
                                                                 &move->added, &move->refusal))
        move->added = NULL;
}

/* The lease has each region's bytes at this point, and keeps those of the vacant. */
static void settle_load(struct move *move, struct load *load)
{
    struct region *region = load->region;
    region->copy = load->copy;
    region->place = load->is_vacant ? REGION_VACANT : REGION_RESIDENT;
    if (region->copy)
        host_copy_count(region->copy, load->is_vacant ? COPY_IN_USE : COPY_KEPT);
    if (!load->is_vacant)
        move->leased[load->device->index] -= region->size;
    /* New memory may have been anybody's. */
    for (struct chunk *chunk = region->first; chunk; chunk = chunk->after)
        chunk->owned = 0;
    free(load->extents);
}

/* The shortage may have been withdrawn, or replaced by another, while its region was made. */
static void answer_shortage(struct move *move)
{
    struct attachment *attachment = move->attachment;
    struct shortage shortage = attachment->residence.shortage;
    if (move->added) {
        allocator_add_region(&move->device->memory->allocator, move->added, move->size,
                             regions_holder_for(&attachment->tenants[move->device->index]));
        move->leased[move->device->index] -= move->size;
    } else {
        executor_check_context(attachment->executor, &move->refusal);
    }
    if (shortage.bytes && shortage.bytes <= move->size && shortage.device == move->device->index) {
        attachment->residence.shortage = (struct shortage){0};
        shortage.done(shortage.context, move->added ? NULL : &move->refusal);
    }
}

static void finish(struct task *task)
{
    AUTO_FREE struct move *move = (struct move *)task;
    struct attachment *attachment = move->attachment;
    if (!move->ok)
        executor_check_context(attachment->executor, &move->failure);
    for (size_t i = 0; i < move->load_count; i++)
        settle_load(move, &move->loads[i]);
    free(move->loads);
    if (move->ok && move->size)
        answer_shortage(move);
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        regions_give_back(&attachment->executor->devices[i], move->leased[i]);
    attachment->residence.move = NULL;
    move->done(attachment, move->ok ? NULL : &move->failure, move->ns);
}

static struct move *new_move(struct attachment *attachment, void (*run)(struct task *task),
                             move_callback *done)
{
    struct move *move = attachment->residence.move = NEW(struct move);
    *move = (struct move){{.run = run, .done = finish}, attachment, done, .ok = true};
    return move;
}

void paging_out(struct attachment *attachment, move_callback *done)
{
    struct executor *executor = attachment->executor;
    struct move *move = new_move(attachment, save_all, done);
    for (size_t i = 0; i < executor->device_count; i++) {
        struct device *device = &executor->devices[i];
        struct region *region = NULL;
        DL_FOREACH(device->memory->allocator.regions, region) {
            if (region->holder == attachment->id && is_movable(region)) {
                add_load(move, device, region);
                move->leased[i] += region->size;
            }
        }
    }
    worker_push(&executor->workers.mover, &move->task);
}

void paging_in(struct attachment *attachment, const uint64_t *granted, move_callback *done)
{
    struct executor *executor = attachment->executor;
    const struct shortage *shortage = &attachment->residence.shortage;
    struct move *move = new_move(attachment, restore_all, done);
    for (size_t i = 0; i < executor->device_count; i++) {
        struct device *device = &executor->devices[i];
        regions_trim_of(&attachment->tenants[i]);
        uint64_t left = move->leased[i] = granted[i];
        struct region *region = NULL;
        DL_FOREACH(device->memory->allocator.regions, region) {
            if (region->holder == attachment->id && region->place == REGION_VACANT) {
                add_load(move, device, region);
                left -= region->size;
            }
        }
        if (shortage->device == i && shortage->bytes <= left) {
            move->device = device;
            move->size = shortage->bytes;
        }
    }
    worker_push(&executor->workers.mover, &move->task);
}

void paging_forget(struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->executor->device_count; i++) {
        struct region *region = NULL;
        DL_FOREACH(attachment->executor->devices[i].memory->allocator.regions, region) {
            if (region->holder == attachment->id && region->place == REGION_RESIDENT) {
                host_copy_destroy(region->copy);
                region->copy = NULL;
            }
        }
    }
}
