/*
 * The baseline on CUDA and HIP; the main thread. It pays for nothing that it does not need: it
 * spins in its waits, as the drivers do by default, and has untimed events only where two streams
 * meet. Its kernels are compiled as the daemon's are, so both sides run the same code.
 */
#include "tests/bench/gpu_driver.h"

#include <string.h>
#include <sys/param.h>

#include "backends/gpu/portable.h"

/* The same in both APIs. */
enum {
    STREAM_NON_BLOCKING = 1,
    EVENT_DISABLE_TIMING = 2,
    EXTRA_BUFFER = 1,
    EXTRA_SIZE = 2,
};

struct session {
    const struct gpu_vendor *vendor;
    struct gpu_calls calls;
    struct gpu_facts facts;
    struct gpu_context context;
    struct gpu_program program;
    void *compute, *upload, *module;
    void *kernels[SESSION_KERNELS];
    void *tensors[SESSION_TENSORS];
    void *buffers[SESSION_SLOTS];
    int buffer_count;
    struct slot {
        void *uploaded, *consumed;
        bool used;
    } slots[SESSION_SLOTS];
};

#define CALL(name, ...) s->vendor->check(s->calls.name(__VA_ARGS__), #name, status)
#define IF_MADE(name, object) ((object) ? (void)s->calls.name(object) : (void)0)

static void close_session(struct session *s)
{
    IF_MADE(stream_sync, s->upload);
    IF_MADE(stream_sync, s->compute);
    for (int i = 0; i < SESSION_SLOTS; i++) {
        IF_MADE(host_release, s->buffers[i]);
        IF_MADE(event_destroy, s->slots[i].uploaded);
        IF_MADE(event_destroy, s->slots[i].consumed);
    }
    for (int i = 0; i < SESSION_TENSORS; i++)
        IF_MADE(release, s->tensors[i]);
    IF_MADE(module_unload, s->module);
    IF_MADE(stream_destroy, s->upload);
    IF_MADE(stream_destroy, s->compute);
    s->vendor->context_close(&s->context);
    gpu_program_clear(&s->program);
    free(s);
}

/* Ordinals differ if the daemon has other devices in view. */
static bool open_context(struct session *s, const devmux_device_info *info, struct status *status)
{
    int count = 0;
    s->context.ordinal = (int)info->ordinal;
    if (!s->vendor->start(&count, status) ||
        (s->context.ordinal < count && !s->vendor->describe(s->context.ordinal, &s->facts, status)))
        return false;
    if (s->context.ordinal >= count ||
        (info->pci_address && !strcasestr(s->facts.pci_address, info->pci_address)))
        return fail(status, CODE_FAILED_PRECONDITION,
                    "%s is not the daemon's device here; give both the same visible devices",
                    info->id);
    return s->vendor->load(&s->facts.target, &s->calls, status) &&
           s->vendor->context_open(&s->context, 0, status);
}

static bool create_streams(struct session *s, struct status *status)
{
    for (struct slot *slot = s->slots; slot < s->slots + SESSION_SLOTS; slot++)
        if (!CALL(event_create, &slot->uploaded, EVENT_DISABLE_TIMING) ||
            !CALL(event_create, &slot->consumed, EVENT_DISABLE_TIMING))
            return false;
    return CALL(stream_create, &s->compute, STREAM_NON_BLOCKING, 0) &&
           CALL(stream_create, &s->upload, STREAM_NON_BLOCKING, 0);
}

static bool open_session(const devmux_device_info *info, struct session **out,
                         struct status *status)
{
    const struct gpu_vendor *vendor =
        strcmp(info->platform, "cuda") == 0 ? &cuda_vendor : &hip_vendor;
    if (!vendor)
        return fail(status, CODE_UNIMPLEMENTED, "this build has no %s", info->platform);
    struct session *s = calloc(1, sizeof *s);
    if (!s)
        return out_of_memory(status);
    s->vendor = vendor;
    if (!open_context(s, info, status)) {
        free(s);
        return false;
    }
    if (!create_streams(s, status)) {
        close_session(s);
        return false;
    }
    *out = s;
    return true;
}

