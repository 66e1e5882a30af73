/* An executor is believed only within the sizes of its devices. The supervisor's loop. */
#include "daemon/supervisor/sharing/residences.h"

#include <sys/param.h>

#include "daemon/log.h"
#include "daemon/supervisor/sharing/holds.h"
#include "daemon/supervisor/sharing/room.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/units.h"

/* A move is no longer counted on after this, and a second for each SLOWEST_RATE bytes. */
#define ORDER_TIME (15 * SECOND)
#define SLOWEST_RATE (UINT64_C(32) << 20)

/* Nor is the memory of a job that has left, whose kernel may never end. */
#define ENDING_TIME (3 * SECOND)

#define AFTER_FAILED_SUSPEND (10 * SECOND)
#define AFTER_FAILED_WAKE SECOND

static const struct swap_rules *rules_of(const struct job_attachment *attachment)
{
    return &attachment->executor->node->config->swap_rules;
}

static bool has_order(const struct residence_record *record)
{
    return record->swap.place == SWAP_LEAVING || record->swap.place == SWAP_ARRIVING;
}

static uint64_t movable_bytes(const struct job_attachment *attachment)
{
    uint64_t total = 0;
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        total += attachment->tenants[i].movable_bytes;
    return total;
}

bool residence_waits(const struct job_attachment *attachment)
{
    const struct residence_record *record = &attachment->residence;
    if (attachment->ending || (record->hold && record->is_suspended))
        return false;
    return record->short_bytes ||
           (record->is_suspended && (record->is_wanted || record->is_called));
}

static bool must_stay(const struct job_attachment *attachment, uint64_t now)
{
    const struct residence_record *record = &attachment->residence;
    return attachment->ending || record->lacks_host_room || now < record->left_alone_ns ||
           domain_is_lodged(attachment->executor->node, attachment->executor->key.domain);
}

void residence_refresh(struct job_attachment *attachment, uint64_t now)
{
    struct residence_record *record = &attachment->residence;
    struct swap_job *swap = &record->swap;
    job_attachment_touch(attachment);
    if (attachment->ending && !record->due_ns)
        record->due_ns = now + ENDING_TIME;
    swap->process = attachment->process;
    swap->priority = attachment->terms.priority;
    /*
     * Executors answer at different times, so what each has said is brought to one moment. An order
     * to suspend a job for being idle is refused if it has worked since.
     */
    swap->quiet_ns = record->quiet_since_ns ? now - MIN(now, record->quiet_since_ns) : 0;
    swap->copy_bytes =
        movable_bytes(attachment) - MIN(movable_bytes(attachment), record->host_bytes);
    swap->is_exempt = has_order(record) ? now > record->due_ns : must_stay(attachment, now);
    if (swap->waits == residence_waits(attachment))
        return;
    swap_set_waiting(swap, !swap->waits, rules_of(attachment), now);
    record->since_id = attachment->executor->node->last_id;
}

uint64_t residence_need(const struct job_attachment *attachment, size_t index)
{
    const struct residence_record *record = &attachment->residence;
    return attachment->tenants[index].vacant_bytes +
           (record->short_device == index ? record->short_bytes : 0);
}

uint64_t residences_host_room(const struct node *node)
{
    uint64_t room = node->config->suspend_memory;
    for (const struct cached_executor *executor = node->executors; executor;
         executor = executor->next) {
        for (const struct job_attachment *each = executor->attachments; each; each = each->next) {
            const struct residence_record *record = &each->residence;
            room -= MIN(room, record->swap.place == SWAP_LEAVING
                                  ? MAX(record->host_bytes, record->allowed_bytes)
                                  : record->host_bytes);
        }
    }
    return room;
}

static void send_order(struct job_attachment *attachment, const Devmux__Order *order,
                       enum swap_place place)
{
    struct residence_record *record = &attachment->residence;
    job_attachment_touch(attachment);
    record->swap.place = place;
    record->swap.is_exempt = false;
    record->ordered_ns = clock_now();
    record->due_ns =
        record->ordered_ns + ORDER_TIME + movable_bytes(attachment) / SLOWEST_RATE * SECOND;
    child_order(attachment->executor->child, order, -1);
}

