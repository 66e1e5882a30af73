/*
 * Building OpenCL programs, on a worker. Every kernel is made there too, because a driver may
 * hold its compiler's lock in clCreateKernel and the loop must not wait for that.
 */
#include "backends/opencl/module.h"

#include "backends/name_index.h"
#include "backends/opencl/compiler.h"
#include "backends/opencl/device.h"
#include "backends/signature.h"
#include "backends/source_text.h"
#include "proto/base/heap.h"
#include "proto/check/launch_check.h"
#include "proto/check/source_check.h"
#include "proto/wire/frame.h"

static const char prelude[] = {
#include "backends/opencl/prelude.cl.inc"
};

#define COMPILER_OPTIONS "-cl-kernel-arg-info"

struct module {
    cl_program program;
    cl_uint count;
    cl_kernel *kernels;
    Devmux__Signature **signatures;
    char **names;              /* within the signatures */
    struct name_index by_name; /* of places in `kernels` */
};

static char *options_for(const Devmux__Source *source, const char *first)
{
    char *options = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&options, &size));
    fputs(first, out);
    for (size_t i = 0; i < source->n_compiler_flags; i++)
        fprintf(out, " %s", source->compiler_flags[i]);
    return must(fclose(out) == 0 ? options : NULL);
}

static void read_log(cl_program program, cl_device_id id, char **log)
{
    size_t size = 0;
    cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    if (size <= 1)
        return;
    free(*log);
    *log = NEW_ARRAY(char, size + 1);
    cl.GetProgramBuildInfo(program, id, CL_PROGRAM_BUILD_LOG, size, *log, NULL);
}

static bool create_program(const struct opencl_device *device, const Devmux__Source *source,
                           cl_program *program, struct status *status)
{
    cl_int error = CL_SUCCESS;
    if (source->language == DEVMUX__LANGUAGE__LANGUAGE_BINARY) {
        const unsigned char *binary = source->code.data;
        *program = cl.CreateProgramWithBinary(device->context, 1, &device->id, &source->code.len,
                                              &binary, NULL, &error);
        return opencl_check(error, "clCreateProgramWithBinary", status);
    }
    bool portable = source->language == DEVMUX__LANGUAGE__LANGUAGE_PORTABLE;
    AUTO_FREE char *text = source_compose(source, portable ? prelude : "");
    *program = cl.CreateProgramWithSource(device->context, 1, (const char **)&text, NULL, &error);
    return opencl_check(error, "clCreateProgramWithSource", status);
}

static cl_int compile_with_headers(const struct opencl_device *device, const Devmux__Source *source,
                                   const char *options, cl_program program)
{
    AUTO_FREE cl_program *headers = NEW_ARRAY(cl_program, source->n_headers);
    AUTO_FREE const char **names = NEW_ARRAY(const char *, source->n_headers);
    cl_int error = CL_SUCCESS;
    cl_uint count = 0;
    while (count < source->n_headers) {
        Devmux__Source header = DEVMUX__SOURCE__INIT;
        header.name = source->headers[count]->name;
        header.code = source->headers[count]->text;
        AUTO_FREE char *text = source_compose(&header, "");
        names[count] = header.name;
        headers[count] =
            cl.CreateProgramWithSource(device->context, 1, (const char **)&text, NULL, &error);
        if (error != CL_SUCCESS)
            break;
        count++;
    }
    if (error == CL_SUCCESS)
        error = cl.CompileProgram(program, 1, &device->id, options, count, count ? headers : NULL,
                                  count ? names : NULL, NULL, NULL);
    while (count)
        cl.ReleaseProgram(headers[--count]);
    return error;
}

/* Each of these sets `*program` if it has made one, even when it fails. */
static bool compile(const struct opencl_device *device, const Devmux__Source *source,
                    cl_program *program, char **log, struct status *status)
{
    if (!create_program(device, source, program, status))
        return false;
    AUTO_FREE char *options = options_for(source, COMPILER_OPTIONS);
    cl_int error = compile_with_headers(device, source, options, *program);
    read_log(*program, device->id, log);
    return opencl_check(error, "clCompileProgram", status);
}

static bool build_at_once(const struct opencl_device *device, const Devmux__Source *source,
                          cl_program *program, char **log, struct status *status)
{
    if (!create_program(device, source, program, status))
        return false;
    AUTO_FREE char *options = options_for(source, COMPILER_OPTIONS);
    cl_int error = cl.BuildProgram(*program, 1, &device->id, options, NULL, NULL);
    read_log(*program, device->id, log);
    return opencl_check(error, "clBuildProgram", status);
}

