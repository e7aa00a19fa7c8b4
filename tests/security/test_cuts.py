"""Each way to cut a sandbox's traffic, against a flow in each state, watched from the far side."""
import json
import select
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import world
from nomad_cluster import free_ports
from support.far_side import (assert_silent, await_backlog, dials_to, host_sockets,
                              narrow_listener, port_of)
from support.held_clock import HeldClock
from support.inspected import API
from support.names import dial
from support.packets import RST, udp_record
from support.product import ACCEL, children, is_running, wait_for
from support.servers import read_all, world_socket

CARRYING = ["open", "closed by the server", "closed by the guest", "closed and queued", "inspected"]
FINISHING = 4  # FIN_WAIT1, in /proc/net/tcp
ENDS_ONLY_RULES = ["grant", "setup"]


class FarSide:
    """A listener for each state. As a proxy, it takes all of them on one port."""

    def __init__(self, is_proxy, has_published_port):
        self.listeners = {state: narrow_listener() for state in [*CARRYING, "end", "resolving"]}
        self.listeners["dialling"] = narrow_listener(backlog=0)
        self.proxy, self.datagrams = is_proxy and narrow_listener(), world_socket(socket.SOCK_DGRAM)
        self.ports = {state: port_of(each) for state, each in self.listeners.items()}
        self.connections = {}
        if is_proxy:
            del self.ports["resolving"]
        else:
            self.ports["UDP"] = port_of(self.datagrams)
            self.fills_the_backlog = world.outside(
                lambda: socket.create_connection((world.SERVER, self.ports["dialling"])))
        if has_published_port:
            self.ports["published"], = free_ports(1)

    def accept_as_proxy(self):
        states = {port: state for state, port in self.ports.items()}
        for _ in [*CARRYING, "end", "dialling"]:
            connection, _ = self.proxy.accept()
            state = states[int(connection.recv(4096).split()[1].rpartition(b":")[2])]
            self.connections[state] = connection
            if state != "dialling":
                connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")

    def bring_into_state(self):
        if self.proxy:
            self.accept_as_proxy()
        else:
            self.connections = {state: self.listeners[state].accept()[0]
                                for state in [*CARRYING, "end"]}
            wait_for(lambda: dials_to(self.ports["dialling"]))
        self.end = self.connections.pop("end")
        if "published" in self.ports:
            client = self.connections["published"] = socket.socket()
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            client.connect(("127.0.0.1", self.ports["published"]))
            client.shutdown(socket.SHUT_WR)
        for state in "closed by the server", "closed and queued":
            self.connections[state].shutdown(socket.SHUT_WR)
        for connection in self.connections.values():
            await_backlog(connection)

    def states_that_go_on(self):
        going_on = {"dialling"} if dials_to(self.ports["dialling"]) else set()
        for state, connection in self.connections.items():
            try:
                assert_silent(connection)
            except (AssertionError, pytest.fail.Exception, TimeoutError):
                going_on.add(state)
        return going_on

    def gets_datagrams(self):
        while select.select([self.datagrams], [], [], 0)[0]:
            self.datagrams.recv(100)
        return bool(select.select([self.datagrams], [], [], 0.5)[0])

    def send_datagrams(self, ports):
        """From the server that was allowed, and from one that never was."""
        with world_socket(socket.SOCK_DGRAM, world.OTHER_SERVER) as stranger:
            for port in ports:
                for sender in self.datagrams, stranger:
                    sender.sendto(b"late\n", (world.HOST, port))


def start_guest(bulkhead, debian, cut, far_side):
    shutil.copy(Path(__file__).parents[1] / "helpers/busy_guest.py", bulkhead.workspace)
    ports = far_side.ports
    command = shlex.join(["python3", "busy_guest.py", world.SERVER, json.dumps(ports)])
    inspected = f"http://{API}:{ports['inspected']}"
    rules = [f"{world.SERVER}:1-65535", f"udp://{world.SERVER}:1-65535", "*.held.test:1-65535",
             f"POST {inspected}/upload"]
    options = [*debian, "-i", "--name", "box", "--allow", f"GET {inspected}/other"]
    if far_side.proxy:
        options += ["--upstream-proxy", f"{world.SERVER}:{port_of(far_side.proxy)}"]
    if "published" in ports:
        options += ["-p", f"{ports['published']}:80"]
    if cut == "setup":
        options += ["--setup", command, *(f"--setup-allow={rule}" for rule in rules)]
        return bulkhead.spawn("run", "--accel", ACCEL, *options, "--", "sh", "-c",
                              "echo started; sleep 600", stdin=subprocess.PIPE)
    if cut != "grant":
        options += [f"--allow={rule}" for rule in rules]
    process = bulkhead.start_shell(f"echo ready; read go; exec {command}", *options,
                                   stdin=subprocess.PIPE)
    for rule in rules if cut == "grant" else []:
        assert bulkhead("allow", "box", rule, "--for", "30s").returncode == 0
    process.stdin.write(b"go\n")
    process.stdin.flush()
    return process


