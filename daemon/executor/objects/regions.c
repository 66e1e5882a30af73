/* Leases and regions. The executor's loop, except the tasks' `run`, which is the housekeeper's. */
#include "daemon/executor/objects/regions.h"

#include <sys/param.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/host_copy.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/parking.h"
#include "proto/base/heap.h"

struct growth {
    struct task task;
    struct device *device;
    growth_callback *done;
    void *context;
    uint64_t holder, least, granted, size;
    bool is_asking;  /* the ledger's answer is awaited */
    bool is_lease;   /* it makes no region, and the caller takes the lease */
    bool overtook;   /* it asked while regions were on their way back */
    bool is_refused; /* by the ledger */
    struct backend_region *region;
    struct status failure;
};

struct removal {
    struct task task;
    struct device *device;
    void *region;
    uint64_t leased_bytes;
};

bool regions_can_move(const struct device *device)
{
    const struct backend_paging *paging = device->backend->paging;
    return device->executor->paging.is_on && paging &&
           (!paging->page_bytes || paging->page_bytes(device->vendor));
}

uint64_t regions_page(const struct device *device)
{
    const struct backend_paging *paging = device->backend->paging;
    uint64_t page = paging && paging->page_bytes ? paging->page_bytes(device->vendor) : 0;
    return MAX(page, device->memory->allocator.granule);
}

uint64_t regions_round(const struct device *device, uint64_t size)
{
    uint64_t page = regions_page(device);
    return roundup(size, page);
}

uint64_t regions_holder_for(const struct tenant *tenant)
{
    return regions_can_move(tenant->device) ? tenant->attachment->id : COMMON;
}

static Devmux__Lease lease_of(const struct device *device, uint64_t bytes, uint64_t least)
{
    Devmux__Lease lease = DEVMUX__LEASE__INIT;
    lease.device = device->index;
    lease.bytes = bytes;
    lease.least_bytes = least;
    return lease;
}

void regions_give_back(struct device *device, uint64_t bytes)
{
    Devmux__Lease lease = lease_of(device, bytes, 0);
    if (bytes)
        uplink_report(&device->executor->uplink, &REPORT(GIVE_BACK, give_back, &lease));
}

static void finish_growth(struct task *task);

static void ask_ledger(struct task *task)
{
    struct growth *growth = (struct growth *)task;
    struct device *device = growth->device;
    uint64_t wanted =
        MIN(allocator_growth(&device->memory->allocator, growth->least, growth->holder),
            device->info->max_tensor_bytes);
    growth->is_refused = false;
    wanted = growth->is_lease ? 0 : wanted;
    growth->overtook = device->memory->removals;
    if (device->info->is_cpu) {
        if (!meter_check_host(device->executor, growth->least, false, &growth->failure)) {
            finish_growth(task);
            return;
        }
        wanted = MIN(wanted, meter_host_room(device->executor) / 2);
    }
    growth->is_asking = true;
    Devmux__Lease lease = lease_of(device, MAX(wanted, growth->least), growth->least);
    uplink_report(&device->executor->uplink, &REPORT(LEASE, lease, &lease));
}

void regions_grow(struct device *device, uint64_t size, uint64_t holder, growth_callback *done,
                  void *context)
{
    struct growth *growth = device->memory->growth = NEW(struct growth);
    growth->task.done = ask_ledger;
    growth->device = device;
    growth->holder = holder;
    growth->done = done;
    growth->context = context;
    growth->least = regions_round(device, size);
    worker_push(&device->executor->workers.housekeeper, &growth->task);
}

void regions_lease(struct device *device, uint64_t size, growth_callback *done, void *context)
{
    regions_grow(device, size, COMMON, done, context);
    device->memory->growth->is_lease = true;
    device->memory->growth->least = size;
}

