/* Keeping a loop's requests decoded. */
#include "daemon/executor/base/repeats.h"

#include "tests/unit/expect.h"

static struct repeats repeats;

/* Takes a launch as the executor does, and says whether it had to be decoded. */
static bool is_decoded(uint64_t kernel, size_t argument_bytes)
{
    static uint8_t arguments[2 * MAX_REPEATED_FRAME], bytes[2 * sizeof arguments];
    Devmux__Launch launch = DEVMUX__LAUNCH__INIT;
    launch.kernel = kernel;
    launch.arguments = (ProtobufCBinaryData){argument_bytes, arguments};
    Devmux__Request sent = REQUEST(LAUNCH, launch, &launch);
    struct frame frame = {bytes, devmux__request__pack(&sent, bytes)};
    const Devmux__Request *found = repeats_find(&repeats, &frame);
    if (found)
        ck_holds(found->launch->kernel == kernel && found->launch->arguments.len == argument_bytes);
    else
        repeats_offer(&repeats, &frame, &sent);
    return !found;
}

TEST(from_a_loops_third_step_on_nearly_none_of_its_requests_is_decoded)
{
    enum {
        COMMANDS = 30
    };
    for (int step = 0; step < 10; step++) {
        size_t decoded = 0;
        for (uint64_t kernel = 1; kernel <= COMMANDS; kernel++)
            decoded += is_decoded(kernel, 64);
        ck_assert(step < 2 ? decoded == COMMANDS : decoded <= COMMANDS / 5);
    }
    repeats_clear(&repeats);
}

TEST(a_request_is_never_taken_for_another_that_had_its_place)
{
    uint64_t seed = 1;
    size_t found = 0;
    for (int i = 0; i < 200000; i++)
        found += !is_decoded(random_below(&seed, REPEAT_PLACES), random_below(&seed, 4));
    ck_assert_uint_gt(found, 10000);
    repeats_clear(&repeats);
}

TEST(unique_and_large_requests_are_not_kept)
{
    for (uint64_t kernel = 1; kernel < 10000; kernel++)
        ck_holds(is_decoded(kernel, 64) && is_decoded(1, MAX_REPEATED_FRAME));
    for (size_t i = 0; i < REPEAT_PLACES; i++)
        ck_assert_ptr_null(repeats.places[i].kept);
}
