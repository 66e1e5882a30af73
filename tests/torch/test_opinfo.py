"""PyTorch's own samples of every operator give the same bits on the device as on the CPU."""

from __future__ import annotations

import dataclasses
import warnings
from unittest import mock

import pytest
import torch

from twins import Mover, Rules, check_call, map_leaves, tensors

# Importing torch's test suite would otherwise freeze torch.backends for every other test.
with warnings.catch_warnings(), mock.patch("torch.backends.disable_global_flags"):
    warnings.simplefilter("ignore")
    from torch.testing._internal import common_methods_invocations as database

pytestmark = pytest.mark.filterwarnings("ignore")

# Each must raise NotImplementedError, and say why.
UNSUPPORTED = {
    "sparse.mm.reduce": "takes a sparse tensor",
    "sparse.sampled_addmm": "takes a sparse tensor",
    "to_sparse": "gives a sparse tensor",
}

# As on CUDA, torch wants these positional arguments on the CPU.
HOST_ARGUMENTS = {"tensor_split": (1,)}

# For unusual layouts the CPU's own answer is wrong, so there is nothing to compare with.
WRONG_ON_THE_CPU = {
    "nn.functional.max_pool1d": "ignores a lazy negation",
    "torch.ops.aten._scaled_dot_product_flash_attention_for_cpu": "assumes a last stride of 1",
}

QUICK = {
    *("add", "addmm", "arange", "argmax", "as_strided", "bernoulli", "cat", "clamp", "cumsum"),
    *("fft.rfft", "gather", "index_put", "linalg.inv", "masked_select", "nonzero", "randn"),
    *("softmax", "sort", "split", "sum", "to", "where", "__getitem__", "native_batch_norm"),
    *("nn.functional.conv2d", "nn.functional.dropout", "nn.functional.embedding"),
    *("nn.functional.layer_norm", "nn.functional.scaled_dot_product_attention"),
    *("to_sparse", "_foreach_add", "_foreach_addcdiv", "_foreach_norm"),
}

OTHER_DTYPES = [torch.int64, torch.bool, torch.bfloat16, torch.complex64]
FEW = 4  # samples, for the lighter passes


def name_of(op) -> str:
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else op.name


def has_dtype(op, dtype: torch.dtype) -> bool:
    """The jiterator's entries claim dtypes for the CPU, and compile CUDA source."""
    return dtype in op.supported_dtypes("cpu") and not op.name.startswith("jiterator")


OPERATORS = [op for op in database.op_db if has_dtype(op, torch.float32)]
FOREACH = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(database, f"foreach_{kind}_op_db")
]


def cases(ops, *more) -> list:
    return [
        pytest.param(
            op,
            *more,
            id="-".join([name_of(op), *(str(each).removeprefix("torch.") for each in more)]),
            marks=() if name_of(op) in QUICK else pytest.mark.slow,
        )
        for op in ops
    ]


@pytest.fixture(autouse=True)
def defined_workspaces(request):
    """In torch 2.11 lstsq's gelsy driver reads uninitialised pivots, unless torch fills them."""
    torch._C._set_deterministic_algorithms("lstsq" in request.node.name)
    yield
    torch._C._set_deterministic_algorithms(False)


@pytest.fixture(autouse=True)
def defined_writes(request):
    """max_unpool's threads race to write an index that repeats, on the CPU too."""
    threads = torch.get_num_threads()
    if "max_unpool" in request.node.name:
        torch.set_num_threads(1)
    yield
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


def call_of(op, sample) -> tuple:
    """One that has no tensors names its device."""
    args = (sample.input, *sample.args)
    is_placed = tensors([args, sample.kwargs]) or op.name == "broadcast_shapes"
    return args, sample.kwargs if is_placed else {"device": "cpu", **sample.kwargs}


