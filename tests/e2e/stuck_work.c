/* A copy, a wait or an allocation that is stuck, or was given up, holds up nothing unrelated. */
#include <pthread.h>

#include "tests/e2e/several.h"

enum {
    LARGE = 12 << 20 /* more than the staging area */
};

static devmux_device *device;
static devmux_tensor *stuck, *unrelated;
static char bytes[LARGE];

static void start(const char *config, uint32_t flags)
{
    daemon_start(config);
    device = open_device_with("mock:0", flags, NULL);
    stuck = make_tensor(device, DEVMUX_U8, LARGE);
    unrelated = make_words(device, LARGE / 4, 7);
    ck_holds_only(unrelated, 7);
    start_hanging(device, stuck);
}

static bool always(void *user_data)
{
    (void)user_data;
    return true;
}

#define give_up(call)                             \
    do {                                          \
        devmux_set_interrupt_check(always, NULL); \
        ck_fails(call, CANCELLED, "interrupted"); \
        devmux_set_interrupt_check(NULL, NULL);   \
    } while (0)

static void check_unrelated_copies_work(void)
{
    AUTO_FREE void *random = random_bytes(LARGE, 1);
    ck_ok(devmux_tensor_write(unrelated, random, LARGE));
    ck_holds(unrelated, random, LARGE);
    ck_ok(devmux_tensor_read_with(unrelated, random, LARGE, ASYNC_ON(NULL)));
    ck_ok(devmux_stream_sync(default_stream(device, DEVMUX_DEVICE_TO_HOST)));
}

static void check_given_up_copies(uint32_t flags)
{
    start(MOCK_KERNELS, flags);
    for (size_t size = 1; size <= LARGE; size += LARGE / 2 - 1) {
        give_up(devmux_tensor_read(stuck, bytes, size));
        give_up(devmux_tensor_write(stuck, bytes, size));
        check_unrelated_copies_work();
    }
}

TEST(copies_that_were_given_up_hold_up_no_others)
{
    check_given_up_copies(0);
}

TEST(copies_that_were_given_up_hold_up_no_others_without_the_ring)
{
    check_given_up_copies(DEVMUX_DEVICE_NO_RING);
}

TEST(a_wait_that_was_given_up_holds_up_no_other)
{
    start(MOCK_KERNELS, 0);
    give_up(devmux_resource_create(device, NULL, "stuck", stuck, 0));
    ck_ok(devmux_resource_create(device, NULL, "unrelated", unrelated, 0));
    devmux_tensor *copy = make_bytes(device, DEVMUX_TENSOR_ON_HOST, NULL, LARGE);
    give_up(devmux_tensor_copy(copy, stuck));
    give_up(devmux_tensor_read(copy, bytes, 1));
    ck_holds(make_bytes(device, DEVMUX_TENSOR_ON_HOST, "other", 5), "other", 5);
}

static atomic_bool is_waiting;

static bool note_wait(void *user_data)
{
    (void)user_data;
    is_waiting = true;
    return false;
}

static void *read_stuck(void *context)
{
    devmux_set_interrupt_check(note_wait, NULL);
    ck_fails(devmux_tensor_read(stuck, bytes, LARGE), CANCELLED, "closed");
    return context;
}

TEST(a_thread_whose_read_is_stuck_holds_up_no_other)
{
    start(MOCK_KERNELS, 0);
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, read_stuck, NULL), 0);
    WAIT_UNTIL(is_waiting);
    check_unrelated_copies_work();
    ck_assert_uint_le(stats_of(device).buffer_bytes, 16 * MIB);
    devmux_device_close(device);
    ck_assert_int_eq(pthread_join(reader, NULL), 0);
}

static void check_contended(const char *group)
{
    start(MOCK_KERNELS, 0);
    for (int i = 0; i < 4; i++)
        launch(device, "quick", stuck);
    stats_of(device);
    devmux_device *rival = open_device_with("mock:0", 0, group);
    check_works(rival);
    start_hanging(rival, NULL);
    check_unrelated_copies_work();
    ck_holds_only(make_tensor(device, DEVMUX_U32, 10 * MIB), 0);
}

TEST(a_window_that_is_full_of_stuck_kernels_holds_up_no_copy_or_allocation)
{
    check_contended(NULL);
}

TEST(a_kernel_that_outlasts_its_turn_holds_up_no_copy_or_allocation)
{
    check_contended("apart");
}

