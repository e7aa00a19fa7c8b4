"""One fault at a time: all with `./dev test --faults`, or some with BULKHEAD_TEST_SAMPLES=N."""
import collections
import contextlib
import itertools
import os
import re
import signal
import tarfile
import time
from pathlib import Path

import pytest

from support.bundles import export, problems
from support.faults import Trials, adopt_orphans, descendants
from support.injection import SWEEP, Saboteur, by_chance, some
from support.product import ACCEL, own_lines
from support.small_disk import fill, small_disk

pytestmark = pytest.mark.timeout(0 if SWEEP else 400)

# What a host that is short of space, descriptors, memory or processes answers.
ERRORS = {
    "ENOSPC": "write pwrite64 writev mkdir rename renameat renameat2 linkat ftruncate bind "
              "epoll_ctl",
    "EMFILE": "openat pipe2 socket socketpair epoll_create1 signalfd4 eventfd2 memfd_create "
              "pidfd_open",
    "ENOBUFS": "connect sendmsg", "EAGAIN": "clone clone3", "EIO": "getdents64 fsync"}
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


def faults_of(trials, trace, since="", until="exited with"):
    """For strace: each call of the supervisor's main thread fails, and each is its last."""
    trials.run_well("strace", "-o", trace, "-e", f"trace={','.join(ERROR_OF)}")
    text, counts, names = trace.read_text(), collections.Counter(), []
    start = text.index(since)
    for call in re.finditer(r"^(\w+)\(.*", text[:text.index(until, start)], re.M):
        name = call[1]
        counts[name] += 1
        is_alike = names[-3:] == [name] * 3 and name in ("write", "pwrite64")
        names.append(name)
        if call.end() > start and not is_alike and not re.search(
                r'\.so[.\d]*"|ld\.so|^write\(2,', call[0]):
            yield f"{name}:when={counts[name]}:error={ERROR_OF[name]}"
            yield f"{name}:when={counts[name]}:signal=KILL"


def try_fault(trials, trace, fault):
    process = trials.start("strace", "-o", trace, "-e", f"inject={fault}")
    trials.judge(fault, process, was_killed="KILL" in fault)


@by_chance
def test_each_system_call_of_the_supervisor_fails_or_is_its_last(trials, scratch):
    for fault in some(faults_of(trials, scratch / "trace"), 10):
        try_fault(trials, scratch / "trace", fault)
    trials.conclude()


@by_chance
def test_a_template_is_saved_whole_or_not_at_all(trials, scratch, templates):
    def forget_templates():
        for path in templates.glob("[0-9a-f]*"):
            path.unlink()
    forget_templates()
    whole = None
    for fault in some(faults_of(trials, scratch / "trace", r'\"stop', r'\"cont'), 1):
        whole = whole or next(templates.glob("[0-9a-f]*")).stat().st_size
        forget_templates()
        try_fault(trials, scratch / "trace", fault)
        assert all(path.stat().st_size > 0.9 * whole for path in templates.glob("[0-9a-f]*"))
    forget_templates()
    trials.conclude()
    assert len(os.listdir(templates)) == 1


@pytest.mark.parametrize("place, most", [("home/state", 60), ("workspace", 3)])
def test_the_disk_is_full_after_each_block(trials, scratch, place, most):
    with small_disk(scratch / place) as disk:
        for blocks in {0, *some(range(most), 2)}:
            with fill(disk, blocks):
                process = trials.start()
                trials.judge(f"{blocks} blocks free", process)
            assert blocks > 0 or process.returncode == 125
        trials.conclude()


def test_descriptors_run_out(trials):
    for limit in some(range(4, 48), 5):
        trials.judge(f"{limit} descriptors", trials.start("prlimit", f"--nofile={limit}"))
    trials.conclude()


@by_chance
@pytest.mark.parametrize("victim", ["bulkhead", "bulkhead-gate", "bulkhead-unpacker"])
def test_each_allocation_fails(trials, scratch, victim):
    saboteur = Saboteur(scratch, victim)
    trials.program = saboteur.directory / "bulkhead"
    trials.run_well()
    saboteur.fail(0)
    trials.run_well()
    for nth in some(saboteur.all_so_far(), 4):
        saboteur.fail(nth)
        trials.judge(f"allocation {nth}", trials.start())
    saboteur.fail(0)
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


@by_chance
def test_commands_against_each_other_on_one_image(bulkhead, scratch):
    """A run that has begun keeps its image, and any other finds a whole one or none."""
    tars = [scratch / f"{word}.tar" for word in ("one", "other")]
    for path in tars:
        with tarfile.open(path, "w") as root:
            root.add(os.path.realpath("/bin/busybox"), "bin/cat")
            (scratch / "word").write_text(path.stem)
            root.add(scratch / "word", "word")
    commands = [*(["image", "import", path, "same"] for path in tars), ["image", "rm", "same"],
                ["run", "--accel", ACCEL, "--cold", "--image", "same", "cat", "/word"],
                ["image", "ls"]]
    for order in some(itertools.islice(itertools.permutations(commands), 0, None, 5), 1):
        assert bulkhead(*commands[0]).returncode == 0
        for command, process in [(command, bulkhead.spawn(*command)) for command in order]:
            out, err = process.communicate(timeout=90)
            if process.returncode != 0:
                assert command[0] == "run" and b"same" in err and b"internal" not in err, err
            elif command[0] == "run":
                assert out in (b"one", b"other")
        bulkhead("image", "rm", "same")
        assert not list(bulkhead.home.glob("state/images/*.squashfs"))
