"""The whole command `echo hi` beside microsandbox, under the same KVM: `./dev bench peers`."""
import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kvm_host
import world
from bench.report import compare, spread
from prepare import BUILD, HOME
from prepare_kvm import prepare_host

PACKAGE, VERSION = "@superradcompany/microsandbox-linux-x64-gnu", "0.6.18"
PREFIX = BUILD / f"microsandbox-{VERSION}"
MSB = PREFIX / "node_modules" / PACKAGE / "bin/msb"
BULKHEAD = BUILD / "plain/bulkhead"
MEMORY = "512M"  # its default, and half of ours

Command = list[str | Path]


def fetch_peer() -> None:
    """The program alone, without the wrapper for Node, whose start is not its fault."""
    if not MSB.exists():
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--no-audit", "--prefix",
                        PREFIX, f"{PACKAGE}@{VERSION}"], check=True)


def output_of(work: Path, command: Command) -> bytes:
    """Both have `work` as their home, and none of the user's variables."""
    return subprocess.check_output(
        [*(kvm_host.AS_USER if kvm_host.is_inside() else []), *command], cwd=work, timeout=900,
        stdin=subprocess.DEVNULL,
        env={"PATH": os.environ["PATH"], "HOME": str(work), "BULKHEAD_HOME": str(work)})


def seconds(work: Path, command: Command) -> float:
    began = time.monotonic()
    said = output_of(work, [*command, "--", "/bin/echo", "hi"])
    assert said == b"hi\n", said
    return time.monotonic() - began


def make_root(work: Path) -> None:
    """Busybox, as a directory for the peer and as an image for Bulkhead."""
    (work / "root/bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox") or "busybox", work / "root/bin")
    for name in "sh", "echo":
        (work / "root/bin" / name).symlink_to("busybox")
    (work / "root/etc").mkdir()
    (work / "root/etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")  # the peer needs it
    shutil.make_archive(str(work / "root"), "tar", work / "root")
    (work / "cache").symlink_to(HOME / "cache")
    if kvm_host.is_inside():
        kvm_host.give_to_user(work)
    output_of(work, [BULKHEAD, "image", "import", "root.tar", "peers"])


def measure(rounds: int) -> bool:
    ours: Command = [BULKHEAD, "run", "--accel", "kvm", "--no-workspace", "--image", "peers",
                     "--memory", MEMORY]
    commands: dict[str, Command] = {
        "warm": ours, "cold": [*ours, "--cold"],
        "peer": [MSB, "run", "--quiet", "--cpus", "1", "--memory", MEMORY, "./root"]}
    # Short enough for the paths of sockets.
    with tempfile.TemporaryDirectory(prefix="bh-", dir="/tmp") as directory:
        work = Path(directory)
        make_root(work)
        for name in "warm", "peer":  # for our template and its database
            seconds(work, commands[name])
        taken: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(rounds):
            for name, command in commands.items():
                taken[name].append(seconds(work, command))
    if kvm_host.is_inside():
        print("This is KVM on an emulated processor, where each exit from a guest and each first\n"
              "touch of a page costs far more than on metal. That distorts the ratio too.")
    print(f"{'Bulkhead with --cold':<28} {spread(taken['cold'], 's')}; no target")
    return compare("echo hi", taken["warm"], f"microsandbox {VERSION}", taken["peer"], "s",
                   "at most", 0.5)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench peers", description=__doc__)
    parser.add_argument("--metal", action="store_true",
                        help="run both on this machine's own KVM, and not on an emulated host")
    parser.add_argument("--rounds", type=int, help="15 on metal and otherwise 5, unless given")
    parser.add_argument("--prepared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds takes 1 or more")
    if options.prepared:
        if not world.exists() or not (options.metal or kvm_host.is_inside()):
            parser.error("the peer runs only in a network namespace with no route out")
        return not measure(options.rounds or (15 if options.metal else 5))
    again = [sys.executable, world.__file__, sys.executable, "-m", "bench.peers", "--prepared",
             *sys.argv[1:]]
    if options.metal:
        # If KVM is of no use here, Bulkhead says why, and the peer is never started.
        if subprocess.call([BULKHEAD, "run", "--accel", "kvm", "--no-workspace", "true"],
                           env={**os.environ, "BULKHEAD_HOME": str(HOME)}):
            return 125
        fetch_peer()
        return subprocess.call(again)
    fetch_peer()
    prepare_host()
    return kvm_host.run(again, real_time=True)


if __name__ == "__main__":
    sys.exit(main())
