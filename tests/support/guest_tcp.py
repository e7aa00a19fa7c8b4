"""A guest's end of one TCP connection, simple enough to be steered, on a link that can be bad."""
import random
import struct
import time

import world
from support.packets import ACK, FIN, RST, SYN, Segment, read_segment, tcp_record


def distance(later, earlier):
    return (later - earlier + 2**31) % 2**32 - 2**31


class Connection:
    def __init__(self, guest, port, address=world.SERVER, guest_port=40000, first=1000, mss=1460,
                 scale=4):
        self.guest, self.address, self.port, self.guest_port = guest, address, port, guest_port
        self.first, self.seq, self.ack = first, first + 1, 0
        self.options = struct.pack("!BBH", 2, 4, mss)
        self.options += b"" if scale is None else bytes([1, 3, 3, scale])
        self.scale, self.window = scale or 0, 65535

    def record(self, flags=ACK, payload=b"", seq=None, ack=None, window=None, options=b""):
        return tcp_record(self.address, self.port, Segment(
            self.guest_port, self.seq if seq is None else seq, self.ack if ack is None else ack,
            flags, self.window if window is None else window, options, payload))

    def syn(self):
        return self.record(SYN, seq=self.first, ack=0, options=self.options)

    def send(self, *arguments, **fields):
        self.guest.send(self.record(*arguments, **fields))

    def write(self, payload, flags=ACK):
        self.send(flags, payload)
        self.seq += len(payload) + bool(flags & FIN)

    def next(self, patience=10):
        record = self.guest.receive(patience)
        return record and read_segment(record)

    def until(self, wanted):
        while True:
            segment = self.next()
            assert segment, "the gate fell silent"
            if segment.guest_port == self.guest_port and wanted(segment):
                return segment

    def until_flag(self, flag):
        return self.until(lambda segment: segment.flags & flag)

    def greet(self):
        self.guest.send(self.syn())
        self.greeting = self.until_flag(SYN | RST)
        self.ack = self.greeting.seq + 1
        return self.greeting

    def open(self):
        assert self.greet().flags == SYN | ACK
        self.send()
        return self

    def read(self, size):
        data = b""
        while len(data) < size:
            segment = self.until(lambda each: each.payload and not distance(each.seq, self.ack))
            data += segment.payload
            self.ack += len(segment.payload)
            self.send()
        return data


class BadLink:
    """Loses, repeats and reorders."""

    def __init__(self, generator, loss, reordering):
        self.random, self.loss, self.reordering, self.held = generator.random, loss, reordering, []

    def carry(self, item):
        if self.random() < self.loss:
            return []
        if self.random() < self.reordering:
            self.held.append(item)
            return []
        carried, self.held = [item] * (1 + (self.random() < self.loss)) + self.held, []
        return carried


class Exchange:
    """Sends `data` and reads to the end of the stream at once, with go-back-N."""

    def __init__(self, connection, data, seed=0, loss=0.0, reordering=0.0, stalls=0.0):
        self.random = random.Random(seed)
        self.out, self.back = (BadLink(self.random, loss, reordering) for _ in "ab")
        self.connection, self.data, self.stalls = connection, data, stalls
        self.must_lose_data = loss > 0  # chance alone may take only acknowledgements
        self.start, self.sent, self.acknowledged = connection.seq, 0, 0
        self.peer_window, self.received = connection.greeting.window, bytearray()
        self.ended, self.stalled_until, self.progress_at = False, 0, time.monotonic()

    def emit(self, flags=ACK, payload=b"", offset=None):
        closed = time.monotonic() < self.stalled_until
        record = self.connection.record(flags, payload, window=0 if closed else 4096,
                                        seq=self.start + (self.sent if offset is None else offset))
        self.connection.guest.send(*self.out.carry(record))

    def push(self):
        while self.sent <= len(self.data):
            room = min(self.peer_window, 32768) - (self.sent - self.acknowledged)
            piece = self.data[self.sent:self.sent + min(max(room, 0), self.random.randint(1, 9000))]
            if not piece and self.sent < len(self.data):
                return
            self.emit(ACK if piece else ACK | FIN, piece)
            self.sent += len(piece) or 1

    def take(self, segment):
        if segment.flags & RST:
            # The gate forgets a finished flow at once, so only its last ACK can be missing.
            assert self.ended and self.sent >= len(self.data)
            self.acknowledged = len(self.data) + 1
            return
        acknowledged = distance(segment.ack, self.start)
        if acknowledged >= self.acknowledged:
            self.peer_window = segment.window << 7
        if acknowledged > self.acknowledged:
            self.acknowledged, self.progress_at = acknowledged, time.monotonic()
            self.sent = max(self.sent, acknowledged)
        old = distance(self.connection.ack, segment.seq)
        if 0 <= old <= len(segment.payload) and time.monotonic() >= self.stalled_until:
            self.received += segment.payload[old:]
            self.connection.ack += len(segment.payload) - old + bool(segment.flags & FIN)
            self.ended |= bool(segment.flags & FIN)
            if segment.payload and self.random.random() < self.stalls:
                self.stalled_until = time.monotonic() + 0.05
        if segment.payload or segment.flags & FIN or old > 0:
            self.emit()

    def run(self, patience=120):
        deadline = time.monotonic() + patience
        while not self.ended or self.acknowledged <= len(self.data):
            assert time.monotonic() < deadline, (self.acknowledged, len(self.received))
            self.push()
            segment = self.connection.next(0.01)
            if segment and segment.payload and self.must_lose_data:
                segment, self.must_lose_data = None, False
            for each in self.back.carry(segment) if segment else []:
                self.take(each)
            if time.monotonic() - self.progress_at > 0.03:
                self.sent, self.progress_at = self.acknowledged, time.monotonic()
                if self.peer_window == 0:
                    self.emit(offset=self.acknowledged - 1)
        self.connection.send(seq=self.start + len(self.data) + 1)
        return bytes(self.received)
