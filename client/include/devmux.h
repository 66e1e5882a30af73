/*
 * libdevmux: run tensor copies and kernels on a device that the devmux daemon owns.
 *
 * A function that can fail returns a devmux_code, and devmux_last_error() then says why. Outputs
 * are written only on success. Every function is thread-safe. Destructors accept NULL.
 *
 * Handles look like pointers, but are numbers that the library checks. Using one that was
 * destroyed, or that a forked child inherited, gives an error and never touches memory.
 *
 * An options struct starts with its own size. Zero is the default of every other field, and NULL
 * in place of the struct gives all defaults:
 *
 *     devmux_launch_options options = {.size = sizeof options, .group = {64}};
 *
 * Later releases may add fields at the end of an options struct. Setting one that the library is
 * too old to know fails the call with DEVMUX_UNIMPLEMENTED. devmux_arg, devmux_header,
 * devmux_matrix and devmux_use never grow.
 *
 * An executor is the daemon's process that runs a job's work, and that jobs of one user may share.
 * The manual's concepts.md defines that and the other words used here.
 */
#ifndef DEVMUX_H
#define DEVMUX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* ---- Handles ---- */

/* A connection to the daemon. */
typedef struct devmux_client devmux_client;

/* An open device, which is also called an attachment. */
typedef struct devmux_device devmux_device;

/* A set of streams, one or more for each kind of work. */
typedef struct devmux_context devmux_context;

/* A queue of commands that run in order. */
typedef struct devmux_stream devmux_stream;

/* A point in a stream that can be waited for or timed. */
typedef struct devmux_event devmux_event;

/* Device memory with a dtype and a shape. */
typedef struct devmux_tensor devmux_tensor;

/* A host buffer: host memory that the device reaches directly. */
typedef struct devmux_buffer devmux_buffer;

/* A set of compiled kernels. */
typedef struct devmux_module devmux_module;

/* One kernel of a module. */
typedef struct devmux_kernel devmux_kernel;

/* Recorded commands that can be replayed. */
typedef struct devmux_graph devmux_graph;

/* A trace listener. */
typedef struct devmux_listener devmux_listener;

/* ---- The version ---- */

/* Returns the library's release, such as "0.2.0". */
const char *devmux_version(void);

/* ---- Errors ---- */

/* What a function that can fail returns. These are gRPC's canonical codes. */
typedef enum devmux_code {
    DEVMUX_OK = 0,
    DEVMUX_CANCELLED = 1,
    DEVMUX_UNKNOWN = 2,
    DEVMUX_INVALID_ARGUMENT = 3,
    DEVMUX_DEADLINE_EXCEEDED = 4,
    DEVMUX_NOT_FOUND = 5,
    DEVMUX_ALREADY_EXISTS = 6,
    DEVMUX_PERMISSION_DENIED = 7,
    DEVMUX_RESOURCE_EXHAUSTED = 8,
    DEVMUX_FAILED_PRECONDITION = 9,
    DEVMUX_ABORTED = 10,
    DEVMUX_OUT_OF_RANGE = 11,
    DEVMUX_UNIMPLEMENTED = 12,
    DEVMUX_INTERNAL = 13,
    DEVMUX_UNAVAILABLE = 14,
    DEVMUX_DATA_LOSS = 15,
    DEVMUX_UNAUTHENTICATED = 16
} devmux_code;

/* Why a call failed, in a form that a program can act on. Later releases may add reasons. */
typedef enum devmux_reason {
    DEVMUX_REASON_NONE = 0,
    DEVMUX_REASON_OWN_FAULT = 1,     /* the call or the kernel was wrong */
    DEVMUX_REASON_EXECUTOR_LOST = 2, /* the device's objects are gone: close it, open it again */
    DEVMUX_REASON_QUOTA = 3,         /* the job's quota is used up */
    DEVMUX_REASON_DEVICE_FULL = 4,   /* the device's memory is used up */
    DEVMUX_REASON_DRAINING = 5,      /* the daemon is stopping, or the device is drained */
    DEVMUX_REASON_NO_DAEMON = 6,     /* the daemon is absent or does not answer */
    DEVMUX_REASON_STALE_HANDLE = 7,  /* the object was destroyed */
    DEVMUX_REASON_FORKED = 8,        /* the handle belongs to the parent process */
    DEVMUX_REASON_LIMIT = 9,         /* one of devmux's fixed limits */
    DEVMUX_REASON_INTERRUPTED = 10   /* see devmux_set_interrupt_check */
} devmux_reason;

/* A failure. The library owns it, and later releases may add fields at its end. */
typedef struct devmux_error {
    devmux_code code;
    devmux_reason reason;
    const char *message; /* printable UTF-8; a compile error has several lines */
} devmux_error;

/*
 * Returns the calling thread's latest failure, and never NULL. It stays valid until the thread's
 * next failure.
 */
const devmux_error *devmux_last_error(void);

/* Returns a code's name, such as "NOT_FOUND". */
const char *devmux_code_name(devmux_code code);

/*
 * A function that is called when queued work ends. It runs exactly once if the call that took it
 * returned DEVMUX_OK, and otherwise never. `error` is NULL on success, and is valid only during the
 * callback. A callback may call the library.
 */
typedef void devmux_callback(void *user_data, const devmux_error *error);

/*
 * A function for devmux_set_interrupt_check, which returns true to stop a wait. It may call the
 * library.
 */
typedef bool devmux_interrupt_check(void *user_data);

/*
 * Lets the calling thread stop its own waits. While it waits for a device, a compiler, memory or
 * the daemon, it calls `check` about every 50 ms; a NULL `check` turns that off. If `check` returns
 * true, the waiting call fails with DEVMUX_CANCELLED and DEVMUX_REASON_INTERRUPTED, and the device
 * stays usable. Work that the call had queued still runs, but an interrupted read writes no more to
 * ordinary memory. Destructors are not interrupted.
 */
void devmux_set_interrupt_check(devmux_interrupt_check *check, void *user_data);

/* ---- The daemon ---- */

/* Options of devmux_connect. */
typedef struct devmux_connect_options {
    size_t size;
    const char *socket; /* default: $DEVMUX_SOCKET, else the system socket */
    /* How long a ping may go unanswered; a long kernel is no timeout. Default: $DEVMUX_TIMEOUT,
     * else 60 seconds for the daemon, which covers its restart, and 10 for an executor. */
    uint64_t timeout_ms;
    /* What devctl, the log and the metrics call the job, in up to 255 bytes. Default:
     * $DEVMUX_JOB_NAME, else the program, with its script if it is an interpreter. */
    const char *job_name;
} devmux_connect_options;

/*
 * Connects to the daemon, which is a program's first step. If the daemon is absent or does not
 * answer, the error's reason is DEVMUX_REASON_NO_DAEMON. Release the client with devmux_disconnect.
 */
devmux_code devmux_connect(const devmux_connect_options *options, devmux_client **client);

/* Closes the client's devices, as devmux_device_close does, and then its connection. */
void devmux_disconnect(devmux_client *client);

/* What devmux_time_left gives when nothing is about to take the job's devices away. */
#define DEVMUX_NO_DEADLINE UINT64_MAX

/*
 * Tells a job how long it has to save its state. While the daemon is stopping, or a device that the
 * client has open is being drained, `*ns` is the nanoseconds until its devices are taken away, or 0
 * once they have been. They work as before until then. At other times `*ns` is DEVMUX_NO_DEADLINE.
 * The call never waits, and is cheap enough for every step of a training loop.
 */
devmux_code devmux_time_left(devmux_client *client, uint64_t *ns);

