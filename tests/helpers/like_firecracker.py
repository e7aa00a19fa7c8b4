"""Makes the calls that Firecracker makes on its tap, in its order: `like_firecracker.py COUNT`.

It pings the gateway, and then writes COUNT large frames as fast as it can. Like Firecracker, it
never tries a failed write again.
"""
import fcntl
import json
import os
import select
import struct
import sys

from support.packets import GATEWAY, ping_record, udp_record

TUNSETIFF, TUNSETOFFLOAD, TUNSETVNETHDRSZ = 0x400454ca, 0x400454d0, 0x400454d8
TAP_NO_PI_VNET_HDR = 0x5002
CSUM_TSO4_TSO6_UFO = 0x17


def open_tap():
    tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK | os.O_CLOEXEC)
    answer = fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"fc0", TAP_NO_PI_VNET_HDR))
    assert answer.startswith(b"fc0\0")
    fcntl.ioctl(tap, TUNSETVNETHDRSZ, struct.pack("i", 12))
    fcntl.ioctl(tap, TUNSETOFFLOAD, CSUM_TSO4_TSO6_UFO)
    return tap


def write(tap, record):
    try:
        return os.writev(tap, [record[:12], record[12:]]) == len(record)
    except BlockingIOError:
        return False


def pongs(tap):
    poller, request, replies = select.epoll(), ping_record(), []
    poller.register(tap, select.EPOLLIN | select.EPOLLET)
    write(tap, request)
    poller.poll(20)
    try:
        while True:
            header, frame = bytearray(12), bytearray(65550)
            length = os.readv(tap, [header, frame])
            replies.append(frame[38:length - 12] == request[50:])
    except BlockingIOError:
        return replies


first = open_tap()
before = pongs(first)
os.close(first)
restored = open_tap()
large = udp_record(GATEWAY, 9, bytes(60000))
print(json.dumps({"pongs": before + pongs(restored), "is": os.readlink(f"/proc/self/fd/{restored}"),
                  "written": sum(write(restored, large) for _ in range(int(sys.argv[1])))}),
      flush=True)
sys.stdin.read()
