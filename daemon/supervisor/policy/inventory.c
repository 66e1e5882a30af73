/* Naming and selecting devices. Plain logic, owned by the supervisor's loop. */
#include "daemon/supervisor/policy/inventory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <strings.h>
#include <sys/param.h>

#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/model/device_name.h"
#include "proto/model/platform_kind.h"
#include "proto/wire/frame.h"

/* protobuf-c points an absent string at one constant, which it never frees. */
PRINTF_LIKE(2, 3) static void set_text(char **field, const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    va_end(arguments);
    text_clean(text, TEXT_ONE_LINE);
    if (*field != protobuf_c_empty_string)
        free(*field);
    *field = text;
}

void inventory_name_device(const struct inventory *inventory, Devmux__Device *info,
                           const struct backend *backend, uint32_t ordinal)
{
    uint32_t of_type = 0;
    for (size_t i = 0; i < inventory->list.n_devices; i++)
        of_type += strcmp(inventory->list.devices[i]->type, backend->type) == 0;
    info->ordinal = ordinal;
    set_text(&info->id, "%s:%" PRIu32, backend->name, ordinal);
    set_text(&info->platform, "%s", backend->name);
    set_text(&info->type, "%s", backend->type);
    set_text(&info->full_name, "/job:localhost/replica:0/task:0/device:%s:%" PRIu32, backend->type,
             of_type);
    char **reported[] = {&info->name, &info->vendor,      &info->driver,
                         &info->uuid, &info->pci_address, &info->architecture};
    for (size_t i = 0; i < LENGTH(reported); i++)
        set_text(reported[i], "%.*s", MAX_NAME, *reported[i]);
}

/* As in TensorFlow, gaps between nodes count, and so does an unknown node, as -1. */
static uint32_t number_buses(Devmux__Device *const *devices, size_t count)
{
    int64_t lowest = INT32_MAX;
    int64_t highest = -1;
    for (size_t i = 0; i < count; i++) {
        devices[i]->numa_node = MAX(devices[i]->numa_node, -1);
        lowest = MIN(lowest, devices[i]->numa_node);
        highest = MAX(highest, devices[i]->numa_node);
    }
    for (size_t i = 0; i < count; i++)
        devices[i]->bus = (uint32_t)(devices[i]->numa_node - lowest);
    return count ? (uint32_t)(highest - lowest + 1) : 0;
}

static void add_platform(struct inventory *inventory, const struct backend *backend,
                         struct probe_result *result)
{
    Devmux__Platform *platform = NEW(Devmux__Platform);
    devmux__platform__init(platform);
    set_text(&platform->name, "%s", backend->name);
    set_text(&platform->reason, "%s", result->list ? "" : result->reason);
    platform->kind = platform_kind_of(backend->name);
    platform->available = result->list != NULL;
    if (result->list)
        platform->bus_count = number_buses(result->list->devices, result->list->n_devices);
    APPEND(inventory->list.platforms, inventory->list.n_platforms) = platform;

    for (uint32_t i = 0; result->list && i < result->list->n_devices; i++) {
        Devmux__Device *info = must(message_clone(result->list->devices[i]));
        inventory_name_device(inventory, info, backend, i);
        APPEND(inventory->list.devices, inventory->list.n_devices) = info;
    }
    message_free(result->list);
    free(result->reason);
    *result = (struct probe_result){0};
}

/* How sure it is that two devices are one piece of hardware. */
enum likeness {
    UNRELATED,
    SAME_ADDRESS,
    SAME_UUID,
    IDENTICAL,
};

/* Twins pair up in their order. A platform that has one driver twice has twice as many. */
static bool have_one_place(const Devmux__Device *a, const Devmux__Device *b)
{
    uint32_t period = MAX(MIN(a->twins, b->twins), 1);
    return a->twin_index % period == b->twin_index % period;
}

/*
 * MIG instances share their GPU's PCI address, and AMD's partitions may share its UUID, so either
 * alone counts only across platforms.
 */
static enum likeness likeness_of(const Devmux__Device *a, const Devmux__Device *b)
{
    if (a->is_cpu || b->is_cpu)
        return a->is_cpu && b->is_cpu ? IDENTICAL : UNRELATED;
    if (!have_one_place(a, b))
        return UNRELATED;
    bool same_uuid = *a->uuid && strcmp(a->uuid, b->uuid) == 0;
    bool same_address = *a->pci_address && strcmp(a->pci_address, b->pci_address) == 0;
    if (same_uuid && (same_address || !*a->pci_address || !*b->pci_address))
        return IDENTICAL;
    if (strcmp(a->platform, b->platform) == 0)
        return UNRELATED;
    return same_uuid ? SAME_UUID : same_address ? SAME_ADDRESS : UNRELATED;
}

