/* The start of a plugin call's body, when that is too large for one frame. */
#pragma once

#include "daemon/executor/core/attachment.h"
#include "daemon/executor/core/object.h"

struct call_head {
    struct object object;
    uint8_t *bytes;
    size_t size, capacity;
};

/* Adds a CallPiece to its head, which the first one makes. False if the job breaks a limit. */
bool call_head_extend(struct attachment *attachment, const Devmux__Request *request,
                      struct status *status);

/*
 * Takes the head's handle away. Its bytes count against MAX_CALL_BACKLOG until the caller releases
 * the object.
 */
struct call_head *call_head_take(struct attachment *attachment, uint64_t handle,
                                 struct status *status);

/* Frees the bytes, once they have been copied. They go on counting. */
struct object *call_head_empty(struct call_head *head);
