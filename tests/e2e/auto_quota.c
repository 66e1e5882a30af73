/* With no quota set, what one careless user leaves for the others. */
#include <sys/stat.h>

#include "daemon/sandbox/knob.h"
#include "daemon/supervisor/state/executor_record.h"
#include "tests/e2e/quota_checks.h"
#include "tests/harness/users.h"

static int64_t take_all(devmux_device *device)
{
    int64_t taken = 0;
    for (int64_t bytes = 256 * MIB; bytes >= MIB; bytes /= 2)
        while (allocate(device, bytes) == DEVMUX_OK)
            taken += bytes;
    return taken;
}

TEST(a_user_without_a_quota_gets_nine_tenths_and_two_more_still_get_in)
{
    multi_user_start(MOCK_KERNELS "memory = 1000MiB\ncontext_memory = 10MiB\n[default]\n");
    devmux_device *alice = open_as(ALICE, "mock:0");
    ck_assert_uint_eq(stats_of(alice).bytes_limit, 900 * MIB);
    devmux_tensor *tensor = make_tensor(alice, DEVMUX_U8, 890 * MIB);
    ck_over_quota(allocate(alice, MIB), "its quota (memory = auto) is now 900.0 MiB");
    ck_assert_int_eq(take_all(open_as(BOB, "mock:0")), 40 * MIB);
    ck_assert_int_eq(take_all(open_as(CAROL, "mock:0")), 40 * MIB);
    devmux_tensor_destroy(tensor);
    ck_ok(allocate(alice, 890 * MIB));
}

TEST(none_and_a_daemon_of_ones_own_give_the_whole_device)
{
    struct daemon daemon = multi_user_start(MOCK_KERNELS "[default]\nmemory = none\n");
    ck_ok(allocate(open_as(ALICE, "mock:0"), 1024 * MIB));
    daemon_stop(daemon);
    daemon_start(MOCK_KERNELS "[default]\n");
    ck_ok(allocate(open_device("mock:0"), 1024 * MIB));
}

TEST(scattered_tensors_do_not_take_a_neighbours_quota)
{
    multi_user_start(MOCK_KERNELS "[default]\nmemory = 400MiB\n");
    devmux_device *alice = open_as(ALICE, "mock:0");
    /* Each small tensor stays in the region that the large one before it has left. */
    devmux_tensor *large = NULL;
    for (int64_t bytes = 330 * MIB;
         devmux_tensor_create(alice, DEVMUX_U8, DEVMUX_SHAPE(bytes), &large) == DEVMUX_OK;
         bytes += 10 * MIB) {
        devmux_tensor_destroy(large);
        stats_of(alice);
        ck_ok(allocate(alice, 40 * MIB));
    }
    ck_assert_contains(devmux_last_error()->message, "scattered");
    ck_ok(allocate(open_as(BOB, "mock:0"), 400 * MIB));
}

TEST(a_user_with_a_larger_quota_does_not_use_up_a_smaller_one_in_its_domain)
{
    multi_user_start(text_of(MOCK_KERNELS "[default]\ndomain = lab\nmemory = 8MiB\n"
                                          "[user:%d]\nmemory = 200MiB\n",
                             ALICE));
    devmux_device *alice = open_as(ALICE, "mock:0");
    devmux_device *bob = open_as(BOB, "mock:0");
    ck_ok(allocate(alice, 150 * MIB));
    ck_ok(allocate(bob, 8 * MIB));
    ck_over_quota(allocate(bob, MIB), "the user has 8.0 MiB in use, and its quota (memory) is 8.0");
    ck_over_quota(allocate(alice, 43 * MIB), "the domain has 158.0 MiB in use");
}

/* A buffer takes its pages at once, so these tests make the node a small one. */
#define NODE_BYTES (2048 * MIB)

/* Of version 1, since a daemon cannot subdivide one of version 2 that holds the test too. */
static const char *enter_small_cgroup(void)
{
    require_namespaces();
    const char *own = strstr(file_text("/proc/self/cgroup"), ":memory:");
    own = own ? own + strlen(":memory:") : "";
    const char *folder = text_of("/sys/fs/cgroup/memory%.*s/devmux-test-%d",
                                 (int)strcspn(own, "\n"), own, (int)getpid());
    if (mkdir(folder, 0755) < 0)
        test_skip("there is no cgroup to subdivide");
    struct status status;
    ck_assert(knob_write_number(folder, "memory.limit_in_bytes", NODE_BYTES, &status) &&
              knob_write(folder, "cgroup.procs", "0", &status));
    return folder;
}

static void leave_small_cgroup(const char *folder, struct daemon daemon)
{
    daemon_stop(daemon);
    struct status status;
    ck_assert(knob_write(folder, "../cgroup.procs", "0", &status));
    WAIT_UNTIL(rmdir(folder) == 0);
}

TEST(a_daemon_of_ones_own_refuses_a_buffer_that_its_cgroup_cannot_hold)
{
    const char *cgroup = enter_small_cgroup();
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    devmux_buffer *buffer = NULL;
    ck_fails(pin(open_device("mock:0"), NODE_BYTES, &buffer), RESOURCE_EXHAUSTED,
             "may take 1.5 GiB, three quarters of the node's memory");
    leave_small_cgroup(cgroup, daemon);
}

TEST(a_user_without_a_quota_leaves_pinned_memory_for_the_others)
{
    const char *cgroup = enter_small_cgroup();
    struct daemon daemon = multi_user_start(MOCK_KERNELS "[default]\n");
    int64_t fifth = NODE_BYTES / 5;
    devmux_client *client = connect_as(ALICE);
    devmux_device_options options = {sizeof options, .flags = DEVMUX_DEVICE_PRIVATE};
    devmux_device *devices[3];
    devmux_buffer *buffer = NULL;
    for (size_t i = 0; i < LENGTH(devices); i++)
        ck_ok(devmux_device_open(client, NULL, &options, &devices[i]));
    ck_ok(pin(devices[0], fifth, &buffer));
    ck_ok(pin(devices[1], fifth, &buffer));
    ck_over_quota(pin(devices[2], fifth, &buffer), "its quota (pinned_memory = auto)");
    check_works(open_as(BOB, "mock:0"));
    leave_small_cgroup(cgroup, daemon);
}

TEST(eight_users_do_not_take_every_executor)
{
    multi_user_start(MOCK_KERNELS "[default]\n");
    devmux_device_options options = {sizeof options, .flags = DEVMUX_DEVICE_PRIVATE};
    int counts[8] = {0};
    int total = 0;
    for (size_t i = 0; i < LENGTH(counts); i++) {
        devmux_client *client = connect_as(STAFF + 1 + i);
        devmux_device *device = NULL;
        while (devmux_device_open(client, NULL, &options, &device) == DEVMUX_OK)
            counts[i]++;
        total += counts[i];
    }
    ck_assert_contains(devmux_last_error()->message, "are kept for users with fewer");
    ck_assert_int_eq(counts[0], 32);
    ck_assert_int_lt(total, MAX_EXECUTORS * 3 / 4);
    check_works(open_as(BOB, "mock:0"));
}
