/* What the kubelet is to mount and set in a container. */
#pragma once

#include <jansson.h>

#include "client/kubernetes/allocation.h"
#include "client/kubernetes/kubelet.pb-c.h"

/* What every container gets, as a list of CDI's containerEdits. `torch_folder` may be NULL. */
json_t *edits_shared(const char *torch_folder, struct status *status);

/* Those, and the allocation's socket. For protobuf_c_message_free_unpacked. */
Kubelet__Edits *edits_for(const struct allocation *allocation, const json_t *shared);
