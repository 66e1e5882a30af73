/*
 * The resource manager. The executor's loop. A request about the device's own scope is put to the
 * supervisor's catalogue first, and its verb's handler runs with the answer.
 */
#include "daemon/executor/resources.h"

#include <utlist.h>

#include "daemon/executor/core/abort.h"
#include "daemon/executor/objects/slab_map.h"
#include "daemon/executor/query.h"
#include "proto/base/heap.h"
#include "proto/model/dtype.h"
#include "proto/model/resource_name.h"

#define VERB(name) DEVMUX__RESOURCE_REQUEST__VERB__##name
#define ASK(name) DEVMUX__INQUIRY__VERB__##name

static const Devmux__Finding no_finding = DEVMUX__FINDING__INIT;

/* Tells the supervisor which devices have named tensors. It comes before the job's answer. */
static void resources_report(struct executor *executor)
{
    Devmux__Keeping keeping = DEVMUX__KEEPING__INIT;
    for (size_t i = 0; i < executor->device_count; i++)
        keeping.devices |= executor->devices[i].resources->names.kept_count ? 1U << i : 0;
    Devmux__Report report = REPORT(KEEPING, keeping, &keeping);
    if (keeping.devices != executor->succession.keeping)
        uplink_report(&executor->uplink, &report);
    executor->succession.keeping = keeping.devices;
}

/* The order that supersedes it may be unread when the request for the first name comes. */
static bool check_has_names(struct executor *executor, struct status *status)
{
    if (!executor->succession.keeping && !uplink_receive(&executor->uplink, status))
        executor_abort(executor, status);
    return !executor->uplink.is_superseded ||
           fail(status, CODE_FAILED_PRECONDITION,
                "a newer executor has the named tensors, since this one was held up; close the "
                "device and open it again");
}

static bool refuse_missing(const struct query *query, const Devmux__Finding *finding,
                           struct status *status)
{
    struct executor *executor = query->device->executor;
    if (!query->scope.owner && !check_has_names(executor, status))
        return false;
    const char *loss =
        *finding->loss || query->scope.owner ? finding->loss : executor->succession.loss;
    return fail(
        status, CODE_NOT_FOUND, "no tensor %s%s%s",
        resource_full_name(query->given->container, query->given->name, query->device->info->id)
            .message,
        *loss ? "; " : "", loss);
}

static void answered(struct inquiry *inquiry, const Devmux__Finding *finding, int fd,
                     const struct status *failure);

static void ask(struct query *query, Devmux__Inquiry__Verb verb)
{
    Devmux__Inquiry message = inquiry_message(query->device, verb, query->given);
    message.replace = query->replace;
    message.is_model = query->verb == VERB(PUBLISH);
    query->inquiry.answered = answered;
    query->inquiry.wait = attachment_wait(query->call.attachment);
    inquiry_send(query->device->executor, &query->inquiry, message, -1);
}

/* ---- Claims ---- */

static bool is_on(const struct query *claim, struct scope_key scope, const Devmux__Resource *name)
{
    return claim->scope.owner == scope.owner && claim->scope.number == scope.number &&
           strcmp(claim->given->name, name->name) == 0 &&
           strcmp(claim->given->container, name->container) == 0;
}

static void unlist_claim(struct query *claim)
{
    Devmux__Inquiry message = inquiry_message(claim->device, ASK(ABANDON), NULL);
    message.claim = claim->wide_claim;
    inquiry_cancel(claim->device->executor, &claim->inquiry);
    if (claim->wide_claim && !claim->inquiry.wait.is_unsent)
        inquiry_send(claim->device->executor, NULL, message, -1);
    DL_DELETE(claim->device->resources->claims, claim);
    claim->call.attachment->claims--;
}

static void grant(struct query *claim)
{
    claim->is_granted = true;
    answer_resources(claim->call, NULL, 0);
}

/*
 * Ends the claims on a name that is here, and otherwise gives the first its turn. With `is_made`,
 * the one that was granted is over wherever the name is.
 */
