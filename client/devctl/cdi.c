/* `devctl cdi`: a Container Device Interface spec, with which a runtime sets up a client. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <string.h>

#include "client/devctl/new_file.h"
#include "client/devctl/opencl_driver.h"
#include "client/devctl/output.h"
#include "client/devctl/verb.h"
#include "proto/base/opencl_loader.h"
#include "proto/wire/address.h"
#include "proto/wire/bounds.h"

#define KIND "devmux.local/device"
#define LIBDEVMUX "libdevmux.so.0"
#define LIBPROTOBUF "libprotobuf-c.so.1"
#define FOLDER_INSIDE "/run/devmux"
#define DRIVER_FOLDER_INSIDE "/usr/lib/devmux"
#define DRIVER_INSIDE DRIVER_FOLDER_INSIDE "/" OPENCL_DRIVER_NAME
#define PYTHON_INSIDE DRIVER_FOLDER_INSIDE "/python"

/* The minor releases of Python 3 that get devmux without being told where it is. */
enum {
    OLDEST_PYTHON = 10,
    NEWEST_PYTHON = 15,
};

struct path {
    char text[PATH_MAX];
};

static void add_mount(json_t *mounts, const char *host, const char *folder, const char *name)
{
    json_array_append_new(mounts,
                          json_pack("{s:s, s:s++, s:[sssss]}", "hostPath", host, "containerPath",
                                    folder, *name ? "/" : "", name, "options", "ro", "nosuid",
                                    "nodev", "bind", "rprivate"));
}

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
    snprintf(variable->text, sizeof variable->text, "DEVMUX_SOCKET=" FOLDER_INSIDE "%s",
             strrchr(real.text, '/'));
    add_mount(mounts, dirname(real.text), FOLDER_INSIDE, "");
    return true;
}

/* As the dynamic loader would find it. */
static bool find_library(const char *name, struct path *found, struct status *status)
{
    void *library = dlopen(name, RTLD_LAZY);
    const struct link_map *map = NULL;
    return (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 &&
            realpath(map->l_name, found->text)) ||
           fail(status, CODE_FAILED_PRECONDITION, "cannot find %s", name);
}

/* Every distribution's loader looks in one of these, after the image's own libraries. */
static void add_library(json_t *mounts, const char *path, const char *name)
{
    add_mount(mounts, path, "/usr/lib", name);
    add_mount(mounts, path, "/usr/lib64", name);
}

static bool add_libraries(json_t *mounts, struct status *status)
{
    struct path protobuf;
    AUTO_FREE char *driver = opencl_driver_path(status);
    if (!driver || !find_library(LIBPROTOBUF, &protobuf, status))
        return false;
    add_mount(mounts, driver, DRIVER_FOLDER_INSIDE, OPENCL_DRIVER_NAME);
    add_library(mounts, protobuf.text, LIBPROTOBUF);

    struct path devmux;
    snprintf(devmux.text, sizeof devmux.text, "%s/" LIBDEVMUX, dirname(dirname(driver)));
    add_library(mounts, devmux.text, LIBDEVMUX);
    return true;
}

static json_t *device_entry(const char *name, const char *variable, json_t *nodes)
{
    return json_pack("{s:s, s:{s:[s], s:o*}}", "name", name, "containerEdits", "env", variable,
                     "deviceNodes", nodes);
}

/* A device's entry adds its node, which a policy may want as proof. */
static json_t *list_devices(const Devmux__DeviceList *list, const char *variable)
{
    json_t *entries =
        json_pack("[o, {s:s, s:{s:[sss]}}]", device_entry("socket", variable, NULL), "name",
                  "opencl", "containerEdits", "env", variable, "OCL_ICD_VENDORS=" DRIVER_INSIDE,
                  "OCL_ICD_FILENAMES=" DRIVER_INSIDE);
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

/*
 * PYTHONPATH would replace the image's own, and be lost to a script that sets it. But every Python
 * looks in PREFIX/lib/python3N.zip, in a virtual environment too. Images have no such file, and a
 * folder does as well.
 */
static json_t *python_mounts(const char *folder)
{
    static const char *const places[] = {"/usr/lib", "/usr/lib64", "/usr/local/lib",
                                         "/opt/conda/lib"};
    json_t *mounts = json_array();
    add_mount(mounts, folder, PYTHON_INSIDE, "");
    for (size_t i = 0; i < LENGTH(places); i++) {
        for (int minor = OLDEST_PYTHON; minor <= NEWEST_PYTHON; minor++) {
            char name[32];
            snprintf(name, sizeof name, "python3%d.zip", minor);
            add_mount(mounts, folder, places[i], name);
        }
    }
    return mounts;
}

static bool add_torch(json_t *devices, const char *folder, const char *variable,
                      struct status *status)
{
    struct path real;
    struct path built;
    if (!realpath(folder, real.text))
        return fail(status, CODE_NOT_FOUND, "--torch: cannot find %s: %m", folder);
    snprintf(built.text, sizeof built.text, "%s/devmux/torch/built", real.text);
    if (access(built.text, F_OK) != 0)
        return invalid(status, "--torch: %s was not made by python -m devmux.torch.containers",
                       folder);
    json_t *mounts = python_mounts(real.text);
    if (!json_array_size(mounts))
        return json_decref(mounts), invalid(status, "--torch: the folder's path is not UTF-8");
    json_array_append_new(devices,
                          json_pack("{s:s, s:{s:[ss], s:o}}", "name", "torch", "containerEdits",
                                    "env", variable, "DEVMUX_TORCH=cuda", "mounts", mounts));
    return true;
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
        !add_libraries(mounts, status))
        return false;
    json_auto_t *devices = list_devices(answer.reply->devices, variable.text);
    if (invocation->torch && !add_torch(devices, invocation->torch, variable.text, status))
        return false;
    json_auto_t *spec = json_pack("{s:s, s:s, s:O, s:{s:O}}", "cdiVersion", "0.5.0", "kind", KIND,
                                  "devices", devices, "containerEdits", "mounts", mounts);
    return write_spec(spec, invocation->output, status);
}
