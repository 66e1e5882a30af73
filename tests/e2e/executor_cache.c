/* Which device and which executor an attachment gets, and how long executors last. */
#include <pthread.h>

#include "tests/e2e/workload.h"

static void open_shared(void)
{
    check_works(open_device("mock:0"));
}

static const char *id_of(devmux_device *device)
{
    const devmux_device_info *info = NULL;
    ck_ok(devmux_device_get_info(device, &info));
    return info->id;
}

TEST(jobs_share_an_executor_that_outlasts_them)
{
    daemon_start(MOCK_KERNELS);
    pid_t jobs[] = {process_fork(open_shared), process_fork(open_shared)};
    pid_t executor = executor_of_row(0);
    ck_assert_int_eq(executor_of_row(1), executor);
    process_kill(jobs[0]);
    process_kill(jobs[1]);
    WAIT_UNTIL(node_job_count() == 0);
    open_shared();
    ck_assert_int_eq(executor_of_row(0), executor);
}

TEST(groups_and_driver_flags_keep_jobs_apart)
{
    daemon_start(MOCK_KERNELS);
    devmux_device_options blocking = {.size = sizeof blocking,
                                      .driver_flags = DEVMUX_DRIVER_WAIT_BLOCK};
    for (int round = 0; round < 2; round++) {
        devmux_device *device = NULL;
        open_device("mock:0");
        open_device_with("mock:0", 0, "sweep");
        open_device_with("mock:0", 0, "server");
        ck_ok(devmux_device_open(test_client(), "mock:0", &blocking, &device));
        ck_assert_int_eq(device_number("mock:0", "executors"), 4);
    }
    ck_assert_int_eq(device_number("mock:0", "attachments"), 8);
}

TEST(the_environment_chooses_the_device_and_the_group)
{
    daemon_start(MOCK_KERNELS "devices = 2\n");
    setenv("DEVMUX_DEVICE", "mock:1", true);
    setenv("DEVMUX_GROUP", "sweep", true);
    open_device(NULL);
    ck_assert_str_eq(text_in(entry_with(node_jobs(), "group", "sweep"), "device"), "mock:1");
}

TEST(a_private_executor_is_never_shared_and_ends_with_its_attachment)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *idle = open_device_with("mock:0", DEVMUX_DEVICE_PRIVATE, NULL);
    devmux_device *hung = open_device_with("mock:0", DEVMUX_DEVICE_PRIVATE, NULL);
    devmux_device *shared = open_device("mock:0");
    pid_t executors[] = {executor_of_row(0), executor_of_row(1)};
    ck_assert_int_eq(device_number("mock:0", "executors"), 3);
    start_hanging(hung, NULL);
    devmux_device_close(idle);
    devmux_device_close(hung);
    WAIT_UNTIL(device_number("mock:0", "executors") == 1);
    ck_assert(!process_is_alive(executors[0]) && !process_is_alive(executors[1]));
    check_works(shared);
}

TEST(only_an_executor_without_attachments_expires)
{
    daemon_start(MOCK_KERNELS "[daemon]\nidle_timeout = 50ms\n");
    devmux_device *kept = open_device_with("mock:0", 0, "kept");
    devmux_device *closed = open_device("mock:0");
    pid_t executor = executor_of_row(1);
    devmux_device_close(closed);
    WAIT_UNTIL(!process_is_alive(executor));
    check_works(kept);
    open_shared();
}

TEST(an_attach_that_races_with_expiry_works)
{
    daemon_start(MOCK_KERNELS "[daemon]\nidle_timeout = 0s\n");
    for (useconds_t i = 0; i < 50; i++) {
        devmux_device *device = open_device("mock:0");
        check_works(device);
        devmux_device_close(device);
        usleep(i * 10); /* to sweep across the race */
    }
}

static void *race_to_attach(void *start)
{
    devmux_client *client = NULL;
    devmux_device *device = NULL;
    ck_ok(devmux_connect(NULL, &client));
    pthread_barrier_wait(start);
    ck_ok(devmux_device_open(client, "mock:0", NULL, &device));
    return NULL;
}

