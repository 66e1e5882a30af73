/* The rules for a launch. The library applies them at the call, and the executor again. */
#pragma once

#include "proto/wire/arguments.h"

/* Reads the launch's geometry, label and shared memory, and `arguments` in place of its own. */
bool launch_check(const Devmux__Device *device, const Devmux__Signature *signature,
                  const Devmux__Launch *launch, const struct argument *arguments, size_t count,
                  struct status *status);

/* OpenCL C's two types that take neither a pointer nor a value, though their kinds say so. */
bool parameter_is_image(const Devmux__Parameter *parameter);
bool parameter_is_sampler(const Devmux__Parameter *parameter);
