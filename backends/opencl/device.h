/* An open OpenCL device. */
#pragma once

#include "backends/backend.h"
#include "backends/opencl/api.h"
#include "backends/opencl/spare_threads.h"

struct opencl_device {
    cl_device_id id;
    cl_context context;
    int wake_fd;
    bool is_cpu;
    uint32_t alignment; /* of a sub-buffer's start */
    bool is_pocl;
    bool works_in_place; /* on the host memory that a buffer is given, and not on a copy */
    struct opencl_compiler *compiler; /* or NULL */

    /* Only the executor's loop uses these. */
    struct marker *unreached;              /* batches whose claims still hold */
    size_t loose_claims;                   /* how many of those claims are loose; see claims.c */
    cl_sampler samplers[SAMPLER_SETTINGS]; /* each made at its first use */
    cl_command_queue unordered; /* of a CPU, if its driver has such queues; see overlap.h */
    struct spare_threads spare_threads;
};

bool opencl_check_setting(const Devmux__Setting *setting, struct status *status);
bool opencl_enumerate(const struct backend_config *config, Devmux__DeviceList *list,
                      struct status *status);
bool opencl_open(const struct backend_config *config, const Devmux__Device *info,
                 struct backend_device **device, struct status *status);
void opencl_close(struct backend_device *device);
