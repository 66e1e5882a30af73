/* Looking reservations up. The supervisor's loop. */
#include "daemon/supervisor/state/reservation_record.h"
#include "daemon/supervisor/state/saved_fields.h"
#include "proto/base/heap.h"

struct reservation *reservation_find(const struct node *node, struct holder holder,
                                     const struct physical_device *device)
{
    struct reservation *each = node->reservations;
    while (each && !(holders_equal(each->holder, holder) &&
                     (holder.command || each->device->physical == device)))
        each = each->next;
    return each;
}

struct reservation *reservation_of_budgets(const struct node *node, principal_id user,
                                           const struct budgets *budgets)
{
    struct reservation *found = NULL;
    for (size_t i = budgets->count; i-- && !found;)
        found = reservation_find(node, (struct holder){user, budgets->items[i].id}, NULL);
    return found;
}

struct reservation *reservation_around(const struct node *node, const struct reservation *inner)
{
    struct holder outer = {inner->holder.user, inner->outer};
    return inner->holder.command ? reservation_find(node, outer, inner->device->physical) : NULL;
}

static Devmux__Reservation describe(const struct reservation *reservation,
                                    const struct node_device *device, uint64_t bytes)
{
    Devmux__Reservation entry = DEVMUX__RESERVATION__INIT;
    entry.pid = (uint32_t)reservation->pid;
    entry.uid = reservation->uid;
    entry.name = (char *)reservation->name;
    entry.priority = reservation->priority;
    entry.device = device->info->id;
    entry.bytes = bytes;
    return entry;
}

Devmux__Reservation reservation_describe(const struct reservation *reservation)
{
    Devmux__Reservation entry = describe(reservation, reservation->device, reservation->bytes);
    struct ledger_figures figures =
        ledger_figures_of(&reservation->device->physical->ledger, reservation->holder);
    entry.unused_bytes = figures.unused;
    entry.owed_bytes = reservation->bytes - figures.reserved;
    return entry;
}

Devmux__Reservation reservation_wish_describe(const struct reservation_wish *wish)
{
    const struct node_device *first = wish->devices[0];
    Devmux__Reservation entry =
        describe(&wish->wanted, first, portion_of(wish->size, first->info->memory_bytes));
    entry.priority = wish->rank;
    entry.place = wish->place;
    return entry;
}

void reservation_archive(struct archive *archive, struct reservation *reservation)
{
    archive_holder(archive, &reservation->holder);
    KEEP(archive, reservation->outer);
    KEEP_AT_MOST(archive, reservation->bytes, MOST_SAVED_BYTES);
    KEEP_TEXT(archive, reservation->domain);
    archive_budgets(archive, &reservation->budgets);
    archive_check(archive,
                  reservation->holder.command && reservation->budgets.count &&
                      reservation->outer != reservation->holder.command,
                  "no command");
    KEEP(archive, reservation->pid);
    KEEP(archive, reservation->uid);
    KEEP_TEXT(archive, reservation->name);
    archive_priority(archive, &reservation->priority);
}

void reservation_wish_archive(struct archive *archive, struct reservation_wish **kept)
{
    size_t count = archive_count(archive, *kept ? (*kept)->device_count : 0);
    if (!count)
        return;
    if (!*kept)
        *kept = must(calloc(1, sizeof **kept + count * sizeof(void *)));
    struct reservation_wish *wish = *kept;
    wish->device_count = count;
    for (size_t i = 0; i < count; i++)
        KEEP_PARENT(archive, wish->devices[i], DEVICE);
    reservation_archive(archive, &wish->wanted);
    archive_portion(archive, &wish->size);
    KEEP(archive, wish->arrival);
    KEEP(archive, wish->call);
    KEEP(archive, wish->told_place);
    KEEP(archive, wish->waits);
}
