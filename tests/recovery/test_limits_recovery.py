"""The limits on evidence and fleets, each at its value and one past it."""
import base64
import hashlib
import json
import os
import tarfile

import pytest

from support.bundles import ID, export, make_sandbox, member, problems
from support.limits import (GIB, KIB, MIB, assert_taken, capped, patiently, peak_memory, slow,
                            write_with_hole)
from support.nomad_mock import JOB, Reply, add_job, paged
from support.product import ACCEL, PLAIN, assert_refused, wait_for

pytestmark = pytest.mark.timeout(120)


def test_a_summary_names_10000_peers_and_sums_the_others(bulkhead):
    capped(bulkhead, 128 * MIB)
    for count, others in (10_000, []), (10_001, [10_001]):
        make_sandbox(bulkhead, *({"event": "close", "host": f"h{number}.test", "port": 443,
                                  "sent": number} for number in range(1, count + 1)))
        path, _ = export(bulkhead, "work", name=f"{count}.tar")
        peers = json.loads(member(path, f"sandboxes/{ID}/summary.json"))["peers"]
        assert [each["sent"] for each in peers if each["peer"] != "(others)"] == [
            *range(10_000, 0, -1)]
        assert [each["sent"] for each in peers if each["peer"] == "(others)"] == others


def header(name, size):
    """As `evidence export` writes it, where the device numbers are left blank."""
    info = tarfile.TarInfo(f"evidence/{name}")
    info.size, info.mode = size, 0o600
    block = bytearray(info.tobuf(tarfile.USTAR_FORMAT))
    block[329:345], block[148:156] = bytes(16), b" " * 8
    block[148:155] = b"%06o\0" % sum(block)
    return bytes(block)


@slow("writes and parses 256 MiB")
def test_a_manifest_may_have_256_mib(bulkhead):
    capped(bulkhead, 600 * MIB)
    path = bulkhead.workspace / "bundle.tar"
    manifest = b'{"schema": 1, "member_time": 0, "files": []}'.ljust(256 * MIB)
    head = hashlib.sha256(manifest).hexdigest().encode() + b"\n"
    with open(path, "wb") as bundle:
        bundle.writelines([header("manifest.json", len(manifest)), manifest,
                           header("HEAD", len(head)), head.ljust(512 + 1024, b"\0")])
    assert problems(bulkhead, path) == []
    write_with_hole(path, header("manifest.json", 256 * MIB + 1), 256 * MIB + 2048)
    problem, = problems(bulkhead, path)
    assert "larger than 256 MiB" in problem


@slow("writes half a million logs and a gigabyte of evidence")
def test_a_bundle_may_have_a_million_files(bulkhead):
    """Each log brings a summary, and the host an audit and a report."""
    capped(bulkhead, 3 * GIB)
    _, log = make_sandbox(bulkhead)
    for number in range(499_998):
        path = log.with_name(f"{number:016x}.jsonl")
        if number % 50_000 == 0:  # links are quicker to make than files
            empty = path
            empty.touch()
        else:
            os.link(empty, path)
    assert_taken(patiently(bulkhead, "evidence", "export", "--all", "-o", "full.tar"))
    path = bulkhead.workspace / "full.tar"
    verdict = json.loads(patiently(bulkhead, "evidence", "verify", "--json", path).stdout)
    assert (verdict["problems"], verdict["files"]) == ([], 1_000_000 + len(["manifest", "HEAD"]))
    with open(path, "r+b") as bundle:
        bundle.seek(-1024, os.SEEK_END)
        bundle.write(header("more", 0) + bytes(1024))
    assert problems(bulkhead, path) == ["it has more files than a bundle can"]
    path.unlink()
    make_sandbox(bulkhead, files={})
    assert_refused(patiently(bulkhead, "evidence", "export", "--all", "-o", path), "1000000 files")
    assert not path.exists()


