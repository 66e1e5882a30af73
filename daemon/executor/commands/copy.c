/* The copy command. The executor's loop. */
#include <string.h>
#include <sys/param.h>

#include "daemon/executor/commands/order.h"
#include "daemon/executor/commands/peers.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/host_buffer.h"
#include "daemon/executor/objects/tensor.h"
#include "daemon/executor/queue/stream.h"
#include "proto/base/bulk_copy.h"
#include "proto/model/device_name.h"

extern const struct command_type copy_command;

/* Its first use is the destination, and its second the source. */
struct copy {
    struct command command;
    struct backend_copy work;
};

static const struct backend_copy *work_of(const struct command *command)
{
    return &((const struct copy *)command)->work;
}

/* The bytes from a side's first to its last. Fills in the pitches that were left to default. */
static bool measure(const struct backend_copy *copy, struct backend_place *place, uint64_t *span,
                    struct status *status)
{
    uint64_t rows_span = 0;
    uint64_t before_last_slice = 0;
    if (!place->row_pitch)
        place->row_pitch = copy->width;
    bool overflow = __builtin_mul_overflow(place->row_pitch, copy->rows, &rows_span);
    if (!place->slice_pitch)
        place->slice_pitch = rows_span;
    if (overflow ||
        __builtin_mul_overflow(place->slice_pitch, copy->slices - 1, &before_last_slice) ||
        __builtin_add_overflow(before_last_slice, rows_span, span))
        return refuse(status, CODE_OUT_OF_RANGE, "its extent overflows");
    if (place->row_pitch < copy->width || place->slice_pitch < rows_span ||
        place->slice_pitch % place->row_pitch)
        return invalid(status, "a row pitch must cover a row, and a slice pitch whole rows");
    *span -= place->row_pitch - copy->width;
    return true;
}

static bool use_side(struct draft *draft, const Devmux__Place *side, enum access access,
                     const struct backend_copy *copy, struct backend_place *place,
                     struct status *status)
{
    if (!side)
        return invalid(status, "it needs a source and a destination");
    struct memory *memory = memory_find(draft->tenant->attachment, side->handle, status);
    if (!memory)
        return false;
    *place = memory->start;
    place->row_pitch = side->row_pitch;
    place->slice_pitch = side->slice_pitch;
    uint64_t span = 0;
    if (!measure(copy, place, &span, status) ||
        !draft_use(draft, memory, side->offset, span, access, status))
        return false;
    draft->uses[draft->use_count - 1].has_gaps = span != copy->width * copy->rows * copy->slices;
    if (place->region)
        place->offset += side->offset;
    else
        place->host += side->offset;
    return true;
}

static bool check_sides(const struct draft *draft, const struct backend_copy *copy,
                        struct status *status)
{
    const struct use *to = &draft->uses[0];
    const struct use *from = &draft->uses[1];
    if (!copy->to.region && !copy->from.region)
        return invalid(status, "one side must be a tensor");
    const struct device *own = draft->tenant->device;
    const struct device *target = to->memory->object.tenant->device;
    const struct device *source = copy->from.region ? from->memory->object.tenant->device : target;
    if (source != own)
        return invalid(status, "its stream must be on %s", source->info->id);
    if (copy->to.region && target != own &&
        !(own->executor->peers->are_linked && device_reaches(own->info, target->info)))
        return refuse(status, CODE_FAILED_PRECONDITION, "%s has no peer access to %s",
                      own->info->id, target->info->id);
    if (to->memory == from->memory && to->start < from->end && from->start < to->end)
        return invalid(status, "the source and the destination overlap");
    return true;
}

