"""One job that passes through every phase, and what must hold after it whatever went wrong."""
import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import world
from support.bundles import export
from support.injection import Verdicts
from support.product import ACCEL, PLAIN, is_running, own_lines, wait_for
from support.servers import echo

PR_SET_CHILD_SUBREAPER = 36


def descendants(pid):
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found + [each for child in found for each in descendants(child)]


def adopt_orphans(on):
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(on), 0, 0, 0) == 0


class Trials:
    def __init__(self, bulkhead, serve, templates):
        self.bulkhead, self.verdicts = bulkhead, Verdicts()
        self.allowed, self.denied = serve(echo), serve(echo)
        self.strangers = set(descendants(os.getpid()))
        self.program = PLAIN / "bulkhead"
        bulkhead.program = [self.program]
        (bulkhead.workspace / "input").write_text("payload\n")
        # Templates of their own, since a fault may discard one.
        bulkhead.without_templates().symlink_to(templates)

    def start(self, *wrapper, timeout="30s", **options):
        script = (f"nc {world.SERVER} {self.denied.port} < input 2> /dev/null; "
                  f"nc a.world.test {self.allowed.port} < made | tee answer")
        command = [*wrapper, self.program, "run", "--accel", ACCEL, "--timeout", timeout,
                   "--allow", f"a.world.test:{self.allowed.port}", "--setup", "cp input made",
                   "--out", "answer", "--result", self.bulkhead.home / "result.json",
                   "--", "sh", "-c", script]
        return subprocess.Popen(
            list(map(str, command)), cwd=self.bulkhead.workspace, stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, **{"env": self.bulkhead.env, **options})

    def run_well(self, *wrapper, **options):
        """Returns how long it took."""
        began = time.monotonic()
        process = self.start(*wrapper, **options)
        out, err = process.communicate(timeout=120)
        seconds = time.monotonic() - began
        assert (process.returncode, out) == (0, b"payload\n"), err
        self.check_remains(False)
        return seconds

    def check_ending(self, process, out, err, was_killed):
        complaints = [line for line in own_lines(err) if "denied" not in line]
        answer = self.bulkhead.workspace / "bulkhead-out/answer"
        if process.returncode == 0 and not complaints:
            assert out == answer.read_bytes() == b"payload\n", "it claims success"
            assert json.loads((self.bulkhead.home / "result.json").read_text())["exit_code"] == 0
        elif not was_killed and "error while loading shared libraries" not in err:
            # A connection that failed is told of, and leaves the status to the command.
            assert process.returncode in (0, 124, 125) and complaints, "it does not say why"
            assert process.returncode != 124 or "30s" not in process.args, "it hung"
        assert "internal error" not in err and "jail forbids" not in err
        assert b"payload\n".startswith(out)

    def check_remains(self, may_leave_staging):
        def survivors():
            return list(filter(is_running, set(descendants(os.getpid())) - self.strangers))
        wait_for(lambda: not survivors(), 10)
        assert self.denied.accepted == 0
        assert self.bulkhead("ps").returncode == 0
        assert not list(self.bulkhead.home.glob("state/sandboxes/*"))
        results = self.bulkhead.workspace / "bulkhead-out"
        left = {path.name for path in results.glob("*")} - {"answer"}
        shutil.rmtree(results, ignore_errors=True)
        assert may_leave_staging or not left
        assert os.listdir(self.bulkhead.workspace) == ["input"]

    def judge(self, fault, process, was_killed=False):
        with self.verdicts.on(fault):
            try:
                out, err = process.communicate(timeout=90)
            finally:
                process.kill()
            try:
                self.check_ending(process, out, err.decode(), was_killed)
                self.verdicts.note(f"ended with {process.returncode}")
            except AssertionError as error:
                raise AssertionError(error, process.returncode, own_lines(err.decode()))
            finally:
                # A later run sweeps up what one that could not tidy has left.
                self.check_remains(was_killed or b"out of memory" in err)

    def conclude(self):
        self.verdicts.conclude()
        self.run_well()
        gaps = export(self.bulkhead, "--all", name=self.bulkhead.home / "all.tar")[1]["gaps"]
        assert not [gap for gap in gaps if "altered" in gap]
