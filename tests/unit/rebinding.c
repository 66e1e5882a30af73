/* Redirecting a loaded library's calls. protobuf-c's stand for any. */
#include "proto/base/rebinding.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/wire/devmux.pb-c.h"
#include "tests/harness/test.h"

static size_t allocations;

static void *count_and_allocate(size_t size)
{
    allocations++;
    return malloc(size);
}

static size_t allocations_in_decoding(void)
{
    allocations = 0;
    devmux__request__free_unpacked(devmux__request__unpack(NULL, 0, (const uint8_t *)""), NULL);
    return allocations;
}

TEST(only_the_named_calls_of_the_named_library_are_redirected)
{
    void (*counting)(void) = (void (*)(void))count_and_allocate;
    ck_assert_int_eq(rebind_calls("protobuf-c.", "malloc", counting), 0);
    ck_assert_int_eq(rebind_calls("libprotobuf-c.", "mallo", counting), 0);
    ck_assert_uint_eq(allocations_in_decoding(), 0);

    ck_assert_int_gt(rebind_calls("libprotobuf-c.", "malloc", counting), 0);
    ck_assert_uint_gt(allocations_in_decoding(), 0);
    ck_assert_int_gt(rebind_calls("libprotobuf-c.", "malloc", (void (*)(void))malloc), 0);
    ck_assert_uint_eq(allocations_in_decoding(), 0);
}

/* The kernel refuses where a store would crash. */
static bool is_writable(uintptr_t *word)
{
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], word, sizeof *word), sizeof *word);
    bool was_written = read(ends[0], word, sizeof *word) > 0;
    close(ends[0]);
    close(ends[1]);
    return was_written;
}

TEST(a_word_that_is_rebound_keeps_its_protection)
{
    static uintptr_t variable;
    static const uintptr_t constant = 1;
    static const void *const relocated = &variable;
    uintptr_t *volatile words[] = {&variable, (uintptr_t *)&constant, (uintptr_t *)&relocated};
    for (size_t i = 0; i < 3; i++) {
        ck_assert(rebind_word(words[i], 7));
        ck_assert_uint_eq(*words[i], 7);
        ck_assert(is_writable(words[i]) == (i == 0));
    }
    ck_assert(!rebind_word(&(uintptr_t){0}, 7));
    ck_assert_int_eq(errno, EFAULT);
}
