"""`bulkhead serve` through E2B's stock SDK, beside the command line."""
import filecmp
import json
import os
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from bench.clones import BULKHEAD, bulkhead, remove
from bench.guests import ENV, warm_sandbox
from bench.report import compare, judge
from bench.timing import interleaved, seconds
from prepare import ACCEL, DEBIAN_TAR, HOME
from prepare_api import SDKS

SHAPE = ["--image", "debian", "--memory", "256M"]
COMMAND = ["bash", "-l", "-c", "true"]
FILE_MIB = 256


class Client:
    def __init__(self, variables: dict[str, str], work: Path):
        self.node = subprocess.Popen(["node", Path(__file__).with_suffix(".cjs")], cwd=work,
                                     env={**ENV, **variables, "NODE_PATH": str(SDKS)}, text=True,
                                     stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sandbox = self.answer()

    def answer(self) -> str:
        assert self.node.stdout
        return self.node.stdout.readline().strip()

    def seconds(self, trial: str) -> float:
        print(trial, file=self.node.stdin, flush=True)
        return float(self.answer())


def watch_memory(server: int, peaks: list[float], is_over: threading.Event) -> None:
    """Of each connection's process, in MiB."""
    while not is_over.wait(0.2):
        for pid in Path(f"/proc/{server}/task/{server}/children").read_text().split():
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks.append(int(status.split("VmHWM:")[1].split()[0]) / 1024)


def measure_files(client: Client, server: int, work: Path) -> list[bool]:
    (work / "large").write_bytes(os.urandom(FILE_MIB << 20))
    there = f"{client.sandbox}:/tmp/large"
    peaks: list[float] = []
    is_over = threading.Event()
    threading.Thread(target=watch_memory, args=(server, peaks, is_over), daemon=True).start()
    taken = interleaved({
        "upload": partial(client.seconds, "upload"),
        "download": partial(client.seconds, "download"),
        "cp in": partial(seconds, [BULKHEAD, "cp", "-q", str(work / "large"), there]),
        "cp out": partial(seconds, [BULKHEAD, "cp", "-q", there, str(work / "copy")])}, rounds=3)
    is_over.set()
    assert filecmp.cmp(work / "large", work / "back", shallow=False)
    speed = {name: [FILE_MIB / each for each in samples] for name, samples in taken.items()}
    return [compare("a file in", speed["upload"], "cp", speed["cp in"], "MiB/s", "at least", 0.8),
            compare("a file out", speed["download"], "cp", speed["cp out"], "MiB/s", "at least",
                    0.8),
            judge("a connection's memory", max(peaks), " MiB", "at most", 32)]


def measure_commands(client: Client) -> list[bool]:
    taken = interleaved({
        "create": partial(client.seconds, "create"),
        "run": partial(seconds, warm_sandbox(*SHAPE, "--no-workspace", *COMMAND)),
        "command": partial(client.seconds, "command"),
        "exec": partial(seconds, [BULKHEAD, "exec", client.sandbox, *COMMAND])})
    return [compare("create and a command", taken["create"], "run", taken["run"], "s", "at most",
                    1.3),
            compare("a command", taken["command"], "exec", taken["exec"], "s", "at most", 1.2)]


def remove_served() -> None:
    remove(*(each["id"] for each in json.loads(bulkhead("ps", "--json"))["sandboxes"]
             if each.get("labels", {}).get("bench") == "api"))


def run() -> list[bool]:
    if "debian" not in bulkhead("image", "ls"):
        bulkhead("image", "import", str(DEBIAN_TAR), "debian")
    with ExitStack() as ends:
        work = Path(ends.enter_context(tempfile.TemporaryDirectory(dir=HOME)))
        ends.callback(remove_served)
        server = subprocess.Popen([BULKHEAD, "serve", "--accel", ACCEL, "--listen", "0", "--label",
                                   "bench=api", *SHAPE], env=ENV, text=True, stdout=subprocess.PIPE)
        ends.callback(server.terminate)
        assert server.stdout
        exports = [server.stdout.readline().split()[1].partition("=") for _ in range(3)]
        client = Client({name: value for name, _, value in exports}, work)
        ends.callback(client.node.terminate)
        met = measure_commands(client) + measure_files(client, server.pid, work)
        crowd = client.seconds("crowd")
    return [*met, judge("50 sandboxes, 200 commands", crowd, " s", "at most", 600,
                        "an error counts as for ever")]
