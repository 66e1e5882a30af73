/* Adding and removing sealed tensors' names. The supervisor's loop. */
#include "daemon/supervisor/sharing/shelves.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/sharing/slabs.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/unsealed_names.h"
#include "proto/base/heap.h"
#include "proto/model/dtype.h"
#include "proto/model/resource_name.h"

enum {
    MAX_NAME_BYTES = 8 << 20 /* of a domain's names, shapes and metadata, so that a list fits */
};

static void remove_tensor(struct node *node, struct shelf *shelf,
                          struct sealed_container *container, struct sealed_tensor *tensor)
{
    HASH_DELETE(hh, container->tensors, tensor);
    journal_remove(&tensor->item);
    shelf->name_count--;
    shelf->name_bytes -= devmux__resource__get_packed_size(tensor->described);
    slab_unname(node, tensor->slab);
    message_free(tensor->described);
    free(tensor);
}

static void remove_container(struct node *node, struct shelf *shelf,
                             struct sealed_container *container)
{
    while (container->tensors)
        remove_tensor(node, shelf, container, container->tensors);
    HASH_DELETE(hh, shelf->containers, container);
    free(container);
}

static void drop_if_empty(struct node *node, struct shelf *shelf)
{
    if (shelf->containers || shelf->loss)
        return;
    journal_remove(&shelf->item);
    DL_DELETE(node->shelves, shelf);
    free(shelf);
}

static bool refuse_part(const struct sealed_container *model, struct status *status)
{
    return fail(status, CODE_FAILED_PRECONDITION,
                "container '%s' is a model, which is replaced or removed only as a whole",
                model->name);
}

bool shelves_check_free(const struct node *node, const struct shelf_key *key,
                        const Devmux__Resource *wanted, bool is_model, bool replace,
                        struct status *status)
{
    const struct sealed_container *container =
        shelf_container(shelf_find(node, key), wanted->container);
    if (!container)
        return true;
    if (!replace && (is_model || sealed_container_tensor(container, wanted->name)))
        return resource_refuse_taken(wanted->container, is_model ? NULL : wanted->name,
                                     key->device->info->id, status);
    return is_model || !container->is_model || refuse_part(container, status);
}

static bool check_tensor(const struct cached_executor *executor, const struct shelf_key *key,
                         const Devmux__SealedTensor *tensor, struct status *status)
{
    const Devmux__Resource *described = tensor->resource;
    const Devmux__Extent *extent = tensor->extent;
    uint64_t bytes = 0;
    if (!described)
        return invalid(status, "a sealed tensor has no name");
    if (!container_name_check(described->container, status) ||
        !resource_name_check(described->name, status) ||
        !shape_bytes(described->dtype, described->n_shape, described->shape, &bytes, status))
        return false;
    if (!bytes && !extent)
        return true;
    const struct slab *slab = extent ? slab_held(executor, extent->slab) : NULL;
    return (bytes && slab && slab->key.device == key->device &&
            extent->offset <= slab->used_bytes &&
            extent->offset % MAX(key->device->info->alignment, 1) == 0 &&
            extent->bytes <= slab->used_bytes - extent->offset &&
            described->offset <= extent->bytes && bytes <= extent->bytes - described->offset) ||
           invalid(status, "the sealed tensor '%s' lies outside its memory", described->name);
}

/* What is being replaced still counts, as its memory does. */
static bool check_limits(const struct node *node, const struct shelf_key *key,
                         const Devmux__Inquiry *inquiry, struct status *status)
{
    uint64_t count = MAX(inquiry->n_tensors, 1);
    uint64_t bytes = devmux__inquiry__get_packed_size(inquiry);
    for (const struct shelf *each = node->shelves; each; each = each->next) {
        if (strcmp(each->key.domain, key->domain) == 0) {
            count += each->name_count;
            bytes += each->name_bytes;
        }
    }
    return (count <= MAX_RESOURCES && bytes <= MAX_NAME_BYTES) ||
           over_limit(status,
                      "a domain has at most %d sealed tensors, whose names and shapes take at "
                      "most %d bytes",
                      MAX_RESOURCES, MAX_NAME_BYTES);
}

/* Not even to replace it: the sealer cannot see that tensor, and its jobs would still find it. */
static bool check_no_other_value(const struct cached_executor *executor,
                                 const Devmux__Inquiry *inquiry, const Devmux__Resource *wanted,
                                 struct status *status)
{
    const char *device = executor->key.devices[inquiry->device]->info->id;
    if (!unsealed_names_has_elsewhere(executor, inquiry->device, wanted->container,
                                      inquiry->is_model ? NULL : wanted->name))
        return true;
    if (inquiry->is_model)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "another executor has unsealed tensors on %s in container '%s'; remove them "
                    "there, or use another name or a group",
                    device, wanted->container);
    return fail(status, CODE_FAILED_PRECONDITION,
                "another executor has an unsealed tensor %s; remove it there, or use another name "
                "or a group",
                resource_full_name(wanted->container, wanted->name, device).message);
}

