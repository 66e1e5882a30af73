/* The end of a job. */
#pragma once

#include "daemon/supervisor/state/job_record.h"

/* Ends the connection and the job's attachments, with `cause` for the job unless that is NULL. */
void job_end(struct job *job, const struct status *cause);

/* The loop has let go of one of its `open_handles`. The last frees the job. */
void job_release(struct job *job);

/* Closes the socket that it has sent for a grant, if it has. */
void job_drop_offered_socket(struct job *job);
