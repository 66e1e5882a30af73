/*
 * The staging area. While the device copies one piece the job copies the next, outside the lock.
 * Pieces go as low in the area as they fit, so a small job touches little of it.
 *
 * Pieces behind an endless kernel keep their room for ever. So a queue that has no piece, and has
 * waited in vain, gets a further area. One that has pieces stays in theirs, and cannot fill a
 * second.
 */
#include "client/lib/ops/staging.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <utlist.h>

#include "client/lib/link/interrupt.h"
#include "client/lib/objects/buffer.h"
#include "client/lib/ops/copy_request.h"
#include "client/lib/queue/progress.h"
#include "client/lib/queue/queue.h"
#include "client/lib/queue/release.h"
#include "proto/base/bulk_copy.h"
#include "proto/base/clock.h"

/* How long a queue waits for the room that other queues hold, before it gets another area. */
#define WAIT_BEFORE_NEW_AREA (100 * MILLISECOND)

enum {
    UNIT = 32 << 10,
    UNITS = 256,
    MAX_AREAS = 32,
    PIECE = 1 << 20,
    LEAST_BULK = 16 << 20,      /* a copy that would not stay in the caches anyway */
    BULK_PIECE = 2 << 20,       /* each piece costs several wake-ups */
    CPU_BULK_PIECE = 512 << 10, /* copied in about the time for which each side spins */
    STUCK_AGE = 2 * UNITS,      /* a piece that stays while so many units are given out is stuck */
};

/* It lives in the staging struct, and its own reference keeps it from being freed. */
struct piece {
    struct completion completion;
    struct staging *staging;
    char *destination; /* of a read */
    size_t size;       /* in the area, where rows are tightly packed */
    size_t width, host_pitch;
    bool is_copying_out; /* a thread is copying it there */
    bool is_bulk;
};

/* On the stack of a thread that waits for room. */
struct waiter {
    struct waiter *prev, *next;
    size_t size;
    uint64_t came_at;
};

/* A run of an area's units. */
struct run {
    size_t start, end;
};

struct staging {
    struct staging *next;
    struct shared_area area;
    struct waiter *waiters;
    uint64_t clock;             /* counts the units given out */
    uint64_t taken_at[UNITS];   /* 0 for a free one */
    struct piece pieces[UNITS]; /* by first unit */
};

void staging_free(struct staging *staging)
{
    for (struct staging *next = NULL; staging; staging = next) {
        next = staging->next;
        munmap(staging->area.data, staging->area.size);
        free(staging);
    }
}

static size_t count_areas(const struct attachment *attachment)
{
    size_t count = 0;
    const struct staging *each = NULL;
    LL_COUNT(attachment->staging, each, count);
    return count;
}

static bool add_area(struct attachment *attachment, struct device *device, struct status *status)
{
    size_t count = count_areas(attachment);
    AUTO_FREE struct staging *staging = calloc(1, sizeof *staging);
    if (!staging)
        return out_of_memory(status);
    if (!shared_area_create(device, (size_t)UNIT * UNITS, AREA_STAGING, &staging->area, status))
        return false;
    if (count_areas(attachment) > count) { /* another thread was quicker */
        munmap(staging->area.data, staging->area.size);
        attachment_release(attachment, staging->area.wire_handle);
    } else {
        LL_APPEND(attachment->staging, staging);
        staging = NULL;
    }
    return true;
}

static char *memory_of(const struct piece *piece)
{
    return piece->staging->area.data + (piece - piece->staging->pieces) * UNIT;
}

static void set_taken(struct queue *queue, const struct piece *piece, bool taken)
{
    struct staging *staging = queue->staging = piece->staging;
    queue->pieces += taken ? 1 : -1;
    uint64_t *taken_at = staging->taken_at + (piece - staging->pieces);
    for (size_t unit = 0; unit < howmany(piece->size, UNIT); unit++)
        taken_at[unit] = taken ? ++staging->clock : 0;
}

static void copy_unlocked(struct link *link, const struct piece *piece, char *to, size_t to_pitch,
                          const char *from, size_t from_pitch)
{
    pthread_mutex_unlock(&link->lock);
    for (size_t row = 0; row < piece->size / piece->width; row++)
        (piece->is_bulk ? bulk_copy : memcpy)(to + row * to_pitch, from + row * from_pitch,
                                              piece->width);
    pthread_mutex_lock(&link->lock);
}

