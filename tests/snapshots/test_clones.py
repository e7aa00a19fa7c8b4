"""Snapshots, and their clones."""
import hashlib
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import world
from support import bundles
from support.inspected import API, VALUE, Wire, certificate, server_context
from support.kept import (directory_of, inside, kill_everything, qemu_of, record_of, start,
                          succeed)
from support.limits import MIB, slow
from support.product import PLAIN, assert_refused, own_lines
from support.saved import clone_says, fork, keeper, snapshot, snapshots, word_of
from support.servers import echo, hash_all, seeded_bytes, world_socket

IDENTITY = "hostname; grep -o '[0-9a-f]*$' /etc/hosts | tail -n 1; head -c 16 /dev/urandom | md5sum"

# It loads the CA, resolves the name and reads its placeholder once, before it is forked.
SERVER = f"""
import http.client, http.server, os, socket, ssl
state = {{"born": os.urandom(8).hex(), "calls": []}}
trust, token = ssl.create_default_context(), os.environ["TOKEN"]
address = socket.gethostbyname("{API}")

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        state["calls"].append(self.path)
        api = http.client.HTTPConnection("{API}")
        api.sock = trust.wrap_socket(socket.create_connection((address, 443)),
                                     server_hostname="{API}")
        api.request("GET", self.path, headers={{"Authorization": "Bearer " + token}})
        self.wfile.write(" ".join([state["born"], *state["calls"],
                                   api.getresponse().read().decode()]).encode())

http.server.HTTPServer(("127.0.0.1", 80), Handler).serve_forever()
"""


def ask(bulkhead, name, path):
    return inside(bulkhead, name, f"""until exec 3<>/dev/tcp/127.0.0.1/80; do sleep 0.2; done
        printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3""".join(["bash <<'END'\n", "\nEND"]))


def forked_server(bulkhead, debian, serve, count):
    def note_request(connection):
        wire = Wire(server_context().wrap_socket(connection, server_side=True))
        first, fields = wire.head()
        wire.answer("fine")
        wire.close()
        return first.split()[1], fields["authorization"]
    api = serve(note_request, listener=world_socket(socket.SOCK_STREAM, port=443))
    bulkhead.env["TOKEN"] = VALUE
    bulkhead.detach(*debian, "--name", "source", "--no-workspace", "--memory", "256M", "--allow",
                    API, "--secret", f"TOKEN@{API}", "--upstream-ca", certificate("ca.pem"),
                    "--", "python3", "-c", SERVER)
    born = ask(bulkhead, "source", "/warm").split()[0]
    assert api.outcome() == ("/warm", f"Bearer {VALUE}")
    names = [f"clone-{number}" for number in range(count)]
    fork(bulkhead, "source", *names)
    for name in [*names, "source"]:
        assert ask(bulkhead, name, f"/{name}").split() == [born, "/warm", f"/{name}", "fine"]
        assert api.outcome() == (f"/{name}", f"Bearer {VALUE}")
    assert not snapshots(bulkhead)
    return api


def test_a_server_is_forked_with_its_state_its_names_its_ca_and_no_secret(bulkhead, debian, serve):
    api = forked_server(bulkhead, debian, serve, 2)
    directory = snapshot(bulkhead, "clone-0", "snap")
    assert subprocess.run(["grep", "-rlF", VALUE, directory]).returncode == 1
    assert directory.stat().st_mode & 0o077 == 0
    bundle, _ = bundles.export(bulkhead, "snap")
    assert b"PRIVATE KEY" in (directory / "saved/authority").read_bytes()
    assert not [name for name in bundles.names(bundle) if re.search("authority|specif", name)]

    # A further inspected name needs another certificate, and the old one must still serve.
    bulkhead.env["OTHER"] = "another made-up value"
    bulkhead.detach("--from", "snap", "--name", "wider", "--allow", "*.world.test", "--secret",
                    "OTHER@b.world.test")
    assert ask(bulkhead, "wider", "/old").split()[1:] == ["/warm", "/clone-0", "/old", "fine"]
    assert inside(bulkhead, "wider", "curl -sS -H \"Authorization: $OTHER\" https://b.world.test/")
    assert [api.outcome()[1] for _ in range(2)] == [f"Bearer {VALUE}", "another made-up value"]

    del bulkhead.env["TOKEN"]
    assert_refused(bulkhead.run("--from", "snap", "true"), "TOKEN is not set")
    narrow = bulkhead.run("--from", "snap", "--allow", "b.two.test", "true")
    assert narrow.returncode == 0 and "TOKEN is not sent there" in narrow.stderr


@slow("it holds twenty guests")
def test_twenty_forks_of_a_server(bulkhead, debian, serve):
    forked_server(bulkhead, debian, serve, 20)


