/* When a plugin's OpenMP threads are kept from spinning. */
#include "daemon/executor/base/team_damper.h"

#include <pthread.h>
#include <stdatomic.h>

#include "proto/base/clock.h"
#include "tests/unit/expect.h"

enum {
    LARGE = 16 << 20
};

/* For 30 ms, or for one call. */
static bool after_calls(struct team_damper *damper, uint64_t bytes, uint64_t call_us,
                        uint64_t gap_us)
{
    for (uint64_t us = 0; us < 30000; us += call_us + gap_us) {
        uint64_t start_ns = damper->latest_end_ns + gap_us * MICROSECOND;
        team_damper_note(damper, start_ns, start_ns + call_us * MICROSECOND, bytes);
    }
    return damper->is_wanted;
}

TEST(a_team_is_damped_only_while_it_mostly_waits_for_its_job)
{
    struct team_damper damper = {0};
    ck_assert(!after_calls(&damper, LARGE, 100, 10));
    ck_assert(!after_calls(&damper, LARGE, 60, 40));
    ck_assert(after_calls(&damper, LARGE, 5, 20));
    ck_assert(after_calls(&damper, LARGE, 60, 40));
    ck_assert(!after_calls(&damper, LARGE, 100, 10));
}

TEST(small_calls_that_take_long_are_a_team_without_its_cores)
{
    ck_assert(after_calls(&(struct team_damper){0}, 1024, 100, 10));
}

TEST(a_pause_between_requests_does_not_damp_a_team)
{
    struct team_damper damper = {0};
    for (int i = 0; i < 20; i++)
        ck_assert(!after_calls(&damper, LARGE, 2000, 1000000));
}

static atomic_int teams_held;
static pthread_key_t team_key;

static void end_team(void *value)
{
    (void)value;
    teams_held--;
}

static void start_team(void (*work)(void *), void *context, unsigned threads, unsigned flags)
{
    (void)flags;
    work(context);
    pthread_setspecific(team_key, &teams_held);
    teams_held += threads == 2;
}

TEST(a_damper_holds_one_team_for_as_long_as_it_is_wanted)
{
    static struct team_damper damper;
    ck_assert_int_eq(pthread_key_create(&team_key, end_team), 0);
    for (int i = 0; i < 4; i++) {
        damper.is_wanted = i % 2 == 0;
        team_damper_apply(&damper, start_team);
        team_damper_apply(&damper, start_team);
        WAIT_UNTIL(teams_held == damper.is_wanted);
    }
}
