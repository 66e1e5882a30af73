/* The swap policy, on an exact simulation of one device whose moves take one link in turn. */
#include "daemon/supervisor/policy/swap.h"

#include <sys/param.h>

#include "tests/unit/expect.h"

/* Time is in ticks, and a unit of memory takes one to move. */
enum {
    MAX_JOBS = 8,
    CAPACITY = 20,
};

#define LOW DEVMUX__PRIORITY__PRIORITY_LOW
#define NORMAL DEVMUX__PRIORITY__PRIORITY_NORMAL
#define HIGH DEVMUX__PRIORITY__PRIORITY_HIGH

struct job {
    struct swap_job swap;
    uint64_t size;
    uint64_t burst, pause; /* it has `burst` ticks of work, and then none for `pause` */
    uint64_t work_left, pause_left, move_left;
    bool has_copy;
    uint64_t worked, waiting, longest_wait, suspensions;
};

static struct swap_rules rules;
static struct job jobs[MAX_JOBS];
static size_t count;
static uint64_t now, calm_until, host_limit, moving_ticks, earmarked;
static const struct job *asker;

static void start(uint64_t idle, uint64_t turn)
{
    rules = (struct swap_rules){idle, turn};
    count = now = calm_until = moving_ticks = 0;
    host_limit = UINT64_MAX;
}

/* It begins with nothing on the device, and nothing to move. */
static struct job *add(uint64_t size, Devmux__Priority priority, uint64_t burst, uint64_t pause)
{
    struct job *job = &jobs[count++];
    *job = (struct job){
        {.process = count, .priority = priority, .place = SWAP_SUSPENDED, .copy_bytes = size},
        size,
        burst,
        pause,
        burst};
    swap_join(&job->swap, now);
    return job;
}

static uint64_t held(bool forecasts)
{
    uint64_t total = 0;
    for (const struct job *job = jobs; job < jobs + count; job++) {
        bool goes = job->swap.is_chosen || job->swap.place == SWAP_LEAVING;
        total += job->swap.place == SWAP_SUSPENDED || (forecasts && goes) ? 0 : job->size;
    }
    return total;
}

static uint64_t on_host(void)
{
    uint64_t total = 0;
    for (const struct job *job = jobs; job < jobs + count; job++)
        total += job->has_copy ? job->size : 0;
    return total;
}

static bool fits(const struct swap_scene *scene, bool ever)
{
    (void)scene;
    return held(true) + asker->size + (ever ? 0 : earmarked) <= CAPACITY;
}

static void check_victim(const struct job *victim, const struct job *job)
{
    bool is_idle = !victim->work_left && victim->swap.quiet_ns >= rules.idle_ns;
    ck_holds(victim->swap.place == SWAP_RESIDENT && !victim->swap.is_exempt);
    ck_holds(is_idle || victim->swap.priority <= job->swap.priority);
    ck_holds(held(true) + victim->size + job->size + earmarked > CAPACITY);
}

static enum swap_verdict plan_for(struct job *job)
{
    struct swap_job *rivals[MAX_JOBS];
    struct swap_scene scene = {&rules, now, calm_until, host_limit - on_host(), rivals, 0, fits};
    for (struct job *each = jobs; each < jobs + count; each++)
        if (each->swap.place != SWAP_SUSPENDED)
            rivals[scene.rival_count++] = &each->swap;
    asker = job;
    enum swap_verdict verdict = swap_plan(&scene, &job->swap);
    for (struct job *each = jobs; each < jobs + count && verdict == SWAP_SUSPEND; each++)
        if (each->swap.is_chosen)
            check_victim(each, job);
    for (struct job *each = jobs; each < jobs + count; each++) {
        if (each->swap.is_chosen && verdict == SWAP_SUSPEND) {
            each->swap.place = SWAP_LEAVING;
            each->move_left = each->size;
            each->has_copy = true;
            each->suspensions++;
        }
        each->swap.is_chosen = false;
    }
    return verdict;
}

static int compare(const void *a, const void *b)
{
    return swap_compare(&(*(struct job *const *)a)->swap, &(*(struct job *const *)b)->swap);
}

