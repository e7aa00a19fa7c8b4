"""HTTP/1.1 through the inspector and the courier. Each test plays the guest and the server."""
import hashlib
import os
import signal
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.inspected import API, Wire, server_context
from support.product import descriptors, wait_for
from support.servers import MIB, seeded_bytes

CHUNKED = "Transfer-Encoding: chunked"


def with_rules(stage):
    return stage.start("--allow", f"GET,POST https://{stage.to}/open/**",
                       "--deny", f"POST https://{stage.to}/open/locked")


def test_requests_and_replies_pass_unchanged_on_one_connection(stage):
    guest, server = with_rules(stage).connect()
    for number in range(3):
        guest.request(f"/open/{number}?q=%20", "X-Mixed-Case:  a  b ", "Accept-Encoding: gzip",
                      "Content-Length: 2", method="POST", host=stage.to)
        guest.send("hi")
        assert server.section() == [f"POST /open/{number}?q=%20 HTTP/1.1", f"Host: {stage.to}",
                                    "X-Mixed-Case: a  b", "Accept-Encoding: gzip",
                                    "Content-Length: 2"]
        assert server.file.read(2) == b"hi"
        server.answer("there", "ETag: x", "Alt-Svc: h3=\":443\"", status=201)
        assert guest.reply() == (201, {"etag": "x", "content-length": "5"}, "there")
    guest.close()
    assert server.rest() == b""
    assert len(stage.rig.events("upstream")) == 1


def test_a_refused_request_gets_a_403_that_says_why_and_never_leaves(stage):
    guest, server = with_rules(stage).connect()
    for target, lines, options, words in [
            ("/closed?key=1", [], {}, f"--allow 'GET https://{stage.to}/closed'"),
            ("/open/x", [], {"method": "DELETE"}, "no rule allows it"),
            ("/open/locked", [], {"method": "POST"}, "by --deny POST"),
            ("/open/../closed", [], {}, "dot segment"),
            ("/open/x", ["X-HTTP-Method-Override: PUT"], {}, "denied PUT"),
            ("/open/x", [], {"host": "neighbour.world.test"}, "its Host is neighbour.world.test"),
            ("/open/x", [], {"host": f"{API}:1"}, "its Host is")]:
        guest.request(target, *lines, **options)
        status, _, body = guest.reply()
        assert status == 403 and body.startswith("bulkhead: denied") and words in body
    guest.request(f"https://{API.upper()}./open/first", host=f"{API.upper()}.")
    assert server.section() == ["GET /open/first HTTP/1.1", f"Host: {API}"]
    denied = stage.rig.events("denied")
    assert [(each["method"], each["path"], each["reason"]) for each in denied] == [
        ("GET", "/closed", "no-rule"), ("DELETE", "/open/x", "no-rule"),
        ("POST", "/open/locked", "deny-rule"), ("GET", "/open/../closed", "ambiguous-path"),
        ("PUT", "/open/x", "no-rule"), *[("GET", "/open/x", "other-host")] * 2]
    assert denied[2]["rule"] == f"POST https://{stage.to}/open/locked"
    assert "to permit it" in stage.rig.stop() and "key=1" not in str(denied)


def test_a_refused_body_is_never_read_as_a_request(stage):
    guest, server = with_rules(stage).connect()
    inner = f"GET /open/inner HTTP/1.1\r\nHost: {API}\r\n\r\n".ljust(4 * MIB)
    guest.request("/closed", f"Content-Length: {len(inner)}", method="POST")
    guest.send(inner)
    assert guest.reply()[0] == 403 and guest.rest() == b""
    guest.close()
    assert server.rest() == b""


def test_pipelined_requests_are_judged_one_by_one(stage):
    guest, server = with_rules(stage).connect()
    guest.send("".join(f"GET {path} HTTP/1.1\r\nHost: {API}\r\n\r\n"
                       for path in ["/open/1", "/closed", "/open/2"]))
    for path in "/open/1", "/open/2":
        assert server.head()[0] == f"GET {path} HTTP/1.1"
        server.answer(path)
    assert [guest.reply()[0] for _ in range(3)] == [200, 403, 200]


@pytest.mark.parametrize("status, method, path, line", [
    (414, "GET", "x" * 70_000, "A: b"), (431, "GET", "", "A: " + "b" * 70_000),
    (501, "M" * 32, "", "A: b"), (501, "POST", "", "Transfer-Encoding: gzip, chunked")],
    ids=["target", "head", "method", "coding"])
def test_what_is_too_long_or_unknown_gets_its_own_status(stage, status, method, path, line):
    guest, server = with_rules(stage).connect()
    guest.request(f"/open/{path}", line, method=method)
    assert guest.reply()[0] == status
    guest.close()
    assert server.rest() == b""


