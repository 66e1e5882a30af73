"""Compiling the C++ that must match the installed torch, once, into a cache."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shlex
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from . import _platforms

SOURCES = Path(__file__).parent / "src"
# Only the copy that containers.py makes has this. It compiles nothing.
BUILT = Path(__file__).parent / "built"
TORCH = Path(torch.__file__).parent

# A multi-user daemon finds its own copy of the plugin by this name.
PLUGIN_NAME = f"torch-{torch.__version__}"


class BuildError(RuntimeError):
    """The compiler or a header is missing, or the compiler has failed."""


def cache_folder() -> Path:
    if chosen := os.environ.get("DEVMUX_TORCH_CACHE"):
        return Path(chosen).absolute()
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return caches.absolute() / "devmux/torch"


def releases_in(built: Path) -> str:
    """A module's name ends as in .cpython-311-x86_64-linux-gnu.so."""
    releases = [
        f"{path.parent.name.replace('-', ' ', 1)} on Python 3.{path.name.split('-')[1][1:]}"
        for path in sorted(built.glob("*/_devmux_device.*-*.so"))
    ]
    return ", or ".join(releases) or "no torch"


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "c++")


def compile_text(what: str, command: list[str], text: str, path: Path) -> None:
    partial = path.with_name(f".{path.name}.partial")
    command = [*command, "-o", str(partial)]
    try:
        done = subprocess.run(command, input=text, capture_output=True, errors="replace")
    except OSError as error:
        raise BuildError(
            f"cannot run {command[0]} ({error.strerror}); install g++, or set CXX"
        ) from None
    if done.returncode:
        raise BuildError(f"{what} does not compile:\n{done.stderr[:4000]}")
    partial.replace(path)


def build_once(path: Path, make: Callable[[Path], None]) -> Path:
    """Of the processes that start together, one compiles and the others wait."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f".{path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                make(path)
    return path


@dataclass(frozen=True)
class Target:
    """A shared library. Its files are compiled as one, since torch's headers take the most time."""

    name: str
    what: str
    side: str  # the folder of the sources that are not shared
    files: list[Path]
    flags: list[str]
    platform: str = "host"

    def command(self) -> list[str]:
        try:
            platform_flags = _platforms.flags(self.platform)
        except _platforms.MissingError as error:
            raise BuildError(f"cannot build {self.what}: {error}") from None
        # conda keeps the libraries and their headers outside the package. It has links to the
        # former, through which they would not find the libraries that they need.
        libraries = (TORCH / "lib/libc10.so").resolve().parent
        headers = libraries.parent / "include"
        includes = [TORCH / "include", headers, headers / "torch/csrc/api/include"]
        return [
            *compiler(),
            *("-std=c++20", "-O2", "-DNDEBUG", "-fPIC", "-shared", "-fvisibility=hidden"),
            "-DAT_PER_OPERATOR_HEADERS",
            f'-DDEVMUX_TORCH_RELEASE="{torch.__version__}"',
            *(f"-I{SOURCES}", f"-I{SOURCES / 'client/include'}"),
            *(f"-isystem{folder}" for folder in includes),
            *shlex.split(os.environ.get("CXXFLAGS", "")),
            *("-x", "c++", "-", f"-L{libraries}", "-Xlinker", f"-rpath={libraries}"),
            *self.flags,
            *platform_flags,
            *("-lc10", "-ltorch_cpu"),
        ]

    def cached_path(self) -> Path:
        """It depends on the sources, on torch and on where torch is."""
        digest = hashlib.sha256(f"{TORCH} {torch.__version__} {torch.version.git_version}".encode())
        for source in sorted([*SOURCES.glob(f"{self.side}/*/*"), *SOURCES.glob("proto/*/*")]):
            digest.update(source.read_bytes())
        return cache_folder() / digest.hexdigest()[:16] / self.name

    def compile(self, path: Path) -> None:
        print(f"devmux: building {self.what} for torch {torch.__version__}, once", file=sys.stderr)
        started = time.monotonic()
        text = "".join(f"#include <{file.relative_to(SOURCES)}>\n" for file in self.files)
        compile_text(self.what, self.command(), text, path)
        print(f"devmux: built it in {time.monotonic() - started:.0f} s", file=sys.stderr)

    def build(self) -> Path:
        if not BUILT.is_dir():
            return build_once(self.cached_path(), self.compile)
        path = BUILT / PLUGIN_NAME / self.name
        if not path.exists():
            raise BuildError(
                f"this is torch {torch.__version__} on Python {sysconfig.get_python_version()}, "
                f"and the node serves images with {releases_in(BUILT)}. An administrator can add "
                "this one with `python -m devmux.torch.containers`"
            )
        return path


def collectives() -> Target:
    """What a job loads with its first process group. libtorch does its work, so it needs no -O."""
    files = [SOURCES / "client/torch/collectives.cpp"]
    return Target("collectives.so", "the collectives", "client", files, ["-O0"])


def extension() -> Target:
    """The job's side: the device itself, as a Python module."""
    headers = Path(sysconfig.get_path("include"))
    name = f"_devmux_device{sysconfig.get_config_var('EXT_SUFFIX')}"
    files = sorted(set(SOURCES.glob("client/torch/*.cpp")) - set(collectives().files))
    files.append(SOURCES / "proto/base/rebinding.c")
    # Each operator makes dozens of calls to libtorch's smallest functions.
    flags = ["-fno-plt", f"-isystem{headers}", "-ltorch_python"]
    return Target(name, "the devmux device", "client", files, flags)


def plugin(platform: str) -> Target:
    """The executor's side."""
    folder = SOURCES / "backends/torch"
    for_host = ["host.cpp", "batch_norm.cpp", "wide_products.cpp"]
    left_out = ["gpu.cpp"] if platform == "host" else for_host
    files = sorted(each for each in folder.glob("*.cpp") if each.name not in left_out)
    name = f"{PLUGIN_NAME}/{platform}.so"
    return Target(name, f"the {platform} plugin", "backends", files, [], platform)