static struct physical_device *find_physical(const struct inventory *inventory,
                                             struct node_device *device)
{
    struct physical_device *physical = &device->own;
    enum likeness best = UNRELATED;
    for (const struct node_device *earlier = inventory->devices; earlier < device; earlier++) {
        enum likeness likeness = likeness_of(earlier->info, device->info);
        if (likeness > best) {
            best = likeness;
            physical = earlier->physical;
        }
    }
    return physical;
}

/* All CPU devices draw on one ledger, so one that is larger would pass `[host] memory`. */
static void fit_cpus_to_host(const Devmux__DeviceList *list)
{
    uint64_t most = UINT64_MAX;
    for (size_t i = 0; i < list->n_devices; i++)
        if (strcmp(list->devices[i]->platform, "host") == 0)
            most = list->devices[i]->memory_bytes;
    for (size_t i = 0; i < list->n_devices; i++) {
        Devmux__Device *info = list->devices[i];
        if (info->is_cpu) {
            info->memory_bytes = MIN(info->memory_bytes, most);
            info->max_tensor_bytes = MIN(info->max_tensor_bytes, most);
        }
    }
}

void inventory_build(struct inventory *inventory, const struct config *config,
                     struct probe_result *results)
{
    devmux__device_list__init(&inventory->list);
    for (size_t i = 0; i < config->platform_count; i++)
        add_platform(inventory, config->platforms[i].backend, &results[i]);
    fit_cpus_to_host(&inventory->list);

    inventory->devices = NEW_ARRAY(struct node_device, inventory->list.n_devices);
    for (size_t i = 0; i < inventory->list.n_devices; i++) {
        struct node_device *device = &inventory->devices[i];
        device->info = inventory->list.devices[i];
        device->platform = config->platforms;
        while (strcmp(device->platform->backend->name, device->info->platform) != 0)
            device->platform++;
        device->physical = find_physical(inventory, device);
    }
}

static void clear_device(struct node_device *device)
{
    message_free(device->info);
    ledger_clear(&device->own.ledger);
    arbiter_clear(&device->own.arbiter);
    free(device->totals);
}

struct node_device *inventory_add_absent(struct inventory *inventory, const Devmux__Device *info)
{
    struct node_device *device = NEW(struct node_device);
    device->info = must(message_clone(info));
    device->physical = &device->own;
    device->is_absent = true;
    return APPEND(inventory->absent, inventory->absent_count) = device;
}

void inventory_drop_absent(struct inventory *inventory, size_t index)
{
    AUTO_FREE struct node_device *device = inventory->absent[index];
    inventory->absent[index] = inventory->absent[--inventory->absent_count];
    clear_device(device);
}

void inventory_clear(struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->list.n_devices; i++)
        clear_device(&inventory->devices[i]);
    while (inventory->absent_count)
        inventory_drop_absent(inventory, 0);
    free((void *)inventory->absent);
    for (size_t i = 0; i < inventory->list.n_platforms; i++)
        message_free(inventory->list.platforms[i]);
    free(inventory->list.devices);
    free(inventory->list.platforms);
    free(inventory->devices);
    *inventory = (struct inventory){0};
}

static void explain_miss(const struct inventory *inventory, const char *name,
                         const struct device_name *pattern, struct status *status)
{
    const Devmux__DeviceList *list = &inventory->list;
    (void)refuse(status, CODE_NOT_FOUND, "no device matches '%s'", name);
    if (!*name)
        (void)refuse(status, CODE_NOT_FOUND, "no device to choose from");
    for (size_t i = 0; i < list->n_platforms; i++) {
        const Devmux__Platform *platform = list->platforms[i];
        if (!platform->available &&
            (!list->n_devices || strcasecmp(pattern->type, platform->name) == 0))
            (void)refuse(status, CODE_NOT_FOUND, "%s; %s is absent: %s", status->message,
                         platform->name, platform->reason);
    }
    for (size_t i = 0; i < list->n_devices; i++)
        (void)refuse(status, CODE_NOT_FOUND, "%s%s%s", status->message,
                     i ? ", " : "; the node has ", list->devices[i]->id);
}

static int rank_of(const Devmux__Device *info)
{
    if (strcmp(info->type, "GPU") == 0)
        return 0;
    if (strcmp(info->type, "MOCK") == 0)
        return 3;
    return info->is_cpu ? 2 : 1;
}

/* "cpu" and "gpu" also match OpenCL devices, which come after those that have that very type. */
static bool is_of_type(const struct node_device *device, const struct device_name *pattern)
{
    return strcmp(device->info->type, pattern->type) == 0;
}

