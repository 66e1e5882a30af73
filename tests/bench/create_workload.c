/* The cost of creating a small tensor and destroying it. The main thread. */
#include <inttypes.h>

#include "proto/base/clock.h"
#include "tests/bench/workload.h"

enum {
    WORDS = 1024,
    TENSORS = 1000
};

/*
 * The last one is used, within the time. So a side that only queues the others has to catch up,
 * and one that fails later has to say so.
 */
static bool sample(struct trial *trial, double *ns, struct status *status)
{
    const struct driver *driver = trial->driver;
    const struct layout layout = {DEVMUX_U32, 1, WORDS};
    uint32_t written[WORDS] = {(uint32_t)trial->operations + 1}, read[WORDS] = {0};

    uint64_t start = clock_now();
    for (int i = 1; i <= TENSORS; i++) {
        if (!driver->tensor_create(trial->session, 0, layout, status))
            return false;
        if (i == TENSORS && (!driver->write(trial->session, 0, written, sizeof written, status) ||
                             !driver->read(trial->session, 0, read, sizeof read, status)))
            return false;
        driver->tensor_destroy(trial->session, 0);
    }
    *ns = (double)(clock_now() - start) / TENSORS;
    trial->operations += TENSORS;
    return read[0] == written[0] ||
           wrong_result(status, "the last tensor has %" PRIu32 ", not %" PRIu32, read[0],
                        written[0]);
}

const struct workload create_workload = {.unit = NANOSECONDS, .rounds = 9, .sample = sample};
