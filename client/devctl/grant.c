/* `devctl grant add`, `list` and `rm`. */
#include <inttypes.h>
#include <string.h>

#include "client/devctl/grant_call.h"
#include "client/devctl/output.h"
#include "client/devctl/verb.h"
#include "proto/model/requested_limits.h"
#include "proto/wire/bounds.h"

/* An option's value, cut at its commas. */
struct list {
    char *text;
    char *items[MAX_GRANT_SHARES];
    size_t count;
};

static void list_clear(struct list *list)
{
    free(list->text);
}

static bool list_read(const char *option, const char *value, struct list *list,
                      struct status *status)
{
    if (value && !(list->text = strdup(value)))
        return out_of_memory(status);
    for (char *rest = list->text; rest;) {
        char *item = strsep(&rest, ",");
        if (list->count == LENGTH(list->items))
            return invalid(status, "%s: a grant has at most %d devices", option, MAX_GRANT_SHARES);
        if (!*(list->items[list->count++] = item + strspn(item, " ")))
            return invalid(status, "%s: a value is empty", option);
    }
    return true;
}

static bool list_fits(const char *option, const struct list *list, size_t devices,
                      struct status *status)
{
    return list->count <= 1 || list->count == devices ||
           invalid(status, "%s: give one value, or one for each of the %zu devices", option,
                   devices);
}

static const char *list_item(const struct list *list, size_t index)
{
    return list->items[list->count > 1 ? index : 0];
}

static bool read_share(const char *memory, const char *weight, Devmux__GrantShare *share,
                       struct status *status)
{
    struct portion portion = {0};
    if (memory && !(parse_portion(memory, &portion, status) && quota_is_plausible(memory, status)))
        return fail_within(status, "--memory");
    share->memory_bytes = portion.bytes;
    share->memory_share = portion.share;
    return !weight || parse_weight(weight, &share->weight, status) ||
           fail_within(status, "--weight");
}

/* The daemon has another working directory. */
static char *absolute(const char *path)
{
    char *whole = NULL;
    AUTO_FREE char *here = path && *path && *path != '/' ? get_current_dir_name() : NULL;
    return asprintf(&whole, "%s%s%s", here ? here : "", here ? "/" : "", path ? path : "") < 0
               ? NULL
               : whole;
}

static json_t *limit_json(uint64_t limit)
{
    return limit ? json_integer((json_int_t)limit) : json_null();
}

static json_t *grant_json(const Devmux__GrantTerms *grant)
{
    json_t *devices = json_array();
    for (size_t i = 0; i < grant->n_shares; i++) {
        const Devmux__GrantShare *share = grant->shares[i];
        json_array_append_new(devices,
                              json_pack("{ss so sI so}", "id", share->device, "memory_bytes",
                                        limit_json(share->memory_bytes), "memory_used_bytes",
                                        (json_int_t)share->memory_used_bytes, "weight",
                                        limit_json(share->weight)));
    }
    /* clang-format off */
    return json_pack("{ss so so sb so sI so}",
        "name", grant->name,
        "cgroup", json_known_text(grant->cgroup),
        "socket", json_known_text(grant->socket),
        "charges_executors", grant->charges_executors,
        "device_time", grant->device_time ? json_real((double)grant->device_time / WHOLE_DEVICE)
                                          : json_null(),
        "jobs", (json_int_t)grant->jobs,
        "devices", devices);
    /* clang-format on */
}

static bool send_grant(struct invocation *invocation, Devmux__GrantTerms *grant,
                       struct status *status)
{
    AUTO_FREE char *cgroup = absolute(invocation->cgroup);
    AUTO_FREE char *socket = absolute(invocation->listen);
    if (!cgroup || !socket)
        return out_of_memory(status);
    if (!*cgroup == !*socket)
        return invalid(status, "give either --cgroup or --listen");
    if (invocation->name && !*invocation->name)
        return invalid(status, "--name is empty");
    if (invocation->device_time &&
        !parse_device_time(invocation->device_time, &grant->device_time, status))
        return fail_within(status, "--device-time");
    grant->name = (char *)(invocation->name ? invocation->name : "");
    grant->cgroup = cgroup;
    grant->socket = socket;
    grant->charges_executors = invocation->charges_executors;
    invocation->administers = true;
    ANSWER(answer);
    if (!invocation_connect(invocation, status) ||
        !grant_call_add(invocation->client, grant, &answer, status))
        return false;
    const Devmux__GrantList *made = answer.reply->grants;
    if (!made->n_grants)
        return fail(status, CODE_INTERNAL, "the daemon did not describe the grant");
    if (invocation->json)
        return json_print(json_pack("{so}", "grant", grant_json(*made->grants)), status);
    return invocation->name || puts((*made->grants)->name);
}

