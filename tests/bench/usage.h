/* What processes use, by the kernel's count. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    MAX_DAEMON_PROCESSES = 256
};

struct processes {
    pid_t pids[MAX_DAEMON_PROCESSES];
    int count;
};

/* 0 if it is in another PID namespace. */
pid_t supervisor_pid(void);

/* The supervisor, then all below it but this program. None if it is in another PID namespace. */
struct processes daemon_processes(void);

/* These give NAN for no processes, or for one that may not be looked at. */
double cpu_time_ns(const struct processes *processes);
double memory_bytes(const struct processes *processes, const char *field); /* "Pss:" or "Rss:" */

/* The PSS of those of the daemon, and of its executors' compilers, which come and go. */
double daemon_memory_bytes(void);
