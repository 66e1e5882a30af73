/* The device memory that a loadable plugin takes, keeps and hands over. */
#include "tests/e2e/loadable.h"
#include "tests/e2e/quota_checks.h"

#define QUOTA ONLY_HOST "[default]\njob_memory = 16MiB\n"

static devmux_device *join(void)
{
    return open_with_plugin("host:0", (devmux_device_options){0});
}

TEST(a_workspace_counts_against_the_quota_and_the_job_goes_on)
{
    daemon_start(QUOTA);
    devmux_device *device = join();
    make_tensor(device, DEVMUX_U8, 10 * MIB);
    ck_ok(CALL(device, "take drop", .size = 7 * MIB));
    ck_over_quota(devmux_device_sync(device), "take drop: OOM when allocating a workspace of 7.0");
    ck_over_quota(CALL(device, "take", .size = 17 * MIB, .reply = &(devmux_reply *){NULL}),
                  "quota");
    ck_fails(CALL(device, "take", .size = UINT64_MAX, .reply = &(devmux_reply *){NULL}),
             RESOURCE_EXHAUSTED, "OOM");

    for (int i = 0; i < 20; i++)
        ck_ok(CALL(device, "take drop", .size = 6 * MIB));
    ASK(device, "take", .size = 6 * MIB);
    ck_over_quota(allocate(device, MIB), "quota");
    ASK(device, "drop count");
    ck_ok(allocate(device, 6 * MIB));
}

TEST(a_workspace_past_the_device_is_not_blamed_on_a_quota)
{
    daemon_start(ONLY_HOST);
    devmux_device *device = join();
    ck_ok(CALL(device, "take", .size = UINT64_C(1) << 60));
    ck_fails(devmux_device_sync(device), RESOURCE_EXHAUSTED, "OOM");
    ck_reason(DEVICE_FULL);
}

TEST(a_workspace_does_not_wait_for_a_tensor_that_a_later_call_holds)
{
    daemon_start(QUOTA);
    devmux_device *device = join();
    devmux_tensor *tensor = make_tensor(device, DEVMUX_U8, 10 * MIB);
    ck_ok(CALL(device, "gate take drop", .size = 10 * MIB));
    ck_ok(CALL(device, "set", .writes = tensor));
    devmux_tensor_destroy(tensor);
    stats_of(device);
    let_plugin_pass();
    ck_over_quota(devmux_device_sync(device), "OOM when allocating a workspace");
    ASK(device, "take drop", .size = 10 * MIB);
}

TEST(an_answered_call_gets_the_room_of_tensors_that_were_released_before_it)
{
    daemon_start(QUOTA);
    devmux_device *device = join();
    for (int i = 0; i < 20; i++) {
        devmux_tensor *tensor = make_tensor(device, DEVMUX_U8, 10 * MIB);
        ck_ok(CALL(device, "set", .writes = tensor));
        devmux_tensor_destroy(tensor);
        ASK(device, "take drop", .size = 10 * MIB);
    }
}

/*
 * Where no job is suspended, all share the allocator's first region, so each gets the bytes that
 * the other has freed. The first job has just freed 4 KiB of sevens.
 */
static void open_pair(devmux_device **first, devmux_device **second)
{
    daemon_start(ONLY_HOST "[daemon]\nsuspend_memory = 0\n");
    *first = join();
    *second = join();
    make_words(*first, 1, 0);
    devmux_tensor_destroy(make_words(*first, 1024, 7));
    ck_ok(devmux_device_sync(*first));
    ck_assert_uint_lt(stats_of(*first).memory_bytes, 4096); /* so it is not merely parked */
}

TEST(a_block_is_dirty_after_another_job_and_is_zeroed_for_a_tensor)
{
    devmux_device *first = NULL, *second = NULL;
    open_pair(&first, &second);
    ck_assert(!ASK(first, "take drop", 7, 4096));
    ck_assert(ASK(second, "take drop", 8, 4096));
    ck_holds_only(make_tensor(first, DEVMUX_U32, 1024), 0);
}

TEST(a_block_that_was_kept_through_another_jobs_call_is_zeroed)
{
    devmux_device *first = NULL, *second = NULL;
    open_pair(&first, &second);
    ck_assert(!ASK(first, "take", 7, 4096));
    ASK(second, "spoil count", 8);
    ASK(first, "drop count");
    ck_holds_only(make_tensor(first, DEVMUX_U32, 1024), 0);
}

TEST(a_block_that_is_kept_past_its_job_stays_charged_until_it_is_released)
{
    daemon_start(ONLY_HOST "[default]\nmemory = 16MiB\n");
    devmux_device *first = join(), *second = join();
    ASK(first, "take", .size = 10 * MIB);
    devmux_device_close(first);
    WAIT_UNTIL(node_job_count() == 1);
    ck_over_quota(allocate(second, 10 * MIB), "quota");
    ASK(second, "spoil drop count");
    ASK(second, "take", .size = 10 * MIB);
}

TEST(blocks_that_are_handed_over_become_the_jobs_tensors)
{
    daemon_start(QUOTA);
    devmux_device *device = join();
    AUTO_FREE devmux_reply *reply = NULL;
    ck_ok(CALL(device, "take give take give", 7, 6 * MIB, .reply = &reply));
    ck_assert_uint_eq(reply->tensor_count, 2);
    ck_assert_uint_eq(stats_of(device).memory_bytes, 12 * MIB);
    ck_over_quota(allocate(device, 6 * MIB), "quota");
    ck_ok(CALL(device, "add set", 1, .reads = reply->tensors[0], .writes = reply->tensors[1]));
    ck_holds_only(reply->tensors[0], 7);
    ck_holds_only(reply->tensors[1], 8);
    devmux_tensor_destroy(reply->tensors[0]);
    ck_ok(allocate(device, 6 * MIB));

    ck_ok(CALL(device, "take give", .size = 4));
    ck_fails(devmux_device_sync(device), OUT_OF_RANGE, "nobody takes the block");
}

static bool always(void *user_data)
{
    (void)user_data;
    return true;
}

TEST(an_interrupted_answered_call_leaves_no_tensors_behind)
{
    daemon_start(ONLY_HOST);
    devmux_device *device = join();
    devmux_reply *reply = NULL;
    devmux_set_interrupt_check(always, NULL);
    ck_fails(CALL(device, "gate take give take give", .size = MIB, .reply = &reply), CANCELLED,
             "interrupted");
    devmux_set_interrupt_check(NULL, NULL);
    let_plugin_pass();
    WAIT_UNTIL(stats_of(device).num_allocs == 2 && stats_of(device).bytes_in_use == 0);
    ck_assert_uint_eq(ASK(device, "count"), 1);
}

static void leave_calls_unanswered(void)
{
    devmux_device *device = join();
    devmux_tensor *tensor = make_words(device, 1024, 0);
    devmux_set_interrupt_check(always, NULL);
    CALL(device, "take give gate set take", .size = MIB, .writes = tensor,
         .reply = &(devmux_reply *){NULL});
    CALL(device, "count", .reply = &(devmux_reply *){NULL});
}

TEST(a_job_that_dies_during_a_call_leaves_nothing_behind)
{
    daemon_start(QUOTA);
    devmux_device *survivor = join();
    pid_t job = process_fork(leave_calls_unanswered);
    await_plugin_at_gate();
    process_kill(job);
    WAIT_UNTIL(strstr(DEVCTL("ps").out, "ending"));
    let_plugin_pass();
    WAIT_UNTIL(node_job_count() == 1 && stats_of(survivor).bytes_in_use == 0);
    ck_assert_uint_eq(ASK(survivor, "count"), 1);
}
