/* An append-only log in a memfd, which starts over when it is mostly stale. The supervisor's loop.
 */
#include "daemon/supervisor/store/journal.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <utlist.h>

#include "proto/base/heap.h"

enum {
    GRANULE = 128 << 10,   /* of the memfd's size */
    MOST_STALE = 32 << 10, /* beyond as much as is current */
    MOST_AUDITED = 200,    /* items */
};

static struct {
    int fd;
    struct journal_header *header; /* NULL unless it is open */
    size_t mapped;
    size_t start, end; /* of the entries, with those that are not committed yet */
    size_t current;    /* the bytes of each item's latest entry */
    struct journal_item *items, *changed, *always;
    size_t count;
    uint64_t last_key;
    struct archive archive;
} journal;

static uint8_t *entries(void)
{
    return (uint8_t *)(journal.header + 1);
}

/* Keeps the stores before it from being moved past it. */
static void publish(uint64_t *field, uint64_t value)
{
    __atomic_store_n(field, value, __ATOMIC_RELEASE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static void resize(size_t entry_bytes)
{
    size_t size = roundup(sizeof *journal.header + entry_bytes, GRANULE);
    if (size == journal.mapped)
        return;
    void *moved = ftruncate(journal.fd, (off_t)size) < 0
                      ? MAP_FAILED
                      : mremap(journal.header, journal.mapped, size, MREMAP_MAYMOVE);
    journal.header = must(moved == MAP_FAILED ? NULL : moved);
    journal.mapped = size;
}

bool journal_open(struct status *status)
{
    AUTO_CLOSE int fd = memfd_create("devmux-journal", MFD_CLOEXEC);
    void *header = fd < 0 || ftruncate(fd, GRANULE) < 0
                       ? MAP_FAILED
                       : mmap(NULL, GRANULE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return over_limit(status, "cannot make the journal: %m");
    journal.fd = take_fd(&fd);
    journal.header = header;
    journal.mapped = GRANULE;
    memcpy(journal.header->magic, JOURNAL_MAGIC, sizeof JOURNAL_MAGIC);
    journal.header->version = SAVED_STATE_VERSION;
    return true;
}

void journal_close(void)
{
    if (!journal.header)
        return;
    munmap(journal.header, journal.mapped);
    close(journal.fd);
    archive_clear(&journal.archive);
    memset(&journal, 0, sizeof journal);
}

int journal_fd(void)
{
    return journal.fd;
}

void journal_add(struct journal_item *item, const struct record_kind *kind)
{
    if (!journal.header)
        return;
    *item = (struct journal_item){.kind = kind, .key = ++journal.last_key};
    DL_APPEND(journal.items, item);
    journal.count++;
    journal_touch(item);
}

void journal_touch(const struct journal_item *touched)
{
    struct journal_item *item = (struct journal_item *)touched;
    if (journal.header && item && item->kind && !item->prev_changed)
        DL_APPEND2(journal.changed, item, prev_changed, next_changed);
}

void journal_always_write(struct journal_item *item)
{
    journal.always = item;
}

static void untouch(struct journal_item *item)
{
    if (item->prev_changed)
        DL_DELETE2(journal.changed, item, prev_changed, next_changed);
    item->prev_changed = NULL;
}

/* Puts the item's entry after the last, and returns its size. */
static size_t stage(struct journal_item *item, bool is_whole)
{
    archive_begin(&journal.archive, item, is_whole);
    if (item->kind)
        item->kind->write(&journal.archive, item);
    uint32_t size = (uint32_t)devmux__record__get_packed_size(&journal.archive.record);
    size_t end = journal.end + sizeof size + size;
    if (sizeof *journal.header + end > journal.mapped)
        resize(end + end / 2);
    memcpy(entries() + journal.end, &size, sizeof size);
    devmux__record__pack(&journal.archive.record, entries() + journal.end + sizeof size);
    return sizeof size + size;
}

static void append(struct journal_item *item, bool is_whole)
{
    size_t size = stage(item, is_whole);
    if (!journal.archive.record.is_sequel) {
        journal.current += size - item->size;
        item->position = journal.end - journal.start;
        item->size = size;
    }
    journal.end += size;
}

void journal_remove(struct journal_item *item)
{
    if (!journal.header || !item->kind)
        return;
    untouch(item);
    DL_DELETE(journal.items, item);
    journal.count--;
    journal.current -= item->size;
    item->kind = NULL;
    if (item->size)
        journal.end += stage(item, false);
}

static void publish_span(void)
{
    uint64_t commits = journal.header->commits + 1;
    journal.header->spans[commits & 1] = (struct journal_span){journal.start, journal.end};
    publish(&journal.header->commits, commits);
}

/* The new entries go after the old, and only once they count are they copied to the front. */
static void start_over(void)
{
    journal.start = journal.end;
    for (struct journal_item *item = journal.items; item; item = item->next)
        append(item, true);
    publish_span();
    size_t size = journal.end - journal.start;
    if (size > journal.start)
        return;
    memcpy(entries(), entries() + journal.start, size);
    journal.start = 0;
    journal.end = size;
    publish_span();
    resize(3 * size + MOST_STALE);
}

/* Under ASan, and so throughout the tests: whatever has changed must have been touched. */
static void audit(void)
{
#if defined __SANITIZE_ADDRESS__ || defined JOURNAL_AUDIT
    for (struct journal_item *item = journal.items; item && journal.count <= MOST_AUDITED;
         item = item->next) {
        if (item->kind->number == RECORD(PEER) ||
            (stage(item, false) == item->size &&
             memcmp(entries() + journal.end, entries() + journal.start + item->position,
                    item->size) == 0))
            continue;
        const Devmux__Record *now = &journal.archive.record;
        const Devmux__Record *then =
            devmux__record__unpack(NULL, item->size - sizeof(uint32_t),
                                   entries() + journal.start + item->position + sizeof(uint32_t));
        size_t same = 0;
        while (same < MIN(now->n_numbers, then->n_numbers) &&
               now->numbers[same] == then->numbers[same])
            same++;
        fprintf(stderr, "devmuxd: number %zu of %zu in a record of kind %d changed untouched\n",
                same, now->n_numbers, (int)now->kind);
        abort();
    }
#endif
}

void journal_commit(void)
{
    if (!journal.header ||
        (!journal.changed && journal.end == journal.header->spans[journal.header->commits & 1].end))
        return;
    journal_touch(journal.always);
    while (journal.changed) {
        struct journal_item *item = journal.changed;
        untouch(item);
        append(item, false);
    }
    publish_span();
    if (journal.end - journal.start > 2 * journal.current + MOST_STALE)
        start_over();
    audit();
}

static struct journal_call *begin_call(bool is_send)
{
    journal_commit();
    struct journal_call *latest = &journal.header->latest;
    publish(&latest->key, 0);
    latest->commits = journal.header->commits;
    latest->is_send = is_send;
    latest->call.msg_len = 0;
    return latest;
}

static ssize_t end_call(const struct journal_item *peer, const struct journal_call *latest,
                        int result)
{
    if (result > 0 && latest->call.msg_len)
        journal_touch(peer);
    return result < 0 ? -1 : (ssize_t)latest->call.msg_len;
}

ssize_t journal_receive(struct journal_item *peer, int fd, struct transfer *transfer)
{
    struct journal_call *latest = begin_call(false);
    struct iovec room = {latest->bytes, sizeof latest->bytes};
    latest->call.msg_hdr = (struct msghdr){.msg_iov = &room,
                                           .msg_iovlen = 1,
                                           .msg_control = &latest->control,
                                           .msg_controllen = sizeof latest->control};
    publish(&latest->key, peer->kind ? peer->key : 0);
    /* Unlike recvmsg, this reports a reset ahead of the bytes that came before it. */
    int result = -1;
    do
        result = recvmmsg(fd, &latest->call, 1, MSG_DONTWAIT | MSG_CMSG_CLOEXEC, NULL);
    while (result < 0 && errno == ECONNRESET);
    if (result > 0)
        transfer_from_call(transfer, latest);
    return end_call(peer, latest, result);
}

ssize_t journal_send(struct journal_item *peer, int fd, const struct msghdr *header)
{
    struct journal_call *latest = begin_call(true);
    latest->call.msg_hdr = *header;
    publish(&latest->key, peer->kind ? peer->key : 0);
    return end_call(peer, latest, sendmmsg(fd, &latest->call, 1, MSG_DONTWAIT | MSG_NOSIGNAL));
}

void journal_suspect(const struct journal_item *peer)
{
    publish(&journal.header->suspect, peer && peer->kind ? peer->key : 0);
}

int journal_copy(void)
{
    AUTO_CLOSE int fd = memfd_create("devmux-journal", MFD_CLOEXEC);
    size_t size = sizeof *journal.header + journal.end;
    return fd >= 0 && write(fd, journal.header, size) == (ssize_t)size ? take_fd(&fd) : -1;
}
