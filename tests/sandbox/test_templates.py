"""Starting from a template."""
import json
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.limits import slow
from support.product import ACCEL, PLAIN, own_lines, wait_for
from support.servers import echo

IDENTITY = """head -c 16 /dev/urandom | md5sum; cat /proc/sys/kernel/random/boot_id
    hostname; grep stack /proc/self/maps"""


def start(bulkhead, script, *options):
    """Whether it was restored, and what it printed."""
    path = bulkhead.home / f"result-{os.urandom(4).hex()}"
    result = bulkhead.shell(script, "--no-workspace", "--result", path, *options)
    assert result.returncode == 0, result.stderr
    return json.loads(path.read_text())["restored"], result.stdout.decode()


@pytest.fixture
def templates(bulkhead):
    return bulkhead.without_templates()


def test_a_template_holds_nothing_of_a_job_and_clones_share_nothing(bulkhead, templates, serve):
    mark, server = os.urandom(12).hex(), serve(echo)
    (bulkhead.workspace / "file").write_text(mark)
    assert bulkhead.shell(f"echo {mark} > /left; sync", "-e", f"MARK={mark}").returncode == 0
    template, = templates.iterdir()
    assert mark.encode() not in template.read_bytes() and template.stat().st_mode & 0o077 == 0
    time.sleep(3)
    before = time.time()
    restored, output = start(
        bulkhead, f"date +%s; ls /left 2>&1; echo $(hostname -i) | nc a.world.test {server.port}",
        "--allow", f"a.world.test:{server.port}")
    clock, left, address = output.splitlines()
    assert restored and before - 1 <= int(clock) <= time.time()
    assert "No such file" in left and address == "127.0.0.1"
    first = bulkhead.events("start")[0]
    assert first["image_digest"].startswith("sha256:") and first["kernel"] and first["host_kernel"]
    clones = [start(bulkhead, IDENTITY)[1].splitlines() for _ in range(3)]
    assert [len(set(lines)) for lines in zip(*clones)] == [3] * 4


def test_a_damaged_template_is_made_again_and_the_cache_is_bounded(bulkhead, templates):
    start(bulkhead, "true")
    template, = templates.iterdir()
    with open(templates / "stale", "wb") as stale:
        stale.truncate(2 << 30)
    os.utime(stale.name, (0, 0))
    with open(template, "r+b") as file:
        file.seek(template.stat().st_size // 2)
        flipped = file.read(1)[0] ^ 1
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([flipped]))
    assert start(bulkhead, "echo whole") == (False, "whole\n")
    assert not template.exists(), "that guest's disks may have held a workspace as it booted"
    assert start(bulkhead, "echo whole") == (False, "whole\n")
    assert start(bulkhead, "echo whole") == (True, "whole\n")
    assert list(templates.iterdir()) == [template]
    os.truncate(template, template.stat().st_size - 1000)
    assert not start(bulkhead, "true")[0]


def test_parallel_first_runs_make_one_template(bulkhead, templates):
    assert not start(bulkhead, "true", "--cold")[0] and not templates.exists()
    with ThreadPoolExecutor(4) as threads:
        restored = threads.map(lambda _: start(bulkhead, "true")[0], range(4))
    assert sorted(restored) == [False, True, True, True]
    assert len(list(templates.iterdir())) == 1


def test_one_shape_is_saved_while_another_is_being_saved(bulkhead, templates, scratch):
    bulkhead.program = plain = [PLAIN / "bulkhead"]
    start(bulkhead, "true")
    template, = templates.iterdir()
    template.unlink()
    trace = scratch / "trace"
    trace.touch()
    bulkhead.program = ["strace", "-D", "-o", trace, "-P", template, "-e",
                        "inject=/access:signal=STOP", *plain]
    saver = bulkhead.spawn("run", "--accel", ACCEL, "--no-workspace", "true")
    bulkhead.program = plain
    wait_for(lambda: "stopped by SIGSTOP" in trace.read_text())
    assert [start(bulkhead, "nproc", "--cpus", 2) for _ in range(2)] == [
        (False, "2\n"), (True, "2\n")]
    saver.send_signal(signal.SIGCONT)
    assert saver.wait(60) == 0


def test_without_namespaces_it_is_restored_too(bulkhead):
    bulkhead.lacking("namespaces")
    start(bulkhead, "true")
    assert start(bulkhead, "echo again") == (True, "again\n")


@slow("it boots twice, and `./dev test --hosts` runs it")
def test_a_template_that_cannot_be_saved_is_not_tried_on_each_run(bulkhead, templates, scratch,
                                                                  network):
    # A QEMU that does not know how to leave the memory out.
    real, changed = Path(shutil.which("qemu-system-x86_64")), scratch / "qemu"
    changed.write_bytes(real.read_bytes().replace(b"x-ignore-shared\0", b"x-ignore-nothin\0"))
    changed.chmod(0o755)
    bulkhead.after_mounting(f"mount --bind {changed} {real}")
    first = bulkhead.shell("cat /proc/cmdline", "--no-workspace")
    assert first.returncode == 0 and b"TEMPLATE" in first.stdout.upper(), first.stderr
    assert "templates do not work here" in first.stderr and "x-ignore-shared" in first.stderr
    second = bulkhead.shell("cat /proc/cmdline", "--no-workspace")
    assert second.returncode == 0 and b"TEMPLATE" not in second.stdout.upper()
    assert not own_lines(second.stderr)
    assert b"limited  templates           given up" in bulkhead("doctor").stdout
    note, = templates.iterdir()
    os.utime(note, (0, time.time() - 25 * 3600))
    assert b"ok       templates" in bulkhead("doctor").stdout
