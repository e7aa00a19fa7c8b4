"""What version 0.1.0 stored opens whole, and a sandbox that it left running is still served."""
import fcntl
import json
import os
import socket
import subprocess

import pytest

from mutate import ROOT
from support.bundles import problems
from support.kept import files_of, inside, record_of, start, succeed
from support.product import assert_refused
from support.repositories import write

# The sandbox `clean` changed `edited`, `applied` and `deleted`, made /bin/tool and exited, and
# `applied` was then applied. `crashed` was killed before its guest had written anything out.
SAMPLE = ROOT / "tests/fixtures/released/home.tar.xz"
HOST = {"edited": "one\n", "applied": "one\ntwo\n", "deleted": "bye\n", "untouched": "same\n"}


@pytest.fixture
def stored(bulkhead):
    subprocess.check_call(["tar", "-C", bulkhead.home, "-xf", SAMPLE])
    project = bulkhead.home / "project"
    for record in bulkhead.home.glob("state/sandboxes/*/record.json"):
        record.write_text(record.read_text().replace("/tmp/project", str(project)))
    return project


def test_its_records_events_output_image_and_evidence_open(bulkhead, stored):
    assert [record_of(bulkhead, name)["state"] for name in ("clean", "crashed")] == [
        "exited", "crashed"]
    assert "writes_may_be_missing" not in record_of(bulkhead, "clean")
    assert succeed(bulkhead, "logs", "clean").stdout == b"printed\n"
    assert b"start" in succeed(bulkhead, "events", "clean").stdout
    assert b"small" in succeed(bulkhead, "image", "ls").stdout
    assert problems(bulkhead, bulkhead.home / "evidence.tar") == []


def test_its_sandbox_diffs_applies_and_undoes(bulkhead, stored):
    assert_refused(bulkhead("apply", "--as-reviewed", "clean"), "has not shown")
    assert b"+two" in succeed(bulkhead, "diff", "clean").stdout
    succeed(bulkhead, "apply", "--as-reviewed", "clean")
    assert files_of(stored) == {"edited": "one\ntwo\n", "applied": "one\ntwo\n",
                                "untouched": "same\n"}
    for _ in range(2):
        succeed(bulkhead, "apply", "--undo", "clean")
    assert files_of(stored) == {**HOST, "applied": "one\n"}


def test_p11_its_crashed_sandbox_empties_no_file_before_or_after_a_start(bulkhead, stored):
    assert b"may-be-lost-write" in succeed(bulkhead, "diff", "crashed").stdout
    succeed(bulkhead, "apply", "crashed")
    start(bulkhead, "crashed")
    inside(bulkhead, "crashed", "echo new > new")
    succeed(bulkhead, "stop", "crashed")
    succeed(bulkhead, "apply", "crashed")
    assert files_of(stored) == {**HOST, "new": "new\n"}


def test_its_sandbox_starts_with_what_is_known_and_says_what_is_not(bulkhead, stored, network):
    assert "TOKEN is not set" in bulkhead("start", "clean").stderr
    bulkhead.env["TOKEN"] = "another-made-up-value"
    said = start(bulkhead, "clean").stderr
    assert "--memory" in said and "no -e for GREETING\n" in said
    assert inside(bulkhead, "clean", "cat /bin/tool; echo ${TOKEN%_*}") == (
        "tool\nbulkhead_placeholder\n")
    events = map(json.loads, succeed(bulkhead, "events", "--json", "clean").stdout.splitlines())
    first, second = [each for each in events if each["event"] == "start"]
    for key in "allow", "deny", "secrets", "ports", "labels", "image":
        assert first[key] == second[key]


@pytest.fixture
def left_running(bulkhead):
    """Plays its supervisor and its init as far as a job, which it gives without time and seed."""
    box = "0123456789abcdef"
    directory = bulkhead.home / "state/sandboxes" / box
    write(directory, {"record.json": json.dumps({"schema": 1, "id": box, "name": "old",
                                                 "kept": True, "disk": 1 << 25})})
    lock = os.open(directory, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    control, orders = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX,
                                                                   socket.SOCK_SEQPACKET)
    for name, listener in ("control", control), ("orders", orders):
        listener.bind(f"/proc/self/fd/{lock}/{name}")
        listener.listen()

    def serve(*arguments, greeting=b"\0"):
        process = bulkhead.spawn(*arguments)
        with orders.accept()[0] as order:
            order.recv(1000)
            order.send(b'{"error": "its supervisor does not know that"}')
        if greeting is None:
            return process.communicate()[1].decode()
        with control.accept()[0] as channel:
            channel.send(bytes([0, 0, len(greeting), 0, 0, 0]) + greeting)
            length = int.from_bytes(channel.recv(6, socket.MSG_WAITALL)[2:], "little")
            job = channel.recv(length, socket.MSG_WAITALL)[:-72]
        return job.hex(), process.communicate()[1].decode()
    with control, orders:
        yield serve
    os.close(lock)


@pytest.mark.parametrize("command, job", [
    ("exec -i -u me -e A=b old echo hi", "01020000006563686f0068690001000000413d62000000000000000"
                                         "0000000000002006d650000000000010000000000000018005000"),
    ("cp f old:g", "010000000000000000000000000000000000000000000000000c002f776f726b73706163652f670"
                   "0000000010100000018005000"),
    ("cp old:g h", "0100000000000000000000000001000000670000000000000000000a002f776f726b73706163650"
                   "0000000000000000018005000")], ids=["exec", "in", "out"])
def test_its_running_sandbox_gets_the_very_bytes_that_it_would_send(bulkhead, left_running, command,
                                                                    job):
    write(bulkhead.workspace, {"f": "x"})
    assert left_running(*command.split())[0] == job


def test_what_a_running_sandbox_cannot_do_is_said_with_the_remedy(left_running):
    for arguments, greeting, age in (["-d"], b"\0", "an older"), ([], b"\0\3\0", "a newer"):
        job, said = left_running("exec", *arguments, "old", "true", greeting=greeting)
        assert job == "" and age in said and "bulkhead start" in said
    said = left_running("port", "add", "old", "8123:80", greeting=None)
    assert "an older Bulkhead" in said and "`bulkhead stop old`" in said


def test_its_sandbox_takes_a_port_at_rest(bulkhead, stored):
    before = succeed(bulkhead, "port", "ls", "clean").stdout
    succeed(bulkhead, "port", "add", "clean", "8123:80")
    assert succeed(bulkhead, "port", "ls", "clean").stdout == before + b"127.0.0.1:8123:80\n"
    assert record_of(bulkhead, "clean")["ports"][-1] == "127.0.0.1:8123:80"
