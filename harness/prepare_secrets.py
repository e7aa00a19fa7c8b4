"""Fetches what the tests of secrets need: servers, and a guest root with stock clients."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from prepare import BUILD, HOME, dependency_of, make_debian_root

SERVERS = BUILD / "servers-root"
CLIENTS_TAR = BUILD / "clients-root.tar"
DESKTOP_TAR = BUILD / "desktop-root.tar"
DESKTOP = ("ca-certificates,chromium-headless-shell,default-jre-headless,nodejs,python3,sudo,"
           f"tmux,libpython3.{sys.version_info.minor}-testsuite")
CLIENTS = "apt,ca-certificates,curl,git,python3-pip,npm,default-jre-headless"


def fetch_servers() -> None:
    """Unpacked and not installed, since installing them starts services."""
    if SERVERS.exists():
        return
    with tempfile.TemporaryDirectory(dir=BUILD) as work:
        subprocess.run(["apt-get", "download", "nginx", "fcgiwrap", "tinyproxy-bin",
                        dependency_of("fcgiwrap", "libfcgi")], cwd=work, check=True,
                       capture_output=True)
        for package in Path(work).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, f"{work}/root"], check=True)
        Path(work, "root").rename(SERVERS)


def import_root(tar: Path, name: str) -> None:
    image = [str(BUILD / "plain/bulkhead"), "image"]
    env = {**os.environ, "BULKHEAD_HOME": str(HOME)}
    if tar.exists() and name.encode() not in subprocess.check_output([*image, "ls"], env=env):
        subprocess.check_call([*image, "import", str(tar), name], env=env)


if __name__ == "__main__":
    fetch_servers()
    make_debian_root(CLIENTS_TAR, CLIENTS)
    import_root(CLIENTS_TAR, "clients")
    if os.environ.get("BULKHEAD_TEST_SLOW"):
        make_debian_root(DESKTOP_TAR, DESKTOP)
        import_root(DESKTOP_TAR, "desktop")