bool shelves_check_sealable(const struct cached_executor *executor, const Devmux__Inquiry *inquiry,
                            struct status *status)
{
    struct shelf_key key = shelf_key_of(&executor->key, inquiry->device);
    return check_no_other_value(executor, inquiry, inquiry->resource, status) &&
           check_limits(executor->node, &key, inquiry, status);
}

/* It differs each time, so that it tells one model from the next. */
static uint64_t next_stamp(struct node *node)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t ns = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    return node->last_sealed_ns = MAX(ns, node->last_sealed_ns + 1);
}

static struct sealed_tensor *put(struct node *node, struct shelf *shelf,
                                 const Devmux__Resource *described, struct slab *slab,
                                 const Devmux__Extent *extent)
{
    struct sealed_container *container = shelf_container(shelf, described->container);
    struct sealed_tensor *old = sealed_container_tensor(container, described->name);
    if (!container) {
        size_t length = strlen(described->container);
        container = must(calloc(1, sizeof *container + length + 1));
        memcpy(container->name, described->container, length + 1);
        container->is_model = described->in_model;
        HASH_ADD_KEYPTR(hh, shelf->containers, container->name, length, container);
    } else if (old) {
        remove_tensor(node, shelf, container, old);
    }
    struct sealed_tensor *tensor = NEW(struct sealed_tensor);
    journal_add(&tensor->item, &sealed_tensor_kind);
    tensor->shelf = shelf;
    tensor->described = must(message_clone(described));
    if (slab) {
        slab->names++;
        tensor->slab = slab;
        tensor->offset = extent->offset;
        tensor->bytes = extent->bytes;
    }
    HASH_ADD_KEYPTR(hh, container->tensors, tensor->described->name, strlen(described->name),
                    tensor);
    shelf->name_count++;
    shelf->name_bytes += devmux__resource__get_packed_size(tensor->described);
    return tensor;
}

static struct shelf *add_shelf(struct node *node, const struct shelf_key *key)
{
    struct shelf *shelf = NEW(struct shelf);
    shelf->key = *key;
    DL_APPEND(node->shelves, shelf);
    journal_add(&shelf->item, &shelf_kind);
    return shelf;
}

static bool check_publication(const struct cached_executor *executor, const struct shelf_key *key,
                              const Devmux__Inquiry *inquiry, struct status *status)
{
    if (!inquiry->n_tensors)
        return invalid(status, "a model has at least one tensor");
    for (size_t i = 0; i < inquiry->n_tensors; i++) {
        const Devmux__Resource *each = inquiry->tensors[i]->resource;
        if (!check_tensor(executor, key, inquiry->tensors[i], status))
            return false;
        if (inquiry->is_model && strcmp(each->container, inquiry->resource->container) != 0)
            return invalid(status, "a model has one container");
        /* Only the name that was asked for is taken over, and not others of the same memory. */
        bool is_meant = strcmp(each->container, inquiry->resource->container) == 0 &&
                        (inquiry->is_model || strcmp(each->name, inquiry->resource->name) == 0);
        if (!shelves_check_free(executor->node, key, each, inquiry->is_model,
                                inquiry->replace && is_meant, status) ||
            ((!inquiry->is_model || i == 0) &&
             !check_no_other_value(executor, inquiry, each, status)))
            return false;
    }
    return check_limits(executor->node, key, inquiry, status);
}

bool shelves_publish(struct cached_executor *executor, const Devmux__Inquiry *inquiry,
                     struct status *status)
{
    struct node *node = executor->node;
    struct shelf_key key = shelf_key_of(&executor->key, inquiry->device);
    if (!check_publication(executor, &key, inquiry, status))
        return false;
    if (inquiry->is_model) {
        shelves_clean(node, &key, inquiry->resource->container);
        unsealed_names_remove(executor, inquiry->device, inquiry->resource->container, NULL);
    }
    struct shelf *shelf = shelf_find(node, &key);
    if (!shelf)
        shelf = add_shelf(node, &key);
    journal_touch(&shelf->item);
    free(shelf->loss);
    shelf->loss = NULL;
    const struct job_attachment *owner = job_attachment_find(executor, inquiry->attachment);
    uint64_t stamp = next_stamp(node);
    for (size_t i = 0; i < inquiry->n_tensors; i++) {
        const Devmux__Extent *extent = inquiry->tensors[i]->extent;
        Devmux__Resource described = *inquiry->tensors[i]->resource;
        described.tensor = 0;
        described.sealed = true;
        described.in_model = inquiry->is_model;
        described.owner = owner ? owner->credentials.uid : executor->last_user;
        described.sealed_ns = stamp;
        unsealed_names_remove(executor, inquiry->device, described.container, described.name);
        put(node, shelf, &described, extent ? slab_held(executor, extent->slab) : NULL, extent);
    }
    return true;
}

bool shelves_delete(struct node *node, const struct shelf_key *key, const char *container_name,
                    const char *name, struct status *status)
{
    struct shelf *shelf = shelf_find(node, key);
    struct sealed_container *container = shelf_container(shelf, container_name);
    struct sealed_tensor *tensor = sealed_container_tensor(container, name);
    if (!tensor)
        return true;
    if (container->is_model)
        return refuse_part(container, status);
    remove_tensor(node, shelf, container, tensor);
    if (!container->tensors)
        remove_container(node, shelf, container);
    drop_if_empty(node, shelf);
    return true;
}

