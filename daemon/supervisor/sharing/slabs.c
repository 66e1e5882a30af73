/* Slabs' lives. The supervisor's loop. */
#include "daemon/supervisor/sharing/slabs.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <utlist.h>

#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

enum {
    MAX_SLABS = 8192 /* of a domain */
};

static uint64_t aligned(const struct shelf_key *key, uint64_t bytes)
{
    return roundup(bytes, MAX(key->device->info->alignment, 1));
}

/* Slabs get half of the descriptors, and in multi-user mode a domain half of what is left. */
static bool check_room(const struct node *node, const struct shelf_key *key,
                       const Devmux__Extent *extent, struct status *status)
{
    size_t own = 0;
    uint64_t held = 0;
    for (const struct slab *each = node->slabs; each; each = each->hh.next) {
        bool is_own = strcmp(each->key.domain, key->domain) == 0;
        own += is_own;
        held += is_own && each->key.device == key->device ? each->bytes : 0;
    }
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    size_t taken = HASH_COUNT(node->slabs) + (node->config->multi_user.enabled ? own : 0);
    if (own == MAX_SLABS || taken >= files.rlim_cur / 2)
        return over_limit(status,
                          "the domain's sealed tensors lie in %zu blocks, and may have no more "
                          "(at most %d, and a share of the daemon's ulimit -Hn)",
                          own, MAX_SLABS);
    /* The ledger does not see copied slabs, so this is all that bounds them. */
    uint64_t capacity = key->device->info->memory_bytes;
    return extent->slab_bytes <= capacity - MIN(capacity, held) ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL,
                   "the domain has sealed %s of the device's %s", format_size(held).text,
                   format_size(capacity).text);
}

struct slab *slab_add(struct cached_executor *executor, const Devmux__Inquiry *inquiry, int fd,
                      struct status *status)
{
    struct node *node = executor->node;
    const Devmux__Extent *extent = inquiry->extent;
    struct shelf_key key = shelf_key_of(&executor->key, inquiry->device);
    if (!check_room(node, &key, extent, status)) {
        closer_take(fd, (uintptr_t)node);
        return NULL;
    }
    struct slab *slab = NEW(struct slab);
    *slab = (struct slab){.id = ++node->last_id,
                          .fd = fd,
                          .key = key,
                          .bytes = extent->slab_bytes,
                          .used_bytes = extent->slab_bytes,
                          .is_copied = extent->is_copied,
                          .holder = executor->key.holder,
                          .user = principal_in(executor->key.domain, executor->last_user)};
    if (extent->bytes <= MAX_PACKED_BYTES)
        slab->used_bytes = MIN(slab->bytes, aligned(&key, extent->bytes));
    const struct job_attachment *payer = job_attachment_find(executor, inquiry->attachment);
    if (payer) {
        slab->user = payer->principal;
        slab->process = payer->process;
        slab->budgets = payer->budgets;
    }
    if (!slab->is_copied)
        executor->memory[inquiry->device].region_bytes -= slab->bytes;
    HASH_ADD(hh, node->slabs, id, sizeof slab->id, slab);
    journal_add(&slab->item, &slab_kind);
    return slab;
}

struct slab *slab_pack(struct node *node, const struct shelf_key *key, uint64_t bytes,
                       uint64_t *offset)
{
    struct slab *slab = bytes <= MAX_PACKED_BYTES ? node->slabs : NULL;
    while (slab && !(bytes <= slab->bytes - slab->used_bytes && shelf_keys_equal(&slab->key, key)))
        slab = slab->hh.next;
    if (slab) {
        journal_touch(&slab->item);
        *offset = slab->used_bytes;
        slab->used_bytes = MIN(slab->bytes, slab->used_bytes + aligned(key, bytes));
    }
    return slab;
}

static struct slab_hold *hold_of(const struct slab *slab, const struct cached_executor *executor)
{
    struct slab_hold *hold = NULL;
    DL_SEARCH_SCALAR(slab->holds, hold, executor, executor);
    return hold;
}

void slab_hold(struct slab *slab, const struct cached_executor *executor)
{
    struct slab_hold *hold = hold_of(slab, executor);
    if (!hold) {
        hold = NEW(struct slab_hold);
        hold->executor = executor;
        DL_APPEND(slab->holds, hold);
    }
    hold->count++;
    journal_touch(&slab->item);
}

