/* Reading and applying rules. Any thread; a policy is not changed once it is read. */
#include "daemon/supervisor/policy/policy.h"

#include <sys/param.h>

#include "backends/registry.h"
#include "daemon/supervisor/policy/auto_quota.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/model/device_name.h"
#include "proto/model/requested_limits.h"

#define ON_DEVICES " on "
#define DOMAIN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* So that no one user can take all that the daemon has. */
enum {
    DEFAULT_JOBS = 1024,
    DEFAULT_EXECUTORS = 32,
};

/* For all but the daemon's own user. Real kernels take seconds at most, with a driver's compile. */
#define DEFAULT_KERNEL_TIME (600 * SECOND)

/* Calls `visit` for each name of a list, until it says false. */
static bool each_device(const char *list, bool (*visit)(const char *name, void *context),
                        void *context)
{
    char copy[MAX_DEVICE_LIST + 1];
    char *rest = NULL;
    snprintf(copy, sizeof copy, "%s", list);
    for (char *name = strtok_r(copy, ", \t", &rest); name; name = strtok_r(NULL, ", \t", &rest))
        if (!visit(name, context))
            return false;
    return true;
}

/* A device that this node lacks is no mistake, since nodes share a policy. An unknown kind is. */
static bool is_well_formed(const char *name, void *status)
{
    struct device_name parsed;
    bool is_name = device_name_parse(name, &parsed, status);
    bool known = is_name && !*parsed.type;
    for (const struct backend *const *each = backends; is_name && *each; each++)
        known |= strcmp(parsed.type, (*each)->type) == 0 ||
                 (parsed.is_local && strcmp(parsed.type, (*each)->name) == 0);
    return known || invalid(status,
                            "'%s' is neither a platform (cuda) nor a device's name (cuda:0, GPU:0, "
                            "a UUID or a PCI address)",
                            name);
}

static bool set_devices(struct allowance *allowance, const char *value, struct status *status)
{
    if (strlen(value) > MAX_DEVICE_LIST || !value[strspn(value, ", \t")])
        return invalid(status, "write 'all', or up to %d bytes of device names", MAX_DEVICE_LIST);
    snprintf(allowance->devices, sizeof allowance->devices, "%s",
             strcasecmp(value, "all") == 0 ? "" : value);
    return each_device(allowance->devices, is_well_formed, status);
}

static bool set_domain(struct allowance *allowance, const char *value, struct status *status)
{
    *allowance->domain = '\0';
    if (strcasecmp(value, "none") == 0)
        return true;
    if (!*value || value[strspn(value, DOMAIN_LETTERS)] || strlen(value) > MAX_DOMAIN_NAME)
        return invalid(status, "a domain's name is 1 to %d letters, digits, '-' and '_'",
                       MAX_DOMAIN_NAME);
    snprintf(allowance->domain, sizeof allowance->domain, "named-%s", value);
    return true;
}

static bool parse_number(const char *text, uint64_t *count, struct status *status)
{
    return parse_count(text, INT32_MAX, count, status);
}

static const struct {
    const char *key;
    size_t offset;
    /* NULL for a portion of the device. */
    bool (*parse)(const char *text, uint64_t *value, struct status *status);
} limits[] = {
    {"memory", offsetof(struct allowance, memory)},
    {"job_memory", offsetof(struct allowance, job_memory)},
    {"reserve", offsetof(struct allowance, reserve)},
    {"pinned_memory", offsetof(struct allowance, pinned_memory), parse_size},
    {"job_pinned_memory", offsetof(struct allowance, job_pinned_memory), parse_size},
    {"jobs", offsetof(struct allowance, jobs), parse_number},
    {"executors", offsetof(struct allowance, executors), parse_number},
    {"kernel_time", offsetof(struct allowance, kernel_time_ns), parse_duration},
};

static bool set_portion(const struct allowance *allowance, const char *value, uint64_t *bytes,
                        struct status *status)
{
    struct portion portion;
    if (!parse_portion(value, &portion, status))
        return false;
    *bytes = portion_of(portion, allowance->capacity);
    return true;
}

