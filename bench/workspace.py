"""Copy-in and `diff` at 5,000 and 50,000 files: ten times the files should cost ten times."""
import tempfile
import time
from pathlib import Path

from bench.guests import PLAIN, output_of, warm_sandbox
from bench.report import judge


def seconds(command: list[str]) -> float:
    began = time.monotonic()
    output_of(command)
    return time.monotonic() - began


def measure(count: int) -> tuple[float, float]:
    bulkhead, name = str(PLAIN / "bulkhead"), f"bench-{count}"
    with tempfile.TemporaryDirectory() as top:
        for number in range(count):
            path = Path(top, str(number // 100), str(number))
            path.parent.mkdir(exist_ok=True)
            path.write_text(f"{number}\n" * 100)
        copy_in = seconds(warm_sandbox("-d", "--name", name, "--workspace", top))
        try:
            output_of([bulkhead, "exec", name, "sh", "-c",
                       "for f in */*00; do [ ! -e $f ] || echo more >> $f; done"])
            return copy_in, seconds([bulkhead, "diff", name])
        finally:
            output_of([bulkhead, "rm", "-f", name])


def run() -> list[bool]:
    measure(0)  # makes the template
    empty, small, large = (measure(count) for count in (0, 5_000, 50_000))
    return [judge(f"{title}, per file", (large[i] - empty[i]) / (small[i] - empty[i]) / 10, "x",
                  "at most", 1.5,
                  f"{small[i]:.1f} s for 5,000 files, {large[i]:.1f} s for 50,000, "
                  f"{empty[i]:.1f} s for none")
            for i, title in enumerate(["copy-in", "diff"])]
