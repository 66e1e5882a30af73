/* The executors, kept by what jobs must agree on to share one, until they have long been idle. */
#pragma once

#include "daemon/supervisor/state/executor_record.h"

/* It starts on a later turn of the loop, or once `predecessor` has ended if that is not NULL. */
struct cached_executor *executor_new(struct node *node, const struct executor_key *key,
                                     struct cached_executor *predecessor);

/* The error for a job that cannot attach, because the executor with its named tensors is stalled.
 */
void executor_explain_stall(const struct cached_executor *holder, struct status *status);

/*
 * Ends it, while its named tensors pass to a new executor, except those of its
 * `discarded` devices. False if it is only now taking them over, and so goes on.
 */
bool executor_retire(struct cached_executor *executor, const struct status *cause);

/* Ends it, with any named tensors. One that has not been spawned is gone on return. */
void executor_stop(struct cached_executor *executor, const struct status *cause);
void executors_stop_all(struct node *node, const struct status *cause);

/* As executor_stop, and nothing takes its place. */
void executor_discard(struct cached_executor *executor, const struct status *cause);

/* Discards its executors and sealed tensors. Unless `query` is NULL, that waits for their end. */
void executors_dissolve_domain(struct node *node, const char *domain, struct usage_query *query,
                               const struct status *cause);

extern const struct record_kind executor_kind;

/* Watches the executors that have been restored, and takes up what they were waiting for. */
void executors_resume(struct node *node);
