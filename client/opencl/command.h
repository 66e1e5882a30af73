/* Commands and command queues, as the other files see them. */
#pragma once

#include "client/opencl/box.h"
#include "client/opencl/context.h"

struct _cl_command_queue {
    struct entity entity;
    cl_command_queue prev, next;
    int member;
    cl_command_queue_properties properties;
    struct queue *stream; /* given back when it is idle and the program has released it */
    cl_event held, running;
    cl_event candidates; /* the held ones that may be able to start */
    cl_event barrier;    /* a held one that `unseen` and those after it may not pass */
    cl_event unseen;     /* the first held one that has never been a candidate */
    bool *submitting;    /* a thread is part of the way through a command */
    bool own_submitting;
    uint64_t timed_sequence; /* of the stream's latest mark that took a time */
};

struct use {
    cl_mem memory;
    bool writes;
};

/* It borrows all that it points to. An event that has to keep it makes copies. */
struct command {
    cl_command_type type;
    /* Waits. Gives the stream the work; NULL if there is none. The buffers are on its device. */
    bool (*run)(const struct command *command, cl_command_queue queue, struct status *status);
    const struct use *uses;
    size_t use_count;
    const void *data;
    size_t data_size;
    cl_kernel kernel;
    char *host; /* the program's memory, if it takes part in a copy */
    bool is_read;
    struct mapping *mapping; /* if that copy is a map's or an unmap's */
    union {
        struct {
            struct box near, far; /* in `uses[0]`; and in `host` or `uses[1]` */
        };
        struct {
            uint32_t rank;
            bool has_group, has_offset;
            uint64_t range[3], group[3], offset[3];
        };
    };
};

static inline bool command_is_map(const struct command *command)
{
    return command->type == CL_COMMAND_MAP_BUFFER || command->type == CL_COMMAND_MAP_IMAGE;
}

/* The last three parameters of a clEnqueue call, and whether it blocks. */
struct ordering {
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *event;
    bool blocks;
};
