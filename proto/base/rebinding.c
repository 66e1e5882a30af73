/* Writing to the dynamic linker's tables. One thread at a time, while others may use them. */
#include "proto/base/rebinding.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(performance-no-int-to-ptr) */

/* 0 if the library's dynamic section has no such entry. */
static uintptr_t dynamic_entry(const struct dl_phdr_info *library, Elf64_Sxword tag)
{
    for (const Elf64_Phdr *segment = library->dlpi_phdr;
         segment < library->dlpi_phdr + library->dlpi_phnum; segment++)
        if (segment->p_type == PT_DYNAMIC)
            for (Elf64_Dyn *at = (Elf64_Dyn *)(library->dlpi_addr + segment->p_vaddr); at->d_tag;
                 at++)
                if (at->d_tag == tag)
                    return at->d_un.d_val;
    return 0;
}

/* Whether the linker has added the base depends on the architecture. */
static const void *dynamic_table(const struct dl_phdr_info *library, Elf64_Sxword tag)
{
    uintptr_t address = dynamic_entry(library, tag);
    return (const void *)(address < library->dlpi_addr ? library->dlpi_addr + address : address);
}

struct protection_query {
    uintptr_t address, page_mask;
    int protection; /* 0 until a library is found to have the address */
};

static int find_protection(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct protection_query *query = (struct protection_query *)context;
    for (const Elf64_Phdr *segment = library->dlpi_phdr;
         segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
        uintptr_t start = library->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (query->address < start || query->address >= end)
            continue;
        if (segment->p_type == PT_GNU_RELRO && query->address < (end & query->page_mask))
            return query->protection = PROT_READ;
        if (segment->p_type == PT_LOAD)
            query->protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                                (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return query->protection;
}

bool rebind_word(uintptr_t *word, uintptr_t value)
{
    struct protection_query query = {(uintptr_t)word, -(uintptr_t)getpagesize(), 0};
    void *page = (void *)(query.address & query.page_mask);
    if (!dl_iterate_phdr(find_protection, &query)) {
        errno = EFAULT;
        return false;
    }
    if (mprotect(page, 1, query.protection | PROT_WRITE) < 0)
        return false;
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
    mprotect(page, 1, query.protection);
    return true;
}

struct rebinding {
    const char *prefix, *symbol;
    uintptr_t function;
    int count;
};

static bool rebind_table(const struct dl_phdr_info *library, Elf64_Sxword tag,
                         Elf64_Sxword size_tag, size_t first, struct rebinding *rebinding)
{
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_table(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_table(library, DT_STRTAB);
    const Elf64_Rela *table = (const Elf64_Rela *)dynamic_table(library, tag);
    for (size_t i = first, end = dynamic_entry(library, size_tag) / sizeof *table; i < end; i++) {
        if (strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, rebinding->symbol) != 0)
            continue;
        if (!rebind_word((uintptr_t *)(library->dlpi_addr + table[i].r_offset),
                         rebinding->function))
            return false;
        rebinding->count++;
    }
    return true;
}

/* The second table has the calls of a library built with -fno-plt, after many with no symbol. */
static int rebind_library(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)size;
    struct rebinding *rebinding = (struct rebinding *)context;
    if (strncmp(basename(library->dlpi_name), rebinding->prefix, strlen(rebinding->prefix)) != 0)
        return 0;
    return !rebind_table(library, DT_JMPREL, DT_PLTRELSZ, 0, rebinding) ||
           !rebind_table(library, DT_RELA, DT_RELASZ, dynamic_entry(library, DT_RELACOUNT),
                         rebinding);
}

int rebind_calls(const char *prefix, const char *symbol, void (*function)(void))
{
    struct rebinding rebinding = {prefix, symbol, (uintptr_t)function, 0};
    return dl_iterate_phdr(rebind_library, &rebinding) ? -1 : rebinding.count;
}

/* NOLINTEND(performance-no-int-to-ptr) */
