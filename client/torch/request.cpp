/* Writing and sending a call. Any thread. */
#include "client/torch/request.h"

#include <ATen/ops/zeros_like.h>

#include "client/torch/generator.h"
#include "client/torch/pool.h"
#include "client/torch/profiler.h"
#include "proto/torch/settings.h"
#include "proto/torch/values.h"

namespace devmux
{
namespace
{

bool covers_storage(const at::Tensor &tensor)
{
    return tensor.nbytes() == tensor.storage().nbytes() && tensor.is_non_overlapping_and_dense();
}

} // namespace

c10::Device find_target(c10::ArrayRef<c10::IValue> arguments)
{
    for (const c10::IValue &value : arguments) {
        c10::Device found = value.isList() ? find_target(value.toListRef()) : c10::kCPU;
        if (value.isTensor() && value.toTensor().defined())
            found = value.toTensor().device();
        else if (value.isDevice())
            found = value.toDevice();
        if (found.type() == DEVICE_TYPE)
            return {DEVICE_TYPE, found.has_index() ? found.index() : current_device()};
    }
    return c10::kCPU;
}

Request::Request(const Operator &op, c10::ArrayRef<c10::IValue> arguments, Word libraries)
    : op(op), target(find_target(arguments)),
      has_results_by_data(op.results == Operator::Results::BY_DATA)
{
    TORCH_CHECK_NOT_IMPLEMENTED(!target.is_cpu(), op.name, " has no argument that is on devmux");
    append(words, {0, static_cast<Word>(reinterpret_cast<uintptr_t>(&op)),
                   std::bit_cast<Word>(Settings::current()),
                   op.has_precision ? current_precisions() : 0, op.draws_numbers, libraries});
    std::optional<at::Generator> generator;
    for (size_t i = 0; i < arguments.size(); i++) {
        const Operator::Parameter &parameter = op.parameters[i];
        is_writing = parameter.writing.happens(arguments);
        auto append_tensor = [&](const at::Tensor &tensor) { add_tensor(tensor, parameter); };
        append_value(words, parameter.is_loose ? &values : nullptr, arguments[i], append_tensor);
        has_results_by_data |= op.results == Operator::Results::BY_OUTPUT_SIZE &&
                               parameter.is_output_size && arguments[i].isNone();
        if (op.draws_numbers && arguments[i].isGenerator() && arguments[i].toGenerator().defined())
            generator = arguments[i].toGenerator();
    }
    words[0] = static_cast<Word>(words.size() - 1);
    words.push_back(static_cast<Word>(values.size()));
    append(words, values);
    if (stray)
        return;
    device = &Device::at(target.index());
    add_uses(generator);
}

/* As on CUDA, a host tensor may be an operand if it has no dimensions, or is an index. */
void Request::add_tensor(const at::Tensor &tensor, const Operator::Parameter &parameter)
{
    has_results_by_data |= op.results == Operator::Results::BY_MASKS && parameter.is_indices &&
                           (tensor.dtype() == c10::kBool || tensor.dtype() == c10::kByte);
    if (tensor._is_zerotensor())
        add_tensor(stand_ins.emplace_back(at::zeros_like(tensor)), parameter);
    else if (tensor.device() == target)
        add_device_tensor(tensor, parameter);
    else if (tensor.is_cpu() && parameter.is_indices)
        add_device_tensor(stand_ins.emplace_back(tensor.to(target)), parameter);
    else if (tensor.is_cpu() && !is_writing &&
             ((!tensor.dim() && parameter.takes_host_scalars) || parameter.takes_host_tensors))
        append_host_tensor(words, values, tensor);
    else
        stray = tensor.device();
}

void Request::add_device_tensor(const at::Tensor &tensor, const Operator::Parameter &parameter)
{
    std::optional<size_t> number = tensor_numbers.find(tensor.unsafeGetTensorImpl());
    if (number) {
        append_tag(words, {Kind::SameTensor, false, 0, 0, static_cast<uint32_t>(*number)});
    } else {
        const c10::Storage &storage = tensor.storage();
        std::optional<size_t> known = storage_numbers.find(storage.unsafeGetStorageImpl());
        if (!known) {
            known = storage_numbers.add(storage.unsafeGetStorageImpl());
            storages.push_back(&storage);
            accesses.push_back(0);
        }
        number = tensor_numbers.add(tensor.unsafeGetTensorImpl());
        tensors.push_back(&tensor);
        storage_of.push_back(*known);
        append_layout(words, values, tensor, *known);
    }
    bool is_read = !parameter.is_overwritten || !covers_storage(tensor);
    accesses[storage_of[*number]] |=
        (is_read ? DEVMUX_READS : 0) | (is_writing ? DEVMUX_WRITES : 0);
}

void Request::add_uses(const std::optional<at::Generator> &generator)
{
    for (size_t i = 0; i < storages.size(); i++) {
        const c10::Storage &storage = *storages[i];
        if (!storage.nbytes())
            continue;
        uses.push_back(bytes_at(storage.data(), storage.nbytes()));
        uses.back().access =
            take_freshness(storage.data_ptr()) ? uint8_t{DEVMUX_WRITES} : accesses[i];
    }
    if (op.draws_numbers)
        uses.push_back(
            generator_state(generator ? *generator : default_generator(device->index), *device));
}

void Request::add_output(const c10::DataPtr &memory, size_t size)
{
    take_freshness(memory);
    uses.push_back(bytes_at(memory.get(), size));
    uses.back().access = DEVMUX_WRITES;
}

devmux_code Request::send(Span promise, devmux_use scratch, uint64_t cost_key, devmux_reply **reply)
{
    scratch.access = DEVMUX_WRITES;
    uses.push_back(scratch);
    append(words, promise);
    devmux_call_descriptor call = {sizeof call,
                                   op.name.c_str(),
                                   uses.data(),
                                   uses.size() - !scratch.size,
                                   words.data(),
                                   words.size() * sizeof(Word),
                                   device->stream_for_work(),
                                   cost_key,
                                   device->has_one_stream() ? uint64_t{DEVMUX_CALL_UNORDERED} : 0};
    if (is_profiling.load(std::memory_order_relaxed))
        call.label = label_for_profile(device->index);
    if (reply)
        device->waits++;
    devmux_code code = devmux_call(device->handle, &call, reply);
    uses.pop_back();
    return code;
}

} // namespace devmux
