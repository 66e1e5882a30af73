/* A tenant: an attachment on one device. The executor's loop owns it. */
#pragma once

#include "daemon/busy_window.h"
#include "daemon/executor/core/device.h"

struct keyed_cost {
    uint64_t key;
    struct cost cost;
};

struct tenant {
    struct attachment *attachment;
    struct device *device;
    struct scheduled_tenant scheduling;
    uint64_t memory_bytes, pending_free_bytes, buffer_bytes;
    uint64_t unbooked_bytes[2]; /* until it is metered: device memory, then pinned */
    uint64_t credit_bytes;      /* booked for it, and under no tensor; see objects/parking.h */
    uint64_t launches, frees;
    uint32_t zeroings; /* started, and not yet polled to their end */
    uint32_t stalls;   /* batches that have run for long */
    struct cost gemm_cost, random_cost;
    struct keyed_cost *call_costs; /* NULL until its first plugin call */
    struct busy_window busy;
};

Devmux__Usage tenant_usage(const struct tenant *tenant);
