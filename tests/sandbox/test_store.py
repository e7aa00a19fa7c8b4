"""Sandboxes at rest: their records, their disks and their images (P11)."""
import fcntl
import hashlib
import json
import os
import signal
import subprocess

import pytest

from support.kept import (directory_of, files_of, import_shell, inside, kill_everything, record_of,
                          start, succeed)
from support.product import ACCEL, PLAIN, assert_refused, own_lines, wait_for
from support.repositories import write
from support.small_disk import fill, small_disk


@pytest.fixture
def ended(bulkhead):
    """The directory of a sandbox `w`, which has changed `file`."""
    write(bulkhead.workspace, {"file": "old\n"})
    assert bulkhead.shell("echo new > file", "--name", "w", "--disk", "32M").returncode == 0
    return directory_of(bulkhead, "w")


def read_back(bulkhead, scratch, path, name="w"):
    succeed(bulkhead, "cp", f"{name}:{path}", scratch / "copy")
    return (scratch / "copy").read_text()


@pytest.mark.parametrize("error", ["EACCES", "EMFILE", "EIO"])
def test_p11_a_record_that_cannot_be_opened_costs_no_sandbox(bulkhead, ended, scratch, error):
    def listed(*fault):
        return subprocess.run(["strace", "-o", scratch / "trace", "-e", "trace=openat", *fault,
                               PLAIN / "bulkhead", "ps", "--json"], env=bulkhead.env,
                              capture_output=True, check=True).stdout
    listed()
    calls = (scratch / "trace").read_text().splitlines()
    nth = 1 + next(at for at, call in enumerate(calls) if "record.json" in call)
    record, = json.loads(listed("-e", f"inject=openat:error={error}:when={nth}"))["sandboxes"]
    assert (record["name"], record["state"]) == ("w", "damaged")
    assert record_of(bulkhead, "w")["state"] == "exited"


@pytest.mark.parametrize("damage", [None, "", '{"schema": 1}', '{"schema": 1, "na'])
def test_p11_a_damaged_sandbox_is_shown_and_stays_readable(bulkhead, ended, scratch, damage):
    if damage is None:
        (ended / "record.json").unlink()
    else:
        (ended / "record.json").write_text(damage)
    listing = succeed(bulkhead, "ps")
    assert b"damaged" in listing.stdout and "record.json" in listing.stderr
    assert_refused(bulkhead.run("--name", "w", "true"), "already")
    assert read_back(bulkhead, scratch, "file") == "new\n"
    assert b"+new" in succeed(bulkhead, "diff", "w").stdout
    succeed(bulkhead, "rm", "w")
    assert not ended.exists()


def test_starting_a_damaged_sandbox_mends_its_record(bulkhead, ended):
    (ended / "record.json").write_text("")
    start(bulkhead, "w")
    succeed(bulkhead, "stop", "w")
    assert "damage" not in record_of(bulkhead, "w")
    succeed(bulkhead, "apply", "w")
    assert files_of(bulkhead.workspace) == {"file": "new\n"}


def test_p11_a_kept_record_is_synced_before_it_takes_its_name(bulkhead, scratch):
    subprocess.run(["strace", "-yo", scratch / "trace", "-e", "trace=fsync,rename",
                    PLAIN / "bulkhead", "run", "--accel", ACCEL, "--name", "w", "true"],
                   env=bulkhead.env, cwd=bulkhead.workspace, check=True)
    calls = (scratch / "trace").read_text().splitlines()
    for name in "record.json", "specification":
        last = max(at for at, call in enumerate(calls) if "rename" in call and name in call)
        assert calls[last - 1].startswith("fsync") and name in calls[last - 1]
        assert calls[last + 1].startswith("fsync")


def test_p11_reading_a_crashed_sandbox_writes_nothing_and_sees_its_own_root(bulkhead, scratch):
    import_shell(bulkhead, scratch, "mine", "first")
    bulkhead.detach("--name", "w", "--image", "mine", "--disk", "32M")
    inside(bulkhead, "w", "echo 10.0.0.1 mine > /etc/hosts; echo new > file")
    kill_everything(bulkhead, "w")

    def state():
        paths = [directory_of(bulkhead, "w") / "disk", *bulkhead.home.glob("state/events/*")]
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths}
    before = state()
    assert read_back(bulkhead, scratch, "/etc/hosts") == "10.0.0.1 mine\n"
    assert read_back(bulkhead, scratch, "/word") == "first"
    assert_refused(bulkhead("cp", "w:/etc/passwd", scratch / "copy"), "has no passwd")
    assert b"+new" in succeed(bulkhead, "diff", "w").stdout
    assert state() == before


@pytest.mark.parametrize("mischief", [
    "mkdir /many; i=0; while true > /many/$i; do i=$((i + 1)); done",
    "cat /dev/zero > /big; i=0; while echo x > /small$i; do i=$((i + 1)); done"],
    ids=["inodes", "blocks"])
def test_a_disk_that_the_guest_used_up_can_be_read_and_started(bulkhead, scratch, mischief):
    bulkhead.shell(f"echo work > file; ({mischief}) 2> /dev/null", "--name", "w", "--disk", "32M")
    assert read_back(bulkhead, scratch, "file") == "work\n"
    start(bulkhead, "w")
    assert inside(bulkhead, "w", "rm -rf /many /big; echo more > /tmp/x; cat file /tmp/x") == (
        "work\nmore\n")


