/* The platform, and the process's connection to the daemon. Any thread. */
#include "client/opencl/platform.h"

#include <stdio.h>

#include "client/opencl/query.h"
#include "client/support/api_status.h"
#include "client/support/environment.h"
#include "proto/base/opencl_loader.h"
#include "proto/model/budget.h"
#include "proto/model/device_name.h"
#include "proto/model/requested_limits.h"
#include <pthread.h>

enum {
    KNOWN_TYPES = CL_DEVICE_TYPE_DEFAULT | CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU |
                  CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CUSTOM
};

struct _cl_platform_id the_platform;

/* No client is ever disconnected: the first has the devices' descriptions, and any has contexts. */
static devmux_client *_Atomic client;
static struct _cl_device_id *devices;
static _Atomic size_t device_count;
static struct portion own_quota; /* what the environment asks for */

void complain(const struct status *status)
{
    fprintf(stderr, "devmux: %s\n", status->message);
}

static bool connect_anew(struct status *status)
{
    devmux_client *connected = NULL;
    if (!api_succeeded(devmux_connect(NULL, &connected), status))
        return false;
    client = connected;
    return true;
}

const ProtobufCBinaryData *device_property(cl_device_id device, cl_device_info query)
{
    for (size_t i = 0; i < device->described->n_properties; i++)
        if (device->described->properties[i]->query == query)
            return &device->described->properties[i]->value;
    return NULL;
}

uint64_t device_number(cl_device_id device, cl_device_info query)
{
    const ProtobufCBinaryData *value = device_property(device, query);
    uint64_t number = 0;
    if (value && value->len && value->len <= sizeof number)
        memcpy(&number, value->data, value->len);
    return number;
}

static void take_sizes(cl_device_id device, const Devmux__Device *described)
{
    uint64_t whole = described->whole_bytes ? described->whole_bytes : described->memory_bytes;
    device->memory_bytes = least_limit(described->memory_bytes, portion_of(own_quota, whole));
    device->max_buffer_bytes = least_limit(described->max_tensor_bytes, device->memory_bytes);
}

void device_refresh(cl_device_id device)
{
    Devmux__FindDevice wanted = DEVMUX__FIND_DEVICE__INIT;
    wanted.name = device->described->id;
    Devmux__Request request = REQUEST(FIND_DEVICE, find_device, &wanted);
    struct status last_heard_stands;
    ANSWER(answer);
    if (internal_ask_supervisor(client, &request, DEVMUX__REPLY__BODY_DEVICE, &answer,
                                &last_heard_stands))
        take_sizes(device, answer.reply->device);
}

static bool read_own_quota(struct status *status)
{
    const char *memory = environment("DEVMUX_MEMORY");
    struct budgets budgets;
    if ((memory && !parse_portion(memory, &own_quota, status)) ||
        !budgets_parse(environment(BUDGETS_VARIABLE), &budgets, status))
        return false;
    struct portion shared = budgets_memory(&budgets);
    own_quota.bytes = least_limit(own_quota.bytes, shared.bytes);
    own_quota.share = (uint32_t)least_limit(own_quota.share, shared.share);
    return true;
}

static void add_device(const Devmux__Device *described)
{
    cl_device_id device = &devices[device_count];
    *device = (struct _cl_device_id){the_platform.dispatch, described};
    device->type = device_number(device, CL_DEVICE_TYPE) & ~(cl_device_type)CL_DEVICE_TYPE_DEFAULT;
    take_sizes(device, described);
    device_count++;
}

static bool explain_absence(const Devmux__DeviceList *list, const char *name, struct status *status)
{
    for (size_t i = 0; i < list->n_platforms; i++)
        if (strcmp(list->platforms[i]->name, "opencl") == 0 && !list->platforms[i]->available)
            return fail(status, CODE_NOT_FOUND, "the daemon has no OpenCL device: %s",
                        list->platforms[i]->reason);
    return fail(status, CODE_NOT_FOUND,
                "none of the daemon's OpenCL devices matches '%s'; see devctl list", name);
}

