/*
 * Small allocations in the daemon. Everything that a job can grow has a limit, so a failure here
 * means that the node is out of memory, and the process ends. The library does not use these.
 */
#pragma once

#include <stdio.h>
#include <string.h>

#include "proto/base/language.h"

static inline void *must(void *allocation)
{
    if (!allocation) {
        fputs("devmuxd: out of memory\n", stderr);
        abort();
    }
    return allocation;
}

#define NEW(type) ((type *)must(calloc(1, sizeof(type))))
#define NEW_ARRAY(type, count) ((type *)must(calloc((count) ? (count) : 1, sizeof(type))))

/* Grows a heap array of `count` elements by one, and is that element. */
#define APPEND(array, count)                                                           \
    (*((array) = must(reallocarray(array, (count) + 1, sizeof(__typeof__(*(array))))), \
       &(array)[(count)++]))

/* The same for one that is long, or is emptied and filled often, and so keeps a `capacity`. */
#define APPEND_WITHIN(array, count, capacity)                                                   \
    (*((array) = (count) < (capacity) ? (array)                                                 \
                                      : must(reallocarray(array, (capacity) = 2 * (count) + 64, \
                                                          sizeof(__typeof__(*(array))))),       \
       &(array)[(count)++]))

static inline char *copy_text(const char *text)
{
    return must(strdup(text));
}
