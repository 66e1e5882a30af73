/*
 * The memory that is held and reserved on one physical device. Two platforms that show the device
 * may disagree about its size, so each request brings its own. Plain logic.
 *
 * Reservations nest: a command's lies within that of the command around it, and the outermost
 * within its user's. Each takes from the next one out the larger of its size and what is held
 * inside it. So what a holder has reserved is its own already, and using it takes from nobody.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/supervisor/policy/principal.h"

enum {
    SPARE_GRANULE = 2 << 20,         /* what is granted beyond the need comes in these */
    SMALL_LEASE = SPARE_GRANULE / 8, /* within a reservation, only these get more than that */
};

/* Whose reservations some memory comes from. */
struct holder {
    principal_id user; /* or NO_USER */
    uint64_t command;  /* the id of a budget of that user's, or 0 */
};

#define NO_USER ((uid_t)-1)

static inline bool holders_equal(struct holder a, struct holder b)
{
    return a.user == b.user && a.command == b.command;
}

struct ledger {
    uint64_t used_bytes;
    uint64_t committed_bytes; /* those, and what is reserved and unused */
    struct ledger_account *accounts;
};

/* What the holder could lease now: its unused reservations, and what is nobody's. */
uint64_t ledger_room(const struct ledger *ledger, uint64_t capacity, struct holder holder);

/* Charges and returns between `least` and `wanted` bytes, or 0 if `least` does not fit. */
uint64_t ledger_lease(struct ledger *ledger, uint64_t capacity, struct holder holder,
                      uint64_t wanted, uint64_t least);
void ledger_give_back(struct ledger *ledger, struct holder holder, uint64_t bytes);

/*
 * How much more room `taker` would have if `giver` gave back `bytes` of what it holds. The rest of
 * them is reserved, for somebody other than the taker.
 */
uint64_t ledger_gain(const struct ledger *ledger, struct holder taker, struct holder giver,
                     uint64_t bytes);

/*
 * Reserves for a new command, within the same user's command `outer` unless that is 0. All or
 * nothing.
 */
bool ledger_reserve(struct ledger *ledger, uint64_t capacity, struct holder holder, uint64_t outer,
                    uint64_t bytes);

/* Sets a user's own reservation. What is not free now joins it as it is given back. */
void ledger_reserve_for_user(struct ledger *ledger, uint64_t capacity, uid_t user, uint64_t bytes);

/* Ends a reservation of either kind. What it holds stays charged. */
void ledger_release(struct ledger *ledger, struct holder holder);

/* Of the holder's own reservation. */
struct ledger_figures {
    uint64_t reserved, unused;
};

struct ledger_figures ledger_figures_of(const struct ledger *ledger, struct holder holder);

/* What is unused of the holder's reservation and of those around it. */
uint64_t ledger_assured(const struct ledger *ledger, struct holder holder);

/* All reservations together, used or not. One that lies within another counts once. */
uint64_t ledger_reserved(const struct ledger *ledger);

void ledger_clear(struct ledger *ledger);
