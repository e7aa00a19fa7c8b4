"""Runs a command as root on an emulated machine that has KVM: `kvm_host.py COMMAND...`.

QEMU's emulated AMD processor has SVM and nested paging, which is all that kvm_amd asks for. The
machine has no network card. It sees this one's /usr and /etc and the checkout, each under its own
path, and what it writes is thrown away. USER may open /dev/kvm and owns the tests' cache.

Unless it is to measure real time, its clock counts a nanosecond for each instruction, and real time
only while it idles. So timers and timeouts in there behave as on a slow machine, however slow the
emulation is and however busy this machine.
"""
import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from prepare import BUILD, HOME
from prepare_kvm import ADMIN_PATH, KERNEL, LAYERS
from stock_guest import add_module, cpio_entry, tsc_khz

USER, KVM_GROUP = "tester", "kvm-users"
AS_USER = ["/usr/bin/setpriv", "--reuid", USER, "--regid", USER, "--init-groups"]
HOST_FAILED = 125
CHECKOUT = BUILD.parent
SECONDS = int(os.environ.get("BULKHEAD_TEST_HOST_SECONDS") or 1800)
# TCG lets a guest's XSETBV go past KVM, so that the guest's kernel finds XSAVE broken. It runs the
# copies of ERMS a byte at a time, and each level of page tables twice over.
PROCESSOR = "max,xsave=off,erms=off,fsrm=off,la57=off"
# Enough to reach the files. Later ones are loaded from there, as the kernel asks for them.
FIRST_MODULES = ["virtio_pci", "virtio_blk", "virtio_console", "9pnet_virtio", "9p", "overlay",
                 "crc32c_generic", "ext4"]

# With metacopy, a chown copies no data.
FIRST_STAGE = """#!/bin/sh -e
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in {modules}; do insmod /$module; done
mount -t ext4 -o noinit_itable /dev/vda /root
cd /root
mkdir dev proc sys run root home var
mkdir -m 1777 tmp var/tmp
ln -s usr/bin usr/sbin usr/lib usr/lib64 .
ln -s /run var/run
number=0
for path in {shares}; do
    tag=share$number own=/root/.overlays/$number number=$((number + 1))
    mkdir -p /$tag $own/changes $own/work "/root$path"
    mount -t 9p -o ro,trans=virtio,cache=loose,noxattr,msize=512000 $tag /$tag
    lower=/$tag
    [ "$path" != /usr ] || lower=$(printf %s: /share0/*)$lower
    mount -t overlay -o metacopy=on,lowerdir=$lower,upperdir=$own/changes,workdir=$own/work \\
        overlay "/root$path"
done
cp /second-stage /bin/busybox .
mount --move /dev dev
exec switch_root /root /bin/sh /second-stage
"""

SECOND_STAGE = """
export PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 {environment}
set_up() {{
    mkdir /dev/pts /dev/shm
    for each in proc:/proc sysfs:/sys cgroup2:/sys/fs/cgroup devpts:/dev/pts tmpfs:/dev/shm \\
            tmpfs:/run; do
        /busybox mount -t ${{each%:*}} ${{each%:*}} ${{each#*:}}
    done
    ln -s /proc/self/fd /dev/fd
    printf '%s\\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false \\
        {user}:x:{uid}:{uid}::/home/{user}:/bin/sh > /etc/passwd
    printf '%s\\n' root:x:0: nogroup:x:65534: {user}:x:{uid}: {group}:x:990:{user} > /etc/group
    mkdir /home/{user}
    chown -R {user}: /home/{user} {home}
    modprobe -a kvm_amd tun
    chgrp {group} /dev/kvm
    chmod 660 /dev/kvm
    chmod 666 /dev/net/tun
    /busybox ip link set lo up
    exec <>/dev/hvc0 >&0 2>&0
    stty raw -echo
}}
(set -e; set_up; cd {checkout}; set +e; {command}; echo $? >/dev/hvc1)
/busybox reboot -f
"""


def is_inside() -> bool:
    return os.environ.get("BULKHEAD_TEST_HOST") == "emulated"


def give_to_user(top: Path) -> None:
    user = pwd.getpwnam(USER)
    for path in top, *top.rglob("*"):
        os.chown(path, user.pw_uid, user.pw_gid, follow_symlinks=False)


