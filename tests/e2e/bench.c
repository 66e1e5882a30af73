/* devmux-bench runs, and says what it measured. No test here looks at a speed. */
#include <jansson.h>

#include "tests/harness/job.h"
#include "tests/harness/process.h"

#define BENCH(...) process_run(ARGV(built("bin/devmux-bench"), "--runs=1", __VA_ARGS__))
#define MOCK_CONFIG scratch_file("devmux.conf", ONLY_MOCK, strlen(ONLY_MOCK))

/* Checks the document's frame, and gives its cases, which the caller releases. */
static json_t *cases_of(struct outcome outcome, const char *device)
{
    ck_assert_msg(outcome.status == 0, "status %d: %s", outcome.status, outcome.err);
    json_error_t error;
    json_auto_t *root = json_loads(outcome.out, 0, &error);
    ck_assert_msg(root, "%s", error.text);
    int version = 0;
    const char *id = NULL;
    json_t *cases = NULL;
    ck_assert_msg(json_unpack_ex(root, &error, JSON_STRICT, "{si ss sO}", "version", &version,
                                 "device", &id, "cases", &cases) == 0,
                  "%s", error.text);
    ck_assert_int_eq(version, 1);
    ck_assert_str_eq(id, device);
    return cases;
}

TEST(each_kind_of_case_is_compared_with_direct_opencl)
{
    static const struct {
        const char *name, *unit;
        double target;
    } wanted[] = {
        {"start", "ns", 0.05},      {"submit", "ns", 0.5}, {"wait", "ns", 1.0},
        {"round-trip", "ns", 1.2},  {"replay", "ns", 1.1}, {"read-buffer", "bytes/s", 0.95},
        {"write", "bytes/s", 0.95}, {"create", "ns", 1.0}, {"train", "ns", 1.01},
    };
    struct daemon daemon = daemon_start("");
    json_auto_t *cases =
        cases_of(BENCH("--json", "--device", "opencl:0", "start", "submit", "wait", "round-trip",
                       "replay", "read-buffer", "write", "create", "train"),
                 "opencl:0");
    ck_assert_uint_eq(json_array_size(cases), LENGTH(wanted));
    for (size_t i = 0; i < LENGTH(wanted); i++) {
        const char *name = NULL, *unit = NULL, *against = NULL;
        double direct = 0, devmux = 0, ratio = 0, target = 0;
        int rounds = 0, met = 0;
        ck_assert_int_eq(json_unpack(json_array_get(cases, i), "{ss ss si ss sf sf sf sf sb}",
                                     "name", &name, "unit", &unit, "rounds", &rounds, "against",
                                     &against, "direct", &direct, "devmux", &devmux, "ratio",
                                     &ratio, "target", &target, "met", &met),
                         0);
        ck_assert_str_eq(name, wanted[i].name);
        ck_assert_str_eq(unit, wanted[i].unit);
        ck_assert_str_eq(against, "direct");
        ck_assert_double_eq(target, wanted[i].target);
        ck_assert(rounds > 0 && direct > 0 && devmux > 0);
        ck_assert_double_eq_tol(ratio, devmux / direct, 1e-9);
        ck_assert_int_eq(met, strcmp(unit, "ns") == 0 ? ratio <= target : ratio >= target);
    }
    daemon_stop(daemon);
}

static double figure_of(json_t *cases, size_t row, const char *name, const char *field)
{
    ck_assert_str_eq(json_string_value(json_object_get(json_array_get(cases, row), "name")), name);
    json_t *figure = json_object_get(json_array_get(cases, row), field);
    ck_assert_msg(json_is_real(figure), "%s has no %s", name, field);
    return json_real_value(figure);
}

TEST(a_latency_comes_with_the_cpu_time_of_job_and_daemon)
{
    daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("--json", "wait", "memory", "memory-cold"), "mock:0");
    ck_assert_double_gt(figure_of(cases, 0, "memory", "devmux"), 1 << 20);
    ck_assert_double_gt(figure_of(cases, 1, "memory-cold", "devmux"), 1 << 20);
    ck_assert_double_gt(figure_of(cases, 2, "wait", "devmux_cpu_ns"), 0);
}

