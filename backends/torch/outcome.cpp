/* Describing an operator's outcome. One call at a time. */
#include "backends/torch/outcome.h"

#include "proto/torch/numbering.h"
#include "proto/torch/values.h"

namespace devmux
{
namespace
{

bool has_layout(const at::Tensor &tensor, const Layout &layout)
{
    return tensor.sizes() == layout.sizes && tensor.strides() == layout.strides &&
           tensor.storage_offset() == layout.offset &&
           tensor.scalar_type() == dtype_of(layout.tag) &&
           tensor.is_conj() == ((layout.tag.bits & CONJUGATE) != 0) &&
           tensor.is_neg() == ((layout.tag.bits & NEGATIVE) != 0);
}

class Describer
{
  public:
    Describer(const Arguments &arguments, Outcome &outcome) : arguments(arguments), outcome(outcome)
    {
        for (const at::Tensor &tensor : arguments.tensors)
            tensors.add(tensor.unsafeGetTensorImpl());
        for (const Arguments::Input &input : arguments.storages)
            storages.add(input.storage.unsafeGetStorageImpl());
    }

    /* A storage that has moved keeps its number, and the new one that replaces it has none. */
    void note_moves()
    {
        for (size_t i = 0; i < arguments.storages.size(); i++) {
            const Arguments::Input &input = arguments.storages[i];
            if (input.storage.data() == input.address && input.storage.nbytes() == input.size)
                continue;
            add_new(input.storage, static_cast<Word>(i));
            storages.add(nullptr);
            outcome.holds_for_signature &= !input.size;
            outcome.resizes = true;
        }
    }

    void note_resized()
    {
        body.push_back(0);
        for (const auto &[index, layout] : arguments.written) {
            const at::Tensor &tensor = arguments.tensors[index];
            const Arguments::Input &input = arguments.storages[layout.storage];
            if (has_layout(tensor, layout) && tensor.storage().is_alias_of(input.storage))
                continue;
            body[0]++;
            body.push_back(static_cast<Word>(index));
            append_layout(body, body, tensor, number_of(tensor.storage()));
            outcome.holds_for_signature &= !input.size && !layout.offset;
            outcome.resizes = true;
        }
    }

    void operator()(const at::Tensor &tensor)
    {
        TORCH_CHECK_NOT_IMPLEMENTED(
            tensor.layout() == c10::kStrided && !tensor.is_nested() && !tensor.is_quantized(),
            "devmux has only strided tensors, and this gives a sparse, nested or quantized one");
        if (auto index = tensors.find(tensor.unsafeGetTensorImpl())) {
            append_tag(body, {Kind::SameTensor, false, 0, 0, static_cast<uint32_t>(*index)});
        } else if (tensor.device() != arguments.device) {
            append_host_tensor(body, body, tensor.cpu());
            outcome.holds_for_signature = false;
        } else if (tensor._is_zerotensor()) {
            (*this)(tensor.clone());
        } else {
            size_t storage = number_of(tensor.storage());
            append_layout(body, body, tensor, storage);
            outcome.holds_for_signature &= storage >= arguments.storages.size();
        }
    }

    Words body;

  private:
    void add_new(const c10::Storage &storage, Word replaced)
    {
        outcome.new_storages.push_back(storage);
        outcome.words[0]++;
        append(outcome.words, {static_cast<Word>(storage.nbytes()), replaced});
    }

    size_t number_of(const c10::Storage &storage)
    {
        if (auto known = storages.find(storage.unsafeGetStorageImpl()))
            return *known;
        add_new(storage, -1);
        return storages.add(storage.unsafeGetStorageImpl());
    }

    const Arguments &arguments;
    Outcome &outcome;
    Numbering tensors, storages;
};

} // namespace

void describe_outcome(const Arguments &arguments, const torch::jit::Stack &results,
                      Outcome &outcome)
{
    Describer describer(arguments, outcome);
    outcome.words.push_back(0);
    describer.note_moves();
    describer.note_resized();
    for (const c10::IValue &result : results)
        append_value(describer.body, nullptr, result, describer);
    append(outcome.words, describer.body);
}

} // namespace devmux
