/*
 * Allocating tensors. The executor's loop. An allocation may have to wait for its quota, for a
 * lease, for queued work to let go of released tensors, for its job to be woken or others to be
 * suspended, or for other jobs' bytes to be zeroed; the loop goes on. A plugin's workspace waits
 * for no queued work, which may be behind its own call.
 */
#include "daemon/executor/allocation.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/commands/zeroing.h"
#include "daemon/executor/core/abort.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/objects/workspace.h"
#include "daemon/executor/queue/stream.h"
#include "daemon/executor/suspension.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/model/dtype.h"

/* How long a refused allocation waits for other jobs' released tensors. */
#define PATIENCE (10 * SECOND)

/*
 * A job that runs ahead of the device waits for its own released tensors once they pass this. Their
 * kernel may never end, so after PATIENCE it takes whatever room there is.
 */
#define RUN_AHEAD_BYTES (UINT64_C(256) << 20)

/* What may pass a job's waiting allocation, before reuse of its freed chunks could starve that. */
#define OVERTAKING_BYTES (UINT64_C(16) << 20)

/*
 * A job that has no more than this uses what is free in common regions, where it is never moved. In
 * an executor with a crowd of jobs it also makes such regions, or each would hold 2 MiB.
 */
#define TINY_JOB_BYTES (UINT64_C(1) << 20)
#define CROWD 16

struct allocation {
    struct allocation *prev, *next;
    struct call call;
    struct workspace *workspace; /* if set, the call has no id, and this gets the answer */
    uint64_t handle, size;
    uint32_t dtype;
    struct shape_text shape;
    uint64_t asked_ns, deadline_ns, overtaken_bytes;
    struct uplink_wait wait;

    struct charge charge;
    enum {
        UNCHARGED,
        CHARGING,
        CHARGED
    } standing;
    bool growing, is_withdrawn;
    bool has_paused; /* for room or for a wake, which is no time of the device's */
    struct status *refusal;
    uint64_t frees_seen; /* when it asked for what was refused */
    bool is_own;         /* only the attachment's own frees can lift that refusal */

    /* When the ledger has refused, it waits once for the supervisor to make room. */
    enum {
        NO_SHORTAGE,
        SHORT,
        AWAITS_ROOM,
        HAS_WAITED
    } shortage;
    uint64_t own_frees_seen; /* when it began to wait */

    struct chunk *chunk;
    uint64_t zeroing; /* its number, once it has started */
};

static bool is_at_rest(const struct allocation *allocation)
{
    return allocation->workspace && allocation->workspace->is_at_rest;
}

/* Whether the job's running work waits for it. */
static bool is_hurried(const struct allocation *allocation)
{
    return allocation->workspace && !allocation->workspace->is_at_rest;
}

static void stop_waiting(struct allocation *allocation)
{
    if (allocation->shortage == AWAITS_ROOM)
        suspension_withdraw(allocation->call.attachment);
    allocation->shortage = NO_SHORTAGE;
}

/* Only while its job's regions are on the device. */
static bool take_chunk(struct allocation *allocation)
{
    struct tenant *tenant = allocation->call.tenant;
    struct allocator *allocator = &tenant->device->memory->allocator;
    uint64_t peak = allocator->stats.peak_bytes_in_use;
    allocation->chunk = allocator_take(allocator, allocation->size, tenant->attachment->id);
    if (!allocation->chunk && (!regions_can_move(tenant->device) ||
                               tenant->memory_bytes + allocation->size <= TINY_JOB_BYTES))
        allocation->chunk = allocator_take(allocator, allocation->size, COMMON);
    /* To the job, what it has parked is not in use. */
    if (allocator->stats.peak_bytes_in_use > peak)
        allocator->stats.peak_bytes_in_use =
            MAX(peak, allocator->stats.bytes_in_use - parking_bytes(tenant));
    return allocation->chunk;
}

/* Parked tensors never make the pool grow, or anybody wait. */
static bool find_chunk(struct allocation *allocation)
{
    return allocation->chunk || take_chunk(allocation) ||
           (parking_recall_all(allocation->call.attachment->executor) && take_chunk(allocation));
}

static uint64_t holder_of_growth(const struct allocation *allocation)
{
    const struct tenant *tenant = allocation->call.tenant;
    bool is_tiny = tenant->memory_bytes + allocation->size <= TINY_JOB_BYTES;
    return is_tiny && HASH_COUNT(tenant->device->executor->by_id) > CROWD
               ? COMMON
               : regions_holder_for(tenant);
}

/* Before the answer, which lets a plugin's thread free its workspace. */
static void delist(struct allocation *allocation)
{
    struct attachment *attachment = allocation->call.attachment;
    struct residence *residence = &attachment->residence;
    stop_waiting(allocation);
    residence->allocations--;
    residence->active_ns = allocation->call.tenant->device->scheduler.now;
    if (is_at_rest(allocation)) {
        residence->paused_calls--;
        if (allocation->has_paused)
            streams_forgive(attachment, clock_now() - allocation->asked_ns);
    }
}

