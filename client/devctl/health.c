/*
 * `devctl health`. Each device is checked on a thread, in an executor of its own: that tests the
 * driver's opening of it too, and a fault there ends nobody's job.
 */
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "client/devctl/devices.h"
#include "client/devctl/output.h"
#include "client/devctl/snapshot.h"
#include "client/devctl/watch.h"
#include "client/support/api_status.h"
#include "proto/base/clock.h"
#include "proto/model/device_name.h"

#define USUAL_TIMEOUT (30 * SECOND)

enum {
    WORDS = 1 << 18,
    CHECKS_AT_ONCE = 8,
    FACTOR = 40503,
};

static const char source[] = "kernel void health(global uint *x, uint factor)"
                             "{ uint i = get_global_id(0); x[i] = x[i] * factor + i; }";

struct check {
    const struct device_view *device;
    const Devmux__Device *after; /* its description once the checks have ended */
    devmux_client *client;
    pthread_t thread;
    bool has_thread, passed;
    const char *step;
    uint64_t elapsed_ns;
    struct status failure;
};

static bool did(struct check *check, const char *step, devmux_code code)
{
    check->step = step;
    return api_succeeded(code, &check->failure);
}

static uint32_t word_at(uint32_t i)
{
    return (i + 1) * UINT32_C(2654435761);
}

static bool compare(struct check *check, const uint32_t *words, bool computed)
{
    for (uint32_t i = 0; i < WORDS; i++) {
        uint32_t expected = computed ? word_at(i) * FACTOR + i : word_at(i);
        if (words[i] != expected)
            return fail(&check->failure, CODE_DATA_LOSS, "%s gave 0x%08x for word %u, not 0x%08x",
                        computed ? "the kernel" : "a copy", words[i], i, expected);
    }
    return true;
}

/* At the highest priority allowed, so that a busy device is not taken for a dead one. */
static devmux_code open_apart(struct check *check, devmux_device **device)
{
    devmux_device_options options = {sizeof options, .flags = DEVMUX_DEVICE_PRIVATE};
    devmux_code code = DEVMUX_PERMISSION_DENIED;
    for (options.priority = DEVMUX_PRIORITY_HIGH;
         code == DEVMUX_PERMISSION_DENIED && options.priority >= DEVMUX_PRIORITY_LOW;
         options.priority--)
        code = devmux_device_open(check->client, check->device->info->id, &options, device);
    return code;
}

static bool exercise(struct check *check, uint32_t *words)
{
    size_t size = WORDS * sizeof *words;
    devmux_device *device = NULL;
    devmux_tensor *first = NULL;
    devmux_tensor *second = NULL;
    devmux_module *module = NULL;
    devmux_kernel *kernel = NULL;
    for (uint32_t i = 0; i < WORDS; i++)
        words[i] = word_at(i);
    bool ok =
        did(check, "opening", open_apart(check, &device)) &&
        did(check, "allocating",
            devmux_tensor_create(device, DEVMUX_U32, DEVMUX_SHAPE(WORDS), &first)) &&
        did(check, "allocating",
            devmux_tensor_create(device, DEVMUX_U32, DEVMUX_SHAPE(WORDS), &second)) &&
        did(check, "copying", devmux_tensor_write(first, words, size)) &&
        did(check, "copying", devmux_tensor_copy(second, first)) &&
        did(check, "copying", devmux_tensor_read(second, memset(words, 0, size), size)) &&
        compare(check, words, false) &&
        did(check, "compiling", devmux_module_compile(device, source, NULL, &module)) &&
        did(check, "compiling", devmux_module_kernel(module, "health", &kernel)) &&
        did(check, "running a kernel",
            devmux_launch(kernel, DEVMUX_RANGE(WORDS), DEVMUX_ARGS(second, (uint32_t)FACTOR))) &&
        did(check, "running a kernel", devmux_tensor_read(second, words, size)) &&
        (!check->device->info->runs_kernels || compare(check, words, true));
    devmux_device_close(device);
    return ok;
}

static void *run_check(void *context)
{
    struct check *check = context;
    uint64_t start = clock_now();
    const struct sensors *sensors = &check->device->sensors;
    AUTO_FREE uint32_t *words = malloc(WORDS * sizeof *words);
    if (sensors->is_lost)
        (void)fail(&check->failure, CODE_UNAVAILABLE, "the GPU has fallen off the bus");
    else if (sensors->uncorrected_errors > 0)
        (void)fail(&check->failure, CODE_DATA_LOSS,
                   "uncorrected memory errors: %.0f; reset the GPU with its vendor's tool",
                   sensors->uncorrected_errors);
    else
        check->passed = words ? exercise(check, words) : out_of_memory(&check->failure);
    check->elapsed_ns = clock_now() - start;
    return NULL;
}

