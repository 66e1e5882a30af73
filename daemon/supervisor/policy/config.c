/* Reading the configuration. Before the loop starts, or on one other thread. */
#include "daemon/supervisor/policy/config.h"

#include <ctype.h>
#include <ini.h>
#include <limits.h>

#include "backends/registry.h"
#include "daemon/log.h"
#include "daemon/sandbox/cgroup.h"
#include "daemon/supervisor/policy/accounts.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"
#include "proto/wire/frame.h"

#define DEFAULT_ACCOUNT "devmux"
#define DEFAULT_CACHE_DIR "/var/cache/devmux"
#define COMMENT_MARKS ";#"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    MAX_LINE = 8192,
    MAX_LINES = 100000,
    LEAST_CACHE_SIZE = 16 << 20,
    LEAST_EXECUTOR_MEMORY = 64 << 20,
    LEAST_EXECUTOR_PROCESSES = 16,
};

struct reader {
    const char *path;
    FILE *file;
    unsigned line;
    bool after_header;
    char section[MAX_LINE]; /* inih keeps 49 bytes of it, too few for a directory's group names */
    struct config *config;
    struct status *status; /* CODE_OK until the first error */
};

/* A line ends with LF, CR LF or CR. Were CR no end, a first comment would swallow such a file. */
static bool read_text(struct reader *reader, char *line, size_t size)
{
    int c = getc(reader->file);
    if (c == EOF)
        return false;
    if (++reader->line > MAX_LINES)
        return invalid(reader->status, "the file has more than %d lines", MAX_LINES);
    size_t length = 0;
    for (; c != EOF && c != '\n' && c != '\r'; c = getc(reader->file)) {
        if (!c)
            return invalid(reader->status, "the line has a NUL byte; save the file as UTF-8");
        if (length + 1 == size)
            return invalid(reader->status, "the line has over %zu bytes", length);
        line[length++] = (char)c;
    }
    line[length] = '\0';
    if (c == '\r' && (c = getc(reader->file)) != '\n')
        ungetc(c, reader->file);
    return true;
}

/* Up to `end`, after which comes the name of a user, a group or a kernel, whose case matters. */
static void fold_case(char *text, char end)
{
    for (; *text && *text != end; text++)
        *text = (char)tolower((unsigned char)*text);
}

/* inih would drop whatever follows the bracket. */
static bool read_header(struct reader *reader, const char *line)
{
    const char *name = strchr(line, '[') + 1;
    const char *end = strchr(name += strspn(name, " \t"), ']');
    if (!end)
        return invalid(reader->status, "the section's name has no ']'");
    const char *rest = end + 1 + strspn(end + 1, " \t");
    while (end > name && isblank((unsigned char)end[-1]))
        end--;
    snprintf(reader->section, sizeof reader->section, "%.*s", (int)(end - name), name);
    fold_case(reader->section, ':');
    return strchr(COMMENT_MARKS, *rest) ||
           invalid(reader->status, "'%s' belongs on a line of its own", rest);
}

/*
 * inih does not report a section without keys, and "[mock]" alone means something. So each header
 * is followed by a line of our own, with an empty key.
 */
static char *read_line(char *line, int size, void *context)
{
    struct reader *reader = context;
    if (reader->after_header) {
        reader->after_header = false;
        return memcpy(line, "=", sizeof "=");
    }
    if (!read_text(reader, line, (size_t)size))
        return NULL;
    reader->after_header = line[strspn(line, " \t\f\v" BYTE_ORDER_MARK)] == '[';
    return !reader->after_header || read_header(reader, line) ? line : NULL;
}

static bool set_account(struct multi_user *mode, const char *name, struct status *status)
{
    struct identity account;
    if (!account_identity(name, &account, status))
        return false;
    free(mode->account.groups);
    mode->account = account;
    for (size_t i = 0; account.uid && i < account.group_count; i++)
        if (!account.groups[i])
            return invalid(status, "'%s' is in root's group, and executors never are", name);
    return account.uid || invalid(status, "executors never run as root");
}

static bool check_path(const char *path, struct status *status)
{
    return (*path == '/' && strlen(path) < PATH_MAX / 2) ||
           invalid(status, "'%s' is not an absolute path", path);
}