/* A device's description. The library owns it, and later releases may add fields at its end. */
typedef struct devmux_device_info {
    const char *id;          /* "opencl:0" */
    const char *platform;    /* "opencl" */
    const char *type;        /* TensorFlow's: "GPU", "CPU", "OPENCL" or "MOCK" */
    const char *full_name;   /* "/job:localhost/replica:0/task:0/device:OPENCL:0" */
    const char *name;        /* the vendor's name for it */
    const char *uuid;        /* NULL when unknown */
    const char *pci_address; /* NULL when unknown */
    uint32_t ordinal;
    int32_t numa_node; /* -1 when unknown */
    uint64_t memory_bytes;
    uint64_t max_tensor_bytes;
    uint64_t local_memory_bytes;
    uint32_t compute_units;
    uint32_t max_group_size;
    uint32_t alignment; /* in bytes, of a view that is passed to a kernel */
    bool runs_kernels;  /* false on the mock, where a launch only takes time */
    bool is_renamed;
    uint32_t bus;                    /* its NUMA node, minus its platform's lowest */
    uint32_t cpu_worker_threads;     /* the CPU threads that its executor runs on */
    devmux_context *default_context; /* NULL unless the device is open */
    const char *architecture;        /* "sm_90", "gfx90a:xnack-"; NULL outside cuda and hip */
} devmux_device_info;

/*
 * Lists the devices that the job may use. The list stays valid until the client is disconnected.
 * CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, as they were when it
 * connected, select and renumber the devices. Each call updates their memory sizes if the quota has
 * changed.
 */
devmux_code devmux_list_devices(devmux_client *client, const devmux_device_info *const **devices,
                                size_t *count);

/* ---- Platforms ---- */

/* The kinds of platform, numbered as in TensorFlow, which has no number for HIP. */
typedef enum devmux_platform_kind {
    DEVMUX_PLATFORM_INVALID = 0,
    DEVMUX_PLATFORM_CUDA = 1,
    DEVMUX_PLATFORM_OPENCL = 2,
    DEVMUX_PLATFORM_HOST = 3,
    DEVMUX_PLATFORM_MOCK = 4,
    DEVMUX_PLATFORM_HIP = 5
} devmux_platform_kind;

/*
 * Returns "CUDA", "OpenCL", "Host", "Mock" or "HIP". For any other value it returns
 * "InvalidPlatformKind(N)", which stays valid until the thread calls it again.
 */
const char *devmux_platform_kind_name(devmux_platform_kind kind);

/*
 * Returns the kind that devmux_platform_kind_name gives exactly this name, or else
 * DEVMUX_PLATFORM_INVALID.
 */
devmux_platform_kind devmux_platform_kind_from_name(const char *name);

/* Returns whether kernels compute anything on this kind of platform. On the mock they do not. */
bool devmux_platform_kind_is_runnable(devmux_platform_kind kind);

/* Returns whether this kind of platform runs kernels on a device: true for CUDA, HIP and OpenCL. */
bool devmux_platform_kind_is_runnable_on_device(devmux_platform_kind kind);

/*
 * A platform's description, valid until the client is disconnected. The library owns it, and later
 * releases may add fields at its end.
 */
typedef struct devmux_platform_info {
    const char *name; /* "opencl" */
    uint32_t id;      /* the same on every node and in every release */
    devmux_platform_kind kind;
    const char *reason;                       /* why it is absent, or NULL */
    int32_t visible_device_count;             /* -1 when it is absent */
    uint32_t bus_count;                       /* includes empty buses between NUMA nodes */
    const devmux_device_info *const *devices; /* by ordinal */
    /* [i * visible_device_count + j]: whether device i can be given access to device j's memory. */
    const bool *peer_access;
} devmux_platform_info;

/*
 * Lists the platforms, including absent ones, each with the reason. The list stays valid until the
 * client is disconnected.
 */
devmux_code devmux_list_platforms(devmux_client *client,
                                  const devmux_platform_info *const **platforms, size_t *count);

/* Finds a platform by its name, such as "cuda", in any case, or fails with DEVMUX_NOT_FOUND. */
devmux_code devmux_platform_find(devmux_client *client, const char *name,
                                 const devmux_platform_info **platform);

/* Finds a platform by its `id` in devmux_platform_info, or fails with DEVMUX_NOT_FOUND. */
devmux_code devmux_platform_find_id(devmux_client *client, uint32_t id,
                                    const devmux_platform_info **platform);

/* Finds the platform's device with the lowest ordinal on a bus, or fails with DEVMUX_NOT_FOUND. */
devmux_code devmux_platform_first_on_bus(const devmux_platform_info *platform, int32_t bus,
                                         const devmux_device_info **device);

/* Flags of devmux_platform_shutdown. */
enum {
    /* Shut down even while jobs are attached. They get DEVMUX_REASON_EXECUTOR_LOST. */
    DEVMUX_SHUTDOWN_FORCE = 1 << 0
};

/*
 * Ends the executors of the platform `name`, discards their named tensors, and waits until they
 * have gone. Only an administrator may call it. It is refused while a job is attached, unless
 * `flags` has DEVMUX_SHUTDOWN_FORCE.
 */
devmux_code devmux_platform_shutdown(devmux_client *client, const char *name, uint32_t flags);

/* ---- Devices ---- */

/* The `flags` of devmux_device_options. */
enum {
    /* Get an executor that no other attachment shares. Also $DEVMUX_PRIVATE. */
    DEVMUX_DEVICE_PRIVATE = 1 << 0,
    /* Wait after every command, so that an error names its cause. Also $DEVMUX_DEBUG_SYNC. */
    DEVMUX_DEVICE_DEBUG_SYNC = 1 << 1,
    /* Send requests over the socket, and not through shared memory. Also $DEVMUX_NO_RING. */
    DEVMUX_DEVICE_NO_RING = 1 << 2,
    /* Run callbacks in devmux_device_dispatch and not on a library thread. */
    DEVMUX_DEVICE_MANUAL_DISPATCH = 1 << 3,
    /* Use only an executor that is already running, or fail with DEVMUX_NOT_FOUND. */
    DEVMUX_DEVICE_EXISTING = 1 << 4
};

/*
 * The `driver_flags` of devmux_device_options. They go to the vendor's context, and have the values
 * of TensorFlow's DeviceOptions.
 */
enum {
    /* A GPU's thread stacks stay as large as any kernel has needed, and stay charged. */
    DEVMUX_DRIVER_KEEP_STACK = 0x1,
    DEVMUX_DRIVER_WAIT_SPIN = 0x2,
    DEVMUX_DRIVER_WAIT_YIELD = 0x4,
    DEVMUX_DRIVER_WAIT_BLOCK = 0x8
};

/* The priority of a job among the jobs on its device, or of a stream within its executor. */
typedef enum devmux_priority {
    DEVMUX_PRIORITY_DEFAULT = 0, /* normal; for a job, low if the policy allows no more */
    DEVMUX_PRIORITY_LOW = 1,
    DEVMUX_PRIORITY_NORMAL = 2,
    DEVMUX_PRIORITY_HIGH = 3
} devmux_priority;

/*
 * Options of devmux_device_open and devmux_device_open_together. Jobs share an executor only if
 * they have the same `group`, `driver_flags`, `blas`, `rng` and `plugin`.
 */
typedef struct devmux_device_options {
    size_t size;
    const char *group;     /* keeps apart from jobs of other groups; default: $DEVMUX_GROUP */
    uint32_t flags;        /* DEVMUX_DEVICE_* */
    uint32_t driver_flags; /* DEVMUX_DRIVER_* */
    /* The plugins. Defaults: $DEVMUX_BLAS and $DEVMUX_RNG, else the platform's. */
    const char *blas; /* "cublas", "rocblas", "clblast", "openblas" or "portable" */
    const char *rng;  /* "philox" */

    /*
     * What the job asks for. More than the policy allows is DEVMUX_PERMISSION_DENIED. Where the
     * environment has a value too, the lesser counts.
     */
    devmux_priority priority; /* its class; $DEVMUX_PRIORITY */
    uint32_t weight;          /* its share within its class, up to 10,000; $DEVMUX_WEIGHT */
    double device_time;       /* a cap, such as 0.3; $DEVMUX_DEVICE_TIME */
    uint64_t memory_bytes;    /* a quota, which it sees as the device's size; $DEVMUX_MEMORY */

    /*
     * The loadable plugin for devmux_call: its folder's absolute path, or the last part of a path
     * that the daemon's configuration lists. A multi-user daemon loads only those that it lists.
     */
    const char *plugin;
} devmux_device_options;

