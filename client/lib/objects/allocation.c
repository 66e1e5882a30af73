/* Creating tensors: on the device, in a host buffer, or as a field of a scope. Any thread. */
#include "client/lib/objects/allocation.h"

#include "client/lib/objects/scope.h"
#include "client/lib/queue/release.h"

static bool ask_for_memory(struct device *device, devmux_dtype dtype, size_t rank, int64_t *shape,
                           uint64_t *wire_handle, struct status *status)
{
    Devmux__CreateTensor create = DEVMUX__CREATE_TENSOR__INIT;
    create.handle = *wire_handle = ++device->attachment->last_wire_handle;
    create.dtype = dtype;
    create.n_shape = rank;
    create.shape = shape;
    Devmux__Request request =
        REQUEST(CREATE_TENSOR, create_tensor, &create, .device = device->index);
    if (link_call(device->attachment->link, &request, -1, DEVMUX__REPLY__BODY__NOT_SET, NULL,
                  status))
        return true;
    /* It may be waiting for memory that never comes free, with later allocations behind it. */
    if (status->reason == REASON_INTERRUPTED)
        attachment_release(device->attachment, create.handle);
    return false;
}

/* With no references, like the next. */
static struct storage *on_device(struct device *device, devmux_dtype dtype, size_t rank,
                                 int64_t *shape, uint64_t bytes, struct status *status)
{
    struct storage *storage = (struct storage *)parking_take(device, bytes);
    if (storage || !(storage = storage_new(status)))
        return storage;
    if (!ask_for_memory(device, dtype, rank, shape, &storage->wire_handle, status)) {
        free(storage);
        return NULL;
    }
    parking_enrol(&storage->parkable, device, bytes);
    return storage;
}

static struct storage *on_host(struct device *device, const devmux_tensor_info *info,
                               struct status *status)
{
    struct storage *storage = storage_new(status);
    if (!storage)
        return NULL;
    if (buffer_area_create(device, info->bytes, AREA_WATCHED, &storage->host, status)) {
        storage->wire_handle = storage->host.wire_handle;
        return storage;
    }
    free(storage);
    if (status->code == CODE_RESOURCE_EXHAUSTED)
        status_prefix(status, "OOM when allocating tensor of shape %s and type %s on the host",
                      format_shape(info->rank, info->shape).text, dtype_name(info->dtype));
    return NULL;
}

struct storage *storage_allocate(struct device *device, int64_t bytes, struct status *status)
{
    struct storage *storage =
        storage_hold(on_device(device, DEVMUX_U8, 1, &bytes, (uint64_t)bytes, status));
    if (!storage || device_check_open(device, status))
        return storage;
    storage_release(storage, device->attachment);
    return NULL;
}

static bool provide(struct device *device, struct tensor *tensor,
                    const devmux_tensor_options *options, struct status *status)
{
    if (options->scope_id < 0 || (options->scope_id && options->flags))
        return invalid(status,
                       "a scope id is above 0, and a field lies where its backing tensor does");
    if (options->scope_id)
        return scope_allocate(device, options->step_id, options->scope_id, tensor, status);
    const devmux_tensor_info *info = &tensor->info;
    if (!info->bytes)
        return true;
    struct storage *storage =
        options->flags & DEVMUX_TENSOR_ON_HOST
            ? on_host(device, info, status)
            : on_device(device, info->dtype, info->rank, tensor->shape, info->bytes, status);
    return storage && tensor_place(tensor, storage, 0, status);
}

devmux_code devmux_tensor_create_with(devmux_device *device, devmux_dtype dtype, size_t rank,
                                      const int64_t *shape, const devmux_tensor_options *given,
                                      devmux_tensor **tensor)
{
    struct api_call call;
    struct status *status = &call.status;
    devmux_tensor_options options;
    struct tensor *made = NULL;
    bool ok = api_call_begin(&call, "create a tensor", device, HANDLE_DEVICE) &&
              require(tensor, status) && options_read(&options, sizeof options, given, status) &&
              flags_check(options.flags, DEVMUX_TENSOR_ON_HOST, status) &&
              (made = tensor_new(call.device, dtype, rank, shape, status)) &&
              provide(call.device, made, &options, status);
    return tensor_hand_over(&call, made, ok, tensor);
}

devmux_code devmux_tensor_create(devmux_device *device, devmux_dtype dtype, size_t rank,
                                 const int64_t *shape, devmux_tensor **tensor)
{
    return devmux_tensor_create_with(device, dtype, rank, shape, NULL, tensor);
}
