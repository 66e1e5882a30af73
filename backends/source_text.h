/* The text that a compiler is given for a module. */
#pragma once

#include "proto/wire/message.h"

/*
 * From malloc: `prelude`, the defines, then the code, numbered from line 1 under its own name.
 * Defines go in the text because no two vendors quote their options alike.
 */
char *source_compose(const Devmux__Source *source, const char *prelude);

/*
 * Whether its kernels do nothing but what their arguments declare. A program that was written for
 * OpenCL's own queues may write through a pointer to const, so that takes portable source.
 */
bool source_has_declared_effects(const Devmux__Source *source);
