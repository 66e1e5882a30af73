/* devctl's tables, JSON and exit statuses. */
#include <fnmatch.h>
#include <signal.h>
#include <sys/prctl.h>

#include "tests/e2e/workload.h"

#define TWO_MOCKS \
    MOCK_KERNELS "devices = 2\npeers = all\n[mock:1]\nmemory = 2GiB\nnuma_node = unknown\n"

static const char *printed(struct outcome outcome)
{
    ck_assert_msg(outcome.status == 0 && !*outcome.err, "status %d: %s", outcome.status,
                  outcome.err);
    return outcome.out;
}

TEST(bare_devctl_lists_the_devices_and_why_a_platform_is_absent)
{
    daemon_start(TWO_MOCKS);
    make_tensor(open_device("mock:1"), DEVMUX_U8, 16 * MIB);
    /* Zeroing the tensor has kept the device busy for a moment. */
    WAIT_UNTIL(strstr(printed(DEVCTL("list")), "mock:1  MOCK  ok        0%"));
    const char *table = printed(process_run(ARGV(built("bin/devctl"))));
    ck_assert_contains(
        table,
        "ID      TYPE  HEALTH  BUSY      USED  OUTSIDE   MEMORY  JOBS  TEMP  POWER  ECC  NAME\n"
        "mock:0  MOCK  ok        0%       0 B        -  1.0 GiB     0     -      -    -  Mock "
        "device\n"
        "mock:1  MOCK  ok        0%  16.0 MiB        -  2.0 GiB     1     -      -    -  Mock "
        "device\n");
    ck_assert_contains(table, "\nopencl is absent: the configuration turns it off\n");
    ck_assert_str_eq(printed(DEVCTL("list")), table);
}

TEST(list_as_json_has_the_devices_and_the_platforms)
{
    daemon_start(TWO_MOCKS);
    const json_t *root = DEVCTL_JSON("list");
    const json_t *devices = json_object_get(root, "devices");
    ck_assert_uint_eq(json_array_size(devices), 2);
    ck_assert_str_eq(text_in(json_array_get(devices, 0), "id"), "mock:0");
    ck_assert_int_eq(number_in(entry_with(devices, "id", "mock:1"), "memory_bytes"), 2048 * MIB);

    const json_t *platforms = json_object_get(root, "platforms");
    const json_t *absent = entry_with(platforms, "name", "opencl");
    ck_assert(json_is_false(json_object_get(absent, "available")));
    ck_assert_str_eq(text_in(absent, "reason"), "the configuration turns it off");
    ck_assert(json_is_true(json_object_get(entry_with(platforms, "name", "mock"), "available")));
}

TEST(by_default_opencl_is_listed_and_the_mock_is_not)
{
    const json_t *root =
        json_printed(process_run(ARGV(built("bin/devmuxd"), "--", built("bin/devctl"), "--json")));
    const json_t *device = entry_with(json_object_get(root, "devices"), "id", "opencl:0");
    ck_assert_str_eq(text_in(device, "type"), "OPENCL");
    const json_t *mock = entry_with(json_object_get(root, "platforms"), "name", "mock");
    ck_assert_contains(text_in(mock, "reason"), "unless the configuration enables [mock]");
}

TEST(a_node_without_devices_says_so)
{
    daemon_start(ONLY_MOCK "devices = 0\n");
    ck_assert_contains(printed(DEVCTL("list")), "No devices.\n");
    const json_t *devices = json_object_get(DEVCTL_JSON("list"), "devices");
    ck_assert(json_is_array(devices) && !json_array_size(devices));
    devmux_device *device = NULL;
    ck_fails(devmux_device_open(test_client(), NULL, NULL, &device), NOT_FOUND,
             "no device to choose from");
}

TEST(the_most_devices_that_the_mock_allows_can_be_listed)
{
    daemon_start(ONLY_MOCK "devices = 1024\npeers = all\n");
    ck_assert_contains(printed(DEVCTL("list")), "mock:1023");
}

TEST(show_describes_one_device)
{
    daemon_start(TWO_MOCKS);
    const json_t *device = json_object_get(DEVCTL_JSON("show", "/device:MOCK:1"), "device");
    ck_assert(
        json_equal(device, json_array_get(json_object_get(DEVCTL_JSON("list"), "devices"), 1)));
    ck_assert(json_is_null(json_object_get(device, "numa_node")));
    ck_assert_str_eq(json_string_value(json_array_get(json_object_get(device, "peers"), 0)),
                     "mock:0");

    const char *table = printed(DEVCTL("show", text_in(device, "uuid")));
    ck_assert_contains(table, "Id               mock:1\n");
    ck_assert_contains(table, "Memory           0 B of 2.0 GiB in use\n");
    ck_assert_contains(table, "NUMA node        unknown\n");
    ck_assert_contains(table, "Peers            mock:0\n");
    ck_assert_contains(table, "Temperature      unknown\n");
}

TEST(a_quota_hides_none_of_a_devices_use_from_devctl_or_the_metrics)
{
    daemon_start(MOCK_KERNELS "context_memory = 100MiB\n[default]\nmemory = 128MiB\n");
    make_tensor(open_device("mock:0"), DEVMUX_U8, 16 * MIB);
    const char *metrics = printed(DEVCTL("metrics"));
    ck_assert_contains(metrics, text_of("used_bytes{device=\"mock:0\"} %d\n", 116 << 20));
    ck_assert_contains(metrics, "# TYPE devmux_device_memory_total_bytes gauge\n"
                                "devmux_device_memory_total_bytes{device=\"mock:0\"} 1073741824\n");
    ck_assert_int_eq(device_number("mock:0", "memory_used_bytes"), 116 * MIB);
    ck_assert_contains(printed(DEVCTL("show", "mock:0")), "116.0 MiB of 1.0 GiB in use\n");
}