/* A source that has no units is compiled as one unit. */
static bool compile_and_link(const struct opencl_device *device, const Devmux__Source *source,
                             cl_program *program, char **log, struct status *status)
{
    size_t count = source->n_units ? source->n_units : 1;
    AUTO_FREE cl_program *objects = NEW_ARRAY(cl_program, count);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        Devmux__Source unit = source->n_units ? source_of_unit(source->units[i]) : *source;
        ok = compile(device, &unit, &objects[i], log, status);
    }
    if (ok) {
        bool is_library = source->product == DEVMUX__PRODUCT__PRODUCT_LIBRARY;
        AUTO_FREE char *options =
            source->n_units ? options_for(source, is_library ? "-create-library" : "") : NULL;
        cl_int error = CL_SUCCESS;
        /* With any options at all, even empty ones, PoCL forgets the kernels' parameters. */
        *program =
            cl.LinkProgram(device->context, 1, &device->id, options && *options ? options : NULL,
                           (cl_uint)count, objects, NULL, NULL, &error);
        if (*program)
            read_log(*program, device->id, log);
        ok = opencl_check(error, "clLinkProgram", status);
    }
    for (size_t i = 0; i < count && objects[i]; i++)
        cl.ReleaseProgram(objects[i]);
    return ok;
}

/* Only a separate compile takes headers. */
static bool build_program(const struct opencl_device *device, const Devmux__Source *source,
                          cl_program *program, char **log, struct status *status)
{
    if (source->product == DEVMUX__PRODUCT__PRODUCT_OBJECT)
        return compile(device, source, program, log, status);
    if (source->n_units ||
        (source->n_headers && source->language != DEVMUX__LANGUAGE__LANGUAGE_BINARY))
        return compile_and_link(device, source, program, log, status);
    /* PoCL caches no other kind of build so that it needs no compiler the next time. */
    return (source->language == DEVMUX__LANGUAGE__LANGUAGE_BINARY ||
            opencl_compiler_fill_cache(device->compiler, source, log, status)) &&
           build_at_once(device, source, program, log, status);
}

static char *parameter_text(cl_kernel kernel, cl_uint index, cl_kernel_arg_info what)
{
    size_t size = 0;
    cl.GetKernelArgInfo(kernel, index, what, 0, NULL, &size);
    char *text = NEW_ARRAY(char, size + 1);
    cl.GetKernelArgInfo(kernel, index, what, size, text, NULL);
    return text;
}

static void describe_parameter(cl_kernel kernel, cl_uint index, Devmux__Signature *signature)
{
    cl_kernel_arg_address_qualifier space = 0;
    cl_kernel_arg_type_qualifier qualifiers = 0;
    if (cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof space, &space,
                            NULL) != CL_SUCCESS) {
        /*
         * A program from a binary may not describe its parameters. The driver still checks what it
         * can at the launch.
         */
        signature->known = false;
        signature_add(signature, DEVMUX__PARAMETER_KIND__PARAMETER_ANY, "", "");
        return;
    }
    cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_QUALIFIER, sizeof qualifiers, &qualifiers,
                        NULL);
    Devmux__ParameterKind kind = DEVMUX__PARAMETER_KIND__PARAMETER_POINTER;
    if (space == CL_KERNEL_ARG_ADDRESS_LOCAL)
        kind = DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL;
    else if (space == CL_KERNEL_ARG_ADDRESS_PRIVATE)
        kind = DEVMUX__PARAMETER_KIND__PARAMETER_VALUE;

    AUTO_FREE char *type_name = parameter_text(kernel, index, CL_KERNEL_ARG_TYPE_NAME);
    AUTO_FREE char *name = parameter_text(kernel, index, CL_KERNEL_ARG_NAME);
    Devmux__Parameter *parameter = signature_add(signature, kind, type_name, name);
    parameter->address_qualifier = space;
    parameter->type_qualifier = qualifiers;
    cl.GetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ACCESS_QUALIFIER,
                        sizeof parameter->access_qualifier, &parameter->access_qualifier, NULL);
    parameter->read_only =
        kind == DEVMUX__PARAMETER_KIND__PARAMETER_POINTER &&
        (space == CL_KERNEL_ARG_ADDRESS_CONSTANT || (qualifiers & CL_KERNEL_ARG_TYPE_CONST));
    if (parameter_is_image(parameter))
        parameter->read_only = parameter->access_qualifier == CL_KERNEL_ARG_ACCESS_READ_ONLY;
}

static void describe_traits(cl_kernel kernel, cl_device_id id, Devmux__Signature *signature)
{
    size_t multiple = 0;
    size_t size = 0;
    cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
                              sizeof multiple, &multiple, NULL);
    signature->group_multiple = (uint32_t)multiple;
    cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_PRIVATE_MEM_SIZE,
                              sizeof signature->private_bytes, &signature->private_bytes, NULL);
    cl.GetKernelInfo(kernel, CL_KERNEL_ATTRIBUTES, 0, NULL, &size);
    signature->attributes = NEW_ARRAY(char, size + 1);
    cl.GetKernelInfo(kernel, CL_KERNEL_ATTRIBUTES, size, signature->attributes, NULL);
}

