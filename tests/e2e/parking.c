/* Destroyed tensors are used again with no round trip, and nobody can tell. */
#include "tests/harness/wire.h"

#include <pthread.h>
#include <sys/mman.h>

#include "tests/e2e/quota_checks.h"
#include "tests/e2e/reserving.h"
#include "tests/e2e/takeover.h"
#include "tests/harness/graph.h"

#define QUOTA(size) "[default]\nmemory = " size "\n"

static void park(devmux_device *device, int64_t bytes)
{
    devmux_tensor_destroy(make_tensor(device, DEVMUX_U8, bytes));
}

/* The allocations that reached the executor: an attachment counts no other's reuses. */
static uint64_t round_trips(void)
{
    return stats_of(open_device("mock:0")).num_allocs;
}

TEST(tensors_of_earlier_sizes_come_and_go_while_the_whole_daemon_is_stopped)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS QUOTA("8MiB"));
    devmux_device *device = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    for (int i = 0; i < 1000; i++) {
        devmux_tensor *held = make_tensor(device, DEVMUX_F32, 1000);
        park(device, 4000);
        devmux_tensor_destroy(held);
        park(device, 12345);
        if (!i) {
            process_stall(executor);
            process_stall(daemon.process.pid);
        }
    }
    kill(executor, SIGCONT);
    kill(daemon.process.pid, SIGCONT);
    devmux_device_stats stats = stats_of(device);
    ck_assert_uint_eq(stats.num_allocs, 3000);
    ck_assert_uint_eq(stats.memory_bytes + stats.bytes_in_use, 0);
    ck_assert_uint_eq(round_trips(), 3);
}

TEST(a_parked_tensor_is_used_again_once_its_work_is_over_whatever_else_runs)
{
    daemon_start(MOCK_KERNELS QUOTA("8MiB"));
    devmux_device *device = open_device("mock:0");
    ck_ok(devmux_launch_with(mock_kernel(device, "hang"), DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL),
                             OPTIONS(launch, .stream = make_stream(device, 0))));
    for (uint32_t i = 0; i < 100; i++) {
        devmux_tensor *tensor = make_words(device, 1000, i);
        ck_holds_only(tensor, i);
        devmux_tensor_destroy(tensor);
    }
    ck_assert_uint_eq(round_trips(), 1);
}

TEST(freed_quota_pays_for_other_sizes_while_the_supervisor_is_stopped)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS QUOTA("8MiB"));
    devmux_device *device = open_device_with("mock:0", DEVMUX_DEVICE_NO_RING, NULL);
    park(device, MIB);
    process_stall(daemon.process.pid);
    for (int64_t size = 1000; size < MIB; size += 10000)
        park(device, size);
    kill(daemon.process.pid, SIGCONT);
    ck_ok(allocate(open_device_with("mock:0", 0, "elsewhere"), 8 * MIB));
    ck_over_quota(allocate(device, 1), "the domain has 8.0 MiB in use");
}

static void park_40_mib(void)
{
    park(open_device("mock:0"), 40 * MIB);
}

static pid_t stopped_with_40_mib_parked(void)
{
    pid_t job = process_fork(park_40_mib);
    process_stall(job);
    return job;
}

TEST(what_a_stopped_job_has_parked_keeps_nobody_from_a_quota_or_the_device)
{
    const char *configs[] = {MOCK_KERNELS QUOTA("64MiB"),
                             MOCK_KERNELS "memory = 64MiB\n[daemon]\nsuspend_memory = 0\n"};
    const char *groups[] = {NULL, "elsewhere"};
    for (size_t i = 0; i < LENGTH(configs) * LENGTH(groups); i++) {
        struct daemon daemon = daemon_start(configs[i / 2]);
        pid_t job = stopped_with_40_mib_parked();
        devmux_client *client = NULL;
        devmux_device *device = NULL;
        ck_ok(devmux_connect(NULL, &client));
        ck_ok(devmux_device_open(client, NULL, OPTIONS(device, .group = groups[i % 2]), &device));
        ck_ok(allocate(device, 64 * MIB));
        devmux_disconnect(client);
        process_kill(job);
        daemon_stop(daemon);
    }
}

TEST(what_a_stopped_job_has_parked_is_not_shown_and_keeps_out_no_reservation)
{
    daemon_start(MOCK_KERNELS QUOTA("64MiB"));
    ck_assert_int_eq(number_in(row_of(stopped_with_40_mib_parked()), "memory_bytes"), 0);
    stopped_with_40_mib_parked();
    end(started(RESERVE("64MiB")), SIGTERM);
}

