/*
 * What a set of processes holds, as its quota counts it: all that they have been charged, and the
 * context of each executor that they use, once.
 */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"

/* One of the sets that a user's process is in. None reaches beyond its domain. */
struct quota_scope {
    const struct node *node;
    const char *domain;
    principal_id user;
    const struct job_attachment *member; /* NULL for a command that has yet to start */
    enum {
        SCOPE_PROCESS,
        SCOPE_BUDGET,
        SCOPE_USER,
        SCOPE_DOMAIN,
    } kind;
    uint64_t budget;
};

/* On one physical device, or with NULL of the node's pinned memory. */
uint64_t memory_use_of(struct quota_scope scope, const struct physical_device *device);

/*
 * What the scope's reservations on the device have not been charged for, and so keep of its quota.
 * Those of the user and of its `budgets` are left out, since it may use them.
 */
uint64_t memory_use_promised(struct quota_scope scope, const struct budgets *budgets,
                             const struct physical_device *device);

/* Whether the scope already pays for its member's executor. An unanswered Attach does not count. */
bool memory_use_covers_executor(struct quota_scope scope);

/*
 * What an ending attachment leaves in its executor, such as named tensors, stays on its budgets.
 * Otherwise a command's children could each leave a budget's worth, one after another.
 */
void memory_use_keep_leftover(const struct job_attachment *attachment);

/* A refund of device memory, for an attachment that has ended. */
void memory_use_refund_leftover(struct cached_executor *executor, const Devmux__Charge *refund);

/*
 * Leftovers follow named tensors to a successor. They start empty there, since the rest has gone
 * with the old executor, and the successor restores what it takes over. Then those that are still
 * empty go.
 */
void memory_use_pass_on(struct cached_executor *executor, struct cached_executor *successor);
bool memory_use_restore_leftover(struct cached_executor *successor, const Devmux__Charge *inherited,
                                 struct status *status);
void memory_use_prune(struct cached_executor *successor);

/* The executor has ended. */
void memory_use_forget(struct cached_executor *executor);

/* Its leftovers. */
void memory_use_archive(struct archive *archive, struct cached_executor *executor);
