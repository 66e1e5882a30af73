/* Instantiating and destroying graphs. The executor's loop, except make_plan. */
#include "daemon/executor/commands/graph.h"

#include <sys/param.h>

#include "daemon/executor/commands/builders.h"
#include "daemon/executor/core/kept_request.h"
#include "daemon/executor/objects/device_memory.h"
#include "daemon/executor/objects/parking.h"
#include "daemon/executor/queue/vendor_graph.h"
#include "proto/base/heap.h"

enum {
    BYTES_PER_TURN = MAX_LOOP_FRAME /* of nodes, so a small request takes one turn */
};

/* A large graph's nodes are added over many turns of the loop, and planned on the decoder. */
struct instantiation {
    struct task task;
    struct call call;
    struct kept_request *kept;
    struct graph *graph;
    struct plan_use *uses;
};

/* A graph owns its memory as a handle does: an allocation must not wait for it to be freed. */
static void released(struct object *object, bool is_released)
{
    struct graph *graph = (struct graph *)object;
    for (uint32_t i = 0; is_released && i < graph->use_count; i++)
        object_disown(&graph->uses[i].memory->object);
}

static void destroy(struct object *object)
{
    struct graph *graph = (struct graph *)object;
    graph_steps_free(graph->steps);
    for (size_t i = 0; i < graph->node_count; i++) {
        command_free(graph->nodes[i].model);
        free(graph->nodes[i].bindings);
    }
    object->tenant->attachment->graph_nodes -= graph->node_count;
    free(graph->nodes);
    free(graph->placements);
    free(graph->uses);
    free(graph);
}

const struct object_type graph_type = {"graph", false, released, destroy};

static bool add_node(struct graph *graph, ProtobufCBinaryData packed, struct arena *arena,
                     struct status *status)
{
    struct frame frame = {.data = packed.data, .size = packed.len};
    const Devmux__Request *request =
        frame_decode(&frame, &devmux__request__descriptor, arena, status);
    if (!request)
        return false;
    const struct command_type *type = command_type_for(request);
    if (!type || !type->is_recordable)
        return invalid(status,
                       "a graph holds launches, copies, fills, GEMMs and random fills only");
    struct draft draft;
    draft_init(&draft, graph->object.tenant);
    struct command *model = type->build(&draft, request, status);
    if (!model)
        return false;
    graph->nodes[graph->node_count++] = (struct graph_node){model};
    graph->object.tenant->attachment->graph_nodes++;
    return true;
}

static bool add_binding(struct graph *graph, const Devmux__Binding *binding, struct status *status)
{
    if (binding->node >= graph->node_count || !binding->variable ||
        binding->variable > MAX_GRAPH_VARIABLES)
        return invalid(status, "a binding names no node, or no variable from 1 to %d",
                       MAX_GRAPH_VARIABLES);
    struct graph_node *node = &graph->nodes[binding->node];
    const struct command *model = node->model;

    if (!command_takes_time(model))
        return true;
    if (!model->type->has_slot || !model->type->has_slot(model, binding->slot) ||
        node->binding_count == MAX_ARGUMENTS)
        return invalid(status, "a binding names no scalar of node %u", binding->node + 1);
    APPEND(node->bindings, node->binding_count) =
        (struct graph_binding){binding->slot, binding->variable};
    return true;
}

/* Numbers the memories in the order met, and widens each one's hull. */
static struct plan_use note_use(struct graph *graph, const struct use *use)
{
    struct memory *memory = use->memory;
    if (memory->graph_index >= graph->use_count ||
        graph->uses[memory->graph_index].memory != memory) {
        memory->graph_index = graph->use_count;
        APPEND(graph->uses, graph->use_count) = *use;
        object_own(&memory->object);
    }
    struct use *hull = &graph->uses[memory->graph_index];
    hull->start = MIN(hull->start, use->start);
    hull->end = MAX(hull->end, use->end);
    hull->access |= use->access;
    return (struct plan_use){memory->graph_index, use->access & ACCESS_WRITE, use->start, use->end};
}

