/* The bandwidth of one large, blocking copy. The main thread. */
#include <inttypes.h>
#include <string.h>

#include "proto/base/clock.h"
#include "tests/bench/workload.h"

enum {
    COPY_BYTES = 64 << 20,
    WORDS = COPY_BYTES / sizeof(uint64_t),
    /* Each round changes a word in every 64 KiB, so that a copy that is skipped shows. */
    MARK_SPACING = (64 << 10) / sizeof(uint64_t)
};

struct state {
    uint64_t *host; /* a host buffer, or `ordinary` */
    uint64_t mark;  /* what the device should hold in the marked words */
    _Alignas(16) uint64_t ordinary[WORDS];
};

static uint64_t expected_word(const struct state *state, size_t i)
{
    return i % MARK_SPACING ? i * UINT64_C(0x9E3779B97F4A7C15) : state->mark;
}

static bool prepare(struct trial *trial, struct status *status)
{
    struct state *state = trial->state;
    const struct driver *driver = trial->driver;
    void *host = state->ordinary;
    if ((trial->variant & COPY_HOST_BUFFER) &&
        !driver->buffer_create(trial->session, COPY_BYTES, &host, status))
        return false;
    state->host = host;
    for (size_t i = 0; i < WORDS; i++)
        state->host[i] = expected_word(state, i);

    if (!driver->tensor_create(trial->session, 0, (struct layout){DEVMUX_U64, 1, WORDS}, status) ||
        !driver->write(trial->session, 0, host, COPY_BYTES, status))
        return false;
    if (trial->variant & COPY_READ)
        memset(host, 0xFF, COPY_BYTES);
    return true;
}

static bool sample(struct trial *trial, double *bytes_per_second, struct status *status)
{
    struct state *state = trial->state;
    const bool reads = trial->variant & COPY_READ;
    const uint64_t mark = reads ? ~state->mark : ++state->mark;
    for (size_t i = 0; i < WORDS; i += MARK_SPACING)
        state->host[i] = mark;

    uint64_t start = clock_now();
    if (reads ? !trial->driver->read(trial->session, 0, state->host, COPY_BYTES, status)
              : !trial->driver->write(trial->session, 0, state->host, COPY_BYTES, status))
        return false;
    *bytes_per_second = (double)COPY_BYTES * SECOND / (double)(clock_now() - start);
    return true;
}

static bool check(struct trial *trial, double *digest, struct status *status)
{
    const struct state *state = trial->state;
    if (!(trial->variant & COPY_READ)) {
        memset(state->host, 0xFF, COPY_BYTES);
        if (!trial->driver->read(trial->session, 0, state->host, COPY_BYTES, status))
            return false;
    }
    for (size_t i = 0; i < WORDS; i++)
        if (state->host[i] != expected_word(state, i))
            return wrong_result(status, "word %zu is %#" PRIx64 ", not %#" PRIx64, i,
                                state->host[i], expected_word(state, i));
    *digest = (double)state->host[0];
    return true;
}

const struct workload copy_workload = {
    .unit = BYTES_PER_SECOND,
    .rounds = 9,
    .state_size = sizeof(struct state),
    .prepare = prepare,
    .sample = sample,
    .check = check,
};
