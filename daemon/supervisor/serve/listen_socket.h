/* The sockets on which jobs and administrators connect. */
#pragma once

#include "daemon/supervisor/io/socket_file.h"
#include "daemon/supervisor/state/node.h"

struct listen_sockets {
    struct listen_socket {
        struct socket_file file;
        struct acceptor *acceptor;
    } each[2]; /* the jobs', then in multi-user mode the administrators' */
    size_t count;
};

/* Takes those that systemd has passed, if any. */
bool listen_sockets_inherit(struct listen_sockets *sockets, struct status *status);

/* A reader takes the saved ones, unless it has systemd's. */
void listen_sockets_archive(struct archive *archive, struct listen_sockets *sockets);

/* Starts to accept. If it has no socket yet it makes one at `path`, or with NULL a temporary one.
 */
bool listen_sockets_open(struct listen_sockets *sockets, struct node *node, const char *path,
                         struct status *status);

/* Tells the jobs that have not been accepted yet why they will not be served. */
void listen_sockets_refuse(struct listen_sockets *sockets, const struct status *cause);

/* Of those that are open. */
void listen_sockets_close(struct listen_sockets *sockets);
