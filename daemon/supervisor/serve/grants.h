/* A grant's life: from its first job to the freeing of all that its jobs have left. */
#pragma once

#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/job_record.h"

/*
 * Puts a copy in force, also for the processes that have connected already. It fails if one of
 * those has a device on other terms. Only on success does it take the socket.
 */
struct grant *grants_add(struct node *node, const struct grant *wanted, struct status *status);

/* Ends its jobs and executors. Unless `asker` is NULL, its call is answered once they have gone. */
void grants_remove(struct grant *grant, struct job *asker, uint64_t call);

/* Removes those whose cgroups have gone. */
void grants_sweep(struct node *node);

extern const struct record_kind grant_kind;

/* Of those that have been restored. */
void grants_resume(struct node *node);

/* The daemon is stopping, and has no jobs. */
void grants_close(struct node *node);
