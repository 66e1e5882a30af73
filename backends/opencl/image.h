/* Images and samplers as kernels' arguments. */
#pragma once

#include "backends/backend.h"
#include "backends/opencl/api.h"

extern const struct backend_images opencl_images;

/* Each sets one argument, for the launch that the stream is given next. */
bool opencl_image_bind(struct backend_stream *stream, cl_kernel kernel, cl_uint index,
                       const struct backend_argument *argument, struct status *status);
bool opencl_sampler_bind(struct backend_stream *stream, cl_kernel kernel, cl_uint index,
                         const struct backend_argument *argument, struct status *status);

/* Comes after each launch is queued. */
bool opencl_images_write_back(struct backend_stream *stream, const struct backend_launch *launch,
                              struct status *status);
