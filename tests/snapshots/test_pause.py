"""`pause`, and the `start` that goes on from it."""
import json
import os
import signal
import socket
import time

import pytest

from support import bundles
from support.kept import (directory_of, inside, kill_everything, qemu_of, record_of, start,
                          succeed)
from support.limits import slow
from support.product import assert_refused, children, is_running, own_lines, wait_for
from support.saved import keeper, word_of
from support.servers import read_all
from support.small_disk import fill, small_disk


def state_of(bulkhead, name):
    return record_of(bulkhead, name)["state"]


def test_a_paused_sandbox_has_no_process_and_goes_on_with_its_own(bulkhead, serve):
    server = serve(lambda peer: (peer.sendall(b"hello\n"), peer.recv(1)))
    (bulkhead.workspace / "file").write_text("host\n")
    word = keeper(bulkhead, "box", "--allow", f"*.world.test:{server.port}", "-p", "18090:80")
    address = inside(bulkhead, "box", f"""echo guest > file
        (sleep 1000 | nc a.world.test {server.port} > /tmp/heard; :) > /dev/null 2>&1 &
        nc -l -p 80 -e echo served > /dev/null 2>&1 &
        until [ -s /tmp/heard ]; do sleep 0.1; done
        nslookup -type=a b.world.test | tail -n 2 | grep -o '198[0-9.]*'""").strip()
    supervisor = record_of(bulkhead, "box")["pid"]
    processes = [supervisor, *children(supervisor).values()]

    succeed(bulkhead, "pause", "box")
    wait_for(lambda: not any(map(is_running, processes)))
    record = record_of(bulkhead, "box")
    assert (record["state"], record["result"]["outcome"]) == ("paused", "paused")
    assert "writes_may_be_missing" not in record
    assert directory_of(bulkhead, "box").stat().st_mode & 0o077 == 0
    assert "+guest" in succeed(bulkhead, "diff", "box").stdout.decode()
    assert_refused(bulkhead("exec", "box", "true"), "bulkhead start box")
    succeed(bulkhead, "pause", "box")

    began = time.time()
    assert "1 processor(s) and 1G" in start(bulkhead, "box", "--memory", "2G").stderr
    assert word_of(bulkhead, "box") == word and record_of(bulkhead, "box")["program"] == "sh"
    clock, connections, heard = inside(bulkhead, "box", f"""date +%s
        grep -c ' 01 ' /proc/net/tcp || :; echo | nc {address} {server.port}""").split()
    assert began - 1 <= int(clock) <= time.time() and (connections, heard) == ("0", "hello")
    assert bulkhead.events("connect")[-1]["host"] == "b.world.test"
    with socket.create_connection(("127.0.0.1", 18090), 30) as visitor:
        assert read_all(visitor) == b"served\n"
    wait_for(lambda: succeed(bulkhead, "logs", "box").stdout == b"began\nasked\nasked\n")
    assert not (directory_of(bulkhead, "box") / "saved").exists()

    # A new command runs beside the old one, and the run ends with it.
    succeed(bulkhead, "pause", "box")
    start(bulkhead, "box", "--", "sh", "-c", "head -n 1 /dev/shm/word > word; exit 7")
    wait_for(lambda: state_of(bulkhead, "box") == "exited")
    assert record_of(bulkhead, "box")["result"]["exit_code"] == 7
    succeed(bulkhead, "cp", "box:word", "word")
    assert (bulkhead.workspace / "word").read_text() == word


def flip_a_bit(path):
    before = path.stat()
    path.chmod(0o600)
    with open(path, "r+b") as file:
        file.seek(os.lseek(file.fileno(), 0, os.SEEK_DATA))
        byte = file.read(1)[0] ^ 1
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit_facts(saved, change):
    facts = json.loads((saved / "saved.json").read_text())
    change(facts)
    (saved / "saved.json").unlink()
    (saved / "saved.json").write_text(json.dumps(facts))


def spoil_devices(saved):
    """Past the checksum, so that it is QEMU that refuses them."""
    (saved / "devices").unlink()
    (saved / "devices").write_bytes(b"QEVM\0\0\0\3" + bytes(range(1, 200)))
    edit_facts(saved, lambda facts: facts["files"].pop("devices"))


SLOW = pytest.mark.skipif(not os.environ.get("BULKHEAD_TEST_SLOW"),
                          reason="each boots anew; set BULKHEAD_TEST_SLOW=1")


@pytest.mark.parametrize("spoil, reason", [
    (lambda saved: flip_a_bit(saved / "memory"), "'memory' is damaged"),
    (spoil_devices, "QEMU refuses it"),
    pytest.param(lambda saved: edit_facts(saved, lambda facts: facts["machine"].update(
        processor="")), "another processor", marks=SLOW),
    pytest.param(lambda saved: edit_facts(saved, lambda facts: facts.update(schema=2)),
                 "newer Bulkhead", marks=SLOW)], ids=["memory", "devices", "processor", "newer"])
def test_memory_that_cannot_be_restored_costs_processes_and_no_file(bulkhead, spoil, reason):
    bulkhead.detach("--name", "box", "--no-workspace", "--", "sh", "-c", """touch /dev/shm/lost
        echo 360000 > /proc/sys/vm/dirty_expire_centisecs
        echo unsynced > new; echo done; sleep 999""")
    wait_for(lambda: bulkhead("logs", "box").stdout)
    succeed(bulkhead, "pause", "box")
    spoil(directory_of(bulkhead, "box") / "saved")
    told, = own_lines(start(bulkhead, "box").stderr)
    assert reason in told and "boots from its disk" in told
    assert inside(bulkhead, "box", "cat new; ls /dev/shm") == "unsynced\n"
    kill_everything(bulkhead, "box")
    assert state_of(bulkhead, "box") == "crashed"


