/* Mapping and pinning are slow, so a worker does them. The rest is the loop's. */
#include "daemon/executor/objects/host_buffer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/core/object.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/sandbox/cgroup.h"
#include "daemon/topology.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/wire/sealed_memory.h"

/*
 * A buffer's pages are taken a slice at a time, and between two it goes to the back of its worker's
 * line. One of several slices has a worker apart, since the driver pins it in one long call.
 */
#define SLICE_BYTES (UINT64_C(16) << 20)

/*
 * Pinning takes every page, and most jobs use only the start of their staging area. So that is
 * pinned at first, through a mapping of its own, and the whole when a copy goes past it.
 */
#define HEAD_BYTES (UINT64_C(256) << 10)

struct host_buffer {
    struct memory memory;
    struct taints taints;
    struct task task;
    struct device *device;
    struct charge charge;

    struct {
        char *host; /* NULL if the whole is pinned from the start */
        struct backend_pin *pin;
    } head;
    struct backend_pin *late_pin; /* of the whole; the worker's while `is_pinning` */
    bool is_pinning, is_pinned_whole, is_destroyed;

    /* Until the call is answered. A failure to pin the whole stays until a copy has had it. */
    struct call call;
    uint64_t handle;
    int fd;
    uint64_t taken_bytes;
    struct status *failure;
};

static void unmap(struct task *task)
{
    const struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    if (buffer->head.pin)
        buffer->device->backend->unpin(buffer->head.pin);
    if (buffer->head.host)
        munmap(buffer->head.host, HEAD_BYTES);
    if (buffer->memory.start.pin)
        buffer->device->backend->unpin(buffer->memory.start.pin);
    if (buffer->memory.start.host)
        munmap(buffer->memory.start.host, buffer->memory.size);
}

static void unmapped(struct task *task)
{
    struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    free(buffer->failure);
    free(buffer);
}

static void release(struct host_buffer *buffer)
{
    buffer->task = (struct task){.run = unmap, .done = unmapped};
    worker_push(&buffer->device->executor->workers.releaser, &buffer->task);
}

static void destroy(struct object *object)
{
    struct host_buffer *buffer = (struct host_buffer *)object;
    object->tenant->buffer_bytes -= buffer->memory.size;
    object->tenant->attachment->buffer_bytes -= buffer->memory.size;
    object->tenant->attachment->executor->buffer_bytes -= buffer->memory.size;
    object->tenant->attachment->buffer_count--;
    meter_refund(&buffer->charge);
    taints_remove(&buffer->taints, 0, UINT64_MAX);
    buffer->is_destroyed = true;
    if (!buffer->is_pinning)
        release(buffer);
}

static const struct object_type host_buffer_type = {"host buffer", true, NULL, destroy};

static void fail_with(struct host_buffer *buffer, const struct status *cause)
{
    *(buffer->failure = NEW(struct status)) = *cause;
}

static bool map(struct host_buffer *buffer, struct status *status)
{
    void *host = NULL;
    AUTO_CLOSE int fd = take_fd(&buffer->fd);
    if (!sealed_memory_map(fd, buffer->memory.size, false, &host, status))
        return false;
    buffer->memory.start.host = host;
    topology_place(buffer->device->info, host, buffer->memory.size);
    if (!buffer->memory.untracked || !buffer->device->backend->pin ||
        buffer->device->info->is_cpu || buffer->memory.size <= HEAD_BYTES)
        return true;
    if (!sealed_memory_map(fd, HEAD_BYTES, false, &host, status))
        return false;
    buffer->head.host = host;
    return true;
}

/* A small job touches little of its staging area, so that is left to fault in. */
static void take_slice(struct task *task)
{
    struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    struct memory *memory = &buffer->memory;
    const struct device *device = buffer->device;
    struct status status;
    if (!memory->start.host && !map(buffer, &status)) {
        fail_with(buffer, &status);
        return;
    }
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint64_t end = MIN(buffer->taken_bytes + SLICE_BYTES, memory->size);
    for (uint64_t at = buffer->taken_bytes; !memory->untracked && at < end; at += page)
        (void)((volatile char *)memory->start.host)[at];
    buffer->taken_bytes = end;
    if (end < memory->size || !device->backend->pin)
        return;
    if (!(buffer->head.host ? device->backend->pin(device->vendor, buffer->head.host, HEAD_BYTES,
                                                   &buffer->head.pin, &status)
                            : device->backend->pin(device->vendor, memory->start.host, end,
                                                   &memory->start.pin, &status)))
        fail_with(buffer, &status);
}

static void push_slice(struct host_buffer *buffer)
{
    struct executor *executor = buffer->device->executor;
    worker_push(buffer->memory.size > SLICE_BYTES ? &executor->workers.pinner
                                                  : &executor->workers.housekeeper,
                &buffer->task);
}

static void answer(struct host_buffer *buffer)
{
    struct call call = buffer->call;
    AUTO_FREE struct status *failure = buffer->failure;
    struct status status;
    buffer->failure = NULL;
    if (failure) {
        executor_check_context(buffer->device->executor, failure);
        object_release(&buffer->memory.object);
        call_answer(call, NULL, failure);
    } else {
        bool published = object_publish(&buffer->memory.object, buffer->handle, &status);
        call_answer(call, NULL, published ? NULL : &status);
    }
}

