"""One fault at a time: all with `./dev test --faults`, or some with BULKHEAD_TEST_SAMPLES=N."""
import collections
import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from support.bundles import export, problems
from support.faults import SWEEP, Trials, adopt_orphans, descendants, some
from support.product import PLAIN, own_lines

pytestmark = pytest.mark.timeout(0 if SWEEP else 400)
by_chance = pytest.mark.skipif(
    not SWEEP and "BULKHEAD_TEST_SAMPLES" not in os.environ,
    reason="where a fault lands differs from run to run; `./dev test --faults` tries them all")

# What a host that is short of space, descriptors, memory or processes answers.
ERRORS = {
    "ENOSPC": "write pwrite64 writev mkdir rename renameat renameat2 linkat ftruncate bind "
              "epoll_ctl",
    "EMFILE": "openat pipe2 socket socketpair epoll_create1 signalfd4 eventfd2 memfd_create "
              "pidfd_open",
    "ENOBUFS": "connect sendmsg", "EAGAIN": "clone clone3", "EIO": "getdents64 fsync"}
# glibc crashes if it cannot set up its name services, which happens before anything is started.
FIRST_ALLOCATION = 40
ERROR_OF = {call: error for error, calls in ERRORS.items() for call in calls.split()}


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture
def trials(bulkhead, serve, templates):
    adopt_orphans(True)
    made = Trials(bulkhead, serve, templates)
    made.run_well()
    yield made
    adopt_orphans(False)


def calls_of(trials, trace):
    """Those of the supervisor's main thread, as (name, its nth use)."""
    trials.run_well("strace", "-o", trace, "-e", f"trace={','.join(ERROR_OF)}")
    text = trace.read_text()
    counts, calls = collections.Counter(), []
    for call in re.finditer(r"^(\w+)\(.*", text, re.M):
        counts[call[1]] += 1
        is_alike = call[1] == "pwrite64" and counts[call[1]] > 3  # the blocks of the disk
        if not is_alike and not re.search(r'\.so[.\d]*"|ld\.so|^write\(2,', call[0]):
            calls.append((call[1], counts[call[1]]))
    return calls


@by_chance
def test_each_system_call_of_the_supervisor_fails_or_is_its_last(trials, scratch):
    trace = scratch / "trace"
    calls = calls_of(trials, trace)
    faults = [*(f"{call}:when={nth}:error={ERROR_OF[call]}" for call, nth in some(calls, 8)),
              *(f"{call}:when={nth}:signal=KILL" for call, nth in some(calls, 3))]
    for fault in faults:
        process = trials.start("strace", "-o", trace, "-e", f"inject={fault}")
        trials.judge(fault, process, was_killed="KILL" in fault)
    trials.conclude()


def test_descriptors_run_out(trials):
    for limit in some(range(4, 48), 5):
        trials.judge(f"{limit} descriptors", trials.start("prlimit", f"--nofile={limit}"))
    trials.conclude()


@by_chance
def test_each_allocation_of_the_supervisor_fails(trials, scratch):
    env = {**trials.bulkhead.env, "LD_PRELOAD": PLAIN / "tests/failing-allocator.so",
           "ALLOCATION_COUNT": scratch / "count"}
    trials.run_well(env=env)
    for nth in some(range(FIRST_ALLOCATION, int((scratch / "count").read_text())), 8):
        trials.judge(f"allocation {nth}", trials.start(env={**env, "FAIL_ALLOCATION": str(nth)}))
    trials.conclude()


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def named(pids, word):
    for pid in pids:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if word in Path(f"/proc/{pid}/comm").read_text():
                yield pid


@by_chance
def test_a_process_is_killed_or_stopped_at_any_moment(trials):
    seconds = trials.run_well()
    moments = [(victim, number, twentieth / 20) for victim in ("qemu", "gate", "unpacker")
               for number in (signal.SIGKILL, signal.SIGSTOP) for twentieth in range(1, 20)]
    for victim, number, share in some(moments, 4):
        process = trials.start(timeout="4s" if number == signal.SIGSTOP else "30s")
        time.sleep(seconds * share)
        signal_all(named(descendants(process.pid), victim), number)
        trials.judge(f"{number.name} for {victim} after {share:.0%}", process)
    for share in some([tenth / 10 for tenth in range(10)], 1):
        process = trials.start()
        time.sleep(seconds * share)
        everyone = [process.pid, *descendants(process.pid)]
        signal_all(everyone, signal.SIGSTOP)
        time.sleep(2)
        signal_all(everyone, signal.SIGCONT)
        trials.judge(f"suspended after {share:.0%}", process)
        assert process.returncode == 0
    trials.conclude()


@by_chance
def test_commands_against_each_other(bulkhead, scratch):
    (bulkhead.workspace / "file").write_text("before\n")
    commands = [["stop", "--time", "1s", "work"], ["rm", "--force", "work"], ["diff", "work"],
                ["exec", "--timeout", "5s", "work", "true"], ["apply", "work"], ["logs", "work"],
                ["allow", "work", "a.test"], ["quarantine", "work"], ["release", "work"],
                ["events", "prune", "--older-than", "1s"], ["ps"]]
    for round in some(range(30), 1):
        bulkhead.detach("--name", "work")
        assert bulkhead("exec", "work", "sh", "-c", "echo after > file; sync").returncode == 0
        turned = commands[round % len(commands):] + commands[:round % len(commands)]
        processes = [bulkhead.spawn(*command) for command in turned]
        time.sleep(1)
        for command, process in zip(turned, processes):
            # What waits for a paused guest goes on once that is released.
            bulkhead("release", "--all")
            err = process.communicate(timeout=90)[1].decode()
            assert process.returncode == 0 or (
                process.returncode in (1, 2, 124, 125, 137, 143) and own_lines(err)), (command, err)
            assert "internal error" not in err
        assert bulkhead("release", "--all").returncode == 0
        bulkhead("rm", "--force", "work")
        assert not list(bulkhead.home.glob("state/sandboxes/*"))
        assert os.listdir(bulkhead.workspace) == ["file"]
        assert (bulkhead.workspace / "file").read_text() in ("before\n", "after\n")
    assert problems(bulkhead, export(bulkhead, "--all", name=scratch / "all.tar")[0]) == []
