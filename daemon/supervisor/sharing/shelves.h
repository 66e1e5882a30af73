/* Changing the catalogue's names. What an executor sends is checked here. */
#pragma once

#include "daemon/supervisor/state/catalogue.h"

/* Whether the name could be taken, or with `is_model` its whole container. */
bool shelves_check_free(const struct node *node, const struct shelf_key *key,
                        const Devmux__Resource *wanted, bool is_model, bool replace,
                        struct status *status);

/*
 * Before any bytes move: whether the limits, and other executors' unsealed tensors, let the
 * inquiry's resource be sealed.
 */
bool shelves_check_sealable(const struct cached_executor *executor, const Devmux__Inquiry *inquiry,
                            struct status *status);

/* All of the inquiry's tensors, or none. */
bool shelves_publish(struct cached_executor *executor, const Devmux__Inquiry *inquiry,
                     struct status *status);

/* One name, if it is there and not a model's. */
bool shelves_delete(struct node *node, const struct shelf_key *key, const char *container,
                    const char *name, struct status *status);
void shelves_clean(struct node *node, const struct shelf_key *key, const char *container);

/* Gives up the sealed tensors of a device, and says so in the log, events and later look-ups. */
void shelves_discard(struct node *node, const struct node_device *device, uint64_t shutdown_id,
                     const struct status *cause);

/* No job can be in that domain again. */
void shelves_forget_domain(struct node *node, const char *domain);

/* The daemon is ending, and its executors have. */
void shelves_clear(struct node *node);

extern const struct record_kind shelf_kind, sealed_tensor_kind;