/*
 * Opens a device. `name` is a kind ("gpu", "cpu"), a platform ("cuda"), an id ("opencl:0"), a
 * TensorFlow name ("GPU:0", "/device:GPU:*"), a UUID or a PCI address. NULL means $DEVMUX_DEVICE,
 * or else any device. Of several matches it takes the least loaded, GPUs first. Release the device
 * with devmux_device_close.
 */
devmux_code devmux_device_open(devmux_client *client, const char *name,
                               const devmux_device_options *options, devmux_device **device);

/*
 * Opens up to 16 different devices, one for each name, into the array `devices`. Those of one
 * platform share an executor: their commands are ordered like those of one device, their streams
 * can wait for each other's events, and copies and collectives among them can be queued. Only jobs
 * that open the same set, in any order, share that executor and its named tensors. Close each
 * device separately.
 */
devmux_code devmux_device_open_together(devmux_client *client, const char *const *names,
                                        size_t count, const devmux_device_options *options,
                                        devmux_device **devices);

/*
 * Enables direct copies between each pair of peers among the devices that were opened together with
 * this one. The first copy between two of them does that anyway; call this to take the delay, and
 * any error, beforehand.
 */
devmux_code devmux_device_enable_peer_access(devmux_device *device);

/* Flags of devmux_device_rename. */
enum {
    /* Closing the new device closes the one that it wraps. */
    DEVMUX_RENAME_OWN = 1 << 0,
    /* The new device has named tensors of its own, which are deleted when it is closed. */
    DEVMUX_RENAME_ISOLATE = 1 << 1
};

/*
 * Gives a second handle to the device, under the TensorFlow job, replica and task in `base`, such
 * as "/job:worker/task:3". It shares the wrapped device's memory, streams and modules, and is
 * closed with that device at the latest. `flags` may have DEVMUX_RENAME_OWN and
 * DEVMUX_RENAME_ISOLATE.
 */
devmux_code devmux_device_rename(devmux_device *device, const char *base, uint32_t flags,
                                 devmux_device **renamed);

/*
 * Gives the real device beneath any number of renamed ones, or `device` itself if it is not
 * renamed.
 */
devmux_code devmux_device_underlying(devmux_device *device, devmux_device **underlying);

/*
 * Closes a device: drops the work that has not started, and destroys all that was made on it. Call
 * devmux_device_sync first to let the work finish. Pending callbacks run, with DEVMUX_CANCELLED,
 * before it returns. If a device that was opened together with this one stays open, they may first
 * wait for a running kernel.
 */
void devmux_device_close(devmux_device *device);

/*
 * Describes an open device. The info stays valid until the device is closed. Each call updates its
 * memory sizes if the quota has changed.
 */
devmux_code devmux_device_get_info(devmux_device *device, const devmux_device_info **info);

/*
 * Waits for all work submitted to the device so far, on every stream, and reports a failure of it.
 */
devmux_code devmux_device_sync(devmux_device *device);

/* The counters that devmux_device_get_stats fills in. */
typedef struct devmux_device_stats {
    size_t size; /* set by the caller */

    /* Of this open device alone. */
    uint64_t memory_bytes;
    uint64_t buffer_bytes;
    uint64_t device_time_ns;
    uint64_t launches;
    uint64_t queued_commands;

    /* Of the executor's allocator, which all of its jobs share. Named as in TensorFlow. */
    uint64_t num_allocs;
    uint64_t bytes_in_use;
    uint64_t peak_bytes_in_use;
    uint64_t largest_alloc_size;
    uint64_t bytes_limit;
    uint64_t pool_bytes;
    uint64_t peak_pool_bytes;
    uint64_t largest_free_block_bytes;
} devmux_device_stats;

/* Fills in the device's counters. Set `stats->size` to `sizeof *stats` first. */
devmux_code devmux_device_get_stats(devmux_device *device, devmux_device_stats *stats);

/*
 * Gives a descriptor that is readable while callbacks are due, for an event loop to poll. The
 * device owns it, and must have been opened with DEVMUX_DEVICE_MANUAL_DISPATCH.
 */
devmux_code devmux_device_callback_fd(devmux_device *device, int *fd);

/*
 * Runs the callbacks that are due on the calling thread, and does not wait for more. The device
 * must have been opened with DEVMUX_DEVICE_MANUAL_DISPATCH.
 */
devmux_code devmux_device_dispatch(devmux_device *device);

/* ---- Streams, contexts and events ---- */

/* The `flags` of devmux_stream_options. */
enum {
    /* Order its commands against other streams by events only, not by the bytes they use. */
    DEVMUX_STREAM_UNORDERED = 1 << 0
};

/* Options of devmux_stream_create. */
typedef struct devmux_stream_options {
    size_t size;
    uint32_t flags;           /* DEVMUX_STREAM_* */
    devmux_priority priority; /* a hint to the driver; it does not change the job's share */
} devmux_stream_options;

/* Creates a stream: a queue whose commands run in order. Release it with devmux_stream_destroy. */
devmux_code devmux_stream_create(devmux_device *device, const devmux_stream_options *options,
                                 devmux_stream **stream);

/*
 * Destroys a stream. Its queued work still runs. A context's stream is destroyed only with its
 * context.
 */
void devmux_stream_destroy(devmux_stream *stream);

/*
 * Waits for the work submitted to the stream so far. If some failed, it returns that error and lets
 * the stream run commands again.
 */
devmux_code devmux_stream_sync(devmux_stream *stream);

/*
 * Has `callback` called when the work submitted to the stream so far has ended. The stream does not
 * wait for the callback.
 */
devmux_code devmux_stream_add_callback(devmux_stream *stream, devmux_callback *callback,
                                       void *user_data);

/*
 * Makes the stream's later work wait until the event's latest record is reached. The call itself
 * does not wait.
 */
devmux_code devmux_stream_wait_event(devmux_stream *stream, devmux_event *event);

/*
 * Cancels the stream's commands that the device has not yet been given; they fail with
 * DEVMUX_CANCELLED. A running kernel is not stopped.
 */
devmux_code devmux_stream_cancel(devmux_stream *stream);

/* The kinds of work that a context has streams for. */
typedef enum devmux_stream_role {
    DEVMUX_COMPUTE = 0,
    DEVMUX_HOST_TO_DEVICE = 1,
    DEVMUX_DEVICE_TO_HOST = 2,
    DEVMUX_COLLECTIVE = 3,
    DEVMUX_DEVICE_TO_DEVICE = 4
} devmux_stream_role;

/* Options of devmux_context_create. */
typedef struct devmux_context_options {
    size_t size;
    uint32_t device_to_device_streams; /* 1 to 4; default 4 */
    devmux_priority priority;          /* of each of its streams */
} devmux_context_options;

/* Gives the context whose streams take the commands that name no stream. The device owns it. */
devmux_code devmux_device_default_context(devmux_device *device, devmux_context **context);

/*
 * Creates a context: a set of streams for each devmux_stream_role. Release it with
 * devmux_context_destroy.
 */
devmux_code devmux_context_create(devmux_device *device, const devmux_context_options *options,
                                  devmux_context **context);

/* Destroys a context and its streams. Their queued work still runs. */
void devmux_context_destroy(devmux_context *context);

/*
 * Gives one of a context's streams, which the context owns. `index` is taken modulo the number of
 * streams in that role.
 */
devmux_code devmux_context_stream(devmux_context *context, devmux_stream_role role, uint32_t index,
                                  devmux_stream **stream);

/*
 * Creates an event: a point in a stream that can be waited for or timed. Release it with
 * devmux_event_destroy.
 */
devmux_code devmux_event_create(devmux_device *device, devmux_event **event);

/* Destroys an event. */
void devmux_event_destroy(devmux_event *event);

