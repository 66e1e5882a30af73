/*
 * A device's named tensors, in containers. They outlive the jobs that make them. The executor has
 * the unsealed ones, and looks there first; the sealed ones are in the supervisor's catalogue.
 */
#pragma once

#include "daemon/executor/core/reply.h"
#include "daemon/executor/objects/name_table.h"

bool resources_serve(struct call call, const Devmux__Request *request, int fd,
                     struct status *status);

/* Goes on with seals and look-ups that have had to wait. Returns whether anything happened. */
bool resources_advance(struct device *device);

/* The attachment has hung up: its claims, its waiting calls and its private scopes end. */
void resources_forget(struct attachment *attachment);

void resources_clear(struct device *device);
