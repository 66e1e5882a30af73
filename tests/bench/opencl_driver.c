/*
 * The baseline on OpenCL; the main thread. It pays for nothing that it does not need: its queues
 * keep no profile, it asks for an event only where two queues meet, and it sets only the arguments
 * that have changed. The same calls also run through devmux's own OpenCL driver, and the peer's.
 */
#include <string.h>

#include "backends/library.h"
#include "backends/opencl/api.h"
#include "tests/bench/driver.h"
#include "tests/bench/icd_device.h"
#include "tests/bench/peer.h"

enum {
    MAX_DRIVERS = 32,
    MAX_DEVICES = 256
};

/* What a program that blocks and maps needs, beyond the daemon's table. */
#define MORE_FUNCTIONS(X) \
    X(CreateKernel) X(EnqueueMapBuffer) X(EnqueueUnmapMemObject) X(Finish) X(WaitForEvents)

static struct more_api {
    MORE_FUNCTIONS(OPENCL_MEMBER)
} more;

struct session {
    cl_device_id id;
    cl_context context;
    cl_command_queue compute, upload;
    cl_program program;
    struct kernel {
        cl_kernel handle;
        struct operand operands[MAX_OPERANDS]; /* as last set */
    } kernels[SESSION_KERNELS];
    cl_mem tensors[SESSION_TENSORS];
    struct buffer {
        cl_mem memory;
        void *data;
    } buffers[SESSION_SLOTS];
    int buffer_count;
    cl_event uploaded[SESSION_SLOTS], consumed[SESSION_SLOTS];
};

#define RELEASE(kind, object) ((object) ? (void)cl.Release##kind(object) : (void)0)

static bool load(struct status *status)
{
#define SYMBOL(name) {"cl" #name, offsetof(struct more_api, name), false},
    static const struct library_symbol symbols[] = {MORE_FUNCTIONS(SYMBOL)};
    static const char *const sonames[] = {"libOpenCL.so.1", NULL};
    return opencl_load(status) && library_load(sonames, symbols, LENGTH(symbols), &more, status);
}

/* Ordinals follow the loader's order, which differs if the daemon has other drivers in view. */
static bool find_device(const devmux_device_info *info, cl_device_id *id, struct status *status)
{
    cl_platform_id drivers[MAX_DRIVERS];
    cl_uint driver_count = 0;
    cl.GetPlatformIDs(MAX_DRIVERS, drivers, &driver_count);
    cl_uint ordinal = info->ordinal;
    for (cl_uint i = 0; i < driver_count && i < MAX_DRIVERS; i++) {
        cl_device_id ids[MAX_DEVICES];
        cl_uint count = 0;
        if (cl.GetDeviceIDs(drivers[i], CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count) != CL_SUCCESS)
            continue;
        if (ordinal < count && ordinal < MAX_DEVICES) {
            char name[1024] = "";
            *id = ids[ordinal];
            cl.GetDeviceInfo(*id, CL_DEVICE_NAME, sizeof name, name, NULL);
            return strcmp(name, info->name) == 0 ||
                   fail(status, CODE_FAILED_PRECONDITION, "%s is '%s' here, but '%s' in the daemon",
                        info->id, name, info->name);
        }
        ordinal -= count;
    }
    return fail(status, CODE_FAILED_PRECONDITION, "this process's OpenCL loader does not show %s",
                info->id);
}

static void close_session(struct session *s)
{
    if (s->upload)
        more.Finish(s->upload);
    if (s->compute)
        more.Finish(s->compute);
    for (struct buffer *buffer = s->buffers; buffer < s->buffers + s->buffer_count; buffer++) {
        if (buffer->data)
            more.EnqueueUnmapMemObject(s->compute, buffer->memory, buffer->data, 0, NULL, NULL);
        more.Finish(s->compute);
        RELEASE(MemObject, buffer->memory);
    }
    for (int i = 0; i < SESSION_SLOTS; i++) {
        RELEASE(Event, s->uploaded[i]);
        RELEASE(Event, s->consumed[i]);
    }
    for (int i = 0; i < SESSION_TENSORS; i++)
        RELEASE(MemObject, s->tensors[i]);
    for (int i = 0; i < SESSION_KERNELS; i++)
        RELEASE(Kernel, s->kernels[i].handle);
    RELEASE(Program, s->program);
    RELEASE(CommandQueue, s->upload);
    RELEASE(CommandQueue, s->compute);
    RELEASE(Context, s->context);
    free(s);
}

