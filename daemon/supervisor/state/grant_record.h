/*
 * A grant: devices and limits that an administrator has given to the processes under a cgroup, or
 * to those that connect through a socket of its own. It does not change once it is made.
 */
#pragma once

#include <sys/un.h>

#include "daemon/sandbox/cgroup_map.h"
#include "daemon/supervisor/state/node.h"
#include "proto/model/requested_limits.h"

/* What it has of one piece of hardware. Zero leaves a limit to the policy. */
struct grant_share {
    struct node_device *device; /* which may be absent; NULL with `has_any_device` */
    struct portion memory;
    uint32_t weight;
};

struct grant {
    struct grant *prev, *next;
    struct journal_item item;
    struct node *node;
    uint64_t serial; /* from the node's ids; unlike its name, no later grant has it */
    char name[MAX_GRANT_NAME + 1];

    struct cgroup_place cgroup; /* its path is empty for a grant with a socket */
    bool charges_executors;     /* they run beneath that cgroup */
    uv_fs_event_t *watch;       /* for the cgroup's removal */

    char socket_path[sizeof(((struct sockaddr_un *)NULL)->sun_path)];
    int socket_fd; /* listening, or -1 */
    struct acceptor *acceptor;

    uint32_t device_time;
    bool has_any_device; /* that the policy allows, each on the terms of its only share */
    size_t share_count;
    struct grant_share shares[MAX_GRANT_SHARES];
};

struct grant_domain {
    char text[sizeof(((struct allowance *)NULL)->domain)];
};

struct grant_domain grant_domain(const struct grant *grant);

/* Each is NULL if there is none. */
struct grant *grant_named(const struct node *node, const char *name);
struct grant *grant_of_domain(const struct node *node, const char *domain);
const struct grant_share *grant_share_of(const struct grant *grant,
                                         const struct node_device *device);

/* Whether it was the domain of a grant that has been removed. */
bool domain_is_dissolved(const struct node *node, const char *domain);

/*
 * Whether its executors share a cgroup's memory limit with its jobs. The daemon then copies nothing
 * to the host unasked, since the kernel would kill one of those to make room.
 */
bool domain_is_lodged(const struct node *node, const char *domain);

/*
 * The deepest grant above the process at the other end of a connection, or NULL. It fails if there
 * might be one and that cannot be told, since the process could then be escaping its limits.
 */
bool grant_of_peer(const struct node *node, int fd, struct grant **grant, struct status *status);

/* Puts its terms in the place of the policy's. Without a device, the weight is its largest. */
void grant_apply(const struct grant *grant, const struct node_device *device,
                 struct allowance *allowance);

void grant_archive(struct archive *archive, struct grant *grant);
