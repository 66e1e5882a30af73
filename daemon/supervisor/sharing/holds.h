/* Suspending and waking by hand. A process that is held stays suspended until it is woken. */
#pragma once

#include "daemon/supervisor/state/attachment_record.h"

/* Takes the asker's call, which is answered when all the process's attachments have moved. */
bool holds_start(struct job *asker, uint64_t call, uint64_t process, bool wakes,
                 struct status *status);

/* Fails the calls that would wake, or suspend, the attachment's process, and undoes the latter. */
void holds_fail(const struct job_attachment *attachment, bool wakes, const struct status *why);

/* Answers the calls that are done. Returns whether any is left. */
bool holds_settle(struct node *node);
