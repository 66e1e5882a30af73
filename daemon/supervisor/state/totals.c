/* Totals grow by the difference between an executor's reports. The supervisor's loop. */
#include "daemon/supervisor/state/totals.h"

#include <sys/param.h>

#include "proto/base/clock.h"
#include "proto/base/heap.h"

struct user_totals *totals_of(struct node_device *device, uid_t uid)
{
    journal_touch(&device->item);
    for (size_t i = 0; i < device->total_count; i++)
        if (device->totals[i].uid == uid || i == MAX_TOTALS)
            return &device->totals[i];
    uid = device->total_count < MAX_TOTALS ? uid : NOBODY;
    APPEND(device->totals, device->total_count) = (struct user_totals){.uid = uid};
    return &device->totals[device->total_count - 1];
}

/* Reports are untrusted: a figure may fall, or be chosen to make a total wrap. */
static void advance(uint64_t *total, uint64_t known, uint64_t *reported)
{
    *reported = MAX(*reported, known);
    *total += MIN(*reported - known, INT64_MAX - *total);
}

void totals_update(struct job_attachment *attachment, Devmux__Usage *const *usage, size_t count)
{
    const struct executor_key *key = &attachment->executor->key;
    for (size_t i = 0; i < count && i < key->device_count; i++) {
        struct job_tenant *tenant = &attachment->tenants[i];
        struct user_totals *totals = totals_of(key->devices[i], attachment->credentials.uid);
        Devmux__Usage latest = *usage[i];
        latest.busy = MIN(latest.busy, WHOLE_DEVICE);
        advance(&totals->device_time_ns, tenant->usage.device_time_ns, &latest.device_time_ns);
        advance(&totals->launches, tenant->usage.launches, &latest.launches);
        tenant->usage = latest;
        tenant->counted_ns = clock_now();
    }
}

uint32_t tenant_busy_share(const struct job_tenant *tenant)
{
    return clock_now() - tenant->counted_ns < 2 * SECOND ? tenant->usage.busy : 0;
}

void totals_depart(struct job_attachment *attachment)
{
    const struct executor_key *key = &attachment->executor->key;
    for (size_t i = 0; i < key->device_count; i++)
        busy_window_add(
            &totals_of(key->devices[i], attachment->credentials.uid)->departed, clock_now(),
            (uint64_t)tenant_busy_share(&attachment->tenants[i]) * BUSY_WINDOW_NS / WHOLE_DEVICE);
}

void totals_archive(struct archive *archive, struct node_device *device)
{
    size_t count = archive_number(archive, device->total_count, MAX_TOTALS + 1);
    if (archive_reads(archive)) {
        free(device->totals);
        device->totals = NEW_ARRAY(struct user_totals, count);
        device->total_count = count;
    }
    for (struct user_totals *each = device->totals; count--; each++) {
        KEEP(archive, each->uid);
        KEEP_AT_MOST(archive, each->device_time_ns, INT64_MAX);
        KEEP_AT_MOST(archive, each->launches, INT64_MAX);
        KEEP(archive, each->attaches);
        KEEP(archive, each->faults);
    }
}
