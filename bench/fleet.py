"""`fleet run` on a real Nomad, with a server and three clients on this machine."""
import json
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

from bench.guests import ENV, PLAIN, warm_sandbox
from bench.report import compare, judge, spread
from bench.timing import interleaved, seconds
from bench.workspace import fill
from nomad_cluster import FIXED, NOMAD, Cluster

BULKHEAD = str(PLAIN / "bulkhead")
JOBS, FILES = 200, 50_000
BARE_JOB = """job "true" {
  type = "batch"
  parameterized {}
  task "true" {
    driver = "raw_exec"
    config { command = "/bin/true" }
  }
}"""


class Fleet:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        cluster.start_server(heartbeat_grace="10s")
        for name in "abc":
            cluster.start_client(name, FIXED)
        cluster.deploy(every="1h")
        (cluster.directory / "true.hcl").write_text(BARE_JOB)
        cluster.nomad("job", "run", "true.hcl")
        self.env = {**ENV, **cluster.token("user")}
        while sum(node["takes_jobs"] for node in self.nodes()) < 3:
            time.sleep(0.5)

    def nodes(self) -> list[dict[str, int]]:
        said = subprocess.check_output([BULKHEAD, "fleet", "status", "--json"], env=self.env)
        return list(json.loads(said)["nodes"])

    def settle(self) -> None:
        """So that no trial pays for the end of the one before."""
        while any(node["jobs"] for node in self.nodes()):
            time.sleep(0.2)

    def run_seconds(self, workspace: Path) -> float:
        began = time.monotonic()
        subprocess.run([BULKHEAD, "fleet", "run", "-q", "--workspace", workspace, "true"],
                       env=self.env, check=True)
        taken = time.monotonic() - began
        self.settle()
        return taken

    def dispatch_seconds(self) -> float:
        """By Nomad's own clock, from the job's submission until its server has heard of its end."""
        job = self.cluster.nomad("job", "dispatch", "-detach", "true").split()[4]
        while True:
            time.sleep(1.5)
            for allocation in self.cluster.get(f"/v1/job/{job}/allocations"):
                if allocation["ClientStatus"] == "complete":
                    submitted = self.cluster.get(f"/v1/job/{job}")["SubmitTime"]
                    return float(allocation["ModifyTime"] - submitted) / 1e9


def local_seconds(workspace: Path) -> float:
    return seconds(warm_sandbox("--memory", "256M", "--workspace", str(workspace), "true"))


def measure_start(fleet: Fleet, empty: Path) -> bool:
    taken = interleaved({"fleet": partial(fleet.run_seconds, empty),
                         "nomad": fleet.dispatch_seconds,
                         "warm": partial(local_seconds, empty)}, rounds=9)
    beyond = median(taken["fleet"]) - median(taken["warm"])
    return judge("a start, beyond a warm one", beyond / median(taken["nomad"]), "x", "at most", 1.3,
                 ", ".join(f"{name} {spread(each, 's')}" for name, each in taken.items()))


def measure_workspace(fleet: Fleet, top: Path) -> bool:
    fill(top, FILES, 4096)
    taken = interleaved({"fleet": partial(fleet.run_seconds, top),
                         "local": partial(local_seconds, top)}, rounds=5)
    return compare(f"{FILES:,} files", taken["fleet"], "local", taken["local"], "s", "at most", 2)


def measure_crowd(fleet: Fleet, workspace: Path) -> bool:
    """All are given at once. A client dies with its tasks after a fifth, the server after half."""
    (workspace / "word").write_text("job\n")
    began = time.monotonic()
    jobs = [subprocess.Popen([BULKHEAD, "fleet", "run", "-q", "--workspace", workspace, "sh", "-c",
                              f"echo $(cat word) {number}"], env=fleet.env, text=True,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            for number in range(JOBS)]
    for share, victim in (0.2, "c"), (0.5, "server"):
        while sum(job.poll() is not None for job in jobs) < share * JOBS:
            time.sleep(0.1)
        fleet.cluster.kill(victim)
    time.sleep(3)
    fleet.cluster.launch("server")
    results = [(*job.communicate(timeout=900), job.returncode) for job in jobs]
    wrong = [result for number, result in enumerate(results)
             if (result[0], result[2]) != (f"job {number}\n", 0)]
    again = sum("starts again" in errors for _, errors, _ in results)
    return judge(f"{JOBS} jobs through failures", JOBS - len(wrong), " right", "at least", JOBS,
                 f"{time.monotonic() - began:.0f} s; {again} started again"
                 + "".join(f"\n  {result}" for result in wrong[:10]))


def run() -> list[bool]:
    assert NOMAD.exists(), "`./dev bench fleet` installs Nomad"
    with tempfile.TemporaryDirectory(prefix="bh-") as directory, \
            closing(Cluster(Path(directory))) as cluster:
        fleet, small, large = Fleet(cluster), Path(directory, "small"), Path(directory, "large")
        small.mkdir()
        large.mkdir()
        return [measure_start(fleet, small), measure_workspace(fleet, large),
                measure_crowd(fleet, small)]
