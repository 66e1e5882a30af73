/*
 * The executor's loop.
 *
 *     RESIDENT -> DRAINING -> SAVING -> SUSPENDED -> RESTORING -> RESIDENT
 *
 * A failure leads back to where the order found it. A resident attachment that is given room for a
 * shortage stays resident, since none of its regions moves.
 */
#include "daemon/executor/suspension.h"

#include <fcntl.h>
#include <sys/param.h>
#include <utlist.h>

#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/paging.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/queue/stream.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

/* Running work may need a held command in order to end, so it is not waited for for ever. */
#define DRAINING_TIME (10 * SECOND)

/* How long after a wake its host copies are kept. */
#define KEEPING_TIME (60 * SECOND)

struct deferred_call {
    struct deferred_call *next;
    call_handler *handler;
    struct call call;
    Devmux__Request *request;
    int fd;
};

static uint64_t quiet_time(const struct attachment *attachment)
{
    uint64_t since_ns = attachment->residence.active_ns;
    bool is_busy = attachment->residence.allocations;
    for (size_t i = 0; i < attachment->executor->device_count; i++) {
        since_ns = MAX(since_ns, attachment->tenants[i].scheduling.quiet_since_ns);
        is_busy |= attachment->tenants[i].scheduling.unfinished > 0;
    }
    uint64_t now = clock_now();
    return is_busy ? 0 : now - MIN(now, since_ns);
}

/* What the host has to find for its copies, beyond those that have been kept. */
static uint64_t bytes_to_copy(const Devmux__Residence *facts)
{
    uint64_t total = 0;
    for (size_t i = 0; i < facts->n_movable_bytes; i++)
        total += facts->movable_bytes[i];
    return total - MIN(total, facts->host_bytes);
}

void suspension_describe(const struct attachment *attachment, struct residence_message *out)
{
    const struct residence *residence = &attachment->residence;
    Devmux__Residence *facts = &out->message;
    devmux__residence__init(facts);
    facts->attachment = attachment->id;
    facts->n_movable_bytes = facts->n_vacant_bytes = attachment->executor->device_count;
    facts->movable_bytes = out->movable;
    facts->vacant_bytes = out->vacant;
    for (size_t i = 0; i < attachment->executor->device_count; i++) {
        struct holdings holdings = paging_holdings(&attachment->tenants[i]);
        out->movable[i] = holdings.movable;
        out->vacant[i] = holdings.vacant;
        facts->host_bytes += holdings.copies;
    }
    facts->is_suspended = residence->state == SUSPENDED;
    facts->is_wanted = residence->is_wanted;
    facts->short_device = residence->shortage.device;
    facts->short_bytes = residence->shortage.bytes;
    facts->is_hurried = residence->shortage.is_hurried;
    facts->quiet_ns = quiet_time(attachment);
    facts->lacks_host_room =
        bytes_to_copy(facts) + facts->host_bytes > meter_host_room(attachment->executor);
}

static void report(struct attachment *attachment, bool answers, const struct status *failure,
                   uint64_t moved_ns)
{
    struct residence_message facts;
    suspension_describe(attachment, &facts);
    Devmux__Status why = failure ? status_to_message(failure) : (Devmux__Status){0};
    facts.message.answers = answers;
    facts.message.failure = failure ? &why : NULL;
    facts.message.moved_ns = moved_ns;
    attachment->residence.has_news = false;
    uplink_report(&attachment->executor->uplink, &REPORT(RESIDENCE, residence, &facts.message));
}

static void run_deferred_calls(struct attachment *attachment)
{
    while (attachment->residence.deferred_calls) {
        AUTO_FREE struct deferred_call *each = attachment->residence.deferred_calls;
        AUTO_CLOSE int fd = each->fd;
        attachment->residence.deferred_calls = each->next;
        struct status status = {CODE_CANCELLED, REASON_NONE, "the job has detached"};
        if (attachment->detached || !each->handler(each->call, each->request, fd, &status))
            call_answer(each->call, NULL, &status);
        message_free(each->request);
    }
}

static void resume(struct attachment *attachment)
{
    struct residence *residence = &attachment->residence;
    residence->state = RESIDENT;
    residence->is_wanted = false;
    residence->due_ns = clock_now() + KEEPING_TIME;
    attachment->executor->may_admit = attachment->executor->paging.is_active = true;
    run_deferred_calls(attachment);
}

