/* What the conformance suite does not ask of the host platform. */
#include <sys/resource.h>
#include <sys/stat.h>

#include "tests/e2e/workload.h"

#define ONLY_HOST WITHOUT("cuda") WITHOUT("hip") WITHOUT("opencl") "[host]\n"

static const char source[] = {
#include "tests/e2e/host.cl.inc"
};

static devmux_device *device;

static void start(const char *keys)
{
    daemon_start(text_of(ONLY_HOST "%s\n", keys));
    device = open_device("host:0");
}

static devmux_kernel *kernel(const char *name)
{
    return make_kernel(device, source, name);
}

static devmux_tensor *make_zero(void)
{
    devmux_tensor *tensor = make_tensor(device, DEVMUX_I32, 1);
    ck_ok(devmux_tensor_write(tensor, &(int32_t){0}, sizeof(int32_t)));
    return tensor;
}

static int32_t value_of(devmux_tensor *tensor)
{
    int32_t value = -1;
    ck_ok(devmux_tensor_read(tensor, &value, sizeof value));
    return value;
}

#define IN_GROUPS(...) \
    (&(devmux_launch_options){.size = sizeof(devmux_launch_options), .group = {__VA_ARGS__}})

static devmux_code compile(const char *text, devmux_module_options options)
{
    devmux_module *module = NULL;
    options.size = sizeof options;
    options.name = "mine.cl";
    return devmux_module_compile(device, text, &options, &module);
}

#define COMPILE(text, ...) compile(text, (devmux_module_options){__VA_ARGS__})

static void check_barriers(void)
{
    devmux_tensor *right = make_zero(), *total = make_zero();
    ck_ok(devmux_launch_with(kernel("pass_round"), DEVMUX_RANGE(15, 6, 8),
                             DEVMUX_ARGS(right, DEVMUX_LOCAL(60 * 4), 32), IN_GROUPS(5, 3, 4)));
    ck_ok(devmux_launch_with(kernel("pass_round"), DEVMUX_RANGE(4096),
                             DEVMUX_ARGS(right, DEVMUX_LOCAL(1024 * 4), 5), IN_GROUPS(1024)));
    ck_assert_int_eq(value_of(right), 15 * 6 * 8 + 4096);
    ck_ok(devmux_launch_with(kernel("leave_early"), DEVMUX_RANGE(80), DEVMUX_ARGS(total),
                             IN_GROUPS(8)));
    ck_assert_int_eq(value_of(total), 10 * 4 * 4);
}

TEST(host_barriers_keep_private_variables_and_ids)
{
    start("threads = 5");
    check_barriers();
}

TEST(host_works_with_clang)
{
    if (process_run(ARGV("/bin/sh", "-c", "command -v clang")).status)
        test_skip("clang is not installed");
    start("compiler = clang");
    setenv("DEVMUX_DEVICE", "host:0", true);
    struct outcome built_ins = process_run(ARGV(built("tests/conformance"), "built_in_functions"));
    ck_assert_contains(built_ins.out, "1 passed, 0 failed");
    check_barriers();
}

TEST(host_ids_pass_the_range_of_an_int)
{
    static const int64_t offsets[] = {INT32_MAX - 10, UINT32_MAX - 10, INT64_MAX - 24};
    int64_t ids[24];
    start("");
    devmux_tensor *out = make_tensor(device, DEVMUX_I64, 24);
    for (size_t i = 0; i < LENGTH(offsets); i++) {
        devmux_launch_options options = *IN_GROUPS(4);
        options.offset[0] = (uint64_t)offsets[i];
        ck_ok(devmux_launch_with(kernel("ids"), DEVMUX_RANGE(24), DEVMUX_ARGS(out), &options));
        ck_ok(devmux_tensor_read(out, ids, sizeof ids));
        for (int64_t item = 0; item < 24; item++)
            ck_assert_int_eq(ids[item], offsets[i] + item);
    }
}

TEST(host_checks_a_struct_against_its_real_size)
{
    const struct {
        char tag;
        double values[3];
    } given = {1, {2, 3, 4}};
    start("");
    devmux_tensor *out = make_zero();
    ck_fails(devmux_launch(kernel("last_of"), DEVMUX_RANGE(1),
                           DEVMUX_ARGS(out, DEVMUX_BYTES(&given, sizeof given - 8))),
             INVALID_ARGUMENT, "24 raw bytes");
    ck_ok(devmux_launch(kernel("last_of"), DEVMUX_RANGE(1),
                        DEVMUX_ARGS(out, DEVMUX_BYTES(&given, sizeof given))));
    ck_assert_int_eq(value_of(out), 4);
    ck_ok(devmux_launch(kernel("memset"), DEVMUX_RANGE(1), DEVMUX_ARGS(out, 1)));
    ck_assert_int_eq(value_of(out), 0);
}

