/* Programs and kernels through the driver: includes, links, binaries, arguments and ranges. */
#include <stdio.h>
#include <sys/stat.h>

#include "tests/compat/rig.h"

#define LOG_OF(program) TEXT(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_LOG)
#define TYPE_OF(program) \
    INFO(cl_program_binary_type, clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BINARY_TYPE)

/* What its kernel `answer` writes. */
static int answer_of(cl_program program)
{
    cl_mem buffer = make_counted(1);
    cl_kernel kernel = kernel_in(program, "answer");
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer));
    ck_cl(clEnqueueTask(queue, kernel, NO_EVENTS));
    ck_cl(clReleaseKernel(kernel));
    return read_int(queue, buffer, 0);
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* Every path is relative to a folder that the daemon is not in. */
TEST(includes_are_read_here_however_they_are_named_and_saved)
{
    rig_open();
    const char *folder = scratch_path("includes");
    ck_assert(mkdir(folder, 0700) == 0 && chdir(folder) == 0 && mkdir("my headers", 0700) == 0 &&
              mkdir("my headers/deep", 0700) == 0 && mkfifo("pipe.h", 0600) == 0);
    write_file("my headers/a.h", "\xEF\xBB\xBF#pragma once\r\n#include \"deep/a.h\"\r\n"
                                 "constant int a = 1 + DEEP;\r\n");
    write_file("my headers/deep/a.h", "/* */ # include \\\n \"../a.h\" // again\r#define DEEP 20");
    write_file("my headers/named.h", "#define NAMED 300\n");
    write_file("my headers/quoted.h", "#define QUOTED 4000\n");
    write_file("here.h", "#define HERE 50000\n");
    cl_program program = make_program(
        "\xEF\xBB\xBF#include <a.h>\n#include \"here.h\"\n#define FILE \"named.h\"\n#include FILE\n"
        "#define QUOTE(x) #x\n#define TEXT(x) QUOTE(x)\n#include TEXT(STEM.h)\n"
        "#if 0\n#include <stdio.h>\n#include \"pipe.h\"\n#endif\n"
        "kernel void answer(global int *x) { *x = a + NAMED + QUOTED + HERE; }");
    const char *options = "-I \"my headers\" -Iabsent -D STEM=quoted";
    cl_int outcome = clBuildProgram(program, 0, NULL, options, NULL, NULL);
    const char *log = LOG_OF(program);
    ck_assert_msg(outcome == CL_SUCCESS, "%s", log);
    ck_assert_int_eq(answer_of(program), 54321);
    ck_assert_str_eq(TEXT(clGetProgramBuildInfo, program, devices[0], CL_PROGRAM_BUILD_OPTIONS),
                     options);

    write_file("here.h", "\n\nint broken = nowhere;\n");
    ck_assert_int_eq(clBuildProgram(program, 0, NULL, options, NULL, NULL),
                     CL_BUILD_PROGRAM_FAILURE);
    ck_assert_contains(LOG_OF(program), "here.h:3:");
    ck_refused(clCreateKernel(program, "answer", &error), CL_INVALID_PROGRAM_EXECUTABLE);
    ck_assert_int_eq(clBuildProgram(program, 0, NULL, "-I", NULL, NULL), CL_INVALID_BUILD_OPTIONS);
}

