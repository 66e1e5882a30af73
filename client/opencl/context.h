/*
 * A context is an attachment, and the attachment's lock guards it and all that is made in it. As in
 * the library, a function that "waits" drops the lock meanwhile.
 */
#pragma once

#include <stdatomic.h>

#include "client/opencl/address_set.h"
#include "client/opencl/platform.h"
#include "proto/wire/bounds.h"

/* Unlikely numbers, since a program may pass any pointer. */
enum entity_kind {
    ENTITY_CONTEXT = 0x646D7801,
    ENTITY_QUEUE,
    ENTITY_EVENT,
    ENTITY_MEMORY,
    ENTITY_PROGRAM,
    ENTITY_KERNEL,
    ENTITY_SAMPLER,
};

/* What each of OpenCL's counted objects starts with. */
struct entity {
    const cl_icd_dispatch *dispatch;
    enum entity_kind kind;
    cl_context context;
    atomic_uint references; /* the program's, which are all that it is shown */
    unsigned holds;         /* those, and the driver's own */
    /* Frees it. Waits. */
    void (*destroy)(struct entity *entity);
    struct entity *next_pending_free;
};

/* One of a context's devices. */
struct member {
    devmux_device *handle;
    struct device *device;
    bool has_lag;
    int64_t lag_ns; /* the host's clock less the device's: the least that has been seen */
};

typedef void CL_CALLBACK context_callback(const char *message, const void *details, size_t size,
                                          void *user_data);

struct _cl_context {
    struct entity entity;
    struct attachment *attachment;
    const bool *is_inherited; /* by a forked child */
    cl_uint device_count;
    cl_device_id devices[MAX_EXECUTOR_DEVICES];
    struct member members[MAX_EXECUTOR_DEVICES];

    cl_context_properties properties[5];
    size_t property_count;
    context_callback *notify;
    void *user_data;
    uint32_t reasons_told; /* a bit for each that has been printed */

    struct entity *pending_free;
    struct address_set buffers;
    cl_sampler samplers;
    cl_command_queue queues;
    bool submitting;     /* with several devices, for all queues at once */
    cl_event open_reads; /* reads into the program's memory that are under way */
    size_t staged_bytes; /* of the commands that are running */

    size_t watched; /* events that must advance even if the program makes no call */
    struct event_callback *due;
    bool has_watcher;
};

/* These need no lock. */
static inline bool is_of_kind(const struct entity *entity, enum entity_kind kind)
{
    return entity && entity->dispatch == the_platform.dispatch && entity->kind == kind;
}

/* A forked child's destructors release what it has inherited, which succeeds and does nothing. */
static inline bool is_inherited(const void *handle, enum entity_kind kind)
{
    const struct entity *entity = handle;
    return is_of_kind(entity, kind) && *entity->context->is_inherited;
}

static inline bool is_valid(const void *handle, enum entity_kind kind)
{
    const struct entity *entity = handle;
    return is_of_kind(entity, kind) && !*entity->context->is_inherited;
}

/* Holds and locks the context until the end of the block. Leaving frees what is pending. */
#define ENTER(context) CLEANUP(context_leave) cl_context entered_ = context_enter(context)
cl_context context_enter(cl_context context);
void context_leave(const cl_context *entered);

/* For a call of the library's API, or of the program's own code. */
#define UNLOCKED(context, statement)            \
    do {                                        \
        internal_unlock((context)->attachment); \
        statement;                              \
        internal_lock((context)->attachment);   \
    } while (0)

/* The device's place in the context, or -1. */
int context_find(cl_context context, cl_device_id device);

/* The place of the first device that has images, or -1. */
int context_find_images(cl_context context);

/* CL_SUCCESS if the context is valid, and the list is one of its devices. */
cl_int context_check_devices(cl_context context, cl_uint count, const cl_device_id *devices);

/* Waits. Tells the program the cause, for which OpenCL's codes have no room. Returns `error`. */
cl_int context_report(cl_context context, const struct status *status, cl_int error);

/* With one reference, the program's. */
void entity_init(struct entity *entity, enum entity_kind kind, cl_context context,
                 void (*destroy)(struct entity *entity));

/* Both take NULL. The last drop only puts it on `pending_free`, and so never waits. */
void *entity_hold(void *entity);
void entity_drop(void *entity);

/* Waits. Destroys what is on `pending_free`. */
void entities_free_pending(cl_context context);

/* Without the lock: all that a clRetain or clRelease does. False if the handle is not valid. */
bool entity_retain(void *handle, enum entity_kind kind);
bool entity_release(void *handle, enum entity_kind kind);
