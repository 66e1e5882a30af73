"""What a container gets, and when that is taken back. The jobs use the granted sockets."""

import json
import shutil
import threading

import grpc
import numpy as np
import pytest

import devmux
from harness import wait_until
from kubelet import Container

MIB = 1 << 20


def leave_tensor(container):
    with container.connect() as client, client.open() as device:
        device.resources.create("left", device.tensor([7]))


def tensors_of(container):
    with container.connect() as client, client.open() as device:
        return [each.name for each in device.resources.list()]


def await_no_grant(node):
    wait_until(lambda: not node.grants())


def test_each_container_gets_its_units_and_no_more(node):
    first, second = node.units(0), node.units(1)
    small = node.kubelet.run_pod("small", second[:1])
    large = node.kubelet.run_pod("large", second[1:4])
    split = node.kubelet.run_pod("split", first[:2] + second[4:5])
    assert node.grants() == {
        small.folder: {"mock:1": (16, 1)},
        large.folder: {"mock:1": (48, 3)},
        split.folder: {"mock:0": (32, 2), "mock:1": (16, 1)},
    }
    for container, sizes in [(small, [16]), (large, [48]), (split, [32, 16])]:
        with container.connect() as client, client.open("mock:0") as device:
            assert [each.memory_bytes // MIB for each in client.devices()] == sizes
            refusal = pytest.raises(devmux.ResourceExhaustedError, match="quota")
            with device.empty(sizes[0] * MIB, np.uint8), refusal:
                device.empty(MIB, np.uint8)
        assert [each.name for each in container.folder.iterdir()] == [container.socket.name]
        assert container.folder.stat().st_mode & 0o777 == 0o755
    assert small.folder.parent.stat().st_mode & 0o777 == 0o700
    leave_tensor(small)
    assert (tensors_of(small), tensors_of(large)) == (["left"], [])


def test_a_container_gets_the_libraries_and_variables_of_the_cdi_spec(bare_node):
    node = bare_node
    (node.folder / "torch/devmux/torch/built").mkdir(parents=True)
    node.start_daemon()
    node.start_plugin(f"--torch={node.folder}/torch")
    node.kubelet.await_registration()
    container = Container(node.kubelet, node.units(0))
    spec = json.loads(node.devctl("cdi", "--torch", node.folder / "torch"))
    parts = [spec, *(each for each in spec["devices"] if each["name"] in ("opencl", "torch"))]
    edits = [part["containerEdits"] for part in parts]
    mounts = {m["containerPath"]: m["hostPath"] for each in edits for m in each.get("mounts", [])}
    variables = dict(text.split("=") for each in edits for text in each.get("env", []))

    given = {path: mount.host_path for path, mount in container.mounts.items()}
    assert given == mounts | {"/run/devmux": str(container.folder)}
    assert container.variables == variables | {"DEVMUX_SOCKET": "/run/devmux/devmux.sock"}
    assert all(mount.read_only for mount in container.mounts.values())


def test_a_grant_lasts_through_its_containers_restarts_and_goes_with_its_pod(node):
    container = node.kubelet.run_pod("job", node.units(0)[:2])
    leave_tensor(container)
    node.outlast_grace()
    assert tensors_of(container.start()) == ["left"]
    # Older kubelets go on listing a pod that has completed, without its units.
    node.kubelet.pods["job"] = [[]]
    await_no_grant(node)
    assert "left" not in node.devctl("tensor", "list", "--device", "mock:0")
    with pytest.raises(devmux.UnavailableError):
        container.connect()


@pytest.mark.parametrize("taken", [slice(0, 2), slice(1, 3)], ids=["same", "some"])
def test_units_that_are_allocated_again_leave_nothing_to_either_side(node, taken):
    old = node.kubelet.run_pod("old", node.units(0)[:2])
    leave_tensor(old)
    with old.connect() as client, client.open() as device:
        tensor = device.tensor([1])
        del node.kubelet.pods["old"]
        new = node.kubelet.run_pod("new", node.units(0)[taken])
        with pytest.raises(devmux.Error):
            tensor.numpy()
    assert tensors_of(new) == []
    with pytest.raises(devmux.UnavailableError):
        old.connect()
    assert node.grants() == {new.folder: {"mock:0": (32, 2)}}
    files = {new.folder, new.folder.with_suffix(".json")}
    wait_until(lambda: set(new.folder.parent.iterdir()) == files)


def test_a_pod_that_is_not_listed_yet_has_the_grace(bare_node):
    node = bare_node
    node.start_daemon()
    node.start_plugin("--grace=1h")
    node.kubelet.await_registration()
    container = Container(node.kubelet, node.units(0))
    node.outlast_grace()
    assert list(node.grants()) == [container.folder]


def test_a_pod_that_never_starts_loses_its_grant_and_one_that_starts_late_has_it_back(node):
    container = Container(node.kubelet, node.units(0))
    await_no_grant(node)
    assert tensors_of(container.start()) == []


def test_an_init_container_passes_its_units_on_when_it_has_run(node):
    units = node.units(0)
    init = Container(node.kubelet, units[:3])
    main, helper = Container(node.kubelet, units[:1]), Container(node.kubelet, units[1:2])
    node.kubelet.pods["pod"] = [main.units, helper.units]
    # A pod whose sandbox is made anew runs all of them again.
    for _ in range(2):
        leave_tensor(init.start())
        node.outlast_grace()
        assert node.grants() == {init.folder: {"mock:0": (48, 3)}}
        assert tensors_of(init) == ["left"]
        assert tensors_of(main.start()) == tensors_of(helper.start()) == []
        assert node.grants() == {each.folder: {"mock:0": (16, 1)} for each in (main, helper)}
    del node.kubelet.pods["pod"]
    await_no_grant(node)


def test_an_init_container_that_is_never_listed_keeps_its_grant_despite_a_late_answer(node):
    units = node.units(0)
    node.kubelet.run_pod("old", units)
    is_asked, may_answer = threading.Event(), threading.Event()
    node.kubelet.before_listing = lambda context: (is_asked.set(), may_answer.wait())
    is_asked.wait()
    node.kubelet.pods = {"new": [[]]}
    init = Container(node.kubelet, units).start()
    may_answer.set()
    node.outlast_grace()
    assert list(node.grants()) == [init.folder]


def test_a_pod_that_ends_within_a_round_is_still_seen(bare_node):
    node = bare_node
    node.start_daemon()
    node.start_plugin("--interval=1h")
    node.kubelet.await_registration()
    node.kubelet.run_pod("brief", node.units(0))
    node.await_log("belongs to the pod tests/brief")


def test_nothing_is_reclaimed_while_the_kubelet_gives_no_list(node):
    container = node.kubelet.run_pod("job", node.units(0))
    leave_tensor(container)
    node.await_log("belongs to")
    busy = grpc.StatusCode.RESOURCE_EXHAUSTED
    node.kubelet.before_listing = lambda context: context.abort(busy, "busy")
    node.kubelet.await_lists(2)
    node.kubelet.pods = {}
    node.outlast_grace()
    node.kubelet.stop()
    node.await_log("cannot register")
    assert tensors_of(container) == ["left"]

    node.kubelet.before_listing = lambda context: None
    node.kubelet.start()
    node.kubelet.await_registration()
    await_no_grant(node)


def test_a_kubelet_that_has_forgotten_its_pods_ends_no_job_and_breaks_no_container(node):
    busy = node.kubelet.run_pod("busy", node.units(0))
    idle = node.kubelet.run_pod("idle", node.units(1))
    node.await_log("belongs to the pod tests/idle")
    with busy.connect() as client, client.open() as device:
        tensor = device.tensor([1])
        pods, node.kubelet.pods = node.kubelet.pods, {}
        wait_until(lambda: idle.folder not in node.grants())
        node.outlast_grace()
        assert tensor.numpy().tolist() == [1]
    node.kubelet.pods = pods
    wait_until(lambda: len(node.grants()) == 2)
    assert tensors_of(idle) == []


def test_a_plugin_that_was_killed_keeps_live_grants_and_reclaims_the_rest(node):
    units = node.units(0)
    init = Container(node.kubelet, units[:1]).start()
    live = node.kubelet.run_pod("live", units[1:3])
    node.kubelet.run_pod("gone", units[3:4])
    lost = node.kubelet.run_pod("lost", units[4:5])
    by_hand = "--name", "kube-by-hand", "--memory", "1MiB", "--listen", node.folder / "other"
    node.devctl("grant", "add", *by_hand)
    leave_tensor(live)
    node.await_log("belongs to the pod tests/gone")
    node.plugin.close()
    del node.kubelet.pods["gone"]
    shutil.rmtree(lost.folder)
    lost.folder.with_suffix(".json").unlink()

    node.start_plugin()
    node.kubelet.await_registration()
    node.outlast_grace()
    wait_until(lambda: set(node.grants()) == {init.folder, live.folder, node.folder})
    assert tensors_of(live) == ["left"]


def test_running_containers_get_their_grants_back_from_a_daemon_that_was_stopped(node):
    container = node.kubelet.run_pod("job", node.units(1)[:3])
    node.daemon.close()
    for call in (container.start, lambda: Container(node.kubelet, node.units(0))):
        with pytest.raises(grpc.RpcError, match="no daemon"):
            call()
    node.start_daemon()
    wait_until(node.grants)
    assert node.grants() == {container.folder: {"mock:1": (48, 3)}}
    assert tensors_of(container) == []


def test_after_a_reboot_a_container_starts_with_the_mounts_that_the_kubelet_remembers(node):
    container = node.kubelet.run_pod("job", node.units(1)[:3])
    node.plugin.close()
    node.daemon.close()
    shutil.rmtree(node.folder / "state")
    node.start_daemon()
    node.start_plugin()
    node.kubelet.await_registration()
    assert tensors_of(container.start()) == []
    assert node.grants() == {container.folder: {"mock:1": (48, 3)}}
