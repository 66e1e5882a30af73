/* Answering libtorch's allocations. Any thread, under one lock. */
#include "backends/torch/memory.h"

#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/Exception.h>

#include <cstdio>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "backends/torch/arena.h"
#include "backends/torch/platform.h"
#include "proto/torch/error_kinds.h"

namespace devmux::memory
{
namespace
{

/* No quota counts the heap, so a call has only this much of it. */
constexpr int64_t HEAP_BYTES_OF_CALL = 16 << 20;

enum class Source {
    Heap,
    Slot,
    Scratch,
    Block,
    HandedOver,
};

struct Allocation {
    Source source;
    size_t size;
    devmux_plugin_block *block = nullptr;
    int64_t ordinal = -1;
    uint64_t number = 0; /* among all that were ever noted */
};

struct Step {
    uint64_t number;
    size_t size; /* 0 for a release */
};

struct State {
    std::mutex lock;
    const devmux_plugin_services *services = nullptr;
    const devmux_plugin_call *call = nullptr;
    std::unordered_map<const void *, Allocation> live;
    size_t borrowed = 0;    /* of those, in the job's memory */
    int64_t heap_bytes = 0; /* taken less released, in this call */

    std::vector<Slot> *slots = nullptr; /* by size, then ordinal */
    std::vector<int64_t> seen;          /* of each size, at the index of its first slot */
    char *scratch = nullptr;
    size_t scratch_size = 0;
    Arena arena;

