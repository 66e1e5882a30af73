/*
 * Running pocld. It runs any kernel for whoever connects, and has one port open on every address
 * whatever it is told. So it gets a network namespace with only loopback. The main thread.
 */
#include "tests/bench/peer.h"

#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#define PORT "10998"

enum {
    SERVER_SOCKETS = 3,
    START_MS = 10000,
    RUN_SECONDS = 60
};

static cl_device_id device;

/* The folder that has bin/pocld, or NULL. */
static char *find_prefix(void)
{
    const char *path = getenv("PATH");
    AUTO_FREE char *folders = strdup(path ? path : "");
    for (char *rest = folders; rest;) {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s/pocld", strsep(&rest, ":"));
        char *found = access(file, X_OK) == 0 ? realpath(file, NULL) : NULL;
        char *end = found ? strstr(found, "/bin/pocld") : NULL;
        if (end) {
            *end = '\0';
            return found;
        }
        free(found);
    }
    return NULL;
}

bool peer_is_installed(void)
{
    AUTO_FREE char *prefix = find_prefix();
    return prefix;
}

static bool isolate(struct status *status)
{
    if (unshare(CLONE_NEWNET) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0)
        return fail(status, CODE_PERMISSION_DENIED,
                    "cannot make a network namespace for pocld: %m; try it as root");
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(fd, SIOCSIFFLAGS, &loopback) == 0 ||
           fail(status, CODE_INTERNAL, "cannot bring up loopback for pocld: %m");
}

/* Nothing else is in the namespace. A trial connection would begin a session. */
static bool is_listening(void)
{
    int listeners = 0;
    char line[256];
    FILE *table = fopen("/proc/self/net/tcp", "re");
    while (table && fgets(line, sizeof line, table))
        listeners += strstr(line, ":0000 0A ") != NULL;
    if (table)
        fclose(table);
    return listeners >= SERVER_SOCKETS;
}

/* The remote driver waits for ever for a server that has lost its session. */
static void give_up(int number)
{
    static const char text[] = "devmux-bench: pocld does not answer; PoCL 6.0 is known to work\n";
    (void)number;
    (void)!write(STDERR_FILENO, text, sizeof text - 1);
    _exit(EXIT_FAILURE);
}

bool peer_start(struct status *status)
{
    AUTO_FREE char *prefix = find_prefix();
    if (!prefix)
        return fail(status, CODE_NOT_FOUND, "no bin/pocld is on the PATH");
    if (!isolate(status))
        return false;
    char program[PATH_MAX], drivers[PATH_MAX], library[PATH_MAX];
    snprintf(program, sizeof program, "%s/bin/pocld", prefix);
    snprintf(drivers, sizeof drivers, "%s/etc/OpenCL/vendors", prefix);
    snprintf(library, sizeof library, "%s/lib/libpocl.so.2", prefix);
    const pid_t child = fork();
    if (child < 0)
        return over_limit(status, "cannot start pocld: %m");
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        setenv("OCL_ICD_VENDORS", drivers, true);
        execl(program, "pocld", "--address", "127.0.0.1", "--port", PORT, NULL);
        _exit(EXIT_FAILURE);
    }
    for (int ms = 0; !is_listening(); ms++, usleep(1000))
        if (ms == START_MS)
            return fail(status, CODE_UNAVAILABLE, "%s does not listen", program);
    (void)signal(SIGALRM, give_up);
    alarm(RUN_SECONDS);
    setenv("POCL_DEVICES", "remote", true);
    setenv("POCL_REMOTE0_PARAMETERS", "127.0.0.1:" PORT "/0", true);
    /* Before the loader opens the node's own PoCL, which has the same name. */
    return icd_first_device(library, &device, status);
}

bool peer_find_device(const devmux_device_info *info, cl_device_id *id, struct status *status)
{
    (void)info;
    *id = device;
    return device || fail(status, CODE_FAILED_PRECONDITION, "pocld has not been started");
}
