/*
 * Casting an operator's arguments. Any thread. torch says which operators each policy covers, and
 * the names here say how. Any other that it covers runs in float32.
 */
#include "client/torch/autocast.h"

#include <span>

#include "client/torch/autocast_state.h"
#include "client/torch/cuda_name.h"
#include "client/torch/device.h"
#include "proto/torch/names.h"

namespace devmux
{
namespace
{

enum class Policy {
    NONE,
    LOWER,
    WIDEST,
    FLOAT,
    FLOAT_RESULT, /* through its `dtype` argument */
};

Policy policy_of(const c10::OperatorHandle &handle, bool is_host)
{
    std::string_view name = base_name(handle);
    if (!handle.hasKernelForDispatchKey(is_host ? c10::DispatchKey::AutocastCPU
                                                : c10::DispatchKey::AutocastCUDA))
        return Policy::NONE;
    if (has_part(name, {"conv", "matmul", "attention", "_cell", "rnn"}) || name.ends_with("mm") ||
        is_among(name, {"linear", "prelu", "linalg_vecdot", "_addmm_activation", "addmv", "addr",
                        "mv", "einsum", "linalg_multi_dot"}))
        return Policy::LOWER;
    if (is_host)
        return is_among(name, {"cat", "stack", "index_copy"}) ? Policy::WIDEST : Policy::FLOAT;
    if (is_among(name, {"addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "vdot",
                        "grid_sampler", "index_put", "tensordot", "scatter_add"}))
        return Policy::WIDEST;
    return is_among(name, {"prod", "softmax", "log_softmax", "cumprod", "cumsum", "sum",
                           "linalg_vector_norm", "linalg_matrix_norm"})
               ? Policy::FLOAT_RESULT
               : Policy::FLOAT;
}

bool is_castable(const at::Tensor &tensor)
{
    return tensor.defined() && tensor.is_privateuseone() && tensor.is_floating_point() &&
           tensor.scalar_type() != c10::kDouble;
}

/* Replaces each tensor that autocast may cast. A list may be the caller's, and so is copied. */
template <typename Cast> void cast_all(c10::IValue &value, Cast &cast)
{
    if (value.isTensor() && is_castable(value.toTensor())) {
        value = cast(value.toTensor());
    } else if (value.isTensorList()) {
        c10::List<at::Tensor> list;
        for (const c10::IValue &item : value.toListRef())
            list.push_back(is_castable(item.toTensor()) ? cast(item.toTensor()) : item.toTensor());
        value = std::move(list);
    }
}

/* One operator's kernel. */
struct Autocast final : c10::OperatorKernel {
    explicit Autocast(const c10::OperatorHandle &handle)
        : on_host(policy_of(handle, true)), on_gpu(policy_of(handle, false)),
          result_dtype(handle.schema().argumentIndexWithName("dtype"))
    {
    }

    /* A script for CUDA counts on its policy, under which fewer operators overflow in float16. */
    Policy policy_on(const Device &device) const
    {
        return !device.is_host || (on_gpu != Policy::NONE && answers_to_cuda()) ? on_gpu : on_host;
    }

    void operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet,
                    torch::jit::Stack *stack) const;

    const Policy on_host, on_gpu;
    const std::optional<int> result_dtype;
};

void Autocast::operator()(const c10::OperatorHandle &handle, c10::DispatchKeySet,
                          torch::jit::Stack *stack) const
{
    c10::impl::ExcludeDispatchKeyGuard once(c10::DispatchKey::AutocastPrivateUse1);
    std::span arguments(stack->end() - std::ssize(handle.schema().arguments()), stack->end());
    std::optional<c10::DeviceIndex> device;
    bool has_float = false;
    auto look = [&](const at::Tensor &tensor) {
        device = tensor.device().index();
        has_float |= tensor.scalar_type() == c10::kFloat;
        return tensor;
    };
    for (c10::IValue &argument : arguments)
        cast_all(argument, look);

    Policy policy = device ? policy_on(Device::at(*device)) : Policy::NONE;
    bool is_lower = policy == Policy::LOWER || (policy == Policy::WIDEST && !has_float);
    auto dtype = is_lower ? at::autocast::get_autocast_dtype(DEVICE_TYPE) : c10::kFloat;
    auto cast = [&](const at::Tensor &tensor) {
        return at::autocast::cached_cast(dtype, tensor, DEVICE_TYPE);
    };
    if (policy == Policy::FLOAT_RESULT && result_dtype) {
        if (arguments[*result_dtype].isNone())
            arguments[*result_dtype] = dtype;
    } else if (policy != Policy::NONE) {
        for (c10::IValue &argument : arguments)
            cast_all(argument, cast);
    }
    handle.callBoxed(stack);
}

} // namespace

void register_autocast(torch::Library &library)
{
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &name : dispatcher.getAllOpNames()) {
        auto handle = dispatcher.findSchema(name);
        if (!handle || !name.name.starts_with("aten::"))
            continue;
        auto kernel = std::make_unique<Autocast>(*handle);
        if (kernel->on_host != Policy::NONE || kernel->on_gpu != Policy::NONE)
            library.impl(c10::toString(name).c_str(),
                         torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
    }
}

} // namespace devmux