/* However busy the machine, a job cannot have had more than all that was left over. */
TEST(a_sharing_target_binds_on_devmuxs_own_figure)
{
    daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("--json", "flood-apart", "depth"), "mock:0");
    double part = figure_of(cases, 0, "flood-apart", "devmux");
    ck_assert(part > 0 && part < 1.05 && figure_of(cases, 0, "flood-apart", "target") == 0.8);
    json_t *row = json_array_get(cases, 0);
    ck_assert_str_eq(json_string_value(json_object_get(row, "target_of")), "devmux");
    ck_assert_int_eq(json_is_true(json_object_get(row, "met")), part >= 0.8);
    ck_assert_double_gt(figure_of(cases, 1, "depth", "ratio"), 0);
}

static int count_in(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

TEST(a_verdict_is_that_of_the_interval_of_several_runs)
{
    struct daemon daemon = daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("--json", "--runs=5", "trace-off"), "mock:0");
    const json_t *row = json_array_get(cases, 0), *runs = json_object_get(row, "runs");
    const double low = figure_of(cases, 0, "trace-off", "low");
    const double high = figure_of(cases, 0, "trace-off", "high");
    const double ratio = figure_of(cases, 0, "trace-off", "ratio");
    int below = 0, at_ends = 0;
    ck_assert_uint_eq(json_array_size(runs), 5);
    for (size_t i = 0; i < 5; i++) {
        const double figure = json_real_value(json_array_get(runs, i));
        ck_assert(figure >= low && figure <= high);
        below += figure < ratio;
        at_ends += figure == low || figure == high;
    }
    ck_assert(below == 2 && at_ends == 2);
    const char *otherwise = low > 1.05 ? "missed" : "unsure";
    ck_assert_pstr_eq(json_string_value(json_object_get(row, "verdict")),
                      high <= 1.05 ? "met" : otherwise);
    ck_assert_contains(BENCH("trace-off").out, "unsure (");
    daemon_stop(daemon);
}

/* Ending executors would discard other jobs' named tensors. */
TEST(only_a_daemon_of_the_benchmarks_own_has_its_executors_ended)
{
    daemon_start(ONLY_MOCK);
    devmux_device *neighbour = open_device("mock:0");
    ck_assert_contains(BENCH("--runs=3", "create").out, "The runs shared their executors");
    ck_ok(devmux_device_sync(neighbour));

    struct outcome own =
        process_run(ARGV(built("bin/devmuxd"), "--config", MOCK_CONFIG, "--verbose", "--",
                         built("bin/devmux-bench"), "--runs=3", "create"));
    ck_assert_msg(own.status == 0 && !strstr(own.out, "shared"), "%s%s", own.out, own.err);
    ck_assert_int_eq(count_in(own.err, "on mock:0 is ready"), 1 + 3);
}

TEST(two_builds_are_compared_by_turns)
{
    struct outcome outcome = process_run(ARGV("tests/bench/compare.py", built(""), built(""),
                                              "create", "--runs=5", "--config", MOCK_CONFIG));
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_contains(outcome.out, "\ncreate ");
    ck_assert_contains(outcome.out, " to ");
}

TEST(the_peer_is_named_where_it_is_not_installed)
{
    daemon_start(ONLY_MOCK);
    setenv("PATH", "/nowhere", true);
    ck_assert_contains(BENCH("peer-wait").err, "no bin/pocld is on the PATH");
    json_auto_t *cases = cases_of(BENCH("--json", "peer"), "mock:0");
    ck_assert_uint_eq(json_array_size(cases), 0);
}

/* A target of 0 is none. */
static void check_comparison(json_t *row, const char *name, const char *against, double target)
{
    ck_assert_str_eq(json_string_value(json_object_get(row, "name")), name);
    ck_assert_pstr_eq(json_string_value(json_object_get(row, "against")), against);
    ck_assert_double_gt(json_real_value(json_object_get(row, "ratio")), 0);
    ck_assert_double_eq(json_real_value(json_object_get(row, "target")), target);
    ck_assert_int_eq(json_is_null(json_object_get(row, "met")), target == 0);
}

