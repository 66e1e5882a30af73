/* Taking connections from one listening socket. */
#pragma once

#include "daemon/supervisor/state/node.h"

struct acceptor;

/* It borrows `fd`, which does not block, until it is stopped. */
struct acceptor *acceptor_start(struct node *node, int fd, struct entrance entrance);

/* Takes NULL. */
void acceptor_stop(struct acceptor *acceptor);
