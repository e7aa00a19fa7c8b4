"""Each call that touches the store fails, or is the command's last, and no work is lost (P11)."""
import collections
import re
import subprocess

import pytest

from support.injection import SWEEP, Verdicts, some
from support.kept import files_of, record_of, succeed
from support.product import ACCEL, PLAIN, own_lines, wait_for
from support.repositories import write

pytestmark = pytest.mark.timeout(0 if SWEEP else 400)

ERROR_OF = {"openat": "EMFILE", "read": "EIO", "getdents64": "EIO", "newfstatat": "EIO",
            "flock": "ENOLCK", "fsync": "EIO", "syncfs": "EIO", "write": "ENOSPC",
            "rename": "ENOSPC", "renameat": "ENOSPC", "mkdir": "ENOSPC", "mkdirat": "ENOSPC",
            "unlinkat": "EIO", "sendfile": "ENOSPC", "ftruncate": "EIO"}
OLD = {"edited": "old\n", "deleted": "old\n", "untouched": "same\n"}
NEW = {"edited": "new\n", "added": "new\n", "untouched": "same\n"}
COMMANDS = {"ps": ["ps"], "diff": ["diff", "w"], "apply": ["apply", "w"],
            "undo": ["apply", "--undo", "w"], "start": ["start", "w", "--", "true"],
            "neighbour": ["run", "--accel", ACCEL, "--no-workspace", "--disk", "32M", "--name", "n",
                          "true"],
            "image": ["image", "rm", "none"]}


def traced(bulkhead, trace, command, *fault):
    """`start` leaves the work to a child, which is followed as far as the programs that it runs."""
    following = ["-f", "-b", "execve"] if command[0] == "start" else []
    return subprocess.run(["strace", "-yo", trace, *following, "-e", f"trace={','.join(ERROR_OF)}",
                           *fault, PLAIN / "bulkhead", *command], env=bulkhead.env,
                          stdin=subprocess.DEVNULL, capture_output=True, timeout=120)


def faults_in(trace, places):
    counts, faults = collections.Counter(), {}
    for process, name, rest in re.findall(r"(?m)^(\d+ +)?(\w+)\((.*)", trace.read_text()):
        counts[process, name] += 1
        # A marker that cannot be looked at counts as set, and the sandbox then waits for a release.
        if any(str(place) in rest for place in places) and "quarantined" not in rest:
            for what in f"error={ERROR_OF[name]}", "signal=KILL":
                faults[f"{name}:when={counts[process, name]}:{what}"] = True
    return list(faults)


def put_back(bulkhead, kind):
    """To where the command has its usual work to do."""
    bulkhead("rm", "--force", "n")
    while bulkhead("apply", "--undo", "w").returncode == 0:
        continue
    assert files_of(bulkhead.workspace) == OLD
    if kind == "undo":
        succeed(bulkhead, "apply", "w", "edited", "added", "deleted")


def check(bulkhead, result, fault):
    said = result.stderr.decode()
    assert "internal error" not in said
    assert result.returncode == 0 or "KILL" in fault or own_lines(said), "it does not say why"
    wait_for(lambda: record_of(bulkhead, "w")["state"] != "running")
    assert files_of(bulkhead.workspace)["untouched"] == "same\n"
    succeed(bulkhead, "diff", "w")
    assert files_of(bulkhead.workspace) in (OLD, NEW)
    succeed(bulkhead, "apply", "w", "edited", "added", *["deleted"] * (
        bulkhead.workspace / "deleted").exists())
    assert files_of(bulkhead.workspace) == NEW
    succeed(bulkhead, "events", "w")


@pytest.mark.parametrize("kind", COMMANDS)
def test_p11_each_call_on_the_store_fails_or_is_the_last(bulkhead, scratch, kind):
    bulkhead.program, verdicts, trace = [PLAIN / "bulkhead"], Verdicts(), scratch / "trace"
    write(bulkhead.workspace, OLD)
    assert bulkhead.shell("echo new | tee edited > added; rm deleted", "--name", "w", "--disk",
                          "32M").returncode == 0
    succeed(bulkhead, "diff", "w")
    put_back(bulkhead, kind)
    traced(bulkhead, trace, COMMANDS[kind])
    for fault in some(faults_in(trace, [bulkhead.home / "state", bulkhead.workspace]), 1):
        with verdicts.on(fault):
            put_back(bulkhead, kind)
            check(bulkhead, traced(bulkhead, trace, COMMANDS[kind], "-e", f"inject={fault}"), fault)
            verdicts.note("nothing lost")
    verdicts.conclude()
