/* The caching allocator. The executor's loop owns it. */
#include "daemon/executor/base/allocator.h"

#include <sys/param.h>
#include <utlist.h>

#include "proto/base/heap.h"

enum {
    LEAST_GRANULE = 256,
    FIRST_REGION = 2 << 20,
    LARGEST_STEP = 256 << 20,
};

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_chunks(const struct chunk *a, const struct chunk *b)
{
    if (a->region->holder != b->region->holder)
        return order(a->region->holder, b->region->holder);
    if (a->size != b->size)
        return order(a->size, b->size);
    return a->region == b->region ? order(a->offset, b->offset)
                                  : order(a->region->age, b->region->age);
}

RB_GENERATE_INTERNAL(free_chunks, chunk, by_size, compare_chunks, __attribute__((unused)) static)

void allocator_init(struct allocator *allocator, uint64_t alignment, uint64_t limit)
{
    *allocator = (struct allocator){
        .granule = MAX(alignment, LEAST_GRANULE),
        .stats = DEVMUX__ALLOCATOR_STATS__INIT,
    };
    allocator->stats.bytes_limit = limit;
}

uint64_t allocator_round(const struct allocator *allocator, uint64_t size)
{
    return roundup(size, allocator->granule);
}

static void split(struct allocator *allocator, struct chunk *chunk, uint64_t size)
{
    struct chunk *rest = NEW(struct chunk);
    *rest = *chunk;
    rest->before = chunk;
    rest->offset += size;
    rest->size -= size;
    rest->owned -= MIN(rest->owned, size);
    if (rest->after)
        rest->after->before = rest;
    chunk->after = rest;
    chunk->size = size;
    chunk->owned = MIN(chunk->owned, size);
    RB_INSERT(free_chunks, &allocator->free, rest);
}

static struct chunk *cut(struct allocator *allocator, struct chunk *chunk, uint64_t size)
{
    RB_REMOVE(free_chunks, &allocator->free, chunk);
    if (chunk->size > size)
        split(allocator, chunk, size);
    chunk->in_use = true;
    chunk->region->used += size;

    Devmux__AllocatorStats *stats = &allocator->stats;
    stats->num_allocs++;
    stats->bytes_in_use += chunk->size;
    stats->peak_bytes_in_use = MAX(stats->peak_bytes_in_use, stats->bytes_in_use);
    stats->largest_alloc_size = MAX(stats->largest_alloc_size, chunk->size);
    return chunk;
}

struct chunk *allocator_take(struct allocator *allocator, uint64_t size, uint64_t holder)
{
    struct region oldest = {.holder = holder};
    struct chunk least = {.region = &oldest, .size = allocator_round(allocator, size)};
    struct chunk *chunk = RB_NFIND(free_chunks, &allocator->free, &least);
    return chunk && chunk->region->holder == holder ? cut(allocator, chunk, least.size) : NULL;
}

void chunk_anchor(struct chunk *chunk, bool is_anchor)
{
    chunk->region->anchors += (uint64_t)(is_anchor - chunk->is_anchor);
    chunk->is_anchor = is_anchor;
}

struct chunk *allocator_borrow(struct allocator *allocator, uint64_t size)
{
    size = allocator_round(allocator, size);
    struct chunk *best = NULL;
    struct chunk *each = NULL;
    RB_FOREACH(each, free_chunks, &allocator->free)
        if (each->size >= size && each->region->place == REGION_RESIDENT &&
            (!best || each->size < best->size))
            best = each;
    if (best)
        chunk_anchor(cut(allocator, best, size), true);
    return best;
}

static void absorb_next(struct chunk *chunk)
{
    struct chunk *next = chunk->after;
    if (chunk_is_clean_for(chunk, next->owner))
        chunk->owned += next->owned;
    chunk->size += next->size;
    chunk->after = next->after;
    if (chunk->after)
        chunk->after->before = chunk;
    free(next);
}

