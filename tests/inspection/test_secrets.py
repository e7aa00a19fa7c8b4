"""Where a secret goes, what is masked, and how it is renewed. No VM is needed for these."""
import base64
import json
import re
import time

import pytest

from support.inspected import API, STARS, VALUE, Wire
from support.product import assert_refused, wait_for

STREAM = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def basic(user, password):
    return base64.b64encode(f"{user}:{password}".encode()).decode()


def arriving(guest, server, *lines, **options):
    """The fields of a request, as the server gets them."""
    guest.request("/x", *lines, **options)
    fields = server.head()[1]
    server.answer()
    assert guest.reply()[0] == 200
    return fields


def open_stream(stage):
    guest, server = stage.connect()
    guest.request("/", stage.bearer)
    server.head()
    server.send(STREAM)
    guest.head()
    return guest, server


def stays_silent(wire, seconds=0.4):
    wire.socket.settimeout(seconds)
    try:
        return not wire.socket.recv(1)
    except TimeoutError:
        return True
    finally:
        wire.socket.settimeout(20)


def test_p5_the_placeholder_is_replaced_in_one_header_and_nowhere_else(stage):
    guest, server = stage.start().connect()
    held = stage.placeholder
    guest.request(f"/{held}?{held}", stage.bearer, f"X-Other: {held}",
                  "Transfer-Encoding: chunked", method="POST")
    guest.send_chunk(held.encode())
    guest.send(f"0\r\n{stage.bearer}\r\n\r\n")
    first, fields = server.head()
    assert first == f"POST /{held}?{held} HTTP/1.1" and fields["x-other"] == held
    assert fields["authorization"] == f"Bearer {VALUE}"
    assert (server.body(fields), server.trailers) == (held.encode(), [stage.bearer])
    server.answer()
    guest.reply()
    for user, password in ("git", held), (held, ""), ("a", "unrelated"):
        got = arriving(guest, server, f"authorization: basic {basic(user, password)}")
        assert base64.b64decode(got["authorization"][6:]).decode() == \
            f"{user}:{password}".replace(held, VALUE)
    uses = stage.rig.events("secret")
    assert [(each["name"], each["host"], each["method"], each["uses"]) for each in uses] == [
        ("TOKEN", API, "POST", 1), ("TOKEN", API, "GET", 2), ("TOKEN", API, "GET", 3)]


def test_p5_each_secret_keeps_to_its_host_port_and_header_and_to_tls(stage):
    other = f"other.world.test:{stage.port}"
    stage.bulkhead.env.update(KEY=" second-made-up-key\r\n", ELSEWHERE="third-made-up-key")
    stage.start("--to", other, "--allow", "*.world.test:1-65535", "--secret-header",
                "KEY=X-Api-Key", "--secret", f"TOKEN@{stage.to}", "--secret", f"KEY@{stage.to}",
                "--secret", f"KEY@{other.upper()}", "--secret", f"ELSEWHERE@{API}")
    all_held = " ".join(stage.rig.env[name] for name in ("TOKEN", "KEY", "ELSEWHERE"))
    lines = f"Authorization: {all_held}", f"X-API-KEY: {all_held}"
    with_key = all_held.replace(stage.rig.env["KEY"], "second-made-up-key")
    for ends, host, wanted in [
            (stage.connect(), API, (all_held.replace(stage.placeholder, VALUE), with_key)),
            (stage.connect(to=other), other, (all_held, with_key)),
            (stage.connect(secure=False), API, (all_held, all_held))]:
        fields = arriving(*ends, *lines, host=host)
        assert (fields["authorization"], fields["x-api-key"]) == wanted