static bool compile(struct session *s, const char *text, const char *const *names, int count,
                    struct status *status)
{
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.language = DEVMUX__LANGUAGE__LANGUAGE_PORTABLE;
    source.code = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    AUTO_FREE char *log = NULL;
    if (!gpu_compile_here(s->vendor->open_compiler, &s->facts.target, &source, &s->program, &log,
                          status) ||
        !CALL(module_load, &s->module, s->program.image.data))
        return false;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *symbol = portable_symbol(names[i]);
        if (!CALL(function_find, &s->kernels[i], s->module, symbol))
            return false;
    }
    return true;
}

static bool create_tensor(struct session *s, int tensor, struct layout layout,
                          struct status *status)
{
    return CALL(allocate, &s->tensors[tensor], layout_bytes(layout));
}

static void destroy_tensor(struct session *s, int tensor)
{
    IF_MADE(release, s->tensors[tensor]);
    s->tensors[tensor] = NULL;
}

static bool create_buffer(struct session *s, size_t size, void **data, struct status *status)
{
    if (s->buffer_count == SESSION_SLOTS)
        return over_limit(status, "a session has at most %d host buffers", SESSION_SLOTS);
    if (!CALL(host_allocate, &s->buffers[s->buffer_count], size, 0))
        return false;
    *data = s->buffers[s->buffer_count++];
    return true;
}

static bool sync_compute(struct session *s, struct status *status)
{
    return CALL(stream_sync, s->compute);
}

static bool write_tensor(struct session *s, int tensor, const void *data, size_t size,
                         struct status *status)
{
    return CALL(upload, s->tensors[tensor], data, size, s->compute) && sync_compute(s, status);
}

static bool read_tensor(struct session *s, int tensor, void *data, size_t size,
                        struct status *status)
{
    return CALL(download, data, s->tensors[tensor], size, s->compute) && sync_compute(s, status);
}

static size_t pack(char *arguments, size_t size, const void *value, size_t bytes, size_t alignment)
{
    size = roundup(size, alignment);
    memcpy(arguments + size, value, bytes);
    return size + bytes;
}

static bool queue_launch(struct session *s, const struct launch *launch, struct status *status)
{
    const uint64_t *range = launch->grid.range, *group = launch->grid.group;
    const struct portable_range last = {.size = {range[0], range[1], 1}, .rank = 2};
    _Alignas(uint64_t) char arguments[MAX_OPERANDS * sizeof(void *) + sizeof last];
    size_t size = 0;
    for (int i = 0; i < MAX_OPERANDS && launch->operands[i].kind != OPERAND_NONE; i++) {
        const struct operand *operand = &launch->operands[i];
        if (operand->kind == OPERAND_TENSOR)
            size = pack(arguments, size, &s->tensors[operand->tensor], sizeof(void *), 8);
        else
            size = pack(arguments, size, &operand->i32, sizeof operand->i32, 4);
    }
    size = pack(arguments, size, &last, sizeof last, 8);
    const uintptr_t extra[] = {EXTRA_BUFFER, (uintptr_t)arguments, EXTRA_SIZE, (uintptr_t)&size,
                               s->vendor->end_of_extra};
    return CALL(launch, s->kernels[launch->kernel], range[0] / group[0], range[1] / group[1], 1,
                group[0], group[1], 1, 0, s->compute, NULL, extra);
}

static bool queue_step(struct session *s, const struct upload *upload, const struct step *step,
                       struct status *status)
{
    struct slot *slot = &s->slots[upload->slot];
    if ((slot->used && !CALL(stream_wait, s->upload, slot->consumed, 0)) ||
        !CALL(upload, s->tensors[upload->tensor], upload->data, upload->size, s->upload) ||
        !CALL(event_record, slot->uploaded, s->upload) ||
        !CALL(stream_wait, s->compute, slot->uploaded, 0))
        return false;
    for (int i = 0; i < step->count; i++)
        if (!queue_launch(s, &step->launches[i], status))
            return false;
    slot->used = true;
    return CALL(event_record, slot->consumed, s->compute);
}

static bool wait_for_slot(struct session *s, int slot, struct status *status)
{
    return !s->slots[slot].used || CALL(event_sync, s->slots[slot].uploaded);
}

const struct driver gpu_driver = {
    .open = open_session,
    .close = close_session,
    .compile = compile,
    .tensor_create = create_tensor,
    .tensor_destroy = destroy_tensor,
    .buffer_create = create_buffer,
    .write = write_tensor,
    .read = read_tensor,
    .launch = queue_launch,
    .sync = sync_compute,
    .step = queue_step,
    .slot_wait = wait_for_slot,
};
