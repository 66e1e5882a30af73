/* Threads that share the staging area, on a device that is slower than they are. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "tests/e2e/workload.h"
#include "tests/harness/tensors.h"

enum {
    SMALL = 64 << 10,
    SMALL_IN_AREA = 128,
};

struct reader {
    pthread_t thread;
    devmux_tensor *tensor;
    atomic_bool done;
};

static void *read_whole(void *context)
{
    struct reader *reader = context;
    AUTO_FREE void *bytes = malloc(MIB);
    ck_ok(devmux_tensor_read(reader->tensor, bytes, MIB));
    reader->done = true;
    return NULL;
}

static void write_later(devmux_tensor *tensor, size_t size, devmux_stream *stream)
{
    static char bytes[MIB];
    ck_ok(devmux_tensor_write_with(tensor, bytes, size, ASYNC_ON(stream)));
}

/* A copy that never ends. */
static void block_start_of_area(devmux_device *device)
{
    devmux_tensor *stuck = make_tensor(device, DEVMUX_U8, MIB);
    start_hanging(device, stuck);
    write_later(stuck, MIB, make_stream(device, 0));
}

static void check_flood_lets_reader_in(uint32_t flags, bool is_stuck)
{
    daemon_start(MOCK_KERNELS "copy_time = 1ms\n");
    devmux_device *device = open_device_with("mock:0", flags, NULL);
    devmux_tensor *small = make_tensor(device, DEVMUX_U8, SMALL);
    struct reader reader = {.tensor = make_tensor(device, DEVMUX_U8, MIB)};
    if (is_stuck)
        block_start_of_area(device);
    for (int i = 0; i < 2 * SMALL_IN_AREA; i++)
        write_later(small, SMALL, NULL);
    ck_assert_int_eq(pthread_create(&reader.thread, NULL, read_whole, &reader), 0);
    for (int i = 0; !reader.done; i++) {
        ck_assert_msg(i < 50 * SMALL_IN_AREA, "the read was overtaken %d times", i);
        write_later(small, SMALL, NULL);
    }
    ck_assert_int_eq(pthread_join(reader.thread, NULL), 0);
}

TEST(a_thread_of_small_copies_does_not_starve_a_large_one)
{
    check_flood_lets_reader_in(0, false);
}

TEST(a_thread_of_small_copies_does_not_starve_a_large_one_without_the_ring)
{
    check_flood_lets_reader_in(DEVMUX_DEVICE_NO_RING, false);
}

TEST(a_thread_of_small_copies_does_not_starve_a_large_one_beside_a_long_kernel)
{
    check_flood_lets_reader_in(0, true);
}

/* The streams' copies end one by one, and each gap is filled before the next opens. */
TEST(copies_on_many_streams_do_not_starve_a_large_one_beside_a_long_kernel)
{
    enum {
        STREAMS = 28,
        SIZE = 256 << 10,
    };
    daemon_start(MOCK_KERNELS "copy_time = 100ms\n");
    devmux_device *device = open_device("mock:0");
    struct reader reader = {.tensor = make_tensor(device, DEVMUX_U8, MIB)};
    devmux_tensor *tensors[STREAMS];
    devmux_stream *streams[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        tensors[i] = make_tensor(device, DEVMUX_U8, SIZE);
        streams[i] = make_stream(device, 0);
    }
    block_start_of_area(device);
    for (int i = 0; !reader.done; i++) {
        ck_assert_msg(i < 20 * STREAMS, "the read was overtaken %d times", i);
        nanosleep(&(struct timespec){.tv_nsec = 3 * MILLISECOND}, NULL);
        if (i == STREAMS)
            ck_assert_int_eq(pthread_create(&reader.thread, NULL, read_whole, &reader), 0);
        write_later(tensors[i % STREAMS], SIZE, streams[i % STREAMS]);
    }
    ck_assert_int_eq(pthread_join(reader.thread, NULL), 0);
}

struct hurry {
    devmux_tensor *tensor;
    devmux_stream *stream;
    const atomic_bool *until;
};

static void *copy_quickly(void *context)
{
    const struct hurry *hurry = context;
    while (!*hurry->until) {
        write_later(hurry->tensor, (size_t)2 * SMALL, hurry->stream);
        ck_ok(devmux_stream_sync(hurry->stream));
    }
    return NULL;
}

