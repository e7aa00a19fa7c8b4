"""Mistakes and missing pieces give one clear line and 125."""
import json
import os
import shutil
import subprocess

import pytest

import prepare
from support.product import assert_refused


@pytest.mark.parametrize("arguments, words", [
    ("run", ["no command", "uname"]),
    ("run --memroy 1G -- true", ["--memroy", "--memory?"]),
    ("run -x true", ["-x", "--help"]),
    ("run --memory", ["--memory SIZE"]),
    ("run --memory 512 true", ["--memory", "2G"]),
    ("run --memory lots true", ["--memory", "lots"]),
    ("run --cpus 0 true", ["--cpus", "above 0"]),
    ("run --cpus 999 true", ["--cpus", "255"]),
    ("run --timeout soon true", ["--timeout", "soon"]),
    ("run --accel fast true", ["auto, kvm or tcg"]),
    ("run --allow exa*.com true", ["--allow", "exa*.com"]),
    ("run --out ../up true", ["--out", "beneath /workspace"]),
    ("run --out .git/hooks true", [".git"]),
    ("run --out a --out-dir .git/x true", [".git", "--out-dir"]),
    ("run --workspace / true", ["home directory", "--no-workspace"]),
    ("run --workspace nowhere true", ["nowhere", "No such file"]),
    ("run --image debain true", ["debain", "image import"]),
    ("run --kernel /etc/passwd true", ["not a whole x86-64 Linux kernel"]),
    ("run --kernel /etc true", ["boot/vmlinuz"]),
    ("run --result no/dir/r.json true", ["--result", "no/dir"]),
    ("rnu", ["did you mean 'run'"]),
    ("image improt", ["did you mean 'image import'"]),
    ("image import only-one", ["FILE NAME"]),
    ("gate serve", ["--listen"]),
])
def test_wrong_usage(bulkhead, arguments, words):
    assert_refused(bulkhead(*arguments.split()), *words)


def test_wrong_usage_reaches_the_result_file(bulkhead):
    assert_refused(bulkhead.run("--memroy", "1G", "--result", "r.json", "--", "true"), "--memroy")
    result = json.loads((bulkhead.workspace / "r.json").read_text())
    assert (result["outcome"], result["exit_code"]) == ("error", 125)
    assert "--memroy" in result["error"]


def test_the_home_directory_is_no_workspace(bulkhead):
    assert_refused(bulkhead.run("true", cwd=bulkhead.home), "home directory")


def test_a_users_text_stays_text(bulkhead):
    assert_refused(bulkhead.run("--image", "a\033[2J\nb", "true"), r"a\x1b[2J\x0ab")


def test_every_command_has_help_with_an_example(bulkhead):
    overview = bulkhead("--help").stdout.decode()
    names = [line[:20].split() for line in overview.splitlines() if line.startswith("  ")]
    assert ["run"] in names
    for name in names:
        example = bulkhead(*name, "--help").stdout.decode().partition("Example:")[2]
        assert f"bulkhead {' '.join(name)}" in example


def test_a_missing_qemu_is_named_with_its_package(bulkhead):
    assert bulkhead("doctor").returncode == 0
    bulkhead.env["PATH"] = "/nowhere"
    assert_refused(bulkhead.run("true"), "qemu-system-x86_64", "apt-get install qemu-system-x86")
    doctor = bulkhead("doctor", "--json")
    report = json.loads(doctor.stdout)
    assert doctor.returncode == 1 and not report["ready"]
    assert report["checks"][0]["status"] == "missing"


def test_auto_falls_back_to_emulation_where_the_processor_cannot_virtualise(bulkhead):
    with open("/proc/cpuinfo") as file:
        if {"vmx", "svm"} & set(file.read().split()):
            pytest.skip("this processor can, and the tests leave KVM alone")
    assert_refused(bulkhead("run", "--accel", "kvm", "true"), "neither vmx nor svm")
    result = bulkhead("run", "true")
    assert result.returncode == 0 and "no security boundary" in result.stderr


def test_a_full_host_disk_is_our_failure(bulkhead, network):
    cache = bulkhead.home / "cache"
    cache.unlink()
    (cache / "scratch").mkdir(parents=True)
    (cache / "kernels").symlink_to(prepare.HOME / "cache/kernels")
    subprocess.check_call(["mount", "-t", "tmpfs", "-o", "size=8m", "small", cache / "scratch"])
    try:
        assert_refused(bulkhead.shell("head -c 30000000 /dev/zero > f; sync"), "disk is full")
        assert os.listdir(cache / "scratch") == []
        with open(cache / "scratch/filler", "wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(cache / "scratch").free)
        assert_refused(bulkhead.run("true"), "full")
    finally:
        subprocess.check_call(["umount", cache / "scratch"])
