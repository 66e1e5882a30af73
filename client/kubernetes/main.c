/* devmux-kubernetes: its command line. */
#include <getopt.h>
#include <signal.h>

#include "client/kubernetes/edits.h"
#include "client/kubernetes/log.h"
#include "client/kubernetes/plugin.h"
#include "proto/base/clock.h"
#include "proto/base/heap.h"
#include "proto/base/units.h"

enum {
    EXIT_USAGE = 2,
    MAX_ROOT = 40, /* which leaves room in a socket's address for the longest name of a grant */
};

static const char help[] =
    "Usage: devmux-kubernetes [OPTION...]\n"
    "\n"
    "A device plugin for the kubelet. It offers the devices' memory in units, as the "
    "resource\n" RESOURCE_NAME ", and gives each container a grant of its own. Run it as root.\n"
    "\n"
    "Options:\n"
    "  --unit SIZE        the memory of one unit, at least 1MiB; default: 1GiB\n"
    "  --device D         offer what matches, such as cuda or cuda:0; it may be repeated;\n"
    "                     default: every device but the CPU\n"
    "  --torch DIR        give containers PyTorch's device, as devctl cdi --torch does\n"
    "  --kubelet DIR      the kubelet's folder; default: /var/lib/kubelet\n"
    "  --state DIR        for the containers' sockets; default: /run/devmux-kubernetes\n"
    "  --socket PATH      the daemon's socket; default: $DEVMUX_SOCKET, else " SYSTEM_SOCKET "\n"
    "  --interval TIME    between looks at the devices and the kubelet; default: 2s\n"
    "  --grace TIME       how long a pod is gone before its grant is removed; default: 30s\n"
    "  --help             print this\n"
    "\n"
    "Exit status: 2 for a wrong command line or nothing to offer, 1 for any other error.\n";

struct settings {
    struct node node;
    struct tenancy tenancy;
    const char *kubelet_folder, *torch_folder;
    uint64_t interval_ns;
};

static bool parse_time(const char *text, uint64_t *ns, struct status *status)
{
    return parse_duration(text, ns, status) &&
           (*ns >= MILLISECOND || invalid(status, "a time is at least 1ms"));
}

/* The kubelet is given paths in it, and has another working folder. */
static bool parse_root(char *text, const char **root, struct status *status)
{
    for (size_t length = strlen(text); length > 1 && text[length - 1] == '/';)
        text[--length] = '\0';
    *root = text;
    return *text == '/' || invalid(status, "'%s' is not an absolute path", text);
}

static bool take_option(struct settings *settings, int option, char *value, struct status *status)
{
    struct offer_settings *offer = &settings->node.settings;
    switch (option) {
    case 'u':
        return parse_size(value, &offer->unit_bytes, status) &&
               (offer->unit_bytes >= 1 << 20 || invalid(status, "a unit is at least 1MiB"));
    case 'd':
        return (*value || invalid(status, "the device's name is empty")) &&
               device_name_parse(value, &APPEND(offer->names, offer->name_count), status);
    case 't':
        return settings->torch_folder = value, true;
    case 'k':
        return parse_root(value, &settings->kubelet_folder, status);
    case 'r':
        return parse_root(value, &settings->tenancy.root, status) &&
               (strlen(value) <= MAX_ROOT ||
                invalid(status, "the path has at most %d bytes", MAX_ROOT));
    case 's':
        return settings->node.socket = value, true;
    case 'i':
        return parse_time(value, &settings->interval_ns, status);
    case 'g':
        return parse_time(value, &settings->tenancy.grace_ns, status);
    default:
        fputs(help, stdout);
        exit(EXIT_SUCCESS);
    }
}

static bool parse(int argc, char **argv, struct settings *settings, struct status *status)
{
    static const struct option options[] = {
        {"unit", required_argument, NULL, 'u'},     {"device", required_argument, NULL, 'd'},
        {"torch", required_argument, NULL, 't'},    {"kubelet", required_argument, NULL, 'k'},
        {"state", required_argument, NULL, 'r'},    {"socket", required_argument, NULL, 's'},
        {"interval", required_argument, NULL, 'i'}, {"grace", required_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},           {0},
    };
    for (int option, index = 0; (option = getopt_long(argc, argv, "", options, &index)) != -1;) {
        if (option == '?')
            return invalid(status, "--help lists the options");
        if (!take_option(settings, option, optarg, status))
            return fail_within(status, "--%s", options[index].name);
    }
    return optind == argc || invalid(status, "it takes no operand, such as '%s'", argv[optind]);
}

/* Grants and records are for the next plugin. A container's first process needs a handler to end.
 */
static void end(int signal)
{
    (void)signal;
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static struct settings settings = {
        .node = {.settings.unit_bytes = 1 << 30, .surveyed.fd = -1, .loads.fd = -1},
        .tenancy = {&settings.node, "/run/devmux-kubernetes", 30 * SECOND},
        .kubelet_folder = "/var/lib/kubelet",
        .interval_ns = 2 * SECOND,
    };
    struct status status;
    struct tenancy *tenancy = &settings.tenancy;
    signal(SIGTERM, end);
    signal(SIGINT, end);
    if (parse(argc, argv, &settings, &status)) {
        json_auto_t *edits = edits_shared(settings.torch_folder, &status);
        if (edits && allocation_load_all(tenancy->root, &tenancy->allocations, &status))
            plugin_run(tenancy, edits, settings.kubelet_folder, settings.interval_ns, &status);
    }
    log_line("%s", status.message);
    return status.code == CODE_INVALID_ARGUMENT ? EXIT_USAGE : EXIT_FAILURE;
}
