"""`image import`, `ls` and `rm`, and guest kernels."""
import gzip
import hashlib
import io
import json
import lzma
import shutil
import subprocess
import tarfile
import time

import pytest

import prepare
from support.images import records
from support.product import assert_refused, own_lines


def root_tar(*extra):
    """Entries are a name, the contents, and then TarInfo's attributes."""
    with open(shutil.which("busybox"), "rb") as busybox:
        entries = [("./", b"", {"type": tarfile.DIRTYPE}), ("./bin/busybox", busybox.read(), {}),
                   ("./bin/sh", b"", {"type": tarfile.LNKTYPE, "linkname": "./bin/busybox"})]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, contents, attributes in [*entries, *extra]:
            info = tarfile.TarInfo(name)
            for key, value in {"size": len(contents), "mode": 0o755, **attributes}.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(contents))
    return archive.getvalue()


def names(bulkhead):
    return list(records(bulkhead))


def stored_files(bulkhead, pattern="*.squashfs"):
    return list((bulkhead.home / "state/images").glob(pattern))


def test_an_imported_root_keeps_owners_modes_and_links(bulkhead):
    long_name = "é" * 100
    tar = root_tar(("/opt/owned", b"text", {"uid": 1000, "gid": 50, "mode": 0o4750}),
                   (f"opt/{long_name}", b"long", {}), ("opt/\udcff", b"odd", {}),
                   ("etc/resolv.conf", b"", {"type": tarfile.SYMTYPE, "linkname": "/run/gone"}))
    result = bulkhead("image", "import", "-", "example.com/tiny:1", input=tar)
    assert result.returncode == 0, result.stderr
    result = bulkhead.shell(f"""cd /opt; stat -c '%u %g %a' owned; stat -c %h /bin/sh
        cat {long_name} "$(printf '\\377')" /etc/resolv.conf; echo changed > owned""",
                            "--image", "example.com/tiny:1")
    assert result.stdout.decode() == "1000 50 4750\n2\nlongoddnameserver 198.19.255.1\n"
    assert bulkhead.shell("cat /opt/owned", "--image", "example.com/tiny:1").stdout == b"text"


def test_compression_makes_no_difference_and_files_are_shared(bulkhead):
    tar = root_tar()
    packed = {"plain": tar, "gzip": gzip.compress(tar, 1), "xz": lzma.compress(tar, preset=0),
              "zstd": subprocess.check_output(["zstd", "-c"], input=tar)}
    for name, data in packed.items():
        assert bulkhead("image", "import", "-", name, input=data).returncode == 0
    assert names(bulkhead) == sorted(packed) and len(stored_files(bulkhead)) == 1
    for name in packed:
        assert stored_files(bulkhead) and bulkhead("image", "rm", name).returncode == 0
    assert stored_files(bulkhead, "*") == []
    assert_refused(bulkhead("image", "rm", "plain"), "no image 'plain'")


@pytest.mark.parametrize("spoil, words", [
    (lambda tar: tar[:100_000], "cut short"),
    (lambda tar: gzip.compress(tar, 1)[:100_000], "cut short"),
    (lambda tar: b"<html>Not Found</html>" * 100, "not a tar"),
    (lambda tar: b"", "not a tar"),
    (lambda tar: root_tar(("../../etc/passwd", b"x", {})), "leaves the root"),
], ids=["cut", "cut-gzip", "html", "empty", "climbing"])
def test_a_bad_archive_leaves_the_old_image_whole(bulkhead, spoil, words):
    bulkhead("image", "import", "-", "tiny", input=root_tar())
    before = stored_files(bulkhead, "*")
    (bulkhead.workspace / "bad.tar").write_bytes(spoil(root_tar()))
    assert_refused(bulkhead("image", "import", "bad.tar", "tiny"), "bad.tar", words)
    assert stored_files(bulkhead, "*") == before and names(bulkhead) == ["tiny"]


def test_a_damaged_image_is_noticed_and_mended_by_importing_again(bulkhead):
    bulkhead("image", "import", "-", "tiny", input=root_tar())
    with open(stored_files(bulkhead)[0], "r+b") as image:
        image.seek(5000)
        image.write(b"rot")
    assert_refused(bulkhead.shell("true", "--image", "tiny"), "damaged", "import it again")
    bulkhead("image", "import", "-", "tiny", input=root_tar())
    stored_files(bulkhead)[0].touch()
    assert bulkhead.shell("true", "--cold", "--image", "tiny").returncode == 0


def test_a_record_from_a_newer_release_is_left_alone(bulkhead):
    bulkhead("image", "import", "-", "tiny", input=root_tar())
    record, = stored_files(bulkhead, "*.json")
    record.write_text(json.dumps({**json.loads(record.read_text()), "schema": 2}))
    assert_refused(bulkhead.run("--image", "tiny", "true"), "newer Bulkhead")
    bulkhead("image", "import", "-", "other", input=root_tar(("more", b"x", {})))
    assert len(stored_files(bulkhead)) == 2


def test_a_record_without_env_and_user_still_opens(bulkhead):
    bulkhead("image", "import", "-", "tiny", input=root_tar())
    record, = stored_files(bulkhead, "*.json")
    fields = json.loads(record.read_text())
    del fields["env"], fields["user"]
    record.write_text(json.dumps(fields))
    assert bulkhead.shell("true", "--cold", "--image", "tiny").returncode == 0
    record.write_text(json.dumps({**fields, "env": ["A=b", 7]}))
    assert_refused(bulkhead.shell("true", "--image", "tiny"), "damaged")


def test_the_built_in_image_has_a_digest_that_a_new_cache_repeats(bulkhead):
    (bulkhead.home / "cache").unlink()
    cache = bulkhead.home / "cache/busybox"
    cache.parent.mkdir()
    cache.with_name("kernels").symlink_to(prepare.HOME / "cache/kernels")
    digests = set()
    for umask in 0o022, 0o077:
        assert bulkhead.run("--cold", "--timeout", "1ms", "true", umask=umask).returncode == 124
        digests |= {bulkhead.events("start")[0]["image_digest"],
                    *("sha256:" + hashlib.sha256(each.read_bytes()).hexdigest()
                      for each in cache.iterdir())}
        shutil.rmtree(cache)
        time.sleep(1)
    assert len(digests) == 1


def test_a_kernel_without_the_drivers_says_so(bulkhead):
    kernel = prepare.unpacked_kernel()
    (bulkhead.home / "cache").unlink()
    result = bulkhead.run("--kernel", kernel, "true")
    assert result.returncode == 125
    notice, failure = own_lines(result.stderr)
    assert "no modules for Linux 6." in notice and "virtio_mmio" in failure
