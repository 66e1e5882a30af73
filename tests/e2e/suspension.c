/* devctl suspend and wake. */
#include "tests/e2e/blocked_call.h"
#include "tests/e2e/upheaval.h"
#include "tests/harness/graph.h"
#include "tests/harness/puppet.h"
#include "tests/harness/tensors.h"
#include "tests/harness/users.h"

#define SHARED ((devmux_device_options){0})
#define PID_OF(pid) text_of("%d", (int)(pid))

static int64_t used_on(const char *device)
{
    return device_number(device, "memory_used_bytes");
}

static void check_fails(struct outcome got, const char *part)
{
    ck_assert_int_ne(got.status, 0);
    ck_assert_contains(got.err, part);
}

TEST(a_suspended_job_frees_its_memory_in_a_shared_executor_and_waits_to_be_woken)
{
    daemon_start(MOCK_KERNELS);
    struct puppet job = puppet_holding("mock:0", SHARED, 1000);
    struct puppet neighbour = puppet_holding("mock:0", SHARED, 1000);
    puppet_do(&job, PUPPET_TAKE, 4 * MIB);
    DEVCTL_JSON("suspend", PID_OF(job.pid));
    ck_assert_int_eq(used_on("mock:0"), 2 * MIB);
    const json_t *row = row_of(job.pid);
    ck_assert_str_eq(text_in(row, "state"), "suspended");
    ck_assert_int_eq(number_in(row, "memory_bytes"), 0);
    ck_assert_int_eq(number_in(row, "suspended_bytes"), 4 * MIB + 1024);

    puppet_tell(&job, PUPPET_CHECK, 0);
    WAIT_UNTIL(number_in(row_of(job.pid), "queued_commands"));
    puppet_do(&neighbour, PUPPET_CHECK, 0);
    DEVCTL_JSON("suspend", PID_OF(job.pid));
    ck_assert(!puppet_has_answered(&job));
    DEVCTL_JSON("wake", PID_OF(job.pid));
    ck_assert_int_eq(used_on("mock:0"), 8 * MIB);
    puppet_settle(&job);

    const char *events = DEVCTL("events", "--once").out;
    ck_assert_contains(events, "6.0 MiB went to the host");
    ck_assert_contains(events, "6.0 MiB came back");
    const char *metrics = DEVCTL("metrics").out;
    ck_assert_contains(metrics, "devmux_device_suspends_total{device=\"mock:0\"} 1\n");
    ck_assert_contains(metrics, "devmux_device_wakes_total{device=\"mock:0\"} 1\n");
}

static void check_graph_survives(const char *name, const char *source)
{
    devmux_device *device = open_device(name);
    devmux_tensor *words = make_words(device, 1024, 5);
    devmux_tensor *slot = make_tensor(device, DEVMUX_U64, 1);
    ck_ok(devmux_launch(make_kernel(device, source, "point"), DEVMUX_RANGE(1),
                        DEVMUX_ARGS(slot, words)));
    devmux_kernel *add = make_kernel(device, source, "add");
    ck_ok(devmux_graph_begin(device));
    ck_ok(devmux_launch(add, DEVMUX_RANGE(1024), DEVMUX_ARGS(slot, words)));
    devmux_graph *graph = end_graph(device);
    for (uint32_t round = 1; round < 3; round++) {
        ck_ok(devmux_graph_replay(graph, NULL, 0, NULL));
        ck_ok(devmux_device_sync(device));
        DEVCTL_JSON("suspend", PID_OF(getpid()));
        ck_assert_int_eq(used_on(name), 0);
        ck_ok(devmux_graph_replay(graph, NULL, 0, NULL));
        DEVCTL_JSON("wake", PID_OF(getpid()));
        ck_holds_only(words, 5 + 2 * round);
    }
}

TEST(a_graph_and_a_stored_pointer_outlast_a_suspension_on_the_host)
{
    daemon_start(WITHOUT("cuda") WITHOUT("hip") WITHOUT("opencl"));
    check_graph_survives("host:0", "kernel void point(global ulong *slot, global uint *words)\n"
                                   "{ *slot = (ulong)words; }\n"
                                   "kernel void add(global ulong *slot, global uint *words)\n"
                                   "{ ((global uint *)*slot)[get_global_id(0)]++; }\n");
}

