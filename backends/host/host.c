/*
 * The host platform: this process's memory and threads as a device. Its settings, devices and
 * regions are here, on the threads that backend.h gives.
 */
#include "backends/host/device.h"
#include "backends/host/launch.h"
#include "backends/host/module.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <uv.h>

#include "backends/host/compiler.h"
#include "backends/own_pages.h"
#include "backends/slabs.h"
#include "backends/thread_stream.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

enum {
    MAX_DEVICES = 64,
    MAX_THREADS = 1024,
    MOVED_PIECE = 16 << 20,
};

struct settings {
    uint64_t devices;
    uint64_t threads;
    const char *compiler;
    uint64_t memory;
};

/* A region is its first byte's address, and this is kept just before that. */
struct mapping {
    void *start;
    size_t size;
};

/* An executor's host devices all use the same CPUs, so they share one pool of threads. */
static struct host_device shared_device;
static size_t shared_device_users;

static bool parse_positive(const char *text, uint64_t most, uint64_t *count, struct status *status)
{
    return parse_count(text, most, count, status) &&
           (*count || invalid(status, "it must be at least 1"));
}

/* The node's memory, or the limit of this process's control group if that is less. */
static uint64_t memory_size(void)
{
    uint64_t total = uv_get_total_memory(), limit = uv_get_constrained_memory();
    return (limit ? MIN(limit, total) : total) / HUGE_PAGE * HUGE_PAGE;
}

static bool parse_memory(const char *text, uint64_t *bytes, struct status *status)
{
    return parse_size(text, bytes, status) &&
           (*bytes >= HUGE_PAGE || invalid(status, "a device has %s at least, not %s",
                                           format_size(HUGE_PAGE).text, format_size(*bytes).text));
}

static bool apply(const Devmux__Setting *setting, struct settings *settings, struct status *status)
{
    const char *key = setting->ordinal < 0 ? setting->key : "";
    if (strcmp(key, "devices") == 0)
        return parse_positive(setting->value, MAX_DEVICES, &settings->devices, status);
    if (strcmp(key, "threads") == 0)
        return parse_positive(setting->value, MAX_THREADS, &settings->threads, status);
    if (strcmp(key, "memory") == 0)
        return parse_memory(setting->value, &settings->memory, status);
    if (strcmp(key, "compiler") != 0)
        return invalid(status, "no such key in this section");
    /* The compiler runs in another folder, where a relative path would mean something else. */
    const char *name = settings->compiler = setting->value;
    return *name == '/' || (*name && !strchr(name, '/')) ||
           invalid(status, "'%s' is neither a program's name nor an absolute path", name);
}

static bool host_check_setting(const Devmux__Setting *setting, struct status *status)
{
    return apply(setting, &(struct settings){0}, status);
}

static struct settings settings_of(const struct backend_config *config)
{
    struct settings settings = {1, MIN(uv_available_parallelism(), MAX_THREADS), "cc", UINT64_MAX};
    struct status checked_already;
    for (size_t i = 0; i < config->setting_count; i++)
        apply(config->settings[i], &settings, &checked_already);
    return settings;
}

static char *cpu_model(void)
{
    uv_cpu_info_t *cpus = NULL;
    int count = 0;
    bool known = uv_cpu_info(&cpus, &count) == 0 && count && strcmp(cpus->model, "unknown") != 0;
    char *model = copy_text(known ? cpus->model : "CPU");
    uv_free_cpu_info(cpus, count);
    return model;
}

static bool host_enumerate(const struct backend_config *config, Devmux__DeviceList *list,
                           struct status *status)
{
    struct settings settings = settings_of(config);
    AUTO_FREE char *version = NULL;
    if (!compiler_identify(settings.compiler, &version, status))
        return fail(status, CODE_UNAVAILABLE,
                    "it has no C compiler (%s); install gcc or clang, or set [host] compiler",
                    status->message);

    AUTO_FREE char *model = cpu_model();
    for (uint32_t ordinal = 0; ordinal < settings.devices; ordinal++) {
        Devmux__Device *device = device_list_add(list);
        device->name = copy_text(model);
        device->driver = copy_text(version);
        device->is_cpu = true;
        device->compute_units = (uint32_t)settings.threads;
        device->memory_bytes = device->max_tensor_bytes = MIN(settings.memory, memory_size());
        device->local_memory_bytes = HOST_LOCAL_BYTES;
        device->alignment = HOST_ALIGNMENT;
        device->max_group_size = HOST_MAX_GROUP;
        for (size_t axis = 0; axis < 3; axis++)
            device->max_group_extent[axis] = HOST_MAX_GROUP;
        for (uint32_t peer = 0; peer < settings.devices; peer++)
            if (peer != ordinal)
                APPEND(device->peers, device->n_peers) = peer;
    }
    return true;
}

