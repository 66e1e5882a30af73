/* OpenCL's headers, and the entry points that the driver implements: clFinish is icd_Finish. */
#pragma once

/* The latest, or the later slots of the dispatch table have no types. */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>

/* clang-format off */
#define IMPLEMENTED(X) \
    X(GetPlatformIDs) X(GetPlatformInfo) X(GetDeviceIDs) X(GetDeviceInfo) X(CreateSubDevices) \
    X(RetainDevice) X(ReleaseDevice) X(UnloadCompiler) X(UnloadPlatformCompiler) \
    X(GetExtensionFunctionAddress) X(GetExtensionFunctionAddressForPlatform) \
    X(CreateContext) X(CreateContextFromType) X(RetainContext) X(ReleaseContext) \
    X(GetContextInfo) \
    X(CreateCommandQueue) X(RetainCommandQueue) X(ReleaseCommandQueue) X(GetCommandQueueInfo) \
    X(Flush) X(Finish) X(EnqueueMarker) X(EnqueueBarrier) X(EnqueueWaitForEvents) \
    X(EnqueueMarkerWithWaitList) X(EnqueueBarrierWithWaitList) \
    X(CreateUserEvent) X(SetUserEventStatus) X(SetEventCallback) X(WaitForEvents) \
    X(RetainEvent) X(ReleaseEvent) X(GetEventInfo) X(GetEventProfilingInfo) \
    X(CreateBuffer) X(CreateSubBuffer) X(RetainMemObject) X(ReleaseMemObject) \
    X(GetMemObjectInfo) X(SetMemObjectDestructorCallback) \
    X(GetSupportedImageFormats) X(CreateImage) X(CreateImage2D) X(CreateImage3D) X(GetImageInfo) \
    X(EnqueueReadImage) X(EnqueueWriteImage) X(EnqueueCopyImage) X(EnqueueFillImage) \
    X(EnqueueCopyImageToBuffer) X(EnqueueCopyBufferToImage) X(EnqueueMapImage) \
    X(CreateSampler) X(RetainSampler) X(ReleaseSampler) X(GetSamplerInfo) \
    X(EnqueueReadBuffer) X(EnqueueReadBufferRect) X(EnqueueWriteBuffer) \
    X(EnqueueWriteBufferRect) X(EnqueueCopyBuffer) X(EnqueueCopyBufferRect) X(EnqueueFillBuffer) \
    X(EnqueueMapBuffer) X(EnqueueUnmapMemObject) X(EnqueueMigrateMemObjects) \
    X(CreateProgramWithSource) X(CreateProgramWithBinary) X(CreateProgramWithBuiltInKernels) \
    X(RetainProgram) X(ReleaseProgram) X(GetProgramInfo) X(GetProgramBuildInfo) \
    X(BuildProgram) X(CompileProgram) X(LinkProgram) \
    X(CreateKernel) X(CreateKernelsInProgram) X(RetainKernel) X(ReleaseKernel) X(GetKernelInfo) \
    X(GetKernelArgInfo) X(GetKernelWorkGroupInfo) X(SetKernelArg) X(EnqueueNDRangeKernel) \
    X(EnqueueTask)
/* clang-format on */

#define DECLARE_ENTRY(name) __typeof__(cl##name) icd_##name;
IMPLEMENTED(DECLARE_ENTRY)

/* The end of a call that makes an object: sets the caller's error, and is NULL after one. */
static inline void *created(void *object, cl_int error, cl_int *error_out)
{
    if (error_out)
        *error_out = error;
    return error ? NULL : object;
}