static void on_reached(struct attachment *attachment, struct completion *completion)
{
    struct piece *piece = (struct piece *)completion;
    piece->is_copying_out = piece->destination && !completion_failure(attachment, completion);
    if (piece->is_copying_out)
        copy_unlocked(attachment->link, piece, piece->destination, piece->host_pitch,
                      memory_of(piece), piece->width);
    piece->is_copying_out = false;
    failure_release(completion->failure);
    completion->failure = NULL;
    set_taken(completion->queue, piece, false);
}

/* The lowest run in `within` that has no unit taken before `time`. Empty if there is none. */
static struct run first_run(const struct staging *staging, size_t size, uint64_t time,
                            struct run within)
{
    for (struct run run = {within.start, within.start + 1}; run.end <= within.end; run.end++) {
        uint64_t taken_at = staging->taken_at[run.end - 1];
        if (taken_at && taken_at < time)
            run.start = run.end;
        else if (run.end - run.start == howmany(size, UNIT))
            return run;
    }
    return (struct run){0};
}

static struct piece *first_fit(struct staging *staging, size_t size, struct run within)
{
    struct run room = first_run(staging, size, UINT64_MAX, within);
    if (!room.end)
        return NULL;
    staging->pieces[room.start].staging = staging;
    return &staging->pieces[room.start];
}

/*
 * Small pieces would fill each gap before it could hold a large one. So the start of the area is
 * kept for the thread that has waited longest, and later also the first run that seems not stuck.
 */
static struct piece *fit_beside(struct staging *staging, size_t size, const struct waiter *first)
{
    size_t start = howmany(first->size, UNIT);
    uint64_t time = staging->clock - first->came_at > STUCK_AGE ? staging->clock - STUCK_AGE : 0;
    struct run kept = first_run(staging, first->size, time, (struct run){0, UNITS});
    struct piece *below = first_fit(staging, size, (struct run){start, kept.start});
    return below ? below : first_fit(staging, size, (struct run){MAX(start, kept.end), UNITS});
}

/* Only a copy on an idle stream may pass a thread that waits. */
static struct piece *fit_in(struct staging *staging, const struct queue *queue,
                            const struct waiter *waiter)
{
    const struct waiter *first = staging->waiters;
    if (!first || first == waiter)
        return first_fit(staging, waiter->size, (struct run){0, UNITS});
    return queue->completions ? NULL : fit_beside(staging, waiter->size, first);
}

static struct piece *find_room(struct attachment *attachment, struct queue *queue,
                               const struct waiter *waiter)
{
    /* A long read queues a new piece for each that it copies out, so that the device stays busy. */
    if (!progress_settle_one(attachment, queue))
        progress_settle(attachment);
    if (queue->pieces)
        return fit_in(queue->staging, queue, waiter);
    struct piece *piece = NULL;
    for (struct staging *each = attachment->staging; each && !piece; each = each->next)
        piece = fit_in(each, queue, waiter);
    return piece;
}

/* For a change in the areas that the threads which wait for room would not see on the socket. */
static void wake_waiters(struct attachment *attachment)
{
    for (const struct staging *each = attachment->staging; each; each = each->next)
        if (each->waiters)
            link_wake(attachment->link);
}

static struct piece *await_room(struct attachment *attachment, struct queue *queue,
                                struct waiter *waiter, struct status *status)
{
    struct staging *staging = queue->pieces ? queue->staging : attachment->staging;
    struct piece *piece = NULL;
    uint64_t new_area_at = clock_now() + WAIT_BEFORE_NEW_AREA;
    waiter->came_at = staging->clock;
    DL_APPEND(staging->waiters, waiter);
    while (!piece && link_check(attachment->link, status)) {
        struct status then_it_waits_on;
        bool may_add = new_area_at && !queue->pieces && count_areas(attachment) < MAX_AREAS;
        if (may_add && clock_now() >= new_area_at) {
            bool added = add_area(attachment, queue->device, &then_it_waits_on);
            new_area_at = added ? clock_now() + WAIT_BEFORE_NEW_AREA : 0;
        } else {
            interrupt_set_alarm(may_add ? new_area_at : 0);
            progress_wait_for_any(attachment);
            interrupt_set_alarm(0);
        }
        if (!interrupt_check(&attachment->link->lock, status))
            break;
        piece = find_room(attachment, queue, waiter);
    }
    DL_DELETE(staging->waiters, waiter);
    wake_waiters(attachment);
    return piece;
}

