/* Resources: naming tensors in the executor, and finding them there. Any thread. */
#include <string.h>

#include "client/lib/objects/renamed.h"
#include "client/lib/objects/tensor.h"
#include "client/lib/ops/data_order.h"
#include "client/lib/queue/api_call.h"
#include "proto/model/resource_name.h"

/* One call of the API on one resource or container. */
struct resource_call {
    struct api_call call;
    struct resource_scope scope;
    Devmux__Resource resource;
    bool replace;
};

/* A name whose creator this thread is running. */
struct creation {
    const struct creation *outer;
    const struct device *device;
    uint64_t scope;
    const char *container, *name;
};

static _Thread_local const struct creation *creations;

/* `name` is NULL for a call on a container. */
static bool begin(struct resource_call *named, const char *operation, devmux_device *handle,
                  const char *container, const char *const *name)
{
    struct status *status = &named->call.status;
    const struct device *device = api_call_begin(&named->call, operation, handle, HANDLE_DEVICE);
    if (!device)
        return false;
    named->scope = device_resource_scope(device);
    named->replace = false;
    bool is_default = !container || !*container;
    devmux__resource__init(&named->resource);
    named->resource.container = is_default ? named->scope.default_container : (char *)container;
    if (name && *name)
        named->resource.name = (char *)*name;
    return container_name_check(named->resource.container, status) &&
           (!name || resource_name_check(named->resource.name, status));
}

static bool ask(struct resource_call *named, Devmux__ResourceRequest__Verb verb,
                struct answer *answer)
{
    Devmux__ResourceRequest wanted = DEVMUX__RESOURCE_REQUEST__INIT;
    wanted.verb = verb;
    wanted.scope = named->scope.id;
    wanted.resource = &named->resource;
    wanted.replace = named->replace;
    Devmux__Request request =
        REQUEST(RESOURCE, resource, &wanted, .device = named->call.device->index);
    return link_call(named->call.attachment->link, &request, -1,
                     answer ? DEVMUX__REPLY__BODY_RESOURCES : DEVMUX__REPLY__BODY__NOT_SET, answer,
                     &named->call.status);
}

static struct tensor *own_tensor(struct api_call *call, devmux_tensor *handle)
{
    struct tensor *tensor =
        handle_object(call->attachment->link, handle, HANDLE_TENSOR, &call->status);
    return tensor && tensor_check_place(tensor, call->device, &call->status) ? tensor : NULL;
}

/* The tensor is looked up again after each wait, since another thread may destroy it. */
static bool create(struct resource_call *named, devmux_tensor *handle, uint32_t flags)
{
    struct api_call *call = &named->call;
    struct tensor *tensor = own_tensor(call, handle);
    if (!tensor || !tensor_await(call->attachment, tensor, &call->status) ||
        !(tensor = own_tensor(call, handle)) ||
        !storage_note_named(tensor->storage, call->attachment, &call->status))
        return false;
    int64_t shape[MAX_RANK];
    Devmux__Resource *resource = &named->resource;
    resource->dtype = tensor->info.dtype;
    resource->n_shape = tensor->info.rank;
    resource->shape = memcpy(shape, tensor->shape, tensor->info.rank * sizeof *shape);
    resource->tensor = tensor->wire_handle;
    resource->offset = tensor->offset;
    resource->sealed = (flags & DEVMUX_RESOURCE_SEALED) != 0;
    named->replace = (flags & DEVMUX_RESOURCE_REPLACE) != 0;
    bool ok = ask(named, DEVMUX__RESOURCE_REQUEST__VERB__CREATE, NULL);
    if (ok && resource->sealed)
        storages_seal(call->attachment, resource->tensor);
    resource->n_shape = 0;
    resource->shape = NULL;
    return ok;
}

devmux_code devmux_resource_create(devmux_device *device, const char *container, const char *name,
                                   devmux_tensor *tensor, uint32_t flags)
{
    struct resource_call named;
    return api_call_end(&named.call,
                        begin(&named, "create a resource", device, container, &name) &&
                            flags_check(flags, DEVMUX_RESOURCE_SEALED | DEVMUX_RESOURCE_REPLACE,
                                        &named.call.status) &&
                            create(&named, tensor, flags));
}

/* With the verb CLAIM, success and a NULL tensor mean that the name is this caller's to create. */
static bool look_up(struct resource_call *named, Devmux__ResourceRequest__Verb verb,
                    struct tensor **tensor)
{
    ANSWER(answer);
    named->resource.tensor = ++named->call.attachment->last_wire_handle;
    *tensor = NULL;
    if (!ask(named, verb, &answer))
        return false;
    if (!answer.reply->resources->n_resources)
        return verb == DEVMUX__RESOURCE_REQUEST__VERB__CLAIM ||
               fail(&named->call.status, CODE_INTERNAL, "the executor sent no resource");
    *tensor = tensor_adopt(named->call.device, answer.reply->resources->resources[0],
                           &named->call.status);
    return *tensor;
}

