"""Makes what the slow tests of containers need: a guest root with Docker, Compose and podman, and a
container's root with PostgreSQL."""
import os
import subprocess
from pathlib import Path

from prepare import BUILD, HOME

ENGINES_TAR, DATABASE_TAR = BUILD / "engines-root.tar", BUILD / "database-root.tar"
ENGINES = ("docker.io,docker-cli,docker-buildx,docker-compose,podman,crun,netavark,aardvark-dns,"
           "nftables,ca-certificates")
DATABASE = "postgresql,curl"
UNUSED = ["/usr/share/doc/*", "/usr/share/locale/*", "/usr/share/man/*", "/usr/share/i18n/*",
          "/usr/lib/*/libLLVM*", "/usr/lib/*/libz3*", "/usr/lib/*/gconv/*"]


def make_root(tar: Path, packages: str) -> None:
    """Of Debian 13, since Debian 12's Compose is the old one, in Python."""
    if tar.exists():
        return
    partial = tar.with_suffix(".partial.tar")
    subprocess.run(["mmdebstrap", "--quiet", "--variant=essential", f"--include={packages}",
                    *(f"--dpkgopt=path-exclude={pattern}" for pattern in UNUSED),
                    "--customize-hook=rm -rf $1/var/lib/postgresql/*", "trixie", partial,
                    os.environ.get("BULKHEAD_DEBIAN_MIRROR", "http://deb.debian.org/debian")],
                   check=True)
    partial.rename(tar)


def import_engines() -> None:
    image = [str(BUILD / "plain/bulkhead"), "image"]
    env = {**os.environ, "BULKHEAD_HOME": str(HOME)}
    if b"engines" not in subprocess.check_output([*image, "ls"], env=env):
        subprocess.check_call([*image, "import", str(ENGINES_TAR), "engines"], env=env)


if __name__ == "__main__" and os.environ.get("BULKHEAD_TEST_SLOW"):
    make_root(ENGINES_TAR, ENGINES)
    make_root(DATABASE_TAR, DATABASE)
    import_engines()
