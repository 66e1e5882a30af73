/* Sending a call, and making its results. Any thread. */
#include "client/torch/forward.h"

#include <c10/core/AutogradState.h>

#include "client/torch/allocator.h"
#include "client/torch/copy.h"
#include "client/torch/errors.h"
#include "client/torch/packages.h"
#include "client/torch/pool.h"
#include "client/torch/prediction.h"
#include "proto/torch/values.h"

namespace devmux
{
namespace
{

using Memories = c10::SmallVector<c10::DataPtr, 4>;
using Results = c10::SmallVector<c10::IValue, 4>;

/* Gives `visit` the size of each new storage in the promise. */
template <typename Visit> void each_new_storage(Span promise, Visit visit)
{
    Reader outcome(promise.slice(1));
    for (size_t count = outcome.count(); count; count--)
        visit(static_cast<size_t>(outcome.span(2)[0]));
}

/* Does to the job's tensors what the operator does to the executor's. */
void apply_outcome(const Request &request, Span promise, Memories &memories, Results &results)
{
    Reader words(promise.slice(1));
    c10::SmallVector<c10::Storage, 4> made(words.count());
    for (size_t i = 0; i < made.size(); i++) {
        auto size = static_cast<size_t>(words.word());
        Word replaced = words.word();
        if (replaced < 0) {
            made[i] = {c10::Storage::use_byte_size_t(), size, std::move(memories[i]),
                       &device_allocator(), true};
            continue;
        }
        const c10::Storage &storage = *request.storages[replaced];
        TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
        storage.set_data_ptr_noswap(std::move(memories[i]));
        storage.set_nbytes(size);
    }
    auto storage_for = [&](const Layout &layout) -> const c10::Storage & {
        size_t inputs = request.storages.size();
        auto number = static_cast<size_t>(layout.storage);
        return number < inputs ? *request.storages[number] : made[number - inputs];
    };
    for (size_t count = words.count(); count; count--) {
        const at::Tensor &tensor = *request.tensors[words.word()];
        Layout layout = read_layout(read_tag(words), words, words);
        c10::TensorImpl *changed = tensor.unsafeGetTensorImpl();
        if (!tensor.storage().is_alias_of(storage_for(layout)))
            changed->set_storage_keep_dtype(storage_for(layout));
        changed->set_sizes_and_strides(layout.sizes, layout.strides, layout.offset);
        changed->_set_conj(layout.tag.bits & CONJUGATE);
        changed->_set_neg(layout.tag.bits & NEGATIVE);
    }
    auto read_tensor = [&](Tag tag) {
        if (tag.kind == Kind::SameTensor)
            return *request.tensors[tag.detail];
        Layout layout = read_layout(tag, words, words);
        return tensor_over(storage_for(layout), c10::DispatchKey::PrivateUse1, layout);
    };
    for (const c10::TypePtr &elements : request.op.result_elements)
        results.push_back(read_value(words, words, elements, request.target, read_tensor));
}

void send_with_promise(Request &request, const Known &known, uint64_t hash, Results &results)
{
    Memories memories;
    each_new_storage(known.promise, [&](size_t size) {
        memories.push_back(allocate_on(*request.device, size));
        if (size)
            request.add_output(memories.back(), size);
    });
    c10::DataPtr scratch;
    if (known.scratch_bytes)
        scratch = allocate_on(*request.device, known.scratch_bytes);
    devmux_use bytes = scratch ? bytes_at(scratch.get(), known.scratch_bytes) : devmux_use{};
    check(request.send(known.promise, bytes, hash, nullptr));
    apply_outcome(request, known.promise, memories, results);
}

/* It owns those of its tensors that have not been taken. */
struct Reply {
    ~Reply()
    {
        while (whole && taken < whole->tensor_count)
            devmux_tensor_destroy(whole->tensors[taken++]);
        std::free(whole);
    }

