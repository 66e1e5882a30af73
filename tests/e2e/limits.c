/* What a job can grow in its executor. Past each limit comes a refusal that names it. */
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/base/heap.h"
#include "proto/wire/sealed_memory.h"
#include "tests/e2e/several.h"
#include "tests/harness/wire.h"

#define ONLY(platform) \
    WITHOUT("cuda")    \
    WITHOUT("hip") WITHOUT("opencl") WITHOUT("host") "[" platform "]\nenabled = yes\n"

static struct channel supervisor, executor;

static void check_over_limit(const Devmux__Reply *reply, const char *why)
{
    ck_assert(reply && reply->status);
    ck_assert_contains(reply->status->message, why);
    ck_assert_uint_eq(reply->status->reason, REASON_LIMIT);
}

static void send_call(struct channel *wire, Devmux__Request request, uint64_t id)
{
    request.id = id;
    wire_send(wire, request, -1);
}

static void send_resource_call(struct channel *wire, Devmux__ResourceRequest__Verb verb, int number)
{
    char name[MAX_NAME + 1];
    snprintf(name, sizeof name, "%0200d", number);
    Devmux__Resource *resource =
        MESSAGE(Resource, resource, "c", name, DEVMUX_U8, 1, (int64_t[]){0});
    send_call(
        wire,
        REQUEST(RESOURCE, resource, MESSAGE(ResourceRequest, resource_request, verb, 0, resource)),
        1);
}

/* Makes `most` such calls with different names, which succeed, and gives the next one's reply. */
static const Devmux__Reply *call_past(Devmux__ResourceRequest__Verb verb, int most)
{
    int refused = 0;
    for (int sent = 0, answered = 0; answered < most; answered++) {
        while (sent < most && sent - answered < MAX_CALLS)
            send_resource_call(&executor, verb, sent++);
        refused += wire_receive(&executor)->status != NULL;
    }
    ck_assert_int_eq(refused, 0);
    send_resource_call(&executor, verb, most);
    return wire_receive(&executor);
}