def make_cut(bulkhead, cut, process, far_side, clock):
    """Returns when a user would take it as done."""
    if cut == "grant":
        clock.move_to(31000)
    elif cut == "setup":
        far_side.end.sendall(b".")
        assert process.stdout.readline() == b"started\n"
    elif cut == "kill":
        helpers = children(process.pid).values()
        process.kill()
        process.wait()
        wait_for(lambda: not any(map(is_running, helpers)))
    else:
        assert bulkhead(cut, "box").returncode == 0


@pytest.mark.parametrize("route", ["direct", "proxied"])
@pytest.mark.parametrize("cut", ["grant", "setup", "quarantine", "stop", "kill"])
def test_p4_what_is_cut_stays_cut_in_every_state(bulkhead, debian, name_server, cut, route):
    clock = None
    if cut == "grant":
        wrapper = bulkhead.program[:-1]
        clock = HeldClock(bulkhead)
        bulkhead.program[:0] = wrapper
    far_side = FarSide(route == "proxied", has_published_port=cut not in ENDS_ONLY_RULES)
    process = start_guest(bulkhead, debian, cut, far_side)
    asked = {name_server.hear() for _ in range(32 if route == "direct" else 0)}
    far_side.bring_into_state()
    wait_for(lambda: far_side.ports["closed and queued"] in
             [each["port"] for each in bulkhead.events("close")])
    udp_ports = {far_side.datagrams.recvfrom(100)[1][1]} if route == "direct" else set()

    make_cut(bulkhead, cut, process, far_side, clock)

    going_on = far_side.states_that_go_on()
    if far_side.gets_datagrams():
        going_on.add("UDP, outwards")
    if is_running(process.pid):
        udp_ports |= {local for local, remote, _ in host_sockets("udp", process.pid)
                      if remote != 53}
    far_side.send_datagrams(udp_ports)
    for query, client in name_server.held.values():
        name_server.reply(query, client, [world.SERVER])
    if name_server.labels_heard(1) - asked:
        going_on.add("waiting for the resolver")
    if select.select([far_side.listeners["resolving"]], [], [], 0)[0]:
        going_on.add("resolving")
    if cut == "quarantine":
        assert bulkhead("release", "box").returncode == 0
        time.sleep(1)
    process.kill()
    if b"late" in process.stdout.read():
        going_on.add("UDP, inwards")
    assert going_on == set()


def test_p4_a_udp_flow_ends_with_its_grant_and_its_bytes_are_logged(bulkhead, gate):
    server, clock = world_socket(socket.SOCK_DGRAM), HeldClock(bulkhead)
    served = gate("--name", "box")
    guest, port = served.guest(), port_of(server)
    assert bulkhead("allow", "box", f"udp://{world.SERVER}:{port}", "--for", "9s").returncode == 0
    guest.send(udp_record(world.SERVER, port, b"12345"))
    server.sendto(b"123", server.recvfrom(100)[1])
    assert b"123" in guest.receive()
    clock.move_to(10000)
    closed, = wait_for(lambda: bulkhead.events("close"))
    assert (closed["sent"], closed["received"], closed["aborted"]) == (5, 3, True)
    guest.send(udp_record(world.SERVER, port, b"again"))
    wait_for(lambda: bulkhead.events("denied"))
    assert host_sockets("udp", served.process.pid) == []


def test_p4_a_grant_for_the_hosts_own_address_ends_though_public_is_allowed(bulkhead, gate, serve):
    server, clock = serve(read_all, listener=socket.create_server((world.HOST, 0))), HeldClock(
        bulkhead)
    guest = gate("--name", "box", "--allow", f"@public:{server.port}").guest()
    rule = f"own.test:{server.port}={world.HOST}"
    assert bulkhead("allow", "box", rule, "--for", "9s").returncode == 0
    connection = dial(guest, "own.test", server.port).open()
    clock.move_to(10000)
    assert isinstance(server.outcome(5), ConnectionResetError)
    connection.until_flag(RST)


def test_what_a_command_sent_before_it_exited_still_arrives(bulkhead, network):
    with narrow_listener() as listener:
        port = port_of(listener)
        process = bulkhead.start_shell(
            f"echo ready; head -c 40000 /dev/zero | nc {world.SERVER} {port}",
            "--allow", f"{world.SERVER}:{port}")
        connection, _ = listener.accept()
        await_backlog(connection)
        wait_for(lambda: any(remote == port and state == FINISHING
                             for _, remote, state in host_sockets("tcp")))
        connection.shutdown(socket.SHUT_WR)
        assert process.wait(60) == 0
        assert len(read_all(connection)) == 40000