static void answer(struct allocation *allocation, const struct status *failure)
{
    DL_DELETE(allocation->call.tenant->device->memory->allocations, allocation);
    if (!allocation->workspace)
        call_answer(allocation->call, NULL, failure);
    else if (failure)
        workspace_answer(allocation->workspace, NULL, false, failure);
    free(allocation->refusal);
    free(allocation);
}

static void deliver(struct allocation *allocation)
{
    struct status status;
    struct tenant *tenant = allocation->call.tenant;
    struct chunk *chunk = allocation->chunk;
    bool is_dirty = !chunk_is_clean_for(chunk, tenant->attachment->id);
    struct storage *storage = storage_new(tenant, chunk, allocation->charge, allocation->size);
    bool ok = true;
    delist(allocation);
    if (allocation->workspace) {
        /* The plugin need not overwrite it all. */
        if (is_dirty)
            chunk->owned = 0;
        workspace_answer(allocation->workspace, storage, is_dirty, NULL);
    } else {
        ok = tensor_open(tenant, storage, &allocation->handle, &status);
        storage_release(storage);
        parking_open(tenant->attachment);
    }
    answer(allocation, ok ? NULL : &status);
}

static void give_up(struct allocation *allocation, const struct status *cause)
{
    struct device *device = allocation->call.tenant->device;
    struct status status = *cause;
    executor_check_context(device->executor, cause);
    delist(allocation);
    meter_refund(&allocation->charge);
    if (allocation->workspace)
        status_prefix(&status, "OOM when allocating a workspace of %s",
                      format_size(allocation->size).text);
    else if (cause->reason == REASON_DEVICE_FULL || cause->reason == REASON_QUOTA)
        status_set(&status, cause->code, cause->reason,
                   "OOM when allocating tensor of shape %s and type %s (%s): %s; this attachment "
                   "holds %s",
                   allocation->shape.text, dtype_name(allocation->dtype),
                   format_size(allocation->size).text, cause->message,
                   format_size(allocation->call.tenant->memory_bytes).text);
    if (allocation->chunk) {
        allocator_give(&device->memory->allocator, allocation->chunk);
        device->memory->frees++;
        regions_trim(device);
    }
    answer(allocation, &status);
}

/* Returns whether it was answered, or its zeroing was queued. */
static bool make_clean(struct allocation *allocation)
{
    struct tenant *tenant = allocation->call.tenant;
    struct status status;
    if (!allocation->zeroing && !allocation->workspace &&
        !chunk_is_clean_for(allocation->chunk, tenant->attachment->id))
        return (allocation->zeroing = zeroing_start(tenant, allocation->chunk));
    enum zeroing_state state =
        allocation->zeroing ? zeroing_poll(tenant, allocation->zeroing, &status) : ZEROING_DONE;
    if (state == ZEROING_DONE)
        deliver(allocation);
    else if (state == ZEROING_FAILED)
        give_up(allocation, &status);
    return state != ZEROING_PENDING;
}

/* The last resort: a gap in another job's region, which then cannot leave the device. */
static void borrow(struct allocation *allocation)
{
    if (!allocation->chunk && allocation->call.attachment->residence.state == RESIDENT)
        allocation->chunk =
            allocator_borrow(&allocation->call.tenant->device->memory->allocator, allocation->size);
}

static void grown(void *context, const struct status *refusal, bool is_ledgers)
{
    struct allocation *allocation = context;
    struct device *device = allocation->call.tenant->device;
    allocation->growing = false;
    /* At once, or a trim could find the region empty and take it away again. */
    if (allocation->call.attachment->residence.state > DRAINING || find_chunk(allocation) ||
        !refusal || regions_trim(device))
        return;
    *(allocation->refusal = NEW(struct status)) = *refusal;
    bool has_waited = allocation->shortage == HAS_WAITED &&
                      allocation->own_frees_seen == allocation->call.tenant->frees;
    allocation->shortage = has_waited ? HAS_WAITED : NO_SHORTAGE;
    if (is_ledgers && !has_waited && device->executor->paging.is_on)
        allocation->shortage = SHORT;
    else
        borrow(allocation);
}

/* The ledger's own refusal stands, with what the supervisor adds to it. */
static void waited(void *context, const struct status *refusal)
{
    struct allocation *allocation = context;
    struct status *first = allocation->refusal;
    allocation->shortage = HAS_WAITED;
    if (!refusal) {
        if (!allocation->chunk)
            take_chunk(allocation);
        return;
    }
    if (*refusal->message)
        (void)fail_as(first, first->code, first->reason, "%s; %s", first->message,
                      refusal->message);
    borrow(allocation);
}

