/* Counting, keeping and passing on events. The supervisor's loop. */
#include "daemon/supervisor/state/events.h"

#include <sys/param.h>
#include <utlist.h>

#include "daemon/supervisor/state/admission.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/totals.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/text.h"

enum {
    /* What may wait here for one follower, beyond what its socket holds. */
    MAX_EVENT_BACKLOG = 2 << 20,
};

/* Packed, and mostly in place: scattered over the heap, they would keep it from shrinking. */
struct kept_event {
    struct journal_item item;
    principal_id owner;
    size_t size;
    uint8_t *long_form; /* if `bytes` is too small */
    uint8_t bytes[240];
};

struct events {
    struct kept_event kept[MAX_KEPT_EVENTS]; /* a ring */
    uint64_t count;
    struct job *followers;
};

static struct events *events_of(struct node *node)
{
    if (!node->events)
        node->events = NEW(struct events);
    return node->events;
}

static bool may_see(const struct job *job, const Devmux__Event *event, principal_id owner)
{
    return event->kind == DEVMUX__EVENT__KIND__FAILURE ||
           event->kind == DEVMUX__EVENT__KIND__RECOVERY || admission_may_manage(job, owner);
}

static void send_event(struct job *job, Devmux__Event event)
{
    if (channel_backlog(&job->peer.channel) > MAX_EVENT_BACKLOG) {
        job->missed_events++;
        journal_touch(&job->item);
        return;
    }
    event.missed = job->missed_events;
    job->missed_events = 0;
    Devmux__Reply notice = REPLY(EVENT, event, &event);
    peer_send(&job->peer, &notice, -1);
}

static struct kept_event *keep(struct events *events, const Devmux__Event *event,
                               principal_id owner)
{
    struct kept_event *kept = &events->kept[events->count++ % MAX_KEPT_EVENTS];
    journal_remove(&kept->item);
    journal_add(&kept->item, &event_kind);
    free(kept->long_form);
    kept->owner = owner;
    kept->size = devmux__event__get_packed_size(event);
    kept->long_form = kept->size > sizeof kept->bytes ? must(malloc(kept->size)) : NULL;
    devmux__event__pack(event, kept->long_form ? kept->long_form : kept->bytes);
    return kept;
}

static void write_event(struct archive *archive, struct journal_item *item)
{
    const struct kept_event *kept = (struct kept_event *)item;
    archive_number(archive, kept->owner, UINT64_MAX);
    archive_bytes(archive, kept->long_form ? kept->long_form : kept->bytes, kept->size);
}

static struct journal_item *restore_event(struct archive *archive, void *node)
{
    principal_id owner = archive_number(archive, 0, UINT64_MAX);
    Devmux__Event *event = archive_message(archive, &devmux__event__descriptor, NULL);
    struct journal_item *item = event ? &keep(events_of(node), event, owner)->item : NULL;
    message_free(event);
    return item;
}

const struct record_kind event_kind = {RECORD(EVENT), write_event, restore_event};

/* NULL if the job may not see it. */
static const Devmux__Event *recall(const struct job *job, uint64_t number, struct arena *arena)
{
    const struct kept_event *kept = &job->node->events->kept[number % MAX_KEPT_EVENTS];
    struct frame frame = {kept->long_form ? kept->long_form : kept->bytes, kept->size};
    struct status status;
    const Devmux__Event *event =
        must(frame_decode(&frame, &devmux__event__descriptor, arena, &status));
    return may_see(job, event, kept->owner) ? event : NULL;
}

static void publish(struct node *node, Devmux__Event event, principal_id owner,
                    const struct status *cause)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    event.time_ns = (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
    Devmux__Status why;
    if (cause) {
        why = status_to_message(cause);
        event.cause = &why;
    }
    if (cause && event.kind == DEVMUX__EVENT__KIND__REFUSAL) {
        size_t known = LENGTH(node->refusals);
        node->refusals[(size_t)cause->reason < known ? cause->reason : REASON_NONE]++;
    }
    struct events *events = events_of(node);
    keep(events, &event, owner);
    for (struct job *job = events->followers; job; job = job->next_follower)
        if (may_see(job, &event, owner))
            send_event(job, event);
}

static Devmux__Event event_of(Devmux__Event__Kind kind, const char *device)
{
    Devmux__Event event = DEVMUX__EVENT__INIT;
    event.kind = kind;
    event.device = (char *)device;
    event.uid = NOBODY;
    return event;
}

