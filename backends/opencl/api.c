/* Loading the ICD loader, and the one mapping of its errors. */
#include "backends/opencl/api.h"

#include "backends/library.h"

struct opencl_api cl;

#define SYMBOL(name) {"cl" #name, offsetof(struct opencl_api, name), false},
#define FULL(name)                                               \
    {                                                            \
#name, name, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL \
    }
#define WRONG(name)                                          \
    {                                                        \
#name, name, CODE_INVALID_ARGUMENT, REASON_OWN_FAULT \
    }
#define OTHER(name, code)              \
    {                                  \
#name, name, code, REASON_NONE \
    }

static const struct {
    const char *name;
    cl_int error;
    enum code code;
    enum reason reason;
} errors[] = {
    FULL(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    FULL(CL_OUT_OF_RESOURCES),
    FULL(CL_OUT_OF_HOST_MEMORY),
    FULL(CL_INVALID_BUFFER_SIZE),
    WRONG(CL_BUILD_PROGRAM_FAILURE),
    WRONG(CL_COMPILE_PROGRAM_FAILURE),
    WRONG(CL_LINK_PROGRAM_FAILURE),
    WRONG(CL_INVALID_BINARY),
    WRONG(CL_INVALID_BUILD_OPTIONS),
    WRONG(CL_INVALID_COMPILER_OPTIONS),
    WRONG(CL_INVALID_LINKER_OPTIONS),
    WRONG(CL_INVALID_PROGRAM_EXECUTABLE),
    WRONG(CL_INVALID_VALUE),
    WRONG(CL_INVALID_MEM_OBJECT),
    WRONG(CL_INVALID_SAMPLER),
    WRONG(CL_INVALID_IMAGE_SIZE),
    WRONG(CL_INVALID_IMAGE_DESCRIPTOR),
    WRONG(CL_INVALID_ARG_INDEX),
    WRONG(CL_INVALID_ARG_VALUE),
    WRONG(CL_INVALID_ARG_SIZE),
    WRONG(CL_INVALID_KERNEL_ARGS),
    WRONG(CL_INVALID_WORK_DIMENSION),
    WRONG(CL_INVALID_WORK_GROUP_SIZE),
    WRONG(CL_INVALID_WORK_ITEM_SIZE),
    WRONG(CL_INVALID_GLOBAL_OFFSET),
    WRONG(CL_INVALID_GLOBAL_WORK_SIZE),
    WRONG(CL_MEM_COPY_OVERLAP),
    WRONG(CL_MISALIGNED_SUB_BUFFER_OFFSET),
    OTHER(CL_DEVICE_NOT_FOUND, CODE_UNAVAILABLE),
    OTHER(CL_DEVICE_NOT_AVAILABLE, CODE_UNAVAILABLE),
    OTHER(CL_COMPILER_NOT_AVAILABLE, CODE_UNIMPLEMENTED),
    OTHER(CL_LINKER_NOT_AVAILABLE, CODE_UNIMPLEMENTED),
    OTHER(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, CODE_ABORTED),
    OTHER(CL_INVALID_OPERATION, CODE_FAILED_PRECONDITION),
    OTHER(CL_INVALID_COMMAND_QUEUE, CODE_INTERNAL),
    OTHER(CL_INVALID_CONTEXT, CODE_INTERNAL),
    OTHER(CL_INVALID_EVENT, CODE_INTERNAL),
};

bool opencl_load(struct status *status)
{
    static const char *const sonames[] = {"libOpenCL.so.1", NULL};
    static const struct library_symbol symbols[] = {OPENCL_FUNCTIONS(SYMBOL)};
    return library_load(sonames, symbols, LENGTH(symbols), &cl, status) ||
           fail_within(status, "no OpenCL loader");
}

bool opencl_check(cl_int error, const char *call, struct status *status)
{
    if (error == CL_SUCCESS)
        return true;
    for (size_t i = 0; i < LENGTH(errors); i++)
        if (errors[i].error == error)
            return fail_as(status, errors[i].code, errors[i].reason, "%s: %s", call,
                           errors[i].name);
    return fail(status, CODE_INTERNAL, "%s: OpenCL error %d", call, error);
}