/* Beside the quick copies, every slow one looks stuck. */
LONG_TEST(slow_and_quick_copies_together_do_not_starve_a_large_one, 60)
{
    enum {
        STREAMS = 31,
        SIZE = 256 << 10,
    };
    daemon_start(MOCK_KERNELS "kernel_time.slower = 250ms\n");
    devmux_device *device = open_device("mock:0");
    devmux_kernel *kernel = mock_kernel(device, "slower");
    struct reader reader = {.tensor = make_tensor(device, DEVMUX_U8, MIB)};
    struct hurry hurry = {make_tensor(device, DEVMUX_U8, (int64_t)2 * SMALL),
                          make_stream(device, 0), &reader.done};
    devmux_tensor *tensors[STREAMS];
    devmux_stream *streams[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        tensors[i] = make_tensor(device, DEVMUX_U8, SIZE);
        streams[i] = make_stream(device, 0);
    }
    pthread_t quick = 0;
    for (int i = 0; i <= STREAMS || !reader.done; i++) {
        ck_assert_msg(i < 3 * STREAMS, "the read was overtaken by %d slow copies", i - STREAMS);
        if (i == STREAMS) {
            ck_assert_int_eq(pthread_create(&quick, NULL, copy_quickly, &hurry), 0);
            ck_assert_int_eq(pthread_create(&reader.thread, NULL, read_whole, &reader), 0);
        }
        ck_ok(devmux_stream_sync(streams[i % STREAMS]));
        ck_ok(devmux_launch(kernel, DEVMUX_RANGE(1), DEVMUX_ARGS(tensors[i % STREAMS])));
        write_later(tensors[i % STREAMS], SIZE, streams[i % STREAMS]);
    }
    ck_assert_int_eq(pthread_join(quick, NULL), 0);
    ck_assert_int_eq(pthread_join(reader.thread, NULL), 0);
}

TEST(a_copy_behind_a_long_kernel_takes_the_room_that_another_stream_frees)
{
    daemon_start(MOCK_KERNELS "copy_time = 20ms\n");
    devmux_device *device = open_device("mock:0");
    devmux_tensor *stuck = make_tensor(device, DEVMUX_U8, MIB);
    devmux_tensor *moving = make_tensor(device, DEVMUX_U8, MIB);
    devmux_stream *other = make_stream(device, 0);
    start_hanging(device, stuck);
    write_later(stuck, MIB, NULL);
    for (int i = 0; i < 7; i++)
        write_later(moving, MIB, other);
    write_later(stuck, MIB, NULL);
    ck_ok(devmux_stream_sync(other));
}

static void *write_whole(void *tensor)
{
    write_later(tensor, MIB, NULL);
    return NULL;
}

static bool note_wait(void *is_waiting)
{
    *(atomic_bool *)is_waiting = true;
    return false;
}

static atomic_bool writer_waits;

static void *wait_to_write(void *tensor)
{
    static char bytes[MIB];
    devmux_set_interrupt_check(note_wait, &writer_waits);
    ck_fails(devmux_tensor_write_with(tensor, bytes, MIB, ASYNC_ON(NULL)), CANCELLED, "closed");
    return NULL;
}

TEST(a_small_copy_passes_one_that_waits_for_a_long_kernel)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_tensor *stuck = make_tensor(device, DEVMUX_U8, MIB);
    devmux_tensor *other = make_words(device, 1, 7);
    pthread_t writer;
    start_hanging(device, stuck);
    for (int i = 0; i < 8; i++)
        write_later(stuck, i ? MIB : 1, NULL);
    ck_assert_int_eq(pthread_create(&writer, NULL, wait_to_write, stuck), 0);
    WAIT_UNTIL(writer_waits);
    for (int i = 0; i < 1000; i++) /* until all the rest count as stuck */
        ck_holds_only(other, 7);
    devmux_device_close(device);
    ck_assert_int_eq(pthread_join(writer, NULL), 0);
}

static bool write_meanwhile(void *tensor)
{
    devmux_set_interrupt_check(NULL, NULL);
    write_later(tensor, MIB, NULL);
    pthread_t writer;
    ck_assert_int_eq(pthread_create(&writer, NULL, write_whole, tensor), 0);
    ck_assert_int_eq(pthread_join(writer, NULL), 0);
    return true;
}

