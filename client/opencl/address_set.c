/* A hash table with chains, which has at least as many buckets as entries. */
#include "client/opencl/address_set.h"

#include <stdlib.h>

enum {
    FIRST_BITS = 6
};

/* The golden ratio spreads addresses that are evenly spaced, as malloc's are. */
static struct address_entry **bucket_of(const struct address_set *set, uintptr_t address)
{
    return &set->buckets[address * UINT64_C(0x9E3779B97F4A7C15) >> (64 - set->bits)];
}

static void put(struct address_set *set, struct address_entry *entry)
{
    struct address_entry **bucket = bucket_of(set, (uintptr_t)entry);
    entry->next = *bucket;
    *bucket = entry;
}

static size_t bucket_count(const struct address_set *set)
{
    return set->buckets ? (size_t)1 << set->bits : 0;
}

static bool grow(struct address_set *set)
{
    struct address_set larger = {NULL, set->count, set->buckets ? set->bits + 1 : FIRST_BITS};
    if (!(larger.buckets = calloc((size_t)1 << larger.bits, sizeof(struct address_entry *))))
        return false;
    for (size_t i = 0; i < bucket_count(set); i++) {
        for (struct address_entry *each = set->buckets[i], *next = NULL; each; each = next) {
            next = each->next;
            put(&larger, each);
        }
    }
    free(set->buckets);
    *set = larger;
    return true;
}

bool address_set_add(struct address_set *set, struct address_entry *entry)
{
    if (set->count == bucket_count(set) && !grow(set))
        return false;
    put(set, entry);
    set->count++;
    return true;
}

void address_set_remove(struct address_set *set, struct address_entry *entry)
{
    struct address_entry **link = bucket_of(set, (uintptr_t)entry);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    set->count--;
}

bool address_set_has(const struct address_set *set, uintptr_t address)
{
    const struct address_entry *each = set->buckets ? *bucket_of(set, address) : NULL;
    while (each && (uintptr_t)each != address)
        each = each->next;
    return each;
}

void address_set_clear(struct address_set *set)
{
    free(set->buckets);
    *set = (struct address_set){0};
}
