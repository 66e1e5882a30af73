/* Fields that several kinds of saved record have. */
#pragma once

#include "daemon/supervisor/policy/inventory.h"
#include "proto/model/budget.h"

/* Of a quantity that a ledger is charged with, so that no sum of them wraps. */
#define MOST_SAVED_BYTES (UINT64_C(1) << 60)

void archive_holder(struct archive *archive, struct holder *holder);
void archive_portion(struct archive *archive, struct portion *portion);
void archive_budgets(struct archive *archive, struct budgets *budgets);
void archive_drain(struct archive *archive, struct drain *drain);

/* It may be 0, for none. */
void archive_priority(struct archive *archive, Devmux__Priority *priority);

/* Ledgers are not saved. Each restored record charges what it holds, whether that fits or not. */
void archive_charge(struct archive *archive, struct node_device *device, struct holder holder,
                    uint64_t bytes);
