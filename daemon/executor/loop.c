/* What the loop does each turn, and when it sleeps. On its own thread, or on the standby's. */
#include "daemon/executor/loop.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <utlist.h>

#include "backends/lull.h"
#include "daemon/executor/allocation.h"
#include "daemon/executor/commands/peers.h"
#include "daemon/executor/connection.h"
#include "daemon/executor/core/attachment.h"
#include "daemon/executor/core/driver_call.h"
#include "daemon/executor/core/fallbacks.h"
#include "daemon/executor/core/inquiry.h"
#include "daemon/executor/core/trace_buffer.h"
#include "daemon/executor/handover.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/meter.h"
#include "daemon/executor/objects/module_cache.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/objects/regions.h"
#include "daemon/executor/objects/slab_map.h"
#include "daemon/executor/orders.h"
#include "daemon/executor/queue/admit.h"
#include "daemon/executor/queue/lulls.h"
#include "daemon/executor/queue/retire.h"
#include "daemon/executor/queue/stream.h"
#include "daemon/executor/queue/turns.h"
#include "daemon/executor/queue/watchdog.h"
#include "daemon/executor/resources.h"
#include "daemon/executor/suspension.h"
#include "daemon/topology.h"
#include "proto/base/spin.h"

#define SOCKET_INTERVAL (50 * MICROSECOND) /* while the rings keep it busy */
#define RING_IDLE_TIME (200 * MICROSECOND)
#define STEP_ASIDE_INTERVAL MILLISECOND
#define TRACE_DELAY (10 * MILLISECOND)
#define SETTLE_TIME (250 * MILLISECOND)

/* While work is in flight, since a driver may skip its callback after an error. */
#define POLL_INTERVAL (100 * MILLISECOND)

static void retry_shortages(struct executor *executor)
{
    executor->poller.retry_ns = 0;
    if (executor->uplink.channel.shortage)
        poller_flush(&executor->poller, &executor->uplink.channel);
    for (struct attachment *each = executor->attachments; each; each = each->next)
        if (each->transport.channel.shortage)
            poller_flush(&executor->poller, &each->transport.channel);
}

static void on_event(struct executor *executor, const struct epoll_event *event)
{
    struct channel *channel = event->data.ptr;
    if (!channel) {
        eventfd_t count = 0;
        eventfd_read(executor->poller.wake_fd, &count);
        return;
    }
    if (event->events & EPOLLOUT)
        poller_flush(&executor->poller, channel);
    if (channel == &executor->uplink.channel)
        orders_serve(executor);
    else
        attachment_wake(CONTAINER_OF(channel, struct attachment, transport.channel));
}

static void poll_sockets(struct executor *executor, int timeout_ms)
{
    struct epoll_event events[64];
    int count = epoll_wait(executor->poller.epoll_fd, events, LENGTH(events), timeout_ms);
    for (int i = 0; i < count; i++)
        on_event(executor, &events[i]);
}

/* The order may have come during a stuck call. It is obeyed once no batch is open. */
static void resume_handover(struct executor *executor)
{
    if (handover_is_due(executor) && !driver_is_stuck(executor))
        handover_write(executor);
}

/* Turns are judged only after an admit step has seen all that there is, retired work included. */
static bool run_driver(struct executor *executor)
{
    bool active = false;
    struct device *end = executor->devices + executor->device_count;
    for (struct device *device = executor->devices; device < end; device++) {
        if (device->module_cache->searches) {
            module_cache_serve(device);
            active = true;
        }
    }
    do {
        admit_commands(executor);
        for (struct device *device = executor->devices; device < end; device++)
            active |= retire_commands(device);
        resume_handover(executor);
        for (struct device *device = executor->devices; device < end && !executor->may_admit;
             device++)
            turns_serve(device);
    } while (executor->may_admit);
    return active;
}

/* An admit step in which nobody asks for the device, so that turns go to other executors. */
static void run_without_driver(struct executor *executor)
{
    for (size_t i = 0; i < executor->device_count; i++) {
        scheduler_begin(&executor->devices[i].scheduler);
        turns_serve(&executor->devices[i]);
    }
}

