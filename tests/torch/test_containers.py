"""The copy of the package that containers get. tests/node runs it under Podman."""

import os
import stat
import sys

import pytest
import torch

from harness import run

pytestmark = pytest.mark.slow

PYTHON = "{}.{}".format(*sys.version_info)


def copy_to(folder, status=0):
    return run(sys.executable, "-m", "devmux.torch.containers", folder, status=status, umask=0o077)


def run_with(folder, source, status=0):
    """With nothing else of devmux, no compiler and no cache."""
    variables = {"PYTHONPATH": str(folder), "DEVMUX_TORCH": "cuda", "CXX": "false"}
    variables["DEVMUX_SOCKET"] = os.environ["DEVMUX_SOCKET"]
    return run(sys.executable, "-c", source, status=status, env=variables)


def test_it_compiles_nothing_and_tells_another_release_which_ones_there_are(tmp_path):
    folder = tmp_path / "copy"
    assert f"torch {torch.__version__} on Python {PYTHON}" in copy_to(folder).stdout
    assert all(each.stat().st_mode & stat.S_IROTH for each in [folder, *folder.rglob("*")])
    source = """import torch.distributed as d
d.init_process_group("nccl", store=d.HashStore(), rank=0, world_size=1)
print(d.get_backend())"""
    assert run_with(folder, source).stdout == "nccl\n"

    (release,) = folder.glob("devmux/torch/built/*")
    (module,) = release.glob("_devmux_device.*")
    module.rename(release / "_devmux_device.cpython-399-x86_64-linux-gnu.so")
    wanted = (
        f"this is torch {torch.__version__} on Python {PYTHON}, and the node serves images with"
    )
    said = run_with(folder, "import torch", status=1).stderr
    assert f"{wanted} torch {torch.__version__} on Python 3.99." in said
    release.rename(release.with_name("torch-9.0"))
    assert f"{wanted} torch 9.0 on" in run_with(folder, "import torch", status=1).stderr


def test_other_releases_stay_until_the_sources_change(tmp_path):
    copy_to(tmp_path)
    (release,) = tmp_path.glob("devmux/torch/built/*")
    release.rename(release.with_name("torch-9.0"))
    assert f"{PYTHON}, or torch 9.0" in copy_to(tmp_path).stdout

    dropped = tmp_path / "devmux/torch/src/client/torch/dropped.cpp"
    dropped.touch()
    assert "torch 9.0" not in copy_to(tmp_path).stdout
    assert not dropped.exists()


def test_a_folder_with_other_files_is_refused(tmp_path):
    (tmp_path / "notes").touch()
    assert "has other files" in copy_to(tmp_path, status=1).stderr
    assert [each.name for each in tmp_path.iterdir()] == ["notes"]
