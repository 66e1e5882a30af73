"""The recipe under "Ray" in the operations page, on a `host` of 256 MiB that Ray takes for a GPU.

Tasks are defined within the tests, so that Ray sends them whole.
"""

import os
import socket
import subprocess
import sys

import pytest
import ray

from harness import BIN, ROOT, serving, without

CONFIG = without("opencl") + "[host]\nmemory = 256MiB\n"


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run it with `make test-ray`"
    section = (ROOT / "docs/operations.md").read_text().partition("# Ray\n")[2]
    names = {"__name__": "__main__"}
    exec(section.partition("```python\n")[2].partition("```")[0], names)
    with (
        serving(tmp_path_factory.mktemp("daemon"), CONFIG) as (_, path),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DEVMUX_SOCKET", str(path))
        patch.setenv("PATH", str(BIN), prepend=os.pathsep)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # on Linux too, it means loopback
        patch.setenv("RAY_worker_niceness", "0")  # or a busy machine starves the tasks
        # Ray would give up on a worker that spent minutes compiling.
        first_use = "import torch; torch.ones(1, device='cuda')"
        subprocess.run(["devctl", "exec", "--", sys.executable, "-c", first_use], check=True)
        ray.init(
            "local", num_cpus=2, num_gpus=1, include_dashboard=False, object_store_memory=80 << 20
        )
        yield names
        ray.shutdown()


def is_refused(result, quota):
    with pytest.raises(ray.exceptions.RayTaskError, match=rf"out of memory.*\b{quota}\.0 MiB"):
        ray.get(result)


def test_tasks_side_by_side_are_each_held_to_their_fraction(recipe):
    quarter = recipe["fill"]
    half = quarter.options(**recipe["gpu_share"](0.5))
    assert ray.get([quarter.remote(48), half.remote(112)]) == [48 << 18, 112 << 18]
    is_refused(quarter.remote(80), 64)
    is_refused(half.remote(144), 128)


def test_a_whole_gpu_has_no_limit(recipe):
    whole = recipe["fill"].options(**recipe["gpu_share"](1))
    assert ray.get(whole.remote(200)) == 200 << 18


def test_what_a_task_leaves_behind_goes_with_its_worker(recipe):
    def leak():
        import torch

        torch.kept = [*getattr(torch, "kept", []), torch.ones(12 << 20, device="cuda")]
        return os.getpid()

    options = recipe["gpu_share"](0.25) | {"max_calls": recipe["fill"]._max_calls}
    task = ray.remote(**options)(leak)
    assert ray.get(task.remote()) != ray.get(task.remote())


def test_a_reused_worker_never_gives_a_task_anothers_limit(recipe):
    @ray.remote(max_calls=0)
    def look():
        import torch

        return os.getpid(), torch.cuda.mem_get_info()[1] >> 20

    fractions = [0.25, 0.5, 0.25, 0.125, 0.5]
    seen = [ray.get(look.options(**recipe["gpu_share"](each)).remote()) for each in fractions]
    assert [size for _, size in seen] == [256 * each for each in fractions]
    assert len({pid for pid, _ in seen}) < len(fractions)


def test_an_actor_and_the_processes_that_it_starts_share_one_fraction(recipe):
    @ray.remote(**recipe["gpu_share"](0.25))
    class Holder:
        def hold(self, mib):
            import torch

            self.tensor = None
            self.tensor = torch.ones(mib << 18, device="cuda")

        def childs_complaint(self):
            source = "import torch; torch.ones(40 << 18, device='cuda').sum().item()"
            return subprocess.run([sys.executable, "-c", source], capture_output=True).stderr

    holder = Holder.remote()
    is_refused(holder.hold.remote(80), 64)
    assert ray.get(holder.childs_complaint.remote()) == b""
    ray.get(holder.hold.remote(40))
    assert b"out of memory" in ray.get(holder.childs_complaint.remote())
