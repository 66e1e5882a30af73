/* Runs a program. slurmstepd has threads, so this does nothing between fork and exec. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "command.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int start(const char *const *arguments, unsigned seconds, int output, pid_t *pid)
{
    char patience[32];
    snprintf(patience, sizeof patience, "DEVMUX_TIMEOUT=%us", seconds);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    int error = posix_spawn(pid, arguments[0], &files, NULL, (char *const *)arguments,
                            (char *[]){patience, NULL});
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Keeps the start of what it prints. False if the time ran out before the end. */
static bool hear_out(int output, unsigned seconds, struct failure *said)
{
    long deadline = now_ms() + seconds * 1000L;
    for (long left = 0; (left = deadline - now_ms()) > 0;) {
        if (poll(&(struct pollfd){.fd = output, .events = POLLIN}, 1, (int)left) <= 0)
            continue;
        char piece[256];
        ssize_t got = read(output, piece, sizeof piece);
        if (got == 0)
            return true;
        size_t used = strlen(said->text);
        if (got > 0)
            snprintf(said->text + used, sizeof said->text - used, "%.*s", (int)got, piece);
    }
    return false;
}

static int await(const char *program, pid_t pid, int output, unsigned seconds,
                 struct failure *reason)
{
    struct failure said = {""};
    bool has_ended = hear_out(output, seconds, &said);
    if (!has_ended)
        kill(pid, SIGKILL);
    int outcome = -1;
    while (waitpid(pid, &outcome, 0) < 0 && errno == EINTR)
        continue;
    if (outcome == 0)
        return 0;
    said.text[strcspn(said.text, "\n")] = '\0';
    if (*said.text)
        *reason = said;
    else if (!has_ended)
        snprintf(reason->text, sizeof reason->text, "%s has not answered in %u s", program,
                 seconds);
    else
        snprintf(reason->text, sizeof reason->text, "%s failed, and said nothing", program);
    return WIFEXITED(outcome) ? WEXITSTATUS(outcome) : -1;
}

int command_run(const char *const *arguments, unsigned seconds, struct failure *reason)
{
    int ends[2] = {-1, -1};
    pid_t pid = 0;
    int error = pipe2(ends, O_CLOEXEC) == 0 ? start(arguments, seconds, ends[1], &pid) : errno;
    close(ends[1]);
    if (error)
        snprintf(reason->text, sizeof reason->text, "cannot run %s: %s", arguments[0],
                 strerror(error));
    int status = error || !pid ? -1 : await(arguments[0], pid, ends[0], seconds, reason);
    close(ends[0]);
    return status;
}
