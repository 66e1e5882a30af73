/* Where jobs and the daemon meet. */
#pragma once

#include <limits.h>
#include <sys/un.h>

#include "proto/base/status.h"

/* $DEVMUX_SOCKET, else the system socket. */
const char *default_socket(void);

/* Multi-user mode's second socket. The system's is not in the folder that containers are given. */
void admin_socket_of(const char *socket, char admin[PATH_MAX]);

/* Refuses a path that is too long, which the kernel would cut short. */
bool socket_address(const char *path, struct sockaddr_un *address, struct status *status);

/* Removes a socket there that nobody listens on. CODE_ALREADY_EXISTS if somebody does. */
bool socket_clear_stale(const struct sockaddr_un *address, struct status *status);
