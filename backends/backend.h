/*
 * What a platform gives the executor.
 *
 * Threads. The calls marked "worker" may block, and run on the executor's worker threads, beside
 * each other and the rest. The rest run one at a time, on the thread of its loop. They should not
 * wait for the device, since no job's work starts or ends meanwhile. If one does, another thread
 * serves the jobs, and beside it may call only what asks no driver: `kernel_names`, `ordinal`,
 * `kernel_stack_bytes`, plugins_grow_workspace and, unless it is said to ask, `kernel_find`. Every
 * call takes an object that knows its device, because CUDA and HIP keep a current device per
 * thread.
 *
 * Errors keep the vendor's text. One with REASON_EXECUTOR_LOST means that the vendor's context
 * is beyond use, and ends the executor.
 *
 * The executor has checked every range, geometry and argument, sends no empty work, and destroys
 * an object only after the work that uses it has ended.
 */
#pragma once

#include "proto/wire/arguments.h"
#include "proto/wire/message.h"
#include "proto/wire/supervision.pb-c.h"

/* Each back end casts these to types of its own. */
struct backend_device;
struct backend_region;
struct backend_pin;
struct backend_stream;
struct backend_marker;
struct backend_module;
struct backend_kernel;
struct backend_group;
struct backend_graph;
struct backend_image;

struct backend_config {
    Devmux__Setting *const *settings;
    size_t setting_count;
    uint32_t driver_flags;
    int wake_fd;        /* an eventfd, for `notify` */
    const char *daemon; /* the path that runs `compiler_main`, if this is an executor */
};

/*
 * Device memory if `region` is set; otherwise host memory, within what `pin` was made for.
 * Without a pin, queuing a copy may wait for it.
 */
struct backend_place {
    struct backend_region *region;
    uint64_t offset;
    char *host;
    struct backend_pin *pin;
    uint64_t row_pitch;   /* at least the width */
    uint64_t slice_pitch; /* a multiple of the row pitch, and at least all the rows */
};

/* One side is the stream's device's; the other may be a peer's. They do not overlap. */
struct backend_copy {
    struct backend_place to, from;
    uint64_t width, rows, slices;
    bool is_bulk; /* a hint: it is a piece of a copy that is too long for the caches */
};

struct backend_fill {
    struct backend_region *region;
    uint64_t offset, size; /* multiples of `pattern_size` */
    const void *pattern;
    size_t pattern_size; /* a power of two, up to MAX_PATTERN */
};

struct backend_argument {
    enum argument_kind kind;
    uint64_t size;                 /* or a sampler's settings */
    struct backend_region *region; /* of a tensor or an image's pixels, like `offset` */
    uint64_t offset;
    union {
        const void *value; /* aligned to 8 bytes */
        struct backend_image *image;
    };
    bool is_read_only; /* of a tensor, like the next */
    bool has_gaps;     /* some of its bytes are not the kernel's, and may be in use elsewhere */
};

/* Past `rank`, ranges and groups are 1 and offsets 0. */
struct backend_launch {
    struct backend_kernel *kernel;
    uint32_t rank;
    uint64_t range[3];
    uint64_t group[3]; /* all 0: the back end picks one that divides the range */
    uint64_t offset[3];
    uint64_t shared_bytes;
    const struct backend_argument *arguments;
    size_t argument_count;
    uint64_t expected_ns; /* 0 if that is not known */
    /* It has no effect but on the tensors that it writes, so it may pass launches that use none. */
    bool may_overlap;
};

/* Work that blocks, or that queues its own on the vendor's stream: a loadable plugin's. */
struct backend_call {
    /*
     * `stream` is the vendor's. It may move `*started_ns` past time spent waiting for another,
     * which counts where the stream's time is its thread's.
     */
    void (*run)(struct backend_call *call, void *stream, uint64_t *started_ns);
};

/* Has the calling thread and each of its helpers run `work`. The last two arguments are 0. */
typedef void team_function(void (*work)(void *), void *context, unsigned threads, unsigned flags);

/* In place. A rank is a position in the group. */
struct backend_collective {
    uint32_t dtype;
    uint64_t count;
    bool is_broadcast;
    uint32_t root;      /* of a broadcast */
    uint32_t reduction; /* of an all-reduce: enum reduction */
    struct {
        struct backend_stream *stream;
        struct backend_region *region;
        uint64_t offset;
    } ranks[MAX_EXECUTOR_DEVICES];
};

