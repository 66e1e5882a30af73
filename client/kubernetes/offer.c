/* The devices that pods may have, cut into units of memory. Plain logic. */
#include "client/kubernetes/offer.h"

#include <inttypes.h>

#include "proto/base/heap.h"
#include "proto/base/units.h"

_Static_assert((int)MAX_UNITS <= (int)MAX_WEIGHT, "a grant of every unit must be a valid weight");

static const Devmux__DeviceLoad *load_of(const Devmux__JobList *loads, const char *id)
{
    for (size_t i = 0; i < loads->n_devices; i++)
        if (strcmp(loads->devices[i]->id, id) == 0)
            return loads->devices[i];
    return NULL;
}

static bool is_wanted(const struct offer_settings *settings, const Devmux__Device *device)
{
    for (size_t i = 0; i < settings->name_count; i++)
        if (device_name_matches(&settings->names[i], device))
            return true;
    return !settings->name_count && !device->is_cpu;
}

/* One GPU can appear under two platforms, and has its memory only once. */
static bool has_hardware(const struct offer *offer, const Devmux__JobList *loads,
                         const char *hardware)
{
    for (size_t i = 0; i < offer->device_count; i++)
        if (strcmp(load_of(loads, offer->devices[i].id)->hardware, hardware) == 0)
            return true;
    return false;
}

static void choose_prefix(const struct offer *offer, const Devmux__Device *device,
                          char prefix[MAX_UNIT_PREFIX + 1])
{
    size_t length = strlen(device->uuid);
    bool is_usable = length && length <= MAX_UNIT_PREFIX &&
                     strspn(device->uuid, "0123456789abcdefABCDEFGIMPU-") == length;
    for (size_t i = 0; i < offer->device_count; i++)
        is_usable &= strcmp(offer->devices[i].prefix, device->uuid) != 0;
    if (is_usable)
        snprintf(prefix, MAX_UNIT_PREFIX + 1, "%s", device->uuid);
    else
        snprintf(prefix, MAX_UNIT_PREFIX + 1, "%s.%" PRIu32, device->platform, device->ordinal);
}

bool offer_make(const struct offer_settings *settings, const Devmux__DeviceList *list,
                const Devmux__JobList *loads, struct offer *offer, struct status *status)
{
    *offer = (struct offer){.unit_bytes = settings->unit_bytes};
    for (size_t i = 0; i < list->n_devices; i++) {
        const Devmux__Device *device = list->devices[i];
        const Devmux__DeviceLoad *load = load_of(loads, device->id);
        uint64_t count = load ? load->memory_bytes / offer->unit_bytes : 0;
        if (!count || !is_wanted(settings, device) || has_hardware(offer, loads, load->hardware))
            continue;
        if (count > MAX_UNITS - offer->unit_count)
            return invalid(status, "the devices have more than %d units of %s; raise --unit",
                           MAX_UNITS, format_size(offer->unit_bytes).text);
        struct offered_device added = {
            .id = copy_text(device->id),
            .first_unit = offer->unit_count,
            .unit_count = (uint32_t)count,
            .trouble = *device->failure  ? copy_text(device->failure)
                       : device->drained ? copy_text("it is drained")
                                         : NULL,
        };
        choose_prefix(offer, device, added.prefix);
        APPEND(offer->devices, offer->device_count) = added;
        offer->unit_count += added.unit_count;
    }
    return offer->unit_count ||
           invalid(status, "no device %s has %s of memory; see --device and --unit",
                   settings->name_count ? "that was named" : "but the CPU",
                   format_size(offer->unit_bytes).text);
}

void offer_clear(struct offer *offer)
{
    for (size_t i = 0; i < offer->device_count; i++) {
        free(offer->devices[i].id);
        free(offer->devices[i].trouble);
    }
    free(offer->devices);
    *offer = (struct offer){0};
}

bool offer_equals(const struct offer *a, const struct offer *b)
{
    bool is_equal = a->device_count == b->device_count;
    for (size_t i = 0; is_equal && i < a->device_count; i++)
        is_equal = strcmp(a->devices[i].prefix, b->devices[i].prefix) == 0 &&
                   a->devices[i].unit_count == b->devices[i].unit_count &&
                   !a->devices[i].trouble == !b->devices[i].trouble;
    return is_equal;
}

struct unit_id {
    char text[MAX_UNIT_PREFIX + 16];
};

