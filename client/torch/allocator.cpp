/* The pool, behind the interface that torch allocates and counts through. Any thread. */
#include "client/torch/allocator.h"

#include "client/torch/errors.h"
#include "client/torch/pinned.h"
#include "client/torch/pool.h"
#include "client/torch/prediction.h"

namespace devmux
{
namespace
{

template <typename Visit> void each_stat(Stats &stats, Visit visit)
{
    for (auto *array : {&stats.allocation, &stats.allocated_bytes, &stats.requested_bytes,
                        &stats.segment, &stats.reserved_bytes})
        for (auto &stat : *array)
            visit(stat);
}

struct PoolAllocator final : c10::DeviceAllocator {
    c10::DataPtr allocate(size_t size) override
    {
        return allocate_on(Device::at(-1), is_rehearsing ? 0 : size);
    }

    /* Only storages that are copied on write need it, and `_lazy_clone` makes none. */
    void copy_data(void *, const void *, size_t) const override
    {
        TORCH_CHECK_NOT_IMPLEMENTED(false, "devmux has no storages that are copied on write");
    }

    bool initialized() override
    {
        return true;
    }

    void emptyCache(c10::MempoolId_t) override
    {
        if (is_in_bad_fork())
            return;
        release_idle_pinned();
        for (int index = 0; index < MAX_DEVICES; index++)
            if (Device *device = Device::if_open(static_cast<c10::DeviceIndex>(index)))
                release_empty_segments(*device);
    }

    void recordStream(const c10::DataPtr &, c10::Stream) override
    {
    }

    Stats getDeviceStats(c10::DeviceIndex index) override
    {
        Stats stats;
        with_stats(index, [&](Stats &kept) { stats = kept; });
        stats.active = stats.allocation;
        stats.active_bytes = stats.allocated_bytes;
        return stats;
    }

    void resetAccumulatedStats(c10::DeviceIndex index) override
    {
        with_stats(index, [](Stats &stats) {
            each_stat(stats, [](auto &stat) { stat.reset_accumulated(); });
            stats.num_ooms = stats.num_device_alloc = stats.num_device_free = 0;
        });
    }

    void resetPeakStats(c10::DeviceIndex index) override
    {
        with_stats(index,
                   [](Stats &stats) { each_stat(stats, [](auto &stat) { stat.reset_peak(); }); });
    }

    /* As the job sees the device: its quota, less what it holds. */
    std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override
    {
        devmux_device *handle = Device::at(index).handle;
        const devmux_device_info *info = nullptr;
        devmux_device_stats stats = {.size = sizeof stats};
        check(devmux_device_get_stats(handle, &stats));
        check(devmux_device_get_info(handle, &info));
        return {info->memory_bytes - std::min(info->memory_bytes, stats.memory_bytes),
                info->memory_bytes};
    }
};

} // namespace

c10::DeviceAllocator &device_allocator()
{
    static auto *one = new PoolAllocator;
    return *one;
}

} // namespace devmux
