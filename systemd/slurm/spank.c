/*
 * Slurm's hooks, as a SPANK plugin: a job's cgroup gets a grant before its tasks start, and loses
 * it in the epilog. They run in slurmstepd, as root.
 *
 * Slurm drains a node when a batch step's init hook fails, or an epilog. So no hook returns a
 * failure. The step keeps the reason, and each task prints it and exits.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <slurm/slurm.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "allocation.h"
#include "command.h"

SPANK_PLUGIN(devmux, 1)

#define CGROUPS "/sys/fs/cgroup"
/* A link to the cgroup of each job that has a grant. The epilog may run outside it. */
#define RECORDS "/run/devmux-slurm"

enum {
    /* Slurm drains the node if a cancelled step is still starting after a minute. */
    DEFAULT_SECONDS = 30,
    MAX_SECONDS = 3600,
    MAX_LIST = 4096, /* as Slurm limits the plugin's line */
    NO_SUCH_GRANT = 3,
};

/* The plugin's arguments, and who this is. Nothing here comes from the job's environment. */
struct hook {
    const char *devctl, *socket, *devices;
    unsigned gpus, shards, seconds;
    const char *node;
    uint32_t job;
    char grant[32];
    char record[PATH_MAX];
};

/* The step sets these, and its tasks inherit them. */
static struct failure fault;
static bool is_granted;

#define fail(...) (snprintf(fault.text, sizeof fault.text, __VA_ARGS__), false)

static const char *setting(char **arguments, int count, const char *key, const char *otherwise)
{
    for (int i = 0; i < count; i++)
        if (strncmp(arguments[i], key, strlen(key)) == 0)
            return arguments[i] + strlen(key);
    return otherwise;
}

/* 0 unless it is from 1 to `most`. */
static unsigned number_in(const char *text, unsigned most)
{
    char *end = NULL;
    unsigned long number = strtoul(text, &end, 10);
    return *end || number > most ? 0 : (unsigned)number;
}

static bool read_hook(spank_t spank, int count, char **arguments, struct hook *hook)
{
    const char *timeout = setting(arguments, count, "timeout=", NULL);
    *hook = (struct hook){
        .devctl = setting(arguments, count, "devctl=", ""),
        .socket = setting(arguments, count, "socket=", ""),
        .devices = setting(arguments, count, "devices=", ""),
        .shards = number_in(setting(arguments, count, "shards=", ""), MAX_SHARDS),
        .seconds = timeout ? number_in(timeout, MAX_SECONDS) : DEFAULT_SECONDS,
        .node = getenv("SLURMD_NODENAME"),
        .gpus = 1,
    };
    for (const char *at = hook->devices; *at; at++)
        hook->gpus += *at == ',';
    if (!hook->node || spank_get_item(spank, S_JOB_ID, &hook->job) != ESPANK_SUCCESS)
        return fail("Slurm does not say which node or job this is");
    snprintf(hook->grant, sizeof hook->grant, "slurm-%u", hook->job);
    snprintf(hook->record, sizeof hook->record, RECORDS "/%u@%s", hook->job, hook->node);
    return true;
}

static bool check_settings(const struct hook *hook)
{
    return (*hook->devctl == '/' && *hook->socket && *hook->devices && hook->gpus <= MAX_GPUS &&
            hook->shards && hook->seconds) ||
           fail("its line in plugstack.conf needs devctl=PATH, socket=PATH, devices= with 1 to %d "
                "names, shards= from 1 to %d, and any timeout= from 1 to %d",
                MAX_GPUS, MAX_SHARDS, MAX_SECONDS);
}

static int load_job(uint32_t job, job_info_msg_t **jobs)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    slurm_step_id_t id = SLURM_STEP_ID_INITIALIZER;
    id.job_id = job;
#else
    uint32_t id = job;
#endif
    return slurm_load_job(jobs, id, SHOW_ALL | SHOW_DETAIL | SHOW_LOCAL);
}

