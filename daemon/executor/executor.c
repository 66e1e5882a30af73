/* An executor's start and end. A probe starts the same way, and only lists devices. */
#include "daemon/executor/executor.h"

#include <poll.h>

#include "backends/gpu/toolkit.h"
#include "backends/registry.h"
#include "backends/subprocess.h"
#include "backends/support.h"
#include "daemon/device_node.h"
#include "daemon/executor/base/recycler.h"
#include "daemon/executor/commands/peers.h"
#include "daemon/executor/connection.h"
#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/attachment.h"
#include "daemon/executor/core/trace_buffer.h"
#include "daemon/executor/handover.h"
#include "daemon/executor/loop.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/loaded_plugin.h"
#include "daemon/executor/objects/module_cache.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/objects/slab_map.h"
#include "daemon/executor/orders.h"
#include "daemon/executor/queue/watchdog.h"
#include "daemon/executor/resources.h"
#include "daemon/sandbox/sandbox.h"
#include "daemon/topology.h"
#include "proto/base/heap.h"

/* Before the loop runs. `*fd` gets the descriptor that the order carries, if it is not NULL. */
static const Devmux__Order *await_order(struct executor *executor, Devmux__Order__BodyCase body,
                                        int *fd)
{
    struct status status = {CODE_INTERNAL, REASON_NONE, "the supervisor's order did not come"};
    struct pollfd readable = {executor->uplink.channel.fd, POLLIN, 0};
    struct frame frame;
    const Devmux__Order *order = NULL;
    /* One without a body is of a kind that only a later release knows. */
    do {
        enum frame_state state = FRAME_NONE;
        while ((state = channel_receive(&executor->uplink.channel, &frame, &status)) == FRAME_NONE)
            poll(&readable, 1, -1);
        order = state == FRAME_READY
                    ? frame_decode(&frame, &devmux__order__descriptor, &executor->arena, &status)
                    : NULL;
        if (order && !order->body_case)
            frame_close_fds(&frame);
    } while (order && !order->body_case);
    if (!order || order->body_case != body || (fd && !frame.fd_count))
        executor_abort(executor, &status);
    if (fd)
        *fd = take_fd(&frame.fds[0]);
    return order;
}

static void inherit(struct executor *executor)
{
    Devmux__Report report = REPORT(CLAIM_ESTATE, claim_estate, &empty_message);
    uplink_report(&executor->uplink, &report);
    uplink_flush(&executor->uplink, UINT64_MAX);
    int fd = -1;
    struct status status;
    executor->succession.keeping = await_order(executor, DEVMUX__ORDER__BODY_INHERIT, &fd)->inherit;
    if (!handover_read(executor, fd, executor->succession.keeping, &status))
        executor_abort(executor, &status);
}

static void probe(struct executor *executor, const Devmux__Start *start)
{
    Devmux__DeviceList *list = NEW(Devmux__DeviceList);
    devmux__device_list__init(list);
    struct status status;
    if (!start->sandbox && !executor->backend->enumerate(&executor->config, list, &status))
        executor_abort(executor, &status);
    if (list->n_devices)
        support_survey(executor->backend, list);
    topology_describe(list);
    device_nodes_describe("", list);
    Devmux__Report report = REPORT(FOUND, found, list);
    uplink_report(&executor->uplink, &report);
    uplink_flush(&executor->uplink, UINT64_MAX);
    message_free(list);
}

static void open_device(struct executor *executor, uint32_t index, const Devmux__Start *start)
{
    const Devmux__Device *info = start->devices[index];
    struct device *device = &executor->devices[index];
    *device = (struct device){
        .executor = executor, .backend = executor->backend, .info = info, .index = index};
    struct status status;
    if (!device->backend->open(&executor->config, info, &device->vendor, &status))
        executor_abort(executor, &status);
    device->plugins = plugins_create(device->backend, device->vendor, info, start->plugins);
    device->memory = NEW(struct device_memory);
    device->module_cache = NEW(struct module_cache);
    device->resources = NEW(struct resource_table);
    device->slab_map = NEW(struct slab_map);
    device->watchdog = NEW(struct watchdog);
    allocator_init(&device->memory->allocator, info->alignment, info->memory_bytes);
}

static void close_device(struct device *device)
{
    plugins_destroy(device->plugins);
    device->backend->close(device->vendor);
    free(device->memory);
    stacks_clear(&device->module_cache->stacks);
    free(device->module_cache);
    free(device->resources);
    free(device->slab_map);
    free(device->watchdog);
}

/* Work in flight cannot be cancelled, except by leaving at once. */
static void close_devices(struct executor *executor)
{
    while (executor->attachments)
        connection_dismiss(executor->attachments);
    if (!loop_settle(executor))
        _exit(EXIT_SUCCESS);
    for (size_t i = 0; i < executor->device_count; i++) {
        resources_clear(&executor->devices[i]);
        regions_trim(&executor->devices[i]);
        module_cache_clear(&executor->devices[i]);
        stream_pool_clear(&executor->devices[i].pool);
    }
    if (!loop_settle(executor))
        _exit(EXIT_SUCCESS);

    standby_stop(&executor->standby);
    workers_stop(&executor->workers);
    trace_switch(executor, false, -1);
    uplink_flush(&executor->uplink, UINT64_MAX);
    /* A plugin may still have memory, threads and exit handlers that use the devices. */
    if (executor->has_plugin)
        _exit(EXIT_SUCCESS);
    peers_destroy_group(executor);
    for (size_t i = 0; i < executor->device_count; i++)
        close_device(&executor->devices[i]);
    repeats_clear(&executor->repeats);
    free(executor->peers);
    free(executor->devices);
}

