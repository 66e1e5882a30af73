/* What /proc says of a job. Reading that can block, so it is not left to the supervisor. */
#pragma once

#include "client/lib/internal.h"

enum {
    CONTAINER_ID_DIGITS = 64
};

/* Each is empty where unknown, and safe to print. */
struct process {
    char command_line[4096], cgroup[4096];
    char container_id[CONTAINER_ID_DIGITS + 1];
    char container[256]; /* its name, or else the start of its id; only ASCII */
};

struct process process_of(const Devmux__JobList *list, const Devmux__Job *job);
