"""Listening tasks and their users, with a mock of Nomad: the guards, and nodes that fail or lie."""
import json
import select
import socket
import struct

import pytest

from support.api import KEY
from support.fleet_nodes import (Identity, PlayedNode, RealNodes, receive_message, send_message,
                                 start_task)
from support.inspected import Wire
from support.kept import inside, succeed
from support.limits import slow
from support.product import assert_refused, wait_for
from support.repositories import write

LIVE = "fleet", "run", "--workspace", "."


def test_only_the_pinned_key_gets_an_answer(bulkhead, scratch):
    user = Identity(scratch)
    _, port, _ = start_task(bulkhead, user.pin)
    with Identity(scratch).connect(port) as stranger, pytest.raises(OSError):
        send_message(stranger, verb="remove")
        receive_message(stranger)
    with socket.create_connection(("127.0.0.1", port)) as silent, user.connect(port) as own:
        silent.sendall(b"\x16")
        send_message(own, verb="shell")
        assert "does not know that verb" in receive_message(own)["error"]
    with user.connect(port) as own:
        own.sendall(struct.pack("<I", (16 << 20) + 1))
        assert "over 16 MiB" in receive_message(own)["error"]


@slow("waits for 15 s")
def test_a_task_bounds_strangers_and_its_wait(bulkhead, scratch):
    user = Identity(scratch)
    task, port, _ = start_task(bulkhead, user.pin)
    *held, beyond = [socket.create_connection(("127.0.0.1", port), 30) for _ in range(257)]
    assert beyond.recv(1) == b"" and not select.select(held, [], [], 0)[0]
    assert held[0].recv(1) == b"" and task.poll() is None
    with user.connect(port) as own:
        send_message(own, verb="remove")
        assert "error" not in receive_message(own)
    assert task.wait(30) == 0


def test_only_the_pinned_key_gets_the_workspace(bulkhead, nomad, scratch):
    node = PlayedNode(nomad, scratch, lambda *_: None)
    node.pin_in_nomad = Identity(scratch).pin
    result = bulkhead(*LIVE, "--wait", "1s", "true")
    assert result.returncode == 125 and "does not have the task's key" in result.stderr
    assert not node.requests


def test_a_task_is_claimed_once_and_a_quarantined_node_asks_for_another(bulkhead, scratch):
    user = Identity(scratch)
    task, port, _ = start_task(bulkhead, user.pin)
    node = {**bulkhead.env, "BULKHEAD_HOME": str(bulkhead.home.with_name("node"))}
    succeed(bulkhead, "quarantine", "--all", env=node)
    with user.connect(port) as first, user.connect(port) as second:
        for connection, code in (first, "quarantined"), (second, "exists"):
            send_message(connection, verb="run")
            assert receive_message(connection)["error_code"] == code
    assert task.wait(30) == 1


def test_a_job_runs_again_only_if_it_has_printed_nothing(bulkhead, nomad):
    nodes = RealNodes(nomad, bulkhead)
    logs = bulkhead.home.with_name("node") / "state/events"
    process = bulkhead.spawn(*LIVE, "-q", "sh", "-c", "nslookup a.test >/dev/null 2>&1; sleep 6; "
                             "echo once; sleep 100")
    wait_for(lambda: any("a.test" in path.read_text() for path in logs.glob("*")), 60)
    nodes.hang_and_replace()
    assert process.stdout.readline() == b"once\n"
    nodes.hang_and_replace()
    out, err = process.communicate(timeout=60)
    assert (process.returncode, out) == (125, b"")
    assert err.decode().splitlines() == [
        "bulkhead: the sandbox is lost: its node n1 has gone down",
        "bulkhead: the job starts again, as attempt 2: it had printed nothing",
        "bulkhead: the sandbox is lost: its node n1 has gone down",
        "bulkhead: the job is not run again, since it has already printed"]


def test_a_kept_sandbox_is_lost_only_once_nomad_says_so(bulkhead, nomad):
    nodes = RealNodes(nomad, bulkhead)
    write(bulkhead.workspace, {"file": "one\n"})
    succeed(bulkhead, *LIVE, "--name", "work", "-e", "WORD=two", "-d")
    assert b"WORD" not in json.dumps([each.body for each in nomad.requests]).encode()
    inside(bulkhead, "work", "echo $WORD >> file")
    succeed(bulkhead, "apply", "work")
    assert (bulkhead.workspace / "file").read_text() == "one\ntwo\n"
    assert b"on n1" in bulkhead("ps").stdout
    assert json.loads(succeed(bulkhead, "quarantine", "--all", "--json").stdout)["sandboxes"] == []

    nodes.tasks[0].terminate()
    nodes.tasks[0].wait(30)
    for command in ("exec", "work", "true"), ("rm", "work"):
        assert_refused(bulkhead(*command), "cannot reach the node n1", "try again")
    del nomad.routes[f"allocation/{nodes.allocations[0]['ID']}"]
    assert_refused(bulkhead("diff", "work"), "work is lost", "fleet-" + nodes.allocations[0]["ID"])
    succeed(bulkhead, "rm", "work")


