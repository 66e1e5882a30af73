/* Accepting connections. The supervisor's loop. */
#include "daemon/supervisor/serve/acceptor.h"

#include <errno.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/supervisor/io/peer.h"
#include "daemon/supervisor/state/grant_record.h"
#include "proto/base/heap.h"

enum {
    ACCEPTS_PER_TURN = 64,
    ACCEPT_PAUSE_MS = 100,
};

struct acceptor {
    uv_poll_t poll;
    uv_timer_t pause; /* after a failure to accept */
    int open_handles;
    int fd;
    struct entrance entrance;
};

static void on_connection(uv_poll_t *poll, int error, int events);

static void resume(uv_timer_t *pause)
{
    uv_poll_start(&((struct acceptor *)pause->data)->poll, UV_READABLE, on_connection);
}

/*
 * Returns an errno, or 0. A supervisor that dies here leaves a connection that no record names. It
 * says so in the journal, at a time when it has no other such socket that a peer could have sent.
 */
static int accept_one(const struct acceptor *acceptor, struct node *node)
{
    peers_settle();
    journal_suspect(acceptor->entrance.grant ? &acceptor->entrance.grant->item : &node->item);
    int fd = accept4(acceptor->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int error = fd < 0 ? errno : 0;
    if (fd >= 0)
        node->accept(node, fd, acceptor->entrance);
    journal_commit();
    journal_suspect(NULL);
    return error;
}

static void on_connection(uv_poll_t *poll, int error, int events)
{
    (void)error;
    (void)events;
    struct acceptor *acceptor = poll->data;
    int failure = 0;
    for (int i = 0; i < ACCEPTS_PER_TURN && !failure; i++)
        failure = accept_one(acceptor, poll->loop->data);
    /* Without descriptors the socket stays readable, and the loop would spin. */
    if (failure && failure != EAGAIN && failure != ECONNABORTED) {
        log_error("cannot accept a job: %s", strerror(failure));
        uv_poll_stop(poll);
        uv_timer_start(&acceptor->pause, resume, ACCEPT_PAUSE_MS, 0);
    }
}

struct acceptor *acceptor_start(struct node *node, int fd, struct entrance entrance)
{
    struct acceptor *acceptor = NEW(struct acceptor);
    *acceptor = (struct acceptor){.open_handles = 2, .fd = fd, .entrance = entrance};
    must(uv_poll_init(&node->loop, &acceptor->poll, fd) == 0 ? acceptor : NULL);
    uv_timer_init(&node->loop, &acceptor->pause);
    acceptor->poll.data = acceptor->pause.data = acceptor;
    resume(&acceptor->pause);
    return acceptor;
}

static void on_closed(uv_handle_t *handle)
{
    struct acceptor *acceptor = handle->data;
    if (!--acceptor->open_handles)
        free(acceptor);
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    uv_close((uv_handle_t *)&acceptor->poll, on_closed);
    uv_close((uv_handle_t *)&acceptor->pause, on_closed);
}
