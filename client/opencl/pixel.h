/* The image formats of OpenCL 1.2. */
#pragma once

#include "client/opencl/api.h"

enum {
    MAX_PIXEL_SIZE = 16
};

/* A power of two, or 0 if there is no such format. */
size_t pixel_size(cl_image_format format);

/* The pixel that a kernel would write for `color`: four floats or integers, as the format takes. */
void pixel_encode(cl_image_format format, const void *color, uint8_t pixel[MAX_PIXEL_SIZE]);