static bool list_devices(struct status *status)
{
    const char *name = environment("DEVMUX_DEVICE") ? environment("DEVMUX_DEVICE") : "";
    struct device_name pattern;
    const Devmux__DeviceList *list = NULL;
    if (!device_name_parse(name, &pattern, status) || !read_own_quota(status) ||
        !connect_anew(status) || !(list = internal_device_list(client, status)))
        return false;
    if (!(devices = calloc(list->n_devices + 1, sizeof *devices)))
        return out_of_memory(status);
    for (size_t i = 0; i < list->n_devices; i++)
        if (strcmp(list->devices[i]->platform, "opencl") == 0 &&
            device_name_matches(&pattern, list->devices[i]))
            add_device(list->devices[i]);
    return device_count || explain_absence(list, name, status);
}

static void list_devices_or_complain(void)
{
    struct status status;
    if (!list_devices(&status))
        complain(&status);
}

bool device_is_valid(cl_device_id device)
{
    for (size_t i = 0; i < device_count; i++)
        if (device == &devices[i])
            return true;
    return false;
}

bool platform_open(const cl_device_id *wanted, size_t count, devmux_device **opened,
                   struct status *status)
{
    const char *ids[MAX_EXECUTOR_DEVICES];
    for (size_t i = 0; i < count; i++)
        ids[i] = wanted[i]->described->id;
    if (api_succeeded(devmux_device_open_together(client, ids, count, NULL, opened), status))
        return true;
    if (status->code == CODE_DEADLINE_EXCEEDED)
        return false;
    /* The daemon may have been stopped and started, or this may be a forked child. */
    return (status->reason == REASON_NO_DAEMON || status->reason == REASON_DRAINING ||
            status->reason == REASON_FORKED) &&
           connect_anew(status) &&
           api_succeeded(devmux_device_open_together(client, ids, count, NULL, opened), status);
}

cl_int icd_GetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    if (platforms ? !room : !count)
        return CL_INVALID_VALUE;
    if (count)
        *count = !loader_is_daemons();
    if (loader_is_daemons())
        return CL_PLATFORM_NOT_FOUND_KHR;
    if (platforms)
        *platforms = &the_platform;
    return CL_SUCCESS;
}

cl_int icd_GetPlatformInfo(cl_platform_id platform, cl_platform_info what, size_t room, void *value,
                           size_t *size)
{
    struct query query = {room, value, size};
    if (platform && platform != &the_platform)
        return CL_INVALID_PLATFORM;
    switch (what) {
    case CL_PLATFORM_PROFILE:
        return give_text(query, "FULL_PROFILE");
    case CL_PLATFORM_VERSION:
        return give_text(query, "OpenCL 1.2 devmux " DEVMUX_RELEASE);
    case CL_PLATFORM_NAME:
    case CL_PLATFORM_VENDOR:
        return give_text(query, "devmux");
    case CL_PLATFORM_EXTENSIONS:
        return give_text(query, "cl_khr_icd");
    case CL_PLATFORM_ICD_SUFFIX_KHR:
        return give_text(query, "DEVMUX");
    default:
        return CL_INVALID_VALUE;
    }
}

/* The first GPU, or with none the first device. */
static cl_device_id default_device(void)
{
    for (size_t i = 0; i < device_count; i++)
        if (devices[i].type & CL_DEVICE_TYPE_GPU)
            return &devices[i];
    return devices;
}

cl_int icd_GetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room,
                        cl_device_id *found, cl_uint *count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (platform && platform != &the_platform)
        return CL_INVALID_PLATFORM;
    if (type != CL_DEVICE_TYPE_ALL && (!type || (type & ~(cl_device_type)KNOWN_TYPES)))
        return CL_INVALID_DEVICE_TYPE;
    if (found ? !room : !count)
        return CL_INVALID_VALUE;
    pthread_once(&once, list_devices_or_complain);

    cl_uint matches = 0;
    for (size_t i = 0; i < device_count; i++) {
        cl_device_id device = &devices[i];
        if (!(type & (device->type | (device == default_device() ? CL_DEVICE_TYPE_DEFAULT : 0))))
            continue;
        if (found && matches < room)
            found[matches] = device;
        matches++;
    }
    if (count)
        *count = matches;
    return matches ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int icd_UnloadCompiler(void)
{
    return CL_SUCCESS;
}

cl_int icd_UnloadPlatformCompiler(cl_platform_id platform)
{
    return platform == &the_platform ? CL_SUCCESS : CL_INVALID_PLATFORM;
}