/*
 * Records the event on `stream`, or on the default compute stream if that is NULL. The event is
 * reached when the work submitted there so far has ended.
 */
devmux_code devmux_event_record(devmux_event *event, devmux_stream *stream);

/*
 * Says whether the event has been reached, without waiting. One that was never recorded counts as
 * reached. If the work before it failed, it returns that error.
 */
devmux_code devmux_event_query(devmux_event *event, bool *reached);

/*
 * Waits until the event is reached. One that was never recorded counts as reached. If the work
 * before it failed, it returns that error.
 */
devmux_code devmux_event_sync(devmux_event *event);

/*
 * Waits for two events, and gives the nanoseconds from `start` to `end` on the device's clock. Both
 * must have been recorded, on the same device.
 */
devmux_code devmux_event_elapsed(devmux_event *start, devmux_event *end, int64_t *ns);

/* ---- Tensors ---- */

/* The types of a tensor's elements, numbered as TensorFlow's DataType. */
typedef enum devmux_dtype {
    DEVMUX_F32 = 1,
    DEVMUX_F64 = 2,
    DEVMUX_I32 = 3,
    DEVMUX_U8 = 4,
    DEVMUX_I16 = 5,
    DEVMUX_I8 = 6,
    DEVMUX_C64 = 8,
    DEVMUX_I64 = 9,
    DEVMUX_BOOL = 10,
    DEVMUX_QI8 = 11,
    DEVMUX_QU8 = 12,
    DEVMUX_QI32 = 13,
    DEVMUX_BF16 = 14,
    DEVMUX_QI16 = 15,
    DEVMUX_QU16 = 16,
    DEVMUX_U16 = 17,
    DEVMUX_C128 = 18,
    DEVMUX_F16 = 19,
    DEVMUX_U32 = 22,
    DEVMUX_U64 = 23,
    DEVMUX_F8E5M2 = 24,
    DEVMUX_F8E4M3FN = 25,
    DEVMUX_F8E4M3FNUZ = 26,
    DEVMUX_F8E4M3B11FNUZ = 27,
    DEVMUX_F8E5M2FNUZ = 28,
    DEVMUX_I4 = 29, /* one element in each byte */
    DEVMUX_U4 = 30  /* one element in each byte */
} devmux_dtype;

/* Returns the size of one element in bytes, or 0 for a number that is not a dtype. */
size_t devmux_dtype_size(devmux_dtype dtype);

/* Returns a dtype's name, such as "float32", or "unknown" for a number that is not a dtype. */
const char *devmux_dtype_name(devmux_dtype dtype);

/*
 * Allocates a tensor on the device. DEVMUX_SHAPE(...) gives `rank` and `shape`. Its contents are
 * unspecified, but never another job's data. Release it with devmux_tensor_destroy.
 */
devmux_code devmux_tensor_create(devmux_device *device, devmux_dtype dtype, size_t rank,
                                 const int64_t *shape, devmux_tensor **tensor);

/* The `flags` of devmux_tensor_options. */
enum {
    /* Put it in a host buffer. It can be read, written and copied, but not used by a kernel or a
     * fill. */
    DEVMUX_TENSOR_ON_HOST = 1 << 0
};

/* Options of devmux_tensor_create_with and devmux_tensor_from_proto. */
typedef struct devmux_tensor_options {
    size_t size;
    uint32_t flags;   /* DEVMUX_TENSOR_* */
    int32_t scope_id; /* if above 0, the field to create; see devmux_scope_add */
    int64_t step_id;  /* the step of that field's scope */
} devmux_tensor_options;

/*
 * Allocates a tensor as devmux_tensor_create does. With `options` it can be in host memory, or a
 * field of a scope.
 */
devmux_code devmux_tensor_create_with(devmux_device *device, devmux_dtype dtype, size_t rank,
                                      const int64_t *shape, const devmux_tensor_options *options,
                                      devmux_tensor **tensor);

/* Creates a tensor from the `size` bytes of a serialized TensorFlow TensorProto. */
devmux_code devmux_tensor_from_proto(devmux_device *device, const void *proto, size_t size,
                                     const devmux_tensor_options *options, devmux_tensor **tensor);

/* Reads a tensor and serializes it as a TensorFlow TensorProto. Release `*proto` with free(). */
devmux_code devmux_tensor_to_proto(devmux_tensor *tensor, void **proto, size_t *size);

/*
 * Creates a view: a tensor over the bytes of `tensor` from `offset` on, with its own dtype and
 * shape. `offset` is a multiple of the dtype's size. Nothing is copied. The view keeps the memory
 * alive, and is destroyed like any tensor.
 */
devmux_code devmux_tensor_view(devmux_tensor *tensor, uint64_t offset, devmux_dtype dtype,
                               size_t rank, const int64_t *shape, devmux_tensor **view);

/*
 * Destroys a tensor or a view. This is safe while queued work uses it: the memory is freed after
 * that work, once no view or name refers to it.
 */
void devmux_tensor_destroy(devmux_tensor *tensor);

/* A tensor's description. The library owns it, and later releases may add fields at its end. */
typedef struct devmux_tensor_info {
    devmux_dtype dtype;
    size_t rank;
    const int64_t *shape;
    uint64_t bytes;
    devmux_device *device; /* never a renamed one */
    void *host_data;       /* NULL unless it is on the host and has bytes */
} devmux_tensor_info;

/* Describes a tensor. The info stays valid until the tensor is destroyed. */
devmux_code devmux_tensor_get_info(devmux_tensor *tensor, const devmux_tensor_info **info);

/*
 * Creates a host buffer of `size` zeroed bytes, at `*data`. Tensor reads and writes whose host
 * memory lies within it need no staging copy. A forked child does not inherit the memory. Release
 * it with devmux_buffer_destroy.
 */
devmux_code devmux_buffer_create(devmux_device *device, size_t size, devmux_buffer **buffer,
                                 void **data);

/* Destroys a host buffer. This is safe while queued work uses it. */
void devmux_buffer_destroy(devmux_buffer *buffer);

/*
 * Keeps a host buffer's memory mapped after the buffer and its device are gone, and lets a forked
 * child share it. Once the buffer is destroyed, the caller releases the memory with `munmap(data,
 * size)`.
 */
devmux_code devmux_buffer_keep_mapping(devmux_buffer *buffer);

/* ---- Scoped allocation ---- */

/*
 * Computes the layout of a scope with `count` fields of the given byte sizes: each field's offset,
 * unless `offsets` is NULL, and the `total` bytes that back them all. A field starts at a multiple
 * of 64, or of the device's alignment if that is larger.
 */
devmux_code devmux_scope_layout(devmux_device *device, size_t count, const uint64_t *sizes,
                                uint64_t *offsets, uint64_t *total);

/* A scope for devmux_scope_add: tensors, called its fields, that lie side by side in one tensor. */
typedef struct devmux_scope {
    size_t size;
    int64_t step_id;
    int32_t scope_id; /* field i has the id scope_id + 1 + i */
    uint32_t field_count;
    const uint64_t *field_sizes; /* in bytes */
    uint64_t expected_calls;     /* it ends after so many creations; default: `field_count` */
    const char *name;            /* for errors */
} devmux_scope;

/*
 * Adds a scope over `backing`, which it keeps alive. devmux_tensor_create_with can then create the
 * scope's fields, as views of `backing`.
 */
devmux_code devmux_scope_add(devmux_tensor *backing, const devmux_scope *scope);

/* Removes the scopes of a step. Tensors that were created from them stay valid. */
devmux_code devmux_step_cleanup(devmux_device *device, int64_t step_id);

/* ---- Named tensors ---- */

/*
 * The API calls a named tensor a resource. It lives in a container, belongs to an executor, and
 * outlives the job that made it. In these functions a NULL or empty `container` means the device's
 * default one: "localhost", unless the device was renamed with DEVMUX_RENAME_ISOLATE.
 */

