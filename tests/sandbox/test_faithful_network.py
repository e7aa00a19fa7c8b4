"""What a real guest learns through the gate of a world that is slow, changing or gone."""
import hashlib
import json
import os
import select
import socket
import subprocess
import time

import pytest

import prepare_secrets
import world
from far_link import FarLink
from support.inspected import API, VALUE, Wire, certificate, server_context
from support.kept import inside, start, succeed
from support.product import ACCEL, assert_refused
from support.servers import MIB, echo, read_all, seeded_bytes, world_socket


@pytest.fixture
def link(network):
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("needs /dev/net/tun")
    made = FarLink(delay=0.01)
    yield made
    made.close()


def with_hosts_file(bulkhead, scratch, text):
    (scratch / "hosts").write_text(text)
    bulkhead.after_mounting(f"mount --bind {scratch}/hosts /etc/hosts")


KEEPING_ALIVE = """
import socket, ssl, sys
name, port, is_secure = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "True"
peer = socket.create_connection((name, port))
peer.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
for option, value in (socket.TCP_KEEPIDLE, 1), (socket.TCP_KEEPINTVL, 1), (socket.TCP_KEEPCNT, 3):
    peer.setsockopt(socket.IPPROTO_TCP, option, value)
if is_secure:
    peer = ssl.create_default_context().wrap_socket(peer, server_hostname=name)
peer.sendall(b"GET / HTTP/1.1\\r\\nHost: %s\\r\\n\\r\\n" % name.encode())
print("ready", flush=True)
try:
    peer.recv(1)
finally:
    print("it has ended", flush=True)
"""


@pytest.mark.parametrize("is_inspected", [False, True])
def test_keep_alives_reach_the_server_and_tell_when_it_has_gone(bulkhead, debian, link, scratch,
                                                                serve, is_inspected):
    def listen(connection):
        return read_all(server_context().wrap_socket(connection, server_side=True)
                        if is_inspected else connection)
    server = serve(listen, link.server)
    with_hosts_file(bulkhead, scratch, f"{link.server} {API}\n")
    (bulkhead.workspace / "client.py").write_text(KEEPING_ALIVE)
    bulkhead.env["TOKEN"] = VALUE
    to = f"{API}:{server.port}"
    secret = ["--secret", f"TOKEN@{to}", "--upstream-ca", certificate("ca.pem")] * is_inspected
    guest = bulkhead.start_shell(f"python3 client.py {API} {server.port} {is_inspected}", *debian,
                                 "--allow", to, *secret)
    time.sleep(1)
    before = link.sent_by_host
    assert not select.select([guest.stdout], [], [], 5)[0]
    assert link.sent_by_host - before >= 2
    link.loss, began = 1, time.monotonic()
    assert guest.stdout.readline() == b"it has ended\n" and time.monotonic() - began < 20


def test_a_stream_is_whole_over_a_path_with_loss_and_delay(bulkhead, link, serve):
    link.loss = 0.01
    server, data = serve(echo, link.server), seeded_bytes(2 * MIB)
    (bulkhead.workspace / "data").write_bytes(data)
    result = bulkhead.shell(f"nc {link.server} {server.port} < data | md5sum", "--allow",
                            f"{link.server}:{server.port}")
    assert result.stdout.split()[0].decode() == hashlib.md5(data).hexdigest()


def test_p4_srv_txt_and_mx_are_served_for_allowed_names_only(bulkhead, debian, network):
    if not prepare_secrets.CLIENTS_TAR.exists():
        pytest.skip("mmdebstrap could not make a Debian root here")
    (bulkhead.workspace / "ask.js").write_text("""
        const dns = require("dns").promises, code = (error) => error.code;
        Promise.all([dns.resolveSrv("_db._tcp.a.world.test"), dns.resolveMx("b.alias.test"),
                     dns.resolveTxt("c.world.test"),
                     dns.resolveTxt("none.nowhere.test").catch(code),
                     dns.resolveTxt("unallowed-records.two.test").catch(code)])
            .then((all) => console.log(JSON.stringify(all)));""")
    result = bulkhead.shell("node ask.js", "--image", "clients", "--allow", "*.world.test",
                            "--allow", "*.alias.test", "--allow", "*.nowhere.test")
    assert json.loads(result.stdout) == [
        [{"name": "db._db._tcp.a.world.test", "port": 27017, "priority": 1, "weight": 2}],
        [{"exchange": "mail.b.alias.test", "priority": 10}],
        [["one", "two"]], "ENODATA", "ENOTFOUND"], result.stderr
    assert "unallowed-records" not in world.QUERIES.read_text()
    assert {(each["host"], each["type"]) for each in bulkhead.events("records")} >= {
        ("_db._tcp.a.world.test", "SRV"), ("b.alias.test", "MX")}


def test_names_get_addresses_from_the_range_that_the_user_chose(bulkhead, debian, serve):
    server = serve(echo)
    bulkhead.detach(*debian, "--name", "box", "--name-range", "11.22.0.0/16", "--allow",
                    f"*.world.test:{server.port}", "--allow", "11.22.0.0/16:1-65535")
    succeed(bulkhead, "stop", "box")
    start(bulkhead, "box")
    addresses, heard = inside(bulkhead, "box", f"""getent ahosts a.world.test | cut -d' ' -f1 | uniq
        bash -c 'exec 3<>/dev/tcp/a.world.test/{server.port}; echo hi >&3; head -n 1 <&3'
        ! bash -c ': <>/dev/tcp/11.22.0.2/80'""").split()
    assert (addresses, heard) == ("11.22.0.1", "hi")
    assert [each.get("host") for each in bulkhead.events("connect")] == ["a.world.test"]
    for bad in "127.0.0.0/8", "198.19.0.0/16", "11.0.0.0/25", "2001:db8::/32", "224.0.0.0/8":
        assert_refused(bulkhead.run("--name-range", bad, "true"), "--name-range", bad)