def test_whatever_could_be_read_two_ways_is_refused(stage):
    with_rules(stage)
    start = f"POST /open/x HTTP/1.1\r\nHost: {API}\r\n"
    for request, words in [
            (f"{start}Content-Length: 4\r\n{CHUNKED}\r\n\r\n", "ambiguous"),
            (f"{start}{CHUNKED}\r\nContent-Length: 4\r\n\r\n", "ambiguous"),
            (f"{start}Content-Length: 4\r\nContent-Length: 4\r\n\r\n", "ambiguous"),
            (f"{start}Content-Length: +4\r\n\r\n", "ambiguous"),
            (f"{start}Content-Length: 18446744073709551620\r\n\r\n", "ambiguous"),
            (f"{start}Transfer-Encoding: chunked, gzip\r\n\r\n", "ambiguous"),
            (f"POST /open/x HTTP/1.0\r\n{CHUNKED}\r\n\r\n", "ambiguous"),
            (f"{start}Content-Length : 4\r\n\r\n", "forbidden character"),
            (f"{start}A: b\r\n {CHUNKED}\r\n\r\n", "folded"),
            (f"{start}A: b\nContent-Length: 4\r\n\r\n", "CRLF"),
            (f"{start}A: b\rContent-Length: 4\r\n\r\n", "CRLF"),
            (f"{start}A: \0\r\n\r\n", "forbidden character"),
            (f"{start}Host: other.world.test\r\n\r\n", "exactly one host"),
            ("GET /open/x HTTP/1.1\r\n\r\n", "exactly one host"),
            (f"GET http://other.test/open/x HTTP/1.1\r\nHost: {API}\r\n\r\n", "exactly one host"),
            (f"GET /closed#/../open/x HTTP/1.1\r\nHost: {API}\r\n\r\n", "first line"),
            (f"CONNECT {API}:22 HTTP/1.1\r\nHost: {API}\r\n\r\n", "only tunnel"),
            ("PRI * HTTP/2.0\r\n\r\n", "neither")]:
        guest, server = stage.connect(secure=False)
        guest.send(request)
        status, _, body = guest.reply()
        assert status == 400 and words in body, request
        guest.close()
        assert server.rest() == b""
    for chunks in "1\na\r\n", "0x1\r\na\r\n", "-1\r\n", "1\r\nab\r\n", "1;a\nb\r\n", \
            "0\r\nContent-Length: 1\r\n\r\n":
        guest, server = stage.connect(secure=False)
        guest.send(f"{start}{CHUNKED}\r\n\r\n{chunks}0\r\n\r\n")
        assert guest.reply()[0] == 400, chunks
        guest.close()
        assert b"0\r\n\r\n" not in server.rest()
    assert {each["reason"] for each in stage.rig.events("denied")} == {"malformed-request"}


def test_a_reply_that_could_be_read_two_ways_becomes_a_502(stage):
    stage.start()
    for reply in (f"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n{CHUNKED}\r\n\r\n", "SSH-2.0\r\n\r\n",
                  "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", ""):
        guest, server = stage.connect(secure=False)
        guest.request()
        server.head()
        server.send(reply)
        server.close()
        status, _, body = guest.reply()
        assert status == 502 and f"the reply of {API} is unusable" in body


