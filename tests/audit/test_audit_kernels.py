"""Debian's own kernel packages, from either side of a fix."""
import gzip
import json
import re
import shutil
import subprocess

import pytest

import prepare_audit
from support.hosts import FLAW, audit, debian as debian_tree, finding, judge, kernel
from support.product import PLAIN

EACH_KERNEL = pytest.mark.parametrize("release, status", prepare_audit.RELEASES.items())


def unpacked(release):
    if not prepare_audit.unpacked(release).exists():
        pytest.skip(f"apt did not have linux-image-{release}")
    return prepare_audit.unpacked(release)


def booted(release):
    image = (unpacked(release) / f"boot/vmlinuz-{release}").read_bytes()
    return kernel(release, re.search(rb"#1 SMP[^\0]*", image).group().decode())


def installed(*releases):
    return {"var/lib/dpkg/status": "\n".join(
        (unpacked(each) / "DEBIAN/control").read_text() + "Status: install ok installed\n"
        for each in releases)}


@EACH_KERNEL
def test_a_tree_made_from_the_package(bulkhead, release, status):
    alone = judge(bulkhead, {**booted(release), **installed(release)})
    assert (alone["status"], alone["reboot_pending"]) == (status, False)
    among_all = judge(bulkhead, {**booted(release), **installed(*prepare_audit.RELEASES)})
    assert (among_all["status"], among_all["reboot_pending"]) == (status, status == "affected")


@pytest.mark.parametrize("release, status", list(prepare_audit.RELEASES.items())[-2:])
def test_a_real_changelog_names_the_flaw_from_its_fix_on(bulkhead, release, status):
    """Under another id, so that the shipped data cannot answer in its place."""
    path = next(unpacked(release).glob("usr/share/doc/*/changelog*.gz"))
    text = gzip.decompress(path.read_bytes()).replace(FLAW.encode(), b"CVE-2030-1000")
    files = {**booted(release), path.relative_to(unpacked(release)): gzip.compress(text, 1)}
    found = judge(bulkhead, files, cve="CVE-2030-1000")
    assert found["status"] == ("fixed" if status == "fixed" else "unknown")


def test_the_shipped_versions_are_those_of_debians_changelog(bulkhead):
    path = next(unpacked("6.1.0-54-cloud-amd64").glob("usr/share/doc/*/changelog.gz"), None)
    if not path:
        pytest.skip("apt no longer has that kernel")
    changelog = gzip.decompress(path.read_bytes()).decode()
    parts = re.split(r"^linux\S* \((.*?)\)", changelog, flags=re.M)
    oldest = {cve: version.replace("+", "-") for version, text in zip(parts[1::2], parts[2::2])
              for cve in re.findall(r"CVE-\d+-\d+", text)}
    shipped = {each["cve"]: each["evidence"]["fixed_in"]
               for each in audit(bulkhead, debian_tree("6.1.195-1"))["findings"]
               if each["cve"] in oldest and each["status"] == "fixed"}
    assert len(shipped) > 10 and shipped == {cve: oldest[cve] for cve in shipped}


@EACH_KERNEL
def test_a_guest_audits_itself(bulkhead, debian, release, status):
    program = shutil.copy(PLAIN / "bulkhead", bulkhead.workspace)
    for library in re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", program], text=True)):
        if "/libc.so" not in library:
            shutil.copy(library, bulkhead.workspace)
    bulkhead.program = [PLAIN / "bulkhead"]
    result = bulkhead.shell(f"LD_LIBRARY_PATH=. ./bulkhead audit --json --cve {FLAW}", *debian,
                            "--kernel", unpacked(release))
    assert result.returncode == (1 if status == "affected" else 3), result.stderr
    report = json.loads(result.stdout)
    assert report["host"]["kernel"]["uname"] == release
    assert finding(report)["status"] == status
    assert finding(report, scope="outer-host")["status"] == "unknown"
