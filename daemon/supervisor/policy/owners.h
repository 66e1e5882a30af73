/*
 * The owner of a uid is the user who answers for it. That is the user of that uid, unless it has no
 * account and /etc/subuid lends it to one ordinary user alone, for rootless containers.
 *
 * The owner of a process's user namespace would not do. Asking for it takes the right to trace, and
 * a set-user-ID file takes a lent uid out of the namespace.
 */
#pragma once

#include "daemon/supervisor/policy/accounts.h"

/* Whether it may be a lent one. It reads /etc/subuid, and asks no name service. */
bool owner_may_differ(uid_t uid);

/* With the groups of the owner's account, if there is one, which the caller frees. May block. */
bool owner_find(uid_t uid, struct identity *owner, struct status *status);