/* A platform's own collectives. Without them the library uses copies and launches. */
struct backend_collectives {
    const char *name;
    bool (*load)(struct status *status); /* a probe, or a worker before `create` */
    uint64_t device_bytes;               /* what a group holds of each device */
    /* Worker. Over all of an executor's devices. */
    bool (*create)(struct backend_device *const *devices, size_t count,
                   struct backend_group **group, struct status *status);
    void (*destroy)(struct backend_group *group);
    /* Queues work on every rank's stream, like `launch`. */
    bool (*run)(struct backend_group *group, const struct backend_collective *collective,
                struct status *status);
    /* Whether no queued work has met an error that keeps it from ending. It loses the executor. */
    bool (*check)(struct backend_group *group, struct status *status);
};

/*
 * What a platform has if a region can give up its memory and get other memory later, which is how a
 * job is suspended. The region stays the same object at the same address, so whatever refers to it
 * stays valid: pointers in tensors, vendors' graphs, peers' access.
 *
 * All but `page_bytes` run on a worker. No work that uses the region is unfinished, and none is
 * queued meanwhile, but other regions' work goes on and may never end, so they must not wait for
 * it.
 */
struct backend_paging {
    /*
     * Optional; asks no driver. A region takes a whole number of such pages. 0 where the device or
     * its driver is too old for paging.
     */
    uint64_t (*page_bytes)(struct backend_device *device);

    /*
     * Copy between the region and the host, and return when the bytes have arrived. `host` was
     * given to `pin`, unless the back end has none or that failed.
     */
    bool (*save)(struct backend_region *region, uint64_t offset, uint64_t size, char *host,
                 struct status *status);
    bool (*restore)(struct backend_region *region, uint64_t offset, uint64_t size, const char *host,
                    struct status *status);

    /*
     * Gives the region's memory back to the device, for any process to take, and keeps its
     * addresses (cuMemUnmap and cuMemRelease, without cuMemAddressFree). A failure leaves the
     * region as it was. A vacant region may be given only to `occupy` and `region_destroy`.
     */
    bool (*vacate)(struct backend_region *region, struct status *status);

    /*
     * Puts new memory of any contents behind a vacant region, for all the devices that could reach
     * it (cuMemCreate, cuMemMap and cuMemSetAccess). A failure leaves it vacant, and has
     * REASON_DEVICE_FULL when there is no room.
     */
    bool (*occupy)(struct backend_region *region, struct status *status);
};

/* What a platform has if its modules may be objects, libraries, or made of units. */
struct backend_linker {
    /* The module owns the names. */
    char **(*kernel_names)(struct backend_module *module, size_t *count);
    /* Worker. The bytes are from malloc. */
    bool (*binary)(struct backend_module *module, ProtobufCBinaryData *binary,
                   struct status *status);
};

/*
 * What a platform has if its kernels take images and samplers. An image has no contents between
 * launches: each launch gives it the pixels, which lie in a region like any other bytes.
 */
struct backend_images {
    /* Asks no driver. Whether an image takes device memory, for a copy of the pixels. */
    bool (*are_copies)(struct backend_device *device);
    /* Worker, like the rest. The arrays are from malloc. */
    void (*list_formats)(struct backend_device *device, const Devmux__ImageKind *kind,
                         Devmux__ImageFormats *formats);
    /* Checks all but the kind's access. UNIMPLEMENTED means that the device lacks the format. */
    bool (*create)(struct backend_device *device, const Devmux__CreateImage *wanted,
                   struct backend_image **image, struct status *status);
    void (*destroy)(struct backend_image *image);
};

/* The work of one command in a vendor's graph. It follows steps that have lower indexes. */
struct backend_step {
    uint32_t index;
    uint32_t after[MAX_GRAPH_LANES], after_count;
};

