/* A probe or an executor, as a process: devmuxd started again, with a channel to it. */
#pragma once

#include "daemon/supervisor/io/peer.h"
#include "daemon/supervisor/policy/config.h"

struct child;

struct child_events {
    /* A failure kills the child. */
    bool (*report)(void *owner, const Devmux__Report *report, struct status *status);
    /* It has been reaped, after its last report, and must not be used again. */
    void (*ended)(void *owner, const struct status *cause);
    /* Optional: it has said that it is ending, which a driver can take seconds over. */
    void (*gave_up)(void *owner, const struct status *cause);
};

/* This fills in `start`'s version, platform and settings. */
struct child *child_spawn(uv_loop_t *loop, const struct platform_config *platform,
                          Devmux__Start start, const struct child_events *events, void *owner,
                          struct status *status);

/* Makes it part of its owner's record, which is then touched whenever the child changes. */
void child_keep(struct child *child, const struct journal_item *item);

/* `*child` may be NULL. A reader's is kept, and nothing watches it before child_resume. */
void child_archive(struct archive *archive, struct child **child, uv_loop_t *loop,
                   const struct child_events *events, void *owner, const struct journal_item *item);
void child_resume(struct child *child);

void child_order(struct child *child, const Devmux__Order *order, int fd);

/* Asks it to end, and soon kills it. Only the first cause of its end is kept. */
void child_stop(struct child *child, const struct status *cause);
void child_kill(struct child *child, const struct status *cause);

/* NULL unless it is on its way out for a known cause. */
const struct status *child_end_cause(const struct child *child);
bool child_is_leaving(const struct child *child);

/* Whether it ended by a SIGKILL that the supervisor did not send. */
bool child_was_struck_down(const struct child *child);
int child_pid(const struct child *child);
const char *child_release(const struct child *child);

/* Descriptors that wait here because it does not read its orders. */
size_t child_unsent_fds(const struct child *child);

/* Whether so much waits for it that it should be sent no list and no descriptor that it asks for.
 */
bool child_is_behind(const struct child *child);

/* The descriptor that came with the report being handled, or -1 if it was no memory's. */
int child_take_fd(struct child *child);