static bool host_open(const struct backend_config *config, const Devmux__Device *info,
                      struct backend_device **device, struct status *status)
{
    if (!shared_device_users) {
        shared_device = (struct host_device){.compiler = settings_of(config).compiler,
                                             .threads = info->compute_units,
                                             .wake_fd = config->wake_fd};
        if (!thread_pool_create(info->compute_units - 1, &shared_device.pool, status))
            return false;
    }
    shared_device_users++;
    *device = (struct backend_device *)&shared_device;
    return true;
}

static void host_close(struct backend_device *device)
{
    if (!--shared_device_users)
        thread_pool_destroy(((struct host_device *)device)->pool);
}

static bool host_region_create(struct backend_device *device, uint64_t size,
                               struct backend_region **region, struct status *status)
{
    (void)device;
    /* The extra is room to start at a huge page. All but one page of it is never touched. */
    struct mapping mapping = {.size = size + HUGE_PAGE};
    mapping.start =
        mmap(NULL, mapping.size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping.start == MAP_FAILED)
        return fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL, "cannot map %s: %m",
                       format_size(size).text);
    char *start = (char *)mapping.start + HUGE_PAGE - (uintptr_t)mapping.start % HUGE_PAGE;
    madvise(start, size, MADV_HUGEPAGE);
    ((struct mapping *)start)[-1] = mapping;
    *region = (struct backend_region *)start;
    return true;
}

static void host_region_destroy(struct backend_region *region)
{
    struct mapping mapping = ((struct mapping *)region)[-1];
    munmap(mapping.start, mapping.size);
}

struct shared_copy {
    char *to;
    const char *from;
    uint64_t size;
    _Atomic uint64_t next;
};

static void copy_pieces(void *context)
{
    struct shared_copy *copy = context;
    for (uint64_t at = 0; (at = atomic_fetch_add(&copy->next, MOVED_PIECE)) < copy->size;)
        memcpy(copy->to + at, copy->from + at, MIN(copy->size - at, MOVED_PIECE));
}

/* The kernel clears each new page on the thread that first writes it, which takes as long again. */
static bool copy_on_all_threads(struct shared_copy copy)
{
    thread_pool_share(shared_device.pool,
                      (uint32_t)MIN(shared_device.threads - 1, copy.size / MOVED_PIECE),
                      copy_pieces, &copy);
    return true;
}

static bool host_save(struct backend_region *region, uint64_t offset, uint64_t size, char *host,
                      struct status *status)
{
    (void)status;
    return copy_on_all_threads((struct shared_copy){host, (char *)region + offset, size});
}

static bool host_restore(struct backend_region *region, uint64_t offset, uint64_t size,
                         const char *host, struct status *status)
{
    (void)status;
    return copy_on_all_threads((struct shared_copy){(char *)region + offset, host, size});
}

static size_t size_of(struct backend_region *region)
{
    return ((struct mapping *)region)[-1].size - HUGE_PAGE;
}

static bool host_vacate(struct backend_region *region, struct status *status)
{
    return own_pages_vacate(region, size_of(region), status);
}

static bool host_occupy(struct backend_region *region, struct status *status)
{
    return own_pages_occupy(region, size_of(region), status);
}

static const struct backend_paging host_paging = {
    .save = host_save, .restore = host_restore, .vacate = host_vacate, .occupy = host_occupy};

static bool host_stream_create(struct backend_device *device, int priority,
                               struct backend_stream **stream, struct status *status)
{
    (void)priority;
    return thread_stream_create(((struct host_device *)device)->wake_fd, device, stream, status);
}

const struct backend host_backend = {
    .name = "host",
    .type = "CPU",
    .check_setting = host_check_setting,
    .enumerate = host_enumerate,
    .open = host_open,
    .close = host_close,
    .region_create = host_region_create,
    .region_destroy = host_region_destroy,
    .slabs = &memfd_slabs,
    .paging = &host_paging,
    .module_build = host_module_build,
    .module_destroy = host_module_destroy,
    .kernel_find = host_kernel_find,
    .stream_create = host_stream_create,
    .stream_destroy = thread_stream_destroy,
    .copy = thread_stream_copy,
    .fill = thread_stream_fill,
    .launch = host_launch,
    .wait = thread_stream_wait,
    .call = thread_stream_call,
    .rest = thread_stream_rest,
    .region_bytes = thread_region_address,
    .region_address = thread_region_address,
    .mark = thread_stream_mark,
    .poll = thread_marker_poll,
    .notify = thread_marker_notify,
    .marker_release = thread_marker_release,
};
