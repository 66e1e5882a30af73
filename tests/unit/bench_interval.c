/* devmux-bench's intervals and verdicts. */
#include <math.h>

#include "tests/bench/interval.h"
#include "tests/unit/expect.h"

/* The ranks are those of the binomial distribution's tables. */
TEST(an_interval_is_the_narrowest_that_holds_the_median_nine_times_in_ten)
{
    double ranks[100];
    for (size_t i = 0; i < LENGTH(ranks); i++)
        ranks[i] = (double)i + 1;
    const int wanted[][2] = {{5, 1}, {7, 1}, {8, 2}, {11, 3}, {21, 7}, {100, 42}};
    for (size_t i = 0; i < LENGTH(wanted); i++) {
        struct interval interval = median_interval(ranks, wanted[i][0]);
        ck_assert_double_eq(interval.low, wanted[i][1]);
        ck_assert_double_eq(interval.high, wanted[i][0] + 1 - wanted[i][1]);
    }
    ck_assert(!isnan(median_interval(ranks, FEWEST_RUNS).low));
    ck_assert(isnan(median_interval(ranks, FEWEST_RUNS - 1).low));
}

TEST(a_verdict_needs_the_whole_interval_on_one_side)
{
    const struct interval interval = {1, 2}, none = {NAN, NAN};
    ck_assert_int_eq(verdict_at_most(interval, 2), VERDICT_MET);
    ck_assert_int_eq(verdict_at_most(interval, 1), VERDICT_UNSURE);
    ck_assert_int_eq(verdict_at_most(interval, 0.9), VERDICT_MISSED);
    ck_assert_int_eq(verdict_at_least(interval, 1), VERDICT_MET);
    ck_assert_int_eq(verdict_at_least(interval, 2), VERDICT_UNSURE);
    ck_assert_int_eq(verdict_at_least(interval, 2.1), VERDICT_MISSED);
    ck_assert_int_eq(verdict_at_most(none, 1), VERDICT_UNSURE);
    ck_assert_int_eq(verdict_at_least(none, 1), VERDICT_UNSURE);
}
