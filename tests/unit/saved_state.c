/* This build takes over from the journals in tests/release/baseline, which real daemons wrote. */
#include <sys/stat.h>

#include "daemon/supervisor/life/executor_reports.h"
#include "daemon/supervisor/life/job_attachment.h"
#include "daemon/supervisor/sharing/arbitration.h"
#include "daemon/supervisor/sharing/swapping.h"
#include "daemon/supervisor/state/catalogue.h"
#include "daemon/supervisor/state/records.h"
#include "daemon/supervisor/state/reservation_record.h"
#include "proto/base/heap.h"
#include "proto/wire/frame.h"
#include "tests/fuzz/trial_rig.h"
#include "tests/unit/expect.h"

#define MIB (UINT64_C(1) << 20)

/* Where a leak checker finds them. */
static struct trial_rig rigs[SAVED_STATE_VERSION + 1];

static Devmux__Journal *released(int version)
{
    const char *path = built(text_of("tests/seeds/saved_state/journal_%d", version));
    struct stat file;
    ck_assert_msg(stat(path, &file) == 0, "version %d has no baseline: make journal-baseline",
                  version);
    Devmux__Journal *journal = devmux__journal__unpack(NULL, file.st_size, (void *)file_text(path));
    ck_assert(journal && journal->version == (uint64_t)version);
    return journal;
}

static Devmux__Record *first_of(const Devmux__Journal *journal, Devmux__Record__Kind kind)
{
    for (size_t i = 0; i < journal->n_records; i++)
        if (journal->records[i]->kind == kind)
            return journal->records[i];
    ck_abort_msg("the baseline has no record of kind %d", (int)kind);
}

static size_t count_of(const struct saved_state *state, Devmux__Record__Kind kind)
{
    size_t count = 0;
    for (const struct saved_record *each = NULL; (each = saved_state_next(state, kind, each));)
        count++;
    return count;
}

/* The process's own two records are written by later steps. */
static void check_nothing_is_dropped(const struct saved_state *before)
{
    CLEANUP(saved_state_clear) struct saved_state after = {0};
    journal_commit();
    ck_succeeds(saved_state_read(&after, journal_fd(), &status));
    const ProtobufCEnumDescriptor *kinds = &devmux__record__kind__descriptor;
    for (const ProtobufCEnumValue *kind = kinds->values; kind < kinds->values + kinds->n_values;
         kind++)
        ck_assert_msg(kind->value == RECORD(PROCESS) || kind->value == RECORD(TRIAL) ||
                          count_of(&after, kind->value) == count_of(before, kind->value),
                      "records of kind %s have come or gone", kind->name);
}

/* Two fields that changed places would still be read. tests/release/journal.py sets these. */
static void check_job(const struct node *node)
{
    const struct cached_executor *executor = node->executors;
    ck_assert(executor && !executor->next && executor->ready && !executor->is_lost);
    ck_assert_str_eq(executor->key.group, "sweep");
    ck_assert_uint_eq(executor->memory->context_bytes, MIB);
    const struct job_attachment *attachment = executor->attachments;
    ck_assert_str_eq(attachment->job->name, "trainer");
    ck_assert(attachment->job->greeted && !attachment->job->listens && !attachment->ending);
    ck_assert_int_eq(node->listeners->credentials.pid, attachment->credentials.pid);
    ck_assert_int_eq(attachment->credentials.pid, attachment->exit_watch->credentials.pid);
    ck_assert_int_eq(attachment->terms.priority, DEVMUX__PRIORITY__PRIORITY_LOW);
    ck_assert_uint_eq(attachment->terms.weight, 3);
    ck_assert_uint_eq(attachment->terms.user_cap, WHOLE_DEVICE / 2);
    ck_assert_uint_eq(attachment->allowance.most_weight, 4);
    ck_assert_uint_eq(attachment->tenants->limits.job, 48 * MIB);
    ck_assert(attachment->tenants->charged[false] >= 2000);

    struct shelf_key key = shelf_key_of(&executor->key, 0);
    const struct sealed_tensor *weights = catalogue_find(node, &key, "model", "weights");
    ck_assert(weights && weights->bytes >= 4000 && weights->slab->holds &&
              weights->slab->holds->executor == executor);
    ck_assert_uint_eq(key.device->physical->ledger.used_bytes,
                      MIB + executor->memory->region_bytes + weights->slab->bytes);
}