TEST(what_is_parked_keeps_out_no_executors_context)
{
    daemon_start(MOCK_KERNELS "context_memory = 24MiB\n" QUOTA("64MiB"));
    devmux_device_close(open_device_with("mock:0", 0, "idle"));
    devmux_device *device = open_device("mock:0");
    const char *groups[] = {"idle", "new"};
    for (size_t i = 0; i < LENGTH(groups); i++) {
        park(device, 40 * MIB);
        devmux_device_close(open_device_with("mock:0", 0, groups[i]));
    }
}

BOTH_WAYS(an_open_that_waits_for_parked_tensors_is_answered)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS "context_memory = 24MiB\n" QUOTA("64MiB"));
    devmux_device *device = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    devmux_device_close(open_device_with("mock:0", 0, "idle"));
    WAIT_UNTIL(node_job_count() == 1);
    park(device, 40 * MIB);
    process_stall(executor);
    struct channel wire;
    wire_dial(&wire);
    wire_greet(&wire);
    wire_send(
        &wire,
        REQUEST(ATTACH, attach, MESSAGE(Attach, attach, .name = "", .group = "idle"), .id = 7), -1);
    wire_call(&wire, REQUEST(PING, ping, &empty_message), -1);
    take_over(&daemon);
    kill(executor, SIGCONT);
    ck_assert_uint_eq(wire_receive(&wire)->id, 7);
    channel_close(&wire);
    check_works(device);
}

TEST(a_lowered_quota_refuses_the_size_of_a_parked_tensor)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS QUOTA("8MiB"));
    devmux_device *device = open_device("mock:0");
    park(device, 6 * MIB);
    daemon_reload(daemon, MOCK_KERNELS QUOTA("4MiB"));
    WAIT_UNTIL(info_of(device)->memory_bytes == 4 * MIB);
    ck_over_quota(allocate(device, 6 * MIB), "is 4.0 MiB");
}

TEST(a_new_tensor_has_no_failure_of_a_parked_one)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    char bytes[16];
    for (int fails_while_parked = 0; fails_while_parked < 2; fails_while_parked++) {
        devmux_tensor *old = make_tensor(device, DEVMUX_U8, sizeof bytes);
        launch(device, "slow", old);
        launch(device, "fail", old);
        if (fails_while_parked)
            devmux_tensor_destroy(old);
        ck_fails(devmux_device_sync(device), INTERNAL, "injected fault");
        park(device, 100);
        if (!fails_while_parked)
            devmux_tensor_destroy(old);
        ck_ok(
            devmux_tensor_read(make_tensor(device, DEVMUX_U8, sizeof bytes), bytes, sizeof bytes));
    }
}

TEST(work_on_a_parked_tensor_never_reaches_a_new_one_even_if_unordered)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_stream *stream = make_stream(device, DEVMUX_STREAM_UNORDERED);
    devmux_kernel *slow = mock_kernel(device, "slow");
    devmux_tensor *old = make_words(device, 1000, 1);
    for (int i = 0; i < 5; i++)
        ck_ok(devmux_launch_with(slow, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL),
                                 OPTIONS(launch, .stream = stream)));
    queue_fill(old, 2, stream);
    devmux_tensor_destroy(old);
    devmux_tensor *fresh = make_words(device, 1000, 3);
    ck_ok(devmux_device_sync(device));
    ck_holds_only(fresh, 3);
}

TEST(a_tensor_that_a_name_or_a_graph_keeps_is_not_parked)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_tensor *named = make_words(device, 1000, 1);
    ck_ok(devmux_resource_create(device, NULL, "w", named, 0));
    devmux_tensor_destroy(named);
    devmux_tensor *fresh[3] = {make_words(device, 1000, 2)};

    devmux_tensor *recorded[] = {make_words(device, 1000, 1), make_words(device, 1000, 1)};
    ck_ok(devmux_device_sync(device));
    ck_ok(devmux_graph_begin(device));
    queue_fill(recorded[0], 3, NULL);
    queue_fill(recorded[1], 3, NULL);
    devmux_tensor_destroy(recorded[0]);
    fresh[1] = make_tensor(device, DEVMUX_U32, 1000);
    devmux_graph *graph = end_graph(device);
    park(device, 100);
    devmux_tensor_destroy(recorded[1]);
    fresh[2] = make_words(device, 1000, 2);
    queue_fill(fresh[1], 2, NULL);
    ck_ok(devmux_graph_replay(graph, NULL, 0, NULL));
    for (size_t i = 0; i < LENGTH(fresh); i++)
        ck_holds_only(fresh[i], 2);
    ck_holds_only(look_up(device, NULL, "w"), 1);
}

