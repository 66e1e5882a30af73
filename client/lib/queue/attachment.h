/* An attachment: the open devices that share a link to an executor, and all that is made on them.
 * The link's lock guards all of this. */
#pragma once

#include "client/lib/base/error.h"
#include "client/lib/link/handles.h"
#include "proto/model/dtype.h"

struct attachment;

/* What every object with a handle starts with. */
struct object {
    struct object *prev, *next;
    void *handle;
    struct device *device; /* never a renamed one */
    bool is_part;          /* of another object or of the device, and destroyed only with that */
    /* Frees it. `attachment` is NULL when the executor need not be told. May wait. */
    void (*destroy)(struct object *object, struct attachment *attachment);
};

/* Memory that the job and its executor both map. */
struct shared_area {
    char *data;
    size_t size;
    uint64_t wire_handle;
    bool is_kept; /* the program will unmap it */
};

/* Whether the executor has an optional feature. It is asked once. */
enum feature_state {
    FEATURE_UNASKED,
    FEATURE_PRESENT,
    FEATURE_ABSENT,
};

/* An open device: one of its attachment's, or a renamed one that wraps another. */
struct device {
    struct object object; /* whose `device` is the innermost one */
    devmux_device_info info;

    /* A real device. It lasts as long as its attachment, even when it has been closed. */
    struct attachment *attachment;
    uint32_t index;
    bool closed;
    const Devmux__Device *described;
    struct context *default_context;
    void *scopes; /* a search tree, by step and ids */
    size_t scope_count;
    size_t callbacks; /* accepted, and not yet begun */

    /* For the statistics, since the executor does not see a parked tensor being used again. */
    uint64_t reuses, tensor_bytes, peak_tensor_bytes;

    /* What the executor has loaded for it. */
    uint32_t *gemm_types;
    size_t gemm_type_count;
    bool has_random;
    devmux_kernel *reducers[DTYPE_LIMIT];
};

struct attachment {
    struct link *link;
    Devmux__Reply *attached;
    struct device *devices;
    size_t device_count, open_devices;
    uint32_t flags;
    unsigned calls; /* of the API, under way */

    struct object *objects;
    uint64_t last_wire_handle; /* only rises, so a race with a destructor is a clear error */
    void *buffers;             /* a search tree, by address */
    void *sealable;            /* a search tree of storages, by wire handle */

    struct parkable *parked;
    uint64_t parking_slots; /* a bit for each that one of those has */

    struct recording *recordings;
    uint64_t *held_releases; /* wire handles that a recording still names */
    size_t held_release_count;

    /* Of large plugin calls: all that may be unfinished, and those that are still being sent. */
    uint64_t call_head_bytes, unsent_head_bytes;
    uint64_t call_head_drains;

    enum feature_state peers, collectives;
    struct shared_area relay; /* between devices that are not peers */
    uint64_t relay_position;
    bool relaying;

    struct queue *queues[MAX_STREAMS];
    uint32_t queue_count;
    uint64_t awaited[MAX_STREAMS / 64]; /* a bit for each queue that has completions */
    uint64_t failures_heard;
    bool has_failed_bytes;   /* a command has failed, so host memory may be marked as failed */
    struct staging *staging; /* the first area; others follow it */
    struct callbacks *callbacks;
};

/* For after a wait, during which another thread may have closed the device. */
static inline bool device_check_open(const struct device *device, struct status *status)
{
    return link_check(device->attachment->link, status) &&
           (!device->closed || fail(status, CODE_CANCELLED, "the device was closed"));
}