/* Returns whether it is waiting for room, or will be. */
static bool await_room(struct device *device, struct allocation *allocation)
{
    struct tenant *tenant = allocation->call.tenant;
    if (allocation->shortage == AWAITS_ROOM)
        return true;
    if (allocation->shortage != SHORT || (!allocation->workspace && tenant->pending_free_bytes))
        return false;
    struct shortage shortage = {regions_round(device, allocation->size), device->index,
                                is_hurried(allocation), waited, allocation};
    if (!suspension_seek_room(tenant->attachment, shortage))
        return !is_hurried(allocation);
    regions_trim_of(tenant);
    allocation->shortage = AWAITS_ROOM;
    allocation->has_paused = true;
    allocation->own_frees_seen = tenant->frees;
    return true;
}

static void charged(struct charge *charge, const struct status *refusal)
{
    struct allocation *allocation = CONTAINER_OF(charge, struct allocation, charge);
    allocation->standing = refusal ? UNCHARGED : CHARGED;
    if (refusal)
        *(allocation->refusal = NEW(struct status)) = *refusal;
}

/* Then no free can help it. */
static bool is_past_quota(const struct allocation *allocation)
{
    uint64_t quota = allocation->call.attachment->terms.memory_limit;
    return quota && allocation->size > quota;
}

/* Forgets a refusal if memory has been freed since. Returns whether it gave up. */
static bool weigh_refusal(struct device *device, struct allocation *allocation, uint64_t now)
{
    /* Other jobs' frees must not keep it asking for ever. */
    if (allocation->call.tenant->pending_free_bytes)
        allocation->deadline_ns = now + PATIENCE;
    if (!allocation->refusal)
        return false;
    bool patient = !allocation->workspace && now < allocation->deadline_ns &&
                   !is_past_quota(allocation) &&
                   allocation->refusal->code == CODE_RESOURCE_EXHAUSTED;
    bool is_own = allocation->is_own;
    if (patient && (is_own ? allocation->call.tenant->frees : device->memory->frees) !=
                       allocation->frees_seen) {
        free(allocation->refusal);
        allocation->refusal = NULL;
        return false;
    }
    if (patient &&
        (is_own ? allocation->call.tenant->pending_free_bytes : device->memory->pending_free_bytes))
        return false;
    give_up(allocation, allocation->refusal);
    return true;
}

/* Returns whether it was answered, or its zeroing was queued. */
static bool seek_room(struct device *device, struct allocation *allocation, uint64_t now)
{
    const struct tenant *tenant = allocation->call.tenant;
    bool waits = allocation->refusal && await_room(device, allocation);
    if (!waits && weigh_refusal(device, allocation, now))
        return true;
    struct status silence;
    if (waits ? uplink_has_timed_out(&device->executor->uplink, &allocation->wait, &silence)
              : !allocation->refusal && regions_time_out(device, &allocation->wait, &silence)) {
        give_up(allocation, &silence);
        return true;
    }
    if (allocation->refusal)
        return false;
    bool runs_ahead = !allocation->workspace &&
                      tenant->pending_free_bytes >= MAX(RUN_AHEAD_BYTES, 2 * allocation->size) &&
                      now < allocation->asked_ns + PATIENCE;
    if (!runs_ahead &&
        allocator_adopt(&device->memory->allocator, allocation->size,
                        holder_of_growth(allocation)) &&
        take_chunk(allocation))
        return make_clean(allocation);
    if (!device->memory->growth && !runs_ahead) {
        allocation->growing = true;
        allocation->is_own = false;
        allocation->frees_seen = device->memory->frees;
        regions_grow(device, allocation->size, holder_of_growth(allocation), grown, allocation);
    }
    return false;
}

static void seek_charge(struct device *device, struct allocation *allocation)
{
    struct tenant *tenant = allocation->call.tenant;
    uint64_t bytes = allocator_round(&device->memory->allocator, allocation->size);
    uint64_t quota = tenant->attachment->terms.memory_limit;
    if (quota && tenant->memory_bytes + bytes > quota)
        parking_recall(tenant->attachment);
    allocation->standing = CHARGING;
    allocation->is_own = tenant->memory_bytes + bytes > quota;
    allocation->frees_seen = allocation->is_own ? tenant->frees : device->memory->frees;
    meter_charge(tenant, &allocation->charge, bytes, false, charged);
}

/* False if it has to wait for an earlier allocation of its job. */
static bool overtake(struct device *device, const struct allocation *allocation)
{
    struct allocation *first = device->memory->allocations;
    while (first != allocation && (first->call.tenant != allocation->call.tenant || first->chunk))
        first = first->next;
    uint64_t bytes =
        first == allocation ? 0 : allocator_round(&device->memory->allocator, allocation->size);
    if (bytes > OVERTAKING_BYTES - first->overtaken_bytes)
        return false;
    first->overtaken_bytes += bytes;
    return true;
}

