"""Looks for what grows with use: `./dev soak [--sandboxes N] [--connections N]`."""
import argparse
import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

import world
from bench.back_ends import Lab, family
from bench.guests import ENV, PLAIN
from bench.report import judge
from prepare import ACCEL, HOME

Reading = dict[str, float]
SET_CHILD_SUBREAPER = 36


def status(path: Path, field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", path.read_text())[0])


def watch(total: int, step: Callable[[], int], read: Callable[[], Reading], what: str,
          allowed: Reading) -> list[bool]:
    """Growth counts from the first tenth on, when caches and tables have their size."""
    began, done, readings = time.monotonic(), 0, list[Reading]()
    while len(readings) < 10:
        while done < total * (len(readings) + 1) / 10:
            done += step()
        time.sleep(0.5)
        readings.append(read())
        print(f"{done:>8,} {what}, {time.monotonic() - began:4.0f} s:",
              ", ".join(f"{value:,.0f} {name}" for name, value in readings[-1].items()), flush=True)
    return [judge(f"{what}: {name}", max(each[name] for each in readings) - readings[0][name],
                  " more", "at most", most) for name, most in allowed.items()]


def connections(total: int) -> list[bool]:
    with Lab() as lab:
        gate = lab.without_vm(lab.gate(1500, "--log-quota", "4G"))
        processes = [Path(f"/proc/{pid}") for pid in gate.pids]
        return watch(total, lambda: gate.ask("connections", 0.2)[0], lambda: {
            "KiB": sum(status(each / "status", "RssAnon") for each in processes),
            "descriptors": sum(len(os.listdir(each / "fd")) for each in processes),
        }, "connections", {"KiB": 256, "descriptors": 0})


def sandboxes(total: int) -> list[bool]:
    """Each is a process that ends, so what can grow is what it leaves behind."""
    peaks = []

    def run_one() -> int:
        process = subprocess.Popen(
            [PLAIN / "bulkhead", "run", "--accel", ACCEL, "-q", "--no-workspace", "sh", "-c",
             "ping -c 1 198.19.255.1 > /tmp/heard"], env=ENV, stdin=subprocess.DEVNULL)
        _, outcome, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(outcome)
        if process.returncode != 0:
            sys.exit(f"a sandbox ended with status {process.returncode}")
        peaks.append(usage.ru_maxrss)
        return 1

    def read() -> Reading:
        left = [path.lstat() for path in HOME.rglob("*") if path.parent.name != "events"]
        return {"KiB at the peak": peaks[-1], "processes": len(family(os.getpid())) - 1,
                "files": len(left), "KiB on disk": sum(each.st_blocks for each in left) / 2}
    return watch(total, run_one, read, "sandboxes",
                 {"KiB at the peak": 16384, "processes": 0, "files": 0, "KiB on disk": 64})


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak")
    parser.add_argument("--sandboxes", type=int, default=500, help="in a row (default: 500)")
    parser.add_argument("--connections", type=int, default=200_000, help="(default: 200000)")
    arguments = parser.parse_args()
    if not world.exists():
        parser.error("it needs network namespaces, which this system refuses")
    ctypes.CDLL(None).prctl(SET_CHILD_SUBREAPER, 1)  # so that strays become our children
    parts = (connections, arguments.connections), (sandboxes, arguments.sandboxes)
    return not all([met for part, total in parts if total > 0 for met in part(total)])


if __name__ == "__main__":
    sys.exit(main())
