/* Whom the daemon serves, and how their executors are confined. */
#pragma once

#include <limits.h>

#include "daemon/supervisor/state/attachment_record.h"

/* For a new connection: finds out who it is and what it is allowed, or that it awaits its owner. */
bool admission_identify(struct job *job, struct entrance entrance, struct status *status);

/* As admission_resolve. One that is new, and whose ids may be a container's, awaits its owner. */
void admission_doubt(struct job *job);

/* Ends that wait. It keeps its own groups, and gains the owner's. */
void admission_take_owner(struct job *job, const struct identity *owner);

/* Whether it may stay connected. It is asked again once its owner is known. */
bool admission_check(const struct job *job, struct status *status);

/* The part of that check that needs repeating once it is known whether the sandbox works. */
bool admission_may_connect(const struct job *job, struct status *status);

/* Whether the policy lets it have any device. */
bool admission_may_use_devices(const struct job *job, struct status *status);

/* Before each attach: the policy may have been reloaded, and it has a quota of jobs. */
bool admission_recheck(const struct job *job, struct status *status);

/* Sets the job's principal and allowance, from its grant and the policy that is in force. */
void admission_resolve(struct job *job);

/* What that policy allows on one device. */
struct allowance admission_allowance(const struct node *node, const struct policy *policy,
                                     const struct identity *identity,
                                     const struct node_device *device);
struct allowance admission_allowance_on(const struct job *job, const struct node_device *device);

/* Sets the attachment's allowance and its tenants' limits from the policy that is in force. */
void admission_resolve_attachment(struct job_attachment *attachment);

/* Whether the job may see and end the jobs of that principal. */
bool admission_may_manage(const struct job *job, principal_id principal);

/* "uid 1000" or "grant slurm-7", for messages. */
struct principal_name {
    char text[sizeof "grant " + MAX_GRANT_NAME];
};

struct principal_name principal_name(const struct job *job);

struct sandbox_order {
    Devmux__Sandbox message;
    char cache[PATH_MAX];
};

/* NULL if the domain's executors run as the daemon does. */
Devmux__Sandbox *sandbox_for(const struct node *node, const char *domain,
                             struct sandbox_order *space);