    devmux_reply *whole = nullptr;
    size_t taken = 0;
};

/* The executor allocates the results, and may need the room that empty segments take. */
void ask(Request &request, uint64_t hash, Reply &reply, std::optional<Loan> &loan)
{
    devmux_code code = request.send({}, loan.emplace(*request.device).bytes, hash, &reply.whole);
    if (code != DEVMUX_OK && own_call_ran_out_of_memory()) {
        loan.reset();
        if (release_empty_segments(*request.device) && !request.op.writes)
            code = request.send({}, loan.emplace(*request.device).bytes, hash, &reply.whole);
    }
    check(code);
}

/* Small results come last, since the room for them may be in the loan. */
Memories take_storages(Device &device, Span promise, Reader &words, Reply &reply,
                       std::optional<Loan> &loan)
{
    Memories memories;
    c10::SmallVector<std::string_view, 4> copies;
    each_new_storage(promise, [&](size_t size) {
        bool is_copied = !copies.emplace_back(words.bytes()).empty();
        Word offset = is_copied ? -1 : words.word();
        TORCH_CHECK(is_copied || !size || offset >= 0 || reply.taken < reply.whole->tensor_count,
                    "the reply lacks a tensor");
        if (is_copied || !size)
            memories.push_back(allocate_on(device, 0));
        else if (offset >= 0)
            memories.push_back(loan->keep(offset, size));
        else
            memories.push_back(adopt_tensor(device, reply.whole->tensors[reply.taken++], size));
    });
    loan.reset();
    for (size_t i = 0; i < memories.size(); i++) {
        if (!copies[i].empty()) {
            memories[i] = allocate_on(device, copies[i].size());
            write_bytes(device, memories[i].get(), copies[i].data(), copies[i].size());
        }
        take_freshness(memories[i]);
    }
    return memories;
}

void send_and_learn(Request &request, const Prediction &prediction, uint64_t hash, Results &results)
{
    Reply reply;
    std::optional<Loan> loan;
    ask(request, hash, reply, loan);
    Span all(static_cast<const Word *>(reply.whole->data), reply.whole->data_size / sizeof(Word));
    Reader words(all);
    words.span(Reader(words.span(words.count())).count());
    Span promise = all.slice(0, all.size() - words.rest.size());
    auto scratch_bytes = static_cast<size_t>(words.word());
    bool holds = words.word() && !request.has_results_by_data;
    Memories memories = take_storages(*request.device, promise, words, reply, loan);
    if (holds) {
        Known known{request.signature().vec(), promise.vec(), scratch_bytes};
        prediction.learn(known);
        remember_signature(hash, std::make_shared<Known>(std::move(known)));
    }
    apply_outcome(request, promise, memories, results);
    for (size_t count = words.count(); count; count--)
        TORCH_WARN(words.bytes());
}

void send_new_signature(Request &request, const Prediction &prediction, uint64_t hash,
                        Results &results)
{
    std::shared_ptr<const Known> known = prediction.make();
    if (!known)
        return send_and_learn(request, prediction, hash, results);
    remember_signature(hash, known);
    send_with_promise(request, *known, hash, results);
}

/* So that autograd notices when a tensor that it has saved is changed. */
void bump_versions(const Operator &op, c10::ArrayRef<c10::IValue> arguments)
{
    for (size_t i = 0; i < arguments.size(); i++)
        if (op.parameters[i].writing.is_possible && arguments[i].isList())
            for (const c10::IValue &item : arguments[i].toListRef())
                item.toTensor().unsafeGetTensorImpl()->bump_version();
}

/* A list of tensors, for one, may span devices. Taken apart, each piece finds its own. */
void run_on_several_devices(const c10::OperatorHandle &handle, torch::jit::Stack &stack,
                            const Request &request)
{
    auto composite = c10::DispatchKey::CompositeExplicitAutograd;
    TORCH_CHECK(request.op.name.starts_with("aten::_foreach") &&
                    handle.hasKernelForDispatchKey(composite),
                request.op.name,
                ": Expected all tensors to be on the same device, but found at least two devices, ",
                request.target, " and ", *request.stray, "!");
    handle.callBoxedForDispatchKey(composite, stack);
}

} // namespace

void forward(const c10::OperatorHandle &handle, torch::jit::Stack *stack)
{
    if (is_rehearsing)
        return skip_operator(handle, *stack);
    /*
     * Backward then runs on this thread, as it does for the CPU. Autograd's thread for the device
     * would keep a thread count of its own, and Ctrl-C would not reach its waits.
     */
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    const Operator &op = operator_for(handle);
    auto arguments = torch::jit::last(*stack, op.parameters.size());
    Route route;
    if (op.is_packaged)
        route = route_of(op, or_current(find_target(arguments).index()));
    if (route.python_kernel)
        return handle.callBoxedForDispatchKey(*route.python_kernel, *stack);
    Request request(op, arguments, route.libraries);
    if (request.stray)
        return run_on_several_devices(handle, *stack, request);
    if (op.bumps_versions)
        bump_versions(op, arguments);
    uint64_t hash = hash_signature(request.signature(), request.device->index);
    Results results;
    if (auto known =
            request.has_results_by_data ? nullptr : find_signature(hash, request.signature()))
        send_with_promise(request, *known, hash, results);
    else
        send_new_signature(request, Prediction(handle, request, arguments), hash, results);
    torch::jit::drop(*stack, op.parameters.size());
    for (c10::IValue &result : results)
        stack->push_back(std::move(result));
}

void register_forwarded_operators(torch::Library &library)
{
    c10::Dispatcher &dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName &name : dispatcher.getAllOpNames())
        if (auto handle = dispatcher.findOp(name); handle && is_forwarded_whole(*handle))
            library.impl(c10::toString(name).c_str(),
                         torch::CppFunction::makeFromBoxedFunction<forward>());
}

} // namespace devmux
