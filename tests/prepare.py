"""Fetches what the tests need, before they are cut off from the network: the guest kernel and a
Debian root. Both stay in build/."""
import os
import re
import subprocess
import sys
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"
HOME = BUILD / "test-home"
DEBIAN_TAR = BUILD / "debian-root.tar"
PACKAGES = "gcc,libc6-dev,make,git,curl,python3,iproute2"


def fetch_kernel() -> None:
    subprocess.run([BUILD / "bulkhead", "run", "--accel", "tcg", "--no-workspace", "-q", "true"],
                   env={**os.environ, "BULKHEAD_HOME": str(HOME)}, check=True)


def make_debian_root() -> None:
    """From the host's own mirror and release, with the host's way of reaching it."""
    if DEBIAN_TAR.exists():
        return
    print("making a Debian root for the tests; this happens once", file=sys.stderr)
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())
    apt = Path("/etc/apt")
    sources = [path for path in [apt / "sources.list", *sorted(apt.glob("sources.list.d/debian*"))]
               if path.exists() and path.stat().st_size]
    settings = subprocess.check_output(["apt-config", "dump", "Acquire::http"], text=True)
    partial = BUILD / "debian-root.partial.tar"
    made = subprocess.run(
        ["mmdebstrap", "--quiet", "--variant=essential", f"--include={PACKAGES}",
         *(f"--aptopt={line}" for line in settings.splitlines()),
         release.group(1) if release else "stable", str(partial), *map(str, sources)])
    if made.returncode == 0:
        partial.rename(DEBIAN_TAR)


if __name__ == "__main__":
    fetch_kernel()
    if "--kernel-only" not in sys.argv:
        make_debian_root()
