/* Rebinding, with C++'s errors. The thread that imports torch. */
#include "client/torch/rebinding.h"

#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "proto/base/rebinding.h"

namespace devmux
{

int rebind(const char *prefix, std::initializer_list<Binding> bindings)
{
    int count = 0;
    for (const Binding &binding : bindings) {
        int places = rebind_calls(prefix, binding.symbol, binding.function);
        TORCH_CHECK(places >= 0, "cannot change ", prefix, ": ", std::strerror(errno));
        count += places;
    }
    return count;
}

void redefine(Binding binding)
{
    Dl_info info;
    void *entry = nullptr;
    void *old = dlsym(RTLD_DEFAULT, binding.symbol);
    if (!old || !dladdr1(old, &info, &entry, RTLD_DL_SYMENT) || !entry)
        return;
    /* The linker adds the library's base to a symbol's value, and the sum wraps around. */
    uintptr_t *value = &static_cast<Elf64_Sym *>(entry)->st_value;
    uintptr_t base = reinterpret_cast<uintptr_t>(info.dli_saddr) - *value;
    TORCH_CHECK(rebind_word(value, reinterpret_cast<uintptr_t>(binding.function) - base),
                "cannot change ", info.dli_fname, ": ", std::strerror(errno));
}

} // namespace devmux
