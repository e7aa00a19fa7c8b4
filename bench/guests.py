"""Sandboxes with the same kernel as the stock guest that they are compared with."""
import os
import subprocess

from prepare import ACCEL, BUILD, HOME

PLAIN = BUILD / "plain"
ENV = {**os.environ, "BULKHEAD_HOME": str(HOME)}


def warm_sandbox(*arguments: str) -> list[str]:
    return [str(PLAIN / "bulkhead"), "run", "--accel", ACCEL, "-q", *arguments]


def sandbox(*arguments: str) -> list[str]:
    return warm_sandbox("--cold", *arguments)


def output_of(command: list[str]) -> str:
    return subprocess.check_output(command, env=ENV, stdin=subprocess.DEVNULL, text=True,
                                   timeout=600)
