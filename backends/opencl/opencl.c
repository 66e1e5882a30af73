/* The OpenCL platform: every device of every driver that the ICD loader finds. */
#include "backends/opencl/compiler.h"
#include "backends/opencl/copy.h"
#include "backends/opencl/device.h"
#include "backends/opencl/image.h"
#include "backends/opencl/launch.h"
#include "backends/opencl/module.h"
#include "backends/opencl/region.h"
#include "backends/opencl/slabs.h"
#include "backends/opencl/stream.h"

extern const struct backend opencl_backend;

static int compiler_main(void)
{
    return opencl_compiler_serve(&opencl_backend);
}

static bool is_pocl_on_cpu(const struct backend_device *handle)
{
    const struct opencl_device *device = (const struct opencl_device *)handle;
    return device->is_pocl && device->is_cpu;
}

const struct backend opencl_backend = {
    .name = "opencl",
    .type = "OPENCL",
    .times_overlap = true,
    .copies_wait = true,
    .frees_on_own_threads = is_pocl_on_cpu,
    .check_setting = opencl_check_setting,
    .enumerate = opencl_enumerate,
    .compiler_main = compiler_main,
    .open = opencl_open,
    .close = opencl_close,
    .region_create = opencl_region_create,
    .region_destroy = opencl_region_destroy,
    .paging = &opencl_paging,
    .region_bytes = opencl_region_bytes,
    .slabs = &opencl_slabs,
    .region_transfer = opencl_region_transfer,
    .module_build = opencl_module_build,
    .module_destroy = opencl_module_destroy,
    .module_bytes = opencl_module_bytes,
    .linker = &opencl_linker,
    .images = &opencl_images,
    .kernel_find = opencl_kernel_find,
    .stream_create = opencl_stream_create,
    .stream_destroy = opencl_stream_destroy,
    .copy = opencl_copy,
    .fill = opencl_fill,
    .launch = opencl_launch,
    .wait = opencl_wait,
    .mark = opencl_mark,
    .poll = opencl_poll,
    .notify = opencl_notify,
    .marker_release = opencl_marker_release,
};
