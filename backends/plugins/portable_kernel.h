/* Building and launching the plugins' own kernels, through any back end. */
#pragma once

#include "backends/backend.h"

struct plugin_device {
    const struct backend *backend;
    struct backend_device *device;
    const Devmux__Device *info;
};

/* A launch's arguments, as they are added. */
struct portable_call {
    size_t count;
    struct backend_argument arguments[20];
    union {
        uint32_t u32;
        uint64_t u64;
        float f32;
        double f64;
    } values[20];
};

/* Worker. A compile error is this build's fault or the device's, and never the job's. */
bool portable_build(const struct plugin_device *on, const char *name, const char *code,
                    char **defines, size_t define_count, struct backend_module **module,
                    struct status *status);

/*
 * Adds two arguments: an aligned pointer, NULL if the region is, and the first element's index from
 * it. Returns the pointer's argument.
 */
struct backend_argument *portable_add_memory(struct portable_call *call,
                                             const struct plugin_device *on,
                                             struct backend_region *region, uint64_t offset,
                                             uint64_t elements, uint32_t dtype);
void portable_add_uint(struct portable_call *call, uint32_t value);
void portable_add_ulong(struct portable_call *call, uint64_t value);

/* As a double if `dtype` is that, and otherwise as a float. */
void portable_add_real(struct portable_call *call, double value, uint32_t dtype);

/* Runs at least `groups` groups, laid out on two axes, because one is too short on a GPU. */
bool portable_launch(const struct plugin_device *on, struct backend_stream *stream,
                     struct backend_kernel *kernel, uint64_t groups, uint64_t group_size,
                     const struct portable_call *call, struct status *status);
