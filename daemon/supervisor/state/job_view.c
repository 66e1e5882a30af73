/*
 * A platform is narrowed first to what the policy allows and the job has proven, and then by the
 * job's variables. What is left is numbered from 0, as the vendor's runtime would number it in the
 * job's place. The supervisor's loop.
 */
#include "daemon/supervisor/state/job_view.h"

#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "proto/base/heap.h"
#include "proto/model/device_name.h"
#include "proto/wire/frame.h"

bool job_must_prove(const struct job *job)
{
    return job->allowance.must_open_node && !job->by_admin_socket;
}

/* Whether it sees only the devices that it may use. */
static bool is_fenced(const struct job *job)
{
    return job_must_prove(job) || (job->grant && !job->grant->has_any_device);
}

static bool may_use(const struct job *job, const struct node_device *device)
{
    return inventory_allows(&job->node->inventory, &job->allowance, device) &&
           (!job_must_prove(job) || selection_has_proven(&job->selection, device->info));
}

static struct inventory *inventory_of(const struct job_view *view)
{
    return view->real ? (struct inventory *)&view->narrowed : &view->job->node->inventory;
}

static bool is_listed(const struct job_view *view, const struct node_device *device)
{
    for (size_t i = 0; i < view->narrowed.list.n_devices; i++)
        if (view->real[i] == device)
            return true;
    return false;
}

/* A GPU that the variables hide is hidden under OpenCL too, which is listed after its vendor's. */
static bool is_hidden_already(const struct job_view *view, const struct node_device *device)
{
    const struct node_device *first = CONTAINER_OF(device->physical, struct node_device, own);
    return first->platform != device->platform && !device->info->is_cpu &&
           may_use(view->job, first) && !is_listed(view, first);
}

/* Returns its copy of the device's description. */
static Devmux__Device *add_device(struct job_view *view, struct node_device *device)
{
    Devmux__Device *info = must(message_clone(device->info));
    size_t at = view->narrowed.list.n_devices++;
    view->real[at] = device;
    view->narrowed.list.devices[at] = info;
    view->narrowed.devices[at] = (struct node_device){
        .info = info, .platform = device->platform, .physical = device->physical};
    return info;
}

static void add_renumbered(struct job_view *view, struct node_device *device,
                           const Devmux__Device *const *listed, size_t count, uint32_t ordinal)
{
    struct inventory earlier = view->narrowed;
    Devmux__Device *info = add_device(view, device);
    inventory_name_device(&earlier, info, device->platform->backend, ordinal);
    info->n_peers = 0;
    for (uint32_t peer = 0; peer < count; peer++)
        if (peer != ordinal && device_reaches(device->info, listed[peer]))
            info->peers[info->n_peers++] = peer;
}

/* `devices` are all of one platform's, by ordinal. */
static void add_platform(struct job_view *view, struct node_device *devices, size_t all)
{
    const struct job *job = view->job;
    AUTO_FREE const Devmux__Device **listed = NEW_ARRAY(const Devmux__Device *, all);
    size_t count = 0;
    bool is_narrowed = is_fenced(job);
    for (size_t i = 0; i < all; i++) {
        if (is_hidden_already(view, &devices[i]))
            is_narrowed = true;
        else if (may_use(job, &devices[i]))
            listed[count++] = devices[i].info;
    }
    is_narrowed |= visible_devices_select(
        devices->info->platform, (const char *const *)job->selection.variables, listed, &count);
    if (!is_narrowed)
        for (count = 0; count < all; count++)
            listed[count] = devices[count].info;
    for (uint32_t i = 0; i < count; i++)
        add_renumbered(view, &devices[listed[i]->ordinal], listed, count, i);
}

struct job_view job_view_of(const struct job *job)
{
    struct job_view view = {.job = job};
    struct inventory *whole = &job->node->inventory;
    bool narrows = is_fenced(job);
    for (size_t i = 0; i < VISIBLE_VARIABLES; i++)
        narrows |= job->selection.variables[i] != NULL;
    /* devctl goes by the node's names, and under a grant has only the grant's devices. */
    bool renumbers = job->selection.renumbers;
    size_t all = whole->list.n_devices;
    if (!narrows || !all || !(renumbers || (job->grant && !job->is_admin)))
        return view;

