"""Fetches what the slow tests of the shipped agents need: npm's packages, which are never run
outside a guest, and a root that stands in for the profiles' image."""
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from prepare import BUILD, make_debian_root

AGENTS = BUILD / "agents"
NPM, APT, ROOT_TAR = AGENTS / "npm", AGENTS / "apt", AGENTS / "root.tar"
AUTHORITY, AUTHORITY_KEY = AGENTS / "ca.pem", AGENTS / "ca.key"
PACKAGES = ["@openai/codex@0.177.3", "@openai/codex@0.177.3-linux-x64",
            "@google/gemini-cli@0.72.0", "@lydell/node-pty@1.1.0",
            "@lydell/node-pty-linux-x64@1.1.0", "@anthropic-ai/claude-code@2.1.358",
            "@anthropic-ai/claude-code-linux-x64@2.1.358"]


def fetch_into(directory: Path, command: list[str]) -> None:
    if directory.exists():
        return
    with tempfile.TemporaryDirectory(dir=AGENTS) as work:
        Path(work, "files").mkdir()
        subprocess.run(command, cwd=f"{work}/files", check=True, capture_output=True)
        Path(work, "files").rename(directory)


def about(package: Path) -> object:
    with tarfile.open(package) as archive:
        file = archive.extractfile("package/package.json")
        assert file
        return json.load(file)


def make_authority() -> None:
    if not AUTHORITY.exists():
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-noenc", "-days", "3650", "-subj", "/CN=world",
                        "-addext", "keyUsage=keyCertSign", "-keyout", AUTHORITY_KEY,
                        "-out", AUTHORITY], check=True, capture_output=True)


def make_root() -> None:
    """Debian with conda-forge's Node, whose npm and apt trust the tests' own servers."""
    if ROOT_TAR.exists():
        return
    with tempfile.TemporaryDirectory(dir=AGENTS) as work:
        tar, top = Path(work, "root.tar"), Path(work, "top")
        make_debian_root(tar, "apt,ca-certificates,git,procps")
        node = top / "opt/node"
        subprocess.run(["micromamba", "create", "-qy", "-p", node, "-c", "conda-forge",
                        "--override-channels", "--always-copy", "nodejs=22"], check=True)
        shutil.rmtree(node / "include")
        for directory in top / "usr/local/bin", top / "etc/apt/apt.conf.d":
            directory.mkdir(parents=True)
        for program in "node", "npm":
            (top / "usr/local/bin" / program).symlink_to(f"/opt/node/bin/{program}")
        shutil.copy(AUTHORITY, node / "ca.pem")
        (node / "lib/node_modules/npm/npmrc").write_text(
            "prefix=/usr/local\ncafile=/opt/node/ca.pem\n")
        (top / "etc/apt/tests.list").write_text("deb [trusted=yes] http://deb.debian.org/ ./\n")
        (top / "etc/apt/apt.conf.d/zz-tests").write_text(
            'Dir::Etc { sourcelist "tests.list"; sourceparts "-"; };\n#clear Acquire::http;\n')
        subprocess.run(["tar", "-rf", tar, "--owner=0", "--group=0", "-C", top, "."], check=True)
        tar.rename(ROOT_TAR)


if __name__ == "__main__" and os.environ.get("BULKHEAD_TEST_SLOW") and shutil.which("micromamba"):
    AGENTS.mkdir(exist_ok=True)
    fetch_into(NPM, ["npm", "pack", "--ignore-scripts", *PACKAGES])
    fetch_into(APT, ["apt-get", "download", "sudo", "ripgrep"])
    make_authority()
    make_root()
