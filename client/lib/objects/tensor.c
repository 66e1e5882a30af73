/* A tensor's description and handle, and views. Any thread. */
#include "client/lib/objects/tensor.h"

#include "client/lib/queue/api_call.h"
#include "client/lib/queue/object.h"
#include "client/lib/queue/release.h"
#include <inttypes.h>

size_t devmux_dtype_size(devmux_dtype dtype)
{
    return dtype_size(dtype);
}

const char *devmux_dtype_name(devmux_dtype dtype)
{
    return dtype_name(dtype);
}

static void destroy(struct object *object, struct attachment *attachment)
{
    storage_release(((struct tensor *)object)->storage, attachment);
    free(object);
}

struct tensor *tensor_new(const struct device *device, devmux_dtype dtype, size_t rank,
                          const int64_t *shape, struct status *status)
{
    uint64_t bytes = 0;
    if (!shape_bytes(dtype, rank, shape, &bytes, status))
        return NULL;
    struct tensor *tensor = malloc(sizeof *tensor + rank * sizeof *shape);
    if (!tensor) {
        (void)out_of_memory(status);
        return NULL;
    }
    /* In parts, since a compiler clears a struct of this size with a slow string instruction. */
    tensor->object = (struct object){.destroy = destroy};
    tensor->storage = NULL;
    tensor->wire_handle = tensor->offset = 0;
    tensor->info = (devmux_tensor_info){dtype, rank, tensor->shape, bytes, device->object.handle};
    for (size_t i = 0; i < rank; i++)
        tensor->shape[i] = shape[i];
    return tensor;
}

bool tensor_place(struct tensor *tensor, struct storage *storage, uint64_t offset,
                  struct status *status)
{
    if (offset && offset % dtype_size(tensor->info.dtype))
        return invalid(status, "a view of %s cannot start at byte %" PRIu64,
                       dtype_name(tensor->info.dtype), offset);
    if (tensor->info.bytes) {
        tensor->storage = storage_hold(storage);
        tensor->wire_handle = storage->wire_handle;
        tensor->offset = offset;
        tensor->info.host_data = storage->host.data ? storage->host.data + offset : NULL;
    }
    return true;
}

struct tensor *tensor_adopt(struct device *device, const Devmux__Resource *resource,
                            struct status *status)
{
    struct storage *storage = storage_new(status);
    if (!storage) {
        attachment_release(device->attachment, resource->tensor);
        return NULL;
    }
    storage->references = 1;
    storage->wire_handle = resource->tensor;
    storage->sealed = resource->sealed;
    struct tensor *tensor = tensor_new(device, (devmux_dtype)resource->dtype, resource->n_shape,
                                       resource->shape, status);
    if (tensor && !(storage_note_named(storage, device->attachment, status) &&
                    tensor_place(tensor, storage, resource->offset, status))) {
        free(tensor);
        tensor = NULL;
    }
    storage_release(storage, device->attachment);
    return tensor && object_publish(device, &tensor->object, HANDLE_TENSOR, status) ? tensor : NULL;
}

bool tensor_misplaced(const struct tensor *tensor, const struct device *device,
                      struct status *status)
{
    return invalid(status, "the tensor is on %s, and must be on %s",
                   tensor->info.host_data ? "the host" : tensor->object.device->info.id,
                   device->info.id);
}

devmux_code tensor_hand_over(struct api_call *call, struct tensor *tensor, bool ok,
                             devmux_tensor **out)
{
    if (!ok)
        free(tensor);
    ok = ok && object_publish(call->device, &tensor->object, HANDLE_TENSOR, &call->status);
    if (ok)
        *out = tensor->object.handle;
    return api_call_end(call, ok);
}

static bool place_view(struct tensor *view, const struct tensor *base, uint64_t offset,
                       struct status *status)
{
    if (offset > base->info.bytes || view->info.bytes > base->info.bytes - offset)
        return refuse(status, CODE_OUT_OF_RANGE,
                      "%" PRIu64 " bytes at %" PRIu64 " do not fit in a tensor of %" PRIu64,
                      view->info.bytes, offset, base->info.bytes);
    return tensor_place(view, base->storage, base->offset + offset, status);
}

devmux_code devmux_tensor_view(devmux_tensor *tensor, uint64_t offset, devmux_dtype dtype,
                               size_t rank, const int64_t *shape, devmux_tensor **view)
{
    struct api_call call;
    const struct tensor *base = api_call_begin(&call, "make a view", tensor, HANDLE_TENSOR);
    struct tensor *made = NULL;
    bool ok = base && require(view, &call.status) &&
              (made = tensor_new(call.device, dtype, rank, shape, &call.status)) &&
              place_view(made, base, offset, &call.status);
    return tensor_hand_over(&call, made, ok, view);
}

void devmux_tensor_destroy(devmux_tensor *tensor)
{
    object_destroy(tensor, HANDLE_TENSOR);
}

devmux_code devmux_tensor_get_info(devmux_tensor *handle, const devmux_tensor_info **info)
{
    struct api_call call;
    const struct tensor *tensor = api_call_begin(&call, "describe a tensor", handle, HANDLE_TENSOR);
    bool ok = tensor && require(info, &call.status);
    if (ok)
        *info = &tensor->info;
    return api_call_end(&call, ok);
}
