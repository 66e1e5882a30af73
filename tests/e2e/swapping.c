/* Jobs that do not fit together on a device. tests/unit/swap.c has the rules in full. */
#include "proto/model/budget.h"
#include "tests/e2e/loadable.h"
#include "tests/e2e/reserving.h"
#include "tests/harness/puppet.h"
#include "tests/harness/users.h"

#define RULES(idle, turn) "[daemon]\nsuspend_idle = " idle "\nsuspend_turn = " turn "\n"
#define SMALL_MOCK MOCK_KERNELS "memory = 8MiB\n"
#define SHARED ((devmux_device_options){0})
#define PRIVATE ((devmux_device_options){.flags = DEVMUX_DEVICE_PRIVATE})
#define HIGH ((devmux_device_options){.priority = DEVMUX_PRIORITY_HIGH})
#define LOW ((devmux_device_options){.priority = DEVMUX_PRIORITY_LOW})

static bool is_in(pid_t pid, const char *state)
{
    return strcmp(text_in(row_of(pid), "state"), state) == 0;
}

static const char *events(void)
{
    return DEVCTL("events", "--once").out;
}

TEST(only_as_many_idle_jobs_as_it_takes_make_way_and_each_wakes_at_its_next_command)
{
    daemon_start(SMALL_MOCK RULES("20ms", "1h"));
    struct puppet oldest = puppet_holding("mock:0", SHARED, 4 * MIB);
    struct puppet newer = puppet_holding("mock:0", PRIVATE, 4 * MIB);
    struct puppet newest = puppet_holding("mock:0", SHARED, 4 * MIB);
    ck_assert(is_in(oldest.pid, "suspended") && is_in(newer.pid, "idle"));
    ck_assert_contains(events(), "since it was idle");
    puppet_do(&oldest, PUPPET_CHECK, 0);
    puppet_do(&newer, PUPPET_STIR, 0);
    puppet_do(&newest, PUPPET_CHECK, 0);
    puppet_do(&newer, PUPPET_CHECK, 0);
}

TEST(the_longest_idle_job_makes_way_though_its_executor_is_the_last_to_answer)
{
    daemon_start(SMALL_MOCK RULES("500ms", "1h"));
    struct puppet oldest = puppet_holding("mock:0", PRIVATE, 4 * MIB);
    struct puppet newer = puppet_holding("mock:0", SHARED, 4 * MIB);
    uint64_t both_are_idle_ns = clock_now() + 800 * MILLISECOND;
    struct puppet newest = puppet_start("mock:0", SHARED);
    puppet_settle(&newest);
    puppet_tell(&newest, PUPPET_TAKE, 4 * MIB);
    WAIT_UNTIL(is_in(newest.pid, "waiting") || strstr(events(), "since it was idle"));
    /* It answers this list after its first survey. */
    pid_t executor = (pid_t)number_in(row_of(oldest.pid), "executor_pid");
    process_stall(executor);
    WAIT_UNTIL(clock_now() > both_are_idle_ns);
    kill(executor, SIGCONT);
    puppet_settle(&newest);
    ck_assert(is_in(oldest.pid, "suspended") && is_in(newer.pid, "idle"));
}

TEST(a_busy_job_makes_way_for_a_higher_class_and_not_for_a_lower_one)
{
    daemon_start(SMALL_MOCK RULES("1h", "1ms"));
    struct puppet low = puppet_holding("mock:0", LOW, 6 * MIB);
    puppet_do(&low, PUPPET_WORK, 0);
    struct puppet normal = puppet_holding("mock:0", SHARED, 6 * MIB);
    ck_assert_contains(events(), "for a job of a higher class");
    puppet_tell(&low, PUPPET_CHECK, 0);
    struct puppet other = puppet_start("mock:0", LOW);
    puppet_settle(&other);
    puppet_tell(&other, PUPPET_TAKE, 4 * MIB);
    WAIT_UNTIL(is_in(other.pid, "waiting"));
    puppet_do(&normal, PUPPET_CHECK, 0);
    ck_assert(is_in(low.pid, "suspended") && is_in(other.pid, "waiting"));
    puppet_kill(&normal);
    puppet_settle(&low);
    puppet_settle(&other);
}

