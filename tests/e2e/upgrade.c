/* `devctl upgrade`: when it fails, and what becomes of the old executors when it does not. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "proto/wire/bounds.h"
#include "tests/e2e/takeover.h"
#include "tests/harness/users.h"

static void install(struct daemon daemon, const char *program)
{
    const char *link = scratch_path("link");
    ck_assert(symlink(program, link) == 0 && rename(link, daemon.program) == 0);
}

static const char *script_of(const char *commands)
{
    const char *text = text_of("#!/bin/sh\n%s\n", commands);
    const char *path = scratch_file("script", text, strlen(text));
    ck_assert_int_eq(chmod(path, 0700), 0);
    return path;
}

/* By a path at which the test can install another program. */
static struct daemon start_installed(const char *config)
{
    struct daemon daemon = {
        {0}, scratch_path("socket"), scratch_path("devmux.conf"), scratch_path("devmuxd")};
    daemon_configure(daemon, config);
    install(daemon, built("bin/devmuxd"));
    return daemon_launch(daemon);
}

static bool runs(pid_t pid, const char *program)
{
    struct stat running, wanted;
    return stat(text_of("/proc/%d/exe", (int)pid), &running) == 0 && stat(program, &wanted) == 0 &&
           running.st_ino == wanted.st_ino && running.st_dev == wanted.st_dev;
}

static bool is_outdated(pid_t job)
{
    return json_is_true(json_object_get(row_of(job), "outdated"));
}

static void check_upgrade_fails(struct daemon daemon, struct puppet *job, const char *why)
{
    struct outcome outcome = DEVCTL("upgrade");
    ck_assert_int_ne(outcome.status, 0);
    ck_assert_contains(outcome.err, text_of("goes on, since %s cannot take over", daemon.program));
    ck_assert_contains(outcome.err, why);
    ck_assert_contains(file_text(daemon.process.err_path), why);
    puppet_do(job, PUPPET_TAKE, 2 * MIB);
    puppet_do(job, PUPPET_CHECK, 0);
    ck_assert(!is_outdated(job->pid));
}

TEST(the_old_daemon_goes_on_if_the_new_program_is_missing_or_broken)
{
    struct daemon daemon = start_installed(MOCK_KERNELS);
    struct puppet job = puppet_holding("mock:0", SHARED, MIB);
    const char *cases[][2] = {
        {scratch_path("absent"), "it cannot be run: no such file"},
        {scratch_file("text", "", 0), "it cannot be run: permission denied"},
        {script_of("exit 0"), "it exited with status 0, and did not say that it could"},
        {script_of("echo first >&2; echo no library >&2; exit 127"), "take over: no library"},
        {script_of("ulimit -c 0; kill -SEGV $$"), "it was killed by signal 11"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        install(daemon, cases[i][0]);
        check_upgrade_fails(daemon, &job, cases[i][1]);
        check_works(open_device_with("mock:0", DEVMUX_DEVICE_PRIVATE, NULL));
    }
    install(daemon, built("bin/devmuxd"));
    upgrade();
    puppet_do(&job, PUPPET_TAKE, 2 * MIB);
}

TEST(the_old_daemon_goes_on_if_the_new_configuration_is_wrong_or_does_not_suit_the_jobs)
{
    struct daemon daemon = start_installed(MOCK_KERNELS "devices = 2\n");
    struct puppet job = puppet_holding("mock:1", SHARED, MIB);
    static const char *const cases[][2] = {
        {MOCK_KERNELS "colour = blue\n", "colour"},
        {MOCK_KERNELS, "mock:1 (Mock device) is in use, and is not found now"},
        {MOCK_KERNELS "devices = 2\nenabled = no\n", "is not found now, since "},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        daemon_configure(daemon, cases[i][0]);
        check_upgrade_fails(daemon, &job, cases[i][1]);
    }
    daemon_configure(daemon, MOCK_KERNELS "devices = 3\n");
    upgrade();
    check_works(open_device("mock:2"));
}

TEST(the_old_daemon_goes_on_if_multi_user_has_changed_under_a_job)
{
    require_namespaces();
    const char *configs[] = {MOCK_KERNELS, multi_user_config(MOCK_KERNELS "[default]\n")};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        struct daemon daemon = start_installed(configs[i]);
        struct puppet job = puppet_holding("mock:0", SHARED, MIB);
        daemon_configure(daemon, configs[!i]);
        check_upgrade_fails(daemon, &job,
                            text_of("started with multi_user = %s are in use", i ? "yes" : "no"));
        daemon_stop(daemon);
    }
}