def test_a_clone_has_its_own_identity_disk_and_base_and_outlives_its_source(bulkhead):
    (bulkhead.workspace / "file").write_text("host\n")
    word = keeper(bulkhead, "source", "-e", "KEPT=yes", "--label", "team=web")
    inside(bulkhead, "source", "echo source >> file")
    fork(bulkhead, "source", "one", "two")
    identities = [inside(bulkhead, name, IDENTITY).splitlines()
                  for name in ("source", "one", "two")]
    assert [len(set(lines)) for lines in zip(*identities)] == [3, 3, 3]
    assert identities[1][:2] == [record_of(bulkhead, "one")["id"][:12]] * 2
    assert record_of(bulkhead, "one")["labels"] == {"team": "web"}
    assert record_of(bulkhead, "one")["from"]["source"]["name"] == "source"
    succeed(bulkhead, "rm", "-f", "source")

    inside(bulkhead, "one", "echo one >> file; echo only in memory > /dev/shm/note")
    assert inside(bulkhead, "two", "cat file; echo $KEPT; ls /dev/shm") == (
        "host\nsource\nyes\nword\n")
    succeed(bulkhead, "apply", "one")
    assert (bulkhead.workspace / "file").read_text() == "host\nsource\none\n"
    assert b"file  [changed-on-host]" in succeed(bulkhead, "diff", "two").stdout

    fork(bulkhead, "one", "third")
    assert succeed(bulkhead, "diff", "third").stdout == b""
    assert inside(bulkhead, "third", "cat /dev/shm/note; echo third >> file") == "only in memory\n"
    succeed(bulkhead, "rm", "-f", "one", "two")
    succeed(bulkhead, "pause", "third")
    start(bulkhead, "third")
    assert word_of(bulkhead, "third") == word
    kill_everything(bulkhead, "third")
    assert "\n+third\n" in succeed(bulkhead, "diff", "third").stdout.decode()
    members = bundles.names(bundles.export(bulkhead, "third")[0])
    assert {"disk", "disk-under-0", "disk-under-1"} <= {Path(each).name for each in members}


def shares_memory(bulkhead, name):
    return "saved/memory" in Path(f"/proc/{qemu_of(bulkhead, name)}/maps").read_text()


def test_a_snapshot_serves_runs_under_its_rules_or_others(bulkhead, serve):
    data = seeded_bytes(4 * MIB + 1)
    source, sink, other = serve(lambda peer: peer.sendall(data)), serve(hash_all), serve(echo)
    word = keeper(bulkhead, "box", "--allow", f"a.world.test:{source.port}", "--allow",
                  f"a.world.test:{sink.port}", "-p", "18091:80")
    succeed(bulkhead, "allow", "box", f"a.world.test:{other.port}", "--for", "1h")
    address = inside(bulkhead, "box", "nslookup -type=a a.world.test | tail -n 2").split()[-1]
    snapshot(bulkhead, "box", "snap")
    assert word_of(bulkhead, "box") == word and not record_of(bulkhead, "snap")
    assert snapshots(bulkhead)["snap"]["own_bytes"] > 32 * MIB

    began = time.time()
    said, clock = clone_says(bulkhead, "snap", f"""head -n 1 /dev/shm/word; date +%s
        nc {address} {source.port} -e dd of=data bs=1M; nc {address} {sink.port} -e cat data
        ! echo | nc a.world.test {other.port}""", "--out", "data").splitlines()
    assert said + "\n" == word and began - 1 <= int(clock) <= time.time()
    assert sink.outcome() == (hashlib.md5(data).hexdigest(), len(data)) and other.accepted == 0
    assert (bulkhead.workspace / "bulkhead-out/data").read_bytes() == data
    asked = len(world.names_asked())
    clone_says(bulkhead, "snap", f"! nc {address} {source.port}", "--allow", "b.world.test")
    assert source.accepted == 1 and "a.world.test" not in world.names_asked()[asked:]

    bulkhead.detach("--from", "snap", "--name", "sharing")
    bulkhead.detach("--from", "snap", "--name", "apart", "--no-sharing")
    assert [shares_memory(bulkhead, name) for name in ("sharing", "apart", "box")] == [
        True, False, False]
    assert record_of(bulkhead, "sharing")["ports"] == []
    succeed(bulkhead, "quarantine", "box")
    assert_refused(bulkhead.run("--from", "snap", "true"), "quarantine")
    assert_refused(bulkhead("fork", "box", "new"), "quarantine")
    succeed(bulkhead, "release", "box")
    succeed(bulkhead, "quarantine", "snap")
    assert_refused(bulkhead.run("--from", "snap", "true"), "quarantine")
    assert_refused(bulkhead("snapshot", "rm", "snap"), "quarantine")
    succeed(bulkhead, "release", "snap")

    for arguments, words in [
            (["run", "--from", "box", "true"], "no snapshot 'box'"),
            (["run", "--from", "snap", "--memory", "2G", "true"], "leave out --memory"),
            (["run", "--no-sharing", "true"], "is for a clone"),
            (["start", "snap"], "run --from snap"), (["exec", "snap", "true"], "run --from snap"),
            (["snapshot", "create", "box", "snap"], "has the name 'snap' already"),
            (["snapshot", "create", "box", "a/b"], "letters"),
            (["snapshot", "rm", "box"], "no snapshot 'box'"),
            (["fork", "box", "new", "apart"], "'apart' is taken")]:
        assert_refused(bulkhead(*arguments), words)
    succeed(bulkhead, "snapshot", "rm", "snap")
    assert word_of(bulkhead, "sharing") == word_of(bulkhead, "apart") == word


