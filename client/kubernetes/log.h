/* The plugin's log, on standard error. */
#pragma once

#include "proto/base/status.h"

void log_line(const char *format, ...) PRINTF_LIKE(1, 2);

/* The last failure of something that is tried again and again, so that it is logged only once. */
struct complaint {
    struct status last;
};

/* `failure` is NULL after a success. */
void log_complaint(struct complaint *complaint, const char *what, const struct status *failure);
