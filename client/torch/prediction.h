/*
 * Promising the results of a new signature without asking. A model that generates text has new
 * shapes at each token, and a wait for each would leave the executor idle in between.
 *
 * Signatures of one family differ only in sizes and strides, and each tensor's length only within a
 * factor of two. The executor has answered the first, which shows that its kernel takes those
 * dtypes and options, and how it allocates. The others' layouts come from torch's own code.
 */
#pragma once

#include "client/torch/request.h"
#include "client/torch/signature_cache.h"

namespace devmux
{

/* While this is set, the thread's operators do not run, and its new tensors get no memory. */
inline thread_local bool is_rehearsing;

/* What a kernel does while `is_rehearsing`. */
void skip_operator(const c10::OperatorHandle &handle, torch::jit::Stack &stack);

/* For a call whose signature is new. It borrows all that it is given. */
class Prediction
{
  public:
    Prediction(const c10::OperatorHandle &handle, const Request &request,
               c10::ArrayRef<c10::IValue> arguments);

    /* NULL if the executor must be asked, which is also how a bad call gets its error. */
    std::shared_ptr<const Known> make() const;

    /* Takes the executor's answer as its family's. */
    void learn(const Known &answer) const;

  private:
    const c10::OperatorHandle &handle;
    const Request &request;
    c10::ArrayRef<c10::IValue> arguments;
    Words family; /* empty if the call has none */
};

} // namespace devmux