static bool set_max_reserve(struct allowance *allowance, const char *value, struct status *status)
{
    allowance->auto_reserve = false;
    allowance->max_reserve = strcasecmp(value, "none") == 0 ? UINT64_MAX : 0;
    return allowance->max_reserve || strcmp(value, "0") == 0 || strcmp(value, "0%") == 0 ||
           set_portion(allowance, value, &allowance->max_reserve, status);
}

static bool apply(struct allowance *allowance, const char *key, const char *value,
                  struct status *status)
{
    bool is_none = strcasecmp(value, "none") == 0;
    bool *is_auto = strcmp(key, "memory") == 0          ? &allowance->auto_memory
                    : strcmp(key, "pinned_memory") == 0 ? &allowance->auto_pinned
                                                        : NULL;
    if (is_auto)
        is_none |= *is_auto = strcasecmp(value, "auto") == 0;
    for (size_t i = 0; i < LENGTH(limits); i++) {
        uint64_t *limit = (uint64_t *)((char *)allowance + limits[i].offset);
        if (strcmp(key, limits[i].key) != 0)
            continue;
        *limit = 0;
        if (!limits[i].parse && !is_none && strcmp(value, "0") != 0)
            return set_portion(allowance, value, limit, status);
        return is_none ||
               ((!limits[i].parse || limits[i].parse(value, limit, status)) &&
                (*limit || invalid(status, "a limit is above 0; write 'none' for no limit")));
    }
    if (strcmp(key, "max_reserve") == 0)
        return set_max_reserve(allowance, value, status);
    if (strcmp(key, "allow") == 0)
        return parse_switch(value, &allowance->admitted, status);
    if (strcmp(key, "devices") == 0)
        return set_devices(allowance, value, status);
    if (strcmp(key, "require_device_node") == 0)
        return parse_switch(value, &allowance->must_open_node, status);
    if (strcmp(key, "require_grant") == 0)
        return parse_switch(value, &allowance->needs_grant, status);
    if (strcmp(key, "see_all_jobs") == 0)
        return parse_switch(value, &allowance->sees_all_jobs, status);
    if (strcmp(key, "domain") == 0)
        return set_domain(allowance, value, status);
    if (strcmp(key, "priority") == 0)
        return parse_priority(value, &allowance->priority, status);
    if (strcmp(key, "weight") == 0)
        return parse_weight(value, &allowance->weight, status) &&
               (allowance->most_weight = allowance->weight);
    if (strcmp(key, "device_time") == 0)
        return parse_device_time(is_none ? "100%" : value, &allowance->device_time, status);
    return invalid(status, "no such key; the policy has allow, devices, require_device_node, "
                           "require_grant, see_all_jobs, domain, priority, weight, device_time, "
                           "kernel_time, memory, job_memory, reserve, max_reserve, pinned_memory, "
                           "job_pinned_memory, jobs and executors");
}

bool policy_is_plausible(const char *key, const char *value, struct status *doubt)
{
    for (size_t i = 0; i < LENGTH(limits); i++)
        if (strcmp(key, limits[i].key) == 0 && (!limits[i].parse || limits[i].parse == parse_size))
            return quota_is_plausible(value, doubt);
    return true;
}

static const char *name_after(const char *section, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(section, prefix, length) == 0
               ? section + length + strspn(section + length, " \t")
               : NULL;
}

/* The last " on ", or NULL. */
static const char *find_on(const char *section)
{
    const char *last = NULL;
    for (const char *at = section; (at = strcasestr(at, ON_DEVICES)); at++)
        last = at;
    return last;
}

bool policy_has_section(const char *section)
{
    return strcmp(section, "default") == 0 || name_after(section, "default" ON_DEVICES) ||
           name_after(section, "user:") || name_after(section, "group:");
}

static bool find_subject(const char *section, struct rule *rule, struct status *status)
{
    const char *user = name_after(section, "user:");
    const char *group = name_after(section, "group:");
    *rule = (struct rule){user ? RULE_USER : group ? RULE_GROUP : RULE_DEFAULT};
    if (user)
        return account_find_user(user, &rule->id, status);
    return !group || account_find_group(group, &rule->id, status);
}

