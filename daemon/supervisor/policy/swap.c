/* Choosing the jobs to suspend. Plain logic. */
#include "daemon/supervisor/policy/swap.h"

#include <stdlib.h>
#include <sys/param.h>

static int order(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

void swap_join(struct swap_job *job, uint64_t now)
{
    job->senior_since_ns = job->turn_resumed_ns = now;
    job->turn_used_ns = 0;
}

static uint64_t turn_used(const struct swap_job *job, uint64_t now)
{
    return job->turn_used_ns + (job->waits ? 0 : now - job->turn_resumed_ns);
}

void swap_set_waiting(struct swap_job *job, bool waits, const struct swap_rules *rules,
                      uint64_t now)
{
    job->turn_used_ns = turn_used(job, now);
    job->turn_resumed_ns = now;
    if (waits && job->turn_used_ns >= rules->turn_ns)
        swap_join(job, now);
    job->waits = waits;
}

void swap_note_move(struct swap_job *job, bool is_out, uint64_t ns, uint64_t *calm_until_ns,
                    uint64_t now)
{
    *(is_out ? &job->out_ns : &job->in_ns) = ns;
    if (job->takes_turns)
        *calm_until_ns = MAX(*calm_until_ns, now) + SWAP_CALM_FACTOR * ns;
}

/* A job that has come back once may do so again, so its pauses must be long beside its moves. */
uint64_t swap_idle_time(const struct swap_job *job, const struct swap_job *asker,
                        const struct swap_rules *rules)
{
    uint64_t least = MAX(rules->idle_ns, asker->is_reservation ? rules->turn_ns : 0);
    return MAX(least, SWAP_CALM_FACTOR * (job->out_ns + job->in_ns));
}

bool swap_precedes(const struct swap_job *job, const struct swap_job *reservation)
{
    return job->priority != reservation->priority ? job->priority > reservation->priority
                                                  : job->process < reservation->process;
}

int swap_compare(const struct swap_job *a, const struct swap_job *b)
{
    if (a->priority != b->priority)
        return order(b->priority, a->priority);
    return a->senior_since_ns != b->senior_since_ns ? order(a->senior_since_ns, b->senior_since_ns)
                                                    : order(a->process, b->process);
}

static enum swap_reason reason_for(const struct swap_scene *scene, const struct swap_job *rival,
                                   const struct swap_job *asker)
{
    if (rival->place != SWAP_RESIDENT || rival->is_hurried ||
        (asker->is_reservation && rival->priority > asker->priority))
        return SWAP_SAFE;
    if (!rival->waits && rival->quiet_ns >= swap_idle_time(rival, asker, scene->rules))
        return SWAP_IDLE;
    if (rival->priority != asker->priority)
        return rival->priority < asker->priority ? SWAP_OUTRANKED : SWAP_SAFE;
    if (asker->is_reservation)
        return swap_precedes(rival, asker) ? SWAP_SAFE : SWAP_BEHIND_RESERVATION;
    if (turn_used(rival, scene->now) >= scene->rules->turn_ns)
        return SWAP_TURN_OVER;
    return asker->is_hurried || swap_compare(asker, rival) < 0 ? SWAP_JUNIOR : SWAP_SAFE;
}

/* The better to suspend comes first. */
static int compare_rivals(const void *left, const void *right)
{
    const struct swap_job *a = *(struct swap_job *const *)left;
    const struct swap_job *b = *(struct swap_job *const *)right;
    if (a->reason != b->reason)
        return order(a->reason, b->reason);
    if (a->priority != b->priority)
        return order(a->priority, b->priority);
    if (a->reason == SWAP_IDLE && a->quiet_ns != b->quiet_ns)
        return order(b->quiet_ns, a->quiet_ns);
    return a->reason == SWAP_TURN_OVER ? swap_compare(a, b) : swap_compare(b, a);
}

static bool has_moves(const struct swap_scene *scene)
{
    for (size_t i = 0; i < scene->rival_count; i++)
        if (!scene->rivals[i]->is_exempt &&
            (scene->rivals[i]->place == SWAP_LEAVING || scene->rivals[i]->place == SWAP_ARRIVING))
            return true;
    return false;
}

/* The calm is time for work, so it is put off while every job waits for memory. */
static bool is_calm_due(const struct swap_scene *scene)
{
    for (size_t i = 0; i < scene->rival_count; i++)
        if (scene->rivals[i]->place == SWAP_RESIDENT && !scene->rivals[i]->waits)
            return scene->now < scene->calm_until_ns;
    return false;
}

/* Whether suspending the rival is likely to be undone soon, and so must not be done often. */
static bool changes_turns(const struct swap_job *rival, const struct swap_job *asker)
{
    return rival->reason == SWAP_IDLE
               ? rival->priority > asker->priority
               : rival->reason == SWAP_TURN_OVER || rival->reason == SWAP_JUNIOR;
}

enum choice {
    CHOOSE_NONE,
    CHOOSE_NOW,
    CHOOSE_EVER,
    CHOOSE_ON_ANY_HOST,
};

static bool fits_with(const struct swap_scene *scene, const struct swap_job *asker,
                      enum choice choice)
{
    bool may_turn = asker->is_hurried || !(is_calm_due(scene) || has_moves(scene));
    for (size_t i = 0; i < scene->rival_count; i++) {
        struct swap_job *rival = scene->rivals[i];
        rival->is_chosen =
            choice != CHOOSE_NONE && !rival->is_exempt && rival->process != asker->process &&
            (rival->place == SWAP_RESIDENT || rival->place == SWAP_ARRIVING) &&
            (choice == CHOOSE_ON_ANY_HOST || rival->copy_bytes <= scene->host_room) &&
            (choice != CHOOSE_NOW ||
             (rival->reason != SWAP_SAFE && (may_turn || !changes_turns(rival, asker))));
    }
    return scene->fits(scene, choice >= CHOOSE_EVER);
}

/* Spares as many as it can, the worst to suspend first. Returns whether the host holds the rest. */
static bool narrow(const struct swap_scene *scene, bool ever)
{
    uint64_t copy_bytes = 0;
    for (size_t i = scene->rival_count; i--;) {
        struct swap_job *rival = scene->rivals[i];
        if (!rival->is_chosen)
            continue;
        rival->is_chosen = false;
        rival->is_chosen = !scene->fits(scene, ever);
        copy_bytes += rival->is_chosen ? rival->copy_bytes : 0;
    }
    return copy_bytes <= scene->host_room;
}

enum swap_verdict swap_plan(const struct swap_scene *scene, const struct swap_job *asker)
{
    if (fits_with(scene, asker, CHOOSE_NONE))
        return SWAP_COMING;
    if (!fits_with(scene, asker, CHOOSE_ON_ANY_HOST))
        return SWAP_NO_ROOM;
    for (size_t i = 0; i < scene->rival_count; i++)
        if (scene->rivals[i]->place != SWAP_LEAVING)
            scene->rivals[i]->reason = reason_for(scene, scene->rivals[i], asker);
    if (scene->rival_count)
        qsort((void *)scene->rivals, scene->rival_count, sizeof(struct swap_job *), compare_rivals);
    if (fits_with(scene, asker, CHOOSE_NOW) && narrow(scene, false)) {
        for (size_t i = 0; i < scene->rival_count; i++)
            if (scene->rivals[i]->is_chosen)
                scene->rivals[i]->takes_turns = scene->rivals[i]->reason != SWAP_IDLE;
        return SWAP_SUSPEND;
    }
    /* A job that arrives frees the host's memory, and may be one to suspend after that. */
    if (has_moves(scene))
        return SWAP_WAIT;
    if (!fits_with(scene, asker, CHOOSE_EVER) || !narrow(scene, true))
        return SWAP_NO_HOST_ROOM;
    return asker->is_hurried ? SWAP_NO_ROOM : SWAP_WAIT;
}