/* A kernel that keeps this many private bytes across a barrier. */
static devmux_kernel *hoard(int bytes)
{
    return make_kernel(device,
                       text_of("#define HOARD(name) kernel void name(global int *out, int at)\n"
                               "HOARD(hoard) { volatile char kept[%d]; kept[at] = 1;"
                               "barrier(CLK_LOCAL_MEM_FENCE); atomic_add(out, kept[at]); }",
                               bytes),
                       "hoard");
}

TEST(host_reports_too_much_private_memory)
{
    /* With no limit, a thread's stack would be of the C library's choosing. */
    ck_assert_int_eq(setrlimit(RLIMIT_STACK, &(struct rlimit){4 * MIB, 4 * MIB}), 0);
    start("");
    devmux_tensor *out = make_zero();
    ck_ok(devmux_launch_with(hoard(256 << 10), DEVMUX_RANGE(512), DEVMUX_ARGS(out, 9),
                             IN_GROUPS(512)));
    ck_fails(devmux_device_sync(device), RESOURCE_EXHAUSTED, "over 64.0 MiB at a barrier");

    out = make_zero();
    ck_ok(
        devmux_launch_with(hoard(256 << 10), DEVMUX_RANGE(32), DEVMUX_ARGS(out, 9), IN_GROUPS(16)));
    ck_assert_int_eq(value_of(out), 32);

    ck_ok(devmux_launch(hoard(1 << 30), DEVMUX_RANGE(1), DEVMUX_ARGS(out, 9)));
    ck_assert_int_ne(devmux_device_sync(device), DEVMUX_OK);
    ck_reason(EXECUTOR_LOST);
}

TEST(host_counts_declared_local_memory)
{
    start("");
    ck_fails(COMPILE("kernel void k(void) { local char a[200 << 10]; local int b[20 << 10]; }", 0),
             INVALID_ARGUMENT, "kernel 'k': it declares 280.0 KiB of local memory");
    devmux_kernel *k = make_kernel(device,
                                   "kernel void other(void) { local char a[200 << 10]; }"
                                   "kernel void k(local char *p) { local char a[64], b[2][32]; }",
                                   "k");
    ck_ok(devmux_launch(k, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_LOCAL((256 << 10) - 128))));
    ck_fails(devmux_launch(k, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_LOCAL((256 << 10) - 127))),
             INVALID_ARGUMENT, "local memory");
    ck_ok(devmux_device_sync(device));
}

TEST(host_kernels_may_have_dollars_and_utf8_in_their_names)
{
    start("");
    devmux_kernel *k =
        make_kernel(device, "kernel void größe$(local char *é) { local char a[128]; }", "größe$");
    ck_ok(devmux_launch(k, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_LOCAL((256 << 10) - 128))));
    ck_fails(devmux_launch(k, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_LOCAL((256 << 10) - 127))),
             INVALID_ARGUMENT, "local memory");
    ck_ok(devmux_device_sync(device));
}

TEST(host_refuses_what_it_cannot_build_and_leaves_no_files)
{
    const char *folder = scratch_path("builds");
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    setenv("TMPDIR", folder, 1);
    start("");
    const devmux_header headers[] = {{"a/b/c.h", "\n\nint x = ;"}, {"a/b", ""}, {0}};
    ck_fails(COMPILE("#include \"a/b/c.h\"", .headers = headers), INVALID_ARGUMENT, "clashes");
    ck_fails(COMPILE("#include \"a/b/c.h\"", .headers = (devmux_header[]){headers[0], {0}}),
             INVALID_ARGUMENT, "a/b/c.h:3:");
    ck_fails(COMPILE("kernel void k(void) {\nlocal int\na[2];\nnothing = 1; }", 0),
             INVALID_ARGUMENT, "mine.cl:4:");
    ck_fails(COMPILE("kernel void k(void) { local int a[2], *p; }", 0), INVALID_ARGUMENT,
             "apart from pointers");
    ck_fails(COMPILE("kernel void k(void) { local int a = 1; }", 0), INVALID_ARGUMENT,
             "initializer");
    ck_fails(COMPILE("void gone(void); kernel void k(void) { gone(); }", 0), INVALID_ARGUMENT,
             "gone");
    ck_fails(COMPILE("\x7f"
                     "ELF",
                     .language = DEVMUX_BINARY, .source_size = 4),
             UNIMPLEMENTED, "no binary form");
    ck_fails(COMPILE("int x;", .language = DEVMUX_NATIVE, .compiler_flags = ARGV("-fno-such")),
             INVALID_ARGUMENT, "-fno-such");
    ck_ok(COMPILE("int x[SIZE];", .language = DEVMUX_NATIVE, .compiler_flags = ARGV("-DSIZE=2")));
    ck_assert_msg(rmdir(folder) == 0, "a build left files in %s", folder);
}

