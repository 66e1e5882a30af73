/* Connecting an attachment to its executor, changing its terms, and ending it. */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"

extern const struct record_kind attachment_kind;

/* The caller fills it in, and then puts it on its job's and its executor's lists. */
struct job_attachment *job_attachment_new(struct cached_executor *executor);
void job_attachment_enlist(struct job_attachment *attachment);

/* Its executor is ready: gives both sides their socket. */
void job_attachment_connect(struct job_attachment *attachment);

/* Refuses it if its quotas have no room for its executor's contexts, or else connects it if it can.
 */
void job_attachment_decide(struct job_attachment *attachment);

/* Its job's allowance has changed. */
void job_attachment_amend(struct job_attachment *attachment);

/* What has been set for its job has changed. */
void job_attachment_revise(struct job_attachment *attachment);

/* Its job is gone, or with a `cause` is sent away. It stays until the executor has finished. */
void job_attachment_abandon(struct job_attachment *attachment, const struct status *cause);

/* Frees it. The job, if it still listens, is told `cause`, unless that is NULL. */
void job_attachment_end(struct job_attachment *attachment, const struct status *cause);

/* An executor's reports. */
void job_attachments_detached(struct cached_executor *executor, const Devmux__Detached *detached);
void job_attachments_count(struct cached_executor *executor, const Devmux__Census *usage_report);
