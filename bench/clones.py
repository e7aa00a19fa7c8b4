"""Snapshots and clones, as a part of `./dev bench start`."""
import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bench.back_ends import CLIENT, PORTS, BackEnd, Lab, family
from bench.guests import ENV, PLAIN, output_of, warm_sandbox
from bench.network import interleave
from bench.report import compare, judge
from bench.timing import interleaved, seconds
from prepare import HOME

BULKHEAD = str(PLAIN / "bulkhead")
STORE = HOME / "state/sandboxes"
# 330 MiB that no cache can drop, on top of the 70 of any guest.
FILL = """dd if=/dev/urandom of=/dev/shm/held bs=1M count=330 2>&1
    for i in $(seq 32); do dd if=/dev/shm/held of=file-$i bs=1M count=64 oflag=direct 2>&1; done"""


def bulkhead(*arguments: str) -> str:
    return output_of([BULKHEAD, *arguments]).strip()


def remove(*names: str) -> None:
    subprocess.run([BULKHEAD, "rm", "-f", *names], env=ENV, capture_output=True)


def record_of(name: str) -> dict[str, int | str]:
    found, = (each for each in json.loads(bulkhead("ps", "--json"))["sandboxes"]
              if each["name"] == name)
    return dict(found)


def held_mib(names: list[str]) -> float:
    """Their processes' proportional shares and page tables, and the files that are theirs alone."""
    total = 0
    for record in json.loads(bulkhead("ps", "--json"))["sandboxes"]:
        if record["name"] not in names:
            continue
        for pid in family(record["pid"]):
            text = Path(f"/proc/{pid}/smaps_rollup").read_text() + Path(
                f"/proc/{pid}/status").read_text()
            total += sum(1024 * int(line.split()[1]) for line in text.splitlines()
                         if line.startswith(("Pss:", "VmPTE:")))
        files = (each.lstat() for each in (STORE / record["id"]).rglob("*"))
        total += sum(512 * each.st_blocks for each in files if each.st_nlink == 1)
    return total / 2**20


def crowd(count: int) -> tuple[float, float]:
    """The seconds until so many clones have each answered, and the MiB that they hold when idle."""
    names = [f"bench-clone-{number}" for number in range(count)]
    began = time.monotonic()
    try:
        for name in names:
            bulkhead("run", "-q", "-d", "--from", "bench-snapshot", "--name", name)
        for name in names:
            assert bulkhead("exec", name, "echo", name) == name
        taken = time.monotonic() - began
        time.sleep(5)
        return taken, held_mib(names)
    finally:
        remove(*names)


def stop_and_copy() -> tuple[float, float, float]:
    """How long the source's processors stood and its disk was frozen; and `cp` of its memory."""
    began = time.monotonic()
    bulkhead("snapshot", "create", "bench-source", "bench-again")
    whole = time.monotonic() - began
    remove("bench-again")
    events = map(json.loads, bulkhead("events", "bench-source", "--json").splitlines())
    *_, event = (each for each in events if each["event"] == "snapshot")
    qemu = next(pid for pid in family(int(record_of("bench-source")["pid"]))
                if os.path.exists(f"/proc/{pid}/root/memory/file"))
    with tempfile.TemporaryDirectory(dir=HOME) as work:
        copy = seconds(["cp", "--sparse=auto", f"/proc/{qemu}/root/memory/file", work])
    return event["stopped_ms"] / 1000, whole, copy


def throughput() -> list[bool]:
    with Lab() as lab, ExitStack() as names:
        names.callback(remove, "bench-plain", "bench-twin")
        output_of(warm_sandbox("-d", "--name", "bench-plain", "--no-workspace", "--copy",
                               f"{CLIENT}:/client", "--allow", f"{lab.server}:{PORTS}"))
        bulkhead("fork", "-q", "bench-plain", "bench-twin")
        samples = interleave({
            name: lab.connect(BackEnd(0), "env", f"BULKHEAD_HOME={HOME}", BULKHEAD, "exec", "-i",
                              f"bench-{name}", "/client", lab.server)
            for name in ("twin", "plain")}, {"out": 0.4, "in": 0.4})
    return [compare(f"a clone's traffic {way}", samples["twin"][way], "plain",
                    samples["plain"][way], "Gbit/s", "at least", 0.85) for way in ("out", "in")]


def run() -> list[bool]:
    output_of(warm_sandbox("-d", "--name", "bench-source", "--no-workspace"))
    try:
        bulkhead("exec", "bench-source", "sh", "-ec", FILL)
        bulkhead("snapshot", "create", "bench-source", "bench-snapshot")
        trials = [stop_and_copy() for _ in range(5)]
        stopped, whole, copied = ([trial[column] for trial in trials] for column in range(3))
        remove("bench-source")
        taken = interleaved({
            "clone": partial(seconds, [BULKHEAD, "run", "-q", "--from", "bench-snapshot", "true"]),
            "warm": partial(seconds, warm_sandbox("--no-workspace", "true"))})
        (few_seconds, few_mib), (many_seconds, many_mib) = crowd(10), crowd(100)
    finally:
        remove("bench-source", "bench-snapshot")
    print(f"{'a whole snapshot':<28} {sorted(whole)[2]:.2f} s; no target")
    return [
        compare("a clone", taken["clone"], "warm start", taken["warm"], "s", "at most", 1.25),
        judge("each further clone", (many_mib - few_mib) / 90, " MiB", "at most", 40),
        judge("100 clones over 10: time", many_seconds / few_seconds, "x", "at most", 10,
              f"{many_seconds:.1f} s and {few_seconds:.1f} s"),
        judge("100 clones over 10: memory", many_mib / few_mib, "x", "at most", 10,
              f"{many_mib:.0f} MiB and {few_mib:.0f} MiB"),
        compare("the source's stop", stopped, "cp of its memory", copied, "s", "at most", 2),
        *throughput()]
