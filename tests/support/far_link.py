"""A path from the host to a server of the world, with delay and loss. Not every kernel has netem."""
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

TUNSETIFF, IFF_TUN_NO_PI = 0x400454ca, 0x1001


class FarLink:
    """`server` is the address at its far end. `loss` may be changed at any time."""

    def __init__(self, delay=0.0, loss=0.0):
        number = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
        self.host, self.server = f"192.0.2.{2 * number + 1}", f"192.0.2.{2 * number + 2}"
        self.delay, self.loss, self.sent_by_host, self.is_open = delay, loss, 0, True
        self.ends = [self.open_end(f"far{number}", self.host, self.server),
                     world.outside(lambda: self.open_end(f"far{number}", self.server, self.host))]
        self.thread = threading.Thread(target=self.carry, daemon=True)
        self.thread.start()

    @staticmethod
    def open_end(name, own, peer):
        end = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_NO_PI))
        subprocess.check_call(f"ip address add {own} peer {peer} dev {name} && "
                              f"ip link set {name} up txqueuelen 10000", shell=True)
        return end

    def carry(self):
        chance, on_the_way = random.Random(1), collections.deque()
        while self.is_open:
            patience = max(on_the_way[0][0] - time.monotonic(), 0) if on_the_way else 0.1
            for end in select.select(self.ends, [], [], patience)[0]:
                packet, is_from_host = os.read(end, 65536), end == self.ends[0]
                self.sent_by_host += is_from_host and packet[0] >> 4 == 4
                if chance.random() >= self.loss:
                    on_the_way.append((time.monotonic() + self.delay, self.ends[is_from_host],
                                       packet))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                os.write(*on_the_way.popleft()[1:])

    def close(self):
        self.is_open = False
        self.thread.join()
        for end in self.ends:
            os.close(end)
