/* A daemon that is absent, is starting or does not answer. */
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "proto/wire/channel.h"
#include "tests/e2e/workload.h"
#include "tests/harness/wire.h"

/* Long enough that a healthy peer meets it on a busy machine. */
static struct daemon start_impatient(const char *config)
{
    setenv("DEVMUX_TIMEOUT", "1s", true);
    return daemon_start(config);
}

TEST(no_daemon_is_a_clear_error_and_a_later_connect_works)
{
    devmux_client *client = NULL;
    const char *socket = scratch_path("socket");
    devmux_connect_options options = {.size = sizeof options, .socket = socket};
    ck_fails(devmux_connect(&options, &client), UNAVAILABLE, text_of("no daemon at %s", socket));
    ck_reason(NO_DAEMON);
    ck_assert_contains(devmux_last_error()->message, "start devmuxd");
    daemon_start_on(socket, ONLY_MOCK);
    ck_ok(devmux_connect(&options, &client));
}

TEST(a_stalled_supervisor_gives_a_timeout_and_attached_jobs_work_on)
{
    struct daemon daemon = start_impatient(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    check_works(device);
    process_stall(daemon.process.pid);

    devmux_client *client = NULL;
    devmux_connect_options options = {.size = sizeof options, .timeout_ms = 50};
    ck_fails(devmux_connect(&options, &client), DEADLINE_EXCEEDED, "a ping for 50.0 ms");
    ck_reason(NO_DAEMON);
    ck_fails(devmux_device_open(test_client(), "mock:0", NULL, &device), DEADLINE_EXCEEDED,
             "the daemon has not answered");
    check_works(device);

    kill(daemon.process.pid, SIGCONT);
    check_works(open_device("mock:0"));
    WAIT_UNTIL(node_job_count() == 2);
}

static bool always(void *user_data)
{
    (void)user_data;
    return true;
}

/* With a running executor the open is granted at once, and otherwise it is still waiting. */
static void check_open_is_given_up(const char *name, devmux_code code)
{
    struct daemon daemon = start_impatient(MOCK_KERNELS "devices = 2\n");
    devmux_device *device = open_device("mock:0");
    devmux_device *late = NULL;
    process_stall(daemon.process.pid);
    devmux_set_interrupt_check(code == DEVMUX_CANCELLED ? always : NULL, NULL);
    ck_assert_int_eq(devmux_device_open(test_client(), name, NULL, &late), code);
    devmux_set_interrupt_check(NULL, NULL);
    kill(daemon.process.pid, SIGCONT);

    /* The client makes no more calls, so it never reads the late reply. */
    WAIT_UNTIL(device_number(name, "executors") == 1);
    WAIT_UNTIL(device_number("mock:0", "attachments") + device_number("mock:1", "attachments") ==
               1);
    check_works(device);
}

TEST(an_open_that_has_timed_out_leaves_no_attachment)
{
    check_open_is_given_up("mock:0", DEVMUX_DEADLINE_EXCEEDED);
}

TEST(an_open_that_was_interrupted_leaves_no_attachment)
{
    check_open_is_given_up("mock:1", DEVMUX_CANCELLED);
}

TEST(an_allocation_that_needs_a_stalled_supervisor_gives_a_timeout)
{
    struct daemon daemon = start_impatient(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_tensor *tensor = NULL;
    process_stall(daemon.process.pid);
    ck_fails(devmux_tensor_create(device, DEVMUX_U8, DEVMUX_SHAPE(MIB), &tensor), DEADLINE_EXCEEDED,
             "timed out");
    ck_reason(NO_DAEMON);
    kill(daemon.process.pid, SIGCONT);
    check_works(device);
    devmux_device_close(device);
    WAIT_UNTIL(device_number("mock:0", "memory_used_bytes") == 0);
}

TEST(a_stalled_executor_gives_a_timeout_to_waits_and_callbacks)
{
    start_impatient(MOCK_KERNELS);
    devmux_device *waiter = open_device("mock:0");
    devmux_device *called_back = open_device_with("mock:0", DEVMUX_DEVICE_NO_RING, NULL);
    struct tally tally = {0};
    pid_t executor = executor_of_row(0);
    start_hanging(waiter, NULL);
    start_hanging(called_back, NULL);
    process_stall(executor);
    tally_after_compute(called_back, &tally);
    ck_fails(devmux_device_sync(waiter), DEADLINE_EXCEEDED, "the executor has not answered");
    ck_reason(EXECUTOR_LOST);
    WAIT_UNTIL(tally.calls);
    ck_assert_int_eq(tally.code, DEVMUX_DEADLINE_EXCEEDED);
    check_works(open_device_with("mock:0", 0, "apart"));
    kill(executor, SIGCONT);
}

TEST(a_stalled_executor_is_replaced_once_its_jobs_have_given_up)
{
    start_impatient(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    start_hanging(device, make_tensor(device, DEVMUX_U8, MIB));
    process_stall(executor);
    ck_assert_int_eq(devmux_device_sync(device), DEVMUX_DEADLINE_EXCEEDED);
    devmux_device_close(device);
    WAIT_UNTIL(devmux_device_open(test_client(), "mock:0", NULL, &device) == DEVMUX_OK);
    check_works(device);
    WAIT_UNTIL(!process_is_alive(executor));
}

TEST(a_kernel_that_outlasts_the_timeout_is_no_timeout)
{
    start_impatient(MOCK_KERNELS "kernel_time.lengthy = 1500ms\n");
    devmux_device *device = open_device("mock:0");
    launch(device, "lengthy", NULL);
    ck_ok(devmux_device_sync(device));
    ck_assert_uint_ge(stats_of(device).device_time_ns, 1500 * MILLISECOND);
}

static bool is_listening(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

/* OpenCL's loader reads a pipe that nobody writes, so that probe lasts until `start_timeout`. */
static struct process start_with_slow_probe(void)
{
    static const char config[] = OPENCL_AND_MOCK "[daemon]\nstart_timeout = 3s\nstop_timeout = 0\n";
    const char *socket = scratch_path("socket");
    const char *pipe = scratch_path("slow.icd");
    ck_assert_int_eq(mkfifo(pipe, 0600), 0);
    setenv("OCL_ICD_VENDORS", pipe, true);
    setenv("DEVMUX_SOCKET", socket, true);
    struct process daemon =
        process_start(ARGV(built("bin/devmuxd"), "--verbose", "--config",
                           scratch_file("devmux.conf", config, strlen(config))));
    WAIT_UNTIL(is_listening(socket));
    return daemon;
}

static void stop_after_slow_probe(struct process daemon)
{
    kill(daemon.pid, SIGTERM);
    struct outcome outcome = process_wait(daemon);
    ck_assert_int_eq(outcome.status, 0);
    ck_assert_contains(outcome.err, "its driver listed no devices within");
}

TEST(a_job_waits_past_its_timeout_for_a_daemon_that_is_looking_for_devices)
{
    setenv("DEVMUX_TIMEOUT", "1s", true);
    struct process daemon = start_with_slow_probe();
    make_tensor(open_device("mock:0"), DEVMUX_U8, 1);
    stop_after_slow_probe(daemon);
}

TEST(requests_that_come_before_the_devices_are_known_are_kept_in_order_up_to_a_limit)
{
    struct process daemon = start_with_slow_probe();
    Devmux__Hello hello = DEVMUX__HELLO__INIT;
    hello.version = PROTOCOL_VERSION;
    struct channel patient;
    wire_dial(&patient);
    wire_send(&patient, REQUEST(HELLO, hello, &hello, .id = 1), -1);
    wire_send(&patient, REQUEST(LIST_DEVICES, list_devices, &empty_message, .id = 2), -1);
    wire_send(&patient, REQUEST(PING, ping, &empty_message, .id = 3), -1);
    ck_assert_uint_eq(wire_receive(&patient)->id, 3);

    struct channel greedy;
    wire_dial(&greedy);
    hello.job_name = (char *)text_of("%*s", MAX_CONTROL_FRAME * 3 / 4, "");
    for (int i = 1; i <= 3; i++)
        wire_send(&greedy, REQUEST(HELLO, hello, &hello, .id = i), -1);
    ck_assert_contains(wire_receive(&greedy)->status->message, "while the daemon starts");
    channel_close(&greedy);

    ck_assert_int_eq(wire_receive(&patient)->body_case, DEVMUX__REPLY__BODY_HELLO);
    ck_assert_str_eq(wire_receive(&patient)->devices->devices[0]->id, "mock:0");
    channel_close(&patient);
    stop_after_slow_probe(daemon);
}
