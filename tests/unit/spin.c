/* When a waiter spins before it sleeps. */
#include "proto/base/spin.h"

#include "tests/harness/test.h"

TEST(a_waiter_stops_spinning_after_several_long_waits_and_starts_again_after_a_short_one)
{
    struct wait_history history = {0};
    for (int i = 0; i < 100; i++) {
        ck_assert(spin_may_pay(&history));
        spin_note_wait(&history, i % 3 ? SECOND : MICROSECOND);
    }
    for (int i = 0; i < 100; i++)
        spin_note_wait(&history, MILLISECOND);
    ck_assert(!spin_may_pay(&history));
    /* Sleeping has made it longer than a spin. */
    spin_note_wait(&history, 3 * SPIN_TIME);
    ck_assert(spin_may_pay(&history));
}
