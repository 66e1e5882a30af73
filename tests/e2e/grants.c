/* What a grant gives, and to whom. */
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "proto/wire/address.h"
#include "tests/e2e/granting.h"

#define NODE MOCK_KERNELS "devices = 3\nmemory = 64MiB\n"

static void check_refused(struct outcome outcome, int status, const char *part)
{
    ck_assert_msg(outcome.status == status, "status %d: %s", outcome.status, outcome.err);
    ck_assert_contains(outcome.err, part);
}

TEST(the_processes_under_a_cgroup_share_its_devices_and_limits_whoever_they_are)
{
    multi_user_start(NODE "[default]\ndevices = mock:0\nmemory = 4MiB\njob_memory = 2MiB\n");
    const char *job = cgroup_make("job");
    const char *step = cgroup_make("job/step");
    GRANT("--cgroup", job, "--name", "job", "--device", "mock:2", "--memory", "25%", "--weight",
          "3");

    devmux_client *client = connect_under(job, ALICE);
    devmux_device *first = open_on(client, "mock:0", NULL);
    ck_assert_str_eq(info_of(first)->uuid, "6d6f636b-0000-0000-0000-000000000002");
    ck_assert_uint_eq(info_of(first)->memory_bytes, 16 * MIB);
    json_t *row = json_array_get(node_jobs(), 0);
    ck_assert_str_eq(text_in(row, "grant"), "job");
    ck_assert_int_eq(number_in(row, "weight"), 3);

    devmux_device *second = open_on(connect_under(step, BOB), NULL, "apart");
    ck_ok(try_taking(first, 10 * MIB));
    ck_fails(try_taking(second, 7 * MIB), RESOURCE_EXHAUSTED, "is 16.0 MiB");
    ck_ok(try_taking(second, 6 * MIB));
    json_t *share = json_array_get(json_object_get(json_array_get(all_grants(), 0), "devices"), 0);
    ck_assert_str_eq(text_in(share, "id"), "mock:2");
    ck_assert_int_eq(number_in(share, "memory_used_bytes"), 16 * MIB);

    devmux_device *other = NULL;
    ck_fails(devmux_device_open(client, "mock:1", NULL, &other), NOT_FOUND, "of grant job");
    ck_fails(devmux_device_open(client, "6d6f636b-0000-0000-0000-000000000000", NULL, &other),
             NOT_FOUND, "of grant job");
    ck_fails(devmux_device_open(client, NULL, OPTIONS(device, .weight = 4), &other),
             PERMISSION_DENIED, "a weight of 3 at most");
    ck_fails(devmux_device_open(client, NULL, OPTIONS(device, .memory_bytes = 17 * MIB), &other),
             PERMISSION_DENIED, "16.0 MiB of memory at most");

    /* A name that only starts like the cgroup's is another's. */
    devmux_device *outside = open_on(connect_under(cgroup_make("job2"), ALICE), NULL, NULL);
    ck_assert_uint_eq(info_of(outside)->memory_bytes, 2 * MIB);
}

TEST(each_device_of_a_grant_has_its_own_limit)
{
    daemon_start(NODE);
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--device", "mock:1,mock:2", "--memory", "8MiB,50%");
    devmux_client *client = connect_to(socket);
    ck_assert_uint_eq(info_of(open_on(client, "mock:0", NULL))->memory_bytes, 8 * MIB);
    ck_assert_uint_eq(info_of(open_on(client, "mock:1", NULL))->memory_bytes, 32 * MIB);
    /* A tool goes by the node's names, and is held to the same. */
    check_refused(DEVCTL("health", "mock:0", "--socket", socket), 3, "of the devices of grant");
}

TEST(devctl_under_a_grant_shows_only_its_devices_by_the_nodes_names)
{
    daemon_start(NODE);
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket, "--name", "pod", "--device", "mock:1");
    json_t *devices = json_object_get(DEVCTL_JSON("list", "--socket", socket), "devices");
    ck_assert_uint_eq(json_array_size(devices), 1);
    ck_assert_str_eq(text_in(json_array_get(devices, 0), "id"), "mock:1");
    ck_assert_contains(DEVCTL("show", "mock", "--socket", socket).out, "mock:1");
    check_refused(DEVCTL("show", "mock:0", "--socket", socket), 3, "of grant pod");
    static const char *const verbs[] = {"health", "topo", "metrics", "ps"};
    for (size_t i = 0; i < LENGTH(verbs); i++) {
        struct outcome outcome = DEVCTL(verbs[i], "--socket", socket);
        ck_assert_msg(outcome.status == 0 && !strstr(outcome.out, "mock:0"), "%s", verbs[i]);
    }
}

