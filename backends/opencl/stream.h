/* OpenCL command queues, and their markers. The executor's loop. */
#pragma once

#include "backends/opencl/device.h"

enum {
    MAX_OVERLAPPING = 32
};

/* Launches in a row, within one batch. The rest follow the first, and it all that came before. */
struct overlap {
    struct overlap_launch {
        cl_event event;
        size_t first_claim, end_claim; /* in the batch */
        uint32_t follows;              /* a bit for each earlier one, directly or not */
    } launches[MAX_OVERLAPPING];
    unsigned count;
    unsigned loose_count; /* not yet followed in the stream's queue, and so first in its waits */
    bool has_unflushed;   /* in the unordered queue */
};

struct stream {
    struct opencl_device *device;
    cl_command_queue queue;
    struct marker *open; /* the batch since the previous marker; NULL until it has anything */
    cl_event *waits;
    cl_uint wait_count;
    unsigned launches; /* since the previous marker */
    cl_event gate;     /* what the later launches of the open batch wait for, or NULL */
    struct overlap overlap;
};

/* A batch of commands. */
struct marker {
    struct opencl_device *device;
    cl_event first, last; /* `last` only if there are two */

    /* Until it is reached. */
    const struct stream *stream;
    struct marker *prev, *next; /* in the device's `unreached` */
    struct opencl_claim *claims;
    size_t claim_count, claim_room, loose_claims;
};

/* The last three arguments of an enqueue call. */
#define WAITS_AND(stream, event) \
    (stream)->wait_count, (stream)->wait_count ? (stream)->waits : NULL, event

/* The stream's open batch, whose claims hold until it is reached or released. */
struct marker *stream_batch(struct stream *stream);

/* Takes the outcome of an enqueue call, and its event. */
bool stream_queued(struct stream *stream, cl_int error, const cl_event *event, const char *call,
                   struct status *status);

/* As that does on success, but the command is one of the stream's `overlap`, which goes on. */
void stream_advance(struct stream *stream, cl_event event);

/* The next launch follows everything. */
void stream_end_overlap(struct stream *stream);

/* Comes before each launch that is queued in order. */
void stream_count_launch(struct stream *stream);

bool opencl_stream_create(struct backend_device *device, int priority,
                          struct backend_stream **stream, struct status *status);
void opencl_stream_destroy(struct backend_stream *stream);
bool opencl_wait(struct backend_stream *stream, struct backend_marker *marker,
                 struct status *status);
/*
 * For a library that queues commands itself: the queue, with the stream's waits already in it. The
 * stream must then be given the event of the library's last command, which it keeps.
 */
bool opencl_stream_lend(struct backend_stream *stream, cl_command_queue *queue,
                        struct status *status);
void opencl_stream_note(struct backend_stream *stream, cl_event event);
bool opencl_mark(struct backend_stream *stream, struct backend_marker **marker,
                 struct status *status);
enum marker_state opencl_poll(struct backend_marker *marker, struct backend_times *times,
                              struct status *status);
void opencl_notify(struct backend_marker *marker);
void opencl_marker_release(struct backend_marker *marker);
