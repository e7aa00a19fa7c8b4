"""The guest kernel: from Debian's archive, with its real signatures, or as distributions lay it
out."""
import hashlib
import json
import lzma
import os
import shutil
import subprocess

import pytest

import prepare
from support import feed_server
from support.images import END_MARK, empty_files, file, header, symlink, tar_of
from support.kernels import package_of, small_kernel_tree, version
from support.limits import GIB, MIB, slow, zstd, zstd_repeated
from support.product import PLAIN, assert_refused, own_lines

SUITE, FIXES = "debian/dists/trixie", "debian-security/dists/trixie-security"


@pytest.fixture
def kernels(bulkhead):
    """An empty cache."""
    (bulkhead.home / "cache").unlink()
    return bulkhead.home / "cache/kernels"


@pytest.fixture
def saved(scratch):
    return shutil.copytree(prepare.KERNEL_DOWNLOAD, scratch / "saved")


def test_the_first_run_fetches_it_and_has_all_of_its_modules(bulkhead, kernels, network):
    bulkhead.program = [PLAIN / "bulkhead"]
    with feed_server.running() as mirror:
        files = [path for path in prepare.KERNEL_DOWNLOAD.rglob("*") if path.is_file()]
        mirror.answers = {f"/{path.relative_to(prepare.KERNEL_DOWNLOAD)}":
                          [(200, path.read_bytes(), {})] for path in files}
        bulkhead.env["BULKHEAD_DEBIAN_MIRROR"] = mirror.url + "/debian/"
        result = bulkhead.shell("""set -e; uname -r; rm /bin/modprobe; ! grep ^bridge /proc/modules
            ip link add br0 type bridge; : < /dev/net/tun; cut -d' ' -f1 /proc/modules
            find /lib/modules -name '*.ko.xz' | wc -l""", "--cold")
        assert len(mirror.asked) == len(files)
    assert result.returncode == 0, result.stderr
    release, *loaded, count = result.stdout.decode().split()
    assert release == version() and {"bridge", "stp", "tun"} <= set(loaded)
    assert int(count) == len(list(prepare.KERNEL_ROOT.rglob("*.ko.xz")))
    assert json.loads(bulkhead("kernel", "show", "--json").stdout)["version"] == version()


def test_an_update_keeps_the_one_before_and_never_goes_back(bulkhead, kernels, saved):
    def entry(name):
        shutil.copytree(prepare.KERNEL_ENTRY, kernels / name, copy_function=os.symlink)
        return name

    def update(default):
        (kernels / "default").unlink(missing_ok=True)
        (kernels / "default").symlink_to(default)
        return json.loads(bulkhead("kernel", "update", "--json", "--from", saved).stdout)["changed"]
    bulkhead.program = [PLAIN / "bulkhead"]
    offered, older = entry(prepare.KERNEL_ENTRY.readlink().name), entry("debian-trixie_6.12.9-1")
    entry("fetched-2")
    assert update(older)
    assert sorted(os.listdir(kernels)) == sorted(["default", offered, older])
    assert os.readlink(kernels / "default") == offered
    shutil.rmtree(saved / "debian-security")
    newer = entry("debian-trixie_6.12.1000-1")
    assert not update(newer) and os.readlink(kernels / "default") == newer


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at(data)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("change, words", [
    (lambda saved: flip(saved / FIXES / "InRelease", lambda data: data.index(b"Date: ") + 12),
     "does not bear Debian's signature"),
    (lambda saved: flip(next(saved.rglob("linux-image-*.deb")), lambda data: 30),
     "not the file that the archive's index describes"),
    (lambda saved: shutil.copytree(saved / SUITE, saved / FIXES, dirs_exist_ok=True),
     "the index of another suite"),
], ids=["release", "package", "suite"])
def test_a_changed_file_is_refused(bulkhead, kernels, saved, change, words):
    change(saved)
    result = bulkhead("kernel", "update", "--from", saved)
    assert result.returncode == 125 and words in own_lines(result.stderr)[-1]
    assert os.listdir(kernels) == []


