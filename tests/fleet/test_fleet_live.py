"""`fleet run` with a workspace or a name, on a real Nomad."""
import base64
import hashlib
import http.server
import json
import signal
import subprocess
import threading
import time
import urllib.parse

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

import world
from nomad_cluster import DEPLOY, JOBS_PER_NODE
from support.fleet import Barrier, needs_nomad
from support.inspected import API, VALUE, Wire, certificate, server_context
from support.kept import inside, succeed
from support.product import PLAIN, assert_refused, wait_for
from support.repositories import commit_all, git, write
from support.servers import seeded_bytes

pytestmark = needs_nomad
LIVE = "fleet", "run", "--workspace", "."


@pytest.fixture
def user(fleet, bulkhead):
    bulkhead.env = {**fleet.user, "PATH": f"{PLAIN}:{fleet.user['PATH']}"}
    return bulkhead


def stored_by_nomad(cluster, text):
    """The files of its servers and clients that have it, as it is or as a payload's."""
    places = [path for path in cluster.directory.iterdir() if not path.name.endswith("-home")]
    return subprocess.run(["grep", "-rlaF", "-D", "skip", "-e", text, *places],
                          capture_output=True, text=True).stdout.split()


def test_the_workspace_goes_out_and_results_come_back(user, cluster):
    data = seeded_bytes(3 << 20)
    write(user.workspace, {".gitignore": "ignored\n", "ignored": "x", "a/b": "text\n"})
    commit_all(user.workspace)
    (user.workspace / "data").write_bytes(data)
    script = ("cat data; cat; ls -A >&2; echo ${WORD#only-} >&2; mkdir d; cp a/b /made d; "
              "ln -s /etc d/l; exit 3")
    result = user(*LIVE, "-i", "-e", "WORD=only-by-the-tunnel", "--setup", "cp a/b /made", "--out",
                  "d", "--out", "absent", "--result", "r.json", "--", "sh", "-c", script,
                  input=data[::-1])
    assert result.returncode == 3, result.stderr
    assert hashlib.sha256(result.stdout).digest() == hashlib.sha256(data + data[::-1]).digest()
    assert ".git\n.gitignore\na\ndata\n" in result.stderr and "ignored" not in result.stderr
    assert "by-the-tunnel\n" in result.stderr and result.stderr.count("left nothing") == 1
    assert {path.name: path.read_text() for path in (user.workspace / "bulkhead-out/d").iterdir()
            } == {"b": "text\n", "made": "text\n"}
    report = json.loads((user.workspace / "r.json").read_text())
    assert (report["outcome"], report["exit_code"], report["nomad"]["attempts"]) == ("exited", 3, 1)
    assert not stored_by_nomad(cluster, "by-the-tunnel")


def test_output_is_live_and_signals_pass(user):
    process = user.spawn(*LIVE, "-i", "sh", "-c", "trap 'echo caught; exit 9' USR1; read word; "
                         "echo got $word; wget -q http://no.test; while sleep 0.1; do :; done",
                         stdin=subprocess.PIPE, bufsize=0)
    process.stdin.write(b"this\n")
    assert process.stdout.readline() == b"got this\n"
    wait_for(lambda: b"bulkhead: denied no.test" in process.stderr.readline())
    process.send_signal(signal.SIGUSR1)
    assert (process.stdout.readline(), process.wait(30)) == (b"caught\n", 9)
    for options, status in (["--timeout", "3s", "sleep", "60"], 124), (["missing"], 127), (
            ["--setup", "false", "--out", "x", "true"], 125):
        assert user(*LIVE, *options).returncode == status


