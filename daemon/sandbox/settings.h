/* What an executor is confined to. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct sandbox_settings {
    uid_t uid; /* the dedicated account */
    gid_t gid;
    const gid_t *groups; /* its supplementary groups, such as render */
    size_t group_count;
    const char *cache;           /* this domain's folder, which is made if need be */
    uint64_t memory_bytes;       /* the executor's most host memory; 0 for the default */
    uint64_t processes;          /* its most processes and threads; 0 for the default */
    const char *const *readable; /* more paths to show, read-only */
    size_t readable_count;
    const char *platform;         /* decides which device nodes are shown; NULL for none */
    uint64_t cache_bytes;         /* what the domain's cache may hold; 0 for the default */
    const char *const *gpu_nodes; /* of the executor's own GPUs; with none, it gets every GPU's */
    size_t gpu_node_count;
    uint64_t grant;     /* its serial number, or 0; a grant's cache ends with the executor */
    const char *cgroup; /* another's folder, of version 2, that it runs beneath; or NULL */
};