bool verb_grant_add(struct invocation *invocation, struct status *status)
{
    CLEANUP(list_clear) struct list devices = {0};
    CLEANUP(list_clear) struct list memory = {0};
    CLEANUP(list_clear) struct list weights = {0};
    if (!list_read("--device", invocation->device, &devices, status) ||
        !list_read("--memory", invocation->memory, &memory, status) ||
        !list_read("--weight", invocation->weight, &weights, status) ||
        !list_fits("--memory", &memory, devices.count, status) ||
        !list_fits("--weight", &weights, devices.count, status))
        return false;
    Devmux__GrantShare shares[MAX_GRANT_SHARES];
    Devmux__GrantShare *pointers[MAX_GRANT_SHARES];
    Devmux__GrantTerms grant = DEVMUX__GRANT_TERMS__INIT;
    grant.shares = pointers;
    grant.n_shares = devices.count ? devices.count : 1;
    for (size_t i = 0; i < grant.n_shares; i++) {
        devmux__grant_share__init(pointers[i] = &shares[i]);
        shares[i].device = devices.count ? devices.items[i] : "";
        if (!read_share(list_item(&memory, i), list_item(&weights, i), &shares[i], status))
            return false;
    }
    return send_grant(invocation, &grant, status);
}

static void add_row(struct libscols_line *row, const Devmux__GrantTerms *grant,
                    const Devmux__GrantShare *share)
{
    row_add(row, "%s", grant->name);
    row_add(row, "%s", *share->device ? share->device : "-");
    row_add(row, "%s", format_size(share->memory_used_bytes).text);
    row_add(row, "%s", share->memory_bytes ? format_size(share->memory_bytes).text : "-");
    if (share->weight)
        row_add(row, "%" PRIu32, share->weight);
    else
        row_add(row, "-");
    row_add(row, "%" PRIu32, grant->jobs);
    row_add(row, "%s", *grant->cgroup ? grant->cgroup : grant->socket);
}

static void print_grants(const Devmux__GrantList *list)
{
    static const char *const headings[] = {"NAME",    "DEVICE", ">USED", ">MEMORY",
                                           ">WEIGHT", ">JOBS",  "FOR",   NULL};
    static const Devmux__GrantShare none = DEVMUX__GRANT_SHARE__INIT;
    struct libscols_table *table = table_new(headings);
    for (size_t i = 0; i < list->n_grants; i++) {
        const Devmux__GrantTerms *grant = list->grants[i];
        for (size_t j = 0; j < grant->n_shares || !j; j++)
            add_row(table_add_row(table), grant, grant->n_shares ? grant->shares[j] : &none);
    }
    table_print(table);
}

bool verb_grant_list(struct invocation *invocation, struct status *status)
{
    Devmux__Request request = REQUEST(LIST_GRANTS, list_grants, &empty_message);
    ANSWER(answer);
    invocation->administers = true;
    if (!invocation_call(invocation, &request, DEVMUX__REPLY__BODY_GRANTS, &answer, status))
        return false;
    const Devmux__GrantList *list = answer.reply->grants;
    if (!invocation->json)
        return list->n_grants ? (print_grants(list), true) : puts("No grants.");
    json_t *grants = json_array();
    for (size_t i = 0; i < list->n_grants; i++)
        json_array_append_new(grants, grant_json(list->grants[i]));
    return json_print(json_pack("{so}", "grants", grants), status);
}

bool verb_grant_rm(struct invocation *invocation, struct status *status)
{
    Devmux__GrantTerms grant = DEVMUX__GRANT_TERMS__INIT;
    AUTO_FREE char *cgroup = absolute(invocation->cgroup);
    if (!(grant.cgroup = cgroup))
        return out_of_memory(status);
    grant.name = invocation->operands[0] ? invocation->operands[0] : "";
    Devmux__Request request = REQUEST(REMOVE_GRANT, remove_grant, &grant);
    invocation->administers = true;
    return invocation_call(invocation, &request, DEVMUX__REPLY__BODY__NOT_SET, NULL, status) &&
           (!invocation->json || json_print(json_object(), status));
}
