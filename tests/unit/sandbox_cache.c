/* The size of a domain's cache. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "daemon/sandbox/cache_watch.h"
#include "proto/base/heap.h"
#include "tests/harness/process.h"
#include "tests/unit/sandbox_rig.h"

enum {
    FILE_BYTES = 1 << 20,
    FILE_COUNT = 16,
    DAY = 24 * 3600,
    PATIENCE_SECONDS = 30, /* less than a sweeper leaves between walks in any case */
};

static const char *outside; /* a folder of the account's */

static void write_file(const char *path)
{
    AUTO_CLOSE int fd = creat(path, 0600);
    INSIDE(fd >= 0 && posix_fallocate(fd, 0, FILE_BYTES) == 0);
}

static void set_times(const char *path, int read_days_ago, int written_days_ago)
{
    struct timespec times[] = {{time(NULL) - (time_t)read_days_ago * DAY},
                               {time(NULL) - (time_t)written_days_ago * DAY}};
    INSIDE(utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0);
}

/* The higher its number, the older a program. The oldest was read lately. */
static void compile_for_days(void)
{
    INSIDE(chdir("/cache") == 0 && mkdir("driver", 0700) == 0 && symlink(outside, "link") == 0);
    set_times("link", 100, 100);
    for (int i = 1; i <= FILE_COUNT; i++) {
        INSIDE(mkdir(text_of("driver/%d", i), 0700) == 0);
        write_file(text_of("driver/%d/program", i));
        set_times(text_of("driver/%d/program", i), i == FILE_COUNT ? 1 : i, i);
        set_times(text_of("driver/%d", i), i, i);
    }
}

static bool is_cached(const char *name)
{
    return access(text_of("%s/%d/%s", settings.cache, TEST_ACCOUNT, name), F_OK) == 0;
}

static size_t programs_cached(void)
{
    size_t count = 0;
    for (int i = 1; i <= FILE_COUNT; i++)
        count += is_cached(text_of("driver/%d/program", i));
    return count;
}

TEST(a_full_cache_loses_what_was_used_longest_ago_and_nothing_outside_it)
{
    sandbox_set_up();
    const char *file = public_file("kept");
    outside = text_of("%.*s", (int)(strrchr(file, '/') - file), file);
    ck_assert(chown(outside, TEST_ACCOUNT, 0) == 0 &&
              utimensat(AT_FDCWD, file, (struct timespec[]){{1}, {1}}, 0) == 0);
    run_inside(compile_for_days);
    ck_assert_uint_eq(programs_cached(), FILE_COUNT);

    settings.cache_bytes = 8 * (uint64_t)FILE_BYTES;
    struct run run = run_until_waiting(wait_for_ever);
    WAIT_UNTIL(programs_cached() == 5 && !is_cached("driver/15") && !is_cached("link"));
    ck_assert(is_cached("driver/4/program") && is_cached("driver/16/program"));
    ck_assert_str_eq(file_text(file), "kept");
    ck_assert(process_is_alive(run.pid) && kill(run.pid, SIGTERM) == 0);
    ck_assert_str_eq(file_text(run_finish(run).log), "earlier\n");
}

static void flood(void)
{
    INSIDE(mkdir("/cache/driver", 0700) == 0);
    for (int i = 1; i <= FILE_COUNT; i++) {
        INSIDE(mkdir(text_of("/cache/driver/%d", i), 0700) == 0);
        write_file(text_of("/cache/driver/%d/program", i));
    }
    for (;;)
        pause();
}

TEST(an_executor_that_floods_its_cache_is_killed_and_the_log_says_why)
{
    sandbox_set_up();
    settings.cache_bytes = 8 * (uint64_t)FILE_BYTES;
    struct run run = run_finish(run_start(flood));
    ck_assert_int_eq(run.how, W_EXITCODE(0, SIGKILL));
    ck_assert_contains(file_text(run.log), "cache_size is 8");
    ck_assert_uint_le(programs_cached(), 6);
}

static pid_t sweeper_of(struct run run)
{
    pid_t init = 0;
    pid_t sweeper = 0;
    WAIT_UNTIL(process_count_children(run.pid, "devmux-init", &init) &&
               process_count_children(init, "devmux-sweeper", &sweeper));
    return sweeper;
}

/* Its count of context switches stands still for longer than it would take to poll. */
static bool stays_asleep(pid_t pid)
{
    const char *path = text_of("/proc/%d/status", pid);
    const char *before = strstr(file_text(path), "voluntary_ctxt_switches");
    usleep(1200000);
    return strcmp(before, strstr(file_text(path), "voluntary_ctxt_switches")) == 0;
}

