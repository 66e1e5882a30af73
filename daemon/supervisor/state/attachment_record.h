/*
 * An attachment, as the supervisor sees it. It keeps a copy of the executor's end of the socket,
 * to say why if the executor dies, and to hang up for a job that has.
 */
#pragma once

#include <uthash.h>

#include "daemon/supervisor/state/executor_record.h"
#include "daemon/supervisor/state/job_record.h"

enum {
    MAX_JOB_ATTACHMENTS = 1024
};

/* An attachment on one of its executor's devices. */
struct job_tenant {
    struct job_attachment *attachment;
    struct arbiter_tenant tenant;
    bool wanted;         /* whether it had work waiting, when it last said so or left the arbiter */
    uint64_t charged[2]; /* to its job's quotas: device memory, then pinned */
    struct memory_limits limits;
    uint64_t movable_bytes, vacant_bytes; /* see its attachment's residence */
    Devmux__Usage usage;
    uint64_t counted_ns; /* when its executor reported that */
};

struct job_attachment {
    struct job_attachment *prev, *next; /* of the executor */
    struct job_attachment *prev_of_job, *next_of_job;
    UT_hash_handle hh;
    struct journal_item item;
    uint64_t id;
    struct cached_executor *executor;
    struct job *job; /* NULL once either side has hung up */
    uint64_t call;   /* the Attach, until it is answered */
    uint64_t handle; /* the id of that Attach, by which the job can release it */
    int fd;
    uv_poll_t *watch; /* for the job's hanging up, while `fd` is open */
    bool ending;
    uint64_t abandoned_ns; /* when the job left, until the executor has said that it knows */

    /* What `devctl ps` shows, which outlasts the job. */
    struct ucred credentials;
    char command[sizeof(((struct job *)NULL)->command)];
    char name[sizeof(((struct job *)NULL)->name)];
    struct exit_watch *exit_watch;
    struct status *cause; /* of its end, unless the job simply left */
    Devmux__Detached__Parting parting;

    uint64_t process; /* its job's, like the next */
    principal_id principal;
    struct budgets budgets;
    Devmux__Wishes requested;
    struct allowance allowance; /* for device memory, see its tenants instead */
    struct terms terms;
    struct residence_record residence;
    struct job_tenant tenants[];
};

/* Whatever changes an attachment is likely to change its executor too. */
static inline void job_attachment_touch(const struct job_attachment *attachment)
{
    journal_touch(&attachment->item);
    journal_touch(&attachment->executor->item);
}

/* All but its executor, which a reader's has already. */
void job_attachment_archive(struct archive *archive, struct job_attachment *attachment);
