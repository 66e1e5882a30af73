/*
 * What the OpenCL back end does for launches on a CPU: which may run side by side, and when the
 * driver's threads are held or awake. The driver is the real one, with some of its calls watched.
 */
#include <inttypes.h>

#include "backends/opencl/device.h"
#include "backends/opencl/wakeful_threads.h"
#include "backends/own_pages.h"
#include "backends/registry.h"
#include "proto/base/heap.h"
#include "proto/base/spin.h"
#include "proto/wire/frame.h"
#include "tests/unit/expect.h"

enum {
    TENSORS = 12,
    ITEMS = 256,
    TENSOR_BYTES = ITEMS * sizeof(uint32_t),
    MAX_LAUNCHES = 64,
};

static const char kernels[] =
    "kernel void fold(global const uint *from, global uint *to)"
    "{ size_t i = get_global_id(0); to[i] = to[i] * 31 + from[i] + 1; }"
    /* Each group waits until two have started, so it ends only if it has two threads. */
    "kernel void meet(global const uint *unused, volatile global uint *count)"
    "{ atomic_inc(count); while (*count < 2) continue; }";

static struct opencl_api real;
static const struct backend *opencl;
static Devmux__DeviceList *list;
static struct backend_device *device;
static struct backend_region *region;
static struct backend_stream *streams[2];
static struct backend_module *module;
static uint32_t (*tensors)[ITEMS], wanted[TENSORS][ITEMS];

/* Since the latest `finish`. */
static struct seen {
    cl_command_queue queue;
    cl_event event;
    uint64_t follows; /* a bit for each earlier launch, directly or not */
} seen[MAX_LAUNCHES];
static size_t seen_count, native_kernels;

static cl_command_queue unordered_queue(void)
{
    return ((struct opencl_device *)device)->unordered;
}

static struct spare_threads *spares(void)
{
    return &((struct opencl_device *)device)->spare_threads;
}

static cl_int run_kernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                         const size_t *offset, const size_t *range, const size_t *group,
                         cl_uint count, const cl_event *waits, cl_event *event)
{
    ck_holds(seen_count < MAX_LAUNCHES);
    ck_holds(real.EnqueueNDRangeKernel(queue, kernel, rank, offset, range, group, count, waits,
                                       event) == CL_SUCCESS);
    real.RetainEvent(*event); /* or its address might come again */
    uint64_t follows = 0;
    for (size_t i = 0; i < seen_count; i++) {
        bool is_behind = queue == seen[i].queue && queue != unordered_queue();
        for (cl_uint w = 0; w < count; w++)
            is_behind |= waits[w] == seen[i].event;
        follows |= is_behind ? seen[i].follows | UINT64_C(1) << i : 0;
    }
    seen[seen_count++] = (struct seen){queue, *event, follows};
    return CL_SUCCESS;
}

static cl_int run_native(cl_command_queue queue, void(CL_CALLBACK *function)(void *),
                         void *argument, size_t size, cl_uint buffer_count, const cl_mem *buffers,
                         const void **places, cl_uint count, const cl_event *waits, cl_event *event)
{
    native_kernels++;
    return real.EnqueueNativeKernel(queue, function, argument, size, buffer_count, buffers, places,
                                    count, waits, event);
}

static void rig_open(void)
{
    static const struct backend_config config = {.wake_fd = -1};
    setenv("POCL_MAX_PTHREAD_COUNT", "2", true);
    setenv("POCL_PTHREAD_MIN_THREADS", "2", true);
    opencl = backend_named("opencl");
    devmux__device_list__init(list = NEW(Devmux__DeviceList));
    if (!opencl->enumerate(&config, list, &status))
        test_skip(status.message);
    ck_succeeds(opencl->open(&config, list->devices[0], &device, &status));
    ck_succeeds(opencl->region_create(device, sizeof wanted, &region, &status));
    if (!(tensors = (void *)opencl->region_bytes(region)) || !spares()->count)
        test_skip("the first OpenCL device is not PoCL's CPU");
    for (size_t i = 0; i < LENGTH(streams); i++)
        ck_succeeds(opencl->stream_create(device, 0, &streams[i], &status));
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.code = bytes_of(kernels);
    AUTO_FREE char *log = NULL;
    ck_succeeds(opencl->module_build(device, &source, &module, &log, &status));
    real = cl;
    cl.EnqueueNDRangeKernel = run_kernel;
    cl.EnqueueNativeKernel = run_native;
}