TEST(the_old_daemon_goes_on_if_a_job_takes_a_device_that_is_leaving_during_the_trial)
{
    struct daemon daemon = start_installed(MOCK_KERNELS "devices = 2\n");
    const char *began = scratch_path("began");
    const char *taken = scratch_path("taken");
    daemon_configure(daemon, MOCK_KERNELS);
    install(daemon, script_of(text_of("touch '%s'; until [ -e '%s' ]; do sleep 0.01; done\n"
                                      "exec '%s' \"$@\"",
                                      began, taken, built("bin/devmuxd"))));
    struct process command = process_start(ARGV(built("bin/devctl"), "upgrade"));
    WAIT_UNTIL(access(began, F_OK) == 0);
    devmux_device *device = open_device("mock:1");
    ck_assert_int_eq(mkdir(taken, 0700), 0);
    struct outcome outcome = process_wait(command);
    ck_assert_contains(outcome.err, "goes on, since");
    ck_assert_contains(outcome.err, "is in use, and is not found now");
    check_works(device);
    ck_assert_uint_eq(node_job_count(), 1);
}

/* The trial reads a copy of the journal from descriptor 3. The version follows 8 bytes of magic. */
TEST(the_old_daemon_goes_on_if_its_saved_state_is_too_new_for_the_program)
{
    struct daemon daemon = start_installed(MOCK_KERNELS);
    struct puppet job = puppet_holding("mock:0", SHARED, MIB);
    install(daemon, script_of(text_of("printf '\\377' | dd of=/dev/fd/3 bs=1 seek=8 conv=notrunc\n"
                                      "exec '%s' \"$@\"",
                                      built("bin/devmuxd"))));
    check_upgrade_fails(daemon, &job, "the saved state is of version 255, and this program reads");
}

TEST(only_an_administrator_upgrades_the_daemon)
{
    struct daemon daemon = multi_user_start(MOCK_KERNELS "[default]\n");
    struct outcome refused = run_as(ALICE, ARGV("bin/devctl", "upgrade"));
    ck_assert_int_eq(refused.status, 5);
    ck_assert_contains(refused.err, "only an administrator can upgrade the daemon");
    ck_assert(!strstr(file_text(daemon.process.err_path), "upgraded"));
    upgrade();
    ck_assert_contains(file_text(daemon.process.err_path), "upgraded from release");
}

TEST(a_daemon_that_is_stopping_is_not_upgraded)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS "[daemon]\nstop_timeout = 60min\n");
    struct puppet job = puppet_holding("mock:0", SHARED, MIB);
    kill(daemon.process.pid, SIGTERM);
    WAIT_UNTIL(strstr(DEVCTL("list").out, "draining"));
    ck_assert_contains(DEVCTL("upgrade").err, "the daemon is stopping");
    puppet_kill(&job);
    ck_assert_int_eq(process_wait(daemon.process).status, 0);
}

TEST(upgrades_that_are_asked_for_together_are_all_answered)
{
    daemon_start(MOCK_KERNELS);
    struct process askers[4];
    for (size_t i = 0; i < LENGTH(askers); i++)
        askers[i] = process_start(ARGV(built("bin/devctl"), "upgrade", "--json"));
    for (size_t i = 0; i < LENGTH(askers); i++)
        json_printed(process_wait(askers[i]));
}

