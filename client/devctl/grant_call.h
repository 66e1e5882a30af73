/* Asking the supervisor for a grant. */
#pragma once

#include "client/lib/internal.h"

/*
 * On an administrator's connection. For a new grant with a `socket`, it binds that path for all
 * users, in the place of a socket that nobody listens on. The answer lists the grant.
 */
bool grant_call_add(devmux_client *client, Devmux__GrantTerms *grant, struct answer *answer,
                    struct status *status);
