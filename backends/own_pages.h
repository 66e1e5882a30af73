/* Paging for regions that are private mappings of this process's own memory. Any thread. */
#pragma once

#include "backends/backend.h"

enum {
    HUGE_PAGE = 2 << 20
};

/* A mapping that starts at a huge page, for munmap to end. NULL sets errno. */
char *own_pages_map(size_t size);

/* Asks for huge pages, at once for the first and otherwise as they are touched. It may be ignored.
 */
void own_pages_make_huge(void *start, size_t size);

/* `start` is at a page. Whatever touches vacant pages crashes, rather than read zeros. */
bool own_pages_vacate(void *start, size_t size, struct status *status);
bool own_pages_occupy(void *start, size_t size, struct status *status);
