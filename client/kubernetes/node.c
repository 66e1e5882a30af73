/* What the plugin asks of the daemon. The loop's thread. */
#include "client/kubernetes/node.h"

#include "client/devctl/grant_call.h"
#include "client/devctl/invocation.h"
#include "client/kubernetes/log.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

/* Less than the kubelet's 30 s for PreStartContainer. */
#define PATIENCE (20 * SECOND)

/* Each has a connection of its own, so that none is stale after the daemon has been stopped. */
struct visit {
    struct invocation invocation;
    uint64_t deadline_ns;
};

static bool is_late(void *context)
{
    return clock_now() >= ((const struct visit *)context)->deadline_ns;
}

static void visit_begin(struct visit *visit, const struct node *node)
{
    *visit = (struct visit){{.administers = true, .socket = node->socket}, clock_now() + PATIENCE};
    devmux_set_interrupt_check(is_late, visit);
}

static bool visit_end(struct visit *visit, bool ok, struct status *status)
{
    devmux_set_interrupt_check(NULL, NULL);
    invocation_disconnect(&visit->invocation);
    if (!ok && status->reason == REASON_INTERRUPTED)
        return fail(status, CODE_DEADLINE_EXCEEDED, "the daemon has not answered in %s",
                    format_duration(PATIENCE).text);
    return ok;
}

static bool ask(const struct node *node, Devmux__Request *request, Devmux__Reply__BodyCase expected,
                struct answer *answer, struct status *status)
{
    struct visit visit;
    visit_begin(&visit, node);
    return visit_end(&visit, invocation_call(&visit.invocation, request, expected, answer, status),
                     status);
}

/* ---- Devices ---- */

static bool are_same_devices(const Devmux__DeviceList *a, const Devmux__DeviceList *b)
{
    bool same = a->n_devices == b->n_devices;
    for (size_t i = 0; same && i < a->n_devices; i++)
        same = strcmp(a->devices[i]->id, b->devices[i]->id) == 0 &&
               strcmp(a->devices[i]->uuid, b->devices[i]->uuid) == 0 &&
               a->devices[i]->memory_bytes == b->devices[i]->memory_bytes &&
               a->devices[i]->whole_bytes == b->devices[i]->whole_bytes;
    return same;
}

/* A list of jobs interrupts every executor, so the loads are fetched only for new devices. */
static bool fetch_offer(struct node *node, struct offer *offer, struct status *status)
{
    Devmux__Request list_devices = REQUEST(LIST_DEVICES, list_devices, &empty_message);
    Devmux__Request list_jobs = REQUEST(LIST_JOBS, list_jobs, &empty_message);
    ANSWER(answer);
    if (!ask(node, &list_devices, DEVMUX__REPLY__BODY_DEVICES, &answer, status))
        return false;
    const Devmux__DeviceList *list = answer.reply->devices;
    if (!node->surveyed.reply || !are_same_devices(node->surveyed.reply->devices, list)) {
        answer_clear(&node->surveyed);
        answer_clear(&node->loads);
        /* Units are worth nothing from a daemon that takes no grants from us. */
        json_auto_t *grants = node_list_grants(node, "", status);
        if (!grants || !ask(node, &list_jobs, DEVMUX__REPLY__BODY_JOBS, &node->loads, status))
            return false;
        node->surveyed = answer;
        answer = (struct answer){NULL, -1};
    }
    return offer_make(&node->settings, list, node->loads.reply->jobs, offer, status);
}

static void log_health(const struct offer *old, const struct offer *new)
{
    for (size_t i = 0; i < new->device_count; i++) {
        const struct offered_device *device = &new->devices[i];
        bool was_unhealthy = i < old->device_count && old->devices[i].trouble;
        if (device->trouble && !was_unhealthy)
            log_line("%s is unhealthy: %s", device->id, device->trouble);
        else if (!device->trouble && was_unhealthy)
            log_line("%s is healthy", device->id);
    }
}

bool node_survey(struct node *node, bool *has_changed, struct status *status)
{
    struct offer fresh = {0};
    if (fetch_offer(node, &fresh, status)) {
        *has_changed = !offer_equals(&fresh, &node->offer);
        log_health(&node->offer, &fresh);
        offer_clear(&node->offer);
        node->offer = fresh;
        return true;
    }
    offer_clear(&fresh);
    *has_changed = false;
    for (size_t i = 0; i < node->offer.device_count; i++) {
        struct offered_device *device = &node->offer.devices[i];
        if (!device->trouble) {
            device->trouble = copy_text(status->message);
            *has_changed = true;
        }
    }
    return false;
}

/* ---- Grants ---- */

bool node_add_grant(struct node *node, const char *name, const char *socket, json_t *units,
                    struct status *status)
{
    const struct offer *offer = &node->offer;
    AUTO_FREE Devmux__GrantShare *shares = NEW_ARRAY(Devmux__GrantShare, offer->device_count);
    AUTO_FREE Devmux__GrantShare **used = NEW_ARRAY(Devmux__GrantShare *, offer->device_count);
    Devmux__GrantTerms grant = DEVMUX__GRANT_TERMS__INIT;
    grant.name = (char *)name;
    grant.socket = (char *)socket;
    grant.shares = used;
    for (size_t i = 0; i < offer->device_count; i++)
        devmux__grant_share__init(&shares[i]);
    for (void *at = json_object_iter(units); at; at = json_object_iter_next(units, at)) {
        struct unit_place place;
        if (!offer_find_unit(offer, json_object_iter_key(at), &place, status))
            return false;
        shares[place.device].device = offer->devices[place.device].id;
        shares[place.device].memory_bytes += offer->unit_bytes;
        shares[place.device].weight++;
    }
    for (size_t i = 0; i < offer->device_count; i++)
        if (shares[i].weight)
            used[grant.n_shares++] = &shares[i];

    ANSWER(answer);
    struct visit visit;
    visit_begin(&visit, node);
    bool ok = invocation_connect(&visit.invocation, status) &&
              grant_call_add(visit.invocation.client, &grant, &answer, status);
    return visit_end(&visit, ok, status);
}

bool node_remove_grant(struct node *node, const char *name, struct status *status)
{
    Devmux__GrantTerms grant = DEVMUX__GRANT_TERMS__INIT;
    grant.name = (char *)name;
    Devmux__Request request = REQUEST(REMOVE_GRANT, remove_grant, &grant);
    return ask(node, &request, DEVMUX__REPLY__BODY__NOT_SET, NULL, status);
}

json_t *node_list_grants(struct node *node, const char *root, struct status *status)
{
    Devmux__Request request = REQUEST(LIST_GRANTS, list_grants, &empty_message);
    ANSWER(answer);
    if (!ask(node, &request, DEVMUX__REPLY__BODY_GRANTS, &answer, status))
        return NULL;
    const Devmux__GrantList *list = answer.reply->grants;
    json_t *grants = json_object();
    size_t length = strlen(root);
    for (size_t i = 0; i < list->n_grants; i++) {
        const Devmux__GrantTerms *grant = list->grants[i];
        if (strncmp(grant->socket, root, length) == 0 && grant->socket[length] == '/')
            json_object_set_new(grants, grant->name, json_integer(grant->jobs));
    }
    return grants;
}