def test_p5_a_secret_goes_once_into_each_of_its_named_headers(stage):
    stage.start("--allow", stage.to, "--secret", f"TOKEN@{stage.to}", "--secret-header",
                "TOKEN=X-One", "--secret-header", "TOKEN=x-two", "--secret-header", "TOKEN=X-TWO")
    guest, server = stage.connect()
    held = stage.placeholder
    guest.request("/", f"X-One: {held}", f"X-Two: {held}", f"X-Two: {held}", stage.bearer)
    assert server.section()[2:6] == [f"X-One: {VALUE}", f"X-Two: {VALUE}", f"X-Two: {held}",
                                     stage.bearer]
    assert [each["header"] for each in stage.rig.events("secret")] == ["X-One, x-two"]


@pytest.mark.parametrize("host, named, replaced", [
    ("api.anthropic.com", [], {"authorization", "x-api-key"}),
    ("api.anthropic.com", ["--secret-header", "TOKEN=Authorization"], {"authorization"}),
    (API, [], {"authorization"})])
def test_p5_a_well_known_host_has_its_usual_header(stage, host, named, replaced):
    stage.to = f"{host}:{stage.port}"
    stage.start("--allow", stage.to, "--secret", f"TOKEN@{stage.to}", *named)
    lines = [f"{name}: {stage.placeholder}"
             for name in ("Authorization", "X-Api-Key", "X-Goog-Api-Key")]
    fields = arriving(*stage.connect(), *lines, host=host)
    assert {name for name, value in fields.items() if value == VALUE} == replaced


def test_a_placeholder_in_another_header_is_told_of_once(stage):
    guest, server = stage.start().connect()
    held = stage.placeholder
    for line in f"X-Key: {held}", f"x-key: {held}", f"X-Login: Basic {basic('me', held)}":
        name, _, value = line.partition(": ")
        assert arriving(guest, server, line)[name.lower()] == value
    arriving(guest, server, stage.bearer, "X-Unrelated: bulkhead_placeholder_")
    assert [line.partition("; ")[2] for line in stage.rig.stop().splitlines()] == [
        f"to send the value there, add --secret-header TOKEN={name}"
        for name in ("x-key", "x-login")]
    assert [(each["reason"], each["name"], each["header"], each["host"])
            for each in stage.rig.events("denied")] == [
        ("secret-in-other-header", "TOKEN", name, API) for name in ("x-key", "x-login")]


def test_p5_a_placeholder_has_a_public_prefix_and_nothing_else_of_the_value(stage):
    rest = "MadeUpForTheTests0123456789"
    prefixes = ["ghp_", "github_pat_", "sk-ant-api03-", "sk-ant-oat01-", "sk-proj-", "sk-", "AIza",
                "hf_", "glpat-"]
    cases = [(prefix + rest, prefix) for prefix in prefixes] + [
        (f"sk-ant-other-{rest}", "sk-ant-"), (f"own_{rest}", ""), ("hf_short-password", "")]
    options = ["--secret", f"MINTED@{stage.to}", "--secret-command", f"MINTED=echo ghs_{rest}"]
    for index, (value, _) in enumerate(cases):
        stage.bulkhead.env[f"KEY{index}"] = value
        options += ["--secret", f"KEY{index}@{stage.to}"]
    ends = stage.start("--allow", stage.to, *options).connect()
    for name, (value, prefix) in [("MINTED", (f"ghs_{rest}", "ghs_")),
                                  *((f"KEY{index}", each) for index, each in enumerate(cases))]:
        held = stage.rig.env[name]
        assert re.fullmatch(f"{prefix}bulkhead_placeholder_[0-9a-f]{{32}}", held)
        assert arriving(*ends, f"Authorization: Bearer {held}")["authorization"] == \
            f"Bearer {value}"
    bare = stage.rig.env["KEY0"].removeprefix("ghp_")
    for of_an_earlier_run in bare, f"github_pat_{bare}":
        got = arriving(*ends, f"Authorization: Basic {basic('me', of_an_earlier_run)}")
        assert got["authorization"] == f"Basic {basic('me', f'ghp_{rest}')}"