static bool create_queues(struct session *s, struct status *status)
{
    cl_int error = CL_SUCCESS;
    s->context = cl.CreateContext(NULL, 1, &s->id, NULL, NULL, &error);
    if (!opencl_check(error, "clCreateContext", status))
        return false;
    s->compute = cl.CreateCommandQueue(s->context, s->id, 0, &error);
    if (error == CL_SUCCESS)
        s->upload = cl.CreateCommandQueue(s->context, s->id, 0, &error);
    return opencl_check(error, "clCreateCommandQueue", status);
}

static bool open_with(__typeof__(find_device) *find, const devmux_device_info *info,
                      struct session **out, struct status *status)
{
    struct session *s = calloc(1, sizeof *s);
    if (!s)
        return out_of_memory(status);
    if (!load(status) || !find(info, &s->id, status) || !create_queues(s, status)) {
        close_session(s);
        return false;
    }
    *out = s;
    return true;
}

static bool open_direct(const devmux_device_info *info, struct session **out, struct status *status)
{
    return open_with(find_device, info, out, status);
}

static bool open_through_devmux(const devmux_device_info *info, struct session **out,
                                struct status *status)
{
    return open_with(icd_find_device, info, out, status);
}

static bool open_through_peer(const devmux_device_info *info, struct session **out,
                              struct status *status)
{
    return open_with(peer_find_device, info, out, status);
}

/* The benchmark's kernels use nothing from the prelude, so they are OpenCL C as they stand. */
static bool compile(struct session *s, const char *source, const char *const *names, int count,
                    struct status *status)
{
    cl_int error = CL_SUCCESS;
    s->program = cl.CreateProgramWithSource(s->context, 1, &source, NULL, &error);
    if (!opencl_check(error, "clCreateProgramWithSource", status) ||
        !opencl_check(cl.BuildProgram(s->program, 1, &s->id, NULL, NULL, NULL), "clBuildProgram",
                      status))
        return false;
    for (int i = 0; i < count && error == CL_SUCCESS; i++)
        s->kernels[i].handle = more.CreateKernel(s->program, names[i], &error);
    return opencl_check(error, "clCreateKernel", status);
}

static bool create_tensor(struct session *s, int tensor, struct layout layout,
                          struct status *status)
{
    cl_int error = CL_SUCCESS;
    s->tensors[tensor] =
        cl.CreateBuffer(s->context, CL_MEM_READ_WRITE, layout_bytes(layout), NULL, &error);
    return opencl_check(error, "clCreateBuffer", status);
}

static void destroy_tensor(struct session *s, int tensor)
{
    RELEASE(MemObject, s->tensors[tensor]);
    s->tensors[tensor] = NULL;
}

/* Mapping a buffer that the driver allocated is how OpenCL gives out pinned memory. */
static bool create_buffer(struct session *s, size_t size, void **data, struct status *status)
{
    if (s->buffer_count == SESSION_SLOTS)
        return over_limit(status, "a session has at most %d host buffers", SESSION_SLOTS);
    cl_int error = CL_SUCCESS;
    struct buffer *buffer = &s->buffers[s->buffer_count++];
    buffer->memory = cl.CreateBuffer(s->context, CL_MEM_ALLOC_HOST_PTR, size, NULL, &error);
    if (!opencl_check(error, "clCreateBuffer", status))
        return false;
    buffer->data =
        more.EnqueueMapBuffer(s->compute, buffer->memory, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                              size, 0, NULL, NULL, &error);
    if (!opencl_check(error, "clEnqueueMapBuffer", status))
        return false;
    *data = buffer->data;
    return true;
}

static bool sync_compute(struct session *s, struct status *status)
{
    return opencl_check(more.Finish(s->compute), "clFinish", status);
}

