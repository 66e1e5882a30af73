/* Questions about jobs, attachments and executors, and the answering of calls. */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"
#include "proto/base/clock.h"

/* An executor that has not noticed a job's leaving for this long is stalled. */
#define STALL_TIME (2 * SECOND)

/* The domain of the children that the daemon starts for itself. No user's has such a name. */
#define DAEMON_DOMAIN "daemon"

/* Every call is answered exactly once. `reply` and `failure` may be NULL, and `fd` -1. */
void job_answer(struct job *job, uint64_t call, const Devmux__Reply *reply, int fd,
                const struct status *failure);

/* The most that it could have of its device `index`, by all its quotas; 0 for no limit. */
uint64_t job_attachment_memory_limit(const struct job_attachment *attachment, size_t index);

/* NULL if it does not have that device. */
const struct job_tenant *job_attachment_tenant_on(const struct job_attachment *attachment,
                                                  const struct physical_device *device);

/* The terms for one of the job's attachments: as it requested, but for what has been set since. */
struct terms job_terms(const struct job *job, const struct allowance *allowance,
                       Devmux__Wishes requested);

/*
 * For an id that the executor has reported. NULL unless it was given that attachment, which it is
 * not while the Attach waits. It is touched, since most callers change it.
 */
struct job_attachment *job_attachment_find(const struct cached_executor *executor, uint64_t id);

/* The id of its first device, by which messages name it. */
const char *executor_device_id(const struct cached_executor *executor);

/* Two private keys may be alike, and are never equal. */
bool executor_keys_alike(const struct executor_key *a, const struct executor_key *b);
bool executor_keys_equal(const struct executor_key *a, const struct executor_key *b);

/* Whether a job is attached. The work of one that has gone may still run. */
bool executor_has_jobs(const struct cached_executor *executor);

/* Whether it may be stopped: it has no jobs, and no resources that another could find. */
bool executor_is_idle(const struct cached_executor *executor);

/* Whether a dead job's kernel has run in it for so long that it may never end. */
bool executor_has_overrun(const struct cached_executor *executor);

/* What its jobs are told when it ends. */
struct status executor_loss(const struct cached_executor *executor, const struct status *cause);

/* Whether it has failed to notice a job's leaving for over `ns`. */
bool executor_is_stalled(const struct cached_executor *executor, uint64_t ns);

/* Whether it was started for no job, only to see whether its device opens. */
bool executor_is_trial(const struct cached_executor *executor);

/* Whether it has named tensors that should outlive it. */
bool executor_has_names_to_save(const struct cached_executor *executor);
