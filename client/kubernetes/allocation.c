/* The units of one container, and its files. The loop's thread. */
#include "client/kubernetes/allocation.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <utlist.h>

#include "proto/base/heap.h"

static const char *const stage_names[] = {"allocated", "started", "listed", "reclaimed"};

struct allocation *allocation_create(const char *root, json_t *units)
{
    const char *least = "";
    for (void *at = json_object_iter(units); at; at = json_object_iter_next(units, at))
        if (!*least || strcmp(json_object_iter_key(at), least) < 0)
            least = json_object_iter_key(at);
    struct allocation *allocation = NEW(struct allocation);
    snprintf(allocation->name, sizeof allocation->name, ALLOCATION_PREFIX "%s", least);
    snprintf(allocation->folder, sizeof allocation->folder, "%s/%s", root, allocation->name);
    allocation->units = json_incref(units);
    return allocation;
}

void allocation_destroy(struct allocation *allocation)
{
    json_decref(allocation->units);
    free(allocation);
}

bool allocation_has_any(const struct allocation *allocation, json_t *units)
{
    json_t *own = allocation->units;
    for (void *at = json_object_iter(own); at; at = json_object_iter_next(own, at))
        if (json_object_get(units, json_object_iter_key(at)))
            return true;
    return false;
}

static struct allocation_path path_of(const struct allocation *allocation, const char *suffix)
{
    struct allocation_path path;
    snprintf(path.text, sizeof path.text, "%s%s", allocation->folder, suffix);
    return path;
}

struct allocation_path allocation_socket(const struct allocation *allocation)
{
    return path_of(allocation, "/" ALLOCATION_SOCKET);
}

bool allocation_save(struct allocation *allocation, enum stage stage, struct status *status)
{
    struct allocation_path draft = path_of(allocation, ".draft");
    struct allocation_path path = path_of(allocation, ".json");
    json_auto_t *record =
        json_pack("{ss sO}", "stage", stage_names[stage], "units", allocation->units);
    if (json_dump_file(record, draft.text, 0) != 0 || rename(draft.text, path.text) != 0)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot write %s: %m", path.text);
    allocation->stage = stage;
    /* Any user of the container may enter it. The root keeps the node's users out. */
    return ((mkdir(allocation->folder, 0755) == 0 || errno == EEXIST) &&
            chmod(allocation->folder, 0755) == 0) ||
           fail(status, CODE_FAILED_PRECONDITION, "cannot make %s: %m", allocation->folder);
}

static bool erase(const char *path, struct status *status)
{
    return remove(path) == 0 || errno == ENOENT ||
           fail(status, CODE_FAILED_PRECONDITION, "cannot remove %s: %m", path);
}

bool allocation_erase(const struct allocation *allocation, struct status *status)
{
    return erase(allocation_socket(allocation).text, status) && erase(allocation->folder, status) &&
           erase(path_of(allocation, ".json").text, status);
}

static bool load(const char *root, const char *name, struct allocation **list,
                 struct status *status)
{
    struct allocation_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", root, name);
    json_auto_t *record = json_load_file(path.text, 0, NULL);
    json_t *units = json_object_get(record, "units");
    const char *stage_name = json_string_value(json_object_get(record, "stage"));
    size_t stage = 0;
    while (stage_name && stage < LENGTH(stage_names) && strcmp(stage_names[stage], stage_name) != 0)
        stage++;
    struct allocation *allocation = allocation_create(root, units);
    allocation->stage = (enum stage)stage;
    LL_PREPEND(*list, allocation);
    return (stage_name && stage < LENGTH(stage_names) &&
            strcmp(path_of(allocation, ".json").text, path.text) == 0) ||
           fail(status, CODE_DATA_LOSS,
                "%s is damaged; remove it, which ends the jobs of that container", path.text);
}

/* The lock lasts as long as the process. */
static bool claim(const char *root, struct status *status)
{
    struct stat file;
    if (mkdir(root, 0700) != 0 && errno != EEXIST)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot make %s: %m", root);
    AUTO_CLOSE int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &file) != 0)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot open %s: %m", root);
    if (file.st_uid != geteuid() || file.st_mode & (S_IRWXG | S_IRWXO))
        return fail(status, CODE_FAILED_PRECONDITION,
                    "other users could use the containers' sockets in %s; it must be this user's, "
                    "with mode 0700",
                    root);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return fail(status, CODE_FAILED_PRECONDITION, "another devmux-kubernetes uses %s", root);
    take_fd(&fd);
    return true;
}

bool allocation_load_all(const char *root, struct allocation **list, struct status *status)
{
    if (!claim(root, status))
        return false;
    DIR *folder = opendir(root);
    if (!folder)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot read %s: %m", root);
    bool ok = true;
    for (const struct dirent *entry; ok && (entry = readdir(folder));)
        if (fnmatch(ALLOCATION_PREFIX "*.json", entry->d_name, 0) == 0)
            ok = load(root, entry->d_name, list, status);
    closedir(folder);
    return ok;
}