TEST(resources_and_their_list_are_limited)
{
    daemon_start(ONLY_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    check_over_limit(call_past(DEVMUX__RESOURCE_REQUEST__VERB__CREATE, MAX_RESOURCES),
                     "at most 65536 resources");
    send_resource_call(&executor, DEVMUX__RESOURCE_REQUEST__VERB__LIST, 0);
    check_over_limit(wire_receive(&executor), "the list has over 12582912 bytes");
}

TEST(claims_and_unanswered_calls_are_limited)
{
    daemon_start(ONLY_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    check_over_limit(call_past(DEVMUX__RESOURCE_REQUEST__VERB__CLAIM, MAX_CALLS),
                     "at most 1024 claims");

    /* These all wait for the first job's claims. */
    struct channel second[2];
    wire_attach("mock:0", &second[0], &second[1]);
    for (int i = 0; i <= MAX_CALLS; i++)
        send_resource_call(&second[1], DEVMUX__RESOURCE_REQUEST__VERB__CLAIM, i);
    check_over_limit(wire_receive(&second[1]), "more than 1024 calls are unanswered");
    ck_assert_ptr_null(wire_call(&executor, REQUEST(PING, ping, &empty_message), -1)->status);
    channel_close(&second[0]);
    channel_close(&second[1]);
}

TEST(host_buffers_are_limited_in_number_and_size)
{
    daemon_start(ONLY_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    struct status status;
    AUTO_CLOSE int memory = -1;
    ck_assert(sealed_memory_create("buffer", 1, &memory, &status));
    Devmux__CreateBuffer *buffer = MESSAGE(CreateBuffer, create_buffer, 1, UINT64_C(1) << 50, true);
    Devmux__Request request = REQUEST(CREATE_BUFFER, create_buffer, buffer);
    check_over_limit(wire_call(&executor, request, memory), "three quarters of the node's memory");

    request.id = buffer->size = 1;
    while (buffer->handle <= MAX_BUFFERS) {
        for (int i = 0; i < 64; i++, buffer->handle++)
            wire_send(&executor, request, memory);
        for (int i = 0; i < 64; i++)
            ck_assert_ptr_null(wire_receive(&executor)->status);
    }
    check_over_limit(wire_call(&executor, request, memory), "at most 4096 host buffers");
}

TEST(unfinished_commands_are_limited)
{
    daemon_start(MOCK_KERNELS "copy_time = 60s\n");
    wire_attach("mock:0", &supervisor, &executor);
    Devmux__CreateTensor *tensor =
        MESSAGE(CreateTensor, create_tensor, 1, DEVMUX_U8, 1, (int64_t[]){2});
    ck_assert_ptr_null(
        wire_call(&executor, REQUEST(CREATE_TENSOR, create_tensor, tensor), -1)->status);
    Devmux__Request copy = REQUEST(
        COPY, copy, MESSAGE(Copy, copy, MESSAGE(Place, place, 1), MESSAGE(Place, place, 1, 1), 1));
    for (int i = 0; i < MAX_QUEUE_DEPTH; i++)
        wire_send(&executor, copy, -1);
    ck_assert_ptr_null(wire_call(&executor, REQUEST(PING, ping, &empty_message), -1)->status);
    wire_send(&executor, copy, -1);
    check_over_limit(wire_receive(&executor), "more than 2048 unfinished commands");
}

TEST(a_graph_cannot_hold_a_graph)
{
    daemon_start(ONLY_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    Devmux__Request inner =
        REQUEST(CREATE_GRAPH, create_graph, MESSAGE(CreateGraph, create_graph, 2));
    uint8_t bytes[32];
    ProtobufCBinaryData node = {devmux__request__pack(&inner, bytes), bytes};
    const Devmux__Reply *reply = wire_call(
        &executor,
        REQUEST(CREATE_GRAPH, create_graph, MESSAGE(CreateGraph, create_graph, 1, 1, &node)), -1);
    ck_assert(reply->status && reply->status->code == CODE_INVALID_ARGUMENT);
}

TEST(the_nodes_of_all_graphs_are_limited)
{
    daemon_start(ONLY_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    Devmux__CreateTensor *tensor =
        MESSAGE(CreateTensor, create_tensor, 1, DEVMUX_U8, 1, (int64_t[]){1});
    ck_assert_ptr_null(
        wire_call(&executor, REQUEST(CREATE_TENSOR, create_tensor, tensor), -1)->status);
    static uint8_t bytes[32];
    static ProtobufCBinaryData nodes[MAX_GRAPH_NODES];
    size_t size = devmux__request__pack(
        &REQUEST(FILL, fill, MESSAGE(Fill, fill, 1, 0, 1, {1, (uint8_t[]){7}})), bytes);
    for (size_t i = 0; i < LENGTH(nodes); i++)
        nodes[i] = (ProtobufCBinaryData){size, bytes};
    Devmux__CreateGraph *graph = MESSAGE(CreateGraph, create_graph, 2, LENGTH(nodes), nodes);
    Devmux__Request request = REQUEST(CREATE_GRAPH, create_graph, graph);
    for (int i = 0; i < MAX_KEPT_GRAPH_NODES / MAX_GRAPH_NODES; i++, graph->handle++)
        ck_assert_ptr_null(wire_call(&executor, request, -1)->status);
    graph->n_nodes = 1;
    check_over_limit(wire_call(&executor, request, -1), "1048576");
}

/* The compiler waits for ever to read it. */
static char *endless_source(void)
{
    const char *fifo = scratch_path("endless.h");
    ck_assert_int_eq(mkfifo(fifo, 0600), 0);
    return text_of("#include \"%s\"\nkernel void k(void) {}\n", fifo);
}

static void check_child_is_killed(const char *id)
{
    devmux_device *device = open_device(id);
    devmux_module *module = NULL;
    ck_fails(devmux_module_compile(device, endless_source(), NULL, &module), RESOURCE_EXHAUSTED,
             "ran past its limit of 100.0 ms (compile_timeout)");
    ck_reason(LIMIT);
    make_tensor(device, DEVMUX_U8, 1);
}

TEST(a_compiler_in_a_child_is_killed_at_the_time_limit)
{
    daemon_start("[daemon]\ncompile_timeout = 100ms\n" WITHOUT("cuda") WITHOUT("hip"));
    check_child_is_killed("host:0");
    check_child_is_killed("opencl:0");
}

/* With no cache to pass the result through, PoCL compiles in the executor. */
static void start_compiling_in_driver(void)
{
    setenv("POCL_KERNEL_CACHE", "0", true);
    daemon_start("[daemon]\ncompile_timeout = 100ms\n" ONLY("opencl"));
}

TEST(a_compiler_in_the_driver_ends_its_executor_at_the_time_limit)
{
    start_compiling_in_driver();
    devmux_module *module = NULL;
    ck_fails(devmux_module_compile(open_device("opencl:0"), endless_source(), NULL, &module),
             UNAVAILABLE, "ran past its limit of 100.0 ms (compile_timeout)");
    ck_reason(EXECUTOR_LOST);
    make_tensor(open_device("opencl:0"), DEVMUX_U8, 1);
}

TEST(named_tensors_outlast_a_compiler_in_the_driver_that_does_not_end)
{
    start_compiling_in_driver();
    devmux_device *device = open_device("opencl:0");
    ck_ok(devmux_resource_create(device, NULL, "w", make_bytes(device, 0, "abc", 3), 0));
    devmux_module *module = NULL;
    ck_fails(devmux_module_compile(device, endless_source(), NULL, &module), UNAVAILABLE,
             "(compile_timeout)");
    ck_holds(look_up(open_device("opencl:0"), NULL, "w"), "abc", 3);
}

static void send_source(char *code, size_t size, uint64_t id)
{
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.code = (ProtobufCBinaryData){size, (uint8_t *)code};
    send_call(&executor, REQUEST(COMPILE, compile, MESSAGE(Compile, compile, id, &source)), id);
}

TEST(source_is_limited_in_one_module_and_while_it_waits_to_compile)
{
    daemon_start(ONLY("host"));
    wire_attach("host:0", &supervisor, &executor);
    char *endless = endless_source();
    send_source(endless, strlen(endless), 1);

    AUTO_FREE char *large = memset(must(malloc(MAX_SOURCE_BYTES)), ' ', MAX_SOURCE_BYTES);
    send_source(large, MAX_SOURCE_BYTES, 2);
    check_over_limit(wire_receive(&executor), "the limit is 64.0 MiB");
    for (uint64_t id = 3; id <= 6; id++)
        send_source(large, MAX_SOURCE_BYTES - 8 - id, id);
    const Devmux__Reply *reply = wire_receive(&executor);
    check_over_limit(reply, "would wait to compile, and the limit is 256.0 MiB");
    ck_assert_uint_eq(reply->id, 6);
}

TEST(what_a_job_left_to_compile_holds_up_nobody)
{
    daemon_start(ONLY("host"));
    devmux_device *neighbour = open_device("host:0");
    wire_attach("host:0", &supervisor, &executor);
    const char *gate = scratch_path("gate.h");
    ck_assert_int_eq(mkfifo(gate, 0600), 0);
    char *sources[] = {text_of("#include \"%s\"\n#error over\n", gate), endless_source()};
    for (size_t i = 0; i < LENGTH(sources); i++)
        send_source(sources[i], strlen(sources[i]), 1 + i);
    ck_assert_ptr_null(wire_call(&executor, REQUEST(PING, ping, &empty_message), -1)->status);
    shutdown(executor.fd, SHUT_WR);
    ck_assert_ptr_null(wire_receive(&executor));

    close(open(gate, O_WRONLY));
    make_kernel(neighbour, "kernel void k(global int *x) {}", "k");
}
