"""The kubelet's side of both APIs, on grpcio. It makes its calls in the order of a real one."""

import os
import queue
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
from google.protobuf import descriptor_pb2, message_factory

import devmux
from harness import ROOT, run, wait_until

RESOURCE = "devmux.local/memory"


def _messages():
    with tempfile.NamedTemporaryFile() as out:
        proto = "client/kubernetes/kubelet.proto"
        run("protoc-c", f"--descriptor_set_out={out.name}", proto, cwd=ROOT)
        files = descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
    found = message_factory.GetMessages(files).items()
    return SimpleNamespace(**{name.removeprefix("kubelet."): kind for name, kind in found})


api = _messages()


class Container:
    """It holds its folder open, which like a mount stays with that folder and not with its path."""

    def __init__(self, kubelet, units):
        self.kubelet, self.units, self.mount = kubelet, units, None
        request = api.UnitsList(containers=[{"ids": units}])
        (edits,) = kubelet.call("Allocate", request, api.EditsList).containers
        self.variables = {each.name: each.value for each in edits.variables}
        self.mounts = {each.container_path: each for each in edits.mounts}
        self.socket = Path(self.variables["DEVMUX_SOCKET"])
        self.folder = Path(self.mounts[str(self.socket.parent)].host_path)

    def start(self):
        self.kubelet.call("PreStartContainer", api.Units(ids=self.units), api.Empty)
        self.mount = os.open(self.folder, os.O_PATH)
        return self

    def connect(self):
        return devmux.connect(f"/proc/self/fd/{self.mount}/{self.socket.name}")


class Kubelet:
    def __init__(self, folder):
        self.plugins, self.resources = folder / "device-plugins", folder / "pod-resources"
        self.pods = {}  # by name, the units of each container that is listed
        self.registrations = queue.Queue()
        self.lists = 0
        self.before_listing = self.before_registering = lambda context: None
        self.channel = self.watcher = None
        self.units = {}  # the health of each

    def _serve(self, folder, service, method, function, request_type):
        def reply(request, context):
            return function(request_type.FromString(request), context).SerializeToString()

        methods = {method: grpc.unary_unary_rpc_method_handler(reply)}
        handler = grpc.method_handlers_generic_handler(service, methods)
        server = grpc.server(ThreadPoolExecutor(4), [handler])
        folder.mkdir(exist_ok=True, parents=True)
        server.add_insecure_port(f"unix:{folder}/kubelet.sock")
        server.start()
        return server

    def start(self):
        for socket in self.plugins.glob("*"):
            socket.unlink()
        self.servers = [
            self._serve(self.resources, "v1.PodResourcesLister", "List", self._list, api.Empty),
            self._serve(
                self.plugins, "v1beta1.Registration", "Register", self._register, api.Registration
            ),
        ]

    def stop(self):
        for server in self.servers:
            server.stop(60).wait()
        self.hang_up()

    def hang_up(self):
        channel, self.channel, watcher = self.channel, None, self.watcher
        if channel:
            channel.close()
        if watcher:
            watcher.join()

    def _register(self, request, context):
        self.before_registering(context)
        self.hang_up()
        # Some kubelets give the socket's path as the authority.
        path = f"{self.plugins}/{request.socket_name}"
        options = [("grpc.default_authority", path), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = grpc.insecure_channel(f"unix:{path}", options)
        self.options = self.call("GetDevicePluginOptions", api.Empty(), api.Options)
        offers = self.channel.unary_stream("/v1beta1.DevicePlugin/ListAndWatch")(b"")
        self._take(next(offers))
        self.watcher = threading.Thread(target=self._watch, args=[offers])
        self.watcher.start()
        self.registrations.put(request)
        return api.Empty()

    def _take(self, offer):
        self.units = {unit.id: unit.health for unit in api.Offer.FromString(offer).units}

    def _watch(self, offers):
        try:
            for offer in offers:
                self._take(offer)
        except grpc.RpcError:
            return

    def _list(self, request, context):
        reply = api.PodList()
        for name, containers in list(self.pods.items()):
            pod = reply.pods.add(name=name, namespace="tests")
            for units in containers:
                holdings = [{"resource": RESOURCE, "ids": [unit]} for unit in units]
                pod.containers.add(holdings=holdings)
        # Another plugin's ids may be the same as ours.
        other = {"resource": "example.com/other", "ids": list(self.units)}
        reply.pods.add(name="other", containers=[{"holdings": [other]}])
        self.lists += 1
        self.before_listing(context)
        return reply

    def await_registration(self):
        return self.registrations.get(timeout=120)

    def await_lists(self, count):
        wanted = self.lists + count
        wait_until(lambda: self.lists >= wanted)

    def call(self, method, request, reply_type):
        data = request if isinstance(request, bytes) else request.SerializeToString()
        call = self.channel.unary_unary(f"/v1beta1.DevicePlugin/{method}")
        return reply_type.FromString(call(data, timeout=120))

    def prefer(self, size, available, required=()):
        choice = {"size": size, "available": [*available, *required], "required": required}
        request = api.ChoiceList(containers=[choice])
        return list(self.call("GetPreferredAllocation", request, api.UnitsList).containers[0].ids)

    def run_pod(self, name, units):
        container = Container(self, units)
        self.pods[name] = [units]
        return container.start()
