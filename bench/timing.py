"""Timing whole commands, in turns."""
import time
from typing import Callable

from bench.guests import output_of

ROUNDS = 15


def seconds(command: list[str]) -> float:
    began = time.monotonic()
    output_of(command)
    return time.monotonic() - began


def interleaved(trials: dict[str, Callable[[], float]],
                rounds: int = ROUNDS) -> dict[str, list[float]]:
    """The first round, which makes the templates, does not count."""
    taken = [{name: trial() for name, trial in trials.items()} for _ in range(rounds + 1)]
    return {name: [each[name] for each in taken[1:]] for name in trials}
