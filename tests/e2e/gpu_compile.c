/* The real NVRTC and hipRTC, which need no GPU, through the child that an executor starts. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "backends/backend.h"
#include "backends/cuda/image.h"
#include "backends/gpu/compile.h"
#include "backends/gpu/compiler_process.h"
#include "backends/gpu/portable.h"
#include "backends/hip/code_object.h"
#include "backends/hip/symbols.h"
#include "backends/kernel_scan.h"
#include "tests/harness/process.h"
#include "tests/harness/test.h"

#define PORTABLE DEVMUX__LANGUAGE__LANGUAGE_PORTABLE
#define NATIVE DEVMUX__LANGUAGE__LANGUAGE_NATIVE
#define GFX90A "gfx90a:sramecc+:xnack-"

extern const struct backend cuda_backend, hip_backend;

static struct gpu_program program;
static struct gpu_functions functions;
static struct status status;
static const char *build_log;

static Devmux__Source source_of(Devmux__Language language, const char *code)
{
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.language = language;
    source.code = (ProtobufCBinaryData){strlen(code), (uint8_t *)code};
    return source;
}

static const char *script_of(const char *text)
{
    const char *path = scratch_file("compiler", text, strlen(text));
    ck_assert_int_eq(chmod(path, S_IRWXU), 0);
    return path;
}

static bool is_hip(const char *architecture)
{
    return strncmp(architecture, "gfx", 3) == 0;
}

static bool try_with(const char *daemon, const char *architecture, const Devmux__Source *source)
{
    struct gpu_target target = {.major = is_hip(architecture) ? NEWEST_ROCM : 13};
    snprintf(target.architecture, sizeof target.architecture, "%s", architecture);
    gpu_program_clear(&program);
    AUTO_FREE char *log = NULL;
    bool ok = gpu_compile(daemon, is_hip(architecture) ? "hip" : "cuda", &target, source, &program,
                          &log, &status);
    build_log = text_of("%s", log ? log : "");
    return ok;
}

static bool try_compile(const char *architecture, const Devmux__Source *source)
{
    if (!(is_hip(architecture) ? &hip_backend : &cuda_backend)->compiler_main)
        test_skip("the build left the platform out");
    bool ok = try_with(built("bin/devmuxd"), architecture, source);
    if (!ok && (strstr(status.message, "no NVRTC") || strstr(status.message, "no hipRTC")))
        test_skip(status.message);
    return ok;
}

static bool image_is_accepted(const char *architecture, ProtobufCBinaryData image)
{
    gpu_functions_clear(&functions);
    return is_hip(architecture) ? code_object_read(image, architecture, &functions, &status)
                                : cuda_image_check(image, &status);
}

static void compile(const char *architecture, const Devmux__Source *source)
{
    ck_assert_msg(try_compile(architecture, source), "%s: %s\n%.1500s", source->name,
                  status.message, build_log);
    ck_assert_msg(!*build_log, "%s warns: %.1500s", source->name, build_log);
    ck_assert_msg(image_is_accepted(architecture, program.image), "%s", status.message);
}

static bool image_has(const char *text)
{
    return memmem(program.image.data, program.image.len, text, strlen(text));
}

static const struct gpu_function *function_named(const char *symbol)
{
    for (size_t i = 0; i < functions.count; i++)
        if (strcmp(functions.items[i]->symbol, symbol) == 0)
            return functions.items[i];
    ck_abort_msg("the code object has no %s", symbol);
}

/* What a launch packs for this signature is what the compiled kernel takes. */
static void check_layout(const Devmux__Signature *signature, const struct gpu_function *function)
{
    ck_assert_uint_eq(function->parameter_count, signature->n_parameters + 1);
    for (size_t i = 0; i < signature->n_parameters; i++) {
        size_t sizes[] = {[DEVMUX__PARAMETER_KIND__PARAMETER_POINTER] = sizeof(void *),
                          [DEVMUX__PARAMETER_KIND__PARAMETER_LOCAL] = sizeof(uint32_t),
                          [DEVMUX__PARAMETER_KIND__PARAMETER_VALUE] =
                              signature->parameters[i]->size};
        size_t size = sizes[signature->parameters[i]->kind];
        ck_assert(!size || size == function->parameters[i].size);
    }
    ck_assert_uint_eq(function->parameters[signature->n_parameters].size,
                      sizeof(struct portable_range));
}

