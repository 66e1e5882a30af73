/* Giving back the pages that compiling has touched. Any thread. */
#include "backends/opencl/leftovers.h"

#include <link.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as numbers. */

/* The loader has then written to its code, which the file cannot give back. */
static bool has_text_relocations(const struct dl_phdr_info *library)
{
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(library->dlpi_addr + segment->p_vaddr);
        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++)
            if (entry->d_tag == DT_TEXTREL ||
                (entry->d_tag == DT_FLAGS && (entry->d_un.d_val & DF_TEXTREL)))
                return true;
    }
    return false;
}

/* Only whole pages, since a writable segment may share the first or the last. */
static int unmap_compilers_code(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    if ((!strstr(library->dlpi_name, "/libLLVM") && !strstr(library->dlpi_name, "/libclang")) ||
        has_text_relocations(library))
        return 0;
    uintptr_t page = (uintptr_t)getpagesize();
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        uintptr_t end = (start + segment->p_filesz) / page * page;
        start = (start + page - 1) / page * page;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && start < end)
            madvise((void *)start, end - start, MADV_DONTNEED);
    }
    return 0;
}

/* NOLINTEND(performance-no-int-to-ptr) */

void leftovers_give_back(void)
{
    malloc_trim(0);
    dl_iterate_phdr(unmap_compilers_code, NULL);
}
