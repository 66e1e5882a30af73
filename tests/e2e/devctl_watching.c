/* Busy shares, devctl top, events and metrics, and what devctl does on a terminal. */
#include <fcntl.h>
#include <signal.h>

#include "tests/e2e/workload.h"

static double busy_of(const json_t *object)
{
    ck_assert(json_is_number(json_object_get(object, "busy")));
    return json_number_value(json_object_get(object, "busy"));
}

static double job_busy(const char *group)
{
    return busy_of(entry_with(node_jobs(), "group", group));
}

static const json_t *device_shown(const char *name)
{
    return json_object_get(DEVCTL_JSON("show", name), "device");
}

TEST(a_jobs_busy_share_is_its_own_and_ages)
{
    daemon_start(MOCK_KERNELS "devices = 2\nkernel_time.long = 600ms\n");
    open_device_with("mock:0", 0, "idle");
    devmux_device *worker = open_device_with("mock:0", 0, "worker");
    launch(worker, "long", NULL);
    WAIT_UNTIL(job_busy("worker") > 0 && busy_of(device_shown("mock:0")) > 0);
    ck_assert(job_busy("idle") == 0 && busy_of(device_shown("mock:1")) == 0);
    ck_ok(devmux_device_sync(worker));
    WAIT_UNTIL(job_busy("worker") == 0);

    start_hanging(worker, NULL);
    WAIT_UNTIL(job_busy("worker") == 1);
    ck_assert(job_busy("idle") == 0);
    ck_assert_int_eq(device_number("mock:0", "queued_commands"), 1);
}

TEST(a_stalled_executors_share_is_unknown)
{
    daemon_start(MOCK_KERNELS);
    open_device("mock:0");
    pid_t executor = executor_of_row(0);
    process_stall(executor);
    const json_t *device = device_shown("mock:0");
    kill(executor, SIGCONT);
    ck_assert(json_is_null(json_object_get(device, "busy")));
    ck_assert_str_eq(text_in(device, "health"), "stalled");
}

TEST(ps_has_the_cgroup_and_the_command_line)
{
    daemon_start(MOCK_KERNELS);
    open_device("mock:0");
    const json_t *job = json_array_get(node_jobs(), 0);
    ck_assert_contains(file_text("/proc/self/cgroup"), text_of(":%s\n", text_in(job, "cgroup")));
    ck_assert_contains(text_in(job, "command_line"), file_text("/proc/self/cmdline"));
}

static void await_output(struct process process, const char *part)
{
    WAIT_UNTIL(strstr(file_text(process.out_path), part));
}

static json_t *lines_of(const char *text)
{
    static json_t *lines;
    json_decref(lines);
    lines = json_array();
    for (char *rest = text_of("%s", text), *line = NULL; (line = strsep(&rest, "\n")) && rest;)
        ck_assert_int_eq(json_array_append_new(lines, json_loads(line, 0, NULL)), 0);
    return lines;
}

TEST(events_follows_attaches_faults_refusals_and_exits)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    struct process follower = process_start(ARGV(built("bin/devctl"), "events", "--json"));
    await_output(follower, "attach");
    launch(device, "fail", NULL);
    ck_assert(devmux_device_sync(device) != DEVMUX_OK);
    devmux_tensor *huge = NULL;
    make_tensor(device, DEVMUX_U8, 600 * MIB);
    ck_fails(devmux_tensor_create(device, DEVMUX_U8, DEVMUX_SHAPE(600 * MIB), &huge),
             RESOURCE_EXHAUSTED, "mock:0");
    await_output(follower, "device_full");
    devmux_device *absent = NULL;
    ck_fails(devmux_device_open(test_client(), "mock:5", NULL, &absent), NOT_FOUND, "no device");
    launch(device, "crash", NULL);
    await_output(follower, "\"exit\"");
    kill(follower.pid, SIGINT);
    struct outcome outcome = process_wait(follower);
    ck_assert_int_eq(outcome.status, 0);

    const json_t *events = lines_of(outcome.out);
    const char *expected[][3] = {{"attach", "mock:0", NULL},   {"fault", "mock:0", "fail"},
                                 {"refusal", "mock:0", "MiB"}, {"refusal", "mock:5", "no device"},
                                 {"fault", "mock:0", "lost"},  {"exit", "mock:0", "lost"}};
    ck_assert_msg(json_array_size(events) == LENGTH(expected), "%s", outcome.out);
    for (size_t i = 0; i < LENGTH(expected); i++) {
        const json_t *event = json_array_get(events, i);
        ck_assert_str_eq(text_in(event, "kind"), expected[i][0]);
        ck_assert_str_eq(text_in(event, "device"), expected[i][1]);
        ck_assert_int_eq(number_in(event, "pid"), getpid());
        if (expected[i][2])
            ck_assert_contains(text_in(event, "message"), expected[i][2]);
    }
}

