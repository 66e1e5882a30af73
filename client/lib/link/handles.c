/* The table of handles. Any thread; lookups take no lock of the table's. */
#include "client/lib/link/handles.h"

enum {
    INDEX_BITS = 26,
    KIND_BITS = 4,
    PAGE_SLOTS = 4096,
    MAX_SLOTS = 1 << INDEX_BITS,
};

#define GENERATION ((uintptr_t)1 << (INDEX_BITS + KIND_BITS))

struct slot {
    _Atomic uintptr_t handle; /* 0 while the slot is free */
    struct link *_Atomic link;
    union {
        void *object;
        struct slot *next_free;
    };
    uintptr_t latest; /* the index and the generation of its last handle */
};

static const char *const kind_names[1 << KIND_BITS] = {
    "client", "device", "context", "stream", "event",    "tensor",
    "buffer", "module", "kernel",  "graph",  "listener",
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot *_Atomic pages[MAX_SLOTS / PAGE_SLOTS];
static size_t slots_made;
static struct slot *free_slots;

void handles_freeze(void)
{
    pthread_mutex_lock(&table_lock);
}

void handles_thaw(void)
{
    pthread_mutex_unlock(&table_lock);
}

static struct slot *take_slot(void)
{
    struct slot *slot = free_slots;
    if (slot) {
        free_slots = slot->next_free;
        return slot;
    }
    if (slots_made == MAX_SLOTS)
        return NULL;
    struct slot *page = pages[slots_made / PAGE_SLOTS];
    if (!page && !(page = calloc(PAGE_SLOTS, sizeof *slot)))
        return NULL;
    pages[slots_made / PAGE_SLOTS] = page;
    slot = page + slots_made % PAGE_SLOTS;
    slot->latest = slots_made++;
    return slot;
}

void *handle_create(struct link *link, enum handle_kind kind, void *object, struct status *status)
{
    struct slot *slot = link->spare_slot;
    link->spare_slot = NULL;
    if (!slot) {
        pthread_mutex_lock(&table_lock);
        slot = take_slot();
        pthread_mutex_unlock(&table_lock);
    }
    if (!slot) {
        (void)over_limit(status, "no room for another handle; a process has at most %d", MAX_SLOTS);
        return NULL;
    }
    slot->latest += GENERATION;
    slot->object = object;
    uintptr_t handle = slot->latest | (uintptr_t)kind << INDEX_BITS;
    atomic_store_explicit(&slot->link, link, memory_order_release);
    atomic_store_explicit(&slot->handle, handle, memory_order_release);
    return (void *)handle; /* NOLINT(performance-no-int-to-ptr) */
}

/* NULL unless the handle is live. */
static inline struct slot *slot_of(const void *handle)
{
    size_t index = (uintptr_t)handle % MAX_SLOTS;
    struct slot *page = pages[index / PAGE_SLOTS];
    struct slot *slot = page ? page + index % PAGE_SLOTS : NULL;
    return handle && slot && slot->handle == (uintptr_t)handle ? slot : NULL;
}

static enum handle_kind kind_of(const void *handle)
{
    return (enum handle_kind)((uintptr_t)handle % GENERATION >> INDEX_BITS);
}

bool handle_is_live(const void *handle)
{
    return slot_of(handle);
}

bool handle_is_of(const struct link *link, const void *handle)
{
    const struct slot *slot = slot_of(handle);
    return slot && slot->link == link;
}

void handle_revoke(const void *handle)
{
    struct slot *slot = slot_of(handle);
    if (!slot)
        return;
    atomic_store_explicit(&slot->handle, 0, memory_order_release);
    struct link *link = slot->link;
    if (!link->spare_slot) {
        link->spare_slot = slot;
        return;
    }
    pthread_mutex_lock(&table_lock);
    slot->next_free = free_slots;
    free_slots = slot;
    pthread_mutex_unlock(&table_lock);
}

static void *explain(const void *handle, enum handle_kind kind, struct status *status)
{
    const struct slot *slot = slot_of(handle);
    const char *name = kind_names[kind];
    if (!handle)
        (void)invalid(status, "the %s is NULL", name);
    else if (!slot)
        status_set(status, CODE_INVALID_ARGUMENT, REASON_STALE_HANDLE,
                   "the %s handle is stale: it was destroyed, or what it was made on was closed",
                   name);
    else if (kind_of(handle) != kind)
        (void)invalid(status, "the handle names a %s, not a %s", kind_names[kind_of(handle)], name);
    else if (slot->link->inherited)
        status_set(status, CODE_FAILED_PRECONDITION, REASON_FORKED,
                   "the %s belongs to the parent process; after a fork, connect again", name);
    else
        (void)invalid(status, "the %s belongs to another open device", name);
    return NULL;
}

/* The handle is checked after the link, since another link's slot can change meanwhile. */
static inline bool names(const struct slot *slot, const struct link *link, const void *handle,
                         enum handle_kind kind)
{
    return slot->link == link && slot->handle == (uintptr_t)handle && kind_of(handle) == kind;
}

void *handle_object(const struct link *link, const void *handle, enum handle_kind kind,
                    struct status *status)
{
    const struct slot *slot = slot_of(handle);
    return slot && names(slot, link, handle, kind) ? slot->object : explain(handle, kind, status);
}

void *handle_enter(const void *handle, enum handle_kind kind, struct link **out,
                   struct status *status)
{
    const struct slot *slot = slot_of(handle);
    struct link *link = slot ? slot->link : NULL;
    if (!link || link->inherited)
        return explain(handle, kind, status);
    pthread_mutex_lock(&link->lock);
    if (!names(slot, link, handle, kind)) {
        explain(handle, kind, status);
        pthread_mutex_unlock(&link->lock);
        return NULL;
    }
    link->users++;
    *out = link;
    return slot->object;
}
