"""Hosts unlike the one that runs the tests, as far as a mount namespace can play them."""
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import prepare
from support.images import is_real_root
from support.limits import slow
from support.product import NOBODY, PLAIN, assert_refused
from support.servers import echo


def checks(bulkhead, *options, **popen):
    report = json.loads(bulkhead("doctor", "--json", *options, **popen).stdout)
    return {each["name"]: (each["status"], each["detail"]) for each in report["checks"]}


def qemu_without(prefix, *machines):
    """This host's QEMU, installed as RHEL's is. It knows those machines by other names only."""
    program = Path(shutil.which("qemu-system-x86_64")).read_bytes()
    for name in machines:
        program = program.replace(name + b"\0", b"x" + name[1:] + b"\0")
    (prefix / "libexec").mkdir()
    (prefix / "libexec/qemu-kvm").write_bytes(program)
    (prefix / "libexec/qemu-kvm").chmod(0o755)
    return f"""mount --bind {prefix}/libexec /usr/libexec
        mount --bind /dev/null {shutil.which("qemu-system-x86_64")}"""


@pytest.mark.parametrize("release, advice", [
    ("ID=ubuntu\nID_LIKE=debian", "(sudo apt-get install qemu-system-x86)"),
    ('ID=linuxmint\r\nID_LIKE="ubuntu"\r\n', "(sudo apt-get install qemu-system-x86)"),
    ("NAME=debian\nID=fedora", "(sudo dnf install qemu-system-x86-core)"),
    ('ID="rocky"\nID_LIKE="rhel centos fedora"', "(sudo dnf install qemu-kvm-core)"),
    ("ID='opensuse-leap'\nID_LIKE='suse opensuse'", "(sudo zypper install qemu-x86 qemu-microvm)"),
    ("ID=manjaro\nID_LIKE=arch", "(sudo pacman -S qemu-system-x86)"),
    ("", "(on Debian: sudo apt-get install qemu-system-x86)")])
def test_a_missing_program_is_named_as_the_distribution_does(bulkhead, scratch, network, release,
                                                             advice):
    (scratch / "os-release").write_text(release)
    bulkhead.after_mounting(f"mount --bind {scratch}/os-release /etc/os-release; PATH=/nowhere")
    assert_refused(bulkhead.run("true"), advice)


def test_a_static_busybox_is_found_under_suses_name(bulkhead, scratch):
    shutil.copy(shutil.which("busybox"), scratch / "busybox-static")
    shutil.copy("/bin/true", scratch / "busybox")
    bulkhead.env["PATH"] = f"{scratch}:{os.environ['PATH']}"
    assert checks(bulkhead)["busybox"] == ("ok", f"{scratch}/busybox-static")


def test_doctor_gives_the_udev_rule_to_a_user_who_may_not_open_kvm(bulkhead, scratch, network):
    if not is_real_root():
        pytest.skip("needs a second user")
    bulkhead.program = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                        shutil.copy(PLAIN / "bulkhead", scratch)]
    # A plain file stands for the device, and this machine's own is out of sight.
    bulkhead.after_mounting("""mount -t tmpfs dev /dev; mknod -m 666 /dev/null c 1 3
                               install -m 660 /dev/null /dev/kvm""")
    words = shlex.split(checks(bulkhead)["kvm: on a CI runner"][1])
    assert 'KERNEL=="kvm", MODE="0666"' in words and "udevadm" in words


def test_doctor_runs_a_job_and_says_why_it_cannot(bulkhead, scratch):
    if prepare.ACCEL == "tcg" and checks(bulkhead)["kvm"][0] == "ok":
        pytest.skip("it would use KVM, which the tests leave alone")
    status, detail = checks(bulkhead, "--run")["sandbox"]
    assert status == "ok" and "from a template" in detail
    assert bulkhead.events("start") and not list((bulkhead.home / "cache/trials").iterdir())
    # It is there, so only a run shows that it does not work.
    shutil.copy("/bin/false", scratch / "mke2fs")
    bulkhead.env["PATH"] = f"{scratch}:{os.environ['PATH']}"
    bulkhead.without_templates()
    assert bulkhead("doctor").returncode == 0
    doctor = bulkhead("doctor", "--run")
    assert doctor.returncode == 1 and re.search(b"missing +sandbox .*disk", doctor.stdout)


@slow("it boots anew, and `./dev test --hosts` runs it")
def test_a_qemu_like_rhels_runs_guests_on_q35(bulkhead, scratch, serve):
    bulkhead.after_mounting(qemu_without(scratch, b"microvm-machine"))
    bulkhead.without_templates()
    found = checks(bulkhead)
    assert found["qemu-system-x86_64"] == ("ok", "/usr/libexec/qemu-kvm")
    assert found["qemu: machine"][1].startswith("q35")
    server = serve(echo)
    (bulkhead.workspace / "in").write_text("there and back\n")
    for restored in False, True:
        result = bulkhead.shell(
            f"ls -d /sys/bus/pci/drivers/virtio-pci/0* >&2 && nc a.world.test {server.port} <in",
            "--allow", f"a.world.test:{server.port}", "--result", scratch / "result")
        assert result.stdout == b"there and back\n", result.stderr
        assert json.loads((scratch / "result").read_text())["restored"] == restored


def test_a_qemu_with_no_fit_machine_is_refused_at_once(bulkhead, scratch, network):
    bulkhead.after_mounting(qemu_without(scratch, b"microvm-machine", b"q35"))
    assert_refused(bulkhead.run("true"), "qemu-kvm has neither the microvm nor the q35")
    assert checks(bulkhead)["qemu: machine"][0] == "missing"
    assert not (bulkhead.home / "state/events").exists()