static void review_claims(struct device *device, struct scope_key scope,
                          const Devmux__Resource *name, bool is_made)
{
    struct query *claim = NULL;
    struct query *next = NULL;
    DL_FOREACH_SAFE(device->resources->claims, claim, next) {
        if (!is_on(claim, scope, name))
            continue;
        if (claim->is_granted && is_made) {
            unlist_claim(claim);
            query_free(claim);
        } else if (!claim->is_granted && query_resource(claim)) {
            unlist_claim(claim);
            query_hand_out(claim);
        } else if (claim->has_turn) {
            return;
        } else {
            /* Only a sealed tensor is of use to other executors, and worth their waiting for. */
            claim->has_turn = true;
            if (scope.owner)
                grant(claim);
            else
                ask(claim, claim->given->sealed ? ASK(CLAIM) : ASK(FIND));
            claim->wide_claim = claim->given->sealed ? claim->inquiry.id : 0;
            return;
        }
    }
}

/* Without a `failure`, the tensor has been found. */
static void end_claim(struct query *claim, const struct status *failure)
{
    unlist_claim(claim);
    review_claims(claim->device, claim->scope, claim->given, false);
    if (claim->is_granted)
        query_free(claim);
    else if (failure)
        query_conclude(claim, failure);
    else
        query_hand_out(claim);
}

static bool on_claim(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    (void)finding;
    if (query_hand_out(query))
        return true;
    if (query->call.attachment->claims == MAX_CALLS)
        return over_limit(status, "an attachment has at most %d claims", MAX_CALLS);
    DL_APPEND(query->device->resources->claims, query);
    query->call.attachment->claims++;
    review_claims(query->device, query->scope, query->given, false);
    return true;
}

static bool on_abandon(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    (void)finding;
    (void)status;
    struct query *claim = query->device->resources->claims;
    while (claim && (claim->call.attachment != query->call.attachment ||
                     claim->given->tensor != query->given->tensor))
        claim = claim->next;
    if (claim)
        end_claim(claim, &query_cancelled);
    query_conclude(query, NULL);
    return true;
}

/* ---- The other verbs. Each that succeeds has taken the query. ---- */

static bool on_lookup(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    return query_hand_out(query) || refuse_missing(query, finding, status);
}

static void settle(struct query *query, const struct status *failure)
{
    resources_report(query->device->executor);
    bool has_asked = query->inquiry.answered && !query->inquiry.wait.is_unsent;
    if (query->verb == VERB(CREATE) && has_asked && failure && !query_resource(query))
        inquiry_send(query->device->executor, NULL,
                     inquiry_message(query->device, ASK(RELEASE), query->given), -1);
    if (query->verb == VERB(CREATE) && (!failure || failure->code == CODE_ALREADY_EXISTS))
        review_claims(query->device, query->scope, query->given, true);
    query_conclude(query, failure);
}

/* Gives the name back what it had, unless it has changed hands again. */
static void undo_seal(struct query *query)
{
    struct resource *named = query_resource(query);
    if (!named || (query->verb == VERB(CREATE) && named->storage != query->storage))
        return;
    if (query->verb == VERB(SEAL))
        named->described->sealed = false;
    else if (query->displaced.described)
        name_table_put(query_names(query), query->scope, query->displaced.described,
                       query->displaced.storage);
    else
        name_table_delete(query_names(query), query->scope, query_container(query), named);
}

static void published(struct publication *publication, const struct status *failure)
{
    struct query *query = CONTAINER_OF(publication, struct query, publication);
    if (failure && query->verb != VERB(PUBLISH))
        undo_seal(query);
    settle(query, failure);
}

static void publish(struct query *query)
{
    query->publication =
        (struct publication){query->call.tenant,           query->scope,   query->given,
                             query->verb == VERB(PUBLISH), query->replace, published};
    publication_start(&query->publication);
}

/* Before the catalogue is asked, which may delete a sealed tensor for it, and again after. */
static bool check_may_create(const struct query *query, struct status *status)
{
    const struct name_table *names = query_names(query);
    const Devmux__Resource *given = query->given;
    bool exists = query_resource(query);
    if (!query->scope.owner && !check_has_names(query->device->executor, status))
        return false;
    if (exists && !query->replace)
        return resource_refuse_taken(given->container, given->name, query->device->info->id,
                                     status);
    return ((exists || names->resource_count < MAX_RESOURCES) &&
            (query_container(query) || names->container_count < MAX_RESOURCES)) ||
           over_limit(status, "a device has at most %d resources, and as many containers",
                      MAX_RESOURCES);
}

