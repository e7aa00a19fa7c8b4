"""From starting the program to its exit, for a command that does nothing."""
import os
import subprocess
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable

from bench import clones
from bench.bare_restore import BareRestore
from bench.guests import PLAIN, output_of, sandbox, warm_sandbox
from bench.report import compare, judge
from bench.timing import interleaved, seconds
from stock_guest import StockGuest

CROWD = 32
BULKHEAD = str(PLAIN / "bulkhead")


def import_large_image(name: str) -> None:
    with tempfile.TemporaryDirectory(dir=PLAIN) as work:
        with tarfile.open(f"{work}/root.tar", "w") as root, open("/dev/urandom", "rb") as noise:
            root.add(os.path.realpath("/bin/busybox"), "bin/true")
            for number in range(64):
                entry = tarfile.TarInfo(f"data/{number}")
                entry.size = 16 << 20
                root.addfile(entry, noise)
        output_of([BULKHEAD, "image", "import", f"{work}/root.tar", name])


def held_mib(sandbox_id: str) -> float:
    """Each process's proportional share, and the guest's RAM, mapped or not."""
    total = 0
    supervisor = next(int(each.name) for each in Path("/proc").glob("[0-9]*")
                      if sandbox_id.encode() in read_or_nothing(each / "cmdline"))
    children = Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    for pid in [str(supervisor), *children]:
        sizes = dict(line.split()[:2] for line in open(f"/proc/{pid}/smaps_rollup"))
        memory = Path(f"/proc/{pid}/root/memory/file")
        total += int(sizes["Pss:"]) - int(sizes["Pss_Shmem:"])
        total += memory.stat().st_blocks // 2 if memory.exists() else 0
    return total / 1024


def read_or_nothing(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def idle_mib(make: Callable[..., list[str]]) -> float:
    label = f"bench={os.urandom(8).hex()}"
    box = output_of(make("-d", "--no-workspace", "--label", label)).strip()
    time.sleep(3)
    held = held_mib(label)
    output_of([BULKHEAD, "rm", "-f", box])
    return held


def crowd() -> bool:
    def job(number: int) -> bool:
        script = f"sleep 20; seq {number} | wc -l"
        try:
            return output_of(warm_sandbox("--no-workspace", "sh", "-c", script)) == f"{number}\n"
        except subprocess.CalledProcessError:
            return False
    began = time.monotonic()
    with ThreadPoolExecutor(CROWD) as threads:
        right = sum(threads.map(job, range(1, CROWD + 1)))
    return judge(f"{CROWD} at once", right, " right", "at least", CROWD,
                 f"each sleeps 20 s; all done in {time.monotonic() - began:.1f} s")


def run() -> list[bool]:
    qemu, restore = StockGuest(), BareRestore()
    import_large_image("bench-large")
    box = output_of(warm_sandbox("-d", "--no-workspace")).strip()
    try:
        taken = interleaved({
            "cold": partial(seconds, sandbox("--no-workspace", "true")),
            "boot": partial(seconds, qemu.command("true")),
            "warm": partial(seconds, warm_sandbox("--no-workspace", "true")),
            "restore": restore.seconds,
            "large": partial(seconds, warm_sandbox("--no-workspace", "--image", "bench-large",
                                                   "true")),
            "exec": partial(seconds, [BULKHEAD, "exec", box, "true"])})
    finally:
        output_of([BULKHEAD, "rm", "-f", box])
        output_of([BULKHEAD, "image", "rm", "bench-large"])
    warm, cold = zip(*((idle_mib(warm_sandbox), idle_mib(sandbox)) for _ in range(3)))
    return [
        compare("cold start", taken["cold"], "bare QEMU", taken["boot"], "s", "at most", 1.3),
        compare("cold over warm", taken["cold"], "warm", taken["warm"], "s", "at least", 6),
        compare("warm start", taken["warm"], "bare restore", taken["restore"], "s", "at most",
                0.86),
        compare("cold over 1 GiB image", taken["cold"], "warm", taken["large"], "s", "at least", 6),
        compare("warm, 1 GiB image", taken["large"], "bare restore", taken["restore"], "s",
                "at most", 1.3),
        compare("exec", taken["exec"], "warm start", taken["warm"], "s", "at most", 0.2),
        compare("idle memory", list(warm), "cold", list(cold), "MiB", "at most", 0.5),
        crowd(), *clones.run()]