struct slab *slab_held(const struct cached_executor *executor, uint64_t id)
{
    struct slab *slab = NULL;
    HASH_FIND(hh, executor->node->slabs, &id, sizeof id, slab);
    return slab && hold_of(slab, executor) ? slab : NULL;
}

/* The last close frees the pages, which takes a while. */
static void free_if_unused(struct node *node, struct slab *slab)
{
    if (slab->names || slab->holds)
        return;
    if (!slab->is_copied)
        ledger_give_back(&slab->key.device->physical->ledger, slab->holder, slab->bytes);
    closer_take(slab->fd, (uintptr_t)node);
    HASH_DELETE(hh, node->slabs, slab);
    journal_remove(&slab->item);
    free(slab);
}

static void drop_hold(struct slab *slab, struct slab_hold *hold)
{
    struct node *node = hold->executor->node;
    DL_DELETE(slab->holds, hold);
    journal_touch(&slab->item);
    free(hold);
    free_if_unused(node, slab);
}

bool slab_let_go(const struct cached_executor *executor, uint64_t id, uint64_t count)
{
    struct slab *slab = slab_held(executor, id);
    struct slab_hold *hold = slab ? hold_of(slab, executor) : NULL;
    if (!hold || count > hold->count)
        return false;
    journal_touch(&slab->item);
    if (!(hold->count -= count))
        drop_hold(slab, hold);
    return true;
}

void slab_unname(struct node *node, struct slab *slab)
{
    if (!slab)
        return;
    slab->names--;
    free_if_unused(node, slab);
}

void slabs_forget(const struct cached_executor *executor)
{
    struct slab *slab = NULL;
    struct slab *next = NULL;
    HASH_ITER(hh, executor->node->slabs, slab, next) {
        struct slab_hold *hold = hold_of(slab, executor);
        if (hold)
            drop_hold(slab, hold);
    }
}

static void archive_holds(struct archive *archive, struct slab *slab)
{
    const struct slab_hold *each = NULL;
    size_t count = 0;
    DL_COUNT(slab->holds, each, count);
    each = slab->holds;
    for (count = archive_count(archive, count); count; count--) {
        struct slab_hold hold = each ? *each : (struct slab_hold){0};
        each = hold.next;
        KEEP_LINK(archive, hold.executor, EXECUTOR);
        KEEP(archive, hold.count);
        if (archive_reads(archive) && hold.executor) {
            slab_hold(slab, hold.executor);
            hold_of(slab, hold.executor)->count = hold.count;
        }
    }
}

static void archive_own_fields(struct archive *archive, struct slab *slab)
{
    KEEP(archive, slab->id);
    archive_fd(archive, &slab->fd);
    KEEP_AT_MOST(archive, slab->bytes, MOST_SAVED_BYTES);
    KEEP_AT_MOST(archive, slab->used_bytes, slab->bytes);
    KEEP(archive, slab->is_copied);
    archive_holder(archive, &slab->holder);
    KEEP(archive, slab->user);
    KEEP(archive, slab->process);
    archive_budgets(archive, &slab->budgets);
    archive_holds(archive, slab);
}

static void write_slab(struct archive *archive, struct journal_item *item)
{
    struct slab *slab = CONTAINER_OF(item, struct slab, item);
    shelf_key_archive(archive, &slab->key);
    archive_own_fields(archive, slab);
}

static struct journal_item *restore_slab(struct archive *archive, void *context)
{
    struct node *node = context;
    struct shelf_key key = {0};
    shelf_key_archive(archive, &key);
    if (!archive_is_sound(archive))
        return NULL;
    struct slab *slab = NEW(struct slab);
    slab->key = key;
    archive_own_fields(archive, slab);
    archive_charge(archive, key.device, slab->holder, slab->is_copied ? 0 : slab->bytes);
    HASH_ADD(hh, node->slabs, id, sizeof slab->id, slab);
    journal_add(&slab->item, &slab_kind);
    return &slab->item;
}

const struct record_kind slab_kind = {RECORD(SLAB), write_slab, restore_slab};

void slabs_resume(struct node *node)
{
    struct slab *slab = NULL;
    struct slab *next = NULL;
    HASH_ITER(hh, node->slabs, slab, next)
        free_if_unused(node, slab);
}
