/* Argument records. */
#include "proto/wire/arguments.h"

#include <stdalign.h>

#include "proto/base/heap.h"
#include "tests/unit/expect.h"

static struct argument decoded[MAX_ARGUMENTS];
static size_t count;

static bool decode(uint8_t *bytes, size_t size)
{
    return arguments_decode((ProtobufCBinaryData){size, bytes}, decoded, &count, &status);
}

static struct argument random_argument(uint64_t *seed)
{
    static const char values[] = "abcdefghijklmnopqrstuvwxyz0123456789";
    struct argument argument = {
        .kind = random_below(seed, 6), .dtype = random_below(seed, 26), .size = test_random(seed)};
    if (argument.kind == ARGUMENT_SAMPLER) {
        argument.size %= SAMPLER_SETTINGS;
    } else if (argument_has_tensor(argument.kind)) {
        argument.image = argument.kind == ARGUMENT_IMAGE ? test_random(seed) : 0;
        argument.access = 1 + random_below(seed, 3);
        argument.handle = test_random(seed);
        argument.offset = test_random(seed);
    } else if (argument.kind == ARGUMENT_VALUE) {
        argument.size = 1 + random_below(seed, MAX_VALUE_BYTES / MAX_ARGUMENTS);
        argument.value = values + random_below(seed, 16);
    }
    return argument;
}

TEST(arguments_survive_the_wire)
{
    uint64_t seed = 5;
    alignas(8) uint8_t bytes[MAX_ARGUMENT_BYTES];
    struct argument sent[MAX_ARGUMENTS];
    for (size_t length = 0; length <= MAX_ARGUMENTS; length++) {
        for (size_t i = 0; i < length; i++)
            sent[i] = random_argument(&seed);
        ck_succeeds(decode(bytes, arguments_encode(sent, length, bytes)));
        ck_holds(count == length);
        for (size_t i = 0; i < length; i++) {
            ck_holds(memcmp(&decoded[i], &sent[i], offsetof(struct argument, value)) == 0);
            ck_holds((uintptr_t)decoded[i].value % 8 == 0);
            ck_holds(!sent[i].value || memcmp(decoded[i].value, sent[i].value, sent[i].size) == 0);
        }
    }
}

TEST(a_value_has_the_published_layout)
{
    uint8_t bytes[MAX_ARGUMENT_BYTES];
    const struct argument value = {
        .kind = ARGUMENT_VALUE, .dtype = 4, .size = 3, .handle = UINT64_MAX, .value = "xyz"};
    ck_assert_uint_eq(arguments_encode(&value, 1, bytes), 24);
    ck_assert_mem_eq(bytes, "\3\0\4\0\0\0\0\0\3\0\0\0\0\0\0\0xyz\0\0\0\0\0", 24);
}

TEST(malformed_records_are_refused)
{
    static uint8_t nulls[16 * (MAX_ARGUMENTS + 1)];
    ck_invalid(decode(nulls, sizeof nulls), "at most 256");
    ck_invalid(decode(nulls, 31), "argument 2 is malformed");
    ck_invalid(decode((uint8_t[16]){6}, 16), "malformed");
    ck_invalid(decode((uint8_t[39]){ARGUMENT_IMAGE, 1}, 39), "malformed");
    ck_invalid(decode((uint8_t[16]){ARGUMENT_SAMPLER, [8] = SAMPLER_SETTINGS}, 16), "malformed");
    ck_invalid(decode((uint8_t[16]){[7] = 1}, 16), "malformed");
    ck_invalid(decode((uint8_t[32]){ARGUMENT_TENSOR, 0}, 32), "malformed");
    ck_invalid(decode((uint8_t[32]){ARGUMENT_TENSOR, 4}, 32), "malformed");
    ck_invalid(decode((uint8_t[31]){ARGUMENT_TENSOR, 1}, 31), "malformed");
    ck_invalid(decode((uint8_t[20]){ARGUMENT_VALUE, [8] = 4}, 20), "malformed");
}

TEST(damaged_records_never_point_outside_their_bytes)
{
    uint64_t seed = 6;
    uint8_t whole[MAX_ARGUMENT_BYTES];
    for (int round = 0; round < 20000; round++) {
        struct argument sent[4];
        for (size_t i = 0; i < LENGTH(sent); i++)
            sent[i] = random_argument(&seed);
        size_t size = arguments_encode(sent, LENGTH(sent), whole);
        size -= random_below(&seed, 2) * random_below(&seed, size);
        AUTO_FREE uint8_t *bytes = memcpy(NEW_ARRAY(uint8_t, size), whole, size);
        random_bytes(&seed, bytes + random_below(&seed, size), 1);
        if (!decode(bytes, size))
            continue;
        for (size_t i = 0; i < count; i++) {
            const uint8_t *value = decoded[i].value;
            ck_holds(!value ||
                     (value <= bytes + size && decoded[i].size <= (size_t)(bytes + size - value)));
        }
    }
}
