/* `devctl top`: bars on a terminal, through ncurses, and elsewhere the tables again and again. */
#include <curses.h>
#include <inttypes.h>
#include <langinfo.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "client/devctl/devices.h"
#include "client/devctl/jobs.h"
#include "client/devctl/output.h"
#include "client/devctl/process.h"
#include "client/devctl/watch.h"
#include "client/support/environment.h"
#include "proto/base/clock.h"
#include "proto/model/requested_limits.h"

/* How soon a signal is noticed while keys are waited for. */
#define LOOK_INTERVAL (200 * MILLISECOND)

enum {
    JOB_TEXT_COLUMNS = 59, /* of a job's row, apart from its bar and its name */
    JOB_NAME_COLUMNS = 28, /* that the bar leaves, if it can */
    DEVICE_TEXT_COLUMNS = 46,
};

struct screen {
    int line;     /* of the whole view, that is being drawn */
    int scrolled; /* lines of it that are out of sight above */
    bool is_shown;
};

/* The terminal's first row is the title's. */
static void begin_line(struct screen *screen)
{
    int row = 1 + screen->line++ - screen->scrolled;
    screen->is_shown = row >= 1 && move(row, 0) == OK;
}

/* What does not fit the line is left out. */
PRINTF_LIKE(3, 4) static void put(struct screen *screen, attr_t style, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    int row = getcury(stdscr);
    attrset(style);
    for (const char *at = text; *at && screen->is_shown; at++)
        screen->is_shown = addch((unsigned char)*at) == OK && getcury(stdscr) == row;
    if (getcury(stdscr) != row)
        mvhline(row + 1, 0, ' ', COLS);
}

static void put_word(struct screen *screen, int width, const char *word)
{
    put(screen, COLOR_PAIR(colour_of(word)), "%-*s", width, word);
}

/* `more` follows `share` in another colour and shape. Any use at all takes a cell. */
static void put_bar(struct screen *screen, int width, enum colour colour, double share, double more)
{
    bool is_unicode = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    int first = share > 0 ? MAX((int)(MIN(share, 1) * width + 0.5), share >= 0.005) : 0;
    int second = more > 0 ? first + (int)(MIN(more, 1) * width + 0.5) : 0;
    put(screen, A_NORMAL, "[");
    for (int i = 0; i < width; i++) {
        if (i < first)
            put(screen, COLOR_PAIR(colour), "%s", is_unicode ? "■" : "|");
        else if (i < second)
            put(screen, COLOR_PAIR(YELLOW), "%s", is_unicode ? "□" : ":");
        else
            put(screen, A_NORMAL, "%c", isnan(share) ? '?' : ' ');
    }
    put(screen, A_NORMAL, "]");
}

static void draw_heading(struct screen *screen, const struct device_view *device)
{
    const struct sensors *sensors = &device->sensors;
    begin_line(screen);
    put(screen, A_BOLD, "%s  ", device->info->id);
    put_word(screen, 0, device->health);
    if (!isnan(sensors->celsius))
        put(screen, A_NORMAL, "  %.0f C", sensors->celsius);
    if (!isnan(sensors->watts))
        put(screen, A_NORMAL, "  %.0f W", sensors->watts);
    if (strcmp(device->load->hardware, device->info->id) != 0)
        put(screen, A_NORMAL, "  same hardware as %s", device->load->hardware);
    put(screen, A_NORMAL, "  %s", device->info->name);
}

static void draw_device(struct screen *screen, const struct device_view *device)
{
    int width = MAX(MIN(COLS - DEVICE_TEXT_COLUMNS, 60), 10);
    double size = (double)MAX(device->load->memory_bytes, 1);
    draw_heading(screen, device);
    begin_line(screen);
    put(screen, A_NORMAL, "  busy   ");
    put_bar(screen, width, GREEN, device->busy, 0);
    put(screen, A_NORMAL, " %s", format_known(100 * device->busy, "%").text);
    begin_line(screen);
    put(screen, A_NORMAL, "  memory ");
    put_bar(screen, width, BLUE, (double)device->load->memory_used_bytes / size,
            device->outside_bytes / size);
    put(screen, A_NORMAL, " %s", format_size(device->load->memory_used_bytes).text);
    if (device->outside_bytes > 0)
        put(screen, COLOR_PAIR(YELLOW), " + %s", format_known_size(device->outside_bytes).text);
    put(screen, A_NORMAL, " of %s", format_size(device->load->memory_bytes).text);
}

