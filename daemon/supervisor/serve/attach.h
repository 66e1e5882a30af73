/* Opening devices for a job. */
#pragma once

#include "daemon/supervisor/state/usage_query.h"

extern const struct call_type attach_call;

/* Answers the call once the executor is ready, unless it fails now. */
bool attach_serve(struct job *job, const Devmux__Request *request, struct status *status);

/* Ends what an Attach has made or waits for, since the job will not read its reply. */
bool attach_release(struct job *job, const Devmux__Request *request, struct status *status);
