"""Fetches what the tests need, before they are cut off from the network: the guest kernel and a
Debian root. Both stay in build/."""
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
HOME = BUILD / "test-home"
DEBIAN_TAR = BUILD / "debian-root.tar"
KERNEL_DOWNLOAD, KERNEL_ROOT = BUILD / "kernel-download", BUILD / "kernel-unpacked"
SPLIT_KERNEL_DOWNLOAD = BUILD / "kernel-download-split"
KERNEL_ENTRY = HOME / "cache/kernels/default"
REGISTRY = BUILD / "registry-root/usr/bin/docker-registry"
NODE_MODULES = BUILD / "mcp-client/node_modules"
ACCEL = os.environ.get("BULKHEAD_TEST_ACCEL") or "tcg"  # for every guest of a test or benchmark
PACKAGES = "gcc,libc6-dev,make,git,curl,python3,iproute2"


def bulkhead(*arguments: str | Path) -> None:
    subprocess.run([BUILD / "bulkhead", *arguments], env={**os.environ, "BULKHEAD_HOME": str(HOME)},
                   check=True, stdout=subprocess.DEVNULL)


def dependency_of(package: str, prefix: str) -> str:
    """For one whose name changes between releases."""
    depends = subprocess.check_output(["apt-cache", "depends", package], text=True)
    return str(re.findall(rf": ({prefix}\S+)", depends)[0])


def fetch_kernel() -> None:
    """Also unpacked, for the guests that Bulkhead does not start."""
    if not KERNEL_DOWNLOAD.exists():
        bulkhead("kernel", "download", KERNEL_DOWNLOAD)
    if not (KERNEL_ENTRY / "modules.squashfs").exists():
        bulkhead("kernel", "update", "--from", KERNEL_DOWNLOAD)
    if not KERNEL_ROOT.exists():
        with tempfile.TemporaryDirectory(dir=BUILD) as work:
            subprocess.run(["dpkg-deb", "-x", next(KERNEL_DOWNLOAD.rglob("linux-image-*.deb")),
                            f"{work}/root"], check=True)
            Path(work, "root").rename(KERNEL_ROOT)
    if os.environ.get("BULKHEAD_TEST_SLOW") and not SPLIT_KERNEL_DOWNLOAD.exists():
        bulkhead("kernel", "download", "--suite", "sid", SPLIT_KERNEL_DOWNLOAD)


def fetch_registry() -> None:
    """Unpacked and not installed, since installing it starts a service on every address."""
    if REGISTRY.exists():
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        subprocess.run(["apt-get", "download", "docker-registry"], cwd=work, check=True,
                       capture_output=True)
        subprocess.run(["dpkg-deb", "-x", next(Path(work).glob("*.deb")), REGISTRY.parents[2]],
                       check=True)


def fetch_mcp_sdk() -> None:
    if not NODE_MODULES.exists() and shutil.which("npm"):
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix",
                        NODE_MODULES.parent, "@modelcontextprotocol/sdk@1.32.3"], check=True)


def unpacked_kernel() -> Path:
    """As Bulkhead has decompressed it."""
    return KERNEL_ENTRY / "kernel"


def make_debian_root(tar: Path = DEBIAN_TAR, packages: str = PACKAGES) -> None:
    """From the host's own mirror and release, with the host's way of reaching it."""
    if tar.exists():
        return
    print("making a Debian root for the tests; this happens once", file=sys.stderr)
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())
    apt = Path("/etc/apt")
    sources = [path for path in [apt / "sources.list", *sorted(apt.glob("sources.list.d/debian*"))]
               if path.exists() and path.stat().st_size]
    settings = subprocess.check_output(["apt-config", "dump", "Acquire::http"], text=True)
    partial = tar.with_suffix(".partial.tar")
    made = subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=essential", f"--include={packages}",
         *(f"--aptopt={line}" for line in settings.splitlines()),
         release.group(1) if release else "stable", str(partial), *map(str, sources)])
    if made.returncode == 0:
        partial.rename(tar)


if __name__ == "__main__":
    fetch_kernel()
    bulkhead("run", "--accel", ACCEL, "--no-workspace", "-q", "true")
    if "--kernel-only" not in sys.argv:
        fetch_registry()
        fetch_mcp_sdk()
        make_debian_root()
