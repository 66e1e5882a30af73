/* How long a grant lasts, and what is left when it has gone. */
#include <signal.h>
#include <sys/stat.h>

#include "tests/e2e/granting.h"

/* A live job, an idle executor, and both kinds of named tensor. */
static devmux_device *leave_things(devmux_client *client)
{
    devmux_device *device = open_on(client, "mock:0", NULL);
    devmux_device *apart = open_on(client, "mock:0", "apart");
    ck_ok(publish(apart, "plain", MIB, 1, 0));
    ck_ok(publish(apart, "sealed", 4 * MIB, 2, DEVMUX_RESOURCE_SEALED));
    devmux_device_close(apart);
    ck_ok(try_taking(device, MIB));
    return device;
}

TEST(removing_a_grant_ends_its_jobs_and_frees_all_that_they_left)
{
    multi_user_start(MOCK_KERNELS "context_memory = 1MiB\n[default]\n");
    devmux_device *neighbour = open_as(ALICE, "mock:0");
    ck_ok(publish(neighbour, "sealed", MIB, 3, DEVMUX_RESOURCE_SEALED));
    int64_t before = memory_used();

    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--name", "pod");
    devmux_device *device = leave_things(connect_to(socket));
    start_hanging(device, NULL);
    REVOKE("pod");
    ck_assert_int_eq(memory_used(), before);
    ck_assert_uint_eq(node_job_count(), 1);
    ck_fails(devmux_device_sync(device), ABORTED, "its grant, pod, was removed");
    devmux_client *client = NULL;
    ck_fails(devmux_connect(OPTIONS(connect, .socket = socket), &client), UNAVAILABLE, "no daemon");
    check_works(neighbour);
    look_up(neighbour, NULL, "sealed");

    /* The next holder of the name and the path is a stranger. */
    GRANT("--listen", socket, "--name", "pod");
    ck_assert(!strstr(DEVCTL("events", "--once", "--socket", socket).out, "attach"));
    devmux_tensor *found = NULL;
    device = open_on(connect_to(socket), "mock:0", "apart");
    ck_fails(devmux_resource_lookup(device, NULL, "sealed", &found), NOT_FOUND, "sealed");
    ck_reason(NONE);
}

TEST(a_grant_goes_with_its_cgroup)
{
    daemon_start(MOCK_KERNELS);
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job);
    devmux_device *device = leave_things(connect_under(job, 0));
    ck_assert_int_eq(rmdir(job), 0);
    WAIT_UNTIL(memory_used() == 0);
    ck_fails(try_taking(device, 2 * MIB), ABORTED, "was removed");
}

BOTH_WAYS(grants_hold)
{
    struct daemon daemon = multi_user_start(MOCK_KERNELS "[default]\nrequire_grant = yes\n");
    const char *job = cgroup_make("job");
    const char *socket = scratch_path("granted.sock");
    GRANT("--cgroup", job, "--name", "job", "--device", "mock:0", "--memory", "8MiB", "--weight",
          "2");
    GRANT("--listen", socket, "--name", "pod", "--device-time", "50%");
    devmux_device *device = leave_things(connect_under(job, ALICE));
    devmux_device *pods = leave_things(connect_to(socket));
    json_t *before = all_grants();

    take_over(&daemon);
    ck_assert(json_equal(all_grants(), before));
    check_works(device);
    check_works(pods);
    ck_fails(try_taking(open_on(connect_under(job, BOB), NULL, "new"), 3 * MIB), RESOURCE_EXHAUSTED,
             "is 8.0 MiB");
    look_up(open_on(connect_to(socket), NULL, "apart"), NULL, "plain");
    REVOKE("job");
    REVOKE("pod");
    ck_assert_int_eq(memory_used(), 0);
}

TEST(a_cgroup_that_was_replaced_while_no_daemon_ran_has_no_grant)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job);
    leave_things(connect_under(job, 0));
    crash(daemon);
    ck_assert(rmdir(job) == 0 && mkdir(job, 0755) == 0);
    daemon_launch(daemon);
    WAIT_UNTIL(memory_used() == 0);
    ck_assert_uint_eq(json_array_size(all_grants()), 0);
}

TEST(a_grant_whose_device_has_left_the_node_gets_no_other)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS "devices = 2\n");
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--device", "mock:1");
    daemon_configure(daemon, MOCK_KERNELS);
    upgrade();
    devmux_client *client = NULL;
    ck_fails(devmux_connect(OPTIONS(connect, .socket = socket), &client), PERMISSION_DENIED,
             "have left the node");
    ck_assert_uint_eq(json_array_size(all_grants()), 1);
}

BOTH_WAYS(a_device_that_was_absent_returns_to_its_grant_and_its_drain)
{
    struct daemon daemon = daemon_start(MOCK_KERNELS "devices = 3\n");
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--device", "mock:1", "--memory", "8MiB");
    DEVCTL_JSON("drain", "mock:2");
    json_t *before = all_grants();
    for (int round = 0; round < 2; round++) {
        daemon_configure(daemon, MOCK_KERNELS);
        take_over(&daemon);
        take_over(&daemon);
        if (round)
            DEVCTL_JSON("resume");
        daemon_configure(daemon, MOCK_KERNELS "devices = 3\n");
        take_over(&daemon);
        ck_assert(json_equal(all_grants(), before));
        json_t *drained = json_object_get(DEVCTL_JSON("show", "mock:2"), "device");
        ck_assert_str_eq(text_in(drained, "health"), round ? "ok" : "draining");
    }
    ck_assert_uint_eq(info_of(open_on(connect_to(socket), NULL, NULL))->memory_bytes, 8 * MIB);
}

TEST(a_reservation_under_a_grant_ends_with_it)
{
    multi_user_start(MOCK_KERNELS "[default]\n");
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--name", "pod", "--memory", "16MiB");
    struct process command = process_start(ARGV(built("bin/devctl"), "exec", "--socket", socket,
                                                "--reserve", "8MiB", "--", "sleep", "60"));
    WAIT_UNTIL(device_number("mock:0", "memory_reserved_bytes") == 8 * MIB);
    json_t *made = json_array_get(json_object_get(DEVCTL_JSON("ps"), "reservations"), 0);
    ck_assert_int_eq(number_in(made, "uid"), 0);
    REVOKE("pod");
    WAIT_UNTIL(device_number("mock:0", "memory_reserved_bytes") == 0);
    kill(command.pid, SIGTERM);
    process_wait(command);
}
