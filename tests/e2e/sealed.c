/* Sealed tensors: protected, shared by a domain's executors, and charged once. */
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>

#include "proto/wire/message.h"
#include "tests/e2e/gpu_doubles.h"
#include "tests/harness/tensors.h"
#include "tests/harness/users.h"
#include "tests/harness/wire.h"

#define QUICK_END "[daemon]\nidle_timeout = 0s\n"

static void seal(devmux_device *device, const char *name, int64_t bytes, uint32_t word)
{
    devmux_tensor *tensor = make_words(device, bytes / 4, word);
    ck_ok(devmux_resource_create(device, NULL, name, tensor,
                                 DEVMUX_RESOURCE_SEALED | DEVMUX_RESOURCE_REPLACE));
    ck_holds_only(tensor, word);
    devmux_tensor_destroy(tensor);
}

static devmux_device *open_alone(const char *id)
{
    return open_device_with(id, DEVMUX_DEVICE_PRIVATE, NULL);
}

static int64_t used(void)
{
    return device_number("mock:0", "memory_used_bytes");
}

static void check_a_crash_harms_nothing(const char *id)
{
    devmux_device *device = open_device(id);
    pid_t executor = executor_of_row(0);
    seal(device, "large", 3 * MIB, 7);
    seal(device, "small", 12, 8);
    devmux_device *alone = open_alone(id);
    devmux_tensor *held = look_up(alone, NULL, "large");
    kill(executor, SIGKILL);
    WAIT_UNTIL(!process_is_alive(executor) && node_job_count() == 1);
    ck_holds_only(held, 7);
    ck_holds_only(look_up(alone, NULL, "small"), 8);
    devmux_device_close(alone);
    devmux_device_close(device);
    device = open_device(id);
    ck_holds_only(look_up(device, NULL, "large"), 7);
    devmux_device_close(device);
}

TEST(sealed_tensors_outlast_a_crash)
{
    daemon_start(MOCK_KERNELS);
    check_a_crash_harms_nothing("mock:0");
}

TEST(sealed_tensors_outlast_a_crash_where_each_executor_has_a_copy)
{
    daemon_start(MOCK_KERNELS "copies_sealed = yes\n");
    check_a_crash_harms_nothing("mock:0");
}

VENDORS_TEST(sealed_tensors_outlast_a_gpus_executor)
{
    double_start();
    check_a_crash_harms_nothing(gpu(0));
}

ON_DOUBLE(sealed_tensors_outlast_a_gpus_executor, rocm7)

/* The daemon is told that it only reads. The mock and the doubles go by the kernel's name. */
static void scribble_on(devmux_device *device, const char *id, devmux_tensor *tensor)
{
    static const char source[] = "kernel void scribbles(global uint *own, global const uint *w) {"
                                 "    own[((ulong)w - (ulong)own) / 4] = 0; }";
    if (strcmp(id, "cuda:0") == 0 || strcmp(id, "hip:0") == 0)
        ck_ok(devmux_launch(named_kernel(device, "scribbles"), DEVMUX_RANGE(1),
                            DEVMUX_ARGS(DEVMUX_IN(tensor))));
    else
        ck_ok(devmux_launch(make_kernel(device, source, "scribbles"), DEVMUX_RANGE(1),
                            DEVMUX_ARGS(make_words(device, 1, 0), tensor)));
}

static void check_a_stray_write_harms_no_other_job(const char *id, bool is_shared)
{
    static const int64_t sizes[] = {16, 3 * MIB}; /* packed, and alone */
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        devmux_device *culprit = open_alone(id), *reader = open_alone(id);
        seal(culprit, "w", sizes[i], 7);
        devmux_tensor *own = look_up(culprit, NULL, "w"), *held = look_up(reader, NULL, "w");
        scribble_on(culprit, id, own);
        if (is_shared) {
            ck_assert_int_ne(devmux_device_sync(culprit), DEVMUX_OK);
            ck_assert_int_ne(devmux_tensor_read(own, &(char){0}, 1), DEVMUX_OK);
        } else {
            ck_ok(devmux_device_sync(culprit));
            ck_assert_int_eq(first_other_word_in(own, 7), 0);
        }
        devmux_device_close(culprit);
        ck_holds_only(held, 7);
        devmux_device_close(reader);
        ck_holds_only(look_up(reader = open_alone(id), NULL, "w"), 7);
        devmux_device_close(reader);
    }
}

