"""How the job's pool uses its quota."""

import torch

from harness import serving
from jobs import HOST_ONLY, run_job

MIB = 1 << 20


def meet_new_shapes_with_the_quota_reserved():
    whole = torch.empty(60 * MIB, dtype=torch.uint8, device="devmux")
    del whole
    values = torch.randn(2 * MIB)
    pinning = values.to("devmux")
    ordered, places = pinning.sort(stable=True)
    assert torch.equal(ordered.cpu(), values.sort(stable=True).values)
    assert torch.equal(places.cpu(), values.sort(stable=True).indices)
    del ordered, places
    out = torch.empty(0, device="devmux")
    assert torch.equal(torch.mul(pinning, 3, out=out).cpu(), values * 3)
    assert torch.devmux.memory_allocated() == 16 * MIB
    del out, pinning
    torch.devmux.empty_cache()
    assert torch.devmux.memory_reserved() == 0


def test_a_first_call_can_use_the_free_part_of_a_segment():
    run_job(meet_new_shapes_with_the_quota_reserved, DEVMUX_MEMORY="64MiB")


def alternate_between_sizes():
    def step():
        for count, size in ((12, 2 * MIB), (8, 3 * MIB), (3, 8 * MIB)):
            held = [torch.empty(size, dtype=torch.uint8, device="devmux") for _ in range(count)]
            del held

    for _ in range(3):
        step()
    torch.devmux.reset_peak_memory_stats()
    waits = torch.devmux.wait_count()
    step()
    assert torch.devmux.wait_count() == waits
    assert torch.devmux.max_memory_allocated() == 24 * MIB
    assert torch.devmux.max_memory_reserved() <= 1.15 * 24 * MIB


def test_segments_that_fit_badly_are_merged():
    run_job(alternate_between_sizes)


def alternate_between_kinds():
    for _ in range(4):
        torch.devmux.reset_peak_memory_stats()
        for count, size in ((8, 3 * MIB), (48, MIB // 2)):
            held = [torch.empty(size, dtype=torch.uint8, device="devmux") for _ in range(count)]
            del held
    return torch.devmux.max_memory_reserved() / torch.devmux.max_memory_allocated()


def test_middling_tensors_use_the_room_that_large_ones_have_left():
    assert run_job(alternate_between_kinds) <= 1.15


def grow_little_by_little():
    for step in range(200):
        held = torch.empty(16 * MIB + 512 * step, dtype=torch.uint8, device="devmux")
    del held
    return torch.devmux.max_memory_reserved() / torch.devmux.max_memory_allocated()


def test_tensors_that_keep_growing_leave_no_trail_of_segments():
    assert run_job(grow_little_by_little) < 3


def pin_other_sizes():
    for size in (40, 30, 44, 44):
        pinned = torch.full((size * MIB,), size, dtype=torch.uint8, pin_memory=True)
        remote = pinned.to("devmux", non_blocking=True)
        del pinned
        assert remote[-1].item() == size


def test_idle_pinned_memory_makes_way(tmp_path):
    with serving(tmp_path, HOST_ONLY + "[default]\njob_pinned_memory = 64MiB\n") as (_, socket):
        run_job(pin_other_sizes, DEVMUX_SOCKET=socket)
