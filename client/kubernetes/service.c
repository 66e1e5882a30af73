/* The kubelet's calls: the service v1beta1.DevicePlugin. The loop's thread. */
#include "client/kubernetes/service.h"

#include "client/kubernetes/edits.h"
#include "proto/base/heap.h"

static const struct offer *offer_of(const struct service *service)
{
    return &service->tenancy->node->offer;
}

Kubelet__Options service_options(void)
{
    Kubelet__Options options = KUBELET__OPTIONS__INIT;
    options.wants_pre_start = true;
    options.has_preferences = true;
    return options;
}

static bool get_options(void *context, struct grpc_call *call, const void *request,
                        struct status *status)
{
    (void)context, (void)request, (void)status;
    Kubelet__Options options = service_options();
    grpc_call_reply(call, &options.base, true);
    return true;
}

static bool list_and_watch(void *context, struct grpc_call *call, const void *request,
                           struct status *status)
{
    (void)request, (void)status;
    struct service *service = context;
    Kubelet__Offer *offer = offer_describe(offer_of(service));
    grpc_call_reply(call, &offer->base, false);
    kubelet__offer__free_unpacked(offer, NULL);
    service->on_watch(service);
    return true;
}

void service_announce_offer(struct service *service)
{
    Kubelet__Offer *offer = offer_describe(offer_of(service));
    grpc_server_tell_watchers(&service->server, &offer->base);
    kubelet__offer__free_unpacked(offer, NULL);
}

static bool prefer(void *context, struct grpc_call *call, const void *request,
                   struct status *status)
{
    const Kubelet__ChoiceList *choices = request;
    Kubelet__UnitsList reply = KUBELET__UNITS_LIST__INIT;
    AUTO_FREE Kubelet__Units *chosen = NEW_ARRAY(Kubelet__Units, choices->n_containers);
    AUTO_FREE Kubelet__Units **list = NEW_ARRAY(Kubelet__Units *, choices->n_containers);
    bool ok = true;
    reply.containers = list;
    for (size_t i = 0; ok && i < choices->n_containers; i++) {
        kubelet__units__init(list[reply.n_containers++] = &chosen[i]);
        ok = offer_choose(offer_of(context), choices->containers[i], &chosen[i], status);
    }
    if (ok)
        grpc_call_reply(call, &reply.base, true);
    for (size_t i = 0; i < reply.n_containers; i++)
        free(chosen[i].ids);
    return ok;
}

/* Adds them to a set, which must have none of them. */
static bool add_units(const struct service *service, const Kubelet__Units *units, json_t *set,
                      struct status *status)
{
    struct unit_place place;
    for (size_t i = 0; i < units->n_ids; i++) {
        if (!offer_find_unit(offer_of(service), units->ids[i], &place, status))
            return false;
        if (json_object_get(set, units->ids[i]))
            return invalid(status, "the unit '%s' is named twice", units->ids[i]);
        json_object_set_new(set, units->ids[i], json_true());
    }
    return units->n_ids || invalid(status, "a container has no units");
}

static bool allocate_one(struct service *service, const Kubelet__Units *units,
                         Kubelet__EditsList *reply, struct status *status)
{
    json_auto_t *set = json_object();
    const struct allocation *allocation = add_units(service, units, set, status)
                                              ? tenancy_allocate(service->tenancy, set, status)
                                              : NULL;
    if (allocation)
        APPEND(reply->containers, reply->n_containers) = edits_for(allocation, service->edits);
    return allocation;
}

static bool allocate(void *context, struct grpc_call *call, const void *request,
                     struct status *status)
{
    const Kubelet__UnitsList *wanted = request;
    /* All is checked first, because allocating ends the jobs of the units' last holders. */
    json_auto_t *all = json_object();
    for (size_t i = 0; i < wanted->n_containers; i++)
        if (!add_units(context, wanted->containers[i], all, status))
            return false;
    Kubelet__EditsList *reply = NEW(Kubelet__EditsList);
    kubelet__edits_list__init(reply);
    bool ok = true;
    for (size_t i = 0; ok && i < wanted->n_containers; i++)
        ok = allocate_one(context, wanted->containers[i], reply, status);
    if (ok)
        grpc_call_reply(call, &reply->base, true);
    kubelet__edits_list__free_unpacked(reply, NULL);
    return ok;
}

static bool pre_start(void *context, struct grpc_call *call, const void *request,
                      struct status *status)
{
    struct service *service = context;
    Kubelet__Empty reply = KUBELET__EMPTY__INIT;
    json_auto_t *set = json_object();
    if (!add_units(service, request, set, status) || !tenancy_start(service->tenancy, set, status))
        return false;
    grpc_call_reply(call, &reply.base, true);
    service->on_start(service);
    return true;
}

void service_init(struct service *service, uv_loop_t *loop, const char *socket)
{
    static const struct grpc_method methods[] = {
        {"/v1beta1.DevicePlugin/GetDevicePluginOptions", &kubelet__empty__descriptor, get_options},
        {"/v1beta1.DevicePlugin/ListAndWatch", &kubelet__empty__descriptor, list_and_watch},
        {"/v1beta1.DevicePlugin/GetPreferredAllocation", &kubelet__choice_list__descriptor, prefer},
        {"/v1beta1.DevicePlugin/Allocate", &kubelet__units_list__descriptor, allocate},
        {"/v1beta1.DevicePlugin/PreStartContainer", &kubelet__units__descriptor, pre_start},
        {0},
    };
    service->server = (struct grpc_server){loop, socket, methods, service};
}