def test_chunks_and_trailers_stream_both_ways_at_once(stage):
    guest, server = stage.start().connect()
    guest.request("/", CHUNKED, "TE: trailers, gzip", "Expect: 100-continue", method="POST")
    assert server.head()[1]["te"] == "trailers"
    server.send("HTTP/1.1 100 Continue\r\n\r\n")
    assert guest.head() == ("HTTP/1.1 100 Continue", {})
    server.send(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n")
    guest.head()
    for word in b"one\n", b"two":
        guest.send(b"%x;ignored=1\r\n%s\r\n" % (len(word), word))
        server.send_chunk(server.chunk().upper())
        assert guest.chunk() == word.upper()
    guest.send("0\r\nChecksum: 1\r\n\r\n")
    assert (server.chunk(), server.section()) == (b"", ["Checksum: 1"])
    server.send("0\r\nOutcome: 2\r\n\r\n")
    assert (guest.chunk(), guest.section()) == (b"", ["Outcome: 2"])


def test_fields_that_connection_names_go_no_further(stage):
    """RFC 9110 7.6.1. Without its Content-Encoding, a body would pass for what it is not."""
    guest, server = with_rules(stage).connect()
    lines = ["X-Before: 1", "Connection: x-before,X-AFTER", "Connection: x-late , content-encoding",
             "X-After: 2", "X-After-All: 3", "Content-Encoding: br", CHUNKED]
    kept = ["X-After-All: 3", "Content-Encoding: br", CHUNKED]
    for sender, receiver, start in [(guest, server, ["POST /open/x HTTP/1.1", f"Host: {API}"]),
                                    (server, guest, ["HTTP/1.1 200 OK"])]:
        sender.send("\r\n".join([*start, *lines, "", "0", "X-Late: 4", "Checksum: 5", "", ""]))
        assert receiver.section() == start + kept
        assert (receiver.chunk(), receiver.section()) == (b"", ["Checksum: 5"])
    guest.request("/open/next", "X-Before: 1")
    assert server.head()[1]["x-before"] == "1"


def test_te_is_named_as_a_connection_option(stage):
    """RFC 9110 10.1.4."""
    guest, server = with_rules(stage).connect()
    guest.request("/open/x", "TE: trailers", "Connection: TE, close")
    assert server.section()[2:] == ["TE: trailers", "Connection: TE", "Connection: close"]


def test_a_204_has_no_length(stage):
    """RFC 9110 8.6."""
    guest, server = stage.start().connect()
    guest.request()
    server.head()
    server.send("HTTP/1.1 204 X\r\nContent-Length: 99\r\n\r\n")
    assert guest.head() == ("HTTP/1.1 204 No Content", {})


def test_replies_without_a_body_keep_their_length(stage):
    guest, server = stage.start().connect()
    for method, status in ("HEAD", 200), ("GET", 304):
        guest.request(method=method)
        server.head()
        server.send(f"HTTP/1.1 {status} X\r\nContent-Length: 99\r\n\r\n")
        assert guest.head()[1] == {"content-length": "99"}


def test_how_a_connection_ends_is_passed_on(stage):
    stage.start()
    guest, server = stage.connect(secure=False)
    guest.send("GET / HTTP/1.0\r\n\r\n")
    guest.socket.shutdown(socket.SHUT_WR)
    assert server.head()[1]["host"] == stage.to and server.rest() == b""
    server.send("HTTP/1.0 200 OK\r\n\r\nto the end")
    server.close()
    assert guest.rest() == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nto the end"

    guest, server = stage.connect()
    guest.request()
    server.head()
    server.send(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n4\r\ncut\n\r\n")
    server.close()
    assert guest.rest().endswith(b"cut\n\r\n")

    guest, server = stage.connect()
    for sent in "HTTP/1.1 204 OK\r\n\r\n", "":
        guest.request()
        server.head()
        server.send(sent)
        assert not sent or guest.reply()[0] == 204
    server.close()
    assert guest.rest() == b"", "a client tries again only if a reused connection just ends"


def test_an_early_answer_reaches_a_guest_that_is_still_sending(stage):
    guest, server = stage.start().connect()
    guest.request("/", f"Content-Length: {32 * MIB}", method="PUT")
    server.head()
    server.answer("too large", "Connection: close", status=413)
    guest.send(bytes(32 * MIB))
    assert guest.reply()[::2] == (413, "too large")


@pytest.mark.parametrize("upwards", [True, False], ids=["upload", "download"])
def test_a_slow_reader_holds_up_the_sender(stage, upwards):
    guest, server = stage.start().connect()
    data, sent = seeded_bytes(MIB), []
    guest.request("/", f"Content-Length: {64 * MIB * upwards}", method="PUT")
    server.head()
    sender, reader = (guest, server) if upwards else (server, guest)
    if not upwards:
        server.send(f"HTTP/1.1 200 OK\r\nContent-Length: {64 * MIB}\r\n\r\n")
        guest.head()
    thread = threading.Thread(target=lambda: [sent.append(sender.send(data)) for _ in range(64)])
    thread.start()
    time.sleep(0.7)
    assert len(sent) < 32
    assert hashlib.md5(reader.file.read(64 * MIB)).digest() == hashlib.md5(data * 64).digest()
    thread.join()


def test_only_an_upgrade_to_websocket_that_the_server_grants_opens_a_tunnel(stage):
    guest, server = with_rules(stage).connect()
    guest.request("/open/a", "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c",
                  "HTTP2-Settings: AA")
    assert list(server.head()[1]) == ["host"]
    server.answer()
    guest.reply()
    guest.request("/open/b", "Connection: Upgrade", "Upgrade: websocket")
    guest.request("/closed")
    assert server.head()[1]["upgrade"] == "websocket"
    server.answer("no")
    assert [guest.reply()[0] for _ in range(2)] == [200, 403]
    guest.request("/open/c", "Connection: keep-alive, Upgrade", "Upgrade: WebSocket")
    guest.send("early")
    assert server.head()[0] == "GET /open/c HTTP/1.1"
    server.send("HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\nfirst")
    assert guest.head()[1] == {"connection": "Upgrade", "upgrade": "websocket"}
    assert (guest.file.read(5), server.file.read(5)) == (b"first", b"early")


def test_a_request_under_way_is_cut_when_its_rule_goes(stage):
    guest, server = with_rules(stage).connect()
    guest.request("/open/events")
    server.head()
    server.send(f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n")
    guest.head()
    stage.rig.order(f"GET https://{stage.to}/open/events")
    assert guest.rest() == server.rest() == b""


def test_the_chain_is_conformant_backdated_and_good_for_no_other_name(stage, scratch):
    guest, _ = stage.start().connect()
    leaf = guest.socket.getpeercert()
    assert leaf["subjectAltName"] == (("DNS", API),)
    assert time.time() - ssl.cert_time_to_seconds(leaf["notBefore"]) > 24 * 3600
    (scratch / "leaf.pem").write_text(ssl.DER_cert_to_PEM_cert(guest.socket.getpeercert(True)))
    subprocess.check_call(["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-attime",
                           str(int(time.time()) - 24 * 3600), "-CAfile", stage.rig.ca,
                           scratch / "leaf.pem"])
    stage.rig.stop()
    other = f"other.world.test:{stage.port}"
    stage.start("--to", other, "--allow", other, "--allow", f"GET https://{stage.to}/")

    def is_refused_and_reported():
        """The client hangs up at once, and its alert does not always get through first."""
        with pytest.raises(ssl.SSLCertVerificationError, match="permitted subtree violation"):
            stage.sockets(to=other)
        time.sleep(0.1)
        return "does not trust" in str(stage.bulkhead.events())
    wait_for(is_refused_and_reported)
    assert "does not trust the sandbox's CA" in stage.rig.stop()


def test_a_handshake_for_another_name_is_refused(stage):
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        stage.start().rig.secure(name="neighbour.world.test")
    assert [each["reason"] for each in stage.rig.events("denied")] == ["other-host"]


@pytest.mark.parametrize("name, words", [("stranger", "give --upstream-ca"), ("old", "expired"),
                                         ("elsewhere", "hostname mismatch")])
def test_p5_a_server_that_cannot_be_verified_gets_nothing(stage, name, words):
    stage.start()
    with ThreadPoolExecutor(1) as thread:
        server = thread.submit(lambda: server_context(name).wrap_socket(
            stage.listener.accept()[0], server_side=True))
        guest = Wire(stage.rig.secure())
        assert isinstance(server.exception(), OSError)
    guest.request("/", stage.bearer)
    status, _, body = guest.reply()
    assert status == 502 and words in body
    assert words in stage.rig.events("unreachable")[0]["reason"] and not stage.rig.events("secret")


def test_a_server_that_is_down_or_local_is_explained(stage):
    stage.listener.close()
    stage.start("--to", "x.private.test:443", "--allow", "GET https://x.private.test/**",
                "--allow", f"GET https://{stage.to}/open")
    for to, path, status, words in [(stage.to, "/open", 502, "Connection refused"),
                                    (stage.to, "/closed", 403, "no rule"),
                                    ("x.private.test:443", "/", 403, "local address")]:
        guest = Wire(stage.rig.secure(to=to))
        guest.request(path, host=to)
        reply = guest.reply()
        assert reply[0] == status and words in reply[2]


def test_p8_connections_are_bounded_and_every_slot_comes_back(stage):
    rig = stage.start().rig
    stage.connect()  # which starts the resolver, and keeps one slot
    before = {pid: descriptors(pid) for pid in [rig.process.pid, *rig.pids.values()]}
    guests = [rig.plain() for _ in range(512)]
    assert Wire(guests[-1]).rest() == b""
    servers = [stage.listener.accept()[0] for _ in range(511)]
    for each in guests + servers:
        each.close()
    wait_for(lambda: all(descriptors(pid) <= count for pid, count in before.items()))
    guest, server = stage.connect()
    guest.request()
    assert server.head()[0] == "GET / HTTP/1.1"


@pytest.mark.parametrize("program", ["inspector", "courier"])
def test_p7_traffic_stops_when_either_program_ends(stage, program):
    guest, server = stage.start().connect()
    os.kill(stage.rig.pids[f"bulkhead-{program}"[:15]], signal.SIGKILL)
    assert guest.rest() == server.rest() == b""
    assert f"the {program} stopped" in stage.rig.failure()
