/* The choices that torch makes for the executor's own device type. Any thread. */
#include "client/torch/overrides.h"

#include <ATen/Context.h>
#include <ATen/SDPBackend.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/dropout_native.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>

#include "client/torch/cuda_name.h"
#include "client/torch/device.h"

namespace devmux
{
namespace
{

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;

bool is_on_host(const Tensor &tensor)
{
    return Device::at(tensor.device().index()).is_host;
}

/* Otherwise Module.to makes new parameters, and those that were tied come apart. */
bool can_share_metadata(const Tensor &self, const Tensor &from)
{
    auto is_dense = [](const Tensor &tensor) {
        return (tensor.is_cpu() || tensor.is_cuda() || tensor.is_privateuseone()) &&
               tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
               !tensor.unsafeGetTensorImpl()->is_python_dispatch();
    };
    return (is_dense(self) && is_dense(from)) ||
           self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

/* The CPU scales a mask of the input's dtype, which rounds otherwise than the fused operator. */
Tensor dropout(const Tensor &input, double p, bool train)
{
    if (!(p > 0 && p < 1) || !train || !input.numel() || !is_on_host(input))
        return at::native::dropout(input, p, train);
    Tensor mask = at::empty_like(input, c10::toRealValueType(input.scalar_type()));
    return input.mul(mask.bernoulli_(1 - p).div_(1 - p));
}

Tensor with_bias(const Tensor &gates, const MaybeTensor &bias)
{
    return bias && bias->defined() ? gates.add(*bias) : gates;
}

/* torch takes it that every accelerator has these two, and the CPU has not. */
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor &input, const Tensor &hidden,
                                             const Tensor &cell, const MaybeTensor &input_bias,
                                             const MaybeTensor &hidden_bias)
{
    auto gates = with_bias(hidden, hidden_bias).add(with_bias(input, input_bias)).chunk(4, 1);
    Tensor next = gates[1].sigmoid().mul(cell).add(gates[0].sigmoid().mul(gates[2].tanh()));
    return {gates[3].sigmoid().mul(next.tanh()), next, at::empty({0}, input.options())};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor &input, const Tensor &hidden, const Tensor &state,
                                    const MaybeTensor &input_bias, const MaybeTensor &hidden_bias)
{
    auto given = with_bias(input, input_bias).chunk(3, 1);
    auto kept = with_bias(hidden, hidden_bias).chunk(3, 1);
    Tensor fresh = given[2].add(kept[2].mul(kept[0].add(given[0]).sigmoid())).tanh();
    return {state.sub(fresh).mul(kept[1].add(given[1]).sigmoid()).add(fresh),
            at::empty({0}, input.options())};
}

Tensor clone_at_once(const Tensor &tensor)
{
    return tensor.clone();
}

/* It keeps TransformerEncoder from making nested tensors. */
bool is_never_nested(const Tensor &, const Tensor &)
{
    return false;
}

/* For a device that is not CUDA, torch takes "flash" to mean the CPU's kernel. */
int64_t choose_attention(const Tensor &query, const Tensor &key, const Tensor &value,
                         const MaybeTensor &mask, double dropout_p, bool is_causal,
                         std::optional<double> scale, bool enable_gqa)
{
    if (!mask || !mask->requires_grad()) {
        /* The CPU's choice needs no wait. It looks at the device only for a mask with gaps. */
        if (is_on_host(query) && (!mask || !mask->dim() || mask->stride(-1) == 1))
            return at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout_p, is_causal,
                                                     scale, enable_gqa);
        int64_t choice =
            at::_fused_sdp_choice(query, key, value, mask, dropout_p, is_causal, scale, enable_gqa);
        if (is_on_host(query) || choice != static_cast<int64_t>(at::SDPBackend::flash_attention))
            return choice;
        if (!enable_gqa && (answers_to_cuda() || at::globalContext().userEnabledMemEfficientSDP()))
            return static_cast<int64_t>(at::SDPBackend::efficient_attention);
    }
    TORCH_CHECK(at::globalContext().userEnabledMathSDP(),
                "devmux has only the math kernel for this attention, and that is turned off");
    return static_cast<int64_t>(at::SDPBackend::math);
}

} // namespace

void register_overrides(torch::Library &library)
{
    library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_share_metadata));
    library.impl("_lazy_clone", TORCH_FN(clone_at_once));
    library.impl("dropout", TORCH_FN(dropout));
    library.impl("_thnn_fused_lstm_cell", TORCH_FN(lstm_cell));
    library.impl("_thnn_fused_gru_cell", TORCH_FN(gru_cell));
    library.impl("_nested_tensor_from_mask_left_aligned", TORCH_FN(is_never_nested));
    at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(choose_attention);
}

} // namespace devmux
