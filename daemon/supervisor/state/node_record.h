/* The node's and its devices' own records: drains, counters and debts. */
#pragma once

#include "daemon/supervisor/state/node.h"

extern const struct record_kind node_kind, device_kind;

/* Adds them to the journal, once the inventory is built and before any is restored. */
void node_keep(struct node *node);

/* Forgets the absent devices that are neither drained nor in a grant. */
void node_forget_absent(struct node *node);
