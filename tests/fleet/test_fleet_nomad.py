"""The jobs of deploy/nomad on a real Nomad. Only `./dev test --fleet` runs these."""
import json
import signal
from pathlib import Path

from nomad_cluster import AFFECTED, FIXED, JOBS_PER_NODE
from support.bundles import names
from support.fleet import Barrier, needs_nomad
from support.product import assert_refused, wait_for

pytestmark = needs_nomad
RELEASED_JOB = Path(__file__).resolve().parents[1] / "fixtures/released/sandbox.nomad.hcl"


def test_a_job_delivers_output_files_and_status(fleet, bulkhead):
    script = r"cat; printf '\377\0'; echo $WORD >&2; mkdir d; cp /made d/f; ln -s /etc d/l; exit 3"
    result = bulkhead("fleet", "run", "-i", "-e", "WORD=a b", "--setup", "echo early > /made",
                      "--out", "d", "--", "sh", "-c", script, input=b"in\n", env=fleet.user)
    assert (result.returncode, result.stdout) == (3, b"in\n\xff\0"), result.stderr
    assert "a b\n" in result.stderr
    assert [path.name for path in (bulkhead.workspace / "bulkhead-out/d").iterdir()] == ["f"]
    assert (bulkhead.workspace / "bulkhead-out/d/f").read_text() == "early\n"

    refused = bulkhead("fleet", "isolate", "a", env=fleet.user)
    assert refused.returncode == 125 and "node:write" in refused.stderr


def test_the_released_job_still_runs_and_says_that_it_cannot_listen(fleet, cluster, bulkhead):
    cluster.register_sandbox(file=RELEASED_JOB, name="released")
    result = bulkhead("fleet", "run", "--job", "released", "echo", "as before", env=fleet.user)
    assert (result.returncode, result.stdout) == (0, b"as before\n"), result.stderr
    assert_refused(bulkhead("fleet", "run", "--job", "released", "--workspace", ".", "true",
                            env=fleet.user), "no port", "sandbox.nomad.hcl")


def test_twenty_jobs_outlive_the_isolation_of_a_node(fleet, cluster, bulkhead, serve):
    barrier = Barrier(serve, passing=8)
    jobs = {number: fleet.start(number, barrier.server.port) for number in range(20)}
    wait_for(lambda: barrier.server.accepted == 8 + 2 * JOBS_PER_NODE, 240)
    before = fleet.placed_on("a")

    report = fleet.operate("isolate", "a", "--reason", "a drill", "--memory")
    assert report["sandboxes"] == len(report["moved"]) == JOBS_PER_NODE
    barrier.opened.set()
    results = [fleet.finish(number, process) for number, process in jobs.items()]

    moved = [each for each in results if each["job"] in report["moved"]]
    assert [(each["node"], each["attempts"]) for each in moved] == [("b", 2)] * JOBS_PER_NODE
    assert fleet.placed_on("a") == before
    assert not fleet.placed_on("old") and fleet.nodes()["old"]["audit"] == "affected"
    assert fleet.nodes()["a"]["quarantined"]

    evidence = report["evidence"]
    verdict = bulkhead("evidence", "verify", evidence["path"], "--head", evidence["head"], "--json")
    assert verdict.returncode == 0, verdict.stdout
    assert sum(name.endswith("/memory") for name in names(evidence["path"])) == JOBS_PER_NODE
    assert len(list(cluster.home("a").glob("state/sandboxes/*/disk"))) == JOBS_PER_NODE

    assert fleet.operate("restore", "a")["audit"] == "fixed"


def test_work_moves_off_a_node_that_does_not_answer(fleet, cluster, serve):
    barrier = Barrier(serve, passing=0)
    jobs = {number: fleet.start(number, barrier.server.port) for number in range(3)}
    wait_for(lambda: barrier.server.accepted == len(jobs), 120)
    name = min("ab", key=lambda each: fleet.nodes()[each]["jobs"])
    cluster.signal(name, signal.SIGSTOP)
    try:
        barrier.opened.set()
        report = fleet.operate("isolate", name, "--patience", "2s", status=1)
        assert not report["quarantined"] and len(report["moved"]) == 1
        for number, process in jobs.items():
            assert fleet.finish(number, process)["node"] != name
    finally:
        cluster.signal(name, signal.SIGCONT)
    assert fleet.operate("isolate", name)["quarantined"]
    fleet.operate("restore", name)


def test_verdicts_follow_the_audits_and_feed_the_report(fleet, cluster, bulkhead):
    assert bulkhead("fleet", "status", "--audits", "audits", env=fleet.user).returncode == 0
    summary = json.loads(bulkhead("report", "audits", "--json").stdout)["summary"]
    assert (summary["fixed"], summary["affected"]) == (2, 1)

    # One is found to be affected, and someone quarantines the other by hand.
    cluster.set_kernel("a", AFFECTED)
    on_node = {**bulkhead.env, "BULKHEAD_HOME": str(cluster.home("b"))}
    assert bulkhead("quarantine", "--all", env=on_node).returncode == 0
    fleet.await_takers()
    job = bulkhead("fleet", "run", "-d", "echo", "late", env=fleet.user).stdout.decode().strip()
    waited = bulkhead("fleet", "result", "--wait", "3s", job, env=fleet.user)
    assert waited.returncode == 125 and "waiting for a node that has the fixes" in waited.stderr

    cluster.set_kernel("old", FIXED)
    result = bulkhead("fleet", "result", "--result", "late.json", job, env=fleet.user)
    assert (result.returncode, result.stdout) == (0, b"late\n"), result.stderr
    where = json.loads((bulkhead.workspace / "late.json").read_text())["nomad"]
    assert (where["node"], where["attempts"]) == ("old", 1)

    # Without its agent a node has no verdict, and cannot be told to quarantine.
    cluster.nomad("job", "stop", "-detach", "bulkhead-agent")
    wait_for(lambda: not any(node["audit"] for node in fleet.nodes().values()))
    assert "no agent" in fleet.operate("isolate", "old", status=1)["error"]
    cluster.deploy()
    assert fleet.operate("restore", "old")["audit"] == "fixed"
    fleet.await_takers("old")
