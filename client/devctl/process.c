/* What /proc says of a job. Its user chooses all of that, so none of it is taken on trust. */
#include "client/devctl/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/text.h"

#define HEX_DIGITS "0123456789abcdef"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    SHORT_ID_DIGITS = 12, /* as runtimes list them */
    MAX_ANCESTORS = 64,
};

static size_t read_of_process(uint32_t pid, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    size_t length = got > 0 ? (size_t)got : 0;
    text[length] = '\0';
    return length;
}

/* Under cgroups version 1 a process has many paths, and the deepest says the most. */
static void find_cgroup(uint32_t pid, struct process *process)
{
    char lines[16384];
    read_of_process(pid, "cgroup", lines, sizeof lines);
    for (char *rest = lines, *line = NULL; (line = strsep(&rest, "\n"));) {
        const char *path = strstr(line, ":/");
        if (path && strlen(path + 1) >= strlen(process->cgroup))
            snprintf(process->cgroup, sizeof process->cgroup, "%s", path + 1);
    }
    text_clean(process->cgroup, TEXT_ONE_LINE);
}

static bool starts_with_id(const char *text)
{
    return strspn(text, HEX_DIGITS) == CONTAINER_ID_DIGITS;
}

/* Runtimes call a container's cgroup ID, RUNTIME-ID or RUNTIME-ID.scope. */
static void find_id_in_cgroup(struct process *process)
{
    for (const char *at = process->cgroup; (at = strpbrk(at, "/-:"));) {
        if (starts_with_id(++at) && strchr("./", at[CONTAINER_ID_DIGITS])) {
            memcpy(process->container_id, at, CONTAINER_ID_DIGITS);
            return;
        }
    }
}

/* The outermost, since a container can call a process of its own anything. 0 if there is none. */
static uint32_t find_conmon(uint32_t pid)
{
    uint32_t found = 0;
    for (int i = 0; i < MAX_ANCESTORS && pid > 1; i++) {
        char text[512];
        read_of_process(pid, "status", text, sizeof text);
        if (strncmp(text, "Name:\tconmon\n", strlen("Name:\tconmon\n")) == 0)
            found = pid;
        const char *parent = strstr(text, "\nPPid:");
        pid = parent ? (uint32_t)strtoul(parent + strlen("\nPPid:"), NULL, 10) : 0;
    }
    return found;
}

/* Each of the words ends with a NUL. Empty if the option is not there. */
static const char *value_of(const char *option, const char *words, size_t length)
{
    for (size_t at = 0; at < length; at += strlen(words + at) + 1)
        if (strcmp(words + at, option) == 0 && at + strlen(option) < length)
            return words + at + strlen(option) + 1;
    return "";
}

/*
 * Only the runtime keeps a container's name, but Podman and CRI-O tell it to conmon, the
 * container's parent. That has the id too, for a rootless container that has no cgroup of its own.
 */
static void find_container(uint32_t pid, struct process *process)
{
    char words[16384];
    uint32_t conmon = find_conmon(pid);
    size_t length = conmon ? read_of_process(conmon, "cmdline", words, sizeof words) : 0;
    const char *id = value_of("-c", words, length);
    const char *name = value_of("-n", words, length);
    find_id_in_cgroup(process);
    if (!*process->container_id && starts_with_id(id) && !id[CONTAINER_ID_DIGITS])
        memcpy(process->container_id, id, CONTAINER_ID_DIGITS);
    if (*id && strcmp(id, process->container_id) == 0 && *name && !name[strspn(name, NAME_LETTERS)])
        snprintf(process->container, sizeof process->container, "%s", name);
    else
        memcpy(process->container, process->container_id, SHORT_ID_DIGITS);
}

/* From another PID namespace, or once the job has gone, its pid would be some other process's. */
struct process process_of(const Devmux__JobList *list, const Devmux__Job *job)
{
    struct process process = {0};
    if (job->ending || list->asker_pid != (uint32_t)getpid())
        return process;
    find_cgroup(job->pid, &process);
    find_container(job->pid, &process);
    size_t length =
        read_of_process(job->pid, "cmdline", process.command_line, sizeof process.command_line);
    for (size_t i = 0; i + 1 < length; i++)
        if (!process.command_line[i])
            process.command_line[i] = ' ';
    text_clean(process.command_line, TEXT_ONE_LINE);
    return process;
}
