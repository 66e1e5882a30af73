/* The child that compiles for PoCL, so that its executor stays small. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "tests/bench/usage.h"
#include "tests/e2e/workload.h"
#include "tests/harness/tensors.h"

static devmux_device *device;
static pid_t executor;

static void start(void)
{
    setenv("POCL_CACHE_DIR", scratch_path("cache"), true);
    daemon_start(OPENCL_AND_MOCK);
    device = open_device_with("opencl:0", DEVMUX_DEVICE_PRIVATE, NULL);
    executor = executor_of_row(0);
}

/* 0 if there is none. */
static pid_t compiler(void)
{
    pid_t pid = 0;
    return process_count_children(executor, "devmux-compiler", &pid) ? pid : 0;
}

static int64_t heap_bytes(void)
{
    const char *line = strstr(file_text(text_of("/proc/%d/status", executor)), "RssAnon:");
    return strtol(line + strlen("RssAnon:"), NULL, 10) << 10;
}

static devmux_kernel *build(uint32_t word)
{
    return make_kernel(device, text_of("kernel void k(global uint *x) { *x = %u; }", word), "k");
}

static void check_gives(devmux_kernel *kernel, uint32_t word)
{
    devmux_tensor *x = make_words(device, 1, 0);
    ck_ok(devmux_launch(kernel, DEVMUX_RANGE(1), DEVMUX_ARGS(x)));
    ck_holds_only(x, word);
}

TEST(an_opencl_compiler_serves_until_a_launch_and_leaves_its_executor_small)
{
    start();
    int64_t before = heap_bytes();
    devmux_kernel *one = build(1);
    pid_t first = compiler();
    devmux_kernel *two = build(2);
    ck_assert(first && compiler() == first);
    check_gives(one, 1);
    WAIT_UNTIL(kill(first, 0) < 0);
    check_gives(two, 2);
#if defined __SANITIZE_ADDRESS__ || defined __SANITIZE_THREAD__
    before = INT64_MAX; /* these keep what is freed */
#endif
    ck_assert_int_lt(heap_bytes() - before, 50 * MIB);
}

TEST(an_opencl_build_that_reads_a_file_leaves_no_receipt)
{
    start();
    const char *header = scratch_file("word.h", "#define WORD 7\n", 15);
    const char *source =
        text_of("#include \"%s\"\nkernel void k(global uint *x) { *x = WORD; }", header);
    build(1);
    check_gives(make_kernel(device, source, "k"), 7);
    const char *folder = text_of("%s/devmux", getenv("POCL_CACHE_DIR"));
    ck_assert_str_eq(process_run(ARGV("find", folder, "-type", "f", "-printf", "x")).out, "x");
}

TEST(an_opencl_compiler_that_was_needed_again_stays_through_launches)
{
    start();
    check_gives(build(1), 1);
    WAIT_UNTIL(!compiler());
    devmux_kernel *two = build(2);
    pid_t second = compiler();
    check_gives(two, 2);
    check_gives(build(3), 3);
    ck_assert(second && compiler() == second);
    kill(executor, SIGKILL);
    WAIT_UNTIL(!process_is_alive(second));
}

TEST(no_opencl_compiler_starts_for_a_cached_program)
{
    start();
    build(1);
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);
    device = open_device("opencl:0");
    executor = executor_of_row(0);
    devmux_kernel *one = build(1);
    ck_assert_int_eq(compiler(), 0);
    check_gives(one, 1);
}

static void *kill_reader_of(void *fifo)
{
    int fd = open(fifo, O_WRONLY);
    pid_t reader = compiler();
    ck_assert(reader && kill(reader, SIGKILL) == 0);
    close(fd);
    return NULL;
}

TEST(an_opencl_compiler_that_dies_fails_only_its_own_build)
{
    start();
    char *fifo = scratch_path("gate.h");
    pthread_t killer;
    ck_assert(mkfifo(fifo, 0600) == 0 && pthread_create(&killer, NULL, kill_reader_of, fifo) == 0);
    devmux_module *module = NULL;
    ck_fails(devmux_module_compile(device, text_of("#include \"%s\"\n", fifo), NULL, &module),
             INTERNAL, "the compiler was killed by signal 9");
    pthread_join(killer, NULL);

    ck_fails(devmux_module_compile(device, "kernel void k(void) { absent; }", NULL, &module),
             INVALID_ARGUMENT, "absent");
    pid_t idle = compiler();
    ck_assert(idle && kill(idle, SIGKILL) == 0);
    WAIT_UNTIL(!process_is_alive(idle));
    check_gives(build(1), 1);
}

/* Nothing shows that the source has been sent. A kill that comes before it tests less. */
static void *kill_soon(void *pid)
{
    usleep(100000);
    kill(*(pid_t *)pid, SIGKILL);
    return NULL;
}

TEST(an_opencl_compiler_that_dies_before_it_reads_a_source_is_replaced)
{
    start();
    build(1);
    pid_t first = compiler();
    pthread_t killer;
    process_stall(first);
    ck_assert_int_eq(pthread_create(&killer, NULL, kill_soon, &first), 0);
    devmux_kernel *two = build(2);
    pthread_join(killer, NULL);
    ck_assert(compiler() && compiler() != first);
    check_gives(two, 2);
}

TEST(the_benchmark_counts_an_opencl_compilers_memory_as_the_daemons)
{
    start();
    build(1);
    const struct processes daemon = daemon_processes(), child = {{compiler()}, 1};
    ck_assert_double_gt(daemon_memory_bytes() - memory_bytes(&daemon, "Pss:"),
                        memory_bytes(&child, "Pss:") / 2);
}