def frame(kind, stream, payload=b""):
    return struct.pack("<BBI", kind, stream, len(payload)) + payload


HELLO, RUNNING = frame(0, 0, b"\0\2\0"), frame(0, 0, b"\x0f") + frame(0, 0, b"\4\0")
EXITED = frame(0, 0, b"\7\0\0\0\0") + frame(2, 1) + frame(2, 2) + frame(0, 0, b"\x08")


@pytest.mark.parametrize("rest, words", [
    (frame(1, 1, bytes(65537)), "invalid control message"),
    (frame(1, 5, b"\x1b]52;c;AAAA\7\n" * 1001) + frame(9, 0), r"bulkhead: \x1b]52"),
    (frame(1, 4, b"\2" + bytes(14) + b"\4../x") + frame(2, 4) + EXITED, "cannot copy the results")],
    ids=["long frame", "escape", "path"])
def test_a_node_s_run_is_checked_like_a_guest_s(bulkhead, nomad, scratch, rest, words):
    def play(_, connection):
        send_message(connection)
        connection.sendall(HELLO)
        connection.recv(4096)
        connection.sendall(RUNNING + rest)
        while connection.recv(4096):
            pass
    PlayedNode(nomad, scratch, play)
    result = bulkhead("fleet", "run", "--no-workspace", "--out", ".", "true")
    assert result.returncode == 125 and words in result.stderr and "\x1b" not in result.stderr
    assert result.stderr.count("AAAA") in (0, 1000)
    assert not list(bulkhead.workspace.iterdir())


def test_a_front_believes_a_node_no_more_than_a_guest(bulkhead, nomad, scratch, api):
    heard, said, foreign = [], [], "i" + "f" * 56

    def play(request, connection):
        if request["verb"] == "holdings":
            send_message(connection, sandboxes=[{"id": own()}, {"id": foreign}])
            return
        send_message(connection)
        if request["verb"] == "http":
            front = Wire(connection)
            heard.append(front.head()[1])
            front.body(heard[-1])
            status, body, *lines = said.pop()
            front.answer(json.dumps(body).replace("OWN", own()), *lines, status=status)
            front.file.close()

    def own():
        return "i" + node.allocations[-1]["ID"].replace("-", "") + "0" * 24

    def ask(method, path, *answer, **headers):
        said.append(answer)
        return server.ask(method, path, **headers)
    node, server = PlayedNode(nomad, scratch, play), api("--fleet")
    made = ask("POST", "/sandboxes", 201, {"sandboxID": "OWN", "domain": "evil.test"})
    assert made.json == {"sandboxID": own(), "domain": f"localhost:{server.port}"}
    for path, *answer in [(f"/sandboxes/{own()}", 200, {"sandboxID": foreign}),
                          (f"/sandboxes/{own()}", 200, [{"sandbox": {"sandboxID": foreign}}]),
                          (f"/sandboxes/{own()}", 307, {}, "Location: http://evil.test/"),
                          (f"/templates/{own()}/files/0", 201, {"url": "http://evil.test/"})]:
        assert ask("GET", path, *answer).status == 502
    page = ask("GET", "/files", 200, "<script>", "Content-Type: text/html", "Set-Cookie: a=b",
               e2b_sandbox_id=own())
    assert page.body == b'"<script>"' and "Set-Cookie" not in page.headers
    assert page.headers["Content-Security-Policy"].startswith("sandbox")
    assert [each["sandboxID"] for each in server.ask("GET", "/sandboxes").json] == [own()]
    assert KEY not in json.dumps([heard, node.requests, [each.body for each in nomad.requests]])
    assert "x-api-key" not in heard[-1] and server.ask("GET", f"/sandboxes/{foreign}").status == 404


def test_mistakes_are_refused_before_a_listener_is_dispatched(bulkhead, nomad):
    front = "serve", "--fleet", "--allow", "a.test"
    for arguments, words in [
            ([*LIVE, "-d", "true"], "--name"), ([*LIVE, "--no-workspace", "true"], "contradict"),
            (["fleet", "run", "--include-ignored", "true"], "need --workspace"),
            (["fleet", "run", "--workspace", "/", "true"], "too much"),
            ([*LIVE, "-d", "--name", "a", "--out", "x"], "`cp`"),
            (["serve", "--job", "a"], "--fleet"),
            ([*front, "--memory", "2G"], "--memory: on a fleet"),
            ([*front, "--secret", "HOME@a.test"], "--secret: on a fleet")]:
        assert_refused(bulkhead(*arguments), words)
    assert not nomad.requests
    assert_refused(bulkhead(*front), "nomad job run")