/* The answer has the rest of an array, or of a heterogeneous job, too. */
static const char *gres_here(const struct hook *hook, const job_info_msg_t *jobs)
{
    for (uint32_t i = 0; i < jobs->record_count; i++) {
        const slurm_job_info_t *job = &jobs->job_array[i];
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
        uint32_t id = job->step_id.job_id;
#else
        uint32_t id = job->job_id;
#endif
        if (id != hook->job)
            continue;
        __auto_type nodes = slurm_hostlist_create(job->nodes);
        int index = nodes ? slurm_hostlist_find(nodes, hook->node) : -1;
        slurm_hostlist_destroy(nodes);
        if (index < 0)
            return NULL;
        bool has_any = (uint32_t)index < job->gres_detail_cnt && job->gres_detail_str[index];
        return has_any ? job->gres_detail_str[index] : "";
    }
    return NULL;
}

/* A plugin is not told a job's GRES, so this asks the controller. */
static bool ask_slurm(const struct hook *hook, char gres[MAX_LIST])
{
    job_info_msg_t *jobs = NULL;
    if (load_job(hook->job, &jobs) != SLURM_SUCCESS)
        return fail("cannot ask Slurm's controller about the job: %s", slurm_strerror(errno));
    const char *here = gres_here(hook, jobs);
    if (here)
        snprintf(gres, MAX_LIST, "%s", here);
    slurm_free_job_info_msg(jobs);
    return here || fail("Slurm's controller does not have the job on this node");
}

/* False unless this process is in the hierarchy of version 2 alone. */
static bool read_own_cgroup(char path[PATH_MAX])
{
    char line[PATH_MAX - sizeof CGROUPS] = "";
    FILE *file = fopen("/proc/self/cgroup", "re");
    bool is_unified = file && fgets(line, sizeof line, file) && strncmp(line, "0::", 3) == 0;
    if (file)
        fclose(file);
    snprintf(path, PATH_MAX, CGROUPS "%s", line + 3);
    return is_unified;
}

static bool find_cgroup(char path[PATH_MAX])
{
    return (read_own_cgroup(path) && allocation_cut_cgroup(path)) ||
           fail("the job has no cgroup of its own; Slurm needs cgroup v2 and "
                "ProctrackType=proctrack/cgroup");
}

/* A job that is requeued keeps its id, and may get another cgroup. */
static bool keep_record(const struct hook *hook, const char *cgroup)
{
    char draft[PATH_MAX];
    snprintf(draft, sizeof draft, RECORDS "/.%d", getpid());
    mkdir(RECORDS, 0700);
    unlink(draft);
    return (symlink(cgroup, draft) == 0 && rename(draft, hook->record) == 0) ||
           fail("cannot write in " RECORDS ": %s", strerror(errno));
}

#define append(list, format, ...)                                                                 \
    snprintf((list) + strlen(list), sizeof(list) - strlen(list), "%s" format, *(list) ? "," : "", \
             __VA_ARGS__)

static bool add_grant(const struct hook *hook, const unsigned held[MAX_GPUS])
{
    char devices[MAX_LIST] = "";
    char memory[MAX_LIST] = "";
    char weights[MAX_LIST] = "";
    const char *name = hook->devices;
    for (unsigned i = 0; i < hook->gpus; i++, name += strcspn(name, ",") + 1) {
        if (!held[i])
            continue;
        unsigned long millionths = 1000000UL * held[i] / hook->shards;
        append(devices, "%.*s", (int)strcspn(name, ","), name);
        append(memory, "%lu.%04lu%%", millionths / 10000, millionths % 10000);
        append(weights, "%u", held[i]);
    }
    if (!*devices)
        return false;
    char cgroup[PATH_MAX];
    /* clang-format off */
    const char *command[] = {
        hook->devctl, "grant", "add", "--socket", hook->socket, "--name", hook->grant,
        "--cgroup", cgroup, "--device", devices, "--memory", memory, "--weight", weights,
        "--charge-executors", NULL};
    /* clang-format on */
    return find_cgroup(cgroup) && keep_record(hook, cgroup) &&
           command_run(command, hook->seconds, &fault) == 0;
}