def test_a_fake_ip_vpn_needs_one_setting_which_the_denial_names(bulkhead, scratch, serve):
    fake = f"198.18.7.{1 + int(os.environ.get('PYTEST_XDIST_WORKER', 'gw0')[2:])}"
    subprocess.check_call(f"ip -n world address replace {fake} dev uplink && "
                          f"ip route replace {fake} dev uplink", shell=True)
    server = serve(echo, fake)
    with_hosts_file(bulkhead, scratch, f"{fake} a.vpn.test\n")
    call = f"echo hi | nc a.vpn.test {server.port}", "--allow", f"*.vpn.test:{server.port}"
    assert "BULKHEAD_FAKE_IP_VPN=1" in bulkhead.shell(*call).stderr and server.accepted == 0
    bulkhead.env["BULKHEAD_FAKE_IP_VPN"] = "1"
    assert bulkhead.shell(*call).stdout == b"hi\n"
    for address, more, status in [
            (fake, [], 0), ("fc00::5", [], 0), ("10.0.0.1", [], 1), ("169.254.169.254", [], 1),
            ("fd00:ec2::254", [], 1), (fake, ["--deny", "198.18.0.0/15"], 1)]:
        assert bulkhead("policy", "check", "--allow", "@pypi", *more, "--resolves-to", address,
                        "pypi.org:443").returncode == status, address
    assert bulkhead("policy", "check", "--allow", "@public", f"{fake}:443").returncode == 1


def test_one_host_may_go_unmasked(bulkhead, debian, serve):
    def answer(connection):
        wire = Wire(server_context().wrap_socket(connection, server_side=True))
        fields = wire.head()[1]
        wire.answer(f"{fields['range']} {fields['authorization']}", "Content-Encoding: gzip")
        wire.close()
    server = serve(answer)
    bulkhead.env["TOKEN"] = VALUE
    hosts = [f"{name}.world.test:{server.port}" for name in ("plain", "masked")]
    plain, masked = bulkhead.shell("".join(
        f'curl -s -r 1000-1009 -H "Authorization: $TOKEN" https://{host}/; echo;'
        for host in hosts),
        *debian, "--allow", f"*.world.test:{server.port}", "--upstream-ca", certificate("ca.pem"),
        *(f"--secret=TOKEN@{host}" for host in hosts), "--no-masking", "Plain.world.test"
    ).stdout.decode().splitlines()[:2]
    assert plain == f"bytes=1000-1009 {VALUE}"
    assert "--no-masking masked.world.test" in masked and VALUE not in masked
    assert [each.get("masked") for each in bulkhead.events("start")[0]["secrets"]] == [False, None]


def test_a_moved_name_and_a_new_resolver_count_within_seconds(bulkhead, scratch, serve):
    """The second resolver stands for a VPN's, which knows a name that the first does not."""
    first = serve(lambda connection: connection.sendall(b"first\n"))
    listener = world_socket(socket.SOCK_STREAM, world.OTHER_SERVER, first.port)
    serve(lambda connection: connection.sendall(b"second\n"), listener=listener)
    with_hosts_file(bulkhead, scratch, f"{world.SERVER} moved.test\n")
    (scratch / "resolv.conf").write_text("nameserver 127.0.0.9\n")
    bulkhead.after_mounting(f"mount --bind {scratch}/resolv.conf /etc/resolv.conf")
    bulkhead.detach("--name", "box", "--allow", f"moved.test:{first.port}", "--allow",
                    f"a.world.test:{first.port}")
    script = f"for name in moved.test a.world.test; do nc $name {first.port} || echo no; done"
    assert inside(bulkhead, "box", script) == "first\nno\n"
    (scratch / "hosts").write_text(f"{world.OTHER_SERVER} moved.test\n")
    (scratch / "resolv.conf").write_text(f"nameserver {world.NAME_SERVER}\n")
    time.sleep(1.1)
    assert inside(bulkhead, "box", script) == "second\nfirst\n"


def test_a_host_with_only_ipv6_serves_a_guest_of_either_family(bulkhead, scratch, serve):
    number = 1 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    server, prefix = serve(echo, world.SERVER6), f"2001:db8:6:{number}:"
    (scratch / "hosts").write_text(f"{world.SERVER} both.test\n{world.SERVER6} both.test\n")
    bulkhead.program[:0] = ["unshare", "--net"]
    bulkhead.program[2:2] = ["unshare", "--mount", "sh", "-ec", f"""
        mount --bind {scratch}/hosts /etc/hosts
        ip link add six type veth peer name six{number} netns world
        ip -n world address add {prefix}:1/64 dev six{number} nodad
        ip -n world link set six{number} up
        ip address add {prefix}:2/64 dev six nodad; ip link set six up; ip link set lo up
        ip route add default via {prefix}:1; exec "$@" """, "-"]
    result = bulkhead("run", "--accel", ACCEL, "--allow", f"both.test:{server.port}", "--", "sh",
                      "-c", f"""nslookup both.test >/dev/null
        for address in 198.18.0.1 2001:2::c612:1; do echo hi | nc $address {server.port}; done""")
    assert result.stdout == b"hi\nhi\n", result.stderr