static struct plan_use *note_uses(struct graph *graph)
{
    size_t total = 0;
    for (size_t i = 0; i < graph->node_count; i++)
        total += graph->nodes[i].model->use_count;
    struct plan_use *uses = NEW_ARRAY(struct plan_use, total);
    graph->placements = NEW_ARRAY(struct plan_node, graph->node_count);
    struct plan_use *next = uses;
    for (size_t i = 0; i < graph->node_count; i++) {
        const struct command *model = graph->nodes[i].model;
        graph->placements[i] = (struct plan_node){.uses = next, .use_count = model->use_count};
        for (uint32_t j = 0; j < model->use_count; j++)
            *next++ = note_use(graph, &model->uses[j]);
    }
    return uses;
}

/* Each node follows the one before it on its lane, and those that it waits for on others. */
static void order_steps(struct graph *graph)
{
    uint32_t *lanes[MAX_GRAPH_LANES]; /* the index of the node at each position */
    uint32_t lengths[MAX_GRAPH_LANES] = {0};
    for (uint32_t lane = 0; lane < MAX_GRAPH_LANES; lane++)
        lanes[lane] = NEW_ARRAY(uint32_t, graph->plan.lengths[lane] + 1);
    for (uint32_t i = 0; i < graph->node_count; i++) {
        const struct plan_node *placement = &graph->placements[i];
        struct backend_step *order = &graph->steps->items[i].order;
        for (uint32_t lane = 0; lane < MAX_GRAPH_LANES; lane++) {
            uint32_t position = lane == placement->lane ? lengths[lane] : placement->waits[lane];
            if (position)
                order->after[order->after_count++] = lanes[lane][position];
        }
        lanes[placement->lane][++lengths[placement->lane]] = i;
    }
    for (uint32_t lane = 0; lane < MAX_GRAPH_LANES; lane++)
        free(lanes[lane]);
}

/* The vendor's graph has the branches, so the replay needs only one stream. */
static void put_on_one_lane(struct graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++)
        graph->placements[i] = (struct plan_node){0};
    graph->plan.lane_count = 1;
    graph->plan.lengths[0] = (uint32_t)graph->node_count;
}

static bool follows_directly(const struct plan_node *node, const struct plan_node *before)
{
    static const uint32_t none[MAX_GRAPH_LANES];
    return node->lane == before->lane && !before->is_awaited &&
           memcmp(node->waits, none, sizeof none) == 0;
}

/* A library's calls stay outside the vendor's graph, and need the lanes to overlap. */
static void plan_steps(struct graph *graph)
{
    bool calls_library = false;
    for (size_t i = 0; i < graph->node_count; i++)
        calls_library |= graph->nodes[i].model->calls_library;
    order_steps(graph);
    if (!calls_library)
        put_on_one_lane(graph);
    for (size_t i = 0; i < graph->node_count; i++) {
        struct command *model = graph->nodes[i].model;
        struct graph_step *step = model->step = &graph->steps->items[i];
        step->has_variables = graph->nodes[i].binding_count;
        step->is_apart = model->calls_library || !command_takes_time(model);
        step->starts_run =
            !i || !follows_directly(&graph->placements[i], &graph->placements[i - 1]);
    }
    graph_steps_find_runs(graph->steps);
}

static void make_plan(struct task *task)
{
    struct graph *graph = ((struct instantiation *)task)->graph;
    graph->plan = graph_plan(graph->placements, graph->node_count, graph->use_count);
    graph->branches = graph->plan.lane_count;
    if (graph->steps)
        plan_steps(graph);
    /* Or a lane that waits for the node would wait for the rest of its batch too. */
    for (size_t i = 0; i < graph->node_count; i++)
        graph->nodes[i].model->needs_marker = graph->placements[i].is_awaited;
}

