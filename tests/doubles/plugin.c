/* The tests' loadable plugin, for the host and for the drivers' doubles. A stream's thread. */
#include "tests/doubles/plugin.h"

#include <devmux.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "backends/plugins/devmux_plugin.h"

static const devmux_plugin_services *services;
static int (*queue_set)(void *address, uint32_t word, size_t count, void *stream);
static int (*leave_device)(int ordinal);
static devmux_plugin_block *blocks[16];
static size_t block_count;
static uint64_t calls;
static _Atomic uint64_t rests;

__attribute__((visibility("default"))) void GOMP_parallel(void (*work)(void *), void *context,
                                                          unsigned threads, unsigned flags);

void GOMP_parallel(void (*work)(void *), void *context, unsigned threads, unsigned flags)
{
    (void)flags;
    rests += threads == 0; /* its whole team */
    work(context);
}

static bool refuse(devmux_plugin_error *error, devmux_code code, const char *message)
{
    error->code = code;
    snprintf(error->message, sizeof error->message, "%s", message);
    return false;
}

static bool set(const devmux_plugin_call *call, devmux_plugin_use bytes, uint32_t word,
                devmux_plugin_error *error)
{
    if (call->stream && !bytes.is_on_host)
        return queue_set(bytes.address, word, bytes.size / sizeof word, call->stream) == 0 ||
               refuse(error, DEVMUX_INTERNAL, "the driver refuses");
    for (size_t i = 0; i < bytes.size / sizeof word; i++)
        ((uint32_t *)bytes.address)[i] = word;
    return true;
}

static bool set_uses(const devmux_plugin_call *call, uint32_t word, devmux_plugin_error *error)
{
    for (size_t i = 0; i < call->use_count; i++)
        if (call->uses[i].is_writable && !set(call, call->uses[i], word, error))
            return false;
    return true;
}

static bool spoil(const devmux_plugin_call *call, uint32_t word, devmux_plugin_error *error)
{
    const devmux_plugin_block *block = blocks[block_count - 1];
    return set(call, (devmux_plugin_use){block->address, block->size}, word, error);
}

static bool is_at_rest;

static bool take(const devmux_plugin_call *call, const struct plugin_order *order,
                 devmux_plugin_error *error)
{
    devmux_plugin_block *block =
        (is_at_rest ? services->acquire_at_rest : services->acquire)(call, order->size, error);
    is_at_rest = false;
    if (!block)
        return false;
    blocks[block_count++] = block;
    services->reply(call, &(uint64_t){block->is_dirty}, sizeof(uint64_t));
    return spoil(call, order->word, error);
}

static void await_gate(const char *gate)
{
    char reached[300];
    snprintf(reached, sizeof reached, "%s.reached", gate);
    close(creat(reached, 0600));
    while (access(gate, F_OK) != 0)
        usleep(1000);
}

static bool run_step(const char *step, const devmux_plugin_call *call, struct plugin_order *order,
                     devmux_plugin_error *error)
{
    if (strcmp(step, "set") == 0)
        return set_uses(call, order->word, error);
    if (strcmp(step, "rest") == 0)
        return is_at_rest = true;
    if (strcmp(step, "take") == 0)
        return take(call, order, error);
    if (strcmp(step, "spoil") == 0)
        return spoil(call, order->word, error);
    if (strcmp(step, "give") == 0)
        return services->hand_over(call, blocks[--block_count]) ||
               refuse(error, DEVMUX_OUT_OF_RANGE, "nobody takes the block");
    if (strcmp(step, "echo") == 0)
        return services->reply(call, call->data, call->data_size) ||
               refuse(error, DEVMUX_OUT_OF_RANGE, "nobody takes the reply");
    if (strcmp(step, "count") == 0)
        return services->reply(call, &(uint64_t){calls - 1}, sizeof(uint64_t));
    if (strcmp(step, "rests") == 0)
        return services->reply(call, &(uint64_t){rests}, sizeof(uint64_t));
    if (strcmp(step, "device") == 0)
        return (!leave_device || leave_device(!call->ordinal) == 0) &&
               services->reply(call, &(uint64_t){call->ordinal}, sizeof(uint64_t));
    if (strcmp(step, "add") == 0)
        order->word += *(const uint32_t *)call->uses[0].address;
    else if (strcmp(step, "gate") == 0)
        await_gate(order->gate);
    else if (strcmp(step, "nap") == 0)
        usleep(3000);
    else if (strcmp(step, "drop") == 0)
        services->release(blocks[--block_count]);
    else if (strcmp(step, "crash") == 0)
        raise(SIGKILL);
    else
        return refuse(error, DEVMUX_INVALID_ARGUMENT, "as it was told");
    return true;
}

static bool run(const devmux_plugin_call *call, devmux_plugin_error *error)
{
    struct plugin_order order = {0};
    char steps[256];
    memcpy(&order, call->data, MIN(call->data_size, sizeof order));
    snprintf(steps, sizeof steps, "%s", call->operation);
    calls++;
    for (char *rest = steps, *step = NULL; (step = strsep(&rest, " "));)
        if (!run_step(step, call, &order, error))
            return false;
    return true;
}

/* The executor has loaded it already. */
static void *driver_function(const char *library, const char *name)
{
    void *driver = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    return driver ? dlsym(driver, name) : NULL;
}

const devmux_plugin *devmux_plugin_open(const devmux_plugin_services *given,
                                        devmux_plugin_error *error)
{
    static devmux_plugin plugin = {DEVMUX_PLUGIN_ABI, "the tests' plugin", run};
    Dl_info self;
    dladdr(&plugin, &self);
    if (strstr(self.dli_fname, "/crashing/"))
        raise(SIGKILL);
    if (strstr(self.dli_fname, "/old/"))
        plugin.abi = 0;
    if (strstr(self.dli_fname, "/unwilling/")) {
        refuse(error, DEVMUX_UNIMPLEMENTED, "it would rather not");
        return NULL;
    }
    if (given->size < sizeof *given) {
        refuse(error, DEVMUX_FAILED_PRECONDITION, "the executor is older than the plugin");
        return NULL;
    }
    services = given;
    if (strstr(self.dli_fname, "/cuda.so"))
        queue_set = driver_function("libcuda.so.1", "cuMemsetD32Async");
    if (strstr(self.dli_fname, "/hip.so")) {
        queue_set = driver_function("libamdhip64.so.5", "hipMemsetD32Async");
        leave_device = driver_function("libamdhip64.so.5", "hipSetDevice");
    }
    return &plugin;
}
