/*
 * devmux-train's step, with its upload, on made-up images so that no data set is needed. It is the
 * step of --no-blas, so that every side runs the same kernels. The main thread.
 */
#include <math.h>
#include <string.h>

#include "proto/base/clock.h"
#include "tests/bench/workload.h"

enum {
    /* Enough for the wait that ends a round to count for little. */
    STEPS_PER_ROUND = 32,
    /* Odd, so that a slot never gets the batch that it had last. */
    BATCHES = 15,
    MAX_TENSOR_BYTES = 512 << 10,
    MAX_BATCH_BYTES = 128 << 10
};

static const struct model *const model = &fashion_model;
static const float rate = 0.05F;

struct state {
    uint8_t batches[BATCHES][MAX_BATCH_BYTES];
    float scratch[MAX_TENSOR_BYTES / sizeof(float)];
    void *slots[SESSION_SLOTS];
    int steps;
};

/* Noise, with every tenth pixel brighter; the label says which. */
static void make_batch(uint8_t *samples, unsigned short seed[3])
{
    for (int row = 0; row < model->batch; row++, samples += model->inputs + 1) {
        int label = (int)(nrand48(seed) % model->classes);
        for (int i = 0; i < model->inputs; i++)
            samples[i] = nrand48(seed) % 128 + (i % model->classes == label ? 64 : 0);
        samples[model->inputs] = label;
    }
}

/* On the host, since only devmux has the trainer's random fill. */
static void initialize(enum model_tensor tensor, float *values, size_t size, unsigned short seed[3])
{
    const double bound = model_initial_bound(model, tensor);
    memset(values, 0, size);
    for (size_t i = 0; bound > 0 && i < size / sizeof *values; i++)
        values[i] = (float)((2 * erand48(seed) - 1) * bound);
}

static bool prepare(struct trial *trial, struct status *status)
{
    struct state *state = trial->state;
    const struct driver *driver = trial->driver;
    unsigned short seed[3] = {1, 1, 1};
    for (int i = 0; i < MODEL_TENSORS; i++) {
        struct layout layout = model_layout(model, i);
        size_t size = layout_bytes(layout);
        if (size > (i == SAMPLES_0 ? MAX_BATCH_BYTES : MAX_TENSOR_BYTES))
            return over_limit(status, "the model has outgrown the benchmark's arrays");
        initialize(i, state->scratch, size, seed);
        if (!driver->tensor_create(trial->session, i, layout, status) ||
            !driver->write(trial->session, i, state->scratch, size, status))
            return false;
    }
    for (int i = 0; i < BATCHES; i++)
        make_batch(state->batches[i], seed);
    return driver->buffer_create(trial->session, MAX_BATCH_BYTES, &state->slots[0], status) &&
           driver->buffer_create(trial->session, MAX_BATCH_BYTES, &state->slots[1], status) &&
           driver->compile(trial->session, model_source, model_kernel_names, MODEL_KERNELS, status);
}

static bool sample(struct trial *trial, double *ns, struct status *status)
{
    struct state *state = trial->state;
    const struct driver *driver = trial->driver;
    const size_t size = layout_bytes(model_layout(model, SAMPLES_0));

    uint64_t start = clock_now();
    for (int i = 0; i < STEPS_PER_ROUND; i++, state->steps++) {
        int slot = state->steps % SESSION_SLOTS;
        if (!driver->slot_wait(trial->session, slot, status))
            return false;
        memcpy(state->slots[slot], state->batches[state->steps % BATCHES], size);
        struct upload upload = {slot, SAMPLES_0 + slot, state->slots[slot], size};
        struct step step = {0};
        model_forward(model, upload.tensor, model->batch, &step);
        model_backward(model, model->batch, &step);
        model_update(model, rate, &step);
        if (!driver->step(trial->session, &upload, &step, status))
            return false;
    }
    if (!driver->sync(trial->session, status))
        return false;
    *ns = (double)(clock_now() - start) / STEPS_PER_ROUND;
    trial->operations += STEPS_PER_ROUND;
    return true;
}

/* The mean loss depends on every step, and on each having seen the right batch. */
static bool check(struct trial *trial, double *digest, struct status *status)
{
    struct state *state = trial->state;
    if (!trial->driver->read(trial->session, SCORES, state->scratch,
                             layout_bytes(model_layout(model, SCORES)), status))
        return false;
    struct score score = {0};
    model_add_score(model, state->scratch, (size_t)state->steps * model->batch, &score);
    if (!isfinite(score.loss) || score.accuracy < 0.5 || score.accuracy > 1)
        return wrong_result(status, "after %d steps the loss is %g and the accuracy %g",
                            state->steps, score.loss, score.accuracy);
    *digest = score.loss;
    return true;
}

const struct workload training_workload = {
    .unit = NANOSECONDS,
    .rounds = 9,
    .needs_kernels = true,
    .state_size = sizeof(struct state),
    .prepare = prepare,
    .sample = sample,
    .check = check,
};
