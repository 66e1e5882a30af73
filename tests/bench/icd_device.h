/* A device of devmux's OpenCL driver, in a process whose loader has the vendor's. */
#pragma once

#include <devmux.h>

#include "backends/opencl/api.h"

/* The loader passes on calls for it, and for all that is made from it. */
bool icd_find_device(const devmux_device_info *info, cl_device_id *id, struct status *status);

/* Of the driver at `path`. */
bool icd_first_device(const char *path, cl_device_id *id, struct status *status);