static struct piece *take_piece(struct attachment *attachment, struct queue *queue, size_t size,
                                struct status *status)
{
    struct waiter waiter = {.size = size};
    struct piece *piece = find_room(attachment, queue, &waiter);
    /* Room usually comes sooner than a sleeper would wake. */
    if (!piece && progress_spin_for_first(attachment, queue))
        piece = find_room(attachment, queue, &waiter);
    if ((!piece && !(piece = await_room(attachment, queue, &waiter, status))) ||
        !link_check(attachment->link, status))
        return NULL;
    *piece = (struct piece){{.references = 1, .reached = on_reached}, piece->staging, NULL, size};
    set_taken(queue, piece, true);
    return piece;
}

static bool transfer_piece(struct attachment *attachment, const struct transfer *transfer,
                           bool is_bulk, struct status *status)
{
    struct piece *piece =
        take_piece(attachment, transfer->queue, transfer->size * transfer->rows, status);
    if (!piece)
        return false;
    char *memory = memory_of(piece);
    piece->width = transfer->size;
    piece->is_bulk = is_bulk;
    piece->host_pitch = transfer->host_pitch;
    if (transfer->is_read)
        piece->destination = transfer->host;
    else
        copy_unlocked(attachment->link, piece, memory, piece->width, transfer->host,
                      piece->host_pitch);
    struct copy_request space;
    transfer_request(&space, transfer, place_in_area(&piece->staging->area, memory));
    space.copy.is_bulk = is_bulk;
    if (!queue_submit(attachment, transfer->queue, &space.request, status)) {
        set_taken(transfer->queue, piece, false);
        link_wake(attachment->link);
        return false;
    }
    completion_enlist(transfer->queue, &piece->completion);
    if (transfer->is_read)
        transfer->queue->last_read = piece->completion.sequence;
    wake_waiters(attachment); /* which do not watch a piece that was in no queue */
    return true;
}

bool staging_transfer(struct attachment *attachment, struct transfer transfer,
                      struct status *status)
{
    if (!attachment->staging && !add_area(attachment, transfer.tensor.device, status))
        return false;
    /* A piece is several whole rows, or a part of one. */
    size_t rows = MAX(transfer.rows, 1);
    bool is_bulk = transfer.size >= LEAST_BULK;
    const Devmux__DeviceList *devices = attachment->attached->devices;
    size_t bulk_piece =
        devices->devices[transfer.tensor.device->index]->is_cpu ? CPU_BULK_PIECE : BULK_PIECE;
    struct transfer part = transfer;
    for (size_t row = 0; transfer.size && row < rows; row += part.rows) {
        part.rows = MIN(rows - row, MAX(PIECE / transfer.size, 1));
        for (size_t done = 0; done < transfer.size; done += part.size) {
            part.size = MIN(transfer.size - done, is_bulk ? bulk_piece : PIECE);
            part.tensor.offset = transfer.tensor.offset + row * transfer.tensor_pitch + done;
            part.host = transfer.host + row * transfer.host_pitch + done;
            if (!transfer_piece(attachment, &part, is_bulk, status)) {
                if (attachment->link->lost.code != CODE_OK)
                    progress_settle_lost(attachment);
                return false;
            }
        }
    }
    return true;
}

void staging_forget_reads(struct attachment *attachment, const char *host, size_t size)
{
    for (struct staging *staging = attachment->staging; staging; staging = staging->next) {
        for (struct piece *piece = staging->pieces; piece < staging->pieces + UNITS; piece++) {
            while ((uintptr_t)piece->destination - (uintptr_t)host < size) {
                if (piece->is_copying_out)
                    pthread_cond_wait(&attachment->link->changed, &attachment->link->lock);
                else
                    piece->destination = NULL;
            }
        }
    }
}
