/* The small blocks that the executor's loop has recycled. */
#include "daemon/executor/base/recycler.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "proto/base/heap.h"
#include "tests/unit/expect.h"

enum {
    IN_FLIGHT = 256,
    BLOCKS = 400000, /* far more bytes than it has */
};

/* The compiler would otherwise fold a malloc and its free into nothing. */
static void *volatile kept;

static void start(void)
{
    ck_assert(!recycler_has(kept = calloc(1, 24)));
    free(kept);
    if (!recycler_start())
        test_skip("a sanitizer keeps its own malloc");
}

static size_t size_for(size_t index)
{
    return 1 + index * 37 % RECYCLED_BLOCK_BYTES;
}

static void *free_in_order(void *context)
{
    unsigned char *_Atomic *slots = context;
    ck_assert(!recycler_has(kept = calloc(1, 24)));
    free(kept);
    for (size_t i = 0; i < BLOCKS; i++) {
        unsigned char *block = NULL;
        while (!(block = atomic_exchange(&slots[i % IN_FLIGHT], NULL)))
            sched_yield();
        ck_holds(block[0] == (unsigned char)i && block[size_for(i) - 1] == (unsigned char)i);
        free(block);
    }
    return NULL;
}

TEST(blocks_that_another_thread_frees_are_used_again_and_never_twice_at_once)
{
    start();
    static unsigned char *_Atomic slots[IN_FLIGHT];
    pthread_t thread = 0;
    ck_assert_int_eq(pthread_create(&thread, NULL, free_in_order, slots), 0);
    for (size_t i = 0; i < BLOCKS; i++) {
        unsigned char *block = calloc(1, size_for(i));
        ck_holds(recycler_has(block) && !block[0] && !block[size_for(i) - 1]);
        memset(block, (unsigned char)i, size_for(i));
        while (slots[i % IN_FLIGHT])
            sched_yield();
        slots[i % IN_FLIGHT] = block;
    }
    pthread_join(thread, NULL);
}

TEST(a_recycled_block_has_the_alignment_that_was_asked_for)
{
    start();
    void *blocks[9] = {0};
    for (size_t alignment = sizeof(void *); alignment <= 8192; alignment *= 2) {
        for (size_t i = 0; i < LENGTH(blocks); i++) {
            ck_assert_int_eq(posix_memalign(&blocks[i], alignment, 100 + 100 * (i / 3)), 0);
            kept = blocks[i];
            ck_assert_uint_eq((uintptr_t)kept % alignment, 0);
            ck_assert(recycler_has(kept) == (alignment <= RECYCLED_BLOCK_BYTES));
        }
        for (size_t i = 0; i < LENGTH(blocks); i++)
            free(blocks[i]);
    }
    ck_assert_int_eq(posix_memalign(blocks, 24, 8), EINVAL);
}

TEST(a_recycled_block_keeps_its_bytes_as_it_grows_into_an_ordinary_one)
{
    start();
    unsigned char *bytes = malloc(1);
    for (size_t size = 1; size < 2 * RECYCLED_BLOCK_BYTES; size++) {
        bytes = must(reallocarray(bytes, size, 1));
        bytes[size - 1] = (unsigned char)size;
        ck_holds(malloc_usable_size(bytes) >= size);
        ck_holds(recycler_has(bytes) == (size <= RECYCLED_BLOCK_BYTES));
        for (size_t i = 0; i < size; i++)
            ck_holds(bytes[i] == (unsigned char)(i + 1));
    }
    free(bytes);
}

TEST(past_the_recyclers_limit_blocks_are_ordinary)
{
    start();
    static void *blocks[RECYCLED_BYTES / RECYCLED_BLOCK_BYTES + 1];
    for (size_t i = 0; i < LENGTH(blocks); i++)
        ck_holds((blocks[i] = malloc(RECYCLED_BLOCK_BYTES)));
    ck_assert(recycler_has(blocks[0]) && !recycler_has(blocks[LENGTH(blocks) - 1]));
    for (size_t i = 0; i < LENGTH(blocks); i++)
        free(blocks[i]);
    ck_assert(recycler_has(kept = calloc(1, RECYCLED_BLOCK_BYTES)));
}