TEST(a_kernel_on_every_thread_of_a_cpu_device_holds_up_no_copy_or_allocation)
{
    daemon_start(WITHOUT("cuda") WITHOUT("hip"));
    device = open_device("opencl:0");
    devmux_kernel *spin =
        make_kernel(device, "kernel void spin(global volatile int *x) { while (x[0]) ; }", "spin");
    devmux_launch_options one_each = {.size = sizeof one_each, .group = {1}};
    stuck = make_words(device, 1, 0);
    unrelated = make_words(device, LARGE / 4, 7);
    ck_ok(devmux_launch_with(spin, DEVMUX_RANGE(1024), DEVMUX_ARGS(stuck), &one_each));
    queue_fill(stuck, 1, NULL);
    ck_ok(devmux_device_sync(device));
    ck_ok(devmux_launch_with(spin, DEVMUX_RANGE(1024), DEVMUX_ARGS(stuck), &one_each));
    WAIT_UNTIL(json_number_value(json_object_get(json_array_get(node_jobs(), 0), "busy")) > 0.99);
    give_up(devmux_tensor_read(stuck, bytes, 4));
    ck_holds_only(unrelated, 7);
    check_unrelated_copies_work();

    devmux_stream *backlogged = make_stream(device, 0);
    devmux_tensor *filled = make_tensor(device, DEVMUX_U32, 8 * MIB);
    /* Each write leaves the fill behind it an odd part of what the loop does in a turn. */
    for (uint32_t word = 0x01020304; word < 0x01020308; word++) {
        ck_ok(devmux_tensor_write_with(filled, "odd", 3, ASYNC_ON(backlogged)));
        queue_fill(filled, word, backlogged);
    }
    ck_holds_only(filled, 0x01020307);
    for (uint32_t i = 0; i < 1000; i++)
        queue_fill(filled, i, backlogged);
    ck_ok(devmux_tensor_read(unrelated, bytes, 4));
    ck_ok(devmux_stream_cancel(backlogged));
    ck_fails(devmux_stream_sync(backlogged), CANCELLED, "cancelled");

    devmux_device *neighbour = open_device("opencl:0");
    devmux_tensor_destroy(unrelated);
    stats_of(device);
    ck_holds_only(make_tensor(neighbour, DEVMUX_U32, LARGE / 4), 0);

    /* The driver sees what was written past it. */
    devmux_tensor *written = make_bytes(neighbour, 0, "written", 7);
    devmux_tensor *copy = make_tensor(neighbour, DEVMUX_U8, 7);
    const uint32_t stop = 0;
    ck_ok(devmux_tensor_write_with(stuck, &stop, 4, OPTIONS(copy, .flags = DEVMUX_COPY_UNORDERED)));
    ck_ok(devmux_device_sync(device));
    ck_ok(devmux_tensor_copy(copy, written));
    ck_holds(copy, "written", 7);
}

TEST(queued_writes_that_fill_the_staging_area_hold_up_no_read)
{
    start(MOCK_KERNELS, 0);
    ck_ok(devmux_tensor_write_with(stuck, bytes, 8 * MIB, ASYNC_ON(NULL)));
    ck_holds_only(unrelated, 7);
}

TEST(a_read_that_waits_still_covers_those_queued_on_the_default_stream)
{
    daemon_start(MOCK_KERNELS "fail_copy_of = 3\n");
    device = open_device("mock:0");
    devmux_tensor *late = make_bytes(device, 0, "late", 4);
    devmux_tensor *ready = make_bytes(device, 0, "ready", 5);
    launch(device, "slow", late);
    ck_ok(devmux_tensor_read_with(late, bytes, 4, ASYNC_ON(NULL)));
    ck_holds(ready, "ready", 5);
    ck_same(bytes, "late", 4);

    ck_ok(devmux_tensor_read_with(late, bytes, 3, ASYNC_ON(NULL)));
    ck_fails(devmux_tensor_read(ready, bytes + 8, 5), INTERNAL, "injected fault");
    ck_holds(ready, "ready", 5);
}

TEST(an_allocation_that_was_given_up_holds_up_no_large_one)
{
    start(MOCK_KERNELS "memory = 64MiB\n", 0);
    devmux_tensor *tensor = NULL;
    devmux_tensor_destroy(stuck);
    give_up(devmux_tensor_create(device, DEVMUX_U8, DEVMUX_SHAPE(45 * MIB), &tensor));
    make_tensor(device, DEVMUX_U8, 20 * MIB);
}

LONG_TEST(an_allocation_that_has_room_does_not_wait_for_ever_for_destroyed_tensors, 60)
{
    daemon_start(MOCK_KERNELS "memory = 1GiB\n");
    device = open_device("mock:0");
    stuck = make_tensor(device, DEVMUX_U8, 256 * MIB);
    start_hanging(device, stuck);
    devmux_tensor_destroy(stuck);
    ck_holds(make_bytes(device, 0, "small", 5), "small", 5);
}

static void *make_large_buffer(void *context)
{
    devmux_buffer *buffer = NULL;
    void *data = NULL;
    ck_fails(devmux_buffer_create(device, 20 * MIB, &buffer, &data), CANCELLED, "closed");
    return context;
}

TEST(a_large_host_buffer_that_is_slow_to_pin_holds_up_no_allocation)
{
    daemon_start(MOCK_KERNELS "hang_pin_over = 19MiB\n");
    device = open_device("mock:0");
    devmux_device *neighbour = open_device("mock:0");
    pthread_t maker;
    ck_assert_int_eq(pthread_create(&maker, NULL, make_large_buffer, NULL), 0);
    WAIT_UNTIL(stats_of(device).buffer_bytes);
    check_works(neighbour);
    make_buffer(neighbour, MIB);
    devmux_device_close(device);
    ck_assert_int_eq(pthread_join(maker, NULL), 0);
}
