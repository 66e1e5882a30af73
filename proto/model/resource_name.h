/* The names of containers and resources: any one line of text. */
#pragma once

#include "proto/base/status.h"

#define DEFAULT_CONTAINER "localhost"

bool container_name_check(const char *container, struct status *status);
bool resource_name_check(const char *name, struct status *status);
bool model_metadata_check(const char *metadata, struct status *status);

/* "'w' on opencl:0", with the container unless that is the usual one. */
struct status resource_full_name(const char *container, const char *name, const char *device);

/* Of a tensor, or with a NULL `name` of a whole container. Always false. */
bool resource_refuse_taken(const char *container, const char *name, const char *device,
                           struct status *status);
