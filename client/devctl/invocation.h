/* One run of devctl: what its command line gave, and its connection to the daemon. */
#pragma once

#include "client/lib/internal.h"

struct invocation {
    devmux_client *client; /* connected on first use */
    bool administers;      /* use the administrators' socket, if that is there and open to us */
    bool is_job; /* name devices as a job here would, after CUDA_VISIBLE_DEVICES and the like */
    uint64_t timeout_ms; /* for the connection; 0 for the library's */
    int failure_status;  /* the exit status if the verb fails; 0 to go by the error's code */
    char **operands;     /* as many as the verb takes, and then NULL */

    /* The options. One that was not given is NULL or false. */
    const char *socket, *device, *container, *group;
    const char *priority, *weight, *device_time, *memory, *reserve;
    const char *interval, *count, *last, *timeout, *output, *duration, *listen, *shards;
    const char *grace, *name, *cgroup, *torch;
    bool charges_executors;
    bool json, help, version, seal, is_private, without_torch, force, in_full, waits, once;
};

bool invocation_connect(struct invocation *invocation, struct status *status);

void invocation_disconnect(struct invocation *invocation);

/* A call to the supervisor. */
bool invocation_call(struct invocation *invocation, Devmux__Request *request,
                     Devmux__Reply__BodyCase expected, struct answer *answer,
                     struct status *status);

/* The first device that the name matches. */
bool invocation_find_device(struct invocation *invocation, const char *name, struct answer *answer,
                            struct status *status);
