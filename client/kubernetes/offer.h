/* The devices that pods may have, cut into units of memory. Plain logic. */
#pragma once

#include "client/kubernetes/kubelet.pb-c.h"
#include "proto/model/device_name.h"

enum {
    MAX_UNITS = 8192,     /* on the node; a unit is also one of weight */
    MAX_UNIT_PREFIX = 44, /* a unit's id is in the name of a grant, and in the path of a socket */
};

struct offered_device {
    char *id;
    /* Its units are PREFIX-0, PREFIX-1 and so on. It is the UUID where that tells the device from
     * others, so that a unit stays with its hardware when the daemon numbers devices anew. */
    char prefix[MAX_UNIT_PREFIX + 1];
    uint32_t first_unit, unit_count; /* among the node's */
    char *trouble;                   /* why it is unhealthy, or NULL */
};

struct offer {
    uint64_t unit_bytes;
    struct offered_device *devices;
    size_t device_count;
    uint32_t unit_count;
};

struct offer_settings {
    uint64_t unit_bytes;
    struct device_name *names; /* with none, every device but the CPU's */
    size_t name_count;
};

/* `loads` says which devices are the same hardware. The offer must be cleared even on failure. */
bool offer_make(const struct offer_settings *settings, const Devmux__DeviceList *list,
                const Devmux__JobList *loads, struct offer *offer, struct status *status);
void offer_clear(struct offer *offer);

/* Whether the kubelet would be told the same of both. */
bool offer_equals(const struct offer *a, const struct offer *b);

/* For protobuf_c_message_free_unpacked. */
Kubelet__Offer *offer_describe(const struct offer *offer);

/* Where a unit is: its device's index, and its own among the node's. */
struct unit_place {
    size_t device;
    uint32_t index;
};
bool offer_find_unit(const struct offer *offer, const char *id, struct unit_place *place,
                     struct status *status);

/* Picks units on as few devices as it can. `chosen->ids` is from malloc, and borrows the ids. */
bool offer_choose(const struct offer *offer, const Kubelet__Choice *choice, Kubelet__Units *chosen,
                  struct status *status);
