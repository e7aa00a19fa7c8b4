"""A path from the host to a server of the world, with delay and loss. Some kernels lack netem."""
import collections
import fcntl
import os
import random
import select
import struct
import subprocess
import threading
import time

import world

TUNSETIFF, IFF_TUN_NO_PI, IFF_VNET_HDR = 0x400454ca, 0x1001, 0x4000
TUNSETOFFLOAD, CHECKSUMS_AND_TSO4, VNET_HEADER_SIZE = 0x400454d0, 0x03, 10


class FarLink:
    """`server` is the address at its far end. `delay` is one way, and `loss` may be changed at any
    time. If it `is_fast`, the kernel hands it 64 KiB at once, so that it keeps up with a stream."""

    def __init__(self, delay: float = 0, loss: float = 0, is_fast: bool = False) -> None:
        number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        self.host, self.server = f"192.0.2.{2 * number + 1}", f"192.0.2.{2 * number + 2}"
        self.delay, self.loss, self.is_fast = delay, loss, is_fast
        self.sent_by_host, self.is_open = 0, True
        self.ends = [self.open_end(f"far{number}", self.host, self.server),
                     world.outside(lambda: self.open_end(f"far{number}", self.server, self.host))]
        self.thread = threading.Thread(target=self.carry, daemon=True)
        self.thread.start()

    def open_end(self, name: str, own: str, peer: str) -> int:
        end = os.open("/dev/net/tun", os.O_RDWR)
        flags = IFF_TUN_NO_PI | (IFF_VNET_HDR if self.is_fast else 0)
        fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", name.encode(), flags))
        if self.is_fast:
            fcntl.ioctl(end, TUNSETOFFLOAD, CHECKSUMS_AND_TSO4)
        subprocess.check_call(f"ip address add {own} peer {peer} dev {name} && "
                              f"ip link set {name} up txqueuelen 10000", shell=True)
        return end

    def carry(self) -> None:
        chance, ip_header = random.Random(1), VNET_HEADER_SIZE if self.is_fast else 0
        on_the_way: collections.deque[tuple[float, int, bytes]] = collections.deque()
        while self.is_open:
            patience = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else 0.1
            for end in select.select(self.ends, [], [], patience)[0]:
                packet, is_from_host = os.read(end, 66000), end == self.ends[0]
                self.sent_by_host += is_from_host and packet[ip_header] >> 4 == 4
                if chance.random() >= self.loss:
                    on_the_way.append((time.monotonic() + self.delay, self.ends[is_from_host],
                                       packet))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                _, far_end, packet = on_the_way.popleft()
                os.write(far_end, packet)

    def close(self) -> None:
        self.is_open = False
        self.thread.join()
        for end in self.ends:
            os.close(end)
