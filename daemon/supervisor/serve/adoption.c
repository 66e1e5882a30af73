/* The order in which modules take their records over. The supervisor's loop. */
#include "daemon/supervisor/serve/adoption.h"

#include "daemon/supervisor/life/backoff.h"
#include "daemon/supervisor/life/executor_cache.h"
#include "daemon/supervisor/life/handover.h"
#include "daemon/supervisor/life/inquiries.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/life/reservations.h"
#include "daemon/supervisor/serve/attach.h"
#include "daemon/supervisor/serve/connection.h"
#include "daemon/supervisor/serve/drain.h"
#include "daemon/supervisor/serve/grants.h"
#include "daemon/supervisor/serve/overview.h"
#include "daemon/supervisor/serve/reload.h"
#include "daemon/supervisor/serve/shutdown.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/listeners.h"
#include "daemon/supervisor/sharing/shelves.h"
#include "daemon/supervisor/sharing/slabs.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/events.h"
#include "daemon/supervisor/state/node_record.h"
#include "daemon/supervisor/state/unsealed_names.h"
#include "proto/base/heap.h"

static struct journal_item *restore_call(struct archive *archive, void *context)
{
    (void)context;
    static const struct call_type *const types[CALL_KINDS] = {
        [CALL_OVERVIEW] = &overview_call, [CALL_SHUTDOWN] = &shutdown_call,
        [CALL_LISTEN] = &listen_call,     [CALL_STOP_LISTENING] = &stop_listening_call,
        [CALL_ATTACH] = &attach_call,
    };
    return usage_query_restore(archive, types);
}

static const struct record_kind call_kind = {RECORD(CALL), .restore = restore_call};

/* Each comes after those that it links to, and reservations before all that holds memory. */
static const struct record_kind *const kinds[] = {
    &node_kind,     &device_kind,        &exit_watch_kind,    &reservation_kind, &grant_kind,
    &executor_kind, &job_kind,           &attachment_kind,    &call_kind,        &slab_kind,
    &shelf_kind,    &sealed_tensor_kind, &unsealed_name_kind, &claim_kind,       &loss_kind,
    &crashes_kind,  &event_kind,
};

static bool restore_kind(struct node *node, struct saved_state *state,
                         const struct record_kind *kind, struct status *status)
{
    for (struct saved_record *each = NULL; (each = saved_state_next(state, kind->number, each));) {
        struct status why;
        struct archive archive = archive_of(state, each, &why);
        struct journal_item *item = kind->restore(&archive, node);
        if (!archive_end(&archive) && (archive.health != ARCHIVE_ORPHANED || kind->is_precious)) {
            *status = why;
            return false;
        }
        each->absence = archive_is_sound(&archive) ? NULL : copy_text(why.message);
        each->restored = !each->absence || kind->outlasts_absence ? item : NULL;
    }
    return true;
}

bool adoption_restore(struct node *node, struct saved_state *state, struct status *status)
{
    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (!restore_kind(node, state, kinds[i], status))
            return false;
    return true;
}

void adoption_resume(struct node *node)
{
    arbitration_resume(node);
    executors_resume(node);
    slabs_resume(node);
    reload_revise_jobs(node);
    grants_resume(node);
    node_forget_absent(node);
    drains_resume(node);
    swapping_review(node);
    uv_async_send(&node->trials.wake);
}
