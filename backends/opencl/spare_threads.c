/* Holding the driver's spare threads. The executor's loop, except wait_as_spare. */
#include "backends/opencl/spare_threads.h"

#include <sys/param.h>

/* A kernel that turns out long has all the threads back after one to two of these. */
#define PATIENCE MILLISECOND

enum {
    MOST_BRIEF_RUN = 1 << 16
};

struct hold {
    struct spare_threads *threads;
    uint64_t number;
};

void spare_threads_init(struct spare_threads *threads, cl_command_queue queue, unsigned count)
{
    *threads = (struct spare_threads){queue, count, .least_run = LEAST_BRIEF_RUN,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .let_go = PTHREAD_COND_INITIALIZER};
}

static void end_hold(struct hold hold)
{
    pthread_mutex_lock(&hold.threads->lock);
    hold.threads->holds_ended = MAX(hold.threads->holds_ended, hold.number);
    pthread_mutex_unlock(&hold.threads->lock);
    pthread_cond_broadcast(&hold.threads->let_go);
}

/* On one of the driver's threads. An idle device ends the hold too, so no timer stays running. */
static void CL_CALLBACK wait_as_spare(void *argument)
{
    const struct hold *hold = argument;
    struct spare_threads *threads = hold->threads;
    pthread_mutex_lock(&threads->lock);
    for (uint64_t seen = threads->progress - 1;
         threads->holds_ended < hold->number && threads->progress != seen;) {
        seen = threads->progress;
        uint64_t end = clock_now() + PATIENCE;
        struct timespec until = {(time_t)(end / SECOND), (long)(end % SECOND)};
        pthread_cond_clockwait(&threads->let_go, &threads->lock, CLOCK_MONOTONIC, &until);
    }
    pthread_mutex_unlock(&threads->lock);
    end_hold(*hold);
}

void spare_threads_let_go(struct spare_threads *threads)
{
    if (threads->hold) {
        end_hold((struct hold){threads, threads->hold});
        threads->least_run = threads->run < LEAST_BRIEF_RUN
                                 ? MIN(2 * threads->least_run, MOST_BRIEF_RUN)
                                 : LEAST_BRIEF_RUN;
    }
    threads->hold = threads->run = 0;
    threads->stream = NULL;
}

void spare_threads_note_brief(struct spare_threads *threads, const void *stream, bool is_idle)
{
    if (threads->stream != stream || (threads->hold && threads->hold == threads->holds_ended))
        spare_threads_let_go(threads);
    threads->stream = stream;
    if (++threads->run < threads->least_run || threads->hold || !is_idle || !threads->count)
        return;
    threads->run = 0;
    struct hold hold = {threads, threads->hold = threads->holds_ended + 1};
    for (unsigned i = 0; i < threads->count; i++)
        cl.EnqueueNativeKernel(threads->queue, wait_as_spare, &hold, sizeof hold, 0, NULL, NULL, 0,
                               NULL, NULL);
    cl.Flush(threads->queue);
}