def forge(archive, keyring):
    """Puts a keyring and a kernel there. Returns the text of a Release for them."""
    def listed(name, data, depends=""):
        (archive / f"{name}.deb").write_bytes(data)
        return (f"Package: {name}\nVersion: 99\n{depends}Filename: {name}.deb\nSize: {len(data)}\n"
                f"SHA256: {hashlib.sha256(data).hexdigest()}\n\n")
    index = archive / "dists/trixie/main/binary-amd64/Packages.xz"
    index.parent.mkdir(parents=True, exist_ok=True)
    keys = tar_of(file("usr/share/keyrings/debian-archive-keyring.pgp", keyring))
    index.write_bytes(lzma.compress((
        listed("debian-archive-keyring", package_of(keys)) + listed("forged-cloud-amd64", b"x")
        + listed("linux-image-cloud-amd64", b"", "Depends: forged-cloud-amd64 (= 99)\n")).encode()))
    return (f"Codename: trixie\nSHA256:\n {hashlib.sha256(index.read_bytes()).hexdigest()} "
            f"{index.stat().st_size} main/binary-amd64/Packages.xz\n").encode()


def test_another_key_and_text_beside_debians_signature_count_for_nothing(bulkhead, kernels, saved,
                                                                         scratch):
    def gpg(*arguments, **options):
        return subprocess.check_output(["gpg", "--homedir", scratch, "--batch", *arguments],
                                       stderr=subprocess.DEVNULL, **options)
    subprocess.check_call(["dpkg-deb", "-x", next(saved.rglob("debian-archive-keyring*.deb")),
                           scratch / "keys"])
    debians = (scratch / "keys/usr/share/keyrings/debian-archive-keyring.pgp").read_bytes()
    try:
        gpg("--passphrase", "", "--quick-generate-key", "Debian Archive", "ed25519")
        release = forge(saved / "debian", gpg("--export") + debians)
        signed = gpg("--clearsign", input=release)
    finally:
        subprocess.call(["gpgconf", "--homedir", scratch, "--kill", "gpg-agent"])
    in_release = saved / SUITE / "InRelease"
    real = in_release.read_bytes()
    for text in signed, signed + real, b"\n\n" + release:
        in_release.write_bytes(text)
        assert_refused(bulkhead("kernel", "download", "--mirror", saved / "debian", "out"),
                       "does not bear Debian's signature")
        assert os.listdir(bulkhead.workspace) == []
    in_release.write_bytes(b"\n\n" + release + b"\n" + real)
    assert bulkhead("kernel", "download", "--mirror", saved / "debian", "out").returncode == 0
    assert not list(bulkhead.workspace.rglob("forged*"))
    assert list(bulkhead.workspace.rglob(f"linux-image-{version()}_*.deb"))


def test_a_mirror_cannot_send_more_than_is_expected(bulkhead, kernels, network):
    def update(release):
        mirror.answers[f"/{SUITE}/InRelease"] = [(200, release, {})]
        return bulkhead("kernel", "update", "--mirror", mirror.url + "/debian")

    def listing(size):
        return f"\n\nSHA256:\n {'0' * 64} {size} main/binary-amd64/Packages.xz\n".encode()
    with feed_server.running() as mirror:
        mirror.answers[f"/{SUITE}/main/binary-amd64/Packages.xz"] = [(200, b"123456", {})]
        assert_refused(update(b"x" * 4 * MIB), "lists no main")
        assert_refused(update(b"x" * (4 * MIB + 1)), "InRelease", "larger than 4")
        assert_refused(update(listing(5)), "Packages.xz", "larger than 5")
        assert_refused(update(listing(256 * MIB)), "not the file")
        assert_refused(update(listing(256 * MIB + 1)), "larger than 256")


def test_without_a_network_an_earlier_releases_kernel_stays_in_use(bulkhead, kernels):
    shutil.copytree(prepare.KERNEL_ENTRY, kernels / "fetched-2",
                    ignore=shutil.ignore_patterns("*.squashfs", "initrd-*"))
    first = bulkhead.run("--cold", "--no-workspace", "true")
    assert first.returncode == 0 and "until `bulkhead kernel update` succeeds" in first.stderr
    assert "fetch" not in bulkhead.run("--cold", "--timeout", "1ms", "true").stderr
    assert b"limited  guest kernel" in bulkhead("doctor").stdout