static void compile_portable(const char *architecture, const Devmux__Source *source)
{
    compile(architecture, source);
    CLEANUP(kernel_list_clear) struct kernel_list kernels = {0};
    ck_assert_msg(kernel_scan(source, &kernels, &status), "%s", status.message);
    ck_assert_uint_gt(kernels.count, 0);
    for (size_t i = 0; i < kernels.count; i++) {
        AUTO_FREE char *symbol = portable_symbol(kernels.signatures[i]->name);
        ck_assert_msg(image_has(symbol), "%s has no %s", source->name, symbol);
        if (is_hip(architecture))
            check_layout(kernels.signatures[i], function_named(symbol));
    }
}

/* The .cl files that it leaves out are the platforms' preludes, and native source. */
static void compile_project(const char *architecture)
{
    struct outcome found =
        process_run(ARGV("find", "backends", "client", "tests", "-name", "*.cl", "-not", "-path",
                         "backends/opencl/*", "-not", "-path", "backends/host/*", "-not", "-path",
                         "backends/constants.cl", "-not", "-path", "tests/e2e/containment.cl",
                         "-not", "-path", "tests/compat/images.cl"));
    ck_assert_msg(found.status == 0, "run it from the repository's root: %s", found.err);
    ck_assert_contains(found.out, "client/examples/train/kernels.cl");
    ck_assert_contains(found.out, "client/examples/gpt/kernels.cl");
    char *rest = text_of("%s", found.out);
    for (char *path = NULL; (path = strsep(&rest, "\n")) && *path;) {
        Devmux__Source source = source_of(PORTABLE, file_text(path));
        source.name = path;
        source.defines = (char *[]){"WITH_DOUBLES"};
        source.n_defines = 1;
        compile_portable(architecture, &source);
        source.defines = (char *[]){"BFLOAT16"};
        if (strstr(file_text(path), "#ifdef BFLOAT16"))
            compile_portable(architecture, &source);
    }
}

static void compile_awkward_source(const char *architecture)
{
    Devmux__Header header = DEVMUX__HEADER__INIT;
    header.name = "parts/tile.h";
    header.text = source_of(PORTABLE, "#define SHARED __local\n"
                                      "static inline size_t me(void) { return get_global_id(0); }\n"
                                      "kernel void in_header(global int *x) { *x = me(); }")
                      .code;
    Devmux__Source source = source_of(
        PORTABLE,
        "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
        "#include \"parts/tile.h\"\n"
        "constant float table[2] = {1, FLT_MAX};\n"
        "typedef struct { int x; } dim3;\n"
        "kernel void norm(global float *restrict x, constant const float *y, local float z[]);\n"
        "kernel void norm(global float *restrict x, constant const float *y, local float z[])\n"
        "{\n"
        "    SHARED float tile[8], other[8];\n"
        "    char floats_stay_floats[sizeof(rsqrt(*y) + exp10(*y) + exp(*y)) == 4 ? 1 : -1];\n"
        "    local float *this = tile + 1;\n"
        "    private dim3 new = {get_local_id(0)};\n"
        "    z[new.x] = other[new.x] = this[new.x] = table[new.x] + *y;\n"
        "    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n"
        "    x[me()] = min(z[0], 1.0f) + max(new.x, SCALE) + other[1] + tile[2] + fma(*x, *x, "
        "*y);\n"
        "}\n"
        "__attribute__((reqd_work_group_size(8, 2, 1))) __kernel void\n"
        "fixed(__global double *x) { *x = isnan(*x) ? -INFINITY : NAN + pow(*x, 2.0); }\n");
    source.headers = (Devmux__Header *[]){&header};
    source.defines = (char *[]){"SCALE=(1 + 2)"};
    source.n_headers = source.n_defines = 1;
    compile_portable(architecture, &source);
}

static void compile_template(const char *architecture, const char *code)
{
    Devmux__Source source = source_of(NATIVE, code);
    source.instantiations = (char *[]){"space::scale<float, 4>", "space::scale<__half, 1>"};
    source.n_instantiations = 2;
    source.compiler_flags = (char *[]){"-DFLAGGED"};
    source.n_compiler_flags = 1;
    compile(architecture, &source);
    ck_assert_uint_eq(program.symbols.count, 2);
    ck_assert_str_eq(program.symbols.items[0], "_ZN5space5scaleIfLi4EEEvPT_sd");
    ck_assert(image_has(program.symbols.items[0]) && image_has(program.symbols.items[1]));
}

#define TEMPLATE                                                                                  \
    "#ifdef FLAGGED\n"                                                                            \
    "namespace space { template <class T, int N> __global__ void scale(T *x, short by, double) {" \
    "x[threadIdx.x] = (T)((float)x[0] * by * N); } }\n"                                           \
    "#endif\n"

