/* A node that no probe has found, and no loop runs. One thread. */
#include "tests/fuzz/trial_rig.h"

#include <sys/mman.h>
#include <sys/param.h>

#include "proto/base/heap.h"
#include "tests/fuzz/target.h"

enum {
    DEVICES = 2
};

static void set_latest_call(struct journal_header *header, const Devmux__Journal *journal)
{
    const Devmux__Journal__Call *wanted = journal->latest;
    struct journal_call *call = &header->latest;
    for (size_t i = 0, peers = 0; i < journal->n_records; i++)
        if (journal->records[i]->kind == RECORD(PEER) && peers++ <= wanted->peer)
            call->key = journal->records[i]->key;
    header->suspect = wanted->is_suspect ? call->key : 0;
    call->is_send = wanted->is_send;
    call->call.msg_len = (unsigned)wanted->moved.len;
    if (wanted->moved.len)
        memcpy(call->bytes, wanted->moved.data, MIN(wanted->moved.len, sizeof call->bytes));
    if (wanted->n_fds)
        rights_put(&call->call.msg_hdr, &call->control, (const int *)wanted->fds,
                   MIN(wanted->n_fds, MOST_FDS_AT_ONCE));
}

/* Of the exact size, so that a sanitizer sees a read past its end. */
static uint8_t *lay_out(const Devmux__Journal *journal, size_t *size)
{
    size_t entry_bytes = journal->tail.len;
    for (size_t i = 0; i < journal->n_records; i++)
        entry_bytes += sizeof(uint32_t) + devmux__record__get_packed_size(journal->records[i]);
    struct journal_header *header = must(calloc(1, sizeof *header + entry_bytes));
    *header = (struct journal_header){JOURNAL_MAGIC, journal->version, .spans = {{0, entry_bytes}}};
    if (journal->latest)
        set_latest_call(header, journal);
    uint8_t *at = (uint8_t *)(header + 1);
    for (size_t i = 0; i < journal->n_records; i++) {
        uint32_t packed = (uint32_t)devmux__record__pack(journal->records[i], at + sizeof packed);
        memcpy(at, &packed, sizeof packed);
        at += sizeof packed + packed;
    }
    if (journal->tail.len)
        memcpy(at, journal->tail.data, journal->tail.len);
    *size = sizeof *header + entry_bytes - journal->cut % (sizeof *header + entry_bytes);
    return must(realloc(header, *size));
}

static struct config *mock_config(void)
{
    static const char settings[] = "[default]\npriority = high\nweight = 4\n";
    static struct config config;
    if (config.platforms)
        return &config;
    struct status status;
    char path[32];
    AUTO_CLOSE int file = memfd_create("devmux.conf", MFD_CLOEXEC);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    REQUIRE(write(file, settings, strlen(settings)) > 0 && config_load(path, &config, &status));
    return &config;
}

static struct probe_result find_mocks(void)
{
    Devmux__DeviceList *list = NEW(Devmux__DeviceList);
    devmux__device_list__init(list);
    for (unsigned i = 0; i < DEVICES; i++) {
        Devmux__Device *device = device_list_add(list);
        REQUIRE(asprintf(&device->uuid, "6d6f636b-0000-0000-0000-%012x", i) > 0);
        device->memory_bytes = device->max_tensor_bytes = 64 << 20;
        device->alignment = 256;
    }
    return (struct probe_result){list};
}

bool trial_rig_restore(struct trial_rig *rig, const Devmux__Journal *journal, struct status *status)
{
    struct config *config = mock_config();
    struct node *node = &rig->node;
    node->config = config;
    node->policy = &config->policy;
    REQUIRE(uv_loop_init(&node->loop) == 0 && custody_open(&rig->custody, node, status));
    node->loop.data = node;
    size_t size = 0;
    AUTO_FREE uint8_t *bytes = lay_out(journal, &size);
    if (!saved_state_parse(&rig->custody.saved, bytes, size, status))
        return false;

    AUTO_FREE struct probe_result *results = NEW_ARRAY(struct probe_result, config->platform_count);
    for (size_t i = 0; i < config->platform_count; i++)
        results[i] = strcmp(config->platforms[i].backend->name, "mock") == 0
                         ? find_mocks()
                         : (struct probe_result){.reason = copy_text("it has no driver")};
    inventory_build(&node->inventory, config, results);
    rig->custody.takes_over = rig->custody.saved.is_trial = true;
    rig->custody.note = upgrade_note_of(&rig->custody.saved);
    return custody_restore(&rig->custody, status);
}
