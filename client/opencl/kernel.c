/* Making and describing kernels, and setting their arguments. Any thread. */
#include "client/opencl/kernel.h"

#include "client/opencl/image.h"
#include "client/opencl/query.h"
#include "client/opencl/sampler.h"
#include "proto/check/launch_check.h"

/* Its queued launches do not keep the program from being built again. */
static void detach(cl_kernel kernel)
{
    kernel->program->kernel_count -= kernel->is_attached;
    kernel->is_attached = false;
}

static void destroy(struct entity *entity)
{
    cl_kernel kernel = (cl_kernel)entity;
    detach(kernel);
    for (size_t i = 0; i < LENGTH(kernel->found); i++) {
        internal_release(entity->context->attachment, kernel->found[i].wire_handle);
        message_free(kernel->found[i].reply);
    }
    entity_drop(kernel->program);
    free(kernel->bindings);
    free(kernel);
}

static cl_int find_on(cl_kernel kernel, const struct build *build, const char *name)
{
    cl_context context = kernel->entity.context;
    struct status status;
    struct device_kernel *found = &kernel->found[build->member];
    ANSWER(answer);
    bool ok = internal_find_kernel(context->members[build->member].device, build->module, name,
                                   &found->wire_handle, &answer, &status);
    if (!ok && status.reason == REASON_OWN_FAULT)
        return kernel->signature ? CL_INVALID_KERNEL_DEFINITION : CL_INVALID_KERNEL_NAME;
    if (!ok)
        return context_report(context, &status, CL_OUT_OF_RESOURCES);
    found->reply = answer.reply;
    found->signature = answer.reply->signature;
    answer.reply = NULL;
    if (!kernel->signature) {
        kernel->signature = found->signature;
        kernel->shows_arguments = build->shows_arguments && found->signature->known;
    }
    return kernel->signature->n_parameters == found->signature->n_parameters
               ? CL_SUCCESS
               : CL_INVALID_KERNEL_DEFINITION;
}

static cl_int create(cl_program program, const char *name, cl_kernel *out)
{
    cl_kernel kernel = calloc(1, sizeof *kernel);
    if (!kernel)
        return CL_OUT_OF_HOST_MEMORY;
    entity_init(&kernel->entity, ENTITY_KERNEL, program->entity.context, destroy);
    kernel->program = entity_hold(program);
    kernel->is_attached = true;
    program->kernel_count++;
    cl_int error = CL_SUCCESS;
    for (const struct build *build = program->builds;
         !error && build < program->builds + program->build_count; build++)
        if (build_runs(build) && !kernel->found[build->member].signature)
            error = find_on(kernel, build, name);
    if (!error && !kernel->signature)
        error = CL_INVALID_PROGRAM_EXECUTABLE;
    if (!error) {
        kernel->block_size = kernel->signature->n_parameters * sizeof(struct binding);
        error = (kernel->bindings = calloc(kernel->block_size + 1, 1)) ? CL_SUCCESS
                                                                       : CL_OUT_OF_HOST_MEMORY;
    }
    if (error)
        entity_drop(kernel);
    else
        *out = kernel;
    return error;
}

cl_kernel icd_CreateKernel(cl_program program, const char *name, cl_int *error_out)
{
    if (!is_valid(program, ENTITY_PROGRAM))
        return created(NULL, CL_INVALID_PROGRAM, error_out);
    if (!name)
        return created(NULL, CL_INVALID_VALUE, error_out);
    ENTER(program->entity.context);
    cl_kernel kernel = NULL;
    cl_int error = create(program, name, &kernel);
    return created(kernel, error, error_out);
}

cl_int icd_CreateKernelsInProgram(cl_program program, cl_uint room, cl_kernel *kernels,
                                  cl_uint *count)
{
    if (!is_valid(program, ENTITY_PROGRAM))
        return CL_INVALID_PROGRAM;
    ENTER(program->entity.context);
    const struct build *build = program_executable(program);
    if (!build)
        return CL_INVALID_PROGRAM_EXECUTABLE;
    const Devmux__Compiled *compiled = build->compiled->compiled;
    if (kernels && room < compiled->n_kernels)
        return CL_INVALID_VALUE;
    for (size_t made = 0; kernels && made < compiled->n_kernels; made++) {
        cl_int error = create(program, compiled->kernels[made], &kernels[made]);
        while (error && made)
            entity_drop(kernels[--made]);
        if (error)
            return error;
    }
    if (count)
        *count = (cl_uint)compiled->n_kernels;
    return CL_SUCCESS;
}

cl_int icd_RetainKernel(cl_kernel kernel)
{
    return entity_retain(kernel, ENTITY_KERNEL) ? CL_SUCCESS : CL_INVALID_KERNEL;
}

