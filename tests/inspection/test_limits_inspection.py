"""The limits of inspection and secrets, each at its value and just past it."""
import functools

import pytest
from h2 import events

from support.held_clock import HeldClock
from support.http2 import connect
from support.inspected import API, certificate
from support.limits import capped, peak_memory
from support.product import PLAIN, assert_refused
from support.servers import MIB

pytestmark = pytest.mark.timeout(120)
HEAD_MAX = 64 * 1024


@pytest.fixture
def inspected(stage):
    """Without sanitizers, so that the jails cap memory; and with no secret to add to a head."""
    stage.start("--allow", f"https://{stage.to}/**", build=PLAIN)
    yield stage
    assert max(map(peak_memory, stage.rig.pids.values())) < 32 * MIB


def padded(start, size):
    return f"{start}Padding: ".ljust(size - 4, "x") + "\r\n\r\n"


def with_fields(start, count):
    return start + "".join(f"F{each}: x\r\n" for each in range(count)) + "\r\n"


HEADS = pytest.mark.parametrize("head, limit", [(padded, HEAD_MAX), (with_fields, 256)])


@HEADS
def test_a_requests_head_may_have_64_kib_and_256_fields(inspected, head, limit):
    guest, server = inspected.connect()
    start = f"GET / HTTP/1.1\r\nHost: {API}\r\n"
    guest.send(head(start, limit))
    assert server.section() == head(start, limit).split("\r\n")[:-2]
    server.answer()
    assert guest.reply()[0] == 200
    guest.send(head(start, limit + 1))
    status, _, body = guest.reply()
    assert status == 431 and "over 64 KiB or has over 256 headers" in body
    guest.close()
    assert server.rest() == b""


@HEADS
def test_a_replys_head_may_have_64_kib_and_256_fields(inspected, head, limit):
    guest, server = inspected.connect()
    start = "HTTP/1.1 204 No Content\r\n"
    for size in limit, limit + 1:
        guest.request()
        server.head()
        server.send(head(start, size))
        if size == limit:
            assert guest.section() == head(start, size).split("\r\n")[:-2]
    status, _, body = guest.reply()
    assert status == 502 and "over 64 KiB or has over 256 headers" in body


def test_an_http2_head_has_the_same_limits(inspected):
    def filled(pseudo, size):
        """Each name and value counts with one byte more."""
        used = sum(len(name) + len(value) + 2 for name, value in [*pseudo, ("padding", "")])
        return [*pseudo, ("padding", "x" * (size - used))]

    def counted(pseudo, count):
        return [*pseudo, *((f"f{each}", "x") for each in range(count))]
    guest, server = connect(inspected)
    for peer in guest, server:
        # Python's Huffman coder takes seconds for 64 KiB.
        peer.h2.encoder.encode = functools.partial(peer.h2.encoder.encode, huffman=False)
        peer.h2.decoder.max_header_list_size = MIB
    request = [(":method", "GET"), (":scheme", "https"), (":authority", API), (":path", "/")]
    reply = [(":status", "200")]
    for head, limit in (filled, HEAD_MAX), (counted, 256):
        assert guest.reply(guest.request("/", *head(request, limit + 1)[4:]))[0] == 431
        taken, refused = guest.request("/", *head(request, limit)[4:]), guest.request()
        heard = [server.next(events.RequestReceived) for _ in range(2)]
        assert [each.headers for each in heard] == [head(request, limit), request]
        server.head(heard[0].stream_id, *head(reply, limit), end=True)
        server.head(heard[1].stream_id, *head(reply, limit + 1), end=True)
        assert guest.next(events.ResponseReceived, taken).headers == head(reply, limit)
        assert guest.reply(refused)[0] == 502


def test_a_rule_for_paths_judges_a_target_of_16_kib(stage):
    guest, server = stage.start("--allow", f"GET https://{stage.to}/open/**", build=PLAIN).connect()
    longest = "/open/?".ljust(16384, "x")
    guest.request(longest + "x")
    status, _, body = guest.reply()
    assert status == 403 and "too many characters" in body
    guest.request(longest)
    assert server.head()[0] == f"GET {longest} HTTP/1.1"
    stage.bulkhead.program = [PLAIN / "bulkhead"]
    assert [stage.bulkhead("policy", "check", "--allow", "GET https://a.test/open/**", "GET",
                           f"https://a.test{target}").returncode
            for target in (longest, longest + "x")] == [0, 2]


def test_a_connection_may_have_100_streams(inspected):
    guest, server = connect(inspected)
    guest.next(events.RemoteSettingsChanged)
    assert guest.h2.remote_settings.max_concurrent_streams == 100
    streams = [guest.request(f"/{each}") for each in range(100)]
    heard = [server.next(events.RequestReceived).stream_id for _ in streams]
    server.head(heard[0], (":status", "204"), end=True)
    assert guest.reply(streams[0])[0] == 204
    guest.request("/in-its-place")
    assert dict(server.next(events.RequestReceived).headers)[":path"] == "/in-its-place"
    guest.h2.remote_settings.max_concurrent_streams = 101  # as a client that ignores the limit
    guest.h2.remote_settings.acknowledge()
    guest.request("/one-too-many")
    # RFC 9113 5.1.2 allows either, and nghttp2's versions differ.
    assert guest.next((events.ConnectionTerminated, events.StreamReset)).error_code in (1, 7)


def serve(bulkhead, scratch, *options):
    return bulkhead.spawn("gate", "serve", "--listen", f"stream:{scratch}/s", "--allow", API,
                          "--ca-file", "ca", "--env-file", "env", *options)


def assert_starts(process):
    assert b"listening" in process.stderr.readline()
    process.terminate()
    assert process.wait(30) == 0


def assert_fails(process, *words):
    process.stderr = process.communicate(timeout=30)[1].decode()
    assert_refused(process, *words)


def minted_by(command):
    return "--secret", f"T@{API}", "--secret-command", f"T={command}"


def test_a_secret_command_may_print_256_kib(bulkhead, scratch):
    capped(bulkhead)
    assert_starts(serve(bulkhead, scratch, *minted_by("printf %262144s a-made-up-value")))
    assert_fails(serve(bulkhead, scratch, *minted_by("printf %262145s a-made-up-value")),
                 "more than 256 KiB")


def test_a_secret_command_has_a_minute(bulkhead, scratch):
    HeldClock(bulkhead, jump=59_999)
    assert_starts(serve(bulkhead, scratch, *minted_by("echo a-made-up-value")))
    HeldClock(bulkhead, jump=60_000)
    assert_fails(serve(bulkhead, scratch, *minted_by("sleep 100")), "more than a minute")


def test_an_upstream_ca_may_have_16_mib(bulkhead, stage, scratch):
    path, pem = scratch / "bundle.pem", certificate("ca.pem").read_bytes()
    comments = (b"#" * 63 + b"\n") * (MIB // 4)
    path.write_bytes(comments[len(pem):] + pem)
    guest, server = stage.start("--allow", f"https://{stage.to}/**", "--upstream-ca", path,
                                build=PLAIN).connect()
    guest.request()
    assert server.head()[0] == "GET / HTTP/1.1"
    assert max(map(peak_memory, [stage.rig.process.pid, *stage.rig.pids.values()])) < 96 * MIB
    path.write_bytes(comments[len(pem) - 1:] + pem)
    capped(bulkhead)
    assert_fails(serve(bulkhead, scratch, "--secret", f"TOKEN@{API}", "--upstream-ca", path),
                 "--upstream-ca", "over 16 MiB")
