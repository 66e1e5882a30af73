/* Samplers. One is only its settings, which each launch sends. */
#pragma once

#include "client/opencl/context.h"

/* NULL unless it is one of the context's samplers. It may be any pointer at all. */
cl_sampler sampler_find(cl_context context, cl_sampler candidate);

/* As a launch's record has them. */
uint32_t sampler_settings(cl_sampler sampler);
