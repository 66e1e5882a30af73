/* Making and describing programs. Any thread. */
#include "client/opencl/program.h"

#include "client/opencl/query.h"

static void destroy(struct entity *entity)
{
    cl_program program = (cl_program)entity;
    for (struct build *build = program->builds; build < program->builds + program->build_count;
         build++) {
        internal_release(entity->context->attachment, build->module);
        message_free(build->compiled);
        free(build->binary.data);
        free(build->options);
        free(build->log);
    }
    free(program->source);
    free(program);
}

cl_program program_new(cl_context context, cl_uint device_count, const cl_device_id *devices)
{
    device_count = devices ? device_count : context->device_count;
    devices = devices ? devices : context->devices;
    cl_program program = calloc(1, sizeof *program + device_count * sizeof(struct build));
    if (!program)
        return NULL;
    entity_init(&program->entity, ENTITY_PROGRAM, context, destroy);
    program->build_count = device_count;
    for (cl_uint i = 0; i < device_count; i++)
        program->builds[i] =
            (struct build){devices[i], context_find(context, devices[i]), CL_BUILD_NONE};
    return program;
}

struct build *program_build_for(cl_program program, cl_device_id device)
{
    for (cl_uint i = 0; i < program->build_count; i++)
        if (program->builds[i].device == device)
            return &program->builds[i];
    return NULL;
}

const struct build *program_executable(cl_program program)
{
    for (cl_uint i = 0; i < program->build_count; i++)
        if (build_runs(&program->builds[i]))
            return &program->builds[i];
    return NULL;
}

/* A length often counts the NUL, which would end the source before the next string. */
static size_t length_of(const char **strings, const size_t *lengths, cl_uint i)
{
    return lengths && lengths[i] ? strnlen(strings[i], lengths[i]) : strlen(strings[i]);
}

cl_program icd_CreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                       const size_t *lengths, cl_int *error)
{
    if (!is_valid(context, ENTITY_CONTEXT))
        return created(NULL, CL_INVALID_CONTEXT, error);
    if (!count || !strings)
        return created(NULL, CL_INVALID_VALUE, error);
    size_t size = 1;
    for (cl_uint i = 0; i < count; i++) {
        if (!strings[i])
            return created(NULL, CL_INVALID_VALUE, error);
        size += length_of(strings, lengths, i);
    }
    char *source = calloc(size, 1);
    ENTER(context);
    cl_program program = source ? program_new(context, 0, NULL) : NULL;
    if (!program) {
        free(source);
        return created(NULL, CL_OUT_OF_HOST_MEMORY, error);
    }
    program->source = source;
    for (cl_uint i = 0; i < count; i++)
        source = mempcpy(source, strings[i], length_of(strings, lengths, i));
    return created(program, CL_SUCCESS, error);
}

/* No device has any, so every name is an invalid value. */
cl_program icd_CreateProgramWithBuiltInKernels(cl_context context, cl_uint count,
                                               const cl_device_id *devices, const char *names,
                                               cl_int *error_out)
{
    (void)names;
    cl_int error = context_check_devices(context, count, devices);
    return created(NULL, error ? error : CL_INVALID_VALUE, error_out);
}

cl_int icd_RetainProgram(cl_program program)
{
    return entity_retain(program, ENTITY_PROGRAM) ? CL_SUCCESS : CL_INVALID_PROGRAM;
}

cl_int icd_ReleaseProgram(cl_program program)
{
    return entity_release(program, ENTITY_PROGRAM) ? CL_SUCCESS : CL_INVALID_PROGRAM;
}

static bool fetch_binary(cl_program program, struct build *build, struct status *status)
{
    ProtobufCBinaryData binary = {0};
    if (build->binary.data || !build_runs(build))
        return true;
    program->readers++;
    bool ok = internal_read_binary(program->entity.context->members[build->member].device,
                                   build->module, &binary, status);
    program->readers--;
    internal_wake(program->entity.context->attachment);
    if (build->binary.data) /* another thread was quicker */
        free(binary.data);
    else
        build->binary = binary;
    return ok;
}

