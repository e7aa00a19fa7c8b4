"""The limits of docs/limits.md that no other test holds, and guests that flood the host."""
import os
import re
import resource
import socket
import struct
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

import world
from support.guest_tcp import Connection
from support.limits import capped, disk_use, peak_memory
from support.packets import (ACK, GATEWAY, RST, SYN, ip_frame, offload, ping_record, udp_body,
                             udp_record)
from support.product import PLAIN, assert_refused, children, descriptors, own_lines, wait_for
from support.servers import MIB, echo, world_socket

pytestmark = pytest.mark.timeout(120)
FLOWS = 16384


def query(number):
    return udp_record(GATEWAY, 53, struct.pack("!6H", 1, 0, 1, 0, 0, 0)
                      + b"\6n%05d\5world\4test\0\0\1\0\1" % number)


def answers(guest, records):
    """One for each."""
    for start in range(0, len(records), 200):
        guest.send(*records[start:start + 200])
        yield from (guest.receive() for _ in records[start:start + 200])


def test_p8_a_flood_of_connections_stops_at_the_table(bulkhead, gate):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < FLOWS + 1000:
        pytest.skip("needs a hard limit of 17,384 open files")
    capped(bulkhead)
    served = gate("--allow", f"udp://{world.SERVER}:1-65535", "--max-flows", FLOWS)
    server = world_socket(socket.SOCK_DGRAM)
    guest, port = served.guest(), server.getsockname()[1]
    before = descriptors(served.process.pid)
    for start in range(1, FLOWS + 1, 256):
        guest.send(*(udp_record(world.SERVER, port, b"", start + each) for each in range(256)))
    wait_for(lambda: descriptors(served.process.pid) == before + FLOWS)
    assert "limit-flows" not in str(bulkhead.events("fault"))
    syns = [Connection(guest, port, guest_port=each).syn() for each in range(1, 2001)]
    assert {answer[59] for answer in answers(guest, syns)} == {RST | ACK}
    assert descriptors(served.process.pid) == before + FLOWS
    assert peak_memory(served.process.pid) < 64 * MIB and peak_memory(served.gate_pid) < 32 * MIB
    assert served.stop()["limit-flows"] == 2000 and len(own_lines(served.stderr)) == 1


def test_p8_a_flood_of_names_and_denials_is_counted_not_kept(bulkhead, gate):
    capped(bulkhead)
    served = gate("--allow", "allowed.test")
    guest = served.guest()
    syns = [Connection(guest, 1 + each).syn() for each in range(5000)]
    assert {answer[57] & 15 for answer in answers(guest, [*map(query, range(20000))])} == {3}
    assert {answer[59] & (SYN | RST) for answer in answers(guest, syns)} == {RST}
    assert peak_memory(served.process.pid) < 32 * MIB
    served.stop()
    assert len(bulkhead.events("denied")) == 1000 and len(own_lines(served.stderr)) == 101
    assert disk_use(bulkhead.home / "state") < MIB


def test_p8_a_flood_of_fragments_and_bad_frames_leaves_samples_and_no_more(bulkhead, gate):
    capped(bulkhead)
    served, server = gate(), world_socket(socket.SOCK_DGRAM)
    guest, body = served.guest(), udp_body(world.SERVER, server.getsockname()[1], bytes(40))

    def half(ident, second):
        piece = body[24:] if second else body[:24]
        return offload() + ip_frame(world.SERVER, 17, piece, ident=ident,
                                    fragment=3 if second else 0x2000)
    guest.send(*(half(ident, second) for second in (False, True) for ident in range(8)))
    assert [server.recv(100) for _ in range(8)] == [bytes(40)] * 8
    guest.send(*(half(ident, False) for ident in range(20000)), *[bytes(20)] * 20000, ping_record())
    assert guest.receive() and peak_memory(served.gate_pid) < 32 * MIB
    counts = served.stop()
    assert (counts["bad-fragments"], counts["frame-short"]) == (20000 - 8, 20000)
    assert len(bulkhead.events("dropped-frame")) == 8 and disk_use(bulkhead.home / "state") < MIB


def test_p8_a_guest_that_asks_and_never_listens_fills_only_the_backlog(bulkhead, gate):
    capped(bulkhead)
    served = gate()
    guest = served.guest(buffers=0)
    guest.send(*[ping_record(1000)] * 5000)
    guest.settle()
    assert 240 < 5000 - served.stop()["limit-backlog"] <= 256


