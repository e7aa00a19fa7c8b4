"""Quarantine, watched from the far side: of real guests, and of gates with our own front end."""
import errno
import json
import os
import signal
import socket
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

import world
from nomad_cluster import free_ports
from support.bundles import export, member, names, problems
from support.far_side import assert_silent, await_backlog, narrow_listener
from support.guest_tcp import Connection
from support.inspected import API, VALUE, Wire, certificate, server_context
from support.packets import ACK, FIN, offload, udp_record
from support.product import PLAIN, assert_refused, children, is_running, wait_for
from support.servers import world_socket

EVERYTHING = ["--allow", f"{world.SERVER}:1-65535", "--allow", f"udp://{world.SERVER}:1-65535"]


def is_paused(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "T"


def states(bulkhead, *arguments):
    result = bulkhead(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return sorted(each["state"] for each in json.loads(result.stdout)["sandboxes"])


def only_directory(bulkhead):
    directory, = (bulkhead.home / "state/sandboxes").iterdir()
    return directory


def holds(path, name, needle):
    with tarfile.open(path) as tar, open(path, "rb") as raw:
        found = tar.getmember(f"evidence/{name}")
        raw.seek(found.offset_data)
        return needle in raw.read(sum(size for _, size in found.sparse))


@pytest.fixture
def listener(network):
    with narrow_listener() as made:
        yield made


class Watched:
    """A gate whose guest can be asked to send a datagram."""

    def __init__(self, gate, *arguments):
        self.served = gate("--name", "vm", *EVERYTHING, *arguments)
        self.guest, self.far_side = self.served.guest(), world_socket(socket.SOCK_DGRAM)
        self.ports = iter(range(5000, 6000))

    def datagram(self, payload=b"x"):
        return udp_record(world.SERVER, self.far_side.getsockname()[1], payload, next(self.ports))

    def gets_through(self, patience):
        payload = os.urandom(8)
        self.guest.send(self.datagram(payload))
        self.far_side.settimeout(patience)
        try:
            while self.far_side.recv(100) != payload:
                pass
        except TimeoutError:
            return False
        return True

    def assert_open(self):
        assert self.gets_through(20)

    def assert_isolated(self):
        wait_for(lambda: is_paused(self.served.gate_pid))
        assert not self.gets_through(0.2)


def test_a_guest_in_full_stream_falls_silent_and_leaves_evidence(bulkhead, listener):
    port, published, deadline = listener.getsockname()[1], *free_ports(1), 20
    script = f"""echo on-the-$((1+1))disk > note; sync; held=in-$((1+2))memory
        yes | nc -l -p 80 & until netstat -ltn | grep -q :80; do :; done; echo ready
        yes | nc {world.SERVER} {port}; echo after | nc {world.SERVER} {port}; exit 7"""
    began = time.monotonic()
    process = bulkhead.start_shell(script, "--allow", f"{world.SERVER}:{port}",
                                   "--timeout", f"{deadline}s", "-e", "API_KEY=hunter2",
                                   "-p", f"{published}:80")
    visitor = socket.socket()
    visitor.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    visitor.connect(("127.0.0.1", published))
    await_backlog(visitor)
    connection, _ = listener.accept()
    connection.recv(1 << 18, socket.MSG_WAITALL)
    await_backlog(connection)
    directory = only_directory(bulkhead)
    own = f"sandboxes/{directory.name}"

    assert states(bulkhead, "quarantine", directory.name, "--reason", "odd traffic") == ["paused"]
    received = assert_silent(connection)
    assert_silent(visitor)
    assert all(map(is_paused, children(process.pid).values()))
    for command in ["rm", "--force", directory.name], ["exec", directory.name, "true"]:
        assert_refused(bulkhead(*command), "quarantine", "release")

    path, result = export(bulkhead, directory.name, "--memory")
    assert problems(bulkhead, path, "--head", result["head"]) == result["gaps"] == []
    assert result["rotate"] == [{"name": "API_KEY", "why": "readable"}]
    assert holds(path, f"{own}/disk", b"on-the-2disk")
    assert holds(path, f"{own}/memory", b"in-3memory")
    assert f"{world.SERVER}:{port}" in member(path, f"{own}/policy.txt").decode()
    assert f"{own}/console.log" in names(path) and b"odd traffic" in member(path, "report.txt")
    summary = json.loads(member(path, f"{own}/summary.json"))
    assert summary["image"] == "busybox" and summary["peers"][0]["sent"] >= received
    with open(path, "r+b") as file:
        byte, = os.pread(file.fileno(), 1, result["size"] // 2)
        os.pwrite(file.fileno(), bytes([byte ^ 0x10]), result["size"] // 2)
    assert problems(bulkhead, path) == [f"evidence/{own}/memory was changed"]

    time.sleep(max(began + deadline + 1 - time.monotonic(), 0))
    assert states(bulkhead, "release", directory.name) == ["running"]
    with listener.accept()[0] as second:
        assert second.recv(100) == b"after\n"
    assert process.wait(60) == 7 and not directory.exists()


def test_the_courier_ends_and_no_secret_is_in_the_bundle(bulkhead, debian, listener):
    port = listener.getsockname()[1]
    bulkhead.env.update(TOKEN=VALUE, SPARE=VALUE + "2")
    process = bulkhead.start_shell(
        f'echo ready; curl -sH "Authorization: Bearer $TOKEN" https://{API}:{port}/', *debian,
        "--name", "work", "--allow", f"{API}:{port}", "--secret", f"TOKEN@{API}:{port}",
        "--allow", "idle.world.test", "--secret", "SPARE@idle.world.test",
        "--upstream-ca", certificate("ca.pem"))
    server = Wire(server_context().wrap_socket(listener.accept()[0], server_side=True))
    assert server.head()[1]["authorization"] == f"Bearer {VALUE}"
    wait_for(lambda: bulkhead.events("secret"))
    courier = children(process.pid)["bulkhead-courier"[:15]]

    assert states(bulkhead, "quarantine", "work") == ["paused"]
    assert not is_running(courier)
    path, result = export(bulkhead, "work", "--memory")
    assert result["rotate"] == [{"name": "TOKEN", "why": "used"},
                                {"name": "SPARE", "why": "unused"}]
    contents = path.read_bytes()
    assert b"Authorization: Bearer " in contents and VALUE.encode() not in contents
    assert states(bulkhead, "release", "work") == ["running"]
    assert process.wait(60) not in (0, 125)


def test_a_supervisor_that_hangs_is_killed_and_the_disk_is_kept(bulkhead, listener):
    port = listener.getsockname()[1]
    process = bulkhead.start_shell(f"echo ready; yes | nc {world.SERVER} {port}", "--allow",
                                   f"{world.SERVER}:{port}")
    connection, _ = listener.accept()
    await_backlog(connection)
    directory, helpers = only_directory(bulkhead), children(process.pid).values()
    process.send_signal(signal.SIGSTOP)

    assert states(bulkhead, "quarantine", directory.name, "--patience", "300ms") == ["killed"]
    assert len(helpers) >= 2 and not any(map(is_running, [process.pid, *helpers]))
    assert_silent(connection)
    assert b"quarantined" in bulkhead("ps").stdout and (directory / "disk").exists()
    assert_refused(bulkhead("rm", directory.name), "quarantine")
    path, result = export(bulkhead, "--all", "--memory")
    assert "no memory" in result["gaps"][0] and problems(bulkhead, path) == []
    assert b"bytes are not counted: 1" in member(path, "report.txt")

    assert states(bulkhead, "release", directory.name) == ["ended"]
    assert bulkhead("rm", directory.name).returncode == 0 and not directory.exists()


def test_a_sandbox_whose_vm_breaks_its_jail_quarantines_itself(bulkhead):
    process = bulkhead.start_shell("echo ready; sleep 1000", "--quarantine-on-fault", "--result",
                                   "result.json")
    qemu, = (pid for name, pid in children(process.pid).items() if "qemu" in name)
    os.kill(qemu, signal.SIGSYS)  # how seccomp ends a process
    assert process.wait(60) == 125
    assert json.loads((bulkhead.workspace / "result.json").read_text())["outcome"] == "quarantined"
    assert (only_directory(bulkhead) / "disk").exists()
    assert "forbidden system call" in bulkhead.events("quarantine")[0]["reason"]


def test_bytes_that_a_closed_flow_left_queued_are_stopped_too(bulkhead, gate, listener):
    connection = Connection(gate("--name", "vm", *EVERYTHING).guest(), listener.getsockname()[1])
    connection.open()
    far_side, _ = listener.accept()
    far_side.shutdown(socket.SHUT_WR)
    connection.until_flag(FIN)
    connection.ack += 1
    for _ in range(20):
        connection.write(bytes(1400))
    connection.write(b"", flags=ACK | FIN)
    wait_for(lambda: bulkhead.events("close"))
    assert states(bulkhead, "quarantine", "vm") == ["paused"]
    assert assert_silent(far_side) < 20 * 1400


def test_all_covers_gates_and_refuses_new_ones_until_released(bulkhead, gate, scratch):
    watched = Watched(gate)
    wrapper = bulkhead.spawn("gate", "exec", "--", sys.executable, "-uc", "print(); input()",
                             stdin=subprocess.PIPE)
    wrapper.stdout.readline()
    watched.assert_open()
    assert states(bulkhead, "quarantine", "--all") == ["paused"] * 2
    watched.assert_isolated()
    assert all(map(is_paused, children(wrapper.pid).values()))
    assert states(bulkhead, "quarantine", "--all") == ["paused"] * 2

    # A reboot ends every process and leaves the files.
    wrapper.kill()
    wrapper.wait()
    for refused in (bulkhead.run("true"), bulkhead("release", "vm"),
                    bulkhead("gate", "serve", "--listen", f"stream:{scratch}/new.sock")):
        assert_refused(refused, "release --all")
    assert states(bulkhead, "release", "--all") == ["ended", "running"]
    watched.assert_open()
    assert bulkhead("gate", "exec", "--", "true").returncode == 0


def test_one_unknown_name_does_not_spare_the_others(bulkhead, gate):
    watched = Watched(gate)
    assert_refused(bulkhead("quarantine", "nobody", "vm", "vm"), "no sandbox 'nobody'")
    watched.assert_isolated()
    assert_refused(bulkhead("quarantine"), "usage")
    assert_refused(bulkhead("release", "vm", "--all"), "not both")
    assert bulkhead("release", "vm").stdout == b"vm released: it runs again\n"


@pytest.mark.parametrize("target", ["vm", "--all"])
def test_a_kill_at_any_step_after_the_marker_leaves_it_isolated(bulkhead, gate, scratch, target):
    watched = Watched(gate)

    def kill_at(call, command):
        killed = subprocess.run(["strace", "-o", scratch / "trace", "-e",
                                 f"inject={call}:signal=KILL", PLAIN / "bulkhead", command, target],
                                env=bulkhead.env)
        assert killed.returncode == -signal.SIGKILL, call

    for call in "fsync:when=1", "fsync:when=2", "connect", "sendmsg", "recvmsg":
        kill_at(call, "quarantine")
        watched.assert_isolated()
        assert states(bulkhead, "release", target) == ["running"]
        watched.assert_open()
    for call in "renameat", "fsync", "sendmsg":
        assert states(bulkhead, "quarantine", target) == ["paused"]
        kill_at(call, "release")
        watched.assert_isolated()
    assert states(bulkhead, "release", target) == ["running"]
    watched.assert_open()


@pytest.fixture
def small_disk(bulkhead, network):
    state = bulkhead.home / "state"
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=64", "small", state])
    yield state
    subprocess.check_call(["umount", "--lazy", state])


def test_a_full_disk_stops_neither_quarantine_nor_evidence(bulkhead, small_disk, gate):
    watched = Watched(gate)
    watched.assert_open()
    for fill in (lambda: (small_disk / "big").write_bytes(bytes(2 << 20)),
                 lambda: [(small_disk / str(number)).touch() for number in range(64)]):
        with pytest.raises(OSError) as failure:
            fill()
        assert failure.value.errno == errno.ENOSPC

    assert states(bulkhead, "quarantine", "--all", "--reason", "no room") == ["paused"]
    watched.assert_isolated()
    assert_refused(bulkhead("evidence", "export", "vm", "-o", small_disk / "x.tar"), "-o -")
    piped = bulkhead("evidence", "export", "vm", "-o", "-")
    path = bulkhead.workspace / "piped.tar"
    path.write_bytes(piped.stdout)
    assert problems(bulkhead, path, "--head", piped.stderr.split()[-1]) == []
    assert b"no room" in member(path, "report.txt")
    watched.assert_isolated()
    watched.served.process.kill()
    watched.served.process.wait()
    assert b"quarantined" in bulkhead("ps").stdout


def break_a_ring(watched):
    watched.guest.tx.offered += watched.guest.tx.size
    watched.guest.tx.offer(0)


def ask_for_a_checksum_in_a_header(watched):
    watched.guest.send(offload(flags=1, csum_start=14) + watched.datagram()[12:])


def end_the_gate_as_seccomp_does(watched):
    os.kill(watched.served.gate_pid, signal.SIGSYS)


@pytest.mark.parametrize("misdeed, reason", [
    (break_a_ring, "broke a ring"), (ask_for_a_checksum_in_a_header, "inside a header"),
    (end_the_gate_as_seccomp_does, "forbidden system call")])
def test_a_sign_that_no_honest_guest_gives_quarantines(bulkhead, gate, listener, misdeed, reason):
    watched = Watched(gate, "--quarantine-on-fault")
    Connection(watched.guest, listener.getsockname()[1]).open()
    far_side, _ = listener.accept()
    watched.guest.send(watched.datagram()[:20])  # a mere accident
    watched.assert_open()
    misdeed(watched)
    assert reason in wait_for(lambda: bulkhead.events("quarantine"))[0]["reason"]
    assert_silent(far_side)
    assert_refused(bulkhead("rm", "--force", "vm"), "quarantine")
    watched.served.process.kill()
    watched.served.process.wait()


def test_without_the_option_a_sign_is_only_recorded(bulkhead, gate):
    watched = Watched(gate)
    ask_for_a_checksum_in_a_header(watched)
    wait_for(lambda: bulkhead.events("dropped-frame"))
    watched.assert_open()
    path, result = export(bulkhead, "vm")
    assert "quarantine it first" in result["gaps"][0]
    capture = bulkhead.workspace / "dropped.pcap"
    capture.write_bytes(member(path, f"sandboxes/{only_directory(bulkhead).name}/dropped.pcap"))
    assert json.loads(bulkhead("gate", "check", capture, "--json").stdout)["rules"] == {
        "csum-in-header": 1}