static bool on_create(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    (void)finding;
    if (!check_may_create(query, status))
        return false;
    const struct resource *old = query_resource(query);
    if (old && query->given->sealed) {
        query->displaced.described = must(message_clone(old->described));
        query->displaced.storage = old->storage ? storage_share(old->storage) : NULL;
    }
    name_table_put(query_names(query), query->scope, query->given, query->storage);
    resources_report(query->device->executor);
    if (query->given->sealed)
        publish(query);
    else
        settle(query, NULL);
    return true;
}

static bool on_seal(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    if (query_resource(query))
        publish(query);
    else if (query->found)
        query_conclude(query, NULL);
    else
        return refuse_missing(query, finding, status);
    return true;
}

static bool on_publish(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    (void)finding;
    const char *name = query->given->container;
    const struct container *old =
        name_table_container(query_names(query), (struct scope_key){0}, name);
    if (!query_container(query))
        return invalid(status, "a model has at least one tensor");
    if (old && old->resources && !query->replace)
        return resource_refuse_taken(name, NULL, query->device->info->id, status);
    publish(query);
    return true;
}

/*
 * At once, so that a seal that is under way cannot bring the names back. And again with the answer,
 * since a creation that the catalogue heard of earlier may have been made meanwhile.
 */
static void remove_own(struct query *query)
{
    struct container *container = query_container(query);
    struct resource *resource = query_resource(query);
    query->was_here |= resource != NULL;
    if (query->verb == VERB(DELETE) && resource)
        name_table_delete(query_names(query), query->scope, container, resource);
    else if (query->verb == VERB(CLEANUP) && (container || !*query->given->container))
        name_table_clean(query_names(query), query->scope, container);
    resources_report(query->device->executor);
}

static bool on_removed(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    remove_own(query);
    if (query->verb == VERB(DELETE) && !query->was_here && !finding->was_there)
        return refuse_missing(query, finding, status);
    query_conclude(query, NULL);
    return true;
}

static bool on_list(struct query *query, const Devmux__Finding *finding, struct status *status)
{
    (void)status;
    struct name_table *names = query_names(query);
    AUTO_FREE Devmux__Resource *own = NEW_ARRAY(Devmux__Resource, names->resource_count);
    AUTO_FREE Devmux__Resource **list =
        NEW_ARRAY(Devmux__Resource *, names->resource_count + finding->n_resources);
    size_t count = 0;
    for (const struct container *container = name_table_containers(names, query->scope); container;
         container = container->hh.next) {
        for (const struct resource *each = container->resources; each; each = each->hh.next) {
            own[count] = resource_describe(each);
            list[count] = &own[count];
            count++;
        }
    }
    for (size_t i = 0; i < finding->n_resources; i++) {
        Devmux__Resource *each = finding->resources[i];
        if (!container_resource(name_table_container(names, query->scope, each->container),
                                each->name))
            list[count++] = each;
    }
    answer_resources(query->call, list, count);
    query_free(query);
    return true;
}

static const struct {
    bool (*handle)(struct query *query, const Devmux__Finding *finding, struct status *status);
    Devmux__Inquiry__Verb asks;
    bool takes_name;
} verbs[] = {
    [VERB(LOOKUP)] = {on_lookup, ASK(FIND), true},
    [VERB(CREATE)] = {on_create, ASK(PREPARE), true},
    [VERB(CLAIM)] = {on_claim, ASK(CLAIM), true},
    [VERB(ABANDON)] = {on_abandon, ASK(ABANDON), true},
    [VERB(SEAL)] = {on_seal, ASK(FIND), true},
    [VERB(DELETE)] = {on_removed, ASK(DELETE), true},
    [VERB(CLEANUP)] = {on_removed, ASK(CLEANUP), false},
    [VERB(LIST)] = {on_list, ASK(LIST), false},
    [VERB(PUBLISH)] = {on_publish, ASK(PREPARE), false},
};

static void handle(struct query *query, const Devmux__Finding *finding)
{
    struct status status;
    if (!verbs[query->verb].handle(query, finding, &status))
        settle(query, &status);
}

static void answered(struct inquiry *inquiry, const Devmux__Finding *finding, int fd,
                     const struct status *failure)
{
    struct query *query = CONTAINER_OF(inquiry, struct query, inquiry);
    query->fd = fd;
    if (finding && finding->extent)
        query->extent = *finding->extent;
    if (finding && finding->n_resources && query->verb != VERB(LIST))
        query->found = must(message_clone(*finding->resources));
    if (query->verb == VERB(CLAIM) && (failure || query->found || query_resource(query)))
        end_claim(query, failure);
    else if (query->verb == VERB(CLAIM))
        grant(query);
    else if (failure)
        settle(query, failure);
    else
        handle(query, finding);
}

