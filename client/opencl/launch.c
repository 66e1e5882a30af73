/* Queuing kernels. Any thread. The checks are the executor's, with OpenCL's code for each. */
#include "client/opencl/enqueue.h"
#include "client/opencl/image.h"
#include "client/opencl/kernel.h"

static bool run(const struct command *command, cl_command_queue queue, struct status *status)
{
    const struct device_kernel *kernel = &command->kernel->found[queue->member];
    const struct use *use = command->uses;
    struct argument arguments[MAX_ARGUMENTS];
    size_t count = kernel->signature->n_parameters;
    for (size_t i = 0; i < count; i++) {
        const struct binding *binding = (const struct binding *)command->data + i;
        struct argument *argument = &arguments[i];
        *argument = (struct argument){.kind = binding->kind,
                                      .size = binding->kind == ARGUMENT_NULL ? 0 : binding->size,
                                      .value = (const char *)command->data + binding->at};
        if (!argument_has_tensor(binding->kind))
            continue;
        if (binding->kind == ARGUMENT_IMAGE &&
            !(argument->image = image_handle_on(use->memory, queue->member, status)))
            return false;
        struct place place = memory_span(use->memory, queue->member, 0);
        argument->access = use->writes ? ACCESS_READ_WRITE : ACCESS_READ;
        argument->size = use++->memory->size;
        argument->handle = place.wire_handle;
        argument->offset = place.offset;
    }

    uint8_t encoded[MAX_ARGUMENT_BYTES];
    Devmux__Launch launch = DEVMUX__LAUNCH__INIT;
    launch.kernel = kernel->wire_handle;
    launch.range = (uint64_t *)command->range;
    launch.group = (uint64_t *)command->group;
    launch.offset = (uint64_t *)command->offset;
    launch.n_range = command->rank;
    launch.n_group = command->has_group ? command->rank : 0;
    launch.n_offset = command->has_offset ? command->rank : 0;
    launch.arguments = (ProtobufCBinaryData){arguments_encode(arguments, count, encoded), encoded};
    Devmux__Request request = REQUEST(LAUNCH, launch, &launch);
    return internal_submit(queue->stream, &request, status);
}

static cl_int read_range(struct command *command, const size_t *offset, const size_t *range)
{
    int64_t items = 1;
    for (size_t axis = 0; axis < command->rank; axis++) {
        int64_t end = 0;
        if (!range || !range[axis] || __builtin_mul_overflow(items, range[axis], &items))
            return CL_INVALID_GLOBAL_WORK_SIZE;
        command->range[axis] = range[axis];
        command->offset[axis] = offset ? offset[axis] : 0;
        command->has_offset |= command->offset[axis] != 0;
        if (__builtin_add_overflow(range[axis], command->offset[axis], &end))
            return CL_INVALID_GLOBAL_OFFSET;
    }
    return CL_SUCCESS;
}

static cl_int read_group(struct command *command, const size_t *group, const Devmux__Device *device,
                         const Devmux__Signature *signature)
{
    bool is_required = signature->n_required_group == 3;
    if (!(command->has_group = group))
        return is_required ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
    uint64_t items = 1;
    for (size_t axis = 0; axis < 3; axis++) {
        size_t extent = command->group[axis] = axis < command->rank ? group[axis] : 1;
        if (!extent || command->range[axis] % extent ||
            (is_required && extent != signature->required_group[axis]))
            return CL_INVALID_WORK_GROUP_SIZE;
        if (axis < device->n_max_group_extent && extent > device->max_group_extent[axis])
            return CL_INVALID_WORK_ITEM_SIZE;
        items *= extent;
    }
    return items > signature->max_group_size ? CL_INVALID_WORK_GROUP_SIZE : CL_SUCCESS;
}

static cl_int read_arguments(struct command *command, cl_command_queue queue,
                             struct use uses[MAX_ARGUMENTS])
{
    cl_kernel kernel = command->kernel;
    const Devmux__Signature *signature = kernel->found[queue->member].signature;
    size_t value_bytes = 0;
    if (signature->n_parameters > MAX_ARGUMENTS)
        return CL_OUT_OF_RESOURCES;
    for (size_t i = 0; i < signature->n_parameters; i++) {
        const struct binding *binding = &kernel->bindings[i];
        if (!binding->is_set)
            return CL_INVALID_KERNEL_ARGS;
        value_bytes += binding->kind == ARGUMENT_VALUE ? binding->size : 0;
        if (!argument_has_tensor(binding->kind))
            continue;
        cl_mem memory = memory_find(kernel->entity.context, binding->memory);
        cl_int error = binding->kind == ARGUMENT_IMAGE ? image_check(queue, memory)
                                                       : memory_check_buffer(queue, memory);
        if (error)
            return error;
        uses[command->use_count++] = (struct use){memory, !signature->parameters[i]->read_only &&
                                                              !(memory->flags & CL_MEM_READ_ONLY)};
    }
    command->uses = uses;
    const Devmux__Device *device = queue->entity.context->devices[queue->member]->described;
    return value_bytes > MAX_VALUE_BYTES ||
                   kernel_local_bytes(kernel, signature) > device->local_memory_bytes
               ? CL_OUT_OF_RESOURCES
               : CL_SUCCESS;
}

static cl_int enqueue(cl_command_queue queue, cl_command_type type, cl_kernel kernel, cl_uint rank,
                      const size_t *offset, const size_t *range, const size_t *group,
                      struct ordering ordering)
{
    if (!is_valid(queue, ENTITY_QUEUE))
        return CL_INVALID_COMMAND_QUEUE;
    if (!is_valid(kernel, ENTITY_KERNEL))
        return CL_INVALID_KERNEL;
    cl_context context = queue->entity.context;
    if (kernel->entity.context != context)
        return CL_INVALID_CONTEXT;
    if (!kernel->found[queue->member].signature)
        return CL_INVALID_PROGRAM_EXECUTABLE;
    if (rank < 1 || rank > 3)
        return CL_INVALID_WORK_DIMENSION;

    struct use uses[MAX_ARGUMENTS];
    struct command command = {type, run, .kernel = kernel, .rank = rank};
    cl_int error = read_range(&command, offset, range);
    if (error || (error = read_group(&command, group, context->devices[queue->member]->described,
                                     kernel->found[queue->member].signature)))
        return error;
    ENTER(context);
    if ((error = read_arguments(&command, queue, uses)))
        return error;
    command.data = kernel->bindings;
    command.data_size = kernel->block_size;
    return command_enqueue(queue, &command, ordering);
}

cl_int icd_EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                                const size_t *offset, const size_t *range, const size_t *group,
                                cl_uint wait_count, const cl_event *waits, cl_event *event)
{
    return enqueue(queue, CL_COMMAND_NDRANGE_KERNEL, kernel, rank, offset, range, group,
                   (struct ordering){wait_count, waits, event});
}

cl_int icd_EnqueueTask(cl_command_queue queue, cl_kernel kernel, cl_uint wait_count,
                       const cl_event *waits, cl_event *event)
{
    static const size_t one = 1;
    return enqueue(queue, CL_COMMAND_TASK, kernel, 1, NULL, &one, &one,
                   (struct ordering){wait_count, waits, event});
}