TEST(the_latest_events_are_kept_and_a_follower_ends_with_the_daemon)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    devmux_device *device = NULL;
    for (int i = 1; i <= 1100; i++)
        ck_assert(devmux_device_open(test_client(), text_of("mock:%d", i), NULL, &device));
    const json_t *events = lines_of(DEVCTL("events", "--once", "--json").out);
    ck_assert_uint_eq(json_array_size(events), 1024);
    ck_assert_str_eq(text_in(json_array_get(events, 0), "device"), "mock:77");
    ck_assert_int_eq(DEVCTL("events", "--last", "1025").status, 2);

    struct process follower = process_start(ARGV(built("bin/devctl"), "events", "--last", "1"));
    await_output(follower, "refusal   mock:1100  job");
    daemon_stop(daemon);
    struct outcome outcome = process_wait(follower);
    ck_assert_int_eq(outcome.status, 4);
    ck_assert(!strstr(outcome.out, "mock:1099"));
}

static double metric(const char *name)
{
    const char *text = DEVCTL("metrics").out;
    const char *line = strstr(text, text_of("\ndevmux_%s", name));
    ck_assert_msg(line, "no %s in %.1500s", name, text);
    return strtod(memrchr(line, ' ', strcspn(line + 1, "\n")), NULL);
}

TEST(counters_outlast_jobs_and_executors)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    launch(device, "slow", NULL);
    ck_ok(devmux_device_sync(device));
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);
    double seconds = metric("user_device_seconds_total");
    ck_assert(seconds >= 0.02 && metric("user_launches_total") == 1 && metric("user_jobs") == 0);

    device = open_device("mock:0");
    launch(device, "slow", NULL);
    ck_ok(devmux_device_sync(device));
    ck_assert(metric("user_launches_total") == 2 && metric("user_launches_total") == 2);
    launch(device, "crash", NULL);
    WAIT_UNTIL(metric("device_executors_lost_total") == 1);
    ck_assert(metric("user_device_seconds_total") >= seconds + 0.02);
    ck_assert(metric("user_launches_total") >= 2 && metric("user_attaches_total") == 2);
    ck_assert(metric("user_faults_total") == 1);

    ck_assert_msg(!strstr(DEVCTL("metrics").out, "pid"), "a job's series outlive it");
    const json_t *families = json_object_get(DEVCTL_JSON("metrics"), "metrics");
    ck_assert_str_eq(text_in(entry_with(families, "name", "devmux_user_faults_total"), "type"),
                     "counter");
}

static const char *fetch(uint16_t port, const char *request)
{
    const char *script =
        "exec 3<>/dev/tcp/127.0.0.1/$0; printf '%s HTTP/1.0\r\n\r\n' \"$1\" >&3; cat <&3";
    return process_run(ARGV("bash", "-c", script, text_of("%u", port), request)).out;
}

TEST(the_exporter_serves_with_and_without_a_daemon)
{
    const char *socket = scratch_path("socket");
    struct process exporter = process_start(
        ARGV(built("bin/devctl"), "metrics", "--listen", "127.0.0.1:0", "--socket", socket));
    WAIT_UNTIL(strstr(file_text(exporter.err_path), "/metrics\n"));
    uint16_t port = (uint16_t)strtol(strrchr(file_text(exporter.err_path), ':') + 1, NULL, 10);
    ck_assert_contains(fetch(port, "GET /metrics"), "\ndevmux_up 0\n");
    daemon_start_on(socket, MOCK_KERNELS);
    const char *page = fetch(port, "GET /metrics");
    ck_assert_contains(page, "Content-Type: text/plain; version=0.0.4");
    ck_assert_contains(page, DEVCTL("metrics").out);
    ck_assert_contains(fetch(port, "GET /other"), " 404 ");
    ck_assert_contains(fetch(port, "DELETE /metrics"), " 405 ");

    struct outcome second = DEVCTL("metrics", "--listen", text_of("127.0.0.1:%u", port));
    ck_assert(second.status == 1 && strstr(second.err, "Address already in use"));
    ck_assert_int_eq(DEVCTL("metrics", "--listen", "9494").status, 2);
    ck_assert_int_eq(DEVCTL("metrics", "--listen", "127.0.0.1:65536").status, 2);
    kill(exporter.pid, SIGTERM);
    ck_assert_int_eq(process_wait(exporter).status, 0);
}

