/* The configuration file, as docs/daemon.md describes it. */
#pragma once

#include "backends/backend.h"
#include "daemon/supervisor/policy/policy.h"
#include "daemon/supervisor/policy/swap.h"

struct platform_config {
    const struct backend *backend;
    bool enabled;
    bool has_section; /* the first turns it on; a later one does not undo `enabled = no` */
    Devmux__Setting **settings; /* the back end's own keys, which it has checked */
    size_t setting_count;
};

/* What [daemon] says of multi-user mode. */
struct multi_user {
    bool enabled;
    struct identity account; /* of the executors; without groups until it is set */
    char *cache_dir;
    bool has_admin_group;
    gid_t admin_group;
    uint64_t cache_size, executor_memory, executor_processes;
    char **executor_paths;
    size_t executor_path_count;
};

struct config {
    struct multi_user multi_user;
    struct policy policy;
    uint64_t idle_timeout_ns;
    uint64_t start_timeout_ns;
    uint64_t stop_timeout_ns;
    uint64_t compile_timeout_ns;
    uint64_t node_memory;    /* the host's, or the limit of the executors' cgroup */
    uint64_t suspend_memory; /* for suspended jobs; with 0, none is */
    struct swap_rules swap_rules;
    char **plugins; /* the folders of the loadable ones that jobs may name */
    size_t plugin_count;
    struct platform_config *platforms; /* one for each back end, in the registry's order */
    size_t platform_count;
    char **doubts; /* about lines that load, and that nobody can have meant */
    size_t doubt_count;
};

/* A NULL path gives the defaults. An error names the file, the line and the key. May block. */
bool config_load(const char *path, struct config *config, struct status *status);
void config_log_doubts(const struct config *config);
void config_clear(struct config *config);

/* The name's case does not matter. */
const struct platform_config *config_platform(const struct config *config, const char *name,
                                              struct status *status);

/* The folder of the loadable plugin that a job asks for. A multi-user daemon has only its list. */
bool config_find_plugin(const struct config *config, const char *wanted,
                        char folder[MAX_PLUGIN_PATH + 1], struct status *status);