    view.real = NEW_ARRAY(struct node_device *, all);
    view.narrowed = (struct inventory){NEW_ARRAY(struct node_device, all), whole->list};
    view.narrowed.list.devices = NEW_ARRAY(Devmux__Device *, all);
    view.narrowed.list.n_devices = 0;
    for (size_t i = 0; i < all && !renumbers; i++)
        if (may_use(job, &whole->devices[i]))
            add_device(&view, &whole->devices[i]);
    for (size_t first = 0, end = 0; first < all && renumbers; first = end) {
        while (end < all && whole->devices[end].platform == whole->devices[first].platform)
            end++;
        add_platform(&view, &whole->devices[first], end - first);
    }
    return view;
}

void job_view_clear(struct job_view *view)
{
    for (size_t i = 0; i < view->narrowed.list.n_devices; i++)
        message_free(view->narrowed.list.devices[i]);
    free(view->narrowed.list.devices);
    free(view->narrowed.devices);
    free(view->real);
}

void job_view_pin(struct job_view *view, const struct budgets *budgets)
{
    const struct reservation *reservation =
        reservation_of_budgets(view->job->node, view->job->principal, budgets);
    view->pinned = reservation ? reservation->device : NULL;
}

static bool may_choose(const struct job_view *view, const struct node_device *device)
{
    return may_use(view->job, device) &&
           (!view->pinned || view->pinned->physical == device->physical);
}

const Devmux__DeviceList *job_view_list(const struct job_view *view)
{
    return &inventory_of(view)->list;
}

const Devmux__Device *job_view_info(const struct job_view *view, const struct node_device *device)
{
    for (size_t i = 0; i < view->narrowed.list.n_devices; i++)
        if (view->real[i] == device)
            return view->narrowed.list.devices[i];
    return device->info;
}

static struct node_device *real_of(const struct job_view *view, struct node_device *seen)
{
    return view->real ? view->real[seen - view->narrowed.devices] : seen;
}

static void explain_narrowing(const struct job *job, struct status *status)
{
    for (size_t i = 0; i < VISIBLE_VARIABLES; i++)
        if (job->selection.variables[i])
            status_prefix(status, "with %s='%.200s'", visible_variable_names[i],
                          job->selection.variables[i]);
    if (job_must_prove(job))
        status_prefix(status, "of the devices whose nodes the job could open when it connected");
    else if (is_fenced(job))
        status_prefix(status, "of the devices of grant %s", job->grant->name);
}

struct node_device *job_view_find(struct job_view *view, const char *name, struct status *status)
{
    struct node_device *seen = inventory_find(inventory_of(view), name, status);
    if (!seen && view->real && status->code == CODE_NOT_FOUND)
        explain_narrowing(view->job, status);
    return seen ? real_of(view, seen) : NULL;
}

static bool refuse_device(const struct job_view *view, const char *name,
                          const struct node_device *named, struct status *status)
{
    const struct job *job = view->job;
    const Devmux__Device *device = named->info;
    if (view->pinned && view->pinned->physical != named->physical)
        return refuse(status, CODE_FAILED_PRECONDITION,
                      "devctl exec --reserve keeps the command on %s, which '%s' does not match",
                      job_view_info(view, view->pinned)->id, name);
    if (!inventory_allows(&job->node->inventory, &job->allowance, named))
        return refuse(
            status, CODE_PERMISSION_DENIED, "the %s allows no device that '%s' matches, only %s",
            job->grant && is_fenced(job) ? "job's grant" : "policy", name, job->allowance.devices);
    return refuse(status, CODE_PERMISSION_DENIED,
                  "the policy gives %s only to a job that can open its node, %s", device->id,
                  device->node_number ? device->node_path : "which the daemon has not found");
}