devmux_code devmux_resource_lookup(devmux_device *device, const char *container, const char *name,
                                   devmux_tensor **tensor)
{
    struct resource_call named;
    struct tensor *found = NULL;
    bool ok = begin(&named, "look up a resource", device, container, &name) &&
              require(tensor, &named.call.status) &&
              look_up(&named, DEVMUX__RESOURCE_REQUEST__VERB__LOOKUP, &found);
    if (ok)
        *tensor = found->object.handle;
    return api_call_end(&named.call, ok);
}

static bool check_not_creating(const struct creation *wanted, struct status *status)
{
    for (const struct creation *other = creations; other; other = other->outer)
        if (other->device == wanted->device && other->scope == wanted->scope &&
            strcmp(other->container, wanted->container) == 0 &&
            strcmp(other->name, wanted->name) == 0)
            return refuse(status, CODE_FAILED_PRECONDITION,
                          "the creator of %s/%s would wait for itself", wanted->container,
                          wanted->name);
    return true;
}

static bool run_creator(struct api_call *call, const struct creation *creation,
                        devmux_device *device, devmux_resource_creator *creator, void *user_data,
                        devmux_tensor **made)
{
    uint64_t failures = error_count();
    pthread_mutex_unlock(&call->attachment->link->lock);
    creations = creation;
    devmux_code code = creator(user_data, device, made);
    creations = creation->outer;
    pthread_mutex_lock(&call->attachment->link->lock);
    if (code == DEVMUX_OK)
        return true;
    *made = NULL;
    const devmux_error *last = devmux_last_error();
    if (failures == error_count() || last->code != code)
        return fail(&call->status, (enum code)code, "the creator failed");
    return fail_as(&call->status, (enum code)code, (enum reason)last->reason,
                   "the creator failed: %s", last->message);
}

devmux_code devmux_resource_lookup_or_create(devmux_device *device, const char *container,
                                             const char *name, devmux_resource_creator *creator,
                                             void *user_data, uint32_t flags,
                                             devmux_tensor **tensor)
{
    struct resource_call named;
    struct api_call *call = &named.call;
    if (!begin(&named, "look up or create a resource", device, container, &name) ||
        !require(creator, &call->status) || !require(tensor, &call->status) ||
        !flags_check(flags, DEVMUX_RESOURCE_SEALED, &call->status))
        return api_call_end(call, false);
    struct creation creation = {creations, call->device, named.scope.id, named.resource.container,
                                named.resource.name};
    struct tensor *found = NULL;
    if (!check_not_creating(&creation, &call->status))
        return api_call_end(call, false);

    devmux_tensor *made = NULL;
    named.resource.sealed = (flags & DEVMUX_RESOURCE_SEALED) != 0;
    bool ok = look_up(&named, DEVMUX__RESOURCE_REQUEST__VERB__CLAIM, &found);
    uint64_t claim = named.resource.tensor;
    ok = ok && (found || (run_creator(call, &creation, device, creator, user_data, &made) &&
                          create(&named, made, flags)));
    /* A plain create does not wait for a claim, and has won. */
    if (!ok && made && call->status.code == CODE_ALREADY_EXISTS)
        ok = look_up(&named, DEVMUX__RESOURCE_REQUEST__VERB__LOOKUP, &found);
    if (ok) {
        *tensor = found ? found->object.handle : made;
    } else {
        struct status cause = call->status;
        named.resource.tensor = claim;
        ask(&named, DEVMUX__RESOURCE_REQUEST__VERB__ABANDON, NULL);
        call->status = cause;
    }
    devmux_code code = api_call_end(call, ok);
    if (!ok || found)
        devmux_tensor_destroy(made);
    return code;
}

devmux_code devmux_resource_seal(devmux_device *device, const char *container, const char *name)
{
    struct resource_call named;
    struct api_call *call = &named.call;
    struct tensor *found = NULL;
    if (!begin(&named, "seal a resource", device, container, &name) ||
        !look_up(&named, DEVMUX__RESOURCE_REQUEST__VERB__LOOKUP, &found))
        return api_call_end(call, false);
    devmux_tensor *handle = found->object.handle;
    uint64_t wire_handle = found->wire_handle;
    bool ok = tensor_await(call->attachment, found, &call->status) &&
              ask(&named, DEVMUX__RESOURCE_REQUEST__VERB__SEAL, NULL);
    if (ok)
        storages_seal(call->attachment, wire_handle);
    devmux_code code = api_call_end(call, ok);
    devmux_tensor_destroy(handle);
    return code;
}

/* The names are drafted in a scope of the call's own, which ends with it. */
static bool create_model(struct resource_call *named, size_t count, const char *const *names,
                         devmux_tensor *const *tensors, uint32_t flags)
{
    struct api_call *call = &named->call;
    bool ok = true;
    named->scope.id = ++call->attachment->last_wire_handle;
    for (size_t i = 0; ok && i < count; i++) {
        named->resource.name = (char *)(names[i] ? names[i] : "");
        ok = resource_name_check(named->resource.name, &call->status) &&
             create(named, tensors[i], 0);
        named->resource.metadata = "";
    }
    named->replace = (flags & DEVMUX_RESOURCE_REPLACE) != 0;
    ok = ok && ask(named, DEVMUX__RESOURCE_REQUEST__VERB__PUBLISH, NULL);
    struct status cause = call->status;
    for (size_t i = 0; ok && i < count; i++) {
        const struct tensor *tensor = own_tensor(call, tensors[i]);
        if (tensor)
            storages_seal(call->attachment, tensor->wire_handle);
    }
    named->resource.name = named->resource.metadata = "";
    ask(named, DEVMUX__RESOURCE_REQUEST__VERB__CLEANUP, NULL);
    call->status = cause;
    return ok;
}

