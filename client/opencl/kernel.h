/* Kernels, and the arguments that have been set on them. */
#pragma once

#include "client/opencl/program.h"
#include "proto/wire/arguments.h"

struct binding {
    bool is_set;
    enum argument_kind kind;
    size_t size;     /* of local memory or a value; or a sampler's settings */
    cl_mem memory;   /* not held, so it is looked up at each launch */
    size_t at, room; /* of a value, in the block */
};

/* The kernel in one device's executable. All zero for a device that has none. */
struct device_kernel {
    uint64_t wire_handle;
    Devmux__Reply *reply;
    const Devmux__Signature *signature; /* within `reply` */
};

struct _cl_kernel {
    struct entity entity;
    cl_program program;
    struct device_kernel found[MAX_EXECUTOR_DEVICES]; /* by member */
    const Devmux__Signature *signature;               /* of the first */
    bool shows_arguments;
    bool is_attached; /* counted in the program's `kernel_count` */

    /* One block, which a held launch copies: a binding for each parameter, and then the values. */
    struct binding *bindings;
    size_t block_size;
};

/* The kernel's own local memory, and that of its arguments. */
uint64_t kernel_local_bytes(cl_kernel kernel, const Devmux__Signature *signature);
