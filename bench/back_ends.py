"""The network back ends under comparison, each with a client in front of it."""
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import world
from bench.guests import ENV, PLAIN
from prepare_passt import PASST
from stock_guest import StockGuest

GUEST, GATEWAY, GATEWAY_MAC = "198.19.255.2", "198.19.255.1", "02:42:4b:48:44:01"
PORTS = "5201-5206"
CLIENT = PLAIN / "bench/traffic-client"
PASST_MTU = 65520
NO_PASST = """the network benchmark needs a passt that has --vhost-user (2025 or later). On Debian,
`./dev bench network` fetches unstable's; elsewhere, name one in BULKHEAD_BENCH_PASST."""


def find_passt() -> str | None:
    path = shutil.which(os.environ.get("BULKHEAD_BENCH_PASST") or str(PASST))
    if path and b"--vhost-user" in subprocess.run([path, "--help"], capture_output=True).stdout:
        return path
    return None


def family(pid: int) -> list[int]:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(each for child in children for each in family(int(child)))]


def memory_of(pid: int) -> int:
    """Its proportional set in bytes, without the guest's memory."""
    mappings = re.findall(r"^\w+-\w+ (.*)\n(?:.*\n)*?Pss: *(\d+)",
                          Path(f"/proc/{pid}/smaps").read_text(), re.MULTILINE)
    return 1024 * sum(int(size) for title, size in mappings if "memfd:" not in title)


@dataclass
class BackEnd:
    """Started by a Lab. `threads` are those that move its packets on the host."""
    mtu: int
    socket: Path | None = None
    pids: list[int] = field(default_factory=list)
    threads: list[Path] = field(default_factory=list)
    client: subprocess.Popen[bytes] | None = None

    def cpu_seconds(self) -> float:
        return sum(int((each / "schedstat").read_text().split()[0]) for each in self.threads) / 1e9

    def ask(self, trial: str, amount: float) -> tuple[int, float]:
        """What it counted, and in how many seconds."""
        assert self.client and self.client.stdin
        self.client.stdin.write(f"{trial} {amount}\n".encode())
        return answer_of(self.client)


def answer_of(process: subprocess.Popen[bytes]) -> tuple[int, float]:
    assert process.stdout
    said = b""
    while not (found := re.search(rb"= (\d+) ([\d.]+)\s", said)):
        more = select.select([process.stdout], [], [], 40)[0] and process.stdout.read(4096)
        if not more:
            raise RuntimeError(f"{process.args!r} gave no answer: {said.decode(errors='replace')}")
        said += more
    return int(found[1]), float(found[2])


class Lab:
    """Ends all that it has started. Unless it is far, the server is on an address of the host's
    own: only for those does passt acknowledge at once, which is its best."""

    def __init__(self, passt: str = "passt", far_server: str | None = None) -> None:
        self.server = far_server or world.HOST
        self.stack = ExitStack()
        self.passt_program = passt
        self.directory = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="bh-")))
        self.directory.chmod(0o1777)  # passt drops root
        self.started = 0
        place = ["nsenter", "--net=/run/netns/world"] if far_server else []
        answer_of(self.start(*place, PLAIN / "bench/traffic-server", self.server))

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.stack.close()

    def start(self, *command: object) -> subprocess.Popen[bytes]:
        self.started += 1
        process = self.stack.enter_context(subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, bufsize=0, env={**ENV, "BULKHEAD_HOME": str(self.directory)}))
        self.stack.callback(process.kill)
        return process

    def serve(self, mtu: int, *command: object) -> BackEnd:
        """The command's last word is completed with a socket's path."""
        socket = self.directory / f"{self.started}.sock"
        process = self.start(*command[:-1], f"{command[-1]}{socket}")
        while not socket.exists():
            if process.poll() is not None:
                raise RuntimeError(process.communicate()[0].decode())
            time.sleep(0.01)
        time.sleep(0.2)
        pids = family(process.pid)
        return BackEnd(mtu, socket, pids, [Path(f"/proc/{pid}") for pid in pids])

    def gate(self, mtu: int, *options: str) -> BackEnd:
        return self.serve(mtu, PLAIN / "bulkhead", "gate", "serve", "--mtu", mtu, "--allow",
                          f"{self.server}:{PORTS}", "--allow", f"udp://{self.server}:{PORTS}",
                          *options, "--listen", "vhost-user:")

    def passt(self, mtu: int) -> BackEnd:
        return self.serve(mtu, self.passt_program, *f"""-f -q -4 -a {GUEST} -n 30 -g {GATEWAY}
            -M {GATEWAY_MAC} -m {mtu} -i uplink -D none -S none --no-map-gw --vhost-user
            --socket=""".split())

    def connect(self, back_end: BackEnd, *command: object) -> BackEnd:
        back_end.client = self.start(*command)
        answer_of(back_end.client)
        return back_end

    def without_vm(self, back_end: BackEnd) -> BackEnd:
        return self.connect(back_end, PLAIN / "bench/traffic-front-end", self.server,
                            back_end.socket, back_end.mtu)

    def loopback(self) -> BackEnd:
        return self.connect(BackEnd(65536), CLIENT, self.server)

    def with_guest(self, back_end: BackEnd, netdev: str = "vhost-user,chardev=link") -> BackEnd:
        guest = StockGuest(("virtio_pci",))
        guest.files["client"] = CLIENT.read_bytes()
        script = (f"ifconfig eth0 {GUEST} netmask 255.255.255.0 mtu {back_end.mtu}\n"
                  f"route add default gw {GATEWAY}; stty -echo; /client {self.server}")
        # With ERMS the guest's kernel copies in a way that TCG runs a byte at a time.
        # On mmio a ring always has 1,024 entries, and passt of October 2026 stops at an assertion
        # when it fills them all. Hence PCI.
        options = f"""-cpu max,erms=off,fsrm=off
            -object memory-backend-memfd,id=ram,size=1G,share=on
            -machine memory-backend=ram,pcie=on
            -device virtio-net-pci,netdev=net,rx_queue_size=512,vectors=0,romfile=
            -netdev {netdev},id=net"""
        if back_end.socket:
            options += f" -chardev socket,id=link,path={back_end.socket}"
        self.connect(back_end, *guest.command(script, *options.split()))
        assert back_end.client
        # QEMU's main thread runs slirp and the tap, and passes on the others' interrupts.
        back_end.threads.append(Path(f"/proc/{back_end.client.pid}/task/{back_end.client.pid}"))
        return back_end

    def slirp_guest(self) -> BackEnd:
        return self.with_guest(BackEnd(1500), f"user,net=198.19.255.0/24,host={GATEWAY}")

    def tap_guest(self) -> BackEnd:
        subprocess.run(["sh", "-ec", f"""ip tuntap add plain mode tap
            ip address add {GATEWAY}/24 dev plain; ip link set plain up"""], check=True)
        self.stack.callback(subprocess.call, ["ip", "link", "delete", "plain"])
        return self.with_guest(BackEnd(1500), "tap,ifname=plain,script=no,downscript=no")