/* A group's name may have " on " in it, and then that is what the section means. */
static bool read_header(const char *section, struct rule *rule, struct status *status)
{
    const char *on = find_on(section);
    bool is_found = find_subject(section, rule, status);
    if (!on || (is_found && rule->subject != RULE_DEFAULT))
        return is_found;
    struct allowance listed;
    AUTO_FREE char *subject = must(strndup(section, (size_t)(on - section)));
    if (!find_subject(subject, rule, status) ||
        !set_devices(&listed, on + strlen(ON_DEVICES), status))
        return false;
    rule->devices = copy_text(listed.devices);
    return true;
}

static bool check_place(const struct rule *rule, const char *key, struct status *status)
{
    static const char *const of_a_device[] = {"memory",      "job_memory", "reserve",
                                              "max_reserve", "priority",   "weight",
                                              "device_time", "kernel_time"};
    bool may_differ = false;
    for (size_t i = 0; i < LENGTH(of_a_device); i++)
        may_differ |= strcmp(key, of_a_device[i]) == 0;
    if (rule->devices && !may_differ)
        return invalid(status, "it cannot differ by device; memory, job_memory, reserve, "
                               "max_reserve, priority, weight, device_time and kernel_time can");
    return rule->subject == RULE_USER || strcmp(key, "reserve") != 0 ||
           invalid(status, "memory is kept for a named user, in [user:NAME]; max_reserve says what "
                           "anyone may reserve with devctl exec");
}

bool policy_add(struct policy *policy, const char *section, const char *key, const char *value,
                struct status *status)
{
    struct allowance scratch = {0};
    struct rule rule;
    if (!*key && !*value) {
        if (!read_header(section, &rule, status))
            return false;
    } else {
        rule = policy->rules[policy->rule_count - 1];
        if (!apply(&scratch, key, value, status) || !check_place(&rule, key, status))
            return false;
        rule.devices = rule.devices ? copy_text(rule.devices) : NULL;
    }
    rule.key = copy_text(key);
    rule.value = copy_text(value);
    APPEND(policy->rules, policy->rule_count) = rule;
    return true;
}

void policy_clear(struct policy *policy)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        free(policy->rules[i].devices);
        free(policy->rules[i].key);
        free(policy->rules[i].value);
    }
    free(policy->rules);
    *policy = (struct policy){0};
}

static bool concerns(const struct rule *rule, const struct identity *identity)
{
    return rule->subject == RULE_DEFAULT ||
           (rule->subject == RULE_GROUP && identity_has_group(identity, rule->id)) ||
           (rule->subject == RULE_USER && rule->id == identity->uid);
}

static bool lacks_name(const char *name, void *context)
{
    const struct policy_device *device = context;
    return !device->has_name(device, name);
}

static bool is_for(const struct rule *rule, const struct policy_device *device)
{
    return !rule->devices ||
           (device && (!*rule->devices || !each_device(rule->devices, lacks_name, (void *)device)));
}

/* A section for some devices admits nobody. */
static struct allowance defaults_for(const struct policy *policy, const struct identity *identity,
                                     uid_t owner, uint64_t capacity)
{
    bool is_known = identity->has_grant;
    for (size_t i = 0; i < policy->rule_count && !is_known; i++)
        is_known = !policy->rules[i].devices && concerns(&policy->rules[i], identity);
    if (is_known)
        return (struct allowance){.admitted = true,
                                  .priority = DEVMUX__PRIORITY__PRIORITY_NORMAL,
                                  .weight = 1,
                                  .most_weight = 1,
                                  .kernel_time_ns = identity->uid == owner && !identity->has_grant
                                                        ? 0
                                                        : DEFAULT_KERNEL_TIME,
                                  .auto_memory = true,
                                  .auto_pinned = true,
                                  .jobs = DEFAULT_JOBS,
                                  .executors = DEFAULT_EXECUTORS,
                                  .max_reserve = capacity / 2,
                                  .auto_reserve = true,
                                  .capacity = capacity};
    return (struct allowance){.admitted = identity->uid == owner,
                              .priority = DEVMUX__PRIORITY__PRIORITY_HIGH,
                              .weight = 1,
                              .most_weight = MAX_WEIGHT,
                              .max_reserve = UINT64_MAX,
                              .capacity = capacity};
}