static int job_bar_width(void)
{
    return MAX(MIN(COLS - JOB_TEXT_COLUMNS - JOB_NAME_COLUMNS, 30), 5);
}

static void put_load(struct screen *screen, double busy, uint64_t bytes, uint64_t queued)
{
    put_bar(screen, job_bar_width(), GREEN, busy, 0);
    put(screen, A_NORMAL, " %4s %10s %6" PRIu64 " ", format_known(100 * busy, "%").text,
        format_size(bytes).text, queued);
}

/* One that does not fit loses its start, since scripts differ at the end: python3 train_b.py. */
static void put_name(struct screen *screen, const char *name)
{
    size_t room = (size_t)MAX(COLS - JOB_TEXT_COLUMNS - job_bar_width(), 4);
    const char *end = strlen(name) <= room ? name : name + strlen(name) - (room - 2);
    while ((*end & 0xC0) == 0x80)
        end++;
    put(screen, A_NORMAL, "%s%s", end == name ? "" : "..", end);
}

static void draw_job(struct screen *screen, const Devmux__JobList *list, const Devmux__Job *job)
{
    const Devmux__Usage *usage = job_usage(job);
    begin_line(screen);
    put(screen, A_NORMAL, "%7" PRIu32 " %-8.8s %-6s ", job->pid, user_name(job->uid).text,
        priority_name(job->priority));
    put_word(screen, 9, job_state(job));
    put_load(screen, busy_share(usage->busy, job->stale), usage->memory_bytes,
             usage->queued_commands);
    put_name(screen, job->name);
    struct process process = process_of(list, job);
    if (*process.container) {
        begin_line(screen);
        put(screen, A_DIM, "%7s in container %s", "", process.container);
    }
}

static void draw_jobs(struct screen *screen, const Devmux__JobList *list,
                      const struct device_view *device)
{
    if (!device->info->attachments)
        return;
    begin_line(screen);
    put(screen, A_DIM, "%7s %-8s %-6s %-9s%*s %10s %6s %s", "PID", "USER", "CLASS", "STATE",
        job_bar_width() + 7, "BUSY", "MEMORY", "QUEUED", "COMMAND");
    for (size_t i = 0; i < list->n_jobs; i++)
        if (strcmp(list->jobs[i]->device, device->info->id) == 0)
            draw_job(screen, list, list->jobs[i]);
    for (size_t i = 0; i < device->load->n_users; i++) {
        const Devmux__UserLoad *user = device->load->users[i];
        if (!is_hidden(list, user))
            continue;
        begin_line(screen);
        put(screen, A_NORMAL, "%8s %-8.8s %-6s %-8s", "-", user_name(user->uid).text, "-", "-");
        put_load(screen, busy_share(user->busy, user->stale), user->memory_bytes,
                 user->queued_commands);
        put(screen, A_NORMAL, "(%" PRIu32 " job%s)", user->attachments,
            user->attachments == 1 ? "" : "s");
    }
}

static void draw(struct screen *screen, const struct snapshot *snapshot)
{
    erase();
    screen->line = 0;
    for (size_t i = 0; i < snapshot->device_count; i++) {
        begin_line(screen);
        draw_device(screen, &snapshot->devices[i]);
        draw_jobs(screen, snapshot->jobs, &snapshot->devices[i]);
    }
    char now[16];
    struct tm parts;
    strftime(now, sizeof now, "%T", localtime_r(&(time_t){time(NULL)}, &parts));
    char title[128];
    snprintf(title, sizeof title, " devmux  %s  %zu device%s   q quits%s", now,
             snapshot->device_count, snapshot->device_count == 1 ? "" : "s",
             screen->line >= LINES ? ", arrows scroll" : "");
    attrset(A_REVERSE);
    mvhline(0, 0, ' ' | A_REVERSE, COLS);
    mvaddnstr(0, 0, title, COLS);
    refresh();
}

