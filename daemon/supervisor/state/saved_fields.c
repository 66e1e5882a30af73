/* Writing and checking them. The supervisor's loop. */
#include "daemon/supervisor/state/saved_fields.h"

void archive_holder(struct archive *archive, struct holder *holder)
{
    KEEP(archive, holder->user);
    KEEP(archive, holder->command);
}

void archive_portion(struct archive *archive, struct portion *portion)
{
    KEEP(archive, portion->bytes);
    KEEP_AT_MOST(archive, portion->share, WHOLE_DEVICE);
}

void archive_budgets(struct archive *archive, struct budgets *budgets)
{
    KEEP_AT_MOST(archive, budgets->count, MAX_BUDGETS);
    for (struct budget *each = budgets->items; each < budgets->items + budgets->count; each++) {
        KEEP(archive, each->id);
        archive_portion(archive, &each->memory);
        KEEP_AT_MOST(archive, each->device_time, WHOLE_DEVICE);
    }
}

void archive_drain(struct archive *archive, struct drain *drain)
{
    KEEP(archive, drain->is_on);
    KEEP(archive, drain->deadline_ns);
}

void archive_priority(struct archive *archive, Devmux__Priority *priority)
{
    KEEP_AT_MOST(archive, *priority, DEVMUX__PRIORITY__PRIORITY_HIGH);
}

void archive_charge(struct archive *archive, struct node_device *device, struct holder holder,
                    uint64_t bytes)
{
    if (archive_is_sound(archive))
        archive_check(archive,
                      ledger_lease(&device->physical->ledger, INT64_MAX, holder, bytes, bytes) ==
                          bytes,
                      "more memory than there can be");
}
