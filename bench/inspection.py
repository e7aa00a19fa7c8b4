"""HTTPS between a real guest's curl and nginx, with a secret and uninspected."""
import re
import subprocess
import tempfile
import time
from pathlib import Path

import world
from bench.guests import ENV, output_of, sandbox
from bench.report import compare, judge
from prepare_secrets import SERVERS

ROUNDS, MEASURED_MIB, PORT = 3, 64, 8443
NGINX = f"""
daemon off; master_process off; user root root; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off; client_max_body_size 0; root .;
    client_body_temp_path tmp; fastcgi_temp_path tmp; proxy_temp_path tmp;
    scgi_temp_path tmp; uwsgi_temp_path tmp;
    server {{
        listen {world.SERVER}:{PORT} ssl http2; ssl_protocols TLSv1.3;
        ssl_certificate site.pem; ssl_certificate_key site.key;
        dav_methods PUT;
    }}
}}
"""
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
    with tempfile.TemporaryDirectory() as directory:
        site = Path(directory)
        (site / "nginx.conf").write_text(NGINX)
        subprocess.run("""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
            -keyout site.key -out site.pem -subj /CN=site -addext 'subjectAltName=DNS:*.world.test'
            mkdir workspace; cp site.pem workspace""", shell=True, cwd=site, check=True,
                       capture_output=True)
        server = subprocess.Popen(["nsenter", "--net=/run/netns/world", SERVERS / "usr/sbin/nginx",
                                   "-e", "stderr", "-p", site, "-c", "nginx.conf"])
        try:
            while server.poll() is None and not (site / "nginx.pid").exists():
                time.sleep(0.01)
            return throughput(site) + memory(site)
        finally:
            server.kill()