/* What a platform has if its driver can queue many steps with one call. */
struct backend_graphs {
    bool (*are_offered)(struct backend_device *device);
    bool (*create)(struct backend_device *device, uint32_t step_count, struct backend_graph **graph,
                   struct status *status);
    /*
     * Until it is called with a NULL graph, the work that the stream is given is not queued. Before
     * `finish` it defines the step, and UNIMPLEMENTED means that no graph can hold it. Afterwards
     * it gives the step's launches new values, which later launches of the graph use.
     */
    void (*divert)(struct backend_stream *stream, struct backend_graph *graph,
                   struct backend_step step);
    bool (*finish)(struct backend_graph *graph, struct status *status);
    /* Queues work, like `launch`. A graph is in flight on one stream at a time. */
    bool (*launch)(struct backend_stream *stream, struct backend_graph *graph,
                   struct status *status);
    void (*destroy)(struct backend_graph *graph); /* worker */
};

enum marker_state {
    MARKER_PENDING,
    MARKER_REACHED,
    MARKER_FAILED,
};

struct backend_times {
    uint64_t reached_ns; /* on a clock that the device's streams share */
    uint64_t busy_ns;    /* spent on the work since the stream's previous marker, waits apart */
    uint64_t doubt_ns;   /* by how much `busy_ns` may be too high; see `skip_timing` */
};

struct backend {
    const char *name;
    const char *type; /* TensorFlow's */
    bool off_by_default;
    /* Work is timed from when it was ready, so `busy_ns` can include other streams' work. */
    bool times_overlap;
    /* Freeing memory waits for all of the device's work. */
    bool frees_wait;
    /* Where `region_bytes` reaches, copies and fills wait for the threads that run kernels. */
    bool copies_wait;
    /* Loading code needs a lull (lull.h), and the vendor's libraries load theirs at first use. */
    bool loads_wait;
    /* If so, `kernel_find` never runs beside a call that queues work. */
    bool kernel_find_asks_driver;

    /* Optional. Runs in the supervisor, so it must not load the vendor's library. */
    bool (*check_setting)(const Devmux__Setting *setting, struct status *status);

    /* Runs in a probe, and adds devices with device_list_add. The status says why it found none. */
    bool (*enumerate)(const struct backend_config *config, Devmux__DeviceList *list,
                      struct status *status);

    /* Optional. The main function of `devmuxd --compiler NAME`, a child that module_build starts.
     */
    int (*compiler_main)(void);
    /* Optional. Runs in a probe, after `enumerate`, and loads the library that the child would. */
    bool (*compiler_load)(struct status *status);

    /* Optional. Before any is opened: all of the executor's devices, so that it can hide others. */
    void (*select)(Devmux__Device *const *devices, size_t count);

    /* Before the loop starts and after it ends. `config` and `info` outlive the device. */
    bool (*open)(const struct backend_config *config, const Devmux__Device *info,
                 struct backend_device **device, struct status *status);
    void (*close)(struct backend_device *device);
    /*
     * Optional. Whether the driver's threads free what queuing each command has allocated, and it
     * is known to take its malloc from the program. One that binds its own would crash on our
     * blocks.
     */
    bool (*frees_on_own_threads)(const struct backend_device *device);
    /* Optional. The vendor's number for the device in this process, which need not be the listed.
     */
    uint32_t (*ordinal)(struct backend_device *device);

    /* Worker; optional. Lets `device` reach one of its `peers`: one way, and harmless to repeat. */
    bool (*enable_peer)(struct backend_device *device, struct backend_device *peer,
                        struct status *status);
    const struct backend_collectives *collectives; /* optional */

    /* Worker. A region starts at the device's alignment. REASON_DEVICE_FULL when there is no room.
     */
    bool (*region_create)(struct backend_device *device, uint64_t size,
                          struct backend_region **region, struct status *status);
    void (*region_destroy)(struct backend_region *region);
    const struct backend_paging *paging; /* optional */

    /* Optional. Where the process can reach the region's bytes itself, or NULL if it cannot. */
    char *(*region_bytes)(struct backend_region *region);

    /*
     * Optional, both. On a device without slabs (backends/slabs.h), sealed tensors lie in host
     * memory and each executor takes a copy, with `region_transfer`: a worker call that copies
     * between a region and unpinned memory, on none of the executor's streams, and returns when
     * that is done. With neither, they stay in the executor that sealed them.
     */
    const struct backend_slabs *slabs;
    bool (*region_transfer)(struct backend_device *device, struct backend_region *region,
                            uint64_t offset, char *host, uint64_t size, bool to_device,
                            struct status *status);

