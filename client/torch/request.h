/* An operator's arguments on their way to the executor, in the words of proto/torch/format.h. */
#pragma once

#include <ATen/core/stack.h>
#include <c10/util/SmallVector.h>

#include <list>

#include "client/torch/device.h"
#include "client/torch/operator.h"
#include "proto/torch/format.h"
#include "proto/torch/numbering.h"

namespace devmux
{

/* The device of the first argument that is on one of devmux's, or else the CPU. */
c10::Device find_target(c10::ArrayRef<c10::IValue> arguments);

/* Borrows the arguments, which must outlast it. */
class Request
{
  public:
    Request(const Operator &op, c10::ArrayRef<c10::IValue> arguments, Word libraries);
    Request(const Request &) = delete;

    Span signature() const
    {
        return Span(words).slice(1, words[0]);
    }

    /* The part of the signature that comes before the arguments. */
    Span heading() const
    {
        return signature().slice(0, HEADING_WORDS);
    }

    /* Whether it sends other tensors in place of some arguments. */
    bool has_stand_ins() const
    {
        return !stand_ins.empty();
    }

    /* After the arguments' own uses. */
    void add_output(const c10::DataPtr &memory, size_t size);

    /* `scratch` may be of size 0. With a `reply` it waits, and may be sent again if it fails. */
    devmux_code send(Span promise, devmux_use scratch, uint64_t cost_key, devmux_reply **reply);

    const Operator &op;
    c10::Device target = c10::kCPU;   /* of the first tensor that is not the host's */
    std::optional<c10::Device> stray; /* another, that an argument is on */
    Device *device = nullptr;         /* NULL if there is a stray */
    bool has_results_by_data;
    c10::SmallVector<const at::Tensor *, 8> tensors;
    c10::SmallVector<const c10::Storage *, 8> storages;

  private:
    static constexpr size_t HEADING_WORDS = 5;

    void add_tensor(const at::Tensor &tensor, const Operator::Parameter &parameter);
    void add_device_tensor(const at::Tensor &tensor, const Operator::Parameter &parameter);
    void add_uses(const std::optional<at::Generator> &generator);

    Words words, values;
    bool is_writing = false; /* the argument that is being added */
    Numbering tensor_numbers, storage_numbers;
    c10::SmallVector<uint8_t, 8> accesses;    /* of the storages */
    c10::SmallVector<uint32_t, 8> storage_of; /* each tensor */
    c10::SmallVector<devmux_use, 8> uses;
    std::list<at::Tensor> stand_ins;
};

} // namespace devmux
