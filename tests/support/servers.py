"""Servers in the test world, each remembering what its handler returned or raised."""
import hashlib
import queue
import random
import socket
import struct
import threading
import time

import world

MIB = 1 << 20
TAP_HOST, TAP_HOST6 = "198.51.100.1", "2001:db8:1::1"


def seeded_bytes(size, seed=1):
    return random.Random(seed).randbytes(size)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def hash_all(connection, pause_every=None):
    digest, total = hashlib.md5(), 0
    while block := connection.recv(MIB):
        digest.update(block)
        if pause_every and (total + len(block)) // pause_every > total // pause_every:
            time.sleep(0.3)
        total += len(block)
    return digest.hexdigest(), total


def echo(connection):
    while block := connection.recv(MIB):
        connection.sendall(block)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def world_socket(kind, address=world.SERVER, port=0):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    made = world.outside(lambda: socket.socket(family, kind))
    made.bind((address, port))
    made.settimeout(30)
    return made


class Server:
    def __init__(self, handler, address=world.SERVER, listener=None):
        self.listener = listener or world_socket(socket.SOCK_STREAM, address)
        self.listener.settimeout(None)
        self.listener.listen(4096)
        self.port = self.listener.getsockname()[1]
        self.accepted = 0
        self.outcomes = queue.Queue()
        threading.Thread(target=self.accept, args=[handler], daemon=True).start()

    def accept(self, handler):
        while True:
            try:
                connection, _ = self.listener.accept()
            except OSError:
                return
            self.accepted += 1
            threading.Thread(target=self.handle, args=[handler, connection], daemon=True).start()

    def handle(self, handler, connection):
        with connection:
            try:
                self.outcomes.put(handler(connection))
            except OSError as error:
                self.outcomes.put(error)

    def outcome(self, patience=30):
        return self.outcomes.get(timeout=patience)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
