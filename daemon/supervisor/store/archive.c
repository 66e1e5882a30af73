/* Fields as a Record's numbers and blobs. The supervisor's loop. */
#include "daemon/supervisor/store/archive.h"

#include <limits.h>
#include <stdarg.h>

#include "proto/base/heap.h"
#include "proto/wire/frame.h"

struct archive archive_of(struct saved_state *state, struct saved_record *saved,
                          struct status *status)
{
    return (struct archive){*saved->parts[0], state, saved, .status = status};
}

bool archive_next_sequel(struct archive *archive)
{
    if (!archive_reads(archive) || archive->part + 1 == archive->saved->part_count)
        return false;
    archive->record = *archive->saved->parts[++archive->part];
    archive->next_number = archive->next_blob = 0;
    return true;
}

static void free_packed(struct archive *archive)
{
    while (archive->packed_count)
        free(archive->packed[--archive->packed_count]);
}

void archive_begin(struct archive *archive, const struct journal_item *item, bool is_whole)
{
    free_packed(archive);
    Devmux__Record record = DEVMUX__RECORD__INIT;
    record.key = item->key;
    record.kind = item->kind ? item->kind->number : RECORD(ENDED);
    record.numbers = archive->record.numbers;
    record.blobs = archive->record.blobs;
    archive->record = record;
    archive->is_whole = is_whole;
}

void archive_clear(struct archive *archive)
{
    free_packed(archive);
    free((void *)archive->packed);
    free(archive->record.numbers);
    free(archive->record.blobs);
    *archive = (struct archive){0};
}

bool archive_check(struct archive *archive, bool holds, const char *what)
{
    if (holds || !archive_reads(archive) || !archive_is_sound(archive))
        return archive_is_sound(archive);
    archive->health = ARCHIVE_FAILED;
    const ProtobufCEnumValue *kind = protobuf_c_enum_descriptor_get_value(
        &devmux__record__kind__descriptor, archive->record.kind);
    return fail(archive->status, CODE_DATA_LOSS,
                "the saved state is damaged: a record of kind %s has %s", kind->name, what);
}

bool archive_end(struct archive *archive)
{
    return archive_check(archive,
                         archive->next_number == archive->record.n_numbers &&
                             archive->next_blob == archive->record.n_blobs,
                         "too many fields");
}

void archive_orphan(struct archive *archive, const char *format, ...)
{
    if (!archive_is_sound(archive))
        return;
    archive->health = ARCHIVE_ORPHANED;
    *archive->status = (struct status){CODE_FAILED_PRECONDITION};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(archive->status->message, sizeof archive->status->message, format, arguments);
    va_end(arguments);
}

uint64_t archive_number(struct archive *archive, uint64_t value, uint64_t most)
{
    Devmux__Record *record = &archive->record;
    if (!archive_reads(archive))
        return APPEND_WITHIN(record->numbers, record->n_numbers, archive->number_capacity) = value;
    if (!archive_check(archive, archive->next_number < record->n_numbers, "too few numbers"))
        return 0;
    value = record->numbers[archive->next_number++];
    return archive_check(archive, value <= most, "a number out of range") ? value : 0;
}

size_t archive_count(struct archive *archive, size_t count)
{
    return archive_number(archive, count, archive->record.n_numbers - archive->next_number);
}

void *archive_optional(struct archive *archive, void *part, size_t size)
{
    if (!archive_number(archive, part != NULL, true))
        return NULL;
    return archive_reads(archive) ? must(calloc(1, size)) : part;
}

ProtobufCBinaryData archive_bytes(struct archive *archive, const void *bytes, size_t size)
{
    static uint8_t nothing;
    Devmux__Record *record = &archive->record;
    ProtobufCBinaryData blob = {size, size ? (uint8_t *)bytes : &nothing};
    if (!archive_reads(archive))
        return APPEND_WITHIN(record->blobs, record->n_blobs, archive->blob_capacity) = blob;
    blob.len = 0;
    if (archive_check(archive, archive->next_blob < record->n_blobs, "too few texts"))
        blob = record->blobs[archive->next_blob++];
    return blob.len ? blob : (ProtobufCBinaryData){0, &nothing};
}

