/* The program's malloc and its kin. Any thread; only the one that started it takes blocks. */
#include "daemon/executor/base/recycler.h"

#ifdef __has_feature
#define CLANG_SANITIZES (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define CLANG_SANITIZES 0
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || CLANG_SANITIZES

bool recycler_start(void)
{
    return false;
}

bool recycler_has(const void *block)
{
    (void)block;
    return false;
}

#else

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define EXPORTED __attribute__((visibility("default")))

enum {
    GRAIN = 32,
    SIZES = RECYCLED_BLOCK_BYTES / GRAIN + 1,
    /* A page has blocks of one size, so a size that is a multiple of an alignment keeps it. */
    PAGE = 4096,
};

struct block {
    struct block *next;
};

static char *_Atomic pages;
static size_t page_count;
static uint16_t block_sizes[RECYCLED_BYTES / PAGE];
static _Thread_local bool is_owner;

/* Free blocks by size. The owner takes all that others have returned at once, so none can race. */
static struct block *spare[SIZES];
static struct {
    _Alignas(64) struct block *_Atomic first;
} returned[SIZES];

/* The C library's, or those of an allocator that the user has preloaded. */
static struct {
    __typeof__(malloc) *malloc;
    __typeof__(calloc) *calloc;
    __typeof__(realloc) *realloc;
    __typeof__(free) *free;
    __typeof__(posix_memalign) *posix_memalign;
    __typeof__(malloc_usable_size) *malloc_usable_size;
} next;

/* Libraries allocate before main. Up to glibc 2.33 dlsym does too, but it can do without. */
static bool find_next(void)
{
    static volatile bool is_looking;
    if (next.malloc || is_looking)
        return next.malloc;
    is_looking = true;
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.free = dlsym(RTLD_NEXT, "free");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    next.malloc_usable_size = dlsym(RTLD_NEXT, "malloc_usable_size");
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    return true;
}

bool recycler_start(void)
{
    void *memory =
        mmap(NULL, RECYCLED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    pages = memory;
    return is_owner = true;
}

bool recycler_has(const void *block)
{
    const char *start = pages;
    return start && (uintptr_t)block - (uintptr_t)start < RECYCLED_BYTES;
}

static size_t size_of(const void *block)
{
    return block_sizes[((const char *)block - pages) / PAGE];
}

static struct block *cut_page(size_t size)
{
    if (page_count == RECYCLED_BYTES / PAGE)
        return NULL;
    block_sizes[page_count] = (uint16_t)size;
    char *page = pages + page_count++ * PAGE;
    for (size_t at = size; at + size <= PAGE; at += size)
        ((struct block *)(page + at - size))->next = (struct block *)(page + at);
    return (struct block *)page;
}

/* `alignment` is a power of two. NULL if the block is to be an ordinary one. */
static void *take(size_t size, size_t alignment)
{
    if (!is_owner || !size || size > RECYCLED_BLOCK_BYTES || alignment > RECYCLED_BLOCK_BYTES)
        return NULL;
    size = ((size - 1) | (MAX(alignment, GRAIN) - 1)) + 1;
    struct block *block = spare[size / GRAIN];
    if (!block && !(block = atomic_exchange(&returned[size / GRAIN].first, NULL)) &&
        !(block = cut_page(size)))
        return NULL;
    spare[size / GRAIN] = block->next;
    __builtin_prefetch(block->next, 1); /* another core had it last */
    return block;
}

static void put_back(struct block *block)
{
    size_t index = size_of(block) / GRAIN;
    if (is_owner) {
        block->next = spare[index];
        spare[index] = block;
        return;
    }
    block->next = returned[index].first;
    while (!atomic_compare_exchange_weak(&returned[index].first, &block->next, block))
        continue;
}

EXPORTED void *malloc(size_t size)
{
    void *block = take(size, 1);
    return block || !find_next() ? block : next.malloc(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    size_t total = 0;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : take(total, 1);
    if (block)
        return memset(block, 0, total);
    return find_next() ? next.calloc(count, size) : NULL;
}

EXPORTED int posix_memalign(void **out, size_t alignment, size_t size)
{
    void *block = alignment >= sizeof block && powerof2(alignment) ? take(size, alignment) : NULL;
    if (!block)
        return find_next() ? next.posix_memalign(out, alignment, size) : ENOMEM;
    *out = block;
    return 0;
}

EXPORTED void free(void *block)
{
    if (recycler_has(block))
        put_back(block);
    else if (block && find_next())
        next.free(block);
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (!recycler_has(block))
        return find_next() ? next.realloc(block, size) : NULL;
    if (size && size <= size_of(block))
        return block;
    void *moved = size ? malloc(size) : NULL;
    if (moved)
        memcpy(moved, block, size_of(block));
    if (moved || !size)
        put_back(block);
    return moved;
}

EXPORTED size_t malloc_usable_size(void *block)
{
    if (recycler_has(block))
        return size_of(block);
    return find_next() ? next.malloc_usable_size(block) : 0;
}

#endif
