/* devctl's verbs. Each is a row of the table in verbs.c, from which its help is made too. */
#pragma once

#include "client/devctl/invocation.h"
#include <stdio.h>
#include <string.h>

enum {
    EXIT_USAGE = 2,
    EXIT_NOT_FOUND = 3,
    EXIT_NO_DAEMON = 4,
    EXIT_NO_PERMISSION = 5,
    EXIT_BUSY = 6,
    EXIT_UNHEALTHY = 7,
};

/* Verbs may share an option's name only if they agree on all but its help. */
struct verb_option {
    const char *name;
    const char *value; /* what the help calls it, or NULL for a flag */
    size_t field;      /* in struct invocation: a string, or for a flag a bool */
    const char *help;
    char letter; /* its short form, if any */
};

#define FIELD(name) offsetof(struct invocation, name)
#define OPTIONS(...) ((const struct verb_option[]){__VA_ARGS__, {0}})

typedef bool verb_function(struct invocation *invocation, struct status *status);

struct verb {
    const char *name;     /* words with single spaces */
    const char *operands; /* also words; the last may be [OPTIONAL] or REPEATED... */
    verb_function *run;
    const char *summary;
    const char *details;               /* lines of at most 80 columns, or NULL */
    const char *examples;              /* a command on each line */
    const struct verb_option *options; /* beyond those that all verbs take, or NULL */
};

/* Whether the word is the first of several in its name, as "tensor" is. */
static inline bool verb_is_of(const struct verb *verb, const char *word)
{
    size_t length = strlen(word);
    return strncmp(verb->name, word, length) == 0 && verb->name[length] == ' ';
}

/* Each ends with a row of zeros. The first verb is the default. */
extern const struct verb verbs[];
extern const struct verb_option common_options[];

verb_function verb_list, verb_show, verb_topo, verb_ps;
verb_function verb_tensor_put, verb_tensor_get, verb_tensor_list, verb_tensor_rm;
verb_function verb_tensor_load, verb_tensor_save;
verb_function verb_top, verb_events, verb_health, verb_trace, verb_metrics;
verb_function verb_exec, verb_set, verb_kill, verb_suspend, verb_wake, verb_reset;
verb_function verb_grant_add, verb_grant_list, verb_grant_rm;
verb_function verb_drain, verb_resume, verb_upgrade, verb_cdi;
verb_function verb_slurm;
