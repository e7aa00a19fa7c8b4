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
KERNEL_PACKAGE, KERNEL_ROOT = BUILD / "kernel.deb", BUILD / "kernel-root"
REGISTRY = BUILD / "registry-root/usr/bin/docker-registry"
NODE_MODULES = BUILD / "mcp-client/node_modules"
ACCEL = os.environ.get("BULKHEAD_TEST_ACCEL") or "tcg"  # for every guest of a test or benchmark
PACKAGES = "gcc,libc6-dev,make,git,curl,python3,iproute2"


def boot_once(*options: str) -> None:
    subprocess.run([BUILD / "bulkhead", "run", "--accel", ACCEL, "--no-workspace", "-q", *options,
                    "true"], env={**os.environ, "BULKHEAD_HOME": str(HOME)}, check=True)


def dependency_of(package: str, prefix: str) -> str:
    """For one whose name changes between releases."""
    depends = subprocess.check_output(["apt-cache", "depends", package], text=True)
    return str(re.findall(rf": ({prefix}\S+)", depends)[0])


def fetch_kernel_package() -> None:
    """For guests that Bulkhead does not start, and that need more of its modules."""
    if KERNEL_PACKAGE.exists():
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        name = dependency_of("linux-image-cloud-amd64", "linux-image-")
        subprocess.run(["apt-get", "download", name], cwd=work, check=True, capture_output=True)
        package = next(Path(work).glob("*.deb"))
        subprocess.run(["dpkg-deb", "-x", package, KERNEL_ROOT], check=True)
        package.rename(KERNEL_PACKAGE)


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
    """That package's kernel, as Bulkhead has decompressed it."""
    version = next(KERNEL_ROOT.glob("boot/vmlinuz-*")).name.removeprefix("vmlinuz-")
    return next(path.with_name("kernel") for path in HOME.glob("cache/kernels/*/version")
                if path.read_text() == version)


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
    boot_once()
    fetch_kernel_package()
    boot_once("--kernel", str(KERNEL_PACKAGE))
    if "--kernel-only" not in sys.argv:
        fetch_registry()
        fetch_mcp_sdk()
        make_debian_root()
