/* Runs a program from inside slurmstepd, for a bounded time. */
#pragma once

/* Why something failed, for the job's user. Empty if nothing has. */
struct failure {
    char text[1200];
};

#pragma GCC visibility push(hidden)

/*
 * `arguments` start with the program's path, and end with NULL. It gets none of the step's
 * environment. Returns its exit status, or -1 if it has none. Unless that is 0, it fills `reason`.
 */
int command_run(const char *const *arguments, unsigned seconds, struct failure *reason);

#pragma GCC visibility pop
