"""A real Nomad with three nodes, of which two have the fixes, and its user and operator."""
import json
import os
import tempfile
import threading
from pathlib import Path

import pytest

import world
from nomad_cluster import AFFECTED, FIXED, Cluster
from support.product import wait_for

needs_nomad = pytest.mark.skipif(not os.environ.get("BULKHEAD_TEST_FLEET"),
                                 reason="needs Nomad; `./dev test --fleet` runs it")


class Fleet:
    def __init__(self, cluster, bulkhead):
        self.cluster, self.bulkhead = cluster, bulkhead
        self.user = {**bulkhead.env, **cluster.token("user")}
        self.operator = {**bulkhead.env, **cluster.token("operator")}

    def nodes(self):
        result = self.bulkhead("fleet", "status", "--json", env=self.user)
        assert result.returncode == 0, result.stderr
        return {node["name"]: node for node in json.loads(result.stdout)["nodes"]}

    def await_takers(self, *takers):
        def settled():
            nodes = self.nodes().values()
            return (len(nodes) == 3 and all(node["audit"] for node in nodes) and
                    {node["name"] for node in nodes if node["takes_jobs"]} == set(takers))
        wait_for(settled, 90)

    def operate(self, *arguments, status=0):
        result = self.bulkhead("fleet", *arguments, "--json", env=self.operator)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout)

    def start(self, number, port):
        return self.bulkhead.spawn(
            "fleet", "run", "--allow", f"{world.SERVER}:{port}", "--result", f"{number}.json",
            "--", "sh", "-c", f"nc {world.SERVER} {port} < /dev/null; echo {number}; exit {number}",
            env=self.user)

    def finish(self, number, process):
        out, err = process.communicate(timeout=300)
        assert (process.returncode, out) == (number, f"go\n{number}\n".encode()), err
        return json.loads((self.bulkhead.workspace / f"{number}.json").read_text())["nomad"]

    def busy(self):
        return sum(node["jobs"] for node in self.nodes().values())

    def node_of(self, name):
        found, = (each for each in json.loads(self.bulkhead("ps", "--json").stdout)["sandboxes"]
                  if each["name"] == name)
        return found["task"]["node"]

    def placed_on(self, name):
        return {each["ID"] for each in self.cluster.get("/v1/allocations")
                if each["NodeName"] == name and each["TaskGroup"] == "bulkhead-sandbox"}


@pytest.fixture(scope="module")
def cluster():
    assert world.exists(), "needs network namespaces, which this system refuses"
    with tempfile.TemporaryDirectory(prefix="bh-", dir="/tmp") as directory:
        made = Cluster(Path(directory))
        try:
            made.start_server()
            for name, kernel in ("a", FIXED), ("b", FIXED), ("old", AFFECTED):
                made.start_client(name, kernel)
            made.deploy()
            yield made
        finally:
            made.close()


@pytest.fixture
def fleet(cluster, bulkhead):
    made = Fleet(cluster, bulkhead)
    made.await_takers("a", "b")
    wait_for(lambda: made.busy() == 0, 60)
    return made


class Barrier:
    """Lets some jobs pass, and holds those that follow until it is opened."""

    def __init__(self, serve, passing):
        self.passes, self.opened = threading.Semaphore(passing), threading.Event()
        self.server = serve(self.handle)

    def handle(self, connection):
        if not self.passes.acquire(blocking=False):
            self.opened.wait()
        connection.sendall(b"go\n")
