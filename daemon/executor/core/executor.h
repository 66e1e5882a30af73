/* An executor: one process, one platform, a list of devices. Its loop owns all of this. */
#pragma once

#include "daemon/executor/base/repeats.h"
#include "daemon/executor/base/standby.h"
#include "daemon/executor/core/device.h"
#include "daemon/executor/core/uplink.h"
#include "daemon/executor/core/workers.h"

/* The resources that outlive their jobs, and so must pass from one executor to the next. */
struct succession {
    uint32_t keeping;    /* a bit for each device that has any */
    uint64_t gave_up_ns; /* since then it waits for the order to hand them over; 0 before */
    int handover_fd;     /* that order's, once it has come; else -1 */
    const char *loss;    /* how its key's earlier resources were lost, or "" */
};

/* The search for a lull; see queue/lulls.h. */
struct lull_search {
    uint64_t ticket;         /* the current round began with the batches up to this */
    uint64_t hold_until_ns;  /* long commands are held until then; 0 if no lull is wanted */
    uint64_t patience_ns;    /* how long the current round holds them */
    uint64_t load_waited_ns; /* when a worker was last seen waiting to load code */
    bool is_granted, is_wanted_by_command;
};

struct executor {
    const struct backend *backend;
    struct backend_config config;
    struct device *devices;
    size_t device_count;
    bool is_private, has_plugin;

    uint64_t tickets;  /* ever; they order its commands, and number its batches and charges */
    bool awaits_calls; /* a command is held until plugin calls have queued their work */
    bool may_admit;    /* something changed since the last admit step */

    struct poller poller;
    struct uplink uplink;
    struct workers workers;
    struct succession succession;
    struct standby standby;
    struct lull_search lull;
    uint64_t long_batches;        /* in flight: those with a command that may take long */
    const struct stream *calling; /* whose work the latest driver call was to queue, or NULL */
    uint64_t takeover;            /* the ticket at which the standby last took over */

    /* Each of these belongs to the module that declares it. */
    struct peers *peers;
    struct trace *trace;    /* NULL unless somebody listens */
    struct charge *charges; /* unanswered, like the next */
    struct inquiry *inquiries;
    uint64_t slab_bytes; /* of host memory, in the slabs that it has mapped */
    struct {
        struct workspace *_Atomic posted;
        struct workspace *requests;
        uint64_t caller; /* the attachment of the latest call, under the plugin's lock */
        _Atomic uint64_t caller_changes;
    } workspaces;

    struct {
        bool is_on;               /* the daemon suspends jobs */
        bool is_active, has_news; /* suspension_serve has work; that is an attachment's */
        uint64_t due_ns;
        uint64_t copy_bytes, kept_bytes; /* see enum copy_use */
    } paging;

    struct attachment *attachments;
    struct attachment *by_id;   /* those, and the ending */
    struct attachment *awake;   /* whose rings are polled */
    struct attachment *parkers; /* whose jobs may park tensors */
    struct attachment *ending;  /* detached, and not yet finished */
    uint64_t buffer_bytes;      /* of them all */

    struct arena arena;
    struct repeats repeats;
    uint8_t ring_frame[MAX_RING_FRAME];
};
