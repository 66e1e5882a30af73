/* Checking a launch against its kernel and its device. Any thread. */
#include "proto/check/launch_check.h"

#include <inttypes.h>
#include <string.h>

#include "proto/model/dtype.h"

/* OpenCL's access qualifiers, less the one that means none. */
enum {
    FIRST_IMAGE_ACCESS = 0x11A0,
    LAST_IMAGE_ACCESS = 0x11A2,
};

bool parameter_is_image(const Devmux__Parameter *parameter)
{
    return parameter->access_qualifier >= FIRST_IMAGE_ACCESS &&
           parameter->access_qualifier <= LAST_IMAGE_ACCESS && !parameter->dtype &&
           !strchr(parameter->type_name, '*');
}

bool parameter_is_sampler(const Devmux__Parameter *parameter)
{
    return !parameter->dtype && strcmp(parameter->type_name, "sampler_t") == 0;
}

static bool check_range(const Devmux__Launch *launch, struct status *status)
{
    size_t rank = launch->n_range;
    if (rank < 1 || rank > 3)
        return invalid(status, "a range has 1 to 3 axes, not %zu", rank);
    if ((launch->n_group && launch->n_group != rank) ||
        (launch->n_offset && launch->n_offset != rank))
        return invalid(status, "the group size and the offset must have the range's axes");

    int64_t items = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        int64_t end = 0;
        if (__builtin_mul_overflow(items, launch->range[axis], &items) ||
            __builtin_add_overflow(launch->range[axis], launch->n_offset ? launch->offset[axis] : 0,
                                   &end))
            return invalid(status, "the range overflows: a launch has under 2^63 work-items");
    }
    return true;
}

static bool check_group(const Devmux__Device *device, const Devmux__Signature *signature,
                        const Devmux__Launch *launch, struct status *status)
{
    bool required = signature->n_required_group == 3;
    if (!launch->n_group && !required)
        return true;

    uint64_t items = 1;
    for (size_t axis = 0; axis < 3; axis++) {
        uint64_t range = axis < launch->n_range ? launch->range[axis] : 1;
        uint64_t group = axis < launch->n_group ? launch->group[axis] : 1;
        if (required && launch->n_group && group != signature->required_group[axis])
            return invalid(status, "the kernel requires a group size of %" PRIu32 " on axis %zu",
                           signature->required_group[axis], axis);
        if (required)
            group = signature->required_group[axis];
        if (!group || range % group)
            return invalid(status,
                           "the group size %" PRIu64 " does not divide the range %" PRIu64
                           " on axis %zu",
                           group, range, axis);
        if (axis < device->n_max_group_extent && group > device->max_group_extent[axis])
            return invalid(status, "the group size %" PRIu64 " on axis %zu is over %" PRIu32, group,
                           axis, device->max_group_extent[axis]);
        items *= group;
    }
    if (items > signature->max_group_size)
        return invalid(status, "a group of %" PRIu64 " work-items is over the kernel's %" PRIu32,
                       items, signature->max_group_size);
    return true;
}

/* A byte pointer takes anything, and a type that kernels lack goes by its storage. */
static bool tensor_fits(uint32_t wanted, uint32_t given)
{
    return dtype_fits(wanted, given) || dtype_size(wanted) == 1 ||
           (wanted == DTYPE_U16 && dtype_size(given) == 2) ||
           (wanted == DTYPE_F32 && given == DTYPE_C64) ||
           (wanted == DTYPE_F64 && given == DTYPE_C128);
}

static bool argument_fits(const Devmux__Parameter *parameter, const struct argument *argument)
{
    if (parameter_is_image(parameter))
        return argument->kind == ARGUMENT_IMAGE;
    if (parameter_is_sampler(parameter))
        return argument->kind == ARGUMENT_SAMPLER;
    if (argument->kind == ARGUMENT_SAMPLER) /* a typedef hides the type's name */
        return parameter->kind == DEVMUX__PARAMETER_KIND__PARAMETER_VALUE && !parameter->dtype;
    bool pointer = argument->kind == ARGUMENT_TENSOR || argument->kind == ARGUMENT_NULL;
    bool sized = !parameter->size || parameter->size == (pointer ? sizeof(void *) : argument->size);
    switch (parameter->kind) {
    case DEVMUX__PARAMETER_KIND__PARAMETER_POINTER:
        return pointer && tensor_fits(parameter->dtype, argument->dtype);
    case DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL:
        return argument->kind == ARGUMENT_LOCAL;
    case DEVMUX__PARAMETER_KIND__PARAMETER_VALUE:
        return argument->kind == ARGUMENT_VALUE && sized &&
               dtype_fits(parameter->dtype, argument->dtype);
    default:
        return argument->kind != ARGUMENT_LOCAL && sized;
    }
}

