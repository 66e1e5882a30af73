/* Counting references to storage, and finding it when it is sealed. Under the link's lock. */
#include "client/lib/objects/storage.h"

#include "client/lib/queue/release.h"
#include <search.h>

static void release(struct parkable *parkable, struct attachment *attachment)
{
    struct storage *storage = (struct storage *)parkable;
    if (storage->host.data)
        buffer_area_destroy(attachment, &storage->host);
    else
        attachment_release(attachment, storage->wire_handle);
    free(storage);
}

struct storage *storage_new(struct status *status)
{
    struct storage *storage = malloc(sizeof *storage);
    if (storage)
        *storage = (struct storage){.parkable.release = release};
    else
        (void)out_of_memory(status);
    return storage;
}

struct storage *storage_hold(struct storage *storage)
{
    if (storage)
        storage->references++;
    return storage;
}

/* By wire handle and then by address. A key with no references equals all that have its handle. */
static int compare_storages(const void *key, const void *other)
{
    const struct storage *a = key;
    const struct storage *b = other;
    if (a->wire_handle != b->wire_handle)
        return a->wire_handle < b->wire_handle ? -1 : 1;
    return a->references ? ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b) : 0;
}

bool storage_note_named(struct storage *storage, struct attachment *attachment,
                        struct status *status)
{
    if (!storage || storage->sealed)
        return true;
    storage->parkable.era = 0;
    if (!tsearch(storage, &attachment->sealable, compare_storages))
        return out_of_memory(status);
    storage->sealable = &attachment->sealable;
    return true;
}

static void forget_named(struct storage *storage)
{
    if (storage->sealable)
        tdelete(storage, storage->sealable, compare_storages);
    storage->sealable = NULL;
}

void storage_release(struct storage *storage, struct attachment *attachment)
{
    if (storage && storage->references == 1)
        forget_named(storage);
    if (storage && !--storage->references)
        parking_put(&storage->parkable, storage->wire_handle, attachment);
}

/* Each lookup of a resource makes a storage of its own, under the one wire handle. */
void storages_seal(struct attachment *attachment, uint64_t wire_handle)
{
    const struct storage any = {.wire_handle = wire_handle};
    for (struct storage **node = NULL;
         (node = tfind(&any, &attachment->sealable, compare_storages));) {
        (*node)->sealed = true;
        forget_named(*node);
    }
}