/* Each prefix is a block of its own size, so that a sanitizer sees a read past it. */
static void check_truncations(const char *architecture, ProtobufCBinaryData image)
{
    ck_assert_msg(image_is_accepted(architecture, image), "%s", status.message);
    for (size_t size = 1; size < image.len; size++) {
        AUTO_FREE uint8_t *prefix = memcpy(malloc(size), image.data, size);
        if (image_is_accepted(architecture, (ProtobufCBinaryData){size, prefix}) ||
            status.code != CODE_INVALID_ARGUMENT)
            ck_abort_msg("%zu of %zu bytes were not refused", size, image.len);
    }
    uint64_t seed = 1;
    unsigned refused = 0;
    for (int round = 0; round < 5000; round++) {
        AUTO_FREE uint8_t *damaged = memcpy(malloc(image.len), image.data, image.len);
        for (int i = 0; i < 8; i++)
            damaged[test_random(&seed) % image.len] = (uint8_t)test_random(&seed);
        refused += !image_is_accepted(architecture, (ProtobufCBinaryData){image.len, damaged});
    }
    ck_assert_uint_gt(refused, 0);
}

static void check_error_lines(const char *architecture, const char *place)
{
    for (Devmux__Language language = PORTABLE; language <= NATIVE; language++) {
        Devmux__Source source = source_of(
            language, language == PORTABLE ? "kernel void f(local int\n*x) {\n*x = missing; }"
                                           : "__global__ void f(int\n*x) {\n*x = missing; }");
        source.name = "mine.cl";
        source.defines = (char *[]){"A", "B=2"};
        source.n_defines = 2;
        ck_assert(!try_compile(architecture, &source));
        ck_assert_int_eq(status.code, CODE_INVALID_ARGUMENT);
        ck_assert_contains(build_log, place);
        ck_assert_contains(build_log, "missing");
    }
}

TEST(nvrtc_compiles_every_portable_kernel_for_sm_80)
{
    compile_project("sm_80");
}

TEST(nvrtc_compiles_every_portable_kernel_for_sm_90)
{
    compile_project("sm_90");
}

TEST(hiprtc_compiles_every_portable_kernel_for_gfx90a)
{
    compile_project(GFX90A);
}

TEST(nvrtc_takes_c_that_is_not_cuda)
{
    compile_awkward_source("sm_90");
}

TEST(hiprtc_takes_c_that_is_not_hip)
{
    compile_awkward_source(GFX90A);
}

TEST(nvrtc_is_found_outside_the_loaders_path)
{
    /* Without its cache the loader searches only the system's own folders. */
    Devmux__Source source = source_of(NATIVE, "#include <cuda_fp16.h>\n__global__ void f() {}");
    compile("sm_90", &source);
    Dl_info loader;
    ck_assert(dladdr((void *)getauxval(AT_BASE), &loader)); /* NOLINT(performance-no-int-to-ptr) */
    const char *script =
        text_of("#!/bin/sh\nexec env -u LD_LIBRARY_PATH '%s' --inhibit-cache '%s' \"$@\"\n",
                loader.dli_fname, built("bin/devmuxd"));
    if (!try_with(script_of(script), "sm_90", &source) && strstr(status.message, "no NVRTC"))
        test_skip("the toolkit is in no usual folder, and CUDA_HOME does not name it");
    ck_assert_msg(program.image.len, "%s\n%.1500s", status.message, build_log);
}

TEST(nvrtc_finds_the_toolkits_headers_and_names_templates)
{
    compile_template(
        "sm_90", "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
                 "__global__ void b(__nv_bfloat16 *x) { *x = __float2bfloat16(1); }\n" TEMPLATE);
}

TEST(hiprtc_takes_the_usual_headers_and_names_templates)
{
    compile_template(GFX90A, "#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n" TEMPLATE);
    const struct gpu_function *function = function_named(program.symbols.items[0]);
    static const struct gpu_parameter expected[] = {
        {0, 8, DEVMUX__PARAMETER_KIND__PARAMETER_POINTER},
        {8, 2, DEVMUX__PARAMETER_KIND__PARAMETER_VALUE},
        {16, 8, DEVMUX__PARAMETER_KIND__PARAMETER_VALUE},
    };
    ck_assert_uint_eq(function->parameter_count, LENGTH(expected));
    ck_assert(memcmp(function->parameters, expected, sizeof expected) == 0);
}

TEST(nvrtc_reports_the_users_lines)
{
    check_error_lines("sm_90", "mine.cl(3)");
}

TEST(hiprtc_reports_the_users_lines)
{
    check_error_lines(GFX90A, "mine.cl:3:");
}

