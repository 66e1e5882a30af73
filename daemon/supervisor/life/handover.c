/* Saved named tensors, and records of lost ones. The supervisor's loop. */
#include "daemon/supervisor/life/handover.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/sharing/memory_use.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/unsealed_names.h"
#include "proto/base/heap.h"

enum {
    MAX_SUCCESSORS = 16, /* that may fail to start before the tensors are lost: about a minute */
    MAX_LOSSES = 1024,
    SLOWEST_BYTES_PER_SECOND = 32 << 20, /* at which a successor may copy them back */
    LEAST_COPY_SECONDS = 10,
};

/* Named tensors between two executors. It is the old one's until that ends, and then the
 * successor's. */
struct saved_tensors {
    int fd;
    struct status cause;
    bool is_complete, is_handed_over;
    unsigned successors;
    uint64_t region_bytes[MAX_EXECUTOR_DEVICES], charged_bytes[MAX_EXECUTOR_DEVICES];
};

struct loss {
    struct loss *prev, *next;
    struct journal_item item;
    struct executor_key key;
    struct status account; /* what later look-ups are told */
    const struct node_device *device;
    uint64_t shutdown_id; /* of the usage query, if an administrator asked for it */
};

void handover_begin(struct cached_executor *executor, const struct status *cause)
{
    int fd = memfd_create("named tensors", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0) {
        log_error("executor %d cannot end, for want of a memfd for its named tensors: %m",
                  child_pid(executor->child));
        return;
    }
    *(executor->saved = NEW(struct saved_tensors)) = (struct saved_tensors){fd, *cause};
    Devmux__Order order = ORDER(BEQUEATH, bequeath, &empty_message);
    child_order(executor->child, &order, fd);
}

const struct status *handover_cause(const struct cached_executor *executor)
{
    return executor->saved && executor->ready ? &executor->saved->cause : NULL;
}

bool handover_hear(struct cached_executor *executor, const Devmux__Bequest *bequest,
                   struct status *status)
{
    struct saved_tensors *saved = executor->saved;
    size_t count = executor->key.device_count;
    if (!saved || bequest->n_region_bytes != count || bequest->n_charged_bytes != count)
        return invalid(status, "it reported a bequest that makes no sense");
    for (size_t i = 0; i < count; i++) {
        if (bequest->region_bytes[i] > executor->memory[i].region_bytes)
            return invalid(status, "it bequeathed more than it held");
        saved->region_bytes[i] = bequest->region_bytes[i];
        saved->charged_bytes[i] = bequest->charged_bytes[i];
    }
    saved->is_complete =
        fcntl(saved->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) == 0;
    return saved->is_complete || invalid(status, "its named tensors cannot be sealed: %m");
}

uint32_t handover_saved(const struct cached_executor *executor)
{
    const struct saved_tensors *saved = executor->saved;
    if (!saved || !saved->is_complete || saved->successors == MAX_SUCCESSORS ||
        executor->node->stopping)
        return 0;
    return executor->has_names & ~executor->discarded;
}

/* The latest, of those on `device` unless that is NULL. */
static struct loss *find_loss(const struct node *node, const struct executor_key *key,
                              const struct node_device *device)
{
    struct loss *found = NULL;
    for (struct loss *loss = node->losses; loss; loss = loss->next)
        if ((!device || loss->device == device) && executor_keys_equal(&loss->key, key))
            found = loss;
    return found;
}

static void drop_loss(struct node *node, struct loss *loss)
{
    DL_DELETE(node->losses, loss);
    journal_remove(&loss->item);
    free(loss);
}

static struct loss *add_loss(struct node *node, const struct loss *made)
{
    struct loss *loss = memcpy(NEW(struct loss), made, sizeof *made);
    DL_APPEND(node->losses, loss);
    journal_add(&loss->item, &loss_kind);
    return loss;
}

static void archive_loss(struct archive *archive, struct journal_item *item)
{
    struct loss *loss = CONTAINER_OF(item, struct loss, item);
    executor_key_archive(archive, &loss->key);
    KEEP_PARENT(archive, loss->device, DEVICE);
    archive_status(archive, &loss->account);
    KEEP(archive, loss->shutdown_id);
}

static struct journal_item *restore_loss(struct archive *archive, void *node)
{
    struct loss loss = {0};
    archive_loss(archive, &loss.item);
    return archive_is_sound(archive) ? &add_loss(node, &loss)->item : NULL;
}

const struct record_kind loss_kind = {RECORD(LOSS), archive_loss, restore_loss};

const char *handover_loss(const struct node *node, const struct executor_key *key)
{
    const struct loss *loss = find_loss(node, key, NULL);
    struct shelf_key shelf = shelf_key_of(key, 0);
    return loss ? loss->account.message : catalogue_loss(node, &shelf);
}

void handover_forget_loss(struct node *node, const struct executor_key *key)
{
    for (struct loss *loss = NULL; (loss = find_loss(node, key, NULL));)
        drop_loss(node, loss);
}

bool handover_discarded(const struct node *node, uint64_t shutdown_id,
                        const struct node_device *device)
{
    const struct loss *loss = node->losses;
    while (loss && !(loss->shutdown_id == shutdown_id && loss->device == device))
        loss = loss->next;
    return loss || catalogue_discarded(node, shutdown_id, device);
}

void handover_clear(struct node *node)
{
    while (node->losses)
        drop_loss(node, node->losses);
}

