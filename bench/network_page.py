"""Puts the network benchmark's results into docs/: `python3 -m bench.network_page [RESULTS]`."""
import json
import re
import sys
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

from bench.report import is_met

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "build/network.json"
PAGE, PLOT = ROOT / "docs/performance.md", ROOT / "docs/network.svg"
MEASURES = {"out": "Out, Gbit/s", "in": "In, Gbit/s", "cpu-out": "CPU out, s/GiB",
            "cpu-in": "CPU in, s/GiB", "round-trips": "Round trip, µs",
            "connections": "Connections/s", "crowds": "The same, 64 at once",
            "datagrams": "UDP echoes/s"}
SET_UPS = {"guest": "Emulated guest", "no-vm": "No VM"}

Samples = dict[str, dict[str, list[float]]]  # by back end, then by measure


class Target(NamedTuple):
    title: str
    value: float
    unit: str
    bound: str
    goal: float


def targets(results: dict[str, Samples]) -> list[Target]:
    guest, bare, flows, idle = (results[key] for key in ("guest", "no-vm", "flows", "idle"))
    small = guest["Bulkhead, MTU 1500"], guest["passt, MTU 1500"]
    usual = guest.get("Bulkhead", small[0]), guest["passt"]
    costs = {"cpu-out": 1, "cpu-in": 1, "round-trips": 1.1}
    far = results["far"]
    rows = [("guest, MTU 1500", small, {"out": 3, "in": 1.8}),
            ("guest, defaults", usual, {"out": 1.5, "in": 1.2, "connections": 0.9, **costs}),
            ("no VM", (bare["Bulkhead"], bare["passt"]),
             {"out": 1.1, "in": 1, "connections": 1.3, "crowds": 1.3, **costs}),
            ("20 ms, no VM, to the host's own", (far["Bulkhead, no VM"], far["the host's own"]),
             {"out": 0.9, "in": 0.9}),
            ("20 ms, guest, to the host's own",
             (far["Bulkhead, emulated guest"], far["the host's own"]), {"out": 0.9, "in": 0.9}),
            ("idle", (idle["Bulkhead"], idle["passt"]), {"memory": 0.5}),
            ("10,000 flows, to none", (flows["crowded"], flows["alone"]), {"out": 0.9, "in": 0.9})]
    return [*(Target(f"{title}: {key}", median(ours[key]) / median(theirs[key]), "x",
                     "at most" if key in (*costs, "memory") else "at least", goal)
              for title, (ours, theirs), goals in rows for key, goal in goals.items()),
            Target("a flow in the gate", flows["crowded"]["bytes-per-flow"][0], " B",
                   "at most", 1024),
            Target("idle: cpu", idle["Bulkhead"]["cpu"][0], " µs/s", "at most", 0)]


def quartiles(samples: list[float]) -> list[float]:
    return quantiles(samples, method="inclusive")


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def cell(samples: list[float] | None) -> str:
    if not samples:
        return "-"
    low, middle, high = map(number, quartiles(samples))
    return f"{middle} ({low}-{high})"


def figures(machine: dict[str, Any], results: dict[str, Samples]) -> str:
    rounds = len(results["no-vm"]["passt"]["out"])
    parts = ["{processor}, {cores} cores; Linux {kernel}; {qemu}; {passt}.\n".format(**machine)
             + f"Medians of {rounds} rounds, with their quartiles.\n",
             f"![Throughput of each back end]({PLOT.name})\n"]
    for key, title in SET_UPS.items():
        parts.append(table([title, *MEASURES.values()], [
            [name, *(cell(samples.get(measure)) for measure in MEASURES)]
            for name, samples in results[key].items()]))
    parts.append(table(["One stream over 20 ms", MEASURES["out"], MEASURES["in"]], [
        [name, cell(samples["out"]), cell(samples["in"])]
        for name, samples in results["far"].items()]))
    parts.append(table(["Idle", "Memory, MiB", "CPU, µs/s"], [
        [name, number(samples["memory"][0]), number(samples["cpu"][0])]
        for name, samples in results["idle"].items()]))
    parts.append(table(["Against passt, unless it says otherwise", "Measured", "Target", "Met"], [
        [each.title, number(each.value) + each.unit, f"{each.bound} {each.goal:g}{each.unit}",
         "yes" if is_met(each.value, each.bound, each.goal) else "**no**"]
        for each in targets(results)]))
    return "\n".join(parts)


def panel(title: str, bars: dict[str, list[float]], left: int, top: int) -> list[str]:
    scale = 220 / max(quartiles(samples)[2] for samples in bars.values())
    shapes = [f'<text x="{left}" y="{top}" font-weight="bold">{title}</text>']
    for row, (name, samples) in enumerate(bars.items()):
        low, middle, high = (round(left + 130 + each * scale) for each in quartiles(samples))
        y, ink = top + 22 * (row + 1), "#1f6feb" if name.startswith("Bulkhead") else "#afb8c1"
        shapes += [f'<text x="{left}" y="{y}">{name}</text>',
                   f'<path d="M{left + 130} {y - 4}H{middle}" stroke="{ink}" stroke-width="16"/>',
                   f'<path d="M{low} {y - 4}H{high}" stroke="black"/>',
                   f'<text x="{high + 6}" y="{y}">{number(median(samples))}</text>']
    return shapes


def plot(results: dict[str, Samples]) -> str:
    shapes, top = [], 24
    for key, title in SET_UPS.items():
        for column, way in enumerate(["out", "in"]):
            bars = {name: samples[way] for name, samples in results[key].items()}
            shapes += panel(f"{title}: {way}, Gbit/s", bars, 12 + 410 * column, top)
        top += 22 * len(results[key]) + 40
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="830" height="{top - 24}" '
                      'font-family="sans-serif" font-size="12">',
                      '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def main(path: Path) -> str | None:
    stored = json.loads(path.read_text()) if path.exists() else {}
    if stored.get("schema") != 1:
        return f"{path} holds no results; `./dev bench network` writes them"
    PLOT.write_text(plot(stored["results"]))
    text = figures(stored["machine"], stored["results"])
    PAGE.write_text(re.sub(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)",
                           lambda _: f"\n{text}\n", PAGE.read_text()))
    return None


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]) if sys.argv[1:] else RESULTS))