TEST(busy_jobs_that_do_not_fit_together_take_turns)
{
    daemon_start(SMALL_MOCK RULES("1h", "20ms"));
    struct puppet jobs[3];
    for (size_t i = 0; i < LENGTH(jobs); i++) {
        jobs[i] = puppet_holding("mock:0", i ? SHARED : PRIVATE, 6 * MIB);
        puppet_do(&jobs[i], PUPPET_WORK, 0);
    }
    for (size_t i = 0; i < LENGTH(jobs); i++) {
        puppet_do(&jobs[i], PUPPET_CHECK, 0);
        puppet_do(&jobs[i], PUPPET_WORK, 0);
    }
    ck_assert_contains(events(), "since its turn was over");
}

static void check_refused(struct puppet *job, uint64_t bytes, const char *why)
{
    puppet_tell(job, PUPPET_TAKE, bytes);
    ck_assert_int_eq(puppet_hear(job), DEVMUX_RESOURCE_EXHAUSTED);
    ck_assert_contains(job->message, why);
}

TEST(what_can_never_fit_or_passes_a_quota_fails_at_once_and_suspends_nobody)
{
    daemon_start(SMALL_MOCK RULES("1h", "1h"));
    struct puppet neighbour = puppet_holding("mock:0", SHARED, 2 * MIB);
    struct puppet job = puppet_holding("mock:0", SHARED, 4 * MIB);
    check_refused(&job, 5 * MIB, "6.0 MiB of the device's 8.0 MiB are in use");
    struct puppet limited =
        puppet_holding("mock:0", (devmux_device_options){.memory_bytes = 3 * MIB}, 2 * MIB);
    check_refused(&limited, 2 * MIB, "quota");
    ck_assert(is_in(neighbour.pid, "idle") && is_in(job.pid, "idle"));
}

TEST(an_allocation_fails_clearly_when_the_host_cannot_take_the_others)
{
    daemon_start(SMALL_MOCK RULES("1ms", "1h") "suspend_memory = 2MiB\n");
    struct puppet neighbour = puppet_holding("mock:0", SHARED, 6 * MIB);
    struct puppet job = puppet_holding("mock:0", SHARED, 1);
    check_refused(&job, 6 * MIB, "the host has no room for suspending other jobs (suspend_memory)");
    puppet_do(&neighbour, PUPPET_CHECK, 0);
}

TEST(a_job_within_its_reservation_is_never_suspended_for_another)
{
    daemon_start(SMALL_MOCK RULES("1ms", "1ms"));
    enter_budgets(started(RESERVE("4MiB")));
    struct puppet reserver = puppet_holding("mock:0", SHARED, 4 * MIB);
    unsetenv(BUDGETS_VARIABLE);
    struct puppet idle = puppet_holding("mock:0", SHARED, 4 * MIB);
    struct puppet job = puppet_holding("mock:0", SHARED, 4 * MIB);
    check_refused(&job, MIB, "are in use");
    ck_assert(is_in(idle.pid, "suspended") && is_in(reserver.pid, "idle"));
}

TEST(the_queue_suspends_an_idle_job_of_its_class_which_wakes_when_the_command_has_ended)
{
    daemon_start(SMALL_MOCK RULES("1ms", "1ms"));
    struct puppet high = puppet_holding("mock:0", HIGH, 2 * MIB);
    struct puppet idle = puppet_holding("mock:0", SHARED, 4 * MIB);
    ck_assert_int_eq(DEVCTL("exec", "--reserve", "6MiB", "true").status, 6);
    end(at_place(RESERVE("8MiB", "--wait"), 1), SIGTERM);
    ck_assert(is_in(idle.pid, "idle"));
    struct process command = started(RESERVE("6MiB", "--wait"));
    ck_assert(is_in(idle.pid, "suspended") && is_in(high.pid, "idle"));
    puppet_tell(&idle, PUPPET_CHECK, 0);
    end(command, SIGTERM);
    puppet_settle(&idle);
}

TEST(later_jobs_and_lower_classes_may_use_the_room_that_the_queue_waits_for_and_cannot_keep_it)
{
    daemon_start(SMALL_MOCK RULES("1h", "1ms"));
    struct puppet earlier = puppet_holding("mock:0", SHARED, 2 * MIB);
    struct puppet low = puppet_holding("mock:0", LOW, 2 * MIB);
    struct process command = at_place(RESERVE("8MiB", "--wait"), 1);
    struct puppet later = puppet_holding("mock:0", PRIVATE, 4 * MIB);
    puppet_do(&later, PUPPET_WORK, 0);
    puppet_do(&low, PUPPET_WORK, 0);
    ck_assert(!has_started(command) && !strstr(events(), "went to the host"));
    puppet_kill(&earlier);
    started(command);
    ck_assert_contains(events(), "for a reservation that was asked for before it came");
    end(command, SIGTERM);
    puppet_do(&later, PUPPET_CHECK, 0);
    puppet_do(&low, PUPPET_CHECK, 0);
}

