/*
 * Keeps a domain's cache to its size. Drivers write there by their own rules, and most file systems
 * have no quota for a folder, so the files that were used longest ago are removed.
 *
 * Both calls are for a root process that ends after them: it is left with the account's access to
 * files, and in the cache.
 */
#pragma once

#include "daemon/sandbox/cache_watch.h"

/* Spares the files that are in use, and returns once those alone are too many. */
void sweep_until_flooded(const struct cache *cache, struct cache_watch *watch);

/* Spares none. */
void sweep_after_flood(const struct cache *cache);
