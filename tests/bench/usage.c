/* Reading /proc and the CPU clocks. The main thread. */
#include "tests/bench/usage.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/base/clock.h"
#include "proto/wire/address.h"

pid_t supervisor_pid(void)
{
    struct sockaddr_un address;
    struct status status;
    struct ucred peer = {0};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (socket_address(default_socket(), &address, &status) &&
        connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

static FILE *open_proc(const char *name, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, pid, name);
    return fopen(path, "re");
}

static bool starts_with(pid_t pid, const char *name, const char *start, size_t size)
{
    char line[32] = "";
    FILE *file = open_proc(name, pid);
    bool has_read = file && fread(line, size, 1, file) == 1;
    if (file)
        fclose(file);
    return has_read && memcmp(line, start, size) == 0;
}

/* Not the command of `devmuxd -- COMMAND`. */
static bool is_daemons_own(pid_t pid)
{
    static const char executor[] = "devmuxd\0--executor", anchor[] = "devmux-anchor\n";
    return starts_with(pid, "cmdline", executor, sizeof executor) ||
           starts_with(pid, "comm", anchor, sizeof anchor - 1);
}

struct processes daemon_processes(void)
{
    struct processes found = {{supervisor_pid()}};
    found.count = found.pids[0] > 0;
    for (int i = 0; i < found.count; i++) {
        FILE *children = open_proc("children", found.pids[i]);
        char word[16];
        while (children && found.count < MAX_DAEMON_PROCESSES &&
               fscanf(children, "%15s", word) == 1) {
            found.pids[found.count] = (pid_t)strtol(word, NULL, 10);
            found.count += is_daemons_own(found.pids[found.count]);
        }
        if (children)
            fclose(children);
    }
    return found;
}

double cpu_time_ns(const struct processes *processes)
{
    double ns = processes->count ? 0 : NAN;
    for (int i = 0; i < processes->count; i++) {
        clockid_t clock = 0;
        struct timespec time;
        if (clock_getcpuclockid(processes->pids[i], &clock) || clock_gettime(clock, &time))
            return NAN;
        ns += (double)time.tv_sec * SECOND + (double)time.tv_nsec;
    }
    return ns;
}

static double field_of(pid_t pid, const char *field)
{
    double bytes = NAN;
    char line[256];
    FILE *file = open_proc("smaps_rollup", pid);
    while (file && fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            bytes = 1024 * strtod(line + strlen(field), NULL);
    if (file)
        fclose(file);
    return bytes;
}

double memory_bytes(const struct processes *processes, const char *field)
{
    double bytes = processes->count ? 0 : NAN;
    for (int i = 0; i < processes->count; i++)
        bytes += field_of(processes->pids[i], field);
    return bytes;
}

/* A compiler is the child of a worker thread. One that ends meanwhile takes nothing. */
static double compiler_bytes(pid_t executor)
{
    static const char name[] = "devmux-compiler\n";
    char word[64];
    glob_t lists = {0};
    double bytes = 0;
    snprintf(word, sizeof word, "/proc/%d/task/*/children", executor);
    glob(word, 0, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        FILE *children = fopen(lists.gl_pathv[i], "re");
        while (children && fscanf(children, "%15s", word) == 1) {
            pid_t child = (pid_t)strtol(word, NULL, 10);
            double own =
                starts_with(child, "comm", name, sizeof name - 1) ? field_of(child, "Pss:") : 0;
            bytes += isnan(own) ? 0 : own;
        }
        if (children)
            fclose(children);
    }
    globfree(&lists);
    return bytes;
}

double daemon_memory_bytes(void)
{
    const struct processes daemon = daemon_processes();
    double bytes = memory_bytes(&daemon, "Pss:");
    for (int i = 0; i < daemon.count; i++)
        bytes += compiler_bytes(daemon.pids[i]);
    return bytes;
}
