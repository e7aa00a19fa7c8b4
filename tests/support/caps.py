"""Caps what the product may use, and measures what it did use."""
import re
from pathlib import Path

from support.product import PLAIN
from support.servers import MIB


def capped(bulkhead, data=256 * MIB):
    """Sanitizers reserve too much for any cap, and would blur what is measured."""
    bulkhead.program = ["prlimit", f"--data={data}", PLAIN / "bulkhead"]


def memory_of(pid, label):
    """In bytes, by its name in /proc/PID/status."""
    return 1024 * int(re.search(rf"{label}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def peak_memory(pid):
    return memory_of(pid, "VmHWM")


def disk_use(directory):
    return sum(512 * path.lstat().st_blocks for path in directory.rglob("*"))
