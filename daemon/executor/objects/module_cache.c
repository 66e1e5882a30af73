/* Building and caching modules. The executor's loop, except the tasks' `run`: a worker's. */
#include "daemon/executor/objects/module_cache.h"

#include <assert.h>
#include <sodium.h>
#include <sys/param.h>
#include <utlist.h>

#include "backends/source_text.h"
#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/kept_request.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/module_build.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/check/source_check.h"

enum {
    MAX_UNUSED_MODULES = 256,
    BINARY_PIECE = 1 << 20,
};

struct waiter {
    struct waiter *next;
    struct call call;
    uint64_t handle;
    bool is_late; /* it came after the compiler may have read its files */
};

struct module {
    struct task task;
    struct module *prev, *next; /* while unused */
    UT_hash_handle hh;
    uint8_t digest[crypto_generichash_BYTES];
    struct device *device;
    uint64_t users;
    struct build_result built;  /* if that fails or reads files, no later request finds it */
    ProtobufCBinaryData binary; /* once a job has asked; the builder's until that is answered */
    uint64_t device_bytes;
    bool may_overlap;
    struct charge charge; /* of those, to the payer */

    /* While it is being built. */
    struct module *prev_build, *next_build;
    struct kept_request *kept; /* with the source */
    size_t source_bytes;
    struct attachment *payer; /* the first to ask; its call keeps it alive */
    struct waiter *waiters;
    bool is_over_quota; /* the payer's */
};

/* A job's handle to a module. */
struct module_object {
    struct object object;
    struct module *module;
};

static void destroy_vendor(struct task *task)
{
    const struct module *module = (struct module *)task;
    if (module->built.vendor)
        module->device->backend->module_destroy(module->built.vendor);
}

static void free_module(struct task *task)
{
    struct module *module = (struct module *)task;
    free(module->built.failure);
    free(module->built.log);
    free(module->binary.data);
    free(module);
}

static void discard(struct module *module)
{
    meter_refund(&module->charge);
    module->task = (struct task){.run = destroy_vendor, .done = free_module};
    worker_push(&module->device->executor->workers.releaser, &module->task);
}

static void evict_oldest(struct device *device)
{
    struct module *oldest = device->module_cache->unused;
    DL_DELETE(device->module_cache->unused, oldest);
    device->module_cache->unused_count--;
    assert(device->module_cache->by_digest);
    HASH_DELETE(hh, device->module_cache->by_digest, oldest);
    discard(oldest);
}

static struct module *hold(struct module *module)
{
    if (!module->users++) {
        DL_DELETE(module->device->module_cache->unused, module);
        module->device->module_cache->unused_count--;
    }
    return module;
}

/* A failure is not kept either: its cause may be a full disk. */
static bool is_reusable(const struct module *module)
{
    return !module->built.failure && !module->built.reads_files;
}

void module_release(struct module *module)
{
    struct device *device = module->device;
    if (--module->users)
        return;
    if (!is_reusable(module)) {
        discard(module);
        return;
    }
    DL_APPEND(device->module_cache->unused, module);
    if (++device->module_cache->unused_count > MAX_UNUSED_MODULES)
        evict_oldest(device);
}

void module_cache_clear(struct device *device)
{
    while (device->module_cache->unused)
        evict_oldest(device);
}

static void destroy_module_object(struct object *object)
{
    module_release(((struct module_object *)object)->module);
    free(object);
}

static const struct object_type module_type = {.name = "module", .destroy = destroy_module_object};

struct module *module_hold(struct tenant *tenant, uint64_t handle, struct status *status)
{
    const struct module_object *object =
        (struct module_object *)object_find_on(tenant, handle, &module_type, status);
    return object ? hold(object->module) : NULL;
}

struct backend_module *module_vendor(const struct module *module)
{
    return module->built.vendor;
}

bool module_may_overlap(const struct module *module)
{
    return module->may_overlap;
}

static void answer(struct module *module, struct call call, uint64_t handle, bool cached)
{
    Devmux__Compiled compiled = DEVMUX__COMPILED__INIT;
    compiled.log = module->built.log ? module->built.log : compiled.log;
    compiled.cached = cached;
    Devmux__Reply reply = REPLY(COMPILED, compiled, &compiled);
    if (module->built.failure) {
        call_answer(call, &reply, module->built.failure);
        return;
    }
    const struct backend_linker *linker = module->device->backend->linker;
    if (linker)
        compiled.kernels = linker->kernel_names(module->built.vendor, &compiled.n_kernels);
    struct module_object *object = NEW(struct module_object);
    object_init(&object->object, &module_type, call.tenant);
    object->module = hold(module);
    struct status status;
    call_answer(call, &reply, object_publish(&object->object, handle, &status) ? NULL : &status);
}

