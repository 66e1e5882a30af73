/* The plugins' kernels as modules and launches. A worker builds, and the loop launches. */
#include "backends/plugins/portable_kernel.h"

#include <string.h>
#include <sys/param.h>

#include "proto/model/dtype.h"

enum {
    /* HIP takes under 2^32 work-items on an axis, and no group here has more than 256. */
    MAX_GROUPS_ACROSS = 1 << 23
};

bool portable_build(const struct plugin_device *on, const char *name, const char *code,
                    char **defines, size_t define_count, struct backend_module **module,
                    struct status *status)
{
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.language = DEVMUX__LANGUAGE__LANGUAGE_PORTABLE;
    source.name = (char *)name;
    source.code = (ProtobufCBinaryData){strlen(code), (uint8_t *)code};
    source.defines = defines;
    source.n_defines = define_count;
    AUTO_FREE char *log = NULL;
    if (on->backend->module_build(on->device, &source, module, &log, status))
        return true;
    if (status->code == CODE_INVALID_ARGUMENT)
        return fail(status, CODE_UNIMPLEMENTED, "the device cannot compile %s: %s", name,
                    log ? log : status->message);
    return fail_within(status, "compiling %s", name);
}

/* Rounds an offset down to what a kernel or a sub-buffer may start at. */
static uint64_t plugin_aligned(const struct plugin_device *on, uint64_t offset)
{
    return offset - offset % MAX(on->info->alignment, sizeof(double));
}

static void add_value(struct portable_call *call, const void *value, size_t size)
{
    void *kept = memcpy(&call->values[call->count], value, size);
    call->arguments[call->count++] =
        (struct backend_argument){.kind = ARGUMENT_VALUE, .size = size, .value = kept};
}

void portable_add_uint(struct portable_call *call, uint32_t value)
{
    add_value(call, &value, sizeof value);
}

void portable_add_ulong(struct portable_call *call, uint64_t value)
{
    add_value(call, &value, sizeof value);
}

void portable_add_real(struct portable_call *call, double value, uint32_t dtype)
{
    if (dtype == DTYPE_F64)
        add_value(call, &value, sizeof(double));
    else
        add_value(call, &(float){(float)value}, sizeof(float));
}

struct backend_argument *portable_add_memory(struct portable_call *call,
                                             const struct plugin_device *on,
                                             struct backend_region *region, uint64_t offset,
                                             uint64_t elements, uint32_t dtype)
{
    uint64_t base = plugin_aligned(on, offset);
    uint64_t size = offset - base + elements * dtype_size(dtype);
    struct backend_argument *memory = &call->arguments[call->count++];
    *memory = region ? (struct backend_argument){ARGUMENT_TENSOR, size, region, base,
                                                 .has_gaps = base != offset}
                     : (struct backend_argument){ARGUMENT_NULL};
    portable_add_ulong(call, (offset - base) / dtype_size(dtype));
    return memory;
}

bool portable_launch(const struct plugin_device *on, struct backend_stream *stream,
                     struct backend_kernel *kernel, uint64_t groups, uint64_t group_size,
                     const struct portable_call *call, struct status *status)
{
    uint64_t down = howmany(groups, MAX_GROUPS_ACROSS);
    struct backend_launch launch = {
        .kernel = kernel,
        .rank = 2,
        .range = {howmany(groups, down) * group_size, down, 1},
        .group = {group_size, 1, 1},
        .arguments = call->arguments,
        .argument_count = call->count,
    };
    return on->backend->launch(stream, &launch, status);
}