/* The benchmark itself checks that the listener heard every launch. */
TEST(tracing_is_compared_with_devmux_with_no_listener)
{
    daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("--json", "trace-on", "trace-off"), "mock:0");
    check_comparison(json_array_get(cases, 0), "trace-off", "no listener", 1.05);
    check_comparison(json_array_get(cases, 1), "trace-on", "no listener", 0);
}

/* And here, that every job still has its tensor. */
TEST(an_upgrade_is_compared_with_none_and_with_one_of_fewer_jobs)
{
    struct daemon daemon = daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("--json", "upgrading"), "mock:0");
    check_comparison(json_array_get(cases, 0), "stall", "no upgrade", 50e6);
    check_comparison(json_array_get(cases, 1), "adopt", "a tenth", 12);
    ck_assert_contains(daemon_stop(daemon), "upgraded from");
}

/* And here, that both reach the same loss. */
TEST(the_hosts_training_step_is_compared_with_opencls)
{
    struct daemon daemon = daemon_start("");
    json_auto_t *cases = cases_of(BENCH("--json", "--device", "host:0", "train-opencl"), "host:0");
    check_comparison(json_array_get(cases, 0), "train-opencl", "opencl:0", 1.5);
    daemon_stop(daemon);

    daemon_start(ONLY_MOCK);
    struct outcome outcome = BENCH("train-opencl");
    ck_assert_int_eq(outcome.status, 1);
    ck_assert_contains(outcome.err, "train-opencl needs opencl:0");
}

TEST(a_platform_without_a_baseline_shows_devmux_alone)
{
    struct daemon daemon = daemon_start(ONLY_MOCK);
    json_auto_t *cases = cases_of(BENCH("train", "--json", "burst"), "mock:0");
    ck_assert_uint_eq(json_array_size(cases), 2);
    for (size_t i = 0; i < 2; i++) {
        const char *name = NULL;
        double devmux = 0;
        ck_assert_int_eq(json_unpack(json_array_get(cases, i), "{ss sf sn sn sn sn sn}", "name",
                                     &name, "devmux", &devmux, "against", "direct", "ratio",
                                     "target", "met"),
                         0);
        ck_assert_str_eq(name, i ? "train" : "burst");
        ck_assert(devmux > 0);
    }

    struct outcome table = BENCH("burst");
    ck_assert_int_eq(table.status, 0);
    ck_assert_contains(table.out, "RATIO");
    ck_assert_contains(table.out, "\nburst ");
    ck_assert(!strstr(table.out, "train"));
    daemon_stop(daemon);
}

TEST(a_case_that_fails_is_named_and_prints_no_figures)
{
    struct daemon daemon = daemon_start(ONLY_MOCK "kernel_fault = fail\n");
    struct outcome outcome = BENCH("--json", "wait");
    ck_assert_int_eq(outcome.status, 1);
    ck_assert_contains(outcome.err, "devmux-bench: wait: through devmux: ");
    ck_assert_str_eq(outcome.out, "");
    daemon_stop(daemon);
}

TEST(a_wrong_command_line_for_the_benchmark_is_explained)
{
    const char *const words[][2] = {
        {"fastest", "'fastest' is not a case"},
        {"--fast", "'--fast' is not an option"},
        {"--device", "--device needs a value"},
        {"--runs=0", "--runs takes a number from 1 to 101"},
        {"--runs=102", "--runs takes a number from 1 to 101"},
    };
    for (size_t i = 0; i < LENGTH(words); i++) {
        struct outcome outcome = BENCH(words[i][0]);
        ck_assert_int_eq(outcome.status, 2);
        ck_assert_contains(outcome.err, words[i][1]);
    }
    ck_assert_contains(BENCH("--help").out, "write-buffer");
}
