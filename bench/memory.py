"""The memory that the gate of an idle sandbox shares with no other process."""
import re
import subprocess
from pathlib import Path

from bench.guests import ENV, sandbox
from bench.report import judge


def run() -> list[bool]:
    script = "ping -c 1 198.19.255.1 > /dev/null; sleep 1; echo idle; cat"
    with subprocess.Popen(sandbox("--no-workspace", "-i", "sh", "-c", script), env=ENV,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"idle\n"
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        gate, = (pid for pid in children if "gate" in Path(f"/proc/{pid}/comm").read_text())
        usage = Path(f"/proc/{gate}/smaps_rollup").read_text()
    private = sum(map(int, re.findall(r"Private_(?:Clean|Dirty):\s*(\d+)", usage)))
    return [judge("idle gate, private", private / 1024, " MiB", "at most", 8)]
