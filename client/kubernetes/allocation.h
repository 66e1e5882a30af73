/*
 * The units of one container, and its files, which outlast the plugin: NAME.json is the record, and
 * the folder NAME, which the container has mounted, holds the socket of the grant of that name.
 */
#pragma once

#include <jansson.h>
#include <limits.h>
#include <stdint.h>

#include "proto/base/status.h"

#define ALLOCATION_PREFIX "kube-"
#define ALLOCATION_SOCKET "devmux.sock"

enum stage {
    STAGE_ALLOCATED,
    STAGE_STARTED, /* its container was about to start, and the kubelet has never listed it */
    STAGE_LISTED,
    STAGE_RECLAIMED, /* it has no grant. Its folder stays, in case the container is there after all
                      */
};

struct allocation {
    char name[64];
    char folder[PATH_MAX];
    json_t *units; /* a set: an object whose keys are their ids */
    enum stage stage;

    /* Not recorded. The times are the monotonic clock's. */
    uint64_t touched_ns;                      /* by the kubelet's last call */
    uint64_t first_missed_ns, last_missed_ns; /* by lists that follow each other; or 0 */
    struct allocation *next;
};

/*
 * It is named after the least of its units. So the same units always give the same folder, and
 * allocations that share no unit never do. Nothing is written.
 */
struct allocation *allocation_create(const char *root, json_t *units);
void allocation_destroy(struct allocation *allocation);

bool allocation_has_any(const struct allocation *allocation, json_t *units);

struct allocation_path {
    char text[PATH_MAX + 32];
};
struct allocation_path allocation_socket(const struct allocation *allocation);

/* Writes the record, and makes the folder. */
bool allocation_save(struct allocation *allocation, enum stage stage, struct status *status);

/* Removes both. A container that has the folder mounted is left with an empty one for good. */
bool allocation_erase(const struct allocation *allocation, struct status *status);

/* Makes `root` if need be, keeps other plugins out of it, and adds what it has to a list. */
bool allocation_load_all(const char *root, struct allocation **list, struct status *status);