enum {
    LONG_WRITE = 32 << 20
};

static _Atomic pid_t writer;

static void *write_in_vain(void *tensor)
{
    AUTO_FREE void *zeros = calloc(1, LONG_WRITE);
    writer = gettid();
    ck_assert_int_ne(devmux_tensor_write(tensor, zeros, LONG_WRITE), DEVMUX_OK);
    ck_reason(STALE_HANDLE);
    return NULL;
}

TEST(a_tensor_that_another_thread_is_still_writing_is_not_parked)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    check_works(device);
    devmux_tensor *tensor = make_tensor(device, DEVMUX_U8, LONG_WRITE);
    process_stall(executor);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, write_in_vain, tensor), 0);
    WAIT_UNTIL(writer &&
               strstr(file_text(text_of("/proc/self/task/%d/stat", (int)writer)), ") S "));
    devmux_tensor_destroy(tensor);
    kill(executor, SIGCONT);
    pthread_join(thread, NULL);
}

TEST(what_is_parked_does_not_go_to_the_host_with_a_suspended_job)
{
    daemon_start(MOCK_KERNELS);
    pid_t job = stopped_with_40_mib_parked();
    DEVCTL_JSON("suspend", PID_OF(job));
    DEVCTL_JSON("wake", PID_OF(job));
    ck_assert_int_eq(memory_used(), 0);
}

TEST(the_peak_counts_a_parked_tensor_only_once_it_is_used_again)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    park(device, MIB);
    make_tensor(device, DEVMUX_U8, MIB / 2);
    park(device, MIB);
    park(device, MIB / 4);
    ck_assert_uint_eq(stats_of(device).peak_bytes_in_use, MIB + MIB / 2);
}

static atomic_bool is_over;

static void *keep_recalling(void *device)
{
    while (!is_over)
        stats_of(device);
    return NULL;
}

/* With more sizes than there are slots, and commands that are often still in the ring. */
TEST(recalls_that_race_with_parking_lose_no_command_and_no_memory)
{
    daemon_start(MOCK_KERNELS QUOTA("8MiB"));
    devmux_device *device = open_device("mock:0");
    for (int64_t size = 1; size < 3 * PARKING_SLOTS; size++)
        park(device, size);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, keep_recalling, open_device("mock:0")), 0);
    for (uint32_t i = 0; i < 3000; i++) {
        devmux_tensor *tensor = make_tensor(device, DEVMUX_U32, 10 + i % 3);
        for (uint32_t fills = i % 100 ? i % 2 : 300; fills; fills--)
            queue_fill(tensor, i, NULL);
        devmux_tensor_destroy(tensor);
    }
    is_over = true;
    pthread_join(thread, NULL);
    ck_ok(devmux_device_sync(device));
    ck_assert_uint_eq(stats_of(device).bytes_in_use, 0);
    ck_ok(allocate(device, 8 * MIB));
}

TEST(a_recall_waits_for_the_frames_before_a_parking_and_passes_over_nonsense)
{
    daemon_start(MOCK_KERNELS);
    struct channel supervisor, executor;
    wire_attach("mock:0", &supervisor, &executor);
    struct ring ring = wire_open_ring(&executor);
    Devmux__CreateTensor *create =
        MESSAGE(CreateTensor, create_tensor, .handle = 1, .dtype = DEVMUX_U8, .n_shape = 1,
                .shape = (int64_t[]){256});
    ck_assert_ptr_null(
        wire_call(&executor, REQUEST(CREATE_TENSOR, create_tensor, create), -1)->status);
    ck_assert_uint_ne(ring.memory->parking_era, 0);
    ring.memory->parked[0].position = sizeof(struct frame_header);
    ring.memory->parked[0].handle = 1;
    ring.memory->parked[1].handle = 12345;
    ck_assert_int_eq(number_in(row_of(getpid()), "memory_bytes"), 256);
    ck_assert_uint_eq(ring.memory->parking_era + ring.memory->parked[1].handle, 0);

    ring_write(&ring, (const uint8_t *)"", 0);
    wire_send_frame(&executor, "", 0);
    WAIT_UNTIL(!ring.memory->parked[0].handle);
    ck_assert_int_eq(number_in(row_of(getpid()), "memory_bytes"), 0);
    munmap(ring.memory, sizeof *ring.memory);
    channel_close(&executor);
    channel_close(&supervisor);
}