/* Flags of a named tensor. */
enum {
    /* Refuse every later copy, fill or kernel argument that would write its memory. Sealing a
     * view seals the whole tensor beneath it. */
    DEVMUX_RESOURCE_SEALED = 1 << 0,
    /* For devmux_resource_create: take over a name that is in use. Old handles keep the old memory.
     */
    DEVMUX_RESOURCE_REPLACE = 1 << 1,
    /* In devmux_resource_info: its container is a model. See devmux_model_create. */
    DEVMUX_RESOURCE_MODEL = 1 << 2
};

/*
 * Waits for the tensor's queued writes, and then gives it a name. The caller's handle stays valid.
 * `flags` may have DEVMUX_RESOURCE_SEALED and DEVMUX_RESOURCE_REPLACE; without the latter, a name
 * that is taken is DEVMUX_ALREADY_EXISTS.
 */
devmux_code devmux_resource_create(devmux_device *device, const char *container, const char *name,
                                   devmux_tensor *tensor, uint32_t flags);

/*
 * Finds a named tensor, or fails with DEVMUX_NOT_FOUND. It gives a new handle to the same memory,
 * which is destroyed like any tensor.
 */
devmux_code devmux_resource_lookup(devmux_device *device, const char *container, const char *name,
                                   devmux_tensor **tensor);

/*
 * A function for devmux_resource_lookup_or_create. It creates and fills a tensor on `device`, and
 * on success gives up its ownership. It may call the library.
 */
typedef devmux_code devmux_resource_creator(void *user_data, devmux_device *device,
                                            devmux_tensor **tensor);

/*
 * Finds a named tensor, or else runs `creator` and gives its tensor that name, sealed if `flags`
 * has DEVMUX_RESOURCE_SEALED. Of several callers that race for a missing name, one runs its creator
 * and the rest wait. If the creator fails, its caller gets that code and the next caller tries; so
 * it does if the first one's job dies.
 */
devmux_code devmux_resource_lookup_or_create(devmux_device *device, const char *container,
                                             const char *name, devmux_resource_creator *creator,
                                             void *user_data, uint32_t flags,
                                             devmux_tensor **tensor);

/*
 * Waits for the caller's own writes to a named tensor, and then seals it: every later command that
 * would write its memory is refused.
 */
devmux_code devmux_resource_seal(devmux_device *device, const char *container, const char *name);

/* Removes a tensor's name. The memory stays while any job has a handle to it. */
devmux_code devmux_resource_delete(devmux_device *device, const char *container, const char *name);

/*
 * Removes every name in a container. Each tensor's memory stays while any job has a handle to it.
 */
devmux_code devmux_resource_cleanup(devmux_device *device, const char *container);

/*
 * Seals `count` tensors and gives them their `names` in the container `model`, as one unit: others
 * see all of them or none, and a failure leaves the container as it was. With
 * DEVMUX_RESOURCE_REPLACE they take the place of all that it had; without, one that has any tensor
 * is DEVMUX_ALREADY_EXISTS. From then on only this call and devmux_resource_cleanup change the
 * container. Views of a few large tensors take less memory than many tensors. `metadata` is text to
 * keep with it, or NULL. The caller's handles stay valid, and may be sealed even after a failure.
 */
devmux_code devmux_model_create(devmux_device *device, const char *model, size_t count,
                                const char *const *names, devmux_tensor *const *tensors,
                                const char *metadata, uint32_t flags);

/* A named tensor's description. Later releases may add fields at its end. */
typedef struct devmux_resource_info {
    const char *container;
    const char *name;
    devmux_dtype dtype;
    uint32_t flags; /* DEVMUX_RESOURCE_* */
    size_t rank;
    const int64_t *shape;
    uint64_t bytes;
    /*
     * When it was sealed, in nanoseconds since 1970, if it is shared among executors; else 0. A
     * model's tensors have the same, and no others.
     */
    uint64_t sealed_ns;
    uint32_t owner;       /* the uid that sealed it, where `sealed_ns` is set */
    const char *metadata; /* its model's, with one of its tensors; else "" */
} devmux_resource_info;

/*
 * Lists the device's named tensors in every container, sorted. One `free(*resources)` releases the
 * whole list.
 */
devmux_code devmux_resource_list(devmux_device *device, devmux_resource_info ***resources,
                                 size_t *count);

/* ---- Copies ---- */

/* The `flags` of devmux_copy_options. */
enum {
    /* Return once the copy is queued. A callback implies it. */
    DEVMUX_COPY_ASYNC = 1 << 0,
    /* Neither wait for other streams' commands on the same bytes, nor hold them up. */
    DEVMUX_COPY_UNORDERED = 1 << 1
};

/* Options of a write, a read, a copy or a fill. */
typedef struct devmux_copy_options {
    size_t size;
    devmux_stream *stream; /* default: follow the default context's stream for this kind of work */
    devmux_callback *callback;
    void *user_data;
    uint64_t flags; /* DEVMUX_COPY_* */
} devmux_copy_options;

/*
 * Copies `size` bytes from `data` to the start of a tensor, and returns when the copy is done. To
 * write another part, use a view.
 */
devmux_code devmux_tensor_write(devmux_tensor *tensor, const void *data, size_t size);

/*
 * Writes to a tensor as devmux_tensor_write does, with a stream, a callback or flags. After an
 * asynchronous write, ordinary memory can be reused at once, and a host buffer when the copy is
 * done.
 */
devmux_code devmux_tensor_write_with(devmux_tensor *tensor, const void *data, size_t size,
                                     const devmux_copy_options *options);

/*
 * Copies the first `size` bytes of a tensor to `data`, after the queued commands that write them,
 * and returns when the copy is done. If one of those commands failed, it returns that error. To
 * read another part, use a view.
 */
devmux_code devmux_tensor_read(devmux_tensor *tensor, void *data, size_t size);

/*
 * Reads a tensor as devmux_tensor_read does, with a stream, a callback or flags. An asynchronous
 * read has filled `data` once its callback runs or a wait covers it.
 */
devmux_code devmux_tensor_read_with(devmux_tensor *tensor, void *data, size_t size,
                                    const devmux_copy_options *options);

/*
 * Copies one tensor to another, and returns when the copy is done. They must have the same dtype
 * and byte size, and must not overlap. They may be on any two devices.
 */
devmux_code devmux_tensor_copy(devmux_tensor *to, devmux_tensor *from);

/*
 * Copies a tensor as devmux_tensor_copy does, with a stream, a callback or flags. Between two
 * devices the stream is one of the source's, by default a device-to-device stream. Unless the two
 * were opened together on one platform, even an asynchronous copy returns only when the source has
 * been read.
 */
devmux_code devmux_tensor_copy_with(devmux_tensor *to, devmux_tensor *from,
                                    const devmux_copy_options *options);

/*
 * Fills a tensor by repeating a pattern of `size` bytes, usually one element, and returns when that
 * is done. `size` is a power of two up to 128 that divides the tensor's size.
 */
devmux_code devmux_tensor_fill(devmux_tensor *tensor, const void *pattern, size_t size);

/* Fills a tensor as devmux_tensor_fill does, with a stream, a callback or flags. */
devmux_code devmux_tensor_fill_with(devmux_tensor *tensor, const void *pattern, size_t size,
                                    const devmux_copy_options *options);

/* ---- Collectives ---- */

/* How devmux_all_reduce combines elements. */
typedef enum devmux_reduction {
    DEVMUX_SUM = 0,
    DEVMUX_PRODUCT = 1,
    DEVMUX_MIN = 2,
    DEVMUX_MAX = 3,
    DEVMUX_MEAN = 4 /* of floating-point tensors */
} devmux_reduction;

/* Options of devmux_all_reduce and devmux_broadcast. */
typedef struct devmux_collective_options {
    size_t size;
    devmux_stream *const *streams; /* one per tensor, not unordered; default: the collective ones */
} devmux_collective_options;

/*
 * Queues an in-place reduction of 1 to 16 tensors, after which all hold the same bits. They have
 * one dtype and size, and each is on a different device. The dtype is F16, BF16, F32, F64, or an
 * integer of 8, 32 or 64 bits. Between devices that were not opened together on one platform, the
 * data passes through the job, and the call waits for it.
 */
