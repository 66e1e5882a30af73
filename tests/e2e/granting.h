/* Making cgroups and grants, and being a process under one. */
#pragma once

#include "tests/e2e/takeover.h"
#include "tests/harness/users.h"

/* A new one beneath the test's own, in version 2, as its folder. Skips the test if it may not. */
const char *cgroup_make(const char *name);

/* Moves the test there, or with NULL back. */
void cgroup_enter(const char *folder);

/* Each fails the test unless devctl succeeds. */
#define GRANT(...) DEVCTL_JSON("grant", "add", __VA_ARGS__)
#define NAME_OF(added) text_in(json_object_get(added, "grant"), "name")
#define REVOKE(...) DEVCTL_JSON("grant", "rm", __VA_ARGS__)
json_t *all_grants(void);

/* A connection that is made from within that cgroup, as that user. */
devmux_client *connect_under(const char *cgroup, uid_t user);

devmux_client *connect_to(const char *socket);
devmux_device *open_on(devmux_client *client, const char *name, const char *group);
devmux_code try_taking(devmux_device *device, int64_t bytes);