static bool cancel(struct allocation *allocation)
{
    give_up(allocation,
            &(struct status){CODE_CANCELLED, REASON_NONE, "the job no longer wants it"});
    return true;
}

/* Then the supervisor, a worker or the device has yet to call back, and it must stay. */
static bool is_under_way(const struct allocation *allocation)
{
    return allocation->growing || allocation->standing == CHARGING || allocation->zeroing;
}

/*
 * A call that is at rest would go on with its memory gone if it were refused. So even when its job
 * has left, it waits, for the end of its private executor.
 */
static bool awaits_wake(struct allocation *allocation)
{
    struct attachment *attachment = allocation->call.attachment;
    if (attachment->residence.state == RESIDENT || is_hurried(allocation) ||
        (attachment->detached && !allocation->workspace))
        return false;
    attachment_want_memory(attachment);
    return allocation->has_paused = true;
}

/* Returns whether the allocation was answered, or its zeroing was queued. */
static bool advance(struct device *device, struct allocation *allocation, uint64_t now)
{
    struct status silence;
    if (allocation->growing && regions_time_out(device, &allocation->wait, &silence)) {
        regions_disown(device);
        allocation->growing = false;
    }
    if (is_under_way(allocation))
        return allocation->zeroing && make_clean(allocation);
    if (awaits_wake(allocation))
        return false;
    if (allocation->call.attachment->detached)
        return cancel(allocation);
    if (allocation->standing == UNCHARGED && weigh_refusal(device, allocation, now))
        return true;
    if (allocation->standing == UNCHARGED && !allocation->refusal &&
        (allocation->workspace || is_past_quota(allocation) || overtake(device, allocation)))
        seek_charge(device, allocation);
    if (allocation->standing != CHARGED)
        return false;
    if (!find_chunk(allocation))
        return seek_room(device, allocation, now);
    stop_waiting(allocation);
    return make_clean(allocation);
}

static void enlist(struct allocation wanted)
{
    struct device *device = wanted.call.tenant->device;
    struct allocation *allocation = NEW(struct allocation);
    *allocation = wanted;
    allocation->wait = attachment_wait(wanted.call.attachment);
    allocation->asked_ns = allocation->wait.since_ns;
    allocation->deadline_ns = allocation->asked_ns + PATIENCE;
    DL_APPEND(device->memory->allocations, allocation);
    wanted.call.attachment->residence.allocations++;
    wanted.call.attachment->residence.paused_calls += is_at_rest(allocation);
    /* One that is past the quota too is refused for that, which the job sees as the size. */
    uint64_t quota = wanted.call.attachment->terms.memory_limit;
    if (wanted.size > device->info->max_tensor_bytes &&
        !(quota && quota < device->info->max_tensor_bytes && wanted.size <= INT64_MAX)) {
        struct status status;
        status_set(&status, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL,
                   "the device's largest tensor is %s",
                   format_size(device->info->max_tensor_bytes).text);
        give_up(allocation, &status);
    }
}

bool allocation_start(struct call call, const Devmux__Request *request, int fd,
                      struct status *status)
{
    (void)fd;
    const Devmux__CreateTensor *wanted = request->create_tensor;
    uint64_t size = 0;
    if (!shape_bytes(wanted->dtype, wanted->n_shape, wanted->shape, &size, status))
        return false;
    if (!size)
        return invalid(status, "an empty tensor needs no memory");
    enlist((struct allocation){.call = call,
                               .handle = wanted->handle,
                               .size = size,
                               .dtype = wanted->dtype,
                               .shape = format_shape(wanted->n_shape, wanted->shape)});
    return true;
}

void allocations_take_workspaces(struct executor *executor)
{
    for (struct workspace *each = NULL; (each = workspace_next_request(executor));)
        enlist((struct allocation){.call = {each->tenant->attachment, 0, each->tenant},
                                   .workspace = each,
                                   .size = each->block.size});
}

void allocation_withdraw(struct attachment *attachment, uint64_t handle)
{
    struct allocation *each = NULL;
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        DL_FOREACH(attachment->executor->devices[i].memory->allocations, each)
            each->is_withdrawn |=
                !each->workspace && each->call.attachment == attachment && each->handle == handle;
}

bool allocations_serve(struct device *device, uint64_t now)
{
    bool moved = false;
    struct allocation *allocation = NULL;
    struct allocation *next = NULL;
    DL_FOREACH_SAFE(device->memory->allocations, allocation, next)
        moved |= advance(device, allocation, now) ||
                 (allocation->is_withdrawn && !is_under_way(allocation) && cancel(allocation));
    return moved;
}