static void keep_loss(const struct cached_executor *executor, const struct node_device *device,
                      const struct status *account)
{
    struct node *node = executor->node;
    struct loss *loss = find_loss(node, &executor->key, device);
    if (loss)
        drop_loss(node, loss);
    size_t count = 0;
    DL_COUNT(node->losses, loss, count);
    if (count == MAX_LOSSES)
        drop_loss(node, node->losses);
    add_loss(node, &(struct loss){.key = executor->key,
                                  .account = *account,
                                  .device = device,
                                  .shutdown_id = executor->shutdown_id});
}

static void report_loss(struct cached_executor *executor, size_t index, const struct status *cause)
{
    struct node *node = executor->node;
    const struct executor_key *key = &executor->key;
    const char *device = key->devices[index]->info->id;
    bool was_asked = node->stopping || (executor->discarded >> index & 1);
    struct status account;
    status_set(&account, CODE_DATA_LOSS, REASON_EXECUTOR_LOST,
               "the named tensors on %s were %s with their executor: %s", device,
               was_asked ? "discarded" : "lost", cause->message);
    /* A daemon that serves a command always discards them in the end, which is no news. */
    log_about(!was_asked                               ? LOG_LEVEL_ERROR
              : node->stopping && node->serves_command ? LOG_LEVEL_INFO
                                                       : LOG_LEVEL_NOTICE,
              (struct log_subject){device}, "domain %s%s%s: %s", key->domain,
              *key->group ? ", group " : "", key->group, account.message);
    if (node->stopping || domain_is_dissolved(node, key->domain))
        return;
    events_note_owner(node, device, key->domain, executor->last_user, &account);
    keep_loss(executor, key->devices[index], &account);
}

static void pass_on(struct cached_executor *executor, struct cached_executor *successor)
{
    struct saved_tensors *saved = executor->saved;
    successor->has_names = handover_saved(executor);
    successor->last_user = executor->last_user;
    successor->saved = saved;
    executor->saved = NULL;
    saved->successors++;
    saved->is_handed_over = false;
    memory_use_pass_on(executor, successor);
    unsealed_names_pass_on(executor, successor);
    for (size_t i = 0; i < executor->key.device_count; i++) {
        if (!(successor->has_names >> i & 1))
            continue;
        struct held_memory *from = &executor->memory[i];
        successor->memory[i].region_bytes = MIN(saved->region_bytes[i], from->region_bytes);
        successor->memory[i].charged[0] = MIN(saved->charged_bytes[i], from->charged[0]);
        from->region_bytes -= successor->memory[i].region_bytes;
        from->charged[0] -= successor->memory[i].charged[0];
    }
    const char *device = executor->key.devices[0]->info->id;
    log_about(LOG_LEVEL_NOTICE, (struct log_subject){device},
              "domain %s: the named tensors on %s move to a new executor: %s", executor->key.domain,
              device, saved->cause.message);
}

void handover_settle(struct cached_executor *executor, struct cached_executor *successor,
                     const struct status *cause)
{
    uint32_t lost = executor->key.is_private ? 0 : executor->has_names & ~handover_saved(executor);
    struct status why = *cause;
    const struct status *order = handover_cause(executor);
    if (order && executor->saved->is_complete && !executor->node->stopping)
        why = *order;
    else if (order && !executor->node->stopping && (lost & ~executor->discarded))
        status_prefix(&why, "%s, and they could not be saved", order->message);
    for (size_t i = 0; i < executor->key.device_count; i++)
        if (lost >> i & 1)
            report_loss(executor, i, &why);
    if (successor)
        pass_on(executor, successor);
    handover_finish(executor);
}

uint64_t handover_copy_time(const struct cached_executor *successor)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < successor->key.device_count; i++)
        bytes += successor->saved->region_bytes[i];
    return (LEAST_COPY_SECONDS + bytes / SLOWEST_BYTES_PER_SECOND) * SECOND;
}

bool handover_send(struct cached_executor *successor, struct status *status)
{
    if (!successor->saved || successor->saved->is_handed_over)
        return invalid(status, "it claimed named tensors that are not its own");
    successor->saved->is_handed_over = true;
    Devmux__Order order = ORDER(INHERIT, inherit, successor->has_names);
    child_order(successor->child, &order, successor->saved->fd);
    return true;
}

/* The last close of the memfd frees all its pages, which takes a while. */
void handover_finish(struct cached_executor *executor)
{
    if (executor->saved)
        closer_take(executor->saved->fd, (uintptr_t)executor->node);
    memory_use_prune(executor);
    free(executor->saved);
    executor->saved = NULL;
}

void handover_archive(struct archive *archive, struct cached_executor *executor)
{
    if (!KEEP_OPTIONAL(archive, executor->saved))
        return;
    struct saved_tensors *saved = executor->saved;
    archive_fd(archive, &saved->fd);
    archive_status(archive, &saved->cause);
    KEEP(archive, saved->is_complete);
    KEEP(archive, saved->is_handed_over);
    KEEP_AT_MOST(archive, saved->successors, MAX_SUCCESSORS);
    for (size_t i = 0; i < executor->key.device_count; i++) {
        KEEP(archive, saved->region_bytes[i]);
        KEEP(archive, saved->charged_bytes[i]);
    }
}

bool handover_is_sent(const struct cached_executor *successor)
{
    return successor->saved && successor->saved->is_handed_over;
}
