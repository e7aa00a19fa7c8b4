"""Medians with their spread, held against targets."""
from statistics import median


def spread(samples: list[float], unit: str) -> str:
    return f"{median(samples):.4g} {unit} ({min(samples):.4g}-{max(samples):.4g})"


def is_met(value: float, bound: str, target: float) -> bool:
    return value >= target if bound == "at least" else value <= target


def judge(title: str, value: float, unit: str, bound: str, target: float, detail: str = "") -> bool:
    met = is_met(value, bound, target)
    print(f"{title:<28} {value:.3g}{unit}, {bound} {target:g}{unit}: {'met' if met else 'MISSED'}"
          f"{'; ' if detail else ''}{detail}", flush=True)
    return met


def compare(title: str, ours: list[float], peer: str, theirs: list[float], unit: str, bound: str,
            target: float) -> bool:
    return judge(title, median(ours) / median(theirs), "x", bound, target,
                 f"Bulkhead {spread(ours, unit)}, {peer} {spread(theirs, unit)}, n={len(ours)}")
