/* Loading a plugin, on the builder, and serving it, on its own threads. */
#include "daemon/executor/objects/loaded_plugin.h"

#include <dlfcn.h>
#include <limits.h>

#include "daemon/executor/base/team_damper.h"
#include "daemon/plugin_library.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"

/* A process has one, since its library's state is the process's. */
static struct loaded_plugin {
    char path[PATH_MAX];

    /* The builder's. */
    bool was_opened;
    struct status failure;
    const devmux_plugin *opened;
    team_function *with_team;

    const devmux_plugin *plugin; /* `opened`, once the loop has heard of it */
    pthread_mutex_t running, replying;
    bool shares_cores;         /* with its jobs */
    struct team_damper damper; /* under `running` */
} loaded = {.running = PTHREAD_MUTEX_INITIALIZER, .replying = PTHREAD_MUTEX_INITIALIZER};

struct loading {
    struct task task;
    struct call call; /* has no attachment if nobody waits */
    const devmux_plugin *plugin;
    struct status failure;
};

static devmux_plugin_block *take_block(const devmux_plugin_call *call, uint64_t size,
                                       bool is_at_rest, devmux_plugin_error *error)
{
    struct status status;
    struct plugin_run *run = (struct plugin_run *)call;
    struct workspace *workspace =
        workspace_acquire(run->tenant, size ? size : 1, is_at_rest, &status);
    if (workspace)
        return &workspace->block;
    run->shortage = status.reason;
    error->code = (int)status.code;
    snprintf(error->message, sizeof error->message, "%s", status.message);
    return NULL;
}

static devmux_plugin_block *acquire(const devmux_plugin_call *call, uint64_t size,
                                    devmux_plugin_error *error)
{
    return take_block(call, size, false, error);
}

static devmux_plugin_block *acquire_at_rest(const devmux_plugin_call *call, uint64_t size,
                                            devmux_plugin_error *error)
{
    return take_block(call, size, true, error);
}

static void release(devmux_plugin_block *block)
{
    workspace_release((struct workspace *)block);
}

static bool hand_over(const devmux_plugin_call *call, devmux_plugin_block *block)
{
    struct plugin_run *run = (struct plugin_run *)call;
    pthread_mutex_lock(&loaded.replying);
    bool ok = call->wants_reply && run->result_count < MAX_CALL_USES;
    if (ok)
        APPEND(run->results, run->result_count) = (struct workspace *)block;
    pthread_mutex_unlock(&loaded.replying);
    return ok;
}

static bool reply(const devmux_plugin_call *call, const void *data, size_t size)
{
    struct plugin_run *run = (struct plugin_run *)call;
    if (!call->wants_reply || size > MAX_CALL_REPLY)
        return false;
    pthread_mutex_lock(&loaded.replying);
    free(run->reply.data);
    run->reply = (ProtobufCBinaryData){size, size ? memcpy(must(malloc(size)), data, size) : NULL};
    pthread_mutex_unlock(&loaded.replying);
    return true;
}

static bool take_error(const devmux_plugin_error *error, enum reason shortage,
                       struct status *status)
{
    bool is_code = error->code > CODE_OK && error->code <= CODE_UNAUTHENTICATED;
    enum code code = is_code ? (enum code)error->code : CODE_UNKNOWN;
    return fail_as(status, code, code == CODE_RESOURCE_EXHAUSTED ? shortage : REASON_OWN_FAULT,
                   "%.*s", (int)sizeof error->message, error->message);
}