cl_int icd_ReleaseKernel(cl_kernel kernel)
{
    if (!is_valid(kernel, ENTITY_KERNEL))
        return is_inherited(kernel, ENTITY_KERNEL) ? CL_SUCCESS : CL_INVALID_KERNEL;
    ENTER(kernel->entity.context);
    if (!kernel->entity.references)
        return CL_INVALID_KERNEL;
    if (!--kernel->entity.references)
        detach(kernel);
    entity_drop(kernel);
    return CL_SUCCESS;
}

static cl_int bind_value(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (size > kernel->bindings[index].room) {
        struct binding *grown = realloc(kernel->bindings, kernel->block_size + size);
        if (!grown)
            return CL_OUT_OF_HOST_MEMORY;
        kernel->bindings = grown;
        grown[index].at = kernel->block_size;
        grown[index].room = size;
        kernel->block_size += size;
    }
    memcpy((char *)kernel->bindings + kernel->bindings[index].at, value, size);
    return CL_SUCCESS;
}

/* Where the vendor does not reveal a parameter, the argument has to tell what it is for. */
static Devmux__ParameterKind kind_of(const Devmux__Parameter *parameter, const void *value,
                                     cl_mem memory)
{
    if (parameter->kind != DEVMUX__PARAMETER_KIND__PARAMETER_ANY)
        return parameter->kind;
    if (!value) /* the vendor is given the same, and so may still take it as a null pointer */
        return DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL;
    return memory ? DEVMUX__PARAMETER_KIND__PARAMETER_POINTER
                  : DEVMUX__PARAMETER_KIND__PARAMETER_VALUE;
}

static cl_int set_binding(cl_kernel kernel, cl_uint index, enum argument_kind kind, size_t size,
                          cl_mem memory)
{
    struct binding *binding = &kernel->bindings[index];
    *binding = (struct binding){true, kind, size, memory, binding->at, binding->room};
    return CL_SUCCESS;
}

static cl_int set_image(cl_kernel kernel, cl_uint index, cl_mem memory)
{
    const Devmux__Parameter *parameter = kernel->signature->parameters[index];
    if (!memory || !memory->image || !image_fits_type(memory->image, parameter->type_name))
        return CL_INVALID_MEM_OBJECT;
    if ((parameter->access_qualifier == CL_KERNEL_ARG_ACCESS_READ_ONLY &&
         (memory->flags & CL_MEM_WRITE_ONLY)) ||
        (parameter->access_qualifier == CL_KERNEL_ARG_ACCESS_WRITE_ONLY &&
         (memory->flags & CL_MEM_READ_ONLY)))
        return CL_INVALID_ARG_VALUE;
    return set_binding(kernel, index, ARGUMENT_IMAGE, 0, memory);
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    const Devmux__Parameter *parameter = kernel->signature->parameters[index];
    bool is_value = parameter->kind == DEVMUX__PARAMETER_KIND__PARAMETER_VALUE;
    bool is_any = parameter->kind == DEVMUX__PARAMETER_KIND__PARAMETER_ANY;
    void *given = NULL;
    if (value && size == sizeof given)
        memcpy(&given, value, size);
    cl_mem memory = given && !is_value ? memory_find(kernel->entity.context, given) : NULL;
    cl_sampler sampler = (is_any || is_value) && !parameter->dtype
                             ? sampler_find(kernel->entity.context, given)
                             : NULL;
    if (sampler)
        return set_binding(kernel, index, ARGUMENT_SAMPLER, sampler_settings(sampler), NULL);
    if (parameter_is_sampler(parameter))
        return size == sizeof given ? CL_INVALID_SAMPLER : CL_INVALID_ARG_SIZE;
    if (parameter_is_image(parameter) || (is_any && memory && memory->image))
        return size == sizeof given ? set_image(kernel, index, memory) : CL_INVALID_ARG_SIZE;

    enum argument_kind kind = memory ? ARGUMENT_TENSOR : ARGUMENT_NULL;
    cl_int error = CL_SUCCESS;
    switch (kind_of(parameter, value, memory)) {
    case DEVMUX__PARAMETER_KIND__PARAMETER_POINTER:
        if (size != sizeof(cl_mem))
            return CL_INVALID_ARG_SIZE;
        if (given != memory || (memory && memory->image))
            return CL_INVALID_MEM_OBJECT;
        break;
    case DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL:
        if (value || !size)
            return value ? CL_INVALID_ARG_VALUE : CL_INVALID_ARG_SIZE;
        kind = ARGUMENT_LOCAL;
        break;
    default:
        if (!value)
            return CL_INVALID_ARG_VALUE;
        if (!size || size > MAX_VALUE_BYTES || (parameter->size && size != parameter->size))
            return CL_INVALID_ARG_SIZE;
        if ((error = bind_value(kernel, index, size, value)))
            return error;
        kind = ARGUMENT_VALUE;
    }
    return set_binding(kernel, index, kind, size, memory);
}

