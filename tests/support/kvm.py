"""For the tests on the emulated host. They run as root, and the programs under test do not."""
import json
import os
from pathlib import Path

import prepare
from kvm_host import AS_USER, give_to_user
from support.product import PLAIN, Bulkhead

PATIENCE = 300  # a cold start takes half a minute there, and longer on a busy machine
# The shape of most sandboxes, so that they can share a template.
SHAPE = ["--image", "debian", "--memory", "256M"]


class UsersBulkhead(Bulkhead):
    """The plain build, run by that host's user, who owns whatever a test puts in the workspace."""

    def __init__(self, scratch):
        super().__init__(scratch / "home", scratch / "workspace")
        self.program, self.timeout = [*AS_USER, PLAIN / "bulkhead"], PATIENCE
        self.workspace.mkdir()
        (self.home / "state").mkdir(parents=True)
        (self.home / "cache").symlink_to(prepare.HOME / "cache")
        (self.home / "state/images").symlink_to(prepare.HOME / "state/images")
        give_to_user(scratch)

    def spawn(self, *arguments, **options):
        give_to_user(self.workspace)
        return super().spawn(*arguments, **options)

    def result_of(self, script, *arguments):
        """Of a run that must succeed under KVM: its output, and what `--result` says."""
        ran = self.shell(script, "--result", self.home / "result.json", *arguments)
        assert (ran.returncode, ran.stderr) == (0, "")
        result = json.loads((self.home / "result.json").read_text())
        assert result["accel"] == "kvm"
        return ran.stdout.decode(), result


def open_files(pid):
    return [os.readlink(each) for each in Path(f"/proc/{pid}/fd").iterdir()]


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def assert_runs_kvm_unprivileged(pid):
    status = status_of(pid)
    assert "anon_inode:kvm-vcpu:0" in open_files(pid)
    assert "0" not in status["Uid"].split() and int(status["CapPrm"], 16) == 0