def test_p5_a_setups_secret_ends_with_the_setup(stage, scratch):
    stage.bulkhead.env.update(EARLY="made-up-for-the-setup", BOTH="made-up-for-both")
    stage.start("--allow", stage.to, "--secret", f"TOKEN@{stage.to}", "--setup-secret",
                f"EARLY@{stage.to}", "--secret", f"BOTH@{stage.to}", "--setup-secret",
                f"BOTH@{stage.to}", "--setup-secret", f"MINTED@{stage.to}", "--secret-command",
                f"MINTED=echo >> {scratch}/runs; echo made-up-and-minted; echo 1s")

    def check(guest, server, refused, words, **values):
        for name, value in values.items():
            got = arriving(guest, server, f"Authorization: {stage.rig.env[name]}")
            assert got["authorization"] == value
        guest.request("/", f"Authorization: {stage.rig.env[refused]}")
        status, _, body = guest.reply()
        assert status == 403 and f"{refused} is {words} for use in --setup" in body
    guest, server = stage.connect()
    check(guest, server, "TOKEN", "not", EARLY="made-up-for-the-setup", BOTH="made-up-for-both")
    stage.rig.order("unrelated.test")
    assert guest.rest() == server.rest() == b""
    runs = (scratch / "runs").read_text()
    check(*stage.connect(), "EARLY", "only", TOKEN=VALUE, BOTH="made-up-for-both")
    time.sleep(0.7)
    assert (scratch / "runs").read_text() == runs


def test_no_secret_is_given_out_during_the_setup(stage):
    stage.start().rig.order("setup")
    guest, server = stage.connect()
    for afterwards in None, "unrelated.test":
        if afterwards:
            stage.rig.order(afterwards)
        guest.request("/", stage.bearer)
        status, _, body = guest.reply()
        assert status == 403 and "not for use in --setup" in body
    assert VALUE in arriving(*stage.connect(), stage.bearer)["authorization"]


def test_echoes_are_masked_in_heads_bodies_and_trailers(stage):
    guest, server = stage.start().connect()
    guest.request("/", "Accept-Encoding: gzip, br")
    assert server.head()[1]["accept-encoding"] == "identity"
    encoded = [basic(user, VALUE) for user in ("a", "ab", "abc")] + [basic(VALUE, "x")]
    server.send(f"HTTP/1.1 103 Hint\r\nLink: {VALUE}\r\n\r\nHTTP/1.1 401 Bad {VALUE}\r\n"
                f"X-Got: Bearer {VALUE}\r\nTransfer-Encoding: chunked\r\n\r\n")
    server.send_chunk(f"{VALUE}{VALUE} {' '.join(encoded)} {VALUE[:-1]}".encode())
    server.send(f"0\r\nX-Late: {VALUE}\r\n\r\n")
    assert guest.head()[1] == {"link": STARS}
    first, fields = guest.head()
    assert (first, fields["x-got"]) == ("HTTP/1.1 401 Unauthorized", f"Bearer {STARS}")
    twice, *masked, almost = guest.body(fields).decode().split()
    assert (twice, almost, guest.trailers) == (2 * STARS, VALUE[:-1], [f"X-Late: {STARS}"])
    assert [len(each) for each in masked] == [len(each) for each in encoded]
    assert [each.rstrip("=").strip("*") for each in masked] == ["YT", "YWI6", "YWJjO", "p4"]


def test_an_echo_is_masked_at_every_offset(stage):
    value = "madeup" * 4
    stage.bulkhead.env["PLAIN"] = value
    guest, server = stage.start("--allow", stage.to, "--secret", f"PLAIN@{stage.to}").connect()
    body = "".join(" " * gap + value for gap in range(1, 3 * len(value)))
    guest.request()
    server.head()
    server.answer(body + " ")
    assert guest.reply()[2] == body.replace(value, "*" * len(value)) + " "