TEST(a_reservation_does_not_take_the_room_that_an_earlier_job_waits_for)
{
    daemon_start(SMALL_MOCK RULES("1h", "1h"));
    struct puppet running = puppet_holding("mock:0", HIGH, 4 * MIB);
    struct puppet waiting = puppet_start("mock:0", SHARED);
    puppet_settle(&waiting);
    puppet_tell(&waiting, PUPPET_TAKE, 6 * MIB);
    WAIT_UNTIL(is_in(waiting.pid, "waiting"));
    ck_assert_contains(DEVCTL("exec", "--reserve", "4MiB", "true").err, "other jobs are waiting");
    ck_assert_int_eq(DEVCTL("exec", "--reserve", "2MiB", "--priority", "high", "true").status, 0);
    struct process command = at_place(RESERVE("4MiB", "--wait"), 1);
    puppet_kill(&running);
    puppet_settle(&waiting);
    puppet_kill(&waiting);
    end(started(command), SIGTERM);
}

TEST(an_idle_job_makes_way_for_a_new_executors_context)
{
    daemon_start(SMALL_MOCK "context_memory = 2MiB\n" RULES("1ms", "1h"));
    struct puppet idle = puppet_holding("mock:0", SHARED, 6 * MIB);
    struct puppet newcomer = puppet_holding("mock:0", PRIVATE, 2 * MIB);
    ck_assert(is_in(idle.pid, "suspended"));
    puppet_kill(&newcomer);
    puppet_do(&idle, PUPPET_CHECK, 0);
}

TEST(a_plugins_call_that_waits_at_rest_is_suspended_and_goes_on_later)
{
    daemon_start(ONLY_HOST
                 "[host]\nmemory = 8MiB\n[default]\nkernel_time = 10s\n" RULES("1h", "1h"));
    struct puppet senior = puppet_holding("host:0", SHARED, 4 * MIB);
    devmux_device *device = open_with_plugin("host:0", PRIVATE);
    devmux_tensor *kept = make_words(device, MIB / 2, 3), *written = make_words(device, MIB / 2, 0);
    ck_ok(devmux_device_sync(device));
    ck_ok(CALL(device, "rest take drop set", 7, 4 * MIB, .writes = written));
    WAIT_UNTIL(is_in(getpid(), "waiting"));
    puppet_do(&senior, PUPPET_TAKE, 4 * MIB);
    ck_assert(is_in(getpid(), "suspended"));
    puppet_do(&senior, PUPPET_CHECK, 0);
    puppet_kill(&senior);
    ck_holds_only(written, 7);
    ck_holds_only(kept, 3);
}

TEST(a_plugins_call_that_is_not_at_rest_waits_for_no_turn)
{
    daemon_start(ONLY_HOST "[host]\nmemory = 8MiB\n" RULES("1h", "1h"));
    struct puppet senior = puppet_holding("host:0", SHARED, 8 * MIB);
    ASK(open_with_plugin("host:0", SHARED), "take drop", 7, 4 * MIB);
    ck_assert(is_in(senior.pid, "suspended"));
}

TEST(another_users_idle_job_does_not_count_against_the_automatic_quota)
{
    multi_user_start("suspend_idle = 1ms\n" ONLY_MOCK "memory = 40MiB\n[default]\n");
    become(ALICE, 0);
    struct puppet alices = puppet_start("mock:0", SHARED);
    become(0, 0);
    puppet_do(&alices, PUPPET_TAKE, 24 * MIB);
    make_tensor(open_as(BOB, "mock:0"), DEVMUX_U8, 24 * MIB);
    ck_assert(is_in(alices.pid, "suspended"));
}

TEST(the_queue_suspends_another_users_idle_job_to_get_within_the_automatic_quota)
{
    multi_user_start("suspend_idle = 1ms\nsuspend_turn = 1ms\n" ONLY_MOCK
                     "memory = 40MiB\n[default]\nmax_reserve = 100%\n");
    become(ALICE, 0);
    struct puppet alices = puppet_start("mock:0", SHARED);
    become(0, 0);
    puppet_do(&alices, PUPPET_TAKE, 16 * MIB);
    public_program("lib/devmux/libdevmux-opencl.so");
    struct outcome bobs =
        run_as(BOB, ARGV("bin/devctl", "exec", "--reserve", "24MiB", "--wait", "true"));
    ck_assert_msg(bobs.status == 0, "%s", bobs.err);
    ck_assert(is_in(alices.pid, "suspended"));
}
