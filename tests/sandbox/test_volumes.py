"""Volumes: disks that outlive sandboxes."""
import json
import subprocess

import pytest

from support import bundles
from support.kept import inside, kill_everything, start, succeed
from support.limits import GIB, KIB, MIB, slow
from support.product import assert_refused


def volumes(bulkhead):
    listed = json.loads(succeed(bulkhead, "volume", "ls", "--json").stdout)["volumes"]
    return {each["name"]: each for each in listed}


def output(bulkhead, script, *arguments):
    result = bulkhead.shell("set -e\n" + script, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.decode()


def disk_of(bulkhead, name):
    return bulkhead.home / "state/volumes" / name / "disk"


def test_a_volume_carries_files_to_the_next_sandbox_and_its_user(bulkhead):
    (bulkhead.workspace / "file").write_text("x")
    add_user = "echo ann:x:1000:1000::/home/ann:/bin/sh >> /etc/passwd"
    assert output(bulkhead, "ls -A ~/.cache/pip; umask 077; mkdir ~/.cache/other ~/.cache/pip/dir; "
                  "echo one > ~/.cache/pip/dir/a", "-v", "cache:/home/ann/.cache/pip",
                  "--setup", add_user, "-u", "ann") == ""
    script = "cd deps/dir; cat a; echo two > b; stat -c %u:%g . a b"
    assert output(bulkhead, script, "-u", "2000:50",
                  "-v", "cache:/workspace/deps", "--result", "../result.json").split() == [
        "one", "2000:50", "2000:50", "2000:50"]
    script = "cat /c/dir/*; stat -c %u:%g /c/dir/*"
    assert output(bulkhead, script, "-v", "cache:/c:ro").split() == [
        "one", "two", "1000:1000", "1000:1000"]
    assert json.loads((bulkhead.workspace / "../result.json").read_text())["restored"]
    listed = volumes(bulkhead)["cache"]
    assert (listed["size"], listed["sandboxes"]) == (32 * GIB, []) and listed["used"] < 64 * MIB
    succeed(bulkhead, "volume", "rm", "cache")
    assert_refused(bulkhead.run("-v", "cache:/c:ro", "true"), "no volume 'cache'")


def test_one_writer_or_many_readers_and_a_crash_loses_nothing_that_was_synced(bulkhead):
    bulkhead.detach("--name", "first", "-v", "data:/data")
    inside(bulkhead, "first", "cd /data; mkdir dir; echo kept > dir/a; sync dir/a dir")
    for mode in "rw", "ro":
        assert_refused(bulkhead.run("-v", f"data:/d:{mode}", "true"), "first writes to", "'data'")
    assert_refused(bulkhead("volume", "rm", "-f", "data"), "first writes to")
    kill_everything(bulkhead, "first")
    assert_refused(bulkhead("volume", "rm", "data"), "kept sandbox first", "--force")

    before = disk_of(bulkhead, "data").stat().st_mtime_ns
    bulkhead.detach("--name", "reader", "-v", "data:/d:ro")
    assert output(bulkhead, """cat /d/dir/a; ! touch /d/b; mount -o remount,rw /d
        echo changed > /d/dir/a; sync""", "-v", "data:/d:ro") == "kept\n"
    assert inside(bulkhead, "reader", "cat /d/dir/a") == "kept\n"
    assert disk_of(bulkhead, "data").stat().st_mtime_ns == before
    refused = bulkhead("start", "first")
    assert refused.returncode == 125 and "reader reads the volume 'data'" in refused.stderr
    assert [each["name"] for each in volumes(bulkhead)["data"]["sandboxes"]] == ["first", "reader"]
    succeed(bulkhead, "rm", "-f", "reader")
    start(bulkhead, "first")
    assert inside(bulkhead, "first", "cat /data/dir/a") == "kept\n"


def test_p11_a_sandbox_without_a_name_that_is_removed_writes_its_volume_out(bulkhead):
    """Writes would otherwise wait in the guest's memory."""
    script = "echo 0 > /proc/sys/vm/dirty_writeback_centisecs; echo {0} > /d/{0}"
    output(bulkhead, script.format("ended"), "-v", "data:/d")
    cut = bulkhead.start_shell(script.format("cut") + "; trap '' TERM; echo ready; sleep 100",
                               "-v", "data:/d")
    succeed(bulkhead, "stop", "--time", "1ms", bulkhead.events("start")[0]["sandbox"])
    cut.wait()
    assert output(bulkhead, "cat /d/*", "-v", "data:/d:ro").split() == ["cut", "ended"]


def test_a_quarantine_holds_the_volume_and_evidence_has_it(bulkhead):
    succeed(bulkhead, "volume", "create", "n" * 40, "--size", "128M")
    volume = "n" * 40 + ":/d"
    sandbox = bulkhead.detach("--name", "w", "-v", volume)
    inside(bulkhead, "w", "echo a telltale > /d/file")
    succeed(bulkhead, "stop", "w")
    succeed(bulkhead, "quarantine", "w")
    assert_refused(bulkhead.run("-v", volume + ":ro", "true"), "in quarantine with the sandbox w")
    assert_refused(bulkhead("volume", "rm", "-f", "n" * 40), "in quarantine")
    path, _ = bundles.export(bulkhead, "w")
    assert bundles.problems(bulkhead, path) == []
    assert b"a telltale" in bundles.member(path, f"sandboxes/{sandbox}/volume-{'n' * 40}")
    succeed(bulkhead, "release", "w")
    succeed(bulkhead, "volume", "rm", "-f", "n" * 40)
    assert volumes(bulkhead) == {}


def test_no_volume_reaches_a_template_or_a_saved_image(bulkhead):
    """A kernel reads a disk's partition table as it boots."""
    templates = bulkhead.without_templates()
    succeed(bulkhead, "volume", "create", "data", "--size", "128M")
    with disk_of(bulkhead, "data").open("r+b") as disk:
        disk.write(b"a telltale".ljust(446, b"\0") + bytes([0, 0, 0, 0, 0x83, 0, 0, 0])
                   + (2048).to_bytes(4, "little") * 2 + bytes(48) + b"\x55\xaa")
    assert output(bulkhead, "ls /dev/vd*[0-9] 2>/dev/null || echo none", "-v", "data:/d", "--setup",
                  "touch /d/cached /installed", "--save-image", "saved") == "none\n"
    template, = (path for path in templates.iterdir() if path.is_file())
    assert b"a telltale" not in template.read_bytes()
    image, = (bulkhead.home / "state/images").glob("*.squashfs")
    files = subprocess.check_output(["unsquashfs", "-l", image], text=True)
    assert "/installed" in files and "cached" not in files and ".ko" not in files


@pytest.mark.parametrize("volume, words", [
    ("./src:/src", "no directory of the host is shared"), ("cache", "VOLUME:PATH[:ro]"),
    ("cache:/c:z", "VOLUME:PATH[:ro]"), ("cache:c", "must be absolute"),
    ("cache:/a/../b", "without .."), ("cache:/", "cannot be at"), ("a:/dev/x", "cannot be at"),
    ("cache:/workspace/", "cannot be at"), ("n" * 41 + ":/c", "up to 40"), (":/c", "up to 40"),
    ("a:/" + "p" * 255, "at most 255 bytes"), ("one:/b", "given too"), ("b:/a/b", "given too"),
], ids=lambda text: text[:16])
def test_a_wrong_volume_is_refused(bulkhead, volume, words):
    assert_refused(bulkhead.run("-v", "one:/a", "-v", volume, "true"), words)
    assert volumes(bulkhead) == {}


def test_a_volume_has_from_128_mib_to_8_tib(bulkhead):
    for size in 128 * MIB - 1, 8192 * GIB + 4 * KIB:
        assert_refused(bulkhead("volume", "create", "v", "--size", size), "between 128")
    succeed(bulkhead, "volume", "create", "v", "--size", "128M")
    assert_refused(bulkhead("volume", "create", "v"), "already")


@slow("boots two guests with twelve disks")
def test_a_sandbox_may_have_8_volumes(bulkhead):
    eight = [f"--volume=v{number}:/{str(number) * 254}" for number in range(8)]
    assert_refused(bulkhead.run(*eight, "-v", "more:/more", "true"), "at most 8")
    output(bulkhead, "for top in /[0-7]*; do echo $top | cut -c2 > $top/file; done", *eight)
    assert output(bulkhead, "cat /[0-7]*/file", *(each + ":ro" for each in eight)).split() == list(
        "01234567")


@slow("fills 256 MiB of memory")
def test_p8_a_readers_root_cannot_fill_the_hosts_memory(bulkhead):
    succeed(bulkhead, "volume", "create", "data", "--size", "1G")
    script = "mount -o remount,rw /d; dd if=/dev/zero of=/d/file bs=1M count={} conv=fsync"
    output(bulkhead, script.format(230), "-v", "data:/d:ro")
    assert_refused(bulkhead.shell(script.format(257), "-v", "data:/d:ro"), "QEMU paused the VM")


@slow("boots three guests")
def test_a_full_or_damaged_or_removed_volume_is_reported(bulkhead):
    succeed(bulkhead, "volume", "create", "data", "--size", "128M")
    bulkhead.detach("--name", "w", "-v", "data:/d")
    assert "No space left" in inside(bulkhead, "w", "cat /dev/zero 2>&1 > /d/file || true")
    succeed(bulkhead, "stop", "w")
    with disk_of(bulkhead, "data").open("r+b") as disk:
        disk.write(bytes(4 * KIB))
    assert_refused(bulkhead.run("-v", "data:/d", "true"), "the volume for /d is damaged")
    succeed(bulkhead, "volume", "rm", "-f", "data")
    assert "'data' was removed" in start(bulkhead, "w").stderr