TEST(a_daemon_that_is_upgraded_under_its_command_ends_with_it_and_leaves_nothing)
{
    static const char script[] = "echo started; \"$0\" tensor list; \"$0\" upgrade; \"$0\" upgrade;"
                                 "\"$0\" health; exit 42";
    inherit_orphans();
    const char *folder = scratch_path("tmp");
    ck_assert(mkdir(folder, 0700) == 0 && setenv("TMPDIR", folder, true) == 0);
    struct outcome outcome = process_run(ARGV(
        built("bin/devmuxd"), "--config", scratch_file("devmux.conf", ONLY_MOCK, strlen(ONLY_MOCK)),
        "--", "sh", "-ec", script, built("bin/devctl")));
    ck_assert_msg(outcome.status == 42, "status %d: %s", outcome.status, outcome.err);
    ck_assert_contains(outcome.out, "was upgraded");
    ck_assert_msg(!strstr(outcome.out + 1, "started"), "it ran twice");
    ck_assert_int_eq(rmdir(folder), 0);
    WAIT_UNTIL(has_no_children());
}

BOTH_WAYS(old_executors_serve_their_jobs_to_the_end_and_new_jobs_get_the_new_program)
{
    struct daemon daemon = start_installed(MOCK_KERNELS);
    struct puppet old = puppet_holding("mock:0", SHARED, MIB);
    struct puppet gone = puppet_holding("mock:0", IN_GROUP("idle"), MIB);
    pid_t executor = executor_of(old.pid), idle = executor_of(gone.pid);
    puppet_kill(&gone);
    const char *copy = scratch_path("newer");
    ck_assert_int_eq(process_run(ARGV("cp", built("bin/devmuxd"), copy)).status, 0);
    install(daemon, copy);
    take_over(&daemon);

    struct puppet new = puppet_holding("mock:0", SHARED, MIB);
    ck_assert(runs(daemon.process.pid, copy) && runs(executor_of(new.pid), copy));
    ck_assert(executor_of(old.pid) == executor && runs(executor, built("bin/devmuxd")));
    ck_assert(is_outdated(old.pid) && !is_outdated(new.pid));
    ck_assert_str_eq(text_in(row_of(old.pid), "release"), DEVMUX_RELEASE);
    ck_assert_contains(DEVCTL("ps").out, DEVMUX_RELEASE " (outdated)");
    WAIT_UNTIL(!process_is_alive(idle));
    puppet_do(&old, PUPPET_TAKE, 4 * MIB);
    puppet_do(&old, PUPPET_CHECK, 0);
    puppet_kill(&old);
    WAIT_UNTIL(!process_is_alive(executor) && memory_used() == 2 * MIB);
}

TEST(a_restart_of_the_same_program_outdates_no_executor)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    struct puppet old = puppet_holding("mock:0", SHARED, MIB);
    take_over(&daemon);
    struct puppet new = puppet_holding("mock:0", SHARED, MIB);
    ck_assert(executor_of(new.pid) == executor_of(old.pid) && !is_outdated(old.pid));
}

TEST(named_tensors_move_to_a_new_executor_if_theirs_has_no_job)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    ck_ok(publish(device, "w", 4 * MIB, 7, 0));
    pid_t old = executor_of_row(0);
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);
    upgrade();
    WAIT_UNTIL(!process_is_alive(old));
    ck_holds_only(look_up(open_device("mock:0"), NULL, "w"), 7);
    ck_assert(!is_outdated(getpid()));
    ck_assert_int_eq(memory_used(), 4 * MIB);
}

TEST(named_tensors_stay_in_the_old_executor_while_no_new_one_can_open_the_device)
{
    const char *obstacle = scratch_path("obstacle");
    daemon_start(text_of(MOCK_KERNELS "fail_open_while = %s\n", obstacle));
    devmux_device *device = open_device("mock:0");
    ck_ok(publish(device, "w", 4, 7, 0));
    pid_t old = executor_of_row(0);
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);
    ck_assert_int_eq(mkdir(obstacle, 0700), 0);
    upgrade();
    WAIT_UNTIL(strstr(DEVCTL("events", "--once").out, "failure"));
    ck_assert(process_is_alive(old));
    ck_assert_int_eq(rmdir(obstacle), 0);
    WAIT_UNTIL(!process_is_alive(old));
    ck_holds_only(look_up(open_device("mock:0"), NULL, "w"), 7);
}

