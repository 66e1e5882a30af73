/* The name service. One thread at a time: the one that is reading the configuration. */
#include "daemon/supervisor/policy/accounts.h"

#include <grp.h>
#include <limits.h>

#include "proto/base/heap.h"
#include "proto/base/units.h"

static bool find_number(const char *what, const char *name, id_t *id, struct status *status)
{
    uint64_t number = 0;
    if (!parse_count(name, UINT32_MAX - 1, &number, status))
        return invalid(status, "there is no %s '%s'", what, name);
    *id = (id_t)number;
    return true;
}

bool account_find_user(const char *name, id_t *uid, struct status *status)
{
    const struct passwd *user = getpwnam(name);
    if (user)
        *uid = user->pw_uid;
    return user || find_number("user", name, uid, status);
}

bool account_find_group(const char *name, id_t *gid, struct status *status)
{
    const struct group *group = getgrnam(name);
    if (group)
        *gid = group->gr_gid;
    return group || find_number("group", name, gid, status);
}

struct identity account_identity_of(const struct passwd *user)
{
    int count = NGROUPS_MAX;
    gid_t *groups = NEW_ARRAY(gid_t, NGROUPS_MAX);
    groups[0] = user->pw_gid;
    if (!user->pw_name || getgrouplist(user->pw_name, user->pw_gid, groups, &count) < 0)
        count = 1;
    return (struct identity){
        user->pw_uid, must(reallocarray(groups, (size_t)count, sizeof *groups)), (size_t)count};
}

bool account_identity(const char *name, struct identity *identity, struct status *status)
{
    id_t uid = 0;
    if (!account_find_user(name, &uid, status))
        return false;
    const struct passwd *user = getpwuid(uid);
    *identity = account_identity_of(user ? user : &(struct passwd){.pw_uid = uid, .pw_gid = uid});
    return true;
}

bool identity_has_group(const struct identity *identity, gid_t group)
{
    for (size_t i = 0; i < identity->group_count; i++)
        if (identity->groups[i] == group)
            return true;
    return false;
}