TEST(the_deepest_grant_counts)
{
    daemon_start(NODE);
    const char *outer = cgroup_make("outer");
    const char *inner = cgroup_make("outer/inner");
    GRANT("--cgroup", inner, "--memory", "2MiB");
    GRANT("--cgroup", outer, "--memory", "8MiB");
    ck_assert_uint_eq(info_of(open_on(connect_under(inner, 0), NULL, NULL))->memory_bytes, 2 * MIB);
    ck_assert_uint_eq(info_of(open_on(connect_under(outer, 0), NULL, NULL))->memory_bytes, 8 * MIB);
}

TEST(two_grants_of_one_user_are_kept_apart)
{
    /* A pod chooses its uid, so it can be one that the policy favours. */
    multi_user_start(NODE "[default]\nsee_all_jobs = yes\n");
    const char *sockets[] = {scratch_path("a.sock"), scratch_path("b.sock")};
    GRANT("--listen", sockets[0]);
    GRANT("--listen", sockets[1]);
    devmux_device *own = open_on(connect_to(sockets[0]), "mock:0", NULL);
    ck_ok(publish(own, "plain", 4096, 1, 0));
    ck_ok(publish(own, "sealed", 4096, 2, DEVMUX_RESOURCE_SEALED));

    for (size_t i = 0; i < 2; i++) {
        json_t *jobs = json_object_get(DEVCTL_JSON("ps", "--socket", sockets[i]), "jobs");
        ck_assert_uint_eq(json_array_size(jobs), i == 0);
        const char *events = DEVCTL("events", "--once", "--socket", sockets[i]).out;
        ck_assert_int_eq(strstr(events, "attach") != NULL, i == 0);
    }
    check_refused(DEVCTL("kill", PID_OF(getpid()), "--socket", sockets[1]), 3, "no job of yours");
    check_refused(DEVCTL("grant", "list", "--socket", sockets[1]), 5, "only an administrator");
    check_refused(run_as(ALICE, ARGV("bin/devctl", "grant", "rm", "1")), 5,
                  "only an administrator");

    devmux_tensor *found = NULL;
    devmux_device *others[] = {open_on(connect_to(sockets[1]), "mock:0", NULL),
                               open_device("mock:0")};
    for (size_t i = 0; i < LENGTH(others); i++) {
        ck_fails(devmux_resource_lookup(others[i], NULL, "plain", &found), NOT_FOUND, "plain");
        ck_fails(devmux_resource_lookup(others[i], NULL, "sealed", &found), NOT_FOUND, "sealed");
    }
    ck_assert_int_ne(executor_of_row(0), executor_of_row(1));
}

static devmux_device *flooding(const char *socket, const char *group)
{
    devmux_device *device = open_on(connect_to(socket), "mock:0", group);
    devmux_kernel *kernel = mock_kernel(device, "lasts_10ms");
    for (int i = 0; i < 2000; i++)
        ck_ok(devmux_launch(kernel, DEVMUX_RANGE(1), DEVMUX_ARGS(DEVMUX_NULL)));
    return device;
}

/* By the device's own count of time. As jobs of one user, the light ones would get half. */
TEST(a_grant_has_its_weight_however_many_jobs_it_starts)
{
    daemon_start(NODE);
    const char *sockets[] = {scratch_path("light.sock"), scratch_path("heavy.sock")};
    GRANT("--listen", sockets[0], "--weight", "1");
    GRANT("--listen", sockets[1], "--weight", "3");
    devmux_device *jobs[] = {flooding(sockets[1], NULL), flooding(sockets[0], "a"),
                             flooding(sockets[0], "b"), flooding(sockets[0], "c")};
    uint64_t before[LENGTH(jobs)];
    for (size_t i = 0; i < LENGTH(jobs); i++)
        before[i] = stats_of(jobs[i]).device_time_ns;
    WAIT_UNTIL(stats_of(jobs[0]).device_time_ns > before[0] + 1200 * MILLISECOND);
    uint64_t light = 0;
    for (size_t i = 1; i < LENGTH(jobs); i++)
        light += stats_of(jobs[i]).device_time_ns - before[i];
    ck_assert_uint_gt(light, 200 * MILLISECOND);
    ck_assert_uint_lt(light, 700 * MILLISECOND);
}

