import ctypes
import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

import prepare
import prepare_secrets
import world
from support.api import api  # noqa: F401
from support.fleet import cluster, fleet  # noqa: F401
from support.inspected_fixtures import stage  # noqa: F401
from support.name_server import name_server  # noqa: F401
from support.nomad_mock import nomad  # noqa: F401
from support.product import PLAIN, Bulkhead
from support.served_gate import ServedGate
from support.servers import TAP_HOST, TAP_HOST6, Server


@pytest.fixture
def scratch():
    """Short enough for socket paths, and reachable by other users."""
    path = Path(tempfile.mkdtemp(prefix="bh-", dir="/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def bulkhead(scratch):
    home, workspace = scratch / "home", scratch / "workspace"
    (home / "state").mkdir(parents=True)
    (home / "cache").symlink_to(prepare.HOME / "cache")
    workspace.mkdir()
    product = Bulkhead(home, workspace)
    yield product
    product.end_all()


@pytest.fixture
def network():
    if not world.exists():
        pytest.skip("needs network namespaces, which this system refuses")


@pytest.fixture
def tap(network):
    """Moves the test to a namespace of its own, with only the tap "up0" in it."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/net/tun")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        assert libc.unshare(0x40000000) == 0
        subprocess.check_call(f"""ip tuntap add up0 mode tap; ip link set up0 up
            ip address add {TAP_HOST}/24 dev up0; ip address add {TAP_HOST6}/64 dev up0 nodad
            ip link set lo up""", shell=True)
        yield "tap:up0"
        assert libc.setns(original.fileno(), 0) == 0


@pytest.fixture
def serve(network):
    servers = []

    def start(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]
    yield start
    for server in servers:
        server.close()


@pytest.fixture
def gate(bulkhead, scratch, network):
    """Starts a gate that allows all of the world's first server, unless told otherwise."""
    gates = []

    def start(*arguments, **options):
        everything = ["--allow", f"{world.SERVER}:1-65535", "--allow",
                      f"udp://{world.SERVER}:1-65535"]
        gates.append(ServedGate(bulkhead, scratch / "gate.sock", *(arguments or everything),
                                **options))
        return gates[-1]
    yield start
    for each in gates:
        each.close()


@pytest.fixture(scope="session")
def debian_store():
    if not prepare.DEBIAN_TAR.exists():
        pytest.skip("mmdebstrap could not make a Debian root here")
    with open(prepare.DEBIAN_TAR) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        env = {**os.environ, "BULKHEAD_HOME": str(prepare.HOME)}
        if b"debian" not in subprocess.check_output([PLAIN / "bulkhead", "image", "ls"], env=env):
            subprocess.check_call([PLAIN / "bulkhead", "image", "import", prepare.DEBIAN_TAR,
                                   "debian"], env=env)
    return prepare.HOME / "state/images"


@pytest.fixture
def debian(bulkhead, debian_store):
    """The arguments that choose an image with gcc, make, git, curl, python3 and ip."""
    (bulkhead.home / "state/images").symlink_to(debian_store)
    return ["--image", "debian"]


@pytest.fixture
def desktop(bulkhead):
    """The same for an image with Chromium, Java, Node, sudo, tmux and Python's own tests."""
    if not prepare_secrets.DESKTOP_TAR.exists():
        pytest.skip("mmdebstrap could not make a Debian root here")
    (bulkhead.home / "state/images").symlink_to(prepare.HOME / "state/images")
    return ["--image", "desktop"]


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        passed, failed, errors, skipped = (
            len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped"))
        print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