static void build(struct task *task)
{
    struct module *module = (struct module *)task;
    module->built = module_build_source(module->device, module->kept->request->compile->source);
    module->may_overlap = !module->built.reads_files &&
                          source_has_declared_effects(module->kept->request->compile->source);
    /* On a CPU device a module is host memory, like the rest of the executor. */
    const struct backend *backend = module->device->backend;
    if (!module->built.failure && backend->module_bytes && !module->device->info->is_cpu)
        module->device_bytes = backend->module_bytes(module->built.vendor);
}

static void built(struct task *task);

/* Takes the kept request. */
static struct module *queue_build(struct tenant *tenant, const uint8_t *digest,
                                  struct kept_request *kept, size_t source_bytes)
{
    struct device *device = tenant->device;
    struct module *module = NEW(struct module);
    *module = (struct module){{.run = build, .done = built},
                              .device = device,
                              .users = 1, /* the build */
                              .kept = kept,
                              .source_bytes = source_bytes,
                              .payer = tenant->attachment};
    memcpy(module->digest, digest, sizeof module->digest);
    HASH_ADD(hh, device->module_cache->by_digest, digest, sizeof module->digest, module);
    DL_APPEND2(device->module_cache->builds, module, prev_build, next_build);
    return module;
}

/* The payer's quota is no reason to refuse another job, which gets a build of its own. */
static bool needs_new_build(const struct module *module, const struct waiter *waiter)
{
    return module->is_over_quota ? waiter->call.attachment != module->payer
                                 : waiter->is_late && module->built.reads_files;
}

static void conclude(struct module *module)
{
    struct module *again = NULL;
    DL_DELETE2(module->device->module_cache->builds, module, prev_build, next_build);
    if (!is_reusable(module))
        HASH_DELETE(hh, module->device->module_cache->by_digest, module);
    while (module->waiters) {
        struct waiter *waiter = module->waiters;
        module->waiters = waiter->next;
        if (needs_new_build(module, waiter)) {
            if (!again)
                again = queue_build(waiter->call.tenant, module->digest, module->kept,
                                    module->source_bytes);
            waiter->is_late = false;
            LL_PREPEND(again->waiters, waiter);
        } else {
            answer(module, waiter->call, waiter->handle, false);
            free(waiter);
        }
    }
    if (!again)
        kept_request_release(module->kept);
    module->kept = NULL;
    module_release(module);
}

static bool is_awaited(const struct module *module)
{
    const struct waiter *waiter = module->waiters;
    while (waiter && waiter->call.attachment->detached)
        waiter = waiter->next;
    return waiter;
}

/* The builder gets one module at a time, so that those whose jobs have left can be skipped. */
static void charged(struct charge *charge, const struct status *refusal)
{
    struct module *module = CONTAINER_OF(charge, struct module, charge);
    struct device *device = module->device;
    module->is_over_quota = refusal && refusal->reason == REASON_QUOTA;
    if (refusal)
        *(module->built.failure = NEW(struct status)) = *refusal;
    conclude(module);
    while (device->module_cache->builds && !is_awaited(device->module_cache->builds)) {
        (void)fail(device->module_cache->builds->built.failure = NEW(struct status), CODE_CANCELLED,
                   "the job has detached");
        conclude(device->module_cache->builds);
    }
    if (device->module_cache->builds)
        worker_push(&device->executor->workers.builder, &device->module_cache->builds->task);
}

static void built(struct task *task)
{
    struct module *module = (struct module *)task;
    struct device *device = module->device;
    if (module->built.failure)
        executor_check_context(device->executor, module->built.failure);
    meter_charge_overhead(&module->payer->tenants[device->index], &module->charge,
                          module->device_bytes, charged);
}

static bool check_room(const struct tenant *tenant, size_t bytes, struct status *status)
{
    for (const struct module *module = tenant->device->module_cache->builds; module;
         module = module->next_build)
        bytes += module->payer == tenant->attachment ? module->source_bytes : 0;
    return bytes <= MAX_WAITING_SOURCE_BYTES ||
           over_limit(status, "%s of the job's source would wait to compile, and the limit is %s",
                      format_size(bytes).text, format_size(MAX_WAITING_SOURCE_BYTES).text);
}

/* A request whose source has yet to be checked and hashed, both of which read all of it. */
struct lookup {
    struct task task;
    struct call call;
    struct kept_request *kept;
    bool ok;
    struct status status;
    uint8_t digest[crypto_generichash_BYTES];
    size_t source_bytes;
};

struct hasher {
    ProtobufCBuffer buffer;
    crypto_generichash_state *state;
};

static void hash_piece(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    crypto_generichash_update(((struct hasher *)buffer)->state, bytes, size);
}