def test_doctor_knows_when_none_can_be_fetched(bulkhead, kernels, scratch):
    assert b"none yet" in bulkhead("doctor").stdout
    bulkhead.program = [shutil.copy(PLAIN / "bulkhead", scratch)]
    assert b"missing  guest kernel" in bulkhead("doctor").stdout


def split_packages(root):
    packages = root.with_name("packages")
    packages.mkdir()
    for name, pattern in ("binary", "vmlinuz"), ("base", "modules.*"), ("modules", "*.ko.xz"):
        files = [file(f"./{path.relative_to(root)}", path.read_bytes())
                 for path in root.rglob(pattern)]
        (packages / f"linux-{name}-{version()}_1_amd64.deb").write_bytes(
            package_of(zstd(tar_of(*files)), "data.tar.zst"))
    return packages


@pytest.mark.parametrize("image, choose", [
    ("boot/vmlinuz-linux", lambda root: root / "boot/vmlinuz-linux"),
    ("usr/lib/modules/VERSION/vmlinuz", lambda root: next(root.rglob("vmlinuz"))),
    ("usr/lib/modules/VERSION/vmlinuz", split_packages),
], ids=["arch", "fedora", "debian-14"])
def test_modules_are_found_whatever_the_image_is_called(bulkhead, kernels, scratch, image, choose):
    choice = choose(small_kernel_tree(scratch / "[root]", image))
    assert bulkhead.run("--cold", "--timeout", "1ms", "--kernel", choice, "true").returncode == 124
    entry, = kernels.iterdir()
    assert (entry / "version").read_text() == version()
    assert b"virtio_mmio" in (entry / "modules").read_bytes()
    assert b"dummy.ko" in subprocess.check_output(["unsquashfs", "-cat", entry / "modules.squashfs",
                                                   "modules.dep"])
    if choice.is_dir():
        assert_refused(bulkhead.run("--kernel", next(choice.glob("linux-binary-*")), "true"),
                       "only a part of a kernel")


@slow("fetches Debian unstable's kernel")
def test_unstables_split_kernel_runs_a_sandbox(bulkhead, kernels):
    update = bulkhead("kernel", "update", "--suite", "sid", "--from", prepare.SPLIT_KERNEL_DOWNLOAD)
    assert update.returncode == 0, update.stderr
    (bulkhead.workspace / "in").write_text("there and back")
    for _ in "booted", "restored":
        result = bulkhead.shell("rm /bin/modprobe; ip link add br0 type bridge && cp in out && "
                                "ping -qc1 198.19.255.1 >&2 && uname -r", "--out", "out",
                                "--result", "result.json")
        assert result.stdout.split() == update.stdout.split()[-1:], result.stderr
        assert (bulkhead.workspace / "bulkhead-out/out").read_text() == "there and back"
    assert json.loads((bulkhead.workspace / "result.json").read_text())["restored"]


def with_package(bulkhead, data):
    (bulkhead.workspace / "k.deb").write_bytes(package_of(data, "data.tar.zst"))
    return bulkhead.run("--no-workspace", "--kernel", "k.deb", "true")


def test_a_package_stays_in_its_directory(bulkhead, kernels, scratch):
    for name in "../out", "d/" * 17 + "f":
        assert_refused(with_package(bulkhead, zstd(tar_of(file(name)))), "lies outside it")
    inside = tar_of(symlink("link", str(scratch)), file("link/out"), file("d/" * 16 + "f"))
    assert_refused(with_package(bulkhead, zstd(inside)), "there is no kernel in it")
    assert not (scratch / "out").exists()


@slow("writes 100,000 files")
def test_a_package_may_have_50000_files(bulkhead, kernels):
    assert_refused(with_package(bulkhead, zstd(empty_files("", 50_000) + END_MARK)), "no kernel")
    assert_refused(with_package(bulkhead, zstd(empty_files("", 50_001) + END_MARK)), "50000 files")


@slow("writes 4 GiB")
def test_a_package_may_unpack_to_2_gib(bulkhead, kernels):
    def of_size(size):
        return zstd(header("big", size=size)) + zstd_repeated(b"\0", size + 2048)
    assert_refused(with_package(bulkhead, of_size(2 * GIB)), "no kernel")
    assert_refused(with_package(bulkhead, of_size(2 * GIB + 1)), "more than 2")