def test_a_snapshot_has_a_read_only_volume_and_a_stopped_sandboxs_disk(bulkhead):
    assert bulkhead.shell("echo shared > /d/file", "-v", "data:/d").returncode == 0
    word = keeper(bulkhead, "box", "--no-workspace", "-v", "data:/d:ro")
    succeed(bulkhead, "pause", "box")
    snapshot(bulkhead, "box", "paused")
    assert clone_says(bulkhead, "paused", "cat /d/file; head -n 1 /dev/shm/word") == (
        f"shared\n{word}")
    start(bulkhead, "box", "--", "sh", "-c", "echo last > note")
    succeed(bulkhead, "logs", "-f", "box")
    assert "only its disk" in succeed(bulkhead, "snapshot", "create", "box", "cold").stderr
    named = clone_says(bulkhead, "cold", "cat note; ls /dev/shm; hostname -i")
    assert named == "last\n127.0.0.1\n"


def digests(directory):
    return subprocess.check_output("find . -type f -exec cksum {} + | sort", shell=True,
                                   cwd=directory)


@pytest.mark.parametrize("missing", [[], ["namespaces"], ["landlock"]], ids=str)
def test_no_clone_and_nothing_in_its_jail_can_change_a_snapshot(bulkhead, scratch, missing):
    programs = scratch / "programs"
    programs.mkdir()
    for program in PLAIN.glob("bulkhead*"):
        if program.is_file():
            shutil.copy2(program, programs)
    shutil.copy(PLAIN / "tests/meddling-shim.so", programs / "bulkhead-qemu-shim.so")
    bulkhead.program = [PLAIN / "bulkhead"]
    word = keeper(bulkhead, "box", "--no-workspace", "--memory", "128M", "--disk", "64M")
    inside(bulkhead, "box", "dd if=/dev/urandom of=large bs=1M count=8 2>&1")
    directory = snapshot(bulkhead, "box", "snap")
    before = digests(directory)

    bulkhead.program = [programs / "bulkhead"]
    if missing:
        bulkhead.lacking(*missing)
    bulkhead.detach("--from", "snap", "--name", "meddler")
    assert word_of(bulkhead, "meddler") == word
    inside(bulkhead, "meddler", """dd if=/dev/zero of=large bs=1M count=8 conv=notrunc,fsync 2>&1
        rm large; sync; blkdiscard /dev/vdb || :""")
    tried = dict(re.findall(r"meddling: (\d+) (\w+)",
                            (directory_of(bulkhead, "meddler") / "console.log").read_text()))
    for name in "saved/memory", "saved/kernel", "saved/initrd", "saved/modules", "disk":
        assert tried[str((directory / name).stat().st_ino)] == "refused", name
    assert tried[str((directory_of(bulkhead, "meddler") / "disk").stat().st_ino)] == "written"
    assert digests(directory) == before


def test_saved_memory_keeps_its_kernel_when_the_cache_loses_it(bulkhead):
    word = keeper(bulkhead, "box", "--no-workspace")
    snapshot(bulkhead, "box", "snap")
    succeed(bulkhead, "pause", "box")
    (bulkhead.home / "cache").unlink()
    script = "head -n 1 /dev/shm/word; mount -t vfat /dev/null /tmp; grep -c vfat /proc/modules"
    assert clone_says(bulkhead, "snap", script).startswith(word)
    assert not own_lines(start(bulkhead, "box").stderr) and word_of(bulkhead, "box") == word
    succeed(bulkhead, "pause", "box")
    assert not own_lines(start(bulkhead, "box").stderr) and word_of(bulkhead, "box") == word


@slow("it forks sixteen times")
def test_a_clone_may_be_of_the_16th_generation(bulkhead):
    word = keeper(bulkhead, "gen-0", "--no-workspace", "--memory", "128M")
    for number in range(16):
        inside(bulkhead, f"gen-{number}", f"echo {number} >> line")
        fork(bulkhead, f"gen-{number}", f"gen-{number + 1}")
        succeed(bulkhead, "rm", "-f", f"gen-{number}")
    assert word_of(bulkhead, "gen-16") == word
    assert_refused(bulkhead("fork", "gen-16", "gen-17"), "16th generation")
    succeed(bulkhead, "stop", "gen-16")
    succeed(bulkhead, "cp", "gen-16:line", "line")
    assert (bulkhead.workspace / "line").read_text().split() == list(map(str, range(16)))
    assert os.path.exists(directory_of(bulkhead, "gen-16") / "under.15")
