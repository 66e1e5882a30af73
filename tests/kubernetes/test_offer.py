"""What the plugin offers and prefers, its registration, and what it refuses."""

import shutil
import socket

import grpc
import pytest

import devmux
from conftest import CONFIG, MOCK
from harness import run, wait_until, without
from kubelet import RESOURCE, api


def health(node):
    return [{node.kubelet.units[unit] for unit in node.units(ordinal)} for ordinal in (0, 1)]


def await_health(node, *wanted):
    wait_until(lambda: health(node) == [{each} for each in wanted])


def test_whole_units_of_each_device_but_the_cpu_are_offered(node):
    assert (node.registration.version, node.registration.resource) == ("v1beta1", RESOURCE)
    both = api.Options(wants_pre_start=True, has_preferences=True)
    assert node.registration.options == node.kubelet.options == both
    assert (len(node.kubelet.units), len(node.units(0)), len(node.units(1))) == (16, 8, 8)
    assert health(node) == [{"Healthy"}, {"Healthy"}]
    assert (node.kubelet.plugins / node.registration.socket_name).stat().st_mode & 0o777 == 0o600


def test_named_devices_are_offered_whole_whatever_the_plugins_own_quota(bare_node):
    bare_node.start_daemon(CONFIG + "[default]\nmemory = 32MiB\n")
    bare_node.start_plugin("--device=mock:1")
    bare_node.kubelet.await_registration()
    assert len(bare_node.kubelet.units) == len(bare_node.units(1)) == 8


def test_hardware_that_two_platforms_share_is_offered_once(bare_node):
    bare_node.start_daemon(without() + MOCK)
    with devmux.connect(bare_node.folder / "socket") as client:
        assert {"host", "opencl"} <= {each.platform for each in client.devices()}
    bare_node.start_plugin("--device=host", "--device=opencl", "--unit=256MiB")
    bare_node.kubelet.await_registration()
    assert len({unit.rpartition("-")[0] for unit in bare_node.kubelet.units}) == 1


def test_nothing_is_offered_without_the_right_to_grant(bare_node):
    bare_node.start_daemon()
    bare_node.devctl("grant", "add", "--listen", bare_node.folder / "tenant")
    bare_node.start_plugin(f"--socket={bare_node.folder}/tenant")
    bare_node.await_log("cannot offer devices: only an administrator")
    assert [each.name for each in bare_node.kubelet.plugins.iterdir()] == ["kubelet.sock"]


def test_the_most_units_fit_in_each_message_and_one_more_is_refused(bare_node):
    node = bare_node
    node.start_daemon(CONFIG.replace("136MiB", "4GiB") + "memory = 4097MiB\n")
    assert "more than 8192 units" in run(*node.command, "--unit=1MiB", status=2).stderr
    node.daemon.close()
    node.start_daemon(CONFIG.replace("136MiB", "4GiB"))
    node.start_plugin("--unit=1MiB")
    node.kubelet.await_registration()
    container = node.kubelet.run_pod("all", node.kubelet.prefer(8192, node.kubelet.units))
    assert node.grants() == {container.folder: {"mock:0": (4096, 4096), "mock:1": (4096, 4096)}}
    node.await_log("belongs to the pod tests/all")


def test_a_request_is_packed_onto_as_few_devices_as_can_be(node):
    first, second = node.units(0), node.units(1)
    prefer = node.kubelet.prefer
    # The fullest that has room, which leaves the other for a larger request.
    assert prefer(3, first + second[:4]) == second[:3]
    assert prefer(3, first[:3] + second) == first[:3]
    assert prefer(5, first[:4] + second) == second[:5]
    assert prefer(9, first[:2] + second) == second + first[:1]
    # An init container's units decide the device.
    assert prefer(3, first[1:] + second[:2], first[:1]) == first[:3]
    assert prefer(3, second, first[:1]) == first[:1] + second[:2]


def test_drained_and_failed_devices_and_those_of_a_stopped_daemon_are_unhealthy(node):
    node.devctl("drain", "mock:0")
    await_health(node, "Unhealthy", "Healthy")
    node.devctl("resume")
    await_health(node, "Healthy", "Healthy")

    (node.folder / "broken").touch()
    with devmux.connect(node.folder / "socket") as client, pytest.raises(devmux.Error):
        client.open("mock:1")
    await_health(node, "Healthy", "Unhealthy")

    node.daemon.close()
    await_health(node, "Unhealthy", "Unhealthy")
    (node.folder / "broken").unlink()
    node.start_daemon()
    await_health(node, "Healthy", "Healthy")
    assert node.kubelet.registrations.empty()