def test_an_echo_is_masked_wherever_it_is_split_and_however_long_the_server_waits(stage):
    guest, server = open_stream(stage.start())
    for at in range(1, len(VALUE)):
        server.send_chunk(f"<{VALUE[:at]}".encode())
        assert guest.chunk() == b"<"
        if at % 6 == 0:
            assert stays_silent(guest, 0.2)
        server.send_chunk(f"{VALUE[at:]}>".encode())
        rest = guest.chunk()
        rest += b"" if rest.endswith(b">") else guest.chunk()
        assert rest.decode() in (f"{STARS}>", *[f"{VALUE[:at]}{STARS[at:]}>"] * (at < 4))


def test_an_event_is_not_held_back_and_what_is_held_tells_nothing(stage):
    guest, server = open_stream(stage.start())
    for event in f"data: {VALUE[:9]}\n\n", '{"word": "t"}':
        server.send_chunk(event.encode())
        assert guest.chunk() == event.encode(), "it would have come in two parts"
    for right_or_wrong_guess in VALUE[:3], "xyz":
        server.send_chunk(f"say {right_or_wrong_guess}".encode())
        assert [guest.chunk(), guest.chunk()] == [b"say ", right_or_wrong_guess.encode()]


def test_guessing_by_pauses_soon_stops_telling_right_from_wrong(stage):
    guest, server = open_stream(stage.start())
    for length in range(4, 8):
        server.send_chunk(VALUE[:length].encode())
        assert stays_silent(guest, 0.3)
        server.send_chunk(b"\n")
        assert guest.chunk() == f"{VALUE[:length]}\n".encode()
    server.send_chunk(b"wrong")
    assert stays_silent(guest)


def test_a_compressed_reply_to_a_request_with_a_secret_is_refused(stage):
    guest, server = stage.start().connect()
    for lines, status in ([], 200), ([stage.bearer], 502):
        guest.request("/", *lines)
        server.head()
        server.answer("squeezed", "Content-Encoding: gzip")
        reply = guest.reply()
        assert reply[0] == status
    assert "could hide a secret" in reply[2]


def test_ranges_work_and_cannot_cut_an_echo_into_pieces(stage):
    guest, server = stage.start().connect()
    stored = f"{'0123456789' * 30}{VALUE}{'abcdefghij' * 30}"
    shown = stored.replace(VALUE, STARS)

    def fetch(wanted, most=len(stored), shift=0):
        guest.request("/", f"Range: {wanted}")
        asked = server.head()[1].get("range")
        if not asked:
            server.answer(stored)
            return guest.reply()
        first, last = asked.removeprefix("bytes=").split("-")
        start = shift + (int(first) if first else max(len(stored) - int(last), 0))
        part = stored[start:int(last) + 1 if first and last else None][:most]
        server.answer(part, f"Content-Range: bytes {start}-{start + len(part) - 1}/{len(stored)}",
                      status=206)
        return guest.reply()
    for first in range(0, len(stored), 7):
        last = min(first + 6, len(stored) - 1)
        status, fields, body = fetch(f"bytes={first}-{first + 6}")
        assert (status, fields["content-range"], body) == (
            206, f"bytes {first}-{last}/{len(stored)}", shown[first:last + 1])
    assert fetch("bytes=310-")[2] == shown[310:] and fetch("bytes=-310")[2] == shown[-310:]
    assert fetch("bytes=0-", most=310)[2] == shown[:310 - 64]
    assert fetch(f"bytes={len(stored)}-")[::2] == (416, "")
    assert fetch("bytes=300-305,306-310")[::2] == (200, shown)
    assert fetch("bytes=305-310", shift=64)[0] == 502


def frame(first, payload):
    length = bytes([len(payload)]) if len(payload) < 126 else b"\x7e" + len(payload).to_bytes(2)
    return bytes([first]) + length + payload.encode()


