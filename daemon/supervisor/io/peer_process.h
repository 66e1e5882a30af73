/* What /proc says of the process at the other end of a connection. None of it waits. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* One of its files, or NULL. What was read is that process's only if it has not ended by then. */
FILE *peer_process_open(int connection, const char *name);
bool peer_process_has_ended(int connection);

/* Whether it surely has the daemon's own user namespace. In another, it can drop its groups. */
bool peer_process_has_our_ids(int connection);
