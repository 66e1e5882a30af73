/*
 * The retire step: notices finished batches, records their commands' outcomes and tells the jobs.
 */
#pragma once

#include "daemon/executor/queue/stream.h"

/* Returns whether a stream ran dry or freed a staged piece, so that its job may send more. */
bool retire_commands(struct device *device);

/* Before the loop sleeps: has the device wake it when there is something to retire. */
void retire_request_wake(struct device *device);