static void examine(struct task *task)
{
    struct lookup *lookup = (struct lookup *)task;
    const Devmux__Source *source = lookup->kept->request->compile->source;
    if (!(lookup->ok = source_check(source, &lookup->status)))
        return;
    crypto_generichash_state state;
    struct hasher hasher = {{hash_piece}, &state};
    crypto_generichash_init(&state, NULL, 0, sizeof lookup->digest);
    lookup->source_bytes = devmux__source__pack_to_buffer(source, &hasher.buffer);
    crypto_generichash_final(&state, lookup->digest, sizeof lookup->digest);
}

/* A new build takes the lookup's kept request. */
static struct module *find_or_queue(struct lookup *lookup)
{
    struct tenant *tenant = lookup->call.tenant;
    const Devmux__Source *source = lookup->kept->request->compile->source;
    if ((source->product || source->n_units) && !tenant->device->backend->linker) {
        (void)fail(&lookup->status, CODE_UNIMPLEMENTED, "this platform does not link separately");
        return NULL;
    }
    struct module *module = NULL;
    HASH_FIND(hh, tenant->device->module_cache->by_digest, lookup->digest, sizeof lookup->digest,
              module);
    if (module || !check_room(tenant, lookup->source_bytes, &lookup->status))
        return module;
    module = queue_build(tenant, lookup->digest, lookup->kept, lookup->source_bytes);
    lookup->kept = NULL;
    return module;
}

static void await_build(struct module *module, struct call call, uint64_t handle)
{
    struct waiter *waiter = NEW(struct waiter);
    bool is_first = module == module->device->module_cache->builds;
    *waiter = (struct waiter){.call = call, handle, is_first && module->waiters};
    if (is_first && !module->waiters)
        worker_push(&module->device->executor->workers.builder, &module->task);
    LL_PREPEND(module->waiters, waiter);
}

static void look_up(struct task *task)
{
    AUTO_FREE struct lookup *lookup = (struct lookup *)task;
    uint64_t handle = lookup->kept->request->compile->handle;
    if (lookup->call.attachment->detached)
        lookup->ok = fail(&lookup->status, CODE_CANCELLED, "the job has detached");
    struct module *module = lookup->ok ? find_or_queue(lookup) : NULL;
    if (!module)
        call_answer(lookup->call, NULL, &lookup->status);
    else if (module->kept)
        await_build(module, lookup->call, handle);
    else
        answer(module, lookup->call, handle, true);
    kept_request_release(lookup->kept);
}

bool module_compile(struct call call, const Devmux__Request *request, int fd, struct status *status)
{
    (void)fd;
    if (sodium_init() < 0)
        return fail(status, CODE_INTERNAL, "libsodium does not start");
    struct lookup *lookup = NEW(struct lookup);
    *lookup = (struct lookup){
        {.run = examine, .done = look_up}, call, kept_request_keep(call.attachment, request)};
    kept_request_work(lookup->kept, &lookup->task);
    return true;
}

/* A vendor may compile every kernel only when it is asked for the binary. */
struct binary_reading {
    struct task task;
    struct call call;
    struct module *module;
    uint64_t offset;
    bool ok;
    struct status status;
};

static void fetch_binary(struct task *task)
{
    struct binary_reading *reading = (struct binary_reading *)task;
    struct module *module = reading->module;
    reading->ok = module->binary.data ||
                  module->device->backend->linker->binary(module->built.vendor, &module->binary,
                                                          &reading->status);
}

static void send_binary(struct task *task)
{
    AUTO_FREE struct binary_reading *reading = (struct binary_reading *)task;
    const ProtobufCBinaryData *whole = &reading->module->binary;
    if (reading->ok && (reading->offset < whole->len ||
                        refuse(&reading->status, CODE_OUT_OF_RANGE, "the binary ends earlier"))) {
        Devmux__BinaryPiece piece = DEVMUX__BINARY_PIECE__INIT;
        piece.data.data = whole->data + reading->offset;
        piece.data.len = MIN(whole->len - reading->offset, BINARY_PIECE);
        piece.size = whole->len;
        Devmux__Reply reply = REPLY(BINARY, binary, &piece);
        call_answer(reading->call, &reply, NULL);
    } else {
        call_answer(reading->call, NULL, &reading->status);
    }
    module_release(reading->module);
}

bool module_send_binary(struct call call, const Devmux__Request *request, int fd,
                        struct status *status)
{
    (void)fd;
    struct device *device = call.tenant->device;
    const struct module_object *object = (struct module_object *)object_find_on(
        call.tenant, request->read_binary->module, &module_type, status);
    if (!object)
        return false;
    if (!device->backend->linker)
        return fail(status, CODE_UNIMPLEMENTED, "this platform gives out no binaries");
    struct binary_reading *reading = NEW(struct binary_reading);
    *reading = (struct binary_reading){{.run = fetch_binary, .done = send_binary},
                                       call,
                                       hold(object->module),
                                       request->read_binary->offset};
    worker_push(&device->executor->workers.builder, &reading->task);
    return true;
}
