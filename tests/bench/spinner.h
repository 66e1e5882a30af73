/* A kernel of a chosen length that keeps a whole device busy, and whose result can be checked. */
#pragma once

#include "tests/bench/driver.h"

struct spinner {
    const struct driver *driver;
    struct session *session;
    struct launch launch; /* of the session's kernel 0, on its tensor 0 */
    uint64_t steps;       /* of all launches so far */
    uint64_t salt;        /* goes into the source, which a cache then takes for another */
};

/* On the mock it takes `length_ns`, and elsewhere as long as its `steps` do. Once in a session. */
bool spinner_prepare(struct spinner *spinner, const devmux_device_info *info, uint64_t length_ns,
                     int32_t steps, struct status *status);

/* Launches it `count` times, and waits. */
bool spinner_run(struct spinner *spinner, int count, struct status *status);

bool spinner_check(struct spinner *spinner, struct status *status);

/* Times it alone. */
bool spinner_calibrate(struct spinner *spinner, double *ns_per_step, struct status *status);
