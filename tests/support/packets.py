"""Builds and reads the few packets that the front end needs in bulk, where scapy is too slow."""
import os
import socket
import struct
from collections import namedtuple

GUEST, GATEWAY = "198.19.255.2", "198.19.255.1"
GUEST6, GATEWAY6 = "fd42:4b48:4400::2", "fd42:4b48:4400::1"
GUEST_MAC, GATEWAY_MAC = bytes.fromhex("525400123456"), bytes.fromhex("02424b484401")
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
TCP, UDP, ICMP = 6, 17, 1

Segment = namedtuple("Segment", "guest_port seq ack flags window options payload")


def ones_sum(data):
    number = int.from_bytes(data + bytes(len(data) % 2), "big")
    return number % 0xffff or (0xffff if number else 0)


def offload(flags=0, gso_type=0, hdr_len=0, gso_size=0, csum_start=0, csum_offset=0, buffers=0):
    return struct.pack("<BBHHHHH", flags, gso_type, hdr_len, gso_size, csum_start, csum_offset,
                       buffers)


def addresses(source, destination):
    """With no source, the guest's."""
    if ":" in destination:
        return b"".join(socket.inet_pton(socket.AF_INET6, each)
                        for each in (source or GUEST6, destination))
    return socket.inet_aton(source or GUEST) + socket.inet_aton(destination)


def pseudo_header(source, destination, protocol, length):
    return addresses(source, destination) + struct.pack("!HH", protocol, length)


def ip_frame(destination, protocol, body, source=None, ident=0, fragment=0):
    if ":" in destination:
        header = struct.pack("!HIHBB", 0x86dd, 6 << 28, len(body), protocol, 64)
        return GATEWAY_MAC + GUEST_MAC + header + addresses(source, destination) + body
    header = struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(body), ident, fragment, 64, protocol, 0)
    header += addresses(source, destination)
    header = header[:10] + struct.pack("!H", 0xffff - ones_sum(header)) + header[12:]
    return GATEWAY_MAC + GUEST_MAC + b"\x08\x00" + header + body


def summed(destination, protocol, body, source=None):
    at = 16 if protocol == TCP else 6
    total = ones_sum(pseudo_header(source, destination, protocol, len(body)) + body)
    return body[:at] + struct.pack("!H", 0xffff - total or 0xffff) + body[at + 2:]


def udp_body(destination, port, payload, guest_port=5000, source=None):
    header = struct.pack("!HHHH", guest_port, port, 8 + len(payload), 0)
    return summed(destination, UDP, header + payload, source)


def udp_record(destination, port, payload, guest_port=5000, source=None):
    body = udp_body(destination, port, payload, guest_port, source)
    return offload() + ip_frame(destination, UDP, body, source)


def ping_record(size=32):
    body = bytes(4) + os.urandom(size)
    checksum = struct.pack("!H", 0xffff - ones_sum(b"\x08\0" + body))
    return offload() + ip_frame(GATEWAY, ICMP, b"\x08\0" + checksum + body)


def tcp_record(destination, port, segment):
    body = struct.pack("!HHIIBBHI", segment.guest_port, port, segment.seq % 2**32,
                       segment.ack % 2**32, (20 + len(segment.options)) << 2, segment.flags,
                       segment.window, 0) + segment.options + segment.payload
    return offload() + ip_frame(destination, TCP, summed(destination, TCP, body))


def read_segment(record):
    """Checks what a guest would: lengths, and the checksum or its seed."""
    if record[24:26] == b"\x86\xdd":
        length, protocol = struct.unpack_from("!HB", record, 30)
        ends, body, gso_type, start = record[34:66], record[66:66 + length], 4, 54
    else:
        length, protocol = struct.unpack_from("!H5xB", record, 28)
        ends, body, gso_type, start = record[38:46], record[46:26 + length], 1, 34
        assert ones_sum(record[26:46]) == 0xffff
    assert protocol == TCP
    pseudo = ends + struct.pack("!HH", TCP, len(body))
    if record[0]:
        assert record[0] == 1 and record[1] in (0, gso_type)
        assert record[6:10] == struct.pack("<HH", start, 16)
        assert ones_sum(pseudo) == int.from_bytes(body[16:18], "big")
    else:
        assert record[1] == 0 and ones_sum(pseudo + body) == 0xffff
    _, port, seq, ack, size, flags, window = struct.unpack_from("!HHIIBBH", body)
    return Segment(port, seq, ack, flags, window, body[20:size >> 2], body[size >> 2:])
