/* What the loader sees. It calls a slot without looking, so every one is filled. Any thread. */
#include <string.h>

#include "client/opencl/platform.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* For every call that returns an error code, whatever its parameters: the caller pops them. */
static cl_int unsupported(void)
{
    return CL_INVALID_OPERATION;
}

static void *no_memory(void)
{
    return NULL;
}

/* Those that make an object have their error last, after parameters that each take one word. */
#define REFUSAL(count, ...)                                       \
    static void *refuse_after_##count(__VA_ARGS__, cl_int *error) \
    {                                                             \
        return created(NULL, CL_INVALID_OPERATION, error);        \
    }
#define FIVE size_t a, size_t b, size_t c, size_t d, size_t e
REFUSAL(1, size_t a)
REFUSAL(2, size_t a, size_t b)
REFUSAL(3, size_t a, size_t b, size_t c)
REFUSAL(4, size_t a, size_t b, size_t c, size_t d)
REFUSAL(5, FIVE)
REFUSAL(6, FIVE, size_t f)

#define ENTRY(name) .cl##name = icd_##name,
#define WITH(name, function) .cl##name = (void *)(function),
#define NO(name) WITH(name, unsupported)
#define NO_OBJECT(name, parameters_before_error) WITH(name, refuse_after_##parameters_before_error)

/* clang-format off */
static const cl_icd_dispatch dispatch_table = {
    IMPLEMENTED(ENTRY)

    /* The host's functions as kernels. */
    NO(EnqueueNativeKernel)

    /* Gone since OpenCL 1.1. */
    NO(SetCommandQueueProperty)

    /* Extensions. */
    NO_OBJECT(CreateFromGLBuffer, 3) NO_OBJECT(CreateFromGLTexture, 5)
    NO_OBJECT(CreateFromGLTexture2D, 5) NO_OBJECT(CreateFromGLTexture3D, 5)
    NO_OBJECT(CreateFromGLRenderbuffer, 3) NO_OBJECT(CreateEventFromGLsyncKHR, 2)
    NO(GetGLObjectInfo) NO(GetGLTextureInfo) NO(GetGLContextInfoKHR) NO(EnqueueAcquireGLObjects)
    NO(EnqueueReleaseGLObjects) NO_OBJECT(CreateFromEGLImageKHR, 5)
    NO_OBJECT(CreateEventFromEGLSyncKHR, 3) NO(EnqueueAcquireEGLObjectsKHR)
    NO(EnqueueReleaseEGLObjectsKHR) NO(GetDeviceIDsFromD3D10KHR) NO(GetDeviceIDsFromD3D11KHR)
    NO_OBJECT(CreateFromD3D10BufferKHR, 3) NO_OBJECT(CreateFromD3D10Texture2DKHR, 4)
    NO_OBJECT(CreateFromD3D10Texture3DKHR, 4) NO_OBJECT(CreateFromD3D11BufferKHR, 3)
    NO_OBJECT(CreateFromD3D11Texture2DKHR, 4) NO_OBJECT(CreateFromD3D11Texture3DKHR, 4)
    NO(EnqueueAcquireD3D10ObjectsKHR) NO(EnqueueReleaseD3D10ObjectsKHR)
    NO(EnqueueAcquireD3D11ObjectsKHR) NO(EnqueueReleaseD3D11ObjectsKHR)
    NO(GetDeviceIDsFromDX9MediaAdapterKHR) NO_OBJECT(CreateFromDX9MediaSurfaceKHR, 5)
    NO(EnqueueAcquireDX9MediaSurfacesKHR) NO(EnqueueReleaseDX9MediaSurfacesKHR)
    NO(CreateSubDevicesEXT) NO(RetainDeviceEXT) NO(ReleaseDeviceEXT) NO(GetKernelSubGroupInfoKHR)

    /* OpenCL 2.0 to 3.0. */
    NO_OBJECT(CreateCommandQueueWithProperties, 3) NO_OBJECT(CreatePipe, 5) NO(GetPipeInfo)
    WITH(SVMAlloc, no_memory) NO(SVMFree) NO(EnqueueSVMFree) NO(EnqueueSVMMemcpy)
    NO(EnqueueSVMMemFill) NO(EnqueueSVMMap) NO(EnqueueSVMUnmap) NO(EnqueueSVMMigrateMem)
    NO_OBJECT(CreateSamplerWithProperties, 2) NO(SetKernelArgSVMPointer) NO(SetKernelExecInfo)
    NO_OBJECT(CloneKernel, 1) NO_OBJECT(CreateProgramWithIL, 3) NO(GetDeviceAndHostTimer)
    NO(GetHostTimer) NO(GetKernelSubGroupInfo) NO(SetDefaultDeviceCommandQueue)
    NO(SetProgramReleaseCallback) NO(SetProgramSpecializationConstant)
    NO_OBJECT(CreateBufferWithProperties, 5) NO_OBJECT(CreateImageWithProperties, 6)
    NO(SetContextDestructorCallback)
};
/* clang-format on */

/* Every object copies the platform's pointer, so no other file has to know the table. */
__attribute__((constructor)) static void hand_table_down(void)
{
    the_platform.dispatch = &dispatch_table;
}

/* ocl-icd asks for clGetPlatformInfo this way too. */
void *icd_GetExtensionFunctionAddress(const char *name)
{
    if (name && strcmp(name, "clIcdGetPlatformIDsKHR") == 0)
        return (void *)icd_GetPlatformIDs;
    return name && strcmp(name, "clGetPlatformInfo") == 0 ? (void *)icd_GetPlatformInfo : NULL;
}

void *icd_GetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name)
{
    return platform == &the_platform ? icd_GetExtensionFunctionAddress(name) : NULL;
}

/* The driver's only symbol. */
__attribute__((visibility("default"))) void *clGetExtensionFunctionAddress(const char *name)
{
    return icd_GetExtensionFunctionAddress(name);
}
