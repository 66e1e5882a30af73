/* Trace listeners: who is told what, and what a slow or dead one costs. */
#include <signal.h>
#include <sys/mman.h>

#include "proto/wire/ring.h"
#include "tests/e2e/workload.h"
#include "tests/harness/graph.h"
#include "tests/harness/tensors.h"
#include "tests/harness/trace_log.h"
#include "tests/harness/wire.h"

enum {
    /* With long labels, more than the supervisor keeps for a listener. */
    FLOOD = 20000
};

static struct trace_log one_log, other_log;

/* Two events. */
static void launch_and_sync(devmux_device *device, const char *name)
{
    launch(device, name, NULL);
    ck_ok(devmux_stream_sync(default_stream(device, DEVMUX_COMPUTE)));
}

static void work_and_leave(void)
{
    devmux_device *device = open_device("mock:0");
    launch_and_sync(device, "slow");
    devmux_device_close(device);
}

TEST(another_processs_work_in_a_later_executor_comes_with_its_pid_though_it_has_left)
{
    daemon_start(MOCK_KERNELS);
    trace_log_start(&one_log, NULL);
    pid_t pid = process_fork(work_and_leave);
    WAIT_UNTIL(one_log.delivered > 0);
    trace_log_stop(&one_log);
    process_kill(pid);
    const devmux_trace_event *event = trace_log_find(&one_log, "slow");
    ck_assert_int_eq(event->pid, pid);
    ck_assert_uint_ge(event->end_ns - event->start_ns, 20 * MILLISECOND);
}

TEST(one_streams_copies_on_a_cpu_device_are_traced_one_after_another)
{
    static const char bytes[200 << 10];
    daemon_start(WITHOUT("cuda") WITHOUT("hip") WITHOUT("opencl"));
    devmux_device *device = open_device("host:0");
    devmux_tensor *tensor = make_bytes(device, 0, bytes, sizeof bytes);
    devmux_stream *stream = make_stream(device, 0);
    pid_t executor = executor_of_row(0);
    trace_log_start(&one_log, NULL);
    process_stall(executor);
    for (int i = 0; i < 4; i++)
        ck_ok(devmux_tensor_write_with(tensor, bytes, sizeof bytes, ASYNC_ON(stream)));
    kill(executor, SIGCONT);
    WAIT_UNTIL(one_log.delivered >= 4);
    trace_log_stop(&one_log);
    ck_assert_uint_ge(one_log.events[3].start_ns, one_log.events[0].end_ns);
}

TEST(failed_and_skipped_commands_and_a_graphs_nodes_are_traced)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    ck_ok(devmux_graph_begin(device));
    launch(device, "left", make_tensor(device, DEVMUX_U8, 1));
    ck_ok(devmux_random(make_tensor(device, DEVMUX_F32, 10), NULL));
    devmux_graph *graph = end_graph(device);
    trace_log_start(&one_log, NULL);
    ck_ok(devmux_graph_replay(graph, NULL, DEVMUX_NO_ARGS));
    ck_ok(devmux_device_sync(device));
    launch(device, "fail", NULL);
    devmux_launch_options options = {.size = sizeof options, .label = "two\nlines\x1b"};
    ck_ok(devmux_launch_with(mock_kernel(device, "skipped"), DEVMUX_RANGE(1),
                             DEVMUX_ARGS(DEVMUX_NULL), &options));
    ck_fails(devmux_device_sync(device), INTERNAL, "injected fault");
    trace_log_stop(&one_log);
    const devmux_trace_event *random = trace_log_find(&one_log, "random fill");
    ck_assert(random->kind == DEVMUX_TRACE_LAUNCH && random->count == 10 && !random->code);
    ck_assert_uint_ne(trace_log_find(&one_log, "left")->stream, random->stream);
    ck_assert_int_eq(trace_log_find(&one_log, "fail")->code, DEVMUX_INTERNAL);
    ck_assert_int_eq(trace_log_find(&one_log, "skipped")->code, DEVMUX_INTERNAL);
    ck_assert_ptr_null(strpbrk(trace_log_find(&one_log, "skipped")->label, "\n\x1b"));
}

TEST(a_listener_hears_only_of_its_platform)
{
    daemon_start(WITHOUT("cuda") WITHOUT("hip") WITHOUT("opencl") "[mock]\n");
    devmux_listener *listener = NULL;
    ck_fails(devmux_trace_register(test_client(), "abacus", trace_log_add, &one_log, &listener),
             NOT_FOUND, "abacus");
    ck_fails(devmux_trace_register(test_client(), NULL, NULL, NULL, &listener), INVALID_ARGUMENT,
             "NULL");
    trace_log_start(&one_log, "host");
    trace_log_start(&other_log, "Mock");
    launch_and_sync(open_device("mock:0"), "quick");
    ck_ok(devmux_tensor_fill(make_tensor(open_device("host:0"), DEVMUX_U8, 8), "", 1));
    trace_log_stop(&one_log);
    trace_log_stop(&other_log);
    ck_assert(one_log.delivered == 2 && other_log.delivered == 2);
    ck_assert_str_eq(trace_log_find(&one_log, "fill")->device, "host:0");
    ck_assert_str_eq(trace_log_find(&other_log, "quick")->device, "mock:0");
}

TEST(each_listener_gets_what_happens_between_its_own_register_and_unregister)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    launch_and_sync(device, "before");
    trace_log_start(&one_log, NULL);
    launch_and_sync(device, "first");
    trace_log_start(&other_log, NULL);
    launch_and_sync(device, "both");
    trace_log_stop(&one_log);
    launch_and_sync(device, "second");
    trace_log_stop(&other_log);
    trace_log_stop(&other_log);
    ck_assert_uint_eq(one_log.delivered, 4);
    ck_assert_uint_eq(other_log.delivered, 4);
    ck_assert_str_eq(one_log.events[0].name, "first");
    ck_assert_str_eq(other_log.events[0].name, "both");
}

