/* The condition variables of PoCL's CPU driver. Any thread that runs that driver's code. */
#include "backends/opencl/wakeful_threads.h"

#include <pthread.h>
#include <stdatomic.h>

#include "proto/base/rebinding.h"
#include "proto/base/spin.h"

#define DRIVER "libpocl-devices-pthread."

/* The latest to be waited on, which is nearly always the one for new work. */
static _Alignas(64) pthread_cond_t *_Atomic watched;
static _Alignas(64) atomic_uint broadcasts;

static int count_and_broadcast(pthread_cond_t *condition)
{
    if (condition == watched)
        broadcasts++;
    return pthread_cond_broadcast(condition);
}

/*
 * A wait may always end with nothing changed, and its caller then looks and waits again. So a spin
 * returns whatever it saw, and no wake is ever lost: only the wait after one in vain sleeps.
 */
static int spin_or_wait(pthread_cond_t *condition, pthread_mutex_t *lock)
{
    static _Thread_local struct spin_history history;
    static _Thread_local bool has_spun_in_vain;
    if (has_spun_in_vain) {
        has_spun_in_vain = false;
        return pthread_cond_wait(condition, lock);
    }
    if (watched != condition)
        watched = condition;
    const unsigned seen = broadcasts;
    pthread_mutex_unlock(lock);
    const uint64_t start = clock_now();
    for (uint64_t now = start; broadcasts == seen && spin_again(&history, start, &now);)
        continue;
    has_spun_in_vain = broadcasts == seen;
    return pthread_mutex_lock(lock);
}

bool wakeful_threads_start(void)
{
    return rebind_calls(DRIVER, "pthread_cond_broadcast", (void (*)(void))count_and_broadcast) >
               0 &&
           rebind_calls(DRIVER, "pthread_cond_wait", (void (*)(void))spin_or_wait) > 0;
}
