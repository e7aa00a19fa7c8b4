"""HTTP/2 through the inspector and the courier, frame by frame and with real gRPC and WebSocket."""
import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
from h2 import events
from websockets.legacy import client as websocket_client, server as websocket_server

import world
from support.http2 import BOTH, Peer, connect
from support.inspected import API, STARS, VALUE, certificate, server_context
from support.servers import MIB


def test_the_guest_speaks_the_version_that_the_server_does(stage):
    stage.start()
    for offered, spoken, agreed in (BOTH, BOTH, "h2"), (BOTH, BOTH[1:], "http/1.1"), \
            (BOTH[1:], BOTH, "http/1.1"):
        assert {end.selected_alpn_protocol() for end in stage.sockets(offered, spoken)} == {agreed}
    guest = Peer(stage.sockets(["h2"], ["http/1.1"])[0], True)
    status, body = guest.reply(guest.request())
    assert status == 502 and "version of HTTP" in body


def test_streams_are_judged_one_by_one_and_answered_in_any_order(stage):
    guest, server = connect(stage.start("--allow", f"GET https://{stage.to}/open/*", "--secret",
                                        f"TOKEN@{stage.to}"))
    bearer = "authorization", f"Bearer {stage.placeholder}"
    first = guest.request("/open/1", bearer)
    refused = {guest.request("/closed", bearer): 403,
               guest.request("/open/x", bearer, authority="neighbour.world.test"): 403,
               guest.request("/open/x", ("host", "neighbour.world.test")): 400,
               guest.request("/open/x", ("a", "b\r\nc: d")): 400,
               guest.request("/open/x", *[("a", "b" * 4000)] * 20): 431}
    second = guest.request("/open/2")
    assert {stream: guest.reply(stream)[0] for stream in refused} == refused
    guest.next(events.StreamReset, guest.request("/open/x", ("transfer-encoding", "chunked")))
    got = [server.next(events.RequestReceived) for _ in range(2)]
    heads = [dict(each.headers) for each in got]
    assert [(each[":path"], each.get("authorization")) for each in heads] == [
        ("/open/1", f"Bearer {VALUE}"), ("/open/2", None)]
    server.head(got[1].stream_id, (":status", "204"), ("padded", "value "), end=True)
    assert guest.reply(second) == (204, "")
    server.head(got[0].stream_id, (":status", "103"))
    server.head(got[0].stream_id, (":status", "200"))
    server.data(got[0].stream_id, VALUE[:9].encode())
    server.data(got[0].stream_id, VALUE[9:].encode())
    server.head(got[0].stream_id, ("x-echo", VALUE), end=True)
    guest.next(events.InformationalResponseReceived, first)
    assert guest.reply(first) == (200, STARS)
    assert guest.next(events.TrailersReceived).headers == [("x-echo", STARS)]


def test_a_stream_that_is_not_read_stops_its_sender_and_no_other(stage):
    guest, server = connect(stage.start())
    stalled, other = guest.request("/stalled"), guest.request("/other")
    ids = [server.next(events.RequestReceived).stream_id for _ in range(2)]
    block, sent = b"\0" * 16384, 0
    server.head(ids[0], (":status", "200"))
    while server.h2.local_flow_control_window(ids[0]) >= len(block):
        sent += server.data(ids[0], block) or len(block)
    server.head(ids[1], (":status", "200"))
    server.data(ids[1], b"meanwhile", end=True)
    assert guest.reply(other) == (200, "meanwhile")
    server.h2.ping(b"12345678")
    server.next(events.PingAckReceived)
    assert sent == 2 * MIB and server.h2.local_flow_control_window(ids[0]) == 0
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(guest.reply, stalled)
        server.next(events.WindowUpdated, ids[0])
        server.data(ids[0], b"end", end=True)
        assert len(reply.result()[1]) == sent + 3


def test_resets_and_goaway_are_passed_on(stage):
    guest, server = connect(stage.start())
    cancelled, failed, early = (guest.request(method="POST", end=False) for _ in range(3))
    ids = [server.next(events.RequestReceived).stream_id for _ in range(3)]
    guest.h2.reset_stream(cancelled, 8)
    guest.flush()
    assert server.next(events.StreamReset, ids[0]).error_code == 8
    server.h2.reset_stream(ids[1], 11)
    server.head(ids[2], (":status", "413"))
    server.data(ids[2], b"enough", end=True)
    server.h2.reset_stream(ids[2], 0)
    server.flush()
    assert guest.next(events.StreamReset, failed).error_code == 11
    assert guest.reply(early) == (413, "enough")
    assert guest.next(events.StreamReset, early).error_code == 0
    server.h2.close_connection(last_stream_id=ids[2])
    server.flush()
    guest.next(events.ConnectionTerminated)


def test_a_server_that_vanishes_fails_every_stream(stage):
    guest, server = connect(stage.start())
    begun, waiting = guest.request(), guest.request()
    ids = [server.next(events.RequestReceived).stream_id for _ in range(2)]
    server.head(ids[0], (":status", "200"))
    guest.next(events.ResponseReceived, begun)
    server.socket.close()
    assert guest.next(events.StreamReset, begun).error_code == 2
    assert guest.reply(waiting)[0] == 502


def test_grpc_streams_both_ways_with_a_secret(stage):
    def converse(requests, context):
        heard = dict(context.invocation_metadata())["authorization"]
        yield heard.encode()
        yield str(heard == f"Bearer {VALUE}").encode()
        yield from requests
        context.abort(grpc.StatusCode.NOT_FOUND, "said in a trailer")
    stage.listener.close()
    server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(
        "test", {"Converse": grpc.stream_stream_rpc_method_handler(converse)})])
    identity = grpc.ssl_server_credentials(
        [(certificate("server.key").read_bytes(), certificate("server.pem").read_bytes())])
    world.outside(lambda: server.add_secure_port(f"{world.SERVER}:{stage.port}", identity))
    server.start()
    rig, said = stage.start().rig, queue.Queue()
    with grpc.secure_channel(f"127.0.0.1:{rig.ports[stage.to]}",
                             grpc.ssl_channel_credentials(rig.ca.read_bytes()),
                             [("grpc.ssl_target_name_override", API)]) as channel:
        call = channel.stream_stream("/test/Converse")(
            iter(said.get, None), 20, [("authorization", f"Bearer {stage.placeholder}")])
        assert [next(call), next(call)] == [f"Bearer {STARS}".encode(), b"True"]
        for message in b"ping", b"x" * 3 * MIB:
            said.put(message)
            assert next(call) == message
        said.put(None)
        assert (call.code(), call.details()) == (grpc.StatusCode.NOT_FOUND, "said in a trailer")
    server.stop(None).wait()


def test_a_real_websocket_carries_messages_both_ways(stage):
    async def serve(connection):
        heard = connection.request_headers["authorization"]
        await connection.send([heard[:15], heard[15:], str(heard == f"Bearer {VALUE}")])
        async for message in connection:
            await connection.send(message)

    async def converse():
        async with websocket_server.serve(serve, sock=stage.listener, ssl=server_context()), \
                websocket_client.connect(
                    f"wss://{API}/", sock=rig.plain(), ssl=rig.context(), server_hostname=API,
                    extra_headers=[stage.bearer.split(": ")]) as connection:
            assert await connection.recv() == f"Bearer {STARS}True"
            for message in "ping", "", b"x" * 900000:
                await connection.send(message)
                assert await connection.recv() == message
            await (await connection.ping())
        assert connection.close_code == 1000
    rig = stage.start().rig
    asyncio.run(asyncio.wait_for(converse(), 20))
