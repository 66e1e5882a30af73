/* Finding a job's kernels in its modules. The executor's loop. */
#include <utlist.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/driver_call.h"
#include "daemon/executor/objects/module_cache.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

static void destroy_kernel(struct object *object)
{
    struct kernel *kernel = (struct kernel *)object;
    stacks_release(kernel->stacks, &kernel->stack);
    module_release(kernel->module);
    free(kernel);
}

const struct object_type kernel_type = {.name = "kernel", .destroy = destroy_kernel};

/* A FindKernel request, until it is answered. */
struct kernel_search {
    struct kernel_search *prev, *next;
    struct call call;
    struct kernel *kernel;
    uint64_t handle;
    char name[];
};

static bool search_module(const struct kernel_search *search, struct status *status)
{
    struct kernel *kernel = search->kernel;
    return search->call.tenant->device->backend->kernel_find(
        module_vendor(kernel->module), search->name, &kernel->vendor, &kernel->signature, status);
}

static void refuse_search(struct kernel_search *search, const struct status *status)
{
    call_answer(search->call, NULL, status);
    module_release(search->kernel->module);
    free(search->kernel);
    free(search);
}

static void stack_answered(struct stack_claim *claim, const struct status *refusal)
{
    struct kernel *kernel = CONTAINER_OF(claim, struct kernel, stack);
    struct kernel_search *search = kernel->search;
    struct status status;
    if (refusal) {
        status = *refusal;
        status_prefix(&status, "the stacks of kernel '%.200s' take %s for all the device's threads",
                      search->name, format_size(claim->bytes).text);
        refuse_search(search, &status);
        return;
    }
    kernel->search = NULL;
    object_init(&kernel->object, &kernel_type, search->call.tenant);
    if (object_publish(&kernel->object, search->handle, &status))
        call_answer(search->call,
                    &REPLY(SIGNATURE, signature, (Devmux__Signature *)kernel->signature), NULL);
    else
        call_answer(search->call, NULL, &status);
    free(search);
}

static void finish_search(struct kernel_search *search, bool is_found, const struct status *status)
{
    const struct device *device = search->call.tenant->device;
    struct kernel *kernel = search->kernel;
    if (!is_found) {
        executor_check_context(device->executor, status);
        refuse_search(search, status);
        return;
    }
    if (device->backend->kernel_stack_bytes)
        kernel->stack.bytes = device->backend->kernel_stack_bytes(kernel->vendor);
    stacks_claim(kernel->stacks, search->call.tenant, &kernel->stack, stack_answered);
}

bool module_find_kernel(struct call call, const Devmux__Request *request, int fd,
                        struct status *status)
{
    (void)fd;
    const Devmux__FindKernel *wanted = request->find_kernel;
    struct device *device = call.tenant->device;
    size_t length = strlen(wanted->name);
    if (length > MAX_KERNEL_NAME)
        return invalid(status, "a kernel's name has at most %d bytes", MAX_KERNEL_NAME);
    struct module *module = module_hold(call.tenant, wanted->module, status);
    if (!module)
        return false;

    struct kernel_search *search = must(malloc(sizeof *search + length + 1));
    *search = (struct kernel_search){.call = call, NEW(struct kernel), wanted->handle};
    memcpy(search->name, wanted->name, length + 1);
    *search->kernel = (struct kernel){.module = module,
                                      .may_overlap = module_may_overlap(module),
                                      .stacks = &device->module_cache->stacks,
                                      .search = search};
    /* A request's handler may be running on the standby, and so cannot call the driver. */
    if (device->backend->kernel_find_asks_driver)
        DL_APPEND(device->module_cache->searches, search);
    else
        finish_search(search, search_module(search, status), status);
    return true;
}

void module_cache_serve(struct device *device)
{
    while (device->module_cache->searches) {
        struct kernel_search *search = device->module_cache->searches;
        struct status status;
        DL_DELETE(device->module_cache->searches, search);
        driver_call_begin(device->executor, NULL);
        bool is_found = search_module(search, &status);
        driver_call_end(device->executor);
        finish_search(search, is_found, &status);
    }
}
