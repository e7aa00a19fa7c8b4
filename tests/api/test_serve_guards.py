"""Who may use `bulkhead serve`, and what a client cannot make it do."""
import json
import socket
import ssl
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.api import KEY
from support.inspected import certificate
from support.kept import succeed
from support.limits import GIB, MIB
from support.product import ACCEL, assert_refused, wait_for

pytestmark = pytest.mark.timeout(200)


def test_the_api_needs_its_key_and_its_own_name(api):
    server = api()
    assert server.ask("GET", "/sandboxes").json == []
    for key in None, KEY[:-1], KEY + "0", KEY.upper():
        assert server.ask("GET", "/sandboxes", key=key).status == 401
        assert server.ask("POST", "/nothing", {}, key=key).status == 401
    for host, status in [("localhost", 200), ("LOCALHOST:1", 200), ("[::1]:1", 200),
                         ("page.test", 421), ("localhost.page.test", 421), ("x.localhost", 421),
                         ("127.0.0.1.page.test", 421)]:
        assert server.ask("GET", "/sandboxes", Host=host).status == status, host
    unserved = server.ask("GET", "/volumes")
    assert unserved.status == 501 and "not served" in unserved.json["message"]
    assert server.ask("PUT", "/uploads/t1/ab?signature=", b"x", key=None).status == 401
    own = server.process.pid
    for pid in own, *Path(f"/proc/{own}/task/{own}/children").read_text().split():
        with suppress(ProcessLookupError, FileNotFoundError):  # a connection's, which is over
            assert KEY.encode() not in Path(f"/proc/{pid}/environ").read_bytes()


def test_a_client_names_nothing_of_the_hosts(api, bulkhead, debian):
    bulkhead.env["OF_THE_HOST"] = "private"
    server = api("--allow-image", "registry.test/*")
    for name in "debian", "/etc", "../images/x", "--help", "docker-archive:/etc/passwd":
        refusal = server.ask("POST", "/sandboxes", {"templateID": name})
        assert refusal.status == 404 and "--allow-image" in refusal.json["message"]
    for body in [{"envVars": {"OF_THE_HOST": None}}, {"timeout": -1}, b"[]", b"{",
                 {"volumeMounts": [{"name": "x", "path": "/"}]},
                 {"network": {"egressProxy": {"address": "127.0.0.1:1"}}}]:
        assert server.ask("POST", "/sandboxes", body).status == 400, body
    assert server.sandboxes() == []
    own = bulkhead.detach("--name", "operators", "--no-workspace")
    for name in own, "operators", "..", "%2e%2e%2fsandboxes":
        assert server.ask("DELETE", f"/sandboxes/{name}").status in (404, 501)
    assert server.ask("GET", "/sandboxes").json == [] and len(server.sandboxes()) == 1


def test_a_token_opens_only_its_own_sandbox_until_its_quarantine(api, bulkhead):
    server = api()
    one, other = server.create(), server.create(network={"allowPublicTraffic": False})
    assert server.enter(one, "POST", "/files?path=note", b"mine",
                        Content_Type="application/octet-stream").status == 200
    page = server.enter(one, "GET", "/files?path=note")
    assert page.body == b"mine" and "sandbox" in page.headers["Content-Security-Policy"]
    for token in other["envdAccessToken"], one["trafficAccessToken"], KEY, "":
        assert server.enter(one, "GET", "/files?path=note", x_access_token=token).status == 401
    assert server.ask("GET", "/files?path=note&signature=v1_", key=None).status == 401
    assert server.ask("GET", "/sandboxes", key=one["envdAccessToken"]).status == 401
    assert server.enter(one, "GET", "/", e2b_sandbox_port="8000").status == 400
    for token, status in (one["trafficAccessToken"], 401), (other["trafficAccessToken"], 502):
        assert server.ask("GET", "/", key=None, Host=f"8000-{other['sandboxID']}.localhost",
                          e2b_traffic_access_token=token).status == status

    succeed(bulkhead, "quarantine", one["sandboxID"])
    assert server.enter(one, "GET", "/files?path=note").status == 403
    for method, end in ("DELETE", ""), ("POST", "/fork"), ("POST", "/snapshots"):
        assert server.ask(method, f"/sandboxes/{one['sandboxID']}{end}").status in (403, 409)
    assert len(server.sandboxes()) == 2
    succeed(bulkhead, "release", one["sandboxID"])