/* False, with no fault, for a job that has no GPU here. Wrong settings do not touch such a job. */
static bool grant(const struct hook *hook)
{
    char gres[MAX_LIST];
    unsigned held[MAX_GPUS];
    if (!ask_slurm(hook, gres) || (!strstr(gres, "gpu") && !strstr(gres, "shard")) ||
        !check_settings(hook))
        return false;
    if (!allocation_read(gres, hook->gpus, hook->shards, held))
        return fail("the job has %.900s, which does not fit the %u devices of %u shards in "
                    "plugstack.conf",
                    gres, hook->gpus, hook->shards);
    return add_grant(hook, held);
}

/* Every step runs this, the extern one too, once it is in its job's cgroup. */
int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    struct hook hook;
    if (spank_context() != S_CTX_REMOTE)
        return ESPANK_SUCCESS;
    is_granted = read_hook(spank, count, arguments, &hook) && grant(&hook);
    if (*fault.text)
        slurm_error("devmux: job %u has no grant: %s", hook.job, fault.text);
    return ESPANK_SUCCESS;
}

/* In each task, as its user, with its standard error. */
int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    if (*fault.text) {
        dprintf(STDERR_FILENO, "devmux: cannot give the job its GPUs on %s: %s\n",
                getenv("SLURMD_NODENAME"), fault.text);
        _exit(EXIT_FAILURE); /* Slurm would ignore what an optional plugin returns */
    }
    if (is_granted) {
        spank_setenv(spank, "DEVMUX_SOCKET", setting(arguments, count, "socket=", ""), true);
        spank_setenv(spank, "DEVMUX_TORCH", "cuda", false);
    }
    return ESPANK_SUCCESS;
}

static int remove_folder(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)place;
    if (kind == FTW_DP)
        rmdir(path);
    return 0;
}

/*
 * Slurm could not remove it while it had the executors'. If the daemon has not ended those, this
 * does, and the daemon drops the grant when it finds the cgroup gone.
 */
static bool remove_cgroup(const char *cgroup, unsigned seconds)
{
    char path[PATH_MAX + sizeof "/cgroup.kill"];
    snprintf(path, sizeof path, "%s/cgroup.kill", cgroup);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        dprintf(file, "1");
        close(file);
    }
    for (unsigned tries = 0; tries < 10 * seconds; tries++, usleep(100000)) {
        nftw(cgroup, remove_folder, 8, FTW_DEPTH | FTW_PHYS);
        if (access(cgroup, F_OK) != 0)
            return true;
    }
    return false;
}

/* Once the job's last step here has ended. */
int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    struct hook hook;
    char cgroup[PATH_MAX] = "";
    if (!read_hook(spank, count, arguments, &hook) ||
        readlink(hook.record, cgroup, sizeof cgroup - 1) < 0)
        return ESPANK_SUCCESS;
    unsigned seconds = hook.seconds ? hook.seconds : DEFAULT_SECONDS;
    const char *command[] = {hook.devctl, "grant", "rm", "--socket", hook.socket, hook.grant, NULL};
    int status = command_run(command, seconds, &fault);
    if (status != 0 && status != NO_SUCH_GRANT)
        slurm_error("devmux: cannot remove the grant %s: %s", hook.grant, fault.text);
    char own[PATH_MAX];
    read_own_cgroup(own);
    allocation_spare_epilog(cgroup, sizeof cgroup, own);
    if (!remove_cgroup(cgroup, seconds))
        slurm_error("devmux: cannot remove %s; an executor may be stuck in the driver", cgroup);
    unlink(hook.record);
    return ESPANK_SUCCESS;
}
