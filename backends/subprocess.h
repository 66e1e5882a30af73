/* Running a compiler in a child, where a hang or an abort harms nothing else. */
#pragma once

#include <sys/types.h>

#include "proto/wire/message.h"

/* How long a compiler may run. It is set before there are threads. */
extern uint64_t compile_timeout_ns;

struct subprocess_result {
    int exit_status;
    ProtobufCBinaryData output; /* from malloc, with a NUL after it */
    char *errors;               /* from malloc: the start of its standard error */
};

/*
 * Runs `argv`, found through PATH, with `input` on its standard input. Unless it is NULL, `folder`
 * is where it runs, and its TMPDIR. False if it cannot start, is killed by a signal or passes the
 * time limit; the result is filled either way.
 */
bool subprocess_run(const char *const *argv, const char *folder, ProtobufCBinaryData input,
                    struct subprocess_result *result, struct status *status);
void subprocess_result_clear(struct subprocess_result *result);

/* A child that serves more than one compile. It ends with this process, as do its own children. */
struct subprocess {
    pid_t pid; /* 0 once it has been ended */
    int alive;
};

bool subprocess_start(const char *const *argv, const char *folder, const int streams[3],
                      struct subprocess *child, struct status *status);
/* For a child that is ending, or is late and so is killed. False unless it has exited by itself. */
bool subprocess_end(struct subprocess *child, bool is_late, int *exit_status,
                    struct status *status);
void subprocess_kill(struct subprocess *child);
