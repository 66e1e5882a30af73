/* Trying the new program, and exec'ing it. The supervisor's loop. */
#include "daemon/supervisor/serve/upgrade.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

/* What a trial has beyond the time of its probes. */
#define TRIAL_MARGIN (30 * SECOND)

enum {
    MAX_REPORT_BYTES = 4 << 20
};

struct upgrade {
    uv_process_t trial;
    uv_timer_t deadline;
    struct node *node;
    struct origin origin; /* of what is being tried */
    int report_fd, log_fd;
    bool is_late;
    uint8_t *tried; /* for each device, the uses that this trial or one just before it has seen */
};

/* What a program must be able to adopt. With an executor, that includes how it is confined. */
enum {
    USED_BY_EXECUTOR = 1,
    USED_OTHERWISE = 2,
};

/* Adds each device's present uses to `uses`, and says whether that lacked any. */
static bool add_uses(const struct node *node, uint8_t *uses)
{
    const struct node_device *first = node->inventory.devices;
    size_t count = node->inventory.list.n_devices;
    AUTO_FREE uint8_t *before = memcpy(NEW_ARRAY(uint8_t, count), uses, count);
    for (const struct cached_executor *each = node->executors; each; each = each->next)
        for (size_t i = 0; i < each->key.device_count && (each->attachments || each->has_names);
             i++)
            uses[each->key.devices[i] - first] |= USED_BY_EXECUTOR;
    for (const struct shelf *each = node->shelves; each; each = each->next)
        uses[each->key.device - first] |= each->containers ? USED_OTHERWISE : 0;
    for (const struct reservation *each = node->reservations; each; each = each->next)
        uses[each->device - first] |= each->holder.command ? USED_OTHERWISE : 0;
    for (const struct job *job = node->jobs; job; job = job->next)
        for (size_t i = 0; job->wish && i < job->wish->device_count; i++)
            uses[job->wish->devices[i] - first] |= USED_OTHERWISE;
    return memcmp(before, uses, count) != 0;
}

struct note_item {
    struct journal_item item;
    pid_t pid;
    struct upgrade_note note;
};

static void archive_note(struct archive *archive, struct journal_item *item)
{
    struct note_item *saved = (struct note_item *)item;
    KEEP(archive, saved->pid);
    KEEP_TEXT(archive, saved->note.from_release);
    saved->note.report = archive_bytes(archive, saved->note.report.data, saved->note.report.len);
}

