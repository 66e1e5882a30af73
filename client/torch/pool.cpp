/* Best fit with coalescing. Any thread, under one lock, which is not held while waiting. */
#include "client/torch/pool.h"

#include <mutex>
#include <set>

#include "client/torch/errors.h"
#include "client/torch/merging.h"

namespace devmux
{

enum SegmentKind : uint8_t {
    SMALL,
    LARGE,
    ADOPTED,
};

struct Block {
    uintptr_t address;
    size_t size;
    c10::DeviceIndex device;
    SegmentKind kind;
    bool is_free = false;
    std::atomic<bool> is_fresh = false;
    size_t requested = 0;
    Block *before = nullptr, *after = nullptr;
};

namespace
{

constexpr size_t GRANULE = 512;

/*
 * Small blocks have segments of their own, so that one that lives long pins no large segment. The
 * two kinds peak at different times, so the less that counts as small, the less is wasted.
 */
constexpr size_t LARGEST_SMALL_BLOCK = 256 << 10;

/* It is made for a block of either kind that leaves room for another as large. */
constexpr size_t SHARED_SEGMENT = 2 << 20;

constexpr int OFFSET_BITS = 42;
constexpr uintptr_t OFFSET_MASK = (uintptr_t{1} << OFFSET_BITS) - 1;
constexpr size_t MAX_SEGMENTS = 1 << 20;

/*
 * No address with this bit is mapped. A higher one would not do, since AArch64 ignores the top
 * byte. A segment's number lies on both sides of it.
 */
constexpr int TAG_BIT = 55;
constexpr int LOW_NUMBER_BITS = TAG_BIT - OFFSET_BITS;
constexpr size_t LOW_NUMBER_MASK = (1 << LOW_NUMBER_BITS) - 1;

struct BySize {
    bool operator()(const Block *a, const Block *b) const
    {
        return std::pair(a->size, a->address) < std::pair(b->size, b->address);
    }
};

using FreeBlocks = std::set<Block *, BySize>;

struct Pool {
    std::array<FreeBlocks, ADOPTED> free;
    /* Most allocations cut a free block, and most releases join two. These spare them the heap. */
    FreeBlocks::node_type spare_node;
    std::unique_ptr<Block> spare_block;
    size_t empty_large_bytes = 0;
    Merging merging;
    Stats stats;
};

struct Pools {
    std::mutex lock;
    std::array<Pool, MAX_DEVICES> of;
    std::vector<size_t> spare_numbers;
    size_t numbers_used = 0;
};

/* Never destroyed, since tensors outlive the statics. */
Pools &pools = *new Pools;

/* An entry is set before any address in it is given out, so reading it needs no lock. */
std::array<devmux_tensor *, MAX_SEGMENTS> segments;

size_t segment_number(uintptr_t address)
{
    return address >> (TAG_BIT + 1) << LOW_NUMBER_BITS | (address >> OFFSET_BITS & LOW_NUMBER_MASK);
}

uintptr_t segment_address(size_t number)
{
    return number >> LOW_NUMBER_BITS << (TAG_BIT + 1) | uintptr_t{1} << TAG_BIT |
           (number & LOW_NUMBER_MASK) << OFFSET_BITS;
}

size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

inline void count(c10::CachingAllocator::StatArray &stats, const Block &block, size_t amount,
                  bool is_added)
{
    for (auto *stat : {&stats[0], &stats[block.kind == SMALL ? 1 : 2]})
        is_added ? stat->increase(amount) : stat->decrease(amount);
}

void count_use(const Block &block, bool is_added)
{
    Stats &stats = pools.of[block.device].stats;
    count(stats.allocation, block, 1, is_added);
    count(stats.allocated_bytes, block, block.size, is_added);
    count(stats.requested_bytes, block, block.requested, is_added);
}

void count_segment(const Block &block, bool is_added)
{
    Stats &stats = pools.of[block.device].stats;
    count(stats.segment, block, 1, is_added);
    count(stats.reserved_bytes, block, block.size, is_added);
    (is_added ? stats.num_device_alloc : stats.num_device_free)++;
}

Block *add_segment(Device &device, devmux_tensor *tensor, size_t size, SegmentKind kind)
{
    TORCH_CHECK(!pools.spare_numbers.empty() || pools.numbers_used < MAX_SEGMENTS,
                "a job has at most ", MAX_SEGMENTS, " segments of device memory");
    size_t number = pools.spare_numbers.empty() ? pools.numbers_used++ : pools.spare_numbers.back();
    if (!pools.spare_numbers.empty())
        pools.spare_numbers.pop_back();
    segments[number] = tensor;
    auto *block = new Block{segment_address(number), size, device.index, kind};
    count_segment(*block, true);
    return block;
}

/* The caller destroys the tensor, once it has let go of the lock. */
devmux_tensor *remove_segment(Block *whole)
{
    size_t number = segment_number(whole->address);
    count_segment(*whole, false);
    pools.spare_numbers.push_back(number);
    delete whole;
    return std::exchange(segments[number], nullptr);
}

bool is_whole(const Block *block)
{
    return !block->before && !block->after;
}

void add_free(Block *block)
{
    Pool &pool = pools.of[block->device];
    block->is_free = true;
    pool.empty_large_bytes += block->kind == LARGE && is_whole(block) ? block->size : 0;
    if (!pool.spare_node) {
        pool.free[block->kind].insert(block);
        return;
    }
    pool.spare_node.value() = block;
    pool.free[block->kind].insert(std::move(pool.spare_node));
}

Block *take_free(Block *block)
{
    Pool &pool = pools.of[block->device];
    pool.empty_large_bytes -= block->kind == LARGE && is_whole(block) ? block->size : 0;
    pool.spare_node = pool.free[block->kind].extract(block);
    block->is_free = false;
    return block;
}

void absorb_next(Block *block)
{
    Block *next = block->after;
    block->size += next->size;
    if ((block->after = next->after))
        block->after->before = block;
    pools.of[block->device].spare_block.reset(next);
}

void give_back(Block *block)
{
    if (block->after && block->after->is_free)
        absorb_next(take_free(block->after)->before);
    if (block->before && block->before->is_free)
        absorb_next(block = take_free(block->before));
    add_free(block);
}

/* Cuts the block down to `size`, and gives the rest. */
Block *split(Block *block, size_t size)
{
    Block *spare = pools.of[block->device].spare_block.release();
    auto *rest = new (spare ? spare : new Block)
        Block{block->address + size, block->size - size, block->device, block->kind};
    rest->before = block;
    if ((rest->after = block->after))
        rest->after->before = rest;
    block->after = rest;
    block->size = size;
    return rest;
}

/* A forked child's lock may have been another thread's, and its segments are its parent's. */
void free_block(void *context)
{
    auto *block = static_cast<Block *>(context);
    if (is_in_bad_fork())
        return;
    std::unique_lock guard(pools.lock);
    count_use(*block, false);
    if (block->kind == ADOPTED) {
        devmux_tensor *tensor = remove_segment(block);
        guard.unlock();
        devmux_tensor_destroy(tensor);
        return;
    }
    give_back(block);
}

/* `block` is in no free set. */
c10::DataPtr hand_out(Block *block, size_t size)
{
    size_t rounded = round_up(size, GRANULE);
    if (block->size > rounded)
        add_free(split(block, rounded));
    block->is_fresh.store(block->kind != ADOPTED, std::memory_order_relaxed);
    block->requested = size;
    count_use(*block, true);
    Pool &pool = pools.of[block->device];
    pool.merging.note_allocated(pool.stats.allocated_bytes[0].current);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {
        reinterpret_cast<void *>(block->address), block, free_block, {DEVICE_TYPE, block->device}};
}

devmux_tensor *create_segment(Device &device, size_t size)
{
    auto length = static_cast<int64_t>(size);
    devmux_tensor *tensor = nullptr;
    device.waits++;
    if (devmux_tensor_create(device.handle, DEVMUX_U8, 1, &length, &tensor) != DEVMUX_OK &&
        !ran_out_of_memory())
        throw_last_error();
    return tensor;
}

bool release_empty(Device &device, SegmentKind kind)
{
    std::vector<devmux_tensor *> tensors;
    std::unique_lock guard(pools.lock);
    auto &free = pools.of[device.index].free[kind];
    for (auto each = free.begin(); each != free.end();)
        if (Block *block = *each++; is_whole(block))
            tensors.push_back(remove_segment(take_free(block)));
    guard.unlock();
    for (devmux_tensor *tensor : tensors)
        devmux_tensor_destroy(tensor);
    return !tensors.empty();
}

/* If there is no room for it, the pool grows again piece by piece. */
void merge_empty_segments(Device &device, size_t length)
{
    release_empty(device, LARGE);
    devmux_tensor *tensor = create_segment(device, length);
    std::lock_guard guard(pools.lock);
    if (tensor)
        add_free(add_segment(device, tensor, length, LARGE));
}

[[noreturn]] void throw_out_of_memory(Device &device, size_t size)
{
    using c10::CachingAllocator::format_size;
    std::lock_guard guard(pools.lock);
    Stats &stats = pools.of[device.index].stats;
    stats.num_ooms++;
    raise_out_of_memory(c10::str("devmux:", static_cast<int>(device.index),
                                 " is out of memory. Tried to allocate ", format_size(size),
                                 ", with ", format_size(stats.allocated_bytes[0].current),
                                 " allocated and ", format_size(stats.reserved_bytes[0].current),
                                 " reserved by PyTorch. ", devmux_last_error()->message));
}

c10::DataPtr grow(Device &device, size_t size, SegmentKind kind)
{
    size_t least = round_up(size, GRANULE);
    size_t length = least <= SHARED_SEGMENT / 2 ? SHARED_SEGMENT : least;
    devmux_tensor *tensor = create_segment(device, length);
    if (!tensor && (release_empty_segments(device) || length > least))
        tensor = create_segment(device, length = least);
    if (!tensor)
        throw_out_of_memory(device, size);
    std::lock_guard guard(pools.lock);
    return hand_out(add_segment(device, tensor, length, kind), size);
}

} // namespace

void with_stats(c10::DeviceIndex index, c10::function_ref<void(Stats &)> visit)
{
    std::lock_guard guard(pools.lock);
    visit(pools.of.at(or_current(index)).stats);
}

c10::DataPtr allocate_on(Device &device, size_t size)
{
    if (!size)
        return {nullptr, {DEVICE_TYPE, device.index}};
    if (size >> OFFSET_BITS)
        raise_out_of_memory(c10::str("devmux is out of memory. Tried to allocate ", size,
                                     " bytes, and a storage has less than 4 TiB"));
    SegmentKind kind = size <= LARGEST_SMALL_BLOCK ? SMALL : LARGE;
    std::unique_lock guard(pools.lock);
    Pool &pool = pools.of[device.index];
    if (size_t length =
            pool.merging.plan(pool.stats.allocated_bytes[0].current,
                              pool.stats.reserved_bytes[0].current, pool.empty_large_bytes)) {
        guard.unlock();
        merge_empty_segments(device, round_up(length, GRANULE));
        guard.lock();
    }
    auto &free = pool.free[kind];
    Block least{0, round_up(size, GRANULE)};
    auto best = free.lower_bound(&least);
    if (best == free.end()) {
        bool is_hoarding = pool.merging.is_hoarding(pool.stats.reserved_bytes[0].current, size);
        guard.unlock();
        if (is_hoarding && kind == LARGE)
            release_empty(device, LARGE);
        return grow(device, size, kind);
    }
    return hand_out(take_free(*best), size);
}

c10::DataPtr adopt_tensor(Device &device, devmux_tensor *tensor, size_t size)
{
    std::lock_guard guard(pools.lock);
    return hand_out(add_segment(device, tensor, size, ADOPTED), size);
}

Loan::Loan(Device &device)
{
    std::lock_guard guard(pools.lock);
    Block *largest = nullptr;
    for (auto &free : pools.of[device.index].free)
        if (!free.empty() && (!largest || (*free.rbegin())->size > largest->size))
            largest = *free.rbegin();
    if (!largest)
        return;
    pieces.push_back(take_free(largest));
    start = largest->address;
    bytes = {segments[segment_number(start)], start & OFFSET_MASK, largest->size, 0};
}

Loan::~Loan()
{
    std::lock_guard guard(pools.lock);
    for (Block *piece : pieces)
        give_back(piece);
}

c10::DataPtr Loan::keep(size_t offset, size_t size)
{
    std::lock_guard guard(pools.lock);
    uintptr_t address = start + offset;
    size_t rounded = round_up(size, GRANULE);
    auto holder = std::ranges::find_if(pieces, [&](const Block *piece) {
        return piece->address <= address && address + rounded <= piece->address + piece->size;
    });
    TORCH_CHECK(holder != pieces.end(), "the reply has a result outside the job's scratch");
    Block *block = *holder;
    if (block->address < address)
        block = split(block, address - block->address);
    else
        pieces.erase(holder);
    if (block->size > rounded)
        pieces.push_back(split(block, rounded));
    return hand_out(block, size);
}

bool release_empty_segments(Device &device)
{
    bool had_small = release_empty(device, SMALL);
    bool had_large = release_empty(device, LARGE);
    std::lock_guard guard(pools.lock);
    Pool &pool = pools.of[device.index];
    pool.merging = {};
    pool.merging.note_allocated(pool.stats.allocated_bytes[0].current);
    return had_small || had_large;
}

bool is_device_address(uintptr_t address)
{
    size_t number = segment_number(address);
    return (address >> TAG_BIT & 1) && number < MAX_SEGMENTS && segments[number];
}

devmux_use bytes_at(const void *address, size_t size)
{
    auto bits = reinterpret_cast<uintptr_t>(address);
    TORCH_CHECK(is_device_address(bits), "the tensor's memory is not devmux's");
    return {segments[segment_number(bits)], bits & OFFSET_MASK, size, 0};
}

bool take_freshness(const c10::DataPtr &pointer)
{
    auto *block = pointer.cast_context<Block>(free_block);
    if (!block || !block->is_fresh.load(std::memory_order_relaxed))
        return false;
    block->is_fresh.store(false, std::memory_order_relaxed);
    return true;
}

} // namespace devmux
