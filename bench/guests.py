"""The same kernel and program, under Bulkhead and under QEMU with nothing around it."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from prepare import BUILD, HOME

PLAIN = BUILD / "plain"
STREAM = PLAIN / "bench/stream"
ENV = {**os.environ, "BULKHEAD_HOME": str(HOME)}


def sandbox(*arguments: str) -> list[str]:
    return [str(PLAIN / "bulkhead"), "run", "--accel", "tcg", "--cold", "-q", *arguments]


def cpio_entry(name: str, data: bytes) -> bytes:
    fields = [0, 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0"
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


class BareQemu:
    """It loads the same modules and runs a script from its initrd: no disk, jail or gate."""

    def __init__(self) -> None:
        self.cache = max((HOME / "cache/kernels").glob("*/kernel"), key=os.path.getmtime).parent
        self.initrd = tempfile.NamedTemporaryFile()
        rate = re.search(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
        self.khz = int(float(rate.group(1)) * 1000) if rate else 2_000_000

    def command(self, script: str, *options: str) -> list[str]:
        init = ("#!/busybox sh\nfor module in /modules/*; do /busybox insmod $module; done\n"
                f"{script}\n/busybox reboot -f\n")
        files = {"init": init.encode(), "stream": STREAM.read_bytes(), "TRAILER!!!": b"",
                 "busybox": Path(shutil.which("busybox") or "busybox").read_bytes()}
        names = ["init", "busybox", *(["stream"] if "/stream" in script else []), "TRAILER!!!"]
        Path(self.initrd.name).write_bytes((self.cache / "modules").read_bytes() + b"".join(
            cpio_entry(name, files[name]) for name in names))
        return ["qemu-system-x86_64", "-M", "microvm,acpi=on", "-accel", "tcg", "-cpu", "max",
                "-m", "1G", "-smp", "1,maxcpus=2", "-nodefaults", "-no-user-config", "-display",
                "none", "-no-reboot", "-serial", "stdio", "-global",
                "virtio-mmio.force-legacy=false", "-kernel", str(self.cache / "kernel"), "-initrd",
                self.initrd.name, "-append", "console=ttyS0 quiet reboot=t panic=-1 tsc=reliable "
                f"tsc_early_khz={self.khz} no_timer_check cryptomgr.notests", *options]


def output_of(command: list[str]) -> str:
    return subprocess.check_output(command, env=ENV, stdin=subprocess.DEVNULL, text=True,
                                   timeout=600)
