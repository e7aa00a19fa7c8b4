"""The limits of a sandbox and of its jails, each at its value and just past it."""
import json
import os
import resource
import subprocess

import pytest

from support.held_clock import HeldClock
from support.limits import GIB, capped, memory_of
from support.product import PLAIN, assert_refused, children
from support.servers import MIB

pytestmark = pytest.mark.timeout(240)
SMALL = "--memory", "160M", "--disk", "8M"


def test_the_guest_has_its_memory_and_its_disk_and_no_more(bulkhead):
    """What a command gets of them is less by the kernel's and the file system's share."""
    process = bulkhead.start_shell("""echo ready
        sed -n 's/^0.*-\\(.*\\) : .*/\\1/p' /proc/iomem | tail -1; blockdev --getsize64 /dev/vdb
        dd if=/dev/zero of=/dev/null bs=64M count=1 && echo fits
        dd if=/dev/zero of=/big bs=1M; stat -c %s /big; yes >> /big || echo full
        read -r _; exec awk 'BEGIN { for (s = "x"; ; s = s s) kept[n++] = s }'
        """, *SMALL, "--result", "result.json", "-i", stdin=subprocess.PIPE)
    ram_end, disk_size, fits, written, full = (process.stdout.readline().strip() for _ in range(5))
    assert 159 * MIB < int(ram_end, 16) < 160 * MIB  # the firmware may keep the last pages
    assert int(disk_size) == 8 * MIB
    assert (fits, full) == (b"fits", b"full") and 6 * MIB < int(written) < 8 * MIB
    disk, = bulkhead.home.glob("state/**/disk")
    assert disk.stat().st_size == 8 * MIB
    assert memory_of(children(process.pid)["qemu-system-x86"], "RssShmem") <= 160 * MIB
    stderr = process.communicate(b"\n", 120)[1]
    assert process.returncode == 137 and b"--memory" in stderr and b"No space left" in stderr
    result = json.loads((bulkhead.workspace / "result.json").read_text())
    assert result["outcome"] == "out-of-memory"


def test_results_may_fill_the_disk_with_256_bytes_for_each_file(bulkhead):
    def deliver(size):
        return bulkhead.shell(f"printf x > a; truncate -s {size - 2 * 256 - 1} sparse", *SMALL,
                              "--out", ".")
    assert_refused(deliver(8 * MIB + 1), "results", "8M")
    assert os.listdir(bulkhead.workspace) == []
    assert deliver(8 * MIB).returncode == 0
    assert {path.name: path.stat().st_size for path in bulkhead.workspace.glob("bulkhead-out/*")} \
        == {"a": 1, "sparse": 8 * MIB - 513}


def test_directories_may_lie_256_deep_on_the_way_in_and_out(bulkhead, scratch):
    deepest = "d/" * 256
    (bulkhead.workspace / deepest).mkdir(parents=True)
    (bulkhead.workspace / deepest / "in").write_text("there and back")
    out = "--out", ".", "--out-dir", scratch / "out"
    assert_refused(bulkhead.shell(f"mkdir {deepest}d", *out), "more than 256 deep")
    result = bulkhead.shell(f"cp {deepest}in {deepest}out", *out)
    assert result.returncode == 0, result.stderr
    assert (scratch / "out" / deepest / "out").read_text() == "there and back"
    (bulkhead.workspace / deepest / "d").mkdir()
    assert_refused(bulkhead.run("true"), "more than 256 deep")


def test_a_guest_has_3_minutes_to_boot(bulkhead):
    HeldClock(bulkhead, jump=179_999)
    assert bulkhead.run("--no-workspace", "echo", "in time").stdout == b"in time\n"
    HeldClock(bulkhead, jump=180_000)
    assert_refused(bulkhead.run("--no-workspace", "--cold", "true"), "did not boot within 180 s")


def test_diff_shows_8_mib_as_text_and_finds_1500_edits(bulkhead):
    def lines(word, count):
        return "".join(f"{word} {each}\nsame {each}\n" for each in range(count))
    for name in "at", "past":
        (bulkhead.workspace / f"edits-{name}").write_text(lines("old", 750))
    bulkhead.program = [PLAIN / "bulkhead"]
    bulkhead.detach("--name", "box", "sleep", "200")
    assert bulkhead("exec", "box", "sh", "-ec", """sed -i s/old/new/ edits-*
        sed -i 1ione-more edits-past
        echo > size-at; for _ in $(seq 23); do cat size-at size-at > x; mv x size-at; done
        cp size-at size-past; echo >> size-past""").returncode == 0
    capped(bulkhead)
    patch = bulkhead("diff", "box").stdout.decode()
    at, past, text, binary = patch.split("diff --git ")[1:]
    assert (at.count("\n-old"), at.count("\n+new"), at.count("\n same")) == (750, 750, 750)
    assert (past.count("\n-same"), past.count("\n+same"), past.count("\n same")) == (749, 749, 1)
    assert text.endswith(f"+1,{8 * MIB} @@\n" + "+\n" * (8 * MIB))
    assert binary.endswith("Binary files /dev/null and b/size-past differ\n")


@pytest.mark.parametrize("profile, limit", [
    ("gate", 64 * MIB), ("unpacker", 64 * MIB), ("inspector", GIB), ("courier", GIB),
    ("converter", GIB), ("gpgv", GIB),
    ("vmm", 2 * GIB), ("git", 4 * GIB), ("sqfstar", 8 * GIB)])
def test_a_jail_gives_private_memory_up_to_its_limit_and_no_page_more(bulkhead, profile, limit):
    capped(bulkhead)
    layers = json.loads(bulkhead("doctor", "--json").stdout)["jail"]
    bulkhead.program = [PLAIN / "tests/jail-memory"]
    process = bulkhead.spawn(profile, int(layers["namespaces"]), layers["landlock_abi"],
                             stdin=subprocess.PIPE)
    assert process.stdout.readline() == b"full\n"
    assert memory_of(process.pid, "VmData") == limit
    assert memory_of(process.pid, "VmStk") < MIB
    assert profile == "gate" or memory_of(process.pid, "VmSize") == limit + 256 * MIB


@pytest.mark.parametrize("cpus, memory", [(1, 160 * MIB), (4, 8 * GIB)])
def test_qemus_memory_is_limited_by_the_size_of_its_machine(bulkhead, cpus, memory):
    bulkhead.program = [PLAIN / "bulkhead"]
    process = bulkhead.start_shell("""for i in $(seq 64); do
        dd if=/dev/vda of=/dev/null bs=64k iflag=direct 2>/dev/null & done; wait
        echo ready; sleep 100""", "--cpus", cpus, "--memory", memory, "--disk", "1G")
    qemu = children(process.pid)["qemu-system-x86"]
    disks, translated_code = 4, 256 * MIB
    limit = memory + 2 * GIB + cpus * 16 * MIB + disks * 512 * MIB + translated_code
    assert resource.prlimit(qemu, resource.RLIMIT_AS) == (limit, limit)
    assert resource.prlimit(qemu, resource.RLIMIT_FSIZE) == (GIB, GIB)
    assert memory_of(qemu, "VmPeak") < limit - GIB