def test_beyond_loopback_needs_tls_or_a_flag(api, bulkhead):
    bulkhead.timeout = 20
    serve = "serve", "--accel", ACCEL, "--allow", "a.test"
    assert_refused(bulkhead(*serve, "--listen", "0.0.0.0:0"), "--tls-cert", "--no-tls")
    assert_refused(bulkhead(*serve, env={**bulkhead.env, "BULKHEAD_API_KEY": "short"}), "16")
    server = api("--listen", "0.0.0.0:0", "--domain", "world.test", "--tls-cert",
                 certificate("server.pem"), "--tls-key", certificate("server.key"))
    context = ssl.create_default_context(cafile=certificate("ca.pem"))
    with context.wrap_socket(socket.create_connection(("127.0.0.1", server.port)),
                             server_hostname="api.world.test") as secure:
        secure.sendall(f"GET /sandboxes HTTP/1.1\r\nHost: api.world.test\r\nX-API-Key: {KEY}\r\n"
                       "\r\n".encode())
        assert secure.recv(999).startswith(b"HTTP/1.1 200")


def test_sandboxes_and_their_deadlines_outlive_the_server(api):
    server = api()
    kept, doomed, sleepy = server.create(), server.create(), server.create(autoPause=True)
    for box in doomed, sleepy:
        assert server.ask("POST", f"/sandboxes/{box['sandboxID']}/timeout",
                          {"timeout": 2}).status == 204
    server.shell(sleepy, "echo memory > /dev/shm/note")
    server.stop()
    time.sleep(2)
    assert server.shell(kept, "echo on") == "on\n"
    server.start()

    def states():
        return {each["name"]: each["state"] for each in server.sandboxes()}
    wait_for(lambda: states() == {kept["sandboxID"]: "running", sleepy["sandboxID"]: "paused"})
    assert server.ask("POST", f"/sandboxes/{sleepy['sandboxID']}/connect").status == 201
    assert server.enter(sleepy, "GET", "/files?path=/dev/shm/note").body == b"memory\n"


def test_p11_an_old_deadline_does_not_remove_what_was_paused(api, bulkhead):
    server = api()
    boxes = started, paused_here, stopped, doomed = [server.create()["sandboxID"] for _ in range(4)]

    def post(box, action, **body):
        assert server.ask("POST", f"/sandboxes/{box}/{action}", body).status in (200, 204)

    def states():
        return {each["name"]: each["state"] for each in server.sandboxes()}

    def move_deadline_into_the_past(box):
        path = bulkhead.home / f"state/api/sandboxes/{box}.json"
        path.with_suffix(".new").write_text(
            json.dumps(json.loads(path.read_text()) | {"deadline_ms": 1}))
        path.with_suffix(".new").rename(path)
        return path
    post(started, "pause", memory=False)
    for box in paused_here, stopped:
        succeed(bulkhead, "pause", box)
    entries = [move_deadline_into_the_past(box) for box in boxes[:3]]
    wait_for(lambda: "is_paused" in entries[2].read_text())
    succeed(bulkhead, "stop", stopped)
    for box in started, paused_here:
        succeed(bulkhead, "start", box)
    post(doomed, "timeout", timeout=1)
    wait_for(lambda: doomed not in states())
    assert states() == {started: "running", paused_here: "running", stopped: "exited"}
    post(started, "timeout", timeout=0)
    wait_for(lambda: started not in states())


