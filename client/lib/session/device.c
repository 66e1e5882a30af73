/* The calls on a device as a whole. Any thread. */

#include <string.h>
#include <sys/param.h>

#include "client/lib/base/listing.h"
#include "client/lib/queue/api_call.h"
#include "client/lib/queue/progress.h"
#include "client/lib/queue/recording.h"
#include "client/lib/queue/sync.h"

devmux_code devmux_device_get_info(devmux_device *device, const devmux_device_info **info)
{
    struct api_call call;
    struct device *found = api_call_begin(&call, "describe a device", device, HANDLE_DEVICE);
    bool ok = found && require(info, &call.status);
    if (ok) {
        if (call.attachment->link->lost.code == CODE_OK)
            link_check_in(call.attachment->link);
        device_info_resize(&found->info, call.device->described);
        *info = &found->info;
    }
    return api_call_end(&call, ok);
}

/* Every queue is waited for and renewed, and the failure with the earliest cause is reported. */
static bool sync_all(const struct device *device, struct status *status)
{
    struct attachment *attachment = device->attachment;
    struct completion *ends[MAX_STREAMS];
    size_t count = 0;
    bool ok = true;
    for (uint32_t i = 0; ok && i < attachment->queue_count; i++) {
        struct queue *queue = attachment->queues[i];
        if (queue->device == device &&
            (queue->completed < queue->submitted || queue->completions || queue->failure))
            count += ok = (ends[count] = completion_at_end(queue, status));
    }
    bool finished = true;
    for (size_t i = 0; finished && i < count; i++)
        finished = completion_try_finish(attachment, ends[i], status);
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        struct status failure;
        uint64_t fault = ends[i]->failure ? ends[i]->failure->fault : 0;
        if (finished && !completion_wait(attachment, ends[i], &failure) && fault < earliest) {
            *status = failure;
            earliest = fault;
            ok = false;
        }
        completion_release(ends[i]);
    }
    return ok && finished && link_check(attachment->link, status);
}

devmux_code devmux_device_sync(devmux_device *device)
{
    struct api_call call;
    return api_call_end(
        &call, api_call_begin(&call, "sync", device, HANDLE_DEVICE) &&
                   recording_check_none(call.attachment, call.device, "a wait", &call.status) &&
                   sync_all(call.device, &call.status));
}

static devmux_device_stats stats_from(const Devmux__Stats *stats)
{
    static const Devmux__Usage no_usage = DEVMUX__USAGE__INIT;
    static const Devmux__AllocatorStats no_allocator = DEVMUX__ALLOCATOR_STATS__INIT;
    const Devmux__Usage *usage = stats->usage ? stats->usage : &no_usage;
    const Devmux__AllocatorStats *allocator = stats->allocator ? stats->allocator : &no_allocator;
    return (devmux_device_stats){
        .memory_bytes = usage->memory_bytes,
        .buffer_bytes = usage->buffer_bytes,
        .device_time_ns = usage->device_time_ns,
        .launches = usage->launches,
        .queued_commands = usage->queued_commands,
        .num_allocs = allocator->num_allocs,
        .bytes_in_use = allocator->bytes_in_use,
        .peak_bytes_in_use = allocator->peak_bytes_in_use,
        .largest_alloc_size = allocator->largest_alloc_size,
        .bytes_limit = allocator->bytes_limit,
        .pool_bytes = allocator->pool_bytes,
        .peak_pool_bytes = allocator->peak_pool_bytes,
        .largest_free_block_bytes = allocator->largest_free_block_bytes,
    };
}

devmux_code devmux_device_get_stats(devmux_device *device, devmux_device_stats *stats)
{
    struct api_call call;
    Devmux__Request request = REQUEST(GET_STATS, get_stats, &empty_message);
    ANSWER(answer);
    if (api_call_begin(&call, "get statistics", device, HANDLE_DEVICE))
        request.device = call.device->index;
    bool ok = call.device && require(stats, &call.status) &&
              (stats->size >= sizeof stats->size ||
               invalid(&call.status, "the statistics' size is unset; set .size to their sizeof")) &&
              link_call(call.attachment->link, &request, -1, DEVMUX__REPLY__BODY_STATS, &answer,
                        &call.status);
    if (ok) {
        devmux_device_stats all = stats_from(answer.reply->stats);
        all.size = stats->size;
        all.num_allocs += call.device->reuses;
        if (all.peak_bytes_in_use < call.device->peak_tensor_bytes)
            all.peak_bytes_in_use = call.device->peak_tensor_bytes;
        memcpy(stats, &all, MIN(all.size, sizeof all));
    }
    return api_call_end(&call, ok);
}
