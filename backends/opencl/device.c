/* Finding and opening OpenCL devices. The main thread of a probe or an executor. */
#include "backends/opencl/device.h"

#include <sched.h>
#include <sys/param.h>

#include "backends/identity.h"
#include "backends/opencl/compiler.h"
#include "backends/opencl/wakeful_threads.h"
#include "backends/support.h"
#include "proto/base/heap.h"
#include "proto/base/opencl_loader.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/wire/frame.h"

enum {
    MAX_DRIVERS = 32,
    MAX_DEVICES = 256,
    /* A GPU driver's own memory in each context: a guess, since OpenCL does not report it. */
    GPU_CONTEXT_BYTES = 256 << 20,
};

/* In the loader's order. */
static bool find_devices(cl_device_id ids[MAX_DEVICES], cl_uint *count, struct status *status)
{
    cl_platform_id drivers[MAX_DRIVERS];
    cl_uint driver_count = 0;
    if (!(loader_avoid_devmux() || out_of_memory(status)) || !opencl_load(status))
        return false;
    if (cl.GetPlatformIDs(MAX_DRIVERS, drivers, &driver_count) != CL_SUCCESS || !driver_count)
        return fail(status, CODE_UNAVAILABLE,
                    "the OpenCL loader finds no driver; pocl-opencl-icd is one for the CPU");
    *count = 0;
    for (cl_uint i = 0; i < MIN(driver_count, MAX_DRIVERS) && *count < MAX_DEVICES; i++) {
        cl_uint room = MAX_DEVICES - *count;
        cl_uint found = 0;
        if (cl.GetDeviceIDs(drivers[i], CL_DEVICE_TYPE_ALL, room, ids + *count, &found) ==
            CL_SUCCESS)
            *count += MIN(found, room);
    }
    return *count || fail(status, CODE_UNAVAILABLE,
                          "the OpenCL drivers report no device; PoCL does that when it cannot "
                          "write its cache (set POCL_CACHE_DIR)");
}

static char *text_of(cl_device_id id, cl_device_info what)
{
    size_t size = 0;
    cl.GetDeviceInfo(id, what, 0, NULL, &size);
    char *text = NEW_ARRAY(char, size + 1);
    cl.GetDeviceInfo(id, what, size, text, NULL);
    return text;
}

/* Takes a number of any width: a narrower one lands in the low bytes. */
static uint64_t number_of(cl_device_id id, cl_device_info what)
{
    uint64_t number = 0;
    cl.GetDeviceInfo(id, what, sizeof number, &number, NULL);
    return number;
}

static void describe_identity(cl_device_id id, Devmux__Device *device)
{
    AUTO_FREE char *extensions = text_of(id, CL_DEVICE_EXTENSIONS);
    uint8_t uuid[CL_UUID_SIZE_KHR];
    cl_device_pci_bus_info_khr pci;
    if (strstr(extensions, "cl_khr_device_uuid") &&
        cl.GetDeviceInfo(id, CL_DEVICE_UUID_KHR, sizeof uuid, uuid, NULL) == CL_SUCCESS)
        identity_set_uuid(device, uuid);
    if (strstr(extensions, "cl_khr_pci_bus_info") &&
        cl.GetDeviceInfo(id, CL_DEVICE_PCI_BUS_INFO_KHR, sizeof pci, &pci, NULL) == CL_SUCCESS)
        identity_set_pci(device, pci.pci_domain, pci.pci_bus, pci.pci_device, pci.pci_function);
}

/*
 * Copies all of OpenCL 1.2's device queries, whose numbers are consecutive, apart from those that
 * give an address.
 */