static bool add_paths(struct multi_user *mode, const char *list, struct status *status)
{
    AUTO_FREE char *copy = copy_text(list);
    char *rest = NULL;
    for (char *path = strtok_r(copy, ", \t", &rest); path; path = strtok_r(NULL, ", \t", &rest)) {
        if (!check_path(path, status))
            return false;
        APPEND(mode->executor_paths, mode->executor_path_count) = copy_text(path);
    }
    return true;
}

/* An executor can read them, as if they were among its paths. */
static bool add_plugins(struct config *config, const char *list, struct status *status)
{
    struct multi_user *mode = &config->multi_user;
    size_t first = mode->executor_path_count;
    if (!add_paths(mode, list, status))
        return false;
    for (size_t i = first; i < mode->executor_path_count; i++) {
        char *folder = APPEND(config->plugins, config->plugin_count) = mode->executor_paths[i];
        for (size_t end = strlen(folder); end > 1 && folder[end - 1] == '/';)
            folder[--end] = '\0';
        if (strlen(folder) > MAX_PLUGIN_PATH)
            return invalid(status, "a plugin's path has at most %d bytes", MAX_PLUGIN_PATH);
    }
    return true;
}

static bool set_multi_user_key(struct multi_user *mode, const char *key, const char *value,
                               struct status *status)
{
    if (strcmp(key, "multi_user") == 0)
        return parse_switch(value, &mode->enabled, status);
    if (strcmp(key, "account") == 0)
        return set_account(mode, value, status);
    if (strcmp(key, "admin_group") == 0)
        return mode->has_admin_group = account_find_group(value, &mode->admin_group, status);
    if (strcmp(key, "cache_dir") == 0) {
        free(mode->cache_dir);
        return check_path(mode->cache_dir = copy_text(value), status);
    }
    if (strcmp(key, "cache_size") == 0)
        return parse_size(value, &mode->cache_size, status) &&
               (mode->cache_size >= LEAST_CACHE_SIZE ||
                invalid(status, "a cache needs %s at least, not %s",
                        format_size(LEAST_CACHE_SIZE).text, format_size(mode->cache_size).text));
    if (strcmp(key, "executor_memory") == 0)
        return parse_size(value, &mode->executor_memory, status) &&
               (mode->executor_memory >= LEAST_EXECUTOR_MEMORY ||
                invalid(status, "an executor needs %s at least, not %s",
                        format_size(LEAST_EXECUTOR_MEMORY).text,
                        format_size(mode->executor_memory).text));
    if (strcmp(key, "executor_processes") == 0)
        return parse_count(value, INT32_MAX, &mode->executor_processes, status) &&
               (mode->executor_processes >= LEAST_EXECUTOR_PROCESSES ||
                invalid(status, "an executor needs %d at least, since threads count",
                        LEAST_EXECUTOR_PROCESSES));
    if (strcmp(key, "executor_paths") == 0)
        return add_paths(mode, value, status);
    return invalid(status, "no such key; [daemon] has idle_timeout, start_timeout, stop_timeout, "
                           "compile_timeout, suspend_memory, suspend_idle, suspend_turn, plugins, "
                           "multi_user, account, admin_group, cache_dir, "
                           "cache_size, executor_memory, executor_processes and executor_paths");
}

static bool set_daemon_key(struct config *config, const char *key, const char *value,
                           struct status *status)
{
    if (strcmp(key, "idle_timeout") == 0)
        return parse_duration(value, &config->idle_timeout_ns, status);
    if (strcmp(key, "start_timeout") == 0)
        return parse_duration(value, &config->start_timeout_ns, status) &&
               (config->start_timeout_ns || invalid(status, "nothing can start in no time"));
    if (strcmp(key, "stop_timeout") == 0)
        return parse_duration(value, &config->stop_timeout_ns, status);
    if (strcmp(key, "compile_timeout") == 0)
        return parse_duration(value, &config->compile_timeout_ns, status) &&
               (config->compile_timeout_ns || invalid(status, "nothing can compile in no time"));
    if (strcmp(key, "suspend_memory") == 0)
        return parse_size(value, &config->suspend_memory, status) &&
               (config->suspend_memory <= config->node_memory ||
                invalid(status, "the node has only %s", format_size(config->node_memory).text));
    if (strcmp(key, "suspend_idle") == 0)
        return parse_duration(value, &config->swap_rules.idle_ns, status) &&
               (config->swap_rules.idle_ns || invalid(status, "no job is idle after no time"));
    if (strcmp(key, "suspend_turn") == 0)
        return parse_duration(value, &config->swap_rules.turn_ns, status) &&
               (config->swap_rules.turn_ns || invalid(status, "nothing can run in no time"));
    if (strcmp(key, "plugins") == 0)
        return add_plugins(config, value, status);
    return set_multi_user_key(&config->multi_user, key, value, status);
}

