"""A client's network rules beneath the operator's, its headers, and its guests' ports."""
import asyncio
import socket

import pytest
import websockets

import world
from support.api import KEY
from support.inspected import API, VALUE, Wire, certificate, server_context
from support.product import wait_for
from support.servers import echo

pytestmark = pytest.mark.timeout(200)
EVERYTHING = "0.0.0.0/0"


def test_a_client_can_only_narrow_the_operators_rules(api, serve):
    allowed, other = serve(echo), serve(echo)
    server = api("--allow", f"{world.SERVER}:{allowed.port}", "--allow",
                 f"*.world.test:{allowed.port}")
    box = server.create(allow_internet_access=False)

    def reached():
        return server.shell(box, "".join(
            f"echo {word} | nc -w 5 {host} {port};" for word, host, port in [
                ("address", world.SERVER, allowed.port), ("a", "a.world.test", allowed.port),
                ("b", "b.world.test", allowed.port), ("other", world.SERVER, other.port)])).split()
    assert reached() == [] and allowed.accepted == 0
    for network, expected in [
            ({}, ["address", "a", "b"]),
            ({"allowOut": [EVERYTHING], "denyOut": [EVERYTHING]}, ["address", "a", "b"]),
            ({"allowOut": ["a.world.test"], "denyOut": [EVERYTHING]}, ["a"]),
            ({"denyOut": [f"{world.SERVER}/32"]}, []),
            ({"allowOut": [world.SERVER], "denyOut": ["203.0.0.0/8"]}, ["address", "a", "b"])]:
        assert server.ask("PUT", f"/sandboxes/{box['sandboxID']}/network", network).status == 204
        assert reached() == expected, network
    assert other.accepted == 0


def test_with_no_rule_of_the_operators_nothing_is_allowed(api, serve):
    far, server = serve(echo), api()
    box = server.create(network={"allowOut": [world.SERVER]})
    assert server.shell(box, f"echo hi | nc -w 5 {world.SERVER} {far.port}; echo $?") == "1\n"
    assert far.accepted == 0


def test_a_headers_value_reaches_its_host_and_no_guest_or_file(api, bulkhead, debian, serve):
    def answer(connection):
        wire = Wire(server_context().wrap_socket(connection, server_side=True))
        seen = "".join(line.split()[1] for line in wire.section() if "x-key" in line.lower())
        wire.send(f"HTTP/1.1 200 OK\r\nContent-Length: {len(seen)}\r\n\r\n{seen}")
        wire.close()
        return seen
    far = serve(answer)
    server = api(*debian, "--allow", f"{API}:{far.port}", "--upstream-ca", certificate("ca.pem"))
    network = {"rules": {f"{API}:{far.port}": [{"transform": {"headers": {"X-Key": VALUE}}}]}}
    box = server.create(network=network)
    path = f"/sandboxes/{box['sandboxID']}"

    def fetch():
        return server.shell(box, f"curl -s -H 'X-Key: own' -w ' %{{http_code}}' "
                                 f"https://{API}:{far.port}/")
    assert fetch() == "*" * len(VALUE) + " 200" and far.outcome() == VALUE
    assert VALUE.encode() not in server.ask("GET", path).body
    assert server.ask("POST", f"{path}/pause").status == 204
    for file in (bulkhead.home / "state").glob("[!i]*/**/*"):
        assert not file.is_file() or file.stat().st_size > 1 << 30 or (
            VALUE.encode() not in file.read_bytes()), file
    assert server.ask("POST", f"{path}/connect").status == 201
    assert fetch().endswith(" 403")
    assert server.ask("PUT", f"{path}/network", network).status == 204
    assert fetch().endswith(" 200")
    wait_for(lambda: VALUE in list(far.outcomes.queue))


GUEST_SERVER = r"""
import base64, hashlib, http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        body = str(self.headers).encode() + self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
                         b"Sec-WebSocket-Accept: %s\r\n\r\n"
                         % base64.b64encode(hashlib.sha1(key.encode()).digest()))
        _, length, *mask = self.rfile.read(6)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(length & 127)))
        self.wfile.write(bytes([0x81, len(text)]) + text.upper())
        self.close_connection = True
http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


def test_a_guests_port_has_its_own_name_and_speaks_websocket(api, debian):
    server = api(*debian)
    host = server.node("""
        const box = await Sandbox.create();
        await box.files.write("server.py", given.program);
        await box.commands.run("python3 server.py", { background: true, timeoutMs: 0 });
        return box.getHost(8000);""", program=GUEST_SERVER)
    assert host.endswith(f".localhost:{server.port}")
    wait_for(lambda: server.ask("POST", "/", b"", Host=host).status == 200, 60)
    body = b"x" * (3 << 20)
    seen = server.ask("POST", "/sandboxes", body, Host=host, x_access_token="mine").body
    assert seen.endswith(body) and host.encode() in seen
    assert KEY.encode() not in seen and b"mine" not in seen

    async def talk():
        connection = socket.create_connection(("127.0.0.1", server.port))
        async with websockets.connect(f"ws://{host}/", sock=connection, close_timeout=1) as peer:
            await peer.send("hello")
            return await peer.recv()
    assert asyncio.run(talk()) == "HELLO"