#define CPUS WITHOUT("cuda") WITHOUT("hip")
#define SCRIBBLING_MOCK MOCK_KERNELS "kernel_fault.scribbles = scribble\n"

TEST(a_stray_write_to_a_sealed_tensor_faults_on_the_cpu)
{
    daemon_start(CPUS);
    check_a_stray_write_harms_no_other_job("host:0", true);
    check_a_stray_write_harms_no_other_job("opencl:0", true);
}

TEST(a_stray_write_to_a_sealed_tensor_faults_on_the_mock)
{
    daemon_start(SCRIBBLING_MOCK);
    check_a_stray_write_harms_no_other_job("mock:0", true);
}

DOUBLE_TEST(a_stray_write_to_a_sealed_tensor_faults, cuda13)
{
    double_start();
    check_a_stray_write_harms_no_other_job(gpu(0), true);
}

ON_DOUBLE(a_stray_write_to_a_sealed_tensor_faults, rocm7)

TEST(a_stray_write_harms_only_the_culprits_copy_on_opencl)
{
    daemon_start(CPUS "[opencl]\nin_place = no\n");
    check_a_stray_write_harms_no_other_job("opencl:0", false);
    ck_assert_contains(DEVCTL("show", "opencl:0").out, "does not work in place");
}

TEST(a_stray_write_harms_only_the_culprits_copy_on_the_mock)
{
    daemon_start(SCRIBBLING_MOCK "copies_sealed = yes\n");
    check_a_stray_write_harms_no_other_job("mock:0", false);
}

VENDORS_TEST(a_stray_write_harms_only_the_culprits_copy)
{
    setenv("DOUBLE_NO_EXPORT", "1", true);
    double_start();
    check_a_stray_write_harms_no_other_job(gpu(0), false);
}

TEST(a_sealed_tensor_is_charged_once_until_its_last_user_lets_go)
{
    daemon_start(MOCK_KERNELS QUICK_END "[default]\nmemory = 12MiB\n");
    devmux_device *maker = open_alone("mock:0"), *users[3];
    devmux_tensor *held[LENGTH(users)], *more = NULL;
    seal(maker, "w", 8 * MIB, 7);
    devmux_device_close(maker);
    for (size_t i = 0; i < LENGTH(users); i++)
        held[i] = look_up(users[i] = open_alone("mock:0"), NULL, "w");
    WAIT_UNTIL(used() == 8 * MIB);
    ck_ok(devmux_resource_delete(users[0], NULL, "w"));
    devmux_device_close(users[1]);
    devmux_tensor_destroy(held[0]);
    ck_fails(devmux_tensor_create(users[0], DEVMUX_U8, DEVMUX_SHAPE(8 * MIB), &more),
             RESOURCE_EXHAUSTED, "quota");
    ck_holds_only(held[2], 7);
    devmux_tensor_destroy(held[2]);
    make_tensor(users[0], DEVMUX_U8, 8 * MIB);
    devmux_device_close(users[0]);
    WAIT_UNTIL(used() == 0);
}

TEST(each_executor_pays_for_its_copy_where_memory_cannot_be_shared)
{
    daemon_start(MOCK_KERNELS "copies_sealed = yes\n" QUICK_END);
    devmux_device *first = open_alone("mock:0"), *second = open_alone("mock:0");
    seal(first, "w", 10 * MIB, 7);
    ck_holds_only(look_up(first, NULL, "w"), 7);
    ck_holds_only(look_up(second, NULL, "w"), 7);
    WAIT_UNTIL(used() == 20 * MIB);
    devmux_device_close(first);
    devmux_device_close(second);
    WAIT_UNTIL(used() == 0);
}

