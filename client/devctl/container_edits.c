/* What a container needs besides a socket, in the form of CDI's containerEdits. */
#include "client/devctl/container_edits.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>

#include "client/devctl/opencl_driver.h"
#include "proto/base/opencl_loader.h"

#define LIBDEVMUX "libdevmux.so.0"
#define LIBPROTOBUF "libprotobuf-c.so.1"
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

void container_add_mount(json_t *mounts, const char *host, const char *folder, const char *name)
{
    json_array_append_new(mounts,
                          json_pack("{s:s, s:s++, s:[sssss]}", "hostPath", host, "containerPath",
                                    folder, *name ? "/" : "", name, "options", "ro", "nosuid",
                                    "nodev", "bind", "rprivate"));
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
    container_add_mount(mounts, path, "/usr/lib", name);
    container_add_mount(mounts, path, "/usr/lib64", name);
}

bool container_add_libraries(json_t *mounts, struct status *status)
{
    struct path protobuf;
    AUTO_FREE char *driver = opencl_driver_path(status);
    if (!driver || !find_library(LIBPROTOBUF, &protobuf, status))
        return false;
    container_add_mount(mounts, driver, DRIVER_FOLDER_INSIDE, OPENCL_DRIVER_NAME);
    add_library(mounts, protobuf.text, LIBPROTOBUF);

    struct path devmux;
    snprintf(devmux.text, sizeof devmux.text, "%s/" LIBDEVMUX, dirname(dirname(driver)));
    add_library(mounts, devmux.text, LIBDEVMUX);
    return true;
}

json_t *container_opencl(void)
{
    return json_pack("{s:[ss]}", "env", "OCL_ICD_VENDORS=" DRIVER_INSIDE,
                     "OCL_ICD_FILENAMES=" DRIVER_INSIDE);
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
    container_add_mount(mounts, folder, PYTHON_INSIDE, "");
    for (size_t i = 0; i < LENGTH(places); i++) {
        for (int minor = OLDEST_PYTHON; minor <= NEWEST_PYTHON; minor++) {
            char name[32];
            snprintf(name, sizeof name, "python3%d.zip", minor);
            container_add_mount(mounts, folder, places[i], name);
        }
    }
    return mounts;
}

static bool find_torch(const char *folder, struct path *real, struct status *status)
{
    struct path built;
    if (!realpath(folder, real->text))
        return fail(status, CODE_NOT_FOUND, "--torch: cannot find %s: %m", folder);
    snprintf(built.text, sizeof built.text, "%s/devmux/torch/built", real->text);
    return access(built.text, F_OK) == 0 ||
           invalid(status, "--torch: %s was not made by python -m devmux.torch.containers", folder);
}

json_t *container_torch(const char *folder, struct status *status)
{
    struct path real;
    if (!find_torch(folder, &real, status))
        return NULL;
    json_auto_t *mounts = python_mounts(real.text);
    if (json_array_size(mounts))
        return json_pack("{s:[s], s:O}", "env", "DEVMUX_TORCH=cuda", "mounts", mounts);
    (void)invalid(status, "--torch: the folder's path is not UTF-8");
    return NULL;
}