def test_it_registers_with_a_kubelet_that_starts_late_refuses_restarts_or_hangs_up(bare_node):
    node, kubelet = bare_node, bare_node.kubelet
    kubelet.stop()
    shutil.rmtree(kubelet.plugins)
    node.start_plugin()
    node.await_log("no daemon at")
    node.start_daemon()
    node.await_log("cannot register: cannot listen on")

    kubelet.before_registering = lambda context: context.abort(grpc.StatusCode.ABORTED, "100% née")
    kubelet.start()
    node.await_log("ABORTED: 100% née")
    kubelet.before_registering = lambda context: None
    kubelet.await_registration()
    assert node.log().count("ABORTED") == 1

    kubelet.stop()
    kubelet.start()
    kubelet.await_registration()
    kubelet.hang_up()
    kubelet.await_registration()
    kubelet.run_pod("late", node.units(0))
    node.outlast_grace()
    assert kubelet.registrations.empty()


def test_bad_requests_are_refused_and_take_nothing_from_a_running_container(node):
    unit, other = node.units(0)[:2]
    container = node.kubelet.run_pod("running", [unit])
    codes = grpc.StatusCode

    def units(*lists):
        return api.UnitsList(containers=[{"ids": each} for each in lists])

    def choice(**fields):
        return api.ChoiceList(containers=[fields])

    unknown = ["", "../é%41", unit[:-1] + "8", unit[:-1] + "00", unit[:-1] + "-1", unit[:-2]]
    cases = [("Allocate", units([unit], [each]), codes.NOT_FOUND, f"'{each}'") for each in unknown]
    cases += [
        ("Allocate", units([unit, unit]), codes.INVALID_ARGUMENT, "twice"),
        ("Allocate", units([unit], [unit]), codes.INVALID_ARGUMENT, "twice"),
        ("Allocate", units([unit], []), codes.INVALID_ARGUMENT, "no units"),
        ("Allocate", b"\x0a\x7f", codes.INVALID_ARGUMENT, "malformed"),
        ("Allocate", bytes(17 << 20), codes.RESOURCE_EXHAUSTED, "16 MiB"),
        ("PreStartContainer", api.Units(), codes.INVALID_ARGUMENT, "no units"),
        ("PreStartContainer", api.Units(ids=[unit, "x"]), codes.NOT_FOUND, "'x'"),
        ("Release", b"", codes.UNIMPLEMENTED, "no such method"),
    ]
    cases += [
        ("GetPreferredAllocation", choice(**fields), code, text)
        for fields, code, text in [
            ({"size": -1}, codes.INVALID_ARGUMENT, "cannot choose -1"),
            ({"size": 2**31 - 1}, codes.INVALID_ARGUMENT, "of 16"),
            ({"size": 1, "required": [unit, other]}, codes.INVALID_ARGUMENT, "2 required"),
            ({"size": 2, "available": [other, other]}, codes.INVALID_ARGUMENT, "1 available"),
            ({"size": 1, "available": ["x"]}, codes.NOT_FOUND, "'x'"),
        ]
    ]
    with container.connect() as client, client.open() as device:
        tensor = device.tensor([1, 2])
        for method, request, code, text in cases:
            with pytest.raises(grpc.RpcError) as error:
                node.kubelet.call(method, request, api.Empty)
            assert error.value.code() == code
            assert text in error.value.details()

        for count in (0, 2):
            call = node.kubelet.channel.stream_unary("/v1beta1.DevicePlugin/Allocate")
            with pytest.raises(grpc.RpcError, match="exactly one message"):
                call(iter([units([unit]).SerializeToString()] * count))
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(node.kubelet.plugins / node.registration.socket_name))
            peer.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            while peer.recv(4096):
                pass
        assert tensor.numpy().tolist() == [1, 2]
    assert node.kubelet.prefer(1, [other]) == [other]
    assert list(node.grants()) == [container.folder]


def test_wrong_settings_end_it_with_the_cause(node):
    (node.folder / "open").mkdir(mode=0o755)
    (node.folder / "damaged").mkdir(mode=0o700)
    (node.folder / "damaged/kube-x.json").write_text("{")
    for option, status, text in [
        ("--unit=big", 2, "--unit: 'big' is not a size"),
        ("--unit=16", 2, "at least 1MiB"),
        ("--unit=1GiB", 2, "no device but the CPU has 1.0 GiB"),
        ("--device=cuda", 2, "no device that was named"),
        ("--device=", 2, "empty"),
        ("--interval=0", 2, "at least 1ms"),
        ("--state=here", 2, "not an absolute path"),
        (f"--state={node.folder}/{'x' * 30}", 2, "at most 40 bytes"),
        (f"--kubelet={node.folder}/{'x' * 80}", 2, "socket path"),
        (f"--torch={node.folder}", 2, "--torch"),
        ("--what", 2, "--help"),
        ("operand", 2, "no operand"),
        (f"--state={node.folder}/state/", 1, "another devmux-kubernetes"),
        (f"--state={node.folder}/open", 1, "mode 0700"),
        (f"--state={node.folder}/damaged", 1, "kube-x.json is damaged"),
    ]:
        argv = *node.command, f"--state={node.folder}/second", option
        assert text in run(*argv, status=status).stderr
    assert node.kubelet.registrations.empty()
