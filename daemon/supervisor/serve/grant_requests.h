/* The calls of `devctl grant`, which are for administrators. */
#pragma once

#include "daemon/supervisor/state/job_record.h"

/* Keeps a copy of a descriptor that has arrived, if an add_grant could be about to need it. */
void grant_requests_note_descriptor(struct job *job, int fd);

bool grant_requests_add(struct job *job, const Devmux__Request *request, struct status *status);
bool grant_requests_list(struct job *job, const Devmux__Request *request, struct status *status);
bool grant_requests_remove(struct job *job, const Devmux__Request *request, struct status *status);