static bool mismatch(size_t index, const Devmux__Parameter *parameter,
                     const struct argument *argument, struct status *status)
{
    if (argument->kind == ARGUMENT_LOCAL)
        (void)invalid(status, "local memory");
    else if (argument->kind == ARGUMENT_IMAGE)
        (void)invalid(status, "an image");
    else if (argument->kind == ARGUMENT_SAMPLER)
        (void)invalid(status, "a sampler");
    else if (argument->kind == ARGUMENT_VALUE && argument->dtype)
        (void)invalid(status, "a value of type %s", dtype_name(argument->dtype));
    else if (argument->kind == ARGUMENT_VALUE)
        (void)invalid(status, "%" PRIu64 " raw bytes", argument->size);
    else if (argument->dtype)
        (void)invalid(status, "a tensor of %s", dtype_name(argument->dtype));
    else
        (void)invalid(status, "a pointer");

    if (!*parameter->type_name)
        return invalid(status, "argument %zu takes %" PRIu32 " bytes, but was given %s", index + 1,
                       parameter->size, status->message);
    bool local = parameter->kind == DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL;
    return invalid(status, "argument %zu is '%s%s %s', but was given %s", index + 1,
                   local ? "__local " : "", parameter->type_name, parameter->name, status->message);
}

static bool check_argument(const Devmux__Device *device, size_t index,
                           const struct argument *argument, struct status *status)
{
    if (argument_has_tensor(argument->kind) && device->alignment &&
        argument->offset % device->alignment)
        return invalid(status,
                       "argument %zu is a view at byte %" PRIu64
                       ", and a kernel needs a multiple of %" PRIu32,
                       index + 1, argument->offset, device->alignment);
    if (argument->kind != ARGUMENT_NULL && argument->kind != ARGUMENT_SAMPLER && !argument->size)
        return invalid(status, "argument %zu has a size of 0", index + 1);
    return true;
}

static uint64_t saturating_add(uint64_t a, uint64_t b)
{
    return a + b < a ? UINT64_MAX : a + b;
}

bool launch_check(const Devmux__Device *device, const Devmux__Signature *signature,
                  const Devmux__Launch *launch, const struct argument *arguments, size_t count,
                  struct status *status)
{
    if (!check_range(launch, status) || !check_group(device, signature, launch, status))
        return false;
    if (*launch->label && strlen(launch->label) > MAX_NAME)
        return invalid(status, "a label has at most %d bytes", MAX_NAME);
    if (count > MAX_ARGUMENTS)
        return invalid(status, "a launch has at most %d arguments", MAX_ARGUMENTS);
    if (signature->known && count != signature->n_parameters)
        return invalid(status, "the kernel takes %zu argument%s, not %zu", signature->n_parameters,
                       signature->n_parameters == 1 ? "" : "s", count);

    uint64_t local_bytes = saturating_add(signature->local_bytes, launch->shared_bytes);
    uint64_t value_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (signature->known && !argument_fits(signature->parameters[i], &arguments[i]))
            return mismatch(i, signature->parameters[i], &arguments[i], status);
        if (!check_argument(device, i, &arguments[i], status))
            return false;
        if (arguments[i].kind == ARGUMENT_LOCAL)
            local_bytes = saturating_add(local_bytes, arguments[i].size);
        if (arguments[i].kind == ARGUMENT_VALUE)
            value_bytes = saturating_add(value_bytes, arguments[i].size);
    }
    if (value_bytes > MAX_VALUE_BYTES)
        return invalid(status, "the values take %" PRIu64 " bytes, and the limit is %d",
                       value_bytes, MAX_VALUE_BYTES);
    if (local_bytes > device->local_memory_bytes)
        return invalid(status, "it needs %" PRIu64 " bytes of local memory, and there are %" PRIu64,
                       local_bytes, device->local_memory_bytes);
    return true;
}
