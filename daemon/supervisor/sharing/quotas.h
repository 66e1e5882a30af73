/* Memory quotas, of a job, a budget and a domain, across executors. */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"

/* Both are false when the report makes no sense. A charge is answered, now or later. */
bool quotas_charge(struct cached_executor *executor, const Devmux__Charge *charge,
                   struct status *status);
bool quotas_refund(struct cached_executor *executor, const Devmux__Charge *charge,
                   struct status *status);

/* The executor has ended, and its usage queries end with it. */
void quotas_forget(struct cached_executor *executor);

/* For an attachment whose Attach is unanswered: whether its quotas have room for that context. */
bool quotas_check_context(const struct job_attachment *attachment, size_t index,
                          struct status *status);

/* The same of all those that its executor has. A new one's are checked as it starts. */
bool quotas_check_contexts(const struct job_attachment *attachment, struct status *status);

/* The charges that wait for an answer, and taking those up again. */
void quotas_archive(struct archive *archive, struct cached_executor *executor);
void quotas_resume(struct cached_executor *executor);
