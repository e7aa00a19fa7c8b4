"""How quarantine scales with the number of sandboxes, and the memory that an export takes."""
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from bench.guests import ENV, PLAIN, sandbox
from bench.report import compare, judge
from prepare import BUILD, HOME

MANY, ROUNDS = 20, 15
MIB = 1 << 20
DISK_MIB = 2048


class Host:
    """A home of its own, so that `--all` finds only what was started here."""

    def __init__(self, home: Path) -> None:
        home.mkdir()
        (home / "cache").symlink_to(HOME / "cache")
        self.home, self.env = home, {**ENV, "BULKHEAD_HOME": str(home)}
        self.ids: list[str] = []

    def start(self, *options: str) -> None:
        command = sandbox("-d", "--no-workspace", "--memory", "128M", *options)
        self.ids.append(subprocess.check_output(command, env=self.env, text=True).strip())

    def bulkhead(self, *arguments: str) -> str:
        return subprocess.check_output([PLAIN / "bulkhead", *arguments], env=self.env, text=True)

    def time_quarantine(self) -> float:
        began = time.perf_counter()
        report = self.bulkhead("quarantine", "--all", "--json")
        milliseconds = (time.perf_counter() - began) * 1000
        assert [each["state"] for each in json.loads(report)["sandboxes"]] == ["paused"] * len(
            self.ids)
        self.bulkhead("release", "--all")
        time.sleep(0.2)
        return milliseconds

    def close(self) -> None:
        self.bulkhead("release", "--all")
        if self.ids:
            self.bulkhead("rm", "--force", *self.ids)


def measure_quarantine(one: Host, many: Host) -> bool:
    for _ in range(MANY):
        many.start()
    pairs = [(many.time_quarantine(), one.time_quarantine()) for _ in range(ROUNDS)]
    return compare(f"quarantine {MANY} / 1", [pair[0] for pair in pairs], "one sandbox",
                   [pair[1] for pair in pairs], "ms", "at most", 3)


def measure_export(host: Host) -> bool:
    host.bulkhead("quarantine", *host.ids)
    # Filling it from an emulated guest would take minutes, and the export does not look inside.
    with open(host.home / "state/sandboxes" / host.ids[0] / "disk", "r+b") as disk:
        block = os.urandom(MIB)
        for _ in range(DISK_MIB):
            disk.write(block)
    bundle, peak = host.home / "bundle.tar", host.home / "peak"
    began = time.perf_counter()
    subprocess.run(["/usr/bin/time", "-f%M", "-o", peak, PLAIN / "bulkhead", "evidence", "export",
                    *host.ids, "-o", bundle], env=host.env, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - began
    assert bundle.stat().st_size > DISK_MIB * MIB
    host.bulkhead("evidence", "verify", "--json", str(bundle))
    return judge("export of 2 GiB, peak", int(peak.read_text()) / 1024, " MiB", "at most", 64,
                 f"in {seconds:.1f} s")


def run() -> list[bool]:
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        one, many = Host(Path(directory, "one")), Host(Path(directory, "many"))
        try:
            one.start("--disk", f"{DISK_MIB}M")
            return [measure_quarantine(one, many), measure_export(one)]
        finally:
            one.close()
            many.close()
