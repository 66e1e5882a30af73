/*
 * Transfers that the loop does in the driver's place, where it can reach the device's memory: those
 * that a stalled driver may never get to, and a lone job's staged pieces. The job fills one piece
 * while the loop empties the last, and a driver's thread would be a third to wake for each.
 */
#pragma once

#include "daemon/executor/queue/stream.h"

/* Both are about the stream's first held command. Whether it waits until the loop can do it. */
bool loop_transfer_is_worth_waiting(const struct stream *stream);
/* Whether the loop does it now, given that it waits for no other stream. */
bool loop_transfer_is_due(const struct stream *stream);

/* Does as much of it as a stream may in one turn of the loop. True when it is all done. */
bool loop_transfer_advance(struct stream *stream);
