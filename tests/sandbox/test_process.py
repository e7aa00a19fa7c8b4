"""A sandbox behaves like a local process."""
import json
import os
import pty
import signal
import subprocess
import time

import pytest

from support.product import ACCEL, assert_refused, own_lines
from support.servers import MIB, seeded_bytes


def result_of(bulkhead):
    return json.loads((bulkhead.workspace / "result.json").read_text())


def test_the_guest_is_the_machine_that_was_asked_for(bulkhead):
    bulkhead.env.update(PASSED="from the host", NOT_PASSED="private")
    result = bulkhead.shell("""
        uname -n; nproc; pwd; date +%s; awk '/MemTotal/ { print $2 }' /proc/meminfo
        echo "$PASSED|$NOT_PASSED|$SET|$HOME"; stat -c %a /tmp; cat; echo text > /dev/stdout
        touch /bin/writable && ls /sys/class/net /dev/pts/ptmx | xargs
        """, "--cpus", 2, "--memory", "256M", "-e", "PASSED", "-eSET=a=b c", "-e", "HOME=/tmp",
                            input=b"not passed without -i")
    name, cpus, directory, clock, memory, *rest = result.stdout.decode().splitlines()
    assert (name, cpus, directory) == (bulkhead.events()[0]["sandbox"][:12], "2", "/workspace")
    assert abs(int(clock) - time.time()) < 30 and 150_000 < int(memory) < 262_144
    assert rest == ["from the host||a=b c|/tmp", "1777", "text",
                    "/dev/pts/ptmx /sys/class/net: eth0 lo"]
    if ACCEL == "kvm":
        assert result.stderr == ""
    else:
        warning, = result.stderr.splitlines()
        assert warning.startswith("bulkhead: warning") and "no security boundary" in warning


@pytest.mark.skipif(ACCEL != "tcg", reason="only an emulated guest boots on one processor")
def test_further_emulated_processors_wait_until_the_kernel_has_patched_itself(bulkhead):
    """Otherwise about one boot in a hundred panics on an old QEMU, at a leftover int3."""
    result = bulkhead.shell("nproc; dmesg", "--cold", "--cpus", 3)
    count, _, log = result.stdout.decode().partition("\n")
    by_the_kernel, _, by_init = log.partition("Run /init as init process")
    assert count == "3" and "Processor 2" in by_init
    assert "Total of 1 processors activated" in by_the_kernel


def test_streams_are_separate_and_byte_exact(bulkhead):
    data = seeded_bytes(8 * MIB)
    result = bulkhead.shell("tee /tmp/copy; cat /tmp/copy >&2; exit 42", "-qi", "--result",
                            "result.json", input=data)
    assert result.returncode == 42
    assert result.stdout == data and result.stderr.encode(errors="surrogateescape") == data
    report = result_of(bulkhead)
    assert (report["schema"], report["outcome"], report["exit_code"], report["denials"]) == (
        1, "exited", 42, [])
    assert 0 < report["timings"]["boot_ms"] < report["timings"]["total_ms"]


def test_arguments_arrive_unchanged(bulkhead):
    arguments = ["", "a b", "--timeout", "$x\n'\"", "é", "x" * 100_000]
    result = bulkhead.run("printf", r"%s\0", *arguments)
    assert result.stdout.decode().split("\0")[:-1] == arguments


def test_order_is_kept_when_both_streams_go_to_one_file(bulkhead):
    result = bulkhead.shell("for i in $(seq 200); do echo $i; echo $i >&2; done", "-q",
                            stderr=subprocess.STDOUT)
    assert result.stdout.split() == [b"%d" % (i // 2) for i in range(2, 402)]


def test_a_reader_that_waits_holds_the_command_back_and_one_that_leaves_ends_it(bulkhead):
    process = bulkhead.start_shell("""echo ready; yes & sleep 2
        awk '/wchar/ { print $2 }' /proc/$!/io >&2; wait $!""", "-q")
    assert int(process.stderr.readline()) < 2 * MIB
    process.stdout.close()
    assert process.wait(60) == 128 + signal.SIGPIPE


def test_it_ends_with_the_command_despite_open_input_and_leftovers(bulkhead):
    process = bulkhead.start_shell("sleep 1000 & setsid sleep 1000 & echo ready", "-i",
                                   stdin=subprocess.PIPE)
    assert process.wait(60) == 0


@pytest.mark.parametrize("command, status, words", [
    (["no-such-program"], 127, "not found"),
    (["/etc/passwd"], 126, "Permission denied"),
])
def test_a_command_that_cannot_start(bulkhead, command, status, words):
    assert_refused(bulkhead.run(*command), command[0], words, status=status)


def test_signals_are_passed_on(bulkhead):
    process = bulkhead.start_shell("""trap 'echo got it' USR1; echo ready
        while :; do sleep 1; done 2>/dev/null""", "--result", "result.json")
    process.send_signal(signal.SIGUSR1)
    assert process.stdout.readline() == b"got it\n"
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM
    assert (result_of(bulkhead)["outcome"], result_of(bulkhead)["signal"]) == ("signalled", 15)


def test_insisting_ends_a_command_that_ignores_signals(bulkhead):
    process = bulkhead.start_shell("trap '' TERM; echo ready; sleep 1000")
    process.send_signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.5)
    while process.poll() is None:
        process.send_signal(signal.SIGTERM)
        time.sleep(0.1)
    assert process.returncode == 128 + signal.SIGTERM


def test_the_host_keeps_the_deadline_even_if_nobody_reads(bulkhead):
    process = bulkhead.spawn("run", "--accel", ACCEL, "--timeout", "8s", "--result", "result.json",
                             "yes")
    assert process.wait(60) == 124
    assert own_lines(process.stderr.read().decode()) == ["bulkhead: timed out after 8 s"]
    assert result_of(bulkhead)["outcome"] == "timeout"


def test_the_deadline_covers_the_boot(bulkhead):
    assert bulkhead.run("--timeout", "0.1s", "true").returncode == 124


def test_a_guest_that_dies_is_our_failure_not_the_commands(bulkhead):
    result = bulkhead.shell("echo c > /proc/sysrq-trigger", "--result", "result.json")
    assert_refused(result, "the VM stopped", "Kernel panic")
    assert result_of(bulkhead)["outcome"] == "error"


def test_output_that_cannot_be_written_is_our_failure(bulkhead):
    with open("/dev/full", "wb") as full:
        assert_refused(bulkhead.run("echo", "lost", stdout=full), "No space left")


def test_p10_a_terminal_gets_colours_but_no_commands(bulkhead):
    ours, theirs = pty.openpty()
    bulkhead.run("printf", r"\033[31mred\033]52;c;ZXZpbA==\007\033[6n.", stdout=theirs)
    assert os.read(ours, 100) == b"\033[31mred."