static struct unit_id unit_id(const struct offered_device *device, uint32_t number)
{
    struct unit_id id;
    snprintf(id.text, sizeof id.text, "%s-%" PRIu32, device->prefix, number);
    return id;
}

Kubelet__Offer *offer_describe(const struct offer *offer)
{
    Kubelet__Offer *message = NEW(Kubelet__Offer);
    kubelet__offer__init(message);
    message->units = NEW_ARRAY(Kubelet__Unit *, offer->unit_count);
    for (size_t i = 0; i < offer->device_count; i++) {
        const struct offered_device *device = &offer->devices[i];
        for (uint32_t number = 0; number < device->unit_count; number++) {
            Kubelet__Unit *unit = message->units[message->n_units++] = NEW(Kubelet__Unit);
            kubelet__unit__init(unit);
            unit->id = copy_text(unit_id(device, number).text);
            unit->health = copy_text(device->trouble ? "Unhealthy" : "Healthy");
        }
    }
    return message;
}

bool offer_find_unit(const struct offer *offer, const char *id, struct unit_place *place,
                     struct status *status)
{
    const char *dash = strrchr(id, '-');
    unsigned long number = dash ? strtoul(dash + 1, NULL, 10) : 0;
    for (size_t i = 0; i < offer->device_count; i++) {
        const struct offered_device *device = &offer->devices[i];
        if (number < device->unit_count && strcmp(unit_id(device, number).text, id) == 0) {
            *place = (struct unit_place){i, device->first_unit + (uint32_t)number};
            return true;
        }
    }
    return fail(status, CODE_NOT_FOUND, "no unit '%s' is on offer", id);
}

/* ---- Choosing ---- */

struct stock {
    uint32_t available;
    bool is_used; /* by the units that are chosen so far */
};

/*
 * A device that the container has already; else the fullest one that has enough, which keeps
 * emptier ones for large requests; else the one that has most.
 */
static bool is_better(const struct stock *a, const struct stock *b, size_t needed)
{
    if (!a->available || !b->available)
        return a->available;
    if (a->is_used != b->is_used)
        return a->is_used;
    if (a->available >= needed && b->available >= needed)
        return a->available < b->available;
    return a->available > b->available;
}

/* `spare` has, by a unit's index, the id of each that can still be chosen. */
static bool take_stock(const struct offer *offer, const Kubelet__Choice *choice, char **spare,
                       struct stock *stocks, struct status *status)
{
    struct unit_place place;
    for (size_t i = 0; i < choice->n_available; i++) {
        if (!offer_find_unit(offer, choice->available[i], &place, status))
            return false;
        stocks[place.device].available += !spare[place.index];
        spare[place.index] = choice->available[i];
    }
    for (size_t i = 0; i < choice->n_required; i++) {
        if (!offer_find_unit(offer, choice->required[i], &place, status))
            return false;
        stocks[place.device].available -= spare[place.index] != NULL;
        stocks[place.device].is_used = true;
        spare[place.index] = NULL;
    }
    return true;
}

bool offer_choose(const struct offer *offer, const Kubelet__Choice *choice, Kubelet__Units *chosen,
                  struct status *status)
{
    size_t size = (size_t)choice->size;
    if (choice->size < 1 || size < choice->n_required || size > offer->unit_count)
        return invalid(status, "cannot choose %" PRId32 " units, with %zu required, of %" PRIu32,
                       choice->size, choice->n_required, offer->unit_count);
    AUTO_FREE char **spare = NEW_ARRAY(char *, offer->unit_count);
    AUTO_FREE struct stock *stocks = NEW_ARRAY(struct stock, offer->device_count);
    if (!take_stock(offer, choice, spare, stocks, status))
        return false;
    chosen->ids = NEW_ARRAY(char *, size);
    for (size_t i = 0; i < choice->n_required; i++)
        chosen->ids[chosen->n_ids++] = choice->required[i];
    while (chosen->n_ids < size) {
        size_t best = 0;
        for (size_t i = 1; i < offer->device_count; i++)
            if (is_better(&stocks[i], &stocks[best], size - chosen->n_ids))
                best = i;
        if (!stocks[best].available)
            return invalid(status, "%zu units are wanted, and %zu available", size, chosen->n_ids);
        const struct offered_device *device = &offer->devices[best];
        for (uint32_t i = 0; i < device->unit_count && chosen->n_ids < size; i++)
            if (spare[device->first_unit + i])
                chosen->ids[chosen->n_ids++] = spare[device->first_unit + i];
        stocks[best].available = 0;
    }
    return true;
}
