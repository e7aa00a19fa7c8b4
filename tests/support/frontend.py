"""A vhost-user front end and virtio-net driver, with no VM. Tests may bend every part of it."""
import mmap
import os
import select
import socket
import struct
import time

(GET_FEATURES, SET_FEATURES, SET_OWNER, _, SET_MEM_TABLE, SET_LOG_BASE, _, SET_VRING_NUM,
 SET_VRING_ADDR, SET_VRING_BASE, GET_VRING_BASE, SET_VRING_KICK, SET_VRING_CALL, SET_VRING_ERR,
 GET_PROTOCOL_FEATURES, SET_PROTOCOL_FEATURES, _, SET_VRING_ENABLE, SEND_RARP,
 NET_SET_MTU) = range(1, 21)
GUEST_CSUM, GUEST_TSO4, GUEST_TSO6, MERGEABLE, LOG_ALL, INDIRECT, EVENT_INDEX, VERSION_1 = (
    1 << bit for bit in (1, 7, 8, 15, 26, 28, 29, 32))
NEXT, WRITE, TABLE = 1, 2, 4
MIB = 1 << 20
MEMORY_SIZE = 40 * MIB
SPARE = 36 * MIB  # no ring uses what lies above
VMM_BASE = 0x7f0000000000


class Ring:
    def __init__(self, memory, index, size, slot):
        self.memory, self.index, self.size, self.slot = memory, index, size, slot
        self.table = index * 0x10000
        self.available, self.used = self.table + 0x8000, self.table + 0xa000
        self.buffers = MIB + index * 17 * MIB
        self.offered = self.seen = 0
        self.kick_fd, self.call_fd, self.error_fd = (os.eventfd(0, os.EFD_NONBLOCK) for _ in "123")

    def word(self, address):
        return struct.unpack_from("<H", self.memory, address)[0]

    def set_word(self, address, value):
        memoryview(self.memory).cast("H")[address // 2] = value % 65536  # one store, never torn

    def describe(self, index, address, length, flags=0, next=0, table=None):
        struct.pack_into("<QIHH", self.memory, (table or self.table) + 16 * index, address, length,
                         flags, next)

    def offer(self, head, kick=True):
        self.set_word(self.available + 4 + 2 * (self.offered % self.size), head)
        self.offered += 1
        self.set_word(self.available + 2, self.offered)
        if kick:
            self.kick()

    def kick(self):
        os.eventfd_write(self.kick_fd, 1)

    def used_index(self):
        return memoryview(self.memory).cast("H")[self.used // 2 + 1]

    def waiting(self):
        return (self.used_index() - self.seen) % 65536

    def take_used(self):
        entry = struct.unpack_from("<II", self.memory, self.used + 4 + 8 * (self.seen % self.size))
        self.seen += 1
        return entry

    def want_call_at(self, index):
        self.set_word(self.available + 4 + 2 * self.size, index)

    def has_failed(self, patience=10):
        return bool(select.select([self.error_fd], [], [], patience)[0])


class Frontend:
    def __init__(self, path, size=256, receive_slot=4096):
        self.connect(path)
        self.memory_fd = os.memfd_create("guest")
        os.ftruncate(self.memory_fd, MEMORY_SIZE)
        self.memory = mmap.mmap(self.memory_fd, MEMORY_SIZE)
        self.rx = Ring(self.memory, 0, size, receive_slot)
        self.tx = Ring(self.memory, 1, size, 0x10100)
        self.regions = [(0, MEMORY_SIZE, VMM_BASE, 0)]

    def connect(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(20)
        self.socket.connect(str(path))

    def tell(self, request, payload=b"", fds=(), flags=1):
        socket.send_fds(self.socket, [struct.pack("<III", request, flags, len(payload)) + payload],
                        fds)

    def ask(self, request, payload=b"", fds=()):
        """With the need-reply flag, so that every message has been obeyed when this returns."""
        self.tell(request, payload, fds, flags=9)
        answered, flags, size, value = struct.unpack("<IIIQ", self.socket.recv(20))
        assert (answered, flags, size) == (request, 5, 16 if request == SET_LOG_BASE else 8)
        if size == 16:  # as rust-vmm reads it
            assert struct.pack("<Q", value) + self.socket.recv(8) == payload
        return value

    def is_hung_up(self):
        try:
            return self.socket.recv(1) == b""
        except ConnectionResetError:
            return True

    def memory_table(self):
        return struct.pack("<Q", len(self.regions)) + b"".join(
            struct.pack("<4Q", *region) for region in self.regions)

    def send_memory_table(self):
        self.ask(SET_MEM_TABLE, self.memory_table(), [self.memory_fd] * len(self.regions))

    def set_features(self, features):
        self.features = features
        self.ask(SET_FEATURES, struct.pack("<Q", features))

    def enable(self, ring, on=True):
        self.ask(SET_VRING_ENABLE, struct.pack("<II", ring.index, on))

    def start_ring(self, ring, base=None):
        index = struct.pack("<Q", ring.index)
        self.ask(SET_VRING_NUM, struct.pack("<II", ring.index, ring.size))
        self.ask(SET_VRING_BASE, struct.pack("<II", ring.index,
                                             ring.used_index() if base is None else base))
        self.ask(SET_VRING_ADDR, struct.pack("<II4Q", ring.index, 0, VMM_BASE + ring.table,
                                             VMM_BASE + ring.used, VMM_BASE + ring.available,
                                             ring.used))
        self.ask(SET_VRING_CALL, index, [ring.call_fd])
        self.ask(SET_VRING_ERR, index, [ring.error_fd])
        self.ask(SET_VRING_KICK, index, [ring.kick_fd])
        self.enable(ring)

    def negotiate(self, without=0):
        self.ask(SET_PROTOCOL_FEATURES, struct.pack("<Q", self.ask(GET_PROTOCOL_FEATURES)))
        self.ask(SET_OWNER)
        self.set_features(self.ask(GET_FEATURES) & ~(without | LOG_ALL))
        self.send_memory_table()

    def start(self, without=0, buffers=None):
        self.negotiate(without)
        self.start_ring(self.rx)
        self.start_ring(self.tx)
        for head in range(self.rx.size if buffers is None else buffers):
            self.post(head)
        return self

    def post(self, head):
        self.rx.describe(head, self.rx.buffers + head * self.rx.slot, self.rx.slot, WRITE)
        self.rx.offer(head)

    def settle(self):
        """The gate finishes a turn on the rings between two answers."""
        self.ask(GET_FEATURES)
        self.ask(GET_FEATURES)

    def place(self, record):
        """Returns the descriptor that holds it."""
        while (self.tx.offered - self.tx.used_index()) % 65536 >= self.tx.size:
            self.settle()
        head = self.tx.offered % self.tx.size
        address = self.tx.buffers + head * self.tx.slot
        self.memory[address:address + len(record)] = record
        self.tx.describe(head, address, len(record))
        return head

    def send(self, *records):
        for record in records:
            self.tx.offer(self.place(record), kick=False)
        self.tx.kick()

    def take_buffer(self):
        head, length = self.rx.take_used()
        address = self.rx.buffers + head * self.rx.slot
        data = self.memory[address:address + length]
        self.post(head)
        return data

    def receive(self, patience=10):
        """The next record, or None."""
        deadline = time.monotonic() + patience
        while not self.rx.waiting():
            if time.monotonic() >= deadline:
                return None
            self.rx.want_call_at(self.rx.seen)
            if not self.rx.waiting() and select.select([self.rx.call_fd], [], [], 0.02)[0]:
                os.eventfd_read(self.rx.call_fd)
        record = self.take_buffer()
        for _ in range(struct.unpack_from("<H", record, 10)[0] - 1):
            assert self.rx.waiting(), "a frame's buffers must be published together"
            record += self.take_buffer()
        return record

    def close(self):
        self.socket.close()
        for ring in self.rx, self.tx:
            for fd in ring.kick_fd, ring.call_fd, ring.error_fd:
                os.close(fd)
        self.memory.close()
        os.close(self.memory_fd)
