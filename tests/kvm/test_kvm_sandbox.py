"""A sandbox's whole life under KVM."""
import hashlib
import json
import socket
import time

import world
from support.far_side import assert_silent, await_backlog, narrow_listener
from support.inspected import API, STARS, VALUE, Wire, server_context
from support.kept import inside, qemu_of, record_of, succeed
from support.kvm import PATIENCE, SHAPE, assert_runs_kvm_unprivileged, status_of
from support.product import assert_refused, own_lines
from support.servers import MIB, echo, hash_all, read_all, seeded_bytes, world_socket

IDENTITY = "cat /proc/sys/kernel/random/boot_id; head -c 16 /dev/urandom | md5sum"


def test_a_cold_start(box):
    assert_runs_kvm_unprivileged(qemu_of(box, "box"))
    assert "Hypervisor detected: KVM" in inside(box, "box", "./busybox dmesg")


def test_exec(box):
    result = box("exec", "-i", "box", "sh", "-c", "cat; echo aside >&2; exit 7", input=b"in\0put")
    assert (result.returncode, result.stdout, result.stderr) == (7, b"in\0put", "aside\n")


def test_a_clone_of_the_template_has_its_own_identity_and_the_time(box, bulkhead):
    (bulkhead.workspace / "in").write_text("there and back")
    began = time.time()
    output, result = bulkhead.result_of(f"sleep 1; date +%s; {IDENTITY}; cp in out", *SHAPE,
                                        "--name", "clone", "--out", "out")
    clock, *identity = output.splitlines()
    assert result["restored"] and began <= int(clock) <= time.time()
    assert not set(identity) & set(inside(box, "box", IDENTITY).splitlines())
    assert (bulkhead.workspace / "bulkhead-out/out").read_text() == "there and back"


def test_the_workspace_and_its_way_back(box):
    inside(box, "box", "echo from the guest >> edited; rm deleted; echo new > added")
    patch = succeed(box, "diff", "box").stdout.decode()
    assert "\n+from the guest\n" in patch and "\n-from the host\n" in patch
    assert (box.workspace / "deleted").exists()
    succeed(box, "apply", "--as-reviewed", "box")
    assert (box.workspace / "edited").read_text() == "from the host\nfrom the guest\n"
    assert (box.workspace / "added").read_text() == "new\n"
    assert not (box.workspace / "deleted").exists()


def test_traffic_goes_both_ways_and_only_where_it_may(box, serve):
    data = seeded_bytes(8 * MIB + 1)
    source, sink = serve(lambda peer: peer.sendall(data)), serve(hash_all)
    inside(box, "box", f"""./busybox nc a.world.test {source.port} -e dd of=/tmp/data bs=1M
        ./busybox nc a.world.test {sink.port} -e cat /tmp/data""")
    assert sink.outcome() == (hashlib.md5(data).hexdigest(), len(data))
    refused = box("exec", "box", "./busybox", "nc", "a.two.test", sink.port)
    assert refused.returncode == 1 and "denied a.two.test" in refused.stderr
    assert sink.accepted == 1 and "a.two.test" not in world.names_asked()


def test_a_published_port(box):
    inside(box, "box", """./busybox nc -l -p 80 -e echo greetings > /dev/null 2>&1 &
        until grep -q ':0050 .* 0A ' /proc/net/tcp*; do :; done""")
    with socket.create_connection(("127.0.0.1", 8080), PATIENCE) as visitor:
        assert read_all(visitor) == b"greetings\n"


def test_a_secret_reaches_its_host_and_never_the_guest(box, serve):
    def echo_credentials(connection):
        wire = Wire(server_context().wrap_socket(connection, server_side=True))
        wire.socket.settimeout(PATIENCE)
        credentials = wire.head()[1]["authorization"]
        wire.answer(credentials)
        wire.close()
        return credentials
    server = serve(echo_credentials, listener=world_socket(socket.SOCK_STREAM, port=443))
    placeholder, answer = inside(box, "box", f"""echo $TOKEN
        curl -sS -H "Authorization: Bearer $TOKEN" https://{API}/""").splitlines()
    assert server.outcome() == f"Bearer {VALUE}"
    assert placeholder not in ("", VALUE) and answer == f"Bearer {STARS}"


def test_quarantine_and_release(box):
    with narrow_listener() as listener:
        listener.settimeout(PATIENCE)
        succeed(box, "exec", "-d", "box", "./busybox", "nc", "a.world.test",
                listener.getsockname()[1], "-e", "yes")
        connection, _ = listener.accept()
    await_backlog(connection)
    report = json.loads(succeed(box, "quarantine", "box", "--patience", "2m", "--json").stdout)
    try:
        assert [each["state"] for each in report["sandboxes"]] == ["paused"]
        assert_silent(connection)
        assert status_of(qemu_of(box, "box"))["State"] == "T (stopped)"
        assert_refused(box("exec", "box", "true"), "quarantine")
    finally:
        succeed(box, "release", "box")
    assert inside(box, "box", "sleep 1; echo awake") == "awake\n"
    # Its secret is gone until the next run.
    succeed(box, "stop", "box")
    succeed(box, "start", "box")


def test_start_finds_the_files_of_the_last_run(box):
    before = inside(box, "box", "echo kept > /root/note; cat /proc/sys/kernel/random/boot_id")
    succeed(box, "stop", "box")
    assert not record_of(box, "box").get("writes_may_be_missing")
    succeed(box, "start", "box")
    assert_runs_kvm_unprivileged(qemu_of(box, "box"))
    note, boot = inside(box, "box", "cat /root/note /proc/sys/kernel/random/boot_id").split()
    assert note == "kept" and boot != before.strip()


def test_pause_and_fork(box, serve):
    inside(box, "box", """echo only in memory > /dev/shm/note
        sleep 100000 > /dev/null 2>&1 & echo $! > /dev/shm/pid""")
    script = "cat /dev/shm/note /proc/$(cat /dev/shm/pid)/comm"
    succeed(box, "pause", "box")
    assert not own_lines(succeed(box, "start", "box").stderr)
    box.detached.append("twin")
    assert not own_lines(succeed(box, "fork", "box", "twin").stderr)
    assert_runs_kvm_unprivileged(qemu_of(box, "twin"))
    began, server = time.time(), serve(echo)
    for name in "box", "twin":
        note, program, clock, heard = inside(box, name, f"""{script}; sleep 0.1; date +%s
            echo {name} | ./busybox nc a.world.test {server.port}""").splitlines()
        assert (note, program, heard) == ("only in memory", "sleep", name)
        assert began - 5 <= int(clock) <= time.time()
    succeed(box, "rm", "-f", "twin")
