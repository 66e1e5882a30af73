/*
 * One run of a case, in a new process. A process keeps its luck for life: where its threads land,
 * and how its memory is laid out. So only runs in different processes are independent.
 */
#pragma once

#include "tests/bench/cases.h"
#include "tests/bench/measure.h"

#define RUN_NAME "devmux-bench-run" /* its argv[0] */

/* Without `has_baseline`, only devmux's side runs. */
bool run_once(const struct bench_case *c, const char *device, bool has_baseline,
              struct measurement *measurement, struct status *status);

/* The main function of that process. */
int run_main(void);

/* NULL if the daemon lists none with that id. */
const devmux_device_info *listed_device(devmux_client *client, const char *id);

/* Its `info` is NULL if the daemon does not list the device that it needs. */
struct entrant baseline_of(const struct bench_case *c, const devmux_device_info *info,
                           devmux_client *client);
