/* Pixels' sizes, and turning a color into a pixel. Any thread. */
#include "client/opencl/pixel.h"

#include <CL/cl_half.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "proto/base/language.h"

enum encoding {
    SIGNED_FRACTION,
    FRACTION,
    PACKED, /* three fractions in one word */
    SIGNED,
    UNSIGNED,
    HALF,
    FLOAT,
};

#define TYPE(name) [(name)-CL_SNORM_INT8]
static const struct channel_type {
    enum encoding encoding;
    uint8_t size;    /* of a channel, or of a packed pixel */
    uint8_t bits[3]; /* of a packed pixel's channels, the highest first */
} types[] = {
    TYPE(CL_SNORM_INT8) = {SIGNED_FRACTION, 1},
    TYPE(CL_SNORM_INT16) = {SIGNED_FRACTION, 2},
    TYPE(CL_UNORM_INT8) = {FRACTION, 1},
    TYPE(CL_UNORM_INT16) = {FRACTION, 2},
    TYPE(CL_UNORM_SHORT_565) = {PACKED, 2, {5, 6, 5}},
    TYPE(CL_UNORM_SHORT_555) = {PACKED, 2, {5, 5, 5}},
    TYPE(CL_UNORM_INT_101010) = {PACKED, 4, {10, 10, 10}},
    TYPE(CL_SIGNED_INT8) = {SIGNED, 1},
    TYPE(CL_SIGNED_INT16) = {SIGNED, 2},
    TYPE(CL_SIGNED_INT32) = {SIGNED, 4},
    TYPE(CL_UNSIGNED_INT8) = {UNSIGNED, 1},
    TYPE(CL_UNSIGNED_INT16) = {UNSIGNED, 2},
    TYPE(CL_UNSIGNED_INT32) = {UNSIGNED, 4},
    TYPE(CL_HALF_FLOAT) = {HALF, 2},
    TYPE(CL_FLOAT) = {FLOAT, 4},
};

/* For each channel in memory, its place in a color. An x takes no room. */
#define ORDER(name) [(name)-CL_R]
static const char *const orders[] = {
    ORDER(CL_R) = "0",         ORDER(CL_A) = "3",       ORDER(CL_RG) = "01",
    ORDER(CL_RA) = "03",       ORDER(CL_RGB) = "012",   ORDER(CL_RGBA) = "0123",
    ORDER(CL_BGRA) = "2103",   ORDER(CL_ARGB) = "3012", ORDER(CL_INTENSITY) = "0",
    ORDER(CL_LUMINANCE) = "0", ORDER(CL_Rx) = "0",      ORDER(CL_RGx) = "01",
    ORDER(CL_RGBx) = "012",
};

size_t pixel_size(cl_image_format format)
{
    size_t order = format.image_channel_order - CL_R;
    size_t type = format.image_channel_data_type - CL_SNORM_INT8;
    if (order >= LENGTH(orders) || type >= LENGTH(types))
        return 0;
    size_t channels = strlen(orders[order]);
    if ((channels == 3) != (types[type].encoding == PACKED))
        return 0;
    return channels == 3 ? types[type].size : channels * types[type].size;
}

union channel {
    float real;
    int32_t whole;
    uint32_t bits;
};

/* Saturates, and rounds to the nearest even. */
static uint32_t scale(float value, float least, uint32_t one)
{
    return isnan(value) ? 0 : (uint32_t)lrintf(MAX(least, MIN(value, 1.0F)) * (float)one);
}

static uint32_t encode_channel(const struct channel_type *type, union channel value)
{
    uint32_t most = UINT32_MAX >> (32 - 8 * type->size);
    int32_t most_signed = (int32_t)(most / 2);
    switch (type->encoding) {
    case SIGNED_FRACTION:
        return scale(value.real, -1.0F, most / 2);
    case FRACTION:
        return scale(value.real, 0.0F, most);
    case SIGNED:
        return (uint32_t)MAX(-most_signed - 1, MIN(value.whole, most_signed));
    case UNSIGNED:
        return MIN(value.bits, most);
    case HALF:
        return cl_half_from_float(value.real, CL_HALF_RTE);
    default:
        return value.bits;
    }
}

void pixel_encode(cl_image_format format, const void *color, uint8_t pixel[MAX_PIXEL_SIZE])
{
    const struct channel_type *type = &types[format.image_channel_data_type - CL_SNORM_INT8];
    const char *order = orders[format.image_channel_order - CL_R];
    union channel values[4];
    memcpy(values, color, sizeof values);
    uint32_t word = 0;
    if (type->encoding == PACKED) {
        for (size_t i = 0; i < LENGTH(type->bits); i++)
            word = word << type->bits[i] | scale(values[i].real, 0.0F, (1U << type->bits[i]) - 1);
        memcpy(pixel, &word, type->size);
        return;
    }
    for (size_t i = 0; order[i]; i++) {
        word = encode_channel(type, values[order[i] - '0']);
        memcpy(pixel + i * type->size, &word, type->size);
    }
}