static bool run_devices(struct executor *executor)
{
    bool active = false;
    if (driver_is_stuck(executor))
        run_without_driver(executor);
    else
        active = run_driver(executor);
    if (executor->has_plugin)
        allocations_take_workspaces(executor);
    struct device *end = executor->devices + executor->device_count;
    for (struct device *device = executor->devices; device < end; device++) {
        /* Later than the start of this turn, if the standby has had turns since. */
        uint64_t now = device->scheduler.now;
        if (device->memory->allocations)
            active |= allocations_serve(device, now);
        active |= resources_advance(device);
        if (device->trim_is_due && !frees_would_wait(executor)) {
            device->trim_is_due = false;
            regions_trim(device);
        }
        watchdog_check(device, now);
    }
    if (executor->paging.is_active)
        active |= suspension_serve(executor, executor->devices->scheduler.now);
    return active;
}

/* Returns whether anything happened after which a job is likely to send more. */
static bool turn(struct executor *executor, uint64_t now)
{
    bool active = false;
    standby_note_turn(&executor->standby);
    resume_handover(executor);
    executor->may_admit |= executor->awaits_calls;
    executor->awaits_calls = false;
    for (size_t i = 0; i < executor->device_count; i++) {
        struct scheduler *scheduler = &executor->devices[i].scheduler;
        scheduler->now = now;
        executor->may_admit |= scheduler->wake_ns && scheduler->wake_ns <= now;
    }
    struct attachment *attachment = NULL;
    struct attachment *next = NULL;
    DL_FOREACH_SAFE2(executor->awake, attachment, next, next_awake) {
        if (connection_serve(attachment)) {
            parking_serve(attachment);
            attachment->transport.active_ns = now;
            active = true;
        } else if (now - attachment->transport.active_ns > RING_IDLE_TIME) {
            attachment_doze(attachment);
        }
    }

    /* Orders that a request's handler has read ahead. */
    if (executor->uplink.orders)
        orders_serve(executor);
    fallbacks_report(executor);
    active |= workers_collect(&executor->workers);
    watchdog_check_builder(executor, now);
    active |= run_devices(executor);
    peers_check_group(executor, now);
    meter_serve(executor);
    inquiries_serve(executor);
    if (executor->poller.retry_ns && executor->poller.retry_ns <= now)
        retry_shortages(executor);
    trace_flush(executor, TRACE_DELAY);
    DL_FOREACH_SAFE(executor->ending, attachment, next)
        connection_try_finish(attachment);
    for (size_t i = 0; i < executor->device_count; i++)
        if (executor->devices[i].pool.surplus_count && !driver_is_stuck(executor))
            streams_destroy_surplus(&executor->devices[i]);
    return active;
}

static int patience_ms(const struct executor *executor, int longest_ms)
{
    uint64_t now = clock_now();
    uint64_t ns = driver_is_stuck(executor) || executor->charges || executor->inquiries ||
                          executor->paging.is_active || executor->workers.builder.outstanding
                      ? POLL_INTERVAL
                      : UINT64_MAX;
    if (trace_is_pending(executor))
        ns = TRACE_DELAY;
    if (executor->poller.retry_ns)
        ns = MIN(ns, CHANNEL_RETRY_TIME);
    for (const struct device *device = executor->devices;
         device < executor->devices + executor->device_count; device++) {
        if (device->busy_streams || device->memory->allocations || device->slab_map->errands ||
            turns_are_awaited(device))
            ns = MIN(ns, POLL_INTERVAL);
        if (device->scheduler.wake_ns)
            ns = MIN(ns, device->scheduler.wake_ns - MIN(now, device->scheduler.wake_ns));
    }
    return ns == UINT64_MAX ? longest_ms : (int)howmany(ns, MILLISECOND);
}

static void sleep_until_needed(struct executor *executor, int longest_ms)
{
    while (executor->awake)
        if (!attachment_doze(executor->awake))
            return;
    for (size_t i = 0; i < executor->device_count && !driver_is_stuck(executor); i++)
        retire_request_wake(&executor->devices[i]);
    poll_sockets(executor, patience_ms(executor, longest_ms));
}

/* The executor is stopping, and no call cancels the one that is stuck. */
static noreturn void leave_stuck_driver(struct executor *executor)
{
    while (executor->attachments)
        connection_dismiss(executor->attachments);
    _exit(EXIT_SUCCESS);
}

