/* `devctl ps`: a row for each attachment. */
#include "client/devctl/jobs.h"

#include <inttypes.h>
#include <string.h>

#include "client/devctl/output.h"
#include "client/devctl/process.h"
#include "client/devctl/reservations.h"
#include "proto/model/requested_limits.h"

enum {
    SHORT_CGROUP = 24, /* bytes of its end */
    CONTAINER_COLUMN = 8,
};

const Devmux__Usage *job_usage(const Devmux__Job *job)
{
    static const Devmux__Usage none = DEVMUX__USAGE__INIT;
    return job->usage ? job->usage : &none;
}

const char *job_state(const Devmux__Job *job)
{
    if (job->stale)
        return "stalled";
    if (job->ending)
        return "ending";
    if (job->suspended)
        return "suspended";
    if (job->awaits_memory)
        return "waiting";
    return job_usage(job)->queued_commands ? "busy" : "idle";
}

bool is_hidden(const Devmux__JobList *list, const Devmux__UserLoad *user)
{
    return user->attachments && !list->has_all_jobs &&
           !(list->n_jobs && list->jobs[0]->uid == user->uid);
}

static json_t *job_json(const Devmux__Job *job, const struct process *process)
{
    const Devmux__Usage *usage = job_usage(job);
    /* clang-format off */
    return json_pack("{sI sI ss so so so so so so ss so sb ss sI sI so sb ss so sI sI sb sI sI sI sI so}",
        "pid", (json_int_t)job->pid,
        "uid", (json_int_t)job->uid,
        "user", user_name(job->uid).text,
        "name", json_known_text(job->name),
        "command", json_known_text(job->command),
        "command_line", json_known_text(process->command_line),
        "cgroup", json_known_text(process->cgroup),
        "container", json_known_text(process->container),
        "container_id", json_known_text(process->container_id),
        "device", job->device,
        "group", json_known_text(job->group),
        "private", job->is_private,
        "priority", priority_name(job->priority),
        "weight", (json_int_t)job->weight,
        "executor_pid", (json_int_t)job->executor_pid,
        "release", json_known_text(job->release),
        "outdated", job->is_outdated,
        "state", job_state(job),
        "busy", json_known_number(busy_share(usage->busy, job->stale)),
        "memory_bytes", (json_int_t)usage->memory_bytes,
        "suspended_bytes", (json_int_t)usage->suspended_bytes,
        "awaits_memory", job->awaits_memory,
        "buffer_bytes", (json_int_t)usage->buffer_bytes,
        "device_time_ns", (json_int_t)usage->device_time_ns,
        "launches", (json_int_t)usage->launches,
        "queued_commands", (json_int_t)usage->queued_commands,
        "grant", json_known_text(job->grant));
    /* clang-format on */
}

json_t *jobs_json(const Devmux__JobList *list)
{
    json_t *jobs = json_array();
    for (size_t i = 0; i < list->n_jobs; i++) {
        struct process process = process_of(list, list->jobs[i]);
        json_array_append_new(jobs, job_json(list->jobs[i], &process));
    }
    return jobs;
}

static void add_cgroup(struct libscols_line *row, const char *cgroup, bool in_full)
{
    size_t length = strlen(cgroup);
    const char *end = in_full || length <= SHORT_CGROUP ? cgroup : cgroup + length - SHORT_CGROUP;
    while ((*end & 0xC0) == 0x80)
        end++;
    row_add(row, "%s%s", end == cgroup ? "" : "...", *end ? end : "-");
}

static void add_job(struct libscols_line *row, const Devmux__Job *job,
                    const struct process *process, bool in_full)
{
    const Devmux__Usage *usage = job_usage(job);
    row_add(row, "%" PRIu32, job->pid);
    row_add(row, "%s", user_name(job->uid).text);
    row_add(row, "%s", job->device);
    row_add(row, "%s", priority_name(job->priority));
    row_add_word(row, job_state(job));
    row_add(row, "%s", format_size(usage->memory_bytes + usage->suspended_bytes).text);
    row_add(row, "%s", format_known(100 * busy_share(usage->busy, job->stale), "%").text);
    row_add(row, "%" PRIu64, usage->queued_commands);
    row_add(row, "%s", *process->container ? process->container : "-");
    if (in_full) {
        row_add(row, "%" PRIu32, job->weight);
        row_add(row, "%s", job->is_private ? "(private)" : *job->group ? job->group : "-");
        row_add(row, "%s", format_duration(usage->device_time_ns).text);
        row_add(row, "%" PRIu64, usage->launches);
    }
    add_cgroup(row, process->cgroup, in_full);
    row_add(row, "%s%s", *job->release ? job->release : "-", job->is_outdated ? " (outdated)" : "");
    row_add(row, "%s", job->name);
    if (in_full)
        row_add(row, "%s", *process->command_line ? process->command_line : job->command);
}

/* Says how many such users there are. */
static size_t print_other_users(const Devmux__JobList *list)
{
    size_t count = 0;
    for (size_t i = 0; i < list->n_devices; i++) {
        for (size_t j = 0; j < list->devices[i]->n_users; j++) {
            const Devmux__UserLoad *user = list->devices[i]->users[j];
            if (is_hidden(list, user))
                printf("%s%s has %" PRIu32 " job%s on %s, with %s, %s busy\n",
                       !count++ && list->n_jobs ? "\n" : "", user_name(user->uid).text,
                       user->attachments, user->attachments == 1 ? "" : "s", list->devices[i]->id,
                       format_size(user->memory_bytes).text,
                       format_known(100 * busy_share(user->busy, user->stale), "%").text);
        }
    }
    return count;
}

void jobs_print(const Devmux__JobList *list, bool in_full)
{
#define FIRST_HEADINGS \
    ">PID", "USER", "DEVICE", "PRIORITY", "STATE", ">MEMORY", ">BUSY", ">QUEUED", "CONTAINER"
    static const char *const usual[] = {FIRST_HEADINGS, "CGROUP", "RELEASE", "COMMAND", NULL};
    static const char *const full[] = {FIRST_HEADINGS, ">WEIGHT", "GROUP", ">TIME",   ">LAUNCHES",
                                       "CGROUP",       "RELEASE", "NAME",  "COMMAND", NULL};
    struct libscols_table *table = table_new(in_full ? full : usual);
    struct libscols_column *containers = scols_table_get_column(table, CONTAINER_COLUMN);
    scols_column_set_flags(containers, SCOLS_FL_HIDDEN);
    for (size_t i = 0; i < list->n_jobs; i++) {
        struct process process = process_of(list, list->jobs[i]);
        add_job(table_add_row(table), list->jobs[i], &process, in_full);
        if (*process.container)
            scols_column_set_flags(containers, 0);
    }
    table_print(table);
    if (!print_other_users(list) && !list->n_jobs)
        puts("No jobs are attached.");
    reservations_print(list);
}

bool verb_ps(struct invocation *invocation, struct status *status)
{
    ANSWER(answer);
    invocation->administers = true;
    if (!jobs_fetch(invocation, &answer, status))
        return false;
    if (invocation->json)
        return json_print(json_pack("{so so so}", "jobs", jobs_json(answer.reply->jobs),
                                    "reservations", reservations_json(answer.reply->jobs, false),
                                    "waiting", reservations_json(answer.reply->jobs, true)),
                          status);
    jobs_print(answer.reply->jobs, invocation->in_full);
    return true;
}
