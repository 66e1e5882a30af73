/* Whose a rootless container's jobs are. The accounts are in a mount namespace of the test's. */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "proto/wire/bounds.h"
#include "tests/e2e/granting.h"

/* The first uid that each range lends. */
enum {
    ALICES = 200000,
    BOBS = 300000,
    ROOTS = 400000,
    DIRECTORY_USER = ALICES + 500,
};

static void replace(const char *path, const char *text)
{
    const char *with = scratch_file(basename(path), text, strlen(text));
    if (access(path, F_OK) < 0)
        test_skip("the system lacks /etc/subuid");
    ck_assert(chmod(with, 0644) == 0 && mount(with, path, NULL, MS_BIND, NULL) == 0);
}

static struct daemon start_with_accounts(const char *policy)
{
    require_namespaces();
    ck_assert(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    replace("/etc/passwd", text_of("root:x:0:0:::\nalice:x:%d:%d:::\nbob:x:%d:%d:::\n"
                                   "dora:x:%d:%d:::\n",
                                   ALICE, ALICE, BOB, BOB, DIRECTORY_USER, DIRECTORY_USER));
    replace("/etc/group", text_of("root:x:0:\nstaff:x:%d:alice\n", STAFF));
    replace("/etc/subuid", text_of("damaged\ngone:%d:10\nalice:%d:1000\n%d:%d:1000\nroot:%d:1000\n",
                                   ALICES, ALICES, BOB, BOBS, ROOTS));
    return multi_user_start(text_of(MOCK_KERNELS "%s", policy));
}

/* Without supplementary groups, in a user namespace, as a runtime leaves a container's root. */
static const char *shown_in_container(uid_t user)
{
    const char *id = text_of("%u", user);
    struct outcome outcome = process_run(
        ARGV("setpriv", "--reuid", id, "--regid", id, "--clear-groups", "unshare", "--user",
             "--map-root-user", public_program("bin/devctl"), "show", "mock:0"));
    if (strstr(outcome.err, "unshare:"))
        test_skip("ordinary users may not make user namespaces");
    return outcome.out;
}

static int64_t known_as(uid_t uid)
{
    devmux_device *device = open_as(uid, "mock:0");
    int64_t shown = number_in(row_of(getpid()), "uid");
    devmux_device_close(device);
    WAIT_UNTIL(node_job_count() == 0);
    return shown;
}

BOTH_WAYS(subordinate_uids_share_their_owners_quota)
{
    struct daemon daemon = start_with_accounts("[default]\nmemory = 8MiB\n");
    ck_ok(try_taking(open_as(ALICE, "mock:0"), 2 * MIB));
    devmux_device *first = open_as(ALICES, "mock:0");
    ck_ok(try_taking(first, 4 * MIB));
    take_over(&daemon);
    ck_fails(try_taking(first, 4 * MIB), RESOURCE_EXHAUSTED, "is 8.0 MiB");
    ck_fails(try_taking(open_as(ALICES + 1, "mock:0"), 4 * MIB), RESOURCE_EXHAUSTED, "is 8.0 MiB");
    ck_ok(try_taking(open_as(BOBS, "mock:0"), 8 * MIB));
}

TEST(a_uid_is_its_own_unless_it_has_no_account_and_is_lent_to_an_ordinary_user)
{
    start_with_accounts("[default]\n");
    ck_assert_int_eq(known_as(ALICES + 999), ALICE);
    ck_assert_int_eq(known_as(BOBS), BOB);
    ck_assert_int_eq(known_as(ALICES + 1000), ALICES + 1000);
    ck_assert_int_eq(known_as(ALICES - 1), ALICES - 1);
    ck_assert_int_eq(known_as(DIRECTORY_USER), DIRECTORY_USER);
    ck_assert_int_eq(known_as(ROOTS), ROOTS);
    replace("/etc/subuid", text_of("bob:%d:1\n", ALICES - 1));
    ck_assert_int_eq(known_as(ALICES - 1), BOB);
}

/* Otherwise Bob's container would be in Alice's domain. */
TEST(a_uid_that_is_lent_to_two_users_is_neithers)
{
    start_with_accounts("[default]\n");
    /* As Windows would save it. */
    replace("/etc/subuid",
            text_of("root:%d:1\r\nalice:%d:5\r\nbob:%d:1\r\nroot:%d:1\r\n"
                    "gone:%d:1\r\n%d:%d:2",
                    ALICES, ALICES, ALICES + 1, ALICES + 2, ALICES + 3, ALICE, ALICES + 4));
    for (uid_t uid = ALICES; uid <= ALICES + 5; uid++)
        ck_assert_int_eq(known_as(uid), uid < ALICES + 3 ? uid : ALICE);
}

TEST(a_container_has_its_owners_groups_for_limits_and_for_admission)
{
    start_with_accounts("[group:staff]\nmemory = 3MiB\n");
    ck_assert_uint_eq(info_of(open_as(ALICES, "mock:0"))->memory_bytes, 3 * MIB);
    devmux_client *client = NULL;
    ck_fails(try_connect_as(BOBS, 0, &client), PERMISSION_DENIED, text_of("admit uid %d", BOB));
    ck_assert_contains(shown_in_container(ALICE), "3.0 MiB");
}

static void work_in_a_container(void)
{
    become(ALICES, 0);
    open_device("mock:0");
}

TEST(a_subordinate_uids_job_is_found_under_a_new_grant)
{
    start_with_accounts("[default]\n");
    const char *job = cgroup_make("job");
    cgroup_enter(job);
    pid_t container = process_fork(work_in_a_container);
    cgroup_enter(NULL);
    ck_assert_contains(DEVCTL("grant", "add", "--cgroup", job).err, "uses a device on other terms");
    process_kill(container);
}

TEST(a_subordinate_uid_is_no_administrator)
{
    struct daemon daemon = start_with_accounts("[daemon]\nadmin_group = staff\n[default]\n");
    ck_assert_int_eq(run_as(ALICES, ARGV("bin/devctl", "drain")).status, 5);
    const char *admin = text_of("%s" ADMIN_SUFFIX, daemon.socket);
    ck_assert_int_eq(chmod(admin, 0666), 0);
    ck_assert_contains(run_as(ALICES, ARGV("bin/devctl", "drain")).err, "is no administrator");
}

BOTH_WAYS(a_name_service_that_hangs_holds_up_only_containers_which_then_go_on)
{
    struct daemon daemon = start_with_accounts("[default]\n[user:alice]\nmemory = 3MiB\n");
    /* Whoever opens the file waits for the lease to end. */
    signal(SIGIO, SIG_IGN);
    AUTO_CLOSE int groups = open("/etc/group", O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(fcntl(groups, F_SETLEASE, F_WRLCK), 0);
    pid_t container = fork();
    if (!container)
        _exit(info_of(open_as(ALICES, "mock:0"))->memory_bytes != 3 * MIB);
    WAIT_UNTIL(fcntl(groups, F_GETLEASE) != F_WRLCK);
    check_works(open_as(BOB, "mock:0"));
    take_over(&daemon);
    ck_assert(process_is_alive(container) && fcntl(groups, F_SETLEASE, F_UNLCK) == 0);
    int how = -1;
    ck_assert(waitpid(container, &how, 0) == container && how == 0);
}