def test_websocket_messages_are_masked_across_fragments_and_never_wait(stage):
    guest, server = stage.start().connect()
    guest.request("/", stage.bearer, "Connection: Upgrade", "Upgrade: websocket",
                  "Sec-WebSocket-Extensions: permessage-deflate")
    fields = server.head()[1]
    assert VALUE in fields["authorization"] and "sec-websocket-extensions" not in fields
    server.send("HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n")
    guest.head()
    padding = "." * 100
    for sent, wanted in [
            (frame(0x81, VALUE[:9]), frame(0x81, VALUE[:9])),
            (frame(0x01, padding + VALUE[:9]) + frame(0x89, VALUE) +
             frame(0x80, VALUE[9:] + padding),
             frame(0x01, padding[:45]) + frame(0x89, STARS) +
             frame(0x80, padding[45:] + STARS + padding))]:
        server.send(sent)
        assert guest.file.read(len(wanted)) == wanted
    server.send(frame(0xc1, "compressed"))
    assert guest.rest() == b""


def minted_by(stage, command):
    return stage.start("--allow", stage.to, "--secret", f"TOKEN@{stage.to}", "--secret-command",
                       f"TOKEN={command}")


def test_a_value_is_renewed_in_time_and_a_failure_refuses_requests(stage, scratch):
    source = scratch / "source"
    source.write_text("first-made-up-value\n2s\n")
    guest, server = minted_by(stage, "echo $PWD $BULKHEAD_SECRET $BULKHEAD_SANDBOX "
                                     f"${{TOKEN-none}} > {scratch}/seen; cat {source}").connect()

    def sent():
        return arriving(guest, server, stage.bearer)["authorization"]
    assert sent() == "Bearer first-made-up-value"
    (scratch / "next").write_text("second-made-up-value\n2\n")
    (scratch / "next").rename(source)
    wait_for(lambda: time.sleep(0.1) or sent() == "Bearer second-made-up-value")
    guest.request()
    server.head()
    server.answer("first-made-up-value second-made-up-value")
    assert set(guest.reply()[2]) == {"*", " "}

    source.rename(scratch / "away")
    wait_for(lambda: stage.bulkhead.events("secret-failed"))
    guest.request("/", stage.bearer)
    status, _, body = guest.reply()
    assert status == 403 and "TOKEN could not be renewed" in body
    assert "authorization" not in arriving(guest, server)
    renewals = len(stage.bulkhead.events("secret-minted"))
    (scratch / "away").rename(source)
    wait_for(lambda: len(stage.bulkhead.events("secret-minted")) > renewals)
    assert wait_for(lambda: time.sleep(0.05) or sent()) == "Bearer second-made-up-value"
    told, events = stage.rig.stop(), stage.bulkhead.events()
    assert "cannot renew TOKEN: it exited with status 1" in told and "No such file" in told
    assert (scratch / "seen").read_text().split() == ["/", "TOKEN", events[0]["sandbox"], "none"]
    assert "made-up" not in told + json.dumps(events)


def test_a_value_is_not_used_once_it_has_expired_while_the_command_hangs(stage, scratch):
    minted_by(stage, f"mkdir {scratch}/ran || exec sleep 600; echo short-lived-value; echo 300ms")
    time.sleep(0.3)
    guest = Wire(stage.sockets()[0])
    guest.request("/", stage.bearer)
    assert guest.reply()[0] == 403


@pytest.mark.parametrize("printed, expires", [
    ("\ufeffmade-up-value\r\n\r\n", None),
    ("made-up-value\r\n\r\n2999-01-02T03:04:05+01:00\r\n", "2999-01-02T02:04:05"),
    ('{"token": "made-up-value", "expires_at": "2999-01-02T03:04:05Z"}', "2999-01-02T03:04:05"),
    ('{"lease_duration": 0, "auth": {"client_token": "made-up-value", "lease_duration": 99}}', "2"),
    ('{"lease_duration": 99, "auth": null, "data": {"token": "made-up-value"}}', "2"),
    ('{"access_token": "made-up-value", "expires_in": 3599}', "2")])