static void serve(void)
{
    struct job *line[MAX_JOBS];
    size_t length = 0;
    for (struct job *job = jobs; job < jobs + count; job++) {
        if (job->swap.place != SWAP_SUSPENDED || !job->work_left)
            continue;
        if (!job->swap.waits)
            swap_set_waiting(&job->swap, true, &rules, now);
        line[length++] = job;
    }
    qsort((void *)line, length, sizeof(struct job *), compare);
    earmarked = 0;
    for (size_t i = 0; i < length; i++) {
        if (held(false) + earmarked + line[i]->size <= CAPACITY) {
            line[i]->swap.place = SWAP_ARRIVING;
            line[i]->move_left = line[i]->has_copy ? line[i]->size : 0;
        } else if (plan_for(line[i]) <= SWAP_SUSPEND) {
            earmarked += line[i]->size;
        }
    }
}

static void end_move(struct job *job)
{
    bool is_out = job->swap.place == SWAP_LEAVING;
    if (job->has_copy)
        swap_note_move(&job->swap, is_out, job->size, &calm_until, now);
    job->swap.place = is_out ? SWAP_SUSPENDED : SWAP_RESIDENT;
    job->has_copy = is_out;
    swap_set_waiting(&job->swap, false, &rules, now);
}

static void advance(struct job *job, bool *link_is_free)
{
    bool moves = job->swap.place == SWAP_LEAVING || job->swap.place == SWAP_ARRIVING;
    bool works = job->work_left && job->swap.place == SWAP_RESIDENT;
    if (moves && job->move_left && *link_is_free) {
        job->move_left--;
        moving_ticks++;
        *link_is_free = false;
    }
    if (moves && !job->move_left)
        end_move(job);
    job->waiting = job->work_left && !works ? job->waiting + 1 : 0;
    job->longest_wait = MAX(job->longest_wait, job->waiting);
    job->worked += works;
    if (works && !--job->work_left)
        job->pause_left = job->pause;
    if (!job->work_left && !job->pause_left--)
        job->work_left = job->burst;
    job->swap.quiet_ns = job->work_left ? 0 : job->swap.quiet_ns + 1;
}

static void run(uint64_t ticks)
{
    while (ticks--) {
        serve();
        ck_holds(held(false) <= CAPACITY && on_host() <= host_limit);
        now++;
        bool link_is_free = true;
        for (struct job *job = jobs; job < jobs + count; job++)
            advance(job, &link_is_free);
    }
}

#define ALWAYS UINT64_MAX, 0
#define ONCE 1, UINT64_MAX

TEST(the_job_that_has_been_idle_longest_goes_first_and_no_other)
{
    start(10, 1000);
    struct job *first = add(8, HIGH, ONCE);
    run(5);
    struct job *second = add(8, HIGH, ONCE);
    struct job *busy = add(4, LOW, ALWAYS);
    run(50);
    struct job *newcomer = add(4, NORMAL, ALWAYS);
    run(50);
    ck_assert(first->suspensions == 1 && !second->suspensions && !busy->suspensions);
    ck_assert_uint_eq(newcomer->longest_wait, 9);
}

TEST(a_lower_class_goes_at_once_and_stays_out_while_the_higher_is_busy)
{
    start(10, 100);
    struct job *low = add(15, LOW, ALWAYS);
    run(5);
    struct job *high = add(15, HIGH, 1000, UINT64_MAX);
    run(1000);
    ck_assert(high->longest_wait == 16 && !high->suspensions && low->worked == 4);
    run(100);
    ck_assert(high->suspensions == 1 && low->worked > 4);
}

TEST(two_busy_jobs_alternate_in_whole_turns)
{
    start(10, 1000);
    struct job *first = add(15, NORMAL, ALWAYS), *second = add(15, NORMAL, ALWAYS);
    run(1001);
    ck_assert(first->worked == 1000 && !second->worked);
    run(1016);
    ck_assert(first->worked == 1000 && second->worked == 1000);
}

TEST(the_device_does_not_stand_idle_for_the_calm_after_a_move)
{
    start(10, 100);
    struct job *holder = add(15, NORMAL, ALWAYS);
    run(200);
    struct job *job = add(15, NORMAL, ALWAYS);
    calm_until = now + 1000;
    ck_assert_int_eq(plan_for(job), SWAP_WAIT);
    swap_set_waiting(&holder->swap, true, &rules, ++now);
    ck_assert_int_eq(plan_for(job), SWAP_SUSPEND);
}

