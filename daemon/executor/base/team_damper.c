/* Choosing, on the thread that has run a call; and the thread that holds the extra one. */
#include "daemon/executor/base/team_damper.h"

#include <pthread.h>
#include <sys/param.h>

#include "proto/base/clock.h"

#define WINDOW (10 * MILLISECOND)

/* A server's pause between requests says nothing about the next request. */
#define LONGEST_GAP (MILLISECOND / 2)

/* Of a window. The margin keeps a job near one limit from starting a thread in every window. */
enum {
    ON_BELOW_PERCENT = 50,
    OFF_ABOVE_PERCENT = 70
};

/*
 * A team that has lost a core to the job spends its calls waiting for that core. So what a call
 * takes beyond this, and a nanosecond for each of its bytes, is not work.
 */
#define SMALL_CALL (5 * MICROSECOND)

void team_damper_note(struct team_damper *damper, uint64_t start_ns, uint64_t end_ns,
                      uint64_t bytes)
{
    start_ns = MAX(start_ns, damper->latest_end_ns); /* another stream's call may have come first */
    const uint64_t work_ns = MIN(end_ns - start_ns, SMALL_CALL + bytes);
    damper->busy_ns += work_ns;
    damper->idle_ns += MIN(end_ns - damper->latest_end_ns - work_ns, LONGEST_GAP);
    damper->latest_end_ns = end_ns;
    const uint64_t all_ns = damper->busy_ns + damper->idle_ns;
    if (all_ns < WINDOW)
        return;
    damper->is_wanted =
        damper->busy_ns * 100 / all_ns < (damper->is_wanted ? OFF_ABOVE_PERCENT : ON_BELOW_PERCENT);
    damper->busy_ns = damper->idle_ns = 0;
}

static void do_nothing(void *context)
{
    (void)context;
}

/* The runtime keeps a thread's helpers until that thread ends. */
static void *hold(void *context)
{
    struct team_damper *damper = context;
    damper->with_team(do_nothing, NULL, 2, 0);
    while (sem_wait(&damper->release) < 0)
        continue;
    return NULL;
}

void team_damper_apply(struct team_damper *damper, team_function *with_team)
{
    if (damper->is_on == damper->is_wanted)
        return;
    if (!damper->with_team) {
        damper->with_team = with_team;
        sem_init(&damper->release, 0, 0);
    }
    pthread_t thread;
    if (damper->is_on)
        sem_post(&damper->release);
    else if (pthread_create(&thread, NULL, hold, damper) == 0)
        pthread_detach(thread);
    else
        damper->is_wanted = false;
    damper->is_on = damper->is_wanted;
}