static bool open_library(struct status *status)
{
    static const devmux_plugin_services services = {
        DEVMUX_PLUGIN_ABI, sizeof services, acquire, release, hand_over, reply, acquire_at_rest};
    void *library = dlopen(loaded.path, RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return fail(status, CODE_UNAVAILABLE, "%s", dlerror());
    loaded.was_opened = true;
    __typeof__(devmux_plugin_open) *open = dlsym(library, "devmux_plugin_open");
    if (!open)
        return fail(status, CODE_FAILED_PRECONDITION, "it does not define devmux_plugin_open");
    devmux_plugin_error error = {0};
    const devmux_plugin *plugin = open(&services, &error);
    if (!plugin)
        return take_error(&error, REASON_NONE, status);
    if (plugin->abi != DEVMUX_PLUGIN_ABI)
        return fail(status, CODE_FAILED_PRECONDITION,
                    "it was built for version %u of the interface, and this daemon has version %d",
                    plugin->abi, DEVMUX_PLUGIN_ABI);
    if (!plugin->identity || !plugin->run)
        return fail(status, CODE_FAILED_PRECONDITION, "it gives no identity, or nothing to run");
    /* It is what `omp parallel` compiles to, and LLVM's and Intel's runtimes have it too. */
    loaded.with_team = dlsym(library, "GOMP_parallel");
    loaded.opened = plugin;
    return true;
}

/* A library that was not there is looked for again, since it may have been built meanwhile. */
static void load(struct task *task)
{
    struct loading *loading = (struct loading *)task;
    if (!loaded.was_opened && !open_library(&loaded.failure))
        status_prefix(&loaded.failure, "the plugin %s does not load", loaded.path);
    loading->plugin = loaded.opened;
    loading->failure = loaded.failure;
}

static void finish_loading(struct task *task)
{
    AUTO_FREE struct loading *loading = (struct loading *)task;
    if (!loaded.plugin)
        loaded.plugin = loading->plugin;
    if (loading->call.attachment)
        call_answer_prepared(loading->call, loading->plugin ? loading->plugin->identity : NULL,
                             &loading->failure);
}

static void start_loading(struct executor *executor, struct call call)
{
    struct loading *loading = NEW(struct loading);
    *loading = (struct loading){{.run = load, .done = finish_loading}, call};
    worker_push(&executor->workers.builder, &loading->task);
}

void loaded_plugin_start(struct executor *executor, const char *folder)
{
    plugin_library_path(loaded.path, folder, executor->backend->name);
    executor->has_plugin = true;
    loaded.shares_cores = executor->backend->rest;
    start_loading(executor, (struct call){0});
}

bool loaded_plugin_check(const struct executor *executor, struct status *status)
{
    if (!executor->has_plugin)
        return refuse(status, CODE_FAILED_PRECONDITION, "the device was opened without a plugin");
    return loaded.plugin || refuse(status, CODE_FAILED_PRECONDITION,
                                   "the plugin is not loaded; devmux_plugin_load comes first");
}

bool loaded_plugin_prepare(struct call call, struct status *status)
{
    struct executor *executor = call.attachment->executor;
    if (!executor->has_plugin)
        return loaded_plugin_check(executor, status);
    if (loaded.plugin)
        call_answer_prepared(call, loaded.plugin->identity, NULL);
    else
        start_loading(executor, call);
    return true;
}

static void damp_team(const devmux_plugin_call *call, uint64_t started_ns)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < call->use_count; i++)
        bytes += call->uses[i].size;
    team_damper_note(&loaded.damper, started_ns, clock_now(), bytes);
    team_damper_apply(&loaded.damper, loaded.with_team);
}

bool loaded_plugin_run(struct plugin_run *run, uint64_t *started_ns, struct status *status)
{
    if (pthread_mutex_trylock(&loaded.running) != 0) {
        pthread_mutex_lock(&loaded.running);
        *started_ns = clock_now();
    }
    workspaces_note_caller(run->tenant);
    devmux_plugin_error error;
    error.code = 0;
    error.message[0] = '\0';
    bool ok = loaded.plugin->run(&run->call, &error);
    if (loaded.shares_cores && loaded.with_team)
        damp_team(&run->call, *started_ns);
    pthread_mutex_unlock(&loaded.running);
    return ok || take_error(&error, run->shortage, status);
}

team_function *loaded_plugin_team(void)
{
    return loaded.plugin ? loaded.with_team : NULL;
}
