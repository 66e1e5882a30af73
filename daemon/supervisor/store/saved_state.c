/* Checking a journal, and finding each key's latest record. The supervisor's loop. */
#include "daemon/supervisor/store/saved_state.h"

#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "proto/base/heap.h"
#include "proto/wire/frame.h"

struct entry {
    Devmux__Record *record;
    size_t place;
};

static bool damaged(struct status *status, const char *what)
{
    return fail(status, CODE_DATA_LOSS, "the saved state is damaged: %s", what);
}

static bool unpack_entries(struct saved_state *state, const uint8_t *at, const uint8_t *end,
                           struct status *status)
{
    for (size_t capacity = 0; at < end;) {
        uint32_t size = UINT32_MAX;
        if ((size_t)(end - at) >= sizeof size)
            memcpy(&size, at, sizeof size);
        if (sizeof size + size > (size_t)(end - at))
            return damaged(status, "a record is cut short");
        Devmux__Record *record = devmux__record__unpack(NULL, size, at + sizeof size);
        if (!record)
            return damaged(status, "a record cannot be decoded");
        APPEND_WITHIN(state->entries, state->entry_count, capacity) = record;
        if (!record->key ||
            !protobuf_c_enum_descriptor_get_value(&devmux__record__kind__descriptor, record->kind))
            return damaged(status, "a record is of no known kind");
        at += sizeof size + size;
    }
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    if (a->record->key != b->record->key)
        return a->record->key < b->record->key ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

static void sort_entries(struct saved_state *state)
{
    AUTO_FREE struct entry *sorted = NEW_ARRAY(struct entry, state->entry_count);
    for (size_t i = 0; i < state->entry_count; i++)
        sorted[i] = (struct entry){state->entries[i], i};
    qsort(sorted, state->entry_count, sizeof *sorted, compare_entries);
    for (size_t i = 0; i < state->entry_count; i++)
        state->entries[i] = sorted[i].record;
}

static bool gather_records(struct saved_state *state, struct status *status)
{
    state->records = NEW_ARRAY(struct saved_record, state->entry_count);
    state->count = 0;
    for (size_t i = 0; i < state->entry_count; i++) {
        const Devmux__Record *entry = state->entries[i];
        struct saved_record *last = state->count ? &state->records[state->count - 1] : NULL;
        bool is_same = last && last->parts[0]->key == entry->key;
        if (entry->is_sequel && !(is_same && last->parts[0]->kind == entry->kind))
            return damaged(status, "a record adds to none");
        if (entry->is_sequel) {
            last->part_count++;
            continue;
        }
        state->count -= is_same;
        if (entry->kind != RECORD(ENDED))
            state->records[state->count++] = (struct saved_record){&state->entries[i], 1};
    }
    return true;
}

bool saved_state_parse(struct saved_state *state, const uint8_t *bytes, size_t size,
                       struct status *status)
{
    AUTO_FREE struct journal_header *header = NEW(struct journal_header);
    memcpy(header, bytes, size < sizeof *header ? size : sizeof *header);
    if (memcmp(header->magic, JOURNAL_MAGIC, sizeof header->magic) != 0)
        return damaged(status, "it is no journal");
    if (header->version < OLDEST_SAVED_STATE_VERSION || header->version > SAVED_STATE_VERSION)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "the saved state is of version %" PRIu64 ", and this program reads %d to %d",
                    header->version, OLDEST_SAVED_STATE_VERSION, SAVED_STATE_VERSION);
    struct journal_span span = header->spans[header->commits & 1];
    if (size < sizeof *header || span.start > span.end || span.end > size - sizeof *header)
        return damaged(status, "it is cut short");
    state->version = header->version;
    state->suspect = header->suspect;
    const struct journal_call *latest = &header->latest;
    if (latest->key && latest->commits == header->commits && latest->call.msg_len)
        *(state->latest = NEW(struct journal_call)) = *latest;
    const uint8_t *entries = bytes + sizeof *header;
    if (!unpack_entries(state, entries + span.start, entries + span.end, status))
        return false;
    sort_entries(state);
    return gather_records(state, status);
}

bool saved_state_read(struct saved_state *state, int fd, struct status *status)
{
    struct stat file;
    void *bytes = fstat(fd, &file) < 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return fail(status, CODE_DATA_LOSS, "cannot read the saved state: %m");
    bool ok = saved_state_parse(state, bytes, (size_t)file.st_size, status);
    munmap(bytes, (size_t)file.st_size);
    return ok;
}

void saved_state_clear(struct saved_state *state)
{
    for (size_t i = 0; i < state->count; i++)
        free(state->records[i].absence);
    for (size_t i = 0; i < state->entry_count; i++)
        message_free(state->entries[i]);
    free(state->records);
    free((void *)state->entries);
    free(state->latest);
    free(state->fds);
    *state = (struct saved_state){0};
}

static int compare_key(const void *key, const void *record)
{
    uint64_t a = *(const uint64_t *)key;
    uint64_t b = ((const struct saved_record *)record)->parts[0]->key;
    return (a > b) - (a < b);
}

struct saved_record *saved_state_find(const struct saved_state *state, uint64_t key,
                                      Devmux__Record__Kind kind)
{
    struct saved_record *found =
        bsearch(&key, state->records, state->count, sizeof *state->records, compare_key);
    return found && found->parts[0]->kind == kind ? found : NULL;
}

struct saved_record *saved_state_next(const struct saved_state *state, Devmux__Record__Kind kind,
                                      const struct saved_record *after)
{
    for (size_t i = after ? (size_t)(after - state->records) + 1 : 0; i < state->count; i++)
        if (state->records[i].parts[0]->kind == kind)
            return &state->records[i];
    return NULL;
}

int saved_state_take_fd(struct saved_state *state, uint64_t number)
{
    if (state->is_trial)
        return eventfd(0, EFD_CLOEXEC);
    return number < state->fd_count ? take_fd(&state->fds[number]) : -1;
}