/* It may have grown since its executor last spoke, so it is allowed all that the executor holds. */
void residence_suspend(struct job_attachment *attachment, uint64_t if_quiet_ns)
{
    const struct cached_executor *executor = attachment->executor;
    struct residence_record *record = &attachment->residence;
    uint64_t most = 0;
    for (size_t i = 0; i < executor->key.device_count; i++) {
        uint64_t held = executor->memory[i].region_bytes;
        for (const struct job_attachment *each = executor->attachments; each; each = each->next)
            held -=
                each == attachment || record->hold ? 0 : MIN(held, each->tenants[i].movable_bytes);
        most += MAX(held, attachment->tenants[i].movable_bytes);
    }
    Devmux__Suspend order = DEVMUX__SUSPEND__INIT;
    order.attachment = attachment->id;
    order.if_quiet_ns = if_quiet_ns;
    order.host_bytes =
        MIN(residences_host_room(executor->node), most - MIN(most, record->host_bytes));
    record->allowed_bytes = record->host_bytes + order.host_bytes;
    send_order(attachment, &ORDER(SUSPEND, suspend, &order), SWAP_LEAVING);
}

void residence_grant(struct job_attachment *attachment)
{
    struct cached_executor *executor = attachment->executor;
    uint64_t bytes[MAX_EXECUTOR_DEVICES];
    Devmux__Room order = DEVMUX__ROOM__INIT;
    order.attachment = attachment->id;
    order.bytes = bytes;
    order.n_bytes = executor->key.device_count;
    for (size_t i = 0; i < order.n_bytes; i++) {
        bytes[i] =
            room_take(executor, i, residence_need(attachment, i), residence_need(attachment, i));
        executor->memory[i].region_bytes += bytes[i];
        attachment->tenants[i].movable_bytes += bytes[i];
    }
    send_order(attachment, &ORDER(ROOM, room, &order), SWAP_ARRIVING);
}

static void complain(struct job_attachment *attachment, struct status *why)
{
    status_prefix(why, "job %d (%s) stays suspended", (int)attachment->credentials.pid,
                  attachment->name);
    holds_fail(attachment, true, why);
    if (attachment->residence.has_complained)
        return;
    attachment->residence.has_complained = true;
    events_note(attachment, DEVMUX__EVENT__KIND__REFUSAL, why);
    log_notice("%s", why->message);
}

void residence_refuse(struct job_attachment *attachment, const char *why)
{
    const struct cached_executor *executor = attachment->executor;
    struct status refusal;
    if (!attachment->residence.short_bytes) {
        size_t index = 0;
        while (index + 1 < executor->key.device_count &&
               residence_need(attachment, index) <= room_for(executor, index))
            index++;
        (void)room_refuse(executor->key.devices[index], executor->key.holder, &refusal);
        (void)fail_as(&refusal, refusal.code, refusal.reason, "it needs %s, and %s; %s",
                      format_size(residence_need(attachment, index)).text, refusal.message,
                      *why ? why : "suspending others cannot make that room");
        complain(attachment, &refusal);
        return;
    }
    status_set(&refusal, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL, "%s", why);
    Devmux__Status message = status_to_message(&refusal);
    Devmux__Room order = DEVMUX__ROOM__INIT;
    order.attachment = attachment->id;
    order.refusal = &message;
    order.refused_bytes = attachment->residence.short_bytes;
    send_order(attachment, &ORDER(ROOM, room, &order), SWAP_ARRIVING);
}

static void take_facts(struct job_attachment *attachment, const Devmux__Residence *report,
                       uint64_t now)
{
    const struct executor_key *key = &attachment->executor->key;
    struct residence_record *record = &attachment->residence;
    uint64_t all_devices = 0;
    for (size_t i = 0; i < key->device_count; i++) {
        uint64_t capacity = key->devices[i]->info->memory_bytes;
        attachment->tenants[i].movable_bytes = MIN(report->movable_bytes[i], capacity);
        attachment->tenants[i].vacant_bytes = MIN(report->vacant_bytes[i], capacity);
        all_devices += capacity;
    }
    record->is_suspended = report->is_suspended;
    record->is_wanted = report->is_wanted;
    record->lacks_host_room = report->lacks_host_room;
    record->host_bytes = MIN(report->host_bytes, MIN(all_devices, record->allowed_bytes));
    record->short_device = report->short_device;
    record->short_bytes = MIN(report->short_bytes, INT64_MAX);
    record->swap.place = report->is_suspended ? SWAP_SUSPENDED : SWAP_RESIDENT;
    record->swap.is_hurried = report->short_bytes && report->is_hurried;
    record->quiet_since_ns = report->quiet_ns ? now - MIN(now - 1, report->quiet_ns) : 0;
}