/* Programs outside devmux use the device too, so the vendor can refuse what the ledger grants. */
static void create_region(struct task *task)
{
    struct growth *growth = (struct growth *)task;
    const struct device *device = growth->device;
    growth->size =
        growth->granted - (growth->is_lease ? 0 : growth->granted % regions_page(device));
    while (!growth->is_lease &&
           !device->backend->region_create(device->vendor, growth->size, &growth->region,
                                           &growth->failure)) {
        bool try_less =
            growth->size > growth->least && growth->failure.reason == REASON_DEVICE_FULL;
        growth->size = try_less ? growth->least : 0;
        if (!try_less)
            return;
    }
}

static void finish_growth(struct task *task)
{
    /* Regions on their way back may make room, so a refusal is tried again behind them. */
    struct growth *refused = (struct growth *)task;
    if (!refused->size && refused->done && refused->overtook) {
        regions_give_back(refused->device, refused->granted);
        refused->granted = 0;
        refused->task = (struct task){.done = ask_ledger};
        worker_push(&refused->device->executor->workers.releaser, task);
        return;
    }
    AUTO_FREE struct growth *growth = (struct growth *)task;
    struct device *device = growth->device;
    device->memory->growth = NULL;
    bool is_unwanted = growth->is_lease && !growth->done;
    regions_give_back(device, growth->granted - (is_unwanted ? 0 : growth->size));
    /* A holder that has left would never make it common. */
    uint64_t holder = attachment_find(device->executor, growth->holder) ? growth->holder : COMMON;
    if (growth->size && !growth->is_lease)
        allocator_add_region(&device->memory->allocator, growth->region, growth->size, holder);
    if (!growth->size)
        executor_check_context(device->executor, &growth->failure);
    if (growth->done)
        growth->done(growth->context, growth->size ? NULL : &growth->failure, growth->is_refused);
    else
        regions_trim(device);
}

bool regions_time_out(const struct device *device, const struct uplink_wait *wait,
                      struct status *cause)
{
    return device->memory->growth && device->memory->growth->is_asking &&
           uplink_has_timed_out(&device->executor->uplink, wait, cause);
}

void regions_disown(struct device *device)
{
    device->memory->growth->done = NULL;
}

void regions_granted(struct device *device, const Devmux__Grant *grant)
{
    struct growth *growth = device->memory->growth;
    if (!growth)
        return;
    growth->is_asking = false;
    growth->granted = grant->bytes;
    if (grant->bytes) {
        growth->task = (struct task){.run = create_region, .done = finish_growth};
        worker_push(&device->executor->workers.housekeeper, &growth->task);
        return;
    }
    growth->is_refused = true;
    status_from_message(&growth->failure, grant->refusal);
    finish_growth(&growth->task);
}

static void destroy_region(struct task *task)
{
    const struct removal *removal = (struct removal *)task;
    removal->device->backend->region_destroy(removal->region);
}

static void finish_removal(struct task *task)
{
    AUTO_FREE struct removal *removal = (struct removal *)task;
    removal->device->memory->removals--;
    removal->device->memory->removal_bytes -= removal->leased_bytes;
    regions_give_back(removal->device, removal->leased_bytes);
}

static bool trim(struct device *device, uint64_t holder)
{
    bool any = false;
    for (struct region found; allocator_remove_empty(&device->memory->allocator, holder, &found);) {
        struct removal *removal = NEW(struct removal);
        *removal = (struct removal){{.run = destroy_region, .done = finish_removal},
                                    device,
                                    found.memory,
                                    found.place == REGION_VACANT ? 0 : found.size};
        device->memory->removals++;
        device->memory->removal_bytes += removal->leased_bytes;
        worker_push(&device->executor->workers.releaser, &removal->task);
        struct attachment *attachment =
            found.copy ? attachment_find(device->executor, found.holder) : NULL;
        if (attachment)
            attachment_has_news(attachment);
        host_copy_destroy(found.copy);
        any = true;
    }
    return any;
}

bool regions_trim(struct device *device)
{
    parking_recall_all(device->executor);
    return trim(device, ANY_HOLDER);
}

void regions_trim_of(struct tenant *tenant)
{
    trim(tenant->device, tenant->attachment->id);
}
