/* The policy: what each user is allowed, and the terms on which a job then runs. Plain logic. */
#pragma once

#include <sys/types.h>

#include "daemon/supervisor/policy/accounts.h"
#include "proto/wire/bounds.h"
#include "proto/wire/message.h"

enum {
    MAX_DOMAIN_NAME = 63,
    MAX_DEVICE_LIST = 1023,
};

/*
 * One key of a section [default], [group:NAME] or [user:NAME], whose name may go on with
 * " on DEVICES". A header has an empty key.
 */
struct rule {
    enum rule_subject {
        RULE_DEFAULT,
        RULE_GROUP,
        RULE_USER
    } subject;
    id_t id;
    char *devices; /* NULL for all */
    char *key, *value;
};

struct policy {
    struct rule *rules;
    size_t rule_count;
};

/* For the limits, 0 is none. */
struct allowance {
    bool admitted;
    char devices[MAX_DEVICE_LIST + 1]; /* platforms and names, with commas; empty for all */
    bool must_open_node; /* it gets a device only if it can open the device's node itself */
    bool needs_grant;    /* it gets no device without one */
    bool sees_all_jobs;  /* in the list of jobs, and with no power over them */
    char domain[MAX_DOMAIN_NAME + sizeof "named-"];
    bool shares_domain;        /* it is a named one, and not the user's own */
    Devmux__Priority priority; /* the highest */
    bool has_one_class;        /* its jobs get the default priority, whichever they ask for */
    uint32_t weight, most_weight;
    uint32_t device_time; /* of the user's jobs together, in millionths */
    uint64_t kernel_time_ns;
    uint64_t memory, job_memory, pinned_memory, job_pinned_memory;
    bool auto_memory, auto_pinned; /* `auto`, in the place of a quota; see auto_quota.h */
    uint64_t jobs, executors;
    uint64_t reserve;     /* kept for the user, with or without jobs */
    uint64_t max_reserve; /* of the user's commands together; here 0 is nothing */
    bool auto_reserve;    /* that is the default */
    uint64_t capacity;    /* of the device that this is for */
};

struct terms {
    Devmux__Priority priority;
    uint32_t weight;
    uint32_t job_cap, user_cap;
};

/* On one device. 0 is none. */
struct memory_limits {
    uint64_t domain, job, requested;
    bool is_auto; /* in the place of `domain` */
};

/* A device, as rules see it. */
struct policy_device {
    uint64_t capacity;
    bool (*has_name)(const struct policy_device *device, const char *name);
};

/* Whether a section of that name is the policy's. */
bool policy_has_section(const char *section);

/* Checks and keeps one key. Looks names up, and so may block. */
bool policy_add(struct policy *policy, const char *section, const char *key, const char *value,
                struct status *status);
void policy_clear(struct policy *policy);

/* For a key that has been added. False if nobody can have meant the value. */
bool policy_is_plausible(const char *key, const char *value, struct status *doubt);

/*
 * [default] first, then the groups in the file's order, then the user: the last value wins. A user
 * needs a section or a grant to be admitted, but the daemon's `owner` with neither may ask for
 * anything.
 *
 * Of each of the three kinds, the sections for the `device` come after the others. Without a
 * device, what depends on one means nothing.
 */
struct allowance policy_resolve(const struct policy *policy, const struct identity *identity,
                                uid_t owner, const struct policy_device *device);

bool allowance_has_device(const struct allowance *allowance, const Devmux__Device *device);

/* Of two devices that are opened together: gives `allowance` the stricter terms of scheduling. */
void allowance_tighten(struct allowance *allowance, const struct allowance *other);

struct memory_limits allowance_memory(const struct allowance *allowance,
                                      const Devmux__Wishes *requested);

/* The most that one job could have under them, of a device of that size; 0 for no limit. */
uint64_t memory_limits_least(struct memory_limits limits, uint64_t capacity);

/* PERMISSION_DENIED if the job asks for more than it is allowed. */
bool allowance_check(const struct allowance *allowance, const Devmux__Wishes *requested,
                     struct status *status);

/* For each limit, the lesser of what is allowed and what is requested. */
struct terms allowance_terms(const struct allowance *allowance, const Devmux__Wishes *requested);
