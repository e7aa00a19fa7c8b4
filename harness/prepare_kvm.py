"""Fetches what the emulated host of kvm_host.py has beyond this machine's own programs."""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from prepare import BUILD, DEBIAN_TAR, HOME, dependency_of, make_debian_root

# Each directory in it is laid over the emulated host's /usr.
LAYERS = BUILD / "kvm-host"
KERNEL = LAYERS / "kernel"
LIBVIRT = ["libvirt-daemon", "libvirt-daemon-driver-qemu", "libvirt-clients"]
ADMIN_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


def unpack(packages: list[str], work: Path) -> Path:
    """Not installed, so that nothing starts or boots on this machine. Returns their /usr."""
    root = work / "root"
    (root / "usr").mkdir(parents=True)
    for merged in "bin", "sbin", "lib":
        (root / "usr" / merged).mkdir()
        (root / merged).symlink_to(f"usr/{merged}")
    if packages:
        subprocess.run(["apt-get", "download", *packages], cwd=work, check=True,
                       capture_output=True)
    for package in work.glob("*.deb"):
        with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package],
                              stdout=subprocess.PIPE) as files:
            subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", root],
                           stdin=files.stdout, check=True)
    return root / "usr"


def fetch_kernel() -> None:
    """The generic one, since the cloud kernel has no 9p."""
    if KERNEL.exists():
        return
    print("fetching a kernel for the emulated host; this happens once", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        usr = unpack([dependency_of("linux-image-amd64", "linux-image-")], Path(work))
        modules, = usr.glob("lib/modules/*")
        for unused in "sound", "drivers/gpu", "drivers/media", "drivers/net/wireless":
            shutil.rmtree(modules / "kernel" / unused)
        subprocess.run(["depmod", "-b", usr.parent, modules.name], env={"PATH": ADMIN_PATH},
                       check=True)
        (usr.parent / f"boot/vmlinuz-{modules.name}").rename(usr / "vmlinuz")
        usr.rename(KERNEL)


def fetch_missing(layer: str, packages: list[str]) -> None:
    """Those packages, and whatever they need that this machine lacks."""
    if (LAYERS / layer).exists():
        return
    plan = subprocess.check_output(
        ["apt-get", "--simulate", "--no-install-recommends", "install", *packages], text=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        unpack(re.findall(r"(?m)^Inst (\S+)", plan), Path(work)).rename(LAYERS / layer)


def bulkhead(*arguments: str | Path) -> bytes:
    return subprocess.check_output([BUILD / "plain/bulkhead", *arguments],
                                   env={**os.environ, "BULKHEAD_HOME": str(HOME)})


def prepare_host() -> None:
    LAYERS.mkdir(exist_ok=True)
    fetch_kernel()
    # What a build makes on its first run would take minutes in there.
    bulkhead("run", "--accel", "tcg", "--cold", "--no-workspace", "-q", "true")


if __name__ == "__main__":
    prepare_host()
    fetch_missing("libvirt", LIBVIRT)
    make_debian_root()
    if b"debian" not in bulkhead("image", "ls"):
        bulkhead("image", "import", DEBIAN_TAR, "debian")