static void describe_properties(cl_device_id id, Devmux__Device *device)
{
    for (cl_device_info query = CL_DEVICE_TYPE; query <= CL_DEVICE_PRINTF_BUFFER_SIZE; query++) {
        size_t size = 0;
        if (query == CL_DEVICE_PLATFORM || query == CL_DEVICE_PARENT_DEVICE ||
            cl.GetDeviceInfo(id, query, 0, NULL, &size) != CL_SUCCESS)
            continue;
        Devmux__Property *property = NEW(Devmux__Property);
        devmux__property__init(property);
        property->query = query;
        property->value = (ProtobufCBinaryData){size, NEW_ARRAY(uint8_t, size)};
        cl.GetDeviceInfo(id, query, size, property->value.data, NULL);
        APPEND(device->properties, device->n_properties) = property;
    }
}

static void describe(cl_device_id id, Devmux__Device *device)
{
    device->name = text_of(id, CL_DEVICE_NAME);
    device->vendor = text_of(id, CL_DEVICE_VENDOR);
    device->driver = text_of(id, CL_DRIVER_VERSION);
    device->is_cpu = (number_of(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    device->compute_units = (uint32_t)number_of(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    device->memory_bytes = number_of(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    device->max_tensor_bytes = number_of(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->local_memory_bytes = number_of(id, CL_DEVICE_LOCAL_MEM_SIZE);
    device->alignment = (uint32_t)number_of(id, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
    device->max_group_size = (uint32_t)number_of(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    device->context_bytes = device->is_cpu ? 0 : GPU_CONTEXT_BYTES;

    size_t extents[16] = {0};
    cl.GetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof extents, extents, NULL);
    for (size_t axis = 0; axis < 3; axis++)
        device->max_group_extent[axis] = (uint32_t)MIN(extents[axis], UINT32_MAX);
    describe_identity(id, device);
    describe_properties(id, device);
}

bool opencl_enumerate(const struct backend_config *config, Devmux__DeviceList *list,
                      struct status *status)
{
    (void)config;
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (!find_devices(ids, &count, status))
        return false;
    for (cl_uint i = 0; i < count; i++)
        describe(ids[i], device_list_add(list));
    identity_count_twins(list);
    return true;
}

static bool is_described_by(cl_device_id id, const Devmux__Device *info)
{
    Devmux__Device *found = NEW(Devmux__Device);
    devmux__device__init(found);
    describe_identity(id, found);
    text_clean(found->name = text_of(id, CL_DEVICE_NAME), TEXT_ONE_LINE);
    bool is_it =
        strcmp(found->uuid, info->uuid) == 0 &&
        strcmp(found->pci_address, info->pci_address) == 0 &&
        (*info->uuid || *info->pci_address || strncmp(found->name, info->name, MAX_NAME) == 0);
    message_free(found);
    return is_it;
}

/* A sandbox may show fewer devices, in another order, so the ordinal is only where to start. */
static cl_device_id find_again(const cl_device_id *ids, cl_uint count, const Devmux__Device *info)
{
    for (cl_uint i = MIN(info->ordinal + 1, count); i > 0; i--)
        if (is_described_by(ids[i - 1], info))
            return ids[i - 1];
    for (cl_uint i = info->ordinal + 1; (*info->uuid || *info->pci_address) && i < count; i++)
        if (is_described_by(ids[i], info))
            return ids[i];
    return NULL;
}

static bool apply(const Devmux__Setting *setting, bool *in_place, struct status *status)
{
    return setting->ordinal < 0 && strcmp(setting->key, "in_place") == 0
               ? parse_switch(setting->value, in_place, status)
               : invalid(status, "no such key in this section");
}

bool opencl_check_setting(const Devmux__Setting *setting, struct status *status)
{
    return apply(setting, &(bool){0}, status);
}

static bool may_work_in_place(const struct backend_config *config)
{
    bool in_place = true;
    struct status checked_already;
    for (size_t i = 0; i < config->setting_count; i++)
        apply(config->settings[i], &in_place, &checked_already);
    return in_place;
}

/* Tries it, since a driver may keep a copy of a buffer's host memory, and no query tells. */
static bool works_in_place(const struct opencl_device *device)
{
    static _Alignas(4096) char page[4096];
    const char mark = (char)(page[0] + 1);
    cl_command_queue queue = cl.CreateCommandQueue(device->context, device->id, 0, NULL);
    cl_mem memory = cl.CreateBuffer(device->context, CL_MEM_USE_HOST_PTR, sizeof page, page, NULL);
    bool filled =
        queue && memory &&
        cl.EnqueueFillBuffer(queue, memory, &mark, 1, 0, 1, 0, NULL, NULL) == CL_SUCCESS &&
        cl.Finish(queue) == CL_SUCCESS;
    bool in_place = filled && page[0] == mark;
    if (memory)
        cl.ReleaseMemObject(memory);
    if (queue)
        cl.ReleaseCommandQueue(queue);
    return in_place;
}

static void open_unordered_queue(struct opencl_device *device, const Devmux__Device *info)
{
    if (device->is_cpu)
        device->unordered = cl.CreateCommandQueue(device->context, device->id,
                                                  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    bool has_spares =
        device->unordered && device->is_pocl && info->compute_units &&
        number_of(device->id, CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL;
    spare_threads_init(&device->spare_threads, device->unordered,
                       has_spares ? info->compute_units - 1 : 0);
}

static bool open_device(const struct backend_config *config, const Devmux__Device *info,
                        struct backend_device **out, struct status *status)
{
    cl_device_id ids[MAX_DEVICES];
    cl_uint count = 0;
    if (!find_devices(ids, &count, status))
        return false;
    cl_device_id id = find_again(ids, count, info);
    if (!id)
        return fail(status, CODE_UNAVAILABLE,
                    "the device has gone; restart devmuxd or, in multi-user mode, add its driver "
                    "to [daemon] executor_paths");

    cl_int error = CL_SUCCESS;
    cl_context context = cl.CreateContext(NULL, 1, &id, NULL, NULL, &error);
    if (!opencl_check(error, "clCreateContext", status))
        return false;
    AUTO_FREE char *version = text_of(id, CL_DEVICE_VERSION);
    struct opencl_device *device = NEW(struct opencl_device);
    *device = (struct opencl_device){id,
                                     context,
                                     config->wake_fd,
                                     info->is_cpu,
                                     MAX(info->alignment, 1),
                                     strcasestr(version, "pocl") != NULL};
    device->works_in_place = info->is_cpu && may_work_in_place(config) && works_in_place(device);
    if (!device->works_in_place)
        support_note(FEATURE_SEALING,
                     &(struct status){CODE_UNIMPLEMENTED, REASON_NONE,
                                      "the device does not work in place on host memory"});
    if (config->daemon && device->is_pocl && device->is_cpu)
        device->compiler = opencl_compiler_create(config->daemon, info);
    if (device->is_pocl && device->is_cpu)
        wakeful_threads_start();
    open_unordered_queue(device, info);
    *out = (struct backend_device *)device;
    return true;
}

/*
 * A CPU driver starts its threads here. As batch threads they wait for the loop to yield, where
 * they would otherwise take its core in the middle of each call that wakes them.
 */
bool opencl_open(const struct backend_config *config, const Devmux__Device *info,
                 struct backend_device **out, struct status *status)
{
    bool lowers = info->is_cpu && sched_getscheduler(0) == SCHED_OTHER;
    if (lowers)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    bool ok = open_device(config, info, out, status);
    if (lowers)
        sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    return ok;
}

void opencl_close(struct backend_device *handle)
{
    struct opencl_device *device = (struct opencl_device *)handle;
    spare_threads_let_go(&device->spare_threads);
    if (device->unordered) {
        cl.Finish(device->unordered);
        cl.ReleaseCommandQueue(device->unordered);
    }
    for (size_t i = 0; i < LENGTH(device->samplers); i++)
        if (device->samplers[i])
            cl.ReleaseSampler(device->samplers[i]);
    opencl_compiler_destroy(device->compiler);
    cl.ReleaseContext(device->context);
    free(device);
}
