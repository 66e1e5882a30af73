/*
 * A set of objects by address, to tell whether any pointer at all is one of them without following
 * it. Adding and removing allocate nothing, except as the set grows. Under the context's lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Lies within each object. */
struct address_entry {
    struct address_entry *next;
};

/* All zero is an empty one. */
struct address_set {
    struct address_entry **buckets;
    size_t count;
    unsigned bits; /* there are 2^bits buckets */
};

/* False without memory. */
bool address_set_add(struct address_set *set, struct address_entry *entry);

/* It must be in the set. */
void address_set_remove(struct address_set *set, struct address_entry *entry);

/* Whether an entry lies at that address. */
bool address_set_has(const struct address_set *set, uintptr_t address);

/* Leaves it empty. */
void address_set_clear(struct address_set *set);
