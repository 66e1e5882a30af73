/* How many runs each case gets, in which order, and on which executors. The main thread. */
#include "tests/bench/plan.h"

#include <limits.h>
#include <math.h>

#include "proto/base/clock.h"
#include "proto/wire/address.h"
#include "tests/bench/interval.h"
#include "tests/bench/run.h"
#include "tests/bench/usage.h"

/* A case whose runs are short gets more of them, until they have taken so long. */
#define CASE_BUDGET (3 * SECOND)

/*
 * It never looks at the figures: stopping once they look settled would make the interval too
 * narrow. An odd number has a median run.
 */
static bool wants_run(const struct plan *plan, const struct result *result)
{
    if (plan->runs)
        return result->run_count < plan->runs;
    return result->run_count < (isnan(result->target) ? 1 : FEWEST_RUNS) ||
           result->run_count % 2 == 0 ||
           (result->spent_ns < CASE_BUDGET && result->run_count < MOST_RUNS);
}

/* A multi-user daemon takes this only on its administrators' socket. */
static bool end_executors(const char *platform, struct status *status)
{
    char admin[PATH_MAX];
    admin_socket_of(default_socket(), admin);
    const devmux_connect_options options = {.size = sizeof options,
                                            .socket = access(admin, F_OK) == 0 ? admin : NULL};
    devmux_client *client = NULL;
    bool ok =
        devmux_check(devmux_connect(&options, &client), status) &&
        devmux_check(devmux_platform_shutdown(client, platform, DEVMUX_SHUTDOWN_FORCE), status);
    devmux_disconnect(client);
    return ok;
}

/* Where the target is for devmux's own figure, the baseline is only shown, and one run will do. */
static bool add_run(const struct plan *plan, struct result *result, struct status *status)
{
    const struct bench_case *c = result->c;
    const bool has_baseline = !result->run_count || !c->workload->binds_own_figure;
    const uint64_t start = clock_now();
    if (plan->renews_executors && (!end_executors(plan->info->platform, status) ||
                                   (c->against == OPENCL && !end_executors("opencl", status))))
        return false;
    if (!run_once(c, plan->info->id, has_baseline, &result->runs[result->run_count++], status))
        return fail_within(status, "%s", c->name);
    result->spent_ns += clock_now() - start;
    return true;
}

/*
 * Only a daemon that ends with this program has executors that are of no use to others. With new
 * ones no run can affect another, so the cases take turns, and a slow minute falls on them all.
 */
bool plan_run(struct plan *plan, struct status *status)
{
    plan->renews_executors = supervisor_pid() > 0 && supervisor_pid() == getppid();
    for (bool has_run = true; has_run;) {
        has_run = false;
        for (struct result *each = plan->results; each < plan->results + plan->count; each++) {
            while (wants_run(plan, each)) {
                if (!add_run(plan, each, status))
                    return false;
                has_run = true;
                if (plan->renews_executors)
                    break;
            }
        }
    }
    return true;
}