TEST(named_tensors_keep_their_executor_in_use_until_it_has_no_job)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *first = open_device("mock:0");
    ck_ok(publish(first, "w", 4, 1, 0));
    pid_t old = executor_of_row(0);
    upgrade();
    devmux_device *second = open_device("mock:0");
    ck_assert_int_eq(executor_of_row(1), old);
    ck_ok(devmux_tensor_fill(look_up(second, NULL, "w"), &(uint32_t){2}, 4));
    ck_ok(devmux_device_sync(second));
    ck_holds_only(look_up(first, NULL, "w"), 2);
    devmux_device_close(first);
    devmux_device_close(second);
    WAIT_UNTIL(!process_is_alive(old));
    ck_holds_only(look_up(open_device("mock:0"), NULL, "w"), 2);
    ck_assert(!is_outdated(getpid()));
}

TEST(a_name_has_one_value_whether_the_old_executor_or_the_new_gives_it_first)
{
    daemon_start(MOCK_KERNELS);
    static const char *const groups[] = {"old_is_first", "new_is_first"};
    devmux_device *old[LENGTH(groups)];
    for (size_t i = 0; i < LENGTH(groups); i++)
        old[i] = open_device_with("mock:0", 0, groups[i]);
    upgrade();
    for (size_t i = 0; i < LENGTH(groups); i++) {
        devmux_device *new = open_device_with("mock:0", 0, groups[i]);
        devmux_device *first = i ? new : old[i], *second = i ? old[i] : new;
        ck_ok(publish(first, "w", 4, 1, 0));
        ck_fails(publish(second, "w", 4, 2, DEVMUX_RESOURCE_REPLACE), FAILED_PRECONDITION,
                 "close the device and open it again");
        ck_holds_only(look_up(open_device_with("mock:0", 0, groups[i]), NULL, "w"), 1);
    }
}

TEST(a_name_keeps_its_one_value_once_it_has_moved_beside_a_new_executor)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *old = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    upgrade();
    devmux_device *new = open_device("mock:0");
    ck_ok(publish(old, "w", 4, 1, 0));
    devmux_device_close(old);
    WAIT_UNTIL(!process_is_alive(executor));
    devmux_device *latest = open_device("mock:0");
    ck_fails(publish(new, "w", 4, 2, 0), FAILED_PRECONDITION, "close the device and open it again");
    ck_holds_only(look_up(latest, NULL, "w"), 1);
}

TEST(a_job_is_not_told_that_a_name_is_missing_or_removed_when_the_other_executor_has_it)
{
    static const char advice[] = "close the device and open it again";
    daemon_start(MOCK_KERNELS);
    devmux_device *old = open_device("mock:0");
    upgrade();
    devmux_device *new = open_device("mock:0");
    ck_ok(publish(new, "w", 4, 1, 0));
    devmux_tensor *tensor = NULL;
    ck_fails(devmux_resource_lookup(old, NULL, "w", &tensor), FAILED_PRECONDITION, advice);
    ck_fails(devmux_resource_delete(old, NULL, "w"), FAILED_PRECONDITION, advice);
    ck_fails(devmux_resource_cleanup(old, NULL), FAILED_PRECONDITION, advice);
    ck_fails(devmux_resource_lookup(old, NULL, "v", &tensor), NOT_FOUND, "'v'");
    ck_ok(publish(new, "v", 4, 2, DEVMUX_RESOURCE_SEALED));
    ck_holds_only(look_up(old, NULL, "v"), 2);
    ck_holds_only(look_up(new, NULL, "w"), 1);
}

/* The program after the exec does not search for them, since jobs are waiting by then. */
TEST(new_executors_get_the_toolkits_that_the_trial_found)
{
    const char *home = scratch_path("toolkit");
    const char *libraries = text_of("%s/lib", home);
    setenv("CUDA_HOME", home, true);
    start_installed(MOCK_KERNELS);
    ck_assert(mkdir(home, 0700) == 0 && mkdir(libraries, 0700) == 0 &&
              rename(scratch_file("empty", "", 0), text_of("%s/libnvrtc.so", libraries)) == 0);
    upgrade();
    open_device("mock:0");
    const char *variables = text_of("/proc/%d/environ", (int)executor_of_row(0));
    ck_assert_int_eq(process_run(ARGV("grep", "-qF", libraries, variables)).status, 0);
}
