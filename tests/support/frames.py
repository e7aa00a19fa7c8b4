"""Frames as guests hand them over, and what a network card would make of them. Scapy does all of
the card's arithmetic."""
import ctypes
import struct

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Raw

from support.packets import offload, ones_sum
from support.product import PLAIN

ETHERNET = Ether(src="52:54:00:12:34:56", dst="02:00:00:00:00:01")
IP4 = IP(src="192.0.2.1", dst="192.0.2.2", id=65534, flags="DF")
IP6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
TCP4, UFO, TCP6, USO, ECN = 1, 3, 4, 5, 0x80
USER0 = 147


def patched(data, at, value):
    return data[:at] + struct.pack("!H", value) + data[at + 2:]


def offloaded(packet, layer=None, **header):
    """The record for `packet`, with the checksum of `layer` left to the card."""
    layer = layer or packet.getlayer(TCP) or packet.getlayer(UDP)
    frame, offset = bytes(packet), 16 if isinstance(layer, TCP) else 6
    start = len(frame) - len(bytes(layer))
    seed = 0xffff - ones_sum(frame[start:]) or 0xffff  # what the right checksum makes up for
    fields = {"flags": 1, "csum_start": start, "csum_offset": offset, **header}
    return offload(**fields) + patched(frame, start + offset, seed)


def reference_segments(headers, payload, size):
    segments = []
    for index, offset in enumerate(range(0, len(payload), size)):
        packet = headers.copy()
        if IP in packet:
            packet[IP].id = (packet[IP].id + index) % 65536
        if TCP in packet:
            packet[TCP].seq = (packet[TCP].seq + offset) % 2**32
            packet[TCP].flags &= ~((0x80 if offset else 0)
                                   | (9 if offset + size < len(payload) else 0))
        segments.append(bytes(packet / Raw(payload[offset:offset + size])))
    return segments


def on_the_wire(records):
    """What the host's kernel would send for the gate's output."""
    frames = []
    for record in records:
        _, gso_type, headers_size, size = struct.unpack_from("<BBHH", record)
        if not gso_type:
            assert record[:12] == bytes(12)
            frames.append(record[12:])
            continue
        headers = Ether(record[12:12 + headers_size])
        for layer, field in (IP, "len"), (IP, "chksum"), (IPv6, "plen"), (TCP, "chksum"):
            if layer in headers:
                delattr(headers[layer], field)
        frames += reference_segments(headers, record[12 + headers_size:], size)
    return frames


def pcap(records, link_type=USER0, times=None, magic=0xa1b2c3d4):
    return struct.pack("<IHHiIII", magic, 2, 4, 0, 0, 262144, link_type) + b"".join(
        struct.pack("<IIII", *(times[index] if times else (index, 0)), len(record), len(record))
        + record for index, record in enumerate(records))


def read_pcap(data):
    """The magic number, and each record with its time."""
    magic, *_, link_type = struct.unpack_from("<IHHiIII", data)
    assert link_type == USER0
    records, at = [], 24
    while at < len(data):
        seconds, fraction, length, _ = struct.unpack_from("<IIII", data, at)
        records.append(((seconds, fraction), data[at + 16:at + 16 + length]))
        at += 16 + length
    return magic, records


def through_library(record, features=2**64 - 1, mtu=1500, flags=0):
    """The verdict's name, or None, and the records for the tap; by the shared library."""
    library = ctypes.CDLL(str(PLAIN / "packaging/libbulkhead-frame.so"))
    library.bh_rule_name.restype, library.bh_frame_next.restype = ctypes.c_char_p, ctypes.c_size_t
    copy, frame, scratch = (ctypes.create_string_buffer(each) for each in (record, 256, 70000))
    rule = library.bh_frame_check(struct.pack("QIIIxxxx", features, mtu, 2, flags), copy,
                                  ctypes.c_size_t(len(record)), frame)
    output, outputs = ctypes.c_void_p(), []
    while length := library.bh_frame_next(frame, scratch, ctypes.byref(output)):
        outputs.append(ctypes.string_at(output, length))
    return library.bh_rule_name(rule), outputs
