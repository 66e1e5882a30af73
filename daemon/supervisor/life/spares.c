/* Finding spares, and deciding when one starts. The supervisor's loop. */
#include "daemon/supervisor/life/spares.h"

#include <limits.h>
#include <sys/stat.h>

#include "daemon/plugin_library.h"
#include "daemon/supervisor/life/expiry.h"
#include "daemon/supervisor/state/deadline.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/clock.h"

struct cached_executor *spare_find(const struct node *node, const struct executor_key *key)
{
    struct cached_executor *each = node->executors;
    while (each &&
           !(each->is_spare && executor_is_usable(each) && executor_keys_alike(&each->key, key)))
        each = each->next;
    return each;
}

/* 0 if there is no library. */
static uint64_t plugin_changed_ns(const struct executor_key *key)
{
    char path[PATH_MAX];
    struct stat file;
    plugin_library_path(path, key->plugin, key->devices[0]->platform->backend->name);
    if (stat(path, &file) < 0)
        return 0;
    return (uint64_t)file.st_ctim.tv_sec * SECOND + (uint64_t)file.st_ctim.tv_nsec;
}

bool spare_is_due(const struct cached_executor *ended)
{
    struct node *node = ended->node;
    const struct executor_key *key = &ended->key;
    struct status draining;
    return ended->leaves_spare && !ended->shutdown_id && !ended->discarded && !node->stopping &&
           !node->after_drain && !spare_find(node, key) &&
           deadline_check_attach(node, key->devices, key->device_count, &draining);
}

void spare_init(struct cached_executor *executor)
{
    executor->is_spare = true;
    executor->plugin_changed_ns = plugin_changed_ns(&executor->key);
}

bool spare_is_stale(const struct cached_executor *spare)
{
    return spare->is_outdated || spare->plugin_changed_ns != plugin_changed_ns(&spare->key);
}