static int scroll_step(int key)
{
    switch (key) {
    case KEY_DOWN:
    case 'j':
        return 1;
    case KEY_UP:
    case 'k':
        return -1;
    case KEY_NPAGE:
    case ' ':
        return LINES - 2;
    case KEY_PPAGE:
        return 2 - LINES;
    default:
        return 0;
    }
}

/* Until `end`. False if the user has had enough. */
static bool show(struct screen *screen, const struct snapshot *snapshot, uint64_t end)
{
    draw(screen, snapshot);
    for (uint64_t now = clock_now();; now = clock_now()) {
        int scrolled = screen->scrolled;
        int wait_ms = (int)howmany(MIN(end - MIN(end, now), LOOK_INTERVAL), MILLISECOND);
        timeout(wait_ms);
        int key = getch();
        /* An input that has ended does not make getch wait. */
        uint64_t left = key == ERR && !isatty(STDIN_FILENO) ? wait_ms * MILLISECOND : 0;
        if (key == 'q' || watch_wait(left))
            return false;
        screen->scrolled = MAX(MIN(scrolled + scroll_step(key), screen->line + 1 - LINES), 0);
        if (key == KEY_RESIZE || screen->scrolled != scrolled)
            draw(screen, snapshot);
        if (clock_now() >= end)
            return true;
    }
}

static SCREEN *open_terminal(void)
{
    const char *type = environment("TERM");
    SCREEN *terminal = isatty(STDOUT_FILENO) && type && strcmp(type, "dumb") != 0
                           ? newterm(NULL, stdout, stdin)
                           : NULL;
    if (!terminal)
        return NULL;
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    if (output_has_colour() && start_color() == OK && use_default_colors() == OK)
        for (int colour = RED; colour <= BLUE; colour++)
            init_pair((short)colour, (short)colour, -1);
    return terminal;
}

static bool print_frame(const struct invocation *invocation, const struct snapshot *snapshot,
                        struct status *status)
{
    if (invocation->json)
        return json_print_line(json_pack("{so so}", "devices", devices_json(snapshot), "jobs",
                                         jobs_json(snapshot->jobs)),
                               status);
    devices_print(snapshot);
    putchar('\n');
    jobs_print(snapshot->jobs, false);
    putchar('\n');
    return output_flush(status);
}

bool verb_top(struct invocation *invocation, struct status *status)
{
    uint64_t interval_ns = SECOND;
    uint64_t count = UINT64_MAX;
    invocation->administers = true;
    if (invocation->count && !parse_count(invocation->count, INT32_MAX, &count, status))
        return fail_within(status, "--count");
    if (!parse_period("--interval", invocation->interval, &interval_ns, status) ||
        !invocation_connect(invocation, status))
        return false;
    watch_signals(NULL);
    watch_interrupt_calls();
    SCREEN *terminal = invocation->json || invocation->count ? NULL : open_terminal();
    struct screen screen = {0};
    bool ok = true;
    for (bool goes_on = true; ok && goes_on && count--;) {
        uint64_t end = clock_now() + interval_ns;
        SNAPSHOT(snapshot);
        ok = snapshot_take(invocation, &snapshot, status) &&
             (terminal || print_frame(invocation, &snapshot, status));
        uint64_t now = clock_now();
        if (ok && count)
            goes_on = terminal ? show(&screen, &snapshot, end) : !watch_wait(end - MIN(end, now));
    }
    if (terminal) {
        endwin();
        delscreen(terminal);
    }
    return ok || status->reason == REASON_INTERRUPTED;
}
