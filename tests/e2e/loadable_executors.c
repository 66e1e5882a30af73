/* Which loadable plugin an executor gets, plugins that break, and spares. */
#include <signal.h>

#include "tests/e2e/granting.h"
#include "tests/e2e/loadable.h"
#include "tests/harness/users.h"

static devmux_code try_plugin(devmux_client *client, const char *plugin, devmux_device **device)
{
    AUTO_FREE char *identity = NULL;
    devmux_code code =
        devmux_device_open(client, "host:0", OPTIONS(device, .plugin = plugin), device);
    return code ? code : devmux_plugin_load(*device, &identity);
}

static devmux_code load(const char *plugin)
{
    return try_plugin(test_client(), plugin, &(devmux_device *){NULL});
}

TEST(a_plugin_that_does_not_load_says_why)
{
    daemon_start(ONLY_HOST "[mock]\n");
    devmux_device *device = NULL;
    ck_fails(load(plugin_folder("old")), FAILED_PRECONDITION, "built for version 0");
    ck_fails(load(plugin_folder("unwilling")), UNIMPLEMENTED, "does not load: it would rather not");
    ck_fails(devmux_device_open(test_client(), "mock:0", OPTIONS(device, .plugin = "/p"), &device),
             UNIMPLEMENTED, "no loadable plugins");
    ck_fails(try_plugin(test_client(), NULL, &device), FAILED_PRECONDITION, "without a plugin");
    ck_ok(CALL(device, "set"));
    ck_fails(devmux_device_sync(device), FAILED_PRECONDITION, "without a plugin");
    ck_assert_int_ne(load(plugin_folder("crashing")), DEVMUX_OK);
    ck_reason(EXECUTOR_LOST);
}

TEST(a_missing_plugin_is_looked_for_again)
{
    daemon_start(ONLY_HOST);
    devmux_device *device = NULL;
    ck_fails(try_plugin(test_client(), plugin_path("late"), &device), UNAVAILABLE, "late/host.so");
    ck_fails(CALL(device, "count", .reply = &(devmux_reply *){NULL}), FAILED_PRECONDITION,
             "not loaded");
    ck_ok(load(plugin_folder("late")));
    ck_assert_uint_eq(ASK(device, "count"), 0);
}

TEST(a_plugin_that_crashes_ends_only_its_executor)
{
    daemon_start(ONLY_HOST);
    devmux_tensor *bystanders = make_words(open_device("host:0"), 4, 7);
    devmux_device *device = open_with_plugin("host:0", (devmux_device_options){0});
    ck_assert_int_ne(CALL(device, "crash", .reply = &(devmux_reply *){NULL}), DEVMUX_OK);
    ck_reason(EXECUTOR_LOST);
    ck_holds_only(bystanders, 7);
    ck_assert_uint_eq(ASK(open_with_plugin("host:0", (devmux_device_options){0}), "count"), 0);
}

static const char *listing_two(void)
{
    return text_of("plugins = %s/, %s\n" ONLY_HOST, plugin_folder("one"), plugin_folder("two"));
}

TEST(a_single_user_daemon_loads_a_listed_name_or_any_path)
{
    daemon_start(text_of("[daemon]\n%s", listing_two()));
    ck_ok(load("one"));
    ck_ok(load(plugin_folder("three")));
    ck_fails(load("three"), NOT_FOUND, "does not list the plugin 'three'; it lists one, two");
}

TEST(a_multi_user_daemon_loads_only_its_own_copy_of_what_it_lists)
{
    multi_user_start(text_of("%s[default]\n", listing_two()));
    devmux_client *alice = connect_as(ALICE);
    devmux_device *device = NULL;
    ck_fails(try_plugin(alice, plugin_folder("three"), &device), PERMISSION_DENIED,
             "does not list the plugin 'three'; it lists one, two");
    ck_ok(try_plugin(alice, "one", &device));
    ck_ok(try_plugin(alice, plugin_folder("crashing/two"), &device));
    ASK(device, "take drop", .size = MIB);
}

TEST(commands_that_devmux_starts_are_told_to_use_it_for_torch)
{
    const char *const *direct =
        ARGV(built("bin/devmuxd"), "--config", scratch_file("conf", ONLY_MOCK, strlen(ONLY_MOCK)),
             "--", "printenv", "DEVMUX_TORCH");
    unsetenv("DEVMUX_TORCH");
    ck_assert_str_eq(process_run(direct).out, "cuda\n");
    setenv("DEVMUX_TORCH", "0", true);
    ck_assert_str_eq(process_run(direct).out, "0\n");
    daemon_start(ONLY_MOCK);
    ck_assert_str_eq(DEVCTL("exec", "--", "printenv", "DEVMUX_TORCH").out, "0\n");
    unsetenv("DEVMUX_TORCH");
    ck_assert_str_eq(DEVCTL("exec", "--", "printenv", "DEVMUX_TORCH").out, "cuda\n");
    setenv("DEVMUX_TORCH", "cuda", true);
    ck_assert_str_eq(DEVCTL("exec", "--no-torch", "--", "printenv", "DEVMUX_TORCH").out, "0\n");
}