static void decline(struct attachment *attachment, const struct status *cause)
{
    resume(attachment);
    report(attachment, true, cause, 0);
}

static void saved(struct attachment *attachment, const struct status *failure, uint64_t ns)
{
    if (failure) {
        paging_forget(attachment);
        decline(attachment, failure);
        return;
    }
    attachment->residence.state = SUSPENDED;
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        regions_trim_of(&attachment->tenants[i]);
    report(attachment, true, NULL, ns);
}

/*
 * A call that is at rest holds up all that is behind it in its stream, and has waited for all that
 * was before it. So then that one stream may have work in flight.
 */
static bool has_drained(const struct attachment *attachment)
{
    unsigned busy_streams = 0;
    for (size_t i = 0; i < ALL_STREAMS; i++)
        busy_streams +=
            attachment->streams[i] && attachment->streams[i]->admitted != attachment->completed[i];
    return busy_streams <= MIN(attachment->residence.paused_calls, 1);
}

static bool check_host_room(const struct attachment *attachment, struct status *status)
{
    struct residence_message facts;
    suspension_describe(attachment, &facts);
    uint64_t bytes = bytes_to_copy(&facts.message);
    if (bytes > attachment->residence.host_limit)
        return fail(
            status, CODE_RESOURCE_EXHAUSTED,
            "it needs %s of the host's memory, and %s are left of the limit (suspend_memory)",
            format_size(bytes).text, format_size(attachment->residence.host_limit).text);
    return meter_check_host(attachment->executor, bytes + facts.message.host_bytes, false, status);
}

/* Its empty regions go first, so that all its memory is free when it is said to be suspended. */
static bool has_shed_regions(struct attachment *attachment)
{
    bool has_shed = true;
    for (size_t i = 0; i < attachment->executor->device_count; i++) {
        regions_trim_of(&attachment->tenants[i]);
        has_shed &= !attachment->executor->devices[i].memory->removals;
    }
    return has_shed;
}

static void drain(struct attachment *attachment, uint64_t now)
{
    struct residence *residence = &attachment->residence;
    struct status cause;
    if (attachment->detached) {
        (void)fail(&cause, CODE_CANCELLED, "the job has detached");
    } else if (residence->shortage.is_hurried) {
        (void)fail(&cause, CODE_ABORTED, "its running work needs more memory");
    } else if (!has_drained(attachment)) {
        if (now < residence->due_ns)
            return;
        (void)fail(&cause, CODE_DEADLINE_EXCEEDED, "its running work has not ended within %s",
                   format_duration(DRAINING_TIME).text);
    } else if (!has_shed_regions(attachment) && now < residence->due_ns) {
        return;
    } else if (check_host_room(attachment, &cause)) {
        residence->state = SAVING;
        paging_out(attachment, saved);
        return;
    }
    decline(attachment, &cause);
}

static bool check_order(const struct attachment *attachment, const Devmux__Suspend *order,
                        struct status *status)
{
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        if (!regions_can_move(&attachment->executor->devices[i]))
            return fail(status, CODE_UNIMPLEMENTED, "the driver of %s cannot move a job's memory",
                        attachment->executor->devices[i].info->id);
    return quiet_time(attachment) >= order->if_quiet_ns ||
           fail(status, CODE_ABORTED, "it is no longer idle");
}

void suspension_suspend(struct executor *executor, const Devmux__Suspend *order)
{
    struct attachment *attachment = attachment_find(executor, order->attachment);
    struct status refusal;
    if (!attachment)
        return;
    if (!check_order(attachment, order, &refusal)) {
        report(attachment, true, &refusal, 0);
        return;
    }
    parking_recall(attachment);
    attachment->residence.state = DRAINING;
    attachment->residence.due_ns = clock_now() + DRAINING_TIME;
    attachment->residence.host_limit = order->host_bytes;
    executor->paging.is_active = executor->paging.has_news = true;
}

static void restored(struct attachment *attachment, const struct status *failure, uint64_t ns)
{
    if (failure) {
        attachment->residence.state = SUSPENDED;
    } else if (attachment->residence.state == RESTORING) {
        attachment->residence.active_ns = clock_now();
        resume(attachment);
    }
    report(attachment, true, failure, ns);
}

