/* The helpers of the driver's tests. Any thread, once rig_open has returned. */
#include "tests/compat/rig.h"

#include <stdatomic.h>

static const char kernels[] = {
#include "tests/compat/kernels.cl.inc"
};

cl_device_id devices[2];
cl_context context;
cl_command_queue queue;

/* Where a leak checker finds them. */
static void *keep(void *object, const cl_int *error)
{
    static void *volatile kept[1 << 12];
    static atomic_size_t count;
    ck_cl(*error);
    ck_assert_ptr_nonnull(object);
    return kept[count++ % LENGTH(kept)] = object;
}

void *rig_keep(void *object)
{
    return keep(object, &(cl_int){CL_SUCCESS});
}

void rig_open(void)
{
    cl_platform_id platform = NULL;
    cl_uint count = 0;
    cl_int error = CL_SUCCESS;
    ck_cl(clGetPlatformIDs(1, &platform, &count));
    ck_assert_uint_eq(count, 1);
    ck_assert_str_eq(TEXT(clGetPlatformInfo, platform, CL_PLATFORM_NAME), "devmux");
    ck_cl(clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, LENGTH(devices), devices, &count));
    context = keep(clCreateContext(NULL, count, devices, NULL, NULL, &error), &error);
    queue = make_queue(devices[0], 0);
}

cl_command_queue make_queue(cl_device_id device, cl_command_queue_properties properties)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateCommandQueue(context, device, properties, &error), &error);
}

cl_mem rig_buffer(cl_mem_flags flags, size_t size, void *host)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateBuffer(context, flags, size, host, &error), &error);
}

cl_mem rig_image(cl_mem_flags flags, cl_image_format format, cl_image_desc shape, void *host)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateImage(context, flags, &format, &shape, host, &error), &error);
}

cl_mem make_part(cl_mem parent, size_t origin, size_t size)
{
    cl_int error = CL_SUCCESS;
    cl_buffer_region region = {origin, size};
    return keep(clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error),
                &error);
}

cl_event make_user_event(void)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateUserEvent(context, &error), &error);
}

cl_program make_program(const char *source)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateProgramWithSource(context, 1, &source, NULL, &error), &error);
}

cl_kernel kernel_in(cl_program program, const char *name)
{
    cl_int error = CL_SUCCESS;
    return keep(clCreateKernel(program, name, &error), &error);
}

cl_kernel rig_kernel(const char *name)
{
    cl_program program = make_program(kernels);
    ck_cl(clBuildProgram(program, 0, NULL, "-cl-kernel-arg-info", NULL, NULL));
    cl_kernel kernel = kernel_in(program, name);
    ck_cl(clReleaseProgram(program));
    return kernel;
}

int *count_up(size_t count)
{
    int *numbers = rig_keep(malloc(count * sizeof *numbers));
    for (size_t i = 0; i < count; i++)
        numbers[i] = (int)i;
    return numbers;
}

cl_mem make_counted(size_t count)
{
    return rig_buffer(CL_MEM_COPY_HOST_PTR, count * sizeof(int), count_up(count));
}

int read_int(cl_command_queue on, cl_mem buffer, size_t index)
{
    int number = 0;
    ck_cl(clEnqueueReadBuffer(on, buffer, CL_TRUE, index * sizeof number, sizeof number, &number,
                              NO_EVENTS));
    return number;
}

/* The kernel is released at once, and its arguments changed, neither of which may matter. */
cl_event queue_change(cl_command_queue on, cl_mem buffer, size_t count, int add, float scale,
                      cl_event wait)
{
    struct {
        int add;
        float scale;
    } how = {add, scale};
    cl_event event = NULL;
    cl_kernel kernel = rig_kernel("apply");
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    ck_cl(clSetKernelArg(kernel, 1, sizeof how, &how));
    ck_cl(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &count, &(size_t){1}, wait != NULL,
                                 wait ? &wait : NULL, &event));
    how.scale = 0;
    ck_cl(clSetKernelArg(kernel, 1, sizeof how, &how));
    ck_cl(clReleaseKernel(kernel));
    return rig_keep(event);
}

cl_int state_of(cl_event event)
{
    return INFO(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
}
