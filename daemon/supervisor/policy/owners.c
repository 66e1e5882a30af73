/* Reading /etc/subuid, and looking up whom it names. Any thread. */
#include "daemon/supervisor/policy/owners.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>

#include "daemon/sandbox/cgroup_map.h"
#include "proto/base/heap.h"

#define LENT_UIDS "/etc/subuid"

enum {
    MAX_ACCOUNT_BYTES = 64 << 10
};

/* Goes on to the next line NAME:FIRST:COUNT that has the uid, and leaves its name in `line`. */
static bool next_borrower(FILE *file, uid_t uid, char line[LINE_MAX])
{
    while (file && fgets(line, LINE_MAX, file)) {
        char *at = strchr(line, ':');
        if (!at)
            continue;
        *at = '\0';
        /* In any base, as newuidmap reads them. */
        uint64_t first = strtoull(at + 1, &at, 0);
        if (*at == ':' && uid >= first && uid - first < strtoull(at + 1, NULL, 0))
            return true;
    }
    return false;
}

bool owner_may_differ(uid_t uid)
{
    char line[LINE_MAX];
    CLEANUP(close_file) FILE *file = fopen(LENT_UIDS, "re");
    return file ? next_borrower(file, uid, line) : errno != ENOENT;
}

struct account {
    struct passwd *found; /* NULL if there is none */
    struct passwd entry;
    char text[MAX_ACCOUNT_BYTES];
};

/* By name, or without one by uid. A service that fails does not say that there is no account. */
static bool look_up(const char *name, uid_t uid, struct account *account, struct status *status)
{
    size_t size = sizeof account->text;
    errno = name ? getpwnam_r(name, &account->entry, account->text, size, &account->found)
                 : getpwuid_r(uid, &account->entry, account->text, size, &account->found);
    return !errno || errno == ENOENT || errno == ESRCH ||
           fail(status, CODE_UNAVAILABLE, "the name service has failed: %m");
}

/*
 * Root's containers are no way round a limit, and their users must not become root. Where ranges
 * overlap, any of their users may be behind the uid, and must not become another of them.
 */
static bool find_borrower(uid_t uid, struct account *account, struct status *status)
{
    CLEANUP(close_file) FILE *file = fopen(LENT_UIDS, "re");
    if (!file && errno != ENOENT)
        return fail(status, CODE_UNAVAILABLE, "cannot read " LENT_UIDS ": %m");
    uid_t borrower = 0;
    for (char name[LINE_MAX]; next_borrower(file, uid, name);) {
        char *end = NULL;
        uid_t number = (uid_t)strtoul(name, &end, 10);
        if (!look_up(name, 0, account, status) ||
            (!account->found && !*end && !look_up(NULL, number, account, status)))
            return false;
        const struct passwd *user = account->found;
        account->found = NULL;
        if (!user)
            continue;
        if (!user->pw_uid || (borrower && borrower != user->pw_uid))
            return true;
        borrower = user->pw_uid;
    }
    return !borrower || look_up(NULL, borrower, account, status);
}

/* A directory's accounts often lie within a range that useradd has lent, and stay their own. */
bool owner_find(uid_t uid, struct identity *owner, struct status *status)
{
    AUTO_FREE struct account *account = NEW(struct account);
    if (!look_up(NULL, uid, account, status) ||
        (!account->found && !find_borrower(uid, account, status)))
        return fail_within(status, "cannot tell whose uid %u is", uid);
    *owner = account->found ? account_identity_of(account->found) : (struct identity){uid};
    return true;
}
