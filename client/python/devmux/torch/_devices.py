"""Which of the daemon's devices is devmux:N, and opening it. The extension calls this."""

from __future__ import annotations

import ctypes
import functools
import os
import threading

import torch

import devmux

from .._library import create, libc
from . import _build
from ._extension import extension

_MOST_DEVICES = 64  # as in client/torch/device.h

_lock = threading.RLock()
_client: devmux.Client | None = None
_listed: list[devmux.DeviceInfo] = []
opened: dict[int, devmux.Device] = {}


def _start_over() -> None:
    global _lock, _client
    _lock = threading.RLock()
    _client = None
    _usable.cache_clear()


os.register_at_fork(after_in_child=_start_over)


def platforms() -> list[str]:
    """Those that this build of torch has kernels for, best first."""
    if torch.version.hip:
        return ["hip", "host"]
    return ["cuda", "host"] if torch.version.cuda else ["host"]


def _is_wanted(device: devmux.DeviceInfo, name: str) -> bool:
    kind = "cpu" if device.platform == "host" else "gpu"
    return name.lower() in ("", kind, device.platform, device.id)


def _connection() -> devmux.Client:
    global _client, _listed
    with _lock:
        if _client is None:
            client = devmux.connect()
            every = client.devices()
            _listed = [each for name in platforms() for each in every if each.platform == name]
            _client = client
        return _client


def _offered() -> list[tuple[str, str]]:
    """What to ask the daemon for, and its platform. $DEVMUX_DEVICE leaves a job one device."""
    client = _connection()
    wanted = os.environ.get("DEVMUX_DEVICE", "")
    if not wanted:
        # A script for CUDA spreads its work over all that it sees, so it sees one platform.
        alike = [each for each in _listed if each.platform == _listed[0].platform]
        usable = alike if extension.answers_to_cuda() else _listed
        return [(each.id, each.platform) for each in usable]
    matches = [each for each in _listed if _is_wanted(each, wanted)]
    if not matches:
        with client.open(wanted) as device:
            matches = [each for each in _listed if each.id == device.info.id]
    return [(each.platform if len(matches) > 1 else each.id, each.platform) for each in matches[:1]]


@functools.cache
def _usable() -> list[tuple[str, str]]:
    """Each of a node's ranks takes the device of its number, so the list repeats to have enough."""
    offered = _offered()
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    if not offered or not ranks.isdecimal():
        return offered
    alike = [each for each in offered if each[1] == offered[0][1]]
    if int(ranks) <= len(alike):
        return offered
    return [alike[rank % len(alike)] for rank in range(min(int(ranks), _MOST_DEVICES))]


def count() -> int:
    try:
        return len(_usable())
    except devmux.Error:
        return 0


def name_of(index: int) -> tuple[str, str]:
    usable = _usable()
    if not usable:
        wanted = os.environ.get("DEVMUX_DEVICE")
        raise RuntimeError(
            f"torch {torch.__version__} runs on {' and '.join(platforms())} devices, and "
            + (f"{wanted!r} is none of those" if wanted else "this job may use none")
        )
    if index >= len(usable):
        raise RuntimeError(f"there is no devmux:{index}; this job has {len(usable)} device(s)")
    return usable[index]


def _attach(name: str, plugin: str) -> devmux.Device:
    """A failed assertion ends a GPU's executor, so only jobs that name a group share one."""
    return _connection().open(name, plugin=plugin, private=not os.environ.get("DEVMUX_GROUP"))


def _attach_with_plugin(name: str, platform: str) -> devmux.Device:
    """Nothing is built for a daemon that has its own copy, as a multi-user one must."""
    plugin = _build.plugin(platform)
    try:
        if _build.BUILT.is_dir():
            return _attach(name, _build.PLUGIN_NAME)
        if not plugin.cached_path().exists():
            try:
                return _attach(name, _build.PLUGIN_NAME)
            except devmux.NotFoundError:
                plugin.build()
        return _attach(name, str(plugin.cached_path().parent))
    except devmux.PermissionDeniedError as error:
        if _build.PLUGIN_NAME not in str(error):
            raise
        raise devmux.PermissionDeniedError(
            f"{error}. Use a torch that it lists, or have an administrator add this one with "
            "`python -m devmux.torch.plugin`",
            error.reason,
        ) from None


def _open(index: int) -> devmux.Device:
    device = _attach_with_plugin(*name_of(index))
    try:
        text = ctypes.c_void_p(create("plugin_load", device))
        identity = ctypes.string_at(text).decode(errors="replace")
        libc.free(text)
        if identity != extension.identity:
            raise devmux.FailedPreconditionError(
                f"this job has {extension.identity}, and the daemon's plugin has {identity}"
            )
    except BaseException:
        device.close()
        raise
    return device


def device_at(index: int) -> devmux.Device:
    with _lock:
        if index not in opened:
            try:
                opened[index] = _open(index)
            except devmux.Error as error:
                # That is what scripts catch from a device of torch's.
                raise RuntimeError(f"cannot open devmux:{index}: {error}") from error
        return opened[index]


def open_for_torch(index: int) -> tuple[int, bool]:
    """The device's handle, and whether it is the host."""
    device = device_at(index)
    return device._handle, device.info.platform == "host"
