/* Reading schemas, and the exceptions to what they say. Any thread. */
#include "client/torch/operator.h"

#include <mutex>

#include "proto/torch/values.h"

namespace devmux
{
namespace
{

/* Less any Optional and List around it. */
c10::TypeKind inner_kind(c10::TypePtr type)
{
    while (type->kind() == c10::TypeKind::OptionalType || type->kind() == c10::TypeKind::ListType)
        type = type->containedType(0);
    return type->kind();
}

bool has_kind(const std::vector<c10::Argument> &arguments, c10::TypeKind kind)
{
    return std::ranges::any_of(arguments, [&](const c10::Argument &each) {
        return inner_kind(each.type()) == kind && !each.is_out();
    });
}

/* torch tags only some of an operator's overloads. */
bool has_tag(const c10::OperatorHandle &handle, at::Tag tag)
{
    auto plain = c10::Dispatcher::singleton().findSchema({handle.operator_name().name, ""});
    return handle.hasTag(tag) || (plain && plain->hasTag(tag));
}

bool has_results_by_data(const c10::OperatorHandle &handle)
{
    if (has_tag(handle, at::Tag::dynamic_output_shape) ||
        has_tag(handle, at::Tag::data_dependent_output))
        return true;
    std::string_view name = base_name(handle);
    bool gives_values = std::ranges::any_of(handle.schema().returns(), [](const auto &each) {
        return inner_kind(each.type()) != c10::TypeKind::TensorType;
    });
    /* Callers catch the errors of linear algebra, so those must come from the line that ran it. */
    return (gives_values && !has_part(name, {"_scaled_dot_product", "_fused_sdp_choice"})) ||
           has_part(name, {"unique", "ctc_loss", "cholesky", "linalg_check", "linalg_eig",
                           "linalg_svd", "linalg_lstsq", "linalg_pinv"});
}

Operator::Results results_of(const c10::OperatorHandle &handle)
{
    using enum Operator::Results;
    if (base_name(handle) == "index")
        return BY_MASKS;
    if (base_name(handle) == "repeat_interleave")
        return BY_OUTPUT_SIZE;
    return has_results_by_data(handle) ? BY_DATA : BY_SIGNATURE;
}

/* Other structured kernels check shapes, or change their results' strides, after the meta function.
 */
Operator::Layouts layouts_of(const c10::OperatorHandle &handle)
{
    using enum Operator::Layouts;
    using enum c10::DispatchKey;
    std::string_view name = base_name(handle);
    bool is_structured = handle.hasKernelForDispatchKey(CompositeExplicitAutogradNonFunctional) &&
                         handle.hasKernelForDispatchKey(CPU) &&
                         handle.schema().returns().size() == 1;
    if (is_structured &&
        (handle.hasTag(at::Tag::pointwise) || is_among(name, {"cat",
                                                              "mm",
                                                              "addmm",
                                                              "bmm",
                                                              "baddbmm",
                                                              "_softmax",
                                                              "_log_softmax",
                                                              "_softmax_backward_data",
                                                              "_log_softmax_backward_data",
                                                              "gelu",
                                                              "gelu_backward",
                                                              "sum",
                                                              "mean",
                                                              "any",
                                                              "all",
                                                              "argmax",
                                                              "argmin",
                                                              "amax",
                                                              "amin",
                                                              "cumsum",
                                                              "isin",
                                                              "tril",
                                                              "triu"})))
        return BY_META_FUNCTION;
    if (name == "clone" && !handle.hasKernelForDispatchKey(CPU))
        return BY_COMPOSITE;
    if (name == "_scaled_dot_product_flash_attention_for_cpu")
        return BY_QUERY;
    return is_among(name, {"copy_", "zero_"}) ? UNCHANGED : ASKED;
}

Operator::Parameter describe_parameter(const c10::OperatorHandle &handle,
                                       const c10::Argument &argument, bool has_inputs)
{
    std::string_view name = base_name(handle);
    c10::TypeKind kind = inner_kind(argument.type());
    bool is_float = kind == c10::TypeKind::FloatType && !element_type(argument.type());
    bool is_filled = argument.name() == "self" &&
                     is_among(name, {"copy_", "fill_", "zero_", "normal_", "uniform_", "random_",
                                     "bernoulli_", "_foreach_copy_", "_foreach_zero_"});
    Operator::Parameter parameter{Writing(handle, argument)};
    /*
     * With no tensor to go by, as in arange, the numbers set the size. Attention's dropout chooses
     * its kernel, and the device of the seed that it returns.
     */
    parameter.is_loose = (is_float || kind == c10::TypeKind::NumberType) && has_inputs &&
                         argument.name() != "dropout_p";
    parameter.is_overwritten = argument.is_out() || is_filled;
    /* Each tensor of a foreach operator's first list decides where its own result is. */
    parameter.takes_host_scalars = !name.starts_with("_foreach") || argument.name() != "self";
    parameter.takes_host_tensors = takes_host_tensors(argument);
    parameter.is_indices = argument.name() == "indices" && element_type(argument.type());
    parameter.is_output_size = argument.name() == "output_size";
    return parameter;
}

Operator describe(const c10::OperatorHandle &handle)
{
    const c10::FunctionSchema &schema = handle.schema();
    std::string_view name = base_name(handle);
    Operator op{c10::toString(handle.operator_name())};
    bool has_inputs = has_kind(schema.arguments(), c10::TypeKind::TensorType);
    for (const c10::Argument &argument : schema.arguments()) {
        op.parameters.push_back(describe_parameter(handle, argument, has_inputs));
        op.writes |= op.parameters.back().writing.is_possible;
    }
    for (const c10::Argument &result : schema.returns())
        op.result_elements.push_back(element_type(result.type()));
    op.results = results_of(handle);
    op.layouts = layouts_of(handle);
    op.bumps_versions = op.writes && (name.starts_with("_foreach") || name.ends_with("_copy")) &&
                        !handle.hasKernelForDispatchKey(c10::DispatchKey::ADInplaceOrView);
    op.draws_numbers = (has_tag(handle, at::Tag::nondeterministic_seeded) ||
                        has_kind(schema.arguments(), c10::TypeKind::GeneratorType)) &&
                       !has_part(name, {"_fused_sdp_choice", "flash_attention_for_cpu"});
    bool is_by_element = handle.hasTag(at::Tag::pointwise) ||
                         (name.starts_with("_foreach") && !has_part(name, {"mm"}));
    op.has_precision = !is_by_element && !is_among(name, {"copy_", "fill_", "zero_", "sum", "cat"});
    return op;
}

/* Nothing says what a package's kernel does, so it may do anything. */
Operator describe_packaged(const c10::OperatorHandle &handle)
{
    Operator op = describe(handle);
    op.results = Operator::Results::BY_DATA;
    op.is_packaged = op.draws_numbers = op.has_precision = true;
    op.bumps_versions = false;
    for (Operator::Parameter &parameter : op.parameters)
        parameter.is_overwritten = parameter.is_indices = false;
    return op;
}

/* Their own kernels allocate, make views or look at a storage, all of which the job can do. */
bool stays_in_job(const c10::OperatorHandle &handle)
{
    const c10::FunctionSchema &schema = handle.schema();
    std::string_view name = base_name(handle);
    bool gives_view = std::ranges::any_of(schema.returns(), [](const c10::Argument &each) {
        return each.alias_info() && !each.alias_info()->isWrite();
    });
    return gives_view || handle.hasTag(at::Tag::inplace_view) ||
           has_kind(schema.arguments(), c10::TypeKind::DeviceObjType) ||
           !std::ranges::any_of(schema.arguments(),
                                [](const c10::Argument &each) {
                                    return inner_kind(each.type()) == c10::TypeKind::TensorType;
                                }) ||
           has_part(name, {"unsafe_view", "unsafe_split", "resize", "_reshape_alias", "pin_memory",
                           "_nested", "_test_", "shallow_copy", "lift", "_dual", "sym_"}) ||
           is_among(name,
                    {"as_strided_copy", "as_strided_scatter", "slice_scatter", "select_scatter",
                     "diagonal_scatter", "copy", "set", "set_", "is_pinned", "is_same_size",
                     "dense_dim", "sparse_dim", "_has_same_storage_numel", "_lazy_clone",
                     "_new_zeros_with_same_feature_meta", "_pack_padded_sequence", "is_coalesced"});
}

/* These composites read elements through a pointer, and the job's pointers lead nowhere. */
bool reads_by_pointer(std::string_view name)
{
    return has_part(name, {"fbgemm_", "_sobol_engine", "_wrapped_"}) ||
           (name.starts_with("quantized_") && name.ends_with("_cell")) ||
           is_among(name, {"choose_qparams_optimized", "_saturate_weight_to_fp16", "_rowwise_prune",
                           "from_file"});
}

} // namespace

const Operator &operator_for(const c10::OperatorHandle &handle)
{
    /* Each thread has a small table in front of the shared one. */
    thread_local std::array<std::pair<const void *, const Operator *>, 512> recent;
    const void *key = &handle.operator_name();
    auto &[recent_key, found] = recent[reinterpret_cast<uintptr_t>(key) / 16 % recent.size()];
    if (recent_key == key)
        return *found;

    static std::mutex lock;
    static auto &known = *new std::unordered_map<const void *, Operator>;
    std::lock_guard guard(lock);
    if (!is_atens(handle.operator_name().name)) {
        /* A script can delete such an operator, and the next may have its address. */
        static auto &packaged = *new std::unordered_map<std::string, Operator>;
        std::string schema = c10::toString(handle.schema());
        if (!packaged.contains(schema))
            packaged.emplace(schema, describe_packaged(handle));
        return packaged.at(schema);
    }
    auto entry = known.find(key);
    if (entry == known.end())
        entry = known.emplace(key, describe(handle)).first;
    recent_key = key;
    return *(found = &entry->second);
}

bool is_forwarded_whole(const c10::OperatorHandle &handle)
{
    auto has = [&](c10::DispatchKey key) { return handle.hasKernelForDispatchKey(key); };
    using enum c10::DispatchKey;
    if (!handle.hasSchema() || !is_atens(handle.operator_name().name) || has(PrivateUse1))
        return false;
    bool is_composite = has(CompositeExplicitAutograd) ||
                        has(CompositeExplicitAutogradNonFunctional) ||
                        (has(CompositeImplicitAutograd) && has(CPU));
    return reads_by_pointer(base_name(handle)) || (is_composite && !stays_in_job(handle));
}

} // namespace devmux
