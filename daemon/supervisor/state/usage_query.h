/* Asking several executors for a usage report, with a time limit. A report also shows that the
 * executor has carried out all earlier orders, so some callers ask only to wait for that. */
#pragma once

#include "daemon/supervisor/state/executor_record.h"
#include "daemon/supervisor/state/job_record.h"

/* `tag` is the owner's, to tell its usage queries apart. */
typedef void usage_query_callback(void *owner, uint64_t tag, uint64_t query_id);

/* Calls back from the loop, when all that it waits for have answered or ended, or time is up. */
struct usage_query *usage_query_start(struct node *node, uint64_t timeout_ms,
                                      usage_query_callback *done, void *owner, uint64_t tag);

/* A job's call that a usage query answers. The kinds' numbers are saved. */
struct call_type {
    enum call_kind {
        CALL_OVERVIEW,
        CALL_SHUTDOWN,
        CALL_LISTEN,
        CALL_STOP_LISTENING,
        CALL_ATTACH,
        CALL_KINDS
    } kind;
    uint64_t timeout_ms;
    usage_query_callback *done; /* its owner is the job, and its tag the call */
};

/* Only such a query is saved. The owners of the others start theirs again. */
struct usage_query *usage_query_for_call(struct job *job, uint64_t call,
                                         const struct call_type *type);
struct journal_item *usage_query_restore(struct archive *archive,
                                         const struct call_type *const types[CALL_KINDS]);

uint64_t usage_query_id(const struct usage_query *query);

/* With `trim`, the executor first gives its empty regions back. One that is leaving is awaited. */
void usage_query_ask(struct usage_query *query, struct cached_executor *executor, bool trim);

/* Asks each of the domain's executors that is ready. */
void usage_query_ask_domain(struct usage_query *query, const char *domain, bool trim);

/* Asks nothing, and waits for the answer to an earlier usage query instead. */
void usage_query_await(struct usage_query *query, struct cached_executor *executor, uint64_t id);

/* The executor has answered usage query `id`; 0 means that it never will answer any. */
void usage_queries_hear(struct cached_executor *executor, uint64_t id);

void usage_queries_cancel(struct node *node, const void *owner);
