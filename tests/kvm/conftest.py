"""`./dev test --kvm` runs this folder on the emulated host of harness/kvm_host.py."""
import shutil
import tempfile
from pathlib import Path

import pytest

import kvm_host
import world
from support.inspected import API, VALUE, certificate
from support.kvm import SHAPE, UsersBulkhead
from support.product import PLAIN


@pytest.fixture(scope="session", autouse=True)
def emulated_host():
    if not kvm_host.is_inside():
        pytest.skip("needs ./dev test --kvm")
    assert world.exists()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """That host is ours, so whatever it lacks is a failure."""
    report = (yield).get_result()
    if report.skipped and kvm_host.is_inside():
        report.outcome, report.longrepr = "failed", f"nothing may be skipped: {report.longrepr}"


@pytest.fixture
def bulkhead(scratch):
    product = UsersBulkhead(scratch)
    yield product
    product.end_all()


@pytest.fixture(scope="session")
def box(emulated_host):
    """A Bulkhead whose sandbox "box" has booted, for the cases that need no VM of their own. Each
    leaves it running. It may reach *.world.test, has $TOKEN for API, and publishes port 80 as 8080.
    """
    scratch = Path(tempfile.mkdtemp(prefix="bh-", dir="/tmp"))
    product = UsersBulkhead(scratch)
    product.env["TOKEN"] = VALUE
    for program in shutil.which("busybox"), PLAIN / "tests/guest-cpuid":
        shutil.copy(program, product.workspace)
    for name in "edited", "deleted":
        (product.workspace / name).write_text("from the host\n")
    product.detach(*SHAPE, "--name", "box", "--allow", "*.world.test:1-65535", "--secret",
                   f"TOKEN@{API}", "--upstream-ca", certificate("ca.pem"), "-p", "8080:80")
    yield product
    product.end_all()