void archive_text(struct archive *archive, char *text, size_t capacity)
{
    ProtobufCBinaryData blob = archive_bytes(archive, text, strnlen(text, capacity));
    if (!archive_reads(archive))
        return;
    size_t length = archive_check(archive, blob.len < capacity, "too long a text") ? blob.len : 0;
    memcpy(text, blob.data, length);
    text[length] = '\0';
}

void archive_heap_text(struct archive *archive, char **text)
{
    if (!archive_number(archive, *text != NULL, true))
        return;
    ProtobufCBinaryData blob = archive_bytes(archive, *text, *text ? strlen(*text) : 0);
    if (archive_reads(archive))
        *text = must(strndup((const char *)blob.data, blob.len));
}

static void write_message(struct archive *archive, const void *message)
{
    uint8_t *packed = must(malloc(protobuf_c_message_get_packed_size(message) + 1));
    APPEND(archive->packed, archive->packed_count) = packed;
    archive_bytes(archive, packed, protobuf_c_message_pack(message, packed));
}

/* NULL after a failure. */
static const void *read_message(struct archive *archive, const ProtobufCMessageDescriptor *type,
                                struct arena *arena)
{
    ProtobufCBinaryData blob = archive_bytes(archive, NULL, 0);
    struct status malformed;
    const void *read = frame_decode(&(struct frame){blob.data, blob.len}, type, arena, &malformed);
    return archive_check(archive, read, "a malformed message") ? read : NULL;
}

void *archive_message(struct archive *archive, const ProtobufCMessageDescriptor *type,
                      const void *message)
{
    if (!archive_reads(archive)) {
        write_message(archive, message);
        return (void *)message;
    }
    CLEANUP(arena_clear) struct arena arena = {0};
    const void *read = read_message(archive, type, &arena);
    return read ? must(message_clone(read)) : NULL;
}

void archive_flat_message(struct archive *archive, ProtobufCMessage *message)
{
    if (!archive_reads(archive)) {
        write_message(archive, message);
        return;
    }
    CLEANUP(arena_clear) struct arena arena = {0};
    const void *read = read_message(archive, message->descriptor, &arena);
    if (read)
        memcpy(message, read, message->descriptor->sizeof_message);
}

void archive_credentials(struct archive *archive, struct ucred *credentials)
{
    KEEP_AT_MOST(archive, credentials->pid, INT_MAX);
    KEEP(archive, credentials->uid);
    KEEP(archive, credentials->gid);
}

void archive_status(struct archive *archive, struct status *status)
{
    KEEP_AT_MOST(archive, status->code, INT_MAX);
    KEEP_AT_MOST(archive, status->reason, UINT32_MAX);
    KEEP_TEXT(archive, status->message);
}

void archive_fd(struct archive *archive, int *fd)
{
    uint64_t number = archive_number(archive, *fd < 0 ? 0 : (uint64_t)*fd, INT_MAX);
    if (!archive_reads(archive))
        return;
    *fd = number ? saved_state_take_fd(archive->state, number) : -1;
    archive_check(archive, !number || *fd >= 0, "a descriptor that was not handed over");
}

struct saved_record *archive_reference(struct archive *archive, const struct journal_item *item,
                                       Devmux__Record__Kind kind)
{
    uint64_t key = archive_number(archive, item && item->kind ? item->key : 0, UINT64_MAX);
    if (!archive_reads(archive) || !key)
        return NULL;
    struct saved_record *saved = saved_state_find(archive->state, key, kind);
    archive_check(archive, saved, "a link that leads nowhere");
    return saved;
}

void *archive_link(struct archive *archive, const void *thing, size_t item_offset,
                   Devmux__Record__Kind kind, bool is_parent)
{
    const struct saved_record *saved = archive_reference(
        archive, thing ? (const void *)((const char *)thing + item_offset) : NULL, kind);
    if (!archive_reads(archive))
        return (void *)thing;
    if (saved && saved->restored && !(saved->absence && is_parent))
        return (char *)saved->restored - item_offset;
    if (saved && saved->absence && is_parent)
        archive_orphan(archive, "%s", saved->absence);
    archive_check(archive, saved ? saved->absence != NULL : !is_parent, "a link out of order");
    return NULL;
}
