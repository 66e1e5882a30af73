/*
 * Changing what a symbol means to libraries that are loaded already. The PyTorch device compiles
 * this as C++.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Redirects the calls of `symbol` that a library makes through the dynamic linker, in each whose
 * file name starts with `prefix`. Returns how many places it changed; -1 sets errno.
 */
int rebind_calls(const char *prefix, const char *symbol, void (*function)(void));

/* Writes to a loaded library, even where that is read-only. False sets errno. */
bool rebind_word(uintptr_t *word, uintptr_t value);
