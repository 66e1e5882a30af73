/*
 * Both ends of the child that compiles: workers', and the child's main thread's. They are one
 * program, so structs go as they are. On its socket the child reads a Device and then any number of
 * Sources, and answers each of those with a status and a log.
 *
 * A new child takes half a second to parse the library, so one stays for further builds. A thread,
 * its minder, ends it when it has been idle for long, or at the first launch. If that was too soon
 * and another is needed, launches do not end the next.
 */
#include "backends/opencl/compiler.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "backends/opencl/receipts.h"
#include "backends/source_salt.h"
#include "backends/subprocess.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/wire/frame.h"

#define IDLE_TIME (10 * SECOND)
#define NEEDED_AGAIN_TIME (60 * SECOND)

struct opencl_compiler {
    const Devmux__Device *info;
    const char *daemon;
    char *receipts;
    atomic_bool ends_at_launch, is_dismissed;
    sem_t news; /* for the minder */

    pthread_mutex_t lock;    /* of the rest; held through a build */
    struct subprocess child; /* with no pid while there is none */
    int socket;
    uint64_t used_ns;
    bool stays, has_minder, is_closing;
    pthread_t minder;
};

static bool send_all(int socket, const void *bytes, size_t size)
{
    for (const char *at = bytes; size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(socket, at, size, MSG_NOSIGNAL));
        if (sent < 0)
            return false;
        at += sent;
        size -= (size_t)sent;
    }
    return true;
}

static bool receive_all(int socket, void *bytes, size_t size)
{
    for (char *at = bytes; size;) {
        errno = 0;
        ssize_t got = TEMP_FAILURE_RETRY(recv(socket, at, size, 0));
        if (got <= 0)
            return false;
        at += got;
        size -= (size_t)got;
    }
    return true;
}

static bool send_block(int socket, const void *bytes, size_t size)
{
    return send_all(socket, &size, sizeof size) && send_all(socket, bytes, size);
}

/* From malloc, with a NUL after it. NULL if it does not come whole. */
static void *receive_block(int socket, size_t *size)
{
    char *bytes = receive_all(socket, size, sizeof *size) ? calloc(1, *size + 1) : NULL;
    if (bytes && receive_all(socket, bytes, *size))
        return bytes;
    free(bytes);
    return NULL;
}

static bool send_message(int socket, const ProtobufCMessage *message)
{
    AUTO_FREE uint8_t *bytes = NEW_ARRAY(uint8_t, protobuf_c_message_get_packed_size(message) + 1);
    return send_block(socket, bytes, protobuf_c_message_pack(message, bytes));
}

static void *receive_message(const ProtobufCMessageDescriptor *kind)
{
    size_t size = 0;
    AUTO_FREE uint8_t *bytes = receive_block(STDIN_FILENO, &size);
    return bytes ? protobuf_c_message_unpack(kind, NULL, size, bytes) : NULL;
}

int opencl_compiler_serve(const struct backend *backend)
{
    prctl(PR_SET_NAME, "devmux-compiler");
    setenv("POCL_MAX_PTHREAD_COUNT", "1", true); /* it runs no kernel */
    const Devmux__Device *info = receive_message(&devmux__device__descriptor);
    if (!info) {
        fputs("devmuxd: --compiler is for the daemon's own use\n", stderr);
        return EXIT_FAILURE;
    }
    struct backend_device *device = NULL;
    struct status status = {0};
    bool ok = backend->open(&(struct backend_config){.wake_fd = -1}, info, &device, &status);
    for (Devmux__Source *source; ok && (source = receive_message(&devmux__source__descriptor));) {
        struct backend_module *module = NULL;
        AUTO_FREE char *log = NULL;
        bool built = backend->module_build(device, source, &module, &log, &status);
        ok = send_all(STDIN_FILENO, built ? &(struct status){0} : &status, sizeof status) &&
             send_block(STDIN_FILENO, log, log ? strlen(log) : 0);
        if (built)
            backend->module_destroy(module);
        message_free(source);
    }
    _exit(ok ? EXIT_SUCCESS : EXIT_FAILURE); /* tearing LLVM down takes time */
}

static void dismiss(struct opencl_compiler *compiler)
{
    if (!compiler->child.pid)
        return;
    compiler->ends_at_launch = false;
    close(compiler->socket);
    subprocess_kill(&compiler->child);
}

static void *mind(void *context)
{
    struct opencl_compiler *compiler = context;
    pthread_mutex_lock(&compiler->lock);
    while (!compiler->is_closing) {
        uint64_t end_ns = compiler->child.pid ? compiler->used_ns + IDLE_TIME : 0;
        pthread_mutex_unlock(&compiler->lock);
        struct timespec end = {(time_t)(end_ns / SECOND), (long)(end_ns % SECOND)};
        if (end_ns)
            sem_clockwait(&compiler->news, CLOCK_MONOTONIC, &end);
        else
            sem_wait(&compiler->news);
        pthread_mutex_lock(&compiler->lock);
        if (atomic_exchange(&compiler->is_dismissed, false) ||
            clock_now() >= compiler->used_ns + IDLE_TIME)
            dismiss(compiler);
    }
    dismiss(compiler);
    pthread_mutex_unlock(&compiler->lock);
    return NULL;
}

