/* Families of signatures, and rehearsals. Any thread. */
#include "client/torch/prediction.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include "proto/torch/values.h"

namespace devmux
{
namespace
{

using Values = c10::ArrayRef<c10::IValue>;
using Layouts = Operator::Layouts;

/* A predicted call gets twice its family's scratch. Beyond this, that would cost more than a wait.
 */
constexpr size_t MOST_SCRATCH = 1 << 20;

bool is_plain(const at::Tensor &tensor)
{
    return tensor.numel() && !tensor.is_conj() && !tensor.is_neg();
}

/* Beyond what the family's first call has shown, these are all that the kernel checks. */
bool attention_fits(Values arguments)
{
    const at::Tensor &key = arguments[1].toTensor();
    const c10::IValue &mask = arguments[5];
    return key.dim() == 4 && key.sizes() == arguments[2].toTensor().sizes() &&
           (mask.isNone() || (mask.toTensor().defined() && mask.toTensor().dim() &&
                              mask.toTensor().size(-1) == key.size(2)));
}

/* The kernel refuses a source that overlaps its destination. */
bool is_plain_write(const Request &request, Values arguments)
{
    const at::Tensor &to = arguments[0].toTensor();
    return to.is_non_overlapping_and_dense() && request.storages.size() == request.tensors.size() &&
           std::ranges::all_of(arguments, [&](auto &each) {
               return !each.isTensor() || each.toTensor().sizes() == to.sizes();
           });
}

/*
 * A GPU's reductions and scans choose their workspaces by shape, and it has no heap to make up for
 * too little scratch. Each such call would wait for its stream, or fail at the quota.
 */
bool has_family(const Request &request, Values arguments)
{
    Layouts layouts = request.op.layouts;
    return layouts != Layouts::ASKED && request.device->is_host && !request.has_results_by_data &&
           !request.has_stand_ins() &&
           std::ranges::all_of(request.tensors, [](auto *each) { return is_plain(*each); }) &&
           (layouts != Layouts::BY_QUERY || attention_fits(arguments)) &&
           (layouts != Layouts::UNCHANGED || is_plain_write(request, arguments));
}

/* Whether it has whole rows or whole columns that do not overlap, as BLAS wants. */
bool suits_blas(const at::Tensor &tensor)
{
    return tensor.dim() >= 2 && ((tensor.stride(-1) == 1 && tensor.stride(-2) >= tensor.size(-1)) ||
                                 (tensor.stride(-2) == 1 && tensor.stride(-1) >= tensor.size(-2)));
}

/* What decides whether a kernel copies the tensor, and roughly how long the copy is. */
void append_likeness(Words &words, const at::Tensor &tensor)
{
    auto bits = static_cast<uint8_t>(tensor.is_contiguous() | tensor.is_cpu() << 1 |
                                     (tensor.dim() && tensor.stride(-1) == 1) << 2 |
                                     suits_blas(tensor) << 3);
    append_tag(words, {Kind::Tensor, tensor.unsafeGetTensorImpl()->is_wrapped_number(),
                       static_cast<uint8_t>(tensor.scalar_type()), bits,
                       static_cast<uint32_t>(tensor.dim())});
    words.push_back(std::bit_width(static_cast<uint64_t>(tensor.numel())));
}

/* Only the length of the keys may differ. */
void append_attention(Words &words, Values arguments)
{
    const at::Tensor &query = arguments[0].toTensor();
    const at::Tensor &key = arguments[1].toTensor();
    append(words, query.sizes());
    append(words, query.strides());
    append(words, {key.size(0), key.size(1), key.size(3)});
    if (const c10::IValue &mask = arguments[5]; !mask.isNone())
        append(words, mask.toTensor().sizes().slice(0, mask.toTensor().dim() - 1));
}

/* An undefined tensor if torch refuses the arguments. */
at::Tensor rehearse(const c10::OperatorHandle &handle, c10::DispatchKey key, Values arguments)
{
    at::AutoDispatchBelowADInplaceOrView below_autograd;
    at::DisableRecordFunctionGuard unrecorded;
    is_rehearsing = true;
    auto end = c10::make_scope_exit([] { is_rehearsing = false; });
    torch::jit::Stack stack = arguments.vec();
    try {
        handle.callBoxedForDispatchKey(key, stack);
    } catch (const c10::Error &) {
        return {};
    }
    return stack[0].toTensor();
}

/*
 * The CPU alone copies an operand to the common dtype before it orders the result's strides, and
 * the copy of one with gaps has other strides. A comparison does not show that dtype in its result.
 */
bool may_differ_on_cpu(const Request &request, const at::Tensor &result)
{
    return std::ranges::any_of(request.tensors, [&](const at::Tensor *each) {
        return !each->is_non_overlapping_and_dense() &&
               (each->dtype() != result.dtype() || each->dtype() == c10::kBool);
    });
}

/* With the result's layout in place of the model's. Empty if that cannot be had. */
std::vector<Word> rehearsed_promise(const c10::OperatorHandle &handle, const Request &request,
                                    Values arguments, Span model)
{
    using enum c10::DispatchKey;
    at::Tensor result = rehearse(handle,
                                 request.op.layouts == Layouts::BY_META_FUNCTION
                                     ? CompositeExplicitAutogradNonFunctional
                                     : CompositeExplicitAutograd,
                                 arguments);
    if (!result.defined() || !result.numel())
        return {};
    if (request.op.writes)
        return model.vec();
    /* Broadcasting can make a far longer result of like operands, and temporaries to match. */
    auto size = static_cast<Word>(result.storage().nbytes());
    if (model[1] != 1 || size > 2 * model[2] || may_differ_on_cpu(request, result))
        return {};
    Words promise{0, 1, size, -1, 0};
    append_layout(promise, promise, result, request.storages.size());
    promise[0] = std::ssize(promise) - 1;
    promise.push_back(model.back());
    return Span(promise).vec();
}

} // namespace

void skip_operator(const c10::OperatorHandle &handle, torch::jit::Stack &stack)
{
    const std::vector<c10::Argument> &parameters = handle.schema().arguments();
    auto written = std::ranges::find_if(parameters, is_declared_write);
    TORCH_CHECK(written != parameters.end() && handle.schema().returns().size() == 1,
                "a rehearsal needs its result");
    c10::IValue result = *(stack.end() - (parameters.end() - written));
    torch::jit::drop(stack, parameters.size());
    stack.push_back(std::move(result));
}

Prediction::Prediction(const c10::OperatorHandle &handle, const Request &request, Values arguments)
    : handle(handle), request(request), arguments(arguments)
{
    if (!has_family(request, arguments))
        return;
    /* A signature starts with an address, so none is taken for a family. */
    family = {0, std::ssize(request.tensors), std::ssize(request.storages)};
    append(family, request.heading());
    Words loose;
    auto append_tensor = [&](const at::Tensor &tensor) { append_likeness(family, tensor); };
    for (size_t i = 0; i < arguments.size(); i++)
        append_value(family, request.op.parameters[i].is_loose ? &loose : nullptr, arguments[i],
                     append_tensor);
    if (request.op.layouts == Layouts::BY_QUERY)
        append_attention(family, arguments);
}

std::shared_ptr<const Known> Prediction::make() const
{
    auto model = family.empty()
                     ? nullptr
                     : find_signature(hash_signature(family, request.device->index), family);
    if (!model || model->scratch_bytes > MOST_SCRATCH)
        return nullptr;
    Layouts layouts = request.op.layouts;
    std::vector<Word> promise = layouts == Layouts::BY_QUERY || layouts == Layouts::UNCHANGED
                                    ? model->promise
                                    : rehearsed_promise(handle, request, arguments, model->promise);
    if (promise.empty())
        return nullptr;
    return std::make_shared<Known>(
        Known{request.signature().vec(), std::move(promise), 2 * model->scratch_bytes});
}

void Prediction::learn(const Known &answer) const
{
    if (!family.empty())
        remember_signature(hash_signature(family, request.device->index),
                           std::make_shared<Known>(
                               Known{Span(family).vec(), answer.promise, answer.scratch_bytes}));
}

} // namespace devmux
