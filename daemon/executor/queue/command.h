/* A checked request for a stream, from its arrival until it is retired. */
#pragma once

#include "daemon/executor/base/scheduler.h"
#include "daemon/executor/core/object.h"

struct command;
struct device;
struct graph_step;
struct stream;

/* Bytes that a command reads or writes. */
struct use {
    struct memory *memory;
    uint64_t start, end;
    enum access access;
    bool has_gaps; /* then writing it does not overwrite all of it */
};

/* What a builder has learnt. It counts even if the builder fails, so that outputs get tainted. */
struct draft {
    struct tenant *tenant;
    uint32_t use_count;
    struct use *uses; /* `room`, unless the builder needs more */
    struct use room[MAX_ARGUMENTS];
    struct dependencies needs;
};

/* Its arrays are large, and are left as they are. */
static inline void draft_init(struct draft *draft, struct tenant *tenant)
{
    draft->tenant = tenant;
    draft->uses = draft->room;
    draft->use_count = draft->needs.count = 0;
}

struct command_name {
    char text[2 * MAX_NAME];
};

/* The rows of a use that has gaps: `slices` times `rows` of them, each of `width` bytes. */
struct row_layout {
    uint64_t width, rows, slices, row_pitch, slice_pitch;
};

enum command_work {
    WORK_NONE,
    WORK_KERNEL,
    WORK_TRANSFER,
};

/* One kind of command. Every function is optional, but a type that has work needs `submit`. */
struct command_type {
    const char *name; /* in errors and traces */
    size_t size;      /* of its own struct, which starts with a struct command */
    enum command_work work;
    bool ends_batch;  /* a job is likely to wait for this very command */
    bool needs_quiet; /* it starts only when everything before it has been retired */

    bool is_recordable;  /* a graph may hold it */
    bool is_plugin_call; /* its request may have an id, and then the type answers it once */

    /* Checks a request. It may give a command of another type, as for one with nothing to do. */
    struct command *(*build)(struct draft *draft, const Devmux__Request *request,
                             struct status *status);

    /* False holds the command, until something sets the executor's `may_admit`. */
    bool (*is_prepared)(const struct command *command);

    /* Whether `submit` may make the driver load code, which must then be done in a lull. */
    bool (*needs_lull)(const struct command *command, const struct device *device);

    /* Queues its work on the stream's vendor stream. */
    bool (*submit)(const struct command *command, const struct stream *stream,
                   struct status *status);

    /* Called as it is admitted. With this, it runs on a failed stream and cannot be cancelled. */
    void (*reset)(const struct command *command, struct stream *stream);

    /* For work that can fail while its vendor stream goes on: a new fault, or NULL. */
    struct fault *(*outcome)(struct command *command);

    /* Called as it is retired. The device reached the end of its batch at `reached_ns`. */
    void (*retire)(const struct command *command, struct stream *stream, uint64_t reached_ns);

    /* Releases what its own struct holds. */
    void (*destroy)(struct command *command);

    /* A more exact name than `name`, for errors; and for traces, if that is to differ. */
    struct command_name (*describe)(const struct command *command);
    const char *(*trace_name)(const struct command *command);

    /* Tells the rows of a use that has gaps, so that the gaps do not count as read or written. */
    struct row_layout (*rows_of)(const struct command *command, const struct use *use);

    /* For a transfer whose bytes the process may reach itself. `start` and `end` are of `amount`.
     */
    bool (*can_run_on_loop)(const struct command *command, const struct backend *backend);
    void (*run_on_loop)(const struct command *command, const struct backend *backend,
                        uint64_t start, uint64_t end);

    /* The scalars that a graph's variables may set. `value` lasts as long as the command. */
    bool (*has_slot)(const struct command *model, uint32_t slot);
    void (*set_slot)(struct command *command, uint32_t slot, const uint64_t *value);
};

