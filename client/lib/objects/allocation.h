/* Creating tensors, for a caller that has the link's lock. */
#pragma once

#include "client/lib/objects/tensor.h"

/* Waits. At least one byte on the device, under no tensor, with one reference. NULL on failure. */
struct storage *storage_allocate(struct device *device, int64_t bytes, struct status *status);
