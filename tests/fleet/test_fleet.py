"""`fleet` against a mock of Nomad's API. test_fleet_nomad.py has the real one."""
import base64
import json
import os
import pty
import signal
import socket
import subprocess
import time

import pytest

from support.nomad_mock import HANG_UP, JOB, WORK, Reply, add_job, in_turn, paged
from support.product import ACCEL, assert_refused, wait_for

HEAD = "ab" * 32
AGENT = {"ID": "agent", "NodeID": "id-1", "TaskGroup": "bulkhead-agent", "JobType": "system",
         "DesiredStatus": "run", "Namespace": "ops"}
DRAINED = {"DesiredStatus": "stop", "DesiredTransition": {"MigrateDisablePlacement": True}}


def add_nodes(nomad, *changes):
    nodes = [{"ID": f"id-{number}", "Name": f"n{number}", "Status": "ready",
              "SchedulingEligibility": "eligible", "Attributes": {"kernel.version": "6.1"},
              "Meta": {"bulkhead.audit": "fixed", "bulkhead.kernel": "6.1"}, **change}
             for number, change in enumerate(changes, 1)]
    nomad.routes.update({"nodes": paged(nodes, 2), **{f"node/{n['ID']}": n for n in nodes}})


def test_status_follows_every_page_with_the_token_and_region(bulkhead, nomad):
    add_nodes(nomad, {}, {"Attributes": {"kernel.version": "5.10"}}, {"Status": "down"},
              {"Meta": {"bulkhead.quarantined": "true"}}, {"Name": "z\x1b[2J"}, {})
    del nomad.routes["node/id-6"]  # collected between the two requests
    bulkhead.env.update(NOMAD_TOKEN="s3cret\r\n", NOMAD_REGION="eu west")
    nodes = json.loads(bulkhead("fleet", "status", "--json").stdout)["nodes"]
    assert [(each["audit"], each["takes_jobs"]) for each in nodes] == [
        ("fixed", True), (None, False), ("fixed", False), (None, False), ("fixed", True)]
    assert {(each.headers["X-Nomad-Token"], each.query["region"]) for each in nomad.requests} == {
        ("s3cret", "eu west")}
    table = bulkhead("fleet", "status").stdout
    assert b"quarantined" in table and b"down" in table and b"\x1b" not in table


def test_no_node_speaks_for_another_in_the_report(bulkhead, nomad):
    add_nodes(nomad, {}, {})
    nomad.routes.update({"allocations": [AGENT], "client/fs/cat/agent": {"host": {"name": "n2"}}})
    result = bulkhead("fleet", "status", "--audits", "audits")
    assert result.returncode == 1 and "no audit from n2" in result.stderr
    saved, = (bulkhead.workspace / "audits").iterdir()
    assert json.loads(saved.read_text())["host"]["name"] == "n1"


@pytest.mark.parametrize("reply, words", [
    (Reply(403, b"Permission denied"), ["set NOMAD_TOKEN", "node:read"]),
    (Reply(400, b"bad \x1b[2J filter"), ["400", r"bad \x1b[2J filter"]),
    (Reply(500, b"it can never work"), ["500", "it can never work"]),
    (Reply(500, b"No path to region"), ["NOMAD_REGION"]),
    (Reply(500, b"rpc error: ACL token expired"), ["expired", "set NOMAD_TOKEN"]),
    (Reply(307, b"", {"Location": "/v1/elsewhere"}), ["redirects"]),
    (Reply(200, b"<html>"), ["not JSON"]),
    (Reply(200, {}), ["not a list"]),
])
def test_lasting_failures_are_explained_and_not_repeated(bulkhead, nomad, reply, words):
    nomad.routes["nodes"] = reply
    assert_refused(bulkhead("fleet", "status"), *words)
    assert [each.path for each in nomad.requests] == ["allocations", "nodes"]