static bool is_better(const struct node_device *a, const struct node_device *b,
                      const struct device_name *pattern)
{
    if (a->info->drained != b->info->drained)
        return !a->info->drained;
    if (!*a->info->failure != !*b->info->failure)
        return !*a->info->failure;
    if (is_of_type(a, pattern) != is_of_type(b, pattern))
        return is_of_type(a, pattern);
    if (rank_of(a->info) != rank_of(b->info))
        return rank_of(a->info) < rank_of(b->info);
    if (a->physical->attachments != b->physical->attachments)
        return a->physical->attachments < b->physical->attachments;
    return a->physical->ledger.committed_bytes < b->physical->ledger.committed_bytes;
}

struct node_device *inventory_find(struct inventory *inventory, const char *name,
                                   struct status *status)
{
    struct device_name pattern;
    if (!device_name_parse(name, &pattern, status))
        return NULL;
    struct node_device *found = NULL;
    for (size_t i = 0; i < inventory->list.n_devices; i++) {
        struct node_device *device = &inventory->devices[i];
        if (device_name_matches(&pattern, device->info) &&
            (!found || (is_of_type(device, &pattern) && !is_of_type(found, &pattern))))
            found = device;
    }
    if (!found)
        explain_miss(inventory, name, &pattern, status);
    return found;
}

bool inventory_names(const struct inventory *inventory, const char *name,
                     const struct physical_device *hardware)
{
    struct device_name pattern;
    struct status malformed;
    bool is_name = device_name_parse(name, &pattern, &malformed);
    for (size_t i = 0; is_name && i < inventory->list.n_devices; i++)
        if (inventory->devices[i].physical == hardware &&
            device_name_matches(&pattern, inventory->devices[i].info))
            return true;
    return false;
}

bool inventory_allows(const struct inventory *inventory, const struct allowance *allowance,
                      const struct node_device *device)
{
    for (size_t i = 0; *allowance->devices && i < inventory->list.n_devices; i++)
        if (inventory->devices[i].physical == device->physical &&
            allowance_has_device(allowance, inventory->devices[i].info))
            return true;
    return !*allowance->devices;
}

static size_t count_matches(const struct inventory *inventory, const struct allowance *allowance,
                            const struct device_name *pattern)
{
    size_t count = 0;
    for (size_t i = 0; i < inventory->list.n_devices; i++)
        count += device_name_matches(pattern, inventory->devices[i].info) &&
                 inventory_allows(inventory, allowance, &inventory->devices[i]);
    return count;
}

static struct node_device *best_free(struct inventory *inventory, const struct allowance *allowance,
                                     const struct device_name *pattern,
                                     struct node_device *const *taken, size_t count)
{
    struct node_device *chosen = NULL;
    for (struct node_device *device = inventory->devices;
         device < inventory->devices + inventory->list.n_devices; device++) {
        bool is_free = device_name_matches(pattern, device->info) &&
                       inventory_allows(inventory, allowance, device);
        for (size_t i = 0; i < count; i++)
            is_free &= taken[i] != device;
        if (is_free && (!chosen || is_better(device, chosen, pattern)))
            chosen = device;
    }
    return chosen;
}

/* The narrowest name goes first, so that a wildcard does not take what another needs. */
bool inventory_choose(struct inventory *inventory, const struct allowance *allowance,
                      char *const *names, size_t count, struct node_device **devices,
                      struct status *status)
{
    struct device_name patterns[MAX_EXECUTOR_DEVICES];
    size_t matches[MAX_EXECUTOR_DEVICES];
    if (count > MAX_EXECUTOR_DEVICES)
        return invalid(status, "at most %d devices are opened together", MAX_EXECUTOR_DEVICES);
    for (size_t i = 0; i < count; i++) {
        if (!device_name_parse(names[i], &patterns[i], status))
            return false;
        if (!(matches[i] = count_matches(inventory, allowance, &patterns[i])))
            return inventory_find(inventory, names[i], status) &&
                   refuse(status, CODE_PERMISSION_DENIED,
                          "the policy allows no device that '%s' matches, only %s", names[i],
                          allowance->devices);
        devices[i] = NULL;
    }
    for (size_t done = 0; done < count; done++) {
        size_t next = 0;
        for (size_t i = 1; i < count; i++)
            next = matches[i] < matches[next] ? i : next;
        matches[next] = SIZE_MAX;
        if (!(devices[next] = best_free(inventory, allowance, &patterns[next], devices, count)))
            return refuse(status, CODE_NOT_FOUND,
                          "every device that '%s' matches is taken by another of the names",
                          names[next]);
    }
    return true;
}

void node_device_set_failure(struct node_device *device, const char *failure)
{
    set_text(&device->info->failure, "%s", failure);
    journal_touch(&device->item);
}