static void write_and_keep_reading(void)
{
    write_file("/cache/program");
    INSIDE(open("/cache/program", O_RDONLY) >= 0);
    wait_for_ever();
}

TEST(a_sweeper_sleeps_while_no_file_of_its_cache_is_open_for_writing)
{
    sandbox_set_up();
    settings.grant = 1; /* for a cache in memory, whatever file system the test has */
    struct run run = run_until_waiting(write_and_keep_reading);
    pid_t sweeper = sweeper_of(run);
    WAIT_UNTIL(stays_asleep(sweeper));
    ck_assert_int_eq(kill(run.pid, SIGTERM), 0);
    run_finish(run);
}

/* Long enough for the sweeper to have dealt with every event so far. */
static void lie_low(void)
{
    usleep(300000);
}

/* Closes the file. No write to the mapping makes an event. */
static void fill_through_a_mapping(int fd)
{
    const size_t size = (size_t)FILE_COUNT * FILE_BYTES;
    INSIDE(fd >= 0 && ftruncate(fd, (off_t)size) == 0);
    char *bytes = mmap(NULL, size, PROT_WRITE, MAP_SHARED, fd, 0);
    INSIDE(bytes != MAP_FAILED && close(fd) == 0);
    lie_low();
    memset(bytes, 1, size);
    sleep(PATIENCE_SECONDS);
}

static void flood_a_mapping(void)
{
    fill_through_a_mapping(open("/cache/driver/old/file", O_CREAT | O_RDWR, 0600));
}

static void flood_a_file_that_had_no_name(void)
{
    int fd = open("/cache", O_TMPFILE | O_RDWR, 0600);
    lie_low();
    INSIDE(linkat(AT_FDCWD, text_of("/proc/self/fd/%d", fd), AT_FDCWD, "/cache/file",
                  AT_SYMLINK_FOLLOW) == 0);
    fill_through_a_mapping(fd);
}

static void flood_behind_many_writers(void)
{
    int others[2 * MOST_WATCHED_WRITERS];
    for (size_t i = 0; i < LENGTH(others); i++)
        INSIDE((others[i] = creat(text_of("/cache/%zu", i), 0600)) >= 0);
    int fd = open("/cache/file", O_CREAT | O_RDWR, 0600);
    lie_low();
    for (size_t i = 0; i < LENGTH(others); i++)
        close(others[i]);
    fill_through_a_mapping(fd);
}

/* Nothing is opened. */
static void fill_with_names(const char *folder)
{
    lie_low();
    for (int i = 0; i < FILE_COUNT * FILE_BYTES / 4096; i++)
        INSIDE(symlink("nothing", text_of("%s/%d", folder, i)) == 0);
    sleep(PATIENCE_SECONDS);
}

static void flood_an_old_folder(void)
{
    fill_with_names("/cache/driver/old");
}

static void flood_a_new_folder(void)
{
    lie_low();
    INSIDE(mkdir("/cache/driver/new", 0700) == 0);
    fill_with_names("/cache/driver/new");
}

/* So that no folder is new to the next sweeper. */
static void make_folders(void)
{
    INSIDE(mkdir("/cache/driver", 0700) == 0 && mkdir("/cache/driver/old", 0700) == 0);
}

static void check_is_killed(void (*body)(void))
{
    sandbox_set_up();
    run_inside(make_folders);
    settings.cache_bytes = 8 * (uint64_t)FILE_BYTES;
    struct run run = run_finish(run_start(body));
    ck_assert_msg(run.how == W_EXITCODE(0, SIGKILL), "status %#x: %s", run.how, run.said);
    ck_assert_contains(file_text(run.log), "cache_size is 8");
}

TEST(a_sweeper_notices_a_flood_through_a_mapping_of_a_closed_file)
{
    check_is_killed(flood_a_mapping);
}

TEST(a_sweeper_notices_a_flood_of_a_file_that_was_opened_with_no_name)
{
    check_is_killed(flood_a_file_that_had_no_name);
}

TEST(a_sweeper_notices_a_flood_behind_more_writers_than_it_follows)
{
    check_is_killed(flood_behind_many_writers);
}

TEST(a_sweeper_notices_a_flood_of_names_in_an_old_folder)
{
    check_is_killed(flood_an_old_folder);
}

TEST(a_sweeper_notices_a_flood_of_names_in_a_new_folder)
{
    check_is_killed(flood_a_new_folder);
}