static bool needs_catalogue(const struct query *query)
{
    if (query->scope.owner)
        return query->verb == VERB(PUBLISH);
    if (query->verb == VERB(LOOKUP))
        return !query_resource(query);
    return query->verb != VERB(CLAIM) && query->verb != VERB(ABANDON);
}

static bool find_storage(struct call call, const Devmux__Resource *given, struct storage **storage,
                         struct status *status)
{
    uint64_t bytes = 0;
    if (!shape_bytes(given->dtype, given->n_shape, given->shape, &bytes, status))
        return false;
    if (!bytes)
        return true;
    struct memory *tensor = tensor_find(call.tenant, given->tensor, status);
    if (!tensor || !memory_check_range(tensor, given->offset, bytes, status))
        return false;
    *storage = storage_share(tensor_storage(tensor));
    return true;
}

static bool check_request(struct call call, const Devmux__ResourceRequest *wanted,
                          const Devmux__Resource *given, struct status *status)
{
    if ((size_t)wanted->verb >= LENGTH(verbs))
        return fail(status, CODE_UNIMPLEMENTED, "this executor does not know the verb");
    if (wanted->verb == VERB(PUBLISH) && !wanted->scope)
        return invalid(status, "a model is drafted in a scope other than 0");
    if (!model_metadata_check(given->metadata, status))
        return false;
    bool means_all = !*given->container && (wanted->verb == VERB(LIST) ||
                                            (wanted->verb == VERB(CLEANUP) && wanted->scope));
    /* One that is superseded can still find what is sealed. */
    return (means_all || container_name_check(given->container, status)) &&
           (!verbs[wanted->verb].takes_name || resource_name_check(given->name, status)) &&
           (wanted->scope || wanted->verb == VERB(LOOKUP) ||
            check_has_names(call.attachment->executor, status));
}

bool resources_serve(struct call call, const Devmux__Request *request, int fd,
                     struct status *status)
{
    (void)fd;
    const Devmux__ResourceRequest *wanted = request->resource;
    Devmux__Resource given = DEVMUX__RESOURCE__INIT;
    struct storage *storage = NULL;
    if (wanted->resource)
        given = *wanted->resource;
    if (!check_request(call, wanted, &given, status) ||
        (wanted->verb == VERB(CREATE) && !find_storage(call, &given, &storage, status)))
        return false;
    given.owner = 0;
    given.sealed_ns = 0;
    given.in_model = false;
    if (wanted->verb != VERB(CREATE) && wanted->verb != VERB(CLAIM))
        given.sealed = wanted->verb == VERB(SEAL);
    given.sealed |= storage && storage->sealed;
    if (!verbs[wanted->verb].takes_name)
        given.name = "";
    if (wanted->verb != VERB(CREATE))
        given.n_shape = 0;

    struct query *query = NEW(struct query);
    *query = (struct query){.call = call,
                            .device = call.tenant->device,
                            .verb = wanted->verb,
                            .scope = {wanted->scope ? call.attachment : NULL, wanted->scope},
                            .given = must(message_clone(&given)),
                            .replace = wanted->replace,
                            .storage = storage,
                            .fd = -1};
    if (verbs[query->verb].handle == on_removed)
        remove_own(query);
    if (query->verb == VERB(CREATE) && !check_may_create(query, status))
        settle(query, status);
    else if (needs_catalogue(query))
        ask(query, verbs[query->verb].asks);
    else
        handle(query, &no_finding);
    return true;
}

bool resources_advance(struct device *device)
{
    bool any = device->resources->publications && publications_serve(device);
    return slab_map_serve(device) || any;
}

void resources_forget(struct attachment *attachment)
{
    for (size_t i = 0; i < attachment->executor->device_count; i++) {
        struct device *device = &attachment->executor->devices[i];
        /* Last first, so that none of its own gets a turn. Ending one may end others. */
        for (bool more = true; more;) {
            struct query *last = NULL;
            for (struct query *each = device->resources->claims; each; each = each->next)
                last = each->call.attachment == attachment ? each : last;
            if ((more = last))
                end_claim(last, &query_cancelled);
        }
        name_table_forget(&device->resources->names, attachment);
    }
}

void resources_clear(struct device *device)
{
    name_table_forget(&device->resources->names, NULL);
}
