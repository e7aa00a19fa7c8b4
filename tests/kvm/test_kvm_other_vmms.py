"""Guests that Bulkhead does not start, behind the gate and not, and how the audit draws them."""
import hashlib
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from kvm_host import AS_USER, CHECKOUT, KVM_GROUP, USER
from stock_guest import DHCP, StockGuest
from support.hosts import audit_json, finding
from support.kept import qemu_of
from support.kvm import PATIENCE, assert_runs_kvm_unprivileged, open_files
from support.product import PLAIN, Bulkhead, children, is_running, wait_for
from support.served_gate import ServedGate
from support.servers import MIB, TAP_HOST, hash_all, seeded_bytes

DATA = seeded_bytes(2 * MIB + 1)
RULES = ["--allow", "*.world.test:1-65535"]
DOMAIN = """<domain type='kvm'>
  <name>vm1</name><memory unit='MiB'>256</memory>{memory_backing}
  <os>
    <type machine='q35'>hvm</type>
    <kernel>{kernel}</kernel><initrd>{initrd}</initrd><cmdline>quiet cryptomgr.notests</cmdline>
  </os>
  <features><acpi/></features><cpu mode='host-passthrough'/>
  <devices><controller type='usb' model='none'/><memballoon model='none'/>{interface}</devices>
</domain>"""


class Echo:
    """Two servers, and a script for a guest that takes DATA from one and gives it to the other."""

    def __init__(self, serve, on_tap=False):
        source, self.sink = (serve(handler, listener=on_tap and socket.create_server((TAP_HOST, 0)))
                             for handler in (lambda peer: peer.sendall(DATA), hash_all))
        host = TAP_HOST if on_tap else "a.world.test"
        self.script = (f"nc {host} {source.port} -e dd of=/data bs=1M && "
                       f"nc {host} {self.sink.port} -e cat /data || reboot -f")

    def assert_came_back(self, vmm):
        # Each look takes time from the guest, on the host's one processor.
        wait_for(lambda: time.sleep(1) or self.sink.outcomes.qsize() or not is_running(vmm),
                 PATIENCE)
        assert self.sink.outcome() == (hashlib.md5(DATA).hexdigest(), len(DATA))


def qemu(guest, script, network):
    command = guest.command(f"{script}\nread end", "-m", "256M", *network.split(), "-device",
                            "virtio-net-device,netdev=net")
    os.chmod(guest.initrd.name, 0o644)
    return command


def start_as_user(bulkhead, command):
    bulkhead.started.append(subprocess.Popen([*AS_USER, *command], stdin=subprocess.PIPE))
    return bulkhead.started[-1]


def as_root(bulkhead):
    root = Bulkhead(bulkhead.home, bulkhead.workspace)
    root.program = [PLAIN / "bulkhead"]
    return root


def drawn(report, pid):
    """The kinds of steps on that VM's one path, and whether it reaches the host's stack."""
    vm, = (each for each in report["exposure"]["vms"] if each["pid"] == pid)
    path, = vm["paths"]
    assert "kvm" in vm["interfaces"]
    return [step["kind"] for step in path], vm["reaches_host_stack"]


def test_gate_serve(bulkhead, gate, serve):
    echo, served, guest = Echo(serve), gate(*RULES), StockGuest()
    process = start_as_user(bulkhead, qemu(guest, DHCP + echo.script, f"""
        -object memory-backend-memfd,id=ram,size=256M,share=on -machine memory-backend=ram
        -chardev socket,id=gate,path={served.path} -netdev vhost-user,id=net,chardev=gate"""))
    echo.assert_came_back(process.pid)
    assert_runs_kvm_unprivileged(process.pid)
    assert drawn(audit_json(bulkhead), process.pid) == (["vhost-user", "gate", "sockets"], "no")
    served.stop()
    assert served.report["dropped"] == {}


def test_gate_exec(bulkhead, serve):
    echo, guest = Echo(serve), StockGuest()
    process = bulkhead.spawn("gate", "exec", *RULES, "--", *qemu(
        guest, DHCP + echo.script, "-netdev tap,id=net,ifname=vm0,script=no,downscript=no"),
        stdin=subprocess.PIPE)
    echo.assert_came_back(process.pid)
    vmm = children(process.pid)["qemu-system-x86"]
    assert_runs_kvm_unprivileged(vmm)
    assert "/dev/net/tun" not in open_files(vmm)
    assert drawn(audit_json(bulkhead), vmm) == (["gate", "sockets"], "no")
    process.communicate(b"\n", PATIENCE)
    assert process.returncode == 0 and bulkhead.events("end")[0]["network"]["dropped"] == {}


