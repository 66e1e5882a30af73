/*
 * Who is scheduled, limited and trusted as one: a user, or all the processes of a grant, whatever
 * their uids. Where the code that shares devices says "user", it means either. Plain logic.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* A uid, or a grant's serial number with the top bit set. */
typedef uint64_t principal_id;

#define GRANT_BIT (UINT64_C(1) << 63)

/* A grant's domain is this, its serial number, and then what helps a reader of the log. */
#define GRANT_DOMAIN "grant-"

/* 0 unless the domain is a grant's. */
static inline uint64_t grant_serial_of(const char *domain)
{
    size_t length = strlen(GRANT_DOMAIN);
    return strncmp(domain, GRANT_DOMAIN, length) == 0 ? strtoull(domain + length, NULL, 10) : 0;
}

/* Of a process of that user in that domain. */
static inline principal_id principal_in(const char *domain, uid_t uid)
{
    uint64_t serial = grant_serial_of(domain);
    return serial ? GRANT_BIT | serial : uid;
}