def shares() -> list[Path]:
    """The layers for /usr come first. Parts of build/ may be links to other places."""
    linked = {each.resolve() for each in [BUILD, *BUILD.iterdir()] if each.is_symlink()}
    return [LAYERS.resolve(), Path("/usr"), Path("/etc"), CHECKOUT,
            *sorted(filter(Path.is_dir, linked))]


def make_initrd(command: list[str]) -> bytes:
    modules: dict[str, bytes] = {}
    for name in FIRST_MODULES:
        add_module(name, modules, KERNEL)
    settings = {name: value for name, value in os.environ.items()
                if name.startswith(("BULKHEAD_TEST_", "BULKHEAD_BENCH_"))}
    settings.update(BULKHEAD_TEST_HOST="emulated", BULKHEAD_TEST_ACCEL="kvm")
    words = {
        "modules": " ".join(modules), "shares": shlex.join(map(str, shares())), "user": USER,
        "group": KVM_GROUP, "uid": os.getuid() or 1000, "command": shlex.join(command),
        "checkout": shlex.quote(str(CHECKOUT)), "home": shlex.quote(f"{HOME}/"),
        "environment": shlex.join(f"{name}={value}" for name, value in settings.items())}
    files = {**modules, "init": FIRST_STAGE.format(**words).encode(),
             "second-stage": SECOND_STAGE.format(**words).encode(),
             "bin/busybox": Path(shutil.which("busybox") or "busybox").read_bytes()}
    return b"".join([cpio_entry("bin", b"", 0o40755), cpio_entry("bin/sh", b"busybox", 0o120777),
                     *(cpio_entry(*each) for each in files.items()), cpio_entry("TRAILER!!!", b"")])


def qemu_command(real_time: bool) -> list[str]:
    """For a working directory that holds the initrd and the disk."""
    clock, khz = ([], tsc_khz()) if real_time else (["-icount", "shift=0"], 1_000_000)
    files = []
    for number, path in enumerate(shares()):
        files += ["-virtfs", f"local,mount_tag=share{number},path={str(path).replace(',', ',,')},"
                             "readonly=on,security_model=none,multidevs=remap"]
    return [
        "qemu-system-x86_64", "-M", "q35", "-accel", "tcg", *clock, "-cpu", PROCESSOR, "-m", "4G",
        "-nodefaults", "-no-user-config", "-display", "none", "-nic", "none", "-no-reboot",
        "-kernel", str(KERNEL / "vmlinuz"), "-initrd", "initrd", "-append",
        "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests "
        f"tsc_early_khz={khz} tsc=reliable no_timer_check",
        "-drive", "file=disk,format=raw,if=virtio,cache=unsafe", *files,
        "-serial", "file:console", "-device", "virtio-serial",
        "-chardev", "stdio,id=command", "-device", "virtconsole,chardev=command",
        "-chardev", "file,id=status,path=status", "-device", "virtconsole,chardev=status"]


def run(command: list[str], real_time: bool = False) -> int:
    """Its exit status, or HOST_FAILED if the machine did not get that far."""
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        work = Path(name)
        (work / "initrd").write_bytes(make_initrd(command))
        for file in "console", "status":
            (work / file).touch()
        subprocess.run(["mkfs.ext4", "-q", "-O", "^has_journal", work / "disk", "32G"],
                       env={"PATH": ADMIN_PATH}, stdout=subprocess.DEVNULL, check=True)
        # Through a pipe, since QEMU would make a shared terminal or pipe non-blocking.
        with subprocess.Popen(["timeout", "--foreground", str(SECONDS), *qemu_command(real_time)],
                              cwd=work, stdout=subprocess.PIPE) as qemu:
            assert qemu.stdout
            while output := os.read(qemu.stdout.fileno(), 65536):
                sys.stdout.buffer.write(output)
                sys.stdout.flush()
        if status := (work / "status").read_text().strip():
            return int(status)
        console = (work / "console").read_text(errors="replace").splitlines()
    reason = f"did not finish in {SECONDS} s" if qemu.returncode == 124 else "stopped early"
    print(f"\nthe emulated host {reason}; its console ended with:", *console[-40:], sep="\n")
    return HOST_FAILED


if __name__ == "__main__":
    wants_real_time = sys.argv[1] == "--real-time"
    sys.exit(run(sys.argv[1 + wants_real_time:], wants_real_time))