void shelves_clean(struct node *node, const struct shelf_key *key, const char *container_name)
{
    struct shelf *shelf = shelf_find(node, key);
    struct sealed_container *container = shelf_container(shelf, container_name);
    if (!container)
        return;
    remove_container(node, shelf, container);
    drop_if_empty(node, shelf);
}

static struct status discard(struct node *node, struct shelf *shelf, const char *cause)
{
    const char *device = shelf->key.device->info->id;
    struct status account;
    status_set(&account, CODE_DATA_LOSS, REASON_EXECUTOR_LOST,
               "the named tensors on %s were discarded, the sealed ones too: %s", device, cause);
    /* A daemon that serves a command always discards them in the end, which is no news. */
    log_about(node->stopping && node->serves_command ? LOG_LEVEL_INFO : LOG_LEVEL_NOTICE,
              (struct log_subject){device}, "domain %s%s%s: %s", shelf->key.domain,
              *shelf->key.group ? ", group " : "", shelf->key.group, account.message);
    while (shelf->containers)
        remove_container(node, shelf, shelf->containers);
    return account;
}

void shelves_discard(struct node *node, const struct node_device *device, uint64_t shutdown_id,
                     const struct status *cause)
{
    for (struct shelf *shelf = node->shelves; shelf; shelf = shelf->next) {
        if (shelf->key.device != device || !shelf->containers)
            continue;
        uid_t owner = shelf->containers->tensors->described->owner;
        struct status account = discard(node, shelf, cause->message);
        events_note_owner(node, device->info->id, shelf->key.domain, owner, &account);
        shelf->loss = copy_text(account.message);
        shelf->shutdown_id = shutdown_id;
        journal_touch(&shelf->item);
    }
}

static void forget(struct node *node, struct shelf *shelf, const char *cause)
{
    if (shelf->containers)
        discard(node, shelf, cause);
    free(shelf->loss);
    shelf->loss = NULL;
    drop_if_empty(node, shelf);
}

void shelves_forget_domain(struct node *node, const char *domain)
{
    struct shelf *shelf = NULL;
    struct shelf *next = NULL;
    DL_FOREACH_SAFE(node->shelves, shelf, next)
        if (strcmp(shelf->key.domain, domain) == 0)
            forget(node, shelf, node->stopping ? "the daemon stopped" : "their grant was removed");
}

void shelves_clear(struct node *node)
{
    while (node->shelves)
        forget(node, node->shelves, "the daemon stopped");
}

static void archive_shelf(struct archive *archive, struct journal_item *item)
{
    struct shelf *shelf = CONTAINER_OF(item, struct shelf, item);
    shelf_key_archive(archive, &shelf->key);
    archive_heap_text(archive, &shelf->loss);
    KEEP(archive, shelf->shutdown_id);
}

static struct journal_item *restore_shelf(struct archive *archive, void *node)
{
    struct shelf saved = {0};
    archive_shelf(archive, &saved.item);
    if (!archive_is_sound(archive))
        return NULL;
    struct shelf *shelf = add_shelf(node, &saved.key);
    shelf->loss = saved.loss;
    shelf->shutdown_id = saved.shutdown_id;
    return &shelf->item;
}

const struct record_kind shelf_kind = {RECORD(SHELF), archive_shelf, restore_shelf};

static void archive_tensor(struct archive *archive, struct journal_item *item)
{
    struct sealed_tensor *tensor = CONTAINER_OF(item, struct sealed_tensor, item);
    KEEP_PARENT(archive, tensor->shelf, SHELF);
    KEEP_LINK(archive, tensor->slab, SLAB);
    uint64_t room = tensor->slab ? tensor->slab->used_bytes : 0;
    KEEP_AT_MOST(archive, tensor->offset, room);
    KEEP_AT_MOST(archive, tensor->bytes, room - tensor->offset);
    tensor->described = archive_message(archive, &devmux__resource__descriptor, tensor->described);
}

static struct journal_item *restore_tensor(struct archive *archive, void *node)
{
    struct sealed_tensor saved = {0};
    archive_tensor(archive, &saved.item);
    if (!saved.described)
        return NULL;
    Devmux__Extent extent = DEVMUX__EXTENT__INIT;
    extent.offset = saved.offset;
    extent.bytes = saved.bytes;
    const struct sealed_container *container =
        shelf_container(saved.shelf, saved.described->container);
    struct sealed_tensor *tensor =
        archive_check(archive, !sealed_container_tensor(container, saved.described->name),
                      "a name that another has")
            ? put(node, saved.shelf, saved.described, saved.slab, &extent)
            : NULL;
    message_free(saved.described);
    return tensor ? &tensor->item : NULL;
}

const struct record_kind sealed_tensor_kind = {RECORD(SEALED_TENSOR), archive_tensor,
                                               restore_tensor, .is_precious = true};
