/* The sign test: each figure is below the true median as often as a coin shows heads. */
#include "tests/bench/interval.h"

#include <math.h>

struct interval median_interval(const double *sorted, int count)
{
    const double allowed = (100 - CONFIDENCE_PERCENT) / 200.0; /* at each end */
    struct interval interval = {NAN, NAN};
    /* The chance that exactly `rank` figures are below the median, and that at most so many are. */
    double exactly = ldexp(1, -count), at_most = exactly;
    for (int rank = 0; at_most <= allowed; rank++) {
        interval = (struct interval){sorted[rank], sorted[count - 1 - rank]};
        exactly *= (double)(count - rank) / (rank + 1);
        at_most += exactly;
    }
    return interval;
}

enum verdict verdict_at_most(struct interval interval, double target)
{
    if (interval.high <= target)
        return VERDICT_MET;
    return interval.low > target ? VERDICT_MISSED : VERDICT_UNSURE;
}

enum verdict verdict_at_least(struct interval interval, double target)
{
    return verdict_at_most((struct interval){-interval.high, -interval.low}, -target);
}