def test_a_named_sandbox_is_reached_on_its_node(user, fleet, cluster, debian_store):
    write(user.workspace, {"kept": "one\n", "gone": "x\n"})
    commit_all(user.workspace)
    succeed(user, *LIVE, "--name", "work", "--image", "debian", "-d", "sh", "-c",
            "echo begun; sleep 1000")
    assert_refused(user(*LIVE, "--name", "work", "true"), "already")
    inside(user, "work", "echo two >> kept; rm gone; git checkout -qb far; git -c user.name=T "
           "-c user.email=t@example.com commit -qam far; echo new > fresh")
    assert user("exec", "-i", "work", "cat", input=b"\0\xff").stdout == b"\0\xff"
    assert user("logs", "work").stdout == b"begun\n"
    write(user.workspace, {"later": "synced\n"})
    succeed(user, "sync", "work")
    succeed(user, "cp", "later", "work:/tmp/copy")
    assert inside(user, "work", "cat later /tmp/copy") == "synced\nsynced\n"
    assert_refused(user("pause", "work"), f"on the node {fleet.node_of('work')}")
    assert_refused(user("rm", "work"), "running")

    succeed(user, "stop", "work", "--time", "1s")
    assert_refused(user("exec", "work", "true"), "not running")
    assert b"+two" in user("diff", "work").stdout
    subprocess.run(["git", "fetch", "-q", "bulkhead::work", "far:far"], cwd=user.workspace,
                   env=user.env, check=True)
    git(user.workspace, "cat-file", "-e", "far:kept")
    succeed(user, "cp", "work:fresh", user.home / "fresh")
    succeed(user, "apply", "work")
    assert {path.name: path.read_text() for path in user.workspace.glob("[a-z]*")} == {
        "kept": "one\ntwo\n", "fresh": "new\n", "later": "synced\n"}
    succeed(user, "start", "work")
    assert inside(user, "work", "cat fresh") == (user.home / "fresh").read_text()

    home = cluster.home(fleet.node_of("work"))
    succeed(user, "rm", "-f", "work")
    wait_for(lambda: fleet.busy() == 0)
    assert not list(home.glob("state/sandboxes/*/disk"))


def test_a_named_sandbox_outlives_its_user_and_an_unnamed_one_does_not(user, fleet):
    script = "echo ready; while sleep 0.2; do echo on; done"
    for name in ["--name", "stays"], []:
        process = user.spawn(*LIVE, *name, "sh", "-c", script)
        assert process.stdout.readline() == b"ready\n", process.stderr.read()
        process.kill()
    wait_for(lambda: fleet.busy() == 1)
    before = len(user("logs", "stays").stdout)
    wait_for(lambda: len(user("logs", "stays").stdout) > before)
    succeed(user, "rm", "-f", "stays")
    assert user(*LIVE, "--name", "stays", "missing").returncode == 127
    assert json.loads(user("ps", "--json").stdout)["sandboxes"] == []


class TokenService(http.server.BaseHTTPRequestHandler):
    """Gives VALUE for an identity that Nomad has signed."""

    def do_POST(self):
        def decode(part):
            return base64.urlsafe_b64decode(part + "==")
        form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        head, claims, signature = form["subject_token"][0].split(".")
        key, = (each for each in self.server.keys if each["kid"] == json.loads(decode(head))["kid"])
        rsa.RSAPublicNumbers(*(int.from_bytes(decode(key[part]), "big") for part in "en")
                             ).public_key().verify(decode(signature), f"{head}.{claims}".encode(),
                                                   padding.PKCS1v15(), hashes.SHA256())
        self.server.identities.append(json.loads(decode(claims)))
        body = json.dumps({"access_token": VALUE, "expires_in": 600}).encode()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


def test_a_node_mints_a_secret_with_the_task_s_identity(user, cluster, serve, debian_store):
    service = world.outside(lambda: http.server.HTTPServer((world.SERVER, 0), TokenService))
    service.socket = server_context().wrap_socket(service.socket, server_side=True)
    service.keys, service.identities = cluster.get("/.well-known/jwks.json")["keys"], []
    threading.Thread(target=service.serve_forever, daemon=True).start()

    def echo_authorization(connection):
        client = Wire(server_context().wrap_socket(connection, server_side=True))
        seen = client.head()[1]["authorization"]
        client.answer(seen)
        return seen
    origin, ca = serve(echo_authorization), certificate("ca.pem")
    exchange = (f"{DEPLOY}/exchange-identity.sh https://tokens.world.test:{service.server_port}/ "
                f"--cacert {ca}")
    cluster.register_sandbox("--allow", f"{API}:{origin.port}", "--upstream-ca", str(ca),
                             "--secret", f"TOKEN@{API}:{origin.port}", "--secret-command",
                             f"TOKEN={exchange}", name="minting", identity_audiences=["tokens"])
    script = f'env; curl -sS -H "Authorization: Bearer $TOKEN" https://{API}:{origin.port}/'
    for live in ["--no-workspace"], []:
        result = user("fleet", "run", *live, "--job", "minting", "--image", "debian", "--result",
                      "r.json", "sh", "-c", script)
        assert result.returncode == 0, result.stderr
        assert origin.outcome() == f"Bearer {VALUE}" and VALUE.encode() not in result.stdout
        identity, = service.identities
        assert (identity["aud"], identity["nomad_allocation_id"]) == (
            "tokens", json.loads((user.workspace / "r.json").read_text())["nomad"]["allocation"])
        service.identities.clear()
    service.shutdown()
    assert stored_by_nomad(cluster, "exchange-identity.sh") and not stored_by_nomad(cluster, VALUE)