static void rig_close(void)
{
    opencl->module_destroy(module);
    opencl->stream_destroy(streams[0]);
    opencl->stream_destroy(streams[1]);
    opencl->region_destroy(region);
    opencl->close(device);
    message_free(list);
}

static void launch(size_t stream, const char *name, size_t from, size_t to,
                   struct backend_launch work)
{
    const Devmux__Signature *signature = NULL;
    struct backend_argument arguments[] = {
        {ARGUMENT_TENSOR, TENSOR_BYTES, region, from * TENSOR_BYTES, .is_read_only = true},
        {ARGUMENT_TENSOR, TENSOR_BYTES, region, to * TENSOR_BYTES}};
    ck_holds(opencl->kernel_find(module, name, &work.kernel, &signature, &status));
    work.arguments = arguments;
    work.argument_count = LENGTH(arguments);
    ck_holds(opencl->launch(streams[stream], &work, &status));
}

static void fold(size_t stream, size_t from, size_t to, uint64_t expected_ns, bool may_overlap)
{
    launch(stream, "fold", from, to,
           (struct backend_launch){.rank = 1,
                                   {ITEMS, 1, 1},
                                   {ITEMS / 4, 1, 1},
                                   .expected_ns = expected_ns,
                                   .may_overlap = may_overlap});
    for (size_t i = 0; i < ITEMS; i++)
        wanted[to][i] = wanted[to][i] * 31 + wanted[from][i] + 1;
}

/* The marker alone must cover every launch. */
static void finish(size_t stream)
{
    struct backend_marker *marker = NULL;
    struct backend_times times;
    ck_holds(opencl->mark(streams[stream], &marker, &status));
    while (opencl->poll(marker, &times, &status) == MARKER_PENDING)
        sched_yield();
    opencl->marker_release(marker);
    ck_holds(memcmp(tensors, wanted, sizeof wanted) == 0);
    while (seen_count)
        real.ReleaseEvent(seen[--seen_count].event);
}

TEST(launches_of_one_stream_follow_only_the_first_and_those_whose_bytes_they_need)
{
    rig_open();
    fold(0, 0, 1, MILLISECOND, true);
    fold(0, 2, 3, MILLISECOND, true);
    fold(0, 2, 4, MILLISECOND, true); /* both only read 2 */
    fold(0, 3, 5, MILLISECOND, true);
    fold(0, 6, 2, MILLISECOND, true);
    fold(0, 7, 8, MILLISECOND, false);
    fold(0, 9, 10, MILLISECOND, true);
    const uint64_t follows[] = {0, 0x1, 0x1, 0x3, 0x7, 0x1F, 0x3F};
    for (size_t i = 0; i < LENGTH(follows); i++)
        ck_assert_uint_eq(seen[i].follows, follows[i]);
    finish(0);
    rig_close();
}

TEST(launches_that_are_all_brief_stay_in_order)
{
    rig_open();
    for (size_t i = 0; i < TENSORS / 2; i++) {
        fold(0, 2 * i, 2 * i + 1, MICROSECOND, true);
        ck_assert(seen[i].queue != unordered_queue());
    }
    finish(0);
    rig_close();
}

TEST(random_launches_and_fills_that_overlap_give_what_they_would_in_order)
{
    rig_open();
    uint64_t seed = 1;
    size_t unordered = 0;
    for (int round = 0; round < 200; round++) {
        size_t from[MAX_LAUNCHES], to[MAX_LAUNCHES];
        for (size_t i = 0, count = 1 + random_below(&seed, MAX_LAUNCHES); i < count; i++) {
            from[i] = random_below(&seed, TENSORS);
            to[i] = random_below(&seed, TENSORS);
            fold(0, from[i], to[i], random_below(&seed, 3) * BRIEF_KERNEL_TIME,
                 random_below(&seed, 50));
            unordered += seen[i].queue == unordered_queue();
            for (size_t j = 0; j < i; j++)
                ck_holds(seen[i].follows >> j & 1 ||
                         (to[i] != to[j] && to[i] != from[j] && from[i] != to[j]));
        }
        if (round % 2) {
            struct backend_fill fill = {region, 0, TENSOR_BYTES * TENSORS / 2, "x", 1};
            ck_succeeds(opencl->fill(streams[0], &fill, &status));
            memset(wanted, 'x', fill.size);
        }
        finish(0);
    }
    ck_assert_uint_gt(unordered, 1000);
    rig_close();
}

static bool spares_are_held(void)
{
    return spares()->hold > spares()->holds_ended;
}

