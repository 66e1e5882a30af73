/* `devctl cdi`: a Container Device Interface spec, with which a runtime sets up a client. */
#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "client/devctl/container_edits.h"
#include "client/devctl/new_file.h"
#include "client/devctl/output.h"
#include "client/devctl/verb.h"
#include "proto/wire/address.h"
#include "proto/wire/bounds.h"

#define KIND "devmux.local/device"

struct path {
    char text[PATH_MAX];
};

/* The folder is mounted and not the socket, so that a container outlives the socket's file. */
static bool add_socket(json_t *mounts, const char *socket, struct path *variable,
                       struct status *status)
{
    struct path real;
    struct path admin;
    if (!realpath(socket, real.text))
        return fail(status, CODE_NOT_FOUND, "cannot find %s: %m", socket);
    snprintf(admin.text, sizeof admin.text, "%s" ADMIN_SUFFIX, real.text);
    if (access(admin.text, F_OK) == 0)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "containers would get the administrators' socket, %s; serve " SYSTEM_SOCKET
                    ", which has that in another folder",
                    admin.text);
    snprintf(variable->text, sizeof variable->text, "DEVMUX_SOCKET=" SOCKET_FOLDER_INSIDE "%s",
             strrchr(real.text, '/'));
    container_add_mount(mounts, dirname(real.text), SOCKET_FOLDER_INSIDE, "");
    return true;
}

/* It takes the edits. Each device has the socket's variable, and then any of its own. */
static json_t *entry_of(const char *name, const char *variable, json_t *edits)
{
    if (!json_object_get(edits, "env"))
        json_object_set_new(edits, "env", json_array());
    json_array_insert_new(json_object_get(edits, "env"), 0, json_string(variable));
    return json_pack("{s:s, s:o}", "name", name, "containerEdits", edits);
}

static json_t *device_entry(const char *name, const char *variable, json_t *nodes)
{
    return entry_of(name, variable, json_pack("{s:o*}", "deviceNodes", nodes));
}

/* A device's entry adds its node, which a policy may want as proof. */
static json_t *list_devices(const Devmux__DeviceList *list, const char *variable)
{
    json_t *entries = json_pack("[oo]", device_entry("socket", variable, NULL),
                                entry_of("opencl", variable, container_opencl()));
    json_t *all = json_object();
    for (size_t i = 0; i < list->n_devices; i++) {
        const Devmux__Device *device = list->devices[i];
        if (!device->node_number)
            continue;
        json_t *node = json_pack("{s:s, s:s}", "path", device->node_path, "permissions", "rw");
        json_array_append_new(entries, device_entry(device->id, variable, json_pack("[O]", node)));
        json_object_set_new(all, device->node_path, node);
    }
    json_t *nodes = json_object_size(all) ? json_array() : NULL;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at))
        json_array_append(nodes, json_object_iter_value(at));
    json_decref(all);
    json_array_append_new(entries, device_entry("all", variable, nodes));
    return entries;
}

static bool write_spec(const json_t *spec, const char *path, struct status *status)
{
    AUTO_FREE char *text = json_dumps(spec, JSON_INDENT(2));
    if (!text)
        return fail(status, CODE_FAILED_PRECONDITION, "a path in the spec is not UTF-8");
    if (!path || strcmp(path, "-") == 0)
        return puts(text), true;
    NEW_FILE(file);
    return new_file_begin(&file, path, status) &&
           new_file_write(&file, text, strlen(text), status) &&
           new_file_write(&file, "\n", 1, status) && new_file_commit(&file, status);
}

bool verb_cdi(struct invocation *invocation, struct status *status)
{
    Devmux__Request request = REQUEST(LIST_DEVICES, list_devices, &empty_message);
    ANSWER(answer);
    struct path variable;
    json_auto_t *mounts = json_array();
    if (!invocation_call(invocation, &request, DEVMUX__REPLY__BODY_DEVICES, &answer, status) ||
        !add_socket(mounts, invocation->socket ? invocation->socket : default_socket(), &variable,
                    status) ||
        !container_add_libraries(mounts, status))
        return false;
    json_auto_t *devices = list_devices(answer.reply->devices, variable.text);
    if (invocation->torch) {
        json_t *torch = container_torch(invocation->torch, status);
        if (!torch)
            return false;
        json_array_append_new(devices, entry_of("torch", variable.text, torch));
    }
    json_auto_t *spec = json_pack("{s:s, s:s, s:O, s:{s:O}}", "cdiVersion", "0.5.0", "kind", KIND,
                                  "devices", devices, "containerEdits", "mounts", mounts);
    return write_spec(spec, invocation->output, status);
}
