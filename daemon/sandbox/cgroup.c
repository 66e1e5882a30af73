/* An executor's cgroups. A child's only thread, beside other children of the same domain. */
#include "daemon/sandbox/cgroup.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/sandbox/cgroup_home.h"
#include "daemon/sandbox/knob.h"

#define NODE_FOLDER "%s/devmux-executors"
#define DOMAIN_FOLDER NODE_FOLDER "/domain-%s"

enum {
    DEFAULT_PROCESSES = 4096,
    MOST_PROCESSES = 4 << 20, /* pids.max takes no more */
    CREATE_ATTEMPTS = 100,
};

static const struct {
    const char *name;
    const char *limit[2]; /* by is_v2 */
} controllers[] = {
    [CGROUP_MEMORY] = {"memory", {"memory.limit_in_bytes", "memory.max"}},
    [CGROUP_PIDS] = {"pids", {"pids.max", "pids.max"}},
};

bool cgroups_claim(struct status *status)
{
    for (enum controller i = 0; i < CGROUP_LODGING; i++)
        if (!cgroup_home_claim(controllers[i].name, status))
            return false;
    return true;
}

static uint64_t within_host_memory(uint64_t bytes)
{
    return MIN(bytes, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE));
}

uint64_t cgroups_node_memory(void)
{
    struct cgroup_home home;
    struct status none;
    uint64_t limit = UINT64_MAX;
    if (cgroup_home_find(controllers[CGROUP_MEMORY].name, &home, &none))
        limit = knob_read_number(home.folder, controllers[CGROUP_MEMORY].limit[home.is_v2], "");
    return within_host_memory(limit);
}

/* RLIMIT_NPROC counts the processes of the account, which all domains share. */
static uint64_t most_processes(void)
{
    struct rlimit account = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NPROC, &account);
    uint64_t pids = knob_read_number("/proc/sys/kernel", "pid_max", "");
    uint64_t threads = knob_read_number("/proc/sys/kernel", "threads-max", "");
    return MIN(MIN(account.rlim_cur, MOST_PROCESSES), MIN(pids, threads));
}

/* A domain gets half of what there is and all get seven eighths, unless one executor gets more. */
static void set_limits(struct cgroup *cgroup, enum controller controller, const char *home,
                       const struct sandbox_settings *settings)
{
    uint64_t *limit = cgroup->limit;
    uint64_t all = knob_read_number(home, controllers[controller].limit[cgroup->is_v2], "");
    if (controller == CGROUP_MEMORY) {
        all = within_host_memory(all);
        limit[LEVEL_EXECUTOR] = settings->memory_bytes ? settings->memory_bytes : all / 2;
    } else {
        all = MIN(all, most_processes());
        limit[LEVEL_EXECUTOR] = settings->processes ? MIN(settings->processes, MOST_PROCESSES)
                                                    : MIN(DEFAULT_PROCESSES, all / 2);
    }
    limit[LEVEL_DOMAIN] = MAX(limit[LEVEL_EXECUTOR], all / 2);
    limit[LEVEL_NODE] = MAX(limit[LEVEL_EXECUTOR], all - all / 8);
}

/* One folder serves as the node's and the domain's. All that the cluster's job has may go to it. */
static void lodge(struct cgroup *cgroup, const char *host, const char *knob)
{
    cgroup->is_used = cgroup->is_v2 = cgroup->is_lodger = true;
    snprintf(cgroup->folder[LEVEL_NODE], PATH_MAX, "%s/devmux", host);
    snprintf(cgroup->folder[LEVEL_DOMAIN], PATH_MAX, "%s/devmux", host);
    snprintf(cgroup->folder[LEVEL_EXECUTOR], PATH_MAX, "%s/devmux/executor-%d", host,
             (int)getpid());
    uint64_t given = knob ? knob_read_number(host, knob, "") : 0;
    cgroup->limit[LEVEL_NODE] = cgroup->limit[LEVEL_DOMAIN];
    for (enum cgroup_level level = 0; level < LEVEL_COUNT; level++)
        cgroup->limit[level] = MIN(cgroup->limit[level], given);
}

