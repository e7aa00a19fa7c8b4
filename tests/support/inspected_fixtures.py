"""Fixtures for tests that play both the guest and the server of an inspected connection."""
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.inspected import API, Rig, Wire, server_context
from support.servers import world_socket


class Stage:
    """One server's port, with inspection in front of it."""

    def __init__(self, bulkhead):
        self.bulkhead, self.opened, self.rig = bulkhead, [], None
        self.listener = world_socket(socket.SOCK_STREAM)
        self.listener.listen(1024)
        self.port = self.listener.getsockname()[1]
        self.to = f"{API}:{self.port}"

    def start(self, *arguments, **options):
        """Allows the whole host and gives it $TOKEN, unless told otherwise."""
        arguments = arguments or ["--allow", self.to, "--secret", f"TOKEN@{self.to}"]
        self.rig = Rig(self.bulkhead, "--to", self.to, *arguments, **options)
        self.placeholder = self.rig.env.get("TOKEN")
        self.bearer = f"Authorization: Bearer {self.placeholder}"
        return self

    def sockets(self, offered=(), spoken=("http/1.1",), to=None):
        with ThreadPoolExecutor(1) as thread:
            server = thread.submit(lambda: server_context(protocols=spoken).wrap_socket(
                self.listener.accept()[0], server_side=True))
            pair = self.rig.secure(*offered, to=to), server.result()
        self.opened += pair
        return pair

    def connect(self, secure=True, **options):
        """The guest's end, and the server's."""
        pair = self.sockets(**options) if secure else (self.rig.plain(), self.listener.accept()[0])
        self.opened += map(Wire, pair)
        return self.opened[-2:]

    def close(self):
        for each in *self.opened, self.listener:
            each.close()
        if self.rig:
            self.rig.stop()


@pytest.fixture
def stage(bulkhead, network):
    made = Stage(bulkhead)
    yield made
    made.close()
