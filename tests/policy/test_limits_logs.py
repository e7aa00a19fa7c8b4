"""The limits of what is logged, each at its value and just past it."""
import shutil

import pytest

import world
from support.guest_tcp import Connection
from support.limits import capped, peak_memory
from support.packets import RST
from support.product import ACCEL, PLAIN, own_lines, wait_for
from support.servers import MIB, echo

pytestmark = pytest.mark.timeout(240)


def test_the_event_that_reaches_the_quota_is_the_last_connection(bulkhead, gate, serve):
    capped(bulkhead)
    server = serve(echo)
    guest = gate("--log-quota", "8K", "--allow", f"{world.SERVER}:{server.port}").guest()
    log, = (bulkhead.home / "state/events").iterdir()
    for guest_port in range(1, 50):
        has_room = log.stat().st_size < 8192
        assert bool(Connection(guest, server.port, guest_port=guest_port).greet().flags
                    & RST) != has_room
    assert 8192 <= log.stat().st_size < 8192 + 1024


def test_100_unreachable_destinations_are_logged(bulkhead, gate):
    capped(bulkhead)
    served = gate()
    guest = served.guest()
    for port in [601, *range(601, 702)]:
        assert Connection(guest, port).greet().flags & RST
    served.stop()
    assert [each["port"] for each in bulkhead.events("unreachable")] == [*range(601, 701)]
    assert len(own_lines(served.stderr)) == 100


def test_10000_uses_of_a_secret_are_logged_and_then_each_doubling(stage):
    stage.start(build=PLAIN)
    pairs = [stage.connect() for _ in range(50)]  # so that fewer round trips are waited for
    for batch in [pairs] * 400 + [pairs[:2]]:
        for guest, _ in batch:
            guest.request("/", stage.bearer)
        for _, server in batch:
            assert server.socket.recv(4096).endswith(b"\r\n\r\n")
            server.answer()
        assert all(guest.socket.recv(4096).startswith(b"HTTP/1.1 200") for guest, _ in batch)
    assert max(map(peak_memory, [stage.rig.process.pid, *stage.rig.pids.values()])) < 32 * MIB
    assert [each["uses"] for each in stage.rig.events("secret")] == [
        *range(1, 10_001), 20_000, 20_002]  # the last is the total, at the end


def test_the_first_mib_of_the_console_is_kept(bulkhead, scratch):
    shutil.copy(PLAIN / "tests/noisy-vmm", scratch / "qemu-system-x86_64")
    bulkhead.env["PATH"] = f"{scratch}:{bulkhead.env['PATH']}"
    capped(bulkhead)
    process = bulkhead.spawn("run", "--accel", ACCEL, "--cold", "--no-workspace", "true")
    path, = wait_for(lambda: [*bulkhead.home.glob("state/**/console.log")])
    with open(path, "rb") as console:
        wait_for(lambda: path.stat().st_size >= MIB)
        assert peak_memory(process.pid) < 32 * MIB
        process.terminate()
        process.wait(30)
        assert console.read() == b"k" * MIB