/* Disconnecting ends every call that still waits. */
static bool run_together(struct invocation *invocation, struct check *checks, size_t count,
                         uint64_t timeout_ns, struct status *status)
{
    if (!invocation_connect(invocation, status))
        return false;
    for (struct check *check = checks; check < checks + count; check++) {
        check->client = invocation->client;
        check->has_thread = pthread_create(&check->thread, NULL, run_check, check) == 0 ||
                            over_limit(&check->failure, "cannot start a thread");
    }
    /* On the wall clock, since ThreadSanitizer does not know pthread_clockjoin_np. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t end = (uint64_t)now.tv_nsec + timeout_ns;
    struct timespec deadline = {now.tv_sec + (time_t)(end / SECOND), (long)(end % SECOND)};
    for (struct check *check = checks; check < checks + count; check++)
        check->has_thread =
            check->has_thread && pthread_timedjoin_np(check->thread, NULL, &deadline);
    invocation_disconnect(invocation);
    for (struct check *check = checks; check < checks + count; check++)
        if (check->has_thread && pthread_join(check->thread, NULL) == 0 && !check->passed)
            (void)fail(&check->failure, CODE_DEADLINE_EXCEEDED, "still %s after %s",
                       check->step ? check->step : "starting", format_duration(timeout_ns).text);
    return true;
}

/* A device that is full, draining or not ours may well be sound. */
static const char *result_of(const struct check *check)
{
    const struct status *failure = &check->failure;
    if (check->passed)
        return "ok";
    return failure->code == CODE_RESOURCE_EXHAUSTED || failure->code == CODE_PERMISSION_DENIED ||
                   failure->reason == REASON_DRAINING
               ? "skipped"
               : "failed";
}

static const char *detail_of(const struct check *check)
{
    if (!check->passed)
        return check->failure.message;
    return check->device->info->runs_kernels ? "copies and a kernel gave the right results"
                                             : "copies gave the right results; it runs no kernels";
}

static void print_fallbacks(const struct check *checks, size_t count)
{
    const char *gap = "\n";
    for (const struct check *check = checks; check < checks + count; check++) {
        for (size_t i = 0; i < check->after->n_support; i++) {
            const Devmux__Support *one = check->after->support[i];
            if (*one->fallback) {
                printf("%s%s has a fallback for %s: %s\n", gap, check->after->id, one->feature,
                       one->fallback);
                gap = "";
            }
        }
    }
}

static bool report(const struct invocation *invocation, const struct check *checks, size_t count,
                   bool healthy, struct status *status)
{
    if (invocation->json) {
        json_t *devices = json_array();
        for (const struct check *check = checks; check < checks + count; check++) {
            json_t *fields = json_pack("{ss ss ss sI}", "id", check->device->info->id, "result",
                                       result_of(check), "detail", detail_of(check), "elapsed_ns",
                                       (json_int_t)check->elapsed_ns);
            support_add_json(fields, check->after);
            json_array_append_new(devices, fields);
        }
        return json_print(json_pack("{sb so}", "healthy", healthy, "devices", devices), status);
    }
    struct libscols_table *table =
        table_new((const char *const[]){"DEVICE", "RESULT", ">TIME", "DETAIL", NULL});
    for (const struct check *check = checks; check < checks + count; check++) {
        struct libscols_line *row = table_add_row(table);
        row_add(row, "%s", check->device->info->id);
        row_add_word(row, result_of(check));
        row_add(row, "%s", format_duration(check->elapsed_ns).text);
        row_add(row, "%s", detail_of(check));
    }
    table_print(table);
    print_fallbacks(checks, count);
    return output_flush(status);
}

static bool judge(struct invocation *invocation, const struct check *checks, size_t count,
                  struct status *status)
{
    size_t passed = 0;
    size_t failed = 0;
    size_t forbidden = 0;
    for (const struct check *check = checks; check < checks + count; check++) {
        if (!check->passed && check->failure.reason == REASON_NO_DAEMON)
            return *status = check->failure, false;
        passed += check->passed;
        failed += strcmp(result_of(check), "failed") == 0;
        forbidden += !check->passed && check->failure.code == CODE_PERMISSION_DENIED;
    }
    if (!report(invocation, checks, count, passed && !failed, status))
        return false;
    if (passed && !failed)
        return true;
    invocation->failure_status = failed || !count     ? EXIT_UNHEALTHY
                                 : forbidden == count ? EXIT_NO_PERMISSION
                                                      : EXIT_BUSY;
    if (!count)
        return fail(status, CODE_UNAVAILABLE, "the node has no devices; devctl list says why");
    if (!failed)
        return fail(status, CODE_UNAVAILABLE, "no device could be checked");
    return fail(status, CODE_UNAVAILABLE, "%zu of %zu devices failed the check", failed, count);
}

/* Whether the driver pins memory is known only once something has used the device. */
static void describe_again(struct invocation *invocation, struct check *checks, size_t count,
                           struct answer *answer)
{
    struct status ignored;
    const Devmux__DeviceList *list =
        devices_fetch(invocation, answer, &ignored) ? answer->reply->devices : NULL;
    for (struct check *check = checks; check < checks + count; check++) {
        check->after = check->device->info;
        for (size_t i = 0; list && i < list->n_devices; i++)
            if (strcmp(list->devices[i]->id, check->after->id) == 0)
                check->after = list->devices[i];
    }
}

bool verb_health(struct invocation *invocation, struct status *status)
{
    uint64_t timeout_ns = USUAL_TIMEOUT;
    const char *name = invocation->operands[0];
    struct device_name pattern;
    ANSWER(named);
    SNAPSHOT(snapshot);
    /* So that the node's health check needs no grant. */
    invocation->administers = true;
    if (!parse_period("--timeout", invocation->timeout, &timeout_ns, status) ||
        !device_name_parse(name ? name : "", &pattern, status) ||
        (name && !invocation_find_device(invocation, name, &named, status)) ||
        !snapshot_take(invocation, &snapshot, status))
        return false;
    AUTO_FREE struct check *checks = calloc(snapshot.device_count + 1, sizeof *checks);
    if (!checks)
        return out_of_memory(status);
    size_t count = 0;
    for (size_t i = 0; i < snapshot.device_count; i++)
        if (device_name_matches(&pattern, snapshot.devices[i].info))
            checks[count++].device = &snapshot.devices[i];
    for (size_t done = 0; done < count; done += CHECKS_AT_ONCE)
        if (!run_together(invocation, checks + done, MIN(count - done, CHECKS_AT_ONCE), timeout_ns,
                          status))
            return false;
    ANSWER(latest);
    describe_again(invocation, checks, count, &latest);
    return judge(invocation, checks, count, status);
}