static void check_devices(const struct node *node)
{
    const struct node_device *devices = node->inventory.devices;
    ck_assert(devices[0].physical->drain.is_on && !devices[1].physical->drain.is_on);
    ck_assert_uint_eq(devices[0].executors_lost, 1);
    ck_assert_uint_eq(ledger_reserved(&devices[1].physical->ledger), 40 * MIB);
    const struct job *waiting = node->jobs;
    while (waiting && !waiting->wish)
        waiting = waiting->next;
    ck_assert(waiting && waiting->wish->waits && *waiting->wish->devices == &devices[1]);
    ck_assert_uint_eq(waiting->wish->size.bytes, 40 * MIB);
}

/* The reader refuses a record of which it has not read every field. */
TEST(every_released_journal_is_restored_whole)
{
    for (int version = OLDEST_SAVED_STATE_VERSION; version <= SAVED_STATE_VERSION; version++) {
        struct trial_rig *rig = &rigs[version];
        Devmux__Journal *journal = released(version);
        *first_of(journal, RECORD(TRIAL))->numbers = (uint64_t)getpid();
        ck_succeeds(trial_rig_restore(rig, journal, &status));
        message_free(journal);
        ck_assert(rig->custody.note.is_there && rig->custody.note.report.len);
        check_nothing_is_dropped(&rig->custody.saved);
        check_job(&rig->node);
        check_devices(&rig->node);
        journal_close();
    }
}

TEST(the_latest_released_journal_has_every_kind_of_record)
{
    Devmux__Journal *journal = released(SAVED_STATE_VERSION);
    for (unsigned i = 0; i < devmux__record__kind__descriptor.n_values; i++)
        first_of(journal, devmux__record__kind__descriptor.values[i].value);
    message_free(journal);
}

TEST(a_record_with_a_field_too_many_is_refused)
{
    Devmux__Journal *journal = released(SAVED_STATE_VERSION);
    Devmux__Record *record = first_of(journal, RECORD(CRASHES));
    record->numbers = reallocarray(record->numbers, record->n_numbers + 1, sizeof(uint64_t));
    record->numbers[record->n_numbers++] = 0;
    ck_refuses(trial_rig_restore(rigs, journal, &status), DATA_LOSS,
               "a record of kind CRASHES has too many fields");
    message_free(journal);
}

/* An Attach of the same job that has not been answered, so the executor has not been told of it. */
static struct job_attachment *add_waiting_attachment(const struct job_attachment *like)
{
    struct job_attachment *waiting = job_attachment_new(like->executor);
    waiting->id = ++like->executor->node->last_id;
    waiting->job = like->job;
    waiting->call = 5;
    waiting->exit_watch = exit_watch_hold(like->exit_watch);
    waiting->allowance = like->allowance;
    waiting->terms = like->terms;
    job_attachment_enlist(waiting);
    return waiting;
}