static void serve(struct executor *executor, const Devmux__Start *start)
{
    topology_bind(start->devices, start->n_devices);
    workers_init(&executor->workers, executor->poller.wake_fd);
    executor->device_count = start->n_devices;
    executor->is_private = start->is_private;
    executor->paging.is_on = start->suspends;
    if (start->compile_timeout_ns)
        compile_timeout_ns = start->compile_timeout_ns;
    executor->peers = NEW(struct peers);
    executor->devices = NEW_ARRAY(struct device, start->n_devices);
    if (executor->backend->select)
        executor->backend->select(start->devices, start->n_devices);
    for (uint32_t i = 0; i < start->n_devices; i++)
        open_device(executor, i, start);
    executor->succession = (struct succession){.handover_fd = -1, .loss = start->loss};
    struct status status;
    if (!loop_start_standby(executor, &status))
        executor_abort(executor, &status);
    if (start->inherits)
        inherit(executor);

    Devmux__Hello hello = DEVMUX__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    Devmux__Report report = REPORT(READY, ready, &hello);
    uplink_report(&executor->uplink, &report);
    if (start->plugins && *start->plugins->loadable)
        loaded_plugin_start(executor, start->plugins->loadable);

    if (executor->backend->frees_on_own_threads &&
        executor->backend->frees_on_own_threads(executor->devices->vendor))
        recycler_start();
    loop_run(executor);
    close_devices(executor);
}

/* A kernel on a CPU device is native code, which must not find the GPUs' nodes open. */
static bool needs_device_nodes(const Devmux__Start *start)
{
    for (size_t i = 0; i < start->n_devices; i++)
        if (!start->devices[i]->is_cpu)
            return true;
    return false;
}

/* None unless each GPU's is known. */
static size_t list_gpu_nodes(const Devmux__Start *start, const char **paths)
{
    size_t count = 0;
    for (size_t i = 0; i < start->n_devices; i++) {
        if (start->devices[i]->node_number)
            paths[count++] = start->devices[i]->node_path;
        else if (!start->devices[i]->is_cpu)
            return 0;
    }
    return count;
}

/* A toolkit that has been removed since the daemon started must not stop the sandbox. */
static struct names paths_to_show(const Devmux__Sandbox *sandbox)
{
    struct names paths = {0};
    for (size_t i = 0; i < sandbox->n_readable; i++)
        names_add(&paths, "%s", sandbox->readable[i]);
    CLEANUP(names_clear) struct names toolkits = toolkit_all_folders();
    for (size_t i = 0; i < toolkits.count; i++)
        if (access(toolkits.items[i], F_OK) == 0)
            names_add(&paths, "%s", toolkits.items[i]);
    return paths;
}

/* Before anything of a driver's, and before any descriptor but the supervisor's. */
static void confine(struct executor *executor, const Devmux__Start *start)
{
    const Devmux__Sandbox *sandbox = start->sandbox;
    CLEANUP(names_clear) struct names readable = paths_to_show(sandbox);
    struct sandbox_settings settings = {.uid = sandbox->uid,
                                        .gid = sandbox->groups[0],
                                        .groups = sandbox->groups,
                                        .group_count = sandbox->n_groups,
                                        .cache = sandbox->cache,
                                        .cache_bytes = sandbox->cache_bytes,
                                        .memory_bytes = sandbox->memory_bytes,
                                        .processes = sandbox->processes,
                                        .readable = (const char *const *)readable.items,
                                        .readable_count = readable.count,
                                        .grant = sandbox->grant,
                                        .cgroup = *sandbox->cgroup ? sandbox->cgroup : NULL,
                                        .platform =
                                            needs_device_nodes(start) ? start->platform : NULL};
    const char *gpu_nodes[MAX_EXECUTOR_DEVICES];
    settings.gpu_nodes = gpu_nodes;
    settings.gpu_node_count = list_gpu_nodes(start, gpu_nodes);
    struct status status;
    if (!(sandbox->confines ? sandbox_enter : sandbox_drop_root)(&settings, &status))
        executor_abort(executor, &status);
}

int executor_main(int supervisor_fd)
{
    static struct executor executor;
    executor.uplink.poller = &executor.poller;
    /* Its backlog is bounded by what it holds; see uplink_ask. */
    channel_init(&executor.uplink.channel, supervisor_fd, MAX_FRAME, SIZE_MAX);
    Devmux__Start *start =
        must(message_clone(await_order(&executor, DEVMUX__ORDER__BODY_START, NULL)->start));
    if (start->sandbox)
        confine(&executor, start);
    executor.backend = backend_named(start->platform);
    executor.config = (struct backend_config){start->settings, start->n_settings,
                                              start->driver_flags, -1, "/proc/self/exe"};
    struct status status;
    if (!executor.backend) {
        (void)fail(&status, CODE_UNIMPLEMENTED, "this build has no platform '%s'", start->platform);
        executor_abort(&executor, &status);
    }
    if (!poller_open(&executor.poller, &status) ||
        !poller_add(&executor.poller, &executor.uplink.channel, &status))
        executor_abort(&executor, &status);
    executor.config.wake_fd = executor.poller.wake_fd;

    if (start->n_devices)
        serve(&executor, start);
    else
        probe(&executor, start);
    message_free(start);
    return EXIT_SUCCESS;
}
