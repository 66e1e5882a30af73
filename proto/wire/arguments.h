/*
 * A launch's arguments on the wire: a run of records, each followed by its value, if it has one,
 * padded to a multiple of 8 bytes. One `bytes` field decodes in half the time of nested messages.
 */
#pragma once

#include <stdint.h>

#include "proto/wire/bounds.h"
#include "proto/wire/message.h"

enum argument_kind {
    ARGUMENT_NULL = 0,
    ARGUMENT_TENSOR = 1,
    ARGUMENT_LOCAL = 2,
    ARGUMENT_VALUE = 3,
    ARGUMENT_IMAGE = 4, /* a tensor, with an image that says how the kernel sees it */
    ARGUMENT_SAMPLER = 5,
};

/* A sampler is only its settings, which stand in its record's `size`. */
enum {
    SAMPLER_NORMALIZED = 1,
    SAMPLER_LINEAR = 2,
    SAMPLER_ADDRESSING = 4, /* times the mode, from 0 to 4 in OpenCL's order */
    SAMPLER_SETTINGS = 5 * SAMPLER_ADDRESSING,
};

/* ACCESS_WRITE alone promises that every byte is overwritten and none is read. */
enum access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_READ_WRITE = 3,
};

struct argument {
    uint8_t kind;
    uint8_t access; /* of a tensor */
    uint8_t dtype;  /* 0 for raw bytes */
    uint8_t zero[5];
    uint64_t size;     /* bytes of tensor, local memory or value */
    uint64_t handle;   /* on the wire for a tensor only */
    uint64_t offset;   /* on the wire for a tensor only */
    uint64_t image;    /* on the wire for an image only */
    const void *value; /* never on the wire */
};

static inline bool argument_has_tensor(enum argument_kind kind)
{
    return kind == ARGUMENT_TENSOR || kind == ARGUMENT_IMAGE;
}

enum {
    MAX_ARGUMENT_BYTES = MAX_ARGUMENTS * 40 + MAX_VALUE_BYTES
};

/* The arguments must have passed launch_check. Returns the size. */
size_t arguments_encode(const struct argument *arguments, size_t count,
                        uint8_t bytes[MAX_ARGUMENT_BYTES]);

/* Values point into `bytes`. */
bool arguments_decode(ProtobufCBinaryData bytes, struct argument arguments[MAX_ARGUMENTS],
                      size_t *count, struct status *status);