TEST(a_graph_outlasts_a_suspension_on_opencl)
{
    daemon_start(OPENCL_AND_MOCK);
    check_graph_survives("opencl:0",
                         "kernel void point(global ulong *slot, global uint *words) {}\n"
                         "kernel void add(global ulong *slot, global uint *words)\n"
                         "{ words[get_global_id(0)]++; }\n");
}

TEST(named_tensors_stay_on_the_device_and_a_suspended_job_names_none_until_it_wakes)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    ck_ok(devmux_resource_create(device, "", "early", make_words(device, MIB / 2, 3), 0));
    devmux_tensor *late = make_words(device, MIB / 2, 4);
    ck_ok(devmux_device_sync(device));
    DEVCTL_JSON("suspend", PID_OF(getpid()));
    ck_assert_int_eq(used_on("mock:0"), 2 * MIB);
    ck_assert_int_eq(
        DEVCTL("tensor", "get", "early", scratch_path("early.npy"), "--device", "mock:0").status,
        0);
    struct process waker = process_start(ARGV(built("bin/devctl"), "wake", PID_OF(getpid())));
    ck_ok(devmux_resource_create(device, "", "late", late, 0));
    ck_assert_int_eq(used_on("mock:0"), 4 * MIB);
    ck_assert_int_eq(process_wait(waker).status, 0);
    ck_holds_only(look_up(device, "", "late"), 4);
}

TEST(a_job_that_the_host_has_no_room_for_runs_on_and_kept_copies_give_way)
{
    daemon_start(MOCK_KERNELS "[daemon]\nsuspend_memory = 6MiB\n");
    struct puppet first = puppet_holding("mock:0", SHARED, 4 * MIB);
    struct puppet second = puppet_holding("mock:0", SHARED, 4 * MIB);
    DEVCTL_JSON("suspend", PID_OF(first.pid));
    check_fails(DEVCTL("suspend", PID_OF(second.pid)),
                "2.0 MiB are left of the limit (suspend_memory)");
    puppet_do(&second, PUPPET_CHECK, 0);
    DEVCTL_JSON("wake", PID_OF(first.pid));
    DEVCTL_JSON("suspend", PID_OF(second.pid));
    puppet_do(&first, PUPPET_CHECK, 0);
}

TEST(memory_that_a_job_has_freed_needs_no_room_on_the_host)
{
    daemon_start(MOCK_KERNELS "[daemon]\nsuspend_memory = 4MiB\n");
    struct puppet first = puppet_holding("mock:0", SHARED, 4 * MIB);
    struct puppet second = puppet_holding("mock:0", SHARED, 4 * MIB);
    puppet_do(&second, PUPPET_DROP, 0);
    ck_assert_int_eq(used_on("mock:0"), 8 * MIB);
    DEVCTL_JSON("suspend", PID_OF(first.pid));
    DEVCTL_JSON("suspend", PID_OF(second.pid));
    ck_assert_int_eq(used_on("mock:0"), 0);
}

TEST(a_wake_that_cannot_fit_is_an_error_and_loses_nothing)
{
    daemon_start(MOCK_KERNELS "memory = 8MiB\n");
    struct puppet job = puppet_holding("mock:0", SHARED, 6 * MIB);
    DEVCTL_JSON("suspend", PID_OF(job.pid));
    devmux_device *device = open_device("mock:0");
    devmux_tensor *fixed = make_words(device, MIB, 1);
    ck_ok(devmux_resource_create(device, "", "fixed", fixed, 0));
    check_fails(DEVCTL("wake", PID_OF(job.pid)), "it needs 6.0 MiB, and 4.0 MiB of the device's");
    puppet_tell(&job, PUPPET_CHECK, 0);
    WAIT_UNTIL(json_is_true(json_object_get(row_of(job.pid), "awaits_memory")));
    ck_ok(devmux_resource_delete(device, "", "fixed"));
    devmux_device_close(device);
    puppet_settle(&job);
}

