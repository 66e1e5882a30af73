/* A connected client process. */
#pragma once

#include <sys/socket.h>

#include "daemon/supervisor/io/exit_watch.h"
#include "daemon/supervisor/io/peer.h"
#include "daemon/supervisor/policy/selection.h"
#include "daemon/supervisor/state/node.h"
#include "daemon/supervisor/state/residence_record.h"

enum {
    MAX_JOBS = 8192
};

/* What `devctl set` has changed. 0 where it has not. */
struct overrides {
    Devmux__Priority priority;
    uint32_t weight;
};

struct job {
    struct peer peer;
    struct journal_item item;
    struct exit_watch *exit_watch; /* NULL for one that is turned away */
    uv_poll_t death;               /* on the exit watch's pidfd */
    int open_handles;
    struct job *prev, *next;
    struct node *node;

    struct ucred credentials; /* from the kernel, but with the owner's uid; see owners.h */
    uint64_t
        process; /* the same for all connections of a process and, unlike its pid, for no other */
    struct identity identity;
    struct grant *grant; /* or NULL */
    principal_id principal;
    struct allowance allowance;
    struct selection selection;
    bool is_admin, by_admin_socket;
    char command[32];        /* as the kernel has it */
    char name[MAX_NAME + 1]; /* as the job gave it, cleaned, or else `command` */
    bool greeted;
    struct early_request *early_requests; /* that wait for the daemon to find its devices */
    size_t early_bytes;
    uint32_t open_calls;
    struct job_attachment *attachments;
    struct overrides asked, imposed; /* by its user, within the policy; by an administrator */

    uint64_t reservation; /* the command whose reservation it keeps in force, or 0 */
    struct reservation_wish *wish;
    struct hold_call hold_call;
    uint64_t upgrade_call; /* 0 for none */
    int offered_socket;    /* for a grant that it is about to add, or -1 */

    bool follows;
    struct job *prev_follower, *next_follower;
    uint64_t missed_events;
    uint64_t deadline_ns; /* as it was last told, or 0 */
    bool was_sent_away;   /* at that deadline, which then stands until it attaches again */

    bool listens;
    struct job *prev_listener, *next_listener;
    const struct platform_config *listens_to; /* NULL for all */
    uint64_t lost_events;                     /* that it has not been told of */
};

/* Then it has not been admitted yet, and none of its requests has been served. */
static inline bool job_awaits_owner(const struct job *job)
{
    return job->peer.is_paused;
}

/* All but its connection. A reader's job has its node. */
void job_archive(struct archive *archive, struct job *job);
