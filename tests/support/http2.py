"""HTTP/2 frame by frame, for a test that plays either end."""
import socket

import h2.config
import h2.connection
from h2 import events

from support.inspected import API
from support.servers import MIB

BOTH = ("h2", "http/1.1")


class Peer:
    def __init__(self, connection, is_client):
        connection.settimeout(20)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket, self.unseen = connection, []
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            is_client, "ascii", validate_outbound_headers=False, normalize_outbound_headers=False))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        if data := self.h2.data_to_send():
            self.socket.sendall(data)

    def listen(self):
        self.flush()
        data = self.socket.recv(MIB)
        assert data, "it hung up"
        self.unseen += self.h2.receive_data(data)

    def next(self, kind, stream=None):
        self.flush()
        while True:
            for event in self.unseen:
                if isinstance(event, kind) and (not stream or event.stream_id == stream):
                    self.unseen.remove(event)
                    return event
            self.listen()

    def request(self, path="/", *fields, method="GET", authority=API, end=True):
        stream = self.h2.get_next_available_stream_id()
        self.head(stream, (":method", method), (":scheme", "https"), (":authority", authority),
                  (":path", path), *fields, end=end)
        return stream

    def head(self, stream, *fields, end=False):
        self.h2.send_headers(stream, fields, end_stream=end)
        self.flush()

    def data(self, stream, data, end=False):
        self.h2.send_data(stream, data, end_stream=end)
        self.flush()

    def body(self, stream):
        data = b""
        while isinstance(event := self.next((events.DataReceived, events.StreamEnded), stream),
                         events.DataReceived):
            data += event.data
            self.h2.acknowledge_received_data(event.flow_controlled_length, stream)
        return data

    def reply(self, stream):
        return int(dict(self.next(events.ResponseReceived, stream).headers)[":status"]), \
            self.body(stream).decode()


def connect(stage):
    guest, server = stage.sockets(BOTH, BOTH)
    return Peer(guest, True), Peer(server, False)
