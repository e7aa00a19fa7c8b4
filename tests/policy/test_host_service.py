"""host.bulkhead.internal. The host is the tests' own namespace, with servers of their own."""
import json
import shlex
import socket

import pytest

import world
from support.names import address_of, dial
from support.packets import RST, udp_record
from support.product import own_lines
from support.servers import echo

NAME = "host.bulkhead.internal"


def check(bulkhead, line):
    return bulkhead("policy", "check", *shlex.split(line.replace("NAME", NAME)))


@pytest.fixture
def local(serve):
    return lambda handler: serve(handler, listener=socket.create_server(("127.0.0.1", 0)))


@pytest.mark.parametrize("rules, status", [
    ("--allow NAME:80", 0), ("--allow HOST.Bulkhead.Internal.:79-81", 0),
    ("--allow 'GET http://NAME:80/**'", 0), ("--allow NAME:80 --deny @public", 0),
    ("--allow NAME:81", 1), ("--allow udp://NAME:80", 1), ("--allow NAME", 1),
    ("--allow 'GET http://NAME/**'", 1), ("--allow NAME=127.0.0.1", 1),
    ("--allow '*.bulkhead.internal:80'", 1), ("--allow '*.internal:80=127.0.0.0/8'", 1),
    ("--allow @public:80", 1), ("--allow 127.0.0.1:80", 1),
    ("--allow NAME:80 --deny 127.0.0.0/8", 1), ("--allow NAME:80 --deny 127.0.0.1:80", 1),
    ("--allow NAME:80 --deny 127.0.0.1:81", 0), ("--allow NAME:80 --deny NAME", 1),
    ("--allow NAME:80 --deny '*.internal'", 1), ("--allow NAME:80 --resolves-to 192.0.2.1", 2)])
def test_only_its_name_with_a_port_allows_it_and_denials_win(bulkhead, rules, status):
    assert check(bulkhead, f"{rules} NAME:80").returncode == status


# The second is how a ceiling lets a local proxy through, which must not open it to guests.
@pytest.mark.parametrize("ceiling, status", [
    ("allow @public:1-65535", 1), ("allow 127.0.0.1:3128", 1), (f"allow {NAME}:3128", 0),
    (f"allow {NAME}:3128\ndeny 127.0.0.0/8", 1)])
def test_a_ceiling_must_name_it_too(bulkhead, scratch, ceiling, status):
    (scratch / "ceiling").write_text(ceiling)
    bulkhead.env["BULKHEAD_CEILING"] = str(scratch / "ceiling")
    result = check(bulkhead, "--allow NAME:3128 NAME:3128")
    assert (result.returncode, b"only the operator" in result.stdout) == (status, bool(status))


@pytest.mark.parametrize("line, status, words", [
    ("--allow 127.0.0.1:11434 127.0.0.1:11434", 0, "this host is NAME:11434"),
    ("localhost:11434", 1, "this host is NAME:11434"),
    ("--allow '[::1]:11434' NAME:11434", 1, "allow NAME:11434, and use that name inside"),
    ("--allow NAME NAME:80", 1, "names no port; write NAME:PORT"),
    ("NAME:11434", 1, "to permit it: --allow NAME:11434\n"),
    ("PUT http://NAME/a", 1, "to permit it: --allow 'PUT http://NAME:80/a'")])
def test_check_points_to_the_name(bulkhead, line, status, words):
    result = check(bulkhead, line)
    assert result.returncode == status
    assert words.replace("NAME", NAME) in result.stdout.decode() + result.stderr


def test_a_guest_reaches_the_ports_and_paths_allowed_and_no_proxy_or_resolver_hears(
        bulkhead, serve, local):
    def reply(connection):
        request = connection.recv(4096)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nmodel\n")
        return request.split(b"\r\n")[0]
    plain, inspected, other, proxy = local(echo), local(reply), local(echo), serve(echo)
    result = bulkhead.shell(
        f"""echo hello | nc {NAME} {plain.port}
            wget -qO- http://{NAME}:{inspected.port}/admin 2>&1 | grep -o 403
            wget -qO- http://{NAME}:{inspected.port}/v1/a
            nc {NAME} {other.port} 2> /dev/null || echo refused""",
        "--allow", f"{NAME}:{plain.port}", "--allow", f"GET http://{NAME}:{inspected.port}/v1/*",
        "--allow", f"127.0.0.1:{other.port}", "--allow", f"@public:{other.port}",
        "--upstream-proxy", f"{world.SERVER}:{proxy.port}")
    assert result.stdout.split() == [b"hello", b"403", b"model", b"refused"], result.stderr
    assert f"allow {NAME}:{other.port}, and use that name" in own_lines(result.stderr)[0]
    assert (other.accepted, proxy.accepted) == (0, 0) and NAME not in world.names_asked()
    assert b"GET /v1/a HTTP/1.1" in [inspected.outcome() for _ in range(inspected.accepted)]
    first = bulkhead.events("connect")[0]
    assert (first["host"], first["address"], "proxy" in first) == (NAME, "127.0.0.1", False)
    suggested = json.loads(bulkhead("policy", "suggest", "--json").stdout)["suggestions"]
    assert suggested and all(each["local"] for each in suggested)


def test_the_dialer_heeds_a_denied_address_and_carries_datagrams(gate, local):
    server = local(echo)
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", 0))
        datagrams.settimeout(20)
        port = datagrams.getsockname()[1]
        guest = gate("--allow", f"{NAME}:{server.port}", "--deny", f"127.0.0.0/8:{server.port}",
                     "--allow", f"udp://{NAME}:{port}").guest()
        assert dial(guest, NAME, server.port).greet().flags & RST and server.accepted == 0
        guest.send(udp_record(address_of(guest, NAME), port, b"hello"))
        assert datagrams.recv(100) == b"hello"
