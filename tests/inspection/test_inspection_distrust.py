"""The courier takes nothing from the inspector on trust, nor the supervisor from either. Scripts
stand in for them, and pass on whatever the test says."""
import struct

import pytest

from support.inspected import API, VALUE, Wire

LINK, CERTIFICATE, READY, USED, CLOSED = 9, 10, 12, 13, 16
OPEN, HEAD, DATA, END = 0, 2, 3, 4

# Joins each guest's socket straight to the courier.
INSPECTOR = f"""
import socket, threading
control = socket.socket(fileno=3)
def descriptor():
    return socket.socket(fileno=socket.recv_fds(control, 9999, 1)[1][0])
def relay(source, sink):
    try:
        while data := source.recv(9999):
            sink.sendall(data)
    finally:
        sink.shutdown(socket.SHUT_RDWR)
socket.recv_fds(control, 9999, 1)
control.send(bytes([{CERTIFICATE}, 0, 0, 1, 0, 65]))
control.send(bytes([{READY}, 0, 0, 0, 0]))
while ends := [descriptor(), descriptor()]:
    for source, sink in ends, ends[::-1]:
        source.setblocking(True), sink.setblocking(True)
        threading.Thread(target=relay, args=[source, sink], daemon=True).start()
"""

# Says one thing to the supervisor, once it has been given a connection.
LIAR = f"""
import socket
control = socket.socket(fileno=3)
control.send(bytes([{CERTIFICATE}, 0, 0, 1, 0, 65])) if "inspector" in __file__ else None
control.send(bytes([{READY}, 0, 0, 0, 0]))
while control.recv(99999)[0] != {LINK}:
    pass
control.send(%r)
while control.recv(99999):
    pass
"""


def message(kind, body, stream=1):
    return struct.pack("<IBI", 5 + len(body), kind, stream) + body


def counted(*texts):
    return b"".join(struct.pack("<I", len(text)) + text.encode() for text in texts)


def head(target="/open", fields="", length=0, websocket=False, stream=1):
    return message(HEAD, struct.pack("<H??Q??", 0, length > 0, length > 0, length, websocket, False)
                   + counted("GET\0", f"{target}\0", f"{API}\0", fields), stream)


def test_p5_an_inspector_that_lies_gets_nothing_past_the_courier(stage):
    stage.start("--allow", f"GET https://{stage.to}/open", "--secret", f"TOKEN@{stage.to}",
                inspector=INSPECTOR)
    unjudged = f"GET /closed HTTP/1.1\r\nHost: {API}\r\n\r\n"

    def reaching_the_server(*messages, is_honest=False):
        link, server = stage.connect(secure=False)
        link.send(message(OPEN, b"\0\1", 0))
        assert link.file.read(11)
        link.send(b"".join(messages))
        if is_honest:
            return str(server.section())
        assert link.rest() == b"", "the courier went on"
        return server.rest().decode()
    sent = reaching_the_server(head(fields=f"Authorization\0{stage.placeholder}\0"), is_honest=True)
    assert stage.placeholder in sent and VALUE not in sent
    for lies in ([head(f"/open HTTP/1.1\r\nHost: {API}\r\n\r\nGET /closed")],
                 [head(fields=f"A\0b\r\n\r\n{unjudged}\0")],
                 [head(fields="Host\0closed\0")],
                 [head(fields="Transfer_Encoding\0closed\0")],
                 [head(), message(DATA, counted(unjudged))],
                 [head(length=1), message(DATA, counted(f"x{unjudged}"))],
                 [head(length=9), message(END, counted("")), head("/closed", stream=2)],
                 [head(websocket=True), message(DATA, counted(unjudged))],
                 [message(OPEN, b"\1\1", 0), head(fields="A\0closed\0")]):
        assert "closed" not in reaching_the_server(*lies)


@pytest.mark.parametrize("role, lie", [
    ("inspector", struct.pack("<BHH", CERTIFICATE, 0, 0)),
    ("inspector", struct.pack("<BHH?QQ", CLOSED, 0, 0, False, 0, 0)),
    ("courier", struct.pack("<BHH?QQ", CLOSED, 7, 0, False, 0, 0)),
    ("courier", struct.pack("<BHHHHB", USED, 0, 0, 0, 0, 1)),
    ("courier", struct.pack("<BHHH6sH", LINK, 0, 0, 6, b"a.test", 443))],
    ids=["a-second-ca", "a-couriers-report", "no-connection", "another-hosts-secret", "a-wish"])
def test_p7_one_that_lies_to_the_supervisor_is_stopped(stage, role, lie):
    stage.start("--allow", "*.world.test:1-65535", "--secret", f"TOKEN@{stage.to}", "--secret",
                "TOKEN@other.world.test", **{role: LIAR % lie})
    assert Wire(stage.rig.plain()).rest() == b""
    assert f"the {role} sent an invalid message" in stage.rig.failure()
