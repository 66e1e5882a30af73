/* The plugin's loop. */
#pragma once

#include "client/kubernetes/tenancy.h"

/* It returns only if it cannot begin, or if the settings leave nothing to offer at the start. */
void plugin_run(struct tenancy *tenancy, const json_t *edits, const char *kubelet_folder,
                uint64_t interval_ns, struct status *status);