void opencl_compiler_note_launch(struct opencl_compiler *compiler)
{
    if (!compiler || !compiler->ends_at_launch)
        return;
    compiler->ends_at_launch = false;
    compiler->is_dismissed = true;
    sem_post(&compiler->news);
}

/* A child that cannot be told its device shows as one that does not read its source. */
static bool start_child(struct opencl_compiler *compiler)
{
    compiler->has_minder =
        compiler->has_minder || pthread_create(&compiler->minder, NULL, mind, compiler) == 0;
    int ends[2];
    if (!compiler->has_minder || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    uint64_t us = howmany(compile_timeout_ns, MICROSECOND);
    struct timeval limit = {(time_t)(us / 1000000), (suseconds_t)(us % 1000000)};
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    const char *argv[] = {compiler->daemon, "--compiler", "opencl", NULL};
    struct status then_the_executor_compiles;
    if (!subprocess_start(argv, NULL, (int[]){theirs, STDOUT_FILENO, STDERR_FILENO},
                          &compiler->child, &then_the_executor_compiles))
        return false;
    close(take_fd(&theirs));
    compiler->socket = take_fd(&ours);
    compiler->stays = compiler->used_ns && clock_now() - compiler->used_ns < NEEDED_AGAIN_TIME;
    send_message(compiler->socket, &compiler->info->base);
    return true;
}

enum attempt {
    BUILT,
    FAILED,
    UNREAD, /* the child ended before it had the source, which is not to blame */
};

/* What has ended or hung the child would do the same to the executor, and so fails the build. */
static enum attempt lose_child(struct opencl_compiler *compiler, int error, struct status *status)
{
    if (error == EPIPE || error == ECONNRESET) {
        dismiss(compiler);
        return UNREAD;
    }
    int exit_status = 0;
    close(compiler->socket);
    if (subprocess_end(&compiler->child, error == EAGAIN, &exit_status, status))
        (void)fail(status, CODE_INTERNAL, "the compiler exited with status %d", exit_status);
    return FAILED;
}

static enum attempt build_in_child(struct opencl_compiler *compiler, const Devmux__Source *source,
                                   char **log, struct status *status)
{
    struct status answer;
    size_t size = 0;
    AUTO_FREE char *text = NULL;
    if (!send_message(compiler->socket, &source->base) ||
        !receive_all(compiler->socket, &answer, sizeof answer) ||
        !(text = receive_block(compiler->socket, &size)))
        return lose_child(compiler, errno, status);
    if (answer.code == CODE_OK)
        return BUILT;
    *log = size ? copy_text(text) : NULL;
    *status = answer;
    return FAILED;
}

bool opencl_compiler_fill_cache(struct opencl_compiler *compiler, const Devmux__Source *source,
                                char **log, struct status *status)
{
    if (!compiler)
        return true;
    /* A salted source never comes again. */
    AUTO_FREE char *receipt =
        source_is_salted(source) ? NULL : receipt_path(compiler->receipts, compiler->info, source);
    if (receipt && receipt_renew(receipt))
        return true;
    pthread_mutex_lock(&compiler->lock);
    enum attempt attempt =
        compiler->child.pid ? build_in_child(compiler, source, log, status) : UNREAD;
    if (attempt == UNREAD && start_child(compiler))
        attempt = build_in_child(compiler, source, log, status);
    compiler->used_ns = clock_now();
    compiler->ends_at_launch = compiler->child.pid && !compiler->stays;
    pthread_mutex_unlock(&compiler->lock);
    sem_post(&compiler->news);
    if (receipt && attempt != FAILED)
        receipt_write(compiler->receipts, receipt);
    return attempt != FAILED;
}

struct opencl_compiler *opencl_compiler_create(const char *daemon, const Devmux__Device *info)
{
    char *receipts = receipts_folder();
    if (!receipts)
        return NULL;
    struct opencl_compiler *compiler = NEW(struct opencl_compiler);
    *compiler = (struct opencl_compiler){info, daemon, receipts, .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&compiler->news, false, 0);
    return compiler;
}

void opencl_compiler_destroy(struct opencl_compiler *compiler)
{
    if (!compiler)
        return;
    pthread_mutex_lock(&compiler->lock);
    compiler->is_closing = true;
    pthread_mutex_unlock(&compiler->lock);
    sem_post(&compiler->news);
    if (compiler->has_minder)
        pthread_join(compiler->minder, NULL);
    free(compiler->receipts);
    free(compiler);
}
