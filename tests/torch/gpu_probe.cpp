/*
 * Compiled into the cuda plugin, where it stands for an executor over gpu_double.c. Each scene runs
 * in a process of its own. Nothing reads the device's memory, so its addresses are made up.
 */
#include <ATen/Context.h>
#include <ATen/DynamicLibrary.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/mm.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <dlfcn.h>

#include <thread>

#include "backends/torch/memory.h"
#include "backends/torch/platform.h"

#define SCENE(name) extern "C" __attribute__((visibility("default"))) void name()

namespace probe
{

using namespace devmux;
namespace caching = c10::cuda::CUDACachingAllocator;

constexpr size_t RESULT_SIZE = 4 * 4 * sizeof(float), QUOTA = 200 << 20;
char *const SLOT = reinterpret_cast<char *>(1ul << 40);
char *const SCRATCH = reinterpret_cast<char *>(2ul << 40);
size_t held, taken;

devmux_plugin_block *acquire(const devmux_plugin_call *, uint64_t size, devmux_plugin_error *error)
{
    *error = {8, "over the quota"};
    if (held + size > QUOTA)
        return nullptr;
    held += size;
    return new devmux_plugin_block{SCRATCH + (++taken << 32), size, true};
}

void release(devmux_plugin_block *block)
{
    held -= block->size;
    delete block;
}

void open()
{
    static const devmux_plugin_services services = {.abi = DEVMUX_PLUGIN_ABI,
                                                    .size = sizeof services,
                                                    .acquire = acquire,
                                                    .release = release,
                                                    .acquire_at_rest = acquire};
    devmux_plugin_error error;
    TORCH_CHECK(devmux_plugin_open(&services, &error), error.message);
}

void *stream(uintptr_t number)
{
    return reinterpret_cast<void *>(number << 12);
}

/* On a new thread. With no scratch it is a first run. It gives the scratch that one needed. */
template <typename Work>
size_t call(const char *operation, void *stream, std::optional<size_t> scratch, Work work)
{
    size_t needed = 0;
    std::thread([&] {
        devmux_plugin_call call{operation, nullptr, 0, nullptr, 0, 1, stream, !scratch};
        memory::CallScope scope(call);
        at::TensorOptions options(platform::enter(call));
        at::Tensor input = at::detail::make_tensor<c10::TensorImpl>(
            c10::Storage({}, RESULT_SIZE, c10::DataPtr(SLOT + 512, options.device())),
            c10::DispatchKeySet(platform::key), options.dtype());
        input.unsafeGetTensorImpl()->set_sizes_contiguous({4, 4});
        std::vector<memory::Slot> slots{{RESULT_SIZE, 0, SLOT}};
        memory::begin_operator(slots, SCRATCH, scratch.value_or(0));
        at::Tensor result = work(input);
        memory::end_operator();
        needed = memory::scratch_needed();
    }).join();
    return needed;
}

SCENE(products_on_new_streams)
{
    struct Product {
        int device;
        void *stream, *workspace, *result;
    } &last = *static_cast<Product *>(dlsym(RTLD_DEFAULT, "last_product"));
    auto square = [](const at::Tensor &input) { return at::mm(input, input); };
    open();
    size_t scratch = call("aten::mm", stream(1), {}, square);
    TORCH_CHECK(scratch > 1 << 20 && !held);
    size_t taken_at_first = taken;
    for (int number = 2; number < 50; number++) {
        call("aten::mm", stream(number), scratch, square);
        TORCH_CHECK(last.device == 1 && last.stream == stream(number));
        TORCH_CHECK(last.workspace == SCRATCH && last.result == SLOT && taken == taken_at_first);
    }
}

SCENE(a_failure_after_a_product)
{
    open();
    devmux_plugin_call call{"aten::mm", nullptr, 0, nullptr, 0, 0, stream(1), true};
    {
        memory::CallScope scope(call);
        at::Tensor input = at::empty({4, 4}, platform::enter(call));
        std::vector<memory::Slot> slots;
        memory::begin_operator(slots, nullptr, 0);
        at::mm(input, input);
    }
    TORCH_CHECK(taken && !held);
}

/* As cuDNN's does: it asks for all that is free, and halves that until it gets it. */
SCENE(a_search_for_algorithms)
{
    open();
    size_t scratch = call("aten::convolution", stream(1), {}, [](const at::Tensor &input) {
        size_t size = 0;
        caching::cacheInfo(1, &size);
        for (bool has_room = false; !has_room; size /= 2) {
            try {
                has_room = caching::get()->allocate(size).get();
            } catch (const c10::OutOfMemoryError &) {
            }
        }
        caching::emptyCache();
        caching::raw_delete(caching::raw_alloc(4096));
        return input;
    });
    TORCH_CHECK(scratch == 4096 && taken == 2 && !held);
}

/* The job's side makes this state itself. */
SCENE(the_state_of_the_generator)
{
    open();
    call("aten::rand", stream(1), {}, [](const at::Tensor &input) {
        at::Generator generator = at::globalContext().defaultGenerator(input.device());
        generator.set_current_seed(7);
        generator.set_offset(12);
        at::Tensor state = generator.get_state();
        auto *words = static_cast<const uint64_t *>(state.const_data_ptr());
        TORCH_CHECK(state.nbytes() == 16 && words[0] == 7 && words[1] == 12);
        generator.set_state(state);
        return input;
    });
}

/* libtorch opens it by name alone, when an operator first needs it. */
SCENE(a_library_that_loads_late)
{
    open();
    at::DynamicLibrary linear_algebra("libtorch_cuda_linalg.so", nullptr, true);
}

} // namespace probe
