/* Both sides of a crowd. Each has one thread. */
#include "tests/bench/crowd.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "proto/base/clock.h"
#include "proto/wire/sealed_memory.h"
#include "tests/bench/spinner.h"

#define COPY_TEXT(array, text) snprintf(array, sizeof(array), "%s", (text) ? (text) : "")

static void nap(uint64_t ns)
{
    nanosleep(&(struct timespec){(time_t)(ns / SECOND), (long)(ns % SECOND)}, NULL);
}

void crowd_clear(struct crowd *crowd)
{
    for (int i = 0; i < crowd->processes.count; i++) {
        if (crowd->processes.pids[i]) {
            kill(crowd->processes.pids[i], SIGKILL);
            waitpid(crowd->processes.pids[i], NULL, 0);
        }
    }
    if (crowd->board)
        munmap(crowd->board, sizeof *crowd->board);
    *crowd = (struct crowd){0};
}

/* A job that has not ended passes, if `options` lets it be. */
static bool reap(struct crowd *crowd, int index, int options, struct status *status)
{
    int how = 0;
    if (!waitpid(crowd->processes.pids[index], &how, options))
        return true;
    crowd->processes.pids[index] = 0;
    *status = crowd->board->jobs[index].failure;
    if (how && status->code == CODE_OK)
        return fail(status, CODE_INTERNAL, "a job ended with wait status %d", how);
    return !how;
}

bool start_self(char *const *arguments, int input, pid_t *pid, struct status *status)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    int error = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return !error || over_limit(status, "cannot start %s: %s", arguments[0], strerror(error));
}

static bool spawn(struct crowd *crowd, int board_fd, struct job_plan plan, struct status *status)
{
    int index = crowd->processes.count;
    char word[16];
    snprintf(word, sizeof word, "%d", index);
    crowd->board->jobs[index].plan = plan;
    crowd->board->jobs[index].spawned_ns = clock_now();
    bool ok = start_self((char *[]){CROWD_JOB_NAME, word, NULL}, board_fd,
                         &crowd->processes.pids[index], status);
    crowd->processes.count += ok;
    return ok;
}

bool crowd_gather(struct crowd *crowd, const struct trial *trial, const struct job_plan *plans,
                  int count, struct status *status)
{
    AUTO_CLOSE int fd = -1;
    if (!sealed_memory_create("devmux-bench", sizeof *crowd->board, &fd, status) ||
        !sealed_memory_map(fd, sizeof *crowd->board, false, (void **)&crowd->board, status))
        return false;
    struct crowd_board *board = crowd->board;
    board->is_direct = trial->driver != &devmux_driver;
    board->info = *trial->info;
    COPY_TEXT(board->id, trial->info->id);
    COPY_TEXT(board->platform, trial->info->platform);
    COPY_TEXT(board->type, trial->info->type);
    COPY_TEXT(board->name, trial->info->name);
    COPY_TEXT(board->pci_address, trial->info->pci_address);
    for (int i = 0; i < count; i++)
        if (!spawn(crowd, fd, plans[i], status))
            return false;
    for (int i = 0; i < count; i++)
        for (; !board->jobs[i].ready_ns; nap(5 * MILLISECOND))
            if (!reap(crowd, i, WNOHANG, status))
                return false;
    return true;
}

bool crowd_run(struct crowd *crowd, uint64_t end_ns, struct status *status)
{
    crowd->board->end_ns = end_ns;
    for (int i = 0; i < crowd->processes.count; i++)
        if (!reap(crowd, i, 0, status))
            return false;
    return true;
}

static void set_job_variable(const char *variable, const char *value)
{
    if (*value)
        setenv(variable, value, true);
}

/* The pauses vary, so that the rounds meet other jobs' kernels at every phase. */
static bool run_rounds(const struct crowd_board *board, struct job_record *job,
                       struct spinner *spinner, struct status *status)
{
    while (!board->end_ns)
        nap(5 * MILLISECOND);
    for (; clock_now() < board->end_ns && job->round_count < MAX_ROUNDS; job->round_count++) {
        struct round *round = &job->rounds[job->round_count];
        if (job->plan.pause_ns)
            nap(job->plan.pause_ns / 2 + job->plan.pause_ns * (job->round_count * 37 % 101) / 100);
        round->start_ns = clock_now();
        if (!spinner_run(spinner, job->plan.depth, status))
            return false;
        round->end_ns = clock_now();
    }
    return true;
}

static bool be_job(const struct crowd_board *board, struct job_record *job, struct status *status)
{
    const struct job_plan *plan = &job->plan;
    devmux_device_info info = board->info;
    info.id = board->id;
    info.platform = board->platform;
    info.type = board->type;
    info.name = board->name;
    info.pci_address = *board->pci_address ? board->pci_address : NULL;
    set_job_variable("DEVMUX_PRIORITY", plan->priority);
    set_job_variable("DEVMUX_WEIGHT", plan->weight);
    set_job_variable("DEVMUX_DEVICE_TIME", plan->device_time);
    set_job_variable("DEVMUX_GROUP", plan->group);

    struct spinner spinner = {board->is_direct ? direct_driver_for(&info) : &devmux_driver,
                              .salt = plan->salt};
    if (!spinner.driver->open(&info, &spinner.session, status))
        return false;
    bool ok = spinner_prepare(&spinner, &info, plan->kernel_ns, plan->steps, status) &&
              spinner_run(&spinner, 1, status) &&
              (!info.runs_kernels || spinner_check(&spinner, status));
    job->ready_ns = ok ? clock_now() : 0;
    ok = ok && run_rounds(board, job, &spinner, status) &&
         (!info.runs_kernels || spinner_check(&spinner, status));
    spinner.driver->close(spinner.session);
    return ok;
}

int crowd_job_main(const char *index)
{
    struct crowd_board *board = NULL;
    struct status status;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!sealed_memory_map(STDIN_FILENO, sizeof *board, false, (void **)&board, &status))
        return EXIT_FAILURE;
    struct job_record *job = &board->jobs[strtoul(index, NULL, 10) % CROWD_JOBS];
    if (be_job(board, job, &status))
        return EXIT_SUCCESS;
    job->failure = status;
    return EXIT_FAILURE;
}
