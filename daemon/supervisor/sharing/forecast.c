/* The swap policy's view of the ledger, the reservations and the quotas. The supervisor's loop. */
#include "daemon/supervisor/sharing/forecast.h"

#include <sys/param.h>

#include "daemon/supervisor/sharing/domain_room.h"
#include "daemon/supervisor/sharing/reservation_fit.h"
#include "daemon/supervisor/sharing/residences.h"
#include "daemon/supervisor/sharing/room.h"
#include "daemon/supervisor/state/records.h"
#include "proto/base/heap.h"

#define SURVEY_TIME (3 * SECOND)

struct forecast {
    struct swap_scene scene;
    const struct asker *asker;
};

static struct physical_device *hardware(const struct cached_executor *executor, size_t index)
{
    return executor->key.devices[index]->physical;
}

struct asker asker_of_attachment(const struct job_attachment *attachment)
{
    const struct cached_executor *executor = attachment->executor;
    return (struct asker){executor->node,
                          &attachment->residence.swap,
                          executor->key.devices,
                          executor->key.device_count,
                          attachment->residence.since_id,
                          .attachment = attachment};
}

bool asker_meets(const struct asker *asker, const struct cached_executor *executor)
{
    for (size_t i = 0; i < asker->device_count; i++)
        for (size_t j = 0; j < executor->key.device_count; j++)
            if (asker->devices[i]->physical == hardware(executor, j))
                return true;
    return false;
}

bool executor_ignores_surveys(const struct cached_executor *executor, uint64_t now)
{
    return executor->survey.answered_id < executor->survey.asked_id &&
           now > executor->survey.asked_ns + SURVEY_TIME;
}

/* What it needs on the hardware of its executor's device `index`, which may be several devices'. */
static uint64_t forecast_need(const struct job_attachment *asker, size_t index)
{
    uint64_t total = 0;
    for (size_t i = 0; i < asker->executor->key.device_count; i++)
        if (hardware(asker->executor, i) == hardware(asker->executor, index))
            total += residence_need(asker, i);
    return total;
}

/* What its process has suspended there must be able to come back beside what it asks for. */
static uint64_t suspended_beside(const struct job_attachment *asker, size_t index)
{
    uint64_t total = 0;
    for (const struct cached_executor *executor = asker->executor->node->executors;
         executor && asker->residence.short_bytes; executor = executor->next)
        for (const struct job_attachment *each = executor->attachments; each; each = each->next)
            for (size_t i = 0; i < executor->key.device_count; i++)
                if (each != asker && each->process == asker->process && !each->ending &&
                    each->residence.swap.place == SWAP_SUSPENDED &&
                    hardware(executor, i) == hardware(asker->executor, index))
                    total += each->tenants[i].vacant_bytes;
    return total;
}

static bool has_room(const struct job_attachment *asker, bool ever)
{
    const struct cached_executor *executor = asker->executor;
    for (size_t i = 0; i < executor->key.device_count; i++) {
        const struct physical_device *device = hardware(executor, i);
        uint64_t need = forecast_need(asker, i);
        uint64_t beside = ever ? suspended_beside(asker, i) : device->swap.earmarked_bytes;
        if (need > ledger_assured(&device->ledger, executor->key.holder) &&
            (need + beside >
                 room_for(executor, i) + room_going(executor->node, device, executor->key.holder) ||
             need > domain_room(executor, i)))
            return false;
    }
    return true;
}

bool forecast_has_room(const struct job_attachment *asker)
{
    return has_room(asker, false);
}

static bool is_going(const struct job_attachment *attachment, uint64_t now)
{
    const struct residence_record *record = &attachment->residence;
    return record->swap.is_chosen ||
           ((attachment->ending || record->swap.place == SWAP_LEAVING) && now <= record->due_ns);
}

/* What is neither fixed nor any job's is in regions that are being freed or made. */
static uint64_t going_of(const struct cached_executor *executor, size_t index, uint64_t now)
{
    const struct held_memory *held = &executor->memory[index];
    if (!executor->ready || executor_ignores_surveys(executor, now))
        return 0;
    if (child_is_leaving(executor->child) || executor_is_idle(executor))
        return held_memory_bytes(held);
    uint64_t staying = held->fixed_bytes;
    for (const struct job_attachment *each = executor->attachments; each; each = each->next)
        staying += is_going(each, now) ? 0 : each->tenants[index].movable_bytes;
    return held->region_bytes - MIN(held->region_bytes, staying);
}

static void suppose(const struct forecast *forecast, bool is_on)
{
    for (struct cached_executor *each = forecast->asker->node->executors; each; each = each->next)
        for (size_t i = 0; i < each->key.device_count; i++)
            each->memory[i].going_bytes = is_on ? going_of(each, i, forecast->scene.now) : 0;
}

static bool fits(const struct swap_scene *scene, bool ever)
{
    const struct forecast *forecast = (const struct forecast *)scene;
    const struct asker *asker = forecast->asker;
    struct status why;
    suppose(forecast, true);
    bool has = asker->attachment ? has_room(asker->attachment, ever)
                                 : reservation_fit(asker->job, asker->wanted, &why) >= FITS;
    suppose(forecast, false);
    return has;
}

/* A CPU device's memory is the host's, so only what the node has beyond that is there for copies.
 */
static uint64_t host_room_for(const struct asker *asker)
{
    const struct config *config = asker->node->config;
    const Devmux__Device *info = asker->devices[0]->info;
    uint64_t room = residences_host_room(asker->node);
    uint64_t taken = info->memory_bytes + (config->suspend_memory - room);
    return info->is_cpu ? MIN(room, config->node_memory - MIN(config->node_memory, taken)) : room;
}

static bool is_rival(const struct job_attachment *attachment, const struct job_attachment *asker)
{
    for (size_t i = 0; attachment != asker && i < attachment->executor->key.device_count; i++)
        if (attachment->tenants[i].movable_bytes)
            return true;
    return false;
}

enum swap_verdict forecast_plan(const struct asker *asker, uint64_t now,
                                struct job_attachment ***chosen)
{
    struct forecast forecast = {
        {&asker->node->config->swap_rules, now, .host_room = host_room_for(asker), .fits = fits},
        asker};
    struct swap_scene *scene = &forecast.scene;
    for (size_t i = 0; i < asker->device_count; i++)
        scene->calm_until_ns =
            MAX(scene->calm_until_ns, asker->devices[i]->physical->swap.calm_until_ns);
    for (struct cached_executor *executor = asker->node->executors; executor;
         executor = executor->next) {
        if (!executor->ready || child_is_leaving(executor->child) ||
            executor_ignores_surveys(executor, now) || !asker_meets(asker, executor))
            continue;
        for (struct job_attachment *each = executor->attachments; each; each = each->next)
            if (is_rival(each, asker->attachment))
                APPEND(scene->rivals, scene->rival_count) = &each->residence.swap;
    }
    enum swap_verdict verdict = swap_plan(scene, asker->swap);
    size_t count = 0;
    for (size_t i = 0; i < scene->rival_count; i++) {
        if (verdict == SWAP_SUSPEND && scene->rivals[i]->is_chosen)
            APPEND(*chosen, count) =
                CONTAINER_OF(scene->rivals[i], struct job_attachment, residence.swap);
        scene->rivals[i]->is_chosen = false;
    }
    APPEND(*chosen, count) = NULL;
    free(scene->rivals);
    return verdict;
}