TEST(a_wake_that_the_driver_refuses_is_an_error_and_loses_nothing)
{
    const char *full = scratch_file("full", "", 0);
    daemon_start(text_of(MOCK_KERNELS "fail_wake_while = %s\n", full));
    struct puppet job = puppet_holding("mock:0", SHARED, MIB);
    DEVCTL_JSON("suspend", PID_OF(job.pid));
    check_fails(DEVCTL("wake", PID_OF(job.pid)), "stays suspended: injected fault");
    ck_assert_int_eq(used_on("mock:0"), 0);
    unlink(full);
    puppet_do(&job, PUPPET_CHECK, 0);
}

TEST(a_job_that_dies_in_the_middle_of_a_move_leaves_nothing_behind)
{
    daemon_start_blockable("");
    for (int wakes = 0; wakes < 2; wakes++) {
        struct puppet job = puppet_holding("mock:0", SHARED, MIB);
        const char *call = wakes ? "restore" : "save";
        if (wakes)
            DEVCTL_JSON("suspend", PID_OF(job.pid));
        block_next(call);
        struct process mover =
            process_start(ARGV(built("bin/devctl"), wakes ? "wake" : "suspend", PID_OF(job.pid)));
        WAIT_UNTIL(is_blocked(call));
        puppet_kill(&job);
        check_fails(process_wait(mover), "has left meanwhile");
        unblock(call);
        WAIT_UNTIL(node_job_count() == 0 && used_on("mock:0") == 0);
    }
}

TEST(only_its_user_or_an_administrator_suspends_a_job_and_the_latter_has_the_last_word)
{
    multi_user_start(ONLY_MOCK "[default]\n");
    devmux_tensor *tensor = make_words(open_as(ALICE, "mock:0"), 16, 9);
    const char *pid = PID_OF(getpid());
    check_fails(run_as(BOB, ARGV("bin/devctl", "suspend", pid)), "is no job of yours");
    ck_assert_int_eq(run_as(ALICE, ARGV("bin/devctl", "suspend", pid)).status, 0);
    DEVCTL_JSON("suspend", pid);
    ck_assert_int_eq(run_as(ALICE, ARGV("bin/devctl", "suspend", pid)).status, 0);
    check_fails(run_as(ALICE, ARGV("bin/devctl", "wake", pid)), "only one can wake it");
    DEVCTL_JSON("wake", pid);
    ck_holds_only(tensor, 9);
}

TEST(a_suspension_that_fails_does_not_lift_an_administrators_earlier_one)
{
    multi_user_start("suspend_memory = 6MiB\n" ONLY_MOCK "[default]\n");
    const char *pid = PID_OF(getpid());
    make_words(open_as(ALICE, "mock:0"), MIB, 1);
    DEVCTL_JSON("suspend", pid);
    make_words(open_as(ALICE, "mock:0"), MIB, 2);
    check_fails(run_as(ALICE, ARGV("bin/devctl", "suspend", pid)), "(suspend_memory)");
    check_fails(run_as(ALICE, ARGV("bin/devctl", "wake", pid)), "only one can wake it");
}

TEST(with_no_host_memory_for_it_nothing_is_suspended)
{
    daemon_start(MOCK_KERNELS "memory = 4MiB\n[daemon]\nsuspend_memory = 0\n");
    struct puppet job = puppet_holding("mock:0", SHARED, 4 * MIB);
    check_fails(DEVCTL("suspend", PID_OF(job.pid)), "suspend_memory is 0");
    devmux_tensor *tensor = NULL;
    ck_fails(devmux_tensor_create(open_device("mock:0"), DEVMUX_U8, DEVMUX_SHAPE(1), &tensor),
             RESOURCE_EXHAUSTED, "are in use");
}

TEST(no_byte_is_wrong_after_random_suspends_wakes_and_kills)
{
    run_upheaval(100, 1);
}