/* The path that this process was exec'd by, so that a link in it is followed anew. */
static char *program_path(void)
{
    return (char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
}

static void answer_all(struct node *node, const Devmux__Reply *reply, const struct status *failure)
{
    for (struct job *job = node->jobs; job; job = job->next) {
        if (job->upgrade_call)
            job_answer(job, job->upgrade_call, reply, -1, failure);
        job->upgrade_call = 0;
    }
}

static void give_up(struct node *node, struct status *why)
{
    status_prefix(why, "release " DEVMUX_RELEASE " goes on, since %s cannot take over",
                  program_path());
    log_error("%s", why->message);
    answer_all(node, NULL, why);
}

/* Returns only if it fails. */
static void hand_over(struct node *node, ProtobufCBinaryData report, struct status *status)
{
    static const struct record_kind kind = {RECORD(TRIAL), archive_note};
    struct note_item saved = {.pid = getpid(), .note = {true, DEVMUX_RELEASE, report}};
    if (!closer_finish(status) || !anchor_renew(&node->anchor, status))
        return;
    journal_add(&saved.item, &kind);
    journal_commit();
    setenv(TAKE_OVER_VARIABLE, node->anchor.socket, true);
    execv(program_path(), node->arguments);
    (void)fail(status, CODE_FAILED_PRECONDITION, "%m");
    unsetenv(TAKE_OVER_VARIABLE);
    journal_remove(&saved.item);
}

/* The last line that it wrote says why, if it wrote any. */
static void explain(const struct upgrade *upgrade, int64_t exit_status, int signal,
                    struct status *status)
{
    char text[sizeof status->message];
    off_t size = lseek(upgrade->log_fd, 0, SEEK_END);
    off_t start = size < (off_t)sizeof text ? 0 : size - (off_t)sizeof text + 1;
    ssize_t length = pread(upgrade->log_fd, text, sizeof text - 1, start);
    text[length > 0 ? length - (text[length - 1] == '\n') : 0] = '\0';
    char *line = strrchr(text, '\n') ? strrchr(text, '\n') + 1 : text;
    if (strncmp(line, "devmuxd: ", strlen("devmuxd: ")) == 0)
        line += strlen("devmuxd: ");
    text_clean(line, TEXT_ONE_LINE);
    if (upgrade->is_late)
        (void)fail(status, CODE_DEADLINE_EXCEEDED, "its checks did not end within %s",
                   format_duration(upgrade->node->config->start_timeout_ns + TRIAL_MARGIN).text);
    else if (signal)
        (void)fail(status, CODE_FAILED_PRECONDITION, "it was killed by signal %d (%s)%s%s", signal,
                   strsignal(signal), *line ? ": " : "", line);
    else if (*line && exit_status)
        (void)fail(status, CODE_FAILED_PRECONDITION, "%s", line);
    else
        (void)fail(status, CODE_FAILED_PRECONDITION,
                   "it exited with status %d, and did not say that it could", (int)exit_status);
}

static void on_trial_closed(uv_handle_t *trial)
{
    struct upgrade *upgrade = (struct upgrade *)trial;
    closer_take_own(upgrade->report_fd);
    closer_take_own(upgrade->log_fd);
    free(upgrade->tried);
    free(upgrade);
}

static void on_deadline_closed(uv_handle_t *deadline)
{
    uv_close((uv_handle_t *)CONTAINER_OF(deadline, struct upgrade, deadline), on_trial_closed);
}

static void start(struct node *node, const uint8_t *tried);

/* A device that has come into use meanwhile takes another trial. Each adds one, so they end. */
static void on_trial_ended(uv_process_t *trial, int64_t exit_status, int signal)
{
    struct upgrade *upgrade = (struct upgrade *)trial;
    struct node *node = upgrade->node;
    node->upgrade = NULL;
    uv_close((uv_handle_t *)&upgrade->deadline, on_deadline_closed);
    if (node->stopping)
        return;
    peers_settle();
    AUTO_FREE uint8_t *report = must(malloc(MAX_REPORT_BYTES));
    ssize_t size = pread(upgrade->report_fd, report, MAX_REPORT_BYTES, 0);
    struct status why;
    bool is_outrun = false;
    if (node->after_drain)
        (void)fail_as(&why, CODE_UNAVAILABLE, REASON_DRAINING, "the daemon is stopping");
    else if (exit_status || signal || size <= 0)
        explain(upgrade, exit_status, signal, &why);
    else if (strcmp(origin_of(program_path(), node->config_path).text, upgrade->origin.text) != 0)
        (void)fail(&why, CODE_ABORTED, "it or the configuration changed meanwhile; try again");
    else if (!(is_outrun = add_uses(node, upgrade->tried)))
        hand_over(node, (ProtobufCBinaryData){(size_t)size, report}, &why);
    if (is_outrun)
        start(node, upgrade->tried);
    else
        give_up(node, &why);
}

static void on_deadline(uv_timer_t *deadline)
{
    struct upgrade *upgrade = CONTAINER_OF(deadline, struct upgrade, deadline);
    upgrade->is_late = true;
    upgrade_cancel(upgrade->node);
}

/* The trial has the daemon's own arguments, so that it checks those too. */
static int spawn_trial(struct upgrade *upgrade, int state_fd)
{
    char *const *own = upgrade->node->arguments;
    size_t count = 1;
    while (own[count])
        count++;
    AUTO_FREE char **arguments = NEW_ARRAY(char *, count + 2);
    memcpy((void *)(arguments + 1), (const void *)own, count * sizeof *own);
    arguments[0] = own[0];
    arguments[1] = TRIAL_OPTION;
    uv_stdio_container_t descriptors[] = {
        [STDERR_FILENO] = {UV_INHERIT_FD, {.fd = upgrade->log_fd}},
        [TRIAL_STATE_FD] = {UV_INHERIT_FD, {.fd = state_fd}},
        [TRIAL_REPORT_FD] = {UV_INHERIT_FD, {.fd = upgrade->report_fd}},
    };
    /* Without a slash, libuv would search the PATH. */
    char file[PATH_MAX + sizeof "./"];
    snprintf(file, sizeof file, "%s%s", *program_path() == '/' ? "" : "./", program_path());
    uv_process_options_t options = {.exit_cb = on_trial_ended,
                                    .file = file,
                                    .args = arguments,
                                    .flags = UV_PROCESS_DETACHED,
                                    .stdio_count = LENGTH(descriptors),
                                    .stdio = descriptors};
    return uv_spawn(&upgrade->node->loop, &upgrade->trial, &options);
}

/* `tried` is NULL for the first trial. */
static void start(struct node *node, const uint8_t *tried)
{
    struct status why;
    AUTO_CLOSE int state_fd = journal_copy();
    AUTO_CLOSE int report_fd = memfd_create("devmux-trial", MFD_CLOEXEC);
    AUTO_CLOSE int log_fd = memfd_create("devmux-trial-log", MFD_CLOEXEC);
    if (state_fd < 0 || report_fd < 0 || log_fd < 0) {
        (void)over_limit(&why, "there is no memfd to try it with: %m");
        give_up(node, &why);
        return;
    }
    struct upgrade *upgrade = NEW(struct upgrade);
    *upgrade = (struct upgrade){.node = node,
                                .origin = origin_of(program_path(), node->config_path),
                                .report_fd = take_fd(&report_fd),
                                .log_fd = take_fd(&log_fd)};
    size_t count = node->inventory.list.n_devices;
    upgrade->tried = NEW_ARRAY(uint8_t, count);
    if (tried)
        memcpy(upgrade->tried, tried, count);
    add_uses(node, upgrade->tried);
    int error = spawn_trial(upgrade, state_fd);
    if (error) {
        uv_close((uv_handle_t *)&upgrade->trial, on_trial_closed);
        (void)fail(&why, CODE_FAILED_PRECONDITION, "it cannot be run: %s", uv_strerror(error));
        give_up(node, &why);
        return;
    }
    node->upgrade = upgrade;
    uv_timer_init(&node->loop, &upgrade->deadline);
    uv_timer_start(&upgrade->deadline, on_deadline,
                   (node->config->start_timeout_ns + TRIAL_MARGIN) / MILLISECOND, 0);
}

bool upgrade_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    if (!job->is_admin)
        return refuse(status, CODE_PERMISSION_DENIED,
                      "only an administrator can upgrade the daemon; try it as root");
    if (job->node->after_drain)
        return fail_as(status, CODE_UNAVAILABLE, REASON_DRAINING, "the daemon is stopping");
    if (job->upgrade_call)
        return refuse(status, CODE_FAILED_PRECONDITION, "the connection waits for an upgrade");
    job->upgrade_call = request->id;
    if (!job->node->upgrade)
        start(job->node, NULL);
    return true;
}

