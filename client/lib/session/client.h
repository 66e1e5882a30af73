/* The connection to the supervisor. Each function takes and drops the client's lock. */
#pragma once

#include "client/lib/base/error.h"
#include "client/lib/base/listing.h"
#include "client/lib/link/link.h"

/* As devmux_connect. Unless it `renumbers`, it sees all the node's devices, by the node's names. */
devmux_code client_connect(const devmux_connect_options *options, bool renumbers,
                           devmux_client **client);

bool client_call(devmux_client *client, Devmux__Request *request, Devmux__Reply__BodyCase expected,
                 struct answer *answer, struct status *status);

/* The same, with a descriptor. */
bool client_pass(devmux_client *client, Devmux__Request *request, int fd,
                 Devmux__Reply__BodyCase expected, struct answer *answer, struct status *status);

/* The client will close the device when it disconnects. */
bool client_adopt(devmux_client *client, devmux_device *device, struct status *status);

/* Another connection to the same daemon, past its handshake. It is locked, with one user. */
struct link *client_dial_again(devmux_client *client, struct status *status);

/* How long each peer may leave a ping unanswered. */
struct timeouts {
    uint64_t daemon_ns, executor_ns;
};

/* Zeros if the handle is no good. */
struct timeouts client_timeouts(devmux_client *client);

/* The listing lasts until the client is disconnected. Each call brings its sizes up to date. */
const struct listing *client_listing(devmux_client *client, struct status *status);
