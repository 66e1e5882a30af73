/* The devices themselves are found afresh by each supervisor. The supervisor's loop. */
#include "daemon/supervisor/state/node_record.h"

#include <sys/param.h>

#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "daemon/supervisor/state/totals.h"

static void archive_node(struct archive *archive, struct journal_item *item)
{
    struct node *node = CONTAINER_OF(item, struct node, item);
    struct origin earlier = {""};
    struct origin *origin = archive_reads(archive) ? &earlier : &node->origin;
    KEEP_TEXT(archive, origin->text);
    if (archive_reads(archive))
        node->follows_other = strcmp(earlier.text, node->origin.text) != 0;
    KEEP_AT_MOST(archive, node->last_id, INT64_MAX);
    KEEP(archive, node->last_sealed_ns);
    /* The drain that comes before a stop ends with this supervisor. */
    archive_drain(archive, node->after_drain ? &(struct drain){0} : &node->drain);
    size_t count = archive_number(archive, LENGTH(node->refusals), LENGTH(node->refusals));
    for (size_t i = 0; i < count; i++)
        KEEP(archive, node->refusals[i]);
}

static struct journal_item *restore_node(struct archive *archive, void *context)
{
    struct node *node = context;
    archive_node(archive, &node->item);
    return &node->item;
}

const struct record_kind node_kind = {RECORD(NODE), archive_node, restore_node};

/* Ordinals can change between two supervisors. A UUID does not. */
struct identification {
    char platform[MAX_NAME + 1], id[MAX_NAME + 1], uuid[MAX_NAME + 1], name[MAX_NAME + 1];
    uint32_t twin_index;
};

static bool is_identified(const Devmux__Device *info, const struct identification *saved)
{
    return strcmp(info->platform, saved->platform) == 0 && strcmp(info->uuid, saved->uuid) == 0 &&
           (*info->uuid ? info->twin_index == saved->twin_index
                        : strcmp(info->id, saved->id) == 0 && strcmp(info->name, saved->name) == 0);
}

static void archive_device(struct archive *archive, struct node_device *device)
{
    /* One that returns does not undo a drain of its hardware under another name. */
    struct drain drain = device->physical->drain;
    archive_drain(archive, &drain);
    if (drain.is_on)
        device->physical->drain = drain;
    KEEP(archive, device->executors_lost);
    KEEP(archive, device->suspends);
    KEEP(archive, device->wakes);
    KEEP(archive, device->swap_time_ns);
    KEEP(archive, device->is_suspect);
    struct status failure = {0};
    archive_text(archive, archive_reads(archive) ? failure.message : device->info->failure,
                 sizeof failure.message);
    if (archive_reads(archive))
        node_device_set_failure(device, failure.message);
    totals_archive(archive, device);
    arbiter_archive_debts(archive, archive_reads(archive) ? &device->physical->arbiter
                                                          : &device->own.arbiter);
}

static void write_device(struct archive *archive, struct journal_item *item)
{
    struct node_device *device = CONTAINER_OF(item, struct node_device, item);
    char *texts[] = {device->info->platform, device->info->id, device->info->uuid,
                     device->info->name};
    for (size_t i = 0; i < LENGTH(texts); i++)
        archive_text(archive, texts[i], MAX_NAME + 1);
    KEEP(archive, device->info->twin_index);
    archive_device(archive, device);
}

static struct node_device *keep_absent(struct inventory *inventory, struct identification *saved)
{
    Devmux__Device info = DEVMUX__DEVICE__INIT;
    info.platform = saved->platform;
    info.id = saved->id;
    info.uuid = saved->uuid;
    info.name = saved->name;
    info.twin_index = saved->twin_index;
    struct node_device *device = inventory_add_absent(inventory, &info);
    journal_add(&device->item, &device_kind);
    return device;
}

static struct journal_item *restore_device(struct archive *archive, void *context)
{
    struct inventory *inventory = &((struct node *)context)->inventory;
    struct identification saved = {0};
    char *texts[] = {saved.platform, saved.id, saved.uuid, saved.name};
    for (size_t i = 0; i < LENGTH(texts); i++)
        archive_text(archive, texts[i], MAX_NAME + 1);
    KEEP(archive, saved.twin_index);
    for (size_t i = 0; i < inventory->list.n_devices; i++) {
        if (is_identified(inventory->list.devices[i], &saved)) {
            archive_device(archive, &inventory->devices[i]);
            return &inventory->devices[i].item;
        }
    }
    struct node_device *absent = keep_absent(inventory, &saved);
    archive_device(archive, absent);
    const char *reason = "";
    for (size_t i = 0; i < inventory->list.n_platforms; i++)
        if (strcmp(inventory->list.platforms[i]->name, saved.platform) == 0)
            reason = inventory->list.platforms[i]->reason;
    archive_orphan(archive, "%s (%s) is in use, and is not found now%s%s", saved.id, saved.name,
                   *reason ? ", since " : "", reason);
    return &absent->item;
}

const struct record_kind device_kind = {RECORD(DEVICE), write_device, restore_device,
                                        .outlasts_absence = true};

void node_keep(struct node *node)
{
    journal_add(&node->item, &node_kind);
    journal_always_write(&node->item);
    for (size_t i = 0; i < node->inventory.list.n_devices; i++)
        journal_add(&node->inventory.devices[i].item, &device_kind);
}

void node_forget_absent(struct node *node)
{
    struct inventory *inventory = &node->inventory;
    for (size_t i = inventory->absent_count; i--;) {
        struct node_device *device = inventory->absent[i];
        const struct grant *grant = node->grants;
        while (grant && (grant->has_any_device || !grant_share_of(grant, device)))
            grant = grant->next;
        if (grant || device->own.drain.is_on)
            continue;
        journal_remove(&device->item);
        inventory_drop_absent(inventory, i);
    }
}