def test_the_servers_limits(api):
    server = api("--max-sandboxes", "1")
    box = server.create()
    assert server.ask("POST", "/sandboxes", {}).status == 429
    timeout = f"/sandboxes/{box['sandboxID']}/timeout"
    assert [server.ask("POST", timeout, b'{"timeout": 99}'.ljust(size)).status
            for size in (16 * MIB, 16 * MIB + 1)] == [204, 413]
    assert server.ask("GET", "/sandboxes", x_long="x" * MIB).status == 431
    network = f"/sandboxes/{box['sandboxID']}/network"
    assert [server.ask("PUT", network, {"denyOut": [f"10.0.{n // 2}.{n % 2}" for n in range(count)]}
                       ).status for count in (256, 257)] == [204, 400]
    assert server.ask("POST", f"/sandboxes/{box['sandboxID']}/fork", {"count": 21}).status == 400
    forks = server.ask("POST", f"/sandboxes/{box['sandboxID']}/fork", {"count": 20}).json
    assert [each["error"]["code"] for each in forks] == [429] * 20
    assert server.ask("DELETE", f"/sandboxes/{box['sandboxID']}").status == 204
    server.create()


def test_slow_clients_hold_up_nobody_and_are_counted(api):
    server = api("--max-connections", "3")
    slow = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(2)]
    for each in slow:
        each.sendall(b"GET /sand")
    assert server.ask("GET", "/sandboxes").status == 200
    wait_for(lambda: len(open(f"/proc/{server.process.pid}/task/{server.process.pid}/children")
                         .read().split()) == 4)
    slow.append(socket.create_connection(("127.0.0.1", server.port)))
    with socket.create_connection(("127.0.0.1", server.port)) as one_more:
        assert b" 429 " in one_more.recv(999)
    began = time.monotonic()
    assert [each.recv(1) for each in slow] == [b""] * 3 and time.monotonic() - began < 30
    wait_for(lambda: server.ask("GET", "/sandboxes").status == 200)


def test_a_client_that_reads_nothing_costs_no_memory(api):
    server = api()
    box = server.create()
    start = json.dumps({"process": {"cmd": "/bin/sh", "args": ["-c", "yes"]}}).encode()
    body = b"\0" + len(start).to_bytes(4, "big") + start
    with socket.create_connection(("127.0.0.1", server.port)) as stuck:
        stuck.sendall(
            f"POST /process.Process/Start HTTP/1.1\r\nHost: localhost\r\nContent-Length: "
            f"{len(body)}\r\nContent-Type: application/connect+json\r\nE2b-Sandbox-Id: "
            f"{box['sandboxID']}\r\nX-Access-Token: {box['envdAccessToken']}\r\n\r\n".encode()
            + body)
        assert b" 200 " in stuck.recv(20)

        def written():
            return server.shell(box, "grep wchar /proc/$(pidof yes)/io; sleep 0.5")
        wait_for(lambda: (before := written()) and before == written(), 60)
        assert int(written().split()[1]) < 64 * MIB
        assert server.enter(box, "GET", "/files?path=/etc/passwd").status == 200


def test_the_builders_limits(api, bulkhead):
    server = api()
    id = server.ask("POST", "/v3/templates", {"name": "first"}).json["templateID"]
    upload = server.ask("GET", f"/templates/{id}/files/ab").json["url"].split(
        f":{server.port}")[1]
    for size, answer in (4 * GIB, b" 100 "), (4 * GIB + 1, b" 413 "):
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(f"PUT {upload} HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
                           f"Content-Length: {size}\r\n\r\n".encode())
            assert answer in client.recv(99)
    first, = (bulkhead.home / "state/api").rglob(f"{id}.json")
    for other in (f"t{number:024x}" for number in range(998)):
        first.with_name(f"{other}.json").write_text(first.read_text().replace(id, other))
    assert [server.ask("POST", "/v3/templates", {"name": "more"}).status
            for _ in range(2)] == [202, 429]