def test_pages_that_go_in_a_circle_end(bulkhead, nomad):
    nomad.routes["nodes"] = Reply(200, [], {"X-Nomad-NextToken": "again"})
    assert_refused(bulkhead("fleet", "status"), "not a list that ends")


def test_passing_failures_are_sat_out_and_dispatch_one_job(bulkhead, nomad):
    add_job(nomad)
    path = "job/bulkhead-sandbox/dispatch"
    nomad.routes[path] = in_turn(Reply(429, b"", {"Retry-After": "2"}), HANG_UP,
                                 Reply(403, b"Permission denied"), Reply(500, b"No cluster leader"),
                                 Reply(503), nomad.routes[path])
    nomad.routes[f"job/{JOB}"] = in_turn(
        Reply(200, {"Dispatched": True, "Status": "running"}, {"X-Nomad-Index": "41"}),
        nomad.routes[f"job/{JOB}"])
    (bulkhead.workspace / "rules").write_text("deny b.test\r\n")
    bulkhead.env.update(NOMAD_NAMESPACE="ci", MINE="m")
    began = time.monotonic()
    result = bulkhead("fleet", "run", "--allow", "a.test", "--policy", "rules", "-e", "MINE", "--",
                      "echo", "a b")
    assert (result.returncode, result.stdout) == (3, b"out") and time.monotonic() - began > 3.4
    first, *repeats = nomad.asked(path)
    assert repeats == [first] * 5 and first.query.keys() == {"idempotency_token", "namespace"}
    request = json.loads(base64.b64decode(first.body["Payload"]))
    assert [request[key] for key in ("command", "allow", "deny", "env")] == [
        ["echo", "a b"], ["a.test"], ["b.test"], ["MINE=m"]]
    assert [each.query.get("index") for each in nomad.asked(f"job/{JOB}")] == [None, "41"]


def test_a_restart_between_two_requests_is_sat_out(bulkhead, nomad):
    add_job(nomad)
    nomad.routes[f"job/{JOB}"] = in_turn(
        Reply(200, {"Dispatched": True, "Status": "running"}, {"X-Nomad-Index": "41"}),
        Reply(403, b"Permission denied"), nomad.routes[f"job/{JOB}"])
    result = bulkhead("fleet", "run", "true")
    assert (result.returncode, result.stdout) == (3, b"out"), result.stderr


def test_a_scheduler_that_takes_no_jobs_is_not_blamed_on_the_token(bulkhead, nomad):
    nomad.routes["job/bulkhead-sandbox/dispatch"] = Reply(
        403, b"Job registration, dispatch, and scale are disabled by the scheduler configuration")
    result = bulkhead("fleet", "run", "true")
    assert_refused(result, "scheduler configuration")
    assert "NOMAD_TOKEN" not in result.stderr


def test_tls_checks_both_sides(bulkhead, nomad, scratch):
    (scratch / "ca/eu").mkdir(parents=True)
    certificate, key = scratch / "ca/eu/nomad.pem", scratch / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=nomad",
                    "-addext", "subjectAltName=DNS:server.global.nomad", "-out", certificate,
                    "-keyout", key], check=True, capture_output=True)
    nomad.require_tls(certificate, key)
    right = {"NOMAD_ADDR": f"https://127.0.0.1:{nomad.server_port}", "NOMAD_CACERT": certificate,
             "NOMAD_TLS_SERVER_NAME": "server.global.nomad", "NOMAD_CLIENT_CERT": certificate,
             "NOMAD_CLIENT_KEY": key}

    def status(**changes):
        return bulkhead("fleet", "status", env={**bulkhead.env, **right, **changes})
    assert_refused(status(NOMAD_CACERT=""), "NOMAD_CACERT")
    assert_refused(status(NOMAD_TLS_SERVER_NAME=""), "NOMAD_TLS_SERVER_NAME")
    assert_refused(status(NOMAD_CLIENT_KEY=""), "or neither")
    assert_refused(status(NOMAD_CLIENT_KEY="", NOMAD_CLIENT_CERT=""), "set NOMAD_CLIENT_CERT")
    assert not nomad.requests
    assert status().returncode == 0
    assert status(NOMAD_CACERT="", NOMAD_CAPATH=scratch / "ca").returncode == 0
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert status(https_proxy=f"http://127.0.0.1:{closed.getsockname()[1]}").returncode == 0
    assert {each.headers["Host"] for each in nomad.requests} == {f"127.0.0.1:{nomad.server_port}"}


