"""Answers of the host's name server, which only the gate reads."""
import struct

from scapy.all import DNS, DNSQR, Ether

import world
from support.packets import GATEWAY, udp_record

TXT, MX, SERVER_FAILURE = 16, 15, 2


def ask(guest, name, kind):
    guest.send(udp_record(GATEWAY, 53, bytes(DNS(qd=DNSQR(qname=name, qtype=kind)))))


def next_answer(guest):
    while DNS not in (packet := Ether(guest.receive()[12:])):
        pass
    return packet[DNS]


def reply(name_server, *records):
    query, client = name_server.socket.recvfrom(512)
    name_server.socket.sendto(query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0)
                              + query[12:] + b"".join(records), client)


def test_only_sound_records_of_the_asked_type_reach_the_guest(name_server, gate):
    guest = gate("--allow", "*.test").guest()
    address, loop = world.record(0xc00c, 1, bytes([10, 0, 0, 1])), 12 + 12 + 12 + 2
    for kind, data, code in [(MX, b"\0\1\2mx\xc0\x0c", 0), (TXT, b"\2ab", 0),
                             (TXT, b"\3ab", SERVER_FAILURE), (MX, b"\0\1\2m", SERVER_FAILURE),
                             (MX, bytes([0, 1, 0xc0, loop]), SERVER_FAILURE)]:
        ask(guest, "a.test", kind)
        reply(name_server, world.record(0xc00c, kind, data), address)
        answer = next_answer(guest)
        assert (answer.rcode, answer.ancount) == (code, not code), data
        assert bytes([10, 0, 0, 1]) not in bytes(answer)


def test_64_questions_may_wait_for_the_name_server(name_server, gate):
    guest = gate("--allow", "*.test").guest()
    for number in range(65):
        ask(guest, f"n{number}.test", TXT)
    refused = next_answer(guest)
    assert (refused.qd.qname, refused.rcode) == (b"n64.test.", SERVER_FAILURE)
    for _ in range(64):
        reply(name_server, world.record(0xc00c, TXT, b"\1x"))
        assert next_answer(guest).ancount == 1
    for count, code in (62, SERVER_FAILURE), (61, 0):  # 268 bytes each
        ask(guest, "a.test", TXT)
        reply(name_server, *[world.record(0xc00c, TXT, b"\xff" + b"x" * 255)] * count)
        assert guest.receive()[12 + 14 + 20 + 8 + 3] & 15 == code
