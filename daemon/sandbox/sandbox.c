/* The steps into the sandbox, in their order. A child's only thread. */
#include "daemon/sandbox/sandbox.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "daemon/sandbox/account.h"
#include "daemon/sandbox/cache.h"
#include "daemon/sandbox/cgroup.h"
#include "daemon/sandbox/environment.h"
#include "daemon/sandbox/filter.h"
#include "daemon/sandbox/keepers.h"
#include "daemon/sandbox/knob.h"
#include "daemon/sandbox/root.h"
#include "proto/base/heap.h"

#define HOST_NAME "devmux"

static uint64_t memory_limit;

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>

static bool is_entered;

/* The leak checker traces its own process, which the filter refuses. */
__attribute__((visibility("default"))) int __lsan_is_turned_off(void)
{
    return is_entered;
}
#endif

/* NCCL's ranks find each other over loopback, even within a process. */
static bool raise_loopback(struct status *status)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return (fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &request) == 0) ||
           fail(status, CODE_FAILED_PRECONDITION,
                "cannot bring up its own loopback interface: %m; devmuxd needs CAP_NET_ADMIN");
}

static bool leave_the_node(struct status *status)
{
    return namespace_enter(CLONE_NEWNS, "mnt", status) &&
           namespace_enter(CLONE_NEWNET, "net", status) &&
           namespace_enter(CLONE_NEWIPC, "ipc", status) &&
           namespace_enter(CLONE_NEWUTS, "uts", status) && raise_loopback(status) &&
           (sethostname(HOST_NAME, strlen(HOST_NAME)) == 0 ||
            fail(status, CODE_FAILED_PRECONDITION, "cannot set its own host name: %m"));
}

/* Queued signals count against the account, which all domains share. */
static void lower_limits(void)
{
    setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){256, 256});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0});
}

static bool confine(const struct sandbox_settings *settings, const struct cache *cache,
                    const struct cgroups *cgroups, struct cache_watch *watch, struct status *status)
{
    /* When memory runs out, an executor goes before the supervisor does. */
    if (!cgroups_join(cgroups, status) ||
        !knob_write("/proc/self", "oom_score_adj", "500", status) || !leave_the_node(status) ||
        !root_replace(settings, cache, status))
        return false;
    cache_watch_mount(watch, CACHE_INSIDE);
    cache_watch_close(watch);
    if (!account_take_apart(settings, status))
        return false;
    memory_limit = cgroups->of[CGROUP_MEMORY].limit[LEVEL_EXECUTOR];
    lower_limits();
    environment_reduce();
    if (settings->gpu_node_count)
        environment_forget_gpus();
    environment_set_cache(CACHE_INSIDE);
    return filter_load(status);
}

bool sandbox_prepare(struct status *status)
{
    return account_check_root(status) && cgroups_claim(status);
}

bool sandbox_enter(const struct sandbox_settings *settings, struct status *status)
{
#ifdef __SANITIZE_ADDRESS__
    is_entered = true;
#endif
    struct cache cache;
    struct cgroups cgroups;
    CLEANUP(cache_watch_close) struct cache_watch watch = {-1, -1};
    return (account_check(settings, status) && cache_prepare(settings, &cache, status) &&
            cgroups_plan(settings, cache.id, &cgroups, status) &&
            keepers_start(&cgroups, &cache, &watch, status) &&
            confine(settings, &cache, &cgroups, &watch, status)) ||
           fail_within(status, "cannot set up the sandbox");
}

uint64_t sandbox_memory_limit(void)
{
    return memory_limit;
}

bool sandbox_drop_root(const struct sandbox_settings *settings, struct status *status)
{
    struct cache cache;
    if (!account_check(settings, status) || !cache_prepare(settings, &cache, status))
        return false;
    /* No path leads the account there, so it goes by a descriptor, which compilers inherit. */
    int fd = open(cache.files, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return fail(status, CODE_FAILED_PRECONDITION, "cannot open %s: %m", cache.files);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    environment_set_cache(path);
    return account_take(settings, status);
}
