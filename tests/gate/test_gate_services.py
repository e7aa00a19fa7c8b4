"""ARP, ICMP, DHCP, DNS and UDP in the gate, with scapy to read its answers."""
import socket

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.dns import DNS, DNSQR, DNSRR
from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.l2 import ARP, Dot1Q, Ether

import world
from support.packets import (GATEWAY, GATEWAY_MAC, GUEST, GUEST_MAC, ip_frame, offload, udp_body,
                             udp_record)
from support.servers import seeded_bytes, world_socket

LINK = Ether(src=GUEST_MAC.hex(":"), dst=GATEWAY_MAC.hex(":"))
MORE = 0x2000


def ask(guest, packet):
    guest.send(packet if isinstance(packet, bytes) else offload() + bytes(packet))
    record = guest.receive()
    assert record[:10] == bytes(10) and len(record) >= 12 + 60
    return Ether(record[12:])


def look_up(guest, name, kind="A"):
    query = DNS(id=7, qd=DNSQR(qname=name, qtype=kind))
    answer = ask(guest, udp_record(GATEWAY, 53, bytes(query)))[DNS]
    assert answer.id == 7 and bytes(answer[DNSQR]) == bytes(query[DNSQR])
    return answer.rcode, answer[DNSRR].rdata if answer.ancount else None


def test_only_the_gateway_answers_arp_and_ping(gate):
    guest = gate().guest()
    guest.send(offload() + bytes(LINK / ARP(hwsrc=LINK.src, psrc="0.0.0.0", pdst=GUEST)))
    reply = ask(guest, LINK / ARP(hwsrc=LINK.src, psrc=GUEST, pdst=GATEWAY))[ARP]
    assert (reply.op, reply.psrc, reply.hwsrc) == (2, GATEWAY, GATEWAY_MAC.hex(":"))
    pong = ask(guest, LINK / IP(src=GUEST, dst=GATEWAY) / ICMP(id=5) / b"odd")[ICMP]
    assert (pong.type, pong.id, pong.load) == (0, 5, b"odd")
    refusal = ask(guest, LINK / IP(src=GUEST, dst=world.SERVER) / ICMP())[ICMP]
    assert (refusal.type, refusal.code) == (3, 13)


@pytest.mark.parametrize("options, answer, address", [
    ([("message-type", "discover")], 2, GUEST),
    ([("message-type", "request"), ("requested_addr", GUEST)], 5, GUEST),
    ([("message-type", "request"), ("requested_addr", "10.0.2.15")], 6, "0.0.0.0"),
])
def test_dhcp(gate, options, answer, address):
    reply = ask(gate("--mtu", 9000).guest(),
                LINK / IP(src="0.0.0.0", dst="255.255.255.255") / UDP(sport=68, dport=67)
                / BOOTP(xid=9, chaddr=GUEST_MAC) / DHCP(options=[*options, "end"]))
    given = dict(option for option in reply[DHCP].options if isinstance(option, tuple))
    assert (given["message-type"], reply[BOOTP].xid, reply[BOOTP].yiaddr) == (answer, 9, address)
    assert answer == 6 or (given["router"], given["interface-mtu"]) == (GATEWAY, 9000)


def test_each_allowed_name_has_an_address_of_its_own(gate):
    served = gate("--allow", "*.world.test")
    guest = served.guest()
    first = look_up(guest, "A.World.Test")
    assert first == look_up(guest, "a.world.test") == (0, "198.18.0.1")
    assert look_up(guest, "b.world.test") == (0, "198.18.0.2")
    assert look_up(guest, "b.world.test", "AAAA") == (0, "2001:2::c612:2")
    for kind in "NS", "CNAME", 65:
        assert look_up(guest, "a.world.test", kind) == (0, None)
    for name in "world.test", "1.0.18.198.in-addr.arpa", "\033[2J.world.test":
        assert look_up(guest, name) == (3, None)
    served.stop()
    assert [line.split()[2] for line in served.stderr.splitlines()] == ["world.test:"]


def test_names_and_denials_are_capped(bulkhead, gate):
    served = gate("--allow", "*.world.test")
    guest = served.guest()

    def codes(names):
        found = []
        for start in range(0, len(names), 100):
            batch = names[start:start + 100]
            guest.send(*(udp_record(GATEWAY, 53, bytes.fromhex("000001000001000000000000") + name
                                    + b"\4test\0\0\1\0\1") for name in batch))
            found += [guest.receive()[57] & 15 for _ in batch]
        return found
    assert codes([b"\5%05d\5world" % i for i in range(16385)]) == [0] * 16384 + [2]
    assert set(codes([b"\5n%04d" % i for i in range(1200)])) == {3}
    served.stop()
    assert len(bulkhead.events("denied")) == 1000 and len(served.stderr.splitlines()) == 102


@pytest.mark.parametrize("question", [
    b"\xc0\x0c\0\1\0\1", b"\5abc", b"\x3f" + b"a" * 63 * 5, b"\0"
], ids=["pointer", "cut", "long", "no-type"])
def test_a_malformed_query_gets_a_format_error(gate, question):
    served = gate()
    query = bytes.fromhex("000101000001000000000000") + question
    assert ask(served.guest(), udp_record(GATEWAY, 53, query))[DNS].rcode == 1
    assert served.stop()["bad-dns"] == 1


def test_fragments_are_joined_in_any_order_but_never_if_they_overlap(gate):
    served, server = gate(), world_socket(socket.SOCK_DGRAM)
    guest, data = served.guest(), seeded_bytes(3000)
    body = udp_body(world.SERVER, server.getsockname()[1], data)

    def piece(ident, start, end):
        return offload() + ip_frame(world.SERVER, 17, body[start:end], ident=ident,
                                    fragment=start // 8 | (MORE if end < len(body) else 0))
    guest.send(piece(1, 0, 1480), piece(1, 1472, 2960), piece(1, 2960, 3008))
    guest.send(*(piece(ident, 0, 1480) for ident in range(10, 40)))
    guest.send(piece(2, 2960, 3008), piece(2, 0, 1480), piece(2, 1480, 2960))
    guest.send(udp_record(world.SERVER, server.getsockname()[1], b"end"))
    assert [server.recv(5000), server.recv(5000)] == [data, b"end"]
    assert served.stop()["bad-fragments"] > 20


def test_malformed_and_forbidden_frames_are_counted_apart_and_go_nowhere(gate):
    served, server = gate(), world_socket(socket.SOCK_DGRAM)
    guest, port = served.guest(), server.getsockname()[1]
    good = udp_record(world.SERVER, port, b"good")
    guest.send(
        good[:20], good[:-1],
        offload(flags=1, csum_start=14, csum_offset=0) + good[12:],
        offload(flags=1, csum_start=34, csum_offset=65535) + good[12:],
        udp_record(world.SERVER, port, b"spoofed", source="10.0.0.1"),
        good[:12] + b"\2other" + good[18:],
        offload() + bytes(LINK / Dot1Q(vlan=5) / IP(src=GUEST, dst=world.SERVER) / UDP(dport=port)),
        good)
    assert server.recv(100) == b"good"
    counts = served.stop()
    assert served.report["dropped"] == {"frame-short": 1, "ip-length": 1, "csum-in-header": 1,
                                        "csum-bounds": 1}
    assert [counts[f"policy-{name}"] for name in ("source", "mac", "vlan")] == [1, 1, 1]
    assert "(csum-in-header)" in served.stderr