/* None of these is refused, so the executor runs on, and they reach the journal. */
static void tell_lies(struct cached_executor *executor, uint64_t id)
{
    uint64_t most = UINT64_MAX;
    Devmux__Status why = DEVMUX__STATUS__INIT;
    why.code = why.reason = INT32_MAX;
    why.message = text_of("%5000s", "\xff");
    Devmux__Usage usage = DEVMUX__USAGE__INIT;
    usage.device_time_ns = usage.launches = usage.memory_bytes = most;
    Devmux__Charge charge = DEVMUX__CHARGE__INIT;
    charge.attachment = id;
    charge.bytes = most;
    charge.is_overhead = true;
    Devmux__Demand demand = DEVMUX__DEMAND__INIT;
    demand.attachment = id;
    demand.used_ns = demand.idle_ns = most;
    demand.wants = demand.straggles = true;
    Devmux__Residence residence = DEVMUX__RESIDENCE__INIT;
    residence.attachment = id;
    residence.movable_bytes = residence.vacant_bytes = &most;
    residence.n_movable_bytes = residence.n_vacant_bytes = 1;
    residence.host_bytes = residence.short_bytes = residence.quiet_ns = most;
    Devmux__Incident incident = DEVMUX__INCIDENT__INIT;
    incident.attachment = id;
    incident.cause = &why;
    Devmux__Keeping keeping = DEVMUX__KEEPING__INIT;
    keeping.devices = UINT32_MAX;
    Devmux__Detached detached = DEVMUX__DETACHED__INIT;
    detached.attachment = id;
    detached.cause = &why;
    detached.usage = &(Devmux__Usage *){&usage};
    detached.n_usage = 1;
    const Devmux__Report lies[] = {
        REPORT(CHARGE, charge, &charge),          REPORT(DEMAND, demand, &demand),
        REPORT(RESIDENCE, residence, &residence), REPORT(INCIDENT, incident, &incident),
        REPORT(KEEPING, keeping, &keeping),       REPORT(OVERRUN, overrun, id),
        REPORT(DETACHED, detached, &detached),
    };
    for (size_t i = 0; i < LENGTH(lies); i++)
        ck_succeeds(executor_hear(executor, &lies[i], &status));
}

/* Restores the process's own journal, with the record of sockets that a later step would add. */
static void take_over(struct trial_rig *rig, Devmux__Record sockets)
{
    CLEANUP(saved_state_clear) struct saved_state state = {0};
    journal_commit();
    ck_succeeds(saved_state_read(&state, journal_fd(), &status));
    journal_close();
    Devmux__Journal journal = DEVMUX__JOURNAL__INIT;
    journal.version = SAVED_STATE_VERSION;
    sockets.key = INT64_MAX;
    APPEND(journal.records, journal.n_records) = &sockets;
    for (size_t i = 0; i < state.entry_count; i++)
        APPEND(journal.records, journal.n_records) = state.entries[i];
    ck_succeeds(trial_rig_restore(rig, &journal, &status));
    free((void *)journal.records);
}

/* One record that cannot be read would cost every user's jobs. */
TEST(no_report_of_an_executor_keeps_the_next_supervisor_from_taking_over)
{
    Devmux__Journal *journal = released(SAVED_STATE_VERSION);
    struct node *node = &rigs[0].node;
    ck_succeeds(trial_rig_restore(&rigs[0], journal, &status));
    uv_timer_init(&node->loop, &node->arbitration);
    swapping_open(node);
    struct cached_executor *executor = node->executors;
    uint64_t connected = executor->attachments->id;
    uint64_t waiting = add_waiting_attachment(executor->attachments)->id;
    arbitration_resume(node);

    tell_lies(executor, connected);
    tell_lies(executor, waiting);
    tell_lies(executor, UINT64_MAX);
    take_over(&rigs[1], *first_of(journal, RECORD(PROCESS)));
    message_free(journal);
    const struct job_attachment *first = rigs[1].node.executors->attachments;
    ck_assert(first->id == connected && first->ending);
    ck_assert(first->next->id == waiting && first->next->job && first->next->call);
}

/* The baselines have only the entries, and not this. */
TEST(a_journals_header_is_laid_out_as_it_was_released)
{
#define AT(member) offsetof(struct journal_header, member)
    const size_t places[][2] = {
        {AT(version), 8},          {AT(commits), 16},        {AT(spans[0].end), 32},
        {AT(spans[1].start), 40},  {AT(suspect), 56},        {AT(latest.key), 64},
        {AT(latest.commits), 72},  {AT(latest.is_send), 80}, {AT(latest.call), 88},
        {AT(latest.control), 152}, {AT(latest.bytes), 1184}, {sizeof(struct journal_header), 33952},
    };
    for (size_t i = 0; i < LENGTH(places); i++)
        ck_assert_uint_eq(places[i][0], places[i][1]);
    ck_assert_str_eq(JOURNAL_MAGIC, "devmuxd");
}
