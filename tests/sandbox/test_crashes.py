"""No unclean end makes `apply` change what the guest did not (P11)."""
import json
import os
import signal

import pytest

from support.kept import (files_of, inside, kill_everything, qemu_of, record_of, start, succeed)
from support.product import ACCEL, assert_refused, own_lines, wait_for
from support.repositories import write

FILES = {f"src/{number}.c": f"int n{number};\n" * 500 for number in range(20)}
MISSING = "writes may be missing"


@pytest.fixture
def project(bulkhead):
    write(bulkhead.workspace, FILES)
    return bulkhead.workspace


def test_p11_a_killed_supervisor_changes_no_file_and_everyone_is_told(bulkhead, project):
    bulkhead.detach("--name", "w")
    kill_everything(bulkhead, "w")
    assert record_of(bulkhead, "w")["writes_may_be_missing"]
    assert MISSING in bulkhead("ps").stdout.decode()
    diff = succeed(bulkhead, "diff", "w")
    assert diff.stdout == b"" and MISSING in diff.stderr
    assert MISSING in succeed(bulkhead, "apply", "-q", "w").stderr
    assert files_of(project) == FILES


@pytest.mark.parametrize("script, options", [
    ("echo c > /proc/sysrq-trigger", []),
    ("storm() { storm | storm & }; storm 2> /dev/null; sleep 600",
     ["--timeout", "8s", "--memory", "192M"])], ids=["panic", "fork storm"])
def test_p11_a_guest_that_dies_early_changes_no_file(bulkhead, project, script, options):
    assert bulkhead.shell(script, "--name", "w", *options).returncode in (124, 125, 137)
    assert succeed(bulkhead, "diff", "w").stdout == b""
    succeed(bulkhead, "apply", "w")
    assert files_of(project) == FILES


def test_p11_after_a_crash_what_may_be_a_lost_write_is_applied_only_by_name(bulkhead, project):
    write(project, {"old/a": "a", "old/b": "b", "to-file/c": "c"})
    before = files_of(project)
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", """: > src/0.c; rm src/1.c; truncate -s 1000 src/2.c; echo new > src/3.c
                             rm -r old to-file; echo file > to-file; touch empty""")
    kill_everything(bulkhead, "w")
    listed = json.loads(succeed(bulkhead, "diff", "--json", "w").stdout)
    assert listed["writes_may_be_missing"]
    assert {each["path"] for each in listed["changes"] if "may-be-lost-write" in each["flags"]} == {
        "src/0.c", "src/1.c", "src/2.c", "old/a", "old/b", "to-file/c"}
    assert "src/1.c" in succeed(bulkhead, "apply", "w").stderr
    succeed(bulkhead, "apply", "w", "src")
    assert files_of(project) == {**before, "src/3.c": "new\n", "empty": ""}
    succeed(bulkhead, "apply", "w", "src/0.c", "src/1.c", "old")
    after = files_of(project)
    assert after["src/0.c"] == "" and after["src/2.c"] == FILES["src/2.c"]
    assert not {"src/1.c", "old/a", "old/b"} & set(after)


def test_p11_a_file_that_a_crash_emptied_stays_in_doubt_after_a_clean_run(bulkhead, project):
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", ": > src/0.c")
    kill_everything(bulkhead, "w")
    assert MISSING in start(bulkhead, "w").stderr
    inside(bulkhead, "w", ": > src/1.c; rm src/2.c")
    succeed(bulkhead, "stop", "w")
    assert "writes_may_be_missing" not in record_of(bulkhead, "w")
    succeed(bulkhead, "apply", "w")
    expected = {**FILES, "src/1.c": ""}
    del expected["src/2.c"]
    assert files_of(project) == expected


def test_p11_a_halt_that_does_not_finish_is_reported(bulkhead, project):
    bulkhead.detach("--name", "w")
    os.kill(qemu_of(bulkhead, "w"), signal.SIGSTOP)
    result = bulkhead("stop", "--time", "100ms", "w")
    assert result.returncode == 125 and MISSING in own_lines(result.stderr)[-1]
    assert record_of(bulkhead, "w")["result"]["writes_may_be_missing"]


def test_a_halt_keeps_what_was_just_written_and_says_nothing(bulkhead, project):
    process = bulkhead.start_shell(
        "trap '' TERM; echo 9999 > /proc/sys/vm/dirty_expire_centisecs; echo last > src/0.c;"
        "echo ready; sleep 600", "--name", "w")
    assert own_lines(succeed(bulkhead, "stop", "--time", "100ms", "w").stderr) == []
    process.wait()
    assert own_lines(succeed(bulkhead, "apply", "w").stderr) == []
    assert files_of(project) == {**FILES, "src/0.c": "last\n"}


def test_what_the_first_command_wrote_reaches_the_disk_by_itself(bulkhead, project):
    """In seconds of the guest's, where Linux would take thirty."""
    bulkhead.start_shell("echo last > src/0.c; sleep 5; echo ready; sleep 600", "--name", "w")
    kill_everything(bulkhead, "w")
    succeed(bulkhead, "apply", "w")
    assert files_of(project) == {**FILES, "src/0.c": "last\n"}


def test_a_sandbox_that_is_killed_before_it_has_its_files_is_not_kept(bulkhead, project):
    bulkhead.spawn("run", "--accel", ACCEL, "--cold", "--name", "w", "true")
    wait_for(lambda: record_of(bulkhead, "w"))
    kill_everything(bulkhead, "w")
    assert_refused(bulkhead("apply", "w"), "no sandbox")
    assert files_of(project) == FILES


def test_a_tool_and_an_edit_outlast_a_kill_and_the_host_gets_exactly_the_edits(bulkhead, project):
    bulkhead.detach("--name", "w")
    inside(bulkhead, "w", """echo 'echo "$2" >> "$1"' > /bin/append; chmod +x /bin/append
                             append src/0.c first""")
    kill_everything(bulkhead, "w")
    start(bulkhead, "w")
    inside(bulkhead, "w", "append src/0.c second; append new third; rm src/1.c")
    succeed(bulkhead, "apply", "w")
    expected = {**FILES, "src/0.c": FILES["src/0.c"] + "first\nsecond\n", "new": "third\n"}
    del expected["src/1.c"]
    assert files_of(project) == expected
