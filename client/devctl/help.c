/* --help, from the table of verbs. Man pages and shell completion are made from what it prints. */
#include "client/devctl/help.h"
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    TERM_WIDTH = 21
};

static void print_options(const struct verb_option *option)
{
    for (; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', ' ', '\0'};
        char term[64];
        snprintf(term, sizeof term, "%s--%s %s", option->letter ? letter : "", option->name,
                 option->value ? option->value : "");
        printf("  %-*s  %s\n", TERM_WIDTH, term, option->help);
    }
}

static void print_examples(const char *lines)
{
    puts("\nExamples:");
    while (*lines) {
        int length = (int)strcspn(lines, "\n");
        printf("  %.*s\n", length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_verbs(const char *family)
{
    int width = 0;
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (!family || verb_is_of(verb, family))
            width = MAX(width, (int)(strlen(verb->name) + strlen(verb->operands)));
    puts("Verbs:");
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (!family || verb_is_of(verb, family))
            printf("  %s %-*s  %s\n", verb->name, width - (int)strlen(verb->name), verb->operands,
                   verb->summary);
}

bool help_print_family(const char *word)
{
    const struct verb *verb = verbs;
    while (verb->name && !verb_is_of(verb, word))
        verb++;
    if (!verb->name)
        return false;
    printf("Usage: devctl %s VERB [OPTION...]\n\n"
           "'devctl %s VERB --help' says more about a verb.\n\n",
           word, word);
    print_verbs(word);
    return true;
}

static void print_overview(void)
{
    puts("Usage: devctl [OPTION...] [VERB]\n\n"
         "Shows who uses the node's accelerators, and manages devices, jobs and tensors.\n"
         "'devctl VERB --help' says more about a verb.\n");
    print_verbs(NULL);
    puts("\nOptions:");
    print_options(common_options);
    puts("\nExit status:\n"
         "  0  success\n"
         "  1  any error that is not listed\n"
         "  2  a wrong command line, or a malformed name or file\n"
         "  3  no such device, job, tensor, grant or cgroup\n"
         "  4  no daemon\n"
         "  5  no permission\n"
         "  6  the device is busy, full or drained\n"
         "  7  a device is unhealthy");
    print_examples("devctl show GPU:0\n"
                   "devctl top\n"
                   "devctl ps --json\n"
                   "devctl exec --priority low --memory 8GiB -- ./train\n"
                   "devctl tensor put weights weights.npy --device GPU:0 --seal");
}

void help_print(const struct verb *verb)
{
    if (!verb) {
        print_overview();
        return;
    }
    printf("Usage: devctl %s [OPTION...]%s%s\n\n%c%s.\n", verb->name, *verb->operands ? " " : "",
           verb->operands, toupper(*verb->summary), verb->summary + 1);
    if (verb->details)
        printf("\n%s\n", verb->details);
    puts("\nOptions:");
    print_options(verb->options);
    print_options(common_options);
    print_examples(verb->examples);
}
