/* The ICD loader's functions, looked up at run time, and OpenCL's errors. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "proto/base/status.h"

/* clang-format off */
#define OPENCL_FUNCTIONS(X) \
    X(BuildProgram) X(CompileProgram) X(CreateBuffer) X(CreateCommandQueue) X(CreateContext) \
    X(CreateKernelsInProgram) X(CreateProgramWithBinary) X(CreateProgramWithSource) \
    X(CreateSubBuffer) X(EnqueueCopyBuffer) X(EnqueueCopyBufferRect) X(EnqueueFillBuffer) \
    X(EnqueueMarkerWithWaitList) X(EnqueueNDRangeKernel) X(EnqueueReadBuffer) \
    X(EnqueueNativeKernel) \
    X(EnqueueReadBufferRect) X(EnqueueWriteBuffer) X(EnqueueWriteBufferRect) X(Finish) X(Flush) \
    X(GetDeviceIDs) X(GetDeviceInfo) X(GetEventInfo) X(GetEventProfilingInfo) \
    X(GetKernelArgInfo) X(GetKernelInfo) X(GetKernelWorkGroupInfo) X(GetPlatformIDs) \
    X(GetProgramBuildInfo) X(LinkProgram) X(ReleaseCommandQueue) X(ReleaseContext) \
    X(ReleaseEvent) X(ReleaseKernel) X(ReleaseMemObject) X(ReleaseProgram) X(RetainEvent) \
    X(GetProgramInfo) X(SetEventCallback) X(SetKernelArg) X(CreateUserEvent) \
    X(SetUserEventStatus) X(EnqueueMapBuffer) X(EnqueueUnmapMemObject) \
    X(GetSupportedImageFormats) X(CreateImage) X(GetImageInfo) X(EnqueueCopyBufferToImage) \
    X(EnqueueCopyImageToBuffer) X(CreateSampler) X(ReleaseSampler)
/* clang-format on */

#define OPENCL_MEMBER(name) __typeof__(cl##name) *(name);
struct opencl_api {
    OPENCL_FUNCTIONS(OPENCL_MEMBER)
};

/* Filled by opencl_load, before any other thread runs. */
extern struct opencl_api cl;

bool opencl_load(struct status *status);

/* True for CL_SUCCESS. `call` names the function in the message. */
bool opencl_check(cl_int error, const char *call, struct status *status);