static void note_on(const struct job_attachment *attachment, size_t index, Devmux__Event__Kind kind,
                    const struct status *cause)
{
    struct node_device *device = attachment->executor->key.devices[index];
    struct user_totals *totals = totals_of(device, attachment->credentials.uid);
    totals->attaches += kind == DEVMUX__EVENT__KIND__ATTACH;
    totals->faults += kind == DEVMUX__EVENT__KIND__FAULT;
    Devmux__Event event = event_of(kind, device->info->id);
    event.pid = (uint32_t)attachment->credentials.pid;
    event.uid = attachment->credentials.uid;
    event.command = (char *)attachment->command;
    event.name = (char *)attachment->name;
    publish(attachment->executor->node, event, attachment->principal, cause);
}

void events_note(const struct job_attachment *attachment, Devmux__Event__Kind kind,
                 const struct status *cause)
{
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        note_on(attachment, i, kind, cause);
}

void events_note_refusal(const struct job *job, const char *name, const struct status *cause)
{
    char device[MAX_NAME + 1];
    snprintf(device, sizeof device, "%s", name);
    text_clean(device, TEXT_ONE_LINE);
    Devmux__Event event = event_of(DEVMUX__EVENT__KIND__REFUSAL, device);
    event.pid = (uint32_t)job->credentials.pid;
    event.uid = job->credentials.uid;
    event.command = (char *)job->command;
    event.name = (char *)job->name;
    publish(job->node, event, job->principal, cause);
}

void events_hear(struct cached_executor *executor, const Devmux__Incident *incident)
{
    const struct job_attachment *attachment = job_attachment_find(executor, incident->attachment);
    if (!attachment || !incident->cause || incident->device >= executor->key.device_count)
        return;
    struct status cause;
    status_from_message(&cause, incident->cause);
    note_on(attachment, incident->device,
            incident->is_refusal ? DEVMUX__EVENT__KIND__REFUSAL : DEVMUX__EVENT__KIND__FAULT,
            &cause);
}

void events_note_loss(struct cached_executor *executor, const struct status *cause)
{
    struct status loss = *cause;
    status_prefix(&loss, "executor %d was lost", child_pid(executor->child));
    for (size_t i = 0; i < executor->key.device_count; i++) {
        struct node_device *device = executor->key.devices[i];
        device->executors_lost++;
        journal_touch(&device->item);
        if (!executor->attachments)
            publish(executor->node, event_of(DEVMUX__EVENT__KIND__FAULT, device->info->id), NOBODY,
                    &loss);
    }
    for (const struct job_attachment *each = executor->attachments; each; each = each->next)
        events_note(each, DEVMUX__EVENT__KIND__FAULT, &loss);
}

void events_note_owner(struct node *node, const char *device, const char *domain, uid_t user,
                       const struct status *cause)
{
    Devmux__Event event = event_of(DEVMUX__EVENT__KIND__FAULT, device);
    event.uid = user;
    publish(node, event, principal_in(domain, user), cause);
}

void events_note_device(struct node *node, const struct node_device *device,
                        const struct status *cause)
{
    Devmux__Event__Kind kind = cause ? DEVMUX__EVENT__KIND__FAILURE : DEVMUX__EVENT__KIND__RECOVERY;
    publish(node, event_of(kind, device->info->id), NOBODY, cause);
}

bool events_serve(struct job *job, const Devmux__Request *request, struct status *status)
{
    if (job->follows)
        return refuse(status, CODE_FAILED_PRECONDITION, "the connection follows events already");
    struct events *events = events_of(job->node);
    uint64_t oldest = events->count - MIN(events->count, MAX_KEPT_EVENTS);
    uint64_t first = events->count;
    struct arena arena = {0};
    for (uint32_t wanted = request->follow->last; wanted && first > oldest;)
        wanted -= recall(job, --first, &arena) != NULL;
    for (; first < events->count; first++) {
        const Devmux__Event *event = recall(job, first, &arena);
        if (event)
            send_event(job, *event);
    }
    arena_clear(&arena);
    job->follows = !request->follow->once;
    events_enlist(job);
    job_answer(job, request->id, NULL, -1, NULL);
    return true;
}

void events_enlist(struct job *job)
{
    if (job->follows)
        DL_APPEND2(events_of(job->node)->followers, job, prev_follower, next_follower);
}

void events_leave(struct job *job)
{
    if (job->follows)
        DL_DELETE2(job->node->events->followers, job, prev_follower, next_follower);
    job->follows = false;
}

void events_clear(struct node *node)
{
    for (size_t i = 0; node->events && i < MAX_KEPT_EVENTS; i++)
        free(node->events->kept[i].long_form);
    free(node->events);
}