static void answer(struct call call, const struct graph *graph)
{
    /* The first lane also has the commands that open and close a replay. */
    uint32_t commands[MAX_GRAPH_LANES];
    memcpy(commands, graph->plan.lengths, sizeof commands);
    commands[0] += 2;
    Devmux__GraphPlan plan = DEVMUX__GRAPH_PLAN__INIT;
    plan.commands = commands;
    plan.n_commands = graph->plan.lane_count;
    plan.branches = graph->branches;
    plan.waits = graph->plan.waits;
    plan.dropped_waits = graph->plan.dropped_waits;
    Devmux__Reply reply = REPLY(PLAN, plan, &plan);
    call_answer(call, &reply, NULL);
}

static void finish(struct instantiation *instantiation)
{
    kept_request_resume_sender(instantiation->kept);
    kept_request_release(instantiation->kept);
    free(instantiation->uses);
    free(instantiation);
}

static void publish(struct task *task)
{
    struct instantiation *instantiation = (struct instantiation *)task;
    uint64_t handle = instantiation->kept->request->create_graph->handle;
    struct status status;
    if (object_publish(&instantiation->graph->object, handle, &status))
        answer(instantiation->call, instantiation->graph);
    else
        call_answer(instantiation->call, NULL, &status);
    finish(instantiation);
}

/* With the last of them, the bindings too. */
static bool add_some_nodes(struct graph *graph, const Devmux__CreateGraph *wanted,
                           struct status *status)
{
    AUTO_FREE struct arena *arena = NEW(struct arena);
    bool ok = true;
    for (size_t i = graph->node_count, bytes = 0;
         ok && i < wanted->n_nodes && bytes <= BYTES_PER_TURN; bytes += wanted->nodes[i++].len)
        ok = add_node(graph, wanted->nodes[i], arena, status) ||
             fail_within(status, "node %zu", i + 1);
    arena_clear(arena);
    for (size_t i = 0; ok && graph->node_count == wanted->n_nodes && i < wanted->n_bindings; i++)
        ok = add_binding(graph, wanted->bindings[i], status);
    return ok;
}

static void take_turn(struct task *task)
{
    struct instantiation *instantiation = (struct instantiation *)task;
    const Devmux__CreateGraph *wanted = instantiation->kept->request->create_graph;
    struct graph *graph = instantiation->graph;
    struct status status;
    if (!add_some_nodes(graph, wanted, &status)) {
        object_release(&graph->object);
        call_answer(instantiation->call, NULL, &status);
        finish(instantiation);
        return;
    }
    *task = (struct task){.done = take_turn};
    if (graph->node_count == wanted->n_nodes) {
        instantiation->uses = note_uses(graph);
        graph->steps = graph_steps_new(graph->object.tenant, graph->node_count);
        *task = (struct task){.run = make_plan, .done = publish};
    }
    kept_request_work(instantiation->kept, task);
}

bool graph_create(struct call call, const Devmux__Request *request, int fd, struct status *status)
{
    (void)fd;
    const Devmux__CreateGraph *wanted = request->create_graph;
    if (wanted->n_nodes > MAX_GRAPH_NODES ||
        call.attachment->graph_nodes + wanted->n_nodes > MAX_KEPT_GRAPH_NODES)
        return over_limit(status,
                          "a graph has at most %d nodes, and an attachment's graphs %d in all",
                          MAX_GRAPH_NODES, MAX_KEPT_GRAPH_NODES);
    parking_recall(call.attachment); /* a replay must not find a new tensor in an old one's place */
    struct graph *graph = NEW(struct graph);
    object_init(&graph->object, &graph_type, call.tenant);
    graph->nodes = must(reallocarray(NULL, wanted->n_nodes + 1, sizeof *graph->nodes));
    struct instantiation *instantiation = NEW(struct instantiation);
    *instantiation =
        (struct instantiation){.call = call, kept_request_keep(call.attachment, request), graph};
    kept_request_pause_sender(instantiation->kept);
    take_turn(&instantiation->task);
    return true;
}