    bool is_noting = false;
    std::unordered_map<size_t, int64_t> counts;
    std::vector<Step> steps;
    uint64_t last_number = 0, first_number = 0;
};

/* Never destroyed, since libtorch's own statics free their tensors as the process ends. */
State &state = *new State;

bool comes_before(const Slot &a, const Slot &b)
{
    return std::pair(a.size, a.ordinal) < std::pair(b.size, b.ordinal);
}

void *take_slot(size_t size)
{
    std::vector<Slot> &slots = *state.slots;
    auto first = std::lower_bound(slots.begin(), slots.end(), Slot{size, -1}, comes_before);
    if (first == slots.end() || first->size != size)
        return nullptr;
    Slot wanted{size, state.seen[first - slots.begin()]++};
    auto found = std::lower_bound(first, slots.end(), wanted, comes_before);
    return found == slots.end() || comes_before(wanted, *found) ? nullptr : found->address;
}

void *borrow(void *address, Source source, size_t size)
{
    TORCH_CHECK(state.live.try_emplace(address, Allocation{source, size}).second,
                "the call's results overlap");
    state.borrowed++;
    return address;
}

bool suits_heap(size_t size, size_t most = platform::most_heap_bytes)
{
    if (!state.call)
        return platform::most_heap_bytes;
    return size <= most && state.heap_bytes < HEAP_BYTES_OF_CALL;
}

/* Zeroed, since the heap has held the data of other jobs. */
void *take_heap(size_t size)
{
    void *address = std::memset(c10::alloc_cpu(size), 0, size);
    state.live[address] = {Source::Heap, size};
    state.heap_bytes += static_cast<int64_t>(size);
    return address;
}

void *take_block(size_t size)
{
    TORCH_CHECK(state.call, "device memory was asked for outside an operator");
    devmux_plugin_error error;
    bool is_at_rest = platform::come_to_rest();
    devmux_plugin_block *block = (is_at_rest ? state.services->acquire_at_rest
                                             : state.services->acquire)(state.call, size, &error);
    TORCH_CHECK_WITH(OutOfMemoryError, block,
                     state.call->wants_reply ? DEVMUX_REFUSED_SHORTAGE ": " : "", error.message);
    if (block->is_dirty)
        platform::clear(block->address, size);
    state.live[block->address] = {Source::Block, size, block};
    return block->address;
}

/* NULL if there is no room. */
void *take_scratch(size_t size)
{
    size_t offset = state.arena.take(size, state.scratch_size);
    return offset == Arena::NO_ROOM ? nullptr
                                    : borrow(state.scratch + offset, Source::Scratch, size);
}

/* The job's scratch is the last resort, since libtorch may keep what a first run allocates. */
void *take_block_or_scratch(size_t size)
{
    try {
        return take_block(size);
    } catch (const c10::OutOfMemoryError &) {
        if (void *address = take_scratch(size))
            return address;
        throw;
    }
}

/* A predicted call may need more than its scratch, and the job cannot make room and try again. */
void *take_block_or_heap(size_t size)
{
    try {
        return take_block(size);
    } catch (const c10::OutOfMemoryError &) {
        if (platform::most_heap_bytes &&
            std::cmp_less_equal(size, HEAP_BYTES_OF_CALL - state.heap_bytes))
            return take_heap(size);
        throw;
    }
}

void *take_noted(size_t size)
{
    bool is_small = suits_heap(size);
    void *address = is_small ? take_heap(size) : take_block_or_scratch(size);
    Allocation &allocation = state.live[address];
    allocation.ordinal = state.counts[size]++;
    allocation.number = ++state.last_number;
    if (!is_small)
        state.steps.push_back({allocation.number, size});
    return address;
}

} // namespace

void open(const devmux_plugin_services &services)
{
    state.services = &services;
}

void *allocate(size_t size)
{
    if (!size)
        return nullptr;
    std::lock_guard guard(state.lock);
    if (state.is_noting)
        return take_noted(size);
    if (void *slot = state.slots ? take_slot(size) : nullptr)
        return borrow(slot, Source::Slot, size);
    if (suits_heap(size))
        return take_heap(size);
    if (void *address = state.slots ? take_scratch(size) : nullptr)
        return address;
    /* A predicted call has no scratch for what took the heap in a call of half its size. */
    return suits_heap(size, 2 * platform::most_heap_bytes) ? take_heap(size)
                                                           : take_block_or_heap(size);
}

void *allocate_block(size_t size)
{
    std::lock_guard guard(state.lock);
    return take_block(size);
}

void release(void *address)
{
    if (!address)
        return;
    std::lock_guard guard(state.lock);
    auto found = state.live.extract(address);
    /* What libtorch took before the plugin opened is the heap's. */
    Allocation allocation = found ? found.mapped() : Allocation{Source::Heap, 0};
    state.borrowed -= allocation.source == Source::Slot || allocation.source == Source::Scratch;
    if (allocation.source == Source::Heap) {
        state.heap_bytes -= static_cast<int64_t>(allocation.size);
        c10::free_cpu(address);
    }
    if (allocation.source == Source::Scratch)
        state.arena.give(static_cast<char *>(address) - state.scratch);
    if (state.is_noting && allocation.number >= state.first_number)
        state.steps.push_back({allocation.number, 0});
    if (allocation.source != Source::Block)
        return;
    platform::wait();
    state.services->release(allocation.block);
}

CallScope::CallScope(const devmux_plugin_call &call)
{
    std::lock_guard guard(state.lock);
    state.call = &call;
    state.heap_bytes = 0;
}

/* Memory of the job's that libtorch has kept would be written behind the job's back. */
CallScope::~CallScope()
{
    end_operator();
    std::lock_guard guard(state.lock);
    if (state.borrowed) {
        std::fprintf(stderr, "%s has kept memory that is the job's\n", state.call->operation);
        std::abort();
    }
    state.call = nullptr;
}

void begin_operator(std::vector<Slot> &slots, void *scratch, size_t scratch_size)
{
    std::lock_guard guard(state.lock);
    state.scratch = static_cast<char *>(scratch);
    state.scratch_size = scratch_size;
    state.is_noting = state.call->wants_reply;
    if (state.is_noting) {
        state.counts = {};
        state.steps.clear();
        state.first_number = state.last_number + 1;
        return;
    }
    std::sort(slots.begin(), slots.end(), comes_before);
    state.slots = &slots;
    state.seen.assign(slots.size(), 0);
}

void end_operator()
{
    platform::end_operator();
    std::lock_guard guard(state.lock);
    state.is_noting = false;
    state.slots = nullptr;
}

int64_t ordinal_of(const void *address, size_t size)
{
    std::lock_guard guard(state.lock);
    auto found = state.live.find(address);
    bool is_own = found != state.live.end() && found->second.size == size &&
                  found->second.number >= state.first_number;
    return is_own ? found->second.ordinal : -1;
}

/* What was never released is a result, or is libtorch's for good, and takes no scratch. */
size_t scratch_needed()
{
    std::lock_guard guard(state.lock);
    std::unordered_map<uint64_t, size_t> offsets;
    for (const Step &step : state.steps)
        if (!step.size)
            offsets[step.number] = 0;
    Arena arena;
    for (const Step &step : state.steps) {
        auto found = offsets.find(step.number);
        if (found != offsets.end() && step.size)
            found->second = arena.take(step.size, SIZE_MAX);
        else if (found != offsets.end())
            arena.give(found->second);
    }
    return arena.peak;
}

int64_t offset_in_scratch(const void *address, size_t size)
{
    std::lock_guard guard(state.lock);
    auto found = state.live.find(address);
    bool is_there = found != state.live.end() && found->second.source == Source::Scratch &&
                    found->second.size == size;
    return is_there ? static_cast<const char *>(address) - state.scratch : -1;
}

bool hand_over(const void *address)
{
    std::lock_guard guard(state.lock);
    auto found = state.live.find(address);
    if (found == state.live.end() || found->second.source != Source::Block)
        return false;
    TORCH_CHECK(state.services->hand_over(state.call, found->second.block),
                "it has more results than devmux can pass");
    found->second.source = Source::HandedOver;
    return true;
}

} // namespace devmux::memory