static Devmux__Signature *describe_kernel(cl_kernel kernel, cl_device_id id)
{
    char name[MAX_KERNEL_NAME + 1] = "";
    cl_uint parameters = 0;
    size_t max_group = 0;
    size_t group[3] = {0};
    cl_ulong local_bytes = 0;
    cl.GetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    cl.GetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof parameters, &parameters, NULL);
    cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_WORK_GROUP_SIZE, sizeof max_group, &max_group,
                              NULL);
    cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof group, group,
                              NULL);
    cl.GetKernelWorkGroupInfo(kernel, id, CL_KERNEL_LOCAL_MEM_SIZE, sizeof local_bytes,
                              &local_bytes, NULL);

    Devmux__Signature *signature = signature_new(name);
    signature->max_group_size = (uint32_t)max_group;
    signature->local_bytes = local_bytes;
    describe_traits(kernel, id, signature);
    if (group[0])
        signature_require_group(signature, group);
    for (cl_uint i = 0; i < parameters; i++)
        describe_parameter(kernel, i, signature);
    return signature;
}

static bool create_kernels(struct module *module, cl_device_id id, struct status *status)
{
    cl_uint count = 0;
    cl_int error = cl.CreateKernelsInProgram(module->program, 0, NULL, &count);
    module->kernels = NEW_ARRAY(cl_kernel, count);
    module->signatures = NEW_ARRAY(Devmux__Signature *, count);
    module->names = NEW_ARRAY(char *, count);
    if (error == CL_SUCCESS && count)
        error = cl.CreateKernelsInProgram(module->program, count, module->kernels, NULL);
    if (!opencl_check(error, "clCreateKernelsInProgram", status))
        return false;
    for (; module->count < count; module->count++) {
        module->signatures[module->count] = describe_kernel(module->kernels[module->count], id);
        module->names[module->count] = module->signatures[module->count]->name;
        name_index_add(&module->by_name, module->names[module->count],
                       &module->kernels[module->count]);
    }
    return true;
}

bool opencl_module_build(struct backend_device *handle, const Devmux__Source *source,
                         struct backend_module **out, char **log, struct status *status)
{
    const struct opencl_device *device = (struct opencl_device *)handle;
    *log = NULL;
    if (source->n_instantiations)
        return invalid(status, "OpenCL C has no templates to instantiate");

    struct module *module = NEW(struct module);
    if (!build_program(device, source, &module->program, log, status) ||
        (source->product == DEVMUX__PRODUCT__PRODUCT_EXECUTABLE &&
         !create_kernels(module, device->id, status))) {
        opencl_module_destroy((struct backend_module *)module);
        return false;
    }
    *out = (struct backend_module *)module;
    return true;
}

void opencl_module_destroy(struct backend_module *handle)
{
    struct module *module = (struct module *)handle;
    for (cl_uint i = 0; i < module->count; i++) {
        cl.ReleaseKernel(module->kernels[i]);
        message_free(module->signatures[i]);
    }
    if (module->program)
        cl.ReleaseProgram(module->program);
    name_index_clear(&module->by_name);
    free(module->names);
    free(module->kernels);
    free(module->signatures);
    free(module);
}

bool opencl_kernel_find(struct backend_module *handle, const char *name,
                        struct backend_kernel **kernel, const Devmux__Signature **signature,
                        struct status *status)
{
    const struct module *module = (struct module *)handle;
    const cl_kernel *found = name_index_find(&module->by_name, name);
    if (!found)
        return signature_not_found(name, module->signatures, module->count, status);
    *kernel = (struct backend_kernel *)*found;
    *signature = module->signatures[found - module->kernels];
    return true;
}

static char **kernel_names(struct backend_module *handle, size_t *count)
{
    const struct module *module = (struct module *)handle;
    *count = module->count;
    return module->names;
}

uint64_t opencl_module_bytes(struct backend_module *handle)
{
    size_t size = 0;
    cl.GetProgramInfo(((struct module *)handle)->program, CL_PROGRAM_BINARY_SIZES, sizeof size,
                      &size, NULL);
    return size;
}

static bool read_binary(struct backend_module *handle, ProtobufCBinaryData *binary,
                        struct status *status)
{
    cl_program program = ((struct module *)handle)->program;
    size_t size = 0;
    cl_int error = cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    if (size > MAX_SOURCE_BYTES)
        return over_limit(status, "the binary has over %d bytes", MAX_SOURCE_BYTES);
    uint8_t *data = NEW_ARRAY(uint8_t, size);
    if (error == CL_SUCCESS)
        error = cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, NULL);
    if (error == CL_SUCCESS)
        *binary = (ProtobufCBinaryData){size, data};
    else
        free(data);
    return opencl_check(error, "clGetProgramInfo", status);
}

const struct backend_linker opencl_linker = {kernel_names, read_binary};
