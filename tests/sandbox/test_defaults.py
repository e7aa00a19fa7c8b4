"""What stock programs take for granted on a machine."""
import ctypes
import os
import subprocess
import time
from pathlib import Path

from support.kept import inside, record_of, start, succeed
from support.limits import slow
from support.product import wait_for

PIDFD_GETFD = 438

SURVEY = r"""
import os, resource, sys
print(*resource.getrlimit(resource.RLIMIT_NOFILE), len([os.dup(0) for _ in range(65000)]))
os.closerange(3, 65536)
print(*(os.environ[name] for name in "USER LOGNAME HOME SHELL LANG".split()))
print(*(open(f"/proc/sys/fs/inotify/max_user_{name}").read().strip()
        for name in ("watches", "instances")))
os.mkdir("/tmp/directory")
open("/tmp/file", "w").close()
entries = [entry for place in ("/tmp", "/usr", "/etc") for entry in os.scandir(place)]
print([entry.path for entry in entries if entry.inode() != os.lstat(entry).st_ino],
      len({os.lstat(entry).st_dev for entry in entries}))
"""


def test_limits_variables_and_the_root_are_as_on_a_real_machine(bulkhead, debian):
    bulkhead.detach(*debian, "--name", "box", "--memory", "256M")
    assert succeed(bulkhead, "exec", "-u", "nobody", "box", "python3", "-IS", "-c",
                   SURVEY).stdout.decode().splitlines() == [
        "65536 1048576 65000", "nobody nobody /nonexistent /bin/sh C.UTF-8", "1048576 8192", "[] 1"]
    assert succeed(bulkhead, "exec", "-u", "4321", "-e", "LANG=C", "-e", "LOGNAME=own", "box", "sh",
                   "-c", "echo $USER $LOGNAME $LANG").stdout == b"4321 own C\n"
    assert inside(bulkhead, "box", """
        echo $USER $SHELL $(printf café | wc -m)
        perl -e 'rename "/usr/share/base-files", "/renamed" or die $!'
    """) == "root /bin/bash 4\n"

    succeed(bulkhead, "stop", "box")
    succeed(bulkhead, "cp", "box:/renamed/dot.profile", "copied")
    start(bulkhead, "box")
    assert inside(bulkhead, "box", "test ! -e /usr/share/base-files; cat /renamed/dot.profile") == \
        (bulkhead.workspace / "copied").read_text() != ""


def wake_as_by_a_jump(supervisor):
    """This machine's clock is not ours to set. So check that the timer is one that a jump cancels,
    and make it expire instead."""
    infos = {path: path.read_text() for path in Path(f"/proc/{supervisor}/fdinfo").iterdir()}
    timer, = [path for path, info in infos.items()
              if "clockid: 0\n" in info and "settime flags: 03\n" in info]
    libc, process = ctypes.CDLL(None), os.pidfd_open(supervisor)
    copy = libc.syscall(PIDFD_GETFD, process, int(timer.name), 0)
    assert libc.timerfd_settime(copy, 0, (ctypes.c_long * 4)(0, 0, 0, 1), None) == 0
    os.close(copy)
    os.close(process)
    wait_for(lambda: "settime flags: 03\n" in timer.read_text())


def test_the_clock_follows_the_hosts_after_a_jump_and_after_a_release(bulkhead):
    bulkhead.detach("--name", "box")

    def lead(script=""):
        return int(inside(bulkhead, "box", f"{script}\ndate +%s").split()[-1]) - time.time()
    for wrong in -86400, 86400:
        assert abs(lead(f"date -s @{int(time.time()) + wrong}") - wrong) < 30
        wake_as_by_a_jump(record_of(bulkhead, "box")["pid"])
        assert abs(lead()) < 30
    assert lead(f"date -s @{int(time.time()) - 86400}") < -3600
    succeed(bulkhead, "quarantine", "box")
    succeed(bulkhead, "release", "box")
    assert abs(lead()) < 30


@slow("takes minutes")
def test_cpythons_test_os_passes_and_tmux_shows_utf_8(bulkhead, desktop):
    process = bulkhead.start_shell("""echo ready; cd /tmp; python3 -m test test_os
        TERM=xterm script -qc "tmux new 'echo café; sleep 3'" /dev/null""", *desktop, "-i",
                                   stdin=subprocess.PIPE)
    printed = process.stdout.read().decode()
    assert "SUCCESS" in printed and "café" in printed, printed + process.stderr.read().decode()
