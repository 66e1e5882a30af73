"""Calls with new shapes that do not wait: their results are the CPU's, down to each stride."""

import contextlib
import random

import pytest
import torch
from torch.nn import functional

from jobs import run_job
from twins import DEVICE, Mover, bits, tensors

aten = torch.ops.aten


def arranged(shape, chooser, dtype=torch.float32):
    """With its dimensions in any order, and perhaps with gaps or repeats."""
    order = chooser.sample(range(len(shape)), len(shape))
    steps = [chooser.choice([1, 1, 1, 2]) for _ in shape]
    room = (torch.randn([shape[dim] * steps[dim] for dim in order]) * 4).to(dtype)
    room = room.permute([order.index(dim) for dim in range(len(shape))])
    tensor = room[tuple(slice(None, None, step) for step in steps)]
    is_repeated = chooser.random() < 0.15
    return (
        tensor.narrow(chooser.randrange(len(shape)), 0, 1).expand(shape) if is_repeated else tensor
    )


def run_counting_waits(function, arguments):
    """Checks the call against the CPU. Even a stride of a dimension of size 1 must be the same."""
    expected = function(*map(Mover("cpu"), arguments))
    moved = list(map(Mover(DEVICE), arguments))
    waits, segments = torch.devmux.wait_count(), torch.devmux.memory_stats()["num_device_alloc"]
    actual = function(*moved)
    segments = torch.devmux.memory_stats()["num_device_alloc"] - segments
    waits = torch.devmux.wait_count() - waits - segments
    for got, wanted in zip(tensors(actual), tensors(expected), strict=True):
        assert (got.dtype, got.shape, got.stride()) == (wanted.dtype, wanted.shape, wanted.stride())
        assert torch.equal(bits(got), bits(wanted))
    return waits