struct allowance policy_resolve(const struct policy *policy, const struct identity *identity,
                                uid_t owner, const struct policy_device *device)
{
    struct allowance allowance =
        defaults_for(policy, identity, owner, device ? device->capacity : 0);
    struct status checked_already;
    for (unsigned rank = 0; rank < 2 * (RULE_USER + 1); rank++) {
        for (size_t i = 0; i < policy->rule_count; i++) {
            const struct rule *rule = &policy->rules[i];
            if (2 * rule->subject + (rule->devices != NULL) == rank && *rule->key &&
                concerns(rule, identity) && is_for(rule, device))
                apply(&allowance, rule->key, rule->value, &checked_already);
        }
    }
    allowance.shares_domain = *allowance.domain;
    if (!allowance.shares_domain)
        snprintf(allowance.domain, sizeof allowance.domain, "uid-%u", identity->uid);
    return allowance;
}

static bool misses(const char *name, void *device)
{
    struct device_name pattern;
    struct status checked_already;
    return !device_name_parse(name, &pattern, &checked_already) ||
           !device_name_matches(&pattern, device);
}

bool allowance_has_device(const struct allowance *allowance, const Devmux__Device *device)
{
    return !*allowance->devices || !each_device(allowance->devices, misses, (void *)device);
}

void allowance_tighten(struct allowance *allowance, const struct allowance *other)
{
    allowance->priority = MIN(allowance->priority, other->priority);
    allowance->weight = MIN(allowance->weight, other->weight);
    allowance->most_weight = MIN(allowance->most_weight, other->most_weight);
    allowance->device_time = (uint32_t)least_limit(allowance->device_time, other->device_time);
    allowance->kernel_time_ns = least_limit(allowance->kernel_time_ns, other->kernel_time_ns);
}

struct memory_limits allowance_memory(const struct allowance *allowance,
                                      const Devmux__Wishes *requested)
{
    struct portion asked = {requested->memory_bytes, requested->memory_share};
    return (struct memory_limits){allowance->memory, allowance->job_memory,
                                  portion_of(asked, allowance->capacity), allowance->auto_memory};
}

uint64_t memory_limits_least(struct memory_limits given, uint64_t capacity)
{
    return least_limit(given.is_auto ? auto_quota_memory(capacity, 0) : given.domain,
                       least_limit(given.job, given.requested));
}

bool allowance_check(const struct allowance *allowance, const Devmux__Wishes *requested,
                     struct status *status)
{
    uint64_t memory = least_limit(allowance->memory, allowance->job_memory);
    if (!requested_limits_check(requested, status))
        return false;
    if (requested->priority > allowance->priority)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "the policy allows priority %s at most, not %s",
                      priority_name(allowance->priority), priority_name(requested->priority));
    if (requested->weight > allowance->most_weight)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "the policy allows a weight of %u at most, not %u", allowance->most_weight,
                      requested->weight);
    if (allowance->device_time && requested->device_time > allowance->device_time)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "the policy allows %g%% of the device's time at most",
                      100.0 * allowance->device_time / WHOLE_DEVICE);
    uint64_t asked = allowance_memory(allowance, requested).requested;
    if (memory && asked > memory)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "the policy allows %s of memory at most, not %s", format_size(memory).text,
                      format_size(asked).text);
    return true;
}

struct terms allowance_terms(const struct allowance *allowance, const Devmux__Wishes *requested)
{
    Devmux__Priority priority =
        requested->priority ? requested->priority : DEVMUX__PRIORITY__PRIORITY_NORMAL;
    return (struct terms){
        .priority = MIN(priority, allowance->priority),
        .weight =
            requested->weight ? MIN(requested->weight, allowance->most_weight) : allowance->weight,
        .job_cap = requested->device_time % WHOLE_DEVICE,
        .user_cap = allowance->device_time % WHOLE_DEVICE,
    };
}
