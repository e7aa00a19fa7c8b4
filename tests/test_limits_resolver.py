"""The limits of the supervisor's resolver, against a name server that answers when told to."""
import os
import socket
import struct

import pytest

import world
from support.limits import capped, peak_memory
from support.names import address_of, dial
from support.packets import RST
from support.servers import MIB

pytestmark = pytest.mark.timeout(120)


class NameServer:
    def __init__(self, address):
        self.socket, self.held = socket.socket(type=socket.SOCK_DGRAM), {}
        self.socket.bind((address, 53))
        self.socket.settimeout(20)

    def hear(self):
        """Keeps the next query for IPv4 addresses, and returns its name's first label."""
        query, client = self.socket.recvfrom(512)
        assert query.endswith(b"\0\1\0\1")
        label = query[13:13 + query[12]].decode()
        self.held[label] = query, client
        return label

    def answer(self, label, *addresses):
        """Also the query for IPv6 addresses, which follows at once and gets none."""
        query, client = self.held.pop(label)
        self.reply(query, client, addresses)
        self.reply(*self.socket.recvfrom(512), [])

    def reply(self, query, client, addresses):
        records = b"".join(world.record(0xc00c, 1, socket.inet_aton(each)) for each in addresses)
        self.socket.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, len(addresses), 0, 0)
                           + query[12:] + records, client)


@pytest.fixture
def name_server(bulkhead, network, scratch):
    """Only the product asks it, since only that sees its resolv.conf."""
    address = socket.inet_ntoa(struct.pack("!I", 0x7f400000 + os.getpid()))
    (scratch / "resolv.conf").write_text(
        f"nameserver {address}\noptions single-request timeout:30 attempts:1\n")
    capped(bulkhead, 1024 * MIB)  # each thread's stack counts, however little of it is used
    bulkhead.program[:0] = ["unshare", "--mount", "sh", "-c",
                            'mount --bind "$0" /etc/resolv.conf && exec "$@"',
                            scratch / "resolv.conf"]
    server = NameServer(address)
    with server.socket:
        yield server


@pytest.mark.parametrize("count", [8, 9])
def test_8_addresses_of_a_name_are_tried(bulkhead, gate, name_server, count):
    """The world has no route to them, so each attempt fails at once."""
    addresses = [f"198.51.100.{1 + each}" for each in range(count)]
    connection = dial(gate("--allow", "many.test").guest(), "many.test", 443)
    connection.guest.send(connection.syn())
    name_server.answer(name_server.hear(), *addresses)
    connection.until_flag(RST)
    tried = [each["address"] for each in bulkhead.events("connect")]
    assert len(set(tried)) == len(tried) == 8 and set(tried) <= set(addresses)


def test_32_names_are_resolved_at_once_and_the_next_waits(gate, name_server):
    served = gate("--allow", "*.held.test")
    guest, threads = served.guest(), f"/proc/{served.process.pid}/task"
    before = len(os.listdir(threads))
    connections = [dial(guest, f"n{each}.held.test", 443, 1000 + each) for each in range(33)]
    guest.send(*(each.syn() for each in connections))
    assert address_of(guest, "last.held.test")  # so the supervisor has taken all before it
    assert {name_server.hear() for _ in range(32)} == {f"n{each}" for each in range(32)}
    assert len(os.listdir(threads)) == before + 32 and peak_memory(served.process.pid) < 32 * MIB
    name_server.answer("n7", "198.51.100.1")
    connections[7].until_flag(RST)
    assert name_server.hear() == "n32"
