/*
 * The plugin's loop. Each round compares what is with what should be, and so needs no notice of a
 * restart, whether the kubelet's, the daemon's or its own.
 */
#include "client/kubernetes/plugin.h"

#include "client/kubernetes/grpc_client.h"
#include "client/kubernetes/log.h"
#include "client/kubernetes/service.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/wire/address.h"

#define SOCKET_NAME "devmux.sock"

enum {
    ROUNDS_TO_CALL_BACK = 6 /* for a kubelet that has taken a registration */
};

struct plugin {
    struct service service;
    struct grpc_client registrar, lister;
    uv_timer_t timer;
    uint64_t interval_ns;
    struct status *fatal;

    unsigned rounds_to_wait; /* before registering again */
    uint64_t listed_ns;      /* when the last list was asked for */
    bool wants_list;
    struct complaint of_survey, of_registration, of_list, of_records, of_grants;
};

static void on_registered(struct grpc_client *client, const void *reply,
                          const struct status *failure)
{
    struct plugin *plugin = CONTAINER_OF(client, struct plugin, registrar);
    const struct offer *offer = &plugin->service.tenancy->node->offer;
    log_complaint(&plugin->of_registration, "register", failure);
    if (reply)
        log_line("registered %u units of %s as " RESOURCE_NAME, offer->unit_count,
                 format_size(offer->unit_bytes).text);
    else
        plugin->rounds_to_wait = 0;
}

static void on_watch(struct service *service)
{
    CONTAINER_OF(service, struct plugin, service)->rounds_to_wait = 0;
}

/* A kubelet that starts removes the plugins' sockets, and one that knows of us is watching. */
static bool stay_registered(struct plugin *plugin, struct status *status)
{
    struct grpc_server *server = &plugin->service.server;
    if (plugin->registrar.connection)
        return true;
    if (!grpc_server_is_reachable(server)) {
        if (!grpc_server_listen(server, status))
            return false;
    } else if (grpc_server_has_watcher(server) ||
               (plugin->rounds_to_wait && --plugin->rounds_to_wait)) {
        return true;
    }
    Kubelet__Options options = service_options();
    Kubelet__Registration request = KUBELET__REGISTRATION__INIT;
    request.version = "v1beta1";
    request.socket_name = SOCKET_NAME;
    request.resource = RESOURCE_NAME;
    request.options = &options;
    bool ok = grpc_client_call(&plugin->registrar, &request.base, status);
    plugin->rounds_to_wait = ok ? ROUNDS_TO_CALL_BACK : 0;
    return ok;
}

static void hear(struct plugin *plugin, const Kubelet__PodList *pods, const struct status *failure)
{
    struct status status;
    log_complaint(&plugin->of_list, "list the pods, and so reclaim grants", failure);
    bool ok = tenancy_hear(plugin->service.tenancy, pods, plugin->listed_ns, &status);
    log_complaint(&plugin->of_records, "keep records", ok ? NULL : &status);
}

static void list_pods(struct plugin *plugin)
{
    struct status status;
    Kubelet__Empty request = KUBELET__EMPTY__INIT;
    if (plugin->lister.connection)
        return;
    plugin->wants_list = false;
    plugin->listed_ns = clock_now();
    if (!grpc_client_call(&plugin->lister, &request.base, &status))
        hear(plugin, NULL, &status);
}

static void on_listed(struct grpc_client *client, const void *reply, const struct status *failure)
{
    struct plugin *plugin = CONTAINER_OF(client, struct plugin, lister);
    hear(plugin, reply, failure);
    if (plugin->wants_list)
        list_pods(plugin);
}

/* A pod that ends before the next round would never be listed, like an init container. */
static void on_start(struct service *service)
{
    struct plugin *plugin = CONTAINER_OF(service, struct plugin, service);
    plugin->wants_list = true;
    list_pods(plugin);
}

static void run_round(uv_timer_t *timer)
{
    struct plugin *plugin = CONTAINER_OF(timer, struct plugin, timer);
    struct tenancy *tenancy = plugin->service.tenancy;
    struct status status;
    bool has_changed = false;
    bool is_surveyed = node_survey(tenancy->node, &has_changed, &status);
    bool has_offer = tenancy->node->offer.unit_count;
    if (!has_offer && status.code == CODE_INVALID_ARGUMENT) {
        *plugin->fatal = status;
        uv_stop(timer->loop);
        return;
    }
    log_complaint(&plugin->of_survey, "offer devices", is_surveyed ? NULL : &status);
    if (has_changed)
        service_announce_offer(&plugin->service);
    if (is_surveyed)
        log_complaint(&plugin->of_grants, "bring the grants up to date",
                      tenancy_reconcile(tenancy, &status) ? NULL : &status);
    if (has_offer && !stay_registered(plugin, &status))
        log_complaint(&plugin->of_registration, "register", &status);
    if (tenancy->allocations)
        list_pods(plugin);
    /* From now, so that the kubelet is served even if the daemon has kept us waiting. */
    uv_update_time(timer->loop);
    uv_timer_start(timer, run_round, plugin->interval_ns / MILLISECOND, 0);
}

static bool name_socket(char path[PATH_MAX], const char *folder, const char *name,
                        struct status *status)
{
    struct sockaddr_un address;
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return socket_address(path, &address, status);
}

void plugin_run(struct tenancy *tenancy, const json_t *edits, const char *kubelet_folder,
                uint64_t interval_ns, struct status *status)
{
    char own[PATH_MAX], registration[PATH_MAX], resources[PATH_MAX];
    if (!name_socket(own, kubelet_folder, "device-plugins/" SOCKET_NAME, status) ||
        !name_socket(registration, kubelet_folder, "device-plugins/kubelet.sock", status) ||
        !name_socket(resources, kubelet_folder, "pod-resources/kubelet.sock", status))
        return;
    struct plugin plugin = {
        .service = {tenancy, edits, on_watch, on_start},
        .registrar = {registration, "/v1beta1.Registration/Register", &kubelet__empty__descriptor,
                      on_registered},
        .lister = {resources, "/v1.PodResourcesLister/List", &kubelet__pod_list__descriptor,
                   on_listed},
        .interval_ns = interval_ns,
        .fatal = status,
    };
    uv_loop_t *loop = uv_default_loop();
    service_init(&plugin.service, loop, own);
    grpc_client_init(&plugin.registrar, loop);
    grpc_client_init(&plugin.lister, loop);
    uv_timer_init(loop, &plugin.timer);
    uv_timer_start(&plugin.timer, run_round, 0, 0);
    uv_run(loop, UV_RUN_DEFAULT);
}