def test_the_user_learns_at_once_that_there_is_no_room_and_has_no_exec_right(user, fleet, cluster):
    names = [f"n{number}" for number in range(2 * JOBS_PER_NODE)]
    for name in names:
        succeed(user, "fleet", "run", "-d", "--name", name)
    task = json.loads(user("ps", "--json").stdout)["sandboxes"][0]["task"]
    shell = subprocess.run([cluster.attempt().args[0], "alloc", "exec", task["allocation"], "id"],
                           env=user.env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert shell.returncode and "Permission denied" in shell.stderr

    began, waiting = time.monotonic(), user.spawn(*LIVE, "echo", "at last")
    assert b"waiting for room on a node; all that take jobs are out of cpu" in (
        waiting.stderr.readline())
    assert time.monotonic() - began < 10
    succeed(user, "rm", "-f", *names)
    assert (waiting.communicate(timeout=60)[0], waiting.returncode) == (b"at last\n", 0)


def test_isolation_moves_what_is_silent_and_reports_the_rest_as_lost(user, fleet, cluster, serve):
    barrier = Barrier(serve, passing=0)
    rule = f"{world.SERVER}:{barrier.server.port}"
    wait = f"nc {world.SERVER} {barrier.server.port} < /dev/null"
    only_b = "node", "eligibility", "-disable", fleet.nodes()["b"]["id"]
    cluster.nomad(*only_b)
    silent = user.spawn(*LIVE, "--allow", rule, "--result", "r.json", "sh", "-c", wait)
    loud = user.spawn(*LIVE, "--allow", rule, "sh", "-c", f"echo once; {wait}")
    wait_for(lambda: barrier.server.accepted == 2, 60)
    cluster.nomad("node", "eligibility", "-enable", fleet.nodes()["b"]["id"])
    assert fleet.operate("isolate", "a")["sandboxes"] == 2
    barrier.opened.set()
    out, err = silent.communicate(timeout=120)
    assert (silent.returncode, out) == (0, b"go\n") and b"starts again, as attempt 2" in err, err
    assert json.loads((user.workspace / "r.json").read_text())["nomad"]["node"] == "b"
    out, err = loud.communicate(timeout=60)
    assert (loud.returncode, out) == (125, b"once\n") and b"not run again" in err, err
    assert barrier.server.accepted == 3
    fleet.operate("restore", "a")

    succeed(user, *LIVE, "-d", "--name", "work")
    inside(user, "work", "echo precious > file; sync")
    node = fleet.node_of("work")
    task, = (each["task"] for each in json.loads(user("ps", "--json").stdout)["sandboxes"])
    fleet.operate("isolate", node)
    wait_for(lambda: "is lost" in user("exec", "work", "true").stderr)
    for command in ("exec", "work", "true"), ("diff", "work"), ("start", "work"):
        assert_refused(user(*command), "work is lost", f"{node} was isolated")
    succeed(user, "rm", "work")
    fleet.operate("restore", node)
    succeed(user, "cp", f"fleet-{task['allocation']}:file", "saved",
            env={**user.env, "BULKHEAD_HOME": str(cluster.home(node))})
    assert (user.workspace / "saved").read_text() == "precious\n"
    assert not list(cluster.home("b" if node == "a" else "a").glob("state/sandboxes/*/specif*"))