static devmux_device *open_private(const char *group)
{
    return open_with_plugin(
        "host:0", (devmux_device_options){.flags = DEVMUX_DEVICE_PRIVATE, .group = group});
}

/* The daemon's newest child, or 0. */
static pid_t newest_executor(struct daemon daemon)
{
    pid_t pid = daemon.process.pid, newest = 0;
    char *rest = file_text(text_of("/proc/%d/task/%d/children", pid, pid));
    for (pid_t each = 0; (each = (pid_t)strtol(rest, &rest, 10));)
        if (!strstr(file_text(text_of("/proc/%d/comm", each)), "anchor"))
            newest = each;
    return newest;
}

/* Returns once that has the plugin's library. */
static pid_t leave_spare(struct daemon daemon)
{
    devmux_device *device = open_private(NULL);
    pid_t used = executor_of_row(0), spare = 0;
    ck_assert_uint_eq(ASK(device, "count"), 0);
    devmux_device_close(device);
    WAIT_UNTIL((spare = newest_executor(daemon)) && spare != used &&
               strstr(file_text(text_of("/proc/%d/maps", spare)), "good/host.so"));
    return spare;
}

TEST(the_next_private_job_gets_a_spare_that_no_job_has_used)
{
    struct daemon daemon = daemon_start(ONLY_HOST);
    pid_t spare = leave_spare(daemon);
    devmux_device *device = open_private(NULL);
    ck_assert_int_eq(executor_of_row(0), spare);
    ck_assert_uint_eq(ASK(device, "count"), 0);
    ck_assert_uint_eq(ASK(open_private(NULL), "count"), 0);
}

TEST(a_spare_is_not_used_after_its_library_has_changed)
{
    pid_t spare = leave_spare(daemon_start(ONLY_HOST));
    ck_assert_int_eq(rename(plugin_path("good"), plugin_path("before")), 0);
    open_private(NULL);
    ck_assert_int_ne(executor_of_row(0), spare);
    WAIT_UNTIL(!process_is_alive(spare));
}

/* A spare starts as its predecessor is reaped, so it shows within a few turns of the loop. */
static void check_no_executor(struct daemon daemon)
{
    WAIT_UNTIL(!newest_executor(daemon));
    DEVCTL("list");
    DEVCTL("list");
    ck_assert_int_eq(newest_executor(daemon), 0);
}

TEST(a_spare_expires_and_leaves_no_other)
{
    struct daemon daemon = daemon_start(ONLY_HOST "[daemon]\nidle_timeout = 1s\n");
    leave_spare(daemon);
    check_no_executor(daemon);
}

TEST(a_reset_ends_a_spare_and_a_drain_starts_none)
{
    struct daemon daemon = daemon_start(ONLY_HOST);
    leave_spare(daemon);
    ck_assert_int_eq(DEVCTL("reset", "host:0").status, 0);
    check_no_executor(daemon);

    leave_spare(daemon);
    devmux_device *device = open_private(NULL);
    ck_assert_int_eq(DEVCTL("drain", "--grace", "none").status, 0);
    devmux_device_close(device);
    check_no_executor(daemon);
}

TEST(a_grant_that_goes_with_its_cgroup_leaves_no_spare)
{
    struct daemon daemon = daemon_start(ONLY_HOST);
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job);
    cgroup_enter(job);
    open_private(NULL);
    cgroup_enter(NULL);
    ck_assert_int_eq(rmdir(job), 0);
    check_no_executor(daemon);
}

TEST(a_stopping_daemon_starts_no_spare)
{
    struct daemon daemon = daemon_start(ONLY_HOST "[daemon]\nstop_timeout = 60min\n");
    devmux_device *stays = open_private(NULL), *leaves = open_private(NULL);
    pid_t leaving = newest_executor(daemon);
    uint64_t left_ns = DEVMUX_NO_DEADLINE;
    kill(daemon.process.pid, SIGTERM);
    WAIT_UNTIL(!devmux_time_left(test_client(), &left_ns) && left_ns != DEVMUX_NO_DEADLINE);
    devmux_device_close(leaves);
    WAIT_UNTIL(newest_executor(daemon) != leaving && node_job_count() == 1);
    ck_assert_int_eq(newest_executor(daemon), executor_of_row(0));
    devmux_device_close(stays);
    ck_assert_int_eq(process_wait(daemon.process).status, 0);
}

TEST(a_spare_neither_takes_a_place_from_a_job_nor_adds_one)
{
    struct daemon daemon = daemon_start(ONLY_HOST "[default]\nexecutors = 1\n");
    for (int i = 0; i < 10; i++) {
        devmux_device_close(open_private(i % 3 ? "one" : "another"));
        WAIT_UNTIL(node_job_count() == 0);
    }
    pid_t spare = leave_spare(daemon);
    open_device("host:0");
    WAIT_UNTIL(!process_is_alive(spare));
    devmux_device_options options = {sizeof options, .flags = DEVMUX_DEVICE_PRIVATE,
                                     .plugin = plugin_folder("good")};
    ck_fails(devmux_device_open(test_client(), "host:0", &options, &(devmux_device *){NULL}),
             RESOURCE_EXHAUSTED, "quota (executors)");
}
