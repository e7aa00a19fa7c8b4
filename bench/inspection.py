"""HTTPS between a real guest's curl and nginx, with a secret and uninspected."""
import re
import subprocess
from pathlib import Path

from bench import inspection_cost
from bench.guests import ENV, output_of, sandbox
from bench.report import compare, judge
from bench.site import PORT, serve_site

ROUNDS, MEASURED_MIB = 3, 64
PRELUDE = f"""set -e; cat $NODE_EXTRA_CA_CERTS site.pem > both.pem
transfer() {{
    host=$1; shift
    curl -fsS -o /dev/null --cacert both.pem -H "Authorization: Bearer $TOKEN" "$@" \\
        https://$host.world.test:{PORT}/file
}}
"""


def guest(site: Path, script: str) -> list[str]:
    return sandbox("--image", "clients", "--workspace", str(site / "workspace"), "--allow",
                   f"*.world.test:{PORT}", "--upstream-ca", str(site / "site.pem"), "--secret",
                   f"TOKEN@inspected.world.test:{PORT}", "--secret-command",
                   "TOKEN=openssl rand -hex 20", "-i", "sh", "-c", PRELUDE + script)


def throughput(site: Path) -> list[bool]:
    cases = [(way, version) for way in ("upload", "download") for version in ("1.1", "2")]
    script = f"head -c {MEASURED_MIB}M /dev/urandom > /dev/shm/file\n" + "".join(
        f"transfer {host} --http{version} {'-T /dev/shm/file' * (way == 'upload')} "
        f"-w '{way} {version} {host} %{{speed_{way}}}\\n'\n"
        for way, version in cases * ROUNDS for host in ("plain", "inspected"))
    output = output_of(guest(site, script))

    def rates(way: str, version: str, host: str) -> list[float]:
        return [int(each) / 1e6 for each in re.findall(rf"{way} {version} {host} (\d+)", output)]
    return [compare(f"{way}, HTTP/{version}", rates(way, version, "inspected"), "uninspected",
                    rates(way, version, "plain"), "MB/s", "at least", 0.5)
            for way, version in cases]


def peak_mib(pid: str) -> float:
    """Without the guest's own memory, which the gate maps."""
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return (int(sizes["VmHWM"]) - int(sizes["RssShmem"])) / 1024


def memory(site: Path) -> list[bool]:
    script = "truncate -s 1G big; transfer inspected -T big; echo sent; cat"
    with subprocess.Popen(guest(site, script), env=ENV, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"sent\n"
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        names = {pid: Path(f"/proc/{pid}/exe").resolve().name for pid in children}
        peaks = {name.removeprefix("bulkhead-"): peak_mib(pid) for pid, name in names.items()
                 if name.startswith("bulkhead-")} | {"supervisor": peak_mib(str(process.pid))}
    assert (site / "file").stat().st_size == 1 << 30
    return [judge(f"1 GiB up, {name}", peak, " MiB", "at most", 32) for name, peak in peaks.items()]


def run() -> list[bool]:
    with serve_site() as site:
        return inspection_cost.run_in(site) + throughput(site) + memory(site)
