"""Runs a command in a network of its own, with no route out: `world.py COMMAND...`.

The command's namespace plays the host. A second one, joined to it by a veth pair, plays the rest
of the world: servers listen there, and its name server notes every name that it is asked for.
"""
import ctypes
import os
import socket
import struct
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, TypeVar

HOST = "203.0.113.1"
SERVER = "203.0.113.10"
OTHER_SERVER = "203.0.113.11"
NAME_SERVER = "203.0.113.53"
SERVER6 = "2001:db8::10"
PRIVATE = "10.9.0.10"
STATE = Path("/run/world")
QUERIES = STATE / "queries"

# By a name's last two labels. Every other name does not exist.
ZONE = {
    "world.test": [SERVER],
    "alias.test": [SERVER],  # by way of a CNAME for cdn.world.test
    "six.test": [SERVER6],
    "two.test": [OTHER_SERVER, SERVER],
    "private.test": [PRIVATE],
    "mixed.test": [PRIVATE, SERVER],
    "own.test": [HOST],
    "loopback.test": ["127.0.0.1"],
    "anthropic.com": [SERVER],  # a name that Bulkhead knows something about
}

# Of every name in the zone: MX, TXT and SRV. Their own names end in a pointer to the question's.
OTHER_RECORDS = {15: b"\0\12\4mail\xc0\x0c", 16: b"\3one\3two",
                 33: struct.pack("!3H", 1, 2, 27017) + b"\2db\xc0\x0c"}

T = TypeVar("T")


def exists() -> bool:
    return os.environ.get("BULKHEAD_TEST_WORLD") == "inside"


def outside(action: Callable[[], T], where: str = "/run/netns/world") -> T:
    """Calls `action` in another namespace; the sockets that it makes stay there."""
    def enter_and_act() -> T:
        with open(where) as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), "setns")
        return action()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_act).result()


def names_asked() -> list[str]:
    return QUERIES.read_text().split()


def record(owner: int, kind: int, data: bytes) -> bytes:
    return struct.pack("!HHHIH", owner, kind, 1, 0, len(data)) + data


def answer(query: bytes) -> bytes:
    labels, at = [], 12
    while query[at]:
        labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
        at += 1 + query[at]
    kind, = struct.unpack_from("!H", query, at + 1)
    with QUERIES.open("a") as log:
        print(".".join(labels), file=log)
    addresses = ZONE.get(".".join(labels[-2:]), [])
    family = socket.AF_INET6 if kind == 28 else socket.AF_INET
    found = [socket.inet_pton(family, each) for each in addresses if (":" in each) == (kind == 28)]
    if addresses and kind in OTHER_RECORDS:
        found = [OTHER_RECORDS[kind]]
    records, owner = [], 0xc00c
    if labels[-2:] == ["alias", "test"]:
        target = b"\3cdn\5world\4test\0"
        records, owner = [record(owner, 5, target)], 0xc000 + at + 5 + 12
    records += [record(owner, kind, each) for each in found]
    header = query[:2] + struct.pack("!5H", 0x8180 if addresses else 0x8183, 1, len(records), 0, 0)
    return header + query[12:at + 5] + b"".join(records)


def serve_names(server: socket.socket) -> None:
    while True:
        query, client = server.recvfrom(512)
        server.sendto(answer(query), client)


def build_world() -> None:
    subprocess.run(["sh", "-ec", f"""
        PATH=$PATH:/usr/sbin:/sbin
        resolver=$(readlink -m /etc/resolv.conf)
        mount -t tmpfs run /run
        mkdir -p {STATE} "$(dirname "$resolver")"
        touch {QUERIES}
        [ -e "$resolver" ] || touch "$resolver"
        echo nameserver {NAME_SERVER} > {STATE}/resolv.conf
        printf 'passwd: files\\ngroup: files\\nhosts: files dns\\n' > {STATE}/nsswitch.conf
        mount --bind {STATE}/resolv.conf "$resolver"
        mount --bind {STATE}/nsswitch.conf /etc/nsswitch.conf
        ip netns add world
        ip link add uplink type veth peer name uplink netns world
        for address in {HOST}/24 10.9.0.1/24 '2001:db8::1/64 nodad'; do
            ip address add $address dev uplink
        done
        for address in {SERVER}/24 {OTHER_SERVER}/24 {NAME_SERVER}/24 {PRIVATE}/24 \
                '{SERVER6}/64 nodad'; do
            ip -n world address add $address dev uplink
        done
        for link in lo uplink; do ip link set $link up; ip -n world link set $link up; done
    """], check=True)
    server = outside(lambda: socket.socket(type=socket.SOCK_DGRAM))
    server.bind((NAME_SERVER, 53))
    threading.Thread(target=serve_names, args=[server], daemon=True).start()


def main(command: list[str]) -> int:
    if os.environ.get("BULKHEAD_TEST_WORLD") == "entering":
        build_world()
        environment = {name: value for name, value in os.environ.items()
                       if not name.lower().endswith("_proxy")}
        return subprocess.call(command, env={**environment, "BULKHEAD_TEST_WORLD": "inside",
                                             "PYTHONPATH": str(Path(__file__).resolve().parent)})
    for options in "--net --mount", "--net --mount --map-root-user":
        unshare = ["unshare", *options.split()]
        if subprocess.call([*unshare, "true"], stderr=subprocess.DEVNULL) == 0:
            os.environ["BULKHEAD_TEST_WORLD"] = "entering"
            os.execvp("unshare", [*unshare, sys.executable, __file__, *command])
    print("no namespaces can be made here, so nothing that needs a network runs", file=sys.stderr)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