TEST(small_sealed_tensors_of_several_executors_share_a_page)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *devices[] = {open_device("mock:0"), open_alone("mock:0")};
    seal(devices[0], "first", 4, 1);
    devmux_tensor *first = look_up(devices[1], NULL, "first");
    for (uint32_t i = 0; i < 40; i++)
        seal(devices[i % 2], text_of("%u", i), 1000, i);
    for (uint32_t i = 0; i < 40; i++)
        ck_holds_only(look_up(devices[1], NULL, text_of("%u", i)), i);
    ck_holds_only(first, 1);
    WAIT_UNTIL(used() == 2 * MIB);
}

static void check_is_writable(devmux_tensor *tensor, uint32_t word)
{
    ck_holds_only(tensor, word);
    ck_ok(devmux_tensor_fill(tensor, &(uint32_t){word + 1}, 4));
    ck_holds_only(tensor, word + 1);
}

TEST(a_seal_with_no_room_fails_and_leaves_the_tensor_and_the_name_as_they_were)
{
    static const uint32_t flags = DEVMUX_RESOURCE_SEALED | DEVMUX_RESOURCE_REPLACE;
    daemon_start(MOCK_KERNELS "memory = 14MiB\n");
    devmux_device *device = open_device("mock:0"), *isolated = NULL;
    devmux_tensor *large = make_words(device, 2 * MIB, 7), *none = NULL;
    seal(device, "sealed", 4, 1);
    ck_ok(devmux_resource_create(device, NULL, "open", make_words(device, 1, 2), 0));
    static const char *const names[] = {"new", "sealed", "open"};
    for (size_t i = 0; i < LENGTH(names); i++)
        ck_fails(devmux_resource_create(device, NULL, names[i], large, flags), RESOURCE_EXHAUSTED,
                 "room for a second copy");
    ck_fails(devmux_resource_lookup(device, NULL, "new", &none), NOT_FOUND, "no tensor");
    ck_holds_only(look_up(device, NULL, "sealed"), 1);
    check_is_writable(look_up(device, NULL, "open"), 2);
    check_is_writable(large, 7);

    ck_fails(devmux_model_create(device, "m", 1, names, &large, NULL, 0), RESOURCE_EXHAUSTED,
             "room for a second copy");
    ck_ok(devmux_device_rename(device, "/job:a", DEVMUX_RENAME_ISOLATE, &isolated));
    ck_fails(devmux_resource_create(isolated, NULL, "w", large, flags), RESOURCE_EXHAUSTED,
             "room for a second copy");
    ck_ok(devmux_resource_create(device, NULL, "large", large, 0));
    ck_fails(devmux_resource_seal(device, NULL, "large"), RESOURCE_EXHAUSTED,
             "room for a second copy");
    check_is_writable(look_up(device, NULL, "large"), 8);
}

TEST(a_tensor_whose_bytes_have_failed_is_sealed_only_once_they_are_written_again)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *writer = open_device("mock:0"), *sealer = open_device("mock:0");
    devmux_tensor *whole = make_words(writer, 256, 1);
    ck_ok(devmux_resource_create(writer, NULL, "w", make_view(whole, 0, DEVMUX_U32, 1), 0));
    launch(writer, "fail", make_view(whole, 512, DEVMUX_U32, 1));
    ck_fails(devmux_device_sync(writer), INTERNAL, "injected fault");
    ck_fails(devmux_resource_seal(sealer, NULL, "w"), INTERNAL, "bytes that have failed");
    ck_ok(devmux_tensor_fill(whole, &(uint32_t){2}, 4));
    ck_ok(devmux_resource_seal(sealer, NULL, "w"));
    ck_holds_only(look_up(open_alone("mock:0"), NULL, "w"), 2);
}

TEST(a_models_memory_is_sealed_under_its_other_names_too)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_tensor *tensor = make_words(device, 1, 7);
    ck_ok(devmux_resource_create(device, NULL, "earlier", tensor, 0));
    ck_ok(devmux_model_create(device, "m", 1, (const char *[]){"w"}, &tensor, NULL, 0));
    ck_holds_only(look_up(open_alone("mock:0"), NULL, "earlier"), 7);
}

