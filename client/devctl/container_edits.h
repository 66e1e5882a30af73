/* What a container needs besides a socket, in the form of CDI's containerEdits. */
#pragma once

#include <jansson.h>

#include "proto/base/status.h"

#define SOCKET_FOLDER_INSIDE "/run/devmux"

/* Mounts `host`, read-only, as `name` in the container's `folder`; with no name, as that folder. */
void container_add_mount(json_t *mounts, const char *host, const char *folder, const char *name);

/* libdevmux and the OpenCL driver, with the library that they need. */
bool container_add_libraries(json_t *mounts, struct status *status);

/* The edits that make devmux the container's OpenCL platform. */
json_t *container_opencl(void);

/* Those that make it PyTorch's "cuda", with a folder from python -m devmux.torch.containers. */
json_t *container_torch(const char *folder, struct status *status);
