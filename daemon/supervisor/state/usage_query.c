/* Usage queries under way. The supervisor's loop. */
#include "daemon/supervisor/state/usage_query.h"

#include <utlist.h>

#include "proto/base/heap.h"

struct awaited {
    struct cached_executor *executor;
    uint64_t id;
};

struct usage_query {
    uv_timer_t timer;
    struct usage_query *prev, *next;
    struct node *node;
    struct journal_item item;
    enum call_kind kind;
    uint64_t id, timeout_ms;
    usage_query_callback *done;
    void *owner;
    uint64_t tag;
    struct awaited *awaited;
    size_t awaited_count;
};

static void on_closed(uv_handle_t *timer)
{
    free(((struct usage_query *)timer)->awaited);
    free(timer);
}

static void end(struct usage_query *query)
{
    journal_remove(&query->item);
    DL_DELETE(query->node->usage_queries, query);
    uv_close((uv_handle_t *)&query->timer, on_closed);
}

static void on_timer(uv_timer_t *timer)
{
    struct usage_query *query = (struct usage_query *)timer;
    end(query);
    query->done(query->owner, query->tag, query->id);
}

struct usage_query *usage_query_start(struct node *node, uint64_t timeout_ms,
                                      usage_query_callback *done, void *owner, uint64_t tag)
{
    struct usage_query *query = NEW(struct usage_query);
    *query = (struct usage_query){.node = node,
                                  .id = ++node->last_id,
                                  .timeout_ms = timeout_ms,
                                  .done = done,
                                  .owner = owner,
                                  .tag = tag};
    DL_APPEND(node->usage_queries, query);
    uv_timer_init(&node->loop, &query->timer);
    uv_timer_start(&query->timer, on_timer, 0, 0);
    return query;
}

static void archive_progress(struct archive *archive, struct usage_query *query)
{
    KEEP(archive, query->id);
    size_t count = archive_count(archive, query->awaited_count);
    for (size_t i = 0; i < count; i++) {
        struct awaited each = archive_reads(archive) ? (struct awaited){0} : query->awaited[i];
        KEEP_LINK(archive, each.executor, EXECUTOR);
        KEEP(archive, each.id);
        if (archive_reads(archive) && each.executor)
            usage_query_await(query, each.executor, each.id);
    }
}

static void write_call(struct archive *archive, struct journal_item *item)
{
    struct usage_query *query = CONTAINER_OF(item, struct usage_query, item);
    struct job *job = query->owner;
    KEEP_PARENT(archive, job, JOB);
    KEEP(archive, query->kind);
    KEEP(archive, query->tag);
    archive_progress(archive, query);
}

struct usage_query *usage_query_for_call(struct job *job, uint64_t call,
                                         const struct call_type *type)
{
    static const struct record_kind kind = {RECORD(CALL), write_call};
    struct usage_query *query =
        usage_query_start(job->node, type->timeout_ms, type->done, job, call);
    query->kind = type->kind;
    journal_add(&query->item, &kind);
    return query;
}

struct journal_item *usage_query_restore(struct archive *archive,
                                         const struct call_type *const types[CALL_KINDS])
{
    struct job *job = NULL;
    KEEP_PARENT(archive, job, JOB);
    const struct call_type *type = types[archive_number(archive, 0, CALL_KINDS - 1)];
    uint64_t call = archive_number(archive, 0, UINT64_MAX);
    if (!job)
        return NULL;
    struct usage_query *query = usage_query_for_call(job, call, type);
    archive_progress(archive, query);
    return &query->item;
}

uint64_t usage_query_id(const struct usage_query *query)
{
    return query->id;
}

void usage_query_ask(struct usage_query *query, struct cached_executor *executor, bool trim)
{
    Devmux__Survey question = DEVMUX__SURVEY__INIT;
    question.id = query->id;
    question.trim = trim;
    Devmux__Order order = ORDER(SURVEY, survey, &question);
    child_order(executor->child, &order, -1);
    usage_query_await(query, executor, query->id);
}

void usage_query_ask_domain(struct usage_query *query, const char *domain, bool trim)
{
    for (struct cached_executor *each = query->node->executors; each; each = each->next)
        if (each->ready && strcmp(each->key.domain, domain) == 0)
            usage_query_ask(query, each, trim);
}

void usage_query_await(struct usage_query *query, struct cached_executor *executor, uint64_t id)
{
    APPEND(query->awaited, query->awaited_count) = (struct awaited){executor, id};
    journal_touch(&query->item);
    uv_timer_start(&query->timer, on_timer, query->timeout_ms, 0);
}

void usage_queries_hear(struct cached_executor *executor, uint64_t id)
{
    for (struct usage_query *query = executor->node->usage_queries; query; query = query->next) {
        size_t i = 0;
        while (i < query->awaited_count && query->awaited[i].executor != executor)
            i++;
        if (i == query->awaited_count || (id && id != query->awaited[i].id))
            continue;
        query->awaited[i] = query->awaited[--query->awaited_count];
        journal_touch(&query->item);
        if (!query->awaited_count)
            uv_timer_start(&query->timer, on_timer, 0, 0);
    }
}

void usage_queries_cancel(struct node *node, const void *owner)
{
    struct usage_query *query = NULL;
    struct usage_query *next = NULL;
    DL_FOREACH_SAFE(node->usage_queries, query, next)
        if (query->owner == owner)
            end(query);
}