def test_p8_a_flood_of_output_visitors_and_writes_spares_a_neighbour(bulkhead, serve):
    bulkhead.program = [PLAIN / "bulkhead"]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = serve(echo)
    flood = bulkhead.start_shell("""nc -ll -p 7 -e sleep 100 &
        until grep -q ':0007 ' /proc/net/tcp*; do :; done; echo ready
        dd if=/dev/zero bs=1M count=100 >&2 &
        seq 1000 | xargs touch; dd if=/dev/zero of=large bs=1M || echo full; wait""",
                                 "-q", "--name", "flood", "--disk", "32M", "-p", f"{port}:7",
                                 stderr=subprocess.DEVNULL)
    log = next((bulkhead.home / "state/events").iterdir())
    with ExitStack() as visitors:
        for _ in range(300):
            visitors.enter_context(socket.create_connection(("127.0.0.1", port)))
        neighbour = bulkhead.shell(f"echo alive | nc {world.SERVER} {server.port}", "--allow",
                                   f"{world.SERVER}:{server.port}")
        assert neighbour.stdout == b"alive\n" and flood.stdout.readline() == b"full\n"
        written = Path(f"/proc/{flood.pid}/io")
        wait_for(lambda: int(re.search(r"wchar: (\d+)", written.read_text())[1]) > 100 * MIB, 90)
        assert log.read_text().count('"inbound"') == 100 and descriptors(flood.pid) < 400
        assert bulkhead("exec", "flood", "echo", "reached").stdout == b"reached\n"
    assert peak_memory(flood.pid) < 128 * MIB
    assert disk_use(bulkhead.home / "state") < (32 + 32 + 2) * MIB


def repeated(option, value, count):
    return [word for number in range(count) for word in (option, value.format(number))]


@pytest.mark.parametrize("arguments, limit, words", [
    (lambda count: repeated("-p", "1{:03}:80", count), 64, "at most 64 ports"),
    (lambda count: ["--name", "n" * count], 64, "64"),
    (lambda count: ["--cpus", count], 255, "between 1 and 255"),
    (lambda count: ["--mtu", count], 65535, "between 576 and 65535"),
    (lambda count: ["--allow", "https://a.test/".ljust(count, "x")], 511, "longer than 511"),
    (lambda count: ["--allow", "a.test:" + ",".join(["1"] * count)], 16, "16 ports"),
    (lambda count: repeated("--secret", "TOKEN@h{}.test", count), 64, "at most 64"),
    (lambda count: repeated("--secret-header", "TOKEN=X-{}", count), 8, "at most 8 headers"),
], ids=["ports", "name", "cpus", "mtu", "rule", "port-list", "secrets", "secret-headers"])
def test_an_option_is_taken_at_its_limit_and_refused_past_it(bulkhead, arguments, limit, words):
    capped(bulkhead)
    bulkhead.env["TOKEN"] = "a-made-up-value"
    later_mistake = ["--disk", "1K", "true"]
    assert_refused(bulkhead.run(*arguments(limit), *later_mistake), "--disk")
    assert_refused(bulkhead.run(*arguments(limit + 1), *later_mistake), words)


def test_a_policy_file_may_have_16_mib(bulkhead):
    capped(bulkhead)
    path = bulkhead.workspace / "policy"
    path.write_bytes(b"allow a.test\n".ljust(16 * MIB, b"\n"))
    assert bulkhead("policy", "check", "--policy", path, "a.test:443").returncode == 0
    os.truncate(path, 16 * MIB + 1)
    assert_refused(bulkhead("policy", "check", "--policy", path, "a.test:443"), "16", status=2)


def test_a_sandbox_may_have_256_grants(bulkhead, gate):
    capped(bulkhead)
    gate("--name", "box")
    for number in range(256):
        assert bulkhead("allow", "box", f"h{number}.test").returncode == 0
    assert "256 grants" in bulkhead("allow", "box", "more.test").stderr


def test_a_secret_may_have_8_kib_and_1000_names_be_inspected(bulkhead, gate, scratch):
    capped(bulkhead, 2048 * MIB)

    def options(size, names):
        bulkhead.env["TOKEN"] = "v" * size
        return [*repeated("--allow", "https://h{}.test/**", names), "--secret", "TOKEN@h0.test",
                "--ca-file", "ca", "--env-file", "env"]
    for size, names, words in (8193, 1, "over 8 KiB"), (8192, 1001, "at most 1000 names"):
        assert_refused(bulkhead("gate", "serve", "--listen", f"stream:{scratch}/s",
                                *options(size, names)), words)
    assert len(children(gate(*options(8192, 1000)).process.pid)) == 3


def test_a_sandbox_keeps_to_max_flows(bulkhead, serve):
    server = serve(echo)
    result = bulkhead.shell(
        f"for i in 1 2 3; do sleep 5 | nc {world.SERVER} {server.port} & done; wait",
        "--max-flows", 2, "--allow", f"{world.SERVER}:{server.port}")
    assert server.accepted == 2 and "limit-flows" in result.stderr
