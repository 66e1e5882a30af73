/* Grows and shrinks a device's allocator, by regions that are leased from the ledger. */
#pragma once

#include "daemon/executor/core/attachment.h"

/* Whether the daemon suspends jobs, and the device's driver can. */
bool regions_can_move(const struct device *device);

/* The unit in which the device gives memory, and the least region that holds `size`. Any thread. */
uint64_t regions_page(const struct device *device);
uint64_t regions_round(const struct device *device, uint64_t size);

/* The holder of the tenant's own regions. */
uint64_t regions_holder_for(const struct tenant *tenant);

/* `refusal` is NULL when the allocator has grown. Only the ledger's could be lifted by waiting. */
typedef void growth_callback(void *context, const struct status *refusal, bool is_ledgers);

/* Asks for a region that holds `size` bytes. The device has no growth under way. */
void regions_grow(struct device *device, uint64_t size, uint64_t holder, growth_callback *done,
                  void *context);
void regions_granted(struct device *device, const Devmux__Grant *grant);

/* Likewise, but only leases the bytes, for memory outside the allocator. */
void regions_lease(struct device *device, uint64_t size, growth_callback *done, void *context);
void regions_give_back(struct device *device, uint64_t bytes);

/* Whether the growth under way is unanswered, and a call has waited for it for long enough. */
bool regions_time_out(const struct device *device, const struct uplink_wait *wait,
                      struct status *cause);

/* The growth under way will not call back, and its region will be given back. */
void regions_disown(struct device *device);

/* Recalls what is parked, and gives every empty region back. Returns whether there was one. */
bool regions_trim(struct device *device);
void regions_trim_of(struct tenant *tenant);
