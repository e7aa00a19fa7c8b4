"""Fetches the passt of Debian unstable for the network benchmark, with the C library it needs."""
import subprocess
import tempfile
from pathlib import Path

from prepare import BUILD

ROOT = BUILD / "passt-unstable"
PASST = ROOT / "usr/bin/passt"
LIBRARIES = ROOT / "usr/lib/x86_64-linux-gnu"


def download(work: Path) -> None:
    """With lists of apt's own, so that this machine learns nothing of unstable."""
    mirror = subprocess.check_output(["apt-get", "indextargets", "--format", "$(REPO_URI)",
                                      "Origin: Debian", "Label: Debian"], text=True).split()[0]
    (work / "lists/partial").mkdir(parents=True)
    (work / "sources.list").write_text(
        f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} sid main\n")
    settings = {"Etc::SourceList": work / "sources.list", "Etc::SourceParts": "/dev/null",
                "State::Lists": work / "lists", "State::Status": "/dev/null", "Cache": work}
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={path}" for name, path in settings.items())]
    subprocess.run([*apt, "update", "--error-on=any"], check=True)
    subprocess.run([*apt, "download", "passt", "libc6"], cwd=work, check=True)


def fetch_passt() -> None:
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        work = Path(directory)
        download(work)
        for package in work.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, work / "root"], check=True)
        for program in "passt", "passt.avx2":
            subprocess.run(["patchelf", "--set-interpreter", LIBRARIES / "ld-linux-x86-64.so.2",
                            "--set-rpath", LIBRARIES, work / "root/usr/bin" / program], check=True)
        (work / "root").rename(ROOT)


if __name__ == "__main__" and not ROOT.exists():
    fetch_passt()