bool cgroups_plan(const struct sandbox_settings *settings, const char *domain_id,
                  struct cgroups *cgroups, struct status *status)
{
    *cgroups = (struct cgroups){0};
    if (settings->cgroup)
        lodge(&cgroups->of[CGROUP_LODGING], settings->cgroup, NULL);
    for (enum controller i = 0; i < CGROUP_LODGING; i++) {
        struct cgroup *cgroup = &cgroups->of[i];
        struct cgroup_home home;
        if (!cgroup_home_find(controllers[i].name, &home, status))
            return false;
        cgroup->is_used = true;
        cgroup->is_v2 = home.is_v2;
        snprintf(cgroup->folder[LEVEL_NODE], PATH_MAX, NODE_FOLDER, home.folder);
        snprintf(cgroup->folder[LEVEL_DOMAIN], PATH_MAX, DOMAIN_FOLDER, home.folder, domain_id);
        snprintf(cgroup->folder[LEVEL_EXECUTOR], PATH_MAX, DOMAIN_FOLDER "/executor-%d",
                 home.folder, domain_id, (int)getpid());
        set_limits(cgroup, i, home.folder, settings);
        if (settings->cgroup && home.is_v2)
            lodge(cgroup, settings->cgroup, controllers[i].limit[true]);
    }
    return true;
}

/* An executor that ends meanwhile may remove a parent folder before its child is made. */
static bool make_folders(const struct cgroup *cgroup, struct status *status)
{
    for (int attempt = 0; attempt < CREATE_ATTEMPTS; attempt++) {
        enum cgroup_level level = 0;
        while (level < LEVEL_COUNT && (mkdir(cgroup->folder[level], 0700) == 0 || errno == EEXIST))
            level++;
        if (level == LEVEL_COUNT)
            return true;
    }
    return fail(status, CODE_FAILED_PRECONDITION, "cannot make the cgroup %s: %m",
                cgroup->folder[LEVEL_EXECUTOR]);
}

static bool create(const struct cgroup *cgroup, enum controller controller, struct status *status)
{
    if (cgroup->is_used && !make_folders(cgroup, status))
        return false;
    for (enum cgroup_level level = 0; controller != CGROUP_LODGING && level < LEVEL_COUNT; level++)
        if (!knob_write_number(cgroup->folder[level], controllers[controller].limit[cgroup->is_v2],
                               cgroup->limit[level], status) ||
            (cgroup->is_v2 && level != LEVEL_EXECUTOR &&
             !cgroup_hand_down(cgroup->folder[level], controllers[controller].name, status)))
            return cgroup->is_lodger && errno == ENOENT;
    return true;
}

/* These files are absent where swap is not accounted for. */
static bool forbid_swap(const struct cgroup *memory, struct status *status)
{
    const char *folder = memory->folder[LEVEL_EXECUTOR];
    return (memory->is_v2 ? knob_write(folder, "memory.swap.max", "0", status)
                          : knob_write_number(folder, "memory.memsw.limit_in_bytes",
                                              memory->limit[LEVEL_EXECUTOR], status)) ||
           errno == ENOENT;
}

/*
 * With the controller, domains that want the CPUs get equal time, however many threads each has,
 * and the supervisor as much as all of them. A daemon that was not delegated it does without.
 */
static void share_cpus(const struct cgroup *cgroup)
{
    char home[PATH_MAX];
    struct status does_without;
    snprintf(home, sizeof home, "%s/..", cgroup->folder[LEVEL_NODE]);
    (void)(cgroup->is_v2 && !cgroup->is_lodger && cgroup_hand_down(home, "cpu", &does_without) &&
           cgroup_hand_down(cgroup->folder[LEVEL_NODE], "cpu", &does_without));
}

bool cgroups_create(const struct cgroups *cgroups, struct status *status)
{
    struct status failure;
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        if (!create(&cgroups->of[i], i, &failure))
            return fail(status, failure.code, "%s%s", failure.message,
                        cgroups->of[i].is_lodger ? "" : "; " CGROUP_REMEDY);
    share_cpus(&cgroups->of[CGROUP_MEMORY]);
    if (forbid_swap(&cgroups->of[CGROUP_MEMORY], &failure))
        return true;
    *status = failure;
    return false;
}

/* Moving the one thread spares a wait for a lock on all the node's processes. */
bool cgroups_join(const struct cgroups *cgroups, struct status *status)
{
    for (const struct cgroup *each = cgroups->of; each < cgroups->of + CONTROLLER_COUNT; each++)
        if (each->is_used && !knob_write(each->folder[LEVEL_EXECUTOR],
                                         each->is_v2 ? "cgroup.procs" : "tasks", "0", status))
            return false;
    return true;
}

bool cgroups_ran_out_of_memory(const struct cgroups *cgroups)
{
    const struct cgroup *memory = &cgroups->of[CGROUP_MEMORY];
    uint64_t kills =
        knob_read_number(memory->folder[LEVEL_EXECUTOR],
                         memory->is_v2 ? "memory.events" : "memory.oom_control", "oom_kill ");
    return kills && kills != UINT64_MAX;
}

void cgroups_remove(const struct cgroups *cgroups)
{
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        for (int level = LEVEL_EXECUTOR; level >= 0 && cgroups->of[i].is_used; level--)
            rmdir(cgroups->of[i].folder[level]);
}