TEST(a_models_metadata_may_pass_a_frame_of_the_ring_but_not_its_limit)
{
    static const size_t sizes[] = {MAX_RING_FRAME - 64, MAX_RING_FRAME, MAX_MODEL_METADATA};
    const char *names[] = {"w"};
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    AUTO_FREE char *text = calloc(1, MAX_FRAME + 1);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        devmux_tensor *tensor = make_words(device, 1, 7);
        memset(text, 'a', sizes[i]);
        ck_ok(devmux_model_create(device, "m", 1, names, &tensor, text, DEVMUX_RESOURCE_REPLACE));
        AUTO_FREE devmux_resource_info **list = NULL;
        size_t count = 0;
        ck_ok(devmux_resource_list(device, &list, &count));
        ck_assert_uint_eq(count, 1);
        ck_assert(strcmp(list[0]->metadata, text) == 0);
    }
    devmux_tensor *tensor = make_words(device, 1, 8);
    memset(text, 'a', MAX_FRAME);
    ck_fails(devmux_model_create(device, "m", 1, names, &tensor, text, DEVMUX_RESOURCE_REPLACE),
             RESOURCE_EXHAUSTED, "metadata has at most");
    ck_holds_only(look_up(device, "m", "w"), 7);
}

TEST(a_graph_from_before_a_seal_keeps_the_old_memory_until_it_ends)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *device = open_device("mock:0");
    devmux_tensor *weights = make_words(device, MIB, 7), *copy = make_words(device, MIB, 0);
    devmux_graph *graph = NULL;
    ck_ok(devmux_graph_begin(device));
    ck_ok(devmux_tensor_copy_with(copy, weights, ASYNC_ON(NULL)));
    ck_ok(devmux_graph_end(device, &graph));
    ck_ok(devmux_resource_create(device, NULL, "w", weights, DEVMUX_RESOURCE_SEALED));
    devmux_tensor_destroy(make_words(device, MIB, 9));
    ck_ok(devmux_graph_replay(graph, NULL, 0, NULL));
    ck_holds_only(copy, 7);
    devmux_graph_destroy(graph);
    WAIT_UNTIL(stats_of(device).bytes_in_use == 4 * MIB);
}

TEST(a_group_sees_the_domains_sealed_tensors_and_keeps_its_own)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *plain = open_device("mock:0"), *group = open_device_with("mock:0", 0, "g");
    devmux_tensor *tensor = NULL;
    seal(plain, "w", 4, 1);
    ck_holds_only(look_up(group, NULL, "w"), 1);
    ck_fails(devmux_resource_delete(group, NULL, "w"), NOT_FOUND, "not this group's");
    seal(group, "w", 4, 2);
    seal(group, "own", 4, 3);
    ck_holds_only(look_up(group, NULL, "w"), 2);
    ck_holds_only(look_up(plain, NULL, "w"), 1);
    ck_fails(devmux_resource_lookup(plain, NULL, "own", &tensor), NOT_FOUND, "no tensor");
}

TEST(a_sealed_name_has_one_value_among_executors)
{
    daemon_start(MOCK_KERNELS);
    devmux_device *first = open_device("mock:0"), *second = open_alone("mock:0");
    devmux_tensor *other = make_words(second, 1, 2);
    seal(first, "w", 4, 1);
    ck_fails(devmux_resource_create(second, NULL, "w", other, 0), ALREADY_EXISTS, "already exists");
    seal(second, "w", 4, 3);
    ck_holds_only(look_up(first, NULL, "w"), 3);
    ck_ok(devmux_resource_create(second, NULL, "w", other, DEVMUX_RESOURCE_REPLACE));
    ck_fails(devmux_resource_lookup(first, NULL, "w", &other), NOT_FOUND, "no tensor");
}