    /* Worker; optional. Prepares a writable shared mapping for copies by any of the devices. */
    bool (*pin)(struct backend_device *device, void *host, uint64_t size, struct backend_pin **pin,
                struct status *status);
    void (*unpin)(struct backend_pin *pin);

    /* Worker. `*log` is NULL or from malloc, whatever the outcome. */
    bool (*module_build)(struct backend_device *device, const Devmux__Source *source,
                         struct backend_module **module, char **log, struct status *status);
    void (*module_destroy)(struct backend_module *module);
    /* Worker; optional. The device memory that a module takes, as near as can be told. */
    uint64_t (*module_bytes)(struct backend_module *module);
    const struct backend_linker *linker; /* optional */
    const struct backend_images *images; /* optional */
    /* Optional, and ends with NULL: what native source may include without a file being read. */
    const char *const *built_in_headers;

    /* The module owns both outputs. */
    bool (*kernel_find)(struct backend_module *module, const char *name,
                        struct backend_kernel **kernel, const Devmux__Signature **signature,
                        struct status *status);

    /*
     * Optional, both. The device memory that a kernel's threads' stacks need beyond a context's;
     * and, on a worker, setting what they have to one of those figures, or to 0.
     */
    uint64_t (*kernel_stack_bytes)(struct backend_kernel *kernel);
    bool (*stacks_resize)(struct backend_device *device, uint64_t bytes, struct status *status);

    /* `priority` is -1, 0 or 1; higher is more urgent. Only an idle stream is destroyed. */
    bool (*stream_create)(struct backend_device *device, int priority,
                          struct backend_stream **stream, struct status *status);
    void (*stream_destroy)(struct backend_stream *stream);

    /*
     * Queue work, which need not start before the next `mark`. They keep none of their
     * parameters. A failure queues nothing. `wait` takes a marker of another stream of the device,
     * which may be released at once, and comes before any other work since the stream's previous
     * marker.
     */
    bool (*copy)(struct backend_stream *stream, const struct backend_copy *copy,
                 struct status *status);
    bool (*fill)(struct backend_stream *stream, const struct backend_fill *fill,
                 struct status *status);
    bool (*launch)(struct backend_stream *stream, const struct backend_launch *launch,
                   struct status *status);
    bool (*wait)(struct backend_stream *stream, struct backend_marker *marker,
                 struct status *status);

    /*
     * Optional, with `region_address`: the device's own pointer to a region. Has `call` run off the
     * loop, in the stream's order. The call lasts until the next marker is no longer pending.
     */
    bool (*call)(struct backend_stream *stream, struct backend_call *call, struct status *status);
    char *(*region_address)(struct backend_region *region);

    /*
     * Optional, where calls compute on the stream's thread. Once the stream has run out of work,
     * that thread's helpers sleep until it has more. It does not block.
     */
    void (*rest)(struct backend_stream *stream, team_function *with_team);

    /*
     * Optional, where calls queue their work on a vendor's stream. Whether all those before the
     * marker have done so; if not, `wake_fd` is written to when they have. Until then the executor
     * gives the marker's stream only `call` and `mark`, and no stream a `wait` for the marker.
     */
    bool (*is_queued)(struct backend_marker *marker);

    const struct backend_graphs *graphs; /* optional */

    /*
     * Optional, and only while the device has no pending marker. Saves driver calls by timing the
     * stream's work up to its next marker on the host's clock. Its `reached_ns` may then be 0.
     */
    void (*skip_timing)(struct backend_stream *stream);

    /* Starts what is queued, and gives a marker that is reached when all of it is done. */
    bool (*mark)(struct backend_stream *stream, struct backend_marker **marker,
                 struct status *status);

    /* A stream's markers are polled in order, each until it is no longer pending. */
    enum marker_state (*poll)(struct backend_marker *marker, struct backend_times *times,
                              struct status *status);

    /*
     * Asks, once per marker, for a write to `wake_fd` when it is no longer pending, even if that
     * is so already. Drivers skip their callbacks after some errors, so the executor also polls.
     */
    void (*notify)(struct backend_marker *marker);
    void (*marker_release)(struct backend_marker *marker);
};

/* A new entry with its ordinal and an unknown NUMA node. Its strings and arrays are from malloc. */
Devmux__Device *device_list_add(Devmux__DeviceList *list);
