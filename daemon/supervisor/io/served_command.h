/* The command that follows "--": the daemon runs it, and ends with its status. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

struct served_command {
    char **arguments; /* NULL if there is none */

    /* As the daemon got them, and as the command gets them. */
    sigset_t mask;
    struct rlimit files;

    int exit_status; /* as a shell has it, once the command has ended or will not run */
};

/* Returns its pid, or 0 if it cannot be started. */
pid_t served_command_start(struct served_command *command, const char *socket);

/* Whether it has ended, and is now reaped. */
bool served_command_reap(struct served_command *command, pid_t pid);

/* Passes the daemon's signal on. With `pid` 0 it has not started, and ends as if by that signal. */
void served_command_signal(struct served_command *command, pid_t pid,
                           const struct signalfd_siginfo *signal);
