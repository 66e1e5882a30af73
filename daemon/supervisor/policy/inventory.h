/* The node's platforms and devices: their names, and which of them are one piece of hardware. */
#pragma once

#include "daemon/supervisor/policy/arbiter.h"
#include "daemon/supervisor/policy/config.h"
#include "daemon/supervisor/policy/ledger.h"
#include "daemon/supervisor/store/journal.h"

struct drain {
    bool is_on;
    uint64_t deadline_ns; /* UINT64_MAX for none */
};

struct physical_device {
    struct ledger ledger;
    struct arbiter arbiter;
    struct drain drain;
    uint32_t attachments;
    struct {
        uint64_t calm_until_ns;
        uint64_t earmarked_bytes; /* during a pass: for the jobs ahead, whose room is on its way */
        uint64_t first_wish; /* the arrival of the queue's head, if that waits for room; or 0 */
    } swap;
};

struct node_device {
    struct journal_item item;
    Devmux__Device *info;
    const struct platform_config *platform;
    struct physical_device *physical; /* that of the first device listed on the same hardware */
    struct physical_device own;
    struct user_totals *totals;
    size_t total_count;
    uint64_t executors_lost, suspends, wakes, swap_time_ns;
    bool is_absent;  /* it is one of the inventory's `absent` */
    bool is_suspect; /* a user's executor did not start on it, and it has had no trial since */
    bool has_opened; /* in an executor that is not outdated, since this supervisor started */
};

/* What a platform's probe found. */
struct probe_result {
    Devmux__DeviceList *list; /* NULL when the platform is absent, */
    char *reason;             /* and then this says why */
};

struct inventory {
    struct node_device *devices;
    Devmux__DeviceList list; /* as jobs see it; `devices` are in the same order */

    /* Those that an earlier supervisor had, with a grant or a drain that awaits their return. */
    struct node_device **absent;
    size_t absent_count;
};

/* Takes the contents of the results, one for each of the configuration's platforms. */
void inventory_build(struct inventory *inventory, const struct config *config,
                     struct probe_result *results);
void inventory_clear(struct inventory *inventory);

/* Adds a copy of `info` to the absent devices, or drops one of those. */
struct node_device *inventory_add_absent(struct inventory *inventory, const Devmux__Device *info);
void inventory_drop_absent(struct inventory *inventory, size_t index);

/* Gives a device that is about to be listed its id and its TensorFlow name. */
void inventory_name_device(const struct inventory *inventory, Devmux__Device *info,
                           const struct backend *backend, uint32_t ordinal);

/* The first device that `name` matches. */
struct node_device *inventory_find(struct inventory *inventory, const char *name,
                                   struct status *status);

/* Whether the name matches the hardware, through any platform. A name such as "cuda" has many. */
bool inventory_names(const struct inventory *inventory, const char *name,
                     const struct physical_device *hardware);

/* Access follows the hardware, under whichever platform the policy names it. */
bool inventory_allows(const struct inventory *inventory, const struct allowance *allowance,
                      const struct node_device *device);

/*
 * A different device for each name. Of those that it matches and the allowance has: any in service
 * before one that is drained or has failed, GPUs before CPUs before the mock, then the least
 * loaded.
 */
bool inventory_choose(struct inventory *inventory, const struct allowance *allowance,
                      char *const *names, size_t count, struct node_device **devices,
                      struct status *status);

/* Empty puts it back in service. */
void node_device_set_failure(struct node_device *device, const char *failure);
