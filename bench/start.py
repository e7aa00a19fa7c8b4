"""From starting the program to its exit, for a command that only prints."""
import time

from bench.guests import output_of, sandbox
from bench.report import compare
from stock_guest import StockGuest

ROUNDS = 9


def seconds(command: list[str]) -> float:
    began = time.monotonic()
    assert "booted" in output_of(command)
    return time.monotonic() - began


def run() -> list[bool]:
    qemu = StockGuest()
    commands = sandbox("--no-workspace", "echo", "booted"), qemu.command("echo booted")
    ours, theirs = zip(*([seconds(each) for each in commands] for _ in range(ROUNDS)))
    return [compare("cold start", list(ours), "bare QEMU", list(theirs), "s", "at most", 1.3)]