TEST(racing_attaches_build_one_executor)
{
    daemon_start(MOCK_KERNELS);
    pthread_t threads[16];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, LENGTH(threads));
    for (size_t i = 0; i < LENGTH(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, race_to_attach, &start), 0);
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_join(threads[i], NULL);
    ck_assert_int_eq(device_number("mock:0", "attachments"), LENGTH(threads));
    ck_assert_int_eq(device_number("mock:0", "executors"), 1);
}

TEST(an_executor_that_fails_to_start_is_not_cached)
{
    struct daemon daemon = daemon_start(
        MOCK_KERNELS "devices = 2\ncontext_memory = 1MiB\n[mock:1]\nfail_open = yes\n");
    devmux_device *device = NULL;
    for (int i = 0; i < 2; i++) {
        ck_fails(devmux_device_open(test_client(), "mock:1", NULL, &device), INTERNAL,
                 "mock:1: the executor did not start: injected fault");
        /* The job is told as soon as the executor gives up, which is before it has ended. */
        WAIT_UNTIL(device_number("mock:1", "executors") == 0);
        WAIT_UNTIL(device_number("mock:1", "memory_used_bytes") == 0);
    }
    open_shared();
    const char *first = strstr(daemon_stop(daemon), "on mock:1 ended");
    ck_assert(first && strstr(first + 1, "on mock:1 ended"));
}

TEST(a_job_that_names_no_device_gets_the_least_loaded)
{
    daemon_start(MOCK_KERNELS "devices = 3\n");
    make_tensor(open_device("mock:0"), DEVMUX_U8, 64 * MIB);
    make_tensor(open_device("mock:2"), DEVMUX_U8, MIB);
    /* Fewest attachments first, and then least memory in use. */
    ck_assert_str_eq(id_of(open_device(NULL)), "mock:1");
    ck_assert_str_eq(id_of(open_device(NULL)), "mock:1");
    ck_assert_str_eq(id_of(open_device("/device:MOCK:*")), "mock:2");
    ck_assert_str_eq(id_of(open_device(NULL)), "mock:0");
}

TEST(every_form_of_name_opens_the_same_device)
{
    static const char *const names[] = {
        "mock:1",
        "MOCK:1",
        "/device:MOCK:1",
        "/device:*:1",
        "/task:0/device:MOCK:1",
        "/job:localhost/replica:0/task:0/device:MOCK:1",
        "6d6f636b-0000-0000-0000-000000000001",
        "GPU-6D6F636B-0000-0000-0000-000000000001",
    };
    daemon_start(MOCK_KERNELS "devices = 3\n");
    for (size_t i = 0; i < LENGTH(names); i++)
        ck_assert_str_eq(id_of(open_device(names[i])), "mock:1");
    ck_assert_int_eq(device_number("mock:1", "executors"), 1);
}

TEST(a_wrong_name_says_what_there_is_and_the_job_goes_on)
{
    static const char *const unknown[] = {"mock:1", "GPU:0", "/gpu:0", "0000:3b:00.0",
                                          "/job:worker/device:MOCK:0"};
    static const char *const malformed[] = {"mocks", "mock:", "mock:-1", "mock:4294967296", "/x"};
    daemon_start(MOCK_KERNELS);
    devmux_client *client = test_client();
    devmux_device *device = NULL;
    for (size_t i = 0; i < LENGTH(unknown); i++)
        ck_fails(devmux_device_open(client, unknown[i], NULL, &device), NOT_FOUND,
                 "the node has mock:0");
    for (size_t i = 0; i < LENGTH(malformed); i++)
        ck_fails(devmux_device_open(client, malformed[i], NULL, &device), INVALID_ARGUMENT,
                 "is not a device name");
    ck_fails(devmux_device_open(client, "opencl:0", NULL, &device), NOT_FOUND,
             "opencl is absent: the configuration turns it off");
    devmux_device_options options = {.size = sizeof options, .group = "\033[2J"};
    ck_fails(devmux_device_open(client, "mock:0", &options, &device), INVALID_ARGUMENT,
             "printable");
    open_shared();
}
