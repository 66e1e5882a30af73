/* Creating tensors, for a caller that has the link's lock. */
#pragma once

#include "client/lib/objects/tensor.h"

/* Waits. One on the device, of at least one DEVMUX_U8, with a handle. NULL on failure. */
struct tensor *tensor_create_bytes(struct device *device, int64_t bytes, struct status *status);