static void add_and_unregister(void *user_data, const devmux_trace_event *event)
{
    trace_log_stop(user_data);
    trace_log_add(user_data, event);
}

TEST(a_listener_may_unregister_from_its_function)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    ck_ok(devmux_trace_register(test_client(), NULL, add_and_unregister, &one_log,
                                &one_log.listener));
    trace_log_start(&other_log, NULL);
    launch_and_sync(device, "quick");
    WAIT_UNTIL(one_log.delivered > 0);
    launch_and_sync(device, "quick");
    trace_log_stop(&other_log);
    ck_assert_uint_eq(other_log.delivered, 4);
    ck_assert_uint_eq(one_log.delivered, 1);
}

static atomic_bool may_go_on;

static void add_slowly(void *user_data, const devmux_trace_event *event)
{
    while (!may_go_on)
        usleep(1000);
    trace_log_add(user_data, event);
}

TEST(a_stuck_listener_stalls_nothing_and_what_it_lost_is_counted)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_kernel *quick = mock_kernel(device, "quick");
    devmux_launch_options options = {.size = sizeof options, .label = text_of("%255s", "")};
    ck_ok(devmux_trace_register(test_client(), NULL, add_slowly, &one_log, &one_log.listener));
    trace_log_start(&other_log, NULL);
    uint64_t done = 0;
    /* What the other has been sent has passed the supervisor, and has not just been dropped. */
    for (; other_log.delivered < FLOOD; done++)
        if (devmux_launch_with(quick, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL), &options))
            ck_abort_msg("%s", devmux_last_error()->message);
    launch_and_sync(device, "last");
    trace_log_stop(&other_log);
    may_go_on = true;
    trace_log_stop(&one_log);
    ck_assert(one_log.lost > 0 && one_log.delivered > 0);
    ck_assert_uint_eq(one_log.delivered + one_log.lost, done + 2);
    ck_assert_uint_eq(other_log.delivered + other_log.lost, done + 2);
}

static void start_listening(void)
{
    trace_log_start(&one_log, NULL);
}

/* Jobs time and report their syncs, and executors their commands, only while the ring says so. */
TEST(tracing_is_on_only_while_a_listener_lives)
{
    daemon_start(MOCK_KERNELS);
    struct channel supervisor;
    struct channel executor;
    wire_attach("mock:0", &supervisor, &executor);
    struct ring ring = wire_open_ring(&executor);
    ck_assert(!ring.memory->traced);
    trace_log_start(&one_log, NULL);
    ck_assert(ring.memory->traced);
    trace_log_stop(&one_log);
    WAIT_UNTIL(!ring.memory->traced);

    pid_t pid = process_fork(start_listening);
    process_stall(pid);
    ck_assert(ring.memory->traced);
    check_works(open_device("mock:0"));
    process_kill(pid);
    WAIT_UNTIL(!ring.memory->traced);
    munmap(ring.memory, sizeof *ring.memory);
    channel_close(&executor);
    channel_close(&supervisor);
}

/* The executor holds its latest events back for some milliseconds, to send them together. */
TEST(events_that_go_down_with_an_executor_are_counted)
{
    daemon_start(MOCK_KERNELS);
    trace_log_start(&one_log, NULL);
    for (int round = 0; round < 5; round++) {
        devmux_device *device = open_device("mock:0");
        devmux_kernel *crash = mock_kernel(device, "crash");
        launch_and_sync(device, "quick");
        ck_ok(devmux_launch(crash, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL)));
        ck_fails(devmux_device_sync(device), UNAVAILABLE, "the executor was lost");
        devmux_device_close(device);
    }
    trace_log_stop(&one_log);
    ck_assert_uint_eq(one_log.delivered + one_log.lost, 5 * 2);
}

TEST(what_came_before_a_lost_context_is_delivered)
{
    daemon_start(MOCK_KERNELS);
    trace_log_start(&one_log, NULL);
    devmux_device *device = open_device("mock:0");
    devmux_kernel *poison = mock_kernel(device, "poison");
    launch_and_sync(device, "quick");
    ck_ok(devmux_launch(poison, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL)));
    ck_fails(devmux_device_sync(device), UNAVAILABLE, "the executor was lost");
    trace_log_stop(&one_log);
    ck_assert(one_log.delivered == 2 && !one_log.lost);
}

static atomic_int listeners_met;

static void unregister_the_other(void *user_data, const devmux_trace_event *event)
{
    struct trace_log *own = user_data;
    for (listeners_met++; listeners_met < 2;)
        usleep(1000);
    trace_log_stop(own == &one_log ? &other_log : &one_log);
    trace_log_add(own, event);
}

TEST(two_listeners_may_unregister_each_other)
{
    daemon_start(MOCK_KERNELS);
    for (int i = 0; i < 2; i++) {
        struct trace_log *log = i ? &other_log : &one_log;
        ck_ok(
            devmux_trace_register(test_client(), NULL, unregister_the_other, log, &log->listener));
    }
    launch(open_device("mock:0"), "quick", NULL);
    WAIT_UNTIL(one_log.delivered && other_log.delivered);
}

TEST(a_listener_outlives_its_daemon)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    trace_log_start(&one_log, NULL);
    launch_and_sync(open_device("mock:0"), "quick");
    WAIT_UNTIL(one_log.delivered == 2);
    daemon_stop(daemon);
    trace_log_stop(&one_log);
    ck_assert_uint_eq(one_log.delivered, 2);
}