/* As a Python program's signal handler may. */
TEST(an_interrupt_check_may_copy_or_wait_for_a_copy_while_its_thread_waits_for_room)
{
    daemon_start(MOCK_KERNELS "copy_time = 5ms\n");
    devmux_device *device = open_device("mock:0");
    devmux_tensor *tensor = make_tensor(device, DEVMUX_U8, MIB);
    AUTO_FREE void *bytes = calloc(1, MIB);
    write_later(tensor, 1, NULL);
    devmux_set_interrupt_check(write_meanwhile, tensor);
    while (devmux_tensor_write_with(tensor, bytes, MIB, ASYNC_ON(NULL)) == DEVMUX_OK)
        continue;
    ck_reason(INTERRUPTED);
    check_works(device);
}

/* The thread that first writes to this page is held there, while another starts to wait. */
static char *slow_page;
static atomic_bool is_landing;

static void hold_writer(int signal)
{
    (void)signal;
    is_landing = true;
    nanosleep(&(struct timespec){.tv_nsec = 20 * MILLISECOND}, NULL);
    mprotect(slow_page, 1, PROT_READ | PROT_WRITE);
}

static void *write_a_byte(void *context)
{
    void **tensor_and_stream = context;
    write_later(tensor_and_stream[0], 1, tensor_and_stream[1]);
    return NULL;
}

TEST(a_wait_sees_the_whole_of_a_read_that_another_thread_has_begun_to_land)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_stream *reading = make_stream(device, 0);
    devmux_stream *following = make_stream(device, 0);
    devmux_event *event = make_event(device);
    devmux_tensor *tensor = make_words(device, MIB, 7);
    void *tensor_and_stream[] = {make_words(device, 1, 0), reading};
    slow_page = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert(!mprotect(slow_page, 1, PROT_READ));
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_writer}, NULL);
    write_a_byte(tensor_and_stream);
    ck_ok(devmux_device_sync(device));

    pid_t executor = executor_of_row(0);
    process_stall(executor);
    ck_ok(devmux_tensor_read_with(tensor, slow_page, 4 * MIB, ASYNC_ON(reading)));
    ck_ok(devmux_event_record(event, reading));
    ck_ok(devmux_stream_wait_event(following, event));
    kill(executor, SIGCONT);
    WAIT_UNTIL(!stats_of(device).queued_commands);

    pthread_t writer;
    ck_assert_int_eq(pthread_create(&writer, NULL, write_a_byte, tensor_and_stream), 0);
    WAIT_UNTIL(is_landing);
    ck_ok(devmux_stream_sync(following));
    ck_words((uint32_t *)slow_page, MIB, 7);
    ck_assert_int_eq(pthread_join(writer, NULL), 0);
}

/* The kernel is still running when the write arrives, and the second when the read does. */
static void check_long_copies(const char *id, uint32_t flags)
{
    const size_t size = 17 * MIB + 77;
    devmux_device *device = open_device_with(id, flags, NULL);
    devmux_kernel *flip = make_kernel(
        device, "kernel void flip(global uchar *x) { x[get_global_id(0)] ^= 0xFF; }", "flip");
    devmux_tensor *whole = make_words(device, 18 * MIB / 4, 0);
    devmux_tensor *middle = make_view(whole, 3, DEVMUX_U8, (int64_t)size);
    AUTO_FREE uint8_t *bytes = random_bytes(size + 1, flags);
    AUTO_FREE uint8_t *wanted = calloc(18, MIB);
    for (size_t i = 0; i < size; i++)
        wanted[3 + i] = bytes[1 + i] ^ 0xFF;

    ck_ok(devmux_launch(flip, DEVMUX_RANGE(18 * MIB), DEVMUX_ARGS(whole)));
    ck_ok(devmux_tensor_write_with(middle, bytes + 1, size, ASYNC_ON(NULL)));
    ck_ok(devmux_launch(flip, DEVMUX_RANGE(18 * MIB), DEVMUX_ARGS(whole)));
    ck_holds(middle, wanted + 3, size);
    ck_holds(whole, wanted, 18 * MIB);
    devmux_device_close(device);
}

TEST(long_copies_on_cpu_devices_keep_their_order_and_move_exactly_their_bytes)
{
    daemon_start(WITHOUT("cuda") WITHOUT("hip"));
    check_long_copies("opencl:0", 0);
    check_long_copies("opencl:0", DEVMUX_DEVICE_NO_RING);
    check_long_copies("host:0", 0);
}
