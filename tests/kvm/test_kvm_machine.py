"""What a guest can reach of the host's kernel, and what a QEMU that holds /dev/kvm can."""
import os
import re
from pathlib import Path

import pytest

from support.kept import inside, qemu_of, record_of
from support.kvm import SHAPE, assert_runs_kvm_unprivileged, status_of
from support.product import children, own_lines

# Bits of CPUID leaf 0x40000001, from Linux's kvm_para.h.
CLOCK, NO_IO_DELAY, CLOCK2, UNHALT, STABLE_CLOCK = (1 << bit for bit in (0, 1, 3, 7, 24))
SVM = 1 << 2


def cpuid(box, leaf):
    return [int(each) for each in inside(box, "box", f"./guest-cpuid {leaf}").split()]


def test_the_guest_is_offered_only_a_clock_and_a_wake_up_call(box):
    assert cpuid(box, 0x40000001)[0] == CLOCK | NO_IO_DELAY | CLOCK2 | UNHALT | STABLE_CLOCK


def test_the_guest_cannot_run_guests_though_the_host_would_let_it(box):
    assert Path("/sys/module/kvm_amd/parameters/nested").read_text() == "1\n"
    assert not cpuid(box, 0x80000001)[2] & SVM


def test_what_this_processor_lacks_anyway_or_no_guest_can_see_is_turned_off_too(box):
    line = Path(f"/proc/{qemu_of(box, 'box')}/cmdline").read_text()
    assert {"vmx=off", "pmu=off", "intel-pt=off", "sgx=off", "kvm-pv-enforce-cpuid=on", "smm=off",
            "pit=off", "pic=off", "apic-common.vapic=off"} <= set(re.split("[,\0]", line))


def test_the_boot_finds_a_real_time_clock_and_no_io_apic_in_the_hosts_kernel(box):
    log = inside(box, "box", "./busybox dmesg")
    assert "registered as rtc0" in log
    assert "IOAPIC[0]: apic_id 0, version 32" in log  # QEMU's; the kernel's has version 17


def test_every_process_is_jailed_and_only_qemu_has_the_device(box):
    jailed = children(record_of(box, "box")["pid"])
    assert set(jailed) == {"qemu-system-x86", "bulkhead-gate", "bulkhead-inspec", "bulkhead-courie"}
    for name, pid in jailed.items():
        for thread in os.listdir(f"/proc/{pid}/task"):
            status = status_of(thread)
            assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")
            assert int(status["CapPrm"], 16) == 0
        assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
        devices = {each.name for each in Path(f"/proc/{pid}/root").glob("dev/*")}
        assert devices - {"null", "urandom"} == ({"kvm"} if name == "qemu-system-x86" else set())


@pytest.mark.parametrize("missing", ["namespaces", "landlock"])
def test_kvm_works_with_a_layer_of_the_jails_missing(box, bulkhead, missing):
    bulkhead.lacking(missing)
    process = bulkhead.start_shell("echo ready; sleep 1000", *SHAPE, "--name", "less")
    qemu = children(process.pid)["qemu-system-x86"]
    assert_runs_kvm_unprivileged(qemu)
    assert status_of(qemu)["Seccomp"] == "2"
    jail = bulkhead.events("start")[0]["jail"]
    assert (jail["namespaces"], jail["landlock_abi"] > 0) == (missing != "namespaces",
                                                              missing != "landlock")


def test_a_user_outside_the_group_is_told_what_to_do(bulkhead):
    bulkhead.program[bulkhead.program.index("--init-groups")] = "--clear-groups"
    result = bulkhead.run("--no-workspace", "true")
    assert result.returncode == 125 and "join its group" in own_lines(result.stderr)[0]
