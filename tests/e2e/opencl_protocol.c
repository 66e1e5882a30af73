/* What the executor refuses of the requests that serve the OpenCL driver, and the driver's
 * benchmark. */
#include "tests/harness/wire.h"

#include "tests/harness/process.h"
#include "tests/harness/test.h"

#define ck_refusal(reply, part)                          \
    do {                                                 \
        const Devmux__Status *status_ = (reply)->status; \
        ck_assert_ptr_nonnull(status_);                  \
        ck_assert_contains(status_->message, part);      \
    } while (0)

static const Devmux__Reply *compile(struct channel *executor, Devmux__Source source)
{
    Devmux__Compile request = DEVMUX__COMPILE__INIT;
    request.handle = 1;
    request.source = &source;
    return wire_call(executor, REQUEST(COMPILE, compile, &request), -1);
}

TEST(units_are_checked_like_source_and_need_a_platform_that_links)
{
    daemon_start(ONLY_MOCK);
    struct channel supervisor, executor;
    wire_attach("mock:0", &supervisor, &executor);
    Devmux__Header header = DEVMUX__HEADER__INIT;
    header.name = "../outside.h";
    Devmux__Unit unit = DEVMUX__UNIT__INIT;
    unit.code = (ProtobufCBinaryData){1, (uint8_t *)";"};
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.units = (Devmux__Unit *[]){&unit};
    source.n_units = 1;
    ck_refusal(compile(&executor, source), "only native source");
    source.language = DEVMUX__LANGUAGE__LANGUAGE_NATIVE;
    ck_refusal(compile(&executor, source), "does not link separately");
    unit.headers = (Devmux__Header *[]){&header};
    unit.n_headers = 1;
    ck_refusal(compile(&executor, source), "unit 1: header name");
    source.product = DEVMUX__PRODUCT__PRODUCT_OBJECT;
    ck_refusal(compile(&executor, source), "an object is made from code");
    source.product = (Devmux__Product)3;
    ck_refusal(compile(&executor, source), "not a product");
    channel_close(&executor);
    channel_close(&supervisor);
}

TEST(a_binary_is_read_within_its_size_and_a_shared_executor_takes_no_output)
{
    daemon_start(OPENCL_AND_MOCK);
    struct channel supervisor, executor;
    wire_attach("opencl:0", &supervisor, &executor);
    ck_refusal(wire_call(&executor, REQUEST(SET_OUTPUT, set_output, &empty_message), STDOUT_FILENO),
               "only a private executor");

    static const char code[] = "kernel void idle(void) {}";
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.code = (ProtobufCBinaryData){sizeof code - 1, (uint8_t *)code};
    Devmux__ReadBinary read = DEVMUX__READ_BINARY__INIT;
    read.module = 1;
    ck_refusal(wire_call(&executor, REQUEST(READ_BINARY, read_binary, &read), -1), "module");
    ck_assert_ptr_null(compile(&executor, source)->status);
    const Devmux__Reply *reply = wire_call(&executor, REQUEST(READ_BINARY, read_binary, &read), -1);
    ck_assert(!reply->status && reply->binary->data.len == reply->binary->size);
    read.offset = reply->binary->size;
    ck_refusal(wire_call(&executor, REQUEST(READ_BINARY, read_binary, &read), -1), "ends earlier");
    channel_close(&executor);
    channel_close(&supervisor);
}

/* The benchmark itself checks that the two sides agree. */
TEST(the_benchmark_compares_the_driver_with_the_same_calls_made_directly)
{
    daemon_start(OPENCL_AND_MOCK);
    const char *bench = built("bin/devmux-bench");
    struct outcome outcome =
        process_run(ARGV(bench, "--runs=1", "--device", "opencl:0", "opencl-submit"));
    ck_assert_msg(outcome.status == 0, "%s", outcome.err);
    ck_assert_contains(outcome.out, "opencl-submit  direct");
    outcome = process_run(ARGV(bench, "--device", "mock:0", "opencl-submit"));
    ck_assert_contains(outcome.err, "only OpenCL devices");
}
