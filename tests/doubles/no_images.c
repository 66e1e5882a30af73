/* A layer for the OpenCL loader, under which every device says that it has no images. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

static const cl_icd_dispatch *below;

static cl_int get_device_info(cl_device_id device, cl_device_info what, size_t room, void *value,
                              size_t *size)
{
    cl_int error = below->clGetDeviceInfo(device, what, room, value, size);
    if (!error && value && what == CL_DEVICE_IMAGE_SUPPORT)
        *(cl_bool *)value = CL_FALSE;
    return error;
}

__attribute__((visibility("default"))) cl_int clGetLayerInfo(cl_layer_info what, size_t room,
                                                             void *value, size_t *size)
{
    if (what != CL_LAYER_API_VERSION || (value && room < sizeof(cl_layer_api_version)))
        return CL_INVALID_VALUE;
    if (value)
        *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (size)
        *size = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

__attribute__((visibility("default"))) cl_int clInitLayer(cl_uint count,
                                                          const cl_icd_dispatch *target,
                                                          cl_uint *own_count,
                                                          const cl_icd_dispatch **own)
{
    static const cl_icd_dispatch changes = {.clGetDeviceInfo = get_device_info};
    (void)count;
    below = target;
    *own_count = sizeof changes / sizeof(void *);
    *own = &changes;
    return CL_SUCCESS;
}
