"""Starts the programs under test, and looks at them from outside."""
import hashlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from prepare import ACCEL, BUILD

PLAIN = BUILD / "plain"
SANITIZED = BUILD / "sanitize"
TIMEOUT = 120
NOBODY = 65534


def wait_for(condition, patience=30):
    deadline = time.monotonic() + patience
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return outcome


def children(pid):
    """By program name."""
    pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {Path(f"/proc/{each}/comm").read_text().strip(): int(each) for each in pids}


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Bulkhead:
    """With a home of its own, and a workspace as its working directory."""

    def __init__(self, home, workspace):
        self.home, self.workspace = home, workspace
        self.program = [SANITIZED / "bulkhead"]
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "BULKHEAD_HOME": str(home),
                    "ASAN_OPTIONS": "exitcode=99", "UBSAN_OPTIONS": "exitcode=99",
                    "BULKHEAD_DEBIAN_MIRROR": str(home / "no-mirror")}
        self.started, self.tasks, self.detached, self.timeout = [], [], [], TIMEOUT

    def lacking(self, *features):
        self.program = [PLAIN / "tests/older-system", *features, "--", *self.program]

    def after_mounting(self, script):
        """Runs it in a mount namespace that the script has prepared. Needs the tests' world."""
        self.program[:0] = ["unshare", "--mount", "sh", "-ec", f'{script}\nexec "$@"', "-"]

    def without_templates(self):
        """Keeps the rest of the shared cache, and returns where templates will be."""
        cache = self.home / "cache"
        shared = cache.readlink()
        cache.unlink()
        cache.mkdir()
        for path in shared.iterdir():
            if path.stem != "templates":
                (cache / path.name).symlink_to(path)
        return cache / "templates"

    def spawn(self, *arguments, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                   "stderr": subprocess.PIPE, "cwd": self.workspace, "env": self.env, **options}
        self.started.append(subprocess.Popen([*self.program, *map(str, arguments)], **options))
        return self.started[-1]

    def __call__(self, *arguments, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.spawn(*arguments, **options)
        out, err = process.communicate(input, self.timeout)
        return subprocess.CompletedProcess(arguments, process.returncode, out, (err or b"").decode(
            errors="surrogateescape"))

    def run(self, *arguments, **options):
        return self("run", "--accel", ACCEL, *arguments, **options)

    def shell(self, script, *arguments, **options):
        return self.run(*arguments, "--", "sh", "-c", script, **options)

    def start_shell(self, script, *arguments, **options):
        """Returns once the script has printed its first line, `ready`."""
        process = self.spawn("run", "--accel", ACCEL, *arguments, "--", "sh", "-c", script,
                             **options)
        assert process.stdout.readline() == b"ready\n", process.stderr.read()
        return process

    def detach(self, *arguments):
        """Returns the ID."""
        result = self.run("-d", *arguments)
        assert result.returncode == 0, result.stderr
        self.detached.append(result.stdout.decode().strip())
        return self.detached[-1]

    def events(self, kind=None):
        logs = sorted((self.home / "state/events").iterdir(), key=os.path.getmtime)
        events = [json.loads(line) for line in logs[-1].read_text().split("\n")[:-1]]
        return [event for event in events if kind in (None, event["event"])]

    def end_all(self):
        if self.detached:
            self("rm", "--force", *self.detached)
        for process in self.started:
            if process.poll() is None:
                process.send_signal(signal.SIGKILL)
                process.wait()
        for task in self.tasks:  # as Nomad does, so that each removes its sandboxes
            task.terminate()
            task.send_signal(signal.SIGCONT)
            task.wait(self.timeout)


def unprivileged(*directories):
    """For subprocess. Where root is only mapped from a user, we have no privilege to lose."""
    if os.getuid() != 0 or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        return {}
    for directory in directories:
        subprocess.check_call(["chown", "-R", f"{NOBODY}:{NOBODY}", directory])
    return {"user": NOBODY, "group": NOBODY, "extra_groups": []}


def own_lines(stderr):
    """Bulkhead's messages, without the warning about emulation."""
    return [line for line in stderr.splitlines()
            if line.startswith("bulkhead:") and "no security boundary" not in line]


def assert_refused(result, *words, status=125):
    assert result.returncode == status, result.stderr
    line, = own_lines(result.stderr)
    for word in words:
        assert word in line


def image_record(store, name):
    """And the file that it names."""
    record = json.loads((store / f"{hashlib.sha256(name.encode()).hexdigest()}.json").read_text())
    return record, store / f"{record['digest'].removeprefix('sha256:')}.squashfs"