devmux_code devmux_all_reduce(devmux_tensor *const *tensors, size_t count,
                              devmux_reduction reduction, const devmux_collective_options *options);

/*
 * Queues a copy of `tensors[root]` to the other tensors. There are 1 to 16 of them, of one dtype
 * and size, each on a different device. Between devices that were not opened together on one
 * platform, the data passes through the job, and the call waits for it.
 */
devmux_code devmux_broadcast(devmux_tensor *const *tensors, size_t count, size_t root,
                             const devmux_collective_options *options);

/* ---- Modules and launches ---- */

/* What the source of a module is written in. */
typedef enum devmux_language {
    DEVMUX_PORTABLE = 0, /* a subset of OpenCL C that runs on every platform */
    DEVMUX_NATIVE = 1,   /* the platform's own: OpenCL C, CUDA C or HIP */
    DEVMUX_BINARY = 2    /* the platform's own compiled form */
} devmux_language;

/* A file that the source of a module can include. */
typedef struct devmux_header {
    const char *name; /* as in #include "name" */
    const char *text;
} devmux_header;

/* Options of devmux_module_compile. Each list ends with NULL, and `headers` with a NULL name. */
typedef struct devmux_module_options {
    size_t size;
    devmux_language language;
    size_t source_size; /* default: up to the first NUL. A binary needs it. */
    const char *name;   /* what the build log calls the source */
    const devmux_header *headers;
    const char *const *defines;        /* "NAME" or "NAME=VALUE" */
    const char *const *compiler_flags; /* native source only */
    const char *const *instantiations; /* C++ kernels to make findable, such as "scale<float>" */
    char **log; /* gets the whole build log or NULL, even on failure; release it with free() */
} devmux_module_options;

/*
 * Compiles source, or loads a binary, into a module of kernels. A compile error is
 * DEVMUX_INVALID_ARGUMENT, with the start of the build log in its message. Release the module with
 * devmux_module_destroy.
 */
devmux_code devmux_module_compile(devmux_device *device, const void *source,
                                  const devmux_module_options *options, devmux_module **module);

/* Destroys a module and its kernels. This is safe while queued work uses them. */
void devmux_module_destroy(devmux_module *module);

/* Finds a kernel by name, or fails with DEVMUX_NOT_FOUND. The module owns the kernel. */
devmux_code devmux_module_kernel(devmux_module *module, const char *name, devmux_kernel **kernel);

/* What a kernel's parameter takes. */
typedef enum devmux_parameter_kind {
    DEVMUX_PARAMETER_ANY = 0, /* unknown: the vendor reveals at most its size */
    DEVMUX_PARAMETER_POINTER = 1,
    DEVMUX_PARAMETER_LOCAL = 2,
    DEVMUX_PARAMETER_VALUE = 3
} devmux_parameter_kind;

/*
 * A kernel's parameter. What is unknown is 0 or "". The library owns it, and later releases may add
 * fields at its end.
 */
typedef struct devmux_parameter_info {
    const char *name;
    const char *type_name;
    devmux_parameter_kind kind;
    devmux_dtype dtype; /* of the value, or of what is pointed at */
    uint32_t size;      /* of a value */
    bool read_only;
} devmux_parameter_info;

/*
 * A kernel's description. What is unknown is 0 or "". The library owns it, and later releases may
 * add fields at its end.
 */
typedef struct devmux_kernel_info {
    const char *name;
    const devmux_parameter_info *const *parameters; /* NULL if the vendor does not reveal them */
    size_t parameter_count;
    uint64_t local_bytes; /* local memory declared in its body */
    uint32_t max_group_size;
    uint32_t required_group[3];
} devmux_kernel_info;

/* Describes a kernel and its parameters. The info stays valid until the module is destroyed. */
devmux_code devmux_kernel_get_info(devmux_kernel *kernel, const devmux_kernel_info **info);

/* What a devmux_arg holds. */
typedef enum devmux_arg_kind {
    DEVMUX_ARG_NULL = 0,
    DEVMUX_ARG_TENSOR = 1,  /* read and written, unless the parameter points to const */
    DEVMUX_ARG_IN = 2,      /* a tensor that the kernel only reads */
    DEVMUX_ARG_OUT = 3,     /* a tensor that it overwrites whole, without reading */
    DEVMUX_ARG_LOCAL = 4,   /* `size` bytes of local memory */
    DEVMUX_ARG_SCALAR = 5,  /* a `dtype` in the first bytes of `as` */
    DEVMUX_ARG_BYTES = 6,   /* `size` bytes at `as.bytes`, passed by value */
    DEVMUX_ARG_VARIABLE = 7 /* a scalar that is also a graph's variable number `size` */
} devmux_arg_kind;

/* One argument of a launch. DEVMUX_ARGS(...) makes these from tensors and C values. */
typedef struct devmux_arg {
    devmux_arg_kind kind;
    devmux_dtype dtype;
    size_t size;
    union {
        devmux_tensor *tensor;
        const void *bytes;
        uint64_t bits;
        float f32;
        double f64;
    } as;
} devmux_arg;

/* Options of devmux_launch_with. */
typedef struct devmux_launch_options {
    size_t size;
    devmux_stream *stream; /* default: the default context's compute stream */
    uint64_t group[3];     /* work-items per group, dividing the range; default: devmux chooses */
    uint64_t offset[3];    /* added to each global id */
    uint64_t shared_bytes; /* dynamic shared memory of a native CUDA or HIP kernel */
    const char *label;     /* names the launch in errors */
} devmux_launch_options;

/*
 * Queues a kernel over a range of work-items on the default compute stream, and returns without
 * waiting. DEVMUX_RANGE(...) gives `rank` and `range`, and DEVMUX_ARGS(...) gives `count` and
 * `args`; both arrays are copied before it returns. If the kernel fails later, the next wait
 * reports that.
 */
devmux_code devmux_launch(devmux_kernel *kernel, size_t rank, const uint64_t *range, size_t count,
                          const devmux_arg *args);

/* Queues a kernel as devmux_launch does, with a stream, a group size or other options. */
devmux_code devmux_launch_with(devmux_kernel *kernel, size_t rank, const uint64_t *range,
                               size_t count, const devmux_arg *args,
                               const devmux_launch_options *options);

/* ---- Plugins ---- */

/*
 * An operand of devmux_gemm: a row-major matrix within a tensor, of that tensor's dtype. Offsets
 * and strides count elements.
 */
typedef struct devmux_matrix {
    devmux_tensor *tensor;
    uint64_t offset;
    uint64_t leading; /* from one stored row to the next; default: tightly packed */
    uint64_t stride;  /* from one batch to the next; default: tightly packed */
    uint64_t flags;   /* DEVMUX_MATRIX_*, for A and B */
} devmux_matrix;

/* The `flags` of devmux_matrix. */
enum {
    /* The matrix is stored as its transpose. */
    DEVMUX_MATRIX_TRANSPOSED = 1 << 0,
    /* Every batch has this same matrix. */
    DEVMUX_MATRIX_SHARED = 1 << 1
};

/* What devmux_gemm computes: `C = alpha * A * B + beta * C`, where A is m by k and B is k by n. */
typedef struct devmux_gemm_descriptor {
    size_t size;
    uint64_t m, n, k;
    devmux_matrix a, b, c;
    double alpha;     /* has no default: usually 1 */
    double beta;      /* with 0, C is not read */
    uint64_t batches; /* default 1 */
    devmux_stream *stream;
    devmux_dtype compute;                   /* default: double if an operand is, else float */
    uint16_t alpha_variable, beta_variable; /* while recording: variables of type double */
} devmux_gemm_descriptor;

/*
 * Queues a matrix multiplication, through the device's BLAS plugin. The plugin loads on first use.
 */
devmux_code devmux_gemm(const devmux_gemm_descriptor *gemm);

