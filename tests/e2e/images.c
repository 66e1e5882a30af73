/* The executor's own checks of images, which the OpenCL driver never lets a program reach. */
#include "proto/model/dtype.h"
#include "proto/wire/arguments.h"
#include "tests/harness/process.h"
#include "tests/harness/test.h"
#include "tests/harness/wire.h"

/* OpenCL's numbers. */
enum {
    IMAGE_2D = 0x10F1,
    IMAGE_1D = 0x10F4,
    RGBA = 0x10B5,
    FLOAT = 0x10DE,
};

enum {
    TENSOR = 1,
    IMAGE,
    MODULE,
    KERNEL,
    BYTES = 4 * 4 * 16,
};

static struct channel supervisor, executor;

/* Its failure, or "". */
static const char *outcome_of(Devmux__Request request)
{
    const Devmux__Status *status = wire_call(&executor, request, -1)->status;
    return text_of("%s", status ? status->message : "");
}

static const char *create(uint32_t type, uint32_t order, uint32_t pixel_bytes, uint64_t width)
{
    Devmux__ImageKind *kind = MESSAGE(ImageKind, image_kind, type, ACCESS_READ_WRITE);
    return outcome_of(REQUEST(
        CREATE_IMAGE, create_image,
        MESSAGE(CreateImage, create_image, IMAGE, kind, order, FLOAT, pixel_bytes, width, 4, 1)));
}

/* On a stream of its own, since it fails. */
static const char *refusal_of(struct argument first, struct argument second, struct argument third)
{
    static uint32_t stream;
    uint8_t bytes[MAX_ARGUMENT_BYTES];
    Devmux__Launch launch = DEVMUX__LAUNCH__INIT;
    launch.kernel = KERNEL;
    launch.n_range = 1;
    launch.range = &(uint64_t){1};
    launch.arguments = (ProtobufCBinaryData){
        arguments_encode((struct argument[]){first, second, third}, 3, bytes), bytes};
    wire_send(&executor, REQUEST(LAUNCH, launch, &launch, .stream = stream++), -1);
    const Devmux__Reply *reply = wire_receive(&executor);
    ck_assert(reply && reply->body_case == DEVMUX__REPLY__BODY_STREAM_FAILURE);
    return text_of("%s", reply->status->message);
}

static struct argument pixels(uint64_t image, uint64_t offset, uint64_t size)
{
    return (struct argument){ARGUMENT_IMAGE, ACCESS_READ, .size = size, TENSOR, offset, image};
}

static void hang_up(void)
{
    channel_close(&executor);
    channel_close(&supervisor);
}

TEST(an_image_is_checked_against_the_device)
{
    daemon_start(OPENCL_AND_MOCK);
    wire_attach("mock:0", &supervisor, &executor);
    ck_assert_contains(create(IMAGE_2D, RGBA, 16, 4), "mock:0 has no images");
    hang_up();
    wire_attach("opencl:0", &supervisor, &executor);
    ck_assert_contains(create(IMAGE_2D, RGBA, 4, 4), "has 16 bytes, not 4");
    ck_assert_contains(create(IMAGE_2D, RGBA, 16, 0), "from 1 byte to");
    ck_assert_contains(create(IMAGE_2D, RGBA, 16, (UINT64_C(1) << 60) + 1), "from 1 byte to");
    ck_assert_contains(create(IMAGE_2D, RGBA, 16, 1 << 20), "clCreateImage");
    ck_assert_contains(create(IMAGE_2D, 7, 16, 4), "no such image in that format");
    ck_assert_contains(create(IMAGE_1D, RGBA, 16, 4), "lacks one of its axes");
    ck_assert_contains(create(7, RGBA, 16, 4), "type is unknown");
    ck_assert_contains(
        outcome_of(REQUEST(CREATE_IMAGE, create_image, MESSAGE(CreateImage, create_image, IMAGE))),
        "access is 1, 2 or 3");
    ck_assert_str_eq(create(IMAGE_2D, RGBA, 16, 4), "");
    ck_assert_contains(create(IMAGE_2D, RGBA, 16, 4), "is not free");
    hang_up();
}

TEST(a_launchs_images_are_checked_and_a_refused_one_leaves_their_pixels_failed)
{
    static char code[] = "kernel void k(image2d_t a, image2d_t b, sampler_t s) {}";
    daemon_start(OPENCL_AND_MOCK);
    wire_attach("opencl:0", &supervisor, &executor);
    Devmux__CreateTensor tensor = DEVMUX__CREATE_TENSOR__INIT;
    tensor.handle = TENSOR;
    tensor.dtype = DTYPE_U8;
    tensor.n_shape = 1;
    tensor.shape = &(int64_t){2L * BYTES};
    Devmux__Source source = DEVMUX__SOURCE__INIT;
    source.language = DEVMUX__LANGUAGE__LANGUAGE_NATIVE;
    source.code = (ProtobufCBinaryData){strlen(code), (uint8_t *)code};
    ck_assert_str_eq(outcome_of(REQUEST(CREATE_TENSOR, create_tensor, &tensor)), "");
    ck_assert_str_eq(create(IMAGE_2D, RGBA, 16, 4), "");
    ck_assert_str_eq(
        outcome_of(REQUEST(COMPILE, compile, MESSAGE(Compile, compile, MODULE, &source))), "");
    ck_assert_str_eq(outcome_of(REQUEST(FIND_KERNEL, find_kernel,
                                        MESSAGE(FindKernel, find_kernel, KERNEL, MODULE, "k"))),
                     "");

    struct argument good = pixels(IMAGE, 0, BYTES);
    struct argument sampler = {ARGUMENT_SAMPLER};
    struct argument plain = {ARGUMENT_TENSOR, ACCESS_READ, .size = BYTES, TENSOR};
    struct argument raw = {ARGUMENT_VALUE, .size = 8, .value = "an address"};
    ck_assert_contains(refusal_of(good, pixels(IMAGE, 0, 16), sampler), "its image has 256");
    ck_assert_contains(refusal_of(good, pixels(IMAGE, BYTES + 128, BYTES), sampler), "do not fit");
    ck_assert_contains(refusal_of(good, pixels(IMAGE, BYTES, BYTES), sampler), "other bytes");
    ck_assert_contains(refusal_of(good, pixels(TENSOR, 0, BYTES), sampler), "image");
    ck_assert_contains(refusal_of(good, plain, sampler), "was given a pointer");
    ck_assert_contains(refusal_of(good, sampler, sampler), "was given a sampler");
    ck_assert_contains(refusal_of(good, good, raw), "was given 8 raw bytes");

    struct argument written = good;
    written.access = ACCESS_READ_WRITE;
    refusal_of(good, written, raw);
    ck_assert_contains(refusal_of(good, good, sampler), "that failed work left unwritten");
    hang_up();
}