TEST(a_gpu_newer_than_nvrtc_gets_ptx_and_an_older_one_an_error)
{
    Devmux__Source source = source_of(PORTABLE, "kernel void f(global int *x) { *x = 1; }");
    compile("sm_990", &source);
    ck_assert(image_has(".entry portable_f("));
    /* The copy of the range that only helper functions read costs nothing here. */
    ck_assert(!image_has(".shared"));
    ck_assert(!try_compile("sm_30", &source));
    ck_assert_int_eq(status.code, CODE_FAILED_PRECONDITION);
}

/* The simulation of kernels does not see these, since it has another compiler's. */
TEST(nvrtc_folds_infinity_and_nan_to_their_bits)
{
    Devmux__Source source =
        source_of(PORTABLE, "kernel void f(global uint *x, global uint *y)"
                            "{ *x = as_uint(-INFINITY); *y = 1234 + isnan(NAN); }");
    compile("sm_990", &source);
    ck_assert_msg(image_has("-8388608") && image_has("1235"), "%.1500s", program.image.data);
}

TEST(a_cut_cubin_or_fatbin_is_refused)
{
    const char *code = "extern \"C\" __global__ void f(int *x) { __shared__ int y[9999];"
                       "y[*x] = 1; *x = y[1]; }";
    Devmux__Source source = source_of(NATIVE, code);
    compile("sm_90", &source);
    check_truncations("sm_90", program.image);

    const char *path = scratch_path("f.fatbin");
    if (process_run(ARGV("sh", "-c", "command -v nvcc")).status != 0)
        test_skip("there is no nvcc to make a fatbin");
    struct outcome made = process_run(ARGV("nvcc", "--fatbin", "-arch=sm_90", "-o", path,
                                           scratch_file("f.cu", code, strlen(code))));
    struct stat file;
    ck_assert_msg(made.status == 0 && stat(path, &file) == 0, "%s", made.err);
    AUTO_FREE uint8_t *bytes = malloc((size_t)file.st_size);
    FILE *in = fopen(path, "re");
    size_t size = fread(bytes, 1, (size_t)file.st_size, in);
    fclose(in);
    check_truncations("sm_90", (ProtobufCBinaryData){size, bytes});
}

TEST(a_cut_code_object_or_bundle_is_refused)
{
    Devmux__Source source = source_of(NATIVE, "extern \"C\" __global__ void f(int *x) { *x = 1; }");
    compile(GFX90A, &source);
    check_truncations(GFX90A, program.image);

    static const char id[] = "hipv4-amdgcn-amd-amdhsa--gfx90a";
    const uint64_t table[] = {1, 128, program.image.len, sizeof id - 1};
    size_t size = table[1] + table[2];
    AUTO_FREE uint8_t *bundle = calloc(1, size);
    memcpy(mempcpy(mempcpy(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24), table, sizeof table), id,
           sizeof id);
    memcpy(bundle + table[1], program.image.data, program.image.len);
    ck_assert(image_is_accepted(GFX90A, (ProtobufCBinaryData){size, bundle}));
    ck_assert_uint_eq(function_named("f")->parameter_count, 1);
    ck_assert(!image_is_accepted("gfx906", (ProtobufCBinaryData){size, bundle}));
    ck_assert_contains(status.message, "no code for gfx906");
    check_truncations(GFX90A, (ProtobufCBinaryData){size, bundle});
}

TEST(a_compiler_that_aborts_gives_an_error)
{
    const char *path = script_of("#!/bin/sh\necho 'last words' >&2\nkill -ABRT $$\n");
    Devmux__Source source = source_of(PORTABLE, "kernel void f(void) {}");
    ck_assert(!try_with(path, "sm_90", &source));
    ck_assert_contains(status.message, "compiling for sm_90: the compiler was killed by signal 6");
    ck_assert_contains(build_log, "last words");
    ck_assert(!try_with("true", "sm_90", &source));
    ck_assert_contains(status.message, "no result");
}

/* Some releases abort. */
TEST(hiprtc_gives_an_error_for_a_device_that_it_does_not_know_and_leaves_no_files)
{
    Devmux__Source source = source_of(PORTABLE, "kernel void f(void) {}");
    const char *litter = scratch_path("compiler");
    ck_assert_int_eq(mkdir(litter, S_IRWXU), 0);
    setenv("TMPDIR", litter, true);
    ck_assert(!try_compile("gfx9999", &source));
    ck_assert_contains(status.message, "compiling for gfx9999");
    ck_assert_int_eq(rmdir(litter), 0);
    ck_assert(!try_compile(GFX90A, &source));
    ck_assert_contains(status.message, "another TMPDIR");
}
