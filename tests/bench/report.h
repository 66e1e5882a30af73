/* Printing the results. */
#pragma once

#include "tests/bench/plan.h"

bool report_table(const struct plan *plan, struct status *status);
bool report_json(const struct plan *plan, struct status *status);
