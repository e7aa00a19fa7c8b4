"""Runs libFuzzer targets from the committed corpus: `./dev fuzz [--seconds N] [TARGET...]`."""
import argparse
import re
import subprocess
import sys
from pathlib import Path

from fuzz.reach import lines_reached

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build/libfuzzer"
TARGETS = sorted(path.stem for path in HERE.glob("*.c") if path.stem != "replay")


def read_corpus(target: str) -> list[bytes]:
    """One input a line, in hexadecimal, so that the corpus is a few small text files."""
    path = HERE / f"corpus/{target}.txt"
    return [bytes.fromhex(line) for line in path.read_text().split()] if path.exists() else []


def unpack_corpus(target: str, directory: Path) -> list[Path]:
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, data in enumerate(read_corpus(target)):
        paths.append(directory / f"seed-{number}")
        paths[-1].write_bytes(data)
    return paths


def keep_smallest(target: str, found: Path) -> None:
    """The short inputs that between them reach every edge that short inputs reached."""
    kept = found.with_name(f"{target}-kept")
    kept.mkdir(exist_ok=True)
    for path in kept.iterdir():
        path.unlink()
    subprocess.run([BUILD / "fuzz" / target, "-set_cover_merge=1", "-use_counters=0",
                    "-max_len=400",
                    kept, found], check=True, capture_output=True)
    lines = sorted(path.read_bytes().hex() for path in kept.iterdir())
    (HERE / "corpus").mkdir(exist_ok=True)
    (HERE / f"corpus/{target}.txt").write_text("".join(f"{line}\n" for line in lines if line))


def search(target: str, seconds: int, found: Path) -> bool:
    unpack_corpus(target, found)
    result = subprocess.run([BUILD / "fuzz" / target, f"-max_total_time={seconds}", "-timeout=20",
                             "-max_len=4096", f"-artifact_prefix={BUILD}/{target}-", found],
                            capture_output=True, text=True, errors="replace")
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", result.stderr)
    if result.returncode != 0 or not done:
        print(f"{target}: FAILED", *[line for line in result.stderr.splitlines()
                                     if not re.match(r"#\d+\t", line)][-60:], sep="\n", flush=True)
        return False
    reached, lines = lines_reached(target, found)
    print(f"{target}: {int(done[1]):,} runs in {seconds} s, {done[2]} edges, "
          f"{reached / lines:.0%} of {lines} lines, no finding", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz")
    parser.add_argument("--seconds", type=int, default=600, help="for each target (default: 600)")
    parser.add_argument("--keep", action="store_true", help="rewrite fuzz/corpus from the finds")
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    arguments = parser.parse_args()
    if not set(arguments.targets) <= set(TARGETS):
        parser.error(f"the targets are {', '.join(TARGETS)}")
    clean = True
    for target in arguments.targets or TARGETS:
        found = BUILD / "corpus" / target
        clean &= arguments.seconds == 0 or search(target, arguments.seconds, found)
        if arguments.keep:
            keep_smallest(target, found)
    return not clean


if __name__ == "__main__":
    sys.exit(main())
