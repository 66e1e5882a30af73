/* How the OpenCL driver tells its buffers from other pointers. */
#include "client/opencl/address_set.h"

#include "tests/unit/expect.h"

enum {
    COUNT = 3000
};

TEST(an_address_set_has_what_was_added_and_not_removed_as_it_grows)
{
    static struct address_entry entries[COUNT];
    struct address_set set = {0};
    ck_assert(!address_set_has(&set, (uintptr_t)entries));
    /* Unevenly spaced, so that some share a bucket. */
    bool is_in[COUNT] = {0};
    for (uint32_t step = 0, random = 1; step < 2 * COUNT; step++) {
        random = random * 1664525 + 1013904223;
        size_t i = (random >> 8) % COUNT;
        if ((is_in[i] = !is_in[i]))
            ck_assert(address_set_add(&set, &entries[i]));
        else
            address_set_remove(&set, &entries[i]);
    }
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_int_eq(address_set_has(&set, (uintptr_t)&entries[i]), is_in[i]);
        ck_assert(!address_set_has(&set, (uintptr_t)&entries[i] + 1));
    }
    ck_assert(!address_set_has(&set, 0));
    address_set_clear(&set);
}
