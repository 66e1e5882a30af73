/* The kubelet's calls: the service v1beta1.DevicePlugin. The loop's thread. */
#pragma once

#include "client/kubernetes/grpc_server.h"
#include "client/kubernetes/tenancy.h"

struct service {
    struct tenancy *tenancy;
    const json_t *edits; /* that all containers share */
    void (*on_watch)(struct service *service);
    void (*on_start)(struct service *service); /* of a container */
    struct grpc_server server;
};

/* After the first four members are set. It does not listen yet. */
void service_init(struct service *service, uv_loop_t *loop, const char *socket);

Kubelet__Options service_options(void);

void service_announce_offer(struct service *service);