/* A blocking write may return once the driver has the bytes, before the device does. */
static bool write_tensor(struct session *s, int tensor, const void *data, size_t size,
                         struct status *status)
{
    cl_int error = cl.EnqueueWriteBuffer(s->compute, s->tensors[tensor], CL_FALSE, 0, size, data, 0,
                                         NULL, NULL);
    return opencl_check(error, "clEnqueueWriteBuffer", status) && sync_compute(s, status);
}

static bool read_tensor(struct session *s, int tensor, void *data, size_t size,
                        struct status *status)
{
    cl_int error =
        cl.EnqueueReadBuffer(s->compute, s->tensors[tensor], CL_TRUE, 0, size, data, 0, NULL, NULL);
    return opencl_check(error, "clEnqueueReadBuffer", status);
}

/* `after` and `done` may be NULL. */
static bool enqueue(struct session *s, const struct launch *launch, const cl_event *after,
                    cl_event *done, struct status *status)
{
    struct kernel *kernel = &s->kernels[launch->kernel];
    for (cl_uint i = 0; i < MAX_OPERANDS && launch->operands[i].kind != OPERAND_NONE; i++) {
        const struct operand *operand = &launch->operands[i];
        if (operand->kind == kernel->operands[i].kind && operand->i32 == kernel->operands[i].i32)
            continue;
        cl_int error =
            operand->kind == OPERAND_TENSOR
                ? cl.SetKernelArg(kernel->handle, i, sizeof(cl_mem), &s->tensors[operand->tensor])
                : cl.SetKernelArg(kernel->handle, i, sizeof operand->i32, &operand->i32);
        if (!opencl_check(error, "clSetKernelArg", status))
            return false;
        kernel->operands[i] = *operand;
    }
    cl_int error = cl.EnqueueNDRangeKernel(s->compute, kernel->handle, 2, NULL, launch->grid.range,
                                           launch->grid.group, after != NULL, after, done);
    return opencl_check(error, "clEnqueueNDRangeKernel", status);
}

static bool queue_launch(struct session *s, const struct launch *launch, struct status *status)
{
    return enqueue(s, launch, NULL, NULL, status);
}

static void forget(cl_event *event)
{
    RELEASE(Event, *event);
    *event = NULL;
}

/* A queue must be flushed before another can wait for its events. */
static bool queue_step(struct session *s, const struct upload *upload, const struct step *step,
                       struct status *status)
{
    cl_event *uploaded = &s->uploaded[upload->slot], *consumed = &s->consumed[upload->slot];
    forget(uploaded);
    cl_int error = cl.EnqueueWriteBuffer(s->upload, s->tensors[upload->tensor], CL_FALSE, 0,
                                         upload->size, upload->data, *consumed != NULL,
                                         *consumed ? consumed : NULL, uploaded);
    forget(consumed);
    if (!opencl_check(error, "clEnqueueWriteBuffer", status) ||
        !opencl_check(cl.Flush(s->upload), "clFlush", status))
        return false;
    for (int i = 0; i < step->count; i++)
        if (!enqueue(s, &step->launches[i], i == 0 ? uploaded : NULL,
                     i == step->count - 1 ? consumed : NULL, status))
            return false;
    return opencl_check(cl.Flush(s->compute), "clFlush", status);
}

static bool wait_for_slot(struct session *s, int slot, struct status *status)
{
    return !s->uploaded[slot] ||
           opencl_check(more.WaitForEvents(1, &s->uploaded[slot]), "clWaitForEvents", status);
}

#define ALL_BUT_OPEN                                                                         \
    .close = close_session, .compile = compile, .tensor_create = create_tensor,              \
    .tensor_destroy = destroy_tensor, .buffer_create = create_buffer, .write = write_tensor, \
    .read = read_tensor, .launch = queue_launch, .sync = sync_compute, .step = queue_step,   \
    .slot_wait = wait_for_slot

const struct driver opencl_driver = {.open = open_direct, ALL_BUT_OPEN};
const struct driver icd_driver = {.open = open_through_devmux, ALL_BUT_OPEN};
const struct driver peer_driver = {.open = open_through_peer, ALL_BUT_OPEN};