/* Commands that are admitted together, one on each device. Only the first one's `submit` runs. */
struct command_group {
    struct stream *streams[MAX_EXECUTOR_DEVICES];
    struct command *commands[MAX_EXECUTOR_DEVICES];
};

/* One block holds the type's struct, then the uses, then any extra bytes. */
struct command {
    struct command *next;
    const struct command_type *type;
    uint64_t sequence;      /* in its stream */
    uint64_t ticket;        /* in the executor's line */
    uint64_t amount;        /* of work: in work-items, multiplications, elements or bytes */
    uint64_t estimate_ns;   /* 0 if the device gets no work */
    uint64_t booked_ns;     /* with the scheduler: that, or all of a vendor graph's on its first */
    struct fault *fault;    /* set once it is known to fail */
    struct object *subject; /* the kernel of a launch, or the event of a mark */
    const char *label;
    struct cost *cost;            /* what its kind took last time, unless its amount tells */
    struct object *graph;         /* if set, that owns `subject` and `uses` */
    struct graph_step *step;      /* of a graph's node, where the vendor has graphs */
    struct command_group *group;  /* NULL for most */
    struct fault *output_failure; /* what its outputs count as failed by, though it succeeds */
    uint64_t queued_ns;           /* only while tracing */
    struct {
        uint64_t bytes, ns;
    } on_loop; /* what the loop has done of it in the driver's place */

    struct use *uses;
    struct dependency *dependencies;
    uint32_t use_count, dependency_count;
    uint32_t block_size;
    bool needs_marker;     /* though it takes no time */
    bool inherits_failure; /* from the streams that it depends on */
    bool calls_library;    /* the vendor's, whose work no vendor graph holds */
    bool is_staged;        /* a copy of one run of bytes, to or from a staging area */
    bool is_bulk;          /* a piece of a copy that is too long for the caches */
    bool passes_stalls;    /* see stall_lets_pass */
};

/* For a request that was refused or has nothing to do, and for a point in a stream. */
extern const struct command_type empty_command;

/*
 * Holds the draft's memory. The rest of the type's struct is the caller's to set, and so are the
 * `extra_size` bytes at command_extra.
 */
struct command *command_new(const struct command_type *type, const struct draft *draft,
                            size_t extra_size);
void command_free(struct command *command);

/* Aligned to 8 bytes. */
static inline void *command_extra(const struct command *command)
{
    return command->uses + command->use_count;
}

static inline bool command_takes_time(const struct command *command)
{
    return command->type->work != WORK_NONE;
}

/* By what its kind took last time, or by its amount. 0 if it takes no device time. */
uint64_t command_estimate(const struct command *command);

/* Whether that is no guess. */
static inline bool command_is_known(const struct command *command)
{
    return !command->cost || command->cost->items;
}

static inline bool command_is_prepared(const struct command *command)
{
    return !command->type->is_prepared || command->type->is_prepared(command);
}

/* Whether any of the bytes that it spans and reads are tainted. */
bool command_reads_taints(const struct command *command);

/* Adds bytes of `memory` to the draft, if they lie within it. */
bool draft_use(struct draft *draft, struct memory *memory, uint64_t offset, uint64_t size,
               enum access access, struct status *status);

/* "launch of 'scale'", "copy to the host". */
struct command_name command_name(const struct command *command);

/*
 * A new fault if the command writes a sealed resource, else NULL. Another job may have sealed it,
 * so this is asked of the whole command, whose other outputs then count as failed.
 */
struct fault *command_check_seals(const struct command *command);

/* As it retires: taints what it should have written, or with no `fault` clears what it has. */
void command_settle_outputs(const struct command *command, struct fault *fault);

/* A new fault if the command reads tainted bytes, else NULL. */
struct fault *command_check_inputs(const struct command *command);

/* Where a row starts, counted from the first, with the rows numbered through all the slices. */
static inline uint64_t row_offset(const struct row_layout *layout, uint64_t row)
{
    return row / layout->rows * layout->slice_pitch + row % layout->rows * layout->row_pitch;
}
