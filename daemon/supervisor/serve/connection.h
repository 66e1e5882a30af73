/* A job's connection to the supervisor. */
#pragma once

#include "daemon/supervisor/state/job_record.h"

/* Takes `fd`. */
void connection_accept(struct node *node, int fd, struct entrance entrance);

/* The probes have ended: answers the requests that have waited for that, and from now on all. */
void connections_start_serving(struct node *node);

extern const struct record_kind job_kind;