def test_a_request_may_have_16_kib_with_its_input(bulkhead, nomad):
    def run(size):
        return bulkhead("fleet", "run", "-di", "cat", input=b"x" * size)

    def payloads():
        return [base64.b64decode(each.body["Payload"]) for each in nomad.changes()]
    capped(bulkhead, 64 * MIB)
    add_job(nomad)
    assert_taken(run(0))
    room = 16 * KIB - len(payloads()[0])
    assert_taken(run(room))
    assert_refused(run(room + 1), "take 16385 bytes", "--setup")
    assert [len(each) for each in payloads()[1:]] == [16 * KIB]


def test_a_node_reads_a_request_of_16_kib(bulkhead):
    def run_task(size):
        (bulkhead.workspace / "request").write_bytes(b'{"schema": 1, "command": []}'.rjust(size))
        return bulkhead("fleet", "task", "request")
    capped(bulkhead, 64 * MIB)
    assert_refused(run_task(16 * KIB), "not of the form", status=0)
    assert_refused(run_task(16 * KIB + 1), "request", "too large")


@slow("has an emulated guest print 256 MiB")
def test_a_node_keeps_256_mib_of_a_stream(bulkhead):
    """A cap would bind QEMU too, so the task's own memory is measured."""
    bulkhead.program = [PLAIN / "bulkhead"]
    script = "dd if=/dev/zero bs=1M count=256; echo; until [ -e /tmp/measured ]; do sleep 1; done"
    (bulkhead.workspace / "request").write_text(
        json.dumps({"schema": 1, "command": ["sh", "-c", script]}))
    task = bulkhead.spawn("fleet", "task", "request", "--", "--accel", ACCEL)
    kept = bulkhead.workspace / "stdout"
    wait_for(lambda: kept.exists() and kept.stat().st_size == 256 * MIB, 600)
    assert peak_memory(task.pid) < 32 * MIB
    sandbox, = json.loads(bulkhead("ps", "--json").stdout)["sandboxes"]
    bulkhead("exec", sandbox["id"], "touch", "/tmp/measured")
    assert task.wait() == 0
    result = json.loads((bulkhead.workspace / "result.json").read_text())
    assert (result["files"]["stdout"], result["output_dropped"]["stdout"]) == (256 * MIB, 1)
    assert kept.stat().st_size == 256 * MIB


@pytest.mark.parametrize("name, limit, words", [
    ("stdout", 256 * MIB, "more than 256M"), ("stderr", 256 * MIB, "more than 256M"),
    ("out.tree", 64 * GIB, "more than 64G")], ids=["stdout", "stderr", "files"])
def test_a_result_is_fetched_only_if_its_declared_size_is_within_the_limit(bulkhead, nomad, name,
                                                                           limit, words):
    def fetch(size):
        nomad.requests.clear()
        add_job(nomad, files={name: size})[name] = b"the start"
        result = bulkhead("fleet", "result", "-q", "--out", ".", JOB)
        return result, any(each.query.get("path", "").endswith(name) for each in nomad.requests)
    capped(bulkhead, 64 * MIB)
    result, was_asked = fetch(limit)
    assert_refused(result, f"only a part of {name}")
    assert was_asked
    result, was_asked = fetch(limit + 1)
    assert_refused(result, name, words)
    assert not was_asked


def test_a_reply_from_nomad_may_have_64_mib(bulkhead, nomad):
    capped(bulkhead)
    nomad.routes["nodes"] = Reply(200, b"[]".ljust(64 * MIB))
    assert json.loads(assert_taken(bulkhead("fleet", "status", "--json")).stdout)["nodes"] == []
    nomad.routes["nodes"] = Reply(200, b"[]".ljust(64 * MIB + 1))
    assert_refused(bulkhead("fleet", "status"), "larger than 64M")
    assert len(nomad.asked("nodes")) == 2


def test_a_list_from_nomad_may_have_a_million_items(bulkhead, nomad):
    """The last two have one name, so the refusal shows that they were read."""
    capped(bulkhead, 128 * MIB)
    twins = [{"ID": "last-but-one", "Name": "twin"}, {"ID": "last", "Name": "twin"}]
    for count, words in (1_000_000, "last-but-one (), last"), (1_000_001, "1000000 items"):
        nomad.routes["nodes"] = paged([0] * (count - 2) + twins, 300_000)
        assert_refused(bulkhead("fleet", "isolate", "twin"), words)
