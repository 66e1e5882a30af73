/*
 * The catalogue of sealed tensors: their names, and the slabs that hold their bytes. Plain records,
 * which the supervisor's loop owns. They belong to no executor, and so outlive them all.
 */
#pragma once

#include <uthash.h>

#include "daemon/supervisor/state/executor_record.h"
#include "proto/model/budget.h"

/* Whose names, and whose memory. */
struct shelf_key {
    struct node_device *device;
    char domain[sizeof(((struct executor_key *)NULL)->domain)];
    char group[MAX_NAME + 1];
};

/* How many times an executor has been sent a slab, and has not let go. */
struct slab_hold {
    struct slab_hold *prev, *next;
    const struct cached_executor *executor;
    uint64_t count;
};

/* It lasts while it has names or holds. Only executors ever use the descriptor. */
struct slab {
    UT_hash_handle hh;
    struct journal_item item;
    uint64_t id;
    int fd;
    struct shelf_key key;
    uint64_t bytes, used_bytes; /* the rest is for later small tensors */
    bool is_copied;             /* it is host memory, and each executor leases room for a copy */
    uint64_t names;
    struct slab_hold *holds;

    /* Who made it, and so pays for it. */
    struct holder holder;
    principal_id user;
    uint64_t process;
    struct budgets budgets;
};

struct sealed_tensor {
    UT_hash_handle hh;
    struct journal_item item;
    struct shelf *shelf;
    Devmux__Resource *described; /* its offset is within the extent */
    struct slab *slab;           /* NULL if it has no bytes */
    uint64_t offset, bytes;      /* of its extent, which views share */
};

/* It exists while it has tensors. */
struct sealed_container {
    UT_hash_handle hh;
    struct sealed_tensor *tensors;
    bool is_model; /* then it changes only as a whole */
    char name[];
};

struct shelf {
    struct shelf *prev, *next;
    struct journal_item item;
    struct shelf_key key;
    struct sealed_container *containers;
    uint64_t name_count, name_bytes;
    char *loss;           /* why its earlier tensors were discarded, until it has new ones */
    uint64_t shutdown_id; /* of the usage query that discarded them */
};

struct shelf_key shelf_key_of(const struct executor_key *within, size_t index);
void shelf_key_archive(struct archive *archive, struct shelf_key *key);
bool shelf_keys_equal(const struct shelf_key *a, const struct shelf_key *b);

/* Each of these takes and may give NULL. */
struct shelf *shelf_find(const struct node *node, const struct shelf_key *key);
struct sealed_container *shelf_container(const struct shelf *shelf, const char *name);
struct sealed_tensor *sealed_container_tensor(const struct sealed_container *container,
                                              const char *name);

/* The shelf of what was sealed outside any group, unless that is the key's own. */
struct shelf *shelf_beneath(const struct node *node, const struct shelf_key *key);

/* A group's own name, or else the domain's. A group's model hides all of that container. */
struct sealed_tensor *catalogue_find(const struct node *node, const struct shelf_key *key,
                                     const char *container, const char *name);

/* Whether an executor with that key would see any sealed tensor. */
bool catalogue_has_any(const struct node *node, const struct executor_key *key);

/* Why the sealed tensors that the key would see were discarded, or "". */
const char *catalogue_loss(const struct node *node, const struct shelf_key *key);

/* Whether the shutdown with that usage query took sealed tensors of the device along. */
bool catalogue_discarded(const struct node *node, uint64_t shutdown_id,
                         const struct node_device *device);
