/* The steps of a take-over, and the process's own record. The supervisor's loop. */
#include "daemon/supervisor/serve/custody.h"

#include <malloc.h>
#include <sys/wait.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/closer.h"
#include "daemon/supervisor/life/reservations.h"
#include "daemon/supervisor/serve/adoption.h"
#include "daemon/supervisor/serve/connection.h"
#include "daemon/supervisor/state/grant_record.h"
#include "daemon/supervisor/state/node_record.h"
#include "proto/base/heap.h"

static void archive_process(struct archive *archive, struct journal_item *item)
{
    struct custody *custody = (struct custody *)item;
    pid_t pid = (pid_t)archive_number(archive, (uint64_t)getpid(), INT_MAX);
    KEEP_AT_MOST(archive, custody->command_pid, INT_MAX);
    if (pid != getpid())
        custody->command_pid = 0;
    listen_sockets_archive(archive, &custody->sockets);
}

/* libuv runs the prepare handle that was started first last, and so this just before it sleeps. */
static void on_settling(uv_prepare_t *settling)
{
    (void)settling;
    peers_settle();
}

bool custody_open(struct custody *custody, struct node *node, struct status *status)
{
    if (!journal_open(status))
        return false;
    custody->node = node;
    uv_prepare_init(&node->loop, &custody->settling);
    uv_prepare_start(&custody->settling, on_settling);
    uv_unref((uv_handle_t *)&custody->settling);
    return true;
}

bool custody_claim(struct custody *custody, const char *socket, struct status *status)
{
    bool ok = anchor_claim(&custody->claim, socket, &custody->saved, status);
    custody->takes_over = custody->claim.fd >= 0;
    if (ok && custody->takes_over)
        custody->note = upgrade_note_of(&custody->saved);
    return ok;
}

static bool restore_process(struct custody *custody, struct status *status)
{
    struct saved_record *record = saved_state_next(&custody->saved, RECORD(PROCESS), NULL);
    if (!record)
        return fail(status, CODE_DATA_LOSS, "the saved state is damaged: it has no sockets");
    struct archive archive = archive_of(&custody->saved, record, status);
    bool skips_sockets = custody->sockets.count;
    archive_process(&archive, &custody->item);
    return skips_sockets ? archive_is_sound(&archive) : archive_end(&archive);
}

bool custody_restore(struct custody *custody, struct status *status)
{
    struct node *node = custody->node;
    struct saved_state *saved = &custody->saved;
    node_keep(node);
    if (custody->takes_over &&
        !((saved->is_trial || anchor_claim_fetch(&custody->claim, saved, status)) &&
          restore_process(custody, status) && adoption_restore(node, saved, status)))
        return false;
    return reservations_follow_policy(node, node->policy, status);
}

/*
 * A connection that was being accepted has no record yet, and has not been read from. Its address
 * alone does not tell it: whoever has a mount namespace can send a socket with the same.
 */
static void take_leftovers(struct custody *custody)
{
    const struct listen_sockets *sockets = &custody->sockets;
    bool was_accepting = saved_state_find(&custody->saved, custody->saved.suspect, RECORD(NODE));
    const struct saved_record *granted =
        saved_state_find(&custody->saved, custody->saved.suspect, RECORD(GRANT));
    for (size_t i = 0; i < custody->saved.fd_count; i++) {
        int fd = custody->saved.fds[i];
        size_t on = 0;
        while (fd >= 0 && on < sockets->count &&
               !socket_is_accepted(fd, sockets->each[on].file.path))
            on++;
        if (was_accepting && fd >= 0 && on < sockets->count)
            connection_accept(custody->node, fd, (struct entrance){.is_admin = on > 0});
        else if (granted && fd >= 0 && socket_is_accepted(fd, NULL))
            connection_accept(
                custody->node, fd,
                (struct entrance){.grant = CONTAINER_OF(granted->restored, struct grant, item)});
        else if (custody->note.is_there) /* it left none of a peer's, which could be slow */
            closer_take_own(fd);
        else
            closer_take(fd, (uintptr_t)custody);
    }
}

static void add_stray(struct custody *custody, pid_t pid)
{
    if (custody->note.is_there && pid > 0 && pid != custody->command_pid)
        APPEND(custody->strays, custody->stray_count) = pid;
}

/* One that nothing else holds may be that of an executor whose device has gone. */
static void release_exit_watches(struct custody *custody)
{
    for (struct saved_record *each = NULL;
         (each = saved_state_next(&custody->saved, RECORD(EXIT_WATCH), each));) {
        struct exit_watch *watch = CONTAINER_OF(each->restored, struct exit_watch, item);
        if (watch->holders == 1)
            add_stray(custody, watch->credentials.pid);
        exit_watch_release(watch);
    }
}

static void reap_strays(struct custody *custody)
{
    for (size_t i = custody->stray_count; i--;)
        if (waitpid(custody->strays[i], NULL, WNOHANG) != 0)
            custody->strays[i] = custody->strays[--custody->stray_count];
}

static void log_no_anchor(const struct status *cause)
{
    log_error("jobs will not outlive this daemon: %s", cause->message);
}

void custody_begin(struct custody *custody)
{
    static const struct record_kind kind = {RECORD(PROCESS), archive_process};
    struct node *node = custody->node;
    struct status status;
    release_exit_watches(custody);
    journal_add(&custody->item, &kind);
    journal_commit();
    node->anchor.socket = custody->sockets.each[0].file.path;
    node->anchor.lingers = !node->serves_command;
    if (!anchor_start(&node->anchor, &status))
        log_no_anchor(&status);
    if (!custody->takes_over)
        return;
    anchor_claim_finish(&custody->claim);
    add_stray(custody, custody->claim.pid);
    reap_strays(custody);
    node->follows_other |= custody->note.is_there;
    if (!custody->note.is_there)
        log_notice("took over from the last daemon, with %zu connection%s", node->job_count,
                   node->job_count == 1 ? "" : "s");
    adoption_resume(node);
    take_leftovers(custody);
    peers_settle();
    upgrade_resume(node, &custody->note);
    saved_state_clear(&custody->saved);
    malloc_trim(0);
}

void custody_review(struct custody *custody)
{
    struct status status;
    reap_strays(custody);
    if (anchor_has_died(&custody->node->anchor) && !anchor_start(&custody->node->anchor, &status))
        log_no_anchor(&status);
}

void custody_leave(struct custody *custody, struct status *status)
{
    struct node *node = custody->node;
    if (!anchor_renew(&node->anchor, status))
        return;
    upgrade_cancel(node);
    peers_settle();
    log_notice("leaving the jobs to the next daemon");
    _exit(EXIT_SUCCESS);
}

void custody_give_up(struct custody *custody)
{
    upgrade_cancel(custody->node);
    anchor_stop(&custody->node->anchor);
    journal_remove(&custody->item);
}

void custody_close(struct custody *custody)
{
    peers_settle();
    journal_close();
    free(custody->strays);
    uv_close((uv_handle_t *)&custody->settling, NULL);
    uv_run(&custody->node->loop, UV_RUN_NOWAIT);
}