/* Each class has a share of the time, so a job in another would add to what the weight gives. */
TEST(a_grant_with_a_weight_gains_nothing_by_asking_for_a_priority)
{
    daemon_start(NODE "[default]\npriority = high\n");
    const char *sockets[] = {scratch_path("weighed.sock"), scratch_path("plain.sock")};
    GRANT("--listen", sockets[0], "--weight", "1");
    GRANT("--listen", sockets[1], "--memory", "8MiB");
    const struct {
        const char *socket;
        devmux_priority asked;
        const char *given;
    } cases[] = {{sockets[0], DEVMUX_PRIORITY_LOW, "normal"},
                 {sockets[0], DEVMUX_PRIORITY_HIGH, "normal"},
                 {sockets[1], DEVMUX_PRIORITY_HIGH, "high"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        devmux_device *device = NULL;
        ck_ok(devmux_device_open(connect_to(cases[i].socket), "mock:0",
                                 OPTIONS(device, .priority = cases[i].asked), &device));
        ck_assert_str_eq(text_in(row_of(getpid()), "priority"), cases[i].given);
        devmux_device_close(device);
        WAIT_UNTIL(node_job_count() == 0);
    }

    open_on(connect_to(sockets[0]), "mock:0", NULL);
    DEVCTL_JSON("set", PID_OF(getpid()), "--priority", "low", "--socket", sockets[0]);
    ck_assert_str_eq(text_in(row_of(getpid()), "priority"), "normal");
    DEVCTL_JSON("set", PID_OF(getpid()), "--priority", "low");
    ck_assert_str_eq(text_in(row_of(getpid()), "priority"), "low");
}

TEST(a_policy_can_refuse_whoever_has_no_grant_and_a_grant_needs_no_proof)
{
    multi_user_start(NODE
                     "[default]\nrequire_grant = yes\n[user:61010]\nrequire_device_node = yes\n"
                     "[user:61012]\nallow = no\n");
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job);
    check_works(open_on(connect_under(job, ALICE), "mock:1", NULL));

    devmux_device *device = NULL;
    ck_fails(devmux_device_open(connect_as(BOB), "mock:0", NULL, &device), PERMISSION_DENIED,
             "only to a job with a grant");
    check_refused(DEVCTL("exec", "--reserve", "1MiB", "--", "true"), 5,
                  "only to a job with a grant");
    ck_assert_int_eq(run_as(BOB, ARGV("bin/devctl", "list")).status, 0);
    ck_assert_int_eq(DEVCTL("health").status, 0);

    devmux_client *client = NULL;
    cgroup_enter(job);
    ck_fails(try_connect_as(CAROL, 0, &client), PERMISSION_DENIED, "does not admit uid 61012");
}

TEST(a_grant_admits_a_user_whom_the_policy_does_not_name)
{
    multi_user_start(NODE);
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job);
    devmux_client *client = connect_under(job, ALICE);
    check_works(open_on(client, NULL, NULL));
    devmux_device *device = NULL;
    ck_fails(devmux_device_open(connect_under(job, 0), NULL,
                                OPTIONS(device, .priority = DEVMUX_PRIORITY_HIGH), &device),
             PERMISSION_DENIED, "priority normal at most");
    ck_fails(try_connect_as(ALICE, 0, &client), PERMISSION_DENIED, "does not admit");
}