TEST(nothing_is_sealed_under_a_name_that_another_executor_has_unsealed)
{
    static const uint32_t flags = DEVMUX_RESOURCE_SEALED | DEVMUX_RESOURCE_REPLACE;
    daemon_start(MOCK_KERNELS);
    devmux_device *shared = open_device("mock:0"), *alone = open_alone("mock:0");
    devmux_tensor *tensor = make_words(alone, 1, 2);
    ck_ok(devmux_resource_create(shared, "c", "w", make_words(shared, 1, 1), 0));
    ck_fails(devmux_resource_create(alone, "c", "w", tensor, flags), FAILED_PRECONDITION,
             "another executor has an unsealed tensor 'w' on mock:0 in container 'c'");
    ck_fails(devmux_model_create(alone, "c", 1, (const char *[]){"x"}, &tensor, NULL,
                                 DEVMUX_RESOURCE_REPLACE),
             FAILED_PRECONDITION, "another executor has unsealed tensors");
    ck_ok(devmux_resource_create(alone, "c", "w", tensor, 0));
    ck_fails(devmux_resource_seal(alone, "c", "w"), FAILED_PRECONDITION, "another executor");
    check_is_writable(tensor, 2);
    ck_holds_only(look_up(shared, "c", "w"), 1);
    devmux_device *group = open_device_with("mock:0", 0, "g");
    ck_ok(devmux_resource_create(group, "c", "w", make_words(group, 1, 4), flags));

    ck_ok(devmux_resource_delete(shared, "c", "w"));
    ck_ok(devmux_resource_seal(alone, "c", "w"));
    ck_holds_only(look_up(shared, "c", "w"), 3);
}

TEST(a_name_that_is_no_longer_unsealed_can_be_sealed_by_any_executor)
{
    static const char *const names[] = {"cleaned", "sealed", "model", "crashed"};
    daemon_start(MOCK_KERNELS);
    devmux_device *shared = open_device("mock:0");
    pid_t executor = executor_of_row(0);
    devmux_device *alone = open_alone("mock:0");
    devmux_tensor *tensor = make_words(shared, 1, 1);
    for (size_t i = 0; i < LENGTH(names); i++)
        ck_ok(devmux_resource_create(shared, names[i], "w", make_words(shared, 1, 1), 0));
    ck_ok(devmux_resource_cleanup(shared, "cleaned"));
    ck_ok(devmux_resource_seal(shared, "sealed", "w"));
    ck_ok(devmux_model_create(shared, "model", 1, names, &tensor, NULL, DEVMUX_RESOURCE_REPLACE));
    tensor = make_words(alone, 1, 2);
    for (size_t i = 0; i < LENGTH(names); i++) {
        if (i == LENGTH(names) - 1) {
            kill(executor, SIGKILL);
            WAIT_UNTIL(node_job_count() == 1);
        }
        ck_ok(
            devmux_model_create(alone, names[i], 1, names, &tensor, NULL, DEVMUX_RESOURCE_REPLACE));
    }
}

TEST(a_name_that_is_deleted_while_it_is_being_created_hides_no_sealed_tensor)
{
    static const Devmux__ResourceRequest__Verb verbs[] = {DEVMUX__RESOURCE_REQUEST__VERB__CREATE,
                                                          DEVMUX__RESOURCE_REQUEST__VERB__DELETE};
    struct daemon daemon = daemon_start(MOCK_KERNELS);
    struct channel supervisor, executor;
    wire_attach("mock:0", &supervisor, &executor);
    Devmux__Resource *empty =
        MESSAGE(Resource, resource, "localhost", "w", DEVMUX_U8, 1, (int64_t[]){0});
    kill(daemon.process.pid, SIGSTOP);
    for (size_t i = 0; i < LENGTH(verbs); i++) {
        Devmux__Request request = REQUEST(
            RESOURCE, resource, MESSAGE(ResourceRequest, resource_request, verbs[i], 0, empty));
        request.id = 100 + i;
        wire_send(&executor, request, -1);
    }
    wire_call(&executor, REQUEST(PING, ping, &empty_message), -1);
    kill(daemon.process.pid, SIGCONT);
    for (size_t i = 0; i < LENGTH(verbs); i++)
        ck_assert_ptr_null(wire_receive(&executor)->status);
    seal(open_alone("mock:0"), "w", 4, 7);
    ck_holds_only(look_up(open_device("mock:0"), NULL, "w"), 7);
    channel_close(&executor);
    channel_close(&supervisor);
}

