/* The one platform, and its devices: the daemon's OpenCL devices, listed once for the process. */
#pragma once

#include "client/lib/internal.h"
#include "client/opencl/api.h"

struct _cl_platform_id {
    const cl_icd_dispatch *dispatch; /* set when the driver is loaded */
};

struct _cl_device_id {
    const cl_icd_dispatch *dispatch;
    const Devmux__Device *described;
    cl_device_type type;
    _Atomic cl_ulong memory_bytes, max_buffer_bytes; /* within its quota, as last heard */
};

extern struct _cl_platform_id the_platform;

bool device_is_valid(cl_device_id device);

/* Asks the daemon for its sizes again, since a reload may have changed the quota. */
void device_refresh(cl_device_id device);

/* The vendor's own answer to a query, or NULL. */
const ProtobufCBinaryData *device_property(cl_device_id device, cl_device_info query);

/* One that is a number of any width, or 0. */
uint64_t device_number(cl_device_id device, cl_device_info query);

static inline bool device_has_images(cl_device_id device)
{
    return device_number(device, CL_DEVICE_IMAGE_SUPPORT);
}

/* Opens them together. */
bool platform_open(const cl_device_id *devices, size_t count, devmux_device **opened,
                   struct status *status);

/* A program that knows nothing of devmux has no other way to show why it failed. */
void complain(const struct status *status);