static void slice_taken(struct task *task)
{
    struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    /* An attachment that has ended takes no handle, so nobody gets a buffer that is not whole. */
    if (buffer->failure || buffer->taken_bytes == buffer->memory.size ||
        buffer->call.attachment->detached)
        answer(buffer);
    else
        push_slice(buffer);
}

/* Only now, since its request may have overtaken the releases that were in the ring. */
static bool find_host_room(const struct host_buffer *buffer, struct status *status)
{
    struct executor *executor = buffer->device->executor;
    uint64_t size = buffer->memory.size;
    if (meter_check_host(executor, size, true, status))
        return true;
    for (size_t i = 0; i < executor->device_count; i++)
        regions_trim(&executor->devices[i]);
    return meter_check_host(executor, size, true, status);
}

static void charged(struct charge *charge, const struct status *refusal)
{
    struct host_buffer *buffer = CONTAINER_OF(charge, struct host_buffer, charge);
    struct status no_room;
    if (!refusal && find_host_room(buffer, &no_room)) {
        push_slice(buffer);
        return;
    }
    close(buffer->fd);
    fail_with(buffer, refusal ? refusal : &no_room);
    answer(buffer);
}

static bool check_size(const struct attachment *attachment, uint64_t size, struct status *status)
{
    /* A memfd of any size costs nothing until it is touched, and then it wakes the OOM killer. */
    static uint64_t most;
    if (!most)
        most = cgroups_node_memory() / 4 * 3;
    if (!size)
        return invalid(status, "a host buffer has at least one byte");
    if (attachment->buffer_count == MAX_BUFFERS)
        return over_limit(status, "an attachment has at most %d host buffers", MAX_BUFFERS);
    if (size > most || attachment->buffer_bytes > most - size)
        return over_limit(status,
                          "%s were asked for and %s are held; host buffers may take %s, three "
                          "quarters of the node's memory",
                          format_size(size).text, format_size(attachment->buffer_bytes).text,
                          format_size(most).text);
    return true;
}

bool host_buffer_create(struct call call, const Devmux__Request *request, int fd,
                        struct status *status)
{
    const Devmux__CreateBuffer *wanted = request->create_buffer;
    struct attachment *attachment = call.attachment;
    if (!check_size(attachment, wanted->size, status))
        return false;
    int kept = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (kept < 0)
        return over_limit(status, "cannot keep the memfd: %m");

    struct host_buffer *buffer = NEW(struct host_buffer);
    *buffer = (struct host_buffer){.memory = {.size = wanted->size,
                                              .untracked = wanted->is_staging,
                                              .is_written_unseen = !wanted->keeps_failures},
                                   .task = {.run = take_slice, .done = slice_taken},
                                   .device = call.tenant->device,
                                   .call = call,
                                   .handle = wanted->handle,
                                   .fd = kept};
    buffer->memory.taints = &buffer->taints;
    object_init(&buffer->memory.object, &host_buffer_type, call.tenant);
    call.tenant->buffer_bytes += wanted->size;
    attachment->buffer_bytes += wanted->size;
    attachment->executor->buffer_bytes += wanted->size;
    attachment->buffer_count++;
    meter_charge(call.tenant, &buffer->charge, wanted->size, true, charged);
    return true;
}

static void pin_whole(struct task *task)
{
    struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    const struct device *device = buffer->device;
    struct status status;
    if (!device->backend->pin(device->vendor, buffer->memory.start.host, buffer->memory.size,
                              &buffer->late_pin, &status))
        fail_with(buffer, &status);
}

static void whole_pinned(struct task *task)
{
    struct host_buffer *buffer = CONTAINER_OF(task, struct host_buffer, task);
    buffer->is_pinning = false;
    buffer->is_pinned_whole = !buffer->failure;
    buffer->memory.start.pin = buffer->late_pin;
    buffer->device->executor->may_admit = true;
    if (buffer->is_destroyed)
        release(buffer);
}

bool host_buffer_prepare(struct memory *memory, uint64_t end)
{
    struct host_buffer *buffer = (struct host_buffer *)memory;
    if (!buffer->head.host || end <= HEAD_BYTES || buffer->is_pinned_whole)
        return true;
    if (!buffer->is_pinning && !buffer->failure) {
        buffer->is_pinning = true;
        buffer->task = (struct task){.run = pin_whole, .done = whole_pinned};
        push_slice(buffer);
    }
    return !buffer->is_pinning;
}

bool host_buffer_locate(struct memory *memory, uint64_t start, uint64_t end,
                        struct backend_place *place, struct status *status)
{
    struct host_buffer *buffer = (struct host_buffer *)memory;
    if (!buffer->head.host)
        return true;
    if (end <= HEAD_BYTES) {
        place->host = buffer->head.host + start;
        place->pin = buffer->head.pin;
        return true;
    }
    place->pin = memory->start.pin;
    if (buffer->is_pinned_whole)
        return true;
    if (buffer->is_pinning || !buffer->failure) /* another copy has had the reason */
        return over_limit(status, "cannot pin the staging area");
    *status = *buffer->failure;
    free(buffer->failure);
    buffer->failure = NULL;
    return false;
}
