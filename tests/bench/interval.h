/* What several runs say about the median of all possible runs. */
#pragma once

enum {
    FEWEST_RUNS = 5, /* that give an interval */
    CONFIDENCE_PERCENT = 90
};

/* Both ends are NAN if there are too few figures. */
struct interval {
    double low, high;
};

enum verdict {
    VERDICT_MET,
    VERDICT_MISSED,
    VERDICT_UNSURE
};

/* Of independent figures, in rising order. It assumes nothing about their distribution. */
struct interval median_interval(const double *sorted, int count);

/* Met or missed only if the whole interval is on one side. The target itself meets it. */
enum verdict verdict_at_most(struct interval interval, double target);
enum verdict verdict_at_least(struct interval interval, double target);