TEST(a_connection_whose_process_has_gone_escapes_no_grant)
{
    struct daemon daemon = daemon_start(NODE);
    GRANT("--cgroup", cgroup_make("job"));
    struct sockaddr_un address;
    struct status status;
    ck_assert(socket_address(daemon.socket, &address, &status));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    process_stall(daemon.process.pid);
    pid_t child = fork();
    if (!child)
        _exit(connect(fd, (struct sockaddr *)&address, sizeof address));
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    kill(daemon.process.pid, SIGCONT);
    char said[512] = "";
    ck_assert_int_gt(recv(fd, said, sizeof said, MSG_WAITALL), 0);
    ck_assert(memmem(said, sizeof said, "whether a grant applies", 23));
}

TEST(a_new_grant_binds_those_who_have_connected_and_waits_for_those_with_a_device)
{
    daemon_start(NODE);
    const char *job = cgroup_make("job");
    cgroup_enter(job);
    devmux_client *client = test_client();
    devmux_device *device = open_on(client, "mock:0", NULL);
    check_refused(DEVCTL("grant", "add", "--cgroup", job, "--memory", "2MiB"), 1, "end it first");
    ck_assert_uint_eq(json_array_size(all_grants()), 0);
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);

    GRANT("--cgroup", job, "--memory", "2MiB");
    ck_fails(try_taking(open_on(client, "mock:0", NULL), 3 * MIB), RESOURCE_EXHAUSTED, "2.0 MiB");
    REVOKE("--cgroup", job);
    ck_assert_uint_eq(json_array_size(all_grants()), 0);
}

TEST(charged_executors_run_beneath_the_cgroup_and_leave_no_folder_and_no_file)
{
    multi_user_start(NODE "[default]\n");
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job, "--name", "job", "--charge-executors");
    check_works(open_on(connect_under(job, ALICE), "mock:0", NULL));
    const char *members =
        file_text(text_of("%s/devmux/executor-%d/cgroup.procs", job, (int)executor_of(getpid())));
    ck_assert_contains(file_text(text_of("/proc/%ld/cmdline", strtol(members, NULL, 10))),
                       "devmuxd");
    CLEANUP(globfree) glob_t found = {0};
    ck_assert_int_eq(glob(text_of("%s/grants/*", multi_user_caches()), 0, NULL, &found),
                     GLOB_NOMATCH);
    REVOKE("job");
    ck_assert_int_eq(rmdir(job), 0);
}

TEST(a_job_whose_charged_executor_is_killed_hears_of_the_cgroups_memory_limit)
{
    multi_user_start(NODE "[default]\n");
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job, "--name", "job", "--charge-executors");
    devmux_device *device = open_on(connect_under(job, ALICE), "mock:0", NULL);
    const char *members =
        file_text(text_of("%s/devmux/executor-%d/cgroup.procs", job, (int)executor_of(getpid())));
    ck_assert_int_eq(kill((pid_t)strtol(members, NULL, 10), SIGKILL), 0);
    WAIT_UNTIL(device_number("mock:0", "executors") == 0);
    ck_assert_int_ne(try_taking(device, MIB), DEVMUX_OK);
    ck_assert_contains(devmux_last_error()->message, "the memory limit of the cgroup of grant job");
    REVOKE("job");
}

/* The copy would be charged to the cgroup, where the kernel would kill a process to make room. */
TEST(a_job_whose_executor_is_charged_to_it_is_suspended_only_by_hand)
{
    multi_user_start(MOCK_KERNELS "memory = 8MiB\n[daemon]\nsuspend_idle = 1ms\n"
                                  "[default]\nmemory = none\n");
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job, "--name", "job", "--charge-executors");
    cgroup_enter(job);
    struct puppet held = puppet_holding("mock:0", SHARED, 6 * MIB);
    cgroup_enter(NULL);
    devmux_device *neighbour = open_as(ALICE, "mock:0");
    ck_assert_int_eq(try_taking(neighbour, 4 * MIB), DEVMUX_RESOURCE_EXHAUSTED);
    ck_reason(DEVICE_FULL);
    DEVCTL_JSON("suspend", PID_OF(held.pid));
    ck_ok(try_taking(neighbour, 4 * MIB));
    puppet_kill(&held);
    REVOKE("job");
}

