/*
 * Keeping a plugin's OpenMP threads from spinning on the core that its job needs. They spin for
 * milliseconds after each operator, which pays while the job keeps them busy, and starves the job
 * while it is the slower of the two. GNU's runtime hardly spins once it has more threads than
 * cores. So the damper is one more thread, asleep. It changes no team's size, and so no result, and
 * does nothing where the team leaves a core free.
 */
#pragma once

#include <semaphore.h>

#include "backends/backend.h"

/* Starts zeroed. One thread at a time. */
struct team_damper {
    uint64_t busy_ns, idle_ns; /* since the latest choice */
    uint64_t latest_end_ns;
    bool is_wanted;

    bool is_on;
    team_function *with_team;
    sem_t release;
};

/* Counts a call that used `bytes`, and may change `is_wanted`. */
void team_damper_note(struct team_damper *damper, uint64_t start_ns, uint64_t end_ns,
                      uint64_t bytes);

/* Makes it as is wanted. The damper must then last as long as the process. */
void team_damper_apply(struct team_damper *damper, team_function *with_team);
