/* Opening a driver as a loader would, so that both sides can take turns. The main thread. */
#include "tests/bench/icd_device.h"

#include <CL/cl_icd.h>
#include <string.h>

#include "backends/library.h"
#include "client/devctl/opencl_driver.h"

bool icd_first_device(const char *path, cl_device_id *id, struct status *status)
{
    static const struct library_symbol symbol = {"clGetExtensionFunctionAddress", 0, false};
    void *(*find)(const char *name) = NULL;
    if (!library_load((const char *[]){path, NULL}, &symbol, 1, &find, status))
        return false;
    cl_platform_id platform = NULL;
    clIcdGetPlatformIDsKHR_fn list = (clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR");
    return opencl_check(list(1, &platform, NULL), "clIcdGetPlatformIDsKHR", status) &&
           opencl_check((*(cl_icd_dispatch **)platform)
                            ->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, id, NULL),
                        "clGetDeviceIDs", status);
}

bool icd_find_device(const devmux_device_info *info, cl_device_id *id, struct status *status)
{
    if (strcmp(info->platform, "opencl") != 0)
        return invalid(status, "the OpenCL driver has only OpenCL devices, and not %s", info->id);
    /* As `devctl exec --device` does it. */
    setenv("DEVMUX_DEVICE", info->id, true);
    AUTO_FREE char *path = opencl_driver_path(status);
    return path && icd_first_device(path, id, status);
}