TEST(a_macro_or_a_probe_finds_its_file_as_the_compiler_itself_would)
{
    rig_open();
    const char *folder = scratch_path("macros");
    ck_assert(mkdir(folder, 0700) == 0 && chdir(folder) == 0 && mkdir("in", 0700) == 0);
    write_file("in/outer.h", "#include \"inner.h\"\n");
    write_file("in/inner.h", "#define LATE \"./late (1).h\" // not (this)\n");
    write_file("in/late (1).h", "#define A 1\n");
    write_file("in/probed.h", "#define B 20\n");
    write_file("above.h", "#define C 300\n");
    write_file("in/whole.h", "#define D 4000\n");
    cl_program program =
        make_program("#include \"outer.h\"\n#include LATE /* (a\n remark) */\n"
                     "#if __has_include(<probed.h>) && !__has_include(\"absent.h\")\n#include "
                     "<probed.h>\n#endif\n"
                     "#define QUOTE(x) #x\n#define TEXT(x) QUOTE(x)\n#define UP .. // the parent\n"
                     "#include TEXT(UP/above.h) /* a\n remark */\n#include WHOLE\n"
                     "kernel void answer(global int *x) { *x = A + B + C + D; }");
    const char *options = text_of("-Iin -DWHOLE=<%s/in/whole.h>", folder);
    cl_int outcome = clBuildProgram(program, 0, NULL, options, NULL, NULL);
    const char *log = LOG_OF(program);
    ck_assert_msg(outcome == CL_SUCCESS, "%s", log);
    ck_assert_int_eq(answer_of(program), 4321);

    /* The one file that exists must not stand in for the one that is meant. */
    program =
        make_program("#if 0\n#define H \"../above.h\"\n#else\n#define H \"absent.h\"\n#endif\n"
                     "#include H\n");
    ck_assert_int_eq(clBuildProgram(program, 0, NULL, "-Iin", NULL, NULL),
                     CL_BUILD_PROGRAM_FAILURE);
    ck_assert_contains(LOG_OF(program), "absent.h");
}

