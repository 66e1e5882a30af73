/* devctl's command line, read by the table of verbs, and the exit status for each kind of error. */
#include <getopt.h>
#include <locale.h>
#include <string.h>

#include "client/devctl/help.h"
#include "client/devctl/verb.h"
#include "proto/wire/bounds.h"

enum {
    MAX_OPTIONS = 64,
    OPERAND = 1, /* from getopt_long, when the letters start with "-" */
    FIRST_LONG_OPTION = 256,
};

/* Options may come before the verb, so those of all verbs are read, and checked afterwards. */
struct syntax {
    const struct verb_option *options[MAX_OPTIONS];
    bool given[MAX_OPTIONS];
    size_t count;
    struct option names[MAX_OPTIONS + 1];
    char letters[2 * MAX_OPTIONS + 3];
};

static void learn_options(struct syntax *syntax, const struct verb_option *option)
{
    for (; option && option->name && syntax->count < MAX_OPTIONS; option++) {
        size_t i = 0;
        while (i < syntax->count && strcmp(syntax->names[i].name, option->name) != 0)
            i++;
        if (i < syntax->count)
            continue;
        syntax->options[syntax->count++] = option;
        syntax->names[i] =
            (struct option){option->name, option->value ? required_argument : no_argument, NULL,
                            option->letter ? option->letter : FIRST_LONG_OPTION + (int)i};
        char *end = strchr(syntax->letters, '\0');
        end[0] = option->letter;
        end[1] = option->letter && option->value ? ':' : '\0';
    }
}

/* How many of the words, which end with NULL, are the verb's name; 0 unless they start with it. */
static int words_of_name(const struct verb *verb, char *const *words)
{
    int count = 0;
    for (const char *name = verb->name; *name; name += *name == ' ', count++) {
        size_t length = strcspn(name, " ");
        if (!words[count] || strlen(words[count]) != length ||
            strncmp(words[count], name, length) != 0)
            return 0;
        name += length;
    }
    return count;
}

/* The table's last row if there is none, and its first without words. */
static const struct verb *verb_of(char *const *words)
{
    const struct verb *verb = verbs;
    while (*words && verb->name && !words_of_name(verb, words))
        verb++;
    return verb;
}

static bool has_command(char *const *words)
{
    const struct verb *verb = verb_of(words);
    return verb->name && strstr(verb->operands, "COMMAND") && words[words_of_name(verb, words)];
}

/* The rest goes into `words`, which is zeroed. Options after a command's name are the command's. */
static bool read_options(int argc, char **argv, struct syntax *syntax, char **words,
                         struct invocation *invocation, struct status *status)
{
    learn_options(syntax, common_options);
    for (const struct verb *verb = verbs; verb->name; verb++)
        learn_options(syntax, verb->options);
    char **end = words;
    while (!has_command(words)) {
        int got = getopt_long(argc, argv, syntax->letters, syntax->names, NULL);
        if (got == -1)
            break;
        if (got == OPERAND) {
            *end++ = optarg;
            continue;
        }
        size_t i = 0;
        while (i < syntax->count && syntax->names[i].val != got)
            i++;
        if (i == syntax->count)
            return invalid(status, "'%s' %s; see devctl --help", argv[optind - 1],
                           got == ':' ? "needs a value" : "is not an option");
        syntax->given[i] = true;
        void *field = (char *)invocation + syntax->options[i]->field;
        if (syntax->options[i]->value)
            *(const char **)field = optarg;
        else
            *(bool *)field = true;
    }
    while (optind < argc)
        *end++ = argv[optind++];
    return true;
}

static bool has_option(const struct verb_option *option, const char *name)
{
    while (option && option->name && strcmp(option->name, name) != 0)
        option++;
    return option && option->name;
}

static bool takes_operands(const struct verb *verb, char *const *operands)
{
    int count = 0;
    while (operands[count])
        count++;
    int most = *verb->operands != '\0';
    for (const char *at = verb->operands; *at; at++)
        most += *at == ' ';
    most -= strstr(verb->operands, "-- ") != NULL;
    return count >= most - (strchr(verb->operands, '[') != NULL) &&
           (count <= most || strstr(verb->operands, "..."));
}

/* The word may begin several verbs, as "tensor" does. */
static bool refuse_verb(const char *word, struct status *status)
{
    char rest[128] = "";
    size_t length = strlen(word);
    for (const struct verb *verb = verbs; verb->name; verb++)
        if (verb_is_of(verb, word))
            snprintf(strchr(rest, '\0'), sizeof rest - strlen(rest), ",%s", verb->name + length);
    return *rest ? invalid(status, "devctl %s takes one of%s", word, rest + 1)
                 : invalid(status, "'%s' is not a verb; see devctl --help", word);
}

static bool run(int argc, char **argv, struct invocation *invocation, struct status *status)
{
    struct syntax syntax = {.letters = "-:"};
    AUTO_FREE char **all = (char **)calloc((size_t)argc + 1, sizeof *all);
    if (!all)
        return out_of_memory(status);
    if (!read_options(argc, argv, &syntax, all, invocation, status))
        return false;
    bool asks_for_help = *all && strcmp(*all, "help") == 0;
    char **words = all + asks_for_help;
    const struct verb *verb = verb_of(words);
    if (invocation->version)
        return puts("devctl " DEVMUX_RELEASE), true;
    if (invocation->help || asks_for_help) {
        if (verb->name || !help_print_family(*words ? *words : ""))
            help_print(*words && verb->name ? verb : NULL);
        return true;
    }
    if (!verb->name)
        return refuse_verb(*words ? *words : "", status);
    invocation->operands = words + words_of_name(verb, words);
    if (!takes_operands(verb, invocation->operands))
        return invalid(status, "usage: devctl %s%s%s", verb->name, *verb->operands ? " " : "",
                       verb->operands);
    for (size_t i = 0; i < syntax.count; i++) {
        const char *name = syntax.names[i].name;
        if (syntax.given[i] && !has_option(common_options, name) &&
            !has_option(verb->options, name))
            return invalid(status, "devctl %s takes no --%s", verb->name, name);
    }
    return verb->run(invocation, status);
}

static int exit_status_for(const struct invocation *invocation, const struct status *status)
{
    if (invocation->failure_status)
        return invocation->failure_status;
    if (status->reason == REASON_NO_DAEMON)
        return EXIT_NO_DAEMON;
    /* A drain refuses only jobs, so anyone else has met a daemon that is stopping. */
    if (status->reason == REASON_DRAINING)
        return invocation->is_job ? EXIT_BUSY : EXIT_NO_DAEMON;
    if (status->reason == REASON_DEVICE_FULL)
        return EXIT_BUSY;
    switch (status->code) {
    case CODE_INVALID_ARGUMENT:
        return EXIT_USAGE;
    case CODE_NOT_FOUND:
        return EXIT_NOT_FOUND;
    case CODE_PERMISSION_DENIED:
        return EXIT_NO_PERMISSION;
    default:
        return EXIT_FAILURE;
    }
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    struct invocation invocation = {0};
    struct status status;
    bool ok = run(argc, argv, &invocation, &status);
    if ((fflush(stdout) != 0 || ferror(stdout)) && ok)
        ok = fail(&status, CODE_INTERNAL, "cannot write the output: %m");
    devmux_disconnect(invocation.client);
    if (!ok)
        fprintf(stderr, "devctl: %s\n", status.message);
    return ok ? EXIT_SUCCESS : exit_status_for(&invocation, &status);
}
