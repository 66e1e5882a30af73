/* Encoding and decoding argument records. Any thread. */
#include "proto/wire/arguments.h"

#include <string.h>
#include <sys/param.h>

enum {
    SHORT_RECORD = offsetof(struct argument, handle),
    TENSOR_RECORD = offsetof(struct argument, image),
    IMAGE_RECORD = offsetof(struct argument, value),
};

/* Without a value's bytes. */
static size_t record_size(enum argument_kind kind)
{
    if (kind == ARGUMENT_IMAGE)
        return IMAGE_RECORD;
    return kind == ARGUMENT_TENSOR ? TENSOR_RECORD : SHORT_RECORD;
}

size_t arguments_encode(const struct argument *arguments, size_t count,
                        uint8_t bytes[MAX_ARGUMENT_BYTES])
{
    uint8_t *at = bytes;
    for (const struct argument *argument = arguments; argument < arguments + count; argument++) {
        memcpy(at, argument, IMAGE_RECORD);
        at += record_size(argument->kind);
        if (argument->kind == ARGUMENT_VALUE) {
            size_t padded = roundup(argument->size, 8);
            memset(at + padded - 8, 0, 8);
            memcpy(at, argument->value, argument->size);
            at += padded;
        }
    }
    return (size_t)(at - bytes);
}

/* Returns the bytes that the record takes, or 0 if it is malformed. */
static size_t decode_one(const uint8_t *at, size_t left, struct argument *argument)
{
    static const uint8_t zero[sizeof argument->zero];
    *argument = (struct argument){0};
    if (left < SHORT_RECORD)
        return 0;
    memcpy(argument, at, SHORT_RECORD);
    if (memcmp(argument->zero, zero, sizeof zero) != 0)
        return 0;
    switch (argument->kind) {
    case ARGUMENT_NULL:
    case ARGUMENT_LOCAL:
        return SHORT_RECORD;
    case ARGUMENT_SAMPLER:
        return argument->size < SAMPLER_SETTINGS ? SHORT_RECORD : 0;
    case ARGUMENT_TENSOR:
    case ARGUMENT_IMAGE:
        if (left < record_size(argument->kind) || !argument->access ||
            argument->access > ACCESS_READ_WRITE)
            return 0;
        memcpy(argument, at, TENSOR_RECORD);
        if (argument->kind == ARGUMENT_IMAGE)
            memcpy(&argument->image, at + TENSOR_RECORD, sizeof argument->image);
        return record_size(argument->kind);
    case ARGUMENT_VALUE:
        if (argument->size > (left - SHORT_RECORD) / 8 * 8)
            return 0;
        argument->value = at + SHORT_RECORD;
        return SHORT_RECORD + roundup(argument->size, 8);
    default:
        return 0;
    }
}

bool arguments_decode(ProtobufCBinaryData bytes, struct argument arguments[MAX_ARGUMENTS],
                      size_t *count, struct status *status)
{
    size_t decoded = 0;
    for (size_t at = 0; at < bytes.len; decoded++) {
        if (decoded == MAX_ARGUMENTS)
            return invalid(status, "a launch has at most %d arguments", MAX_ARGUMENTS);
        size_t size = decode_one(bytes.data + at, bytes.len - at, &arguments[decoded]);
        if (!size)
            return invalid(status, "the record of argument %zu is malformed", decoded + 1);
        at += size;
    }
    *count = decoded;
    return true;
}