static void run_briefly_until_held(void)
{
    for (size_t before = native_kernels; native_kernels == before; finish(0))
        fold(0, 0, 1, MICROSECOND, false);
}

TEST(spare_threads_are_held_only_through_one_streams_run_of_brief_kernels)
{
    rig_open();
    for (int i = 0; i < 4 * LEAST_BRIEF_RUN; i++) {
        fold(0, 0, 1, i % LEAST_BRIEF_RUN ? MICROSECOND : 0, false);
        finish(0);
    }
    for (int i = 0; i < 4 * LEAST_BRIEF_RUN; i++) {
        fold(1 - i % 2, 0, 1, MICROSECOND, false);
        finish(1 - i % 2);
    }
    ck_assert_uint_eq(native_kernels, 0);

    run_briefly_until_held();
    ck_assert_uint_eq(native_kernels, spares()->count);
    fold(0, 0, 1, MILLISECOND, false);
    ck_assert(!spares_are_held());
    finish(0);

    run_briefly_until_held();
    ck_succeeds(opencl->fill(streams[1], &(struct backend_fill){region, 0, 4, "", 1}, &status));
    ck_assert(!spares_are_held());
    finish(1);

    run_briefly_until_held();
    rig_close();
}

TEST(a_kernel_that_was_expected_to_be_brief_gets_the_spare_threads_back)
{
    rig_open();
    for (uint32_t round = 0; round < 3; round++) {
        run_briefly_until_held();
        tensors[2][0] = 0;
        wanted[2][0] = 2;
        launch(
            0, "meet", 0, 2,
            (struct backend_launch){.rank = 1, {2, 1, 1}, {1, 1, 1}, .expected_ns = MICROSECOND});
        finish(0);
    }
    /* It did not pay, so it is tried less often. */
    ck_assert_uint_gt(spares()->least_run, LEAST_BRIEF_RUN);
    run_briefly_until_held();
    WAIT_UNTIL(!spares_are_held());
    rig_close();
}

static uint64_t others_cpu_ns(void)
{
    struct timespec all, own;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &own);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &all);
    return (all.tv_sec - own.tv_sec) * SECOND + all.tv_nsec - own.tv_nsec;
}

static bool other_threads_rest(void)
{
    uint64_t before = others_cpu_ns();
    usleep(20 * 1000);
    return others_cpu_ns() < before + MILLISECOND;
}

TEST(the_drivers_threads_miss_no_work_as_they_go_from_spinning_to_sleep)
{
    rig_open();
    ck_assert(wakeful_threads_start());
    for (uint64_t pause_ns = 0; pause_ns < 3 * SPIN_TIME; pause_ns += SPIN_TIME / 200) {
        fold(0, 0, 1, 0, false);
        finish(0);
        for (uint64_t start = clock_now(); clock_now() - start < pause_ns;)
            continue;
    }
    WAIT_UNTIL(other_threads_rest());
    rig_close();
}

/* Whether the system has been asked for huge pages there, whatever it has given. */
static bool wants_huge_pages(struct backend_region *mapped)
{
    char line[512], start[32];
    snprintf(start, sizeof start, "%" PRIxPTR "-", (uintptr_t)opencl->region_bytes(mapped));
    FILE *maps = must(fopen("/proc/self/smaps", "re"));
    bool is_found = false;
    while (fgets(line, sizeof line, maps) && !(is_found && strstr(line, "VmFlags:")))
        is_found |= strncmp(line, start, strlen(start)) == 0;
    fclose(maps);
    return is_found && strstr(line, " hg");
}

TEST(a_first_region_takes_a_huge_page_only_once_half_of_it_is_used)
{
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) != 0)
        test_skip("the system has no transparent huge pages");
    rig_open();
    struct backend_region *first = NULL;
    ck_succeeds(opencl->region_create(device, HUGE_PAGE, &first, &status));
    ck_assert_uint_eq((uintptr_t)opencl->region_bytes(first) % HUGE_PAGE, 0);
    for (uint64_t offset = 0; offset < HUGE_PAGE; offset += HUGE_PAGE / 4) {
        struct backend_fill fill = {first, offset, HUGE_PAGE / 4, "x", 1};
        ck_succeeds(opencl->fill(streams[0], &fill, &status));
        finish(0);
        ck_assert(wants_huge_pages(first) == (offset >= HUGE_PAGE / 2));
    }
    for (size_t i = 0; i < HUGE_PAGE; i++)
        ck_holds(opencl->region_bytes(first)[i] == 'x');
    opencl->region_destroy(first);
    rig_close();
}
