/* The table and the JSON. A figure that is NAN is unknown or does not apply. The main thread. */
#include "tests/bench/report.h"

#include <math.h>

#include "client/devctl/output.h"
#include "tests/bench/interval.h"

static const struct {
    const char *in_json, *in_table;
    double scale;
    bool more_is_better;
} units[] = {
    [NANOSECONDS] = {"ns", " us", 1e3},     [BYTES_PER_SECOND] = {"bytes/s", " GB/s", 1e9, true},
    [BYTES] = {"bytes", " MiB", 1 << 20},   [POINTS] = {"points", " pt", 1},
    [FRACTION] = {"fraction", "", 1, true}, [SLOWDOWN] = {"times", "x", 1},
};

/* What a case's runs come to. */
struct summary {
    struct measurement measured;      /* the median run */
    double figures[MOST_RUNS];        /* of each run, in their order */
    struct interval interval;         /* of the figures */
    bool is_of_ratio, more_is_better; /* if not of the ratio, they are devmux's own */
    bool has_target, median_meets;
    enum verdict verdict;
};

static double ratio_of(const struct measurement *measured)
{
    double ratio = measured->devmux / measured->baseline;
    return isfinite(ratio) ? ratio : NAN;
}

/* A figure that is unknown counts as the worst, and so misses its target. */
static double rank_of(const struct summary *summary, int run)
{
    const double worst = summary->more_is_better ? -INFINITY : INFINITY;
    return isnan(summary->figures[run]) ? worst : summary->figures[run];
}

static struct summary summarize(const struct result *result)
{
    const struct workload *workload = result->c->workload;
    const int count = result->run_count;
    struct summary s = {
        .is_of_ratio = !workload->binds_own_figure && !isnan(result->runs->baseline),
        .more_is_better = units[workload->unit].more_is_better,
    };
    double sorted[MOST_RUNS] = {0};
    for (int i = 0; i < count; i++) {
        s.figures[i] = s.is_of_ratio ? ratio_of(&result->runs[i]) : result->runs[i].devmux;
        sorted[i] = rank_of(&s, i);
    }
    median(sorted, count);
    /* Of two in the middle, the worse. */
    const double middle = sorted[s.more_is_better ? (count - 1) / 2 : count / 2];
    for (int i = 0; i < count; i++)
        if (rank_of(&s, i) == middle)
            s.measured = result->runs[i];
    if (workload->binds_own_figure) {
        s.measured.baseline = result->runs->baseline;
        s.measured.baseline_cpu_ns = result->runs->baseline_cpu_ns;
    }
    s.interval = median_interval(sorted, count);
    s.has_target = !isnan(result->target) && (s.is_of_ratio || workload->binds_own_figure);
    s.median_meets = s.more_is_better ? middle >= result->target : middle <= result->target;
    s.verdict = (s.more_is_better ? verdict_at_least : verdict_at_most)(s.interval, result->target);
    return s;
}

static void add_value(struct libscols_line *row, const char *prefix, double value, enum unit unit)
{
    if (isnan(value))
        row_add(row, "-");
    else
        row_add(row, "%s%.2f%s", prefix, value / units[unit].scale, units[unit].in_table);
}