TEST(what_exempt_jobs_or_the_same_process_hold_is_not_waited_for)
{
    start(10, 100);
    struct job *holder = add(15, LOW, ONCE);
    run(50);
    struct job *job = add(15, HIGH, ALWAYS);
    holder->swap.is_exempt = true;
    ck_assert_int_eq(plan_for(job), SWAP_NO_ROOM);
    holder->swap.is_exempt = false;
    job->swap.process = holder->swap.process;
    ck_assert_int_eq(plan_for(job), SWAP_NO_ROOM);
    job->swap.process++;
    host_limit = 14;
    ck_assert_int_eq(plan_for(job), SWAP_NO_HOST_ROOM);
    host_limit = 15;
    ck_assert_int_eq(plan_for(job), SWAP_SUSPEND);
    ck_assert_int_eq(plan_for(job), SWAP_COMING);
}

TEST(running_work_waits_for_no_turn_and_fails_beside_a_higher_class)
{
    start(10, 1000);
    struct job *holder = add(15, HIGH, ALWAYS);
    run(5);
    struct job *job = add(15, NORMAL, ALWAYS);
    ck_assert_int_eq(plan_for(job), SWAP_WAIT);
    job->swap.is_hurried = true;
    ck_assert_int_eq(plan_for(job), SWAP_NO_ROOM);
    holder->swap.priority = NORMAL;
    ck_assert_int_eq(plan_for(job), SWAP_SUSPEND);
}

TEST(a_reservation_takes_no_turns_and_nothing_from_a_higher_class)
{
    start(10, 100);
    struct job *holder = add(15, NORMAL, ALWAYS);
    run(500);
    struct job *wish = add(15, NORMAL, ALWAYS);
    wish->swap.is_reservation = true;
    holder->swap.quiet_ns = 99;
    ck_assert_int_eq(plan_for(wish), SWAP_WAIT);
    holder->swap.quiet_ns = 100;
    holder->swap.priority = HIGH;
    ck_assert_int_eq(plan_for(wish), SWAP_WAIT);
    holder->swap.priority = NORMAL;
    ck_assert_int_eq(plan_for(wish), SWAP_SUSPEND);
}

TEST(a_job_that_is_leaving_keeps_its_reason_through_later_plans)
{
    start(10, 100);
    struct job *first = add(10, LOW, ALWAYS);
    struct job *second = add(10, LOW, ALWAYS);
    run(50);
    ck_assert_int_eq(plan_for(add(10, NORMAL, ALWAYS)), SWAP_SUSPEND);
    ck_assert_int_eq(plan_for(add(20, NORMAL, ALWAYS)), SWAP_SUSPEND);
    ck_assert_int_eq(first->swap.reason, SWAP_OUTRANKED);
    ck_assert_int_eq(second->swap.reason, SWAP_OUTRANKED);
}

TEST(busy_jobs_of_any_sizes_all_get_turns_and_swap_for_under_a_tenth_of_the_time)
{
    for (uint64_t seed = 0, round = 0; round < 40; round++) {
        start(10, 1 + random_below(&seed, 500));
        for (uint64_t left = 2 + random_below(&seed, MAX_JOBS - 1); left; left--) {
            add(1 + random_below(&seed, CAPACITY), NORMAL, ALWAYS);
            run(random_below(&seed, 100));
        }
        run(20000);
        ck_holds(moving_ticks < now / 10);
        /* For each job ahead: its turn, and the calm after emptying and filling the device. */
        uint64_t longest = count * (rules.turn_ns + (SWAP_CALM_FACTOR + 1) * 2 * CAPACITY);
        for (const struct job *job = jobs; job < jobs + count; job++)
            ck_holds(job->longest_wait <= longest);
    }
}

/* `run` and `check_victim` hold the rules. */
TEST(any_mix_of_classes_pauses_and_host_limits_keeps_the_rules)
{
    for (uint64_t seed = 1, round = 0; round < 60; round++) {
        start(1 + random_below(&seed, 50), 1 + random_below(&seed, 300));
        host_limit = round % 2 ? random_below(&seed, 3 * CAPACITY) : UINT64_MAX;
        for (uint64_t left = 2 + random_below(&seed, MAX_JOBS - 1); left; left--) {
            uint64_t size = 1 + random_below(&seed, CAPACITY);
            Devmux__Priority priority = (Devmux__Priority)(LOW + random_below(&seed, 3));
            uint64_t burst = 1 + random_below(&seed, 400);
            add(size, priority, burst, random_below(&seed, 600));
        }
        run(8000);
        for (const struct job *job = jobs; job < jobs + count && host_limit == UINT64_MAX; job++)
            ck_holds(job->swap.priority != HIGH || job->longest_wait < now / 2);
    }
}