/* The policy goes by the node's names, so it is applied here, and not by inventory_choose. */
bool job_view_choose(struct job_view *view, char *const *names, size_t count,
                     struct node_device **devices, struct status *status)
{
    static const struct allowance anything;
    struct inventory *seen = inventory_of(view);
    if (!view->real && !view->pinned && !is_fenced(view->job))
        return inventory_choose(seen, &view->job->allowance, names, count, devices, status);

    size_t all = seen->list.n_devices;
    AUTO_FREE struct node_device *copies = NEW_ARRAY(struct node_device, all);
    AUTO_FREE struct node_device **real = NEW_ARRAY(struct node_device *, all);
    AUTO_FREE Devmux__Device **infos = NEW_ARRAY(Devmux__Device *, all);
    struct inventory usable = {copies, {.devices = infos}};
    for (struct node_device *device = seen->devices; device < seen->devices + all; device++) {
        if (!may_choose(view, real_of(view, device)))
            continue;
        size_t at = usable.list.n_devices++;
        real[at] = real_of(view, device);
        copies[at] =
            (struct node_device){.info = infos[at] = device->info, .physical = device->physical};
    }
    for (size_t i = 0; i < count && count <= MAX_EXECUTOR_DEVICES; i++) {
        struct status missing;
        const struct node_device *named = job_view_find(view, names[i], status);
        if (!named)
            return false;
        if (!inventory_find(&usable, names[i], &missing))
            return refuse_device(view, names[i], named, status);
    }
    if (!inventory_choose(&usable, &anything, names, count, devices, status))
        return false;
    for (size_t i = 0; i < count; i++)
        devices[i] = real[devices[i] - copies];
    return true;
}

struct node_device **job_view_choices(struct job_view *view, const char *name, size_t *count,
                                      struct status *status)
{
    struct node_device *best = NULL;
    struct device_name pattern;
    if (!job_view_choose(view, (char *[]){(char *)name}, 1, &best, status) ||
        !device_name_parse(name, &pattern, status))
        return NULL;
    struct node_device **choices = NULL;
    struct inventory *seen = inventory_of(view);
    *count = 0;
    for (size_t i = 0; i < seen->list.n_devices; i++) {
        struct node_device *device = real_of(view, &seen->devices[i]);
        if (device->platform == best->platform && device->info->is_cpu == best->info->is_cpu &&
            (!*device->info->failure || device == best) && may_choose(view, device) &&
            device_name_matches(&pattern, seen->devices[i].info))
            APPEND(choices, *count) = device;
    }
    return choices;
}

Devmux__Device job_view_describe(const struct job_view *view, const struct node_device *device,
                                 uint64_t limit)
{
    static const Devmux__Wishes nothing = DEVMUX__WISHES__INIT;
    Devmux__Device seen = *job_view_info(view, device);
    if (!view->job->by_admin_socket) {
        struct allowance allowance = admission_allowance_on(view->job, device);
        limit = least_limit(
            limit, memory_limits_least(allowance_memory(&allowance, &nothing), seen.memory_bytes));
    }
    seen.whole_bytes = limit && limit < seen.memory_bytes ? seen.memory_bytes : 0;
    seen.memory_bytes = least_limit(seen.memory_bytes, limit);
    seen.max_tensor_bytes = least_limit(seen.max_tensor_bytes, limit);
    return seen;
}

void job_view_answer(struct job *job, uint64_t call, struct node_device *const *devices,
                     size_t count, const struct job_attachment *attachment, int fd)
{
    Devmux__Device seen[MAX_EXECUTOR_DEVICES];
    Devmux__Device *infos[MAX_EXECUTOR_DEVICES];
    JOB_VIEW(view, job);
    for (size_t i = 0; i < count; i++)
        *(infos[i] = &seen[i]) = job_view_describe(
            &view, devices[i], attachment ? job_attachment_memory_limit(attachment, i) : 0);
    Devmux__DeviceList list = DEVMUX__DEVICE_LIST__INIT;
    list.n_devices = count;
    list.devices = infos;
    Devmux__Reply reply = REPLY(DEVICES, devices, &list);
    job_answer(job, call, &reply, fd, NULL);
}
