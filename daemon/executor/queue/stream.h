/*
 * A stream's queue. Commands join it at the tail, are admitted to the device in batches, and are
 * retired from the head:
 *
 *     head [ batch ][ batch ][ open batch ] held ... tail
 */
#pragma once

#include "daemon/executor/core/attachment.h"
#include "daemon/executor/queue/command.h"
#include "daemon/executor/queue/event.h"

/* Commands that share one marker. Only its first can wait for another stream. */
struct batch {
    struct batch *prev, *next;
    struct backend_marker *marker; /* NULL if the device was given nothing, or has ended it */
    const struct command *first;
    uint64_t number; /* in the order that the device got them */
    uint64_t last_sequence;
    uint64_t estimate_ns;
    uint64_t seen_ns;         /* when it was first found running; 0 before */
    uint64_t oldest_since_ns; /* when it became its stream's oldest */
    uint64_t paused_ns;       /* that a call in it has spent waiting for memory */
    uint32_t count;
    bool wake_requested, is_stalled, may_be_long, is_untimed;

    /* From when its end is found until it is retired, which is in the same step. */
    bool has_ended;
    struct batch *next_ended;
    struct backend_times times;
    uint64_t own_ns;        /* of its busy time: what no other batch has had */
    struct status *failure; /* or NULL */
};

struct stream {
    struct stream *prev, *next; /* in the device's `busy_streams` */
    struct stream *next_open;   /* during an admit step */
    struct attachment *attachment;
    struct tenant *tenant;
    uint32_t index;
    struct lane lane;

    int priority;
    struct backend_stream *vendor; /* borrowed on first use */
    bool vendor_failed;
    bool has_events; /* whose times the job may ask for, so all its work is timed */
    bool has_calls;  /* plugin calls, which may have yet to queue their work on `vendor` */

    struct command *head, *held, *tail;
    uint64_t submitted, admitted;
    struct batch *batches; /* closed, oldest first */
    struct batch *open;
    bool listed_open;
    struct {
        uint64_t turn_ns, bytes_left;
    } slice; /* the turn in which the loop last moved bytes for it */

    bool halted;                 /* a command has failed or will: the device gets no more */
    atomic_bool call_has_failed; /* so the plugin calls that are in flight behind it are skipped */
    struct fault *fault;         /* that command has been retired */
    uint64_t watched;            /* by a Watch request; 0 for nothing */

    struct work_times work; /* since its latest event */

    /* What each other stream has done by the time that this one's next command starts. */
    uint64_t follows[MAX_STREAMS];
};

/* Makes it on first use. */
struct stream *stream_at(struct attachment *attachment, uint32_t index, struct status *status);

/* The stream for the executor's own work for a tenant, made on first use. The job cannot see it. */
struct stream *stream_of_tenant(struct tenant *tenant);

static inline bool stream_is_jobs(const struct stream *stream)
{
    return stream->index < MAX_STREAMS;
}

/* As stream_at, but a stream that is full means that the job has broken the protocol. */
struct stream *stream_with_room(struct attachment *attachment, uint32_t index,
                                struct status *status);

/* Records the uses as those of the stream's next command, and adds what that must wait for. */
void stream_find_hazards(struct stream *stream, const struct use *uses, uint32_t count,
                         struct dependencies *needs);
void stream_append(struct stream *stream, struct command *command,
                   const struct dependencies *needs);

/* It must be empty. */
void stream_free(struct stream *stream);

/* False when the job has broken the protocol. A bad command is queued as a failure. */
bool stream_submit(struct attachment *attachment, const Devmux__Request *request,
                   const struct command_type *type, struct status *status);

/* Fails the commands that are still held: as cancelled, unless there is a `cause`. */
void stream_cancel(struct stream *stream, const struct status *cause);

/* Gets the stream a vendor stream, unless it has one. It may call the driver. */
bool stream_borrow_vendor(struct stream *stream, struct status *status);

/* Has the driver destroy the vendor streams that the pool does not keep. */
void streams_destroy_surplus(struct device *device);

/* Gives an empty stream's vendor stream back, and forgets its failure. */
void stream_renew(struct stream *stream);

/* A call of the attachment's has waited for so long, which is not to be charged as device time. */
void streams_forgive(struct attachment *attachment, uint64_t ns);

void stream_watch(struct stream *stream, uint64_t sequence);

/* Whether the job has asked to be woken by the stream's progress. */
bool stream_is_awaited(const struct stream *stream);

/* Tells the job how far the stream has come, waking it if it asked. */
void stream_publish(struct stream *stream);

/* Stops the stream at a command that is being retired, and tells the job. */
void stream_stop(struct stream *stream, const struct command *command);

/* Whether all that one of the stream's batches waits for has been retired. */
bool batch_dependencies_retired(const struct stream *stream, const struct batch *batch);

/* Of its oldest. */
static inline bool stream_dependencies_retired(const struct stream *stream)
{
    return batch_dependencies_retired(stream, stream->batches);
}

/* Whether no other job is kept waiting by the stream's work, or is likely to be. */
bool stream_has_device_to_itself(const struct stream *stream);

/* Whether no rival, event or trace needs the device's own times of the stream's work. */
bool stream_may_go_untimed(const struct stream *stream);

/* Puts the names of the commands in the stream's oldest batch before the status's message. */
void stream_name_batch(const struct stream *stream, struct status *status);