static bool set_platform_key(struct platform_config *platform, int32_t ordinal, const char *key,
                             const char *value, struct status *status)
{
    if (strcmp(key, "enabled") == 0 && ordinal < 0)
        return parse_switch(value, &platform->enabled, status);
    if (!platform->backend->check_setting)
        return invalid(status, "no such key in this section");

    Devmux__Setting setting = DEVMUX__SETTING__INIT;
    setting.ordinal = ordinal;
    setting.key = (char *)key;
    setting.value = (char *)value;
    if (!platform->backend->check_setting(&setting, status))
        return false;
    APPEND(platform->settings, platform->setting_count) = must(message_clone(&setting));
    return true;
}

/* "[mock]" or "[mock:2]". */
static struct platform_config *find_section(struct config *config, const char *section,
                                            int32_t *ordinal, struct status *status)
{
    size_t length = strcspn(section, ":");
    for (size_t i = 0; i < config->platform_count; i++) {
        const char *name = config->platforms[i].backend->name;
        uint64_t number = 0;
        if (strlen(name) != length || strncmp(name, section, length) != 0)
            continue;
        if (section[length] && !parse_count(section + length + 1, INT32_MAX, &number, status))
            return NULL;
        *ordinal = section[length] ? (int32_t)number : -1;
        return &config->platforms[i];
    }
    (void)invalid(status, "the sections are [daemon], a platform such as [opencl], a device such "
                          "as [mock:0], [default], [group:NAME] and [user:NAME], and those three "
                          "for a device, as in [default on cuda:0]");
    return NULL;
}

static bool apply(struct config *config, const char *section, const char *key, const char *value,
                  struct status *status)
{
    bool is_header = !*key && !*value;
    if (!*section && !is_header)
        return invalid(status, "a key belongs under a section, such as [daemon]");
    if (strcmp(section, "daemon") == 0)
        return is_header || set_daemon_key(config, key, value, status);
    if (policy_has_section(section))
        return policy_add(&config->policy, section, key, value, status);
    int32_t ordinal = -1;
    struct platform_config *platform = find_section(config, section, &ordinal, status);
    if (platform && is_header && ordinal < 0 && !platform->has_section)
        platform->enabled = platform->has_section = true;
    return platform && (is_header || set_platform_key(platform, ordinal, key, value, status));
}

static void note_doubt(struct reader *reader, const char *key, const char *value)
{
    struct config *config = reader->config;
    struct status doubt;
    if (!policy_has_section(reader->section) || policy_is_plausible(key, value, &doubt))
        return;
    status_prefix(&doubt, "%s:%u: %s", reader->path, reader->line, key);
    APPEND(config->doubts, config->doubt_count) = copy_text(doubt.message);
}

static int on_entry(void *context, const char *section, const char *written_key, const char *value)
{
    struct reader *reader = context;
    section = reader->section;
    AUTO_FREE char *key = copy_text(written_key);
    fold_case(key, '.');
    struct status failure;
    if (apply(reader->config, section, key, value, &failure)) {
        note_doubt(reader, key, value);
        return true;
    }
    *reader->status = failure;
    return *key ? fail_within(reader->status, "%s", key)
                : fail_within(reader->status, "[%s]", section);
}

static bool read_file(const char *path, struct config *config, struct status *status)
{
    struct status first_error = {0};
    struct reader reader = {
        .path = path, .file = fopen(path, "re"), .config = config, .status = &first_error};
    if (!reader.file)
        return fail(status, CODE_NOT_FOUND, "cannot read %s: %m", path);
    ini_max_line = MAX_LINE;
    ini_allow_multiline = false;
    ini_inline_comment_prefixes = COMMENT_MARKS;
    ini_stop_on_first_error = true;
    bool parsed = ini_parse_stream(read_line, &reader, on_entry, &reader) == 0;

    bool ok = false;
    if (ferror(reader.file))
        (void)fail(status, CODE_INVALID_ARGUMENT, "cannot read %s: %m", path);
    else if (first_error.code != CODE_OK)
        (void)invalid(status, "%s:%u: %s", path, reader.line, first_error.message);
    else
        ok = parsed || invalid(status, "%s:%u: expected [section] or key = value, in UTF-8", path,
                               reader.line);
    fclose(reader.file);
    return ok;
}

