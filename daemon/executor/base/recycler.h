/*
 * Small blocks that one thread allocates and others free. A CPU's OpenCL driver allocates about ten
 * for each launch on the thread that queues it, and frees them on those that run kernels. The C
 * library has those threads fight for one lock, and slows down as its heap grows, which came to a
 * third of a launch.
 *
 * So the program defines malloc and its kin. They pass every call on, except that one thread may
 * have its small blocks recycled, with no lock and no search. A sanitizer keeps its own malloc.
 */
#pragma once

#include <stdbool.h>

enum {
    RECYCLED_BLOCK_BYTES = 1024, /* at most */
    RECYCLED_BYTES = 16 << 20,   /* in all, and never given back; further blocks are ordinary */
};

/* For the calling thread, and once in a process. False if it cannot, which only costs time. */
bool recycler_start(void);

/* Whether the address is within a recycled block. */
bool recycler_has(const void *block);
