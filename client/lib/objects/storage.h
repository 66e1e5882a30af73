/* Storage: the memory under a tensor, which its views share and count references to. */
#pragma once

#include "client/lib/objects/buffer.h"
#include "client/lib/queue/parking.h"

/* One of the executor's tensors, or a host buffer. */
struct storage {
    struct parkable parkable;
    unsigned references;
    uint64_t wire_handle;
    bool sealed;             /* as far as this job knows; the executor has the last word */
    struct shared_area host; /* without data unless it is on the host */
    void **sealable;         /* the attachment's tree, while it is in that */
};

/* With no references. NULL without memory. */
struct storage *storage_new(struct status *status);

/* Both take NULL. `attachment` is NULL when the executor need not be told. A release may wait. */
struct storage *storage_hold(struct storage *storage);
void storage_release(struct storage *storage, struct attachment *attachment);

/* Lets storages_seal find the storage, which is or is about to be a resource's. Takes NULL. */
bool storage_note_named(struct storage *storage, struct attachment *attachment,
                        struct status *status);

/* Marks every storage that has this wire handle as sealed. */
void storages_seal(struct attachment *attachment, uint64_t wire_handle);