/* The queries that have an answer for each device. The caller gives the room for the binaries. */
static cl_int give_each(struct query query, cl_program program, cl_program_info what)
{
    _Static_assert(sizeof(size_t) == sizeof(void *), "the three answers are of one size");
    size_t size = program->build_count * sizeof(size_t);
    if (query.value && query.room < size)
        return CL_INVALID_VALUE;
    for (cl_uint i = 0; query.value && i < program->build_count; i++) {
        struct build *build = &program->builds[i];
        struct status status;
        if (what == CL_PROGRAM_DEVICES)
            ((cl_device_id *)query.value)[i] = build->device;
        else if (!fetch_binary(program, build, &status))
            return context_report(program->entity.context, &status, CL_OUT_OF_RESOURCES);
        else if (what == CL_PROGRAM_BINARY_SIZES)
            ((size_t *)query.value)[i] = build->binary.len;
        else if (((void **)query.value)[i] && build->binary.len)
            memcpy(((void **)query.value)[i], build->binary.data, build->binary.len);
    }
    if (query.size)
        *query.size = size;
    return CL_SUCCESS;
}

static cl_int give_kernels(struct query query, cl_program program, cl_program_info what)
{
    const struct build *build = program_executable(program);
    if (!build)
        return CL_INVALID_PROGRAM_EXECUTABLE;
    const Devmux__Compiled *compiled = build->compiled->compiled;
    if (what == CL_PROGRAM_NUM_KERNELS)
        return GIVE(query, size_t, compiled->n_kernels);
    size_t size = 1;
    for (size_t i = 0; i < compiled->n_kernels; i++)
        size += strlen(compiled->kernels[i]) + 1;
    AUTO_FREE char *names = calloc(size, 1);
    char *end = names;
    for (size_t i = 0; names && i < compiled->n_kernels; i++)
        end = stpcpy(stpcpy(end, i ? ";" : ""), compiled->kernels[i]);
    return names ? give_text(query, names) : CL_OUT_OF_HOST_MEMORY;
}

cl_int icd_GetProgramInfo(cl_program program, cl_program_info what, size_t room, void *value,
                          size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(program, ENTITY_PROGRAM))
        return CL_INVALID_PROGRAM;
    ENTER(program->entity.context);
    switch (what) {
    case CL_PROGRAM_REFERENCE_COUNT:
        return GIVE(query, cl_uint, program->entity.references);
    case CL_PROGRAM_CONTEXT:
        return GIVE(query, cl_context, program->entity.context);
    case CL_PROGRAM_NUM_DEVICES:
        return GIVE(query, cl_uint, program->build_count);
    case CL_PROGRAM_SOURCE:
        return give_text(query, program->source);
    case CL_PROGRAM_DEVICES:
    case CL_PROGRAM_BINARY_SIZES:
    case CL_PROGRAM_BINARIES:
        return give_each(query, program, what);
    case CL_PROGRAM_NUM_KERNELS:
    case CL_PROGRAM_KERNEL_NAMES:
        return give_kernels(query, program, what);
    default:
        return CL_INVALID_VALUE;
    }
}

cl_int icd_GetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info what,
                               size_t room, void *value, size_t *size)
{
    struct query query = {room, value, size};
    if (!is_valid(program, ENTITY_PROGRAM))
        return CL_INVALID_PROGRAM;
    const struct build *build = program_build_for(program, device);
    if (!build)
        return CL_INVALID_DEVICE;
    ENTER(program->entity.context);
    switch (what) {
    case CL_PROGRAM_BUILD_STATUS:
        return GIVE(query, cl_build_status, build->state);
    case CL_PROGRAM_BUILD_OPTIONS:
        return give_text(query, build->options);
    case CL_PROGRAM_BUILD_LOG:
        return give_text(query, build->log);
    case CL_PROGRAM_BINARY_TYPE:
        return GIVE(query, cl_program_binary_type, build->type);
    default:
        return CL_INVALID_VALUE;
    }
}