void upgrade_cancel(struct node *node)
{
    if (node->upgrade)
        kill(-node->upgrade->trial.pid, SIGKILL);
}

/* Another process's is from an upgrade that did not get far, and what its trial found may be old.
 */
struct upgrade_note upgrade_note_of(struct saved_state *state)
{
    struct saved_record *record = saved_state_next(state, RECORD(TRIAL), NULL);
    struct note_item saved = {0};
    if (!record)
        return saved.note;
    struct status damage;
    struct archive archive = archive_of(state, record, &damage);
    archive_note(&archive, &saved.item);
    saved.note.is_there = archive_end(&archive) && saved.pid == getpid();
    return saved.note;
}

void upgrade_resume(struct node *node, const struct upgrade_note *note)
{
    Devmux__Upgraded upgraded = DEVMUX__UPGRADED__INIT;
    upgraded.from_release = (char *)note->from_release;
    upgraded.release = DEVMUX_RELEASE;
    if (note->is_there) {
        log_notice("upgraded from release %s to " DEVMUX_RELEASE, note->from_release);
        answer_all(node, &REPLY(UPGRADED, upgraded, &upgraded), NULL);
        return;
    }
    const struct job *asker = node->jobs;
    while (asker && !asker->upgrade_call)
        asker = asker->next;
    if (asker)
        start(node, NULL);
}