static bool complete(const char *path, struct multi_user *mode, struct status *status)
{
    if (!mode->cache_dir)
        mode->cache_dir = copy_text(DEFAULT_CACHE_DIR);
    return !mode->enabled || mode->account.groups || set_account(mode, DEFAULT_ACCOUNT, status) ||
           invalid(
               status,
               "%s: multi_user needs an account for the executors; make the user '" DEFAULT_ACCOUNT
               "', or set [daemon] account",
               path);
}

bool config_load(const char *path, struct config *config, struct status *status)
{
    uint64_t node_memory = cgroups_node_memory();
    struct config loaded = {.idle_timeout_ns = 300 * SECOND,
                            .start_timeout_ns = 60 * SECOND,
                            .stop_timeout_ns = 5 * SECOND,
                            .compile_timeout_ns = DEFAULT_COMPILE_SECONDS * SECOND,
                            .node_memory = node_memory,
                            .suspend_memory = node_memory / 4,
                            .swap_rules = {.idle_ns = SECOND, .turn_ns = 10 * SECOND}};
    for (const struct backend *const *backend = backends; *backend; backend++)
        APPEND(loaded.platforms, loaded.platform_count) =
            (struct platform_config){.backend = *backend, .enabled = !(*backend)->off_by_default};
    if (path && !(read_file(path, &loaded, status) && complete(path, &loaded.multi_user, status))) {
        config_clear(&loaded);
        return false;
    }
    *config = loaded;
    return true;
}

void config_log_doubts(const struct config *config)
{
    for (size_t i = 0; i < config->doubt_count; i++)
        log_notice("warning: %s", config->doubts[i]);
}

void config_clear(struct config *config)
{
    for (size_t i = 0; i < config->doubt_count; i++)
        free(config->doubts[i]);
    free(config->doubts);
    for (size_t i = 0; i < config->platform_count; i++) {
        for (size_t j = 0; j < config->platforms[i].setting_count; j++)
            message_free(config->platforms[i].settings[j]);
        free(config->platforms[i].settings);
    }
    free(config->platforms);
    for (size_t i = 0; i < config->multi_user.executor_path_count; i++)
        free(config->multi_user.executor_paths[i]);
    free(config->multi_user.executor_paths);
    free(config->plugins);
    free(config->multi_user.cache_dir);
    free(config->multi_user.account.groups);
    policy_clear(&config->policy);
    *config = (struct config){0};
}

const struct platform_config *config_platform(const struct config *config, const char *name,
                                              struct status *status)
{
    for (size_t i = 0; i < config->platform_count; i++)
        if (strcasecmp(config->platforms[i].backend->name, name) == 0)
            return &config->platforms[i];
    (void)refuse(status, CODE_NOT_FOUND, "there is no platform '%.200s'", name);
    return NULL;
}

bool config_find_plugin(const struct config *config, const char *wanted,
                        char folder[MAX_PLUGIN_PATH + 1], struct status *status)
{
    if (strlen(wanted) > MAX_PLUGIN_PATH)
        return invalid(status, "a plugin's path has at most %d bytes", MAX_PLUGIN_PATH);
    const char *found = *wanted == '/' && !config->multi_user.enabled ? wanted : NULL;
    char listed[512] = "";
    for (size_t i = 0; !found && i < config->plugin_count; i++) {
        const char *name = basename(config->plugins[i]);
        size_t length = strlen(listed);
        snprintf(listed + length, sizeof listed - length, "%s%s", i ? ", " : "", name);
        found = strcmp(name, basename(wanted)) == 0 ? config->plugins[i] : NULL;
    }
    if (found)
        return snprintf(folder, MAX_PLUGIN_PATH + 1, "%s", found);
    return refuse(status, config->multi_user.enabled ? CODE_PERMISSION_DENIED : CODE_NOT_FOUND,
                  "the daemon's configuration does not list the plugin '%.*s'; it lists %s",
                  MAX_NAME, basename(wanted), *listed ? listed : "none");
}