static const char *claimed, *made; /* paths that the creators make */

static devmux_code create_for_ever(void *context, devmux_device *device, devmux_tensor **tensor)
{
    (void)device;
    (void)tensor;
    mkdir(context, 0700);
    pause();
    return DEVMUX_INTERNAL;
}

static devmux_code create_once(void *context, devmux_device *device, devmux_tensor **tensor)
{
    *tensor = make_words(device, MIB, 7);
    return mkdir(context, 0700) == 0 ? DEVMUX_OK : DEVMUX_INTERNAL;
}

static void *race_for_name(void *device)
{
    devmux_tensor *tensor = NULL;
    devmux_resource_lookup_or_create(device, NULL, "w", create_once, (void *)made,
                                     DEVMUX_RESOURCE_SEALED, &tensor);
    return tensor;
}

static void *claim_for_ever(void *device)
{
    devmux_resource_lookup_or_create(device, NULL, "w", create_for_ever, (void *)claimed,
                                     DEVMUX_RESOURCE_SEALED, &(devmux_tensor *){NULL});
    return NULL;
}

static void start_creating(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, claim_for_ever, open_alone("mock:0"));
    WAIT_UNTIL(access(claimed, F_OK) == 0);
}

TEST(one_of_several_executors_creates_a_sealed_tensor_once_the_first_has_died)
{
    daemon_start(MOCK_KERNELS);
    claimed = scratch_path("claimed");
    made = scratch_path("made");
    pid_t first = process_fork(start_creating);
    pthread_t threads[4];
    for (size_t i = 0; i < LENGTH(threads); i++)
        pthread_create(&threads[i], NULL, race_for_name,
                       i < 2 ? open_alone("mock:0") : open_device("mock:0"));
    ck_assert_int_ne(access(made, F_OK), 0);
    process_kill(first);
    for (size_t i = 0; i < LENGTH(threads); i++) {
        void *tensor = NULL;
        pthread_join(threads[i], &tensor);
        ck_holds_only(tensor, 7);
    }
}

TEST(a_reset_discards_sealed_tensors_that_no_executor_holds_and_says_so)
{
    daemon_start(MOCK_KERNELS QUICK_END);
    devmux_device *device = open_device("mock:0");
    seal(device, "w", 4, 1);
    devmux_device_close(device);
    WAIT_UNTIL(device_number("mock:0", "executors") == 0);
    ck_assert_contains(DEVCTL("tensor", "list").out, "uint32");
    WAIT_UNTIL(device_number("mock:0", "executors") == 0);
    ck_assert_str_eq(DEVCTL("reset", "mock:0").out, "Discarded the named tensors on mock:0.\n");
    ck_assert_int_eq(used(), 0);
    ck_fails(devmux_resource_lookup(open_device("mock:0"), NULL, "w", &(devmux_tensor *){NULL}),
             NOT_FOUND, "device was reset");
}

TEST(sealed_tensors_pass_between_a_domains_sandboxes_and_to_no_other_domain)
{
    multi_user_start(MOCK_KERNELS "[default]\n");
    devmux_device *alone = NULL;
    seal(open_as(ALICE, "mock:0"), "w", 3 * MIB, 7);
    ck_ok(devmux_device_open(connect_as(ALICE), "mock:0",
                             OPTIONS(device, .flags = DEVMUX_DEVICE_PRIVATE), &alone));
    ck_holds_only(look_up(alone, NULL, "w"), 7);
    ck_fails(devmux_resource_lookup(open_as(BOB, "mock:0"), NULL, "w", &(devmux_tensor *){NULL}),
             NOT_FOUND, "no tensor 'w'");
}