void allocator_give(struct allocator *allocator, struct chunk *chunk)
{
    allocator->stats.bytes_in_use -= chunk->size;
    chunk->region->used -= chunk->size;
    chunk->in_use = false;
    chunk_anchor(chunk, false);
    if (chunk->after && !chunk->after->in_use) {
        RB_REMOVE(free_chunks, &allocator->free, chunk->after);
        absorb_next(chunk);
    }
    if (chunk->before && !chunk->before->in_use) {
        chunk = chunk->before;
        RB_REMOVE(free_chunks, &allocator->free, chunk);
        absorb_next(chunk);
    }
    RB_INSERT(free_chunks, &allocator->free, chunk);
}

uint64_t allocator_growth(const struct allocator *allocator, uint64_t size, uint64_t holder)
{
    uint64_t pool = 0;
    for (const struct region *each = allocator->regions; each; each = each->next)
        pool += each->holder == holder ? each->size : 0;
    uint64_t step = MIN(pool, LARGEST_STEP);
    return allocator_round(allocator, roundup(MAX(size, step), FIRST_REGION));
}

void allocator_add_region(struct allocator *allocator, void *memory, uint64_t size, uint64_t holder)
{
    struct region *region = NEW(struct region);
    struct chunk *chunk = NEW(struct chunk);
    *region = (struct region){.memory = memory,
                              .size = size,
                              .age = ++allocator->regions_made,
                              .first = chunk,
                              .holder = holder};
    *chunk = (struct chunk){.region = region, .size = size - size % allocator->granule};
    DL_APPEND(allocator->regions, region);
    RB_INSERT(free_chunks, &allocator->free, chunk);

    Devmux__AllocatorStats *stats = &allocator->stats;
    stats->pool_bytes += size;
    stats->peak_pool_bytes = MAX(stats->peak_pool_bytes, stats->pool_bytes);
}

bool allocator_remove_empty(struct allocator *allocator, uint64_t holder, struct region *removed)
{
    struct region *region = allocator->regions;
    while (region && (region->used || region->place == REGION_MOVING ||
                      (holder != ANY_HOLDER && region->holder != holder)))
        region = region->next;
    if (!region)
        return false;
    *removed = *region;
    allocator->stats.pool_bytes -= region->size;
    RB_REMOVE(free_chunks, &allocator->free, region->first);
    DL_DELETE(allocator->regions, region);
    free(region->first);
    free(region);
    return true;
}

static void change_holder(struct allocator *allocator, struct region *region, uint64_t holder)
{
    for (struct chunk *chunk = region->first; chunk; chunk = chunk->after)
        if (!chunk->in_use)
            RB_REMOVE(free_chunks, &allocator->free, chunk);
    region->holder = holder;
    for (struct chunk *chunk = region->first; chunk; chunk = chunk->after)
        if (!chunk->in_use)
            RB_INSERT(free_chunks, &allocator->free, chunk);
}

bool allocator_adopt(struct allocator *allocator, uint64_t size, uint64_t holder)
{
    uint64_t most = allocator_growth(allocator, size, holder);
    struct region *region = allocator->regions;
    while (region && (region->used || region->place != REGION_RESIDENT || region->copy ||
                      region->first->size < size || region->size > most))
        region = region->next;
    if (region)
        change_holder(allocator, region, holder);
    return region;
}

void allocator_disown(struct allocator *allocator, uint64_t holder)
{
    for (struct region *region = allocator->regions; region; region = region->next)
        if (region->holder == holder && region->place == REGION_RESIDENT)
            change_holder(allocator, region, COMMON);
}

/* Each holder's chunks are in order of size, so this looks only at the last of each. */
Devmux__AllocatorStats allocator_stats(struct allocator *allocator)
{
    uint64_t largest = 0;
    for (struct chunk *last = RB_MAX(free_chunks, &allocator->free); last;) {
        largest = MAX(largest, last->size);
        struct chunk least = {.region = &(struct region){.holder = last->region->holder}};
        last =
            RB_PREV(free_chunks, &allocator->free, RB_NFIND(free_chunks, &allocator->free, &least));
    }
    allocator->stats.largest_free_block_bytes = largest;
    allocator->stats.peak_bytes_in_use =
        MAX(allocator->stats.peak_bytes_in_use, allocator->stats.bytes_in_use);
    return allocator->stats;
}
