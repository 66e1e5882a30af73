/* The benchmark's direct CUDA and HIP baselines, as far as the drivers' doubles can run them. */
#include "tests/e2e/gpu_doubles.h"

static struct outcome bench(const char *name)
{
    struct outcome outcome = process_run(
        ARGV(built("bin/devmux-bench"), "--device", gpu(1), "--json", "--runs=1", name));
    ck_assert_msg(!strstr(outcome.err, "driver misuse"), "%.1500s", outcome.err);
    return outcome;
}

/* The benchmark compares the bytes that arrive. */
VENDORS_TEST(the_baseline_copies_both_ways)
{
    double_start();
    const json_t *cases = json_object_get(json_printed(bench("write-buffer")), "cases");
    ck_assert(json_is_real(json_object_get(json_array_get(cases, 0), "direct")));
}

/* Nothing is computed, and the benchmark must notice. By then both sides have run every round. */
VENDORS_TEST(the_baseline_makes_the_same_training_launches_as_devmux)
{
    double_start();
    struct outcome outcome = bench("train");
    ck_assert_int_eq(outcome.status, 1);
    ck_assert_contains(outcome.err, "wrong result");

    json_t *sides[2] = {json_array(), json_array()};
    const json_t *launches = journal("launch");
    const int64_t first = number_in(json_array_get(launches, 0), "pid");
    for (size_t i = 0; i < json_array_size(launches); i++) {
        json_t *launch = json_array_get(launches, i);
        json_array_append(sides[number_in(launch, "pid") != first], launch);
        json_object_del(launch, "pid");
        json_object_del(launch, "priority");
    }
    ck_assert_uint_gt(json_array_size(sides[0]), 1000);
    ck_assert(json_equal(sides[0], sides[1]));
    json_decref(sides[0]);
    json_decref(sides[1]);
}