TEST(ps_has_a_row_for_each_attachment)
{
    daemon_start(TWO_MOCKS);
    ck_assert_str_eq(printed(DEVCTL("ps")), "No jobs are attached.\n");
    ck_assert_uint_eq(node_job_count(), 0);
    devmux_device *idle = open_device_with("mock:0", 0, "sweep");
    make_tensor(idle, DEVMUX_F32, MIB);
    start_hanging(open_device_with("mock:1", DEVMUX_DEVICE_PRIVATE, NULL), NULL);

    const json_t *row = entry_with(node_jobs(), "device", "mock:0");
    ck_assert_int_eq(number_in(row, "pid"), getpid());
    ck_assert_int_eq(number_in(row, "uid"), geteuid());
    ck_assert_int_eq(number_in(row, "memory_bytes"), 4 * MIB);
    ck_assert_str_eq(text_in(row, "state"), "idle");
    row = entry_with(node_jobs(), "device", "mock:1");
    ck_assert(json_is_true(json_object_get(row, "private")));
    ck_assert_str_eq(text_in(row, "state"), "busy");

    /* Zeroing its tensor took the idle job some device time. */
    const char *table = NULL;
    WAIT_UNTIL(strstr(table = printed(DEVCTL("ps")), "4.0 MiB    0%"));
    ck_assert_contains(table, "DEVICE  PRIORITY  STATE   MEMORY  BUSY  QUEUED  CGROUP");
    ck_assert_contains(table, "mock:0  normal    idle   4.0 MiB    0%       0  ");
    table = printed(DEVCTL("ps", "--long"));
    static const char *const lines[] = {
        "*QUEUED  WEIGHT  GROUP      *( )TIME  LAUNCHES  CGROUP*",
        "*     0       1  sweep      +([0-9.]) +([!0-9 ])         0  /*",
        "*     1       1  (private)  *( )0 ns         1  /*",
    };
    for (size_t i = 0; i < LENGTH(lines); i++)
        ck_assert_msg(fnmatch(lines[i], table, FNM_EXTMATCH) == 0, "%s: %s", lines[i], table);
}

TEST(ps_shows_the_last_report_of_a_stalled_executor)
{
    daemon_start(MOCK_KERNELS);
    make_tensor(open_device("mock:0"), DEVMUX_U8, MIB);
    pid_t executor = executor_of_row(0);
    process_stall(executor);
    ck_assert_int_eq(number_in(entry_with(node_jobs(), "state", "stalled"), "memory_bytes"), MIB);
    kill(executor, SIGCONT);
    WAIT_UNTIL(strstr(printed(DEVCTL("ps")), "idle"));
}

TEST(a_hostile_process_name_stays_text)
{
    daemon_start(MOCK_KERNELS);
    prctl(PR_SET_NAME, "\033[2J\n\"%s\\\xff\xc2\x9b\xc3\xa9\xe2");
    open_device_with("mock:0", 0, "%n\"");
    const json_t *row = entry_with(node_jobs(), "group", "%n\"");
    ck_assert_str_eq(text_in(row, "command"), "?[2J?\"%s\\???\xc3\xa9?");
    setenv("LC_ALL", "C.UTF-8", true);
    ck_assert_contains(printed(DEVCTL("ps")), "?[2J?\"%s\\???\xc3\xa9?\n");
}

TEST(each_kind_of_error_has_its_exit_status)
{
    daemon_start(MOCK_KERNELS);
    const struct {
        struct outcome outcome;
        int status;
        const char *why;
    } cases[] = {
        {DEVCTL("show", "mocks", "--json"), 2, "'mocks' is not a device name"},
        {DEVCTL("show", "\033[2J"), 2, "'?[2J' is not a device name"},
        {DEVCTL("show"), 2, "usage: devctl show DEVICE"},
        {DEVCTL("ps", "mock:0"), 2, "usage: devctl ps"},
        {DEVCTL("dance"), 2, "'dance' is not a verb"},
        {DEVCTL("--colour"), 2, "see devctl --help"},
        {DEVCTL("--socket", ""), 2, "socket path"},
        {DEVCTL("trace", "-o", "-"), 2, "name a file"},
        {DEVCTL("show", "mock:9", "--json"), 3, "the node has mock:0"},
        {DEVCTL("--socket", scratch_path("absent"), "--json"), 4, "no daemon at"},
        {process_run(ARGV("sh", "-c", "\"$0\" >/dev/full", built("bin/devctl"))), 1,
         "cannot write the output"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        ck_assert_contains(cases[i].outcome.err, cases[i].why);
        ck_assert_int_eq(cases[i].outcome.status, cases[i].status);
        ck_assert_str_eq(cases[i].outcome.out, "");
    }
    ck_assert_contains(printed(DEVCTL("--help")), "Usage: devctl");
    ck_assert_str_eq(printed(DEVCTL("help", "ps")), printed(DEVCTL("ps", "--help")));
    const char *family = printed(DEVCTL("grant", "--help"));
    ck_assert(strstr(family, "grant rm [NAME]") && !strstr(family, "tensor"));
    ck_assert_contains(printed(DEVCTL("help", "tensor")), "Usage: devctl tensor VERB");
    ck_assert_str_eq(printed(DEVCTL("--version")), text_of("devctl %s\n", devmux_version()));
}

TEST(options_after_a_commands_name_are_the_commands)
{
    daemon_start(MOCK_KERNELS);
    ck_assert_str_eq(DEVCTL("exec", "--weight", "2", "echo", "--device", "x", "--", "-h").out,
                     "--device x -- -h\n");
    ck_assert_str_eq(DEVCTL("trace", "-o", scratch_path("trace"), "echo", "-o", "y").out, "-o y\n");
}