TEST(an_upgrade_moves_no_named_tensor_through_the_memory_of_a_charged_cgroup)
{
    struct daemon daemon = multi_user_start(NODE "[default]\n");
    const char *job = cgroup_make("job");
    GRANT("--cgroup", job, "--name", "job", "--charge-executors");
    devmux_client *clients[] = {connect_under(job, ALICE), connect_as(BOB)};
    pid_t charged = 0;
    for (size_t i = 0; i < LENGTH(clients); i++) {
        devmux_device *device = open_on(clients[i], "mock:0", NULL);
        ck_ok(publish(device, "kept", MIB, 1, 0));
        charged = i ? charged : executor_of_row(0);
        devmux_device_close(device);
        WAIT_UNTIL(node_job_count() == 0);
    }
    upgrade();
    const char *moved = text_of("uid-%d: the named tensors on mock:0 move", BOB);
    WAIT_UNTIL(strstr(file_text(daemon.process.err_path), moved));
    look_up(open_on(clients[0], "mock:0", NULL), NULL, "kept");
    ck_assert_int_eq(executor_of_row(0), charged);
    REVOKE("job");
}

TEST(adding_a_grant_again_fails_if_its_socket_has_gone)
{
    daemon_start(NODE);
    const char *socket = scratch_path("granted.sock");
    GRANT("--listen", socket);
    GRANT("--listen", socket);
    ck_assert_int_eq(unlink(socket), 0);
    check_refused(DEVCTL("grant", "add", "--listen", socket), 1, "remove the grant first");
}

TEST(adding_a_grant_again_changes_nothing_and_mistakes_are_named)
{
    daemon_start(NODE);
    const char *job = cgroup_make("job");
    const char *name = NAME_OF(GRANT("--cgroup", job, "--weight", "2"));
    ck_assert_str_eq(NAME_OF(GRANT("--cgroup", text_of("%s//.", job), "--weight", "2")), name);
    cgroup_enter(job);
    char *path = strstr(file_text("/proc/self/cgroup"), "0::") + 3;
    cgroup_enter(NULL);
    ck_assert_str_eq(NAME_OF(GRANT("--cgroup", strsep(&path, "\n"), "--weight", "2")), name);
    ck_assert_contains(DEVCTL("grant", "list").out, job);

    const char *socket = scratch_path("granted.sock");
#define ADD(...) DEVCTL("grant", "add", __VA_ARGS__)
    check_refused(ADD("--cgroup", job, "--weight", "3"), 1, "differs; remove it first");
    check_refused(ADD("--cgroup", job, "--weight", "2", "--name", "b"), 1, "differs");
    check_refused(ADD("--listen", socket, "--name", name), 1, "differs");
    check_refused(ADD("--weight", "2"), 2, "either --cgroup or --listen");
    check_refused(ADD("--cgroup", text_of("%s/none", job)), 3, "there is no cgroup");
    check_refused(ADD("--cgroup", text_of("%s/cgroup.procs", job)), 3, "there is no cgroup");
    check_refused(ADD("--cgroup", text_of("%s/../../../../../tmp", job)), 3, "there is no cgroup");
    check_refused(ADD("--listen", socket, "--name", "a b"), 2, "a grant's name is 1 to 63");
    check_refused(ADD("--listen", socket, "--device", "mock:7"), 3, "mock:7");
    check_refused(ADD("--listen", socket, "--device", "mock,MOCK:1"), 2, "given twice");
    check_refused(ADD("--listen", socket, "--device", "mock:0,"), 2, "a value is empty");
    check_refused(ADD("--listen", socket, "--device", "mock:0", "--memory", "1GiB"), 2,
                  "mock:0 has 64.0 MiB");
    check_refused(ADD("--listen", socket, "--memory", "8"), 2, "--memory");
    check_refused(ADD("--listen", socket, "--weight", "1,2"), 2, "one value");
    check_refused(ADD("--listen", socket, "--charge-executors"), 2, "a cgroup of version 2");
    check_refused(ADD("--listen", getenv("DEVMUX_SOCKET")), 1, "another program listens on");
    check_refused(DEVCTL("grant", "rm", "none"), 3, "there is no grant none");
    check_refused(DEVCTL("grant", "rm"), 2, "either a grant's name or its cgroup");
    ck_assert_int_ne(access(socket, F_OK), 0);
    ck_assert_uint_eq(json_array_size(all_grants()), 1);
}
