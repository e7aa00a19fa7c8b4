"""Debian's kernel under a QEMU that Bulkhead does not start, running a script from its initrd."""
import lzma
import re
import shutil
import tempfile
from pathlib import Path

from prepare import ACCEL, KERNEL_ROOT, unpacked_kernel

DRIVERS = ["virtio_mmio", "virtio_console", "virtio_blk", "virtio_net", "squashfs", "overlay"]
DHCP = """
printf '#!/bin/sh\\n[ $1 != bound ] || { ip address add $ip/$mask dev eth0
    ip route add default via $router; echo nameserver $dns > /etc/resolv.conf; }' > /hook
chmod +x /hook; ip link set eth0 up; udhcpc -nqf -s /hook
"""


def cpio_entry(name: str, data: bytes, mode: int = 0o100755) -> bytes:
    fields = [0, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
    head = b"070701" + b"".join(b"%08x" % field for field in fields) + name.encode() + b"\0"
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def add_module(name: str, found: dict[str, bytes], root: Path = KERNEL_ROOT) -> None:
    """After what it depends on. One that has no file is built in."""
    path = next(root.rglob(f"{re.sub('[-_]', '[-_]', name)}.ko*"), None)
    if path and name not in found:
        data = path.read_bytes()
        data = lzma.decompress(data) if path.suffix == ".xz" else data
        listed: bytes = re.findall(rb"depends=([\w,-]*)", data)[0]
        for dependency in listed.decode().replace(",", " ").split():
            add_module(dependency, found, root)
        found[name] = data


def tsc_khz() -> int:
    """Told to a kernel under TCG, whose own calibration often fails."""
    rate = re.search(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    return int(float(rate.group(1)) * 1000) if rate else 2_000_000


class StockGuest:
    def __init__(self, modules: tuple[str, ...] = ()) -> None:
        self.kernel, self.initrd = unpacked_kernel(), tempfile.NamedTemporaryFile()
        self.files: dict[str, bytes] = {}
        for name in [*DRIVERS, *modules]:
            add_module(name, self.files)
        self.prelude = "#!/bin/sh\nbusybox mount -t proc proc /proc\n" + "".join(
            f"insmod /{name}\n" for name in self.files)
        self.files["bin/busybox"] = Path(shutil.which("busybox") or "busybox").read_bytes()

    def command(self, script: str, *options: str) -> list[str]:
        files = {**self.files, "init": f"{self.prelude}{script}\nreboot -f\n".encode()}
        Path(self.initrd.name).write_bytes(
            b"".join(cpio_entry(name, b"", 0o40755) for name in ("bin", "etc", "proc", "sys"))
            + cpio_entry("bin/sh", b"busybox", 0o120777)
            + b"".join(cpio_entry(*each) for each in files.items()) + cpio_entry("TRAILER!!!", b""))
        return ["qemu-system-x86_64", "-M", "microvm,acpi=on,rtc=on", "-accel", ACCEL, "-cpu",
                "max,erms=off,fsrm=off", "-m", "1G", "-smp", "1,maxcpus=2",
                "-nodefaults", "-no-user-config",
                "-display", "none", "-no-reboot", "-serial", "stdio", "-global",
                "virtio-mmio.force-legacy=false", "-kernel", str(self.kernel), "-initrd",
                self.initrd.name, "-append", "console=ttyS0 quiet reboot=t panic=-1 tsc=reliable "
                f"tsc_early_khz={tsc_khz()} no_timer_check cryptomgr.notests", *options]
