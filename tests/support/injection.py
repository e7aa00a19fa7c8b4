"""Ways to make one system call or one allocation of a real process fail."""
import collections
import contextlib
import os
import random
import shutil
import struct
import subprocess

import pytest

from support.product import PLAIN

SWEEP = bool(os.environ.get("BULKHEAD_TEST_SWEEP"))
by_chance = pytest.mark.skipif(
    not SWEEP and "BULKHEAD_TEST_SAMPLES" not in os.environ,
    reason="where a fault lands differs from run to run; `./dev test --faults` tries them all")


def some(faults, count):
    """All of them in a sweep, and else a sample that BULKHEAD_TEST_SEED chooses."""
    faults = list(faults)
    count *= int(os.environ.get("BULKHEAD_TEST_SAMPLES", 1))
    chance = random.Random(os.environ.get("BULKHEAD_TEST_SEED", "1"))
    return faults if SWEEP else chance.sample(faults, min(count, len(faults)))


class Saboteur:
    """A folder of Bulkhead's programs, in which `victim` runs with helpers/failing_libc.c."""
    KINDS = ["allocation", "system call"]
    TALLY = struct.Struct("lll16s")

    def __init__(self, directory, victim, kind="allocation"):
        self.directory, self.tally, self.kind = directory / "programs", directory / "tally", kind
        self.directory.mkdir()
        (self.directory / "tests").symlink_to(PLAIN / "tests")
        shutil.copy(PLAIN / "bulkhead", self.directory)  # which finds the others beside itself
        for program in filter(os.path.isfile, PLAIN.glob("bulkhead-*")):
            (self.directory / program.name).symlink_to(program)
        wrapper = self.directory / victim
        wrapper.unlink()
        wrapper.write_text(f"#!/bin/sh\nFAULT_TALLY={self.tally} "
                           f'LD_PRELOAD={PLAIN}/tests/failing-libc.so exec {PLAIN / victim} "$@"\n')
        wrapper.chmod(0o755)
        self.tally.touch()
        self.fail(0)

    def fail(self, nth):
        """Counts from now on; 0 fails none."""
        with self.tally.open("r+b") as tally:
            tally.write(self.TALLY.pack(self.KINDS.index(self.kind), nth, 0, b""))

    def all_so_far(self):
        return range(1, self.TALLY.unpack(self.tally.read_bytes())[2] + 1)

    def failed(self):
        """The function's name, if its turn has come."""
        return self.TALLY.unpack(self.tally.read_bytes())[3].rstrip(b"\0").decode()


class Verdicts:
    """Goes on after a fault that was handled wrongly, so that one sweep shows them all."""

    def __init__(self):
        self.wrong, self.count, self.outcomes = [], 0, collections.Counter()

    @contextlib.contextmanager
    def on(self, fault):
        self.count, self.fault = self.count + 1, fault
        try:
            yield
        except (AssertionError, OSError, ValueError, subprocess.TimeoutExpired) as error:
            self.wrong.append(f"{self.fault}: {error!r}")
            print(self.wrong[-1], flush=True)

    def note(self, outcome):
        self.outcomes[outcome] += 1

    def conclude(self):
        print(f"{self.count} faults tried", *(f"{n} {what}" for what, n in self.outcomes.items()),
              sep="; ")
        assert self.count and not self.wrong
