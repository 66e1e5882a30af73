/* Where an attachment's memory is. Its executor can say all of it again, but for the hold. */
#pragma once

#include "daemon/supervisor/policy/swap.h"

enum hold {
    HOLD_NONE,
    HOLD_BY_USER,
    HOLD_BY_ADMINISTRATOR,
};

struct residence_record {
    struct swap_job swap;
    enum hold hold; /* `devctl suspend` keeps it suspended */
    bool is_called; /* `devctl wake` waits for it */

    /* As its executor last said. See Residence in supervision.proto, and the tenants' bytes. */
    bool is_suspended, is_wanted, lacks_host_room;
    uint64_t host_bytes;
    uint32_t short_device;
    uint64_t short_bytes;
    uint64_t quiet_since_ns; /* 0 if it was busy */

    uint64_t allowed_bytes; /* of the host, by the latest order to suspend it */
    uint64_t ordered_ns;    /* of the order that is awaited while it leaves or arrives */
    uint64_t due_ns;        /* for that, or for the memory of one that is ending */
    uint64_t left_alone_ns; /* until then, after a move has failed */
    uint64_t since_id;      /* it began to wait before any later survey */
    bool has_complained;    /* of a wake that cannot be, since it was suspended */
};

/* A `devctl suspend` or `devctl wake` that has not been answered. */
struct hold_call {
    uint64_t id; /* 0 for none */
    uint64_t process;
    bool wakes;
};
