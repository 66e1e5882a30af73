/* What a job's handles name. An object lives while its handle or a queued command holds it. */
#pragma once

#include <uthash.h>

#include "backends/backend.h"
#include "daemon/executor/base/fault.h"
#include "daemon/executor/base/hazards.h"

struct attachment;
struct object;
struct tenant;

struct object_type {
    const char *name;
    bool is_memory;
    /* Optional: it has lost its last owner, or has one again. */
    void (*released)(struct object *object, bool is_released);
    void (*destroy)(struct object *object);
};

struct object {
    const struct object_type *type;
    struct tenant *tenant;
    uint64_t handle;  /* 0 while it has none */
    uint64_t handles; /* Release requests that it will take */
    uint64_t owners;  /* its handle and graphs: all that can bring new commands */
    uint64_t references;
    UT_hash_handle hh;
};

/* What tensors and host buffers start with. */
struct memory {
    struct object object;
    struct backend_place start;
    uint64_t size;
    bool untracked;
    bool is_written_unseen; /* by the job, with no command that would clear its taints */
    const bool *sealed;     /* NULL for a host buffer */
    uint32_t graph_index;   /* scratch, while a graph is made */
    struct hazards hazards;
    struct taints *taints; /* a tensor's are its storage's, which every job sees */
};

bool memory_check_range(const struct memory *memory, uint64_t offset, uint64_t size,
                        struct status *status);
bool memory_check_access(const struct memory *memory, enum access access, struct status *status);

/* With one reference and one owner, the caller. */
void object_init(struct object *object, const struct object_type *type, struct tenant *tenant);
void object_own(struct object *object);
void object_disown(struct object *object);
void object_release(struct object *object);

static inline struct object *object_hold(struct object *object)
{
    object->references++;
    return object;
}

/* Moves the caller's reference and ownership to `handle`, or on failure gives them up. */
bool object_publish(struct object *object, uint64_t handle, struct status *status);

/* `type` is NULL for any. */
struct object *object_find(struct attachment *attachment, uint64_t handle,
                           const struct object_type *type, struct status *status);

/* A tensor or a host buffer. */
struct memory *memory_find(struct attachment *attachment, uint64_t handle, struct status *status);

/* It must also be on the tenant's device. */
struct object *object_find_on(struct tenant *tenant, uint64_t handle,
                              const struct object_type *type, struct status *status);

void object_withdraw(struct object *object);

/* Does what a Release does. False if the handle names nothing. */
bool object_drop_handle(struct attachment *attachment, uint64_t handle);