def test_what_the_usual_issuers_print_is_understood(stage, printed, expires):
    stage.bulkhead.env["PRINTED"] = printed
    ends = minted_by(stage, 'printf %s "$PRINTED"').connect()
    assert arriving(*ends, stage.bearer)["authorization"] == "Bearer made-up-value"
    found = stage.rig.events("secret-minted")[0]["expires"]
    assert found.startswith(expires) if expires else found is None


@pytest.mark.parametrize("command, words", [
    ("exit 3", "exited with status 3"), ("true", "is empty"), ("yes", "more than 256 KiB"),
    ("echo hidden-value; echo hidden-too", "no expiry"), ("echo '{hidden'", "like JSON"),
    ("echo hidden-value; echo 2001-01-01", "expired already"),
    (r"""echo '{"key": "hidden"}'""", 'no "token"'), (r"printf 'hidden\001'", "control character")])
def test_a_gate_does_not_start_without_its_first_value(bulkhead, scratch, command, words):
    result = bulkhead("gate", "serve", "--listen", f"stream:{scratch}/s", "--allow", API,
                      "--secret", f"T@{API}", "--secret-command", f"T={command}",
                      "--ca-file", "ca", "--env-file", "env")
    assert_refused(result, "--secret-command of T failed", words)
    assert "hidden" not in result.stderr + json.dumps(bulkhead.events())


@pytest.mark.parametrize("arguments, words", [
    (f"--secret TOKEN@{API}", f"--allow {API}:443"),
    (f"--allow {API} --secret UNSET@{API}", "UNSET is not set"),
    (f"--allow {API} --secret LINES@{API}", "line break"),
    (f"--allow {API} --secret SHORT@{API}", "too short"),
    (f"--allow {API} --secret TOKEN@{API}:80", "only over TLS"),
    ("--secret TOKEN@*.world.test", "one exact host"),
    ("--secret TOKEN@192.0.2.1", "one exact host"),
    (f"--secret TOKEN@https://{API}", "one exact host"),
    (f"--secret {VALUE}@{API}", "not its value"),
    ("--secret-header TOKEN=X-Key", "add --secret TOKEN@HOST"),
    (f"--allow {API} --setup-secret TOKEN@{API}", "needs --setup"),
    (f"--setup true --setup-secret TOKEN@{API}", f"add --setup-allow {API}:443"),
    (f"--setup true --setup-allow {API} --deny {API} --setup-secret TOKEN@{API}", "no access"),
    (f"--setup true --setup-allow {API} --secret TOKEN@{API}", f"--allow {API}:443"),
    ("--secret-header TOKEN=Host", "steers the connection"),
    ("--secret-header TOKEN=X-Key:", "only the name")])
def test_mistakes_are_explained_without_showing_the_value(bulkhead, arguments, words):
    bulkhead.env.update(TOKEN=VALUE, LINES=f"{VALUE}\r\nEvil: 1", SHORT="abc")
    result = bulkhead.run(*arguments.split(), "true")
    assert_refused(result, words)
    assert VALUE not in result.stderr


def test_a_gate_hands_out_its_ca_and_placeholders(bulkhead, scratch, gate):
    bulkhead.env["TOKEN"] = VALUE
    options = ["--allow", API, "--secret", f"TOKEN@{API}", "--env-file", scratch / "env",
               "--ca-file", scratch / "ca.pem"]
    serve = ["gate", "serve", "--listen", f"stream:{scratch}/s"]
    assert_refused(bulkhead(*serve, *options[:-4]), "add --env-file")
    assert_refused(bulkhead(*serve, *options[:-2]), "add --ca-file")
    assert_refused(bulkhead(*serve, *options, "--upstream-ca", __file__), "no certificate in PEM")
    gate(*options)
    assert (scratch / "env").read_text().startswith("TOKEN=bulkhead_placeholder_")
    assert (scratch / "ca.pem").read_text().startswith("-----BEGIN CERTIFICATE-----")
    assert bulkhead.events("start")[0]["secrets"] == [
        {"name": "TOKEN", "host": API, "port": 443, "header": "Authorization",
         "source": "environment"}]
