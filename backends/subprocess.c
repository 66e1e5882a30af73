/* The child's streams are memfds, so that neither side can block the other. A worker thread. */
#include "backends/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/wire/bounds.h"

enum {
    MAX_OUTPUT = 1 << 30,
    EXIT_NOT_STARTED = 127,
};

uint64_t compile_timeout_ns = DEFAULT_COMPILE_SECONDS * SECOND;

/*
 * Between fork and exec. When the executor's end of `alive` closes, however that has come about,
 * Linux signals the owner of this end: the child's group, which holds all that the child starts.
 */
_Noreturn static void become(const char *const *argv, char *const *environment, const char *folder,
                             const int streams[3], int alive)
{
    setpgid(0, 0);
    fcntl(alive, F_SETOWN, -getpid());
    fcntl(alive, F_SETSIG, SIGKILL);
    fcntl(alive, F_SETFL, O_ASYNC);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MAX_OUTPUT, MAX_OUTPUT});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int fd = 0; fd < 3; fd++)
        dup2(streams[fd], fd);
    if (fcntl(alive, F_SETFD, 0) == 0 && (!folder || chdir(folder) == 0))
        execvpe(argv[0], (char *const *)argv, environment);
    int error = errno;
    _exit(write(alive, &error, sizeof error) < 0 ? EXIT_FAILURE : EXIT_NOT_STARTED);
}

static ProtobufCBinaryData read_back(int fd, size_t most)
{
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    size_t wanted = MIN((size_t)MAX(size, 0), most);
    uint8_t *bytes = NEW_ARRAY(uint8_t, wanted + 1);
    ssize_t got = wanted ? pread(fd, bytes, wanted, 0) : 0;
    return (ProtobufCBinaryData){(size_t)MAX(got, 0), bytes};
}

bool subprocess_end(struct subprocess *child, bool is_late, int *exit_status, struct status *status)
{
    int how = 0;
    if (is_late)
        kill(-child->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child->pid, &how, 0));
    close(child->alive);
    child->pid = 0;
    *exit_status = WIFEXITED(how) ? WEXITSTATUS(how) : -1;
    if (is_late)
        return over_limit(status, "the compiler ran past its limit of %s (compile_timeout)",
                          format_duration(compile_timeout_ns).text);
    return WIFEXITED(how) ||
           fail(status, CODE_INTERNAL, "the compiler was killed by signal %d (%s)", WTERMSIG(how),
                strsignal(WTERMSIG(how)));
}

void subprocess_kill(struct subprocess *child)
{
    struct status known;
    (void)subprocess_end(child, true, &(int){0}, &known);
}

/* `alive` reaches its end when the child does, on kernels without pidfds too. */
static bool await(struct subprocess *child, int *exit_status, struct status *status)
{
    struct pollfd ended = {child->alive, POLLIN, 0};
    struct timespec limit = {(time_t)(compile_timeout_ns / SECOND),
                             (long)(compile_timeout_ns % SECOND)};
    bool is_late = TEMP_FAILURE_RETRY(ppoll(&ended, 1, &limit, NULL)) <= 0;
    return subprocess_end(child, is_late, exit_status, status);
}

/* From malloc: this process's variables, with TMPDIR replaced if `in_folder`. */
static char **environment_for(bool in_folder)
{
    char **variables = NULL;
    size_t count = 0;
    if (in_folder)
        APPEND(variables, count) = "TMPDIR=.";
    for (char **variable = environ; *variable; variable++)
        if (!in_folder || strncmp(*variable, "TMPDIR=", strlen("TMPDIR=")) != 0)
            APPEND(variables, count) = *variable;
    APPEND(variables, count) = NULL;
    return variables;
}

bool subprocess_start(const char *const *argv, const char *folder, const int streams[3],
                      struct subprocess *out, struct status *status)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return over_limit(status, "cannot start the compiler: %m");
    AUTO_CLOSE int alive = ends[0];
    AUTO_FREE char **environment = environment_for(folder);
    /* fork would run the drivers' fork handlers, and copy the page tables of all their memory. */
    pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
    if (!child)
        become(argv, environment, folder, streams, ends[1]); /* NOLINT(*-unix.Vfork) */
    if (child < 0)
        (void)over_limit(status, "cannot start the compiler: %m");
    close(ends[1]);
    if (child < 0)
        return false;
    *out = (struct subprocess){child, take_fd(&alive)};
    /* vfork has returned, so a child that could not exec has said why. */
    int error = 0;
    if (poll(&(struct pollfd){out->alive, POLLIN, 0}, 1, 0) <= 0 ||
        read(out->alive, &error, sizeof error) <= 0)
        return true;
    subprocess_kill(out);
    return fail(status, CODE_FAILED_PRECONDITION, "cannot run %s: %s", argv[0], strerror(error));
}

bool subprocess_run(const char *const *argv, const char *folder, ProtobufCBinaryData input,
                    struct subprocess_result *result, struct status *status)
{
    AUTO_CLOSE int in = memfd_create("input", MFD_CLOEXEC);
    AUTO_CLOSE int out = memfd_create("output", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("errors", MFD_CLOEXEC);
    result->exit_status = -1;
    bool ok = (in >= 0 && out >= 0 && errors >= 0 &&
               (!input.len || pwrite(in, input.data, input.len, 0) == (ssize_t)input.len)) ||
              over_limit(status, "cannot set up the compiler's files: %m");
    struct subprocess child;
    ok = ok && subprocess_start(argv, folder, (int[]){in, out, errors}, &child, status) &&
         await(&child, &result->exit_status, status);
    result->output = read_back(out, MAX_OUTPUT);
    result->errors = (char *)read_back(errors, MAX_BUILD_LOG).data;
    return ok;
}

void subprocess_result_clear(struct subprocess_result *result)
{
    free(result->output.data);
    free(result->errors);
    *result = (struct subprocess_result){0};
}