static void add_row(struct libscols_line *row, const struct result *result)
{
    const struct summary s = summarize(result);
    const enum unit unit = result->c->workload->unit, judged = s.is_of_ratio ? FRACTION : unit;
    row_add(row, "%s", result->c->name);
    row_add(row, "%s", isnan(s.measured.baseline) ? "-" : result->baseline);
    add_value(row, "", s.measured.baseline, unit);
    add_value(row, "", s.measured.baseline_cpu_ns, NANOSECONDS);
    add_value(row, "", s.measured.devmux, unit);
    add_value(row, "", s.measured.devmux_cpu_ns, NANOSECONDS);
    if (isnan(ratio_of(&s.measured)))
        row_add(row, "-");
    else
        row_add(row, "%.3f", ratio_of(&s.measured));
    add_value(row, s.more_is_better ? ">= " : "<= ", s.has_target ? result->target : NAN, judged);
    if (s.has_target)
        row_add(row, s.verdict == VERDICT_UNSURE ? "unsure (%s)" : "%s",
                s.median_meets ? "yes" : "no");
    else
        row_add(row, "-");
    const int digits = s.is_of_ratio ? 3 : 2;
    if (isnan(s.interval.low))
        row_add(row, "-");
    else
        row_add(row, "%.*f to %.*f%s", digits, s.interval.low / units[judged].scale, digits,
                s.interval.high / units[judged].scale, units[judged].in_table);
    row_add(row, "%d", result->run_count);
}

bool report_table(const struct plan *plan, struct status *status)
{
    printf("Medians on %s (%s), with %d%% intervals\n", plan->info->id, plan->info->name,
           CONFIDENCE_PERCENT);
    struct libscols_table *table =
        table_new((const char *[]){"CASE", "AGAINST", ">DIRECT", ">CPU", ">DEVMUX", ">CPU",
                                   ">RATIO", "TARGET", "MET", "INTERVAL", ">RUNS", NULL});
    for (size_t i = 0; i < plan->count; i++)
        add_row(table_add_row(table), &plan->results[i]);
    table_print(table);
    if (!plan->renews_executors)
        puts("The runs shared their executors, so the intervals may be too narrow. For new ones,\n"
             "run it as: devmuxd -- devmux-bench");
    return output_flush(status);
}

/*
 * "direct" is the figure of what "against" names. json_real makes NULL of what is not finite, and
 * `o?` null of that.
 */
static json_t *result_to_json(const struct plan *plan, const struct result *result)
{
    static const char *const verdicts[] = {
        [VERDICT_MET] = "met", [VERDICT_MISSED] = "missed", [VERDICT_UNSURE] = "unsure"};
    const struct summary s = summarize(result);
    const char *judged = s.is_of_ratio ? "ratio" : "devmux";
    json_t *figures = json_array();
    for (int i = 0; i < result->run_count; i++)
        json_array_append_new(figures, isnan(s.figures[i]) ? json_null() : json_real(s.figures[i]));
    /* clang-format off */
    return json_pack("{ss ss si ss? so? so? so? so? so? so? ss? so? ss? so ss so? so? sb}",
        "name", result->c->name,
        "unit", units[result->c->workload->unit].in_json,
        "rounds", s.measured.rounds,
        "against", isnan(s.measured.baseline) ? NULL : result->baseline,
        "direct", json_real(s.measured.baseline),
        "devmux", json_real(s.measured.devmux),
        "ratio", json_real(ratio_of(&s.measured)),
        "direct_cpu_ns", json_real(s.measured.baseline_cpu_ns),
        "devmux_cpu_ns", json_real(s.measured.devmux_cpu_ns),
        "target", s.has_target ? json_real(result->target) : NULL,
        "target_of", s.has_target ? judged : NULL,
        "met", s.has_target ? json_boolean(s.median_meets) : NULL,
        "verdict", s.has_target ? verdicts[s.verdict] : NULL,
        "runs", figures,
        "runs_of", judged,
        "low", json_real(s.interval.low),
        "high", json_real(s.interval.high),
        "new_executors", plan->renews_executors);
    /* clang-format on */
}

bool report_json(const struct plan *plan, struct status *status)
{
    json_t *rows = json_array();
    for (const struct result *each = plan->results; each < plan->results + plan->count; each++) {
        if (json_array_append_new(rows, result_to_json(plan, each)) != 0) {
            json_decref(rows);
            return fail(status, CODE_INTERNAL, "%s cannot be written as JSON", each->c->name);
        }
    }
    return json_print(json_pack("{ss so}", "device", plan->info->id, "cases", rows), status);
}
