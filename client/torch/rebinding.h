/* Changing what a symbol means to libraries that are loaded already. */
#pragma once

#include <initializer_list>

namespace devmux
{

struct Binding {
    template <typename Function>
    Binding(const char *symbol, Function *function)
        : symbol(symbol), function(reinterpret_cast<void (*)()>(function))
    {
    }

    const char *symbol;
    void (*function)();
};

/* As rebind_calls, for each binding. */
int rebind(const char *prefix, std::initializer_list<Binding> bindings);

/* Redirects a global symbol, if there is one, for the libraries that have yet to look it up. */
void redefine(Binding binding);

} // namespace devmux
