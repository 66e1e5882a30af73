/* Giving pages back to the kernel while their addresses stay taken. Any thread. */
#include "backends/own_pages.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

char *own_pages_map(size_t size)
{
    size = roundup(size, (size_t)getpagesize());
    char *mapping =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead)
        munmap(mapping, lead);
    munmap(mapping + lead + size, HUGE_PAGE - lead);
    return mapping + lead;
}

void own_pages_make_huge(void *start, size_t size)
{
    if (size >= HUGE_PAGE && madvise(start, size, MADV_HUGEPAGE) == 0)
        madvise(start, HUGE_PAGE, MADV_COLLAPSE);
}

bool own_pages_vacate(void *start, size_t size, struct status *status)
{
    if (mprotect(start, size, PROT_NONE) < 0)
        return fail(status, CODE_INTERNAL, "mprotect: %m");
    madvise(start, size, MADV_DONTNEED);
    return true;
}

bool own_pages_occupy(void *start, size_t size, struct status *status)
{
    return mprotect(start, size, PROT_READ | PROT_WRITE) == 0 ||
           fail_as(status, CODE_RESOURCE_EXHAUSTED, REASON_DEVICE_FULL, "mprotect: %m");
}