def test_mistakes_are_refused_before_anything_is_dispatched(bulkhead, nomad):
    for arguments, words in [
            ([], "no command"), (["--allow", "a b", "true"], "--allow"),
            (["--timeout", "soon", "true"], "soon"), (["--out", "../x", "true"], "beneath"),
            (["--result", "no/x", "true"], "--result"), (["echo", "x" * 17000], "--setup"),
            (["echo", os.fsdecode(b"\xff")], "UTF-8")]:
        assert_refused(bulkhead("fleet", "run", *arguments), words)
    assert not nomad.requests
    nomad.routes["job/bulkhead-sandbox/dispatch"] = Reply(500, b"parameterized job not found")
    assert_refused(bulkhead("fleet", "run", "true"), "nomad job run")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in f"http://127.0.0.1:{closed.getsockname()[1]}", "127.0.0.1:1", "file:///x":
            result = bulkhead("fleet", "status", env={**bulkhead.env, "NOMAD_ADDR": address})
            assert_refused(result, "NOMAD_ADDR")


@pytest.mark.parametrize("reply", [{"Dispatched": True, "Status": "running"}, Reply(503)])
def test_an_interrupt_stops_the_job(bulkhead, nomad, reply):
    add_job(nomad)
    nomad.routes[f"job/{JOB}"] = lambda request: reply if request.method == "GET" else {}
    process = bulkhead.spawn("fleet", "run", "true")
    wait_for(lambda: nomad.asked(f"job/{JOB}"))
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 128 + signal.SIGTERM
    assert (nomad.changes()[-1].method, nomad.changes()[-1].path) == ("DELETE", f"job/{JOB}")


def test_a_job_that_a_drain_ended_is_awaited_until_it_runs_again(bulkhead, nomad):
    add_job(nomad)
    path = f"job/{JOB}/allocations"
    nomad.routes[path] = in_turn([{"ID": "earlier", **DRAINED}], [{"ClientStatus": "pending"}],
                                 nomad.routes[path])
    assert bulkhead("fleet", "result", JOB).stdout == b"out"


def test_what_a_node_delivers_is_not_trusted(bulkhead, nomad):
    add_job(nomad, b"a\x1b]52;c;AAAA\x07b")
    ours, theirs = pty.openpty()
    assert bulkhead("fleet", "result", JOB, stdout=theirs).returncode == 3
    assert os.read(ours, 100) == b"ab"
    for lie, words in [({"files": {"stdout": 9}}, "only a part"), ({"exit_code": 256}, "damaged"),
                       ({"files": {"stdout": 1}}, "larger than"), ({"schema": 2}, "newer")]:
        add_job(nomad, **lie)
        result = bulkhead("fleet", "result", "-q", JOB)
        assert_refused(result, words)
        assert result.stdout == b""
    add_job(nomad, files={"out.tree": 20})["out.tree"] = b"\2" + bytes(14) + b"\4../x"
    assert_refused(bulkhead("fleet", "result", "-q", "--out", ".", JOB), "cannot bring back")
    assert not list(bulkhead.workspace.iterdir())


def add_node_with_work(nomad, **answer):
    add_nodes(nomad, {})
    metadata, allocations = {}, [AGENT, dict(WORK)]

    def on_metadata(request):
        for value in (request.body or {"Meta": {}})["Meta"].values():
            if value:
                metadata["unique.bulkhead.answer"] = json.dumps(
                    {"id": json.loads(value)["id"], "done": True, **answer})
        return {"Meta": metadata}
    nomad.routes.update({
        "allocations": allocations, "client/metadata": on_metadata, "node/id-1/eligibility": {},
        "node/id-1/drain": lambda request: allocations[1].update(DRAINED),
        "client/allocation/agent/signal": {}, "allocation/work/stop": {}})


