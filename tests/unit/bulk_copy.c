/* The copy that long reads and writes use. */
#include "proto/base/bulk_copy.h"

#include "tests/unit/expect.h"

TEST(a_bulk_copy_writes_exactly_its_bytes_at_any_alignment)
{
    static uint8_t from[70000], to[sizeof from], expected[sizeof from];
    uint64_t seed = 5;
    random_bytes(&seed, from, sizeof from);
    for (int i = 0; i < 2000; i++) {
        size_t size = random_below(&seed, 5) * 16384 + random_below(&seed, 200);
        size -= size > 100 ? 100 : 0;
        size_t to_at = random_below(&seed, 130);
        size_t from_at = random_below(&seed, 130);
        memcpy(expected + to_at, from + from_at, size);
        bulk_copy((char *)to + to_at, (char *)from + from_at, size);
        ck_holds(memcmp(to, expected, sizeof to) == 0);
    }
}
