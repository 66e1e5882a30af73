/* Users and groups, by name or number. The lookups may block, so the loop never makes them. */
#pragma once

#include <pwd.h>
#include <sys/types.h>

#include "proto/base/status.h"

/* A user and its groups. */
struct identity {
    uid_t uid;
    gid_t *groups; /* the primary one too */
    size_t group_count;
    bool has_grant;
};

bool identity_has_group(const struct identity *identity, gid_t group);

bool account_find_user(const char *name, id_t *uid, struct status *status);
bool account_find_group(const char *name, id_t *gid, struct status *status);

/* The first group is the primary one. A number without an account has the group of that number. */
bool account_identity(const char *name, struct identity *identity, struct status *status);

/* Likewise, on any thread. */
struct identity account_identity_of(const struct passwd *user);