TEST(an_include_is_found_across_line_splices_and_through_any_macro_name)
{
    rig_open();
    const char *folder = scratch_path("splices");
    ck_assert(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    write_file("one.h", "#define A 10\n");
    write_file("two.h", "#define B 200\n");
    cl_program program =
        make_program("#inc\\\r\nlude \"o\\\r\nne.h\"\r\n%:include $é\r\n"
                     "kernel void answer(global int *x) { *x = A + B + __LINE__; }");
    cl_int outcome = clBuildProgram(program, 0, NULL, "-D$é=<two.h>", NULL, NULL);
    const char *log = LOG_OF(program);
    ck_assert_msg(outcome == CL_SUCCESS, "%s", log);
    ck_assert_int_eq(answer_of(program), 215);
}

/* Releases it, and gives a new one from its binary. */
static cl_program reload(cl_program program)
{
    size_t size = INFO(size_t, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    AUTO_FREE unsigned char *binary = malloc(size);
    ck_cl(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_int outcome = -1;
    cl_program loaded = clCreateProgramWithBinary(context, 1, devices, &size,
                                                  (const unsigned char **)&binary, &outcome, NULL);
    ck_cl(outcome);
    ck_assert_uint_eq(TYPE_OF(loaded), TYPE_OF(program));
    ck_cl(clReleaseProgram(program));
    return loaded;
}

TEST(objects_libraries_and_executables_each_come_back_from_their_binaries)
{
    rig_open();
    cl_program header = make_program("int twice(int x);");
    cl_program parts[] = {
        make_program(
            "#include \"lib/twice.h\"\nkernel void answer(global int *x) { *x = twice(N); }"),
        make_program("int twice(int x) { return 2 * x; }")};
    ck_cl(clCompileProgram(parts[0], 0, NULL, "-DN=21", 1, &header, (const char *[]){"lib/twice.h"},
                           NULL, NULL));
    ck_cl(clCompileProgram(parts[1], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    ck_assert_uint_eq(TYPE_OF(parts[0]), CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT);
    parts[0] = reload(parts[0]);
    parts[1] =
        reload(clLinkProgram(context, 0, NULL, "-create-library", 1, &parts[1], NULL, NULL, NULL));
    ck_assert_uint_eq(TYPE_OF(parts[1]), CL_PROGRAM_BINARY_TYPE_LIBRARY);

    cl_int outcome = CL_SUCCESS;
    cl_program lacking = clLinkProgram(context, 0, NULL, NULL, 1, parts, NULL, NULL, &outcome);
    ck_assert_int_eq(outcome, CL_LINK_PROGRAM_FAILURE);
    ck_assert_str_ne(LOG_OF(lacking), "");
    ck_cl(clReleaseProgram(lacking));

    /* Given an option, PoCL tells nothing of a linked kernel's parameters. */
    cl_program linked =
        clLinkProgram(context, 0, NULL, "-cl-fast-relaxed-math -w", 2, parts, NULL, NULL, NULL);
    ck_assert_int_eq(answer_of(linked), 42);
    linked = reload(linked);
    ck_cl(clBuildProgram(linked, 0, NULL, NULL, NULL, NULL));
    ck_assert_str_eq(TEXT(clGetProgramInfo, linked, CL_PROGRAM_KERNEL_NAMES), "answer");
    ck_assert_int_eq(answer_of(linked), 42);
    ck_cl(clReleaseProgram(linked) | clReleaseProgram(parts[0]) | clReleaseProgram(parts[1]));

    const char *wrong[] = {"no binary of anybody's at all",
                           "devmux units 1\n\0\xFF\xFF\xFF\xFF\xFF"};
    for (size_t i = 0; i < LENGTH(wrong); i++)
        ck_refused(clCreateProgramWithBinary(context, 1, devices, &(size_t){21},
                                             (const unsigned char **)&wrong[i], NULL, &error),
                   CL_INVALID_BINARY);
}

TEST(an_object_that_the_release_stored_still_links)
{
    static const char stored[] =
        "devmux units 1\n\0\x08\x01@\x01J\xa6\x01\n\xa3\x01#undef __IMAGE_SUPPORT__\n"
        "#undef cl_khr_3d_image_writes\n#undef __OPENCL_VERSION__\n#define __OPENCL_VERSION__ 120\n"
        "#line 1 \"source\"\nint twice(int x) { return 2 * x; }";
    rig_open();
    cl_program parts[] = {
        make_program("int twice(int x); kernel void answer(global int *x) { *x = twice(21); }"),
        clCreateProgramWithBinary(context, 1, devices, &(size_t){sizeof stored - 1},
                                  &(const unsigned char *){(const unsigned char *)stored}, NULL,
                                  NULL)};
    ck_cl(clCompileProgram(parts[0], 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    cl_program linked = clLinkProgram(context, 0, NULL, NULL, 2, parts, NULL, NULL, NULL);
    ck_assert_int_eq(answer_of(linked), 42);
    ck_cl(clReleaseProgram(linked) | clReleaseProgram(parts[1]));
}

TEST(a_kernel_is_told_of_the_device_what_its_program_is_told)
{
    static const char *const macros[] = {
        "__opencl_c_read_write_images",
        "__opencl_c_atomic_order_seq_cst",
        "__opencl_c_generic_address_space",
        "cl_khr_3d_image_writes",
        "cl_khr_depth_images",
        "cl_khr_spir",
        "cl_khr_command_buffer",
        "cl_khr_subgroups",
        "cl_khr_fp16",
        "cl_khr_fp64",
        "cl_khr_int64_base_atomics",
    };
    rig_open();
    ck_assert_contains(TEXT(clGetDeviceInfo, devices[0], CL_DEVICE_VERSION), "OpenCL 1.2 ");
    ck_assert_contains(TEXT(clGetDeviceInfo, devices[0], CL_DEVICE_OPENCL_C_VERSION), "C 1.2 ");
    const char *listed = TEXT(clGetDeviceInfo, devices[0], CL_DEVICE_EXTENSIONS);
    const char *source = "kernel void answer(global int *x) { *x = __OPENCL_VERSION__ * 1000 + "
                         "__OPENCL_C_VERSION__ * __IMAGE_SUPPORT__; }";
    for (size_t i = 0; i < LENGTH(macros); i++)
        source = text_of("#if%sdef %s\n#error %s\n#endif\n%s", strstr(listed, macros[i]) ? "n" : "",
                         macros[i], macros[i], source);
    cl_program program = make_program(source);
    cl_int outcome = clBuildProgram(program, 0, NULL, NULL, NULL, NULL);
    const char *log = LOG_OF(program);
    ck_assert_msg(outcome == CL_SUCCESS, "%s", log);
    ck_assert_int_eq(answer_of(program), 120120);
    ck_cl(clBuildProgram(program, 0, NULL, "-cl-std=CL1.1", NULL, NULL));
    ck_assert_int_eq(answer_of(program), 120110);

    ck_assert_int_eq(clBuildProgram(program, 0, NULL, "-w -cl-std=CL3.0", NULL, NULL),
                     CL_BUILD_PROGRAM_FAILURE);
    ck_assert_contains(LOG_OF(program), "-cl-std=CL3.0: the device's language is OpenCL C 1.2");
    ck_assert_int_eq(clCompileProgram(program, 0, NULL, "-cl-std=CL2.0", 0, NULL, NULL, NULL, NULL),
                     CL_COMPILE_PROGRAM_FAILURE);

    ck_cl(clCompileProgram(program, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    cl_program linked = clLinkProgram(context, 0, NULL, NULL, 1, &program, NULL, NULL, NULL);
    ck_assert_int_eq(answer_of(linked), 120120);
    ck_cl(clReleaseProgram(linked));
}

TEST(a_program_from_an_objects_binary_can_be_built_twice)
{
    rig_open();
    cl_program program = make_program("kernel void answer(global int *x) { *x = 42; }");
    ck_cl(clCompileProgram(program, 0, NULL, NULL, 0, NULL, NULL, NULL, NULL));
    program = reload(program);
    for (int round = 0; round < 2; round++)
        ck_cl(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    ck_assert_int_eq(answer_of(program), 42);
    ck_cl(clReleaseProgram(program));
}

TEST(a_kernel_takes_local_memory_and_an_offset_and_describes_itself)
{
    rig_open();
    cl_kernel kernel = rig_kernel("reverse");
    cl_mem from = make_counted(16), to = make_counted(16);
    const size_t four = 4, eight = 8;
    ck_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &from));
    ck_cl(clSetKernelArg(kernel, 1, sizeof(cl_mem), &to));
    ck_assert_int_eq(clEnqueueTask(queue, kernel, NO_EVENTS), CL_INVALID_KERNEL_ARGS);
    ck_cl(clSetKernelArg(kernel, 2, SIZE_MAX, NULL));
    ck_assert_int_eq(clEnqueueTask(queue, kernel, NO_EVENTS), CL_OUT_OF_RESOURCES);
    ck_cl(clSetKernelArg(kernel, 2, 16, NULL));
    ck_cl(clEnqueueNDRangeKernel(queue, kernel, 1, &four, &eight, &four, NO_EVENTS));
    ck_assert(read_int(queue, to, 3) == 3 && read_int(queue, to, 4) == 7 &&
              read_int(queue, to, 11) == 8 && read_int(queue, to, 12) == 12);

    ck_assert_int_eq(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, &eight, NULL, NO_EVENTS),
                     CL_INVALID_WORK_DIMENSION);
    ck_assert_int_eq(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){0}, NULL, NO_EVENTS),
                     CL_INVALID_GLOBAL_WORK_SIZE);
    ck_assert_int_eq(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &four, &eight, NO_EVENTS),
                     CL_INVALID_WORK_GROUP_SIZE);
    ck_assert_int_eq(
        clEnqueueNDRangeKernel(queue, kernel, 1, &(size_t){SIZE_MAX}, &four, NULL, NO_EVENTS),
        CL_INVALID_GLOBAL_OFFSET);
    ck_assert_int_eq(clEnqueueTask(queue, kernel, 1, NULL, NULL), CL_INVALID_EVENT_WAIT_LIST);
    ck_assert_int_eq(clSetKernelArg(kernel, 0, sizeof(cl_mem), &eight), CL_INVALID_MEM_OBJECT);
    ck_cl(clReleaseMemObject(from));
    ck_assert_int_eq(clEnqueueTask(queue, kernel, NO_EVENTS), CL_INVALID_MEM_OBJECT);

    ck_assert_str_eq(TEXT(clGetKernelArgInfo, kernel, 2, CL_KERNEL_ARG_NAME), "group");
    ck_assert_str_eq(TEXT(clGetKernelArgInfo, kernel, 0, CL_KERNEL_ARG_TYPE_NAME), "int*");
    ck_assert_uint_eq(INFO(cl_uint, clGetKernelArgInfo, kernel, 2, CL_KERNEL_ARG_ADDRESS_QUALIFIER),
                      CL_KERNEL_ARG_ADDRESS_LOCAL);
    ck_assert_uint_eq(INFO(cl_ulong, clGetKernelArgInfo, kernel, 0, CL_KERNEL_ARG_TYPE_QUALIFIER),
                      CL_KERNEL_ARG_TYPE_CONST | CL_KERNEL_ARG_TYPE_RESTRICT);
    ck_assert_uint_eq(
        INFO(cl_ulong, clGetKernelWorkGroupInfo, kernel, NULL, CL_KERNEL_LOCAL_MEM_SIZE), 16);
}
