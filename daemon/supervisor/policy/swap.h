/*
 * Who leaves a full device so that another job can have its memory. Plain logic on a clock that it
 * is told.
 *
 * Jobs that wait for memory are served by class, and within a class by seniority. A job is senior
 * for one turn, which does not run while it waits. After that, anybody of its class may take its
 * memory, and it goes to the back when it next asks for some. So each job in turn becomes the most
 * senior, whose memory none of its class can take.
 *
 * A reservation takes no turns: those who make way for it may stay out until it ends. So it takes
 * nothing from a higher class, nor from the jobs of its own that came before it and still work.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/wire/devmux.pb-c.h"

/* Each move that takes turns is followed by this many times as long for work. */
enum {
    SWAP_CALM_FACTOR = 10
};

struct swap_rules {
    uint64_t idle_ns, turn_ns;
};

enum swap_place {
    SWAP_RESIDENT,
    SWAP_LEAVING,
    SWAP_SUSPENDED,
    SWAP_ARRIVING, /* it has been given room, and is filling it */
};

/* Why a job may be suspended, from the best reason to the worst. */
enum swap_reason {
    SWAP_IDLE,
    SWAP_OUTRANKED,
    SWAP_TURN_OVER,
    SWAP_JUNIOR,
    SWAP_BEHIND_RESERVATION,
    SWAP_SAFE, /* it may not */
};

struct swap_job {
    /* The caller keeps these up to date. */
    uint64_t process; /* in order of arrival; no job is suspended for another of the same */
    Devmux__Priority priority;
    enum swap_place place;
    uint64_t quiet_ns;
    uint64_t copy_bytes; /* of the host's memory, that suspending it would take */
    bool is_exempt;      /* it cannot be suspended, now or soon */
    bool is_hurried;     /* it is stuck in running work until it has the memory that it waits for */
    bool is_reservation;

    uint64_t senior_since_ns;
    uint64_t turn_used_ns, turn_resumed_ns;
    uint64_t out_ns, in_ns; /* what its latest moves took */
    bool waits;
    bool takes_turns; /* it was busy when it was last suspended */

    /* Of the latest plan. A job that is leaving keeps the reason for that. */
    bool is_chosen;
    enum swap_reason reason;
};

void swap_join(struct swap_job *job, uint64_t now);

/* Says whether it waits for memory. */
void swap_set_waiting(struct swap_job *job, bool waits, const struct swap_rules *rules,
                      uint64_t now);

/* Notes a move that took `ns`, and puts off the device's next change of turns. */
void swap_note_move(struct swap_job *job, bool is_out, uint64_t ns, uint64_t *calm_until_ns,
                    uint64_t now);

/* For how long it must have had nothing to do, to count as idle for that asker. */
uint64_t swap_idle_time(const struct swap_job *job, const struct swap_job *asker,
                        const struct swap_rules *rules);

/* Whether the job is of a higher class than the reservation, or of the same and came first. */
bool swap_precedes(const struct swap_job *job, const struct swap_job *reservation);

/* Negative if `a` is served before `b`. */
int swap_compare(const struct swap_job *a, const struct swap_job *b);

/* The devices on which a job lacks room. */
struct swap_scene {
    const struct swap_rules *rules;
    uint64_t now, calm_until_ns;
    uint64_t host_room;
    struct swap_job **rivals; /* the other jobs there; a plan puts them in another order */
    size_t rival_count;

    /*
     * Whether the job would have its room once the rivals that are chosen or leaving had gone:
     * soon, or with `ever`, when those ahead of it had had theirs.
     */
    bool (*fits)(const struct swap_scene *scene, bool ever);
};

/* From the best to the worst. */
enum swap_verdict {
    SWAP_COMING,  /* the room is on its way */
    SWAP_SUSPEND, /* the chosen rivals, and then it is */
    SWAP_WAIT,
    SWAP_NO_ROOM,
    SWAP_NO_HOST_ROOM,
};

enum swap_verdict swap_plan(const struct swap_scene *scene, const struct swap_job *asker);