TEST(host_leaves_no_files_when_its_executor_is_killed_in_a_compile)
{
    static const char script[] = "#!/bin/sh\n"
                                 "[ \"$1\" = --version ] && exec echo killer\n"
                                 "mktemp && kill -KILL -$PPID\n";
    const char *compiler = scratch_file("killer", script, strlen(script));
    const char *folder = scratch_path("builds");
    ck_assert(chmod(compiler, 0700) == 0 && mkdir(folder, 0700) == 0);
    setenv("TMPDIR", folder, 1);
    start(text_of("compiler = %s", compiler));
    ck_assert_int_ne(COMPILE("kernel void k(void) {}", 0), DEVMUX_OK);
    ck_reason(EXECUTOR_LOST);
    WAIT_UNTIL(rmdir(folder) == 0);
}

TEST(host_leaves_no_child_of_its_compiler_when_its_executor_is_killed)
{
    static const char script[] = "#!/bin/sh\n"
                                 "[ \"$1\" = --version ] && exec echo parent\n"
                                 "sleep 100 & echo $! >\"$0.pid\"; kill -KILL $PPID; wait\n";
    const char *compiler = scratch_file("parent", script, strlen(script));
    ck_assert(chmod(compiler, 0700) == 0);
    start(text_of("compiler = %s", compiler));
    ck_assert_int_ne(COMPILE("kernel void k(void) {}", 0), DEVMUX_OK);
    pid_t child = (pid_t)strtol(file_text(text_of("%s.pid", compiler)), NULL, 10);
    ck_assert_int_gt(child, 0);
    WAIT_UNTIL(!process_is_alive(child));
}

/* On a processor that has no wider ones, or with Intel's tuning, this holds by itself. */
TEST(host_kernels_compute_with_no_512_bit_vectors)
{
    static const char script[] = "#!/bin/sh\ncc \"$@\" || exit\n"
                                 "[ ! -f ../module.so ] || objdump -d ../module.so >\"$0.s\"\n";
    const char *compiler = scratch_file("lister", script, strlen(script));
    ck_assert(chmod(compiler, 0700) == 0);
    start(text_of("compiler = %s", compiler));
    ck_ok(COMPILE("kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }", 0));
    const char *code = file_text(text_of("%s.s", compiler));
    ck_assert_contains(code, "twice");
    ck_assert_ptr_null(strstr(code, "vaddps %zmm"));
}

TEST(host_devices_are_peers_over_one_cpu)
{
    start("devices = 3\nthreads = 7");
    const devmux_device_info *info = NULL;
    ck_ok(devmux_device_get_info(open_device("CPU:2"), &info));
    ck_assert_str_eq(info->id, "host:2");
    ck_assert_int_eq(device_number("host:1", "compute_units"), 7);
    json_t *shown = json_object_get(DEVCTL_JSON("show", "host:1"), "device");
    ck_assert_int_eq(json_array_size(json_object_get(shown, "peers")), 2);
    make_zero();
    ck_assert_int_gt(device_number("host:2", "memory_used_bytes"), 0);
}

TEST(host_memory_is_the_size_of_all_cpu_devices_together)
{
    daemon_start(WITHOUT("cuda") WITHOUT("hip") "[host]\ndevices = 2\nmemory = 64MiB\n");
    ck_assert_int_eq(device_number("host:1", "memory_bytes"), 64 << 20);
    ck_assert_int_eq(device_number("opencl:0", "memory_bytes"), 64 << 20);
    make_tensor(open_device("host:0"), DEVMUX_U8, 40 << 20);
    devmux_device *second = open_device("host:1");
    devmux_tensor *tensor = NULL;
    ck_fails(devmux_tensor_create(second, DEVMUX_U8, DEVMUX_SHAPE(25 << 20), &tensor),
             RESOURCE_EXHAUSTED, "40.0 MiB of the device's 64.0 MiB");
    make_tensor(second, DEVMUX_U8, 24 << 20);
}

TEST(host_is_absent_without_a_compiler)
{
    daemon_start(ONLY_HOST "compiler = /nowhere/cc\n");
    json_t *host = entry_with(json_object_get(DEVCTL_JSON("list"), "platforms"), "name", "host");
    ck_assert(json_is_false(json_object_get(host, "available")));
    ck_assert_contains(text_in(host, "reason"), "no C compiler (cannot run /nowhere/cc");
}

TEST(host_settings_are_checked)
{
    static const char *const cases[][2] = {
        {"[host]\nthreads = 0\n", "at least 1"},
        {"[host]\ndevices = 65\n", "64"},
        {"[host]\ncompiler = bin/cc\n", "absolute path"},
        {"[host]\nmemory = 8\n", "2.0 MiB at least"},
        {"[host:0]\nthreads = 2\n", "no such key"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        const char *path = scratch_file("conf", cases[i][0], strlen(cases[i][0]));
        struct outcome outcome =
            process_run(ARGV(built("bin/devmuxd"), "--config", path, "--", "true"));
        ck_assert_int_eq(outcome.status, 2);
        ck_assert_contains(outcome.err, cases[i][1]);
    }
}
