"""Every jail refuses what it should: without privileges, and with each optional layer missing."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import prepare
from support.product import unprivileged, PLAIN, assert_refused, children, is_running, wait_for

PROFILES = ["gate", "vmm", "unpacker", "converter", "sqfstar", "git", "inspector", "courier",
            "gpgv"]


def layers_here(bulkhead):
    return json.loads(bulkhead("doctor", "--json").stdout)["jail"]


def probe(scratch, profile, namespaces, landlock_abi):
    directory = scratch / "probe"
    directory.mkdir()
    program = shutil.copy(PLAIN / "tests/jail-probe", scratch)
    lines = subprocess.check_output([program, profile, str(namespaces), str(landlock_abi),
                                     directory], text=True, **unprivileged(directory))
    return dict(line.split() for line in lines.splitlines())


def test_every_probe_works_outside_a_jail(scratch, network):
    assert set(probe(scratch, "none", 0, 0).values()) == {"worked"}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("namespaces, landlock_abi", [(1, 99), (0, 99), (0, 2), (1, 0)], ids=[
    "all-layers", "no-namespaces", "no-namespaces-and-debian-12s-landlock", "no-landlock"])
def test_a_jail_refuses_all_but_its_own_descriptors(bulkhead, scratch, network, profile,
                                                    namespaces, landlock_abi):
    here = layers_here(bulkhead)
    if namespaces > here["namespaces"] or (landlock_abi and not here["landlock_abi"]):
        pytest.skip("this system lacks the layer")
    outcomes = probe(scratch, profile, namespaces, min(landlock_abi, here["landlock_abi"]))
    assert outcomes.pop("use_own_descriptor") == "worked"
    assert {name: how for name, how in outcomes.items() if how != "refused"} == {}


@pytest.mark.parametrize("profile", ["gate", "inspector", "courier"])
def test_seccomp_alone_holds_those_with_sockets(scratch, network, profile):
    outcomes = probe(scratch, profile, 0, 0)
    assert [name for name, how in outcomes.items() if how != "refused"] == ["use_own_descriptor"]


@pytest.mark.parametrize("missing", [[], ["namespaces"], ["landlock"]], ids=str)
def test_a_user_without_privileges_runs_a_sandbox(bulkhead, scratch, missing):
    here = layers_here(bulkhead)
    if not here["namespaces"] or not here["landlock_abi"]:
        pytest.skip("this system lacks a layer already")
    for name in "bulkhead", "bulkhead-gate", "bulkhead-init", "bulkhead-unpacker":
        shutil.copy(PLAIN / name, scratch)
    bulkhead.program = [shutil.copy(PLAIN / "tests/older-system", scratch), *missing, "--",
                        scratch / "bulkhead"]
    (bulkhead.home / "cache").unlink()
    shutil.copytree(prepare.KERNEL_ENTRY, bulkhead.home / "cache/kernels/default")
    subprocess.check_call(["git", "init", "-q", bulkhead.workspace])
    (bulkhead.workspace / "in").write_text("there and back")
    user = unprivileged(bulkhead.home, bulkhead.workspace)
    result = bulkhead.shell("cp in out; ping -c1 198.19.255.1", "--out", "out", **user)
    assert result.returncode == 0, result.stderr
    assert (bulkhead.workspace / "bulkhead-out/out").read_text() == "there and back"
    jail = bulkhead.events("start")[0]["jail"]
    assert (jail["namespaces"], jail["landlock_abi"] > 0) == ("namespaces" not in missing,
                                                              "landlock" not in missing)
    tar = subprocess.check_output(["tar", "-c", "in"], cwd=bulkhead.workspace)
    assert bulkhead("image", "import", "-", "tiny", input=tar, **user).returncode == 0


def test_nothing_starts_where_files_cannot_be_protected(bulkhead):
    bulkhead.lacking("namespaces", "landlock")
    assert_refused(bulkhead.run("--no-workspace", "true"), "neither Landlock nor", "doctor")
    doctor = bulkhead("doctor")
    assert doctor.returncode == 1 and b"missing  jail: landlock" in doctor.stdout


def test_the_running_processes_are_confined(bulkhead):
    bulkhead.env["A_SECRET"] = "hunter2"
    process = bulkhead.start_shell("echo ready; sleep 100")
    jailed = children(process.pid)
    assert set(jailed) == {"bulkhead-gate", "qemu-system-x86"}
    for pid in jailed.values():
        status = dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text()
                      .splitlines() if ":\t" in line)
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
        assert os.getsid(pid) == pid
        assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()
        if bulkhead.events("start")[0]["jail"]["namespaces"]:
            assert os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net")
            assert not Path(f"/proc/{pid}/root/etc/passwd").exists()


@pytest.mark.parametrize("profile", ["vmm", "sqfstar", "git"])
def test_p7_a_program_that_executes_from_a_thread_still_dies_with_its_parent(profile):
    with subprocess.Popen([PLAIN / "tests/jail-orphan", profile], env={"PATH": PLAIN / "tests"},
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        outcome = parent.stdout.readline()
        [jailed] = children(parent.pid).values()
        parent.send_signal(signal.SIGKILL)
        wait_for(lambda: not is_running(jailed), patience=5)
    assert outcome == b"refused\n"


def test_p8_without_namespaces_qemu_has_no_directory_left_when_the_command_starts(bulkhead):
    bulkhead.lacking("namespaces")
    for _ in "booted", "restored":
        process = bulkhead.start_shell("echo ready; sleep 100")
        qemu = children(process.pid)["qemu-system-x86"]
        variables = Path(f"/proc/{qemu}/environ").read_text().split("\0")[:-1]
        temporary = Path(dict(each.split("=", 1) for each in variables)["TMPDIR"])
        assert temporary.parent.exists() and not temporary.exists()
