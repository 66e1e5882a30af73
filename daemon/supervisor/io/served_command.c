/* Starting, signalling and reaping it. The supervisor's loop. */
#include "daemon/supervisor/io/served_command.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/log.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

/* Not with uv_spawn, which resets every signal: under nohup a hang-up would kill the command. */
pid_t served_command_start(struct served_command *command, const char *socket)
{
    pid_t pid = fork();
    if (pid > 0)
        return pid;
    if (pid == 0) {
        setenv("DEVMUX_SOCKET", socket, true);
        setenv("DEVMUX_TORCH", "cuda", false);
        signal(SIGPIPE, SIG_DFL);
        sigprocmask(SIG_SETMASK, &command->mask, NULL);
        setrlimit(RLIMIT_NOFILE, &command->files);
        execvp(command->arguments[0], command->arguments);
    }
    command->exit_status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    log_error("cannot run %s: %m", command->arguments[0]);
    if (pid == 0)
        _exit(command->exit_status);
    return 0;
}

bool served_command_reap(struct served_command *command, pid_t pid)
{
    int how = 0;
    if (waitpid(pid, &how, WNOHANG) <= 0)
        return false;
    command->exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : EXIT_SIGNALLED + WTERMSIG(how);
    return true;
}

void served_command_signal(struct served_command *command, pid_t pid,
                           const struct signalfd_siginfo *signal)
{
    /* A terminal's Ctrl-C has reached the command already. */
    if (!pid)
        command->exit_status = EXIT_SIGNALLED + (int)signal->ssi_signo;
    else if (signal->ssi_signo != SIGINT || signal->ssi_code != SI_KERNEL)
        kill(pid, (int)signal->ssi_signo);
}
