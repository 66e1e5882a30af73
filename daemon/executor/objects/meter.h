/*
 * Quotas span executors, so a job that has any is charged at the supervisor. While it may park,
 * what it frees stays booked as its credit, from which later tensors are paid with no message.
 */
#pragma once

#include "daemon/executor/core/attachment.h"

/* A charge, from the asking until it is refunded. All zero is one that was never made. */
struct charge {
    struct charge *prev, *next; /* while it is unanswered */
    uint64_t id;                /* 0 once it is answered */
    struct uplink_wait wait;
    void (*answered)(struct charge *charge, const struct status *refusal);

    struct device *device;
    uint64_t attachment;
    uint64_t bytes;
    bool is_pinned, is_overhead;
};

/* Calls back from the loop, or at once if nobody need be asked. A refused charge is zero again. */
void meter_charge(struct tenant *tenant, struct charge *charge, uint64_t bytes, bool is_pinned,
                  void (*answered)(struct charge *charge, const struct status *refusal));

/* Charges device memory that the driver holds outside the regions. For 0 bytes it calls back at
 * once. */
void meter_charge_overhead(struct tenant *tenant, struct charge *charge, uint64_t bytes,
                           void (*answered)(struct charge *charge, const struct status *refusal));
void meter_refund(struct charge *charge);
void meter_refund_credit(struct tenant *tenant);

/* An overhead that lasts as long as the executor, where no call is there to be refused. */
void meter_book_overhead(struct tenant *tenant, uint64_t bytes);

/* A named tensor's charge from the previous executor, where attachment `payer` made it. */
void meter_inherit(struct device *device, struct charge *charge, uint64_t payer, uint64_t bytes);

/*
 * An attachment without a quota only counts what it holds. This books that, for when a quota comes
 * or the attachment ends, and has each later charge made at the supervisor.
 */
void meter_start(struct attachment *attachment);

void meter_answered(struct executor *executor, const Devmux__Charged *answer);

/* Refuses the unanswered charges that have timed out, and all if the executor is stopping. */
void meter_serve(struct executor *executor);

/*
 * Past its host memory a confined executor is killed, so host buffers and the regions of CPU
 * devices are refused before that. The room is UINT64_MAX in one that is not confined.
 */
uint64_t meter_host_room(const struct executor *executor);

/* With `is_counted`, the bytes are among an attachment's buffer_bytes already. */
bool meter_check_host(const struct executor *executor, uint64_t bytes, bool is_counted,
                      struct status *status);
