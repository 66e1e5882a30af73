"""python -m devmux.torch.containers FOLDER: copies devmux there, built for this torch and Python.

`devctl cdi --torch DIR` gives that to containers, which have no compiler.
"""

from __future__ import annotations

import argparse
import compileall
import importlib.metadata
import os
import shutil
import sys
from pathlib import Path

import _devmux_torch

from . import _build

_PACKAGES = Path(__file__).parents[2]
_BUILT = _build.BUILT.relative_to(_PACKAGES)
_SOURCES = _build.SOURCES.relative_to(_PACKAGES)


def _files_of(root: Path, folder: Path) -> dict[Path, bytes]:
    """By their paths from `root`. What is made from the others is left out."""
    paths = (each.relative_to(root) for each in (root / folder).rglob("*") if each.is_file())
    return {
        path: (root / path).read_bytes()
        for path in paths
        if "__pycache__" not in path.parts and not path.is_relative_to(_BUILT)
    }


def _package() -> dict[Path, bytes]:
    """With as much of its metadata as torch needs to find the entry point."""
    files = _files_of(_PACKAGES, Path("devmux"))
    files[Path("_devmux_torch.py")] = Path(_devmux_torch.__file__).read_bytes()
    installed = importlib.metadata.distribution("devmux")
    for name in ("METADATA", "entry_points.txt"):
        files[Path("devmux.dist-info", name)] = (installed.read_text(name) or "").encode()
    return files


def _write(path: Path, content: bytes) -> None:
    """A container that runs may have the old file mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def _fill(folder: Path) -> None:
    """What it has for other releases stays, unless that was built from other sources."""
    built = folder / _BUILT
    if not built.is_dir() and folder.is_dir() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} has other files, which containers would get too")
    libraries = [each.build() for each in (_build.extension(), _build.collectives())]
    built.mkdir(parents=True, exist_ok=True)
    if _files_of(folder, _SOURCES) != _files_of(_PACKAGES, _SOURCES):
        for release in built.iterdir():
            shutil.rmtree(release)
    files = _package()
    for path in _files_of(folder, Path("devmux")).keys() - files.keys():
        (folder / path).unlink()
    files |= {_BUILT / _build.PLUGIN_NAME / each.name: each.read_bytes() for each in libraries}
    for path, content in files.items():
        _write(folder / path, content)
    compileall.compile_dir(folder, quiet=1, force=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m devmux.torch.containers", description=__doc__)
    parser.add_argument("folder", type=Path, help="that only administrators can write")
    folder = parser.parse_args().folder
    os.umask(0o022)  # a container may run as any user
    try:
        _fill(folder)
    except (OSError, _build.BuildError) as error:
        sys.exit(f"devmux: {error}")
    print(f"{folder} serves images with {_build.releases_in(folder / _BUILT)}")


if __name__ == "__main__":
    main()