TEST(top_prints_tables_or_json_without_a_terminal)
{
    daemon_start(MOCK_KERNELS);
    open_device("mock:0");
    const json_t *frames = lines_of(DEVCTL("top", "-n", "2", "--interval", "10ms", "--json").out);
    ck_assert_uint_eq(json_array_size(frames), 2);
    entry_with(json_object_get(json_array_get(frames, 1), "jobs"), "device", "mock:0");
    entry_with(json_object_get(json_array_get(frames, 1), "devices"), "id", "mock:0");

    struct process top = process_start(ARGV(built("bin/devctl"), "top"));
    await_output(top, "COMMAND");
    kill(top.pid, SIGTERM);
    struct outcome outcome = process_wait(top);
    ck_assert(outcome.status == 0 && !strchr(outcome.out, '\033'));
    ck_assert_int_eq(DEVCTL("top", "--interval", "0").status, 2);
}

struct terminal {
    int fd;
    struct process process;
    char seen[1 << 16];
};

static void start_on_terminal(struct terminal *terminal, const char *verb)
{
    *terminal = (struct terminal){.fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC)};
    ck_assert(terminal->fd >= 0 && unlockpt(terminal->fd) == 0);
    setenv("TERM", "xterm", true);
    terminal->process = process_start(ARGV("sh", "-c", "exec \"$0\" $1 <\"$2\" >\"$2\"",
                                           built("bin/devctl"), verb, ptsname(terminal->fd)));
}

static bool shows(struct terminal *terminal, const char *part)
{
    size_t length = strlen(terminal->seen);
    return read(terminal->fd, terminal->seen + length, sizeof terminal->seen - length - 1) > 0 &&
           strstr(terminal->seen, part);
}

TEST(a_terminal_gets_colour_and_a_live_top)
{
    static struct terminal terminal;
    daemon_start(MOCK_KERNELS);
    unsetenv("NO_COLOR");
    start_on_terminal(&terminal, "list");
    WAIT_UNTIL(shows(&terminal, "\033[32mok"));
    ck_assert_int_eq(process_wait(terminal.process).status, 0);
    setenv("NO_COLOR", "1", true);
    start_on_terminal(&terminal, "list");
    WAIT_UNTIL(shows(&terminal, "Mock device"));
    ck_assert(!strchr(terminal.seen, '\033'));
    ck_assert_int_eq(process_wait(terminal.process).status, 0);

    start_on_terminal(&terminal, "top --interval 50ms");
    WAIT_UNTIL(shows(&terminal, "Mock device"));
    make_tensor(open_device("mock:0"), DEVMUX_U8, 512 * MIB);
    WAIT_UNTIL(shows(&terminal, "e2e"));
    ck_assert_int_eq(write(terminal.fd, "q", 1), 1);
    WAIT_UNTIL(shows(&terminal, "\033[?1049l"));
    ck_assert_int_eq(process_wait(terminal.process).status, 0);
}

TEST(every_verb_has_help_with_an_example_of_itself)
{
    char *rest = text_of("%s", strstr(DEVCTL("--help").out, "Verbs:\n") + strlen("Verbs:\n"));
    size_t count = 0;
    for (char *line = NULL; *(line = strsep(&rest, "\n")); count++) {
        char first[32] = "", second[32] = "";
        ck_assert_int_eq(sscanf(line, "%31s %31s", first, second), 2);
        bool has_two = strcmp(first, "tensor") == 0 || strcmp(first, "grant") == 0;
        const char *help = DEVCTL(first, "--help", has_two ? second : NULL).out;
        ck_assert_contains(help, text_of("Usage: devctl %s ", first));
        ck_assert_contains(strstr(help, "\nExamples:\n"), text_of("devctl %s", first));
    }
    ck_assert_uint_ge(count, 19);
}

TEST(the_verbs_summaries_line_up)
{
    char *rest = text_of("%s", strstr(DEVCTL("--help").out, "Verbs:\n") + strlen("Verbs:\n"));
    size_t column = 0;
    for (char *line = NULL; *(line = strsep(&rest, "\n"));) {
        const char *gap = strstr(line + 2, "  ");
        size_t start = (size_t)(gap - line) + strspn(gap, " ");
        column = column ? column : start;
        ck_assert_msg(start == column, "out of line: %s", line);
    }
    ck_assert_uint_gt(column, 0);
}

TEST(a_narrow_top_keeps_the_end_of_a_long_name)
{
    static struct terminal terminal;
    daemon_start(MOCK_KERNELS);
    setenv("DEVMUX_JOB_NAME", "python3 experiments/train_b.py", true);
    setenv("COLUMNS", "80", true);
    open_device("mock:0");
    start_on_terminal(&terminal, "top");
    WAIT_UNTIL(shows(&terminal, "/train_b.py"));
    kill(terminal.process.pid, SIGTERM);
    ck_assert_int_eq(process_wait(terminal.process).status, 0);
    close(terminal.fd);
}
