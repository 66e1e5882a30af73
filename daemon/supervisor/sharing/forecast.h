/* What room a job or a reservation that waits would have, if some rivals were suspended. */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"
#include "daemon/supervisor/state/reservation_record.h"

/* An attachment, or else a job's wish for a reservation on one device. It lasts for one pass. */
struct asker {
    struct node *node;
    const struct swap_job *swap;
    struct node_device *const *devices;
    size_t device_count;
    uint64_t since_id; /* it began to wait before any later survey */

    const struct job_attachment *attachment;
    const struct job *job;
    const struct reservation *wanted;
};

struct asker asker_of_attachment(const struct job_attachment *attachment);

/* Whether it has that now, beside what is earmarked for those ahead of it. */
bool forecast_has_room(const struct job_attachment *asker);

/* Plans for it. After SWAP_SUSPEND, `*chosen` is an array from malloc that ends with NULL. */
enum swap_verdict forecast_plan(const struct asker *asker, uint64_t now,
                                struct job_attachment ***chosen);

/* Whether the two have a piece of hardware in common. */
bool asker_meets(const struct asker *asker, const struct cached_executor *executor);

/* Whether it has left a survey unanswered for so long that nothing is expected of it. */
bool executor_ignores_surveys(const struct cached_executor *executor, uint64_t now);