def calls_of(op, dtype=torch.float32, *, backward=False, most=None, **options) -> list[tuple]:
    """With `most`, they are spread evenly over the samples."""
    backward = backward and op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    torch.manual_seed(0)
    samples = list(
        op.sample_inputs("cpu", dtype, requires_grad=backward, set_seed=False, **options)
    )
    if most and len(samples) > most:
        samples = [samples[index * (len(samples) - 1) // (most - 1)] for index in range(most)]
    return [call_of(op, sample) for sample in samples]


def check_calls(op, function, calls) -> None:
    def summary(value):
        return (value.dtype, value.shape) if isinstance(value, torch.Tensor) else value

    is_uninitialised = op.name.startswith(("empty", "new_empty"))
    rules = Rules(not is_uninitialised, HOST_ARGUMENTS.get(name_of(op), ()))
    compared = 0
    for args, kwargs in calls:
        try:
            compared += check_call(function, args, kwargs, rules)
        except Exception as error:
            error.add_note(f"with {map_leaves(summary, [args, kwargs])}")
            raise
    if not compared:
        pytest.skip("the CPU runs none of its samples")


def check_operator(op, function, calls) -> None:
    if name_of(op) not in UNSUPPORTED:
        check_calls(op, function, calls)
        return
    for call in calls:
        with pytest.raises(NotImplementedError, match=r"(?i)sparse"):
            check_calls(op, function, [call])


def with_outs(op, calls, make_out) -> list[tuple]:
    """Each call that gives only tensors, with an `out` made from each of them."""
    found = []
    for args, kwargs in calls:
        copied_args, copied_kwargs = map_leaves(Mover("cpu"), (args, kwargs))
        results = op(*copied_args, **copied_kwargs)
        if isinstance(results, torch.Tensor):
            found.append((args, {**kwargs, "out": make_out(results)}))
        elif outs := tuple(make_out(each) for each in tensors(results)):
            found.append((args, {**kwargs, "out": outs}))
    return found


@pytest.mark.parametrize("op", cases(OPERATORS))
def test_float32_forward_and_backward(op):
    check_operator(op, op, calls_of(op, backward=True))


def test_at_least_98_percent_of_the_operators_are_supported():
    """The test above fails if any other operator is wrong, or if a listed one works."""
    names = [name_of(op) for op in OPERATORS]
    assert set(UNSUPPORTED) <= set(names)
    assert sum(name not in UNSUPPORTED for name in names) >= 0.98 * len(names)


@pytest.mark.parametrize("op", cases(op for op in OPERATORS if op.inplace_variant))
def test_in_place(op):
    check_operator(op, op.inplace_variant, calls_of(op, most=FEW))


@pytest.mark.parametrize(
    "op", cases(op for op in OPERATORS if op.supports_out and name_of(op) not in UNSUPPORTED)
)
def test_out_that_is_empty_or_fits_or_is_strided(op):
    def empty(result):
        return result.new_zeros(0)

    def fitting(result):
        return result.new_ones(result.shape)

    def strided(result):
        return result.new_ones(*result.shape, 2)[..., 1]

    calls = calls_of(op, most=FEW)
    check_calls(
        op, op, [call for make in (empty, fitting, strided) for call in with_outs(op, calls, make)]
    )


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        case
        for dtype in OTHER_DTYPES
        for case in cases([op for op in database.op_db if has_dtype(op, dtype)], dtype)
    ],
)
def test_other_dtypes(op, dtype):
    def pinned(value):
        """Left to itself, linear_cross_entropy chooses its precision by the device's name."""
        is_automatic = getattr(value, "acc_policy", None) == "auto"
        return dataclasses.replace(value, acc_policy="compact") if is_automatic else value

    check_operator(op, op, map_leaves(pinned, calls_of(op, dtype, backward=True, most=FEW)))


@pytest.mark.parametrize("op", cases(op for op in OPERATORS if name_of(op) not in WRONG_ON_THE_CPU))
def test_transposed_and_lazily_negated_inputs(op):
    def is_number(value):
        is_strided = isinstance(value, torch.Tensor) and value.layout == torch.strided
        return is_strided and (value.is_floating_point() or value.is_complex())

    def scattered(value):
        if not is_number(value):
            return value
        room = value.new_zeros(*reversed(value.shape), 2)[..., 1]
        room = room.permute(tuple(reversed(range(value.dim()))))
        return room.copy_(value.detach()).detach().requires_grad_(value.requires_grad)

    def lazy(value):
        return torch._neg_view(value.conj().neg()).conj() if is_number(value) else value

    dtype = torch.complex64 if has_dtype(op, torch.complex64) else torch.float32
    calls = map_leaves(scattered, calls_of(op, backward=True, most=2))
    check_operator(op, op, calls + map_leaves(lazy, calls_of(op, dtype, most=2)))


@pytest.mark.parametrize("op", cases(op for op in OPERATORS if op.error_inputs_func))
def test_bad_inputs_raise_the_same_class_of_error(op):
    for sample in (each.sample_input for each in op.error_inputs("cpu", set_seed=False)):
        check_call(op, *call_of(op, sample), Rules(host_arguments=HOST_ARGUMENTS.get(op.name, ())))


@pytest.mark.parametrize("op", cases(FOREACH))
@pytest.mark.parametrize("suffix", ["", "_"], ids=["new", "in_place"])
def test_foreach(op, suffix):
    if not hasattr(torch, op.name + suffix):
        pytest.skip("torch has no such form")
    calls = [
        # The samples say "value" also for the overloads that call it "scalars".
        ((*args, kwargs.pop("value")) if "value" in kwargs else args, kwargs)
        for backward in ([False] if suffix else [False, True])
        for args, kwargs in calls_of(op, backward=backward, most=3 * FEW, num_input_tensors=[3])
    ]
    check_calls(op, getattr(torch, op.name + suffix), calls)