def test_the_audit_tells_a_guest_on_a_tap_from_one_behind_the_gate(box, bulkhead, tap, serve):
    assert finding(audit_json(as_root(bulkhead)))["reachable"]["guest"] == "no"
    subprocess.check_call(f"""modprobe vhost_net; chmod 666 /dev/vhost-net
        ip link delete up0; ip tuntap add up0 mode tap user {USER}
        ip link add br0 up type bridge; ip link set up0 up master br0
        ip address add {TAP_HOST}/24 dev br0""", shell=True)
    echo, guest = Echo(serve, on_tap=True), StockGuest()
    process = start_as_user(bulkhead, qemu(
        guest, f"ip link set eth0 up; ip address add 198.51.100.2/24 dev eth0; {echo.script}",
        "-netdev tap,id=net,ifname=up0,script=no,downscript=no,vhost=on"))
    echo.assert_came_back(process.pid)
    for report in audit_json(as_root(bulkhead)), audit_json(bulkhead):
        assert drawn(report, process.pid) == (["vhost-net", "tap", "bridge", "stack"], "yes")
        assert drawn(report, qemu_of(box, "box")) == (["vhost-user", "gate", "sockets"], "no")
        assert finding(report)["reachable"]["guest"] == "yes"
    assert (f"QEMU (pid {process.pid}, KVM): guest -> vhost-net -> tap up0 (offload header) -> "
            "bridge br0") in bulkhead("audit").stdout.decode()


@pytest.fixture
def virsh():
    """For the system's own daemon, whose QEMUs run as a user of their own."""
    subprocess.check_call(f"""echo libvirt-qemu:x:64055:64055::/:/bin/false >> /etc/passwd
        echo libvirt-qemu:x:64055: >> /etc/group
        sed -i '/^{KVM_GROUP}:/s/$/,libvirt-qemu/' /etc/group""", shell=True)
    daemons = [subprocess.Popen(name) for name in ("virtlogd", "libvirtd")]
    wait_for(Path("/run/libvirt/libvirt-sock").exists, PATIENCE)

    def ask(*words):
        return subprocess.check_output(["virsh", "-qc", "qemu:///system", *words], text=True)
    yield ask
    for name in ask("list", "--name").split():
        ask("destroy", name)
    for daemon in daemons:
        daemon.kill()
        daemon.wait()


def test_the_manuals_recipe_for_libvirt(bulkhead, scratch, serve, virsh):
    recipe = re.search(r"(?s)```xml\n(.*?)(<interface.*?)```",
                       (CHECKOUT / "docs/gate.md").read_text())
    path = Path(re.search("path='(.*?)'", recipe[2])[1])

    def start_gate():
        served = ServedGate(bulkhead, path, *RULES)
        shutil.chown(path, group="libvirt-qemu")
        path.chmod(0o660)
        return served
    echo, guest, served = Echo(serve), StockGuest(("virtio_pci",)), start_gate()
    # A second server tells the guest when to go again.
    signal = serve(lambda peer: peer.sendall(b"wait" if served.process.poll() is None else b"go"))
    guest.command(f"""{DHCP}{echo.script}
        until [ "$(timeout 10 nc a.world.test {signal.port})" = go ]; do sleep 1; done
        {echo.script}; sleep 1000""")
    files = {"kernel": shutil.copy(guest.kernel, scratch),
             "initrd": shutil.copy(guest.initrd.name, scratch)}
    (scratch / "vm1.xml").write_text(
        DOMAIN.format(memory_backing=recipe[1], interface=recipe[2], **files))
    virsh("create", scratch / "vm1.xml")
    vmm = int(Path("/run/libvirt/qemu/vm1.pid").read_text())
    echo.assert_came_back(vmm)
    assert_runs_kvm_unprivileged(vmm)
    assert drawn(audit_json(as_root(bulkhead)), vmm) == (["vhost-user", "gate", "sockets"], "no")
    served.stop()
    restarted = start_gate()
    echo.assert_came_back(vmm)
    restarted.stop()
    assert served.report["dropped"] == restarted.report["dropped"] == {}
