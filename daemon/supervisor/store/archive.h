/*
 * A record's fields, on their way to the journal or back. One function for each kind of record
 * names them in order, and serves both ways, so that the writer and the reader cannot disagree.
 *
 * A reader checks whatever is used as an index, a size or a pointer. Its first failure sticks, and
 * all that it reads after that is zero, empty or NULL.
 */
#pragma once

#include "daemon/supervisor/store/saved_state.h"

struct archive {
    Devmux__Record record;

    /* Of a reader. */
    struct saved_state *state; /* NULL for a writer */
    struct saved_record *saved;
    size_t part, next_number, next_blob;
    struct status *status;
    enum {
        ARCHIVE_SOUND,
        ARCHIVE_ORPHANED, /* what it belongs to is not on this node any more */
        ARCHIVE_FAILED,
    } health;

    /* Of a writer. */
    bool is_whole; /* the journal starts over, so it must not be a sequel */
    size_t number_capacity, blob_capacity;
    uint8_t **packed;
    size_t packed_count;
};

/* The part of a struct that the journal knows it by. It is the member named `item`. */
struct journal_item {
    struct journal_item *prev, *next, *prev_changed, *next_changed;
    const struct record_kind *kind; /* NULL while it is not in the journal */
    uint64_t key;
    size_t position, size; /* of its entry; the size is 0 until it has one */
};

struct record_kind {
    Devmux__Record__Kind number;
    void (*write)(struct archive *archive, struct journal_item *item);
    /*
     * Makes the thing again and adds it to the journal; `context` is the node. That also happens
     * where a program is only being tried, so it must not act: no signal, no message, no log line.
     * After a failure the process ends, and nothing need be undone.
     */
    struct journal_item *(*restore)(struct archive *archive, void *context);
    bool is_precious;      /* a job would miss it, so it is never dropped as an orphan */
    bool outlasts_absence; /* an orphan is still made, for links and not for children */
};

static inline bool archive_reads(const struct archive *archive)
{
    return archive->state;
}

static inline bool archive_is_sound(const struct archive *archive)
{
    return archive->health == ARCHIVE_SOUND;
}

struct archive archive_of(struct saved_state *state, struct saved_record *saved,
                          struct status *status);

/* Moves a reader to the record's next sequel, if it has one. */
bool archive_next_sequel(struct archive *archive);

/* Readies a writer, which starts zeroed, for a record. */
void archive_begin(struct archive *archive, const struct journal_item *item, bool is_whole);
void archive_clear(struct archive *archive);

/* Fails a reader unless `holds`. Returns whether it is sound. */
bool archive_check(struct archive *archive, bool holds, const char *what);

/* Fails a reader that has left fields unread. Returns whether it is sound. */
bool archive_end(struct archive *archive);

/* Gives up on a record that is sound, but has no place on the node as it now is. */
void archive_orphan(struct archive *archive, const char *format, ...) PRINTF_LIKE(2, 3);

/* Each returns what the field is to hold: for a writer, what it was given. */
uint64_t archive_number(struct archive *archive, uint64_t value, uint64_t most);
#define KEEP_AT_MOST(archive, field, most) \
    ((field) = (__typeof__(field))archive_number(archive, (uint64_t)(field), most))
#define KEEP(archive, field) KEEP_AT_MOST(archive, field, UINT64_MAX)

/* How many of something follow, each with at least one number. */
size_t archive_count(struct archive *archive, size_t count);

/* A part on the heap that may be NULL. A reader's is new and zeroed, and its fields follow. */
void *archive_optional(struct archive *archive, void *part, size_t size);
#define KEEP_OPTIONAL(archive, field) ((field) = archive_optional(archive, field, sizeof *(field)))

/*
 * A reader's bytes last as long as the saved state. A writer's, and its texts, are not copied until
 * the record is whole, so they cannot be on the stack.
 */
ProtobufCBinaryData archive_bytes(struct archive *archive, const void *bytes, size_t size);

void archive_text(struct archive *archive, char *text, size_t capacity);
#define KEEP_TEXT(archive, array) archive_text(archive, array, sizeof(array))

/* A text on the heap, or NULL. */
void archive_heap_text(struct archive *archive, char **text);

/* A reader gives a new message, for message_free, or NULL after a failure. */
void *archive_message(struct archive *archive, const ProtobufCMessageDescriptor *type,
                      const void *message);

/* A message in place, which has only numbers and has been initialized. */
void archive_flat_message(struct archive *archive, ProtobufCMessage *message);

void archive_credentials(struct archive *archive, struct ucred *credentials);
void archive_status(struct archive *archive, struct status *status);

/* -1 for none. Once it has been written, only the closer may close it. */
void archive_fd(struct archive *archive, int *fd);

/* The record that `item` has, for a reader that goes on to read that itself. */
struct saved_record *archive_reference(struct archive *archive, const struct journal_item *item,
                                       Devmux__Record__Kind kind);

/*
 * A pointer to something that is restored earlier. A link may be NULL, and becomes so if that was
 * dropped as an orphan. A parent is never NULL, and makes orphans of its children.
 */
void *archive_link(struct archive *archive, const void *thing, size_t item_offset,
                   Devmux__Record__Kind kind, bool is_parent);
#define ARCHIVE_LINK(archive, field, kind, is_parent) \
    ((field) = archive_link(archive, field, offsetof(__typeof__(*(field)), item), kind, is_parent))
#define KEEP_LINK(archive, field, kind) ARCHIVE_LINK(archive, field, RECORD(kind), false)
#define KEEP_PARENT(archive, field, kind) ARCHIVE_LINK(archive, field, RECORD(kind), true)
