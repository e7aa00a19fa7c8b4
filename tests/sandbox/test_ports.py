"""`port add`, `port rm` and `port ls`."""
import json
import os
import socket

import pytest

from support.kept import directory_of, inside, kill_everything, record_of, start, succeed
from support.product import assert_refused, wait_for
from support.small_disk import fill, small_disk

SERVER = "nc", "-ll", "-p", "7", "-e", "cat"


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    return [(each.getsockname()[1], each.close())[0] for each in listeners]


def echoes(peer):
    peer.sendall(b"there")
    return peer.recv(5) == b"there"


def connect(port, address="127.0.0.1"):
    return socket.create_connection((address, port), timeout=60)


def await_server(bulkhead):
    wait_for(lambda: ":0007 " in inside(bulkhead, "w", "cat /proc/net/tcp*"))


def listed(bulkhead):
    return succeed(bulkhead, "port", "ls", "w").stdout.decode().split()


def test_ports_come_and_go_and_outlast_a_crash(bulkhead, network):
    first, second, third = free_ports(3)
    bulkhead.detach("--name", "w", "-e", "KEPT=publish=1:1", "-p", f"{first}:7", *SERVER)
    await_server(bulkhead)
    for _ in range(2):
        added = succeed(bulkhead, "port", "add", "--json", "w", f"[::1]:{second}:7")
    assert json.loads(added.stdout) == {"schema": 1, "ports": [
        {"address": "127.0.0.1", "host_port": first, "guest_port": 7},
        {"address": "[::1]", "host_port": second, "guest_port": 7}]}
    with connect(first) as one, connect(second, "::1") as other:
        assert echoes(one) and echoes(other)
        succeed(bulkhead, "port", "rm", "w", first)
        pytest.raises(ConnectionResetError, one.recv, 1)
        assert echoes(other)
    pytest.raises(ConnectionRefusedError, connect, first)
    assert [(each["event"], each["host_port"]) for each in bulkhead.events()
            if "host_port" in each] == [("port-added", second), ("port-removed", first)]

    with socket.create_server(("127.0.0.1", third)):
        assert_refused(bulkhead("port", "add", "w", f"{third}:7"), str(third), "in use")
    assert_refused(bulkhead("port", "add", "w", f"[::1]:{second}:8"), "port 7 already")
    assert_refused(bulkhead("port", "add", "w", third), "HOSTPORT:GUESTPORT")
    assert_refused(bulkhead("port", "rm", "w", f"127.0.0.1:{second}"), "not published")
    # The slow run does it more often than there are places for ports.
    for _ in range(65 if os.environ.get("BULKHEAD_TEST_SLOW") else 1):
        succeed(bulkhead, "port", "add", "w", f"{third}:7")
        succeed(bulkhead, "port", "rm", "w", f"{third}:7")
    succeed(bulkhead, "port", "add", "w", f"{third}:7")

    succeed(bulkhead, "quarantine", "w")
    assert_refused(bulkhead("port", "add", "w", f"{first}:7"), "quarantine")
    succeed(bulkhead, "port", "rm", "w", third)
    succeed(bulkhead, "release", "w")
    pytest.raises(ConnectionRefusedError, connect, third)
    assert listed(bulkhead) == record_of(bulkhead, "w")["ports"] == [f"[::1]:{second}:7"]

    kill_everything(bulkhead, "w")
    assert "next start" in succeed(bulkhead, "port", "add", "w", f"{first}:7").stderr
    assert (directory_of(bulkhead, "w") / "specification").stat().st_mode & 0o077 == 0
    start(bulkhead, "w", "--", *SERVER)
    await_server(bulkhead)
    with connect(first) as one, connect(second, "::1") as other:
        assert echoes(one) and echoes(other)
    assert inside(bulkhead, "w", "echo $KEPT") == "publish=1:1\n"


def test_on_a_full_disk_no_port_opens_and_one_still_closes(bulkhead, network):
    first, second = free_ports(2)
    with small_disk(bulkhead.home / "state", "128m") as disk:
        bulkhead.detach("--name", "w", "--no-workspace", "-p", f"{first}:7")
        with fill(disk, 0):
            assert_refused(bulkhead("port", "add", "w", f"{second}:7"), "space")
            assert_refused(bulkhead("port", "rm", "w", first), "it is closed, but stays listed")
            for port in first, second:
                pytest.raises(ConnectionRefusedError, connect, port)
        assert listed(bulkhead) == [f"127.0.0.1:{first}:7"]
        succeed(bulkhead, "port", "rm", "w", first)
        assert listed(bulkhead) == []
        succeed(bulkhead, "rm", "-f", bulkhead.detached.pop())
