/* Turns, as messages and one timer. The supervisor's loop. */
#include "daemon/supervisor/sharing/arbitration.h"

#include <sys/param.h>

#include "daemon/supervisor/state/records.h"
#include "proto/base/clock.h"

static struct arbiter *arbiter_of(const struct cached_executor *executor, size_t index)
{
    return &executor->key.devices[index]->physical->arbiter;
}

/* Before anything that may end a turn, and after a grant. */
static void touch_holders(const struct arbiter *arbiter)
{
    journal_touch(&CONTAINER_OF(arbiter, struct node_device, own.arbiter)->item);
    for (const struct executor_device *each = arbiter->holders; each; each = each->next) {
        journal_touch(&((const struct cached_executor *)each->executor)->item);
        if (each->holder)
            job_attachment_touch(CONTAINER_OF(each->holder, struct job_tenant, tenant)->attachment);
    }
}

static void carry_out(const struct arbiter *arbiter, struct ruling ruling)
{
    struct cached_executor *executor = (struct cached_executor *)ruling.device->executor;
    Devmux__Turn turn = arbiter_turn(arbiter, ruling);
    turn.device = (uint32_t)(ruling.device - executor->executor_devices);
    if (ruling.holder)
        turn.attachment = CONTAINER_OF(ruling.holder, struct job_tenant, tenant)->attachment->id;
    Devmux__Order order =
        ruling.action == RULE_GRANT ? ORDER(TURN, turn, &turn) : ORDER(RECALL, recall, &turn);
    child_order(executor->child, &order, -1);
    touch_holders(arbiter);
}

static void on_timer(uv_timer_t *timer);

/* The timer is set for the earliest that any device has asked, so it may find nothing to do. */
static void settle(struct node *node, struct arbiter *arbiter)
{
    uint64_t now = clock_now();
    struct ruling ruling;
    touch_holders(arbiter);
    while ((ruling = arbiter_rule(arbiter, now)).action != RULE_WAIT)
        carry_out(arbiter, ruling);
    uv_timer_t *timer = &node->arbitration;
    uint64_t ms = howmany(ruling.wake_ns - MIN(now, ruling.wake_ns), MILLISECOND);
    if (ruling.wake_ns && !node->stopping &&
        (!uv_is_active((uv_handle_t *)timer) || ms < uv_timer_get_due_in(timer)))
        uv_timer_start(timer, on_timer, ms, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct node *node = timer->loop->data;
    for (size_t i = 0; i < node->inventory.list.n_devices; i++)
        settle(node, &node->inventory.devices[i].own.arbiter);
}

static void join(struct job_attachment *attachment)
{
    struct cached_executor *executor = attachment->executor;
    const struct terms *terms = &attachment->terms;
    struct tenant_terms tenant_terms = {attachment->principal, terms->weight,
                                        terms->priority,       terms->job_cap,
                                        terms->user_cap,       &attachment->budgets};
    for (size_t i = 0; i < executor->key.device_count; i++) {
        struct arbiter_tenant *tenant = &attachment->tenants[i].tenant;
        executor->executor_devices[i].executor = executor;
        arbiter_join(arbiter_of(executor, i), tenant, &executor->executor_devices[i], tenant_terms,
                     clock_now());
        if (attachment->tenants[i].wanted)
            arbiter_want(arbiter_of(executor, i), tenant, clock_now());
    }
    job_attachment_touch(attachment);
}

void arbitration_join(struct job_attachment *attachment)
{
    join(attachment);
    for (size_t i = 0; i < attachment->executor->key.device_count; i++)
        settle(attachment->executor->node, arbiter_of(attachment->executor, i));
}

void arbitration_resume(struct node *node)
{
    for (struct cached_executor *executor = node->executors; executor; executor = executor->next)
        for (struct job_attachment *each = executor->attachments; each; each = each->next)
            join(each);
    on_timer(&node->arbitration);
}

void arbitration_leave(struct job_attachment *attachment)
{
    const struct cached_executor *executor = attachment->executor;
    for (size_t i = 0; i < executor->key.device_count; i++) {
        struct job_tenant *tenant = &attachment->tenants[i];
        tenant->wanted = tenant->tenant.fair.node.is_active;
        arbiter_leave(arbiter_of(executor, i), &tenant->tenant, clock_now());
        settle(executor->node, arbiter_of(executor, i));
    }
}

bool arbitration_hear(struct cached_executor *executor, const Devmux__Demand *demand,
                      struct status *status)
{
    size_t index = demand->device;
    if (index >= executor->key.device_count ||
        (demand->ends_turn && executor->executor_devices[index].state == HAS_NO_TURN))
        return invalid(status, "it gave back a turn that it did not have");
    struct arbiter *arbiter = arbiter_of(executor, index);
    struct job_attachment *attachment = job_attachment_find(executor, demand->attachment);
    if (attachment)
        attachment->tenants[index].wanted = demand->wants;
    touch_holders(arbiter);
    arbiter_hear(arbiter, &executor->executor_devices[index],
                 attachment ? &attachment->tenants[index].tenant : NULL, demand, clock_now());
    settle(executor->node, arbiter);
    return true;
}

void arbitration_forget(struct cached_executor *executor)
{
    for (size_t i = 0; i < executor->key.device_count; i++)
        arbiter_release(arbiter_of(executor, i), &executor->executor_devices[i], clock_now());
    for (size_t i = 0; i < executor->key.device_count; i++)
        settle(executor->node, arbiter_of(executor, i));
}
