/* devmux-bench: its command line, and the cases that it chooses. There is one thread. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/units.h"
#include "tests/bench/crowd.h"
#include "tests/bench/peer.h"
#include "tests/bench/report.h"
#include "tests/bench/run.h"

enum {
    EXIT_USAGE = 2
};

struct settings {
    const char *device;
    uint64_t runs;
    bool json, help;
    bool some_chosen;
    bool named[MOST_CASES], in_named_group[MOST_CASES];
};

static void print_help(void)
{
    puts("Usage: devmux-bench [OPTION...] [CASE...]\n\n"
         "Times each case through devmux and on a baseline, by turns, and checks the results.\n"
         "The baseline is the vendor's API unless the case names another. A CASE may be a group\n"
         "of cases. With none it runs all but those that upgrade the daemon, which takes six\n"
         "to eight minutes.\n\n"
         "Each case runs several times, in new processes. Its row gives the median run, and a 90%\n"
         "interval for the median. A target is met or missed only if the whole interval is on one\n"
         "side of it. Under a daemon of its own, as in the example, each run has new executors "
         "too.");
    for (size_t i = 0; i < case_count; i++) {
        if (!i || strcmp(cases[i].group, cases[i - 1].group) != 0)
            printf("\n%s\n", cases[i].group);
        printf("  %-19s %s\n", cases[i].name, cases[i].summary);
    }
    puts("\n"
         "  --device D     such as opencl:0 or GPU:0; default: $DEVMUX_DEVICE, else any\n"
         "  --json         print JSON, for scripts\n"
         "  --runs N       of each case, up to 101; default: 5, or more if they are short\n"
         "  --help         print this\n"
         "\n"
         "Exit status: 2 for a wrong command line, 1 for a wrong result or any other error.\n"
         "A missed target is no error.\n"
         "\n"
         "Example, with a daemon of its own:\n"
         "  devmuxd -- devmux-bench burst train");
}

static bool name_case(struct settings *settings, const char *name, struct status *status)
{
    bool is_known = false;
    for (size_t i = 0; i < case_count; i++) {
        bool is_case = strcmp(cases[i].name, name) == 0;
        bool is_group = strcmp(cases[i].group, name) == 0;
        settings->named[i] |= is_case;
        settings->in_named_group[i] |= is_group;
        is_known |= is_case || is_group;
    }
    settings->some_chosen = true;
    return is_known || invalid(status, "'%s' is not a case", name);
}

static bool parse_runs(const char *text, uint64_t *runs, struct status *status)
{
    return (parse_count(text, MOST_RUNS, runs, status) && *runs) ||
           invalid(status, "--runs takes a number from 1 to %d, and not '%s'", MOST_RUNS, text);
}

static bool parse_arguments(int argc, char **argv, struct settings *settings, struct status *status)
{
    static const struct option known[] = {
        {"device", required_argument, NULL, 'd'},
        {"json", no_argument, NULL, 'j'},
        {"runs", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    while (optind < argc) {
        const char *word = argv[optind];
        int option = getopt_long(argc, argv, "-:h", known, NULL);
        if (option == -1)
            break;
        if (option == 'd')
            settings->device = optarg;
        else if (option == 'j')
            settings->json = true;
        else if (option == 'h')
            settings->help = true;
        else if (option == ':')
            return invalid(status, "%s needs a value", word);
        else if (option == '?')
            return invalid(status, "'%s' is not an option", word);
        else if (option == 'r' ? !parse_runs(optarg, &settings->runs, status)
                               : !name_case(settings, word, status))
            return false;
    }
    /* What follows "--". */
    for (; optind < argc; optind++)
        if (!name_case(settings, argv[optind], status))
            return false;
    return true;
}

static bool is_on_cpu(const devmux_device_info *info)
{
    return strcmp(info->type, "GPU") != 0 && info->runs_kernels;
}

static bool runs_by_default(const struct bench_case *c, const devmux_device_info *info,
                            const struct entrant *baseline)
{
    if (is_opencl_program(c))
        return strcmp(info->platform, "opencl") == 0 &&
               (c->against != PEER || (is_on_cpu(info) && peer_is_installed()));
    return c->against != OPENCL || (baseline->info && strcmp(info->platform, "host") == 0);
}

static bool choose_cases(const struct settings *settings, devmux_client *client, struct plan *plan,
                         struct status *status)
{
    for (const struct bench_case *c = cases; c < cases + case_count; c++) {
        const struct entrant baseline = baseline_of(c, plan->info, client);
        bool is_chosen = settings->some_chosen ? settings->in_named_group[c - cases]
                                               : !c->workload->upgrades_daemon;
        if (!settings->named[c - cases] &&
            !(is_chosen && runs_by_default(c, plan->info, &baseline)))
            continue;
        if (!baseline.info)
            return fail(status, CODE_NOT_FOUND, "%s needs %s, which the daemon does not list",
                        c->name, baseline.name);
        plan->results[plan->count++] =
            (struct result){c, baseline.name, is_on_cpu(plan->info) ? c->cpu_target : c->target};
    }
    return true;
}

/* Only the daemon can resolve a name. It is closed again, so that its executor can end. */
static bool find_device(devmux_client *client, const char *name, const devmux_device_info **found,
                        struct status *status)
{
    devmux_device *device = NULL;
    const devmux_device_info *info = NULL;
    bool ok = devmux_check(devmux_device_open(client, name, NULL, &device), status) &&
              devmux_check(devmux_device_get_info(device, &info), status) &&
              ((*found = listed_device(client, info->id)) ||
               fail(status, CODE_NOT_FOUND, "the daemon does not list %s", info->id));
    devmux_device_close(device);
    return ok;
}

static bool run(const struct settings *settings, struct status *status)
{
    static struct plan plan;
    plan.runs = (int)settings->runs;
    devmux_client *client = NULL;
    bool ok = devmux_check(devmux_connect(NULL, &client), status) &&
              find_device(client, settings->device, &plan.info, status) &&
              choose_cases(settings, client, &plan, status) && plan_run(&plan, status) &&
              (settings->json ? report_json : report_table)(&plan, status);
    devmux_disconnect(client);
    return ok && ((fflush(stdout) == 0 && !ferror(stdout)) ||
                  fail(status, CODE_INTERNAL, "cannot write the output: %m"));
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[0], CROWD_JOB_NAME) == 0)
        return crowd_job_main(argv[1]);
    if (argc == 1 && strcmp(argv[0], RUN_NAME) == 0)
        return run_main();
    struct settings settings = {0};
    struct status status;
    if (!parse_arguments(argc, argv, &settings, &status)) {
        fprintf(stderr, "devmux-bench: %s; see devmux-bench --help\n", status.message);
        return EXIT_USAGE;
    }
    if (settings.help) {
        print_help();
    } else if (!run(&settings, &status)) {
        fprintf(stderr, "devmux-bench: %s\n", status.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