cl_int icd_SetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    if (!is_valid(kernel, ENTITY_KERNEL))
        return CL_INVALID_KERNEL;
    if (index >= kernel->signature->n_parameters)
        return CL_INVALID_ARG_INDEX;
    ENTER(kernel->entity.context);
    return set_argument(kernel, index, size, value);
}

cl_int icd_GetKernelInfo(cl_kernel kernel, cl_kernel_info what, size_t room, void *value,
                         size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(kernel, ENTITY_KERNEL))
        return CL_INVALID_KERNEL;
    switch (what) {
    case CL_KERNEL_FUNCTION_NAME:
        return give_text(query, kernel->signature->name);
    case CL_KERNEL_NUM_ARGS:
        return GIVE(query, cl_uint, (cl_uint)kernel->signature->n_parameters);
    case CL_KERNEL_REFERENCE_COUNT:
        return GIVE(query, cl_uint, kernel->entity.references);
    case CL_KERNEL_CONTEXT:
        return GIVE(query, cl_context, kernel->entity.context);
    case CL_KERNEL_PROGRAM:
        return GIVE(query, cl_program, kernel->program);
    case CL_KERNEL_ATTRIBUTES:
        return give_text(query, kernel->signature->attributes);
    default:
        return CL_INVALID_VALUE;
    }
}

cl_int icd_GetKernelArgInfo(cl_kernel kernel, cl_uint index, cl_kernel_arg_info what, size_t room,
                            void *value, size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(kernel, ENTITY_KERNEL))
        return CL_INVALID_KERNEL;
    if (index >= kernel->signature->n_parameters)
        return CL_INVALID_ARG_INDEX;
    if (!kernel->shows_arguments)
        return CL_KERNEL_ARG_INFO_NOT_AVAILABLE;
    const Devmux__Parameter *parameter = kernel->signature->parameters[index];
    switch (what) {
    case CL_KERNEL_ARG_ADDRESS_QUALIFIER:
        return GIVE(query, cl_kernel_arg_address_qualifier, parameter->address_qualifier);
    case CL_KERNEL_ARG_ACCESS_QUALIFIER:
        return GIVE(query, cl_kernel_arg_access_qualifier, parameter->access_qualifier);
    case CL_KERNEL_ARG_TYPE_QUALIFIER:
        return GIVE(query, cl_kernel_arg_type_qualifier, parameter->type_qualifier);
    case CL_KERNEL_ARG_TYPE_NAME:
        return give_text(query, parameter->type_name);
    case CL_KERNEL_ARG_NAME:
        return give_text(query, parameter->name);
    default:
        return CL_INVALID_VALUE;
    }
}

uint64_t kernel_local_bytes(cl_kernel kernel, const Devmux__Signature *signature)
{
    uint64_t bytes = signature->local_bytes;
    for (size_t i = 0; i < signature->n_parameters; i++)
        if (kernel->bindings[i].kind == ARGUMENT_LOCAL &&
            __builtin_add_overflow(bytes, kernel->bindings[i].size, &bytes))
            return UINT64_MAX;
    return bytes;
}

cl_int icd_GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                  cl_kernel_work_group_info what, size_t room, void *value,
                                  size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(kernel, ENTITY_KERNEL))
        return CL_INVALID_KERNEL;
    cl_program program = kernel->program;
    const struct build *build =
        !device && program->build_count == 1 ? program->builds : program_build_for(program, device);
    if (!build || !kernel->found[build->member].signature)
        return CL_INVALID_DEVICE;
    const Devmux__Signature *signature = kernel->found[build->member].signature;
    size_t group[3] = {0};
    ENTER(kernel->entity.context);
    switch (what) {
    case CL_KERNEL_WORK_GROUP_SIZE:
        return GIVE(query, size_t, signature->max_group_size);
    case CL_KERNEL_COMPILE_WORK_GROUP_SIZE:
        for (size_t axis = 0; axis < LENGTH(group) && axis < signature->n_required_group; axis++)
            group[axis] = signature->required_group[axis];
        return give_bytes(query, group, sizeof group);
    case CL_KERNEL_LOCAL_MEM_SIZE:
        return GIVE(query, cl_ulong, kernel_local_bytes(kernel, signature));
    case CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE:
        return GIVE(query, size_t, signature->group_multiple);
    case CL_KERNEL_PRIVATE_MEM_SIZE:
        return GIVE(query, cl_ulong, signature->private_bytes);
    default:
        return CL_INVALID_VALUE;
    }
}