devmux_code devmux_model_create(devmux_device *device, const char *model, size_t count,
                                const char *const *names, devmux_tensor *const *tensors,
                                const char *metadata, uint32_t flags)
{
    struct resource_call named;
    struct status *status = &named.call.status;
    bool ok = begin(&named, "create a model", device, model, NULL) && require(names, status) &&
              require(tensors, status) && flags_check(flags, DEVMUX_RESOURCE_REPLACE, status) &&
              (!metadata || model_metadata_check(metadata, status)) &&
              (!named.scope.id || refuse(status, CODE_FAILED_PRECONDITION,
                                         "a model is shared, and this device's names are not"));
    if (ok && metadata)
        named.resource.metadata = (char *)metadata;
    return api_call_end(&named.call, ok && create_model(&named, count, names, tensors, flags));
}

devmux_code devmux_resource_delete(devmux_device *device, const char *container, const char *name)
{
    struct resource_call named;
    return api_call_end(&named.call, begin(&named, "delete a resource", device, container, &name) &&
                                         ask(&named, DEVMUX__RESOURCE_REQUEST__VERB__DELETE, NULL));
}

devmux_code devmux_resource_cleanup(devmux_device *device, const char *container)
{
    struct resource_call named;
    return api_call_end(&named.call,
                        begin(&named, "clean up a container", device, container, NULL) &&
                            ask(&named, DEVMUX__RESOURCE_REQUEST__VERB__CLEANUP, NULL));
}

static int compare_resources(const void *left, const void *right)
{
    const Devmux__Resource *a = *(Devmux__Resource *const *)left;
    const Devmux__Resource *b = *(Devmux__Resource *const *)right;
    int order = strcmp(a->container, b->container);
    return order ? order : strcmp(a->name, b->name);
}

static void *append(char **next, const void *bytes, size_t size)
{
    void *start = *next;
    if (size)
        memcpy(start, bytes, size);
    *next += (size + 7) / 8 * 8;
    return start;
}

/* The pointers come first, then each entry with its shape and names. */
static devmux_resource_info **flatten(const Devmux__ResourceList *list)
{
    size_t size = (list->n_resources + 1) * sizeof(void *);
    for (size_t i = 0; i < list->n_resources; i++)
        size += sizeof(devmux_resource_info) + (list->resources[i]->n_shape + 3) * sizeof(int64_t) +
                strlen(list->resources[i]->container) + strlen(list->resources[i]->name) +
                strlen(list->resources[i]->metadata);
    devmux_resource_info **infos = calloc(1, size);
    char *next = infos ? (char *)(infos + list->n_resources + 1) : NULL;
    for (size_t i = 0; infos && i < list->n_resources; i++) {
        const Devmux__Resource *resource = list->resources[i];
        devmux_resource_info info = {.dtype = (devmux_dtype)resource->dtype,
                                     .flags = (resource->sealed ? DEVMUX_RESOURCE_SEALED : 0) |
                                              (resource->in_model ? DEVMUX_RESOURCE_MODEL : 0),
                                     .rank = resource->n_shape,
                                     .sealed_ns = resource->sealed_ns,
                                     .owner = resource->owner};
        struct status checked_already;
        shape_bytes(resource->dtype, resource->n_shape, resource->shape, &info.bytes,
                    &checked_already);
        info.shape = append(&next, resource->shape, resource->n_shape * sizeof(int64_t));
        info.container = append(&next, resource->container, strlen(resource->container) + 1);
        info.name = append(&next, resource->name, strlen(resource->name) + 1);
        info.metadata = append(&next, resource->metadata, strlen(resource->metadata) + 1);
        infos[i] = append(&next, &info, sizeof info);
    }
    return infos;
}

devmux_code devmux_resource_list(devmux_device *device, devmux_resource_info ***resources,
                                 size_t *count)
{
    struct resource_call named;
    struct status *status = &named.call.status;
    ANSWER(answer);
    if (!begin(&named, "list resources", device, NULL, NULL) || !require(resources, status) ||
        !require(count, status) || !ask(&named, DEVMUX__RESOURCE_REQUEST__VERB__LIST, &answer))
        return api_call_end(&named.call, false);
    Devmux__ResourceList *list = answer.reply->resources;
    if (list->n_resources)
        qsort(list->resources, list->n_resources, sizeof(void *), compare_resources);
    devmux_resource_info **infos = flatten(list);
    if (infos) {
        *resources = infos;
        *count = list->n_resources;
    }
    return api_call_end(&named.call, infos || out_of_memory(status));
}
