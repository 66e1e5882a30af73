/*
 * Keeping copies moving beside work that may never end. Such work keeps its job's window or turn,
 * and on a CPU device it may have all the threads that the driver copies with.
 */
#pragma once

#include "daemon/executor/queue/stream.h"

/* Marks the batches that the device has been running for long. Called at intervals. */
void stalls_find(struct device *device, uint64_t now);
/* For a batch that is being retired. */
void stall_forget(struct stream *stream, const struct batch *batch);

/*
 * Whether the stream's first held command, which waits for no other, may go past the scheduler.
 * Only a copy to or from the host and zeroing may, one at a time, and they are still charged.
 */
bool stall_lets_pass(const struct stream *stream);
