/*
 * What the kubelet is to mount and set in a container. It is what `devctl cdi` gives, but spelled
 * out, so that it needs neither a spec on the node nor a runtime that knows CDI.
 */
#include "client/kubernetes/edits.h"

#include "client/devctl/container_edits.h"
#include "proto/base/heap.h"

json_t *edits_shared(const char *torch_folder, struct status *status)
{
    json_auto_t *libraries = json_array();
    json_t *torch = NULL;
    if (!container_add_libraries(libraries, status) ||
        (torch_folder && !(torch = container_torch(torch_folder, status))))
        return NULL;
    return json_pack("[{sO} o o*]", "mounts", libraries, container_opencl(), torch);
}

static void add_mount(Kubelet__Edits *edits, const char *host_path, const char *container_path)
{
    Kubelet__Mount *mount = APPEND(edits->mounts, edits->n_mounts) = NEW(Kubelet__Mount);
    kubelet__mount__init(mount);
    mount->host_path = copy_text(host_path);
    mount->container_path = copy_text(container_path);
    mount->read_only = true;
}

static void add_variable(Kubelet__Edits *edits, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    Kubelet__Variable *variable = APPEND(edits->variables, edits->n_variables) =
        NEW(Kubelet__Variable);
    kubelet__variable__init(variable);
    variable->name = must(strndup(assignment, length));
    variable->value = copy_text(assignment + length + 1);
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

Kubelet__Edits *edits_for(const struct allocation *allocation, const json_t *shared)
{
    Kubelet__Edits *edits = NEW(Kubelet__Edits);
    kubelet__edits__init(edits);
    add_mount(edits, allocation->folder, SOCKET_FOLDER_INSIDE);
    add_variable(edits, "DEVMUX_SOCKET=" SOCKET_FOLDER_INSIDE "/" ALLOCATION_SOCKET);
    for (size_t part = 0; part < json_array_size(shared); part++) {
        const json_t *mounts = json_object_get(json_array_get(shared, part), "mounts");
        const json_t *variables = json_object_get(json_array_get(shared, part), "env");
        for (size_t i = 0; i < json_array_size(mounts); i++)
            add_mount(edits, text_of(json_array_get(mounts, i), "hostPath"),
                      text_of(json_array_get(mounts, i), "containerPath"));
        for (size_t i = 0; i < json_array_size(variables); i++)
            add_variable(edits, json_string_value(json_array_get(variables, i)));
    }
    return edits;
}
