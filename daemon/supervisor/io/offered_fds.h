/* The descriptors that a child has sent, and whose reports are yet to be read. */
#pragma once

#include "daemon/supervisor/io/peer.h"
#include "proto/wire/bounds.h"

struct offered_fds {
    int each[MAX_EXECUTOR_DEVICES];
    size_t count;
};

/* Adds a copy of `fd`, or -1 if it is no memory's. */
void offered_fds_add(struct offered_fds *offered, int fd);

/* The oldest, or -1. */
int offered_fds_take(struct offered_fds *offered);

void offered_fds_close(struct offered_fds *offered, const struct peer *sender);
void offered_fds_archive(struct archive *archive, struct offered_fds *offered);
