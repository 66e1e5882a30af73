/* The text of --help. */
#pragma once

#include "client/devctl/verb.h"

/* With NULL, devctl's own. */
void help_print(const struct verb *verb);

/* Lists the verbs that begin with the word. False, and silent, if there are none. */
bool help_print_family(const char *word);
