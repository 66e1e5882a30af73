/* A device's modules, kept by the content of their source, and the kernels that jobs find in them.
 */
#pragma once

#include "daemon/executor/core/object.h"
#include "daemon/executor/core/reply.h"
#include "daemon/executor/objects/stacks.h"

struct module_cache {
    struct module *by_digest;
    struct module *builds; /* in order; the builder has the first */
    struct module *unused; /* least recently used first */
    size_t unused_count;
    struct kernel_search *searches; /* that need the driver, oldest first */
    struct stacks stacks;
};

struct kernel {
    struct object object;
    struct module *module;
    struct backend_kernel *vendor;
    const Devmux__Signature *signature;
    bool may_overlap; /* see struct backend_launch */
    struct cost cost;
    struct stacks *stacks;
    struct stack_claim stack;
    struct kernel_search *search; /* until it is published */
};

extern const struct object_type kernel_type;

bool module_compile(struct call call, const Devmux__Request *request, int fd,
                    struct status *status);
bool module_find_kernel(struct call call, const Devmux__Request *request, int fd,
                        struct status *status);
bool module_send_binary(struct call call, const Devmux__Request *request, int fd,
                        struct status *status);

/* The module behind a job's handle, which lasts until it is released; or NULL. */
struct module *module_hold(struct tenant *tenant, uint64_t handle, struct status *status);
void module_release(struct module *module);
struct backend_module *module_vendor(const struct module *module);
bool module_may_overlap(const struct module *module);

/* Finds the kernels that only the driver can find. */
void module_cache_serve(struct device *device);

/* Destroys the modules that nothing uses. */
void module_cache_clear(struct device *device);