static struct command *build(struct draft *draft, const Devmux__Request *request,
                             struct status *status)
{
    const Devmux__Copy *wanted = request->copy;
    struct backend_copy copy = {.width = wanted->width,
                                .rows = wanted->rows ? wanted->rows : 1,
                                .slices = wanted->slices ? wanted->slices : 1,
                                .is_bulk = wanted->is_bulk};
    if (!copy.width)
        return command_new(&mark_command, draft, 0);
    if (!use_side(draft, wanted->to, ACCESS_WRITE, &copy, &copy.to, status) ||
        !use_side(draft, wanted->from, ACCESS_READ, &copy, &copy.from, status) ||
        !check_sides(draft, &copy, status)) {
        status_prefix(status, "copy");
        return NULL;
    }
    struct command *command = command_new(&copy_command, draft, 0);
    ((struct copy *)command)->work = copy;
    command->amount = copy.width * copy.rows * copy.slices;
    command->passes_stalls = !copy.to.region || !copy.from.region;
    command->is_staged = (draft->uses[0].memory->untracked || draft->uses[1].memory->untracked) &&
                         command->amount == copy.width;
    command->is_bulk = copy.is_bulk;
    return command;
}

/* NULL if both sides are tensors. */
static const struct use *host_use(const struct command *command)
{
    const struct backend_copy *copy = work_of(command);
    return !copy->to.region ? &command->uses[0] : !copy->from.region ? &command->uses[1] : NULL;
}

static bool is_prepared(const struct command *command)
{
    const struct use *host = host_use(command);
    return !host || host_buffer_prepare(host->memory, host->end);
}

static bool submit(const struct command *command, const struct stream *stream,
                   struct status *status)
{
    struct backend_copy copy = *work_of(command);
    const struct use *host = host_use(command);
    return (!host || host_buffer_locate(host->memory, host->start, host->end,
                                        copy.to.region ? &copy.from : &copy.to, status)) &&
           stream->tenant->device->backend->copy(stream->vendor, &copy, status);
}

static struct command_name describe(const struct command *command)
{
    if (!work_of(command)->to.region)
        return (struct command_name){"copy to the host"};
    if (!work_of(command)->from.region)
        return (struct command_name){"copy to the device"};
    if (command->uses[0].memory->object.tenant != command->uses[1].memory->object.tenant)
        return (struct command_name){"copy to a peer"};
    return (struct command_name){"copy within the device"};
}

static struct row_layout rows_of(const struct command *command, const struct use *use)
{
    const struct backend_copy *copy = work_of(command);
    const struct backend_place *place = use->access & ACCESS_WRITE ? &copy->to : &copy->from;
    return (struct row_layout){copy->width, copy->rows, copy->slices, place->row_pitch,
                               place->slice_pitch};
}

/* NULL if only the driver can reach it. */
static char *address_of(const struct backend *backend, const struct backend_place *place)
{
    if (!place->region)
        return place->host;
    char *bytes = backend->region_bytes(place->region);
    return bytes ? bytes + place->offset : NULL;
}

static bool can_run_on_loop(const struct command *command, const struct backend *backend)
{
    return address_of(backend, &work_of(command)->to) &&
           address_of(backend, &work_of(command)->from);
}

/* `start` and `end` count the bytes that are copied, as if the rows had no gaps. */
static void run_on_loop(const struct command *command, const struct backend *backend,
                        uint64_t start, uint64_t end)
{
    const struct backend_copy *copy = work_of(command);
    char *to = address_of(backend, &copy->to);
    const char *from = address_of(backend, &copy->from);
    struct row_layout to_rows = rows_of(command, &command->uses[0]);
    struct row_layout from_rows = rows_of(command, &command->uses[1]);
    for (uint64_t size = 0; start < end; start += size) {
        uint64_t row = start / copy->width;
        uint64_t column = start % copy->width;
        size = MIN(copy->width - column, end - start);
        (copy->is_bulk ? bulk_copy : memcpy)(to + row_offset(&to_rows, row) + column,
                                             from + row_offset(&from_rows, row) + column, size);
    }
}

const struct command_type copy_command = {
    .name = "copy",
    .size = sizeof(struct copy),
    .work = WORK_TRANSFER,
    .ends_batch = true,
    .is_recordable = true,
    .build = build,
    .is_prepared = is_prepared,
    .submit = submit,
    .describe = describe,
    .rows_of = rows_of,
    .can_run_on_loop = can_run_on_loop,
    .run_on_loop = run_on_loop,
};