static const char *reason_text(const struct residence_record *record)
{
    static const char *const texts[] = {
        [SWAP_IDLE] = ", since it was idle",
        [SWAP_OUTRANKED] = ", for a job of a higher class",
        [SWAP_TURN_OVER] = ", since its turn was over",
        [SWAP_JUNIOR] = ", for a job whose turn came first",
        [SWAP_BEHIND_RESERVATION] = ", for a reservation that was asked for before it came",
        [SWAP_SAFE] = "",
    };
    if (!record->is_suspended)
        return "";
    return record->hold ? ", by devctl suspend" : texts[record->swap.reason];
}

static void note_move(struct job_attachment *attachment, uint64_t ns, uint64_t now)
{
    struct residence_record *record = &attachment->residence;
    const struct executor_key *key = &attachment->executor->key;
    bool is_out = record->is_suspended;
    uint64_t bytes = 0;
    for (size_t i = 0; i < key->device_count; i++) {
        struct physical_device *device = key->devices[i]->physical;
        bytes +=
            is_out ? attachment->tenants[i].vacant_bytes : attachment->tenants[i].movable_bytes;
        swap_note_move(&record->swap, is_out, ns, &device->swap.calm_until_ns, now);
        *(is_out ? &key->devices[i]->suspends : &key->devices[i]->wakes) += 1;
        key->devices[i]->swap_time_ns += ns;
        journal_touch(&key->devices[i]->item);
    }
    record->has_complained = record->is_called = false;
    struct status note;
    status_set(&note, CODE_OK, REASON_NONE, "%s %s in %s%s", format_size(bytes).text,
               is_out ? "went to the host" : "came back", format_duration(ns).text,
               reason_text(record));
    events_note(attachment, is_out ? DEVMUX__EVENT__KIND__SUSPEND : DEVMUX__EVENT__KIND__WAKE,
                &note);
    log_info("job %d (%s): %s", (int)attachment->credentials.pid, attachment->name, note.message);
}

/* An order goes by the latest report, and the job may since have grown, or dropped kept copies. */
static bool has_outgrown(const struct job_attachment *attachment, uint64_t ordered_bytes)
{
    uint64_t movable = movable_bytes(attachment);
    uint64_t needed = movable - MIN(movable, attachment->residence.host_bytes);
    return needed > ordered_bytes && needed <= residences_host_room(attachment->executor->node);
}

static void note_failure(struct job_attachment *attachment, const Devmux__Status *failure,
                         uint64_t ordered_bytes, uint64_t now)
{
    struct residence_record *record = &attachment->residence;
    struct status why;
    status_from_message(&why, failure);
    if (record->is_suspended) {
        record->left_alone_ns = now + AFTER_FAILED_WAKE;
        complain(attachment, &why);
        return;
    }
    /* Such a job has only moved on, and what it has said of itself is enough to judge it again. */
    if (why.code == CODE_ABORTED ||
        (why.code == CODE_RESOURCE_EXHAUSTED && has_outgrown(attachment, ordered_bytes)))
        return;
    record->left_alone_ns = now + AFTER_FAILED_SUSPEND;
    status_prefix(&why, "job %d (%s) cannot be suspended", (int)attachment->credentials.pid,
                  attachment->name);
    log_info("%s", why.message);
    holds_fail(attachment, false, &why);
}

bool residences_hear(struct cached_executor *executor, const Devmux__Residence *report,
                     struct status *status)
{
    size_t count = executor->key.device_count;
    struct job_attachment *attachment = job_attachment_find(executor, report->attachment);
    if (report->n_movable_bytes != count || report->n_vacant_bytes != count ||
        report->short_device >= count ||
        (attachment && report->answers && !has_order(&attachment->residence)))
        return invalid(status, "it reported a job's memory in a way that makes no sense");
    /* One that crossed an order is out of date. */
    if (!attachment || report->answers != has_order(&attachment->residence))
        return true;
    struct residence_record *record = &attachment->residence;
    bool was_suspended = record->is_suspended;
    uint64_t ordered_bytes = record->allowed_bytes - MIN(record->allowed_bytes, record->host_bytes);
    uint64_t now = clock_now();
    take_facts(attachment, report, now);
    if (!report->answers)
        return true;
    record->due_ns = 0;
    /* So that what it waits for next is a wait of its own. */
    swap_set_waiting(&record->swap, false, rules_of(attachment), now);
    if (report->failure)
        note_failure(attachment, report->failure, ordered_bytes, now);
    else if (record->is_suspended != was_suspended)
        note_move(attachment, MIN(report->moved_ns, now - record->ordered_ns), now);
    return true;
}