def test_a_root_that_the_guest_wrecked_can_be_read(bulkhead, scratch):
    bulkhead.shell("""echo work > file; rm /etc/passwd; mkfifo /etc/passwd; cd /
                      for each in proc dev workspace; do
                          umount -l /$each; rm -rf /$each; ln -s /nowhere /$each
                      done""", "--name", "w")
    assert read_back(bulkhead, scratch, "file") == "work\n"


def test_p11_an_image_stays_under_its_sandbox_and_goes_with_it(bulkhead, scratch):
    def files():
        return len(list(bulkhead.home.glob("state/images/*.squashfs")))
    import_shell(bulkhead, scratch, "mine", "first")
    assert bulkhead.shell("echo work > file", "--name", "w", "--image", "mine").returncode == 0
    import_shell(bulkhead, scratch, "mine", "second")
    succeed(bulkhead, "image", "rm", "mine")
    assert b"mine" not in bulkhead("image", "ls").stdout and files() == 1
    start(bulkhead, "w")
    assert inside(bulkhead, "w", "cat /word") == "first"
    succeed(bulkhead, "rm", "--force", "w")
    assert files() == 0


def test_a_sandbox_whose_image_is_gone_stays_readable(bulkhead, scratch):
    import_shell(bulkhead, scratch, "mine", "first")
    assert bulkhead.shell("echo work > file; echo own > /own", "--name", "w", "--image",
                          "mine").returncode == 0
    for path in bulkhead.home.glob("state/images/*"):
        path.unlink()
    assert read_back(bulkhead, scratch, "file") == "work\n"
    assert read_back(bulkhead, scratch, "/own") == "own\n"
    assert_refused(bulkhead("start", "w"), "image is gone", "cp")


@pytest.mark.parametrize("runs", [False, True], ids=["ended", "running"])
def test_files_come_out_when_the_state_disk_is_full(bulkhead, scratch, network, runs):
    with small_disk(bulkhead.home / "state", "64m") as disk:
        bulkhead.detach("--name", "w", "--disk", "32M")
        inside(bulkhead, "w", "echo work > file")
        if not runs:
            succeed(bulkhead, "stop", "w")
        with fill(disk, 0):
            # More events than the last block of the log has room for.
            for _ in range(25 if runs else 1):
                assert read_back(bulkhead, scratch, "file") == "work\n"
        succeed(bulkhead, "rm", "--force", "w")


def test_a_pager_on_diff_holds_nobody_up(bulkhead):
    assert bulkhead.shell("seq 100000 > long", "--name", "w").returncode == 0
    paged = bulkhead.spawn("diff", "w")
    paged.stdout.readline()
    assert own_lines(succeed(bulkhead, "apply", "w").stderr) == []
    succeed(bulkhead, "rm", "--force", "w")
    assert paged.poll() is None


def test_waiting_for_a_lock_is_told_of(bulkhead, ended):
    succeed(bulkhead, "diff", "w")
    holder = os.open(ended / "applied", os.O_RDONLY)
    fcntl.flock(holder, fcntl.LOCK_EX)
    process = bulkhead.spawn("apply", "w")
    assert b"waiting for another apply" in process.stderr.readline()
    os.close(holder)
    assert process.wait(60) == 0


def test_a_stopped_supervisor_is_named_and_can_still_be_stopped(bulkhead):
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", "echo work > file")
    pid = record_of(bulkhead, "w")["pid"]
    os.kill(pid, signal.SIGSTOP)
    for command in ["exec", "w", "true"], ["diff", "w"]:
        assert_refused(bulkhead(*command), f"kill -CONT {pid}")
    succeed(bulkhead, "stop", "w")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_detached_sandbox_without_a_name_keeps_its_output_and_no_disk(bulkhead, end):
    box = bulkhead.detach("sh", "-c", "echo printed; sleep 600")
    wait_for(lambda: bulkhead("logs", box).stdout)
    if end == "stop":
        succeed(bulkhead, "stop", box)
    else:
        kill_everything(bulkhead, box)
    assert not (directory_of(bulkhead, box) / "disk").exists()
    assert bulkhead("logs", box).stdout == b"printed\n"
    assert_refused(bulkhead("start", box), "--name")


def test_a_name_keeps_its_disk_after_a_timeout_in_the_setup(bulkhead, scratch):
    succeed(bulkhead, "run", "--accel", ACCEL, "--name", "warm", "true")
    result = bulkhead.run("--name", "w", "--timeout", "5s", "--user", "1000", "--setup",
                          "echo half > file; sleep 600", "true")
    assert result.returncode == 124
    assert read_back(bulkhead, scratch, "file") == "half\n"
    start(bulkhead, "w")
    inside(bulkhead, "w", "echo whole > file")


def test_20000_sandboxes_are_listed_and_looked_up_in_linear_time(bulkhead):
    """Their order on disk has nothing to do with their age."""
    for number in range(20000):
        box = hashlib.sha256(str(number).encode()).hexdigest()[:16]
        write(bulkhead.home / "state/sandboxes" / box, {"record.json": json.dumps(
            {"schema": 1, "id": box, "name": f"n{number}", "kept": True,
             "created": f"{number:09}"}, indent=2) + "\n"})
    bulkhead.program = ["prlimit", "--cpu=8", PLAIN / "bulkhead"]
    assert_refused(bulkhead("exec", "n19999", "true"), "not running")
    listed = json.loads(succeed(bulkhead, "ps", "--json").stdout)["sandboxes"]
    assert [each["name"] for each in listed] == [f"n{number}" for number in range(20000)]
