/*
 * Compiling for PoCL in a child. A process in which PoCL has compiled keeps its library of built-in
 * functions parsed, which takes 110 MiB, until its last context ends. One that finds the program in
 * PoCL's cache on disk never loads that library. So a child builds first, and the executor after
 * it.
 */
#pragma once

#include "backends/backend.h"

struct opencl_compiler;

/* NULL if PoCL keeps no cache. Both arguments outlive it. The next three take NULL. */
struct opencl_compiler *opencl_compiler_create(const char *daemon, const Devmux__Device *info);
void opencl_compiler_destroy(struct opencl_compiler *compiler);

/*
 * Worker. Puts the program in the cache, unless it seems to be there or no child can be had. False,
 * perhaps with a log from malloc, if it does not build.
 */
bool opencl_compiler_fill_cache(struct opencl_compiler *compiler, const Devmux__Source *source,
                                char **log, struct status *status);

/* Any thread, and never waits. A job that launches has usually built all that it needs. */
void opencl_compiler_note_launch(struct opencl_compiler *compiler);

/* The child's main function, which builds with the back end that it is given. */
int opencl_compiler_serve(const struct backend *backend);
