/* The peer: PoCL's remote driver, and its server pocld, which the PATH leads to. */
#pragma once

#include "tests/bench/icd_device.h"

bool peer_is_installed(void);

/*
 * Moves this process, which must have one thread, to a network of its own, and starts pocld there.
 * That ends with this process.
 */
bool peer_start(struct status *status);

/* The server's first device, whatever `info` says. */
bool peer_find_device(const devmux_device_info *info, cl_device_id *id, struct status *status);
