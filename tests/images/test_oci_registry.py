"""`image pull`, and `run` of an image that is not here yet, against a real registry."""
import base64
import fcntl
import json
import os
import pty
import struct
import termios

import pytest

from support.images import (as_another_user, every_kind_of_change, file, is_real_root, oci_archive,
                            records, stored_tree, tar_of, umoci_tree)
from support.product import ACCEL, assert_refused
from support.registry import PASSWORD, USER, Registry

SMALL = oci_archive([tar_of(file("a", os.urandom(100_000)))], config={"User": "7", "Env": ["A=b"]})


@pytest.fixture
def registry(network, scratch, bulkhead):
    (scratch / "registry").mkdir()
    server = Registry(scratch / "registry")
    server.trust(bulkhead.home)
    bulkhead.env["XDG_RUNTIME_DIR"] = str(bulkhead.home)
    yield server
    server.close()


def log_in(bulkhead, registry):
    """As `docker login` leaves it."""
    (bulkhead.home / ".docker").mkdir()
    (bulkhead.home / ".docker/config.json").write_text(json.dumps({"auths": {registry.host: {
        "auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}))


def replace_skopeo(bulkhead, script):
    (bulkhead.home / "skopeo").write_text(f"#!/bin/sh\n{script}")
    (bulkhead.home / "skopeo").chmod(0o755)
    bulkhead.env["PATH"] = f"{bulkhead.home}:{bulkhead.env['PATH']}"


def on_terminal(bulkhead, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    process = bulkhead.spawn(*arguments, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    return process.wait(), shown


def test_a_user_who_is_not_root_pulls_and_runs_what_umoci_unpacks(bulkhead, scratch, registry):
    archive = oci_archive(every_kind_of_change())
    reference = registry.push(archive, "team/app:1", "--format=v2s2")
    log_in(bulkhead, registry)
    script = "cat /links/of-deleted /lib/relative; stat -c ' %u %g %a' /owned/setuid"
    user = as_another_user(bulkhead, scratch)
    result = bulkhead.shell(script, "--image", reference, **user)
    assert result.stdout == b"kept2 7 8 4755\n", result.stderr
    assert f"pulling {reference}" in result.stderr
    blob, = (bulkhead.home / "state/images").glob("*.squashfs")
    assert blob.stat().st_uid != 0 or not is_real_root()
    assert stored_tree(bulkhead, records(bulkhead)[reference], scratch / "ours") == umoci_tree(
        archive, scratch / "theirs")


def test_a_pull_needs_the_login_and_says_what_is_wrong(bulkhead, registry):
    reference = registry.push(SMALL, "small", "--dest-compress-format=zstd",
                              f"--digestfile={bulkhead.workspace}/digest")
    assert_refused(bulkhead("image", "pull", reference), f"skopeo login {registry.host}`")
    log_in(bulkhead, registry)
    assert_refused(bulkhead("image", "pull", f"{reference}:none"), "manifest unknown")
    pinned = f"{reference}:ignored@{(bulkhead.workspace / 'digest').read_text()}"
    result = bulkhead("image", "pull", "--json", pinned)
    record = json.loads(result.stdout)
    assert (result.stderr, record["name"], record["user"], record["env"]) == (
        "", pinned, "7", ["A=b"])
    layer = max(registry.directory.glob("data/**/data"), key=os.path.getsize)
    layer.write_bytes(layer.read_bytes()[:-50] + bytes(50))
    assert_refused(bulkhead("image", "pull", reference), "cannot pull", "Digest did not match")
    assert bulkhead("image", "pull", pinned).stdout.startswith(b"up to date")
    assert records(bulkhead) == {pinned: record} and pinned.endswith(record["source_digest"])
    assert len(os.listdir(bulkhead.home / "state/images")) == 2


def test_a_moved_tag_and_a_damaged_file_are_pulled_again(bulkhead, registry):
    def pull():
        return json.loads(bulkhead("image", "pull", "--json", reference).stdout)
    log_in(bulkhead, registry)
    reference = registry.push(SMALL, "small")
    first = pull()
    registry.push(oci_archive([tar_of(file("b"))]), "small")
    second = pull()
    next((bulkhead.home / "state/images").glob("*.squashfs")).write_bytes(b"rot")
    assert first["digest"] != second["digest"] and "unchanged" not in pull()
    assert pull()["unchanged"]


def test_only_a_pulled_image_answers_to_other_spellings(bulkhead):
    (bulkhead.home / "small.tar").write_bytes(SMALL)
    replace_skopeo(bulkhead, f"""echo "$@" >> {bulkhead.home}/asked
        [ "$1" = inspect ] || cp {bulkhead.home}/small.tar /proc/self/fd/3/pulled.tar""")
    bulkhead("image", "import", bulkhead.home / "small.tar", "debian")
    assert_refused(bulkhead("image", "rm", "docker.io/library/debian:latest"), "no image")
    for pulled, other in [("alpine", "index.docker.io/alpine:latest"),
                          ("docker.io/team/app:1", "team/app:1")]:
        assert bulkhead("image", "pull", pulled).returncode == 0
        assert bulkhead("image", "rm", other).returncode == 0
    assert " docker://docker.io/library/alpine:latest " in (bulkhead.home / "asked").read_text()
    assert_refused(bulkhead("image", "rm", "gone", "debian"), "no image 'gone'")
    assert not records(bulkhead)


def test_sandboxes_that_start_together_pull_once(bulkhead, registry):
    reference = registry.push(SMALL, "small")
    log_in(bulkhead, registry)
    runs = [bulkhead.spawn("run", "--accel", ACCEL, "--no-workspace", "--timeout", "1ms", "--image",
                           reference, "true") for _ in range(3)]
    said = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [124] * 3, said
    assert sum(b"pulling" in words for words in said) == 1


def test_a_terminal_gets_progress_bars(bulkhead, registry):
    log_in(bulkhead, registry)
    status, shown = on_terminal(bulkhead, "image", "pull", registry.push(SMALL, "small"))
    assert status == 0 and b"Copying blob" in shown and b" done" in shown


def test_the_bars_can_only_redraw_themselves(bulkhead):
    replace_skopeo(bulkhead, r"""
        printf 'one\n\033[9A\033[J\033[2J\033[Atwo\033c\033]0;x\007\233\n'; exit 1""")
    status, shown = on_terminal(bulkhead, "image", "pull", "registry.invalid/a")
    assert status == 125 and shown.startswith(b"one\r\n\033[1A\033[Jtwo0;x\r\nbulkhead: ")


@pytest.mark.parametrize("name, pulls", [
    ("debain", False), ("python:3.12", True), ("team/app:1", False), ("./app.tar", False),
    ("registry.invalid/app", True), ("host:5000/app", True), ("localhost/app", True)])
def test_run_pulls_only_a_name_that_says_whose_image_it_is(bulkhead, name, pulls):
    replace_skopeo(bulkhead, "echo asked >&2; exit 1")
    assert_refused(bulkhead.run("-q", "--no-workspace", "--image", name, "true"),
                   "skopeo failed: asked" if pulls else f"there is no image '{name}'")