def test_a_kill_at_any_step_of_a_pause_leaves_it_running_or_startable(bulkhead):
    word = keeper(bulkhead, "box", "--no-workspace")
    saving = directory_of(bulkhead, "box") / "saving"
    for file in "", "memory", "devices":
        pause = bulkhead.spawn("pause", "box")
        while not (saving / file).exists() and pause.poll() is None:
            pass
        pause.kill()
        pause.wait()
        wait_for(lambda: bulkhead("start", "box").returncode == 0)
        assert word_of(bulkhead, "box") == word
        inside(bulkhead, "box", "echo written >> log; sync")
        succeed(bulkhead, "pause", "box")
        start(bulkhead, "box")
    pause = bulkhead.spawn("pause", "box")
    while not (saving / "memory").exists():
        pass
    pause.send_signal(signal.SIGSTOP)
    kill_everything(bulkhead, "box")
    pause.send_signal(signal.SIGCONT)
    assert pause.wait() == 125
    start(bulkhead, "box")
    assert inside(bulkhead, "box", "cat log") == "written\n" * 3 and not saving.exists()


def test_a_full_disk_fails_a_pause_or_a_snapshot_and_the_guest_goes_on(bulkhead, network):
    with small_disk(bulkhead.home / "state", "200m") as state:
        word = keeper(bulkhead, "box", "--no-workspace", "--disk", "64M")
        with fill(state, leaving=4000):
            assert_refused(bulkhead("pause", "box"), "No space left")
            assert_refused(bulkhead("snapshot", "create", "box", "snap"), "No space left")
            assert word_of(bulkhead, "box") == word
            inside(bulkhead, "box", "echo thawed > file; sync")
        assert os.listdir(state / "sandboxes") == [record_of(bulkhead, "box")["id"]]
        succeed(bulkhead, "rm", "-f", "box")


def test_a_paused_sandbox_holds_its_volume_and_obeys_a_quarantine(bulkhead):
    succeed(bulkhead, "volume", "create", "--size", "128M", "data")
    word = keeper(bulkhead, "box", "-v", "data:/data", "--memory", "128M", "--disk", "64M")
    inside(bulkhead, "box", "echo one > /data/file")
    assert_refused(bulkhead("snapshot", "create", "box", "snap"), "'data'", ":ro")
    succeed(bulkhead, "pause", "box")
    assert_refused(bulkhead.run("-v", "data:/d:ro", "true"), "paused sandbox box")
    succeed(bulkhead, "quarantine", "box")
    for command in "start", "stop", "pause", "rm":
        assert_refused(bulkhead(command, "box"), "quarantine")
    bundle, _ = bundles.export(bulkhead, "box", "--memory")
    memory = f"sandboxes/{record_of(bulkhead, 'box')['id']}/memory"
    assert memory in bundles.names(bundle) and word.split()[0].encode() in bundle.read_bytes()
    succeed(bulkhead, "release", "box")
    start(bulkhead, "box")
    assert word_of(bulkhead, "box") == word
    inside(bulkhead, "box", "echo two >> /data/file")
    succeed(bulkhead, "pause", "box")
    succeed(bulkhead, "stop", "box")
    assert state_of(bulkhead, "box") == "exited"
    assert bulkhead.run("-v", "data:/d:ro", "cat", "/d/file").stdout == b"one\ntwo\n"


def test_a_quarantine_is_heard_while_the_guest_is_being_saved(bulkhead):
    word = keeper(bulkhead, "box", "--no-workspace")
    saving = directory_of(bulkhead, "box") / "saving"
    pause = bulkhead.spawn("pause", "box")
    while not (saving / "memory").exists():
        pass
    pause.send_signal(signal.SIGSTOP)
    assert_refused(bulkhead("pause", "box"), "being saved already")
    succeed(bulkhead, "quarantine", "box")
    pause.send_signal(signal.SIGCONT)
    assert pause.wait() == 125 and is_running(qemu_of(bulkhead, "box"))
    succeed(bulkhead, "release", "box")
    assert word_of(bulkhead, "box") == word
    inside(bulkhead, "box", "echo thawed > file; sync")


def test_a_run_in_the_foreground_is_told_and_one_without_a_name_is_refused(bulkhead, scratch):
    run = bulkhead.start_shell("echo ready; cat; echo end of input", "-i", "--name", "box",
                               "--result", scratch / "result", stdin=-1)
    bulkhead.detached.append("box")
    succeed(bulkhead, "pause", "box")
    assert run.wait(30) == 125 and b"bulkhead start box" in run.stderr.read()
    assert json.loads((scratch / "result").read_text())["outcome"] == "paused"
    start(bulkhead, "box")
    assert inside(bulkhead, "box", "sleep 0.5; pidof cat")
    assert_refused(bulkhead("pause", bulkhead.detach("--no-workspace")), "--name")


@slow("it pauses twenty times")
def test_no_byte_of_a_busy_guests_output_or_files_is_lost(bulkhead):
    bulkhead.detach("--name", "box", "--no-workspace", "--", "sh", "-c", """i=0
        until [ -e /dev/shm/end ]; do i=$((i + 1)); echo $i | tee -a file; done""")
    for _ in range(20):
        succeed(bulkhead, "pause", "box")
        start(bulkhead, "box")
        time.sleep(0.3)
    bulkhead("exec", "box", "touch", "/dev/shm/end")
    wait_for(lambda: state_of(bulkhead, "box") == "exited")
    succeed(bulkhead, "cp", "box:file", "file")
    lines = (bulkhead.workspace / "file").read_text().split()
    assert lines == [str(number + 1) for number in range(len(lines))] and len(lines) > 20
    assert succeed(bulkhead, "logs", "box").stdout.decode().split() == lines
