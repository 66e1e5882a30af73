/* What a device says of itself: the vendor's answer, less what the driver lacks. Any thread. */
#include <stdio.h>
#include <sys/param.h>

#include "client/opencl/dialect.h"
#include "client/opencl/query.h"
#include "proto/wire/bounds.h"

static cl_int give_extensions(struct query query, cl_device_id device)
{
    AUTO_FREE char *list = dialect_extensions(device);
    return list ? give_text(query, list) : CL_OUT_OF_HOST_MEMORY;
}

static cl_int give_vendors(struct query query, cl_device_id device, cl_device_info what)
{
    const ProtobufCBinaryData *value = device_property(device, what);
    if (!value)
        return CL_INVALID_VALUE;
    size_t bytes = 0;
    if (what != CL_DEVICE_MAX_PARAMETER_SIZE || value->len != sizeof bytes)
        return give_bytes(query, value->data, value->len);
    memcpy(&bytes, value->data, sizeof bytes);
    return GIVE(query, size_t, MIN(bytes, MAX_VALUE_BYTES));
}

/* 2D images over buffers, partitions, built-in kernels, and memory shared with the program. */
static cl_int give_absent(struct query query, cl_device_id device, cl_device_info what)
{
    switch (what) {
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
    case CL_DEVICE_IMAGE_PITCH_ALIGNMENT:
    case CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT:
    case CL_DEVICE_PARTITION_MAX_SUB_DEVICES:
        return GIVE(query, cl_uint, 0);
    case CL_DEVICE_PARTITION_PROPERTIES:
    case CL_DEVICE_PARTITION_TYPE:
        return GIVE(query, cl_device_partition_property, 0);
    case CL_DEVICE_PARTITION_AFFINITY_DOMAIN:
        return GIVE(query, cl_device_affinity_domain, 0);
    case CL_DEVICE_PARENT_DEVICE:
        return GIVE(query, cl_device_id, NULL);
    case CL_DEVICE_BUILT_IN_KERNELS:
        return give_text(query, "");
    default:
        return give_vendors(query, device, what);
    }
}

cl_int icd_GetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value,
                         size_t *size)
{
    struct query query = {room, value, size};
    char version[MAX_NAME + 32];
    if (!device_is_valid(device))
        return CL_INVALID_DEVICE;
    switch (what) {
    case CL_DEVICE_PLATFORM:
        return GIVE(query, cl_platform_id, &the_platform);
    case CL_DEVICE_TYPE:
        return GIVE(query, cl_device_type, device->type);
    case CL_DEVICE_VERSION:
        snprintf(version, sizeof version, "OpenCL 1.2 devmux %s", device->described->id);
        return give_text(query, version);
    case CL_DEVICE_OPENCL_C_VERSION:
        return give_text(query, "OpenCL C " DIALECT_VERSION " ");
    case CL_DEVICE_EXTENSIONS:
        return give_extensions(query, device);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
        device_refresh(device);
        return GIVE(query, cl_ulong, device->memory_bytes);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
        device_refresh(device);
        return GIVE(query, cl_ulong, device->max_buffer_bytes);
    case CL_DEVICE_EXECUTION_CAPABILITIES:
        return GIVE(query, cl_device_exec_capabilities, CL_EXEC_KERNEL);
    case CL_DEVICE_QUEUE_PROPERTIES:
        return GIVE(query, cl_command_queue_properties,
                    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE);
    case CL_DEVICE_REFERENCE_COUNT:
        return GIVE(query, cl_uint, 1);
    default:
        return give_absent(query, device, what);
    }
}

/* No kind of partition is supported, and that is the error for one that is not. */
cl_int icd_CreateSubDevices(cl_device_id device, const cl_device_partition_property *properties,
                            cl_uint room, cl_device_id *parts, cl_uint *count)
{
    (void)properties;
    (void)room;
    (void)parts;
    (void)count;
    return device_is_valid(device) ? CL_INVALID_VALUE : CL_INVALID_DEVICE;
}

cl_int icd_RetainDevice(cl_device_id device)
{
    return device_is_valid(device) ? CL_SUCCESS : CL_INVALID_DEVICE;
}

cl_int icd_ReleaseDevice(cl_device_id device)
{
    return icd_RetainDevice(device);
}
