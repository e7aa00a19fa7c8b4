"""Nodes for the mock of Nomad: real listening tasks, and one that a test plays itself."""
import base64
import json
import os
import signal
import socket
import ssl
import struct
import subprocess
import threading
import uuid

from nomad_cluster import free_ports
from support.product import ACCEL, Bulkhead, wait_for


class Identity:
    """A key of the kind that a tunnel's ends have."""

    def __init__(self, directory):
        self.files = directory / f"{uuid.uuid4()}.pem", directory / f"{uuid.uuid4()}.key"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=x",
                        "-out", self.files[0], "-keyout", self.files[1]], check=True,
                       capture_output=True)
        self.pin = subprocess.check_output(["openssl", "pkey", "-in", self.files[1], "-pubout",
                                            "-outform", "DER"])[-32:].hex()

    def context(self, side):
        context = ssl.SSLContext(side)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.load_cert_chain(*self.files)
        return context

    def connect(self, port):
        return self.context(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
            socket.create_connection(("127.0.0.1", port), 30))


def send_message(connection, **message):
    text = json.dumps({"schema": 1, **message}).encode()
    connection.sendall(struct.pack("<I", len(text)) + text)


def receive_message(connection):
    file = connection.makefile("rb", buffering=0)
    length, = struct.unpack("<I", file.read(4))
    return json.loads(file.read(length))


def node_home(user):
    home = user.home.with_name("node")
    if not home.exists():
        (home / "state").mkdir(parents=True)
        (home / "cache").symlink_to(user.home / "cache")
    return home


def start_task(user, pin, allocation=None):
    """On a node with a home of its own. Returns its process, its port and its pin."""
    allocation = allocation or str(uuid.uuid4())
    directory = user.home.with_name(allocation)
    directory.mkdir()
    node, (port,) = Bulkhead(node_home(user), directory), free_ports(1)
    node.started = user.tasks
    (directory / "request").write_text(json.dumps({"schema": 1, "listen_for": pin}))
    process = node.spawn("fleet", "task", "request", "--", "--accel", ACCEL, env={
        **node.env, "NOMAD_IP_listener": "127.0.0.1", "NOMAD_PORT_listener": str(port),
        "NOMAD_ALLOC_ID": allocation})
    wait_for((directory / "listener.json").exists)
    return process, port, json.loads((directory / "listener.json").read_text())["pin"]


class Scheduler:
    """Places each dispatch by `start(pin, allocation)`, which gives a port and a pin."""

    def __init__(self, nomad, start):
        self.nomad, self.start, self.allocations = nomad, start, []
        nomad.routes.update({"job/bulkhead-sandbox/dispatch": self.dispatch,
                             "job/bulkhead-sandbox": {}, "allocations": self.allocations})

    def dispatch(self, request):
        self.pin = json.loads(base64.b64decode(request.body["Payload"]))["listen_for"]
        self.job = f"bulkhead-sandbox/dispatch-{request.body.get('IdPrefixTemplate')}"
        self.nomad.routes.update({f"job/{self.job}/allocations": self.allocations,
                                  f"job/{self.job}": {"Status": "running"}})
        self.place()
        return {"DispatchedJobID": self.job}

    def place(self):
        id = str(uuid.uuid4())
        port, pin = self.start(self.pin, id)
        allocation = {"ID": id, "JobID": self.job, "Namespace": "default", "NodeName": "n1",
                      "CreateIndex": len(self.allocations) + 1, "ClientStatus": "running",
                      "DesiredStatus": "run", "AllocatedResources": {"Shared": {"Ports": [
                          {"Label": "listener", "HostIP": "127.0.0.1", "Value": port}]}}}
        self.nomad.routes.update({f"allocation/{id}": allocation,
                                  f"client/fs/cat/{id}": {"pin": pin}})
        self.allocations.append(allocation)


class RealNodes(Scheduler):
    def __init__(self, nomad, user):
        super().__init__(nomad, self.start_real)
        self.user, self.home, self.tasks = user, node_home(user), []

    def start_real(self, pin, allocation):
        process, port, own_pin = start_task(self.user, pin, allocation)
        self.tasks.append(process)
        return port, own_pin

    def hang_and_replace(self):
        """Nomad gives the node up, and the node does not notice."""
        lost = self.allocations[-1]
        os.kill(self.tasks[-1].pid, signal.SIGSTOP)
        self.place()
        lost.update(ClientStatus="lost", DesiredStatus="stop")


class PlayedNode(Scheduler):
    """`play(request, connection)` gets each connection, after its first message."""

    def __init__(self, nomad, directory, play):
        self.identity, self.listener = Identity(directory), socket.create_server(("127.0.0.1", 0))
        self.pin_in_nomad, self.requests = self.identity.pin, []
        super().__init__(nomad, lambda *_: (self.listener.getsockname()[1], self.pin_in_nomad))
        threading.Thread(target=self.accept, args=[play], daemon=True).start()

    def accept(self, play):
        context = self.identity.context(ssl.PROTOCOL_TLS_SERVER)
        while True:
            try:
                with context.wrap_socket(self.listener.accept()[0], server_side=True) as connection:
                    self.requests.append(receive_message(connection))
                    play(self.requests[-1], connection)
                    connection.unwrap()
            except OSError:
                continue