/* The distributions of devmux_random. */
typedef enum devmux_distribution {
    DEVMUX_UNIFORM = 0, /* from 0 up to, but not including, 1 */
    DEVMUX_NORMAL = 1,
    DEVMUX_BITS = 2 /* the generator's raw words, for a tensor of 32-bit integers */
} devmux_distribution;

/*
 * What devmux_random computes: element i is `shift + scale * x`, where x comes from word `offset +
 * i` of the seed's sequence.
 */
typedef struct devmux_random_descriptor {
    size_t size;
    uint64_t seed, offset;
    double shift;
    double scale; /* default 1 */
    devmux_stream *stream;
    devmux_distribution distribution;
    uint16_t seed_variable, offset_variable; /* while recording: variables of 64-bit integers */
} devmux_random_descriptor;

/*
 * Queues a fill of a tensor with random numbers, through the device's RNG plugin. The plugin loads
 * on first use.
 */
devmux_code devmux_random(devmux_tensor *tensor, const devmux_random_descriptor *random);

/*
 * Waits until the executor has loaded the `plugin` that the device was opened with, and gives the
 * text by which the plugin identifies itself. It comes before the first devmux_call. Release
 * `*identity` with free().
 */
devmux_code devmux_plugin_load(devmux_device *device, char **identity);

/* The `access` of devmux_use. */
enum {
    /* The call reads the bytes, and fails if failed work has left them unwritten. */
    DEVMUX_READS = 1 << 0,
    /* The call writes the bytes. By itself, this promises that it overwrites them all. */
    DEVMUX_WRITES = 1 << 1
};

/* Bytes of a tensor that a plugin call uses. The tensor is on the call's device, or on the host. */
typedef struct devmux_use {
    devmux_tensor *tensor;
    uint64_t offset, size; /* in bytes; the size is not 0 */
    uint64_t access;       /* DEVMUX_READS, DEVMUX_WRITES or both */
} devmux_use;

/* The `flags` of devmux_call_descriptor. */
enum {
    /* Neither wait for other streams' commands on the same bytes, nor hold them up. */
    DEVMUX_CALL_UNORDERED = 1 << 0
};

/* What devmux_call asks of the plugin. Only the plugin knows what `operation` and `data` mean. */
typedef struct devmux_call_descriptor {
    size_t size;
    const char *operation; /* also names the call in errors and traces */
    const devmux_use *uses;
    size_t use_count;
    const void *data;
    size_t data_size;
    devmux_stream *stream;
    uint64_t cost_key; /* the same for calls that take about as long, which helps the scheduler */
    uint64_t flags;    /* DEVMUX_CALL_* */
    const char *label; /* comes back in the call's trace event */
} devmux_call_descriptor;

/* A plugin's answer to a call. Later releases may add fields at its end. */
typedef struct devmux_reply {
    const void *data; /* aligned to 8 bytes */
    size_t data_size;
    devmux_tensor *const *tensors; /* of DEVMUX_U8, and the caller's to destroy */
    size_t tensor_count;
} devmux_reply;

/*
 * Queues a call of the device's loadable plugin. With a NULL `reply` it does not wait, and the next
 * wait reports a failure. Otherwise it waits for the plugin's answer, which is released with
 * free(); if the plugin then refuses the call, that error is returned and the stream goes on. A
 * graph cannot record it.
 */
devmux_code devmux_call(devmux_device *device, const devmux_call_descriptor *call,
                        devmux_reply **reply);

/* ---- Graphs ---- */

/*
 * Starts to record a graph. Until devmux_graph_end, the calling thread's launches, BLAS and RNG
 * calls, fills and copies on the device are recorded and not run, whatever stream they name. Host
 * memory must be in a host buffer, and is read or written at each replay. Waits, events and
 * callbacks are refused.
 */
devmux_code devmux_graph_begin(devmux_device *device);

/*
 * Ends the recording, even if the call fails, and gives the graph. A NULL `graph` throws the
 * recording away. Release the graph with devmux_graph_destroy.
 */
devmux_code devmux_graph_end(devmux_device *device, devmux_graph **graph);

/*
 * Destroys a graph, which until then keeps alive all that its commands use. This is safe while
 * replays are queued.
 */
void devmux_graph_destroy(devmux_graph *graph);

/*
 * Queues a graph's commands, with the effect of submitting them again in order to `stream`, or to
 * the default compute stream if that is NULL. DEVMUX_ARGS(...) gives `count` and `values`: scalars
 * for variables 1, 2 and so on. Other variables keep their recorded values. Commands that share no
 * bytes may overlap, on up to three more streams, which `stream` borrows until it is destroyed.
 */
devmux_code devmux_graph_replay(devmux_graph *graph, devmux_stream *stream, size_t count,
                                const devmux_arg *values);

/* A graph's description. The library owns it, and later releases may add fields at its end. */
typedef struct devmux_graph_info {
    uint32_t nodes;
    uint32_t variables;
    uint32_t streams;                    /* over which the executor has spread the nodes */
    uint32_t waits;                      /* of a node for one on another stream */
    uint32_t dropped_waits;              /* left out, since other waits imply them */
    const devmux_dtype *variable_dtypes; /* of variables 1, 2 and so on; 0 for an unused one */
} devmux_graph_info;

/* Describes a graph. The info stays valid until the graph is destroyed. */
devmux_code devmux_graph_get_info(devmux_graph *graph, const devmux_graph_info **info);

/* ---- Trace listeners ---- */

/* What a trace event reports. Later releases may add kinds. */
typedef enum devmux_trace_kind {
    DEVMUX_TRACE_LOST = 0,   /* only `count` is set */
    DEVMUX_TRACE_LAUNCH = 1, /* also a plugin call or a collective */
    DEVMUX_TRACE_COPY = 2,   /* also a fill */
    DEVMUX_TRACE_SYNC = 3    /* a job waited for a stream */
} devmux_trace_kind;

/*
 * One event for a trace listener. It is valid only during the call that delivers it. Later releases
 * may add fields at its end.
 */
typedef struct devmux_trace_event {
    devmux_trace_kind kind;
    devmux_code code;   /* of a command that failed or was skipped */
    const char *name;   /* the kernel's, or "copy to the host" and the like */
    const char *label;  /* the launch's or the call's, or "" */
    const char *device; /* "opencl:0" */
    uint32_t pid;
    uint32_t stream;     /* numbered within its attachment */
    uint64_t attachment; /* unique while the daemon runs */
    uint64_t count;      /* work-items, bytes or lost events */
    /* On CLOCK_MONOTONIC: when the executor got it, and when the device began and finished it. */
    uint64_t queued_ns, start_ns, end_ns;
} devmux_trace_event;

/* A function for devmux_trace_register, which is called with each event. */
typedef void devmux_trace_function(void *user_data, const devmux_trace_event *event);

/*
 * Starts a trace listener. Once this returns, `function` is called for each launch, copy and wait
 * of the jobs in the caller's trust domain, on the named platform or, with NULL, on all. It runs on
 * the listener's own thread. If it is too slow, events are dropped and counted. Release the
 * listener with devmux_trace_unregister.
 */
devmux_code devmux_trace_register(devmux_client *client, const char *platform,
                                  devmux_trace_function *function, void *user_data,
                                  devmux_listener **listener);

/*
 * Stops a trace listener. It returns when the events of all finished work have been delivered, or
 * counted as lost.
 */
void devmux_trace_unregister(devmux_listener *listener);

#pragma GCC visibility pop

/* ---- Macros ---- */

/* Names that end in an underscore are internal to these macros, and may change. */

/* An argument for a tensor that the kernel only reads. */
#define DEVMUX_IN(tensor) devmux_arg_tensor_(DEVMUX_ARG_IN, tensor)

/* An argument for a tensor that the kernel overwrites whole, without reading it. */
#define DEVMUX_OUT(tensor) devmux_arg_tensor_(DEVMUX_ARG_OUT, tensor)

/* An argument for a `local` pointer: `size` bytes of local memory for each group. */
#define DEVMUX_LOCAL(size) devmux_arg_(DEVMUX_ARG_LOCAL, size, NULL)

