"""For tests that hold a limit at its value and one past it."""
import os
import re
import subprocess
from pathlib import Path

import pytest

from support.product import PLAIN

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


def slow(cost):
    """Marks a test that the default run leaves out."""
    skip = pytest.mark.skipif(not os.environ.get("BULKHEAD_TEST_SLOW"),
                              reason=f"{cost}; set BULKHEAD_TEST_SLOW=1")
    return lambda test: skip(pytest.mark.timeout(900)(test))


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


def patiently(bulkhead, *arguments):
    """With no deadline but the test's own."""
    process = bulkhead.spawn(*arguments)
    out, err = process.communicate()
    return subprocess.CompletedProcess(arguments, process.returncode, out, err.decode())


def assert_taken(result):
    assert result.returncode == 0, result.stderr
    return result


def write_with_hole(path, start, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(start)
    os.truncate(path, size)


def zstd(data):
    return subprocess.check_output(["zstd", "-c"], input=data)


def zstd_repeated(piece, count):
    """Frames may follow each other, so a gigabyte takes no time to make."""
    in_frame = MIB // len(piece)
    return zstd(piece * in_frame) * (count // in_frame) + zstd(piece * (count % in_frame))