# Each takes two tensors of one shape.
FUNCTIONS = {
    "add": torch.add,
    "add_": lambda a, b: a.clone().add_(b),
    "add a row": lambda a, b: a + b[0, 0],
    "add a number": lambda a, b: a + 0.5,
    "compare": torch.lt,
    "compare with a number": lambda a, b: a < 0.5,
    "pow": lambda a, b: a**3,
    "tanh": lambda a, b: a.tanh(),
    "addcmul": lambda a, b: torch.addcmul(a, a, b),
    "gelu": lambda a, b: functional.gelu(a.float()),
    "gelu_backward": lambda a, b: aten.gelu_backward(a.float(), b.float()),
    "cat": lambda a, b: torch.cat([a, b], 2),
    "clone": lambda a, b: a.clone(),
    "contiguous": lambda a, b: a.contiguous(memory_format=torch.channels_last),
    "to": lambda a, b: a.double(),
    "zero_": lambda a, b: a.clone().zero_(),
    "mm": lambda a, b: a[0, 0].float() @ b[0, 0].float().mT,
    "addmm": lambda a, b: torch.addmm(a[0, 0, :, 0].float(), a[0, 0].float(), b[0, 0].float().mT),
    "bmm": lambda a, b: a[0].float() @ b[0].float().mT,
    "baddbmm": lambda a, b: a[0, :, :, :1].float().baddbmm(a[0].float(), b[0].float().mT),
    "softmax": lambda a, b: (a.float().softmax(2), a.float().log_softmax(-1)),
    "softmax's backward": lambda a, b: (
        aten._softmax_backward_data(a.float(), b.float(), 2, torch.float32),
        aten._log_softmax_backward_data(a.float(), b.float(), 3, torch.float32),
    ),
    "sum": lambda a, b: (a.sum(2), a.float().mean(1, keepdim=True), a.cumsum(2)),
    "any": lambda a, b: (a.any(2), a.all()),
    "extremes": lambda a, b: (a.amax(1), a.amin(2), a.float().argmax(-1), a.float().argmin(0)),
    "isin": lambda a, b: torch.isin(a.float(), b.float()),
    "triangles": lambda a, b: (a.tril(), b.triu(1)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_layout_gives_the_cpu_s_result(name):
    chooser = random.Random(name)
    torch.manual_seed(0)
    unasked = 0
    for _ in range(200):
        shape = (*chooser.choice([(1, 2), (2, 1)]), chooser.randint(8, 10), 3)
        dtypes = [torch.float32] * 2
        if name != "add_" and chooser.random() < 0.4:
            dtypes = chooser.choice([[torch.int64, torch.float32], [torch.bool, torch.float32]])
        arguments = [arranged(shape, chooser, dtype) for dtype in dtypes]
        unasked += not run_counting_waits(FUNCTIONS[name], arguments)
    assert unasked >= 10, "too few calls were predicted to show anything"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_little_more_length_costs_no_wait(name):
    waits = [
        run_counting_waits(FUNCTIONS[name], torch.randn(2, 2, 2, length, 4).unbind())
        for length in range(33, 38)
    ]
    assert waits[1:] == [0] * 4


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("queries", [1, 5])
def test_attention_to_more_keys_costs_no_wait(queries, dtype, has_mask):
    def attend(query, keys, values, mask):
        return functional.scaled_dot_product_attention(query, keys, values, mask)

    waits = []
    for length in range(33, 38):
        query = torch.randn(2, queries, 4, 8, dtype=dtype).transpose(1, 2)
        keys, values = torch.randn(2, 2, 4, length, 8, dtype=dtype)
        mask = torch.randn(2, 1, queries, length, dtype=dtype) if has_mask else None
        waits.append(run_counting_waits(attend, (query, keys, values, mask)))
    assert waits[1:] == [0] * 4


def test_attention_with_a_permuted_mask_takes_the_cpu_s_kernel():
    """T5's position bias is such a mask."""
    mask = torch.randn(9, 9, 4).permute(2, 0, 1)[None]
    arguments = (*torch.randn(3, 2, 4, 9, 8), mask)
    run_counting_waits(functional.scaled_dot_product_attention, arguments)


def ones(*shape):
    return torch.ones(shape, device=DEVICE)


def multiply(is_like):
    """Only the second matrix must be copied."""
    matrix = ones(1, 1).expand(2304, 2304) if is_like else ones(2304, 2304).T
    return matrix @ ones(2304, 2)


def add_integers(is_like):
    """Only the second result is large."""
    return ones(1, 2304).long().view((-1, 1) if is_like else (1, -1)) + ones(1, 2304)


def look_up(is_like):
    """The first compares each pair, and the second sorts."""
    return torch.isin(ones(16000 if is_like else 8200), ones(63 if is_like else 33))


def repeat_with_the_quota_in_the_pool(call):
    call(False)
    torch.devmux.synchronize()
    held = [torch.empty(48 << 20, dtype=torch.uint8, device=DEVICE)]
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            held.append(torch.empty(16 << 10, dtype=torch.uint8, device=DEVICE))
    held.clear()
    return call(True).flatten()[-1].item()


@pytest.mark.parametrize(("call", "last"), [(multiply, 2304), (add_integers, 2), (look_up, True)])
def test_a_call_that_needs_more_room_than_one_like_it_gets_that(call, last):
    assert run_job(repeat_with_the_quota_in_the_pool, call, DEVMUX_MEMORY="64MiB") == last


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: ones(40) + ones(n), "must match the size"),
        (lambda n: ones(40).add_(ones(n)), "must match the size"),
        (lambda n: ones(40).copy_(ones(n)), "must match the size"),
        (lambda n: ones(2, 40) @ ones(n, 2), "cannot be multiplied"),
        (lambda n: torch.cat([ones(2, 40), ones(2, n)]), "must match except"),
    ],
)
def test_bad_shapes_raise_at_their_line_after_good_ones_like_them(call, message):
    call(40)
    with pytest.raises(RuntimeError, match=message):
        call(41)
    torch.devmux.synchronize()


def test_an_overlapping_copy_raises_at_its_line_after_a_good_one_like_it():
    tensor = ones(100)
    tensor[:42].copy_(tensor[50:92])
    with pytest.raises(RuntimeError, match="single memory location"):
        tensor[:43].copy_(tensor[1:44])
    torch.devmux.synchronize()


def test_a_dtype_without_a_kernel_raises_at_its_line_each_time():
    for length in (40, 41):
        with pytest.raises(NotImplementedError):
            functional.gelu(ones(length).long())


def test_a_predicted_write_is_one_version():
    for length in (40, 41):
        tensor = ones(length)
        before = tensor._version
        assert tensor.add_(1)._version == before + 1


@pytest.mark.slow
def test_generating_text_waits_only_to_read_each_token():
    import transformers

    config = transformers.GPT2Config(
        n_layer=2, n_embd=48, vocab_size=99, bos_token_id=0, eos_token_id=0
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    prompt, count = torch.randint(1, 99, (1, 90)), 20
    options = {"min_new_tokens": count, "max_new_tokens": count}
    expected = model.generate(prompt, **options)
    waits = []
    model.register_forward_pre_hook(lambda *_: waits.append(torch.devmux.wait_count()))
    assert torch.equal(model.to(DEVICE).generate(prompt.to(DEVICE), **options).cpu(), expected)
    assert waits[-1] - waits[-11] <= 2 * 10