void suspension_take_room(struct executor *executor, const Devmux__Room *order)
{
    struct attachment *attachment = attachment_find(executor, order->attachment);
    if (!attachment) {
        for (size_t i = 0; i < order->n_bytes; i++)
            regions_give_back(&executor->devices[i], order->bytes[i]);
        return;
    }
    struct residence *residence = &attachment->residence;
    if (!order->refusal) {
        residence->state = residence->state == SUSPENDED ? RESTORING : RESIDENT;
        paging_in(attachment, order->bytes, restored);
        return;
    }
    /* The refusal may be of a larger one, which has been withdrawn since. */
    struct shortage shortage = residence->shortage;
    if (shortage.bytes && shortage.bytes == order->refused_bytes) {
        struct status refusal;
        status_from_message(&refusal, order->refusal);
        residence->shortage = (struct shortage){0};
        shortage.done(shortage.context, &refusal);
    }
    report(attachment, true, NULL, 0);
}

bool suspension_seek_room(struct attachment *attachment, struct shortage shortage)
{
    if (attachment->residence.shortage.bytes)
        return false;
    attachment->residence.shortage = shortage;
    attachment_has_news(attachment);
    return true;
}

void suspension_withdraw(struct attachment *attachment)
{
    attachment->residence.shortage = (struct shortage){0};
    attachment_has_news(attachment);
}

bool suspension_defer(call_handler *handler, struct call call, const Devmux__Request *request,
                      int fd, struct status *status)
{
    int copy = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (fd >= 0 && copy < 0)
        return over_limit(status, "the executor cannot keep the descriptor: %m");
    struct deferred_call *deferred = NEW(struct deferred_call);
    *deferred = (struct deferred_call){NULL, handler, call, must(message_clone(request)), copy};
    LL_APPEND(call.attachment->residence.deferred_calls, deferred);
    attachment_want_memory(call.attachment);
    return true;
}

static void forget_copies(struct attachment *attachment)
{
    paging_forget(attachment);
    attachment->residence.due_ns = 0;
    attachment_has_news(attachment);
}

static bool keeps_copies(const struct attachment *attachment)
{
    return attachment->residence.state == RESIDENT && attachment->residence.due_ns;
}

void suspension_forget_copies(struct executor *executor)
{
    for (struct attachment *each = executor->attachments; each; each = each->next)
        if (keeps_copies(each))
            forget_copies(each);
}

static void serve(struct attachment *attachment, uint64_t now)
{
    struct executor *executor = attachment->executor;
    struct residence *residence = &attachment->residence;
    if (attachment->detached)
        run_deferred_calls(attachment);
    if (residence->state == DRAINING)
        drain(attachment, now);
    if (keeps_copies(attachment) && now >= residence->due_ns)
        forget_copies(attachment);
    if (residence->state == DRAINING)
        executor->paging.has_news = true;
    else if (keeps_copies(attachment))
        executor->paging.due_ns = MIN(executor->paging.due_ns, residence->due_ns);
    if (!residence->has_news || residence->move || residence->state == DRAINING)
        return;
    for (size_t i = 0; residence->state == SUSPENDED && i < executor->device_count; i++)
        regions_trim_of(&attachment->tenants[i]);
    report(attachment, false, NULL, 0);
}

bool suspension_serve(struct executor *executor, uint64_t now)
{
    /* Kept copies are outside the executor's count of its memory, so they give way well in time. */
    if (executor->paging.kept_bytes > meter_host_room(executor) / 2)
        suspension_forget_copies(executor);
    if (executor->paging.has_news || now >= executor->paging.due_ns) {
        executor->paging.has_news = false;
        executor->paging.due_ns = now + KEEPING_TIME;
        for (struct attachment *each = executor->attachments; each; each = each->next)
            serve(each, now);
        for (struct attachment *each = executor->ending; each; each = each->next)
            serve(each, now);
    }
    executor->paging.is_active = executor->paging.has_news || executor->paging.kept_bytes;
    return executor->may_admit;
}

bool suspension_try_finish(struct attachment *attachment)
{
    if (attachment->residence.move)
        return false;
    paging_forget(attachment);
    for (size_t i = 0; i < attachment->executor->device_count; i++)
        allocator_disown(&attachment->executor->devices[i].memory->allocator, attachment->id);
    return true;
}
