/* The tests' cgroups, which go when the test does. The test's main thread. */
#include "tests/e2e/granting.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char *home, *made[16];
static size_t made_count;
static pid_t maker;

static const char *own_folder(void)
{
    const char *path = strstr(file_text("/proc/self/cgroup"), "0::");
    const char *folder = NULL;
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *each = NULL; path && !folder && (each = getmntent(mounts));)
        if (strcmp(each->mnt_type, "cgroup2") == 0)
            folder = text_of("%s%.*s", each->mnt_dir,
                             path[4] == '\n' ? 0 : (int)strcspn(path + 3, "\n"), path + 3);
    endmntent(mounts);
    return folder;
}

static bool join(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cgroup.procs", folder);
    FILE *members = fopen(path, "we");
    return members && fputs("0", members) >= 0 && fclose(members) == 0;
}

static void remove_made(void)
{
    if (getpid() == maker && join(home))
        while (made_count)
            rmdir(made[--made_count]);
}

const char *cgroup_make(const char *name)
{
    if (!home) {
        home = own_folder();
        if (!home || access(home, W_OK) < 0)
            test_skip("it cannot make a cgroup of version 2");
        maker = getpid();
        atexit(remove_made);
    }
    const char *folder = text_of("%s/devmux-test-%d-%s", home, (int)maker, name);
    ck_assert(made_count < LENGTH(made) && mkdir(folder, 0755) == 0);
    return made[made_count++] = folder;
}

void cgroup_enter(const char *folder)
{
    ck_assert(join(folder ? folder : home));
}

json_t *all_grants(void)
{
    return json_object_get(DEVCTL_JSON("grant", "list"), "grants");
}

devmux_client *connect_under(const char *cgroup, uid_t user)
{
    cgroup_enter(cgroup);
    devmux_client *client = connect_as(user);
    cgroup_enter(NULL);
    return client;
}

devmux_client *connect_to(const char *socket)
{
    devmux_client *client = NULL;
    ck_ok(devmux_connect(OPTIONS(connect, .socket = socket), &client));
    return client;
}

devmux_device *open_on(devmux_client *client, const char *name, const char *group)
{
    devmux_device *device = NULL;
    ck_ok(devmux_device_open(client, name, OPTIONS(device, .group = group), &device));
    return device;
}

devmux_code try_taking(devmux_device *device, int64_t bytes)
{
    devmux_tensor *tensor = NULL;
    return devmux_tensor_create(device, DEVMUX_U8, DEVMUX_SHAPE(bytes), &tensor);
}
