"""What `exec` reports and offers, and how a timeout ends a command."""
import json
import subprocess

import pytest

from support.kept import inside, succeed
from support.product import ACCEL, own_lines, wait_for


@pytest.fixture
def box(bulkhead):
    return bulkhead.detach("--name", "w")


def test_each_exec_is_told_of_its_denials_even_repeated_ones(bulkhead, box, scratch):
    for _ in range(2):
        result = bulkhead("exec", "--result", scratch / "result", "w", "sh", "-c",
                          "nc 192.0.2.7 22; nc 192.0.2.7 22")
        line, = own_lines(result.stderr)
        assert "--allow 192.0.2.7:22" in line
        denial, = json.loads((scratch / "result").read_text())["denials"]
        assert (denial["count"], denial["allow"]) == (2, "192.0.2.7:22")
    result = bulkhead("exec", "--result", scratch / "result", "w", "true")
    assert result.stderr == "" and json.loads((scratch / "result").read_text())["denials"] == []


def test_a_detached_command_goes_on_in_the_directory_that_it_was_given(bulkhead, box):
    inside(bulkhead, "w", "mkdir sub; mkfifo go")
    result = succeed(bulkhead, "exec", "-d", "-w", "sub", "w", "sh", "-c",
                     "read word < ../go; seq 100000; echo $word $PWD > ../done")
    assert (result.stdout, result.stderr) == (b"", "")
    inside(bulkhead, "w", "echo now > go")
    assert wait_for(lambda: bulkhead("exec", "w", "cat", "done").stdout) == b"now /workspace/sub\n"
    for arguments, status, words in [(["-d", "w", "nothing"], 127, "not found"),
                                     (["-w", "/none", "w", "true"], 125, "cannot enter /none"),
                                     (["-dit", "w", "sh"], 125, "drop -i and -t")]:
        result = bulkhead("exec", *arguments)
        assert result.returncode == status and words in result.stderr


def test_an_error_has_a_code_in_the_result(bulkhead, box, scratch):
    def code(*arguments):
        bulkhead(arguments[0], "--result", scratch / "result", *arguments[1:])
        return json.loads((scratch / "result").read_text())["error_code"]
    assert code("exec", "nobody", "true") == "not-found"
    assert code("run", "--accel", ACCEL, "-d", "--name", "w") == "exists"
    assert code("run", "--cpus", "many", "true") == "invalid"
    assert code("start", "w", "true") == "busy"
    succeed(bulkhead, "stop", "w")
    assert code("exec", "w", "true") == "not-running"
    succeed(bulkhead, "quarantine", "w")
    assert code("start", "w") == "quarantined"
    succeed(bulkhead, "release", "w")


@pytest.mark.parametrize("trap, report", [("'echo tidied >> report; exit 0'", "half\ntidied\n"),
                                          ("''", "half\n")], ids=["obeys", "ignores"])
def test_a_timeout_sends_sigterm_and_still_delivers_results(bulkhead, trap, report):
    assert bulkhead.run("true").returncode == 0
    result = bulkhead.shell(f"trap {trap} TERM; echo half > report; while :; do sleep 1; done",
                            "--timeout", "4s", "--out", "report")
    assert result.returncode == 124 and "timed out" in result.stderr
    assert (bulkhead.workspace / "bulkhead-out/report").read_text() == report


def test_a_guest_has_10_seconds_after_a_timeout_to_send_its_results(bulkhead):
    assert bulkhead.run("true").returncode == 0
    result = bulkhead.shell("truncate -s 7G big; sleep 600", "--timeout", "3s", "--out", "big")
    assert result.returncode == 124 and "within 10 s" in result.stderr
    assert not (bulkhead.workspace / "bulkhead-out").exists()


def test_an_exec_that_times_out_is_asked_first_too(bulkhead, box):
    result = bulkhead("exec", "--timeout", "2s", "w", "sh", "-c",
                      "trap 'echo tidied; exit 0' TERM; while :; do sleep 1; done")
    assert (result.returncode, result.stdout) == (124, b"tidied\n")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_an_exec_ends_if_its_sandbox_takes_the_rest_of_its_output_along(bulkhead, box, stream):
    other = {"stdout": "stderr", "stderr": "stdout"}[stream]
    unread = bulkhead.spawn("exec", "w", "sh", "-c", f"exec yes > /dev/{stream}",
                            **{other: subprocess.DEVNULL})
    is_stalled = ("p=$(pidof yes) && a=$(cat /proc/$p/io) && sleep 1 && "
                  '[ "$a" = "$(cat /proc/$p/io)" ]')
    wait_for(lambda: bulkhead("exec", "w", "sh", "-c", is_stalled).returncode == 0)
    inside(bulkhead, "w", "killall yes")
    wait_for(lambda: bulkhead("exec", "w", "pidof", "yes").returncode == 1)
    inside(bulkhead, "w", "sync")  # as the ended command's worker does, before its last word
    succeed(bulkhead, "rm", "-f", "w")
    unread.communicate(timeout=30)
    assert unread.returncode == 125


def test_output_that_has_left_the_sandbox_outlasts_it_for_a_slow_reader(bulkhead, box):
    slow = bulkhead.spawn("exec", "w", "sh", "-c", "head -c 250000 /dev/zero; touch done; exit 7")
    wait_for(lambda: bulkhead("exec", "w", "test", "-e", "done").returncode == 0)
    inside(bulkhead, "w", "sleep 1; sync")
    succeed(bulkhead, "rm", "-f", "w")
    assert slow.communicate(timeout=30) == (bytes(250000), b"") and slow.returncode == 7
