/* The launch command. The executor's loop. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/executor/objects/image.h"
#include "daemon/executor/objects/module_cache.h"
#include "daemon/executor/objects/tensor.h"
#include "daemon/executor/queue/stream.h"
#include "proto/check/launch_check.h"

extern const struct command_type launch_command;

struct launch {
    struct command command;
    struct backend_launch work;
    struct image **images; /* held, unless the command is a graph's */
    size_t image_count;
};

static struct backend_launch *work_of(const struct command *command)
{
    return &((struct launch *)command)->work;
}

/* Goes on past a bad argument, so that every output that exists is tainted. */
static bool use_tensors(struct draft *draft, const struct argument *arguments, size_t count,
                        struct status *status)
{
    bool ok = true;
    for (const struct argument *argument = arguments; argument < arguments + count; argument++) {
        if (!argument_has_tensor(argument->kind))
            continue;
        struct memory *tensor = tensor_find(draft->tenant, argument->handle, status);
        if (!tensor ||
            !draft_use(draft, tensor, argument->offset, argument->size, argument->access, status))
            ok = false;
    }
    return ok;
}

static uint64_t set_geometry(struct backend_launch *to, const Devmux__Launch *from,
                             const Devmux__Signature *signature)
{
    to->rank = (uint32_t)from->n_range;
    to->shared_bytes = from->shared_bytes;
    for (size_t axis = 0; axis < 3; axis++) {
        to->range[axis] = axis < from->n_range ? from->range[axis] : 1;
        to->offset[axis] = axis < from->n_offset ? from->offset[axis] : 0;
        if (from->n_group)
            to->group[axis] = axis < from->n_group ? from->group[axis] : 1;
        else
            to->group[axis] = signature->n_required_group ? signature->required_group[axis] : 0;
    }
    return to->range[0] * to->range[1] * to->range[2];
}

/* The command's extra bytes hold its arguments, its images, the values, and then its label. */
static struct command *new_launch(const struct draft *draft, const struct argument *arguments,
                                  size_t count, const struct launch_images *images,
                                  const char *label)
{
    size_t label_size = strlen(label) + 1;
    size_t size = count * sizeof(struct backend_argument) + images->count * sizeof(struct image *) +
                  label_size;
    for (size_t i = 0; i < count; i++)
        size += arguments[i].kind == ARGUMENT_VALUE ? roundup(arguments[i].size, 8) : 0;
    struct command *command = command_new(&launch_command, draft, size);

    struct backend_argument *bound = command_extra(command);
    struct launch *launch = (struct launch *)command;
    launch->images = (struct image **)(bound + count);
    launch->image_count = 0;
    char *values = (char *)(launch->images + images->count);
    const struct use *use = draft->uses;
    for (size_t i = 0; i < count; i++) {
        bound[i] = (struct backend_argument){.kind = arguments[i].kind, .size = arguments[i].size};
        if (arguments[i].kind == ARGUMENT_IMAGE) {
            struct image *image = images->each[launch->image_count];
            launch->images[launch->image_count++] = image;
            object_hold(&image->object);
            bound[i].image = image->vendor;
        }
        if (argument_has_tensor(arguments[i].kind)) {
            bound[i].region = use->memory->start.region;
            bound[i].offset = use->memory->start.offset + use->start;
            bound[i].is_read_only = !(use->access & ACCESS_WRITE);
            use++;
        } else if (arguments[i].kind == ARGUMENT_VALUE) {
            bound[i].value = memcpy(values, arguments[i].value, arguments[i].size);
            values += roundup(arguments[i].size, 8);
        }
    }

    command->label = memcpy(values, label, label_size);
    return command;
}

static struct command *build(struct draft *draft, const Devmux__Request *request,
                             struct status *status)
{
    const Devmux__Launch *launch = request->launch;
    struct tenant *tenant = draft->tenant;
    struct argument arguments[MAX_ARGUMENTS];
    size_t count = 0;
    struct kernel *kernel = NULL;
    struct launch_images images;
    if (!arguments_decode(launch->arguments, arguments, &count, status) ||
        !use_tensors(draft, arguments, count, status) ||
        !(kernel = (struct kernel *)object_find_on(tenant, launch->kernel, &kernel_type, status)) ||
        !launch_check(tenant->device->info, kernel->signature, launch, arguments, count, status) ||
        !images_find(tenant, arguments, count, &images, status)) {
        status_prefix(status, "launch of '%.200s'", kernel ? kernel->signature->name : "?");
        return NULL;
    }

    struct backend_launch geometry = {.kernel = kernel->vendor, .may_overlap = kernel->may_overlap};
    uint64_t items = set_geometry(&geometry, launch, kernel->signature);
    if (!items) {
        draft->use_count = 0;
        return command_new(&empty_command, draft, 0);
    }
    struct command *command = new_launch(draft, arguments, count, &images, launch->label);
    geometry.arguments = command_extra(command);
    geometry.argument_count = count;
    *work_of(command) = geometry;
    command->amount = items;
    command->subject = object_hold(&kernel->object);
    command->cost = &kernel->cost;
    return command;
}

static void destroy(struct command *command)
{
    const struct launch *launch = (struct launch *)command;
    for (size_t i = 0; i < launch->image_count && !command->graph; i++)
        object_release(&launch->images[i]->object);
}

static uint64_t stack_bytes(const struct command *command)
{
    return ((const struct kernel *)command->subject)->stack.bytes;
}

/* To give every thread a larger stack, the driver waits for all kernels, as it does for a load. */
static bool needs_lull(const struct command *command, const struct device *device)
{
    return device->backend->loads_wait && stack_bytes(command) > device->stack_bytes;
}

static bool submit(const struct command *command, const struct stream *stream,
                   struct status *status)
{
    struct device *device = stream->tenant->device;
    device->stack_bytes = MAX(device->stack_bytes, stack_bytes(command));
    work_of(command)->expected_ns = command_is_known(command) ? command->estimate_ns : 0;
    return device->backend->launch(stream->vendor, work_of(command), status);
}

static const char *kernel_name(const struct command *command)
{
    return ((const struct kernel *)command->subject)->signature->name;
}

static struct command_name describe(const struct command *command)
{
    struct command_name name;
    snprintf(name.text, sizeof name.text, "launch of '%.200s'%s%s%s", kernel_name(command),
             *command->label ? " (" : "", command->label, *command->label ? ")" : "");
    return name;
}

/* A slot is an argument. */
static bool has_slot(const struct command *model, uint32_t slot)
{
    const struct backend_launch *launch = work_of(model);
    return slot < launch->argument_count && launch->arguments[slot].kind == ARGUMENT_VALUE &&
           launch->arguments[slot].size <= sizeof(uint64_t);
}

/* Until a slot is set, a graph's command points at its model's arguments. */
static void set_slot(struct command *command, uint32_t slot, const uint64_t *value)
{
    struct backend_argument *arguments = command_extra(command);
    arguments[slot].value = value;
    work_of(command)->arguments = arguments;
}

const struct command_type launch_command = {
    .name = "launch",
    .size = sizeof(struct launch),
    .work = WORK_KERNEL,
    .is_recordable = true,
    .build = build,
    .needs_lull = needs_lull,
    .submit = submit,
    .destroy = destroy,
    .describe = describe,
    .trace_name = kernel_name,
    .has_slot = has_slot,
    .set_slot = set_slot,
};