/* An argument of `size` bytes that is passed by value, such as a struct. */
#define DEVMUX_BYTES(pointer, size) devmux_arg_(DEVMUX_ARG_BYTES, size, pointer)

/* A scalar argument that is also a graph's variable `number`, which a replay can change. */
#define DEVMUX_VARIABLE(number, value) devmux_arg_variable_(number, DEVMUX_ARG(value))

/* An argument for a null pointer. */
#define DEVMUX_NULL devmux_arg_(DEVMUX_ARG_NULL, 0, NULL)

/* Stands for DEVMUX_ARGS(...) where there are no arguments. */
#define DEVMUX_NO_ARGS 0, NULL

/* Stands for DEVMUX_SHAPE(...) for a tensor of rank 0, which has one element. */
#define DEVMUX_SCALAR_SHAPE 0, NULL

static inline devmux_arg devmux_arg_(devmux_arg_kind kind, size_t size, const void *bytes)
{
    devmux_arg arg = {kind, (devmux_dtype)0, size, {NULL}};
    arg.as.bytes = bytes;
    return arg;
}

static inline devmux_arg devmux_arg_tensor_(devmux_arg_kind kind, devmux_tensor *tensor)
{
    devmux_arg arg = {kind, (devmux_dtype)0, 0, {tensor}};
    return arg;
}

/* Anything but a scalar is left without a dtype, which the launch refuses. */
static inline devmux_arg devmux_arg_variable_(size_t number, devmux_arg value)
{
    value.kind = DEVMUX_ARG_VARIABLE;
    value.size = number;
    return value;
}

/* clang-format off */
#define DEVMUX_SCALARS_(X) \
    X(float, f32, f32, DEVMUX_F32) X(double, f64, f64, DEVMUX_F64) X(bool, b, bits, DEVMUX_BOOL) \
    X(char, c, bits, DEVMUX_I8) X(signed char, sc, bits, DEVMUX_I8) \
    X(unsigned char, uc, bits, DEVMUX_U8) X(short, s, bits, DEVMUX_I16) \
    X(unsigned short, us, bits, DEVMUX_U16) X(int, i, bits, DEVMUX_I32) \
    X(unsigned, u, bits, DEVMUX_U32) X(long, l, bits, DEVMUX_I64) \
    X(unsigned long, ul, bits, DEVMUX_U64) X(long long, ll, bits, DEVMUX_I64) \
    X(unsigned long long, ull, bits, DEVMUX_U64)
/* clang-format on */

#ifdef __cplusplus
}
#define DEVMUX_FROM_(suffix) devmux_arg_from_
#else
#define DEVMUX_FROM_(suffix) devmux_arg_from_##suffix##_
#endif

#define DEVMUX_DEFINE_FROM_(type, suffix, member, dtype)        \
    static inline devmux_arg DEVMUX_FROM_(suffix)(type value)   \
    {                                                           \
        devmux_arg arg = {DEVMUX_ARG_SCALAR, dtype, 0, {NULL}}; \
        arg.as.member = (__typeof__(arg.as.member))value;       \
        return arg;                                             \
    }
DEVMUX_SCALARS_(DEVMUX_DEFINE_FROM_)

static inline devmux_arg DEVMUX_FROM_(tensor)(devmux_tensor *tensor)
{
    return devmux_arg_tensor_(DEVMUX_ARG_TENSOR, tensor);
}

static inline devmux_arg DEVMUX_FROM_(arg)(devmux_arg arg)
{
    return arg;
}

/* clang-format off */
#ifdef __cplusplus
/* Any other pointer would quietly become a bool. */
devmux_arg devmux_arg_from_(const void *) = delete;
template <typename T, size_t N> struct devmux_list_ { T items[N]; };
template <typename T, typename... A> devmux_list_<T, sizeof...(A)> devmux_make_list_(A... a)
{
    return {{static_cast<T>(a)...}};
}
#define DEVMUX_LIST_(type, ...) \
    sizeof(devmux_make_list_<type>(__VA_ARGS__)) / sizeof(type), \
    devmux_make_list_<type>(__VA_ARGS__).items
#define DEVMUX_ARG(value) devmux_arg_from_(value)
#else
#define DEVMUX_LIST_(type, ...) \
    sizeof((const type[]){__VA_ARGS__}) / sizeof(type), (const type[]){__VA_ARGS__}
#define DEVMUX_CASE_(type, suffix, member, dtype) type: DEVMUX_FROM_(suffix),
/* Makes one devmux_arg from a tensor, a number or a devmux_arg. */
#define DEVMUX_ARG(value) \
    _Generic((value), DEVMUX_SCALARS_(DEVMUX_CASE_) devmux_tensor *: DEVMUX_FROM_(tensor), \
             devmux_arg: DEVMUX_FROM_(arg))(value)
#endif

/* Gives the `rank` and `shape` parameters from a list of dimensions. */
#define DEVMUX_SHAPE(...) DEVMUX_LIST_(int64_t, __VA_ARGS__)

/* Gives the `rank` and `range` parameters from the work-items on one to three axes. */
#define DEVMUX_RANGE(...) DEVMUX_LIST_(uint64_t, __VA_ARGS__)

/*
 * Gives the `count` and `args` parameters from 1 to 16 tensors, numbers or devmux_arg values. For
 * more, pass an array of DEVMUX_ARG(value).
 */
#define DEVMUX_ARGS(...) DEVMUX_LIST_(devmux_arg, DEVMUX_PICK_(__VA_ARGS__, \
    DEVMUX_16_, DEVMUX_15_, DEVMUX_14_, DEVMUX_13_, DEVMUX_12_, DEVMUX_11_, DEVMUX_10_, DEVMUX_9_, \
    DEVMUX_8_, DEVMUX_7_, DEVMUX_6_, DEVMUX_5_, DEVMUX_4_, DEVMUX_3_, DEVMUX_2_, DEVMUX_ARG, \
    0)(__VA_ARGS__))
#define DEVMUX_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, picked, ...) picked
#define DEVMUX_2_(a, ...) DEVMUX_ARG(a), DEVMUX_ARG(__VA_ARGS__)
#define DEVMUX_3_(a, ...) DEVMUX_ARG(a), DEVMUX_2_(__VA_ARGS__)
#define DEVMUX_4_(a, ...) DEVMUX_ARG(a), DEVMUX_3_(__VA_ARGS__)
#define DEVMUX_5_(a, ...) DEVMUX_ARG(a), DEVMUX_4_(__VA_ARGS__)
#define DEVMUX_6_(a, ...) DEVMUX_ARG(a), DEVMUX_5_(__VA_ARGS__)
#define DEVMUX_7_(a, ...) DEVMUX_ARG(a), DEVMUX_6_(__VA_ARGS__)
#define DEVMUX_8_(a, ...) DEVMUX_ARG(a), DEVMUX_7_(__VA_ARGS__)
#define DEVMUX_9_(a, ...) DEVMUX_ARG(a), DEVMUX_8_(__VA_ARGS__)
#define DEVMUX_10_(a, ...) DEVMUX_ARG(a), DEVMUX_9_(__VA_ARGS__)
#define DEVMUX_11_(a, ...) DEVMUX_ARG(a), DEVMUX_10_(__VA_ARGS__)
#define DEVMUX_12_(a, ...) DEVMUX_ARG(a), DEVMUX_11_(__VA_ARGS__)
#define DEVMUX_13_(a, ...) DEVMUX_ARG(a), DEVMUX_12_(__VA_ARGS__)
#define DEVMUX_14_(a, ...) DEVMUX_ARG(a), DEVMUX_13_(__VA_ARGS__)
#define DEVMUX_15_(a, ...) DEVMUX_ARG(a), DEVMUX_14_(__VA_ARGS__)
#define DEVMUX_16_(a, ...) DEVMUX_ARG(a), DEVMUX_15_(__VA_ARGS__)
/* clang-format on */

#endif