def test_isolate_drains_only_after_the_evidence_is_saved(bulkhead, nomad):
    add_node_with_work(nomad, sandboxes=1, path="/e.tar", head=HEAD)
    result = bulkhead("fleet", "isolate", "N1")
    assert result.returncode == 0 and HEAD.encode() in result.stdout
    assert [each.path for each in nomad.changes()] == [
        "node/id-1/eligibility", "client/metadata", "client/allocation/agent/signal",
        "node/id-1/drain", "allocation/work/stop"]
    assert nomad.asked("allocation/work/stop")[0].query["namespace"] == "ci"


@pytest.mark.parametrize("answer, words", [
    (None, "did not confirm its quarantine"),
    ({"id": "of an earlier order", "sandboxes": 1, "head": HEAD}, "did not answer"),
    ({"sandboxes": None, "error": "it does not end"}, "confirm its quarantine: it does not end"),
    ({"sandboxes": 1, "error": "no room"}, "has not saved its evidence: no room")])
def test_isolate_moves_the_work_whatever_the_node_says(bulkhead, nomad, answer, words):
    add_node_with_work(nomad, **answer or {})
    if not answer:
        nomad.routes["client/metadata"] = Reply(404, b"No path to node")
    result = bulkhead("fleet", "isolate", "n1", "--patience", "500ms", "--json")
    assert result.returncode == 1 and words in result.stderr
    assert json.loads(result.stdout)["moved"] == [JOB] and nomad.asked("node/id-1/drain")


def test_a_node_cannot_escape_isolation_by_a_nul_in_what_it_reports(bulkhead, nomad):
    add_node_with_work(nomad, sandboxes=1, path="/e.tar", head=HEAD)
    add_nodes(nomad, {"Name": "n1\0\\u0000", "Drivers": {"\0": {}}})
    result = bulkhead("fleet", "isolate", "id-1", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["node"] == "n1\ufffd\\u0000"


def test_a_node_that_is_not_released_stays_ineligible(bulkhead, nomad):
    add_node_with_work(nomad, error="cannot remove the marker")
    assert_refused(bulkhead("fleet", "restore", "n1"), "not restored", "the marker")
    assert not nomad.asked("node/id-1/eligibility") and not nomad.asked("node/id-1/drain")


def test_a_name_that_two_nodes_have_isolates_neither(bulkhead, nomad):
    add_nodes(nomad, {}, {}, {"Name": "n1"})
    assert_refused(bulkhead("fleet", "isolate", "n1"), "id-1", "id-3")
    assert_refused(bulkhead("fleet", "isolate", "n9"), "no node")
    assert not nomad.changes()


def run_task(bulkhead, request):
    (bulkhead.workspace / "request").write_text(json.dumps(request))
    status = bulkhead("fleet", "task", "request", "--", "--accel", ACCEL).returncode
    return status, json.loads((bulkhead.workspace / "result.json").read_text())


@pytest.mark.parametrize("change, words", [
    ({"workspace": "/etc"}, "may not set"), ({"secret-command": "A=id"}, "may not set"),
    ({"env": ["NOMAD_TOKEN"]}, "VAR=VALUE"), ({"image": 1}, "string"), ({"command": []}, "form")])
def test_a_request_cannot_reach_into_the_node(bulkhead, change, words):
    status, result = run_task(bulkhead, {"schema": 1, "command": ["true"], **change})
    assert (status, result["exit_code"]) == (0, 125) and words in result["error"]


def test_a_task_on_a_quarantined_node_asks_for_another(bulkhead):
    assert bulkhead("quarantine", "--all").returncode == 0
    status, result = run_task(bulkhead, {"schema": 1, "command": ["true"]})
    assert status == 1 and "quarantine" in result["error"]