/* Without serving: a job that was seen to leave would have its unwritten bytes count as good. */
static void await_return(struct executor *executor)
{
    struct pollfd woken = {executor->poller.wake_fd, POLLIN, 0};
    while (standby_is_needed(&executor->standby))
        if (poll(&woken, 1, -1) == 1)
            eventfd_read(woken.fd, &(eventfd_t){0});
}

/* The loop, on the standby's thread, until the stuck call returns. */
static void stand_in(void *context)
{
    struct executor *executor = context;
    uint64_t served_ns = clock_now();
    executor->takeover = ++executor->tickets;
    poll_sockets(executor, 0);
    do {
        if (handover_is_due(executor)) {
            await_return(executor);
            break;
        }
        uint64_t now = clock_now();
        if (executor->uplink.is_closed)
            poller_remove(&executor->poller, &executor->uplink.channel);
        else
            served_ns = now;
        if (now - served_ns > SETTLE_TIME)
            leave_stuck_driver(executor);
        /* The call's return wakes it only once, and that may have been read already. */
        if (turn(executor, now) || !standby_is_needed(&executor->standby))
            poll_sockets(executor, 0);
        else
            sleep_until_needed(executor, -1);
    } while (standby_is_needed(&executor->standby));
    executor->may_admit = true;
}

bool loop_start_standby(struct executor *executor, struct status *status)
{
    lull_open(executor->poller.wake_fd);
    return standby_start(&executor->standby, executor->poller.wake_fd, stand_in, executor, status);
}

static bool kernels_need_the_cores(const struct executor *executor)
{
    const struct device *device = executor->devices;
    return device->info->is_cpu && device->scheduler.in_flight_ns >= SPIN_LONG_WAIT;
}

/*
 * Whether a spin would only take a core from kernels: they have long to run, and no job has sent
 * anything lately, or only one that is now asleep until some of them end.
 */
static bool spin_is_in_vain(const struct executor *executor)
{
    const struct attachment *job = executor->awake;
    const struct device *device = executor->devices;
    if (!kernels_need_the_cores(executor))
        return false;
    if (!job || job->next_awake)
        return !job;
    for (const struct stream *stream = device->busy_streams; stream; stream = stream->next)
        if (stream->attachment == job && stream_is_awaited(stream))
            return true;
    return false;
}

/*
 * Linux tends to keep two threads that wake each other on one CPU, even beside an idle one. They
 * then take turns, and neither gives way by yielding, which does little between cgroups or
 * sessions. So the loop leaves the CPU of a lone job, unless kernels need them all anyway.
 */
static void step_aside(const struct executor *executor, uint64_t now, uint64_t *moved_ns)
{
    const struct attachment *job = executor->awake;
    if (now - *moved_ns < STEP_ASIDE_INTERVAL || !job || job->next_awake ||
        !job->transport.ring.memory || kernels_need_the_cores(executor) ||
        job->transport.ring.memory->job_cpu != (uint64_t)sched_getcpu() + 1)
        return;
    topology_leave_cpu();
    *moved_ns = clock_now();
}

void loop_run(struct executor *executor)
{
    orders_serve(executor);

    struct spin_history spins = {0};
    uint64_t active_ns = 0;
    uint64_t polled_ns = 0;
    uint64_t moved_ns = 0;
    while (!executor->uplink.is_closed) {
        uint64_t now = clock_now();
        bool has_yielded = false;
        bool active = turn(executor, now);
        /* What a ring or the device brings during the yield comes before another system call. */
        if (!active && !spin_is_in_vain(executor) &&
            (has_yielded = spin_again(&spins, active_ns, &now)))
            active = turn(executor, now);
        if (active) {
            step_aside(executor, now, &moved_ns);
            active_ns = clock_now();
            if (now - polled_ns < SOCKET_INTERVAL)
                continue;
        }
        if (active || has_yielded)
            poll_sockets(executor, 0);
        else
            sleep_until_needed(executor, -1);
        polled_ns = now;
    }
}

bool loop_settle(struct executor *executor)
{
    poller_remove(&executor->poller, &executor->uplink.channel);
    for (uint64_t start = clock_now(); clock_now() - start < SETTLE_TIME;) {
        turn(executor, clock_now());
        if (!executor->ending && workers_are_idle(&executor->workers))
            return true;
        sleep_until_needed(executor, POLL_INTERVAL / MILLISECOND);
    }
    return false;
}
