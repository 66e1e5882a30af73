/*
 * Events: what happens to jobs and devices. Each is counted, kept among the latest, and sent to
 * those who follow. A job's are seen by its user and by administrators, and a device's by anyone.
 */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"

bool events_serve(struct job *job, const Devmux__Request *request, struct status *status);

/* Makes it one of the followers, if it follows. */
void events_enlist(struct job *job);
void events_leave(struct job *job);
void events_clear(struct node *node);

/* An attach, an exit or a change. `cause` may be NULL. */
void events_note(const struct job_attachment *attachment, Devmux__Event__Kind kind,
                 const struct status *cause);

/* Of a connection, or of an attach to the device called `name`. */
void events_note_refusal(const struct job *job, const char *name, const struct status *cause);

/* A fault or a refusal that an executor reports. */
void events_hear(struct cached_executor *executor, const Devmux__Incident *incident);

/* The executor has ended unasked, and still has its attachments. */
void events_note_loss(struct cached_executor *executor, const struct status *cause);

/* A fault that is no job's, and that `user` may see from that domain. */
void events_note_owner(struct node *node, const char *device, const char *domain, uid_t user,
                       const struct status *cause);

/* The device has failed for that `cause`, or with NULL is back in service. */
void events_note_device(struct node *node, const struct node_device *device,
                        const struct status *cause);

extern const struct record_kind event_kind;
