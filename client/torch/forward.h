/* Running an operator in the executor. */
#pragma once

#include <torch/library.h>

namespace devmux
{

/* A boxed kernel. It waits only for results that it cannot predict. */
void forward(const c10::OperatorHandle &handle, torch::jit::Stack *stack);

/* After the operators that the job has kernels of its own for. */
void register_forwarded_operators(torch::Library &library);

} // namespace devmux
